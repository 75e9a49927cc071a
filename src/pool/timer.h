/* The pool's one thread that never talks to a server. It starts the jobs whose time has come, and
 * sends again those whose thread has gone silent or astray. It sleeps while the pool is idle. */
#ifndef OCC_POOL_TIMER_H
#define OCC_POOL_TIMER_H

#include "pool/inner.h"

/* Needs the lock. Does nothing if it runs. If it cannot start, `has_timer` stays false. */
void occ_timer_start(occ_pool *pool);

#endif
