#include "pool/timer.h"

#include <math.h>

#include "pool/alarm.h"
#include "pool/blockers.h"
#include "pool/lock.h"
#include "pool/platform.h"
#include "pool/schedule.h"
#include "pool/teardown.h"
#include "pool/warden.h"
#include "pool/worker.h"

/* A lone write that takes longer may be waiting for a lock. */
#define BLOCKED 0.1
/* After this long, the warden looks for an abandoned transaction that holds the lock. */
#define LOCKED 1.0
/* Retries that fall due this close together start together. */
#define RETRY_STEP 0.005
/* How often it looks for jobs whose caller was killed before it could stop them. */
#define SWEEP 0.5
/* A thread that no call waits for is stuck once its trip is this old. */
#define STUCK 5.0

static void send_again(occ_worker *worker, occ_occasion occasion) {
  for (size_t i = 0; i < worker->taken; i++) {
    occ_job *job = worker->trip.jobs[i];
    if (job->worker == worker) {
      job->silences += occasion == OCC_SILENT;
      occ_job_advance(job, occasion);
    }
    if (job->worker == worker) { /* It cannot be sent again, so it may never end. */
      job->plan.subject = 0;
      occ_blockers_remove(job, true);
    }
  }
}

static void check_on(occ_worker *worker, double now) {
  double age = now - worker->began;
  if (worker->claimed && worker->trip.jobs[0]->plan.writes && !worker->link.standalone &&
      age > LOCKED && (worker->wanted > 0 || age < STUCK)) {
    occ_warden_call(worker->pool);
  }
  if (worker->state != OCC_ASTRAY && occ_link_is_astray(&worker->link)) {
    occ_worker_demote(worker, OCC_ASTRAY);
    send_again(worker, OCC_DEPOSED);
  } else if (now >= worker->silent_at) {
    worker->silent_at = INFINITY;
    send_again(worker, OCC_SILENT);
  } else if (worker->claimed && !worker->link.standalone && worker->taken == 1 &&
             worker->wanted == 1 && age > BLOCKED) {
    occ_blockers_add(worker->pool, worker->trip.jobs[0]);
  }
}

/* One notice, and no other until all such threads have come back. */
static void notice_stuck(occ_pool *pool, double now) {
  int absent = pool->workers_by_state[OCC_UNWANTED] + pool->workers_by_state[OCC_ASTRAY];
  pool->has_stuck_threads &= absent > 0;
  if (absent == 0 || pool->has_stuck_threads) {
    return;
  }
  bool is_stuck =
      !occ_workers_have_room(pool) && pool->workers_by_state[OCC_WORKING] < pool->limits.threads;
  for (occ_node *node = pool->busy.next; node != &pool->busy; node = node->next) {
    const occ_worker *worker = OCC_ITEM(node, occ_worker, node);
    is_stuck |= worker->state != OCC_WORKING && now - worker->began > STUCK;
  }
  if (is_stuck) {
    pool->has_stuck_threads = true;
    occ_notices_add(&pool->driver->notices, "stuck_threads",
                    "threads are stuck (%d now): they wait for a server that does not answer, "
                    "until it does or the URI's socketTimeoutMS has passed",
                    absent);
  }
}

/* Returns when the next one is due. */
static double start_delayed(occ_pool *pool, double now) {
  occ_node waiting;
  occ_node_init(&waiting);
  occ_list_add_all(&waiting, &pool->delayed);
  double next = INFINITY;
  while (!occ_node_is_alone(&waiting)) {
    occ_job *job = OCC_ITEM(waiting.next, occ_job, in_line);
    if (job->due <= now + RETRY_STEP) {
      occ_job_advance(job, OCC_RETRIED);
    } else {
      next = fmin(next, job->due);
      occ_list_add(&pool->delayed, &job->in_line);
    }
  }
  return next;
}

static void stop_expired(occ_pool *pool, double now) {
  for (occ_node *node = pool->active.next; node != &pool->active;) {
    occ_job *job = OCC_ITEM(node, occ_job, among_active);
    node = node->next;
    if (now > job->deadline + (2 * OCC_GRACE)) {
      occ_job_stop(job);
    }
  }
}

static void *keep_time(void *argument) {
  occ_pool *pool = argument;
  double checked = 0;
  double swept = occ_now();
  double needed = swept;
  occ_lock();
  while (!pool->closed) {
    double now = occ_now();
    needed = occ_node_is_alone(&pool->active) ? needed : now;
    pool->timer_due = now + OCC_TICK;
    if (now - swept >= SWEEP) {
      swept = now;
      stop_expired(pool, now);
    }
    if (now - checked >= OCC_TICK / 2) {
      checked = now;
      for (occ_node *node = pool->busy.next; node != &pool->busy; node = node->next) {
        check_on(OCC_ITEM(node, occ_worker, node), now);
      }
      notice_stuck(pool, now);
    }
    occ_alarm_set(pool, start_delayed(pool, now));
    occ_workers_dispatch(pool);
    if (now - needed > SWEEP) {
      pool->timer_due = INFINITY;
      while (isinf(pool->timer_due) && !pool->closed) {
        occ_wait_locked(&pool->timer_wake, INFINITY);
      }
      needed = occ_now();
    } else {
      occ_wait_locked(&pool->timer_wake, pool->timer_due);
    }
  }
  occ_unlock();
  occ_pool_leave(pool, NULL);
  return NULL;
}

void occ_timer_start(occ_pool *pool) {
  if (!pool->has_timer) {
    pool->has_timer = occ_thread_start(keep_time, pool);
    pool->references += pool->has_timer;
  }
}
