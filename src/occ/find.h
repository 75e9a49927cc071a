/* Sends the commands that read. */
#ifndef OCC_OCC_FIND_H
#define OCC_OCC_FIND_H

#include "occ/outcome.h"
#include "occ/statement.h"
#include "pool/link.h"

typedef struct {
  occ_link *link;
  const char *db;
  occ_freshness freshness;
  double deadline; /* The server stops working then. */
  bool is_capped;  /* The result may not pass what one call returns. */
} occ_reading;

/* Runs a command that returns a cursor, and reads that to its end. It adds to `command`. */
void occ_find_all(const occ_reading *reading, bson_t *command, occ_outcome *outcome);

/* Runs a caller's own command, whose reply is the outcome's document. */
void occ_run_command(occ_link *link, const occ_statement *statement, double deadline,
                     occ_outcome *outcome);

/* Adds maxTimeMS, so that the server drops work that nobody waits for. */
void occ_append_time_limit(bson_t *command, double deadline);

#endif
