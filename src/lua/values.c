/* The codec's functions in mongo_occ.core. Bad data gives nil and a message; misuse raises. */
#include "lua/values.h"

#include "codec/base/state.h"
#include "codec/decode/decode.h"
#include "codec/encode/contents.h"
#include "codec/encode/encode.h"
#include "codec/encode/encoder.h"
#include "lua/module.h"

/* With a result or a message on top of the stack. */
static int finish(occ_codec *codec, bool succeeded) {
  occ_codec_end(codec);
  if (succeeded) {
    return 1;
  }
  lua_pushnil(codec->L);
  lua_insert(codec->L, -2);
  return 2;
}

static int finish_encoding(occ_codec *codec, bool succeeded) {
  if (succeeded) {
    occ_buffer_push(&codec->output);
  }
  return finish(codec, succeeded);
}

/* layout(int_keys?, hidden?, types?) */
static int layout(lua_State *L) {
  lua_settop(L, 3);
  occ_layout_push(L, 1, 2, 3);
  return 1;
}

/* decode(bytes, layout?, source?) */
static int decode(lua_State *L) {
  static const char *const sources[] = {"server", "outside", "plain", NULL};
  size_t size;
  const uint8_t *bytes = occ_check_bytes(L, 1, &size);
  occ_source source = (occ_source)luaL_checkoption(L, 3, "server", sources);
  occ_codec codec;
  occ_codec_begin(&codec, L, occ_optional_layout(L, 2));
  const char *problem = occ_decode(&codec, bytes, size, source);
  if (problem != NULL) {
    lua_pushstring(L, problem);
  }
  return finish(&codec, problem == NULL);
}

/* encode(table, layout?, baseline?): a refusal also gives the size that it had reached. */
static int encode(lua_State *L) {
  luaL_checkany(L, 1);
  bool has_baseline = !lua_isnoneornil(L, 3);
  occ_codec codec;
  occ_codec_begin(&codec, L, occ_optional_layout(L, 2));
  bool succeeded = occ_encode(&codec, 1, has_baseline ? 3 : 0);
  if (finish_encoding(&codec, succeeded) == 1) {
    return 1;
  }
  lua_pushinteger(L, (lua_Integer)codec.output.length);
  return 3;
}

static occ_form check_form(lua_State *L, int index) {
  static const char *const names[] = {"command",       "filter",        "update",
                                      "update_stages", "array_filters", "options",
                                      "key",           "document",      NULL};
  return (occ_form)luaL_checkoption(L, index, names[0], names);
}

/* encode_query(table, layout?, form?) */
static int encode_query(lua_State *L) {
  luaL_checkany(L, 1);
  occ_form form = check_form(L, 3);
  occ_role role = form == OCC_FORM_FILTER   ? OCC_AS_FILTER
                  : form == OCC_FORM_UPDATE ? OCC_AS_UPDATE
                                            : OCC_AS_COMMAND;
  occ_codec codec;
  occ_codec_begin(&codec, L, occ_optional_layout(L, 2));
  return finish_encoding(
      &codec, occ_encode_query(&codec, 1, role) &&
                  (!occ_has_types(codec.layout) || occ_encode_typed(&codec, NULL, form, NULL)));
}

/* convert(bytes, layout?, form, update?): the same BSON with the declared types. */
static int convert(lua_State *L) {
  const occ_layout *layout = occ_optional_layout(L, 2);
  if (!occ_has_types(layout)) {
    lua_settop(L, 1);
    return 1;
  }
  occ_field source = occ_check_document(L, 1);
  occ_form form = check_form(L, 3);
  occ_field update = form == OCC_FORM_ARRAY_FILTERS ? occ_check_document(L, 4) : source;
  occ_codec codec;
  occ_codec_begin(&codec, L, layout);
  return finish_encoding(&codec, occ_encode_typed(&codec, &source, form, &update));
}

/* has_order(table) */
static int has_order(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  occ_codec codec;
  occ_codec_begin(&codec, L, NULL);
  lua_pushboolean(L, occ_has_order(&codec, 1));
  return finish(&codec, true);
}

/* array(table) */
static int array(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  occ_codec codec;
  occ_codec_begin(&codec, L, NULL);
  occ_origin_declare_array(&codec, 1);
  lua_pushvalue(L, 1);
  return finish(&codec, true);
}

/* is_array(table): whether it was read, saved or declared as one; nil if it is new. */
static int is_array(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  occ_codec codec;
  occ_codec_begin(&codec, L, NULL);
  occ_detect_array_metatable(&codec, 1);
  occ_shape_kind kind = occ_origin_push(&codec, 1).kind;
  if (kind != OCC_SHAPE_NONE) {
    lua_pushboolean(L, occ_shape_is_array(kind));
  }
  return finish(&codec, true);
}

/* Adds the pair at `index` to the table and to its shape. Encoding refuses a bad key by name. */
static void add_pair(occ_codec *codec, int table, int index) {
  lua_State *L = codec->L;
  size_t length;
  const char *key = lua_tolstring(L, index, &length);
  lua_pushvalue(L, index);
  lua_rawget(L, table);
  if (!lua_isnil(L, -1)) {
    luaL_error(L, "occ.ordered has the key \"%s\" twice", key);
  }
  lua_pop(L, 1);
  lua_pushvalue(L, index);
  lua_pushvalue(L, index + 1);
  lua_rawset(L, table);
  if (strlen(key) == length && occ_is_utf8(key, length)) {
    occ_shape_add_key(&codec->scratch, key, length);
  }
}

/* ordered(key, value, ...) */
static int ordered(lua_State *L) {
  int count = lua_gettop(L);
  if (count % 2 != 0) {
    return luaL_error(L, "occ.ordered takes keys and values in turn: occ.ordered(\"a\", 1, ...)");
  }
  occ_codec codec;
  occ_codec_begin(&codec, L, NULL);
  lua_createtable(L, 0, count / 2);
  int table = lua_gettop(L);
  occ_buffer_add_byte(&codec.scratch, OCC_SHAPE_ORDERED);
  for (int i = 1; i < count; i += 2) {
    luaL_checktype(L, i, LUA_TSTRING);
    if (!lua_isnil(L, i + 1)) {
      add_pair(&codec, table, i);
    }
  }
  occ_buffer_push(&codec.scratch);
  occ_origin_set(&codec, table);
  return finish(&codec, true);
}

void occ_open_values(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"layout", layout},     {"decode", decode},
      {"encode", encode},     {"encode_query", encode_query},
      {"convert", convert},   {"has_order", has_order},
      {"array", array},       {"ordered", ordered},
      {"is_array", is_array}, {NULL, NULL},
  };
  occ_codec_install(L);
  luaL_newmetatable(L, OCC_LAYOUT_TYPE);
  luaL_newmetatable(L, OCC_STATE_TYPE);
  luaL_newmetatable(L, OCC_VALUE_TYPE);
  occ_open_accessors(L);
  occ_open_arithmetic(L);
  lua_pop(L, 3);
  luaL_setfuncs(L, functions, 0);
  occ_open_constructors(L);
  occ_open_json(L);
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
}
