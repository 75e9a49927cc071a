#include "occ/fate/trip.h"

#include <math.h>

#include "bson/fields.h"
#include "occ/fate/fate.h"
#include "occ/fate/mongos.h"
#include "occ/fate/proof.h"
#include "occ/send/backoff.h"
#include "occ/send/classify.h"
#include "occ/send/codes.h"
#include "occ/send/inquiry.h"
#include "occ/send/journal.h"
#include "occ/send/lookup.h"
#include "occ/send/transaction.h"
#include "pool/lock.h"
#include "pool/platform.h"

#define PAUSE_BASE 0.01
#define PAUSE_CAP 0.5

/* A transaction that has met this many write conflicts may be facing an abandoned one. */
#define CONFLICTS_OF_A_LOCK 4

#define LONGEST_SHARED_LIMIT 0.5
#define SHARED_LIMIT_PER_WRITE 0.002
/* On a busy server a command this large is slow with no lock, and its writes would be slower still
 * alone. So its share of the time has no upper bound. */
#define LARGE_COMMAND 200

/* What a trip has copied from its requests, so that it can work without the lock. */
typedef struct {
  occ_trip *trip;
  occ_copy copy;
  occ_ticket *ticket;
  double deadline;
  occ_earlier_copies earlier; /* Of the first request. */
  const occ_statement **statements;
  int32_t *places;
  occ_outcome *outcomes;
} cargo;

static occ_request *request_at(const cargo *load, size_t place) {
  return (occ_request *)load->trip->jobs[place];
}

static bool wants_ticket(const occ_link *link, const occ_statement *statement) {
  return statement->action > OCC_TRANSACTION && !statement->is_multi &&
         link->driver->retries_writes && occ_link_has_sessions(link);
}

/* The server's time limit for a write that shares its ticket. It is only a part of the callers'
 * time, in case one of the documents is locked. A statement that is then replayed alone holds up
 * the others on its session. So its limit is short too, and random, so that the others outlast the
 * one that is locked. Limits grow with the tries, in case the majority is only slow. */
static double shared_limit(const occ_ticket *ticket, size_t count, int tries) {
  double share = fmax(ticket->patience, OCC_SHARING_TIME) / 6;
  share = count < LARGE_COMMAND ? fmin(share, LONGEST_SHARED_LIMIT) : share;
  double limit = ldexp(share + (SHARED_LIMIT_PER_WRITE * (double)count), BSON_MIN(tries / 2, 8));
  return count > 1 ? limit : (limit / 4) + occ_backoff(1, limit, limit);
}

/* A ticket can expire while the trip that was planned with it is still connecting. */
static bool has_lost_ticket(const cargo *load) {
  for (size_t i = 0; i < load->trip->count; i++) {
    const occ_request *request = request_at(load, i);
    if (occ_trip_carries(load->trip, &request->job) && !request->ticket &&
        OCC_STEPS[request->step].needs_ticket) {
      return true;
    }
  }
  return false;
}

/* With the lock. A transaction brings the ticket that it was staged under. */
static bool claim(cargo *load) {
  occ_trip *trip = load->trip;
  if (has_lost_ticket(load) || !occ_trip_claim(trip)) {
    return false;
  }
  const occ_request *first = request_at(load, 0);
  occ_step step = first->step;
  if (step == OCC_SEND && wants_ticket(trip->link, first->statement)) {
    load->ticket = occ_ticket_new(trip->link);
  } else if (OCC_STEPS[step].needs_ticket) {
    load->ticket = occ_ticket_retain(first->ticket);
  }
  static uint64_t serial;
  load->copy = (occ_copy){step, true, step == OCC_RESEND ? NULL : load->ticket, ++serial};
  load->earlier = (occ_earlier_copies){first->copies, first->may_run, first->was_told_done};
  double earliest_deadline = INFINITY;
  for (size_t i = 0; i < trip->count; i++) {
    occ_request *request = request_at(load, i);
    occ_fate_send(request, serial, load->ticket, i);
    load->statements[i] = request->statement;
    load->places[i] = request->place;
    load->deadline = fmax(load->deadline, request->job.deadline + OCC_GRACE);
    earliest_deadline = fmin(earliest_deadline, request->job.deadline);
  }
  if (load->ticket && step == OCC_SEND) {
    load->ticket->patience = earliest_deadline - load->ticket->issued;
  }
  if (load->ticket && load->ticket->holders > 1 &&
      !occ_mongos_needs_full_time(trip->link, first->statement) &&
      (step == OCC_SEND || step == OCC_REPLAY)) {
    double limit = shared_limit(load->ticket, trip->count, first->tries);
    load->deadline = fmin(load->deadline, occ_now() + limit);
  }
  return true;
}

static occ_sending sending_of(const cargo *load) {
  return (occ_sending){
      .link = load->trip->link,
      .session = load->ticket ? load->ticket->session : (occ_session){.number = 0},
      .places = OCC_STEPS[load->copy.step].needs_ticket ? load->places : NULL,
      .deadline = load->deadline,
      .recovery_token = load->ticket ? &load->ticket->recovery_token : NULL,
  };
}

static void send_writes(cargo *load, const occ_sending *sending) {
  size_t count = load->trip->count;
  if (occ_mongos_may_transact(sending, load->statements[0])) {
    occ_mongos_send(sending, load->statements[0], load->copy.step == OCC_REPLAY, &load->earlier,
                    load->outcomes);
  } else {
    occ_send(sending, load->statements, count, load->outcomes);
  }
  occ_journal_note_writes(sending->link, load->statements, count, load->outcomes);
}

static void deliver(cargo *load) {
  const occ_statement *first = load->statements[0];
  size_t count = load->trip->count;
  occ_step step = load->copy.step;
  occ_sending sending = sending_of(load);
  occ_reading reading = {sending.link,
                         first->db,
                         first->freshness,
                         load->deadline,
                         first->action == OCC_QUERY ? load->trip->jobs[0] : NULL,
                         false};
  if (request_at(load, 0)->cursor) {
    occ_cursor_fetch(request_at(load, 0)->cursor, sending.link, first, load->outcomes);
  } else if (first->action == OCC_READ || OCC_STEPS[step].reads_by_key) {
    occ_look_up(&reading, load->statements, count, load->outcomes);
  } else if (first->action == OCC_QUERY) {
    bson_t given;
    bson_t command;
    bson_copy_to(occ_view_bytes(first->change, &given), &command);
    occ_find_all(&reading, &command, load->outcomes);
    bson_destroy(&command);
  } else if (first->action <= OCC_COMMAND) {
    occ_run_command(sending.link, first, load->deadline, load->outcomes);
  } else if (first->action == OCC_TRANSACTION) {
    occ_transaction_commit(&sending, step == OCC_REPLAY, load->outcomes);
  } else if (step == OCC_POLL) {
    occ_poll(&sending, load->statements, count, load->outcomes);
  } else if (step == OCC_CANCEL) {
    occ_cancel(&sending, first->db, count, load->outcomes);
  } else {
    send_writes(load, &sending);
  }
  for (size_t i = 0; step == OCC_CHECK && i < count; i++) {
    occ_prove_outdated(load->statements[i], &load->outcomes[i]);
  }
  for (size_t i = 0; step == OCC_LOOK && i < count; i++) {
    const occ_request *request = request_at(load, i);
    occ_prove(request->members ? request->members[request->witness] : request->statement,
              &load->outcomes[i]);
  }
}

/* With the lock, which it lets go for each member. A transaction is claimed only for its commit, so
 * until then a deadline leaves no doubt. */
static bool stage_and_claim(cargo *load) {
  occ_request *request = request_at(load, 0);
  load->ticket = occ_ticket_new(load->trip->link);
  if (request->left_open.number != 0) {
    request->left_open.number++;
    load->ticket->session = request->left_open;
  }
  occ_sending sending = sending_of(load);
  sending.deadline = request->job.deadline + OCC_GRACE;
  occ_outcome *outcome = load->outcomes;
  outcome->verdict = OCC_DONE;
  request->staging = sending.session;
  for (size_t i = 0; i < request->member_count && outcome->verdict == OCC_DONE &&
                     occ_trip_carries(load->trip, &request->job);
       i++) {
    occ_unlock();
    occ_transaction_stage(&sending, request->members[i], i, outcome);
    occ_lock();
    occ_trip_answered(load->trip);
  }
  if (occ_trip_carries(load->trip, &request->job)) {
    request->staging.number = 0;
  } else if (request->left_open.number != 0) {
    occ_link_leave_session(sending.link); /* The next try has taken it over. */
  }
  if (outcome->verdict == OCC_DONE && claim(load)) {
    bson_free(request->returned.data);
    request->returned = outcome->documents;
    outcome->documents = (occ_bytes){0};
    return true;
  }
  return false;
}

/* With the lock. An open transaction locks its documents, even against its own next try. If it
 * cannot be aborted, that try uses its session with a higher number, which also ends it. */
static void abandon(cargo *load) {
  occ_sending sending = sending_of(load);
  occ_unlock();
  bool is_aborted = occ_transaction_abort(&sending);
  occ_lock();
  occ_request *request = request_at(load, 0);
  if (!is_aborted && request->left_open.number == 0) {
    request->left_open = sending.session;
    occ_link_leave_session(sending.link);
  }
}

static bool needs_staging(const cargo *load) {
  const occ_request *first = request_at(load, 0);
  return first->members && (first->step == OCC_SEND || first->step == OCC_RESEND) &&
         occ_trip_carries(load->trip, &first->job);
}

/* A plain write waits for a lock until its time is up. A transaction fails at once, and that is
 * common beside a live transaction too, so only its later tries count. */
static bool suggests_lock(const occ_request *request, const occ_outcome *outcome) {
  return request->job.plan.writes &&
         (outcome->code == OCC_CODE_TIME_LIMIT ||
          (outcome->code == OCC_CODE_WRITE_CONFLICT && request->tries >= CONFLICTS_OF_A_LOCK));
}

/* With the lock. */
static void weigh(cargo *load) {
  occ_trip *trip = load->trip;
  double pause = -1; /* They all get the same, so that they share a command again. */
  for (size_t i = 0; i < trip->count; i++) {
    occ_request *request = request_at(load, i);
    occ_copy copy = load->copy;
    if (!copy.was_claimed && !occ_trip_carries(trip, &request->job)) {
      continue;
    }
    copy.step = copy.was_claimed ? copy.step : request->step;
    request->job.unanswered -= copy.was_claimed;
    request->was_told_done |= load->earlier.was_told_done;
    if (suggests_lock(request, &load->outcomes[i])) {
      occ_trip_met_lock(trip);
    }
    occ_sequel sequel = occ_fate_weigh(request, &copy, &load->outcomes[i]);
    /* Another trip may yet ask about the session, or kill it. */
    if (copy.step == OCC_SEND &&
        (sequel == OCC_ENDED ? request->copies > 0 : occ_fate_is_unsure(request))) {
      occ_link_leave_session(trip->link);
    }
    if (sequel == OCC_ENDED) {
      occ_job_conclude(&request->job);
      continue;
    }
    if (sequel == OCC_AGAIN_LATER) {
      request->tries++;
      pause = pause < 0 ? occ_backoff(request->tries, PAUSE_BASE, PAUSE_CAP) : pause;
    }
    occ_trip_retry(trip, &request->job, sequel == OCC_AGAIN_LATER ? pause : 0);
  }
}

void occ_trip_run(occ_trip *trip) {
  size_t count = trip->count;
  cargo load = {.trip = trip};
  load.outcomes = bson_malloc0(count * (sizeof(occ_outcome) + sizeof(void *) + sizeof(int32_t)));
  load.statements = (const occ_statement **)(load.outcomes + count);
  load.places = (int32_t *)(load.statements + count);

  bson_error_t error;
  bool writes = request_at(&load, 0)->statement->action >= OCC_TRANSACTION;
  bool is_connected = (writes ? occ_link_connect_to_write : occ_link_connect)(trip->link, &error);
  for (size_t i = 0; !is_connected && i < count; i++) {
    occ_classify_unsent(trip->link, &error, &load.outcomes[i]);
  }
  occ_lock();
  bool stages = is_connected && needs_staging(&load);
  if (stages ? stage_and_claim(&load) : is_connected && claim(&load)) {
    occ_unlock();
    deliver(&load);
    occ_lock();
  }
  occ_verdict verdict = load.outcomes->verdict;
  if (stages && !(load.copy.was_claimed && (verdict == OCC_DONE || verdict == OCC_DOUBT))) {
    abandon(&load);
  }
  weigh(&load);

  for (size_t i = 0; i < count; i++) {
    occ_outcome_destroy(&load.outcomes[i]);
  }
  occ_ticket_release(load.ticket);
  bson_free(load.outcomes);
}
