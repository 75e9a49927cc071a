#include "occ/send/inquiry.h"

#include <stdlib.h>

#include "bson/fields.h"
#include "occ/send/classify.h"
#include "occ/send/codes.h"

#define NO_SUCH_FIELD OCC_RECEIPTS_FIELD ".never"

/* Sends the stand-ins. If the command succeeds, every outcome starts as a miss; otherwise each gets
 * its failure. It waits for a majority, so that no election can undo the answer. */
static bool inquire(const occ_sending *sending, const char *db, bson_t *command,
                    occ_exchange *exchange, occ_outcome *outcomes, size_t count) {
  occ_append_places(sending, count, command);
  occ_append_write_concern(sending->link, true, command);
  occ_send_command(sending, db, command, exchange);
  occ_outcome whole = {0};
  occ_classify_inquiry(sending->link, exchange, &whole);
  bool is_done = whole.verdict == OCC_DONE;
  for (size_t i = 0; i < count; i++) {
    occ_outcome_set(&outcomes[i], is_done ? OCC_MISSED : whole.verdict, whole.transient, whole.code,
                    whole.message);
    outcomes[i].is_firm = is_done;
  }
  occ_outcome_destroy(&whole);
  return is_done;
}

static void note_landed(occ_outcome *outcome) {
  occ_outcome_set(outcome, OCC_DONE, false, 0, NULL);
  outcome->count = 1;
}

static int compare_places(const void *left, const void *right) {
  return *(const int32_t *)left - *(const int32_t *)right;
}

/* Sets to done each statement that the server says it has run before, and counts them. */
static size_t find_landed(const occ_sending *sending, const bson_t *reply, occ_outcome *outcomes,
                          size_t count) {
  bson_t list;
  bson_iter_t iter;
  if (!occ_view_field(reply, "retriedStmtIds", &list)) {
    return 0;
  }
  size_t length = 0;
  int32_t *taken = bson_malloc((bson_count_keys(&list) + 1) * sizeof *taken);
  for (bson_iter_init(&iter, &list); bson_iter_next(&iter);) {
    taken[length++] = (int32_t)bson_iter_as_int64(&iter);
  }
  qsort(taken, length, sizeof *taken, compare_places);
  size_t landed = 0;
  for (size_t i = 0; i < count; i++) {
    if (bsearch(&sending->places[i], taken, length, sizeof *taken, compare_places)) {
      note_landed(&outcomes[i]);
      landed++;
    }
  }
  bson_free(taken);
  return landed;
}

/* An update that does nothing. It has the statement's filter, to reach the same shard, and a
 * condition that no document meets. */
static void fill_stand_in(const occ_statement *statement, bson_t *entry) {
  bson_t view;
  bson_t filter;
  BSON_APPEND_DOCUMENT_BEGIN(entry, "q", &filter);
  bson_concat(&filter, occ_view_bytes(statement->filter, &view));
  BCON_APPEND(&filter, NO_SUCH_FIELD, "{", "$exists", BCON_BOOL(false), "$type", "bool", "}");
  bson_append_document_end(entry, &filter);
  occ_statement_append_collation(statement, entry);
  BCON_APPEND(entry, "u", "{", "$unset", "{", NO_SUCH_FIELD, BCON_BOOL(true), "}", "}");
}

void occ_poll(const occ_sending *sending, const occ_statement *const *statements, size_t count,
              occ_outcome *outcomes) {
  bson_t *command = BCON_NEW("update", statements[0]->collection);
  bson_t list;
  bson_t entry;
  BSON_APPEND_ARRAY_BEGIN(command, "updates", &list);
  for (size_t i = 0; i < count; i++) {
    occ_begin_element(&list, i, &entry);
    fill_stand_in(statements[i], &entry);
    bson_append_document_end(&list, &entry);
  }
  bson_append_array_end(command, &list);
  BSON_APPEND_BOOL(command, "ordered", false);
  occ_exchange exchange;
  if (inquire(sending, statements[0]->db, command, &exchange, outcomes, count)) {
    size_t landed = find_landed(sending, &exchange.reply, outcomes, count);
    for (size_t i = 0; i < count; i++) {
      outcomes[i].is_firm &= occ_number_field(&exchange.reply, "n") == (int64_t)landed;
    }
  }
  bson_destroy(&exchange.reply);
  bson_destroy(command);
}

/* The `_id` of the document that is written in a statement's place. */
static bson_t *placeholder_of(const occ_sending *sending, size_t index) {
  const occ_session *session = &sending->session;
  return BCON_NEW("session", BCON_BIN(BSON_SUBTYPE_UUID, session->id, OCC_UUID_SIZE), "number",
                  BCON_INT64(session->number), "place", BCON_INT32(sending->places[index]));
}

/* Sets to a miss each statement whose placeholder was written. A repeated upsert still reports the
 * `_id` that it inserted, so this also works if an earlier cancellation's reply was lost. */
static void find_placeholders(const occ_sending *sending, const bson_t *reply,
                              occ_outcome *outcomes, size_t count) {
  bson_t list;
  bson_t entry;
  bson_t id;
  bson_iter_t iter;
  if (!occ_view_field(reply, "upserted", &list)) {
    return;
  }
  for (bson_iter_init(&iter, &list); bson_iter_next(&iter) && occ_view(&iter, &entry);) {
    uint64_t index = (uint64_t)occ_number_field(&entry, "index");
    if (index < count && occ_view_field(&entry, "_id", &id)) {
      bson_t *placeholder = placeholder_of(sending, index);
      if (bson_equal(placeholder, &id)) {
        occ_outcome_set(&outcomes[index], OCC_MISSED, false, 0, NULL);
      }
      bson_destroy(placeholder);
    }
  }
}

/* The oplog records that a place has been used, so the placeholders themselves can go. */
static void delete_placeholders(const occ_sending *sending, const char *db) {
  bson_t *command =
      BCON_NEW("delete", OCC_CANCELLED_COLLECTION, "deletes", "[", "{", "q", "{", "}", "limit",
               BCON_INT32(0), "}", "]", "writeConcern", "{", "w", BCON_INT32(1), "}");
  occ_exchange exchange;
  occ_send_command(&(occ_sending){sending->link, .deadline = sending->deadline}, db, command,
                   &exchange);
  bson_destroy(&exchange.reply);
  bson_destroy(command);
}

void occ_cancel(const occ_sending *sending, const char *db, size_t count, occ_outcome *outcomes) {
  if (sending->link->routed) {
    for (size_t i = 0; i < count; i++) {
      occ_outcome_set(&outcomes[i], OCC_REFUSED, false, OCC_CODE_ILLEGAL_OPERATION, NULL);
    }
    return;
  }
  bson_t *command = BCON_NEW("update", OCC_CANCELLED_COLLECTION);
  bson_t list;
  bson_t entry;
  BSON_APPEND_ARRAY_BEGIN(command, "updates", &list);
  for (size_t i = 0; i < count; i++) {
    bson_t *placeholder = placeholder_of(sending, i);
    occ_begin_element(&list, i, &entry);
    BCON_APPEND(&entry, "q", "{", "_id", BCON_DOCUMENT(placeholder), "}", "u", "{", "}", "upsert",
                BCON_BOOL(true));
    bson_append_document_end(&list, &entry);
    bson_destroy(placeholder);
  }
  bson_append_array_end(command, &list);
  occ_exchange exchange;
  if (inquire(sending, db, command, &exchange, outcomes, count)) {
    for (size_t i = 0; i < count; i++) {
      occ_outcome_set(&outcomes[i], OCC_DOUBT, false, 0, NULL);
    }
    find_landed(sending, &exchange.reply, outcomes, count);
    find_placeholders(sending, &exchange.reply, outcomes, count);
    delete_placeholders(sending, db);
  } else if (count == 1 && outcomes->code == OCC_CODE_WAS_NO_UPDATE &&
             !bson_has_field(&exchange.reply, "writeConcernError")) {
    note_landed(outcomes); /* The place was used by another kind of write: our delete. */
  }
  bson_destroy(&exchange.reply);
  bson_destroy(command);
}
