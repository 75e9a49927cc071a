#include "pool/pool.h"

#include "pool/lock.h"
#include "pool/platform.h"
#include "pool/schedule.h"
#include "pool/teardown.h"
#include "pool/timer.h"
#include "pool/worker.h"

/* A call with more jobs than this has commands of its own, so that it holds no other call up. */
#define SMALL_CALL 16

occ_pool_limits occ_pool_limits_for(const mongoc_uri_t *uri, occ_pool_limits asked) {
  int connections = mongoc_uri_get_option_as_int32(uri, MONGOC_URI_MAXPOOLSIZE, 0);
  asked.threads = connections > 0 ? BSON_MIN(connections, asked.threads) : asked.threads;
  return asked;
}

occ_pool *occ_pool_new(const mongoc_uri_t *uri, occ_pool_limits limits) {
  occ_pool *pool = bson_malloc0(sizeof *pool);
  pool->driver = occ_driver_new(uri, limits.declares_api);
  pool->limits = limits;
  pool->fork_count = occ_fork_count();
  pool->references = 1;
  occ_node *lists[] = {&pool->active, &pool->channels, &pool->delayed, &pool->busy, &pool->idle};
  for (size_t i = 0; i < sizeof lists / sizeof(occ_node *); i++) {
    occ_node_init(lists[i]);
  }
  for (size_t i = 0; i < OCC_BLOCKER_BUCKETS; i++) {
    occ_node_init(&pool->blockers[i]);
  }
  occ_cond_init(&pool->timer_wake);
  return pool;
}

void occ_pool_close(occ_pool *pool) {
  occ_lock();
  pool->closed = true;
  for (occ_node *node = pool->idle.next; node != &pool->idle; node = node->next) {
    pthread_cond_signal(&OCC_ITEM(node, occ_worker, node)->wake);
  }
  pthread_cond_signal(&pool->timer_wake);
  occ_pool_unlock_and_release(pool);
}

bool occ_pool_inherited(const occ_pool *pool) {
  return pool->fork_count != occ_fork_count();
}

occ_pool_load occ_pool_measure(occ_pool *pool) {
  occ_lock();
  occ_pool_load load = pool->load;
  occ_unlock();
  return load;
}

int64_t occ_pool_add(occ_pool *pool, size_t slot, int64_t amount) {
  return atomic_fetch_add(&pool->totals[slot], amount) + amount;
}

occ_driver *occ_pool_driver(const occ_pool *pool) {
  return pool->driver;
}

/* The timer starts with the first job. */
static void dispatch(occ_pool *pool) {
  if (!pool->closed && !occ_node_is_alone(&pool->active)) {
    occ_timer_start(pool);
    occ_workers_dispatch(pool);
  }
}

static void activate(occ_pool *pool, occ_job *job, const occ_submission *submission) {
  job->is_active = true;
  job->fork_count = pool->fork_count;
  job->pool = pool;
  job->owner = submission->owner;
  job->deadline = submission->deadline;
  job->batch_size = submission->batch_size;
  job->counts = submission->batch == 0 && job == submission->jobs[0];
  job->silences = 0;
  pool->load.queued += job->counts;
  occ_list_add(&pool->active, &job->among_active);
}

/* A shared write that meets a lock is cut short, which only a ticket makes harmless. Through
 * mongos, an insert that was cut short could never be told that its `_id` is taken. */
static bool may_be_cut_short(const occ_driver *driver, const occ_job *write) {
  return driver->retries_writes && (!write->plan.inserts || driver->is_unrouted);
}

uint64_t occ_pool_submit(occ_pool *pool, const occ_submission *submission) {
  static uint64_t batches;
  occ_lock();
  int free =
      occ_workers_have_room(pool) ? pool->limits.threads - pool->workers_by_state[OCC_WORKING] : 0;
  bool accepted = submission->batch != 0 || pool->load.queued - free < pool->limits.max_queue;
  bool mixes = submission->mixes && submission->batch_size <= SMALL_CALL;
  bool has_time = submission->deadline - occ_now() > OCC_SHARING_TIME;
  uint64_t batch = submission->batch != 0 ? submission->batch : ++batches;
  for (size_t i = 0; accepted && i < submission->count; i++) {
    occ_job *job = submission->jobs[i];
    if (!occ_job_is_active_here(job)) {
      activate(pool, job, submission);
      bool is_safe = !job->plan.writes || (has_time && may_be_cut_short(pool->driver, job));
      job->batch = mixes && job->plan.mixes && is_safe ? 0 : batch;
      occ_job_advance(job, OCC_SUBMITTED);
    }
  }
  dispatch(pool);
  occ_unlock();
  return accepted ? batch : 0;
}

void occ_pool_adopt(occ_pool *pool, occ_job *job, double deadline) {
  activate(pool, job, &(occ_submission){.jobs = &job, .batch_size = 1, .deadline = deadline});
  occ_job_advance(job, OCC_SUBMITTED);
  dispatch(pool);
}

/* It goes to the front of the active jobs, where it cannot be taken for a part of another call. */
void occ_pool_park(occ_pool *pool, occ_job *job, const void *owner, double deadline) {
  occ_job *none = NULL;
  activate(pool, job, &(occ_submission){.jobs = &none, .deadline = deadline, .owner = owner});
  occ_node_leave(&job->among_active);
  occ_list_add(pool->active.next, &job->among_active);
  dispatch(pool);
}

double occ_pool_limit(occ_job *job) {
  if (!job->is_active) {
    return 0;
  }
  occ_lock();
  bool has_grace = job->plan.writes && job->unanswered > 0;
  double limit = occ_job_is_active_here(job) ? job->deadline + (has_grace ? OCC_GRACE : 0) : 0;
  occ_unlock();
  return limit;
}

void occ_pool_wait(occ_job *job, double moment) {
  occ_lock();
  job->blocks_caller = true;
  while (occ_job_is_active_here(job) && occ_wait_locked(&job->ended, moment)) {
  }
  job->blocks_caller = false;
  occ_unlock();
}

double occ_pool_watch(occ_job *job, occ_inbox *inbox) {
  static double numbers;
  occ_lock();
  if (occ_job_is_active_here(job) && job->inbox != inbox) {
    occ_wake_caller(job);
    occ_inbox_retain(inbox);
    job->inbox = inbox;
    job->number = ++numbers;
  }
  double number = job->is_active ? job->number : 0;
  occ_unlock();
  return number;
}

void occ_pool_stop(occ_job *job) {
  if (job->is_active) {
    occ_lock();
    if (occ_job_is_active_here(job)) {
      occ_pool *pool = job->pool;
      occ_job_stop(job);
      dispatch(pool);
    }
    occ_unlock();
  }
}

void occ_pool_dismiss(occ_pool *pool, const void *owner) {
  occ_lock();
  for (occ_node *node = pool->active.next; node != &pool->active;) {
    occ_job *job = OCC_ITEM(node, occ_job, among_active);
    node = node->next;
    if (job->owner == owner) {
      occ_job_stop(job);
    }
  }
  dispatch(pool);
  occ_unlock();
}
