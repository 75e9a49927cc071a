#include "occ/send.h"

#include "bson/fields.h"

static bool find_and_modify(mongoc_collection_t *collection, const occ_statement *statement,
                            const bson_t *options, bson_error_t *error) {
  bson_t command = BSON_INITIALIZER;
  BSON_APPEND_UTF8(&command, "findAndModify", statement->collection);
  BSON_APPEND_DOCUMENT(&command, "query", statement->filter);
  if (statement->action == OCC_PIPELINE) {
    BSON_APPEND_ARRAY(&command, "update", statement->change);
  } else {
    BSON_APPEND_DOCUMENT(&command, "update", statement->change);
  }
  BSON_APPEND_BOOL(&command, "new", statement->returning == OCC_RETURN_AFTER);
  BSON_APPEND_BOOL(&command, "upsert", statement->action == OCC_INSERT);
  bool ok = mongoc_collection_write_command_with_opts(collection, &command, options, NULL, error);
  bson_destroy(&command);
  return ok;
}

static bool call_driver(mongoc_collection_t *collection, const occ_statement *statement,
                        bson_t *options, bson_error_t *error) {
  const bson_t *filter = statement->filter;
  const bson_t *change = statement->change;
  if (statement->returning != OCC_RETURN_NOTHING) {
    return find_and_modify(collection, statement, options, error);
  }
  if (statement->action == OCC_DELETE) {
    return mongoc_collection_delete_one(collection, filter, options, NULL, error);
  }
  BSON_APPEND_BOOL(options, "validate", false); /* The driver refuses keys that servers take. */
  if (statement->action == OCC_INSERT) {
    return mongoc_collection_insert_one(collection, change, options, NULL, error);
  }
  if (statement->action == OCC_REPLACE) {
    return mongoc_collection_replace_one(collection, filter, change, options, NULL, error);
  }
  return mongoc_collection_update_one(collection, filter, change, options, NULL, error);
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
static void read_back(mongoc_collection_t *collection, mongoc_client_session_t *session,
                      const bson_t *sent, occ_outcome *outcome) {
  bson_iter_t id;
  bson_iter_init_find(&id, sent, "_id");
  bson_t *filter = BCON_NEW("_id", "{", "$eq", BCON_ITER(&id), "}");
  bson_t options = BSON_INITIALIZER;
  if (!session || mongoc_client_session_append(session, &options, NULL)) {
    mongoc_cursor_t *cursor = mongoc_collection_find_with_opts(collection, filter, &options, NULL);
    const bson_t *stored = NULL;
    if (mongoc_cursor_next(cursor, &stored) && is_stamped(sent, stored)) {
      occ_outcome_add_document(outcome, stored);
    }
    mongoc_cursor_destroy(cursor);
  }
  bson_destroy(&options);
  bson_destroy(filter);
}

void occ_send_one(occ_link *link, mongoc_client_session_t *session, const occ_statement *statement,
                  occ_outcome *outcome) {
  mongoc_collection_t *collection =
      mongoc_client_get_collection(link->client, statement->db, statement->collection);
  /* mongos 8.0 crashes on an upsert that has a zero timestamp and lacks the shard key. */
  bool reads_back =
      link->routed && statement->action == OCC_INSERT && statement->returning != OCC_RETURN_NOTHING;
  occ_statement sent = *statement;
  sent.returning = reads_back ? OCC_RETURN_NOTHING : statement->returning;

  bson_t options = BSON_INITIALIZER;
  bson_t reply = BSON_INITIALIZER;
  bson_error_t error;
  occ_link_observe(link, &reply);
  bool ok = (!session || mongoc_client_session_append(session, &options, &error)) &&
            call_driver(collection, &sent, &options, &error);

  occ_attempt attempt = {
      .activity = session ? OCC_TRANSACTS : OCC_WRITES,
      .count = 1,
      .miss_is_final = statement->miss_is_final,
  };
  occ_classify(link, &attempt, ok ? NULL : &error, outcome);
  bson_t returned;
  if (outcome->verdict == OCC_DONE && occ_view_field(&reply, "value", &returned)) {
    occ_outcome_add_document(outcome, &returned);
  }
  occ_link_observe(link, NULL);
  if (outcome->verdict == OCC_DONE && reads_back) {
    read_back(collection, session, statement->change, outcome);
  }
  bson_destroy(&reply);
  bson_destroy(&options);
  mongoc_collection_destroy(collection);
}

/* A batch's reply counts its matches without naming them. So each update is an upsert that cannot
 * succeed: a miss tries to change _id, inserts nothing, and is reported at its own index. */
static bool add_to_batch(mongoc_bulk_operation_t *batch, const occ_statement *statement,
                         bson_error_t *error) {
  bson_t options = BSON_INITIALIZER;
  bson_t update = BSON_INITIALIZER;
  BSON_APPEND_BOOL(&options, "validate", false);
  bool added = false;
  if (statement->action == OCC_INSERT) {
    added = mongoc_bulk_operation_insert_with_opts(batch, statement->change, &options, error);
  } else {
    BSON_APPEND_BOOL(&options, "upsert", true);
    bson_concat(&update, statement->change);
    BCON_APPEND(&update, "$setOnInsert", "{", "_id", "[", "]", "}");
    added = mongoc_bulk_operation_update_one_with_opts(batch, statement->filter, &update, &options,
                                                       error);
  }
  bson_destroy(&update);
  bson_destroy(&options);
  return added;
}

void occ_send_batch(occ_link *link, bson_t *const *packed, size_t count, occ_outcome *outcomes) {
  occ_statement_reader reader;
  const occ_statement *first = occ_statement_unpack(packed[0], &reader);
  occ_attempt attempt = {
      .activity = OCC_WRITES, .count = count, .miss_is_final = first->miss_is_final};
  mongoc_collection_t *collection =
      mongoc_client_get_collection(link->client, first->db, first->collection);
  bson_t *options = BCON_NEW("ordered", BCON_BOOL(false));
  mongoc_bulk_operation_t *batch =
      mongoc_collection_create_bulk_operation_with_opts(collection, options);

  bson_t reply = BSON_INITIALIZER;
  bson_error_t error;
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++) {
    ok = add_to_batch(batch, occ_statement_unpack(packed[i], &reader), &error);
  }
  occ_link_observe(link, &reply);
  ok = ok && mongoc_bulk_operation_execute(batch, NULL, &error) != 0;
  occ_classify(link, &attempt, ok ? NULL : &error, outcomes);

  occ_link_observe(link, NULL);
  bson_destroy(&reply);
  mongoc_bulk_operation_destroy(batch);
  bson_destroy(options);
  mongoc_collection_destroy(collection);
}
