#include "occ/send/outcome.h"

void occ_outcome_set(occ_outcome *outcome, occ_verdict verdict, bool transient, int32_t code,
                     const char *message) {
  char *former = outcome->message;
  *outcome = (occ_outcome){.verdict = verdict,
                           .transient = transient,
                           .code = code,
                           .message = bson_strdup(message),
                           .documents = outcome->documents};
  bson_free(former);
}

void occ_outcome_move(occ_outcome *to, occ_outcome *from) {
  occ_outcome_destroy(to);
  *to = *from;
  *from = (occ_outcome){0};
}

void occ_outcome_destroy(occ_outcome *outcome) {
  bson_free(outcome->message);
  bson_free(outcome->documents.data);
  *outcome = (occ_outcome){0};
}
