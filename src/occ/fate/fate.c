#include "occ/fate/fate.h"

#include "occ/fate/proof.h"
#include "occ/send/codes.h"
#include "occ/send/inquiry.h"

/* How often a refused login is tried, in case the cause is a passing fault of the server's. */
#define LOGINS 4

static bool is_copy(const occ_request *request, occ_step step) {
  return occ_statement_writes(request->statement) && OCC_STEPS[step].is_copy;
}

/* Whether its next step is a poll, a check or a cancellation. */
static bool is_inquiring(const occ_request *request) {
  occ_request_state state = request->state;
  return state == OCC_POLLING || state == OCC_CHECKING || state == OCC_CANCELLING;
}

static bool is_in_doubt(const occ_request *request) {
  return request->state == OCC_IN_DOUBT || is_inquiring(request);
}

bool occ_fate_is_unsure(const occ_request *request) {
  return is_in_doubt(request) || request->copies > 0 ||
         (request->job.was_forked && occ_statement_writes(request->statement));
}

bool occ_fate_can_repeat(const occ_request *request) {
  return request->sends_left > 0 && (request->ticket || request->statement->is_idempotent);
}

/* A write that is polling, checking or cancelling is in doubt already, and keeps that state. */
static void begin_doubt(occ_request *request) {
  if (!is_in_doubt(request)) {
    occ_request_enter(request, OCC_IN_DOUBT);
  }
}

void occ_fate_drop_ticket(occ_request *request) {
  if (request->ticket) {
    request->ticket->holders--;
  }
  occ_ticket_release(request->ticket);
  request->ticket = NULL;
  if (is_inquiring(request)) {
    occ_request_enter(request, OCC_IN_DOUBT);
  }
}

void occ_fate_send(occ_request *request, uint64_t serial, occ_ticket *ticket, size_t place) {
  if (is_copy(request, request->step)) {
    request->is_sole = ++request->copies == 1;
    request->latest = serial;
    if (request->state == OCC_QUEUED) {
      occ_request_enter(request, OCC_SENT);
    }
  }
  request->cancellations += request->step == OCC_CANCEL;
  if (request->step == OCC_SEND) {
    occ_fate_drop_ticket(request);
    request->ticket = occ_ticket_retain(ticket);
    request->place = (int32_t)place;
    if (ticket) {
      ticket->holders++;
    }
  }
}

static occ_sequel conclude(occ_request *request, occ_outcome *outcome) {
  occ_outcome_move(&request->outcome, outcome);
  if (request->members && request->outcome.verdict == OCC_DONE) {
    bson_free(request->outcome.documents.data);
    request->outcome.documents = request->returned;
    request->returned = (occ_bytes){0};
  }
  occ_request_enter(request, OCC_CONCLUDED);
  occ_fate_drop_ticket(request);
  return OCC_ENDED;
}

static bool is_passing(const occ_request *request, const occ_outcome *outcome) {
  return outcome->transient && (outcome->verdict == OCC_UNAVAILABLE ||
                                (outcome->verdict == OCC_REFUSED && request->tries < LOGINS));
}

/* The request has no other copy, so this outcome alone decides. */
static occ_sequel weigh_sole(occ_request *request, occ_outcome *outcome) {
  if (outcome->splits) {
    return OCC_AGAIN_NOW;
  }
  if (!is_passing(request, outcome)) {
    return conclude(request, outcome);
  }
  occ_outcome_move(&request->outcome, outcome);
  return OCC_AGAIN_LATER;
}

/* A write is sent only a few times after errors that do not look passing. But if it has a ticket, a
 * server that has broken down is asked until the deadline. */
static void spend_send(occ_request *request, const occ_outcome *outcome) {
  request->sends_left -= !outcome->transient && !outcome->splits &&
                         !(request->ticket && occ_code_is_internal_error(outcome->code));
}

static occ_sequel weigh_doubt(occ_request *request, occ_outcome *outcome) {
  bool splits = outcome->splits;
  request->may_run |= outcome->may_run;
  spend_send(request, outcome);
  if (!is_in_doubt(request)) {
    occ_outcome_move(&request->outcome, outcome);
  }
  if (splits && request->ticket && !is_inquiring(request)) {
    occ_request_enter(request, OCC_POLLING);
  } else {
    begin_doubt(request);
  }
  return splits ? OCC_AGAIN_NOW : OCC_AGAIN_LATER;
}

/* No copy has landed or can, so the request starts afresh. */
static void forget_copies(occ_request *request) {
  occ_request_enter(request, OCC_QUEUED);
  occ_fate_drop_ticket(request);
  request->copies = 0;
  request->may_run = false;
}

/* Whether every other copy had ended for good before this one was sent. */
static bool is_last_copy(const occ_request *request, const occ_copy *copy) {
  return copy->serial == request->latest && request->is_sole && !request->may_run;
}

/* Whether this copy's refusal also rules out that any other copy lands later. */
static bool is_refusal_final(const occ_request *request, const occ_copy *copy,
                             const occ_outcome *outcome) {
  return is_last_copy(request, copy) ||
         (outcome->verdict == OCC_MISSED && request->statement->miss_is_final) ||
         (request->outdated_at != 0 && copy->serial > request->outdated_at);
}

/* The write stays in doubt. A few more replays may find that it has landed. */
static occ_sequel fail_to_cancel(occ_request *request, const occ_outcome *outcome) {
  const char *cause =
      outcome->code == OCC_CODE_UNAUTHORIZED
          ? " without the right to insert into and update the collection " OCC_CANCELLED_COLLECTION
          : "";
  char *message = bson_strdup_printf(
      "its repeat was refused, but the first request may still arrive, and cannot be cancelled%s",
      outcome->code == OCC_CODE_ILLEGAL_OPERATION ? " through mongos" : cause);
  occ_outcome_set(&request->outcome, OCC_DOUBT, false, 0, message);
  bson_free(message);
  /* If no copy is lost on its way, the replies to the others will settle it. */
  request->sends_left -= request->may_run;
  occ_request_enter(request, OCC_IN_DOUBT);
  return OCC_AGAIN_LATER;
}

/* The server has refused a copy under the write's ticket, so it had applied none. One that is still
 * on its way could be applied, unless its version has gone or it is cancelled. */
static occ_sequel weigh_refusal(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (is_refusal_final(request, copy, outcome)) {
    return conclude(request, outcome);
  }
  if (is_inquiring(request) || request->outdated_at != 0) {
    return OCC_AGAIN_NOW;
  }
  occ_outcome_move(&request->refusal, outcome);
  bool may_be_outdated =
      request->refusal.verdict == OCC_MISSED && occ_names_version(request->statement);
  occ_request_enter(request, may_be_outdated ? OCC_CHECKING : OCC_CANCELLING);
  return OCC_AGAIN_NOW;
}

/* Only a write that has passed its guard gets these refusals. Had a copy landed, the document would
 * have another version, and the guard would not have matched. */
static bool shows_guard_intact(const occ_request *request, const occ_copy *copy,
                               const occ_outcome *outcome) {
  return request->statement->is_idempotent && is_last_copy(request, copy) &&
         (outcome->code == OCC_CODE_VALIDATION || outcome->code == OCC_CODE_DUPLICATE_KEY);
}

/* This copy was not applied, but another may have been. */
static occ_sequel weigh_among_others(occ_request *request, const occ_copy *copy,
                                     occ_outcome *outcome) {
  if (outcome->splits) {
    return OCC_AGAIN_NOW;
  }
  if (outcome->is_firm && copy->ticket && copy->ticket == request->ticket) {
    if (!request->members) {
      return weigh_refusal(request, copy, outcome);
    }
    forget_copies(request); /* An aborted transaction can never commit. */
    return occ_request_is_concluded(request) ? OCC_ENDED : weigh_sole(request, outcome);
  }
  if (outcome->is_firm && shows_guard_intact(request, copy, outcome)) {
    return conclude(request, outcome);
  }
  bool can_be_asked = request->ticket && (copy->was_claimed || outcome->transient);
  request->sends_left = can_be_asked || is_passing(request, outcome) ? request->sends_left : 0;
  return OCC_AGAIN_LATER;
}

/* A poll is done if the write has landed, and misses if it has not so far. */
static occ_sequel weigh_poll(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (outcome->verdict == OCC_DONE) {
    return conclude(request, outcome);
  }
  if (outcome->transient) {
    return OCC_AGAIN_LATER;
  }
  if (outcome->is_firm && is_last_copy(request, copy)) {
    forget_copies(request);
  } else if (request->state == OCC_POLLING) {
    occ_request_enter(request, OCC_IN_DOUBT);
  }
  return OCC_AGAIN_NOW;
}

/* A check misses if the version has gone. No copy can land after that, so the answer to the next
 * replay is final. */
static occ_sequel weigh_check(occ_request *request, const occ_outcome *outcome) {
  if (outcome->transient || request->state != OCC_CHECKING) {
    return OCC_AGAIN_LATER;
  }
  bool is_outdated = outcome->verdict == OCC_MISSED;
  request->outdated_at = is_outdated ? request->latest : 0;
  occ_request_enter(request, is_outdated ? OCC_IN_DOUBT : OCC_CANCELLING);
  return OCC_AGAIN_NOW;
}

/* A cancellation misses if it has taken the write's place, and is done if a copy got there first.
 * A replay then fetches that copy's result. */
static occ_sequel weigh_cancel(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (outcome->verdict == OCC_MISSED) {
    return conclude(request, &request->refusal);
  }
  if (request->state != OCC_CANCELLING) {
    return OCC_AGAIN_LATER;
  }
  if (outcome->verdict == OCC_DONE) {
    request->cancellations = 0;
    occ_request_enter(request, OCC_IN_DOUBT);
    return OCC_AGAIN_NOW;
  }
  request->cancellations -= copy->was_claimed && outcome->verdict != OCC_DOUBT;
  if (request->cancellations == 0 && !outcome->transient) {
    return fail_to_cancel(request, outcome);
  }
  spend_send(request, outcome);
  return OCC_AGAIN_LATER;
}

static occ_sequel weigh_look(occ_request *request, occ_outcome *outcome) {
  if (outcome->verdict == OCC_DONE || outcome->verdict == OCC_MISSED) {
    outcome->count = outcome->verdict == OCC_MISSED ? (int64_t)request->witness : 1;
    return conclude(request, outcome);
  }
  if (outcome->verdict == OCC_DOUBT) {
    request->is_traceless = outcome->is_traceless;
    /* While a copy is on its way, or another can be sent, the evidence may yet appear. */
    request->looks_left -= request->copies == 0 && !occ_fate_can_repeat(request);
  } else if (!outcome->transient) {
    request->looks_left = 0;
  }
  return OCC_AGAIN_LATER;
}

static occ_sequel weigh_step(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (copy->step == OCC_LOOK) {
    return weigh_look(request, outcome);
  }
  if (copy->step == OCC_CHECK) {
    return weigh_check(request, outcome);
  }
  if (copy->step == OCC_CANCEL) {
    return weigh_cancel(request, copy, outcome);
  }
  /* A copy that arrives after a cancellation is told that it has landed, so its reply is void. */
  if (request->cancellations > 0 && copy->ticket) {
    request->may_run = true;
    begin_doubt(request);
    return OCC_AGAIN_LATER;
  }
  if (copy->step == OCC_POLL) {
    return weigh_poll(request, copy, outcome);
  }
  if (outcome->verdict == OCC_DONE) {
    return conclude(request, outcome);
  }
  if (outcome->verdict == OCC_DOUBT) {
    return weigh_doubt(request, outcome);
  }
  return occ_fate_is_unsure(request) ? weigh_among_others(request, copy, outcome)
                                     : weigh_sole(request, outcome);
}

/* Whether the copy is of a transaction that is known to have aborted. */
static bool is_of_aborted(const occ_request *request, const occ_copy *copy) {
  return request->members && copy->ticket && copy->ticket != request->ticket &&
         (request->ticket || !occ_fate_is_unsure(request));
}

occ_sequel occ_fate_weigh(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (occ_request_is_concluded(request)) {
    return OCC_ENDED;
  }
  if (is_of_aborted(request, copy)) {
    return OCC_AGAIN_LATER;
  }
  request->copies -= copy->was_claimed && is_copy(request, copy->step) && request->copies > 0;
  request->goes_alone |= outcome->splits;
  request->job.plan.suspect |= outcome->splits && outcome->code == OCC_CODE_TIME_LIMIT;
  occ_sequel sequel = weigh_step(request, copy, outcome);
  if (request->state == OCC_SENT && request->copies == 0) {
    occ_request_enter(request, OCC_QUEUED); /* Every copy was turned away. */
  }
  return occ_request_is_concluded(request) ? OCC_ENDED : sequel;
}
