#include "pool/blockers.h"

#include "pool/alarm.h"

#define SHORT_SILENCE 0.3

static occ_node *bucket_of(occ_pool *pool, const occ_job *job) {
  return &pool->blockers[job->plan.subject % OCC_BLOCKER_BUCKETS];
}

void occ_blockers_add(occ_pool *pool, occ_job *job) {
  if (job->plan.subject != 0 && occ_node_is_alone(&job->among_blockers)) {
    occ_list_add(bucket_of(pool, job), &job->among_blockers);
  }
}

/* Sends a blocker again sooner, in case it has only lost its connection. Not through mongos, which
 * runs a write that lacks the shard key as a transaction: two running copies can deadlock. */
static void resend_sooner(const occ_job *blocker) {
  occ_worker *worker = blocker->worker;
  if (worker && blocker->silences == 0 && !(worker->claimed && worker->link.routed)) {
    worker->silent_at = BSON_MIN(worker->silent_at, worker->began + SHORT_SILENCE);
  }
}

bool occ_blockers_hold(occ_pool *pool, occ_job *job) {
  if (job->plan.subject == 0 && !occ_node_is_alone(&job->among_blockers)) {
    occ_blockers_remove(job, true);
    occ_alarm_set(pool, 0);
  }
  if (job->plan.subject == 0 || !occ_node_is_alone(&job->among_blockers)) {
    return false;
  }
  occ_node *bucket = bucket_of(pool, job);
  for (occ_node *node = bucket->next; node != bucket; node = node->next) {
    occ_job *blocker = OCC_ITEM(node, occ_job, among_blockers);
    if (blocker->plan.subject == job->plan.subject) {
      resend_sooner(blocker);
      job->due = 0;
      occ_list_add(&blocker->behind, &job->in_line);
      return true;
    }
  }
  if (job->plan.suspect) {
    occ_blockers_add(pool, job);
  }
  return false;
}

void occ_blockers_remove(occ_job *job, bool passed) {
  occ_pool *pool = job->pool;
  occ_node_leave(&job->among_blockers);
  if (passed || occ_node_is_alone(&job->behind)) {
    occ_list_add_all(&pool->delayed, &job->behind);
    return;
  }
  occ_job *next = OCC_ITEM(job->behind.next, occ_job, in_line);
  next->plan.suspect = true;
  occ_list_add(&pool->delayed, &next->in_line);
  occ_list_add_all(&next->behind, &job->behind);
  occ_blockers_add(pool, next);
  occ_alarm_set(pool, 0);
}
