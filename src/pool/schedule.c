#include "pool/schedule.h"

#include <math.h>

#include "pool/alarm.h"
#include "pool/blockers.h"
#include "pool/lock.h"
#include "pool/platform.h"
#include "pool/queue.h"

void occ_worker_demote(occ_worker *worker, occ_worker_state state) {
  if (state > worker->state) {
    worker->pool->workers_by_state[worker->state]--;
    worker->pool->workers_by_state[state]++;
    worker->state = state;
    occ_queue_end_command(worker);
  }
}

/* The job no longer waits for its latest trip. */
static void leave_worker(occ_job *job) {
  occ_worker *worker = job->worker;
  job->worker = NULL;
  if (worker) {
    worker->pool->load.queued += job->counts;
    if (--worker->wanted == 0) {
      occ_worker_demote(worker, OCC_UNWANTED);
    }
  }
}

/* A call's jobs lie side by side among the active ones, and the first of them counts for it. */
static void pass_count_on(occ_pool *pool, occ_job *job) {
  occ_node *node = job->among_active.next;
  occ_job *next = node == &pool->active ? NULL : OCC_ITEM(node, occ_job, among_active);
  if (job->counts && next && !next->counts) {
    next->counts = true;
    pool->load.queued += next->worker == NULL;
  } else if (job->counts) {
    occ_queue_expect_caller(pool);
  }
  pool->load.queued -= job->counts;
}

static void end(occ_job *job, bool passed) {
  if (job->is_active) {
    occ_queue_remove(job);
    leave_worker(job);
    occ_blockers_remove(job, passed);
    pass_count_on(job->pool, job);
    occ_node_leave(&job->among_active);
    job->pool = NULL;
    occ_wake_caller(job);
    bool is_adopted = !job->owner;
    job->is_active = false;
    if (is_adopted) {
      occ_job_release(job);
    }
  }
}

void occ_job_conclude(occ_job *job) {
  occ_pool *pool = job->pool;
  bool frees_others = !occ_node_is_alone(&job->behind);
  end(job, true);
  if (frees_others) {
    occ_alarm_set(pool, 0);
  }
}

void occ_job_stop(occ_job *job) {
  end(job, false);
}

void occ_job_advance(occ_job *job, occ_occasion occasion) {
  occ_pool *pool = job->pool;
  occ_queue_remove(job);
  if (occ_now() < job->deadline && job->class->plan(job, occasion, pool->driver)) {
    leave_worker(job);
    if (!occ_blockers_hold(pool, job)) {
      occ_queue_add(pool, job);
    }
  } else if (!job->worker && job->unanswered == 0) {
    occ_job_stop(job);
  }
}

void occ_trip_retry(const occ_trip *trip, occ_job *job, double delay) {
  const occ_worker *latest = job->worker;
  if (!job->is_active || (latest && &latest->trip != trip && latest->claimed)) {
    return;
  }
  occ_pool *pool = job->pool;
  occ_queue_remove(job);
  leave_worker(job);
  double left = job->deadline - occ_now();
  if (left < 0.01 && job->unanswered == 0) {
    occ_job_stop(job);
    return;
  }
  job->due = occ_now() + fmin(delay, left / 2);
  occ_list_add(&pool->delayed, &job->in_line);
  occ_alarm_set(pool, job->due);
}
