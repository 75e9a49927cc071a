/* Sends statements in one server transaction. */
#ifndef OCC_OCC_TRANSACTION_H
#define OCC_OCC_TRANSACTION_H

#include "occ/send/send.h"

/* Sends one member, the first if `place` is 0. Nothing is written until the commit. If it is done,
 * the outcome gains a document: the one that it returned, or an empty one. */
void occ_transaction_stage(occ_sending *sending, const occ_statement *member, size_t place,
                           occ_outcome *outcome);

/* Repeating a commit is safe: the server answers with what became of the first. */
void occ_transaction_commit(const occ_sending *sending, bool is_repeat, occ_outcome *outcome);
/* False if the server could not be told. */
bool occ_transaction_abort(const occ_sending *sending);

/* Makes the statement that represents a transaction. All members land or none, so one member's
 * receipt is proof for all; `witness` receives that member's index. */
occ_statement *occ_transaction_summary(occ_statement *const *members, size_t count,
                                       size_t *witness);

#endif
