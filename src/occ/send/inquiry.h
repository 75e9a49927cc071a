/* Learns what became of statements by sending others in their places under their ticket. The server
 * runs a place only once, and says which places it has run before.
 *
 * An outcome is done if its statement has landed, and a miss if it has not. */
#ifndef OCC_OCC_INQUIRY_H
#define OCC_OCC_INQUIRY_H

#include "occ/send/send.h"

#define OCC_CANCELLED_COLLECTION "occ_cancelled"

/* It waits for no lock and writes nothing, so a statement that has not landed still can. */
void occ_poll(const occ_sending *sending, const occ_statement *const *statements, size_t count,
              occ_outcome *outcomes);

/* It fills each free place with a real write, which outlasts an election. A statement that has not
 * landed then never can. It is refused through mongos, which would send that write to any shard. */
void occ_cancel(const occ_sending *sending, const char *db, size_t count, occ_outcome *outcomes);

#endif
