/* Reads packed bytes, which come from outside: every length and every tag is checked. */
#include "bson/compare.h"
#include "codec/base/number.h"
#include "codec/base/origin.h"
#include "codec/base/value.h"
#include "codec/decode/decode.h"
#include "codec/pack/pack.h"

#include <math.h>

enum { SLOTS_PER_LEVEL = 12 };

typedef struct {
  occ_codec *codec;
  lua_State *L;
  const uint8_t *at, *end;
  int revive;
  const char *problem; /* Where there is more to say than that the bytes are damaged. */
} unpacker;

/* NULL past the end. */
static const uint8_t *take(unpacker *u, size_t size) {
  if (size > (size_t)(u->end - u->at)) {
    return NULL;
  }
  u->at += size;
  return u->at - size;
}

static bool take_sized(unpacker *u, occ_field *field) {
  const uint8_t *length = take(u, 4);
  field->size = length ? occ_load32(length) : 0;
  field->value = length ? take(u, field->size) : NULL;
  return field->value != NULL;
}

/* The other types are Lua's own, and no occ value has them. */
static bool is_value_type(uint8_t type) {
  return !occ_is_container(type) && type != BSON_TYPE_UTF8 && type != BSON_TYPE_BOOL &&
         type != BSON_TYPE_NULL && type != BSON_TYPE_INT32;
}

static bool push_occ_value(unpacker *u) {
  const uint8_t *type = take(u, 1);
  occ_field field;
  if (type == NULL || !is_value_type(*type) || !take_sized(u, &field) ||
      occ_value_size(*type, field.value, field.size) != field.size) {
    return false;
  }
  if (*type == BSON_TYPE_CODEWSCOPE) {
    occ_field scope = occ_scope(&field);
    if (!occ_is_well_formed(&scope)) {
      return false;
    }
  }
  memcpy(occ_value_push(u->L, *type, field.size), field.value, field.size);
  return true;
}

/* Gives the table on top of the stack the origin that decoding its outline gives. */
static bool adopt_outline(unpacker *u, uint8_t tag, const occ_field *outline) {
  lua_State *L = u->L;
  int table = lua_gettop(L);
  occ_source source = tag == OCC_PACK_UNTYPED ? OCC_FROM_PLAIN : OCC_FROM_SERVER;
  if (occ_decode(u->codec, outline->value, outline->size, source) != NULL) {
    return false;
  }
  occ_field level;
  occ_reader reader = occ_open(outline);
  if (!occ_read(&reader, &level) || level.key_length > 0 || !occ_is_container(level.type)) {
    return false;
  }
  lua_getfield(L, -1, "");
  if (tag != OCC_PACK_ORDERED) {
    occ_origin_push(u->codec, lua_gettop(L));
  } else if (!occ_shape_push(u->codec, &level, OCC_SHAPE_ORDERED, NULL, &(occ_outline){0})) {
    return false;
  }
  occ_origin_set(u->codec, table);
  lua_settop(L, table);
  return true;
}

static bool push_value(unpacker *u, int depth);

static bool is_key(lua_State *L) {
  int type = lua_type(L, -1);
  return type == LUA_TSTRING || type == LUA_TBOOLEAN ||
         (type == LUA_TNUMBER && !isnan(lua_tonumber(L, -1)));
}

static bool push_table(unpacker *u, uint8_t tag, int depth) {
  lua_State *L = u->L;
  occ_field outline;
  lua_newtable(L);
  if (!take_sized(u, &outline) ||
      !(tag == OCC_PACK_TABLE ? outline.size == 0 : adopt_outline(u, tag, &outline))) {
    return false;
  }
  while (push_value(u, depth)) {
    if (lua_isnil(L, -1)) {
      lua_pop(L, 1);
      return true;
    }
    bool is_parsed = u->at < u->end && *u->at == OCC_PACK_PARSED;
    bool is_native = u->at < u->end && *u->at == OCC_PACK_DECODED_IN;
    u->at += is_parsed || is_native;
    if (!is_key(L) || !push_value(u, depth) || lua_isnil(L, -1)) {
      return false;
    }
    int value = lua_gettop(L);
    if (is_parsed && lua_istable(L, value)) {
      occ_set_parsed(u->codec, value, 0);
    } else if (is_parsed && lua_type(L, value) == LUA_TSTRING) {
      occ_set_parsed(u->codec, value - 2, value);
    } else if (is_native && (lua_istable(L, value) || lua_type(L, value) == LUA_TUSERDATA)) {
      occ_set_decoded_in(u->codec, value, value - 2);
    }
    const occ_value *boxed = occ_value_test(L, value);
    if (tag == OCC_PACK_TYPED && boxed != NULL && boxed->type == BSON_TYPE_REGEX) {
      occ_origin_set_regex(u->codec);
    }
    lua_rawset(L, -3);
  }
  return false;
}

static bool push_special(unpacker *u, int depth) {
  lua_State *L = u->L;
  lua_pushvalue(L, u->revive);
  if (!push_value(u, depth)) {
    return false;
  }
  lua_call(L, 1, 2);
  if (lua_isnil(L, -2)) {
    u->problem = lua_tostring(L, -1);
    return false;
  }
  lua_pop(L, 1);
  return true;
}

static bool push_number(unpacker *u, bool is_integer) {
  const uint8_t *bytes = take(u, 8);
  if (bytes != NULL && is_integer) {
    occ_push_int64(u->L, (int64_t)occ_load64(bytes));
  } else if (bytes != NULL) {
    lua_pushnumber(u->L, occ_load_double(bytes));
  }
  return bytes != NULL;
}

/* `depth` counts the tables around the value. */
static bool push_value(unpacker *u, int depth) {
  lua_State *L = u->L;
  const uint8_t *tag = take(u, 1);
  occ_field text;
  if (tag == NULL || !lua_checkstack(L, SLOTS_PER_LEVEL)) {
    return false;
  }
  switch (*tag) {
  case OCC_PACK_NIL:
    lua_pushnil(L);
    return true;
  case OCC_PACK_FALSE:
  case OCC_PACK_TRUE:
    lua_pushboolean(L, *tag == OCC_PACK_TRUE);
    return true;
  case OCC_PACK_NULL:
    lua_pushlightuserdata(L, NULL);
    return true;
  case OCC_PACK_INTEGER:
  case OCC_PACK_FLOAT:
    return push_number(u, *tag == OCC_PACK_INTEGER);
  case OCC_PACK_STRING:
    if (!take_sized(u, &text)) {
      return false;
    }
    lua_pushlstring(L, (const char *)text.value, text.size);
    return true;
  case OCC_PACK_VALUE:
    return push_occ_value(u);
  case OCC_PACK_SPECIAL:
    return depth < OCC_PACK_MAX_DEPTH && push_special(u, depth + 1);
  case OCC_PACK_TABLE:
  case OCC_PACK_TYPED:
  case OCC_PACK_ORDERED:
  case OCC_PACK_UNTYPED:
    return depth < OCC_PACK_MAX_DEPTH && push_table(u, *tag, depth + 1);
  default:
    return false;
  }
}

bool occ_unpack(occ_codec *codec, const uint8_t *bytes, size_t size, int revive) {
  unpacker u = {codec, codec->L, bytes, bytes + size, revive, NULL};
  const uint8_t *head = take(&u, OCC_PACK_MAGIC_SIZE + 1);
  if (head == NULL || memcmp(head, OCC_PACK_MAGIC, OCC_PACK_MAGIC_SIZE) != 0) {
    u.problem = "the bytes did not come from occ.pack";
  } else if (head[OCC_PACK_MAGIC_SIZE] != OCC_PACK_VERSION) {
    u.problem = "the bytes are in a format that this release cannot unpack; upgrade it";
  } else if (push_value(&u, 0) && u.at == u.end) {
    return true;
  }
  lua_pushstring(u.L, u.problem ? u.problem : "the packed bytes are damaged or cut short");
  return false;
}
