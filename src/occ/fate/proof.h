/* What a document's receipts and version prove about a write whose reply was lost. */
#ifndef OCC_OCC_PROOF_H
#define OCC_OCC_PROOF_H

#include "occ/send/outcome.h"
#include "occ/statement/statement.h"

/* Turns the outcome of reading the write's document into the write's own: done, missed or still in
 * doubt. A read that failed stays as it is. */
void occ_prove(const occ_statement *write, occ_outcome *outcome);

/* Whether the write is for one `_id` at one version. */
bool occ_names_version(const occ_statement *write);
/* For such a write, the outcome of reading its document becomes a miss if that version has gone for
 * good. */
void occ_prove_outdated(const occ_statement *write, occ_outcome *outcome);

#endif
