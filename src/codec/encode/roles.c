#include "codec/encode/roles.h"

#include <string.h>

/* A list of these ends with a NULL key, and the role of every other key. */
typedef struct {
  const char *key;
  occ_role role;
} rule;

static const rule in_command[] = {
    {"filter", OCC_AS_FILTER},
    {"query", OCC_AS_FILTER},
    {"q", OCC_AS_FILTER},
    {"partialFilterExpression", OCC_AS_FILTER},
    {"arrayFilters", OCC_AS_FILTERS},
    {"update", OCC_AS_UPDATE},
    {"u", OCC_AS_UPDATE},
    {"pipeline", OCC_AS_STAGES},
    {"projection", OCC_AS_PROJECTION},
    {"fields", OCC_AS_PROJECTION},
    {"sort", OCC_AS_PROJECTION},
    {"hint", OCC_AS_PROJECTION},
    {"let", OCC_AS_COMPUTED_FIELDS},
    {"updates", OCC_AS_COMMAND},
    {"deletes", OCC_AS_COMMAND},
    {"indexes", OCC_AS_COMMAND},
    {"explain", OCC_AS_COMMAND},
    {NULL, OCC_AS_VALUE},
};

static const rule filter_operators[] = {
    {"$and", OCC_AS_FILTERS},     {"$or", OCC_AS_FILTERS},    {"$nor", OCC_AS_FILTERS},
    {"$expr", OCC_AS_EXPRESSION}, {"$not", OCC_AS_CONDITION}, {"$elemMatch", OCC_AS_ELEMENT_FILTER},
    {"$in", OCC_AS_CHOICES},      {"$nin", OCC_AS_CHOICES},   {"$all", OCC_AS_CHOICES},
    {NULL, OCC_AS_VALUE},
};

static const rule in_update[] = {
    {"$push", OCC_AS_PUSHES},
    {"$addToSet", OCC_AS_PUSHES},
    {"$pull", OCC_AS_PULLS},
    {NULL, OCC_AS_SETS},
};

static const rule in_stage[] = {
    {"$match", OCC_AS_FILTER},
    {"$set", OCC_AS_COMPUTED_FIELDS},
    {"$addFields", OCC_AS_COMPUTED_FIELDS},
    {"$facet", OCC_AS_FACETS},
    {"$replaceWith", OCC_AS_EXPRESSION},
    {"$documents", OCC_AS_EXPRESSION},
    {NULL, OCC_AS_OPTIONS},
};

static const rule in_options[] = {
    {"pipeline", OCC_AS_STAGES},
    {"query", OCC_AS_FILTER},
    {"restrictSearchWithMatch", OCC_AS_FILTER},
    {NULL, OCC_AS_EXPRESSION},
};

static const rule in_expression[] = {
    {"$literal", OCC_AS_VALUE},
    {"$elemMatch", OCC_AS_ELEMENT_FILTER},
    {NULL, OCC_AS_EXPRESSION},
};

static occ_role look_up(const rule *rules, const char *key) {
  while (rules->key != NULL && strcmp(rules->key, key) != 0) {
    rules++;
  }
  return rules->role;
}

static occ_role of_element(occ_role list) {
  switch (list) {
  case OCC_AS_COMMAND:
    return OCC_AS_COMMAND;
  case OCC_AS_FILTERS:
    return OCC_AS_FILTER;
  case OCC_AS_UPDATE:
  case OCC_AS_STAGES:
    return OCC_AS_STAGE;
  case OCC_AS_CHOICES:
    return OCC_AS_CHOICE;
  case OCC_AS_PROJECTION:
  case OCC_AS_OPTIONS:
  case OCC_AS_COMPUTED_FIELD:
  case OCC_AS_EXPRESSION:
    return OCC_AS_EXPRESSION;
  default:
    return OCC_AS_VALUE;
  }
}

occ_role occ_role_within(occ_role parent, const char *key) {
  if (key == NULL) {
    return of_element(parent);
  }
  bool is_operator = key[0] == '$';
  switch (parent) {
  case OCC_AS_COMMAND:
    return look_up(in_command, key);
  case OCC_AS_FILTER:
  case OCC_AS_ELEMENT_FILTER:
  case OCC_AS_PULLED:
    return is_operator ? look_up(filter_operators, key) : OCC_AS_CONDITION;
  case OCC_AS_CONDITION:
  case OCC_AS_CHOICE:
    return look_up(filter_operators, key);
  case OCC_AS_UPDATE:
    return look_up(in_update, key);
  case OCC_AS_PUSHES:
    return OCC_AS_PUSHED;
  case OCC_AS_PULLS:
    return OCC_AS_PULLED;
  case OCC_AS_STAGE:
    return look_up(in_stage, key);
  case OCC_AS_FACETS:
    return OCC_AS_STAGES;
  case OCC_AS_OPTIONS:
    return look_up(in_options, key);
  case OCC_AS_PROJECTION:
    return is_operator ? look_up(in_expression, key) : parent;
  case OCC_AS_COMPUTED_FIELDS:
  case OCC_AS_COMPUTED_FIELD:
    return is_operator ? look_up(in_expression, key) : OCC_AS_COMPUTED_FIELD;
  case OCC_AS_EXPRESSION:
    return look_up(in_expression, key);
  default:
    return OCC_AS_VALUE;
  }
}
