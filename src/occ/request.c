#include "occ/request.h"

#include "bson/fields.h"
#include "occ/find.h"
#include "occ/send.h"
#include "occ/transaction.h"
#include "pool/pool.h"

void occ_request_conclude(occ_request *request, occ_verdict verdict, bool transient, int32_t code,
                          const char *message) {
  for (size_t i = 0; i < request->outcome_count; i++) {
    occ_outcome_set(&request->outcomes[i], verdict, transient, code, message);
  }
}

bool occ_request_claim(occ_request *request) {
  bool claimed = occ_pool_claim(&request->job);
  if (!claimed) {
    occ_request_conclude(request, OCC_UNAVAILABLE, true, 0, "the time ran out before it was sent");
  }
  return claimed;
}

occ_verdict occ_request_unfinished(const occ_request *request, occ_job_state state) {
  return state == OCC_JOB_ABANDONED && request->kind >= OCC_COMMAND ? OCC_DOUBT : OCC_UNAVAILABLE;
}

static void run_command(occ_request *request, occ_link *link) {
  bson_t reply = BSON_INITIALIZER;
  bson_error_t error;
  occ_link_observe(link, &reply);
  bson_t answer; /* The witness is shown an empty reply to commands that carry secrets. */
  bool ok = mongoc_client_command_simple(link->client, occ_text_field(request->parts[0], "db"),
                                         request->parts[1], NULL, &answer, &error);
  occ_attempt attempt = {.activity = request->kind == OCC_QUERY ? OCC_READS : OCC_COMMANDS,
                         .count = 1};
  occ_classify(link, &attempt, ok ? NULL : &error, request->outcomes);
  occ_outcome_add_document(request->outcomes, &answer);
  occ_link_observe(link, NULL);
  bson_destroy(&answer);
  bson_destroy(&reply);
}

static void run_claimed(occ_request *request, occ_link *link) {
  occ_statement_reader reader;
  if (request->kind <= OCC_FETCH) {
    occ_find_run(request, link);
  } else if (request->kind <= OCC_COMMAND) {
    run_command(request, link);
  } else if (request->part_count == 1) {
    occ_send_one(link, NULL, occ_statement_unpack(request->parts[0], &reader), request->outcomes);
  } else {
    occ_send_batch(link, request->parts, request->part_count, request->outcomes);
  }
}

static void run(occ_job *job, occ_link *link) {
  occ_request *request = (occ_request *)job;
  bson_error_t error;
  if (!occ_link_connect(link, &error)) {
    occ_attempt attempt = {.activity = OCC_READS, .count = request->outcome_count};
    occ_classify(link, &attempt, &error, request->outcomes);
  } else if (request->kind == OCC_TRANSACTION) {
    occ_transaction_run(request, link);
  } else if (occ_request_claim(request)) {
    run_claimed(request, link);
  }
  occ_verdict verdict = request->outcomes[0].verdict;
  if (verdict == OCC_DOUBT || verdict == OCC_UNAVAILABLE) {
    link->connected = false;
  }
}

static void destroy(occ_job *job) {
  occ_request *request = (occ_request *)job;
  for (size_t i = 0; i < request->part_count; i++) {
    bson_destroy(request->parts[i]);
  }
  for (size_t i = 0; i < request->outcome_count; i++) {
    occ_outcome_destroy(&request->outcomes[i]);
  }
  bson_free((void *)request->parts);
  bson_free(request->outcomes);
  bson_free(request);
}

occ_request *occ_request_new(occ_request_kind kind, size_t part_count) {
  occ_request *request = bson_malloc0(sizeof *request);
  request->job.run = run;
  request->job.destroy = destroy;
  request->kind = kind;
  request->part_count = part_count;
  request->parts = (bson_t **)bson_malloc0(part_count * sizeof(bson_t *));
  request->outcome_count = kind >= OCC_WRITE ? part_count : 1;
  request->outcomes = bson_malloc0(request->outcome_count * sizeof(occ_outcome));
  return request;
}
