#include "codec/pack/pack.h"

#include "bson/keys.h"
#include "codec/base/number.h"
#include "codec/base/origin.h"
#include "codec/base/state.h"
#include "codec/base/value.h"
#include "codec/encode/contents.h"
#include "codec/encode/encode.h"
#include "codec/encode/encoder.h"

#include <math.h>

enum { SLOTS_PER_LEVEL = 12 };

typedef struct {
  occ_codec *codec;
  lua_State *L;
  occ_buffer out; /* The codec's own are in use for outlines. */
  int flatten;
} packer;

static bool refuse(const packer *p, const char *message) {
  lua_pushstring(p->L, message);
  return false;
}

static bool add_sized(packer *p, const void *bytes, size_t size) {
  if (p->out.length + size > OCC_PACK_MAX_SIZE) {
    return refuse(p, "the value is larger than the 256 MiB that can be packed; split it");
  }
  occ_store32(occ_buffer_extend(&p->out, 4), (uint32_t)size);
  occ_buffer_add(&p->out, bytes, size);
  return true;
}

/* Without an integer subtype, a whole number is taken for an integer, as it is in a document. */
static void add_number(packer *p, int index) {
  int64_t integer = 0;
  double number = lua_tonumber(p->L, index);
  bool may_be_integer =
      OCC_LUA_HAS_INTEGERS ? occ_is_lua_integer(p->L, index) : !(number == 0 && signbit(number));
  bool is_integer = may_be_integer && occ_to_integer(p->L, index, &integer);
  occ_buffer_add_byte(&p->out, is_integer ? OCC_PACK_INTEGER : OCC_PACK_FLOAT);
  occ_store64(occ_buffer_extend(&p->out, 8),
              is_integer ? (uint64_t)integer : occ_double_bits(number));
}

/* Pushes a copy of one level with the same origin, and with null for all that is not a number. */
static void push_stand_in(const packer *p, int table, int contents) {
  lua_State *L = p->L;
  lua_newtable(L);
  int copy = lua_gettop(L);
  occ_shape_kind kind = occ_origin_push(p->codec, table).kind;
  bool is_array = occ_shape_is_array(kind);
  occ_origin_set(p->codec, copy);
  if (kind == OCC_SHAPE_DECLARED) {
    return; /* An empty outline tells the program's own array from one of plain JSON. */
  }
  for (lua_pushnil(L); lua_next(L, contents); lua_pop(L, 1)) {
    int64_t key;
    char name[OCC_INTEGER_TEXT_SIZE];
    if (!is_array && lua_type(L, -2) == LUA_TNUMBER && occ_to_integer(L, -2, &key)) {
      lua_pushlstring(L, name, occ_format_integer(key, name));
    } else {
      lua_pushvalue(L, -2);
    }
    lua_type(L, -2) == LUA_TNUMBER ? lua_pushvalue(L, -2) : lua_pushlightuserdata(L, NULL);
    lua_rawset(L, copy);
  }
}

/* Adds the table's tag, and what it knows of its order, its number types and its being an array. */
static bool add_outline(packer *p, int table, int contents) {
  lua_State *L = p->L;
  int top = lua_gettop(L);
  occ_shape_kind kind = occ_origin_push(p->codec, table).kind;
  bool has_outline = kind != OCC_SHAPE_NONE;
  if (has_outline) {
    lua_newtable(L);
    push_stand_in(p, table, contents);
    lua_setfield(L, -2, "");
    has_outline = occ_encode(p->codec, lua_gettop(L), 0); /* Not if no document has such keys. */
  }
  lua_settop(L, top);
  uint8_t tag = occ_shape_is_firm(kind) ? OCC_PACK_TYPED : OCC_PACK_UNTYPED;
  tag = kind == OCC_SHAPE_ORDERED ? OCC_PACK_ORDERED : tag;
  occ_buffer_add_byte(&p->out, has_outline ? tag : OCC_PACK_TABLE);
  return add_sized(p, p->codec->output.data ? (const void *)p->codec->output.data : "",
                   has_outline ? p->codec->output.length : 0);
}

static bool add_value(packer *p, int index, int depth);

static bool add_members(packer *p, int table, int depth) {
  lua_State *L = p->L;
  if (!occ_push_contents(p->codec, table)) {
    return false;
  }
  int contents = lua_gettop(L);
  if (!add_outline(p, table, contents)) {
    return false;
  }
  for (lua_pushnil(L); lua_next(L, contents); lua_pop(L, 1)) {
    int type = lua_type(L, -2);
    if (type != LUA_TSTRING && type != LUA_TNUMBER && type != LUA_TBOOLEAN) {
      lua_pushfstring(L, "a table with a %s as a key cannot be packed", lua_typename(L, type));
      return false;
    }
    if (!add_value(p, contents + 1, depth)) {
      return false;
    }
    if (lua_istable(L, -1) ? occ_is_parsed(p->codec, contents + 2, 0)
                           : occ_is_parsed(p->codec, table, contents + 2)) {
      occ_buffer_add_byte(&p->out, OCC_PACK_PARSED);
    } else if (occ_was_decoded_in(p->codec, contents + 2, table)) {
      occ_buffer_add_byte(&p->out, OCC_PACK_DECODED_IN);
    }
    if (!add_value(p, contents + 2, depth)) {
      return false;
    }
  }
  occ_buffer_add_byte(&p->out, OCC_PACK_NIL);
  return true;
}

static bool add_table(packer *p, int table, int depth) {
  lua_State *L = p->L;
  if (depth > OCC_PACK_MAX_DEPTH) {
    return refuse(p, "a table that contains itself, or is nested deeper than 200 levels, "
                     "cannot be packed");
  }
  luaL_checkstack(L, SLOTS_PER_LEVEL, NULL);
  int top = lua_gettop(L);
  lua_pushvalue(L, p->flatten);
  lua_pushvalue(L, table);
  lua_call(L, 1, 2);
  bool is_special = !lua_isnil(L, top + 1);
  if (is_special) {
    occ_buffer_add_byte(&p->out, OCC_PACK_SPECIAL);
  } else if (!lua_isnil(L, top + 2)) {
    return false;
  }
  if (!(is_special ? add_value(p, top + 1, depth) : add_members(p, table, depth))) {
    return false;
  }
  lua_settop(L, top);
  return true;
}

static bool add_empty_array(packer *p, int depth) {
  lua_newtable(p->L);
  occ_origin_declare_array(p->codec, lua_gettop(p->L));
  if (!add_table(p, lua_gettop(p->L), depth)) {
    return false;
  }
  lua_pop(p->L, 1);
  return true;
}

static bool is_state(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) {
    return false;
  }
  luaL_getmetatable(L, OCC_STATE_TYPE);
  bool same = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return same;
}

/* `depth` counts the tables around the value. */
static bool add_value(packer *p, int index, int depth) {
  lua_State *L = p->L;
  int type = lua_type(L, index);
  const occ_value *value = occ_value_test(L, index);
  if (type == LUA_TNUMBER) {
    add_number(p, index);
  } else if (type == LUA_TNIL) {
    occ_buffer_add_byte(&p->out, OCC_PACK_NIL);
  } else if (type == LUA_TBOOLEAN) {
    occ_buffer_add_byte(&p->out, lua_toboolean(L, index) ? OCC_PACK_TRUE : OCC_PACK_FALSE);
  } else if (type == LUA_TLIGHTUSERDATA && lua_touserdata(L, index) == NULL) {
    occ_buffer_add_byte(&p->out, OCC_PACK_NULL);
  } else if (type == LUA_TSTRING || is_state(L, index)) {
    size_t size;
    const uint8_t *bytes = occ_check_bytes(L, index, &size);
    occ_buffer_add_byte(&p->out, OCC_PACK_STRING);
    return add_sized(p, bytes, size);
  } else if (value != NULL) {
    occ_buffer_add(&p->out, (const uint8_t[]){OCC_PACK_VALUE, value->type}, 2);
    return add_sized(p, value->bytes, value->size);
  } else if (type == LUA_TLIGHTUSERDATA && occ_is_cjson_empty_array(L, index)) {
    return add_empty_array(p, depth + 1);
  } else if (occ_is_table_like(L, index)) {
    return add_table(p, index, depth + 1);
  } else {
    lua_pushfstring(L, "a %s cannot be packed; remove it", lua_typename(L, type));
    return false;
  }
  return true;
}

bool occ_pack(occ_codec *codec, int value, int flatten) {
  lua_State *L = codec->L;
  lua_pushnil(L);
  packer p = {codec, L, {.L = L, .slot = lua_gettop(L)}, flatten};
  occ_buffer_add(&p.out, OCC_PACK_MAGIC, OCC_PACK_MAGIC_SIZE);
  occ_buffer_add_byte(&p.out, OCC_PACK_VERSION);
  if (!add_value(&p, value, 0)) {
    return false;
  }
  occ_buffer_push(&p.out);
  return true;
}
