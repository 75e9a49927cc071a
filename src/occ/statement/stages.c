#include "occ/statement/stages.h"

#include "bson/fields.h"

bool occ_check_updated_path(const occ_rules *rules, const char *path, bson_error_t *error) {
  return !occ_rules_own_path(rules, path) ||
         OCC_INVALID(error, "the field \"%s\" belongs to the library; leave it out of the update",
                     path);
}

/* The paths of $set are its keys, and those of $unset its values. */
static bool check_paths(const occ_rules *rules, const bson_iter_t *stage, bson_error_t *error) {
  bson_iter_t item;
  if (BSON_ITER_HOLDS_UTF8(stage)) {
    return occ_check_updated_path(rules, bson_iter_utf8(stage, NULL), error);
  }
  for (bool is_open = bson_iter_recurse(stage, &item); is_open && bson_iter_next(&item);) {
    bool is_value = BSON_ITER_HOLDS_ARRAY(stage) && BSON_ITER_HOLDS_UTF8(&item);
    const char *path = is_value ? bson_iter_utf8(&item, NULL) : bson_iter_key(&item);
    if (!occ_check_updated_path(rules, path, error)) {
      return false;
    }
  }
  return true;
}

static bool is_flag(const bson_iter_t *value) {
  return BSON_ITER_HOLDS_BOOL(value) || BSON_ITER_HOLDS_NUMBER(value) ||
         BSON_ITER_HOLDS_DECIMAL128(value);
}

/* A projection either lists what to drop or what to keep, and any of its fields shows which. */
static bool drops(bson_iter_t value) {
  for (bson_iter_t inner; BSON_ITER_HOLDS_DOCUMENT(&value); value = inner) {
    if (!bson_iter_recurse(&value, &inner) || !bson_iter_next(&inner) ||
        bson_iter_key(&inner)[0] == '$') {
      return false;
    }
  }
  return is_flag(&value) && !bson_iter_as_bool(&value);
}

static bool append_projection(const occ_rules *rules, const bson_t *given, bson_t *stage,
                              bson_error_t *error) {
  bson_t fields;
  bson_iter_t field;
  bool is_valid = true;
  bool keeps = !bson_empty(given);
  BSON_APPEND_DOCUMENT_BEGIN(stage, "$project", &fields);
  for (bson_iter_init(&field, given); is_valid && bson_iter_next(&field);) {
    const char *path = bson_iter_key(&field);
    if (!occ_rules_own_path(rules, path) || !is_flag(&field) || drops(field)) {
      is_valid = occ_check_updated_path(rules, path, error);
      keeps &= !drops(field);
      bson_append_iter(&fields, NULL, 0, &field);
    }
  }
  if (keeps) {
    BCON_APPEND(&fields, rules->field, BCON_BOOL(true), OCC_RECEIPTS_FIELD, BCON_BOOL(true));
  }
  bson_append_document_end(stage, &fields);
  return is_valid;
}

/* Where the stored document lacks one of the fields, $setField takes it out of the new one too. */
static void append_replacement(const occ_rules *rules, bson_iter_t *root, bson_t *stage) {
  char *version = bson_strdup_printf("$%s", rules->field);
  // clang-format off
  BCON_APPEND(stage, "$replaceWith",
    "{", "$setField", "{", "field", OCC_RECEIPTS_FIELD, "value", "$" OCC_RECEIPTS_FIELD, "input",
      "{", "$setField", "{", "field", BCON_UTF8(rules->field), "value", BCON_UTF8(version), "input",
        "{", "$setField", "{", "field", "_id", "value", "$_id", "input", BCON_ITER(root), "}", "}",
      "}", "}",
    "}", "}");
  // clang-format on
  bson_free(version);
}

static bool append_stage(const occ_rules *rules, const bson_t *given, bson_t *stage,
                         bson_error_t *error) {
  bson_iter_t entry;
  if (bson_count_keys(given) != 1 || !bson_iter_init(&entry, given) || !bson_iter_next(&entry)) {
    return OCC_INVALID(error, "each stage of a pipeline is a table with one key, such as $set");
  }
  const char *name = bson_iter_key(&entry);
  bson_t operand;
  bson_iter_t root;
  bool has_fields = BSON_ITER_HOLDS_DOCUMENT(&entry) && occ_view(&entry, &operand);
  if (strcmp(name, "$unset") == 0 ||
      (has_fields && (strcmp(name, "$set") == 0 || strcmp(name, "$addFields") == 0))) {
    bson_concat(stage, given);
    return check_paths(rules, &entry, error);
  }
  if (has_fields && strcmp(name, "$project") == 0) {
    return append_projection(rules, &operand, stage, error);
  }
  if (strcmp(name, "$replaceWith") == 0) {
    append_replacement(rules, &entry, stage);
    return true;
  }
  if (has_fields && strcmp(name, "$replaceRoot") == 0 &&
      bson_iter_init_find(&root, &operand, "newRoot")) {
    append_replacement(rules, &root, stage);
    return true;
  }
  return OCC_INVALID(error,
                     "an update cannot have this \"%s\" stage; give $set, $addFields or $project "
                     "a table of fields, or use $unset, $replaceWith or $replaceRoot",
                     name);
}

bool occ_stages_append(const occ_rules *rules, const bson_t *stages, bson_t *pipeline,
                       bson_error_t *error) {
  bool is_valid = true;
  size_t count = bson_count_keys(pipeline);
  bson_iter_t iter;
  for (bson_iter_init(&iter, stages); is_valid && bson_iter_next(&iter);) {
    bson_t given;
    bson_t stage;
    if (!occ_view(&iter, &given)) {
      bson_init(&given);
    }
    occ_begin_element(pipeline, count++, &stage);
    is_valid = append_stage(rules, &given, &stage, error);
    bson_append_document_end(pipeline, &stage);
  }
  return is_valid;
}

bool occ_stages_preview(const occ_rules *rules, const bson_t *stages, const bson_t *state,
                        bson_t *command, bson_error_t *error) {
  bson_t *pipeline =
      BCON_NEW("0", "{", "$documents", "{", "$literal", "[", BCON_DOCUMENT(state), "]", "}", "}");
  bool is_valid = occ_stages_append(rules, stages, pipeline, error);
  bson_t last;
  occ_begin_element(pipeline, bson_count_keys(pipeline), &last);
  BSON_APPEND_UTF8(&last, "$unset", OCC_RECEIPTS_FIELD);
  bson_append_document_end(pipeline, &last);
  BCON_APPEND(command, "aggregate", BCON_INT32(1), "pipeline", BCON_ARRAY(pipeline), "cursor", "{",
              "}");
  bson_destroy(pipeline);
  return is_valid;
}
