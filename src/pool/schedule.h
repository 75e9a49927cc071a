/* Moves an active job on: into the queue, to a later retry, or to its end. It starts no thread.
 * Everything here needs the lock. */
#ifndef OCC_POOL_SCHEDULE_H
#define OCC_POOL_SCHEDULE_H

#include "pool/inner.h"

/* Queues the job's next step, or stops the job if nothing is left to try. */
void occ_job_advance(occ_job *job, occ_occasion occasion);
void occ_job_stop(occ_job *job);
/* Stops counting a thread as working, so that another can take its place. */
void occ_worker_demote(occ_worker *worker, occ_worker_state state);

#endif
