/* What one reply proves about the statements of its command. Every promise about faults rests on
 * this, and on fate.c, which weighs the replies to several copies of a write. */
#ifndef OCC_OCC_CLASSIFY_H
#define OCC_OCC_CLASSIFY_H

#include "occ/send/outcome.h"
#include "occ/statement/statement.h"
#include "pool/link.h"

typedef enum {
  OCC_READS,
  OCC_COMMANDS,        /* A caller's command, which may write. */
  OCC_WRITES,          /* Statements, each of which has its own entry in the reply if it fails. */
  OCC_WRITES_IN_ORDER, /* The same, but the first that fails is the last to run. */
  OCC_WRITES_AND_RETURNS, /* findAndModify, whose statement fails as the whole command does. */
  OCC_WRITES_MANY,        /* One statement for every match, which can fail after some of them. */
  OCC_STAGES,             /* One statement inside a transaction, where nothing is written yet. */
  OCC_ENDS_TRANSACTION,
} occ_activity;

/* Gives each of `count` statements its outcome, with no documents. */
void occ_classify(occ_link *link, const occ_exchange *exchange, occ_activity activity,
                  occ_outcome *outcomes, size_t count);

/* The same for bulkWrite, with the entries of its cursor. `is_whole` says that none is missing. */
void occ_classify_bulk(occ_link *link, const occ_exchange *exchange, const occ_bytes *entries,
                       bool is_whole, occ_outcome *outcomes, size_t count);
/* The same for an inquiry about a ticket, where `outcome` stands for the whole command. It is done
 * only if every statement ran, and the write concern was met. */
void occ_classify_inquiry(occ_link *link, const occ_exchange *exchange, occ_outcome *outcome);

/* The same for a command of the library's own. A caller's command succeeds even if a statement
 * is refused, but this one fails. Its count is that of all its statements' matches. */
void occ_classify_own_command(occ_link *link, const occ_exchange *exchange, occ_outcome *outcome);

/* Gives its meaning to a refusal that the statement has provoked on purpose. */
void occ_classify_provoked(const occ_statement *statement, occ_outcome *outcome);

/* The name of the index in the text of a duplicate key's error, or NULL. The server gives it in no
 * other way. The name stays in `message`, and has `length` bytes. */
const char *occ_duplicate_index(const char *message, size_t *length);

/* For a failure before anything was sent. */
void occ_classify_unsent(const occ_link *link, const bson_error_t *error, occ_outcome *outcome);

#endif
