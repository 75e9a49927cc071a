/* The thread that looks for abandoned transactions while writes meet locks. It is none of the
 * pool's workers, because all of those may be waiting for the locks. */
#ifndef OCC_POOL_WARDEN_H
#define OCC_POOL_WARDEN_H

#include "pool/inner.h"

/* For a write that seems to have met a lock. Needs the pool's lock. */
void occ_warden_call(occ_pool *pool);

#endif
