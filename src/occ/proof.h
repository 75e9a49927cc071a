/* What a document's receipts prove about a write whose reply was lost. */
#ifndef OCC_OCC_PROOF_H
#define OCC_OCC_PROOF_H

#include "occ/outcome.h"
#include "occ/statement.h"

/* Turns the outcome of reading the write's document into the write's own: done, missed or still in
 * doubt. A read that failed stays as it is. */
void occ_prove(const occ_statement *write, occ_outcome *outcome);

#endif
