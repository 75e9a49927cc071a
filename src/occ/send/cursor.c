#include "occ/send/cursor.h"

#include <math.h>

#include "bson/fields.h"
#include "occ/send/classify.h"
#include "occ/send/find.h"
#include "occ/send/journal.h"
#include "occ/send/read_level.h"
#include "pool/lock.h"
#include "pool/platform.h"

/* Left to itself, the server sends 16 MiB at a time. */
enum { BATCH_BYTES = 512 * 1024, LARGEST_BATCH = 5000 };
enum { NAME_SIZE = 256 };

#define KILL_TIMEOUT 15.0
#define KILL_PAUSE 0.25

/* Where a cursor is. */
typedef struct {
  bool is_open; /* The server may have it. */
  int64_t id;   /* 0 until the first reply has come. */
  uint8_t session[OCC_UUID_SIZE];
  occ_route_name route;
  uint32_t server;
  unsigned fork_count;
  char db[NAME_SIZE], collection[NAME_SIZE];
} address;

struct occ_cursor {
  atomic_int references;
  int32_t asked_size, fitting_size;
  /* The lock covers these. */
  address at;
  bool is_closed;
};

occ_cursor *occ_cursor_new(int32_t batch_size) {
  occ_cursor *cursor = bson_malloc0(sizeof *cursor);
  cursor->references = 1;
  cursor->asked_size = batch_size;
  cursor->fitting_size = 1;
  return cursor;
}

occ_cursor *occ_cursor_retain(occ_cursor *cursor) {
  cursor->references++;
  return cursor;
}

void occ_cursor_release(occ_cursor *cursor) {
  if (cursor && --cursor->references == 0) {
    bson_free(cursor);
  }
}

/* If the cursor's id is unknown, kills its session, which holds nothing else. That also interrupts
 * a first batch that is still running. False if the server did not answer. */
static bool kill_at(occ_link *link, const address *at) {
  bson_t *command =
      at->id != 0 ? BCON_NEW("killCursors", at->collection, "cursors", "[", BCON_INT64(at->id), "]")
                  : BCON_NEW("killSessions", "[", "{", "id",
                             BCON_BIN(BSON_SUBTYPE_UUID, at->session, OCC_UUID_SIZE), "}", "]");
  occ_message message = {at->db, command, OCC_AS_GIVEN, at->id != 0 ? at->session : NULL};
  occ_exchange exchange;
  occ_link_send_to(link, at->route, at->server, &message, &exchange);
  bool is_answered = bson_has_field(&exchange.reply, "ok") && !occ_server_was_overloaded(&exchange);
  bson_destroy(&exchange.reply);
  bson_destroy(command);
  return is_answered;
}

static void take_reply(occ_cursor *cursor, const bson_t *reply, address *at, occ_outcome *outcome) {
  occ_batch batch;
  if (!occ_take_batch(reply, &batch, &outcome->documents)) {
    occ_outcome_set(outcome, OCC_PAST_LIMIT, false, 0,
                    "the command ran, but it returns no cursor; use client:command");
  }
  at->id = batch.id;
  at->is_open = batch.id != 0;
  outcome->count = at->is_open;
  bson_strncpy(at->collection, batch.collection, NAME_SIZE);
  if (batch.count > 0) {
    size_t fitting = BATCH_BYTES / (outcome->documents.length / batch.count);
    cursor->fitting_size = (int32_t)BSON_MIN(fitting + 1, LARGEST_BATCH);
  }
}

/* Notes what a reply has shown. True if the cursor was closed meanwhile. */
static bool note(occ_cursor *cursor, occ_driver *driver, const address *at) {
  occ_lock();
  cursor->at = *at;
  bool is_closed = cursor->is_closed;
  if (!at->is_open && !is_closed) {
    occ_sessions_return(&driver->spare_sessions, at->session);
  }
  occ_unlock();
  return is_closed;
}

/* It sends no maxTimeMS, which would count the work on all batches together. */
static void get_first(occ_cursor *cursor, occ_link *link, const occ_statement *statement,
                      occ_outcome *outcome) {
  address at = {.is_open = true,
                .route = link->route,
                .server = link->server,
                .fork_count = occ_fork_count()};
  bson_strncpy(at.db, statement->db, NAME_SIZE);
  occ_lock();
  occ_sessions_take(&link->driver->spare_sessions, at.session);
  address earlier = cursor->at;
  cursor->at = at;
  bool is_closed = cursor->is_closed;
  occ_unlock();

  if (!is_closed) {
    bson_t given;
    bson_t command;
    occ_exchange exchange;
    bool reads = !occ_statement_writes(statement);
    bson_copy_to(occ_view_bytes(statement->change, &given), &command);
    occ_append_asked_level(link, &command);
    occ_link_send(
        link, &(occ_message){at.db, &command, reads ? OCC_TO_PRIMARY : OCC_AS_GIVEN, at.session},
        &exchange);
    bson_destroy(&command);
    occ_classify(link, &exchange, reads ? OCC_READS : OCC_COMMANDS, outcome, 1);
    at.is_open = exchange.was_sent && !bson_has_field(&exchange.reply, "ok");
    if (outcome->verdict == OCC_DONE) {
      take_reply(cursor, &exchange.reply, &at, outcome);
    }
    bson_destroy(&exchange.reply);
    if (note(cursor, link->driver, &at) && at.is_open) {
      kill_at(link, &at);
    } else if (reads) {
      occ_journal_flush(link, at.db, at.collection, INFINITY, outcome);
    }
  }
  /* The reply of an earlier try was lost. A server that has been replaced might never answer. */
  if (earlier.is_open && !occ_driver_replaced(link->driver, earlier.route, earlier.server)) {
    kill_at(link, &earlier);
  }
}

static void get_more(occ_cursor *cursor, occ_link *link, occ_outcome *outcome) {
  occ_lock();
  address at = cursor->at;
  bool is_usable = !cursor->is_closed && at.fork_count == occ_fork_count();
  occ_unlock();
  if (!is_usable) {
    occ_outcome_set(outcome, OCC_PAST_LIMIT, false, 0,
                    "the cursor is closed, or was opened before a fork");
    return;
  }
  int32_t size = cursor->asked_size > 0 ? cursor->asked_size : cursor->fitting_size;
  bson_t *command = BCON_NEW("getMore", BCON_INT64(at.id), "collection", at.collection, "batchSize",
                             BCON_INT32(size));
  occ_exchange exchange;
  occ_link_send_to(link, at.route, at.server,
                   &(occ_message){at.db, command, OCC_AS_GIVEN, at.session}, &exchange);
  occ_classify(link, &exchange, OCC_READS, outcome, 1);
  /* The server may have moved on, so a second try could skip a batch. */
  outcome->transient &= !exchange.was_sent || occ_server_was_overloaded(&exchange);
  if (outcome->verdict == OCC_DONE) {
    take_reply(cursor, &exchange.reply, &at, outcome);
    note(cursor, link->driver, &at);
    occ_journal_flush(link, at.db, at.collection, INFINITY, outcome);
    outcome->transient = false;
  }
  bson_destroy(&exchange.reply);
  bson_destroy(command);
}

void occ_cursor_fetch(occ_cursor *cursor, occ_link *link, const occ_statement *statement,
                      occ_outcome *outcome) {
  if (link->balanced) {
    occ_outcome_set(outcome, OCC_PAST_LIMIT, false, 0,
                    "client:cursor cannot work with loadBalanced=true, where each connection may"
                    " reach another mongos; use find, aggregate or scan");
  } else if (statement->change) {
    get_first(cursor, link, statement, outcome);
  } else {
    get_more(cursor, link, outcome);
  }
}

/* The job that frees a closed cursor. Nobody waits for it. */
typedef struct {
  occ_job job;
  address at;
} killing;

static bool plan_killing(occ_job *job, occ_occasion occasion, occ_driver *driver) {
  (void)driver;
  job->plan.most = 1;
  return occasion == OCC_SUBMITTED || occasion == OCC_RETRIED;
}

static void run_killing(occ_trip *trip) {
  killing *self = (killing *)trip->jobs[0];
  bool is_done = occ_link_connect(trip->link, &(bson_error_t){0}) && kill_at(trip->link, &self->at);
  occ_lock();
  if (!is_done) {
    occ_trip_retry(trip, &self->job, KILL_PAUSE);
    return;
  }
  if (self->at.id != 0) {
    occ_sessions_return(&trip->link->driver->spare_sessions, self->at.session);
  }
  occ_job_conclude(&self->job);
}

static void destroy_killing(occ_job *job) {
  bson_free(job);
}

void occ_cursor_close(occ_cursor *cursor, occ_pool *pool) {
  static const occ_job_class class = {plan_killing, NULL, run_killing, destroy_killing};
  occ_lock();
  address at = cursor->at;
  bool was_closed = cursor->is_closed;
  cursor->is_closed = true;
  occ_unlock();
  if (pool && !was_closed && at.is_open && at.fork_count == occ_fork_count()) {
    killing *made = bson_malloc0(sizeof *made);
    occ_job_init(&made->job, &class);
    made->at = at;
    occ_lock();
    occ_pool_adopt(pool, &made->job, occ_now() + KILL_TIMEOUT);
    occ_unlock();
  }
}
