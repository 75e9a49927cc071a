#include "occ/fate.h"

#include "occ/codes.h"
#include "pool/platform.h"

/* For a refused login that may be a passing fault of the server's. */
#define LOGINS 4

/* A late copy could land between an answer and the closing of its ticket, so that must be soon. */
#define ANSWER_LASTS 1.0

static bool is_copy(const occ_request *request, occ_step step) {
  return occ_statement_writes(request->statement) && step != OCC_LOOK && step != OCC_CLOSE;
}

bool occ_fate_is_unsure(const occ_request *request) {
  return request->in_doubt || request->copies > 0 ||
         (request->job.was_forked && occ_statement_writes(request->statement));
}

bool occ_fate_has_fresh_answer(const occ_request *request) {
  return request->answered_at != 0 && occ_now() - request->answered_at < ANSWER_LASTS;
}

bool occ_fate_checks_miss(const occ_request *request) {
  return request->statement->needs_reply && request->answer.verdict == OCC_MISSED;
}

void occ_fate_recheck_answer(occ_request *request) {
  if (request->ticket && request->awaits_replay && request->answered_at != 0) {
    request->ticket->unasked++;
    request->answered_at = 0;
  }
}

void occ_fate_drop_ticket(occ_request *request) {
  if (request->ticket && request->answered_at == 0) {
    request->ticket->unasked--;
  }
  occ_ticket_release(request->ticket);
  request->ticket = NULL;
  request->answered_at = 0;
}

void occ_fate_send(occ_request *request, uint64_t serial, occ_ticket *ticket, size_t place) {
  if (is_copy(request, request->step)) {
    request->copies++;
    request->latest = serial;
  }
  request->awaits_replay |= request->step == OCC_REPLAY;
  if (request->step == OCC_SEND) {
    occ_fate_drop_ticket(request);
    request->ticket = occ_ticket_retain(ticket);
    request->place = (int32_t)place;
    if (ticket) {
      ticket->unasked++;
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

/* With a ticket the server is asked until the deadline, unless that cannot help. Without one, an
 * error that does not look passing is given only a few sends. */
static void spend_send(occ_request *request, const occ_outcome *outcome) {
  request->sends_left -= request->ticket ? occ_code_is_hopeless(outcome->code)
                                         : !outcome->transient && !outcome->splits;
}

static occ_sequel weigh_doubt(occ_request *request, occ_outcome *outcome) {
  bool splits = outcome->splits;
  occ_fate_recheck_answer(request);
  request->may_run |= outcome->may_run;
  spend_send(request, outcome);
  if (!request->in_doubt) {
    request->in_doubt = true;
    occ_outcome_move(&request->outcome, outcome);
  }
  return splits ? OCC_AGAIN_NOW : OCC_AGAIN_LATER;
}

static bool can_never_match(const occ_request *request, const occ_outcome *outcome) {
  return outcome->verdict == OCC_MISSED && request->statement->miss_is_final;
}

/* The server has looked in its memory, so no copy has been applied. One that is still on its way
 * could be, unless it can never match or the ticket is closed first. */
static occ_sequel weigh_replay(occ_request *request, occ_outcome *outcome) {
  if (can_never_match(request, outcome) || (!request->may_run && request->copies == 0)) {
    return conclude(request, outcome);
  }
  bool is_first = request->answered_at == 0;
  request->ticket->unasked -= is_first;
  request->answered_at = occ_now();
  occ_outcome_move(&request->answer, outcome);
  return is_first || request->ticket->unasked == 0 ? OCC_AGAIN_NOW : OCC_AGAIN_LATER;
}

/* An aborted transaction can never commit, so the request starts afresh. */
static occ_sequel weigh_abort(occ_request *request, occ_outcome *outcome) {
  occ_fate_drop_ticket(request);
  request->copies = 0;
  request->in_doubt = request->may_run = false;
  return weigh_sole(request, outcome);
}

/* These refusals need a document that passed the guard, which an applied copy would have moved on.
 */
static bool shows_guard_intact(const occ_request *request, const occ_outcome *outcome) {
  return request->statement->miss_is_final && !request->may_run && request->copies == 0 &&
         (outcome->code == OCC_CODE_VALIDATION || outcome->code == OCC_CODE_DUPLICATE_KEY);
}

/* This copy was not applied, but another may have been. */
static occ_sequel weigh_among_others(occ_request *request, const occ_copy *copy,
                                     occ_outcome *outcome) {
  if (outcome->splits) {
    return OCC_AGAIN_NOW;
  }
  /* A slow refusal says nothing of a copy that was sent after it. */
  bool lasts = request->members || can_never_match(request, outcome);
  if (outcome->is_firm && copy->serial != request->latest && !lasts) {
    return OCC_AGAIN_LATER;
  }
  if (outcome->is_firm && copy->ticket && copy->ticket == request->ticket) {
    return (request->members ? weigh_abort : weigh_replay)(request, outcome);
  }
  if (outcome->is_firm && shows_guard_intact(request, outcome)) {
    return conclude(request, outcome);
  }
  bool can_be_asked = request->ticket && (copy->was_claimed || outcome->transient);
  request->sends_left = can_be_asked || is_passing(request, outcome) ? request->sends_left : 0;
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

/* Whether the outcome shows that the ticket was closed just after the request's answer. */
static bool shows_closed(const occ_request *request, const occ_copy *copy,
                         const occ_outcome *outcome) {
  bool is_closed = copy->step == OCC_CLOSE && outcome->verdict == OCC_MISSED && outcome->is_firm;
  /* Through mongos, that may be the answer to its own second try, after a first that landed. */
  bool is_refused = outcome->code == OCC_CODE_NUMBER_TOO_OLD && !outcome->may_run &&
                    !occ_fate_checks_miss(request);
  bool is_last_word = !request->awaits_replay || copy->serial == request->latest;
  return occ_fate_has_fresh_answer(request) && is_last_word && (is_closed || is_refused);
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
  if (copy->step == OCC_REPLAY && copy->serial == request->latest) {
    request->awaits_replay = outcome->verdict == OCC_DOUBT;
  }
  request->goes_alone |= outcome->splits;
  request->job.plan.suspect |= outcome->splits && outcome->code == OCC_CODE_TIME_LIMIT;
  if (copy->step == OCC_LOOK) {
    return weigh_look(request, outcome);
  }
  if (shows_closed(request, copy, outcome)) {
    return conclude(request, &request->answer);
  }
  if (copy->step == OCC_CLOSE) {
    if (outcome->verdict == OCC_DONE) {
      /* A match has appeared since the miss, so a late copy may have landed. Only a receipt can
       * tell. */
      occ_fate_drop_ticket(request);
    }
    spend_send(request, outcome);
    return OCC_AGAIN_LATER;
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
