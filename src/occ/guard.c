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

/* An expression for a document's fields but the named ones, as a set of pairs. */
static bson_t *fields_except(const bson_t *document, const bson_t *named) {
  // clang-format off
  return BCON_NEW("$filter", "{",
    "input", BCON_DOCUMENT(document),
    "cond", "{", "$not", "[",
      "{", "$in", "[", "$$this.k", "{", "$literal", BCON_ARRAY(named), "}", "]", "}",
    "]", "}",
  "}");
  // clang-format on
}

/* Names that are no paths, and fields that have been added, take an expression. It follows the
 * collation, so both sides lose the same names. */
static void require_rest(occ_draft *draft, const bson_t *named, const bson_t *rest) {
  if (2 * (size_t)named->len + rest->len > room_in(draft)) {
    return;
  }
  bson_t *parts[] = {
      BCON_NEW("$objectToArray", "$$ROOT"),
      BCON_NEW("$objectToArray", "{", "$literal", BCON_DOCUMENT(rest), "}"),
  };
  bson_t *stored = fields_except(parts[0], named);
  bson_t *read = fields_except(parts[1], named);
  BCON_APPEND(&draft->filter, "$expr", "{", "$setEquals", "[", BCON_DOCUMENT(stored),
              BCON_DOCUMENT(read), "]", "}");
  note_old_values(draft);
  bson_destroy(read);
  bson_destroy(stored);
  bson_destroy(parts[1]);
  bson_destroy(parts[0]);
}

/* Not the whole document at once, since turns and `once` change its hidden field at any time. */
void occ_guard_everything(occ_draft *draft, const bson_t *before, const bson_t *after) {
  if (!needs_old_values(draft, before, after)) {
    return;
  }
  const char *const ignored[] = {"_id", draft->rules->field, OCC_RECEIPTS_FIELD, NULL};
  occ_conditions conditions = {.room = room_in(draft)};
  bson_t named = BSON_INITIALIZER;
  bson_t rest = BSON_INITIALIZER;
  occ_field_conditions(before, ignored, &conditions, &named, &rest);
  require(draft, &conditions);
  require_rest(draft, &named, &rest);
  bson_destroy(&rest);
  bson_destroy(&named);
}
