/* The states of a request, and the steps that it can take. */
#include <stdio.h>
#include <stdlib.h>

#include "occ/fate/request.h"

/* A poll cannot write. It counts as a copy because its answer holds only while no other is sent. */
const occ_step_traits OCC_STEPS[] = {
    [OCC_SEND] = {.is_copy = true},
    [OCC_REPLAY] = {.is_copy = true, .needs_ticket = true},
    [OCC_POLL] = {.is_copy = true, .needs_ticket = true},
    [OCC_CHECK] = {.reads_by_key = true},
    [OCC_CANCEL] = {.needs_ticket = true},
    [OCC_RESEND] = {.is_copy = true},
    [OCC_LOOK] = {.reads_by_key = true},
};

#define TO(state) (1U << OCC_##state)

/* A spec compares this with the table in docs/architecture.md. */
static const unsigned NEXT_STATES[] = {
    [OCC_QUEUED] = TO(SENT) | TO(IN_DOUBT) | TO(CONCLUDED),
    [OCC_SENT] =
        TO(QUEUED) | TO(IN_DOUBT) | TO(POLLING) | TO(CHECKING) | TO(CANCELLING) | TO(CONCLUDED),
    [OCC_IN_DOUBT] = TO(QUEUED) | TO(POLLING) | TO(CHECKING) | TO(CANCELLING) | TO(CONCLUDED),
    [OCC_POLLING] = TO(QUEUED) | TO(IN_DOUBT) | TO(CONCLUDED),
    [OCC_CHECKING] = TO(IN_DOUBT) | TO(CANCELLING) | TO(CONCLUDED),
    [OCC_CANCELLING] = TO(IN_DOUBT) | TO(CONCLUDED),
    [OCC_CONCLUDED] = 0,
};

void occ_request_enter(occ_request *request, occ_request_state state) {
  occ_request_state former = request->state;
  if (state == former || NEXT_STATES[former] & (1U << state)) {
    request->state = state;
    return;
  }
#ifdef OCC_SANITIZED
  (void)fprintf(stderr, "mongo_occ: a write cannot go from state %d to %d\n", former, state);
  abort();
#endif
  if (former != OCC_CONCLUDED) { /* Otherwise its caller may be reading the outcome. */
    occ_outcome_set(&request->outcome, OCC_DOUBT, false, 0,
                    "the library lost track of it; please report this as a bug");
    request->state = OCC_CONCLUDED;
  }
}
