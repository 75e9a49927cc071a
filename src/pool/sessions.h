/* The sessions that the library names itself. The server keeps one for half an hour unless it is
 * ended, so they are used again, and ended with their pool. Everything here needs the lock. */
#ifndef OCC_POOL_SESSIONS_H
#define OCC_POOL_SESSIONS_H

#include "bson/buffer.h"
#include "bson/uuid.h"
#include "pool/list.h"

/* A session for numbered writes, for as long as none of them has been in doubt. After that the
 * server must remember it, both to answer a repeat and to refuse a late copy. */
typedef struct {
  occ_node node; /* Alone unless the session may be ended. */
  uint8_t id[OCC_UUID_SIZE];
} occ_clean_session;

void occ_sessions_begin(occ_clean_session *session, const uint8_t id[OCC_UUID_SIZE]);
/* Whichever link of the process began this session, it will not be ended. */
void occ_sessions_keep(const uint8_t id[OCC_UUID_SIZE]);
/* Moves the session to the spares, unless occ_sessions_keep has named it. */
void occ_sessions_retire(occ_clean_session *session, occ_bytes *spares);

/* `spares` holds ids end to end: those of a pool's sessions that nothing uses or will ask about. */
void occ_sessions_take(occ_bytes *spares, uint8_t id[OCC_UUID_SIZE]);
void occ_sessions_return(occ_bytes *spares, const uint8_t id[OCC_UUID_SIZE]);

#endif
