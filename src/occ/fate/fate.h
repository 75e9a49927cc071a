/* Weighs each outcome against what is known of the request's other copies. A write is "not written"
 * only when no copy of it was applied and none can be. Everything here needs the lock. */
#ifndef OCC_OCC_FATE_H
#define OCC_OCC_FATE_H

#include "occ/fate/request.h"

/* What one trip did for a request. */
typedef struct {
  occ_step step;
  bool was_claimed;
  const occ_ticket *ticket; /* The one that it was sent under, or NULL. */
  uint64_t serial;          /* Different for each trip that was claimed. */
} occ_copy;

typedef enum { OCC_ENDED, OCC_AGAIN_NOW, OCC_AGAIN_LATER } occ_sequel;

/* Whether a copy of it has possibly landed, or still can. */
bool occ_fate_is_unsure(const occ_request *request);

/* Whether a write in doubt may be sent again. */
bool occ_fate_can_repeat(const occ_request *request);

/* Notes that a copy is about to be sent, at `place` in its command. */
void occ_fate_send(occ_request *request, uint64_t serial, occ_ticket *ticket, size_t place);
/* Takes in what came of a trip, and says what follows. It may take the outcome over. */
occ_sequel occ_fate_weigh(occ_request *request, const occ_copy *copy, occ_outcome *outcome);

/* For a ticket that is of no more use. */
void occ_fate_drop_ticket(occ_request *request);

#endif
