#include "occ/document/scope.h"

#include "bson/conditions.h"
#include "bson/effect.h"
#include "bson/fields.h"
#include "bson/paths.h"
#include "occ/document/key.h"

static occ_reader open_scope(const uint8_t *scope) {
  if (!scope) {
    return (occ_reader){NULL, NULL};
  }
  occ_field root = occ_root(scope, occ_load32(scope));
  return occ_open(&root);
}

static bool check_path(const occ_rules *rules, const char *path, bson_error_t *error) {
  bool is_id = strncmp(path, "_id", 3) == 0 && strcspn(path, ".") == 3;
  int depth = 0;
  for (const char *name = path; name; name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL) {
    if (*name == '\0' || *name == '.' || *name == '$' || ++depth > OCC_MAX_DEPTH) {
      return OCC_INVALID(error, "\"%.80s\" is not a field's path", path);
    }
  }
  return is_id || !occ_rules_own_path(rules, path) ||
         OCC_INVALID(error, "the field \"%s\" belongs to the library; scope by another", path);
}

static bool repeats(const uint8_t *scope, const bson_iter_t *field) {
  bson_t view;
  bson_iter_t known;
  for (bson_iter_init(&known, occ_view_bytes(scope, &view)); bson_iter_next(&known);) {
    if (occ_same_field(&known, field)) {
      return true;
    }
  }
  return false;
}

/* A path with two values stays twice, and no document has both. */
bool occ_scope_narrow(const occ_rules *rules, const bson_t *fields, bson_t *scope,
                      bson_error_t *error) {
  bson_t view;
  if (rules->scope) {
    bson_concat(scope, occ_view_bytes(rules->scope, &view));
  }
  bson_iter_t field;
  for (bson_iter_init(&field, fields); bson_iter_next(&field);) {
    if (!check_path(rules, bson_iter_key(&field), error)) {
      return false;
    }
    if (!rules->scope || !repeats(rules->scope, &field)) {
      bson_append_iter(scope, NULL, 0, &field);
    }
  }
  return true;
}

/* The first path at which the document lacks the scope's value, or NULL. */
static const char *first_lacking(const uint8_t *scope, const bson_t *doc) {
  occ_field root = occ_root_of(doc);
  occ_reader reader = open_scope(scope);
  for (occ_field field; occ_read(&reader, &field);) {
    if (!occ_has_at_path(&root, field.key, &field)) {
      return field.key;
    }
  }
  return NULL;
}

bool occ_scope_has(const uint8_t *scope, const bson_t *doc) {
  return !first_lacking(scope, doc);
}

static bool refuse(const char *path, bson_error_t *error) {
  return OCC_INVALID(error,
                     "the field \"%s\" is the scope's; leave it as it is, or move the document "
                     "through the collection that has no scope",
                     path);
}

bool occ_scope_check(const uint8_t *scope, const bson_t *doc, bson_error_t *error) {
  const char *path = first_lacking(scope, doc);
  return !path || refuse(path, error);
}

bool occ_scope_check_update(const uint8_t *scope, const bson_t *change, bool is_pipeline,
                            bson_error_t *error) {
  occ_reader reader = open_scope(scope);
  for (occ_field field; occ_read(&reader, &field);) {
    if (occ_effect_on_path(change, is_pipeline, field.key, &field) != OCC_LEAVES) {
      return refuse(field.key, error);
    }
  }
  return true;
}

void occ_scope_fill(const uint8_t *scope, bson_t *content) {
  if (occ_scope_has(scope, content)) {
    return;
  }
  bson_t view;
  bson_t filled;
  bson_t id = BSON_INITIALIZER;
  occ_key_of(content, &id);
  bson_copy_to(content, &filled);
  occ_add_key(&filled, occ_view_bytes(scope, &view));
  bson_reinit(content);
  occ_put_fields(&filled, &id, content);
  bson_destroy(&filled);
  bson_destroy(&id);
}

/* An equality on a document would depend on the order of its fields, which Lua tables lack. */
void occ_scope_append_key(const uint8_t *scope, bson_t *key) {
  bson_t view;
  bson_iter_t field;
  if (!scope) {
    return;
  }
  for (bson_iter_init(&field, occ_view_bytes(scope, &view)); bson_iter_next(&field);) {
    if (!occ_is_container(bson_iter_type(&field)) && !bson_has_field(key, bson_iter_key(&field))) {
      bson_append_iter(key, NULL, 0, &field);
    }
  }
}

/* An upsert fails on two equalities with one path, so one that the filter tests is left out. */
void occ_scope_append_equalities(const uint8_t *scope, bson_t *filter) {
  bson_t key = BSON_INITIALIZER;
  bson_iter_t field;
  bson_iter_t tested;
  occ_scope_append_key(scope, &key);
  for (bson_iter_init(&field, &key); bson_iter_next(&field);) {
    if (!bson_iter_init_find(&tested, filter, bson_iter_key(&field))) {
      occ_key_append_condition(&field, filter);
    }
  }
  bson_destroy(&key);
}

static void require_path(occ_conditions *conditions, const char *path, const occ_field *value) {
  const char *dot = strchr(path, '.');
  if (!dot) {
    occ_require_value(conditions, path, value);
    return;
  }
  char *name = bson_strndup(path, (size_t)(dot - path));
  occ_nesting open = occ_open_document(conditions, name);
  require_path(conditions, dot + 1, value);
  occ_close_condition(conditions, &open);
  bson_free(name);
}

void occ_scope_append_exact(const uint8_t *scope, bson_t *filter) {
  occ_conditions conditions = {.room = SIZE_MAX};
  occ_reader reader = open_scope(scope);
  for (occ_field field; occ_read(&reader, &field);) {
    require_path(&conditions, field.key, &field);
  }
  occ_conditions_append(&conditions, filter);
  bson_free(conditions.fields.data);
}
