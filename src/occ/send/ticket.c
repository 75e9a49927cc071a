#include "occ/send/ticket.h"

#include "pool/platform.h"

/* The server forgets a session after 30 idle minutes, and would then apply a repeat again. */
#define LIFETIME (20 * 60.0)

occ_ticket *occ_ticket_new(occ_link *link) {
  occ_ticket *ticket = bson_malloc0(sizeof *ticket);
  ticket->session = occ_link_number(link);
  ticket->user = link->driver->user;
  ticket->issued = occ_now();
  ticket->issued_on_wall = occ_unix_microseconds();
  ticket->references = 1;
  return ticket;
}

occ_ticket *occ_ticket_retain(occ_ticket *ticket) {
  if (ticket) {
    ticket->references++;
  }
  return ticket;
}

void occ_ticket_release(occ_ticket *ticket) {
  if (ticket && --ticket->references == 0) {
    bson_free(ticket->recovery_token.data);
    bson_free(ticket);
  }
}

/* Both clocks are asked: the monotonic one stops while the machine sleeps, and the wall clock can
 * be set back. */
bool occ_ticket_is_valid(const occ_ticket *ticket, const occ_driver *driver) {
  return ticket->user == driver->user && occ_now() - ticket->issued < LIFETIME &&
         (double)(occ_unix_microseconds() - ticket->issued_on_wall) < LIFETIME * 1e6;
}
