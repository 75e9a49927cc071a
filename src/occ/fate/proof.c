#include "occ/fate/proof.h"

#include "bson/fields.h"
#include "occ/document/receipts.h"
#include "occ/document/state.h"

/* Only the server knows the timestamp that a write got. The one that the receipts suggest may be
 * that of a later writer who keeps none, and a table must never hold a version it has not seen. */
static void stamp(const occ_rules *rules, const bson_t *unstamped, const bson_t *stored,
                  const occ_version *suggested, occ_bytes *result) {
  occ_version current;
  if (bson_has_field(unstamped, "_id") && occ_version_of(rules, stored, &current, NULL) &&
      occ_version_equal(&current, suggested) &&
      !occ_state_has_same_values(rules, unstamped, stored)) {
    return;
  }
  bson_t version = BSON_INITIALIZER;
  bson_t stamped = BSON_INITIALIZER;
  occ_version_append(&version, rules->field, suggested);
  occ_put_fields(unstamped, &version, &stamped);
  occ_bytes_add(result, bson_get_data(&stamped), stamped.len);
  bson_destroy(&stamped);
  bson_destroy(&version);
}

/* A rival's receipt rules out a write whose guard names one document at one version. The document
 * in an insert's way may have followed ours, or be gone when ours arrives. */
static bool can_disprove(const occ_statement *write) {
  return write->action != OCC_INSERT && write->by_id;
}

void occ_prove(const occ_statement *write, occ_outcome *outcome) {
  if (outcome->verdict != OCC_DONE) {
    return;
  }
  occ_rules rules = {.field = write->field, .type = write->type};
  bson_t stored;
  bson_t view;
  occ_version made;
  occ_outcome proved = {.verdict = OCC_DOUBT, .count = 1};
  occ_proof proof = OCC_UNPROVEN;
  if (outcome->documents.length > 0) {
    proof = occ_receipts_prove(&rules, occ_view_bytes(outcome->documents.data, &stored),
                               occ_view_bytes(write->receipt, &view), write->earlier, &made);
  }
  if (proof == OCC_LANDED || proof == OCC_LANDED_LAST) {
    proved.verdict = OCC_DONE;
    if (write->unstamped && !write->needs_reply) {
      stamp(&rules, occ_view_bytes(write->unstamped, &view), &stored, &made, &proved.documents);
    } else if (proof == OCC_LANDED_LAST && write->needs_reply &&
               write->returning == OCC_RETURN_AFTER) {
      occ_bytes_add(&proved.documents, bson_get_data(&stored), stored.len);
    }
  } else if (proof == OCC_LOST && can_disprove(write)) {
    proved.verdict = OCC_MISSED;
  }
  occ_outcome_move(outcome, &proved);
}

static bool version_in(const occ_statement *write, const uint8_t *document, occ_version *version) {
  occ_rules rules = {.field = write->field, .type = write->type};
  bson_t view;
  return bson_has_field(occ_view_bytes(document, &view), write->field) &&
         occ_version_of(&rules, &view, version, NULL);
}

bool occ_names_version(const occ_statement *write) {
  occ_version named;
  return write->by_id && write->action != OCC_INSERT && version_in(write, write->filter, &named);
}

/* A version that is lower than the named one may yet reach it, and so may a missing document. */
void occ_prove_outdated(const occ_statement *write, occ_outcome *outcome) {
  occ_version named;
  occ_version stored;
  if (outcome->verdict != OCC_DONE || outcome->documents.length == 0 ||
      !version_in(write, write->filter, &named) ||
      !version_in(write, outcome->documents.data, &stored) || stored.stored_as == BSON_TYPE_NULL) {
    return;
  }
  bool has_no_order = named.stored_as == BSON_TYPE_NULL || write->type == OCC_UUID;
  if (has_no_order ? !occ_version_equal(&named, &stored) : stored.number > named.number) {
    outcome->verdict = OCC_MISSED;
  }
}
