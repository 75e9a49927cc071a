/* Sends the commands that read. */
#ifndef OCC_OCC_FIND_H
#define OCC_OCC_FIND_H

#include "occ/send/outcome.h"
#include "occ/statement/statement.h"
#include "pool/job.h"
#include "pool/link.h"

/* Tells an operator whose these commands are, since no call of the program sends them. */
#define OCC_FEED_COMMENT "mongo_occ: feed"

typedef struct {
  occ_link *link;
  const char *db;
  occ_freshness freshness;
  double deadline; /* The server stops working then. */
  /* The job of a caller's query, or NULL. Its result is capped, and fetched only while it lasts. */
  const occ_job *query;
  bool is_for_feed; /* Nobody gets what it finds, so that need not be in the journal. */
} occ_reading;

typedef struct {
  int64_t id;             /* The cursor's; 0 once the server has no more. */
  const char *collection; /* It borrows from the reply. */
  size_t count;
} occ_batch;

/* Adds a reply's documents to `documents`. False if it has no cursor. */
bool occ_take_batch(const bson_t *reply, occ_batch *batch, occ_bytes *documents);

/* Runs a command and reads its cursor to the end; a reply with no cursor is itself the one
 * document. It adds to `command`. */
void occ_find_all(const occ_reading *reading, bson_t *command, occ_outcome *outcome);

/* Runs a caller's own command, whose reply is the outcome's document. */
void occ_run_command(occ_link *link, const occ_statement *statement, double deadline,
                     occ_outcome *outcome);

#endif
