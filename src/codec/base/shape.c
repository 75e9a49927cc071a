#include "codec/base/shape.h"

#include "bson/keys.h"

enum { MAX_CACHED_SIZE = 512 };

static inline void add_hint(occ_buffer *shape, const occ_field *field, occ_hint_flag flag) {
  uint8_t *hint = occ_buffer_extend(shape, field->key_length + 3);
  hint[0] = field->type;
  size_t length = field->key_length < OCC_LONG_KEY ? field->key_length : OCC_LONG_KEY;
  hint[1] = (uint8_t)(flag | length << 2);
  occ_copy_short(hint + 2, field->key, field->key_length);
  hint[field->key_length + 2] = 0;
  if (flag != OCC_HINT_TYPE) {
    occ_store32(occ_buffer_extend(shape, 4), (uint32_t)field->size);
    occ_buffer_add(shape, field->value, field->size);
  }
}

void occ_shape_add_key(occ_buffer *shape, const char *key, size_t length) {
  add_hint(shape, &(occ_field){.key = key, .key_length = length}, OCC_HINT_TYPE);
}

/* Without `seen`, takes every key for a new one. */
static bool add_fields(occ_buffer *shape, const occ_field *container, const char *hidden,
                       occ_keyset *seen, occ_outline *outline) {
  occ_reader reader = occ_open(container);
  occ_field field;
  char number[OCC_INTEGER_TEXT_SIZE];
  for (outline->count = 0; occ_read(&reader, &field);) {
    if (hidden != NULL && strcmp(field.key, hidden) == 0) {
      continue;
    }
    outline->count++;
    occ_hint_flag flag = occ_needs_value(&field) ? OCC_HINT_VALUE : OCC_HINT_TYPE;
    if (container->type == BSON_TYPE_ARRAY) {
      field.key_length = occ_format_integer((int64_t)outline->count, number);
      field.key = number;
    } else if (seen != NULL && !occ_keyset_add(seen, field.key)) {
      flag = OCC_HINT_SHADOWED;
      outline->repeats_keys = true;
    }
    field.type = flag == OCC_HINT_TYPE ? occ_hint_type(&field) : field.type;
    add_hint(shape, &field, flag);
  }
  return occ_finished(&reader);
}

static bool add_elements(occ_buffer *shape, const occ_field *array, occ_outline *outline) {
  occ_reader reader = occ_open(array);
  occ_field field;
  uint8_t common = BSON_TYPE_EOD;
  uint8_t kept = BSON_TYPE_EOD;
  bool mixed = false;
  for (; occ_read(&reader, &field); outline->count++) {
    mixed = mixed || occ_needs_value(&field);
    if (outline->count == 0 || kept != BSON_TYPE_EOD) {
      kept = outline->count == 0 || occ_kept_type(&field) == kept ? occ_kept_type(&field)
                                                                  : BSON_TYPE_EOD;
    }
    if (occ_is_number(field.type)) {
      mixed |= common != BSON_TYPE_EOD && common != field.type;
      common = field.type;
    }
  }
  if (!mixed) {
    char count[OCC_INTEGER_TEXT_SIZE] = "";
    size_t length = kept ? occ_format_integer((int64_t)outline->count, count) : 0;
    add_hint(shape, &(occ_field){kept ? kept : common, count, length, NULL, 0}, OCC_HINT_TYPE);
    return occ_finished(&reader);
  }
  shape->data[0] = OCC_SHAPE_MIXED;
  for (reader = occ_open(array); occ_read(&reader, &field);) {
    bool with_value = occ_is_number(field.type) || occ_needs_value(&field);
    field.key_length = 0;
    field.type = with_value || field.type == BSON_TYPE_ARRAY ? field.type : BSON_TYPE_EOD;
    add_hint(shape, &field, with_value ? OCC_HINT_VALUE : OCC_HINT_TYPE);
  }
  return occ_finished(&reader);
}

static void flag_repeats(occ_codec *codec, const occ_field *document, const char *hidden,
                         occ_outline *outline) {
  void *memory = lua_newuserdata(codec->L, occ_keyset_size(outline->count));
  occ_keyset seen = occ_keyset_init(memory, outline->count);
  codec->scratch.length = 1;
  add_fields(&codec->scratch, document, hidden, &seen, outline);
  lua_pop(codec->L, 1);
}

static bool push_cached(const occ_codec *codec, int slot) {
  lua_rawgeti(codec->L, codec->shape_cache, slot);
  size_t size;
  const char *cached = lua_tolstring(codec->L, -1, &size);
  if (cached && size == codec->scratch.length && memcmp(cached, codec->scratch.data, size) == 0) {
    return true;
  }
  lua_pop(codec->L, 1);
  return false;
}

/* A cached shape repeats no key, so a hit also saves the search for repeats. */
static void push_shared(occ_codec *codec, const occ_field *container, const char *hidden,
                        occ_outline *outline) {
  const occ_buffer *shape = &codec->scratch;
  bool cacheable = shape->length <= MAX_CACHED_SIZE;
  int slot = cacheable ? 1 + (int)(occ_hash(shape->data, shape->length) % OCC_SHAPE_CACHE_SIZE) : 0;
  if (cacheable && push_cached(codec, slot)) {
    return;
  }
  if (container->type == BSON_TYPE_DOCUMENT && outline->count > 1) {
    flag_repeats(codec, container, hidden, outline);
  }
  occ_buffer_push(shape);
  if (cacheable && !outline->repeats_keys) {
    lua_pushvalue(codec->L, -1);
    lua_rawseti(codec->L, codec->shape_cache, slot);
  }
}

bool occ_shape_push(occ_codec *codec, const occ_field *container, occ_shape_kind kind,
                    const char *hidden, occ_outline *outline) {
  occ_buffer *shape = &codec->scratch;
  *outline = (occ_outline){0};
  shape->length = 0;
  occ_buffer_add_byte(shape, (uint8_t)kind);
  bool well_formed = occ_shape_is_array(kind) ? add_elements(shape, container, outline)
                                              : add_fields(shape, container, hidden, NULL, outline);
  if (!well_formed) {
    return false;
  }
  if (kind == OCC_SHAPE_VERBATIM || kind == OCC_SHAPE_DECLARED || kind == OCC_SHAPE_UNTYPED_ARRAY) {
    shape->length = 0;
    occ_buffer_add_byte(shape, (uint8_t)kind);
    occ_buffer_add(shape, container->value, kind == OCC_SHAPE_VERBATIM ? container->size : 0);
  }
  push_shared(codec, container, hidden, outline);
  return true;
}
