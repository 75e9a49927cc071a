#include "pool/warden.h"

#include "pool/abandoned.h"
#include "pool/exit.h"
#include "pool/lock.h"
#include "pool/platform.h"
#include "pool/teardown.h"

#define BETWEEN_LOOKS 0.5
/* After the last sign of a lock, it watches idle transactions for this long. */
#define WATCH 10.0

static void *watch(void *argument) {
  occ_pool *pool = argument;
  occ_link link;
  occ_link_init(&link, pool->driver);
  occ_bytes idle = {0};
  occ_lock();
  for (double looked = 0;
       !pool->closed &&
       (pool->met_lock_at > looked || (idle.length > 0 && looked < pool->met_lock_at + WATCH));) {
    looked = occ_now();
    occ_exit_hold();
    occ_unlock();
    occ_end_abandoned(&link, &idle);
    occ_exit_release();
    occ_sleep(BETWEEN_LOOKS);
    occ_exit_hold_or_park();
    occ_exit_release();
    occ_lock();
  }
  pool->has_warden = false;
  occ_unlock();
  bson_free(idle.data);
  occ_pool_leave(pool, &link);
  return NULL;
}

void occ_warden_call(occ_pool *pool) {
  pool->met_lock_at = occ_now();
  if (!pool->has_warden && !pool->closed) {
    pool->has_warden = occ_thread_start(watch, pool);
    pool->references += pool->has_warden;
  }
}
