/* One operation for a pool's threads, which try it until it is concluded or its caller stops it.
 * It owns its buffers and touches no lua_State. The lock (lock.h) covers all that changes in it. */
#ifndef OCC_POOL_JOB_H
#define OCC_POOL_JOB_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "pool/list.h"

/* A write that was sent just before its deadline gets this long to be answered. */
#define OCC_GRACE 0.25
/* A write with less time left shares no command: it could not recover from a neighbour's lock. */
#define OCC_SHARING_TIME 0.6

struct occ_driver;
struct occ_link;
typedef struct occ_job occ_job;

/* The jobs that one thread has taken, to send as one command. */
typedef struct {
  occ_job **jobs;
  size_t count;
  struct occ_link *link;
} occ_trip;

/* Why a job is to be queued. */
typedef enum {
  OCC_SUBMITTED,
  OCC_RETRIED,
  OCC_SILENT,  /* Its last trip has had no reply for a long time. */
  OCC_DEPOSED, /* Its last trip went to a server that another has replaced. */
} occ_occasion;

typedef struct {
  /* Chooses the job's next step and fills in its `plan`. False if no step would help. */
  bool (*plan)(occ_job *job, occ_occasion occasion, struct occ_driver *driver);
  /* Whether the next steps of two jobs fit one command. */
  bool (*alike)(const occ_job *left, const occ_job *right);
  /* Called without the lock, and returns with it. Each job must be concluded or retried. */
  void (*run)(occ_trip *trip);
  void (*destroy)(occ_job *job);
} occ_job_class;

typedef struct {
  size_t most;           /* Jobs in one command; 1 for a job that goes alone. */
  size_t size, capacity; /* What it adds to a command, and the bytes that the command holds. */
  bool mixes;            /* It may share a command with other calls' jobs. */
  bool writes, inserts;
  uint64_t subject;  /* A hash of the document that a lock could make it wait for, or 0. */
  bool is_impatient; /* It is planned again after a shorter silence than other jobs. */
  bool suspect;      /* It may have met a lock in a shared command. */
} occ_plan;

struct occ_job {
  const occ_job_class *class;
  occ_plan plan;
  double deadline;
  int unanswered;  /* Claimed trips that have not come back. */
  bool was_forked; /* The parent process may yet send it. */

  /* The rest is the pool's. */
  atomic_int references;
  atomic_bool is_active; /* From its submission until it is concluded or stopped. */
  unsigned fork_count;
  struct occ_pool *pool; /* While it is active. */
  const void *owner;     /* NULL if the pool has adopted it. */
  uint64_t batch;        /* The submission that it shares commands with; 0 for any. */
  size_t batch_size;
  bool counts;  /* One job of each call counts in the pool's load. */
  int silences; /* How often it was sent again for want of a reply. */
  double due;
  occ_node among_active, in_line, among_blockers;
  occ_node behind; /* The jobs that wait for it, while it is a blocker. */
  struct occ_channel *channel;
  struct occ_worker *worker; /* The thread of its latest trip. */

  pthread_cond_t ended;
  bool blocks_caller;
  struct occ_inbox *inbox; /* Gets `number` when the job ends. */
  double number;
};

void occ_job_init(occ_job *job, const occ_job_class *class);
void occ_job_release(occ_job *job);
/* Under the lock. After a fork, a job that was active is the parent's, which may yet send it. */
bool occ_job_is_active_here(occ_job *job);

/* For a class's `run`, under the lock. */

/* To be called just before a send. Leaves in the trip the jobs that may be sent, and counts the
 * trip among their `unanswered`, which the class takes back. False if none is left. */
bool occ_trip_claim(occ_trip *trip);
/* For a trip of several commands: one has been answered, so its silence counts from now. */
void occ_trip_answered(occ_trip *trip);
/* Whether a job still waits for this trip. */
bool occ_trip_carries(const occ_trip *trip, const occ_job *job);
/* Queues a job again after `delay`, unless it has ended or a later trip has sent it. */
void occ_trip_retry(const occ_trip *trip, occ_job *job, double delay);
/* The reply suggests that a transaction has locked one of the trip's documents. */
void occ_trip_met_lock(const occ_trip *trip);
void occ_job_conclude(occ_job *job);

#endif
