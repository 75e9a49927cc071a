#include "bson/reader.h"

#define MALFORMED SIZE_MAX

static size_t string_size(const uint8_t *value, size_t room) {
  if (room < 5) {
    return MALFORMED;
  }
  size_t length = occ_load32(value);
  return length >= 1 && length <= room - 4 && value[length + 3] == 0 ? length + 4 : MALFORMED;
}

static size_t container_size(const uint8_t *value, size_t room) {
  if (room < OCC_EMPTY_SIZE) {
    return MALFORMED;
  }
  size_t size = occ_load32(value);
  return size <= room && occ_is_framed(value, size) ? size : MALFORMED;
}

static size_t binary_size(const uint8_t *value, size_t room) {
  if (room < 5 || occ_load32(value) > room - 5) {
    return MALFORMED;
  }
  size_t length = occ_load32(value);
  bool repeats_length = value[4] == BSON_SUBTYPE_BINARY_DEPRECATED;
  if (repeats_length && (length < 4 || occ_load32(value + 5) != length - 4)) {
    return MALFORMED;
  }
  return length + 5;
}

static size_t regex_size(const uint8_t *value, size_t room) {
  size_t pattern = strnlen((const char *)value, room) + 1;
  if (pattern >= room) {
    return MALFORMED;
  }
  return pattern + strnlen((const char *)value + pattern, room - pattern) + 1;
}

static size_t pointer_size(const uint8_t *value, size_t room) {
  size_t name = string_size(value, room);
  return name == MALFORMED ? MALFORMED : name + sizeof(bson_oid_t);
}

static size_t scoped_code_size(const uint8_t *value, size_t room) {
  size_t size = container_size(value, room);
  size_t code = size == MALFORMED ? MALFORMED : string_size(value + 4, size - 4);
  return code != MALFORMED && occ_is_framed(value + 4 + code, size - 4 - code) ? size : MALFORMED;
}

size_t occ_value_size(uint8_t type, const uint8_t *value, size_t room) {
  switch (type) {
  case BSON_TYPE_NULL:
  case BSON_TYPE_UNDEFINED:
  case BSON_TYPE_MINKEY:
  case BSON_TYPE_MAXKEY:
    return 0;
  case BSON_TYPE_BOOL:
    return room >= 1 && value[0] <= 1 ? 1 : MALFORMED;
  case BSON_TYPE_INT32:
    return 4;
  case BSON_TYPE_DOUBLE:
  case BSON_TYPE_INT64:
  case BSON_TYPE_DATE_TIME:
  case BSON_TYPE_TIMESTAMP:
    return 8;
  case BSON_TYPE_OID:
    return sizeof(bson_oid_t);
  case BSON_TYPE_DECIMAL128:
    return sizeof(bson_decimal128_t);
  case BSON_TYPE_UTF8:
  case BSON_TYPE_CODE:
  case BSON_TYPE_SYMBOL:
    return string_size(value, room);
  case BSON_TYPE_DOCUMENT:
  case BSON_TYPE_ARRAY:
    return container_size(value, room);
  case BSON_TYPE_BINARY:
    return binary_size(value, room);
  case BSON_TYPE_REGEX:
    return regex_size(value, room);
  case BSON_TYPE_DBPOINTER:
    return pointer_size(value, room);
  case BSON_TYPE_CODEWSCOPE:
    return scoped_code_size(value, room);
  default:
    return MALFORMED;
  }
}

static bool is_ascii(const uint8_t *bytes, size_t length) {
  uint64_t seen = 0;
  if (length >= 8) {
    for (size_t i = 0; i + 8 < length; i += 8) {
      seen |= occ_load64(bytes + i);
    }
    seen |= occ_load64(bytes + length - 8);
  } else if (length >= 4) {
    seen = occ_load32(bytes) | occ_load32(bytes + length - 4);
  } else if (length > 0) {
    seen = bytes[0] | bytes[length / 2] | bytes[length - 1];
  }
  return (seen & 0x8080808080808080U) == 0;
}

bool occ_is_utf8(const void *text, size_t length) {
  /* libbson lets the two-byte form of zero pass, whose first byte no UTF-8 text has. */
  return is_ascii(text, length) ||
         (bson_utf8_validate(text, length, true) && memchr(text, 0xC0, length) == NULL);
}

static bool is_valid_string(const uint8_t *string) {
  return occ_is_utf8(string + 4, occ_load32(string) - 1);
}

bool occ_has_valid_text(const occ_field *field) {
  switch (field->type) {
  case BSON_TYPE_UTF8:
  case BSON_TYPE_CODE:
  case BSON_TYPE_SYMBOL:
  case BSON_TYPE_DBPOINTER:
    return is_valid_string(field->value);
  case BSON_TYPE_CODEWSCOPE:
    return is_valid_string(field->value + 4);
  case BSON_TYPE_REGEX:
    return occ_is_utf8(field->value, field->size);
  default:
    return true;
  }
}

occ_field occ_scope(const occ_field *code) {
  size_t offset = 8 + (size_t)occ_load32(code->value + 4);
  return occ_root(code->value + offset, code->size - offset);
}
