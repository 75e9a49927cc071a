/* The stages of a pipeline. What the server computes cannot be converted, so an update stores it at
 * a declared path only where the expression shows its type. */
#include "codec/encode/retype.h"

static bool is_operator(const occ_field *value) {
  return occ_first_key(value)[0] == '$';
}

/* The operators whose result has a type, whatever they are given. */
static const char *const *makers_of(occ_type type) {
  static const char *const dates[] = {"$toDate",    "$dateAdd",       "$dateSubtract",
                                      "$dateTrunc", "$dateFromParts", NULL};
  static const char *const ids[] = {"$toObjectId", NULL};
  static const char *const decimals[] = {"$toDecimal", NULL};
  static const char *const doubles[] = {"$toDouble", NULL};
  static const char *const integers[] = {"$toLong", "$toInt", "$size", NULL};
  static const char *const longs[] = {"$toLong", NULL};
  static const char *const booleans[] = {"$toBool", "$and", "$or", "$not", "$eq", "$ne",
                                         "$gt",     "$gte", "$lt", "$lte", "$in", NULL};
  static const char *const arrays[] = {"$concatArrays", "$filter",        "$map", "$slice",
                                       "$setUnion",     "$setDifference", NULL};
  static const char *const none[] = {NULL};
  switch (type.bson) {
  case BSON_TYPE_DATE_TIME:
    return dates;
  case BSON_TYPE_OID:
    return ids;
  case BSON_TYPE_DECIMAL128:
    return decimals;
  case BSON_TYPE_DOUBLE:
    return doubles;
  case BSON_TYPE_INT32:
    return integers;
  case BSON_TYPE_INT64:
    return longs;
  case BSON_TYPE_BOOL:
    return booleans;
  case BSON_TYPE_ARRAY:
    return arrays;
  default:
    return none;
  }
}

static occ_visitor retype_assigned;

static bool retype_assigned_member(occ_retyping *r, occ_node *node) {
  if (node->place.index > 0) {
    node->at = occ_into_element(r, node->at);
  } else if (!occ_along_path(r, &node->at, node->value.key)) {
    return occ_refuse(r->e, &node->place, "leads into what is declared %s, which has no such field",
                      occ_type_phrase(node->at.match.type));
  }
  return retype_assigned(r, node);
}

static bool retype_merged(occ_retyping *r, occ_node *node) {
  return node->value.type == BSON_TYPE_ARRAY ? occ_each(r, node, retype_assigned)
                                             : retype_assigned(r, node);
}

static bool retype_computed(occ_retyping *r, occ_node *node) {
  const char *text = occ_text_of(&node->value);
  const char *name = occ_first_key(&node->value);
  occ_path_match match = node->at.match;
  const char *const *makers = makers_of(match.candidates == 0 ? match.type : (occ_type){0});
  if (strcmp(name, "$mergeObjects") == 0 && match.type.bson == BSON_TYPE_EOD) {
    return occ_each(r, node, retype_merged);
  }
  if (occ_is_one_of(name, makers) || strcmp(text, "$$REMOVE") == 0 ||
      (strcmp(text, "$$NOW") == 0 && match.type.bson == BSON_TYPE_DATE_TIME) ||
      (strcmp(text, "$$ROOT") == 0 && match.depth == 0 && match.candidates != 0)) {
    return occ_retype_expression(r, node);
  }
  const char *way_on = occ_is_scalar(node->at) && makers[0]
                           ? lua_pushfstring(r->e->L, "put it inside %s, or use modify", makers[0])
                           : "use modify";
  return occ_refuse_declared(
      r, node, lua_pushfstring(r->e->L, "and a pipeline may compute another type; %s", way_on));
}

static bool is_projection_flag(const occ_node *node) {
  const occ_node *above = node->parent;
  while (above->place.index == 0 && above->value.key[0] != '$') {
    above = above->parent;
  }
  return strcmp(above->value.key, "$project") == 0 &&
         (node->value.type == BSON_TYPE_BOOL || occ_is_numeric(node->value.type));
}

static bool retype_assigned(occ_retyping *r, occ_node *node) {
  const occ_field *value = &node->value;
  if (!occ_is_declared(node->at) || is_projection_flag(node)) {
    return occ_retype_expression(r, node);
  }
  if (occ_is_literal(value)) {
    return occ_each(r, node, occ_retype_value);
  }
  if (is_operator(value) || occ_text_of(value)[0] == '$') {
    return retype_computed(r, node);
  }
  occ_type type = node->at.match.type;
  return occ_is_container(value->type) && (type.bson == BSON_TYPE_EOD || occ_has_type(value, type))
             ? occ_each(r, node, retype_assigned_member)
             : occ_retype_value(r, node);
}

static bool retype_update_stage(occ_retyping *r, occ_node *node) {
  const char *name = node->value.key;
  if (strcmp(name, "$replaceWith") == 0 || strcmp(name, "$replaceRoot") == 0) {
    /* The library puts `_id` back afterwards. */
    node->at.match.candidates &=
        ~occ_paths_matching(r->types, node->at.match, "_id", 3, OCC_BY_NAME);
    return strcmp(name, "$replaceWith") == 0 ? retype_assigned(r, node)
                                             : occ_each(r, node, retype_assigned);
  }
  return occ_is_one_of(name, OCC_ANY_OF("$set", "$addFields", "$project"))
             ? occ_each(r, node, retype_assigned_member)
             : occ_keep(r, node);
}

/* Takes out the declared paths that end on the way along this one, or meet it with a star, which
 * may stand for no name. Returns those that lead on from its end. */
static occ_path_match forget_along(occ_retyping *r, occ_path_match at, const char *path) {
  for (size_t length; path; path = path[length] == '.' ? path + length + 1 : NULL) {
    length = strcspn(path, ".");
    uint64_t met = occ_paths_matching(r->types, at, path, length, OCC_BY_EITHER);
    at = occ_paths_follow(r->types, at, path, length, OCC_BY_NAME);
    r->root.match.candidates &= ~(met & ~at.candidates);
  }
  return at;
}

/* Takes out the declared paths that are made by these fields, or by the path that this text is. */
static void forget(occ_retyping *r, occ_path_match at, const occ_field *made, bool projects) {
  if (made->type != BSON_TYPE_DOCUMENT) {
    uint64_t inside = forget_along(r, at, occ_text_of(made)).candidates;
    r->root.match.candidates &= ~inside;
    return;
  }
  occ_field field;
  for (occ_reader reader = occ_open(made); occ_read(&reader, &field);) {
    if (projects && (field.type == BSON_TYPE_BOOL || occ_is_number(field.type))) {
      continue;
    }
    occ_path_match inside = forget_along(r, at, field.key);
    if (occ_first_key(&field)[0] != '\0' && !is_operator(&field)) {
      forget(r, inside, &field, projects);
    } else {
      r->root.match.candidates &= ~inside.candidates;
    }
  }
}

/* After a stage, the declared types hold for the fields that it has passed on as they were. */
static void forget_changed(occ_retyping *r, const occ_field *stage) {
  const char *name = stage->key;
  if (occ_is_one_of(name, OCC_ANY_OF("$set", "$addFields", "$project"))) {
    forget(r, r->root.match, stage, strcmp(name, "$project") == 0);
  } else if (stage->type == BSON_TYPE_DOCUMENT &&
             occ_is_one_of(name,
                           OCC_ANY_OF("$lookup", "$graphLookup", "$geoNear", "$setWindowFields"))) {
    occ_field field;
    for (occ_reader reader = occ_open(stage); occ_read(&reader, &field);) {
      if (occ_is_one_of(field.key, OCC_ANY_OF("as", "distanceField", "includeLocs", "output"))) {
        forget(r, r->root.match, &field, false);
      }
    }
  } else if (!occ_is_one_of(name, OCC_ANY_OF("$match", "$sort", "$limit", "$skip", "$sample",
                                             "$unwind", "$unset", "$redact", "$fill", "$densify",
                                             "$search", "$vectorSearch"))) {
    r->root = (occ_position){0};
  }
}

static bool retype_near(occ_retyping *r, occ_node *node) {
  return strcmp(node->value.key, "query") == 0 ? occ_retype_filter(r, node) : occ_keep(r, node);
}

static occ_visitor retype_stage;

static bool retype_element_of_pipeline(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, retype_stage);
}

static bool retype_pipeline(occ_retyping *r, occ_node *node) {
  occ_position root = r->root;
  bool is_valid = occ_each(r, node, retype_element_of_pipeline);
  r->root = root;
  return is_valid;
}

static bool retype_stage(occ_retyping *r, occ_node *node) {
  const char *name = node->value.key;
  node->at = r->root;
  bool is_valid;
  if (strcmp(name, "$match") == 0) {
    is_valid = occ_retype_filter(r, node);
  } else if (strcmp(name, "$facet") == 0) {
    is_valid = occ_each(r, node, retype_pipeline);
  } else if (strcmp(name, "$geoNear") == 0) {
    is_valid = occ_each(r, node, retype_near);
  } else if (strcmp(name, "$bucket") == 0) {
    is_valid = occ_each(r, node, occ_retype_bucket);
  } else if (occ_is_one_of(name, OCC_ANY_OF("$lookup", "$graphLookup", "$unionWith"))) {
    is_valid = occ_keep(r, node); /* Their paths are another collection's. */
  } else {
    is_valid = occ_retype_expression(r, node);
  }
  forget_changed(r, &node->value);
  return is_valid;
}

bool occ_retype_aggregate(occ_retyping *r, occ_node *node) {
  r->is_query = true;
  return occ_each(r, node, retype_pipeline);
}

static bool retype_element_of_update(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, retype_update_stage);
}

static bool retype_update_pipeline(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, retype_element_of_update);
}

bool occ_retype_update_stages(occ_retyping *r, occ_node *node) {
  r->is_query = true;
  return occ_each(r, node, retype_update_pipeline);
}
