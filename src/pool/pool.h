/* Threads that run jobs. They start on demand, and no call here waits on the network. */
#ifndef OCC_POOL_POOL_H
#define OCC_POOL_POOL_H

#include "pool/driver.h"
#include "pool/inbox.h"
#include "pool/job.h"

typedef struct occ_pool occ_pool;

enum { OCC_POOL_TOTALS = 32 };

typedef struct {
  int threads;
  int max_queue;
  bool declares_api; /* See occ_driver_new. */
} occ_pool_limits;

/* Both count calls, not jobs or commands. */
typedef struct {
  int in_flight;
  int queued;
} occ_pool_load;

/* The jobs of one call. */
typedef struct {
  occ_job **jobs;
  size_t count;
  double deadline;
  const void *owner;
  bool mixes; /* They may share commands with other calls' jobs. */
  /* A call may submit its jobs in parts, which then share a few commands and threads. Only the
   * first part counts in the load, and only that can be refused. */
  uint64_t batch;    /* What the submission of an earlier part returned, or 0. */
  size_t batch_size; /* How many jobs the commands are sized for. */
} occ_submission;

/* Each thread has one connection to a server, so the URI's maxPoolSize lowers `threads`. */
occ_pool_limits occ_pool_limits_for(const mongoc_uri_t *uri, occ_pool_limits asked);

occ_pool *occ_pool_new(const mongoc_uri_t *uri, occ_pool_limits limits);
/* Stops the jobs that an owner has submitted. */
void occ_pool_dismiss(occ_pool *pool, const void *owner);
/* Every owner must be dismissed first. The last thread to leave destroys the driver's pool. */
void occ_pool_close(occ_pool *pool);

/* After a fork, the parent's pools must be forgotten, not used or freed. */
bool occ_pool_inherited(const occ_pool *pool);

occ_pool_load occ_pool_measure(occ_pool *pool);
/* Adds to one of the counters that a pool keeps for its clients, and returns the sum. */
int64_t occ_pool_add(occ_pool *pool, size_t slot, int64_t amount);
occ_driver *occ_pool_driver(const occ_pool *pool);

/* The number of the batch, or 0 if the queue is full. A job that has ended may be submitted again,
 * to any pool. */
uint64_t occ_pool_submit(occ_pool *pool, const occ_submission *submission);

/* These two need the lock. */
/* Takes over a job that nobody waits for, however full the queue is, and releases it at its end. */
void occ_pool_adopt(occ_pool *pool, occ_job *job, double deadline);
/* Keeps a job that is never sent, until it is concluded or stopped. It is no part of the load. */
void occ_pool_park(occ_pool *pool, occ_job *job, const void *owner, double deadline);

/* When a job's caller should stop it; 0 if it is not active. */
double occ_pool_limit(occ_job *job);
/* Blocks until the job ends, or until `moment`. */
void occ_pool_wait(occ_job *job, double moment);
/* The number that the inbox gets when the job ends; 0 if it has ended. */
double occ_pool_watch(occ_job *job, occ_inbox *inbox);
/* Nothing more is sent for the job. A reply that is on its way can still conclude it. */
void occ_pool_stop(occ_job *job);

#endif
