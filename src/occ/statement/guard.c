#include "occ/statement/guard.h"

#include "bson/diff.h"
#include "occ/document/log.h"
#include "occ/document/notes.h"
#include "occ/document/receipts.h"

/* A document that is deleted and made again may repeat its versions, but never a lease's id.
 * A dead holder's lease ends at the same version, so the holder is tested too. */
static void require_lease(occ_draft *draft, const bson_t *before) {
  bson_t lease;
  bson_iter_t id;
  if (occ_note_read(before, "lease", &lease) && bson_has_field(&lease, "holder") &&
      bson_iter_init_find(&id, &lease, "id") && BSON_ITER_HOLDS_UTF8(&id)) {
    bson_append_iter(&draft->filter, OCC_RECEIPTS_FIELD ".lease.id", -1, &id);
    BCON_APPEND(&draft->filter, OCC_HOLDER_PATH, "{", "$exists", BCON_BOOL(true), "}");
  } else {
    occ_draft_require_free(draft);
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
  draft->earlier = rules->receipts > 0 ? occ_receipts_newest(before) : NULL;
  draft->statement.is_idempotent = draft->statement.action != OCC_DELETE;
  draft->statement.miss_is_final = true;
  if (rules->guard == OCC_GUARDS_DOCUMENT) {
    require_document(draft, before);
  }
}

/* A command may be a little larger than a document, which is left for mongos and the driver. */
static size_t room_in(const occ_draft *draft) {
  const uint8_t *change = draft->statement.change;
  size_t used = (size_t)draft->filter.len + (change ? occ_load32(change) : draft->change.len);
  return used < OCC_MAX_SIZE ? OCC_MAX_SIZE - used : 0;
}

/* Where not everything fits, large values must not crowd out the small ones after them. */
static size_t reserve_of(size_t room) {
  return room / 8;
}

void occ_guard_changes(occ_draft *draft, const bson_t *before, const bson_t *after,
                       const char *const *ignored, occ_conditions *conditions) {
  size_t room = room_in(draft);
  if (conditions->fields.length > room) {
    conditions->fields.length = 0;
    conditions->room = room;
    conditions->reserve = reserve_of(room);
    occ_diff(before, after, ignored, NULL, NULL, conditions);
  }
  if (occ_conditions_append(conditions, &draft->filter)) {
    note_old_values(draft);
  }
}

/* An expression for a document's fields. Each comes with its hash, which knows no collation. */
static bson_t *exact_fields(const bson_t *document) {
  // clang-format off
  return BCON_NEW("$map", "{",
    "input", BCON_DOCUMENT(document),
    "in", "[", "{", "$toHashedIndexKey", "$$this", "}", "$$this", "]",
  "}");
  // clang-format on
}

static void append_has_fields(const bson_t *fields, bson_t *tests) {
  bson_t *parts[] = {
      BCON_NEW("$objectToArray", "{", "$literal", BCON_DOCUMENT(fields), "}"),
      BCON_NEW("$objectToArray", "$$ROOT"),
  };
  bson_t *read = exact_fields(parts[0]);
  bson_t *stored = exact_fields(parts[1]);
  BCON_APPEND(tests, "1", "{", "$setIsSubset", "[", BCON_DOCUMENT(read), BCON_DOCUMENT(stored), "]",
              "}");
  bson_destroy(stored);
  bson_destroy(read);
  bson_destroy(parts[1]);
  bson_destroy(parts[0]);
}

/* Fields that have been added, and names that are no paths, take an expression. The library's own
 * fields are counted whether they are there or not. */
static void require_rest(occ_draft *draft, const char *const *ignored, size_t count,
                         const bson_t *rest) {
  bson_t own = BSON_INITIALIZER;
  for (; *ignored; ignored++, count++) {
    BSON_APPEND_NULL(&own, *ignored);
  }
  // clang-format off
  bson_t *tests = BCON_NEW("0", "{", "$lte", "[",
    "{", "$size", "{", "$objectToArray", "{",
      "$mergeObjects", "[", "$$ROOT", "{", "$literal", BCON_DOCUMENT(&own), "}", "]",
    "}", "}", "}",
    BCON_INT32((int32_t)count),
  "]", "}");
  // clang-format on
  if (!bson_empty(rest)) {
    append_has_fields(rest, tests);
  }
  BCON_APPEND(&draft->filter, "$expr", "{", "$and", BCON_ARRAY(tests), "}");
  note_old_values(draft);
  bson_destroy(tests);
  bson_destroy(&own);
}

/* Not the whole document at once, since turns and `once` change its hidden field at any time. */
void occ_guard_everything(occ_draft *draft, const bson_t *before) {
  enum { MOST_OVERHEAD = 64 * 1024 }; /* Of a thousand conditions. */
  if (draft->rules->guard != OCC_GUARDS_CHANGES) {
    return;
  }
  const char *const ignored[] = {"_id", draft->rules->field, OCC_RECEIPTS_FIELD, NULL};
  size_t room = room_in(draft);
  occ_conditions conditions = {
      .room = room, .reserve = before->len + MOST_OVERHEAD > room ? reserve_of(room) : 0};
  bson_t rest = BSON_INITIALIZER;
  size_t count = occ_field_conditions(before, ignored, &conditions, &rest);
  occ_conditions_append(&conditions, &draft->filter);
  require_rest(draft, ignored, count, &rest);
  bson_free(conditions.fields.data);
  bson_destroy(&rest);
}
