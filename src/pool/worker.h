/* The threads that make trips to the server. Everything here needs the lock. */
#ifndef OCC_POOL_WORKER_H
#define OCC_POOL_WORKER_H

#include "pool/inner.h"

bool occ_workers_have_room(const occ_pool *pool);
/* Hands what is due to threads, for as long as there is room. Does nothing without the timer. */
void occ_workers_dispatch(occ_pool *pool);

#endif
