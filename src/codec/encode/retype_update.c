/* The operands of update operators. What an operator would store must have the declared type. */
#include "codec/encode/retype.h"

static bool refuse_operator(occ_retyping *r, occ_node *node) {
  return occ_refuse_declared(r, node, "which this operator does not store; use $set");
}

static bool retype_amount(occ_retyping *r, occ_node *node) {
  uint8_t type = node->at.match.type.bson;
  return type == BSON_TYPE_EOD || occ_is_numeric(type) ? occ_retype_value(r, node)
                                                       : refuse_operator(r, node);
}

static bool retype_bits(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, retype_amount);
}

static bool check_current_date(occ_retyping *r, occ_node *node) {
  occ_field kind = {0};
  if (node->value.type == BSON_TYPE_DOCUMENT) {
    occ_reader reader = occ_open(&node->value);
    occ_read(&reader, &kind);
  }
  uint8_t type = node->at.match.type.bson;
  bool is_fit = type == BSON_TYPE_EOD ||
                (type == BSON_TYPE_DATE_TIME && strcmp(occ_text_of(&kind), "timestamp") != 0);
  return is_fit ? occ_keep(r, node) : refuse_operator(r, node);
}

static bool retype_modifier(occ_retyping *r, occ_node *node) {
  return strcmp(node->value.key, "$each") == 0 ? occ_each(r, node, occ_retype_value)
                                               : occ_keep(r, node);
}

static bool retype_pushed(occ_retyping *r, occ_node *node) {
  if (occ_is_scalar(node->at)) {
    return refuse_operator(r, node);
  }
  node->at = occ_into_element(r, node->at);
  bool has_modifiers = occ_is_one_of(occ_first_key(&node->value),
                                     OCC_ANY_OF("$each", "$position", "$slice", "$sort"));
  return has_modifiers ? occ_each(r, node, retype_modifier) : occ_retype_value(r, node);
}

static bool retype_pulled(occ_retyping *r, occ_node *node) {
  node->at = occ_into_element(r, node->at);
  return occ_retype_element_test(r, node);
}

static bool retype_all_pulled(occ_retyping *r, occ_node *node) {
  node->at = occ_into_element(r, node->at);
  return occ_each(r, node, occ_retype_value);
}

static bool check_renamed(occ_retyping *r, occ_node *node) {
  r->is_query = false;
  occ_along_path(r, &node->at, occ_text_of(&node->value));
  if (node->value.type != BSON_TYPE_UTF8 || !occ_is_declared(node->at)) {
    return occ_keep(r, node);
  }
  return occ_refuse(r->e, &node->place,
                    "goes to a path with declared types, and the server would move it unconverted; "
                    "move it in modify or modify_many");
}

static occ_visitor *visitor_of(const char *name) {
  static const struct {
    const char *name;
    occ_visitor *visit;
  } operators[] = {
      {"$set", occ_retype_value}, {"$setOnInsert", occ_retype_value},
      {"$min", occ_retype_value}, {"$max", occ_retype_value},
      {"$inc", retype_amount},    {"$mul", retype_amount},
      {"$bit", retype_bits},      {"$currentDate", check_current_date},
      {"$push", retype_pushed},   {"$addToSet", retype_pushed},
      {"$pull", retype_pulled},   {"$pullAll", retype_all_pulled},
  };
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
    if (strcmp(operators[i].name, name) == 0) {
      return operators[i].visit;
    }
  }
  return NULL;
}

static bool retype_path(occ_retyping *r, occ_node *node) {
  r->is_query = false;
  if (occ_along_path(r, &node->at, node->value.key)) {
    return visitor_of(node->parent->value.key)(r, node);
  }
  return occ_refuse(r->e, &node->place, "leads into what is declared %s, which has no such field%s",
                    occ_type_phrase(node->at.match.type),
                    occ_is_scalar(node->at) ? "" : "; name an element by its index, $ or $[]");
}

static bool retype_operator(occ_retyping *r, occ_node *node) {
  if (strcmp(node->value.key, "$rename") == 0) {
    return occ_each(r, node, check_renamed);
  }
  return visitor_of(node->value.key) ? occ_each(r, node, retype_path) : occ_keep(r, node);
}

bool occ_retype_update(occ_retyping *r, occ_node *node) {
  return occ_each(r, node, retype_operator);
}
