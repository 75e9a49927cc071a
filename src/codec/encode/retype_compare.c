/* A value that a query compares with a field takes that field's type, in an expression too. */
#include "bson/paths.h"
#include "codec/encode/retype.h"

/* A test of an array is also a test of each element, unless it names a whole list. */
static void choose_element(const occ_retyping *r, occ_node *node) {
  const occ_field *value = &node->value;
  bool is_array = node->at.match.type.bson == BSON_TYPE_ARRAY;
  bool is_whole = value->type == BSON_TYPE_DOCUMENT ? !is_array || value->size == OCC_EMPTY_SIZE
                                                    : value->type == BSON_TYPE_ARRAY;
  if (!is_whole && !occ_is_scalar(node->at)) {
    node->at = occ_into_element(r, node->at);
  }
}

bool occ_retype_compared(occ_retyping *r, occ_node *node) {
  choose_element(r, node);
  return occ_retype_value(r, node);
}

/* The server orders all numbers together, so an integer can be above 2.5. */
bool occ_retype_bound(occ_retyping *r, occ_node *node) {
  choose_element(r, node);
  uint8_t given = node->value.type;
  occ_type type = node->at.match.type;
  bool is_numeric = occ_is_numeric(type.bson);
  if (is_numeric && !occ_has_type(&node->value, type) &&
      (!occ_put_as(r, node, type) || !occ_put_as(r, node, occ_type_named("double")))) {
    return true;
  }
  bool is_fit = given == BSON_TYPE_MINKEY || given == BSON_TYPE_MAXKEY ||
                (is_numeric && occ_is_numeric(given));
  return is_fit ? occ_keep(r, node) : occ_retype_value(r, node);
}

/* What is declared for the field that an operand such as "$at" names. */
static occ_position position_of(const occ_retyping *r, const occ_field *operand) {
  const char *text = occ_text_of(operand);
  occ_position at = r->root;
  bool is_field = text[0] == '$' && text[1] != '$' && occ_along_path(r, &at, text + 1);
  return is_field ? at : (occ_position){0};
}

static bool retype_constant(occ_retyping *r, occ_node *node) {
  const occ_field *value = &node->value;
  if (occ_is_literal(value) && occ_is_declared(node->at)) {
    return occ_each(r, node, occ_retype_bound);
  }
  if (value->type == BSON_TYPE_ARRAY) {
    node->at = occ_is_scalar(node->at) ? node->at : occ_into_element(r, node->at);
    return occ_each(r, node, retype_constant);
  }
  bool is_constant = value->type != BSON_TYPE_DOCUMENT && occ_text_of(value)[0] != '$';
  return is_constant ? occ_retype_bound(r, node) : occ_retype_expression(r, node);
}

static bool retype_choices(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, occ_retype_bound);
}

static bool retype_operand(occ_retyping *r, occ_node *node) {
  occ_field other;
  occ_reader reader = occ_open(&node->parent->value);
  if (!occ_read(&reader, &other) || (node->place.index == 1 && !occ_read(&reader, &other))) {
    return occ_keep(r, node);
  }
  node->at = position_of(r, &other);
  if (node->place.index == 2 && occ_is_literal(&node->value) && occ_is_scalar(node->at) &&
      strcmp(node->parent->value.key, "$in") == 0) {
    return occ_each(r, node, retype_choices);
  }
  return retype_constant(r, node);
}

bool occ_retype_bucket(occ_retyping *r, occ_node *node) {
  occ_field grouped;
  if (strcmp(node->value.key, "boundaries") != 0 ||
      !occ_follow_path(&node->parent->value, "groupBy", &grouped)) {
    return occ_retype_expression(r, node);
  }
  node->at = position_of(r, &grouped);
  return retype_choices(r, node);
}

bool occ_retype_expression(occ_retyping *r, occ_node *node) {
  const char *name = node->value.key;
  if (strcmp(name, "$literal") == 0) {
    return occ_keep(r, node);
  }
  bool compares =
      node->value.type == BSON_TYPE_ARRAY &&
      occ_is_one_of(name, OCC_ANY_OF("$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$cmp", "$in"));
  return occ_each(r, node, compares ? retype_operand : occ_retype_expression);
}
