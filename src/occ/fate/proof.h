/* What a stored document proves about a write whose reply was lost. */
#ifndef OCC_OCC_PROOF_H
#define OCC_OCC_PROOF_H

#include "occ/send/outcome.h"
#include "occ/statement/statement.h"

/* Takes the outcome of reading the write's document, and compares that with the write's evidence.
 * The outcome becomes done, missed or in doubt. A read that failed stays as it is. */
void occ_prove(const occ_statement *write, occ_outcome *outcome);

/* Whether the write is for one `_id` at one version. */
bool occ_names_version(const occ_statement *write);
/* For such a write, the outcome of reading its document becomes a miss if that version has gone for
 * good. */
void occ_prove_outdated(const occ_statement *write, occ_outcome *outcome);

#endif
