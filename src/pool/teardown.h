/* The owner and each thread hold a reference to a pool. The last to give its own up frees the pool,
 * and waits on the network to do so. */
#ifndef OCC_POOL_TEARDOWN_H
#define OCC_POOL_TEARDOWN_H

#include "pool/inner.h"

/* Gives up a reference. Called with the lock, and returns without it. */
void occ_pool_unlock_and_release(occ_pool *pool);
/* For a thread that ends, without the lock. Destroys its `link`, which may be NULL. */
void occ_pool_leave(occ_pool *pool, occ_link *link);

#endif
