/* Jobs that wait until any Lua state of the process rings their name. */
#ifndef OCC_POOL_BELL_H
#define OCC_POOL_BELL_H

#include "pool/pool.h"

/* A job that is parked in the pool. `since` is when its caller began to wait. */
occ_job *occ_bell_new(occ_pool *pool, const void *owner, double deadline, const char *name,
                      double since);
/* Ends the job that has waited longest, of those whose deadline has not passed. False if there is
 * none. */
bool occ_bell_ring(const char *name);
/* For a job of any class. */
bool occ_bell_has_rung(occ_job *job);

#endif
