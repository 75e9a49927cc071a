#include "occ/send/send.h"

#include "bson/fields.h"
#include "occ/send/bulk.h"
#include "occ/send/classify.h"
#include "occ/send/find.h"

static bson_type_t change_type(const occ_statement *statement) {
  return statement->action == OCC_PIPELINE ? BSON_TYPE_ARRAY : BSON_TYPE_DOCUMENT;
}

/* The reply to `update` counts its matches without naming them. So each update is an upsert that
 * cannot succeed: a miss tries to change _id, inserts nothing, and is reported at its own index. */
static void append_update_reporting_miss(const occ_statement *statement, bson_t *entry) {
  bson_t view;
  bson_t update;
  bson_t on_insert;
  bson_t none = BSON_INITIALIZER;
  BSON_APPEND_DOCUMENT_BEGIN(entry, "u", &update);
  bson_concat(&update, occ_view_bytes(statement->change, &view));
  BSON_APPEND_DOCUMENT_BEGIN(&update, "$setOnInsert", &on_insert);
  BSON_APPEND_ARRAY(&on_insert, "_id", &none);
  bson_append_document_end(&update, &on_insert);
  bson_append_document_end(entry, &update);
  BSON_APPEND_BOOL(entry, "upsert", true);
}

static void fill_entry(const occ_statement *statement, bool in_batch, bson_t *entry) {
  bson_t view;
  if (statement->action == OCC_INSERT) {
    bson_concat(entry, occ_view_bytes(statement->change, &view));
    return;
  }
  occ_append_bytes(entry, "q", statement->filter, BSON_TYPE_DOCUMENT);
  occ_statement_append_options(statement, entry);
  if (statement->action == OCC_DELETE) {
    BSON_APPEND_INT32(entry, "limit", !statement->is_multi);
  } else if (in_batch) {
    append_update_reporting_miss(statement, entry);
  } else {
    occ_append_bytes(entry, "u", statement->change, change_type(statement));
    if (statement->is_multi) {
      BSON_APPEND_BOOL(entry, "multi", true);
    }
  }
}

static void build_list(const occ_statement *const *statements, size_t count, bool is_ordered,
                       bson_t *command) {
  typedef struct {
    const char *name, *list;
  } command_form;
  static const command_form inserts = {"insert", "documents"};
  static const command_form updates = {"update", "updates"};
  static const command_form deletes = {"delete", "deletes"};
  const command_form *form = statements[0]->action == OCC_DELETE ? &deletes : &updates;
  form = statements[0]->action == OCC_INSERT ? &inserts : form;
  BSON_APPEND_UTF8(command, form->name, statements[0]->collection);
  bson_t list;
  bson_t entry;
  BSON_APPEND_ARRAY_BEGIN(command, form->list, &list);
  for (size_t i = 0; i < count; i++) {
    occ_begin_element(&list, i, &entry);
    fill_entry(statements[i], count > 1, &entry);
    bson_append_document_end(&list, &entry);
  }
  bson_append_array_end(command, &list);
  if (count > 1) {
    BSON_APPEND_BOOL(command, "ordered", is_ordered);
  }
}

static void build_find_and_modify(const occ_statement *statement, bson_t *command) {
  BSON_APPEND_UTF8(command, "findAndModify", statement->collection);
  occ_append_bytes(command, "query", statement->filter, BSON_TYPE_DOCUMENT);
  occ_statement_append_options(statement, command);
  occ_append_bytes(command, "update", statement->change, change_type(statement));
  BSON_APPEND_BOOL(command, "new", statement->returning == OCC_RETURN_AFTER);
  BSON_APPEND_BOOL(command, "upsert", statement->action == OCC_INSERT || statement->upserts);
}

/* Whether `stored` is `sent`, with the server's timestamp in the place of a zero one. */
static bool is_stamped(const bson_t *sent, const bson_t *stored) {
  bson_iter_t ours;
  bson_iter_t theirs;
  bson_iter_init(&theirs, stored);
  for (bson_iter_init(&ours, sent); bson_iter_next(&ours) && bson_iter_next(&theirs);) {
    uint32_t seconds = 0;
    bson_iter_timestamp(&ours, &seconds, NULL);
    bool stamped = BSON_ITER_HOLDS_TIMESTAMP(&ours) && seconds == 0;
    if (!stamped && !occ_same_field(&ours, &theirs)) {
      return false;
    }
  }
  return sent->len == stored->len;
}

/* Learns an insert's timestamp. If another write came first the zero stays, and never matches. */
static void read_back(const occ_sending *sending, const occ_statement *insert,
                      occ_outcome *outcome) {
  bson_t sent;
  bson_iter_t id;
  bson_iter_init_find(&id, occ_view_bytes(insert->change, &sent), "_id");
  bson_t *command = BCON_NEW("find", insert->collection, "filter", "{", "_id", "{", "$eq",
                             BCON_ITER(&id), "}", "}", "singleBatch", BCON_BOOL(true));
  occ_exchange exchange;
  if (sending->transaction == OCC_NO_TRANSACTION) {
    occ_link_send(sending->link, &(occ_message){insert->db, command, OCC_TO_PRIMARY, NULL},
                  &exchange);
  } else {
    occ_sending within = *sending;
    within.transaction = OCC_IN_TRANSACTION;
    occ_send_command(&within, insert->db, command, &exchange);
  }
  bson_iter_t root;
  bson_iter_t first;
  bson_t stored;
  if (bson_iter_init(&root, &exchange.reply) &&
      bson_iter_find_descendant(&root, "cursor.firstBatch.0", &first) &&
      occ_view(&first, &stored) && is_stamped(&sent, &stored)) {
    occ_bytes_add(&outcome->documents, bson_get_data(&stored), stored.len);
  }
  bson_destroy(&exchange.reply);
  bson_destroy(command);
}

/* mongos sends an `update` without the shard key to every shard, so a document that moves can meet
 * it twice. A ticket does not prevent that: a shard knows only the copies that it has run itself.
 * A version does, and so does findAndModify. */
static bool could_land_twice(const occ_sending *sending, const occ_statement *statement) {
  return statement->is_unread && sending->link->routed &&
         sending->transaction == OCC_NO_TRANSACTION;
}

void occ_send(const occ_sending *sending, const occ_statement *const *statements, size_t count,
              occ_outcome *outcomes) {
  const occ_statement *first = statements[0];
  bool are_updates = count > 1 && first->action == OCC_UPDATE;
  if (are_updates && occ_has_bulk_write(sending->link)) {
    occ_bulk_write(sending, statements, count, outcomes);
    return;
  }
  bool returns =
      first->returning != OCC_RETURN_NOTHING || (count == 1 && could_land_twice(sending, first));
  /* mongos 8.0 crashes on an upsert that has a zero timestamp and lacks the shard key. */
  bool reads_back = returns && sending->link->routed && first->action == OCC_INSERT;
  occ_activity activity = returns && !reads_back ? OCC_WRITES_AND_RETURNS : OCC_WRITES;
  /* A validator's refusals quote the stored documents. A reply with several can be too large to
   * send, and a standalone cannot be asked again. */
  if (are_updates && sending->session.number == 0 && !sending->link->routed) {
    activity = OCC_WRITES_IN_ORDER;
  }

  bson_t command = BSON_INITIALIZER;
  if (activity == OCC_WRITES_AND_RETURNS) {
    build_find_and_modify(first, &command);
  } else {
    build_list(statements, count, activity == OCC_WRITES_IN_ORDER, &command);
    occ_append_places(sending, count, &command);
  }
  occ_exchange exchange;
  occ_send_command(sending, first->db, &command, &exchange);
  activity = first->is_multi ? OCC_WRITES_MANY : activity;
  occ_classify(sending->link, &exchange,
               sending->transaction == OCC_NO_TRANSACTION ? activity : OCC_STAGES, outcomes, count);
  occ_classify_provoked(first, outcomes);
  bson_t returned;
  if (outcomes->verdict == OCC_DONE && reads_back) {
    read_back(sending, first, outcomes);
  } else if (outcomes->verdict == OCC_DONE && occ_view_field(&exchange.reply, "value", &returned)) {
    occ_bytes_add(&outcomes->documents, bson_get_data(&returned), returned.len);
  }
  bson_destroy(&exchange.reply);
  bson_destroy(&command);
}
