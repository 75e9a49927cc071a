/* A standalone shows a write before its journal has it. A crash then undoes the write, and the next
 * one repeats its version. So what was read there is handed out only after a flush. */
#ifndef OCC_OCC_JOURNAL_H
#define OCC_OCC_JOURNAL_H

#include "occ/send/outcome.h"
#include "occ/statement/statement.h"
#include "pool/link.h"

/* Flushes after a read of the collection. If that fails, so does the outcome, which may be tried
 * again. A user who may not write cannot flush, and keeps the outcome. */
void occ_journal_flush(occ_link *link, const char *db, const char *collection, double deadline,
                       occ_outcome *outcome);

/* The same for reads by key, with one flush for all. It needs none if each found a document that is
 * known to be in the journal. */
void occ_journal_flush_keys(occ_link *link, const occ_statement *const *statements, size_t count,
                            double deadline, occ_outcome *outcomes);

/* Remembers what these writes have put in the journal. */
void occ_journal_note_writes(const occ_link *link, const occ_statement *const *statements,
                             size_t count, const occ_outcome *outcomes);

#endif
