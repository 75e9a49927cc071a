/* Reads raw BSON, checking every length. It needs no alignment and inlines, unlike bson_iter_t. */
#ifndef OCC_BSON_READER_H
#define OCC_BSON_READER_H

#include <bson/bson.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
  OCC_MAX_SIZE = 16 * 1024 * 1024,
  OCC_MAX_DEPTH = 180,         /* Of a stored document; its root is level 1. */
  OCC_MAX_MESSAGE_DEPTH = 200, /* Of a command or a reply, which wrap documents. */
  OCC_EMPTY_SIZE = 5,          /* A length and a final zero. */
};

typedef struct {
  uint8_t type;
  const char *key;
  size_t key_length;
  const uint8_t *value;
  size_t size;
} occ_field;

typedef struct {
  const uint8_t *at;
  const uint8_t *end; /* The container's final zero. */
} occ_reader;

static inline uint32_t occ_load32(const uint8_t *bytes) {
  uint32_t number;
  memcpy(&number, bytes, sizeof number);
  return BSON_UINT32_FROM_LE(number);
}

static inline uint64_t occ_load64(const uint8_t *bytes) {
  uint64_t number;
  memcpy(&number, bytes, sizeof number);
  return BSON_UINT64_FROM_LE(number);
}

static inline double occ_load_double(const uint8_t *bytes) {
  uint64_t bits = occ_load64(bytes);
  double number;
  memcpy(&number, &bits, sizeof number);
  return number;
}

/* Of an int32 or an int64. */
static inline int64_t occ_load_integer(const occ_field *number) {
  return number->type == BSON_TYPE_INT32 ? (int32_t)occ_load32(number->value)
                                         : (int64_t)occ_load64(number->value);
}

static inline void occ_store32(uint8_t *bytes, uint32_t number) {
  number = BSON_UINT32_TO_LE(number);
  memcpy(bytes, &number, sizeof number);
}

static inline void occ_store64(uint8_t *bytes, uint64_t number) {
  number = BSON_UINT64_TO_LE(number);
  memcpy(bytes, &number, sizeof number);
}

static inline uint64_t occ_double_bits(double number) {
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

/* memcmp and memcpy for keys, which are so short that a call costs more than the work. */
static inline bool occ_same_short(const void *a, const void *b, size_t size) {
  const uint8_t *left = a;
  const uint8_t *right = b;
  if (size > 8) {
    return memcmp(a, b, size) == 0;
  }
  if (size >= 4) {
    return occ_load32(left) == occ_load32(right) &&
           occ_load32(left + size - 4) == occ_load32(right + size - 4);
  }
  return size == 0 || (left[0] == right[0] && left[size / 2] == right[size / 2] &&
                       left[size - 1] == right[size - 1]);
}

static inline void occ_copy_short(uint8_t *to, const void *bytes, size_t size) {
  const uint8_t *from = bytes;
  if (size > 16) {
    memcpy(to, from, size);
  } else if (size >= 8) {
    memcpy(to, from, 8);
    memcpy(to + size - 8, from + size - 8, 8);
  } else if (size >= 4) {
    memcpy(to, from, 4);
    memcpy(to + size - 4, from + size - 4, 4);
  } else if (size > 0) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
}

static inline bool occ_is_container(uint8_t type) {
  return type == BSON_TYPE_DOCUMENT || type == BSON_TYPE_ARRAY;
}

static inline bool occ_is_number(uint8_t type) {
  return type == BSON_TYPE_INT32 || type == BSON_TYPE_INT64 || type == BSON_TYPE_DOUBLE;
}

static inline size_t occ_number_size(uint8_t type) {
  return type == BSON_TYPE_INT32 ? 4 : 8;
}

/* Whether a container starts with its own size and ends with a zero. */
static inline bool occ_is_framed(const uint8_t *bytes, size_t size) {
  return size >= OCC_EMPTY_SIZE && occ_load32(bytes) == size && bytes[size - 1] == 0;
}

/* A whole document, which must be framed, as a field with no key. */
static inline occ_field occ_root(const uint8_t *bytes, size_t size) {
  return (occ_field){BSON_TYPE_DOCUMENT, "", 0, bytes, size};
}

static inline occ_reader occ_open(const occ_field *container) {
  return (occ_reader){container->value + 4, container->value + container->size - 1};
}

/* The size of a value, or SIZE_MAX if it is malformed or needs more than `room`. */
size_t occ_value_size(uint8_t type, const uint8_t *value, size_t room);

/* The same, without a call for the commonest types. Any size above `room` means malformed. */
static inline size_t occ_measure(uint8_t type, const uint8_t *value, size_t room) {
  if (occ_is_number(type)) {
    return occ_number_size(type);
  }
  if (room < OCC_EMPTY_SIZE || (type != BSON_TYPE_UTF8 && !occ_is_container(type))) {
    return occ_value_size(type, value, room);
  }
  uint64_t size = (uint64_t)occ_load32(value) + (type == BSON_TYPE_UTF8 ? 4 : 0);
  return size >= OCC_EMPTY_SIZE && size <= room && value[size - 1] == 0 ? (size_t)size : SIZE_MAX;
}

/* False at the end and at a malformed field alike; occ_finished tells them apart. */
static inline bool occ_read(occ_reader *reader, occ_field *field) {
  if (reader->at >= reader->end) {
    return false;
  }
  field->type = reader->at[0];
  field->key = (const char *)reader->at + 1;
  field->key_length = strlen(field->key); /* The container's final zero stops it. */
  field->value = reader->at + field->key_length + 2;
  if (field->value > reader->end) {
    return false;
  }
  size_t room = (size_t)(reader->end - field->value);
  field->size = occ_measure(field->type, field->value, room);
  if (field->size > room) {
    return false;
  }
  reader->at = field->value + field->size;
  return true;
}

static inline bool occ_finished(const occ_reader *reader) {
  return reader->at == reader->end;
}

static inline bool occ_same_value(const occ_field *a, const occ_field *b) {
  return a->type == b->type && a->size == b->size && memcmp(a->value, b->value, a->size) == 0;
}

/* What comes before the bytes of a binary value. The old subtype repeats the length. */
static inline size_t occ_binary_header(uint8_t subtype) {
  return subtype == BSON_SUBTYPE_BINARY_DEPRECATED ? 9 : 5;
}

/* Fills in that header, for `length` bytes. */
static inline void occ_frame_binary(uint8_t *value, size_t length, uint8_t subtype) {
  size_t header = occ_binary_header(subtype);
  occ_store32(value + header - 4, (uint32_t)length);
  occ_store32(value, (uint32_t)(header + length - 5));
  value[4] = subtype;
}

/* Zero bytes are allowed. */
bool occ_is_utf8(const void *text, size_t length);

/* Whether the text in a field's value, if it has any, is UTF-8. Containers are not entered. */
bool occ_has_valid_text(const occ_field *field);

/* The scope of a field of type code with scope. */
occ_field occ_scope(const occ_field *code);

#endif
