#include "occ/send/journal.h"

#include <math.h>

#include "bson/fields.h"
#include "bson/keys.h"
#include "occ/send/classify.h"
#include "occ/send/codes.h"
#include "occ/send/command.h"
#include "pool/platform.h"

/* The server logs each refusal, but a user may also be given more rights. */
#define REFUSAL_LASTS 10.0
/* A flush that takes longer may be waiting for the end of a backup. */
#define USUAL_FLUSH 0.1

/* Hashes of what servers have shown: a document is in the journal; a user may not flush. Each names
 * its server's process, so all clients share them. One that is overwritten costs only a command. */
enum { FACTS = 1 << 16 };
static _Atomic uint64_t facts[FACTS];

static uint64_t fact_about(const occ_link *link, uint64_t place, uint64_t detail) {
  const uint64_t parts[] = {link->process, place, detail};
  return occ_hash(parts, sizeof parts);
}

static bool is_known(uint64_t fact) {
  return facts[fact % FACTS] == fact;
}

static void remember(uint64_t fact) {
  facts[fact % FACTS] = fact;
}

static bool writes_to_journal(const occ_link *link) {
  return link->standalone && link->driver->waits_for_journal;
}

/* Only a write can wait for the journal, so a flush is one that matches nothing. It comes in two
 * forms, since a user may have either right without the other. */
typedef struct {
  occ_link *link;
  const char *db, *collection;
  bool is_update;
} flush;

static void send_flush(const flush *self, double deadline, occ_outcome *result) {
  bson_t *nothing = BCON_NEW("_id", "{", "$in", "[", "]", "}");
  bson_t *command = self->is_update
                        ? BCON_NEW("update", self->collection, "updates", "[", "{", "q",
                                   BCON_DOCUMENT(nothing), "u", "[", "]", "}", "]")
                        : BCON_NEW("delete", self->collection, "deletes", "[", "{", "q",
                                   BCON_DOCUMENT(nothing), "limit", BCON_INT32(0), "}", "]");
  BSON_APPEND_UTF8(command, "comment", "mongo_occ: journal flush");
  bson_concat(command, self->link->driver->write_concerns[true]);
  occ_append_time_limit(command, deadline);
  occ_exchange exchange;
  occ_link_send(self->link, &(occ_message){self->db, command, OCC_AS_GIVEN, NULL}, &exchange);
  /* A view refuses the statement, and the server flushes all the same. */
  occ_classify(self->link, &exchange, OCC_READS, result, 1);
  bson_t error;
  if (occ_view_field(&exchange.reply, "writeConcernError", &error)) {
    occ_outcome_set(result, OCC_UNAVAILABLE, true, (int32_t)occ_number_field(&error, "code"),
                    "the server could not write its journal");
  }
  bson_destroy(&exchange.reply);
  bson_destroy(command);
  bson_destroy(nothing);
}

/* fsyncLock flushes everything, and then holds back every write. */
static bool is_locked_for_backup(occ_link *link) {
  bson_t *command =
      BCON_NEW("currentOp", BCON_INT32(1), "$ownOps", BCON_BOOL(true), "opid", "none");
  occ_exchange exchange;
  occ_link_send(link, &(occ_message){"admin", command, OCC_AS_GIVEN, NULL}, &exchange);
  bool is_locked = bson_has_field(&exchange.reply, "fsyncLock");
  bson_destroy(&exchange.reply);
  bson_destroy(command);
  return is_locked;
}

static void try_flush(const flush *self, double deadline, occ_outcome *result) {
  const uint64_t attempt[] = {self->link->driver->user, self->is_update,
                              (uint64_t)(occ_now() / REFUSAL_LASTS)};
  uint64_t place = occ_statement_collection_hash(
      &(occ_statement){.db = self->db, .collection = self->collection});
  uint64_t refusal = fact_about(self->link, place, occ_hash(attempt, sizeof attempt));
  if (is_known(refusal)) {
    occ_outcome_set(result, OCC_REFUSED, false, OCC_CODE_UNAUTHORIZED, NULL);
    return;
  }
  send_flush(self, fmin(deadline, occ_now() + USUAL_FLUSH), result);
  if (result->code == OCC_CODE_UNAUTHORIZED) {
    remember(refusal);
  } else if (result->code == OCC_CODE_TIME_LIMIT && is_locked_for_backup(self->link)) {
    occ_outcome_set(result, OCC_DONE, false, 0, NULL);
  } else if (result->code == OCC_CODE_TIME_LIMIT) {
    send_flush(self, deadline, result);
  }
}

/* True if the journal now has all that the outcomes show. */
static bool flush_for(flush self, double deadline, occ_outcome *outcomes, size_t count) {
  occ_outcome result = {0};
  try_flush(&self, deadline, &result);
  if (result.code == OCC_CODE_UNAUTHORIZED) {
    self.is_update = true;
    try_flush(&self, deadline, &result);
  }
  if (self.link->process != self.link->driver->process) {
    occ_outcome_set(&result, OCC_UNAVAILABLE, true, 0, "the server restarted during the read");
  }
  for (size_t i = 0; result.verdict == OCC_UNAVAILABLE && i < count; i++) {
    if (outcomes[i].verdict == OCC_DONE) {
      occ_outcome_set(&outcomes[i], OCC_UNAVAILABLE, true, result.code, result.message);
      outcomes[i].documents.length = 0;
    }
  }
  bool is_flushed = result.verdict == OCC_DONE;
  occ_outcome_destroy(&result);
  return is_flushed;
}

void occ_journal_flush(occ_link *link, const char *db, const char *collection, double deadline,
                       occ_outcome *outcome) {
  /* The cursors of commands such as listIndexes are on "$cmd". */
  bool is_collection = collection && collection[0] != '\0' && collection[0] != '$';
  if (writes_to_journal(link) && outcome->verdict == OCC_DONE && is_collection) {
    flush_for((flush){link, db, collection, false}, deadline, outcome, 1);
  }
}

/* 0 unless it found a document. */
static uint64_t fact_of_read(const occ_link *link, const occ_statement *statement,
                             const occ_outcome *outcome) {
  const occ_bytes *found = &outcome->documents;
  if (outcome->verdict != OCC_DONE || found->length == 0) {
    return 0;
  }
  return fact_about(link, occ_statement_collection_hash(statement),
                    occ_hash(found->data, found->length));
}

void occ_journal_flush_keys(occ_link *link, const occ_statement *const *statements, size_t count,
                            double deadline, occ_outcome *outcomes) {
  bool is_needed = false;
  for (size_t i = 0; writes_to_journal(link) && !is_needed && i < count; i++) {
    uint64_t fact = fact_of_read(link, statements[i], &outcomes[i]);
    is_needed = outcomes[i].verdict == OCC_DONE && !(fact && is_known(fact));
  }
  flush self = {link, statements[0]->db, statements[0]->collection, false};
  if (is_needed && flush_for(self, deadline, outcomes, count)) {
    for (size_t i = 0; i < count; i++) {
      remember(fact_of_read(link, statements[i], &outcomes[i]));
    }
  }
}

void occ_journal_note_writes(const occ_link *link, const occ_statement *const *statements,
                             size_t count, const occ_outcome *outcomes) {
  for (size_t i = 0; writes_to_journal(link) && i < count; i++) {
    if (outcomes[i].verdict == OCC_DONE && statements[i]->state_hash != 0) {
      remember(fact_about(link, occ_statement_collection_hash(statements[i]),
                          statements[i]->state_hash));
    }
  }
}
