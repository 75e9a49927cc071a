/* Finds the strings that take the place of a stored date, object id, UUID or decimal, and the
 * numbers that take the place of a decimal. */
#ifndef OCC_BSON_DISPLACED_H
#define OCC_BSON_DISPLACED_H

#include "bson/reader.h"

typedef struct {
  uint32_t offset; /* Of the string's or number's value, in the new document. */
  uint8_t type;    /* The stored one. Binary stands for a UUID. */
} occ_displacement;

/* Counts them, and lists them in order unless `found` is NULL. */
size_t occ_find_displaced(const occ_field *stored, const occ_field *given, occ_displacement *found);

#endif
