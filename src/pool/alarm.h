/* Wakes the timer thread, for the parts of the pool that lie below it. Needs the lock. */
#ifndef OCC_POOL_ALARM_H
#define OCC_POOL_ALARM_H

#include "pool/inner.h"

/* The longest that the timer sleeps while the pool has jobs. */
#define OCC_TICK 0.05

/* Has the timer look at the pool by `moment`, and in any case soon. */
void occ_alarm_set(occ_pool *pool, double moment);

#endif
