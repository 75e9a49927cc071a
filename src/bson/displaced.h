/* Finds the strings that take the place of a stored date, object id, UUID or decimal, and the
 * numbers that take the place of a decimal. */
#ifndef OCC_BSON_DISPLACED_H
#define OCC_BSON_DISPLACED_H

#include "bson/text.h"

/* The type that a string takes in the place of this value, or EOD. Binary stands for a UUID. */
static inline uint8_t occ_kept_type(const occ_field *value) {
  bool is_kept = value->type == BSON_TYPE_DATE_TIME || value->type == BSON_TYPE_OID ||
                 value->type == BSON_TYPE_DECIMAL128 ||
                 (value->type == BSON_TYPE_BINARY && occ_is_uuid(value));
  return is_kept ? value->type : BSON_TYPE_EOD;
}

static inline bool occ_is_kept(uint8_t type) {
  return type == BSON_TYPE_DATE_TIME || type == BSON_TYPE_OID || type == BSON_TYPE_DECIMAL128 ||
         type == BSON_TYPE_BINARY;
}

static inline bool occ_takes_type(uint8_t given, uint8_t kept) {
  return given == BSON_TYPE_UTF8 ? occ_is_kept(kept)
                                 : kept == BSON_TYPE_DECIMAL128 && occ_is_number(given);
}

typedef struct {
  uint32_t offset; /* Of the string's or number's value, in the new document. */
  uint8_t type;    /* The stored one. Binary stands for a UUID. */
} occ_displacement;

/* Returns how many there are. Unless `found` is NULL, it receives them in order. */
size_t occ_find_displaced(const occ_field *stored, const occ_field *given, occ_displacement *found);

#endif
