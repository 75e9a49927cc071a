#include "bson/effect.h"

#include "bson/paths.h"

/* How far a written path has come along the path in question. */
typedef struct {
  const char *rest; /* Empty once it is there or inside; NULL once they have parted. */
  const occ_field *value;
  bool is_nested; /* It has left the root, which is no array. */
  bool is_loose;  /* It has passed an array's element, or gone inside. */
} progress;

static bool is_named(const occ_field *field, const char *name) {
  return strcmp(field->key, name) == 0;
}

static bool is_index(const char *name, size_t length) {
  return length > 0 && strspn(name, "0123456789") == length;
}

/* An empty name is a field like any other, and not the document that holds it. */
static progress advance(progress at, const char *path) {
  for (size_t length; at.rest && path; path = path[length] == '.' ? path + length + 1 : NULL) {
    length = strcspn(path, ".");
    size_t wanted = strcspn(at.rest, ".");
    bool is_same = length > 0 && length == wanted && memcmp(path, at.rest, length) == 0;
    bool is_positional = path[0] == '$' && (length == 1 || path[1] == '[');
    bool wants_index = is_index(at.rest, wanted);
    if (is_same || (is_positional && wants_index)) {
      at.rest += wanted + (at.rest[wanted] == '.');
    } else if (*at.rest != '\0' &&
               !(at.is_nested && (is_positional || (is_index(path, length) && !wants_index)))) {
      at.rest = NULL;
    }
    at.is_nested = true;
    at.is_loose |= !is_same;
  }
  return at;
}

/* Whether storing `written` at that point leaves the known value in its place. */
static bool restores(progress at, const occ_field *written) {
  return at.value && !at.is_loose && occ_has_at_path(written, at.rest, at.value);
}

static const char *text_of(const occ_field *field) {
  return field->type == BSON_TYPE_UTF8 ? (const char *)field->value + 4 : "";
}

static bool find(const occ_field *document, const char *name, occ_field *found) {
  return document->type == BSON_TYPE_DOCUMENT && occ_follow_path(document, name, found);
}

static bool names_an_index(const char *path) {
  for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
    if (is_index(dot + 1, strcspn(dot + 1, "."))) {
      return true;
    }
  }
  return false;
}

static occ_effect of_operand(progress start, const occ_field *entry, const occ_field *operand) {
  progress at = advance(start, operand->key);
  occ_field found;
  if (!at.rest) {
    bool is_target = is_named(entry, "$rename") && advance(start, text_of(operand)).rest;
    return is_target ? OCC_MAY_CHANGE : OCC_LEAVES;
  }
  if (is_named(entry, "$set") || is_named(entry, "$setOnInsert")) {
    return restores(at, operand) ? OCC_LEAVES : OCC_MAY_CHANGE;
  }
  if (is_named(entry, "$push")) {
    bool shifts = find(operand, "$position", &found) || find(operand, "$sort", &found);
    bool drops = find(operand, "$slice", &found) || (shifts && names_an_index(start.rest));
    return drops ? OCC_MAY_CHANGE : OCC_MAY_EXTEND;
  }
  return is_named(entry, "$addToSet") ? OCC_MAY_EXTEND : OCC_MAY_CHANGE;
}

static occ_effect of_operator(progress start, const occ_field *entry) {
  occ_effect most = OCC_LEAVES;
  occ_reader reader = occ_open(entry);
  for (occ_field operand; occ_read(&reader, &operand);) {
    occ_effect effect = of_operand(start, entry, &operand);
    most = effect > most ? effect : most;
  }
  return most;
}

/* Whether it is a document of field names, rather than an expression. */
static bool names_fields(const occ_field *value) {
  if (value->type != BSON_TYPE_DOCUMENT) {
    return false;
  }
  occ_field first;
  occ_reader reader = occ_open(value);
  return occ_read(&reader, &first) && first.key[0] != '$';
}

/* The same as `restores`, for an expression. */
static bool yields_it(progress at, const occ_field *expression) {
  occ_field literal;
  if (find(expression, "$literal", &literal)) {
    return restores(at, &literal);
  }
  return !occ_is_container(expression->type) && text_of(expression)[0] != '$' &&
         restores(at, expression);
}

static bool set_leaves(progress at, const occ_field *fields) {
  occ_reader reader = occ_open(fields);
  for (occ_field field; occ_read(&reader, &field);) {
    progress next = advance(at, field.key);
    if (next.rest && !(names_fields(&field) ? set_leaves(next, &field) : yields_it(next, &field))) {
      return false;
    }
  }
  return true;
}

static bool unset_leaves(progress start, const occ_field *paths) {
  if (paths->type != BSON_TYPE_ARRAY) {
    return !advance(start, text_of(paths)).rest;
  }
  occ_reader reader = occ_open(paths);
  for (occ_field path; occ_read(&reader, &path);) {
    if (advance(start, text_of(&path)).rest) {
      return false;
    }
  }
  return true;
}

static bool is_flag(const occ_field *field, bool is_on) {
  if (field->type == BSON_TYPE_BOOL) {
    return (field->value[0] != 0) == is_on;
  }
  return occ_is_number(field->type) &&
         (field->type == BSON_TYPE_DOUBLE  ? occ_load_double(field->value) == is_on
          : field->type == BSON_TYPE_INT32 ? occ_load32(field->value) == is_on
                                           : occ_load64(field->value) == is_on);
}

/* A projection leaves a path that it lists to keep, or that it omits from a list to drop. */
typedef struct {
  bool keeps, touches, drops_others;
} projection;

static void read_projection(progress at, const occ_field *fields, bool is_root, projection *found) {
  occ_reader reader = occ_open(fields);
  for (occ_field field; occ_read(&reader, &field);) {
    progress next = advance(at, field.key);
    if (names_fields(&field)) {
      read_projection(next, &field, false, found);
    } else if (!next.rest) {
      found->drops_others |= is_flag(&field, false) && !(is_root && is_named(&field, "_id"));
    } else if (is_flag(&field, true) && !next.is_loose) {
      found->keeps = true;
    } else {
      found->touches = true;
    }
  }
}

static bool project_leaves(progress start, const occ_field *fields) {
  projection found = {0};
  read_projection(start, fields, true, &found);
  return !found.touches && (found.keeps || found.drops_others);
}

/* Whether the path is as it was once `part` is merged over parts of which that is `so_far`. */
static bool merge_leaves(progress start, const occ_field *part, bool so_far) {
  occ_field fields = *part;
  bool is_literal = find(part, "$literal", &fields) && fields.type == BSON_TYPE_DOCUMENT;
  if (!is_literal && !names_fields(part)) {
    return strcmp(text_of(part), "$$ROOT") == 0;
  }
  occ_reader reader = occ_open(is_literal ? &fields : part);
  for (occ_field field; occ_read(&reader, &field);) {
    progress next = advance(start, field.key);
    if (next.rest && !strchr(field.key, '.')) {
      so_far = is_literal ? restores(next, &field) : yields_it(next, &field);
    }
  }
  return so_far;
}

static bool root_leaves(progress start, const occ_field *root) {
  occ_field parts;
  if (!find(root, "$mergeObjects", &parts) || parts.type != BSON_TYPE_ARRAY) {
    return merge_leaves(start, root, false);
  }
  bool leaves = false;
  occ_reader reader = occ_open(&parts);
  for (occ_field part; occ_read(&reader, &part);) {
    leaves = merge_leaves(start, &part, leaves);
  }
  return leaves;
}

static bool stage_leaves(progress start, const occ_field *stage) {
  occ_field root;
  bool has_fields = stage->type == BSON_TYPE_DOCUMENT;
  if (is_named(stage, "$set") || is_named(stage, "$addFields")) {
    return has_fields && set_leaves(start, stage);
  }
  if (is_named(stage, "$project")) {
    return has_fields && project_leaves(start, stage);
  }
  if (is_named(stage, "$replaceRoot")) {
    return find(stage, "newRoot", &root) && root_leaves(start, &root);
  }
  return is_named(stage, "$unset") ? unset_leaves(start, stage)
                                   : is_named(stage, "$replaceWith") && root_leaves(start, stage);
}

static occ_effect of_stage(progress start, const occ_field *entry) {
  occ_reader reader = occ_open(entry);
  for (occ_field stage; occ_read(&reader, &stage);) {
    if (!stage_leaves(start, &stage)) {
      return OCC_MAY_CHANGE;
    }
  }
  return OCC_LEAVES;
}

occ_effect occ_effect_on_path(const bson_t *change, bool is_pipeline, const char *path,
                              const occ_field *value) {
  progress start = {.rest = path, .value = value};
  if (advance(start, "_id").rest) {
    return OCC_LEAVES; /* The server lets no update change it. */
  }
  occ_effect most = OCC_LEAVES;
  occ_field root = occ_root_of(change);
  occ_reader reader = occ_open(&root);
  for (occ_field entry; occ_read(&reader, &entry);) {
    occ_effect effect = entry.type != BSON_TYPE_DOCUMENT ? OCC_MAY_CHANGE
                        : is_pipeline                    ? of_stage(start, &entry)
                                                         : of_operator(start, &entry);
    most = effect > most ? effect : most;
  }
  return most;
}

occ_effect occ_effect_on_key(const bson_t *change, bool is_pipeline, const bson_t *key) {
  occ_effect most = OCC_LEAVES;
  occ_field root = occ_root_of(key);
  occ_reader reader = occ_open(&root);
  for (occ_field field; occ_read(&reader, &field);) {
    occ_effect effect = occ_effect_on_path(change, is_pipeline, field.key, &field);
    most = effect > most ? effect : most;
  }
  return most;
}

static bool is_tested(const bson_t *operators, const occ_field *filter) {
  occ_reader reader = occ_open(filter);
  for (occ_field test; occ_read(&reader, &test);) {
    bool is_list = test.type == BSON_TYPE_ARRAY &&
                   (is_named(&test, "$and") || is_named(&test, "$or") || is_named(&test, "$nor"));
    if (is_list) {
      occ_reader branches = occ_open(&test);
      for (occ_field branch; occ_read(&branches, &branch);) {
        if (branch.type == BSON_TYPE_DOCUMENT && is_tested(operators, &branch)) {
          return true;
        }
      }
    } else if (test.key[0] == '$' /* An expression, or a text search, may read any path. */
                   ? !is_named(&test, "$comment")
                   : occ_effect_on_path(operators, false, test.key, NULL) != OCC_LEAVES) {
      return true;
    }
  }
  return false;
}

bool occ_effect_is_tested(const bson_t *operators, const bson_t *filter) {
  occ_field root = occ_root_of(filter);
  return is_tested(operators, &root);
}
