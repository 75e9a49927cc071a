#include "feed/source.h"

#include <math.h>

#include "bson/fields.h"
#include "occ/send/classify.h"
#include "occ/send/find.h"
#include "pool/lock.h"

enum { CODE_TOKEN_NOT_FOUND = 280 };

static void send_to(const occ_source *source, occ_link *link, const char *db, bson_t *command,
                    occ_exchange *exchange) {
  BSON_APPEND_UTF8(command, "comment", OCC_FEED_COMMENT);
  occ_link_send_to(link, source->route, source->server,
                   &(occ_message){db, command, OCC_AS_GIVEN, source->session}, exchange);
  bson_destroy(command);
}

static void take_events(const bson_t *reply, const occ_rules *rules, occ_changes *changes) {
  bson_t cursor;
  bson_t batch;
  bson_t change;
  bson_iter_t item;
  if (!occ_view_field(reply, "cursor", &cursor)) {
    return;
  }
  if (occ_view_field(&cursor, "nextBatch", &batch)) {
    changes->events = bson_malloc(bson_count_keys(&batch) * sizeof(occ_event));
    for (bson_iter_init(&item, &batch); bson_iter_next(&item) && occ_view(&item, &change);) {
      if (!occ_event_read(&change, rules->field, &changes->events[changes->count])) {
        occ_outcome_set(&changes->outcome, OCC_REFUSED, false, OCC_CODE_HISTORY_LOST,
                        "the collection was dropped or renamed");
        changes->has_caught_up = true;
        return;
      }
      changes->count++;
    }
    changes->has_caught_up = changes->count == 0;
  }
  changes->token = occ_token_in(&cursor, "postBatchResumeToken");
}

/* Returns the id of the reply's cursor, or 0. */
static int64_t take_reply(occ_link *link, const occ_exchange *exchange, const occ_rules *rules,
                          occ_changes *changes) {
  occ_classify(link, exchange, OCC_READS, &changes->outcome, 1);
  if (changes->outcome.code == CODE_TOKEN_NOT_FOUND) {
    changes->outcome.code = OCC_CODE_HISTORY_LOST;
  }
  take_events(&exchange->reply, rules, changes);
  bson_t cursor;
  return occ_view_field(&exchange->reply, "cursor", &cursor) ? occ_number_field(&cursor, "id") : 0;
}

/* A stream starts after the last write that the server has applied, which a majority may not have
 * yet. Later reads wait for it, or it would fall between them and the stream. */
static void note_start(occ_driver *driver, const bson_t *reply) {
  bson_iter_t root;
  bson_iter_t field;
  uint32_t seconds = 0;
  uint32_t increment = 0;
  if (bson_iter_init(&root, reply) &&
      bson_iter_find_descendant(&root, "$clusterTime.clusterTime", &field)) {
    bson_iter_timestamp(&field, &seconds, &increment);
  }
  occ_raise_time(&driver->seen, (uint64_t)seconds << 32 | increment);
}

static void await_start(occ_link *link, const occ_rules *rules, occ_outcome *outcome) {
  bson_t *command = BCON_NEW("find", rules->collection, "limit", BCON_INT32(1), "projection", "{",
                             "_id", BCON_INT32(1), "}", "comment", OCC_FEED_COMMENT);
  occ_find_all(
      &(occ_reading){
          .link = link, .db = rules->db, .freshness = OCC_ALL_SEEN, .deadline = INFINITY},
      command, outcome);
  bson_destroy(command);
}

static bson_t *opening_command(const occ_rules *rules, const char *token) {
  bson_t start = BSON_INITIALIZER;
  bson_t stage = BSON_INITIALIZER;
  if (token) {
    occ_token_append(&start, "resumeAfter", token);
  }
  occ_event_append_stage(rules->field, &stage);
  bson_t *command = BCON_NEW("aggregate", rules->collection, "pipeline", "[", "{", "$changeStream",
                             BCON_DOCUMENT(&start), "}", BCON_DOCUMENT(&stage), "]", "cursor", "{",
                             "batchSize", BCON_INT32(0), "}");
  bson_destroy(&stage);
  bson_destroy(&start);
  return command;
}

static void return_session(const occ_source *source, occ_driver *driver) {
  occ_lock();
  occ_sessions_return(&driver->spare_sessions, source->session);
  occ_unlock();
}

void occ_source_open(occ_source *source, occ_link *link, const occ_rules *rules, const char *token,
                     occ_changes *changes) {
  if (link->standalone || link->balanced) {
    occ_outcome_set(&changes->outcome, OCC_REFUSED, false, 0,
                    link->standalone
                        ? "watch needs a replica set, and this server is a standalone; a replica"
                          " set of one node will do, and wait works anywhere"
                        : "watch cannot work with loadBalanced=true, where each connection may"
                          " reach another mongos; wait works anywhere");
    return;
  }
  *source = (occ_source){.route = link->route, .server = link->server, .is_routed = link->routed};
  occ_lock();
  occ_sessions_take(&link->driver->spare_sessions, source->session);
  occ_unlock();
  occ_exchange exchange;
  send_to(source, link, rules->db, opening_command(rules, token), &exchange);
  source->cursor = take_reply(link, &exchange, rules, changes);
  if (source->cursor == 0 && bson_has_field(&exchange.reply, "ok")) {
    return_session(source, link->driver);
  } else if (source->cursor != 0 && !token) {
    note_start(link->driver, &exchange.reply);
    await_start(link, rules, &changes->outcome);
  }
  bson_destroy(&exchange.reply);
  if (changes->outcome.verdict != OCC_DONE) {
    occ_source_close(source, link, rules);
    bson_free(changes->token);
    changes->token = NULL;
  }
}

void occ_source_fetch(occ_source *source, occ_link *link, const occ_rules *rules, double seconds,
                      occ_changes *changes) {
  occ_exchange exchange;
  send_to(source, link, rules->db,
          BCON_NEW("getMore", BCON_INT64(source->cursor), "collection", rules->collection,
                   "batchSize", BCON_INT32(OCC_MOST_IN_BATCH), "maxTimeMS",
                   BCON_INT32((int32_t)fmax(1, ceil(seconds * 1000)))),
          &exchange);
  if (take_reply(link, &exchange, rules, changes) == 0 || changes->outcome.verdict != OCC_DONE) {
    occ_source_close(source, link, rules);
  }
  bson_destroy(&exchange.reply);
}

void occ_source_close(occ_source *source, occ_link *link, const occ_rules *rules) {
  if (source->cursor != 0 && !occ_driver_replaced(link->driver, source->route, source->server)) {
    occ_exchange exchange;
    send_to(
        source, link, rules->db,
        BCON_NEW("killCursors", rules->collection, "cursors", "[", BCON_INT64(source->cursor), "]"),
        &exchange);
    if (exchange.ok) {
      return_session(source, link->driver);
    }
    bson_destroy(&exchange.reply);
  }
  source->cursor = 0;
}

void occ_changes_destroy(occ_changes *changes) {
  for (size_t i = 0; i < changes->count; i++) {
    occ_event_destroy(&changes->events[i]);
  }
  bson_free(changes->events);
  bson_free(changes->token);
  occ_outcome_destroy(&changes->outcome);
}
