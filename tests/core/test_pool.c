#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/pool.h"
#include "support/support.h"

enum { MOST_TASKS = 200, CALLERS = 4 };

typedef struct tally {
    size_t threads;
    bool nests;
    int runs[MOST_TASKS];
    atomic_int in_use[FS_MAX_THREADS];
    atomic_bool broken;
} tally;

static bool runs_each_once(size_t threads, size_t count, bool nests);

static void count_task(void *context, size_t index, size_t worker) {
    tally *t = context;
    if (worker >= t->threads || atomic_fetch_add(&t->in_use[worker], 1))
        t->broken = true;
    t->runs[index]++;
    if (t->nests && !runs_each_once(t->threads, 3, false))
        t->broken = true;
    atomic_fetch_sub(&t->in_use[worker], 1);
}

static bool runs_each_once(size_t threads, size_t count, bool nests) {
    tally t = {.threads = threads, .nests = nests};
    fs_parallel(threads, count, count_task, &t);
    for (size_t i = 0; i < MOST_TASKS; i++)
        if (t.runs[i] != (i < count))
            return false;
    return !t.broken;
}

static void *call_repeatedly(void *failed) {
    for (size_t round = 0; round < 300; round++) {
        fs_pool_retain();
        if (!runs_each_once(1 + round % 8, round * 7 % MOST_TASKS, round % 5 == 0))
            *(atomic_bool *)failed = true;
        fs_pool_release();
    }
    return NULL;
}

START_TEST(every_task_runs_once_with_nested_and_contending_calls)
{
    atomic_bool failed = false;
    pthread_t callers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, call_repeatedly, &failed), 0);
    for (size_t i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    ck_assert(!failed);
}
END_TEST

static size_t thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(tasks);
    size_t count = 0;
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

START_TEST(threads_start_on_first_use_and_end_with_the_last_holder)
{
    fs_pool_retain();
    fs_pool_retain();
    ck_assert(runs_each_once(2, 10, false));
    const size_t with_one_worker = thread_count();
    ck_assert(runs_each_once(4, 10, false));
    fs_pool_release();
    ck_assert_uint_eq(thread_count(), with_one_worker + 2);
    fs_pool_release();
    while (thread_count() >= with_one_worker) /* the system lists a joined thread a little longer */
        usleep(1000);
}
END_TEST

/* Waits for the other task, so that a worker has to run one of the two. */
static void note_rounding(void *context, size_t index, size_t worker) {
    (void)worker;
    atomic_int *modes = context;
    modes[index] = fegetround();
    while (modes[1 - index] < 0)
        sched_yield();
}

START_TEST(workers_round_as_their_caller_does_now)
{
    fs_pool_retain();
    ck_assert(runs_each_once(2, 10, false));
    fesetround(FE_UPWARD);
    atomic_int modes[] = {-1, -1};
    fs_parallel(2, 2, note_rounding, modes);
    fesetround(FE_TONEAREST);
    ck_assert(modes[0] == FE_UPWARD && modes[1] == FE_UPWARD);
    fs_pool_release();
}
END_TEST

START_TEST(the_thread_count_follows_affinity)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    ck_assert_uint_eq(fs_cpu_count(), 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_task_runs_once_with_nested_and_contending_calls);
    tcase_add_test(tests, threads_start_on_first_use_and_end_with_the_last_holder);
    tcase_add_test(tests, workers_round_as_their_caller_does_now);
    tcase_add_test(tests, the_thread_count_follows_affinity);
}
