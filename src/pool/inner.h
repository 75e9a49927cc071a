/* The data that the parts of a pool share, all of it under the lock. Each part calls only those
 * after it: pool, timer, worker, warden, teardown, schedule, blockers, queue, alarm. */
#ifndef OCC_POOL_INNER_H
#define OCC_POOL_INNER_H

#include "pool/link.h"
#include "pool/pool.h"

enum { OCC_BLOCKER_BUCKETS = 256 };

/* The driver cannot cancel, so a thread can outlast the need for its trip. */
typedef enum {
  OCC_WORKING,
  OCC_UNWANTED, /* No job waits for it any more. */
  OCC_ASTRAY,   /* It waits for a server that another has replaced. */
  OCC_WORKER_STATES,
} occ_worker_state;

typedef struct occ_worker {
  occ_trip trip;
  size_t taken, room; /* The jobs that it holds, claimed or not, and the size of their array. */
  occ_pool *pool;
  occ_node node; /* Among the pool's busy or idle threads. */
  pthread_cond_t wake;
  atomic_int unsent_wakes;
  occ_link link;

  occ_worker_state state;
  struct occ_channel *channel;
  int wanted; /* The jobs that wait for this trip. */
  int calls;
  bool claimed;
  double began, silent_at;
} occ_worker;

struct occ_pool {
  occ_driver *driver;
  occ_pool_limits limits;
  unsigned fork_count;
  bool closed;
  int references; /* The owner and each thread. */

  occ_node active;
  occ_node channels;
  occ_node delayed;
  occ_node blockers[OCC_BLOCKER_BUCKETS];
  occ_pool_load load;
  int expected; /* Callers that have just been answered, and have yet to call again. */
  double expected_until;
  _Atomic int64_t totals[OCC_POOL_TOTALS]; /* These need no lock. */

  occ_node busy, idle; /* The last idle thread has the warmest connection. */
  int workers;
  int workers_by_state[OCC_WORKER_STATES];
  bool has_stuck_threads; /* A notice has said so. */
  double crowded_until;   /* No thread starts before this: the process is short of descriptors. */

  bool has_warden;
  double met_lock_at;

  bool has_timer;
  double timer_due;
  pthread_cond_t timer_wake;
};

#endif
