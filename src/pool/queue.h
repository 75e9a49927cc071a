/* The jobs that wait for a thread. Those that fit one command wait in one channel, and a thread
 * takes them together. Channels are served in turn. Everything here needs the lock. */
#ifndef OCC_POOL_QUEUE_H
#define OCC_POOL_QUEUE_H

#include "pool/inner.h"

void occ_queue_add(occ_pool *pool, occ_job *job);
/* A call has ended. Its caller may send its next job in a moment, which others can wait for. */
void occ_queue_expect_caller(occ_pool *pool);
/* Takes a job out of whichever line it is in. */
void occ_queue_remove(occ_job *job);
/* When the queue next has a command to send: 0 for now, or INFINITY. */
double occ_queue_due(const occ_pool *pool);
/* Gives a thread the jobs of one command, which must be due. */
void occ_queue_take(occ_pool *pool, occ_worker *worker);
/* The thread's command no longer counts among those that others may wait for. */
void occ_queue_end_command(occ_worker *worker);

#endif
