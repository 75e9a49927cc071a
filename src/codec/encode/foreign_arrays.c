/* How other libraries say that a table is an array, which matters once it is empty. */
#include "codec/encode/encoder.h"

/* Whether a value is that field of OpenResty's cjson, which is loaded if a program has the value.
 */
static bool is_from_cjson(lua_State *L, int index, const char *field) {
  static const char *const modules[] = {"cjson", "cjson.safe"};
  int top = lua_gettop(L);
  bool found = false;
  for (size_t i = 0; !found && i < sizeof modules / sizeof *modules; i++) {
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    lua_getfield(L, -1, modules[i]);
    if (lua_istable(L, -1)) {
      lua_getfield(L, -1, field);
      found = lua_rawequal(L, -1, index);
    }
    lua_settop(L, top);
  }
  return found;
}

bool occ_is_cjson_empty_array(lua_State *L, int index) {
  return is_from_cjson(L, index, "empty_array");
}

static void push_raw(lua_State *L, int table, const char *name) {
  lua_pushstring(L, name);
  lua_rawget(L, table);
}

static bool has_raw(lua_State *L, int table, const char *name) {
  push_raw(L, table, name);
  bool is_set = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_set;
}

/* Skynet's driver goes by __len. A class or a proxy may have that and be a map. */
static bool declares_arrays(lua_State *L, int meta) {
  push_raw(L, meta, "__jsontype");
  bool is_dkjsons = lua_type(L, -1) == LUA_TSTRING && strcmp(lua_tostring(L, -1), "array") == 0;
  lua_pop(L, 1);
  return is_dkjsons || has_raw(L, meta, "__array") ||
         (has_raw(L, meta, "__len") && !has_raw(L, meta, "__index") &&
          !has_raw(L, meta, "__pairs")) ||
         is_from_cjson(L, meta, "empty_array_mt") || is_from_cjson(L, meta, "array_mt");
}

void occ_detect_array_metatable(const occ_codec *codec, int table) {
  lua_State *L = codec->L;
  int top = lua_gettop(L);
  if (lua_istable(L, table) && lua_getmetatable(L, table) &&
      occ_origin_push(codec, table).kind == OCC_SHAPE_NONE && declares_arrays(L, top + 1)) {
    lua_pushnil(L);
    if (!lua_next(L, table)) {
      occ_origin_declare_array(codec, table);
    }
  }
  lua_settop(L, top);
}

/* The field is `true`, or the length. In a document that was read, it is a field like any other. */
static bool has_array_field(const occ_codec *codec, int index, const occ_table *table) {
  lua_State *L = codec->L;
  push_raw(L, table->contents, "__array");
  bool is_array_tag = lua_type(L, -1) == LUA_TNUMBER
                          ? lua_tonumber(L, -1) == (lua_Number)table->integer_keys
                          : lua_isboolean(L, -1) && lua_toboolean(L, -1);
  lua_pop(L, 1);
  if (!is_array_tag) {
    return false;
  }
  occ_shape_kind origin = occ_origin_push(codec, index).kind;
  lua_pop(L, 1);
  return origin == OCC_SHAPE_NONE || occ_shape_is_array(origin);
}

bool occ_detect_foreign_array(occ_encoder *e, const occ_place *place, int index,
                              occ_member few[OCC_FEW_KEYS], occ_table *table) {
  lua_State *L = e->L;
  if (table->count == 0) {
    occ_detect_array_metatable(e->codec, index);
  }
  if (table->count != table->integer_keys + 1 || (place->parent == NULL && !e->takes_list) ||
      !has_array_field(e->codec, index, table)) {
    return true;
  }
  occ_origin_declare_array(e->codec, index);
  lua_newtable(L);
  int elements = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, table->contents); lua_pop(L, 1)) {
    if (lua_type(L, -2) == LUA_TNUMBER) {
      lua_pushvalue(L, -2);
      lua_pushvalue(L, -2);
      lua_rawset(L, elements);
    }
  }
  return occ_survey(e, place, elements, few, table);
}
