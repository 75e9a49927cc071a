/* The values that filters and keys compare with. */
#include "codec/encode/retype.h"

static bool has_operators(const occ_field *value) {
  const char *key = occ_first_key(value);
  return key[0] == '$' && strcmp(key, "$ref") != 0;
}

static occ_visitor retype_operator;

/* A regex here is a test for text, such as a migration would make, and no value. */
static bool retype_condition(occ_retyping *r, occ_node *node) {
  if (!occ_is_declared(node->at) || node->value.type == BSON_TYPE_REGEX) {
    return occ_keep(r, node);
  }
  return has_operators(&node->value) ? occ_each(r, node, retype_operator)
                                     : occ_retype_compared(r, node);
}

static bool retype_operator(occ_retyping *r, occ_node *node) {
  const char *name = node->value.key;
  if (occ_is_one_of(name, OCC_ANY_OF("$eq", "$ne"))) {
    return occ_retype_compared(r, node);
  }
  if (occ_is_one_of(name, OCC_ANY_OF("$gt", "$gte", "$lt", "$lte"))) {
    return occ_retype_bound(r, node);
  }
  if (occ_is_one_of(name, OCC_ANY_OF("$in", "$nin", "$all"))) {
    return occ_each(r, node, retype_condition);
  }
  if (strcmp(name, "$elemMatch") == 0) {
    node->at = occ_into_element(r, node->at);
    return occ_retype_element_test(r, node);
  }
  return strcmp(name, "$not") == 0 ? retype_condition(r, node) : occ_keep(r, node);
}

static bool joins_filters(const char *name) {
  return occ_is_one_of(name, OCC_ANY_OF("$and", "$or", "$nor"));
}

/* A path that leads into a date or the like finds only what has no declared type. */
static void follow_key(const occ_retyping *r, occ_node *node, const char *path) {
  if (!occ_along_path(r, &node->at, path)) {
    node->at = (occ_position){0};
  }
}

static bool retype_clause(occ_retyping *r, occ_node *node) {
  const char *name = node->value.key;
  if (name[0] != '$') {
    follow_key(r, node, name);
    return retype_condition(r, node);
  }
  if (joins_filters(name)) {
    return occ_each(r, node, occ_retype_filter);
  }
  return strcmp(name, "$expr") == 0 ? occ_retype_expression(r, node) : occ_keep(r, node);
}

bool occ_retype_filter(occ_retyping *r, occ_node *node) {
  r->is_query = true;
  return occ_each(r, node, retype_clause);
}

/* The operand of $elemMatch or $pull, which tests an element or the fields of one. */
bool occ_retype_element_test(occ_retyping *r, occ_node *node) {
  const occ_field *value = &node->value;
  r->is_query = true;
  bool is_filter = value->type == BSON_TYPE_DOCUMENT && !occ_is_scalar(node->at) &&
                   (!has_operators(value) || joins_filters(occ_first_key(value)));
  return is_filter ? occ_retype_filter(r, node) : retype_condition(r, node);
}

static bool retype_key_field(occ_retyping *r, occ_node *node) {
  follow_key(r, node, node->value.key);
  return occ_retype_compared(r, node);
}

bool occ_retype_key(occ_retyping *r, occ_node *node) {
  r->is_query = true;
  return occ_each(r, node, retype_key_field);
}

static bool retype_projected(occ_retyping *r, occ_node *node) {
  return strcmp(occ_first_key(&node->value), "$elemMatch") == 0 ? retype_clause(r, node)
                                                                : occ_retype_expression(r, node);
}

static bool retype_option(occ_retyping *r, occ_node *node) {
  return strcmp(node->value.key, "projection") == 0 ? occ_each(r, node, retype_projected)
                                                    : occ_keep(r, node);
}

bool occ_retype_options(occ_retyping *r, occ_node *node) {
  r->is_query = true;
  return occ_each(r, node, retype_option);
}

/* Where `$[name]` stands in a path of the update. */
static occ_position find_identifier(const occ_retyping *r, const char *name, size_t length) {
  occ_field entry;
  occ_field field;
  for (occ_reader entries = occ_open(r->update); occ_read(&entries, &entry);) {
    occ_reader fields = occ_is_container(entry.type) ? occ_open(&entry) : (occ_reader){NULL, NULL};
    while (occ_read(&fields, &field)) {
      for (const char *use = field.key; (use = strstr(use, ".$[")) != NULL; use++) {
        if (strncmp(use + 3, name, length) != 0 || use[3 + length] != ']') {
          continue;
        }
        occ_position at = r->root;
        lua_pushlstring(r->e->L, field.key, (size_t)(use - field.key) + length + 4);
        bool is_found = occ_along_path(r, &at, lua_tostring(r->e->L, -1)) && occ_is_declared(at);
        lua_pop(r->e->L, 1);
        if (is_found) {
          return at;
        }
      }
    }
  }
  return (occ_position){0};
}

static occ_visitor retype_array_filter;

static bool retype_array_clause(occ_retyping *r, occ_node *node) {
  const char *name = node->value.key;
  if (name[0] == '$') {
    return joins_filters(name) ? occ_each(r, node, retype_array_filter) : occ_keep(r, node);
  }
  size_t length = strcspn(name, ".");
  node->at = find_identifier(r, name, length);
  if (name[length] != '\0') {
    follow_key(r, node, name + length + 1);
  }
  return retype_condition(r, node);
}

static bool retype_array_filter(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, retype_array_clause);
}

static bool retype_list_of_array_filters(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, retype_array_filter);
}

bool occ_retype_array_filters(occ_retyping *r, occ_node *node) {
  r->is_query = true;
  return occ_each(r, node, retype_list_of_array_filters);
}
