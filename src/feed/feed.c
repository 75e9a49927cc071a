#include "feed/feed.h"

#include <math.h>

#include "feed/history.h"
#include "occ/send/classify.h"
#include "pool/exit.h"
#include "pool/lock.h"
#include "pool/platform.h"

/* The longest wait for events. A feed notices nothing else meanwhile, such as the process's exit.
 */
#define AWAIT 0.2
/* Between two batches, so that a busy collection sends its events in few. */
#define PAUSE 0.02
#define PAUSE_AFTER_FAULT 0.1
/* How long it stays without a listener, so that a loop of waits does not start it each time. */
#define LINGER 1.5
/* A user may be given the right to stream, and a standalone may come back as a replica set. */
#define REFUSAL_LASTS 10.0

enum { THREADS = 64, MOST_READ = 256, MOST_REFUSALS = 3 };

/* The shared feed keeps up with the server. A reader that its history does not reach gets a replay:
 * a feed from that reader's token, which fetches a batch only when it is asked for one. */
typedef struct feed {
  occ_job job;
  occ_node node;
  occ_pool *pool;
  struct feed *shared;  /* A replay's, which it keeps from being freed. */
  occ_rules rules;      /* Only the names, which it owns. */
  occ_waiters *waiters; /* NULL for a replay. */

  /* The lock covers the rest. */
  occ_source source; /* A trip takes it out, so one that replaces a hanging trip opens another. */
  occ_history history;
  occ_node followers;
  double needed, refused_until;
  int refusals; /* In a row. */
} feed;

static occ_node *all_feeds(void) {
  static occ_node feeds;
  static unsigned fork_count;
  if (!feeds.next || fork_count != occ_fork_count()) {
    occ_node_init(&feeds);
    fork_count = occ_fork_count();
  }
  return &feeds;
}

/* Readers. */

static void destroy_follower(occ_job *job) {
  occ_follower *follower = (occ_follower *)job;
  occ_outcome_destroy(&follower->outcome);
  bson_free(follower->after);
  bson_free(follower);
}

/* After an election, a read could otherwise be older than the event that caused it. One mongos
 * would refuse a time that only another has seen. */
static void keep_reads_fresh(const feed *self, occ_driver *reader) {
  const occ_history *history = &self->history;
  if (history->count > 0 && !self->source.is_routed) {
    occ_raise_time(&reader->written, history->events[history->count - 1].time);
    occ_raise_time(&reader->seen, reader->written);
  }
}

/* Ends the job if the history has events for it, or if it `must` end. */
static void answer(const feed *self, occ_follower *follower, bool must) {
  const occ_history *history = &self->history;
  bson_t events = BSON_INITIALIZER;
  const char *token = follower->after ? follower->after : history->start;
  bool is_covered = occ_history_reaches_back_to(history, token);
  token = is_covered ? occ_history_read(history, token, MOST_READ, &events) : token;
  if (must || !is_covered || !bson_empty(&events)) {
    bson_t *reply = BCON_NEW("token", BCON_UTF8(token), "events", BCON_ARRAY(&events));
    keep_reads_fresh(self, occ_pool_driver(follower->job.pool));
    follower->outcome.verdict = OCC_DONE;
    occ_bytes_add(&follower->outcome.documents, bson_get_data(reply), reply->len);
    occ_job_conclude(&follower->job);
    bson_destroy(reply);
  } else if (token != follower->after) {
    bson_free(follower->after);
    follower->after = bson_strdup(token);
  }
  bson_destroy(&events);
}

/* A reader hears of a failure once it has had the events that came before it. */
static void answer_all(feed *self, const occ_outcome *failure) {
  for (occ_node *node = self->followers.next; node != &self->followers;) {
    occ_follower *follower = OCC_ITEM(node, occ_follower, node);
    node = node->next;
    if (follower->job.is_active && (follower->after || self->history.start)) {
      answer(self, follower, !self->waiters && !failure && self->source.cursor != 0);
    }
    if (follower->job.is_active && failure) {
      occ_outcome_set(&follower->outcome, failure->verdict, false, failure->code, failure->message);
      occ_job_conclude(&follower->job);
    }
    if (!follower->job.is_active) {
      occ_node_leave(&follower->node);
      occ_job_release(&follower->job);
    }
  }
}

/* A trip. */

static bool has_listeners(const feed *self) {
  return !occ_node_is_alone(&self->followers) ||
         (self->waiters && occ_waiters_count(self->waiters) > 0);
}

static bool is_over(feed *self) {
  if (has_listeners(self)) {
    self->needed = occ_now();
    return false;
  }
  const occ_history *own = &self->history;
  bool is_replaced =
      self->shared && own->start && occ_history_reaches_back_to(&self->shared->history, own->start);
  return is_replaced || occ_now() > self->needed + LINGER;
}

/* Whether the same request would fail again. A fetch also fails when its cursor has been killed. */
static bool is_final(feed *self, const occ_outcome *outcome, bool was_open) {
  if (outcome->verdict == OCC_DONE || outcome->transient) {
    self->refusals = was_open ? 0 : self->refusals;
    return false;
  }
  return !was_open || outcome->code == OCC_CODE_HISTORY_LOST || ++self->refusals >= MOST_REFUSALS;
}

static void take_changes(feed *self, occ_changes *changes, bool was_open) {
  for (size_t i = 0; self->waiters && i < changes->count; i++) {
    occ_waiters_hear(self->waiters, &changes->events[i]);
  }
  occ_history_add(&self->history, changes);
  const occ_outcome *outcome = &changes->outcome;
  bool has_failed = is_final(self, outcome, was_open);
  if (has_failed && self->waiters) {
    /* It starts again from now. Its readers get replays, which tell them what went wrong. */
    occ_history_restart(&self->history, NULL);
    self->refused_until = outcome->code == OCC_CODE_HISTORY_LOST ? 0 : occ_now() + REFUSAL_LASTS;
  }
  answer_all(self, has_failed && !self->waiters ? outcome : NULL);
}

/* Opens the source or fetches a batch, without the lock meanwhile. Returns the pause that is due.
 */
static double ask_server(feed *self, occ_trip *trip) {
  occ_source source = self->source;
  bool was_open = source.cursor != 0;
  char *token = was_open ? NULL : bson_strdup(self->history.end);
  double until = fmin(occ_now() + AWAIT, self->waiters ? occ_waiters_due(self->waiters) : INFINITY);
  self->source.cursor = 0;
  occ_unlock();

  occ_changes changes = {0};
  bson_error_t error;
  if (was_open) {
    occ_source_fetch(&source, trip->link, &self->rules, until - occ_now(), &changes);
  } else if (occ_link_connect(trip->link, &error)) {
    occ_source_open(&source, trip->link, &self->rules, token, &changes);
  } else {
    occ_classify_unsent(trip->link, &error, &changes.outcome);
  }
  bool has_more = !was_open || changes.count == OCC_MOST_IN_BATCH;
  double pause = changes.outcome.verdict != OCC_DONE ? PAUSE_AFTER_FAULT : has_more ? 0 : PAUSE;

  occ_lock();
  if (occ_trip_carries(trip, &self->job) && !occ_exit_has_begun()) {
    self->source = source;
    self->job.silences = was_open || source.cursor == 0 ? 0 : self->job.silences;
    take_changes(self, &changes, was_open);
    /* A stream that resumes, or that has more than it can send, is behind. */
    if (self->waiters && has_more) {
      occ_waiters_doubt_all(self->waiters);
    }
  } else {
    occ_unlock();
    occ_source_close(&source, trip->link, &self->rules);
    occ_lock();
  }
  occ_changes_destroy(&changes);
  bson_free(token);
  return pause;
}

/* Returns the pause before the next trip. */
static double keep_up(feed *self, occ_trip *trip) {
  double pause = occ_now() < self->refused_until ? INFINITY : ask_server(self, trip);
  if (!occ_trip_carries(trip, &self->job) || occ_exit_has_begun()) {
    return pause;
  }
  /* mongos holds an event back until every shard has passed its time, which takes idle ones 10 s.
   */
  if (self->source.cursor == 0 || self->source.is_routed) {
    occ_waiters_doubt_all(self->waiters);
  }
  occ_waiters_check(self->waiters, trip->link);
  return isinf(pause) ? fmax(occ_waiters_due(self->waiters) - occ_now(), PAUSE) : pause;
}

static bool is_pool_needed(const occ_pool *pool) {
  for (occ_node *node = all_feeds()->next; node != all_feeds(); node = node->next) {
    if (OCC_ITEM(node, feed, node)->pool == pool) {
      return true;
    }
  }
  return false;
}

static void end(feed *self, occ_link *link) {
  occ_node_leave(&self->node);
  occ_job_conclude(&self->job);
  bool closes_pool = !is_pool_needed(self->pool);
  occ_unlock();
  occ_source_close(&self->source, link, &self->rules);
  if (closes_pool) {
    occ_pool_close(self->pool);
  }
  occ_lock();
}

static void run(occ_trip *trip) {
  feed *self = (feed *)trip->jobs[0];
  occ_lock();
  if (!occ_trip_claim(trip)) {
    return;
  }
  double pause = PAUSE;
  if (occ_exit_has_begun()) {
    pause = INFINITY;
  } else if (is_over(self)) {
    end(self, trip->link);
  } else if (self->waiters) {
    pause = keep_up(self, trip);
  } else if (has_listeners(self)) {
    pause = ask_server(self, trip);
  }
  self->job.unanswered--;
  if (occ_trip_carries(trip, &self->job)) {
    occ_trip_retry(trip, &self->job, pause);
  }
}

/* Starting and finding feeds. */

static bool plan(occ_job *job, occ_occasion occasion, occ_driver *driver) {
  (void)occasion;
  (void)driver;
  job->plan.most = 1;
  return true;
}

static void destroy(occ_job *job) {
  feed *self = (feed *)job;
  occ_history_restart(&self->history, NULL);
  occ_waiters_free(self->waiters);
  if (self->shared) {
    occ_job_release(&self->shared->job);
  }
  bson_free((void *)self->rules.db);
  bson_free((void *)self->rules.collection);
  bson_free((void *)self->rules.field);
  bson_free(self);
}

static bool has_same_server(const feed *self, const occ_listener *listener) {
  const occ_driver *ours = occ_pool_driver(self->pool);
  const occ_driver *theirs = occ_pool_driver(listener->pool);
  return ours->declares_api == theirs->declares_api &&
         strcmp(mongoc_uri_get_string(ours->uri), mongoc_uri_get_string(theirs->uri)) == 0;
}

static bool serves(const feed *self, const occ_listener *listener) {
  const occ_rules *rules = listener->rules;
  return strcmp(self->rules.collection, rules->collection) == 0 &&
         strcmp(self->rules.db, rules->db) == 0 && strcmp(self->rules.field, rules->field) == 0 &&
         has_same_server(self, listener);
}

/* The shared feed if `token` is NULL; otherwise a replay that has come to it. */
static feed *find(const occ_listener *listener, const char *token) {
  for (occ_node *node = all_feeds()->next; node != all_feeds(); node = node->next) {
    feed *found = OCC_ITEM(node, feed, node);
    bool fits = token ? !found->waiters && occ_history_reaches_back_to(&found->history, token) &&
                            strcmp(token, found->history.end) <= 0
                      : found->waiters != NULL;
    if (fits && serves(found, listener)) {
      return found;
    }
  }
  return NULL;
}

static occ_pool *pool_for(const occ_listener *listener) {
  for (occ_node *node = all_feeds()->next; node != all_feeds(); node = node->next) {
    if (has_same_server(OCC_ITEM(node, feed, node), listener)) {
      return OCC_ITEM(node, feed, node)->pool;
    }
  }
  const occ_driver *driver = occ_pool_driver(listener->pool);
  return occ_pool_new(driver->uri,
                      (occ_pool_limits){.threads = THREADS, .declares_api = driver->declares_api});
}

/* With `shared`, it starts a replay. */
static feed *start(const occ_listener *listener, feed *shared, const char *token) {
  static const occ_job_class class = {.plan = plan, .run = run, .destroy = destroy};
  feed *self = bson_malloc0(sizeof *self);
  occ_job_init(&self->job, &class);
  occ_node_init(&self->node);
  occ_node_init(&self->followers);
  occ_history_restart(&self->history, token);
  self->pool = pool_for(listener);
  self->rules = (occ_rules){.db = bson_strdup(listener->rules->db),
                            .collection = bson_strdup(listener->rules->collection),
                            .field = bson_strdup(listener->rules->field)};
  self->shared = shared;
  if (shared) {
    shared->job.references++;
  } else {
    self->waiters = occ_waiters_new();
  }
  occ_list_add(all_feeds(), &self->node);
  occ_pool_adopt(self->pool, &self->job, INFINITY);
  return self;
}

/* Parks the job, and returns the shared feed. */
static feed *join(const occ_listener *listener, occ_job *job) {
  occ_pool_park(listener->pool, job, listener->owner, listener->deadline);
  feed *shared = find(listener, NULL);
  shared = shared ? shared : start(listener, NULL, NULL);
  shared->needed = occ_now();
  return shared;
}

void occ_feed_add_waiter(const occ_listener *listener, occ_job *waiter) {
  occ_lock();
  occ_waiters_add(join(listener, waiter)->waiters, waiter);
  occ_unlock();
}

occ_follower *occ_feed_follow(const occ_listener *listener, const char *token, bool starts) {
  static const occ_job_class class = {.destroy = destroy_follower};
  occ_follower *follower = bson_malloc0(sizeof *follower);
  occ_job_init(&follower->job, &class);
  occ_node_init(&follower->node);
  follower->after = bson_strdup(token);
  occ_lock();
  feed *shared = join(listener, &follower->job);
  feed *chosen = shared;
  if (starts || !occ_history_reaches_back_to(&shared->history, token)) {
    chosen = starts ? NULL : find(listener, token);
    chosen = chosen ? chosen : start(listener, shared, token);
    chosen->needed = occ_now();
  }
  if (!starts) {
    answer(chosen, follower, false);
  }
  if (follower->job.is_active) {
    follower->job.references++;
    occ_list_add(&chosen->followers, &follower->node);
  }
  occ_unlock();
  return follower;
}

char *occ_feed_advance(const occ_listener *listener, const char *token) {
  occ_lock();
  const feed *shared = find(listener, NULL);
  if (shared && occ_history_reaches_back_to(&shared->history, token)) {
    bson_t none = BSON_INITIALIZER;
    token = occ_history_read(&shared->history, token, 0, &none);
  }
  char *copy = bson_strdup(token);
  occ_unlock();
  return copy;
}
