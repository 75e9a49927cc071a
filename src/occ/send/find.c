#include "occ/send/find.h"

#include <math.h>

#include "bson/fields.h"
#include "occ/send/backoff.h"
#include "occ/send/classify.h"
#include "occ/send/codes.h"
#include "occ/send/command.h"
#include "occ/send/journal.h"
#include "occ/send/read_level.h"
#include "pool/platform.h"

#define MAX_DOCUMENTS 100000
#define MAX_BYTES ((size_t)64 * 1024 * 1024)
/* Room for the two documents that show a key not to be unique. Keys that find more go alone. */
#define MAX_BYTES_BY_KEY ((size_t)33 * 1024 * 1024)

#define PAUSE_BASE 0.01
#define PAUSE_CAP 0.5

/* After a weaker write, a majority read could miss the version that was just written. A new primary
 * can be behind with its majority snapshot, so a read names the time that it must have reached. */
static void append_read_concern(const occ_reading *reading, bson_t *command) {
  const occ_link *link = reading->link;
  const occ_driver *driver = link->driver;
  uint64_t time = reading->freshness == OCC_ALL_SEEN ? driver->seen : driver->written;
  bson_t concern;
  BSON_APPEND_DOCUMENT_BEGIN(command, "readConcern", &concern);
  if (reading->freshness == OCC_LINEARIZABLE && !link->standalone) {
    BSON_APPEND_UTF8(&concern, "level", "linearizable");
  } else {
    BSON_APPEND_UTF8(&concern, "level", driver->reads_majority ? "majority" : "local");
    if (time != 0 && !link->standalone &&
        (driver->reads_majority || reading->freshness == OCC_ALL_SEEN)) {
      BSON_APPEND_TIMESTAMP(&concern, "afterClusterTime", (uint32_t)(time >> 32), (uint32_t)time);
    }
  }
  bson_append_document_end(command, &concern);
}

typedef struct {
  int64_t id; /* 0 once the server has no more. */
  char *collection;
  size_t count;
  int put_off; /* How often in a row a busy server has turned a getMore away. */
} cursor;

bool occ_take_batch(const bson_t *reply, occ_batch *batch, occ_bytes *documents) {
  bson_t view;
  bson_t list;
  bson_t doc;
  bson_iter_t iter;
  *batch = (occ_batch){.collection = ""};
  if (!occ_view_field(reply, "cursor", &view) ||
      !(occ_view_field(&view, "firstBatch", &list) || occ_view_field(&view, "nextBatch", &list))) {
    return false;
  }
  for (bson_iter_init(&iter, &list); bson_iter_next(&iter) && occ_view(&iter, &doc);) {
    occ_bytes_add(documents, bson_get_data(&doc), doc.len);
    batch->count++;
  }
  batch->id = occ_number_field(&view, "id");
  const char *name = occ_text_field(&view, "ns");
  batch->collection = name && strchr(name, '.') ? strchr(name, '.') + 1 : "";
  return true;
}

static void fetch(const occ_reading *reading, const bson_t *command, cursor *open,
                  occ_outcome *outcome) {
  occ_exchange exchange;
  occ_link_send(reading->link, &(occ_message){reading->db, command, OCC_TO_PRIMARY, NULL},
                &exchange);
  occ_classify(reading->link, &exchange, OCC_READS, outcome, 1);
  occ_batch batch;
  if (!occ_take_batch(&exchange.reply, &batch, &outcome->documents) && exchange.ok) {
    occ_bytes_add(&outcome->documents, bson_get_data(&exchange.reply), exchange.reply.len);
  }
  open->put_off = open->id != 0 && occ_server_was_overloaded(&exchange) ? open->put_off + 1 : 0;
  open->id = open->put_off > 0 ? open->id : batch.id;
  open->count += batch.count;
  if (open->id != 0 && !open->collection) {
    open->collection = bson_strdup(batch.collection);
  }
  bson_destroy(&exchange.reply);
}

static void kill_cursor(const occ_reading *reading, cursor *open) {
  bson_t *command =
      BCON_NEW("killCursors", open->collection, "cursors", "[", BCON_INT64(open->id), "]");
  occ_outcome ignored = {0};
  fetch(reading, command, open, &ignored);
  occ_outcome_destroy(&ignored);
  bson_destroy(command);
}

static bool is_past_cap(const occ_reading *reading, const cursor *open,
                        const occ_outcome *outcome) {
  size_t most = reading->query ? MAX_BYTES : MAX_BYTES_BY_KEY;
  return open->count > MAX_DOCUMENTS || outcome->documents.length > most;
}

static bool is_wanted(const occ_reading *reading) {
  return occ_now() < reading->deadline && (!reading->query || reading->query->is_active);
}

/* A command's first value, or NULL if that is no name. */
static const char *collection_of(const bson_t *command) {
  bson_iter_t first;
  bool is_named =
      bson_iter_init(&first, command) && bson_iter_next(&first) && BSON_ITER_HOLDS_UTF8(&first);
  return is_named ? bson_iter_utf8(&first, NULL) : NULL;
}

static bool names_its_snapshot(const bson_t *command) {
  bson_t concern;
  return occ_view_field(command, "readConcern", &concern) &&
         bson_has_field(&concern, "atClusterTime");
}

void occ_find_all(const occ_reading *reading, bson_t *command, occ_outcome *outcome) {
  if (!bson_has_field(command, "readConcern")) {
    append_read_concern(reading, command);
  }
  occ_append_time_limit(command, reading->deadline);
  cursor open = {0};
  fetch(reading, command, &open, outcome);
  while (open.id != 0 && !is_past_cap(reading, &open, outcome) && is_wanted(reading)) {
    bson_t *more = BCON_NEW("getMore", BCON_INT64(open.id), "collection", open.collection);
    fetch(reading, more, &open, outcome);
    bson_destroy(more);
    if (open.put_off > 0) {
      occ_sleep(occ_backoff(open.put_off, PAUSE_BASE, PAUSE_CAP));
    }
  }
  if (is_past_cap(reading, &open, outcome)) {
    occ_outcome_set(
        outcome, OCC_PAST_LIMIT, false, 0,
        "the result is past 100,000 documents or 64 MiB; use a limit, or scan or client:cursor");
  } else if (open.id != 0 && open.put_off == 0) {
    occ_outcome_set(outcome, OCC_UNAVAILABLE, true, 0, "no reply came in time");
  } else if (outcome->code == OCC_CODE_SNAPSHOT_TOO_OLD && names_its_snapshot(command)) {
    outcome->verdict = OCC_REFUSED;
    outcome->transient = false; /* It only gets older. */
  }
  if (open.id != 0) {
    kill_cursor(reading, &open);
  }
  bson_free(open.collection);
  if (reading->query) {
    occ_journal_flush(reading->link, reading->db, collection_of(command), reading->deadline,
                      outcome);
  }
}

void occ_run_command(occ_link *link, const occ_statement *statement, double deadline,
                     occ_outcome *outcome) {
  bson_t given;
  bson_t command;
  bson_copy_to(occ_view_bytes(statement->change, &given), &command);
  if (statement->action == OCC_ASK) {
    occ_append_time_limit(&command, deadline);
  } else if (statement->takes_concern) {
    bson_concat(&command, link->driver->write_concerns[link->standalone]);
  }
  occ_append_asked_level(link, &command);
  /* Any other command may be meant for the very member that the URI names. */
  bool needs_primary = statement->action == OCC_ASK && occ_reads_documents(&command);
  occ_delivery delivery = needs_primary ? OCC_TO_PRIMARY : OCC_BY_DRIVER;
  occ_exchange exchange;
  occ_link_send(link, &(occ_message){statement->db, &command, delivery, NULL}, &exchange);
  if (statement->takes_concern) {
    occ_classify_own_command(link, &exchange, outcome);
  } else {
    occ_classify(link, &exchange, statement->action == OCC_ASK ? OCC_READS : OCC_COMMANDS, outcome,
                 1);
    occ_bytes_add(&outcome->documents, bson_get_data(&exchange.reply), exchange.reply.len);
  }
  if (needs_primary) {
    occ_journal_flush(link, statement->db, collection_of(&command), deadline, outcome);
  }
  bson_destroy(&exchange.reply);
  bson_destroy(&command);
}
