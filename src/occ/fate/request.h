/* A statement as a job for the pool, with all that is known about its fate. */
#ifndef OCC_OCC_REQUEST_H
#define OCC_OCC_REQUEST_H

#include "occ/send/cursor.h"
#include "occ/send/outcome.h"
#include "occ/send/ticket.h"
#include "occ/statement/statement.h"
#include "pool/job.h"

/* docs/architecture.md has the same list. Only a write is ever in a state between the first and the
 * last. The three after OCC_IN_DOUBT are kinds of doubt, and need a ticket. */
typedef enum {
  OCC_QUEUED,     /* No copy has landed, and none can. */
  OCC_SENT,       /* A copy awaits its reply. */
  OCC_IN_DOUBT,   /* A copy may have landed, or may land yet. */
  OCC_POLLING,    /* Its shared command was cut short, so the server is asked what has landed. */
  OCC_CHECKING,   /* A repeat has missed, so its document is read to see if its version has gone. */
  OCC_CANCELLING, /* A repeat was refused, so a placeholder shuts out any copy on its way. */
  OCC_CONCLUDED,  /* `outcome` is its fate, and never changes. */
} occ_request_state;

/* What the next trip does for a request. All but the first are for a write that may have landed. */
typedef enum {
  OCC_SEND,
  OCC_REPLAY, /* Sends it again under its ticket. */
  OCC_POLL,   /* Asks under its ticket whether it has landed, without running it. */
  OCC_CHECK,  /* Reads whether its document has left the version that it names. */
  OCC_CANCEL, /* Takes its place under its ticket, so that no copy can land. */
  OCC_RESEND, /* Sends it again with no ticket, where its guard makes that safe. */
  OCC_LOOK,   /* Reads its document for the evidence that its statement names. */
} occ_step;

typedef struct {
  bool is_copy;      /* It counts among the write's copies. */
  bool reads_by_key; /* It reads the write's document. */
  bool needs_ticket; /* It goes under the ticket that the write was first sent with. */
} occ_step_traits;

extern const occ_step_traits OCC_STEPS[];

typedef struct {
  occ_job job;
  occ_statement *statement;
  occ_statement **members; /* Of a transaction. */
  size_t member_count, witness;
  occ_cursor *cursor; /* If it fetches one batch of that. */

  /* The lock covers the rest. */
  _Atomic occ_request_state state; /* Only occ_request_enter changes it. */
  occ_step step;
  int tries;
  bool goes_alone;
  occ_outcome outcome; /* Until it is concluded: the cause of its doubt, or its last failure. */

  /* For a write. */
  uint64_t latest;          /* The serial of the newest copy. */
  int copies;               /* Those that were sent, and are not yet answered. */
  bool is_sole;             /* No other copy was unanswered when the newest was sent. */
  bool may_run;             /* A copy whose trip has ended may still be applied. */
  atomic_bool is_traceless; /* When its document was last read, that showed none of its signs. */
  int sends_left, looks_left;

  /* For a write with a ticket. */
  occ_ticket *ticket;
  int32_t place;        /* Its index in the command that the ticket was issued for. */
  bool was_told_done;   /* mongos has reported a success that a replay must confirm. */
  int cancellations;    /* Those that were sent, and are not known to have failed. */
  uint64_t outdated_at; /* `latest` when its version was seen to have gone, or 0. */
  occ_outcome refusal;  /* What it is concluded with, once no copy can land. */

  occ_session staging;   /* Of a transaction whose members are being sent. */
  occ_session left_open; /* Of a transaction that could not be aborted. */
  occ_bytes returned;    /* By a transaction's members. */
} occ_request;

/* These take the statements over. occ_job_release frees a request. */
occ_request *occ_request_new(occ_statement *statement);
occ_request *occ_request_new_transaction(occ_statement **members, size_t count);

/* With the lock. A change that the table in states.c does not allow is a bug. It concludes the
 * request as `unknown`, which is always true, and aborts only a build with sanitizers. */
void occ_request_enter(occ_request *request, occ_request_state state);

/* It needs no lock. */
static inline bool occ_request_is_concluded(const occ_request *request) {
  return request->state == OCC_CONCLUDED;
}

/* What its caller is told while it has no conclusion. `message` is empty if no server was
 * ever ready. */
occ_verdict occ_request_standing(occ_request *request, bson_error_t *why);

#endif
