/* A shape is what a Lua table cannot say about the container that it came from: the order of its
 * keys, the types of its numbers and of what text may replace, and whether it is an array. It
 * covers one level, and is a Lua string: a kind, then hints. A hint is a type, a byte for its flag
 * and the length of its key, the key and, if flagged, a sized value. */
#ifndef OCC_CODEC_SHAPE_H
#define OCC_CODEC_SHAPE_H

#include "bson/displaced.h"
#include "codec/base/codec.h"

#include <math.h>

enum { OCC_LONG_KEY = 63 }; /* A hint has six bits for the length; from here on it is measured. */

typedef enum {
  OCC_SHAPE_NONE,
  OCC_SHAPE_DOCUMENT,
  OCC_SHAPE_ORDERED,       /* A document from occ.ordered. */
  OCC_SHAPE_UNTYPED,       /* A document from plain JSON. */
  OCC_SHAPE_ARRAY,         /* One hint for all. With a kept type, its key is their count. */
  OCC_SHAPE_MIXED,         /* An array with a hint for each element. */
  OCC_SHAPE_DECLARED,      /* An array from occ.array, or an empty one from plain JSON; no hints. */
  OCC_SHAPE_UNTYPED_ARRAY, /* Any other array from plain JSON; no hints. */
  OCC_SHAPE_VERBATIM,      /* An array at an int_keys path; its BSON stands in place of hints. */
} occ_shape_kind;

typedef enum {
  OCC_HINT_TYPE,     /* No value. */
  OCC_HINT_VALUE,    /* A NaN, text that is not UTF-8, or a number in a mixed array. */
  OCC_HINT_SHADOWED, /* A repeat of a key, which the table does not show. */
} occ_hint_flag;

typedef struct {
  occ_shape_kind kind;
  const uint8_t *at, *end;
} occ_shape;

typedef struct {
  occ_field field; /* Its value is NULL with OCC_HINT_TYPE. */
  occ_hint_flag flag;
} occ_hint;

/* What making a shape learns about its container. */
typedef struct {
  size_t count;
  bool repeats_keys;
} occ_outline;

/* Pushes the shape of a container, without the key `hidden`, which may be NULL. The kind ARRAY may
 * give MIXED. An array taken as a document has the keys 1 to n. Returns false, with nothing pushed,
 * if the container's own level is malformed. */
bool occ_shape_push(occ_codec *codec, const occ_field *container, occ_shape_kind kind,
                    const char *hidden, occ_outline *outline);

/* Adds the hint of a key with no stored type. */
void occ_shape_add_key(occ_buffer *shape, const char *key, size_t length);

/* The shape at `index`; of kind NONE for nil. */
static inline occ_shape occ_shape_at(lua_State *L, int index) {
  size_t size;
  const uint8_t *bytes = (const uint8_t *)lua_tolstring(L, index, &size);
  return bytes ? (occ_shape){bytes[0], bytes + 1, bytes + size} : (occ_shape){OCC_SHAPE_NONE, 0, 0};
}

/* Other types need no hint, and leaving them out lets more tables share a shape. */
static inline uint8_t occ_hint_type(const occ_field *field) {
  uint8_t type = field->type;
  return occ_is_number(type) || type == BSON_TYPE_ARRAY ? type : occ_kept_type(field);
}

/* The same for a field that has just been written from `head` to `end`. */
static inline uint8_t occ_written_hint_type(const uint8_t *head, size_t key_length,
                                            const uint8_t *end) {
  const uint8_t *value = head + key_length + 2;
  return occ_hint_type(&(occ_field){.type = *head, .value = value, .size = (size_t)(end - value)});
}

/* LuaJIT drops the payload of a NaN, and encoding refuses some strings when they are new. */
static inline bool occ_needs_value(const occ_field *field) {
  return (field->type == BSON_TYPE_DOUBLE && isnan(occ_load_double(field->value))) ||
         (field->type == BSON_TYPE_UTF8 && !occ_is_fit_text(field->value + 4, field->size - 5));
}

static inline occ_shape_kind occ_untyped_kind(const occ_field *container) {
  if (container->type != BSON_TYPE_ARRAY) {
    return OCC_SHAPE_UNTYPED;
  }
  return container->size == OCC_EMPTY_SIZE ? OCC_SHAPE_DECLARED : OCC_SHAPE_UNTYPED_ARRAY;
}

static inline bool occ_shape_is_array(occ_shape_kind kind) {
  return kind >= OCC_SHAPE_ARRAY;
}

/* Whether this shape takes precedence over that of the stored container which its table
 * replaces. */
static inline bool occ_shape_is_firm(occ_shape_kind kind) {
  return kind != OCC_SHAPE_NONE && kind != OCC_SHAPE_UNTYPED && kind != OCC_SHAPE_DECLARED &&
         kind != OCC_SHAPE_UNTYPED_ARRAY;
}

static inline bool occ_shape_next(occ_shape *shape, occ_hint *hint) {
  if (shape->at == shape->end) {
    return false;
  }
  const char *key = (const char *)shape->at + 2;
  size_t length = shape->at[1] >> 2;
  length = length < OCC_LONG_KEY ? length : strlen(key);
  *hint = (occ_hint){{shape->at[0], key, length, NULL, 0}, shape->at[1] & 3};
  shape->at += hint->field.key_length + 3;
  if (hint->flag != OCC_HINT_TYPE) {
    hint->field.size = occ_load32(shape->at);
    hint->field.value = shape->at + 4;
    shape->at += 4 + hint->field.size;
  }
  return true;
}

static inline size_t occ_shape_count(occ_shape shape) {
  size_t count = 0;
  for (occ_hint hint; occ_shape_next(&shape, &hint);) {
    count++;
  }
  return count;
}

#endif
