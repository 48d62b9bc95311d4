/* Reads members of a ZIP archive. minizip, which writes ours, cannot serve here: its release in
 * Debian 12 misreads the 64-bit sizes that NumPy uses from 2 GiB on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <zlib.h>

enum { ZIP_MAX_DIRECTORY = 16 << 20, ZIP_INPUT_SIZE = 1 << 16 };

typedef struct zip_archive {
    FILE *file;
    uint64_t size;
    uint8_t *directory;
    size_t directory_size;
} zip_archive;

typedef struct zip_member {
    uint64_t size, stored_size;

    const char *name; /* for messages */
    FILE *file;
    uint64_t offset, unread; /* of the local header; stored bytes not yet taken from the file */
    unsigned method, flags;
    uLong expected_checksum, checksum;
    z_stream inflater;
    uint8_t input[ZIP_INPUT_SIZE];
} zip_member;

/* Borrows `file`. Returns false, silently, if it is not a whole archive. */
bool zip_open(FILE *file, zip_archive *archive);
void zip_close(zip_archive *archive);

/* Whether there is such a member. If so, its sizes are known from here on. */
bool zip_find(const zip_archive *archive, const char *file_name, zip_member *member);

/* One member is read at a time, and is ended whether it could be begun or not. zip_end() checks
 * the checksum of one that was read `completely`, and otherwise returns false. */
bool zip_begin(const zip_archive *archive, zip_member *member, const char *name);
bool zip_read(zip_member *member, void *buffer, size_t size);
bool zip_end(zip_member *member, bool completely);
