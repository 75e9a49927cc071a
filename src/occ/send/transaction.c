#include "occ/send/transaction.h"

#include <math.h>

#include "bson/fields.h"
#include "occ/send/classify.h"
#include "occ/send/codes.h"

void occ_transaction_stage(occ_sending *sending, const occ_statement *member, size_t place,
                           occ_outcome *outcome) {
  if (!occ_link_has_sessions(sending->link)) {
    occ_outcome_set(outcome, OCC_REFUSED, false, OCC_CODE_ILLEGAL_OPERATION,
                    "a transaction needs a replica set, and this server is a standalone; "
                    "a replica set of one node will do");
    return;
  }
  /* Another thread's broken connection makes the driver drop this one's too. */
  uint32_t server = sending->link->server;
  bson_error_t error = {.message = "the server changed during the transaction"};
  if (!occ_link_connect(sending->link, &error) || sending->link->server != server) {
    occ_outcome_set(outcome, OCC_UNAVAILABLE, true, 0, error.message);
    return;
  }
  size_t before = outcome->documents.length;
  sending->transaction = place == 0 ? OCC_STARTS_TRANSACTION : OCC_IN_TRANSACTION;
  occ_send(sending, &member, 1, outcome);
  sending->transaction = OCC_IN_TRANSACTION;
  if (outcome->verdict == OCC_DONE && member->undo) {
    /* The first write holds the document for this transaction, so its key is guard enough. */
    occ_statement undo = *member;
    undo.filter = member->undo_filter;
    undo.change = member->undo;
    occ_send(sending, &(const occ_statement *){&undo}, 1, outcome);
  }
  if (outcome->documents.length == before) {
    occ_bytes_add(&outcome->documents, "\5\0\0\0", OCC_EMPTY_SIZE);
  }
  outcome->count = (int64_t)place;
  outcome->is_firm = false; /* It says nothing about an earlier transaction. */
}

/* No time limit: a commit that runs out of time would leave the transaction open. */
static void finish(const occ_sending *sending, const char *name, bool needs_majority,
                   occ_exchange *exchange) {
  bson_t command = BSON_INITIALIZER;
  BSON_APPEND_INT32(&command, name, 1);
  if (sending->recovery_token->length > 0) {
    occ_append_bytes(&command, "recoveryToken", sending->recovery_token->data, BSON_TYPE_DOCUMENT);
  }
  occ_append_write_concern(sending->link, needs_majority, &command);
  occ_sending last = {sending->link, sending->session, .transaction = OCC_IN_TRANSACTION,
                      .deadline = INFINITY};
  occ_send_command(&last, "admin", &command, exchange);
  bson_destroy(&command);
}

/* A repeat may reach a new primary, and what that says can be rolled back without a majority. */
void occ_transaction_commit(const occ_sending *sending, bool is_repeat, occ_outcome *outcome) {
  occ_exchange exchange;
  finish(sending, "commitTransaction", is_repeat, &exchange);
  occ_classify(sending->link, &exchange, OCC_ENDS_TRANSACTION, outcome, 1);
  bson_destroy(&exchange.reply);
}

bool occ_transaction_abort(const occ_sending *sending) {
  if (!occ_link_has_sessions(sending->link)) {
    return true;
  }
  bool is_told = occ_link_connect(sending->link, &(bson_error_t){0});
  if (is_told) {
    occ_exchange exchange;
    finish(sending, "abortTransaction", false, &exchange);
    is_told =
        exchange.ok || occ_number_field(&exchange.reply, "code") == OCC_CODE_NO_SUCH_TRANSACTION;
    bson_destroy(&exchange.reply);
  }
  return is_told;
}

/* What a member's evidence can show: an insert's that it landed, an update's also that it did not.
 * Evidence that lasts shows both at any later time. */
static int worth(const occ_statement *member) {
  if (!member->evidence.landed || member->action == OCC_DELETE) {
    return 0;
  }
  return member->action == OCC_INSERT ? 1 : 2 + member->evidence.lasts;
}

occ_statement *occ_transaction_summary(occ_statement *const *members, size_t count,
                                       size_t *witness) {
  bool is_idempotent = true;
  *witness = 0;
  for (size_t i = 0; i < count; i++) {
    is_idempotent &= members[i]->is_idempotent;
    *witness = worth(members[i]) > worth(members[*witness]) ? i : *witness;
  }
  const occ_statement *chosen = members[*witness];
  return occ_statement_copy(&(occ_statement){
      .action = OCC_TRANSACTION,
      .db = chosen->db,
      .collection = chosen->collection,
      .field = chosen->field,
      .type = chosen->type,
      .key = chosen->key,
      .by_id = chosen->by_id,
      .freshness = chosen->freshness,
      .evidence = {.landed = chosen->evidence.landed},
      /* A lease's write moves its version on, so no second copy of the rest can land either. */
      .is_idempotent = is_idempotent || (chosen->is_idempotent && chosen->evidence.lasts),
  });
}
