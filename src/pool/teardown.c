#include "pool/teardown.h"

#include "pool/exit.h"
#include "pool/fork.h"
#include "pool/lock.h"
#include "pool/platform.h"
#include "pool/schedule.h"

/* A client is often closed on the way out of the process. After a pause its threads can tell, and
 * skip a teardown that would hold the exit up. */
#define TEARDOWN_PAUSE 0.1

void occ_pool_unlock_and_release(occ_pool *pool) {
  bool last = --pool->references == 0;
  while (last && !occ_node_is_alone(&pool->active)) {
    occ_job_stop(OCC_ITEM(pool->active.next, occ_job, among_active)); /* An adopted one. */
  }
  occ_unlock();
  if (last) {
    occ_link_end_sessions(pool->driver);
    occ_fork_hold();
    occ_driver_free(pool->driver);
    occ_fork_release();
    pthread_cond_destroy(&pool->timer_wake);
    bson_free(pool);
  }
}

void occ_pool_leave(occ_pool *pool, occ_link *link) {
  occ_sleep(TEARDOWN_PAUSE);
  occ_exit_hold_or_park();
  if (link) {
    occ_link_destroy(link);
  }
  occ_lock();
  occ_pool_unlock_and_release(pool);
  occ_exit_release();
}
