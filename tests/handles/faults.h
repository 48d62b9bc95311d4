/* Fails the library's calls into the system, one after another. The program is linked with --wrap
 * for each of them, and Jansson is given the same allocator. */
#pragma once

#include <fewshot.h>
#include <stdbool.h>

typedef enum fault_kind {
    FAULT_ALLOCATION,
    FAULT_JSON_ALLOCATION,
    FAULT_READ,  /* and opening, listing and mapping */
    FAULT_WRITE, /* and creating and synchronising */
    FAULT_RENAME,
    FAULT_THREAD,
    FAULT_KILL, /* not a failure: SIGKILL, before a write or a rename or in the middle of one */
    FAULT_KINDS
} fault_kind;

/* Makes call number `at` of a kind fail, and if `persistent` all later ones too. */
void faults_arm(fault_kind kind, size_t at, bool persistent);

/* Returns how many calls of that kind were made since. */
size_t faults_disarm(void);

/* The allocations, mappings and descriptors that are held now. */
size_t faults_resources(void);

typedef struct fault_job {
    const char *name;
    void (*prepare)(fault_kind kind);
    fewshot_status (*act)(void);
    uint64_t (*state)(void); /* a hash of every handle, result and file */
    void (*release)(void);
} fault_job;

/* Runs the job once for each call of the kind, failing that call once and then persistently. The
 * job must either end as if nothing had happened, or give the status of the fault, change nothing
 * and succeed when tried again; and it must never leak. Returns the number of faults injected.
 *
 * Of Jansson's many allocations a sample is failed, unless FEWSHOT_ALL_FAULTS is set. */
size_t fault_loop(const fault_job *job, fault_kind kind);
