#include "codec/decode.h"

#include "bson/keys.h"
#include "codec/number.h"
#include "codec/origin.h"
#include "codec/value.h"

#define MALFORMED "the BSON is malformed: a field has a bad type, length or value"

enum { SLOTS_PER_LEVEL = 8, RECENT_KEYS = 64 };

typedef struct {
  const char *text;
  size_t length;
} recent_key;

typedef struct {
  occ_codec *codec;
  bool strict, untyped, is_list;
  int strings; /* The stack index of the set of strings, if untyped. */
  int depth;
  const char *problem;
  recent_key keys[RECENT_KEYS];
  int first_key; /* The stack index of the Lua string of keys[0]. */
} decoder;

static bool refuse(decoder *d, const char *problem) {
  d->problem = problem;
  return false;
}

void occ_push_key(lua_State *L, const char *key, size_t length, bool is_map) {
  int64_t integer;
  if (is_map && occ_parse_integer(key, length, &integer) && occ_fits_lua(integer)) {
    occ_push_integer(L, integer);
  } else {
    lua_pushlstring(L, key, length);
  }
}

/* Keys repeat from item to item, and copying a slot is far cheaper than interning a string. */
static inline void push_name(decoder *d, const char *text, size_t length) {
  lua_State *L = d->codec->L;
  const uint8_t *bytes = (const uint8_t *)text;
  size_t hash = (length * 7) + ((size_t)bytes[0] * 5) + bytes[length / 2];
  recent_key *recent = &d->keys[hash % RECENT_KEYS];
  int slot = d->first_key + (int)(hash % RECENT_KEYS);
  if (recent->text == NULL || recent->length != length || memcmp(recent->text, text, length) != 0) {
    *recent = (recent_key){text, length};
    lua_pushlstring(L, text, length);
    lua_replace(L, slot);
  }
  lua_pushvalue(L, slot);
}

static bool push_container(decoder *d, const occ_field *container, occ_route route);

static bool push_opaque(decoder *d, const occ_field *field) {
  if (field->type == BSON_TYPE_CODEWSCOPE) {
    occ_field scope = occ_scope(field);
    if (!push_container(d, &scope, (occ_route){0})) {
      return false;
    }
    lua_pop(d->codec->L, 1);
  }
  memcpy(occ_value_push(d->codec->L, field->type, field->size), field->value, field->size);
  return true;
}

static occ_route route_below(const decoder *d, occ_route parent, const occ_field *field) {
  const occ_layout *layout = d->codec->layout;
  return d->is_list && d->depth == 1
             ? occ_route_start(layout)
             : occ_route_step(layout, parent, field->key, field->key_length);
}

static inline bool push_value(decoder *d, const occ_field *field, occ_route parent) {
  lua_State *L = d->codec->L;
  if (d->strict && !(occ_is_utf8(field->key, field->key_length) && occ_has_valid_text(field))) {
    return refuse(d, "the BSON has text that is not UTF-8");
  }
  switch (field->type) {
  case BSON_TYPE_INT32:
    occ_push_integer(L, (int32_t)occ_load32(field->value));
    return true;
  case BSON_TYPE_INT64:
    occ_push_int64(L, (int64_t)occ_load64(field->value));
    return true;
  case BSON_TYPE_DOUBLE:
    lua_pushnumber(L, occ_load_double(field->value));
    return true;
  case BSON_TYPE_UTF8:
    lua_pushlstring(L, (const char *)field->value + 4, field->size - 5);
    if (d->untyped) {
      lua_pushvalue(L, -1);
      lua_pushboolean(L, true);
      lua_rawset(L, d->strings);
    }
    return true;
  case BSON_TYPE_BOOL:
    lua_pushboolean(L, field->value[0]);
    return true;
  case BSON_TYPE_NULL:
    lua_pushlightuserdata(L, NULL);
    return true;
  case BSON_TYPE_DOCUMENT:
  case BSON_TYPE_ARRAY:
    return push_container(d, field, route_below(d, parent, field));
  default:
    return push_opaque(d, field);
  }
}

static bool fill_array(decoder *d, const occ_field *array, occ_route route) {
  occ_reader reader = occ_open(array);
  occ_field field;
  for (int index = 1; occ_read(&reader, &field); index++) {
    if (!push_value(d, &field, route)) {
      return false;
    }
    lua_rawseti(d->codec->L, -2, index);
  }
  return true;
}

/* With a table, a key and a value on the stack. */
static bool has_key_already(lua_State *L) {
  lua_pushvalue(L, -2);
  lua_rawget(L, -4);
  bool found = !lua_isnil(L, -1);
  lua_pop(L, 1);
  return found;
}

/* Of a repeated key the first wins, as it does in the server's queries. */
static bool fill_document(decoder *d, const occ_field *document, occ_route route,
                          const char *hidden, bool repeats_keys) {
  lua_State *L = d->codec->L;
  occ_reader reader = occ_open(document);
  occ_field field;
  while (occ_read(&reader, &field)) {
    if (hidden != NULL && strcmp(field.key, hidden) == 0) {
      continue;
    }
    if (route.is_map) {
      occ_push_key(L, field.key, field.key_length, true);
    } else {
      push_name(d, field.key, field.key_length);
    }
    if (!push_value(d, &field, route)) {
      return false;
    }
    if (repeats_keys && has_key_already(L)) {
      lua_pop(L, 2);
    } else {
      lua_rawset(L, -3);
    }
  }
  return true;
}

static occ_shape_kind kind_of(const decoder *d, bool is_array, occ_route route) {
  if (d->untyped) {
    return is_array ? OCC_SHAPE_DECLARED : OCC_SHAPE_UNTYPED;
  }
  if (!is_array) {
    return OCC_SHAPE_DOCUMENT;
  }
  return route.is_map ? OCC_SHAPE_VERBATIM : OCC_SHAPE_ARRAY;
}

static bool push_container(decoder *d, const occ_field *container, occ_route route) {
  occ_codec *codec = d->codec;
  lua_State *L = codec->L;
  if (++d->depth > (d->strict ? OCC_MAX_DEPTH : OCC_MAX_MESSAGE_DEPTH)) {
    return refuse(d, "the BSON is nested deeper than 180 levels");
  }
  luaL_checkstack(L, SLOTS_PER_LEVEL, NULL);
  const char *hidden = occ_hidden_at(codec, d->depth);
  bool is_array = container->type == BSON_TYPE_ARRAY;
  occ_outline outline;
  if (!occ_shape_push(codec, container, kind_of(d, is_array, route), hidden, &outline)) {
    return refuse(d, MALFORMED);
  }
  int count = (int)outline.count;
  lua_createtable(L, is_array ? count : 0, is_array ? 0 : count);
  occ_origin_adopt(codec);
  if (d->untyped) {
    lua_pushvalue(L, -1);
    lua_pushvalue(L, d->strings);
    lua_rawset(L, codec->parsed);
  }
  bool filled = is_array ? fill_array(d, container, route)
                         : fill_document(d, container, route, hidden, outline.repeats_keys);
  d->depth--;
  return filled;
}

static const char *decode(occ_codec *codec, const occ_field *root, occ_source source) {
  size_t size = root->size;
  bool strict = source != OCC_FROM_SERVER;
  if (size > INT32_MAX || (strict && size > OCC_MAX_SIZE)) {
    return "the BSON is larger than 16 MiB";
  }
  if (!occ_is_framed(root->value, size)) {
    return "the bytes are not one BSON document: its length or its last byte is wrong";
  }
  decoder d = {.codec = codec,
               .strict = strict,
               .untyped = source == OCC_FROM_PLAIN,
               .is_list = root->type == BSON_TYPE_ARRAY,
               .first_key = lua_gettop(codec->L) + 1};
  luaL_checkstack(codec->L, RECENT_KEYS + SLOTS_PER_LEVEL, NULL);
  lua_settop(codec->L, d.first_key + RECENT_KEYS - 1);
  if (d.untyped) {
    lua_newtable(codec->L);
    d.strings = lua_gettop(codec->L);
  }
  push_container(&d, root, occ_route_start(codec->layout));
  return d.problem;
}

const char *occ_decode(occ_codec *codec, const uint8_t *bytes, size_t size, occ_source source) {
  occ_field root = occ_root(bytes, size);
  return decode(codec, &root, source);
}

const char *occ_decode_list(occ_codec *codec, const uint8_t *bytes, size_t size,
                            occ_source source) {
  return decode(codec, &(occ_field){BSON_TYPE_ARRAY, "", 0, bytes, size}, source);
}
