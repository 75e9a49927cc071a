/* The one lock over all pools and jobs. A write in doubt can pass to another pool while a thread of
 * the first still has it, so no pool's own lock would do. Nothing waits on the network under it. */
#ifndef OCC_POOL_LOCK_H
#define OCC_POOL_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct occ_job;

void occ_lock(void);
void occ_unlock(void);

/* Sleeps until `wake` is signalled. False once `deadline` has passed. */
bool occ_wait_locked(pthread_cond_t *wake, double deadline);

/* These take effect when the lock is let go, so that nobody wakes only to wait for it. */
void occ_wake_thread(pthread_cond_t *wake,
                     atomic_int *unsent); /* `wake` must last until that is 0. */
void occ_wake_caller(struct occ_job *job);

#endif
