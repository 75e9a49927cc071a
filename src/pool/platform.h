/* Clocks, threads and descriptors: every call that differs between POSIX systems. */
#ifndef OCC_POOL_PLATFORM_H
#define OCC_POOL_PLATFORM_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Monotonic seconds. Every deadline is a moment on this clock. */
double occ_now(void);
/* The processor seconds that the process has used outside the calling thread. */
double occ_other_threads_time(void);
int64_t occ_unix_microseconds(void);
void occ_sleep(double seconds);

void occ_cond_init(pthread_cond_t *cond);
/* False once the deadline has passed. */
bool occ_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline);

/* A detached thread, named as ours and with every signal blocked. The driver's monitors inherit
 * both. */
bool occ_thread_start(void *(*main)(void *), void *argument);
/* Whether one of those has, or waits for, a processor. False where the system does not tell. */
bool occ_own_threads_are_running(void);

/* Whether this many more threads could start now. */
bool occ_threads_available(int count);
/* About how many more descriptors the process may open. */
int64_t occ_descriptors_left(void);

/* Makes a descriptor non-blocking and keeps it from child programs. */
void occ_descriptor_prepare(int descriptor);

/* Grows by one in the child of each fork: what was made at a lower count is the parent's. */
unsigned occ_fork_count(void);

#endif
