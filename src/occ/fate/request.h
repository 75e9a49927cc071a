/* A statement as a job for the pool, with all that is known about its fate. */
#ifndef OCC_OCC_REQUEST_H
#define OCC_OCC_REQUEST_H

#include "occ/send/cursor.h"
#include "occ/send/outcome.h"
#include "occ/send/ticket.h"
#include "occ/statement/statement.h"
#include "pool/job.h"

/* What the next trip does for a request. All but the first are for a write that may have landed. */
typedef enum {
  OCC_SEND,
  OCC_REPLAY, /* Sends it again under its ticket. */
  OCC_POLL,   /* Asks under its ticket whether it has landed, without running it. */
  OCC_CHECK,  /* Reads whether its document has left the version that it names. */
  OCC_CANCEL, /* Takes its place under its ticket, so that no copy can land. */
  OCC_RESEND, /* Sends it again with no ticket, where its guard makes that safe. */
  OCC_LOOK,   /* Reads its document's receipts. */
} occ_step;

typedef struct {
  occ_job job;
  occ_statement *statement;
  occ_statement **members; /* Of a transaction. */
  size_t member_count, witness;
  occ_cursor *cursor; /* If it fetches one batch of that. */

  /* The lock covers the rest. */
  occ_step step;
  int tries;
  bool goes_alone;
  atomic_bool is_concluded; /* Then `outcome` is its fate, and never changes. */
  occ_outcome outcome;      /* Until then, the cause of its doubt, or else of its last failure. */

  /* For a write. */
  uint64_t latest; /* The serial of the newest copy. */
  int copies;      /* Sent, and not yet answered. */
  bool is_sole;    /* No other copy was unanswered when the newest was sent. */
  bool in_doubt;   /* A copy may have been applied. */
  bool may_run;    /* A copy may be applied yet. */
  int sends_left, looks_left;

  /* For a write with a ticket. */
  occ_ticket *ticket;
  int32_t place;        /* In the command that the ticket was issued for. */
  occ_step ticket_step; /* What it does next under the ticket. */
  bool was_told_done;   /* By mongos, in a way that needs a second word. */
  int cancellations;    /* Sent, and not known to have failed. */
  uint64_t outdated_at; /* `latest` when its version was seen to have gone, or 0. */
  occ_outcome refusal;  /* Its fate, once no copy can land. */

  occ_session left_open; /* Of a transaction that could not be aborted. */
  occ_bytes returned;    /* By a transaction's members. */
} occ_request;

/* These take the statements over. occ_job_release frees a request. */
occ_request *occ_request_new(occ_statement *statement);
occ_request *occ_request_new_transaction(occ_statement **members, size_t count);

/* What its caller is told while it has no conclusion. `message` is empty if no server was
 * ever ready. */
occ_verdict occ_request_standing(occ_request *request, bson_error_t *why);

#endif
