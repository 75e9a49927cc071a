/* Learns whether statements have landed, by sending stand-ins under the same ticket and the same
 * places (MongoDB's stmtIds). The server runs each place only once, and says which ones it has run
 * before. An outcome is done if its statement has landed, and a miss if it has not. */
#ifndef OCC_OCC_INQUIRY_H
#define OCC_OCC_INQUIRY_H

#include "occ/send/send.h"

#define OCC_CANCELLED_COLLECTION "occ_cancelled"

/* It waits for no lock and writes nothing. A statement that has not landed can still do so. */
void occ_poll(const occ_sending *sending, const occ_statement *const *statements, size_t count,
              occ_outcome *outcomes);

/* Writes a placeholder in each place that has not run, so that its statement can never land, even
 * after an election. It is refused through mongos, which would send that write to any shard. */
void occ_cancel(const occ_sending *sending, const char *db, size_t count, occ_outcome *outcomes);

#endif
