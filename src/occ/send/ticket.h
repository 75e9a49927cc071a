/* The session and number that a command was sent under. A replica set remembers which of that
 * command's statements it has applied, so one that is sent again under the same ticket gets its
 * first result, and is never applied twice. */
#ifndef OCC_OCC_TICKET_H
#define OCC_OCC_TICKET_H

#include "bson/buffer.h"
#include "pool/link.h"

typedef struct {
  occ_session session;
  uint64_t user;            /* A session belongs to the user who began it. */
  double issued;            /* By the monotonic clock. */
  int64_t issued_on_wall;   /* In Unix microseconds. */
  double patience;          /* The seconds from then until its callers' first deadline. */
  occ_bytes recovery_token; /* What another mongos needs to finish a transaction. */

  atomic_int references;
  atomic_int holders; /* The requests that may yet ask about it. */
} occ_ticket;

/* With one reference. */
occ_ticket *occ_ticket_new(occ_link *link);
occ_ticket *occ_ticket_retain(occ_ticket *ticket);
void occ_ticket_release(occ_ticket *ticket);

/* Whether the server is sure to recognise a repeat that this driver sends under it. */
bool occ_ticket_is_valid(const occ_ticket *ticket, const occ_driver *driver);

#endif
