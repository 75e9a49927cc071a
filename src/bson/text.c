#include "bson/text.h"

#include "bson/keys.h"

#include <stdlib.h>
#include <time.h>

bool occ_is_uuid(const occ_field *value) {
  return value->type == BSON_TYPE_BINARY && value->size == 21 &&
         value->value[4] == BSON_SUBTYPE_UUID;
}

const char *occ_type_name(const occ_field *value) {
  static const char *const names[UINT8_MAX + 1] = {
      [BSON_TYPE_DOUBLE] = "double",        [BSON_TYPE_BINARY] = "binary",
      [BSON_TYPE_UNDEFINED] = "undefined",  [BSON_TYPE_OID] = "object_id",
      [BSON_TYPE_DATE_TIME] = "date",       [BSON_TYPE_REGEX] = "regex",
      [BSON_TYPE_DBPOINTER] = "db_pointer", [BSON_TYPE_CODE] = "code",
      [BSON_TYPE_SYMBOL] = "symbol",        [BSON_TYPE_CODEWSCOPE] = "code_with_scope",
      [BSON_TYPE_TIMESTAMP] = "timestamp",  [BSON_TYPE_INT64] = "int64",
      [BSON_TYPE_DECIMAL128] = "decimal",   [BSON_TYPE_MAXKEY] = "max_key",
      [BSON_TYPE_MINKEY] = "min_key",
  };
  return occ_is_uuid(value) ? "uuid" : names[value->type];
}

/* Writes hex digits where `form` has an x, and its other characters as they are. */
static void format_hex(const uint8_t *bytes, const char *form, char *text) {
  static const char hex[] = "0123456789abcdef";
  for (size_t digits = 0; (*text = *form) != '\0'; text++, form++) {
    if (*form == 'x') {
      *text = hex[digits % 2 == 0 ? bytes[digits / 2] >> 4 : bytes[digits / 2] & 0x0F];
      digits++;
    }
  }
}

/* As JavaScript does, with a sign and six digits for a year outside 0 to 9999. */
static void format_date(int64_t ms, char *text) {
  int fraction = (int)(((ms % 1000) + 1000) % 1000);
  time_t seconds = (time_t)((ms / 1000) - (ms % 1000 < 0));
  struct tm date = {0};
  gmtime_r(&seconds, &date);
  int year = date.tm_year + 1900;
  int length =
      bson_snprintf(text, OCC_TEXT_SIZE, year >= 0 && year <= 9999 ? "%04d" : "%+07d", year);
  bson_snprintf(text + length, OCC_TEXT_SIZE - (size_t)length, "-%02d-%02dT%02d:%02d:%02d.%03dZ",
                date.tm_mon + 1, date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec, fraction);
}

/* The fewest digits that read back exactly, and a point so that it reads back as a double. */
static void format_double(double number, char *text) {
  for (int digits = 15; digits <= 17; digits++) {
    bson_snprintf(text, OCC_TEXT_SIZE, "%.*g", digits, number);
    if (strtod(text, NULL) == number) {
      break;
    }
  }
  size_t whole = strspn(text, "-0123456789");
  if (text[whole] == '\0') {
    memcpy(text + whole, ".0", sizeof ".0");
  } else if (text[whole] == ',') { /* The locale's point. */
    text[whole] = '.';
  }
}

bool occ_format_value(const occ_field *value, char text[OCC_TEXT_SIZE]) {
  const uint8_t *bytes = value->value;
  switch (value->type) {
  case BSON_TYPE_OID:
    format_hex(bytes, "xxxxxxxxxxxxxxxxxxxxxxxx", text);
    return true;
  case BSON_TYPE_DATE_TIME:
    format_date((int64_t)occ_load64(bytes), text);
    return true;
  case BSON_TYPE_INT32:
    occ_format_integer((int32_t)occ_load32(bytes), text);
    return true;
  case BSON_TYPE_INT64:
    occ_format_integer((int64_t)occ_load64(bytes), text);
    return true;
  case BSON_TYPE_DOUBLE:
    format_double(occ_load_double(bytes), text);
    return true;
  case BSON_TYPE_DECIMAL128:
    bson_decimal128_to_string(
        &(bson_decimal128_t){.low = occ_load64(bytes), .high = occ_load64(bytes + 8)}, text);
    return true;
  default:
    if (occ_is_uuid(value)) {
      format_hex(bytes + 5, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", text);
    }
    return occ_is_uuid(value);
  }
}

const char *occ_skynet_advice(const void *text, size_t length) {
  const uint8_t *bytes = text;
  switch (length >= 2 && bytes[0] == 0 ? bytes[1] : BSON_TYPE_EOD) {
  case BSON_TYPE_NULL:
    return length == 2 ? "bson.null; use occ.null" : NULL;
  case BSON_TYPE_MINKEY:
  case BSON_TYPE_MAXKEY:
    return length == 2 ? "bson.minkey or bson.maxkey; get one from occ.from_json" : NULL;
  case BSON_TYPE_INT64:
    return length == 10 ? "bson.int64; use occ.int64" : NULL;
  case BSON_TYPE_DATE_TIME:
    return length == 6 ? "bson.date; use occ.date_ms(seconds * 1000)" : NULL;
  case BSON_TYPE_OID:
    return length == 14 ? "bson.objectid; use occ.object_id" : NULL;
  case BSON_TYPE_TIMESTAMP:
    return length == 10 ? "bson.timestamp; use occ.timestamp" : NULL;
  case BSON_TYPE_BINARY:
    return length >= 3 && bytes[2] == 0 ? "bson.binary; use occ.binary" : NULL;
  case BSON_TYPE_REGEX:
    return occ_value_size(BSON_TYPE_REGEX, bytes + 2, length - 2) == length - 2
               ? "bson.regex; use occ.regex"
               : NULL;
  default:
    return NULL;
  }
}
