#include "occ/find.h"

#include "bson/fields.h"

#define MAX_DOCUMENTS 100000
#define MAX_BYTES ((size_t)64 * 1024 * 1024)

static void conclude(occ_request *request, const occ_link *link, const bson_error_t *error) {
  occ_classify(link, &(occ_attempt){.activity = OCC_READS, .count = 1}, error, request->outcomes);
}

/* A plain command costs the driver about half of what a cursor does. */
static void find_one_batch(occ_request *request, occ_link *link, const char *db,
                           const char *collection) {
  bson_t command = BSON_INITIALIZER;
  BSON_APPEND_UTF8(&command, "find", collection);
  BSON_APPEND_DOCUMENT(&command, "filter", request->parts[1]);
  bson_concat(&command, request->parts[2]);
  bson_t reply;
  bson_error_t error;
  bool ok =
      mongoc_client_read_command_with_opts(link->client, db, &command, NULL, NULL, &reply, &error);
  bson_t cursor;
  bson_t batch;
  bson_t doc;
  bson_iter_t iter;
  if (occ_view_field(&reply, "cursor", &cursor) && occ_view_field(&cursor, "firstBatch", &batch)) {
    for (bson_iter_init(&iter, &batch); bson_iter_next(&iter) && occ_view(&iter, &doc);) {
      occ_outcome_add_document(request->outcomes, &doc);
    }
  }
  conclude(request, link, ok ? NULL : &error);
  bson_destroy(&reply);
  bson_destroy(&command);
}

/* False if there is more than one call may return. */
static bool collect(occ_request *request, mongoc_cursor_t *cursor) {
  occ_outcome *outcome = request->outcomes;
  const bson_t *doc = NULL;
  for (int count = 1; request->job.state == OCC_JOB_CLAIMED && mongoc_cursor_next(cursor, &doc);
       count++) {
    if (request->kind == OCC_FIND &&
        (count > MAX_DOCUMENTS || outcome->size + doc->len > MAX_BYTES)) {
      return false;
    }
    occ_outcome_add_document(outcome, doc);
  }
  return true;
}

static void find_all(occ_request *request, occ_link *link, const char *db, const char *name) {
  mongoc_collection_t *collection = mongoc_client_get_collection(link->client, db, name);
  mongoc_cursor_t *cursor =
      mongoc_collection_find_with_opts(collection, request->parts[1], request->parts[2], NULL);
  bson_error_t error;
  if (collect(request, cursor)) {
    conclude(request, link, mongoc_cursor_error(cursor, &error) ? &error : NULL);
  } else {
    occ_request_conclude(request, OCC_PAST_LIMIT, false, 0,
                         "the result is past 100,000 documents or 64 MiB; use a limit, or scan");
  }
  mongoc_cursor_destroy(cursor);
  mongoc_collection_destroy(collection);
}

void occ_find_run(occ_request *request, occ_link *link) {
  const bson_t *place = request->parts[0];
  bool one_batch = occ_flag_field(request->parts[2], "singleBatch");
  (one_batch ? find_one_batch : find_all)(request, link, occ_text_field(place, "db"),
                                          occ_text_field(place, "collection"));
}
