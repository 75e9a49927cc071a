/* A server's cursor that outlives a trip. Any thread fetches its next batch, from the server and in
 * the session that opened it. */
#ifndef OCC_OCC_CURSOR_H
#define OCC_OCC_CURSOR_H

#include "occ/send/outcome.h"
#include "occ/statement/statement.h"
#include "pool/link.h"
#include "pool/pool.h"

typedef struct occ_cursor occ_cursor;

/* With a `batch_size` of 0, the size of the documents decides. */
occ_cursor *occ_cursor_new(int32_t batch_size);
occ_cursor *occ_cursor_retain(occ_cursor *cursor);
void occ_cursor_release(occ_cursor *cursor);

/* Opens it with the statement's command or, if that has none, gets more. The outcome's count is 1
 * while the server has more. One thread at a time may call this, without the lock. */
void occ_cursor_fetch(occ_cursor *cursor, occ_link *link, const occ_statement *statement,
                      occ_outcome *outcome);

/* Kills the server's cursor in the background, even if its first batch is still on its way. `pool`
 * is NULL if it has been closed. */
void occ_cursor_close(occ_cursor *cursor, occ_pool *pool);

#endif
