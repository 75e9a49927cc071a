#include "occ/fate/mongos.h"

#include "occ/send/codes.h"
#include "pool/abandoned.h"
#include "pool/platform.h"

/* In seconds. A success that comes sooner cannot have waited for an election. */
#define SLOW_SUCCESS 0.1

bool occ_mongos_needs_full_time(const occ_link *link, const occ_statement *statement) {
  return link->routed && statement->action == OCC_INSERT;
}

bool occ_mongos_may_transact(const occ_sending *sending, const occ_statement *statement) {
  return sending->link->routed && sending->session.number != 0 &&
         !occ_statement_batches(statement, true);
}

/* Two running copies can deadlock, and keep the document locked. So a replay waits for one running
 * copy, which may only be slow, and kills two. A killed copy also needs a moment to end. */
static bool must_wait(const occ_sending *sending, const occ_earlier_copies *earlier) {
  if (!earlier->may_run && earlier->unanswered == 0) {
    return false;
  }
  int64_t running = occ_count_running(sending->link, sending->session.id);
  if (running > 1 || earlier->unanswered > 1) {
    occ_kill_session(sending->link, sending->session.id);
  }
  return running > 0;
}

/* If an election aborts mongos's own transaction at its commit, and its second try finds no match,
 * mongos 8.0 answers with the result of the first try. A replay gets the true result. */
static void doubt_slow_success(const occ_statement *statement, occ_earlier_copies *earlier,
                               occ_outcome *outcome) {
  if (outcome->verdict == OCC_DONE && !earlier->was_told_done && statement->action != OCC_INSERT) {
    earlier->was_told_done = true;
    occ_outcome_set(outcome, OCC_DOUBT, true, 0, "mongos's slow answer was not confirmed");
  }
}

void occ_mongos_send(const occ_sending *sending, const occ_statement *statement, bool is_replay,
                     occ_earlier_copies *earlier, occ_outcome *outcome) {
  if (is_replay && must_wait(sending, earlier)) {
    occ_outcome_set(outcome, OCC_UNAVAILABLE, true, 0, NULL);
    return;
  }
  double began = occ_now();
  occ_send(sending, &statement, 1, outcome);
  if (occ_now() - began > SLOW_SUCCESS) {
    doubt_slow_success(statement, earlier, outcome);
  }
  /* A transaction that runs out of time at its commit stays open, and keeps the document locked. */
  if (outcome->code == OCC_CODE_TIME_LIMIT) {
    occ_kill_session(sending->link, sending->session.id);
  }
}
