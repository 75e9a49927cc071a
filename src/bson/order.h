/* The order in which the server sorts values, without a collation. */
#ifndef OCC_BSON_ORDER_H
#define OCC_BSON_ORDER_H

#include "bson/reader.h"

static inline bool occ_is_numeric(uint8_t type) {
  return occ_is_number(type) || type == BSON_TYPE_DECIMAL128;
}

/* Negative, zero or positive. Numbers compare by value, and the order of a document's fields
 * counts. Both values must be well formed. */
int occ_order(const occ_field *a, const occ_field *b);

#endif
