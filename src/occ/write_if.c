/* Guarded writes that start from a key and a version alone. */
#include "bson/fields.h"
#include "occ/draft.h"
#include "occ/key.h"
#include "occ/receipts.h"
#include "occ/state.h"

static bool check_path(const occ_rules *rules, const char *path, bson_error_t *error) {
  return !occ_rules_own_path(rules, path) ||
         OCC_INVALID(error, "the field \"%s\" belongs to the library; leave it out of the update",
                     path);
}

static bool check_operator(const occ_rules *rules, const bson_iter_t *entry, bson_error_t *error) {
  const char *name = bson_iter_key(entry);
  bson_iter_t path;
  if (name[0] != '$') {
    return OCC_INVALID(error, "\"%s\" is not an update operator; use $set, or replace_if", name);
  }
  if (!BSON_ITER_HOLDS_DOCUMENT(entry) || !bson_iter_recurse(entry, &path)) {
    return OCC_INVALID(error, "%s takes a table of fields", name);
  }
  while (bson_iter_next(&path)) {
    bool renames = strcmp(name, "$rename") == 0 && BSON_ITER_HOLDS_UTF8(&path);
    if (!check_path(rules, bson_iter_key(&path), error) ||
        (renames && !check_path(rules, bson_iter_utf8(&path, NULL), error))) {
      return false;
    }
  }
  return true;
}

static bool check_update(const occ_rules *rules, const bson_t *update, bson_error_t *error) {
  bson_iter_t entry;
  for (bson_iter_init(&entry, update); bson_iter_next(&entry);) {
    if (!check_operator(rules, &entry, error)) {
      return false;
    }
  }
  return !bson_empty(update) ||
         OCC_INVALID(error, "the update is empty; give an operator such as $set");
}

static void begin(occ_draft *draft, const occ_rules *rules, const occ_target *target,
                  occ_action action) {
  occ_draft_begin(draft, rules, action, target->key);
  /* Another key may have passed to another document. */
  draft->statement.is_idempotent = draft->statement.by_id && action != OCC_DELETE;
  occ_key_filter(target->key, &draft->filter);
  occ_version_append(&draft->filter, rules->field, &target->version);
  occ_draft_receipt(draft, &target->version);
}

/* The caller's number does not say how the counter is stored, so the server adds the one. */
static bool server_counts(const occ_rules *rules, const occ_target *target) {
  return rules->type == OCC_COUNTER && target->version.stored_as != BSON_TYPE_NULL;
}

bool occ_write_update_if(const occ_rules *rules, const occ_target *target, const bson_t *update,
                         occ_returning returning, occ_write *write, bson_error_t *error) {
  occ_version next;
  if (!check_update(rules, update, error) ||
      !occ_version_next(rules, &target->version, &next, error)) {
    return false;
  }
  occ_draft draft;
  begin(&draft, rules, target, OCC_UPDATE);
  if (server_counts(rules, target)) {
    BSON_APPEND_INT32(&draft.inc, rules->field, 1);
  }
  occ_draft_operators(&draft, update, &next);
  draft.statement.needs_reply = returning != OCC_RETURN_NOTHING;
  bool needs_timestamp = rules->type == OCC_TIMESTAMP && returning == OCC_RETURN_NOTHING;
  draft.statement.returning = needs_timestamp ? OCC_RETURN_AFTER : returning;
  occ_version_append(write->result, rules->field, &next);
  write->statement = occ_draft_end(&draft, write->result);
  return true;
}

/* The expression for the stored receipts, with this write's added if it has one. */
static void append_receipts(const occ_draft *draft, bson_t *owned) {
  if (!draft->statement.receipt) {
    BSON_APPEND_UTF8(owned, OCC_RECEIPTS_FIELD, "$" OCC_RECEIPTS_FIELD);
    return;
  }
  // clang-format off
  BCON_APPEND(owned, OCC_RECEIPTS_FIELD, "{", "$mergeObjects", "[",
    "$" OCC_RECEIPTS_FIELD,
    "{", OCC_COMMITS, "{", "$slice", "[",
      "{", "$concatArrays", "[",
        "{", "$ifNull", "[", "$" OCC_RECEIPTS_FIELD "." OCC_COMMITS, "[", "]", "]", "}",
        "[", BCON_DOCUMENT(&draft->receipt), "]",
      "]", "}",
      BCON_INT32(-(int32_t)draft->kept_commits),
    "]", "}", "}",
  "]", "}");
  // clang-format on
}

/* A repeated _id keeps its stored number type. One that differs is left for the server to refuse.
 */
static void append_id(const bson_t *content, bson_t *owned) {
  bson_iter_t id;
  if (bson_iter_init_find(&id, content, "_id")) {
    // clang-format off
    BCON_APPEND(owned, "_id", "{", "$cond", "[",
      "{", "$eq", "[", "$_id", "{", "$literal", BCON_ITER(&id), "}", "]", "}",
      "$_id",
      "{", "$literal", BCON_ITER(&id), "}",
    "]", "}");
    // clang-format on
  }
}

static void append_owned(const occ_draft *draft, const occ_target *target, const occ_version *next,
                         bson_t *owned) {
  const char *field = draft->rules->field;
  if (server_counts(draft->rules, target)) {
    char *stored = bson_strdup_printf("$%s", field);
    BCON_APPEND(owned, field, "{", "$add", "[", BCON_UTF8(stored), BCON_INT32(1), "]", "}");
    bson_free(stored);
  } else {
    occ_version_append(owned, field, next);
  }
  append_receipts(draft, owned);
}

static bool check_same_id(const bson_t *key, const bson_t *content, bson_error_t *error) {
  if (bson_count_keys(key) != 1 || !bson_has_field(key, "_id") || !bson_has_field(content, "_id")) {
    return true;
  }
  return occ_key_finds(key, content) ||
         OCC_INVALID(error, "the field \"_id\" cannot change; leave it out");
}

bool occ_write_replace_if(const occ_rules *rules, const occ_target *target, const bson_t *content,
                          occ_write *write, bson_error_t *error) {
  occ_version next;
  if (!occ_state_check_not_update(content, error) ||
      !occ_state_check_replacement(rules, content, &target->version, error) ||
      !check_same_id(target->key, content, error) ||
      !occ_version_next(rules, &target->version, &next, error)) {
    return false;
  }
  occ_draft draft;
  begin(&draft, rules, target, OCC_PIPELINE);
  bson_t owned = BSON_INITIALIZER;
  append_id(content, &owned);
  append_owned(&draft, target, &next, &owned);

  bson_t *layers = BCON_NEW("0", "{", "_id", "$_id", "}", "1", "{", "$literal",
                            BCON_DOCUMENT(content), "}", "2", BCON_DOCUMENT(&owned));
  bson_value_t operand = occ_document_value(layers);
  operand.value_type = BSON_TYPE_ARRAY;
  occ_draft_pipeline(&draft, "$mergeObjects", &operand);
  bson_destroy(layers);
  bson_destroy(&owned);
  occ_version_append(write->result, rules->field, &next);
  write->statement = occ_draft_end(&draft, write->result);
  return true;
}

void occ_write_delete_if(const occ_rules *rules, const occ_target *target, occ_write *write) {
  occ_draft draft;
  begin(&draft, rules, target, OCC_DELETE);
  write->statement = occ_draft_end(&draft, NULL);
}
