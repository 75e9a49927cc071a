/* Ends the transactions that a dead process has left open. The server would keep their documents
 * locked for over a minute. No user's code runs inside a transaction of this library, so one that
 * stands idle for seconds has lost its owner. If the owner was only frozen, it starts again. */
#ifndef OCC_POOL_ABANDONED_H
#define OCC_POOL_ABANDONED_H

#include "bson/buffer.h"
#include "pool/link.h"

/* Looks once. `idle` holds the transactions that the last look found idle, and receives this
 * look's. It waits on the network. */
void occ_end_abandoned(occ_link *link, occ_bytes *idle);

/* How many of a session's writes the chosen mongos is running. */
int64_t occ_count_running(occ_link *link, const uint8_t id[OCC_UUID_SIZE]);
/* Interrupts what a session is running, and aborts its transaction. The server still remembers
 * what it has written. */
bool occ_kill_session(occ_link *link, const uint8_t id[OCC_UUID_SIZE]);

#endif
