/* The fields that many commands have in common: time limit, write concern and session. */
#ifndef OCC_OCC_SEND_COMMAND_H
#define OCC_OCC_SEND_COMMAND_H

#include "pool/link.h"

typedef enum {
  OCC_NO_TRANSACTION,
  OCC_STARTS_TRANSACTION,
  OCC_IN_TRANSACTION
} occ_transaction_part;

typedef struct {
  occ_link *link;
  occ_session session;   /* With the number 0, the server does not remember the write. */
  const int32_t *places; /* For a repeat: the stmtIds of the first command. */
  occ_transaction_part transaction;
  double deadline;           /* The server drops the write then. */
  occ_bytes *recovery_token; /* Receives what another mongos needs to finish the transaction. */
} occ_sending;

/* Adds maxTimeMS, so that the server drops work that nobody waits for. */
void occ_append_time_limit(bson_t *command, double deadline);

/* Adds the URI's write concern, or w=majority if `needs_majority`. */
void occ_append_write_concern(const occ_link *link, bool needs_majority, bson_t *command);
/* For a repeat, adds stmtIds: each statement's position in the command that first had it. */
void occ_append_places(const occ_sending *sending, size_t count, bson_t *command);

/* Adds the session's fields, and a write concern if the command has none, and sends it. */
void occ_send_command(const occ_sending *sending, const char *db, bson_t *command,
                      occ_exchange *exchange);

#endif
