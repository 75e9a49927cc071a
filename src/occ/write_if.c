/* Replacements and deletes that start from a key and a version alone. */
#include "bson/fields.h"
#include "occ/draft.h"
#include "occ/key.h"
#include "occ/state.h"

static void begin(occ_draft *draft, const occ_rules *rules, const occ_target *target,
                  occ_action action) {
  occ_draft_begin(draft, rules, action, target->key);
  occ_key_filter(target->key, &draft->filter);
  occ_draft_guard(draft, &target->version);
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
  /* The caller's number does not say how the counter is stored, so the server adds the one. */
  if (draft->rules->type == OCC_COUNTER && target->version.stored_as != BSON_TYPE_NULL) {
    char *stored = bson_strdup_printf("$%s", field);
    BCON_APPEND(owned, field, "{", "$add", "[", BCON_UTF8(stored), BCON_INT32(1), "]", "}");
    bson_free(stored);
  } else {
    occ_version_append(owned, field, next);
  }
  occ_draft_record_expression(draft, owned);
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
