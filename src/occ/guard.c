#include "occ/guard.h"

#include "bson/diff.h"
#include "occ/notes.h"
#include "occ/receipts.h"

/* A document that is deleted and made again may repeat its versions, but never a lease's id. */
static void require_lease(occ_draft *draft, const bson_t *before) {
  bson_t lease;
  bson_iter_t id;
  if (occ_note_read(before, "lease", &lease) && bson_has_field(&lease, "holder") &&
      bson_iter_init_find(&id, &lease, "id") && BSON_ITER_HOLDS_UTF8(&id)) {
    bson_append_iter(&draft->filter, OCC_RECEIPTS_FIELD ".lease.id", -1, &id);
  }
}

/* A version never returns, but another program can put a value back. A copy of the write that is
 * still on its way would then match, although an earlier one missed. */
static void note_old_values(occ_draft *draft) {
  draft->statement.miss_is_final = false;
}

/* Unlike $expr, this works in a batch's upsert, and ignores both the collation and the order of
 * fields, which the server chooses for those that an update adds. */
static void require_document(occ_draft *draft, const bson_t *before) {
  BCON_APPEND(&draft->filter, "$jsonSchema", "{", "enum", "[", BCON_DOCUMENT(before), "]", "}");
  note_old_values(draft);
}

void occ_guard_state(occ_draft *draft, const bson_t *before) {
  const occ_rules *rules = draft->rules;
  occ_version version;
  occ_version_of(rules, before, &version, NULL);
  occ_version_append(&draft->filter, rules->field, &version);
  require_lease(draft, before);
  draft->statement.earlier = rules->receipts > 0 ? occ_receipts_newest(before) : NULL;
  draft->statement.is_idempotent = draft->statement.action != OCC_DELETE;
  draft->statement.miss_is_final = true;
  if (rules->guard == OCC_GUARDS_DOCUMENT) {
    require_document(draft, before);
  }
}

/* A lease's own write, which always changes its note, has none: a conflict could jam the lease. */
static bool needs_old_values(const occ_draft *draft, const bson_t *before, const bson_t *after) {
  bson_t earlier;
  bson_t later;
  bool is_of_lease = after && occ_note_read(after, "lease", &later) &&
                     !(occ_note_read(before, "lease", &earlier) && bson_equal(&earlier, &later));
  return draft->rules->guard == OCC_GUARDS_CHANGES && !is_of_lease;
}

/* A command may be a little larger than a document, which is left for mongos and the driver. */
static size_t room_in(const occ_draft *draft) {
  const uint8_t *change = draft->statement.change;
  size_t used = (size_t)draft->filter.len + (change ? occ_load32(change) : draft->change.len);
  return used < OCC_MAX_SIZE ? OCC_MAX_SIZE - used : 0;
}

static void require(occ_draft *draft, occ_conditions *conditions) {
  if (occ_conditions_end(conditions, &draft->filter)) {
    note_old_values(draft);
  }
}

void occ_guard_changes(occ_draft *draft, const bson_t *before, const bson_t *after,
                       const char *const *ignored) {
  if (needs_old_values(draft, before, after)) {
    occ_conditions conditions = {.room = room_in(draft)};
    occ_diff_conditions(before, after, ignored, &conditions);
    require(draft, &conditions);
  }
}

void occ_guard_everything(occ_draft *draft, const bson_t *before, const bson_t *after) {
  if (!needs_old_values(draft, before, after)) {
    return;
  }
  if (before->len <= room_in(draft)) {
    require_document(draft, before);
    return;
  }
  const char *const ignored[] = {"_id", draft->rules->field, OCC_RECEIPTS_FIELD, NULL};
  occ_conditions conditions = {.room = room_in(draft)};
  occ_field_conditions(before, ignored, &conditions);
  require(draft, &conditions);
}
