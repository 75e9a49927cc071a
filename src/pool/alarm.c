#include "pool/alarm.h"

#include <math.h>

#include "pool/platform.h"

void occ_alarm_set(occ_pool *pool, double moment) {
  if (moment < pool->timer_due || isinf(pool->timer_due)) {
    pool->timer_due = fmin(moment, occ_now() + OCC_TICK);
    pthread_cond_signal(&pool->timer_wake);
  }
}
