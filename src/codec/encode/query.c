/* What MongoDB's operators mean for the tables below them. */
#include "codec/encode/encoder.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool is_named(const occ_place *place, const char *const *names) {
  for (; *names != NULL; names++) {
    if (place->key[0] == (*names)[0] && strcmp(place->key, *names) == 0) {
      return true;
    }
  }
  return false;
}

static bool is_operator(const occ_place *place) {
  return place->key[0] == '$';
}

static occ_path_match into_element(const occ_layout *layout, occ_path_match array) {
  return occ_path_match_step(layout, array, "*", 1);
}

static occ_path_match along_path(const occ_layout *layout, const occ_place *place) {
  occ_path_match match = place->parent->match;
  const char *end = place->key + place->key_length;
  for (const char *part = place->key; part <= end;) {
    size_t length = strcspn(part, ".");
    match = occ_path_match_step(layout, match, part, length);
    part += length + 1;
  }
  return match;
}

static bool joins_filters(const occ_place *place) {
  return is_named(place, NAMES("$and", "$or", "$nor"));
}

static void enter_operator(const occ_layout *layout, occ_place *place) {
  occ_path_match match = place->parent->match;
  place->context = is_named(place, NAMES("$expr")) ? OCC_IN_EXPRESSION : OCC_IN_OPERATOR;
  place->wants_list =
      joins_filters(place) || is_named(place, NAMES("$in", "$nin", "$all", "$each"));
  place->match = is_named(place, NAMES("$elemMatch")) ? into_element(layout, match) : match;
}

static void enter_field(const occ_layout *layout, occ_place *place) {
  const occ_place *parent = place->parent;
  if (place->index > 0 && is_operator(parent) && parent->wants_list) {
    place->match = parent->match;
    return;
  }
  place->match = along_path(layout, place);
  if (is_named(parent, NAMES("$push", "$addToSet", "$pull"))) {
    place->match = into_element(layout, place->match);
  }
  place->wants_list =
      is_named(parent, NAMES("$pullAll")) ||
      (parent->parent == NULL && is_named(place, NAMES("pipeline", "arrayFilters")));
}

static bool reads_another_collection(const occ_place *stage) {
  return is_named(stage, NAMES("$lookup", "$unionWith"));
}

/* An operator in an element of a list. Below another operator, such a list is mostly data. */
static bool is_stage(const occ_place *place) {
  const occ_place *parent = place->parent;
  return is_operator(place) && parent->index > 0 &&
         (parent->context == OCC_AT_TOP || parent->context == OCC_IN_PIPELINE) &&
         !joins_filters(place) && !is_named(place, NAMES("$expr"));
}

static void enter_stage(const occ_layout *layout, occ_place *place) {
  bool names_fields = is_named(
      place, NAMES("$match", "$set", "$addFields", "$project", "$replaceWith", "$replaceRoot"));
  for (const occ_place *above = place; above != NULL; above = above->parent) {
    names_fields &= !reads_another_collection(above);
  }
  place->context = is_named(place, NAMES("$match")) ? OCC_IN_OPERATOR : OCC_IN_EXPRESSION;
  place->wants_list = is_named(place, NAMES("$documents"));
  place->match = names_fields ? occ_path_match_start(layout) : (occ_path_match){0};
}

static bool takes_lists(const occ_place *operator_) {
  return is_named(operator_, NAMES("$concatArrays", "$setUnion", "$setIntersection",
                                   "$setDifference", "$setEquals", "$setIsSubset", "$size",
                                   "$anyElementTrue", "$allElementsTrue", "$arrayToObject"));
}

/* Whether an operand, or its content, becomes the operator's result. */
static bool is_passed_on(const occ_place *operand) {
  if (is_named(operand->parent, NAMES("$cond"))) {
    return operand->index > 1 || is_named(operand, NAMES("then", "else"));
  }
  return is_named(operand->parent, NAMES("$ifNull", "$mergeObjects", "$concatArrays"));
}

static void enter_operand(occ_place *place) {
  const occ_place *operator_ = place->parent;
  place->wants_list = takes_lists(operator_) ||
                      (place->index == 2 && is_named(operator_, NAMES("$in"))) ||
                      (place->index == 1 && is_named(operator_, NAMES("$arrayElemAt", "$slice"))) ||
                      (is_named(place, NAMES("input")) &&
                       is_named(operator_, NAMES("$map", "$filter", "$reduce", "$sortArray")));
  if (is_passed_on(place)) {
    place->match = operator_->parent->match;
    place->wants_list |= operator_->parent->wants_list;
  }
}

static void enter_expression(const occ_layout *layout, occ_place *place) {
  const occ_place *parent = place->parent;
  if (is_named(place, NAMES("$literal"))) {
    place->context = OCC_IN_LITERAL;
    place->match = parent->match;
    place->wants_list = parent->wants_list;
  } else if (is_operator(place)) {
    place->wants_list = takes_lists(place) || joins_filters(place);
  } else if (is_named(parent, NAMES("$facet")) ||
             (reads_another_collection(parent) && is_named(place, NAMES("pipeline")))) {
    place->context = OCC_IN_PIPELINE;
    place->wants_list = true;
  } else if (is_named(parent, NAMES("$replaceRoot"))) {
    place->match = parent->match;
  } else if (is_operator(parent) && !is_stage(parent)) {
    enter_operand(place);
  } else {
    place->match = along_path(layout, place);
  }
}

void occ_query_enter(const occ_layout *layout, occ_place *place) {
  place->context = place->parent->context;
  place->match = (occ_path_match){0};
  place->wants_list = false;
  if (is_stage(place)) {
    enter_stage(layout, place);
  } else if (place->context == OCC_IN_EXPRESSION) {
    enter_expression(layout, place);
  } else if (place->context == OCC_IN_LITERAL) {
    place->match = occ_path_match_step(layout, place->parent->match, place->key, place->key_length);
  } else if (is_operator(place)) {
    enter_operator(layout, place);
  } else {
    enter_field(layout, place);
  }
}

bool occ_query_wants_order(const occ_layout *layout, const occ_place *place) {
  /* A raw command has no layout, and has always been free to send sortBy with its keys sorted. */
  return is_named(place, NAMES("$sort")) ||
         (layout != NULL && is_named(place, NAMES("sortBy")) &&
          is_named(place->parent, NAMES("$setWindowFields", "$fill", "$sortArray", "$top", "$topN",
                                        "$bottom", "$bottomN")));
}
