/* The one conversion of text and numbers to other types. It is exact, or it fails. */
#ifndef OCC_BSON_CONVERT_H
#define OCC_BSON_CONVERT_H

#include "bson/reader.h"

/* `bson` is EOD for no type. INT32 stands for an integer of either size. */
typedef struct {
  uint8_t bson, subtype;
  bool is_uuid;
} occ_type;

/* A result takes at most this many bytes more than what it was made from. */
enum { OCC_CONVERSION_GROWTH = 32 };

typedef struct {
  uint8_t *bytes; /* The caller's. */
  size_t size;
  uint8_t type;
} occ_converted;

/* The type that a word of the option `types` names, or none. */
occ_type occ_type_named(const char *name);

/* "a date", "an object id" and so on. */
const char *occ_type_phrase(occ_type type);

bool occ_has_type(const occ_field *value, occ_type type);

static inline bool occ_is_numeric(uint8_t type) {
  return occ_is_number(type) || type == BSON_TYPE_DECIMAL128;
}

/* Both return NULL, or words that complete "it must be" and never quote the value. A zero must
 * follow the text. */
const char *occ_convert_text(const char *text, size_t length, occ_type type, occ_converted *to);
const char *occ_convert(const occ_field *value, occ_type type, occ_converted *to);

/* The same words, for text that would convert and is no amount: "NaN" or "Infinity" for a decimal.
 * It passes in place of such a value, as plain JSON writes one so. `stored` may be NULL. */
const char *occ_check_amount(const char *text, occ_type type, const occ_field *stored);

#endif
