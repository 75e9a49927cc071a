/* The changes of one collection, for all the clients of a process that have the same URI. A feed
 * starts with its first listener, and ends soon after its last. It is a job that never concludes
 * until then, in a pool of the feeds' own, so the pool replaces a thread that hangs. */
#ifndef OCC_FEED_FEED_H
#define OCC_FEED_FEED_H

#include "feed/waiters.h"
#include "pool/pool.h"

/* Who listens. Its job stays in the client's pool, so it ends with the client or at its deadline.
 */
typedef struct {
  const occ_rules *rules;
  occ_pool *pool;
  const void *owner;
  double deadline;
} occ_listener;

/* A job that ends with the events after a token, or with none if it should just be made again. */
typedef struct {
  occ_job job;
  char *after;
  /* The lock covers these until it has ended. */
  occ_node node;
  /* Once it is done, its document is { token, events }. */
  occ_outcome outcome;
} occ_follower;

/* A job from occ_waiter_new. */
void occ_feed_add_waiter(const occ_listener *listener, occ_job *waiter);

/* With `starts`, the server is asked whether it can stream after `token`, or from now if that is
 * NULL, and the job ends with its answer. */
occ_follower *occ_feed_follow(const occ_listener *listener, const char *token, bool starts);
/* The latest token before the first event after this one. Its caller frees it. */
char *occ_feed_advance(const occ_listener *listener, const char *token);

#endif
