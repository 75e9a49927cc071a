/* What the parts of a pool share. Everything here needs the lock. */
#ifndef OCC_POOL_INNER_H
#define OCC_POOL_INNER_H

#include "pool/link.h"
#include "pool/lock.h"
#include "pool/pool.h"

enum { OCC_BLOCKER_BUCKETS = 256 };

/* The driver cannot cancel, so a thread can outlast the need for its trip. */
typedef enum {
  OCC_WORKING,
  OCC_UNWANTED, /* No job waits for it any more. */
  OCC_ASTRAY,   /* It waits for a server that another has replaced. */
  OCC_STANDINGS,
} occ_standing;

typedef struct occ_worker {
  occ_trip trip;
  size_t taken, room; /* The jobs that it holds, claimed or not, and the size of their array. */
  occ_pool *pool;
  occ_node node; /* Among the pool's busy or idle threads. */
  pthread_cond_t wake;
  atomic_int unsent_wakes;
  occ_link link;

  occ_standing standing;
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
  _Atomic int64_t totals[OCC_POOL_TOTALS]; /* These need no lock. */

  occ_node busy, idle; /* The last idle thread has the warmest connection. */
  int workers;
  int standings[OCC_STANDINGS];
  bool has_stuck_threads; /* A notice has said so. */
  double crowded_until;   /* No thread starts before this: the process is short of descriptors. */

  bool has_warden;
  double met_lock_at;

  bool has_timer;
  double timer_due;
  pthread_cond_t timer_wake;
};

/* pool.c */
/* Puts an active job on its way: into the queue, or to its end if nothing is left to try. */
void occ_job_advance(occ_job *job, occ_occasion occasion);
void occ_job_stop(occ_job *job);
/* For a thread that ends, without the lock. The last one frees the pool and waits on the network.
 */
void occ_pool_leave(occ_pool *pool, occ_link *link);

/* queue.c */
void occ_queue_add(occ_pool *pool, occ_job *job);
/* Takes a job out of whichever line it is in. */
void occ_queue_remove(occ_job *job);
/* When the queue next has a command to send: 0 for now, or INFINITY. */
double occ_queue_due(const occ_pool *pool);
/* Gives a thread the jobs of one command, which must be due. */
void occ_queue_take(occ_pool *pool, occ_worker *worker);
/* The thread's command no longer counts among those that others may wait for. */
void occ_queue_let_go(occ_worker *worker);

/* blockers.c */
/* Whether the job now waits behind another write to its document. */
bool occ_blockers_hold(occ_pool *pool, occ_job *job);
void occ_blockers_add(occ_pool *pool, occ_job *job);
/* For a job that ends. `passed` says that the server answered it, so its document is free. */
void occ_blockers_remove(occ_job *job, bool passed);

/* worker.c */
bool occ_workers_have_room(const occ_pool *pool);
/* Hands what is due to threads, for as long as there is room. */
void occ_workers_dispatch(occ_pool *pool);
void occ_worker_demote(occ_worker *worker, occ_standing standing);
/* The job no longer waits for its latest trip. */
void occ_worker_drop(occ_job *job);

/* warden.c */
/* For a write that seems to have met a lock. */
void occ_warden_call(occ_pool *pool);

/* timer.c */
/* Has the timer look at the pool by `moment`, and in any case soon. False if it cannot start. */
bool occ_timer_set(occ_pool *pool, double moment);

#endif
