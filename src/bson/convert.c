#include "bson/convert.h"

#include "bson/parse.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
  const char *name;
  occ_type type;
  const char *phrase, *form;
} description;

#define INTEGER_FORM "a whole number that fits 64 bits, or its digits as text"

static const description descriptions[] = {
    {"date", {BSON_TYPE_DATE_TIME, 0, false}, "a date", OCC_DATE_FORM},
    {"object_id", {BSON_TYPE_OID, 0, false}, "an object id", "24 hexadecimal digits"},
    {"uuid",
     {BSON_TYPE_BINARY, BSON_SUBTYPE_UUID, true},
     "a UUID",
     "32 hexadecimal digits, alone or grouped 8-4-4-4-12"},
    {"decimal",
     {BSON_TYPE_DECIMAL128, 0, false},
     "a decimal",
     "a number such as \"19.99\", of at most 34 digits, with no spaces, commas or units"},
    {"binary", {BSON_TYPE_BINARY, 0, false}, "a binary value", "base64"},
    {"int64", {BSON_TYPE_INT64, 0, false}, "an int64", INTEGER_FORM},
    {"integer", {BSON_TYPE_INT32, 0, false}, "an integer", INTEGER_FORM},
    {"double",
     {BSON_TYPE_DOUBLE, 0, false},
     "a double",
     "a number such as 0.25, with no more digits than a double holds"},
    {"boolean", {BSON_TYPE_BOOL, 0, false}, "a boolean", "true or false"},
    {"array", {BSON_TYPE_ARRAY, 0, false}, "an array", "a list"},
    {NULL, {BSON_TYPE_EOD, 0, false}, "", ""},
};

occ_type occ_type_named(const char *name) {
  const description *at = descriptions;
  while (at->name != NULL && strcmp(at->name, name) != 0) {
    at++;
  }
  return at->type;
}

static const description *describe(occ_type type) {
  const description *at = descriptions;
  while (at->name != NULL && (at->type.bson != type.bson || at->type.is_uuid != type.is_uuid)) {
    at++;
  }
  return at;
}

const char *occ_type_phrase(occ_type type) {
  return describe(type)->phrase;
}

bool occ_has_type(const occ_field *value, occ_type type) {
  if (type.is_uuid) {
    return occ_is_uuid(value);
  }
  return value->type == type.bson ||
         (type.bson == BSON_TYPE_INT32 && value->type == BSON_TYPE_INT64);
}

static bool put64(uint64_t bits, occ_converted *to) {
  occ_store64(to->bytes, bits);
  to->size = sizeof bits;
  return true;
}

static bool put_integer(int64_t integer, occ_converted *to) {
  put64((uint64_t)integer, to);
  if (to->type == BSON_TYPE_INT32 && integer >= INT32_MIN && integer <= INT32_MAX) {
    to->size = 4; /* The low bytes come first. */
  } else {
    to->type = BSON_TYPE_INT64;
  }
  return true;
}

static bool parse_binary(const char *text, size_t length, occ_type type, occ_converted *to) {
  size_t header = occ_binary_header(type.subtype);
  size_t count = 16;
  if (type.is_uuid ? !occ_parse_uuid(text, length, to->bytes + header)
                   : !occ_parse_base64(text, length, to->bytes + header, &count)) {
    return false;
  }
  occ_frame_binary(to->bytes, count, type.subtype);
  to->size = header + count;
  return true;
}

static bool parse_boolean(const char *text, size_t length, occ_converted *to) {
  to->bytes[0] = text[0] == 't';
  to->size = 1;
  return strlen(text) == length && strcmp(text, to->bytes[0] ? "true" : "false") == 0;
}

static bool parse(const char *text, size_t length, occ_type type, occ_converted *to) {
  int64_t integer;
  double number;
  switch (type.bson) {
  case BSON_TYPE_OID:
    to->size = sizeof(bson_oid_t);
    return occ_parse_object_id(text, length, to->bytes);
  case BSON_TYPE_DECIMAL128:
    to->size = sizeof(bson_decimal128_t);
    return occ_parse_decimal(text, length, to->bytes);
  case BSON_TYPE_DATE_TIME:
    return occ_parse_date(text, length, &integer) && put64((uint64_t)integer, to);
  case BSON_TYPE_INT32:
  case BSON_TYPE_INT64:
    return occ_parse_whole(text, length, &integer) && put_integer(integer, to);
  case BSON_TYPE_DOUBLE:
    return occ_parse_double(text, length, &number) && put64(occ_double_bits(number), to);
  case BSON_TYPE_BINARY:
    return parse_binary(text, length, type, to);
  case BSON_TYPE_BOOL:
    return parse_boolean(text, length, to);
  default:
    return false;
  }
}

const char *occ_convert_text(const char *text, size_t length, occ_type type, occ_converted *to) {
  to->type = type.bson;
  if (!parse(text, length, type, to)) {
    return type.bson == BSON_TYPE_DATE_TIME ? occ_date_advice(text, length) : describe(type)->form;
  }
  /* Many ids are saved as the same 1.23457E+18. */
  bool is_whole = type.bson == BSON_TYPE_INT32 || type.bson == BSON_TYPE_INT64;
  if (is_whole && (memchr(text, 'E', length) || memchr(text, 'e', length))) {
    return "written with all its digits and no exponent; a spreadsheet rounds a long number unless "
           "its column is text";
  }
  return NULL;
}

const char *occ_check_amount(const char *text, occ_type type, const occ_field *stored) {
  if (type.bson != BSON_TYPE_DECIMAL128 || strpbrk(text, "0123456789") != NULL) {
    return NULL;
  }
  enum { NOT_FINITE = 0x78 }; /* In a decimal's last byte. */
  bool was_none = stored && stored->type == BSON_TYPE_DECIMAL128 &&
                  (stored->value[stored->size - 1] & NOT_FINITE) == NOT_FINITE;
  return was_none ? NULL : describe(type)->form;
}

/* A number stands for its fewest digits, so 19.9 is not 19.899999999999998. */
static bool convert_digits(const occ_field *value, occ_type type, occ_converted *to) {
  char digits[OCC_TEXT_SIZE];
  occ_format_value(value, digits);
  size_t length = strlen(digits);
  if (value->type == BSON_TYPE_DOUBLE && length > 2 && strcmp(digits + length - 2, ".0") == 0) {
    length -= 2; /* Not every Lua tells 6.0 from 6. */
    digits[length] = '\0';
  }
  return parse(digits, length, type, to);
}

/* Any 15 digits survive in a double, and so does a whole number below 2^53. Of a longer number, a
 * JSON reader or arithmetic may have changed the end. */
static bool has_sure_digits(double number) {
  char digits[OCC_TEXT_SIZE];
  bson_snprintf(digits, sizeof digits, "%.15g", number);
  return strtod(digits, NULL) == number || (fabs(number) < 0x1p53 && number == floor(number));
}

static bool convert_number(const occ_field *value, occ_type type, occ_converted *to) {
  if (value->type == BSON_TYPE_DOUBLE) {
    /* A larger double may be an integer that a JSON reader has already rounded. */
    double size = fabs(occ_load_double(value->value));
    return (type.bson == BSON_TYPE_DECIMAL128 ? isfinite(size) : size < 0x1p53) &&
           convert_digits(value, type, to);
  }
  if (value->type == BSON_TYPE_INT64 && type.bson == BSON_TYPE_DOUBLE) {
    int64_t integer = (int64_t)occ_load64(value->value);
    double number = (double)integer;
    return number < 0x1p63 && (int64_t)number == integer && put64(occ_double_bits(number), to);
  }
  return convert_digits(value, type, to);
}

const char *occ_convert(const occ_field *value, occ_type type, occ_converted *to) {
  if (value->type == BSON_TYPE_UTF8) {
    return occ_convert_text((const char *)value->value + 4, value->size - 5, type, to);
  }
  to->type = type.bson;
  if (type.bson == BSON_TYPE_ARRAY && value->type == BSON_TYPE_DOCUMENT &&
      value->size == OCC_EMPTY_SIZE) {
    to->size = OCC_EMPTY_SIZE;
    memcpy(to->bytes, value->value, to->size);
    return NULL;
  }
  if (occ_is_numeric(value->type) && type.bson == BSON_TYPE_DATE_TIME) {
    return OCC_DATE_FORM "; " OCC_NUMBER_FOR_DATE;
  }
  if (value->type == BSON_TYPE_DOUBLE && type.bson == BSON_TYPE_DECIMAL128 &&
      !has_sure_digits(occ_load_double(value->value))) {
    return "text such as \"19.99\", or a number of at most 15 digits; a longer one may have been "
           "rounded, so round it yourself or give its digits as text";
  }
  bool is_exact =
      occ_is_numeric(value->type) && occ_is_numeric(type.bson) && convert_number(value, type, to);
  return is_exact ? NULL : describe(type)->form;
}
