#include "pool/abandoned.h"

#include "bson/fields.h"

/* The server adds up all of a transaction's idle time. So one is abandoned only if it also has done
 * no work for a good while under our own eyes. */
#define IDLE_MICROSECONDS 5000000
#define STILL_MICROSECONDS 2500000

enum { MOST_TRANSACTIONS = 1000, LOOK_LIMIT_MS = 2000, KILL_LIMIT_MS = 300 };

/* A document for each of this user's open transactions that is idle on all of its shards. One that
 * is prepared belongs to the servers. */
static bool list_idle(occ_link *link, bool asks_router, bson_t *reply) {
  // clang-format off
  bson_t *command = BCON_NEW("aggregate", BCON_INT32(1), "pipeline", "[",
    "{", "$currentOp", "{", "idleSessions", BCON_BOOL(true), "localOps", BCON_BOOL(asks_router), "}", "}",
    "{", "$match", "{", "transaction.parameters.autocommit", BCON_BOOL(false), "}", "}",
    "{", "$group", "{",
      "_id", "$lsid.id",
      "is_active", "{", "$max", "$active", "}",
      "prepared", "{", "$max", "$transaction.timePreparedMicros", "}",
      "number", "{", "$max", "$transaction.parameters.txnNumber", "}",
      "worked", "{", "$sum", "$transaction.timeActiveMicros", "}",
      "idled", "{", "$max", "$transaction.timeInactiveMicros", "}",
    "}", "}",
    "{", "$match", "{", "is_active", BCON_BOOL(false), "prepared", BCON_NULL, "}", "}",
    "{", "$sort", "{", "idled", BCON_INT32(-1), "}", "}",
    "{", "$limit", BCON_INT32(MOST_TRANSACTIONS), "}",
  "]", "cursor", "{", "batchSize", BCON_INT32(MOST_TRANSACTIONS + 1), "}",
  "maxTimeMS", BCON_INT32(LOOK_LIMIT_MS));
  // clang-format on
  occ_exchange exchange;
  occ_link_send(link, &(occ_message){"admin", command, OCC_AS_GIVEN, NULL}, &exchange);
  bson_concat(reply, &exchange.reply);
  bson_destroy(&exchange.reply);
  bson_destroy(command);
  return exchange.ok;
}

typedef struct {
  uint8_t session[OCC_UUID_SIZE];
  int64_t number, worked;
  int64_t idled; /* When it was first seen to have got that far. */
} progress;

static bool read_ours(const bson_t *transaction, progress *seen) {
  bson_iter_t id;
  const uint8_t *bytes = NULL;
  uint32_t size = 0;
  if (bson_iter_init_find(&id, transaction, "_id")) {
    bson_iter_binary(&id, NULL, &size, &bytes);
  }
  if (!bytes || !occ_is_session_uuid(bytes, size)) {
    return false;
  }
  memcpy(seen->session, bytes, size);
  seen->number = occ_number_field(transaction, "number");
  seen->worked = occ_number_field(transaction, "worked");
  seen->idled = occ_number_field(transaction, "idled");
  return true;
}

static void recall(progress *seen, const occ_bytes *earlier) {
  for (size_t at = 0; at < earlier->length; at += sizeof *seen) {
    if (memcmp(earlier->data + at, seen, offsetof(progress, idled)) == 0) {
      memcpy(seen, earlier->data + at, sizeof *seen);
    }
  }
}

int64_t occ_count_running(occ_link *link, const uint8_t id[OCC_UUID_SIZE]) {
  // clang-format off
  bson_t *command = BCON_NEW("aggregate", BCON_INT32(1), "pipeline", "[",
    "{", "$currentOp", "{", "localOps", BCON_BOOL(true), "idleSessions", BCON_BOOL(false), "}", "}",
    "{", "$match", "{",
      "lsid.id", BCON_BIN(BSON_SUBTYPE_UUID, id, OCC_UUID_SIZE),
      "lsid.txnUUID", BCON_NULL, /* Not the steps of its own transaction. */
    "}", "}",
    "{", "$count", "running", "}",
  "]", "cursor", "{", "}", "maxTimeMS", BCON_INT32(LOOK_LIMIT_MS));
  // clang-format on
  occ_exchange exchange;
  occ_link_send(link, &(occ_message){"admin", command, OCC_AS_GIVEN, NULL}, &exchange);
  bson_iter_t root;
  bson_iter_t field;
  bool is_counted = bson_iter_init(&root, &exchange.reply) &&
                    bson_iter_find_descendant(&root, "cursor.firstBatch.0.running", &field);
  int64_t running = is_counted ? bson_iter_as_int64(&field) : 0;
  bson_destroy(&exchange.reply);
  bson_destroy(command);
  return running;
}

/* mongos tells every server, and would wait a minute for one that is silent. */
bool occ_kill_session(occ_link *link, const uint8_t id[OCC_UUID_SIZE]) {
  bson_t *command =
      BCON_NEW("killSessions", "[", "{", "id", BCON_BIN(BSON_SUBTYPE_UUID, id, OCC_UUID_SIZE), "}",
               "]", "maxTimeMS", BCON_INT32(KILL_LIMIT_MS));
  occ_exchange exchange;
  occ_link_send(link, &(occ_message){"admin", command, OCC_AS_GIVEN, NULL}, &exchange);
  bson_destroy(&exchange.reply);
  bson_destroy(command);
  return exchange.ok;
}

static void end_transaction(occ_link *link, const progress *seen) {
  if (occ_kill_session(link, seen->session)) {
    occ_notices_add(&link->driver->notices, "transaction_ended",
                    "ended a transaction that stood idle and kept documents locked; the process "
                    "that began it has died or been cut off, and none of it is stored");
  }
}

void occ_end_abandoned(occ_link *link, occ_bytes *idle) {
  occ_bytes earlier = *idle;
  *idle = (occ_bytes){0};
  bson_t reply = BSON_INITIALIZER;
  /* To ask the shards takes the right `inprog`. A mongos shows its own transactions to anybody. */
  if (occ_link_connect(link, &(bson_error_t){0}) && !list_idle(link, false, &reply) &&
      link->routed) {
    bson_reinit(&reply);
    list_idle(link, true, &reply);
  }
  bson_t cursor;
  bson_t list;
  bson_t transaction;
  bson_iter_t iter;
  bool is_listed = occ_view_field(&reply, "cursor", &cursor) &&
                   occ_view_field(&cursor, "firstBatch", &list) && bson_iter_init(&iter, &list);
  while (is_listed && bson_iter_next(&iter) && occ_view(&iter, &transaction)) {
    progress seen;
    if (!read_ours(&transaction, &seen)) {
      continue;
    }
    int64_t idled = seen.idled;
    recall(&seen, &earlier);
    if (idled >= IDLE_MICROSECONDS && idled - seen.idled >= STILL_MICROSECONDS) {
      end_transaction(link, &seen);
    } else {
      occ_bytes_add(idle, &seen, sizeof seen);
    }
  }
  bson_destroy(&reply);
  bson_free(earlier.data);
}
