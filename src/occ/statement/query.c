#include "occ/statement/query.h"

#include "bson/fields.h"
#include "occ/document/scope.h"

/* Copies the fields, with the filter called `name` limited to the scope. The caller's conditions go
 * under $and, so that their names never clash with ours. */
static void append_limited(const uint8_t *scope, const bson_t *fields, const char *name,
                           bson_t *out) {
  bson_t given;
  bson_t filter = BSON_INITIALIZER;
  bson_iter_t field;
  bson_copy_to_excluding_noinit(fields, out, name, NULL);
  occ_scope_append_equalities(scope, &filter);
  occ_scope_append_exact(scope, &filter);
  if (bson_iter_init_find(&field, fields, name) &&
      !(occ_view(&field, &given) && bson_empty(&given))) {
    BCON_APPEND(&filter, "$and", "[", BCON_ITER(&field), "]");
  }
  BSON_APPEND_DOCUMENT(out, name, &filter);
  bson_destroy(&filter);
}

/* These see nothing but the documents that the stage before them gives. */
static bool stays_inside(const char *stage) {
  static const char *const stages[] = {
      "$addFields",   "$bucket",      "$bucketAuto", "$count", "$densify",
      "$facet",       "$fill",        "$group",      "$limit", "$match",
      "$project",     "$redact",      "$sample",     "$set",   "$setWindowFields",
      "$replaceRoot", "$replaceWith", "$skip",       "$sort",  "$sortByCount",
      "$unset",       "$unwind",      NULL};
  const char *const *known = stages;
  while (*known && strcmp(*known, stage) != 0) {
    known++;
  }
  return *known != NULL;
}

static bool check_stages(bson_iter_t *list, bson_error_t *error);

static bool check_facets(const bson_iter_t *stage, bson_error_t *error) {
  bson_iter_t facet;
  bson_iter_t list;
  for (bool is_open = bson_iter_recurse(stage, &facet); is_open && bson_iter_next(&facet);) {
    if (bson_iter_recurse(&facet, &list) && !check_stages(&list, error)) {
      return false;
    }
  }
  return true;
}

/* Checks the rest of a list. The server refuses whatever does not have the shape of a stage. */
static bool check_stages(bson_iter_t *list, bson_error_t *error) {
  bson_iter_t stage;
  while (bson_iter_next(list)) {
    for (bool is_open = bson_iter_recurse(list, &stage); is_open && bson_iter_next(&stage);) {
      const char *name = bson_iter_key(&stage);
      if (!stays_inside(name)) {
        return OCC_INVALID(error,
                           "a scope cannot limit the stage \"%.40s\"; read other collections with "
                           "calls of their own, or use the collection that has no scope",
                           name);
      }
      if (strcmp(name, "$facet") == 0 && !check_facets(&stage, error)) {
        return false;
      }
    }
  }
  return true;
}

/* The scope joins the first stage if that has a filter, since $text and $geoNear must come first.
 */
static bool append_pipeline(const uint8_t *scope, const bson_t *stages, bson_t *pipeline,
                            bson_error_t *error) {
  bson_t given;
  bson_t near;
  bson_t first;
  bson_iter_t rest;
  bson_iter_init(&rest, stages);
  occ_begin_element(pipeline, 0, &first);
  bool is_stage = occ_view_field(stages, "0", &given) && bson_count_keys(&given) == 1;
  if (is_stage && occ_view_field(&given, "$geoNear", &near)) {
    bson_t limited;
    BSON_APPEND_DOCUMENT_BEGIN(&first, "$geoNear", &limited);
    append_limited(scope, &near, "query", &limited);
    bson_append_document_end(&first, &limited);
    bson_iter_next(&rest);
  } else if (is_stage && bson_has_field(&given, "$match")) {
    append_limited(scope, &given, "$match", &first);
    bson_iter_next(&rest);
  } else {
    append_limited(scope, &(bson_t)BSON_INITIALIZER, "$match", &first);
  }
  bson_append_document_end(pipeline, &first);
  bson_iter_t stage = rest;
  for (uint32_t count = 1; bson_iter_next(&stage);) {
    occ_push(pipeline, &count, bson_iter_value(&stage));
  }
  return check_stages(&rest, error);
}

bool occ_query_command(const occ_rules *rules, const char *name, const bson_t *fields,
                       bson_t *command, bson_error_t *error) {
  bson_t stages;
  BSON_APPEND_UTF8(command, name, rules->collection);
  if (!rules->scope) {
    bson_concat(command, fields);
  } else if (strcmp(name, "find") == 0) {
    append_limited(rules->scope, fields, "filter", command);
  } else if (strcmp(name, "distinct") == 0) {
    append_limited(rules->scope, fields, "query", command);
  } else if (strcmp(name, "aggregate") == 0 && occ_view_field(fields, "pipeline", &stages)) {
    bson_t pipeline;
    bson_copy_to_excluding_noinit(fields, command, "pipeline", NULL);
    BSON_APPEND_ARRAY_BEGIN(command, "pipeline", &pipeline);
    bool is_valid = append_pipeline(rules->scope, &stages, &pipeline, error);
    bson_append_array_end(command, &pipeline);
    return is_valid;
  } else {
    return OCC_INVALID(error, "a scope cannot limit the command \"%s\"", name);
  }
  return true;
}
