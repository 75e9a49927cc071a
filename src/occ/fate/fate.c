#include "occ/fate/fate.h"

#include "occ/fate/proof.h"
#include "occ/send/codes.h"
#include "occ/send/inquiry.h"

/* For a refused login that may be a passing fault of the server's. */
#define LOGINS 4

/* A poll cannot write, but what it learns lasts only while it is the one copy under way. */
static bool is_copy(const occ_request *request, occ_step step) {
  return occ_statement_writes(request->statement) && step != OCC_LOOK && step != OCC_CHECK &&
         step != OCC_CANCEL;
}

bool occ_fate_is_unsure(const occ_request *request) {
  return request->in_doubt || request->copies > 0 ||
         (request->job.was_forked && occ_statement_writes(request->statement));
}

void occ_fate_drop_ticket(occ_request *request) {
  if (request->ticket) {
    request->ticket->holders--;
  }
  occ_ticket_release(request->ticket);
  request->ticket = NULL;
  request->ticket_step = OCC_REPLAY;
}

void occ_fate_send(occ_request *request, uint64_t serial, occ_ticket *ticket, size_t place) {
  if (is_copy(request, request->step)) {
    request->is_sole = ++request->copies == 1;
    request->latest = serial;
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
  occ_fate_drop_ticket(request);
  request->is_concluded = true;
  return OCC_CONCLUDED;
}

static bool is_passing(const occ_request *request, const occ_outcome *outcome) {
  return outcome->transient && (outcome->verdict == OCC_UNAVAILABLE ||
                                (outcome->verdict == OCC_REFUSED && request->tries < LOGINS));
}

/* For a request that has no other copy: its outcome is the truth. */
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

/* An error that does not look passing is given only a few sends. With a ticket, a server that has
 * broken down is asked until the deadline. */
static void spend_send(occ_request *request, const occ_outcome *outcome) {
  request->sends_left -= !outcome->transient && !outcome->splits &&
                         !(request->ticket && occ_code_is_breakdown(outcome->code));
}

static occ_sequel weigh_doubt(occ_request *request, occ_outcome *outcome) {
  bool splits = outcome->splits;
  if (splits && request->ticket_step == OCC_REPLAY) {
    request->ticket_step = OCC_POLL;
  }
  request->may_run |= outcome->may_run;
  spend_send(request, outcome);
  if (!request->in_doubt) {
    request->in_doubt = true;
    occ_outcome_move(&request->outcome, outcome);
  }
  return splits ? OCC_AGAIN_NOW : OCC_AGAIN_LATER;
}

/* No copy has landed or can, so the request starts afresh. */
static void forget_copies(occ_request *request) {
  occ_fate_drop_ticket(request);
  request->copies = 0;
  request->in_doubt = request->may_run = false;
}

/* Whether every other copy had ended for good before this one was sent. */
static bool is_last_copy(const occ_request *request, const occ_copy *copy) {
  return copy->serial == request->latest && request->is_sole && !request->may_run;
}

/* Whether no copy can have matched since this one was refused. */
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
  request->in_doubt = true;
  request->sends_left -= request->may_run; /* Otherwise the other copies' replies will settle it. */
  request->ticket_step = OCC_REPLAY;
  return OCC_AGAIN_LATER;
}

/* The server has looked in its memory, so no copy had been applied. One that is still on its way
 * could be, unless its version has gone or it is cancelled. */
static occ_sequel weigh_refusal(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (is_refusal_final(request, copy, outcome)) {
    return conclude(request, outcome);
  }
  if (request->ticket_step != OCC_REPLAY || request->outdated_at != 0) {
    return OCC_AGAIN_NOW;
  }
  occ_outcome_move(&request->refusal, outcome);
  bool may_be_outdated =
      request->refusal.verdict == OCC_MISSED && occ_names_version(request->statement);
  request->ticket_step = may_be_outdated ? OCC_CHECK : OCC_CANCEL;
  return OCC_AGAIN_NOW;
}

/* These refusals need a document that passed the guard, which an applied copy would have moved on.
 */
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
    return weigh_sole(request, outcome);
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
  } else if (request->ticket_step == OCC_POLL) {
    request->ticket_step = OCC_REPLAY;
  }
  return OCC_AGAIN_NOW;
}

/* A check misses if the version has gone. No copy can land after that, so the next replay tells. */
static occ_sequel weigh_check(occ_request *request, const occ_outcome *outcome) {
  if (outcome->transient || request->ticket_step != OCC_CHECK) {
    return OCC_AGAIN_LATER;
  }
  bool is_outdated = outcome->verdict == OCC_MISSED;
  request->outdated_at = is_outdated ? request->latest : 0;
  request->ticket_step = is_outdated ? OCC_REPLAY : OCC_CANCEL;
  return OCC_AGAIN_NOW;
}

/* A cancellation misses if it has taken the write's place, and is done if a copy got there first.
 * A replay then fetches that copy's result. */
static occ_sequel weigh_cancel(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (outcome->verdict == OCC_MISSED) {
    return conclude(request, &request->refusal);
  }
  if (request->ticket_step != OCC_CANCEL) {
    return OCC_AGAIN_LATER;
  }
  if (outcome->verdict == OCC_DONE) {
    request->cancellations = 0;
    request->ticket_step = OCC_REPLAY;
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
    /* While a copy is on its way, or a ticket is being asked, the receipt may yet appear. */
    request->looks_left -= request->copies == 0 && !(request->ticket && request->sends_left > 0);
  } else if (!outcome->transient) {
    request->looks_left = 0;
  }
  return OCC_AGAIN_LATER;
}

occ_sequel occ_fate_weigh(occ_request *request, const occ_copy *copy, occ_outcome *outcome) {
  if (request->is_concluded) {
    return OCC_CONCLUDED;
  }
  bool is_of_aborted = request->members && copy->ticket && copy->ticket != request->ticket &&
                       (request->ticket || !occ_fate_is_unsure(request));
  if (is_of_aborted) {
    return OCC_AGAIN_LATER;
  }
  request->copies -= copy->was_claimed && is_copy(request, copy->step) && request->copies > 0;
  request->goes_alone |= outcome->splits;
  request->job.plan.suspect |= outcome->splits && outcome->code == OCC_CODE_TIME_LIMIT;
  if (copy->step == OCC_LOOK) {
    return weigh_look(request, outcome);
  }
  if (copy->step == OCC_CHECK) {
    return weigh_check(request, outcome);
  }
  if (copy->step == OCC_CANCEL) {
    return weigh_cancel(request, copy, outcome);
  }
  /* A copy that comes after a cancellation is told that it has landed. */
  if (request->cancellations > 0 && copy->ticket) {
    request->in_doubt = request->may_run = true;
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
