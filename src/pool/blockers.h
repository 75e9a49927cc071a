/* A write to a document that an open transaction has locked waits on the server, and holds a thread
 * here and a slot there. So while one write seems blocked, later ones to its document wait for it
 * in the pool, and calls on other documents go on. Everything here needs the lock. */
#ifndef OCC_POOL_BLOCKERS_H
#define OCC_POOL_BLOCKERS_H

#include "pool/inner.h"

/* Whether the job now waits behind another write to its document. */
bool occ_blockers_hold(occ_pool *pool, occ_job *job);
void occ_blockers_add(occ_pool *pool, occ_job *job);
/* For a job that ends. `passed` says that the server answered it, so its document is free. */
void occ_blockers_remove(occ_job *job, bool passed);

#endif
