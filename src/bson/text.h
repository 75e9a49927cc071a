/* Values as text, for tostring and for plain JSON. */
#ifndef OCC_BSON_TEXT_H
#define OCC_BSON_TEXT_H

#include "bson/reader.h"

enum { OCC_TEXT_SIZE = 64 };

/* "object_id", "date", "uuid" and so on. */
const char *occ_type_name(const occ_field *value);

/* Writes an object id, a UUID, a date, a decimal or a number. False for other types. */
bool occ_format_value(const occ_field *value, char text[OCC_TEXT_SIZE]);

#endif
