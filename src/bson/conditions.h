/* Builds a filter that holds only while parts of a document have the values that they had.
 *
 * It uses the operators that the server compiles $jsonSchema to. A plain equality is not exact: it
 * also matches an array that contains the value, takes a missing field for null, and follows the
 * collation. In a batch's upsert it would also become part of the new document. $jsonSchema itself
 * is exact, but costs the server much more, and cannot name one element of a long array. */
#ifndef OCC_BSON_CONDITIONS_H
#define OCC_BSON_CONDITIONS_H

#include "bson/buffer.h"
#include "bson/reader.h"

/* The conditions so far. The functions below do nothing if they are given NULL for it. */
typedef struct {
  occ_bytes fields; /* Raw BSON, without a document's length and final zero. */
  size_t room;      /* A condition that would make them longer than this is left out. */
  size_t reserve;   /* This much of the room is only for small values. */
  size_t open;      /* How many conditions are open. */
} occ_conditions;

/* Whether a value can be tested whole. */
bool occ_has_room(const occ_conditions *in, const occ_field *value);

/* The name that an element has in its own conditions. */
#define OCC_ELEMENT "e"

/* NULL stands for no such field. The order of fields and the types of numbers do not count. */
void occ_require_value(occ_conditions *to, const char *name, const occ_field *value);
/* For the array that is open. */
void occ_require_length(occ_conditions *to, size_t length);
/* For the document that is open. */
void occ_require_most_fields(occ_conditions *to, size_t count);

/* An open condition, which is about whatever is added until it is closed. */
typedef struct {
  size_t start, levels[3];
  int depth;
} occ_nesting;

occ_nesting occ_open_document(occ_conditions *to, const char *name);
/* An array takes only its length and its elements. */
occ_nesting occ_open_array(occ_conditions *to, const char *name);
occ_nesting occ_open_element(occ_conditions *to, size_t index);

void occ_close_condition(occ_conditions *to, const occ_nesting *open);
void occ_drop_condition(occ_conditions *to, const occ_nesting *open);

/* False if there are none. The caller frees `fields`. */
bool occ_conditions_append(const occ_conditions *conditions, bson_t *filter);

#endif
