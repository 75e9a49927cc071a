#include "feed/waiters.h"

#include <math.h>
#include <stdlib.h>

#include "bson/fields.h"
#include "bson/keys.h"
#include "occ/document/key.h"
#include "occ/send/lookup.h"
#include "pool/lock.h"
#include "pool/platform.h"

/* How often ended waiters are dropped and, where events cannot be trusted, all are read. */
#define SWEEP 0.4
/* A change may have come just before a new waiter. New ones gather for this long to find out. */
#define GATHERING 0.1

enum { BUCKETS = 4096 };

/* Hashes of a document's version and of the waiter's path. Both are 0 for no document. */
typedef struct {
  uint64_t version, at_path;
} sighting;

struct occ_waiter {
  occ_job job;
  occ_statement *read;
  char *path;
  double patience;
  uint64_t id;    /* As an event's. */
  uint64_t shape; /* Reads with the same one can share a command. */

  /* The lock covers the rest. */
  occ_waiters *among;
  occ_node in_bucket, among_suspects;
  sighting known;
  uint64_t heard;           /* The version in the latest event or read. */
  bool is_doubted;          /* Whatever that says, only a read can tell. */
  unsigned updates, alerts; /* Count the changes to `known`, and the reasons for a read. */
  double due;               /* When it is read, while it is a suspect. */
};

struct occ_waiters {
  size_t count;
  double swept;
  bool doubts_all, heard_insert, heard_update; /* Since the last sweep. */
  occ_node suspects;
  occ_node buckets[BUCKETS];
};

static sighting sight(const occ_waiter *waiter, const bson_t *state) {
  if (!state) {
    return (sighting){0};
  }
  return (sighting){occ_hash_at(state, waiter->read->field),
                    waiter->path ? occ_hash_at(state, waiter->path) : 0};
}

static void destroy(occ_job *job) {
  occ_waiter *waiter = (occ_waiter *)job;
  bson_free(waiter->read);
  bson_free(waiter->path);
  bson_free(waiter);
}

static uint64_t mix_names(uint64_t shape, const uint8_t *fields) {
  bson_t view;
  bson_iter_t field;
  for (bson_iter_init(&field, occ_view_bytes(fields, &view)); bson_iter_next(&field);) {
    shape = (shape * 31) + occ_hash(bson_iter_key(&field), bson_iter_key_len(&field));
  }
  return shape;
}

static uint64_t shape_of(const occ_statement *read) {
  uint64_t shape = read->options ? occ_hash(read->options, occ_load32(read->options)) : 0;
  shape = mix_names(shape + read->by_id, read->key);
  return read->scope ? mix_names(shape, read->scope) : shape;
}

occ_job *occ_waiter_new(const occ_rules *rules, const occ_awaited *awaited) {
  static const occ_job_class class = {.destroy = destroy};
  bson_t key = BSON_INITIALIZER;
  bson_t options = BSON_INITIALIZER;
  if (awaited->state) {
    occ_key_of(awaited->state, &key);
  } else {
    bson_concat(&key, awaited->key);
  }
  occ_statement read = occ_statement_read(rules, &key);
  read.versions_only = !awaited->path;
  if (awaited->path) {
    read.scope = NULL; /* The path tells it from any other document. */
    BCON_APPEND(&options, "projection", "{", rules->field, BCON_INT32(1), awaited->path,
                BCON_INT32(1), "}");
    read.options = bson_get_data(&options);
  }
  occ_waiter *waiter = bson_malloc0(sizeof *waiter);
  occ_job_init(&waiter->job, &class);
  occ_node_init(&waiter->in_bucket);
  occ_node_init(&waiter->among_suspects);
  waiter->read = occ_statement_copy(&read);
  waiter->path = bson_strdup(awaited->path);
  waiter->patience = awaited->patience;
  waiter->id = occ_hash_at(&key, "_id");
  waiter->shape = shape_of(&read);
  waiter->known = sight(waiter, awaited->state);
  bson_destroy(&options);
  bson_destroy(&key);
  return &waiter->job;
}

/* Makes it a suspect that is read within `delay`, or clears it. */
static void weigh(occ_waiter *waiter, double delay) {
  waiter->alerts++;
  if (!waiter->is_doubted && waiter->heard == waiter->known.version) {
    occ_node_leave(&waiter->among_suspects);
  } else if (occ_node_is_alone(&waiter->among_suspects)) {
    occ_list_add(&waiter->among->suspects, &waiter->among_suspects);
    waiter->due = occ_now() + delay;
  } else {
    waiter->due = fmin(waiter->due, occ_now() + delay);
  }
}

static void doubt(occ_waiter *waiter, double delay) {
  waiter->is_doubted = true;
  weigh(waiter, delay);
}

bool occ_waiter_know(occ_job *job, const bson_t *state) {
  occ_waiter *waiter = (occ_waiter *)job;
  sighting known = sight(waiter, state);
  occ_lock();
  bool is_active = occ_job_is_active_here(job);
  if (is_active && known.version != waiter->known.version) {
    waiter->known = known;
    waiter->updates++;
    occ_node_leave(&waiter->among_suspects); /* Its patience starts again. */
    weigh(waiter, waiter->patience);
  }
  occ_unlock();
  return is_active;
}

occ_waiters *occ_waiters_new(void) {
  occ_waiters *waiters = bson_malloc0(sizeof *waiters);
  occ_node_init(&waiters->suspects);
  for (size_t i = 0; i < BUCKETS; i++) {
    occ_node_init(&waiters->buckets[i]);
  }
  return waiters;
}

void occ_waiters_free(occ_waiters *waiters) {
  bson_free(waiters);
}

size_t occ_waiters_count(const occ_waiters *waiters) {
  return waiters->count;
}

static occ_node *bucket_of(occ_waiters *waiters, uint64_t id) {
  return &waiters->buckets[(id >> 1) % BUCKETS];
}

/* No event names a document that does not exist yet: a collation or a `where` key may match it. */
static bool may_have_appeared(const occ_waiters *waiters, const occ_waiter *waiter) {
  return waiter->known.version == 0 &&
         (waiters->heard_insert || (waiters->heard_update && !waiter->read->by_id));
}

static void sweep_if_due(occ_waiters *waiters) {
  if (occ_now() < waiters->swept + SWEEP) {
    return;
  }
  waiters->swept = occ_now();
  for (occ_node *bucket = waiters->buckets; bucket < waiters->buckets + BUCKETS; bucket++) {
    for (occ_node *node = bucket->next; node != bucket;) {
      occ_waiter *waiter = OCC_ITEM(node, occ_waiter, in_bucket);
      node = node->next;
      if (!waiter->job.is_active) {
        occ_node_leave(&waiter->in_bucket);
        occ_node_leave(&waiter->among_suspects);
        waiters->count--;
        occ_job_release(&waiter->job);
      } else if (waiters->doubts_all || may_have_appeared(waiters, waiter)) {
        doubt(waiter, 0);
      }
    }
  }
  waiters->doubts_all = waiters->heard_insert = waiters->heard_update = false;
}

void occ_waiters_add(occ_waiters *waiters, occ_job *job) {
  occ_waiter *waiter = (occ_waiter *)job;
  sweep_if_due(waiters); /* The feed may be waiting for a server that does not answer. */
  job->references++;
  waiters->count++;
  waiter->among = waiters;
  occ_list_add(bucket_of(waiters, waiter->id), &waiter->in_bucket);
  doubt(waiter, GATHERING);
}

void occ_waiters_hear(occ_waiters *waiters, const occ_event *event) {
  waiters->heard_insert |= event->kind == OCC_INSERTED;
  waiters->heard_update |= event->kind == OCC_UPDATED;
  occ_node *bucket = bucket_of(waiters, event->id);
  for (occ_node *node = bucket->next; event->version != 0 && node != bucket; node = node->next) {
    occ_waiter *waiter = OCC_ITEM(node, occ_waiter, in_bucket);
    if (waiter->id == event->id) {
      waiter->heard = event->version;
      waiter->is_doubted |= event->kind == OCC_INSERTED || event->kind == OCC_DELETED;
      weigh(waiter, waiter->patience);
    }
  }
}

void occ_waiters_doubt_all(occ_waiters *waiters) {
  waiters->doubts_all = true;
}

double occ_waiters_due(const occ_waiters *waiters) {
  double due = waiters->swept + SWEEP;
  for (occ_node *node = waiters->suspects.next; node != &waiters->suspects; node = node->next) {
    due = fmin(due, OCC_ITEM(node, occ_waiter, among_suspects)->due);
  }
  return due;
}

/* One suspect's read. It stays a suspect meanwhile, in case this thread never comes back. */
typedef struct {
  occ_waiter *waiter;
  unsigned updates, alerts;
  enum { UNREAD, SEEN, REFUSED } result;
  sighting stored;
} check;

static int by_shape(const void *left, const void *right) {
  uint64_t one = ((const check *)left)->waiter->shape;
  uint64_t other = ((const check *)right)->waiter->shape;
  return (one > other) - (one < other);
}

/* False if the server did not answer. */
static bool read_alike(occ_link *link, check *checks, size_t count) {
  const occ_statement **reads = (const occ_statement **)bson_malloc(count * sizeof(void *));
  occ_outcome *outcomes = bson_malloc0(count * sizeof *outcomes);
  for (size_t i = 0; i < count; i++) {
    reads[i] = checks[i].waiter->read;
  }
  occ_reading reading = {.link = link,
                         .db = reads[0]->db,
                         .freshness = OCC_ALL_SEEN,
                         .deadline = INFINITY,
                         .is_for_feed = true};
  occ_look_up(&reading, reads, count, outcomes);
  bool is_answered = true;
  for (size_t i = 0; i < count; i++) {
    occ_outcome *outcome = &outcomes[i];
    if (outcome->splits && is_answered) {
      occ_look_up(&reading, &reads[i], 1, outcome);
    }
    bson_t view;
    const occ_bytes *found = &outcome->documents;
    if (outcome->verdict == OCC_DONE) {
      checks[i].stored =
          sight(checks[i].waiter, found->length > 0 ? occ_view_bytes(found->data, &view) : NULL);
      checks[i].result = SEEN;
    } else if (!outcome->transient) {
      checks[i].result = REFUSED;
    }
    is_answered &= checks[i].result != UNREAD;
    occ_outcome_destroy(outcome);
  }
  bson_free(outcomes);
  bson_free((void *)reads);
  return is_answered;
}

static void read_all(occ_link *link, check *checks, size_t count) {
  qsort(checks, count, sizeof *checks, by_shape);
  for (size_t alike; count > 0; checks += alike, count -= alike) {
    size_t most = BSON_MIN(count, occ_look_up_most(checks->waiter->read, link->driver));
    for (alike = 1; alike < most && by_shape(checks, checks + alike) == 0; alike++) {
    }
    if (!occ_link_connect(link, &(bson_error_t){0}) || !read_alike(link, checks, alike)) {
      return;
    }
  }
}

/* A waiter whose read is refused ends too: its caller's own read gets the reason. */
static void judge(const check *done) {
  occ_waiter *waiter = done->waiter;
  if (!waiter->job.is_active) {
    occ_node_leave(&waiter->among_suspects);
  } else if (done->result == UNREAD) {
    waiter->due = occ_now() + GATHERING;
  } else if (waiter->updates != done->updates) {
    return; /* The read may be older than its caller's own write. */
  } else if (done->result == REFUSED || done->stored.version != waiter->known.version ||
             done->stored.at_path != waiter->known.at_path) {
    occ_node_leave(&waiter->among_suspects);
    occ_job_conclude(&waiter->job);
  } else if (waiter->alerts == done->alerts) {
    waiter->heard = done->stored.version;
    waiter->is_doubted = false;
    weigh(waiter, 0);
  }
}

void occ_waiters_check(occ_waiters *waiters, occ_link *link) {
  sweep_if_due(waiters);
  occ_bytes list = {0};
  double now = occ_now();
  for (occ_node *node = waiters->suspects.next; node != &waiters->suspects; node = node->next) {
    occ_waiter *waiter = OCC_ITEM(node, occ_waiter, among_suspects);
    if (waiter->due <= now) {
      waiter->job.references++;
      occ_bytes_add(&list, &(check){waiter, waiter->updates, waiter->alerts, UNREAD, {0}},
                    sizeof(check));
    }
  }
  check *checks = (check *)list.data;
  size_t count = list.length / sizeof(check);
  if (count > 0) {
    occ_unlock();
    read_all(link, checks, count);
    occ_lock();
  }
  for (size_t i = 0; i < count; i++) {
    judge(&checks[i]);
    occ_job_release(&checks[i].waiter->job);
  }
  bson_free(checks);
}
