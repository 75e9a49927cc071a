#include "pool/lock.h"

#include <string.h>

#include "pool/inbox.h"
#include "pool/job.h"
#include "pool/platform.h"

enum { MOST_DEFERRED = 128 };

typedef struct {
  pthread_cond_t *wake;
  atomic_int *unsent;
  occ_job *job; /* Keeps `wake` alive, where that is a job's. */
  occ_inbox *inbox;
  double number;
} wakeup;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wakeup deferred[MOST_DEFERRED];
static size_t deferred_count;

static void take(void) {
  pthread_mutex_lock(&lock);
}

/* A child must not inherit the lock from a thread that it does not have. */
static void watch_forks(void) {
  pthread_atfork(take, occ_unlock, occ_unlock);
}

void occ_lock(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  take();
}

static void deliver(const wakeup *wakeups, size_t count) {
  for (const wakeup *one = wakeups; one < wakeups + count; one++) {
    if (one->wake) {
      pthread_cond_signal(one->wake);
    }
    if (one->unsent) {
      --*one->unsent;
    }
    if (one->inbox) {
      occ_inbox_post(one->inbox, one->number);
      occ_inbox_release(one->inbox);
    }
    if (one->job) {
      occ_job_release(one->job);
    }
  }
}

static void deliver_now(void) {
  deliver(deferred, deferred_count);
  deferred_count = 0;
}

void occ_unlock(void) {
  wakeup wakeups[MOST_DEFERRED];
  size_t count = deferred_count;
  memcpy(wakeups, deferred, count * sizeof *wakeups);
  deferred_count = 0;
  pthread_mutex_unlock(&lock);
  deliver(wakeups, count);
}

bool occ_wait_locked(pthread_cond_t *wake, double deadline) {
  deliver_now();
  return occ_cond_wait_until(wake, &lock, deadline);
}

static void defer(wakeup one) {
  if (deferred_count == MOST_DEFERRED) {
    deliver_now();
  }
  deferred[deferred_count++] = one;
}

void occ_wake_thread(pthread_cond_t *wake, atomic_int *unsent) {
  ++*unsent;
  defer((wakeup){.wake = wake, .unsent = unsent});
}

void occ_wake_caller(occ_job *job) {
  if (job->inbox) {
    defer((wakeup){.inbox = job->inbox, .number = job->number});
    job->inbox = NULL;
  }
  if (job->blocks_caller) {
    job->references++;
    defer((wakeup){.wake = &job->ended, .job = job});
  }
}
