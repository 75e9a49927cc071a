#include "occ/fate/proof.h"

#include "bson/equal.h"
#include "bson/fields.h"
#include "occ/document/receipts.h"
#include "occ/document/state.h"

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

static bool view_path(const bson_t *doc, const char *path, bson_iter_t *found, bson_t *view) {
  bson_iter_t root;
  return bson_iter_init(&root, doc) && bson_iter_find_descendant(&root, path, found) &&
         occ_view(found, view);
}

/* Another program may have stored a number again with another type. */
static bool has_field(const occ_field *entry, const occ_field *wanted) {
  occ_reader reader = occ_open(entry);
  for (occ_field field; occ_read(&reader, &field);) {
    if (strcmp(field.key, wanted->key) == 0) {
      return occ_equal_values(&field, wanted);
    }
  }
  return false;
}

static bool has_fields(const bson_t *entry, const bson_t *sign) {
  occ_field ours = occ_root(bson_get_data(sign), sign->len);
  occ_field theirs = occ_root(bson_get_data(entry), entry->len);
  occ_reader reader = occ_open(&ours);
  for (occ_field wanted; occ_read(&reader, &wanted);) {
    if (!has_field(&theirs, &wanted)) {
      return false;
    }
  }
  return true;
}

static bool shows_sign(const bson_t *record, const char *path, const bson_t *sign) {
  bson_iter_t iter;
  bson_t found;
  bson_t entry;
  if (!view_path(record, path, &iter, &found)) {
    return false;
  }
  if (!BSON_ITER_HOLDS_ARRAY(&iter)) {
    return has_fields(&found, sign);
  }
  for (bson_iter_init(&iter, &found); bson_iter_next(&iter) && occ_view(&iter, &entry);) {
    if (has_fields(&entry, sign)) {
      return true;
    }
  }
  return false;
}

/* Here and below, `stored` is NULL if there is no document. */
static bool shows_any(const bson_t *stored, const uint8_t *signs) {
  bson_t record;
  bson_t list;
  bson_t sign;
  bson_iter_t iter;
  if (!stored || !signs || !occ_view_field(stored, OCC_RECEIPTS_FIELD, &record)) {
    return false;
  }
  for (bson_iter_init(&iter, occ_view_bytes(signs, &list)); bson_iter_next(&iter);) {
    if (occ_view(&iter, &sign) && shows_sign(&record, bson_iter_key(&iter), &sign)) {
      return true;
    }
  }
  return false;
}

/* Whether the document has left the version that the write names. Other values prove nothing, since
 * another program can put them back. */
static bool has_moved_on(const occ_statement *write, const bson_t *stored) {
  occ_rules rules = {.field = write->field, .type = write->type};
  occ_version named;
  occ_version current;
  return occ_names_version(write) && version_in(write, write->filter, &named) &&
         occ_version_of(&rules, stored, &current, NULL) && !occ_version_equal(&named, &current);
}

/* For a document that does not show that the write has landed. No sign rules an insert out: the
 * document in its way may have followed ours, or may be gone when ours arrives. */
static bool is_lost(const occ_statement *write, const bson_t *stored) {
  if (!write->evidence.is_lost_otherwise) {
    return shows_any(stored, write->evidence.lost) && has_moved_on(write, stored);
  }
  return write->action == OCC_INSERT ? stored != NULL : !stored || has_moved_on(write, stored);
}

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

/* Adds the document that the write's reply would have had, where the receipts can supply it. */
static void recover_result(const occ_statement *write, const bson_t *stored, occ_bytes *result) {
  occ_rules rules = {.field = write->field, .type = write->type};
  bson_t view;
  occ_version made;
  bool is_newest = occ_receipts_find(&rules, stored, occ_view_bytes(write->receipt, &view), &made);
  if (write->unstamped && !write->needs_reply) {
    stamp(&rules, occ_view_bytes(write->unstamped, &view), stored, &made, result);
  } else if (is_newest && write->needs_reply && write->returning == OCC_RETURN_AFTER) {
    occ_bytes_add(result, bson_get_data(stored), stored->len);
  }
}

void occ_prove(const occ_statement *write, occ_outcome *outcome) {
  if (outcome->verdict != OCC_DONE) {
    return;
  }
  bson_t view;
  const bson_t *stored =
      outcome->documents.length > 0 ? occ_view_bytes(outcome->documents.data, &view) : NULL;
  occ_outcome proved = {.verdict = OCC_DOUBT, .count = 1};
  if (stored && shows_any(stored, write->evidence.landed)) {
    proved.verdict = OCC_DONE;
    if (write->receipt) {
      recover_result(write, stored, &proved.documents);
    }
  } else if (is_lost(write, stored)) {
    proved.verdict = OCC_MISSED;
  } else {
    proved.is_traceless = !shows_any(stored, write->evidence.lost);
  }
  occ_outcome_move(outcome, &proved);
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
