/* Compares documents by value: the order of fields and the type of a number do not count. The
 * server chooses the order of the fields that an update adds, so bytes alone cannot tell. */
#ifndef OCC_BSON_EQUAL_H
#define OCC_BSON_EQUAL_H

#include "bson/reader.h"

bool occ_equal_values(const occ_field *left, const occ_field *right);

/* `ignored` lists top-level names to skip, and ends with NULL. */
bool occ_equal_documents(const bson_t *left, const bson_t *right, const char *const *ignored);

#endif
