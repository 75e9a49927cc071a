#include "occ/fate/plan.h"

#include "bson/reader.h"
#include "occ/document/key.h"
#include "occ/fate/fate.h"
#include "occ/send/lookup.h"

/* How often a write in doubt is sent after errors that do not look passing. */
#define SENDS 3
/* How often it is looked for once it cannot be sent again: it may be a moment from its majority. */
#define LOOKS 8

/* One reply must speak for a whole batch, so a batch must fit one command. A refusal can quote its
 * statement several times, and the reply must have room for that. */
#define MOST_WRITES 10000
#define BATCH_BYTES ((size_t)4 * 1024 * 1024)
#define MIXED_BYTES ((size_t)1024 * 1024)
#define KEY_BYTES ((size_t)5 * 1024 * 1024)

static bool reads_by_key(const occ_request *request) {
  return OCC_STEPS[request->step].reads_by_key || request->statement->action == OCC_READ;
}

static occ_step step_with_ticket(const occ_request *request) {
  occ_request_state state = request->state;
  switch (state) {
  case OCC_POLLING:
    return OCC_POLL;
  case OCC_CHECKING:
    return OCC_CHECK;
  case OCC_CANCELLING:
    return OCC_CANCEL;
  default:
    return OCC_REPLAY;
  }
}

/* Sending and looking take turns. A write with a ticket is replayed before it is looked for, since
 * the server's answer is the better proof. But lasting evidence is read first where a reply is
 * overdue. */
static bool prefers_looking(const occ_request *request, occ_occasion occasion) {
  if (request->statement->evidence.lasts && occasion == OCC_SUBMITTED) {
    return true;
  }
  if (!request->ticket || (request->statement->evidence.lasts && occasion == OCC_SILENT)) {
    return request->step != OCC_LOOK;
  }
  return request->step == OCC_REPLAY && step_with_ticket(request) == OCC_REPLAY;
}

/* For a write that may have landed. False if no step is left that could settle it. */
static bool choose_step(occ_request *request, occ_occasion occasion, occ_driver *driver) {
  const occ_statement *statement = request->statement;
  if (request->ticket && !occ_ticket_is_valid(request->ticket, driver)) {
    occ_fate_drop_ticket(request);
  }
  bool can_send = occ_fate_can_repeat(request);
  bool can_look = request->looks_left > 0 && statement->evidence.landed &&
                  !(request->ticket && statement->needs_reply);
  if (can_look && (!can_send || prefers_looking(request, occasion))) {
    request->step = OCC_LOOK;
  } else if (can_send) {
    request->step = request->ticket ? step_with_ticket(request) : OCC_RESEND;
  }
  return can_look || can_send;
}

static void describe(occ_request *request, occ_driver *driver) {
  const occ_statement *statement = request->statement;
  occ_plan *plan = &request->job.plan;
  plan->most = 1;
  plan->writes = occ_statement_writes(statement) && !reads_by_key(request);
  plan->is_impatient = plan->writes && statement->evidence.lasts;
  bool is_inquiry = request->step == OCC_POLL || request->step == OCC_CANCEL;
  if (reads_by_key(request)) {
    plan->most = request->goes_alone ? 1 : occ_look_up_most(statement, driver);
    plan->size = occ_load32(statement->key);
    plan->capacity = KEY_BYTES;
  } else if (occ_statement_batches(statement, !driver->is_unrouted) &&
             (is_inquiry || !request->goes_alone)) {
    plan->most = MOST_WRITES;
    plan->size = occ_statement_size(statement);
    plan->capacity = request->job.batch == 0 ? MIXED_BYTES : BATCH_BYTES;
  }
  bool may_meet_lock = statement->action > OCC_TRANSACTION && !is_inquiry;
  plan->subject = may_meet_lock ? occ_statement_document_hash(statement) : 0;
}

/* These can take long on a healthy server. So can a trade, but its leases cannot save meanwhile. */
static bool may_be_slow(const occ_request *request) {
  occ_action action = request->statement->action;
  return action == OCC_QUERY || action == OCC_ASK ||
         (action == OCC_TRANSACTION && !request->members[request->witness]->evidence.lasts);
}

/* A transaction that is given up before its commit still locks its documents. The next try ends it
 * by using its session, which its thread leaves when it comes back. */
static void take_over_session(occ_request *request) {
  if (request->staging.number != 0 && request->left_open.number == 0) {
    request->left_open = request->staging;
    occ_sessions_keep(request->left_open.id);
  }
}

bool occ_plan_step(occ_job *job, occ_occasion occasion, occ_driver *driver) {
  occ_request *request = (occ_request *)job;
  occ_action action = request->statement->action;
  if (occasion == OCC_SUBMITTED) {
    request->sends_left = SENDS;
    /* A sender that needs no certain answer starts afresh sooner than it could wait for one. */
    request->looks_left = request->statement->evidence.is_lost_otherwise ? 1 : LOOKS;
    request->tries = 0;
  }
  bool is_unsure = occ_fate_is_unsure(request);
  bool is_fetching = request->cursor && job->unanswered > 0; /* A copy would take the next batch. */
  if (occ_request_is_concluded(request) || is_fetching ||
      (occasion == OCC_SILENT && may_be_slow(request) && !is_unsure) ||
      (is_unsure && !choose_step(request, occasion, driver))) {
    return false;
  }
  if (occasion == OCC_SILENT && !is_unsure) {
    take_over_session(request);
  }
  request->staging.number = 0;
  /* A silent shared read is split, since one caller's key may be on a shard that has stopped. */
  request->goes_alone |= occasion == OCC_SILENT && action == OCC_READ && job->batch == 0;
  request->step = is_unsure ? request->step : OCC_SEND;
  describe(request, driver);
  return true;
}

bool occ_plan_alike(const occ_job *left, const occ_job *right) {
  const occ_request *one = (const occ_request *)left;
  const occ_request *other = (const occ_request *)right;
  const occ_statement *ours = one->statement;
  const occ_statement *theirs = other->statement;
  if (one->step != other->step || ours->action != theirs->action ||
      strcmp(ours->collection, theirs->collection) != 0 || strcmp(ours->db, theirs->db) != 0 ||
      !occ_statements_have_same_options(ours, theirs)) {
    return false;
  }
  if (!reads_by_key(one)) {
    return one->step == OCC_SEND || one->ticket == other->ticket;
  }
  return ours->freshness == theirs->freshness && ours->versions_only == theirs->versions_only &&
         (!ours->versions_only || strcmp(ours->field, theirs->field) == 0) &&
         ((ours->by_id && theirs->by_id) || occ_keys_have_same_fields(ours->key, theirs->key));
}
