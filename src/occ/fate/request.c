#include "occ/fate/request.h"

#include "occ/fate/fate.h"
#include "occ/fate/plan.h"
#include "occ/fate/trip.h"
#include "occ/send/codes.h"
#include "occ/send/transaction.h"
#include "pool/lock.h"

static void destroy(occ_job *job) {
  occ_request *request = (occ_request *)job;
  occ_fate_drop_ticket(request);
  for (size_t i = 0; i < request->member_count; i++) {
    bson_free(request->members[i]);
  }
  occ_cursor_release(request->cursor);
  occ_outcome_destroy(&request->outcome);
  occ_outcome_destroy(&request->refusal);
  bson_free(request->returned.data);
  bson_free((void *)request->members);
  bson_free(request->statement);
  bson_free(request);
}

occ_request *occ_request_new(occ_statement *statement) {
  static const occ_job_class class = {occ_plan_step, occ_plan_alike, occ_trip_run, destroy};
  occ_request *request = bson_malloc0(sizeof *request);
  occ_job_init(&request->job, &class);
  request->statement = statement;
  /* A read by another key must see for itself whether that key is unique. */
  request->job.plan.writes = occ_statement_writes(statement);
  request->job.plan.mixes = statement->by_id;
  request->job.plan.inserts = statement->action == OCC_INSERT;
  return request;
}

occ_request *occ_request_new_transaction(occ_statement **members, size_t count) {
  size_t witness = 0;
  occ_request *request = occ_request_new(occ_transaction_summary(members, count, &witness));
  request->members = members;
  request->member_count = count;
  request->witness = witness;
  return request;
}

occ_verdict occ_request_standing(occ_request *request, bson_error_t *why) {
  occ_lock();
  const occ_outcome *last = &request->outcome;
  bool is_unsure = occ_fate_is_unsure(request);
  bool explains = last->message && (last->verdict == OCC_DOUBT || !is_unsure);
  bool awaits_reply = is_unsure || request->job.unanswered > 0;
  const char *cause = awaits_reply ? "no reply came in time" : "";
  bson_set_error(why, 0, explains ? (uint32_t)last->code : 0, "%s",
                 explains ? last->message : cause);
  bool may_be_sent = request->job.is_active && occ_statement_writes(request->statement);
  occ_verdict verdict = is_unsure || may_be_sent ? OCC_DOUBT : OCC_UNAVAILABLE;
  if (verdict == OCC_UNAVAILABLE && request->members && why->code == OCC_CODE_WRITE_CONFLICT) {
    verdict = OCC_CONTENDED;
    bson_set_error(why, 0, 0, "other transactions held the document until the deadline");
  }
  occ_unlock();
  return verdict;
}
