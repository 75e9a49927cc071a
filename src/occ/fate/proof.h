/* What a stored document proves about a write whose reply was lost.
 *
 * A statement lists signs under _occ that it has landed, and others that it never will once its
 * version has gone:
 * - With receipts, it has landed if its token is there. It never will if a rival's receipt names
 *   its version, or the receipt before its own is still there.
 * - A lease's save has landed if the note, or its entry in `earlier`, has the write's number.
 * - An acquire has landed if the note is this lease's.
 * Other writers push receipts out, but not a note. So a lease's write is looked for after 1 s of
 * silence, and decides a transaction that has one. If it misses while its version is still there,
 * call/open_write.lua stores a new version, so that the note can decide. */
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
