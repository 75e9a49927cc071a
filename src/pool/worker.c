#include "pool/worker.h"

#include <math.h>

#include "pool/alarm.h"
#include "pool/exit.h"
#include "pool/lock.h"
#include "pool/platform.h"
#include "pool/queue.h"
#include "pool/teardown.h"
#include "pool/warden.h"

/* Up to this many unwanted threads, or the pool's size if that is more, are replaced. */
#define SPARE_THREADS 8
/* Threads on a replaced server are replaced too, until this many sets of them are waiting. */
#define GENERATIONS 3

/* A trip with no reply for this long may be on a dead connection. The wait grows each time,
 * in case the server is only slow. */
#define SILENCE 2.0
#define IMPATIENT_SILENCE 1.0
#define SILENCE_STEP 0.5
#define SILENCE_PER_JOB 0.002

/* After a thread found no descriptor to spare, none starts for this long. */
#define CROWDED_PAUSE 1.0

bool occ_workers_have_room(const occ_pool *pool) {
  const int *count = pool->workers_by_state;
  int most = pool->limits.threads + BSON_MAX(pool->limits.threads, SPARE_THREADS);
  int present = count[OCC_WORKING] + count[OCC_UNWANTED];
  return count[OCC_WORKING] < pool->limits.threads && present < most &&
         present + count[OCC_ASTRAY] < GENERATIONS * most;
}

/* Sets when the trip counts as silent. That leaves half of each job's time for another trip, unless
 * that half is too short to be of use. */
static void start_clock(occ_worker *self) {
  const occ_trip *trip = &self->trip;
  self->began = occ_now();
  double least = trip->jobs[0]->plan.is_impatient ? IMPATIENT_SILENCE : SILENCE;
  double wait =
      least + (SILENCE_STEP * trip->jobs[0]->silences) + (SILENCE_PER_JOB * (double)trip->count);
  for (size_t i = 0; i < trip->count; i++) {
    double half = (trip->jobs[i]->deadline - self->began) / 2;
    wait = half > OCC_GRACE ? fmin(wait, half) : wait;
  }
  self->silent_at = self->began + wait;
}

static void take_trip(occ_pool *pool, occ_worker *self) {
  occ_queue_take(pool, self);
  self->trip.count = self->taken;
  self->wanted = (int)self->taken;
  self->calls = 0;
  for (size_t i = 0; i < self->taken; i++) {
    occ_job *job = self->trip.jobs[i];
    job->worker = self;
    job->references++;
    self->calls += job->counts;
  }
  pool->load.queued -= self->calls;
  self->calls = BSON_MAX(self->calls, 1);
  pool->load.in_flight += self->calls;
  self->state = OCC_WORKING;
  pool->workers_by_state[OCC_WORKING]++;
  self->claimed = false;
  start_clock(self);
  occ_list_add(&pool->busy, &self->node);
  occ_exit_hold();
}

bool occ_trip_carries(const occ_trip *trip, const occ_job *job) {
  return job->worker && &job->worker->trip == trip;
}

bool occ_trip_claim(occ_trip *trip) {
  occ_worker *self = OCC_ITEM(trip, occ_worker, trip);
  double now = occ_now();
  size_t kept = 0;
  for (size_t i = 0; i < trip->count; i++) {
    occ_job *job = trip->jobs[i];
    if (occ_trip_carries(trip, job) && now < job->deadline) {
      job->unanswered++;
      trip->jobs[i] = trip->jobs[kept];
      trip->jobs[kept++] = job;
    } else if (occ_trip_carries(trip, job)) {
      occ_trip_retry(trip, job, 0);
    }
  }
  trip->count = kept;
  self->claimed = kept > 0;
  if (self->claimed) {
    start_clock(self);
  }
  return self->claimed;
}

void occ_trip_answered(occ_trip *trip) {
  start_clock(OCC_ITEM(trip, occ_worker, trip));
}

void occ_trip_met_lock(const occ_trip *trip) {
  occ_warden_call(OCC_ITEM(trip, occ_worker, trip)->pool);
}

static void end_trip(occ_pool *pool, occ_worker *self) {
  for (size_t i = 0; i < self->taken; i++) {
    occ_job_release(self->trip.jobs[i]);
  }
  self->taken = 0;
  occ_queue_end_command(self);
  pool->workers_by_state[self->state]--;
  pool->load.in_flight -= self->calls;
  occ_node_leave(&self->node);
  occ_exit_release();
}

/* Threads that were spares end once there are enough without them. */
static bool is_surplus(occ_pool *pool, const occ_worker *self) {
  if (self->link.is_crowded_out) {
    pool->crowded_until = occ_now() + CROWDED_PAUSE;
    return true;
  }
  int absent = pool->workers_by_state[OCC_UNWANTED] + pool->workers_by_state[OCC_ASTRAY];
  return pool->workers - absent > pool->limits.threads;
}

static void serve(occ_pool *pool, occ_worker *self) {
  for (;;) {
    while (self->taken == 0 && !pool->closed) {
      occ_wait_locked(&self->wake, INFINITY);
    }
    if (self->taken == 0) {
      return;
    }
    const occ_job_class *class = self->trip.jobs[0]->class;
    occ_unlock();
    class->run(&self->trip);
    end_trip(pool, self);
    if (is_surplus(pool, self)) {
      return;
    }
    occ_list_add(&pool->idle, &self->node);
    occ_workers_dispatch(pool);
    if (self->taken == 0) {
      occ_unlock(); /* Callers are woken before this thread sleeps, and with the lock free. */
      occ_lock();
    }
  }
}

static void *work(void *argument) {
  occ_worker *self = argument;
  occ_pool *pool = self->pool;
  occ_lock();
  serve(pool, self);
  occ_node_leave(&self->node);
  pool->workers--;
  occ_workers_dispatch(pool);
  occ_unlock();

  occ_pool_leave(pool, &self->link);
  while (self->unsent_wakes > 0) {
    occ_sleep(0.001);
  }
  pthread_cond_destroy(&self->wake);
  bson_free((void *)self->trip.jobs);
  bson_free(self);
  return NULL;
}

/* Only one worker starts before the driver's own threads have, in case the process's limit on
 * threads is low. */
static bool start_worker(occ_pool *pool) {
  bool has_first = pool->workers_by_state[OCC_WORKING] > 0;
  if ((has_first && !occ_driver_has_started(pool->driver)) || occ_now() < pool->crowded_until) {
    return false;
  }
  occ_worker *fresh = bson_malloc0(sizeof *fresh);
  fresh->pool = pool;
  fresh->trip.link = &fresh->link;
  occ_link_init(&fresh->link, pool->driver);
  occ_node_init(&fresh->node);
  occ_cond_init(&fresh->wake);
  if (!occ_thread_start(work, fresh)) {
    pthread_cond_destroy(&fresh->wake);
    bson_free(fresh);
    return false;
  }
  pool->workers++;
  pool->references++;
  occ_list_add(&pool->idle, &fresh->node);
  return true;
}

void occ_workers_dispatch(occ_pool *pool) {
  if (pool->closed || occ_node_is_alone(&pool->active) || !pool->has_timer) {
    return;
  }
  occ_alarm_set(pool, INFINITY);
  while (occ_workers_have_room(pool)) {
    double due = occ_queue_due(pool);
    if (due > 0 && due > occ_now()) {
      occ_alarm_set(pool, due);
      return;
    }
    if (occ_node_is_alone(&pool->idle) && !start_worker(pool)) {
      return;
    }
    occ_worker *chosen = OCC_ITEM(pool->idle.previous, occ_worker, node);
    take_trip(pool, chosen);
    occ_wake_thread(&chosen->wake, &chosen->unsent_wakes);
  }
}
