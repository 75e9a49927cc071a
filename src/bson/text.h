/* Values as text, for tostring and for plain JSON. */
#ifndef OCC_BSON_TEXT_H
#define OCC_BSON_TEXT_H

#include "bson/reader.h"

#define OCC_BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

enum { OCC_TEXT_SIZE = 64 };

bool occ_is_uuid(const occ_field *value);

/* "object_id", "date", "uuid" and so on. */
const char *occ_type_name(const occ_field *value);

/* Writes an object id, a UUID, a date, a decimal or a number. False for other types. */
bool occ_format_value(const occ_field *value, char text[OCC_TEXT_SIZE]);

/* Skynet's bson module makes its values as strings: a zero, the BSON type, then bytes. For such a
 * string this says what it is and what to use instead; for any other it is NULL. */
const char *occ_skynet_advice(const void *text, size_t length);

/* Whether a program may store this string. Other strings pass only where they were stored. */
static inline bool occ_is_fit_text(const void *text, size_t length) {
  return occ_is_utf8(text, length) &&
         (*(const char *)text != '\0' || occ_skynet_advice(text, length) == NULL);
}

#endif
