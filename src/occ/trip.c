#include "occ/trip.h"

#include <math.h>

#include "bson/fields.h"
#include "occ/backoff.h"
#include "occ/classify.h"
#include "occ/fate.h"
#include "occ/lookup.h"
#include "occ/proof.h"
#include "occ/transaction.h"
#include "pool/lock.h"
#include "pool/platform.h"

#define PAUSE_BASE 0.01
#define PAUSE_CAP 0.5

#define SHARED_LIMIT 0.5
#define SHARED_LIMIT_PER_WRITE 0.002

/* What a trip has copied from its requests, so that it can work without the lock. */
typedef struct {
  occ_trip *trip;
  occ_copy copy;
  occ_ticket *ticket;
  double deadline;
  bool checks_miss;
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

/* A shared write gets only a short time on the server, in case one of its documents is locked. Its
 * statements are then repeated alone, but on one session, which the server gives to one at a time.
 * So their limits stay short, and differ, so that they outlast the locked one's. They grow with the
 * tries, for a majority that is slow. */
static double shared_limit(size_t count, int tries) {
  double limit =
      ldexp(SHARED_LIMIT + (SHARED_LIMIT_PER_WRITE * (double)count), BSON_MIN(tries / 2, 8));
  return count > 1 ? limit : (limit / 4) + occ_backoff(1, limit, limit);
}

/* A ticket can expire while the trip that was planned with it is still connecting. */
static bool has_lost_ticket(const cargo *load) {
  for (size_t i = 0; i < load->trip->count; i++) {
    const occ_request *request = request_at(load, i);
    if (occ_trip_carries(load->trip, &request->job) && !request->ticket &&
        (request->step == OCC_REPLAY || request->step == OCC_CLOSE)) {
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
  } else if (step == OCC_REPLAY || step == OCC_CLOSE) {
    load->ticket = occ_ticket_retain(first->ticket);
  }
  static uint64_t serial;
  load->copy = (occ_copy){step, true, step == OCC_RESEND ? NULL : load->ticket, ++serial};
  load->checks_miss = occ_fate_checks_miss(first);
  for (size_t i = 0; i < trip->count; i++) {
    occ_request *request = request_at(load, i);
    occ_fate_send(request, serial, load->ticket, i);
    load->statements[i] = request->statement;
    load->places[i] = request->place;
    load->deadline = fmax(load->deadline, request->job.deadline + OCC_GRACE);
  }
  if (load->ticket && load->ticket->unasked > (first->answered_at == 0 ? 1 : 0)) {
    load->deadline = fmin(load->deadline, occ_now() + shared_limit(trip->count, first->tries));
  }
  return true;
}

static occ_sending sending_of(const cargo *load) {
  return (occ_sending){
      .link = load->trip->link,
      .session = load->ticket ? load->ticket->session : (occ_session){.number = 0},
      .places = load->copy.step == OCC_REPLAY ? load->places : NULL,
      .deadline = load->deadline,
      .rescue = load->ticket ? &load->ticket->rescue : NULL,
  };
}

static void deliver(cargo *load) {
  const occ_statement *first = load->statements[0];
  size_t count = load->trip->count;
  occ_sending sending = sending_of(load);
  occ_reading reading = {sending.link, first->db, first->freshness, load->deadline,
                         first->action == OCC_QUERY ? load->trip->jobs[0] : NULL};
  if (request_at(load, 0)->cursor) {
    occ_cursor_fetch(request_at(load, 0)->cursor, sending.link, first, load->outcomes);
  } else if (first->action == OCC_READ || load->copy.step == OCC_LOOK) {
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
    occ_transaction_commit(&sending, load->outcomes);
  } else if (load->copy.step == OCC_CLOSE) {
    sending.session.number++;
    occ_send_blanks(&sending, load->statements, count, load->checks_miss, load->outcomes);
  } else {
    occ_send(&sending, load->statements, count, load->outcomes);
  }
  for (size_t i = 0; load->copy.step == OCC_LOOK && i < count; i++) {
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
  for (size_t i = 0; i < request->member_count && outcome->verdict == OCC_DONE &&
                     occ_trip_carries(load->trip, &request->job);
       i++) {
    occ_unlock();
    occ_transaction_stage(&sending, request->members[i], i, outcome);
    occ_lock();
  }
  if (outcome->verdict == OCC_DONE && claim(load)) {
    bson_free(request->returned.data);
    request->returned = outcome->documents;
    outcome->documents = (occ_bytes){0};
    return true;
  }
  return false;
}

/* With the lock. A transaction that stays open holds its documents, even against its own next try.
 * If it cannot be aborted, that try takes its session and a higher number, which ends it too. */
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

/* With the lock. */
static void weigh(cargo *load) {
  occ_trip *trip = load->trip;
  double pause = -1; /* One for all, so that those that came together go together again. */
  for (size_t i = 0; i < trip->count; i++) {
    occ_request *request = request_at(load, i);
    occ_copy copy = load->copy;
    if (!copy.was_claimed && !occ_trip_carries(trip, &request->job)) {
      continue;
    }
    copy.step = copy.was_claimed ? copy.step : request->step;
    request->job.unanswered -= copy.was_claimed;
    occ_sequel sequel = occ_fate_weigh(request, &copy, &load->outcomes[i]);
    if (sequel == OCC_CONCLUDED) {
      occ_job_conclude(&request->job);
      continue;
    }
    if (copy.step == OCC_SEND && occ_fate_is_unsure(request)) {
      occ_link_leave_session(trip->link);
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
  bool is_connected = occ_link_connect(trip->link, &error);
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
