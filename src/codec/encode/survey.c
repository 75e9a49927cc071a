/* A first look at a table: what stands behind a proxy, and which kinds of keys there are. */
#include "codec/base/number.h"
#include "codec/encode/encoder.h"

#include <string.h>

/* A field takes about eight bytes at the least, so a proxy that yields more has no end in time. */
enum { MAX_PROXY_FIELDS = OCC_MAX_SIZE / 8 };

/* LuaJIT gives a C function 8,000 stack slots, too few to hold members at every level. */
enum { MAX_HOLDING_DEPTH = 32 };

static bool has_metafield(lua_State *L, int index, const char *name) {
  if (!luaL_getmetafield(L, index, name)) {
    return false;
  }
  bool is_set = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_set;
}

bool occ_is_proxy(lua_State *L, int index) {
  return has_metafield(L, index, "__pairs");
}

/* lua-mongo's dates, nulls and the like are tables, and would be stored as arrays. */
static bool is_from_lua_mongo(lua_State *L, int index) {
  if (!luaL_getmetafield(L, index, "__name")) {
    return false;
  }
  bool is_theirs = lua_type(L, -1) == LUA_TSTRING && strncmp(lua_tostring(L, -1), "mongo.", 6) == 0;
  lua_pop(L, 1);
  return is_theirs;
}

/* An empty table that stands for a list through __len and __index. */
static bool is_list_proxy(lua_State *L, int index) {
  if (!has_metafield(L, index, "__len") || !has_metafield(L, index, "__index")) {
    return false;
  }
  lua_pushnil(L);
  if (lua_next(L, index)) {
    lua_pop(L, 2);
    return false;
  }
  return true;
}

static bool copy_pairs(occ_encoder *e, const occ_place *place, int proxy) {
  lua_State *L = e->L;
  lua_newtable(L);
  int copy = lua_gettop(L);
  luaL_getmetafield(L, proxy, "__pairs");
  lua_pushvalue(L, proxy);
  lua_call(L, 1, 3);
  for (int count = 0; count <= MAX_PROXY_FIELDS; count++) {
    for (int i = 1; i <= 3; i++) {
      lua_pushvalue(L, copy + i);
    }
    lua_call(L, 2, 2);
    if (lua_isnil(L, -2)) {
      lua_settop(L, copy);
      return true;
    }
    lua_pushvalue(L, -2);
    lua_replace(L, copy + 3);
    lua_rawset(L, copy);
  }
  return occ_refuse_size(e, place);
}

static bool copy_list(occ_encoder *e, const occ_place *place, int proxy) {
  lua_State *L = e->L;
  luaL_callmeta(L, proxy, "__len");
  lua_Number length = lua_tonumber(L, -1);
  lua_pop(L, 1);
  if (length > MAX_PROXY_FIELDS) {
    return occ_refuse_size(e, place);
  }
  lua_newtable(L);
  for (int i = 1; i <= length; i++) {
    lua_pushinteger(L, i);
    lua_gettable(L, proxy);
    lua_rawseti(L, -2, i);
  }
  return true;
}

/* Leaves the first few members with string keys on the stack, and then a key to go on from.
 * Returns false, with no such key, when that was the whole table. */
static bool hold_members(lua_State *L, occ_table *table, occ_member *few, size_t room) {
  int top = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, table->contents); lua_pushvalue(L, top - 1)) {
    if (table->count == room || lua_type(L, top + 1) != LUA_TSTRING) {
      lua_pop(L, 2);
      table->count > 0 ? lua_pushvalue(L, top - 1) : lua_pushnil(L);
      return true;
    }
    occ_member *member = &few[table->count++];
    member->name = lua_tolstring(L, top + 1, &member->length);
    member->value = top += 2;
  }
  table->members = few;
  return false;
}

/* With the key to go on from on top of the stack. */
static bool count_keys(occ_encoder *e, const occ_place *place, occ_table *table) {
  lua_State *L = e->L;
  int64_t lowest = 1;
  int64_t highest = 0;
  for (; lua_next(L, table->contents); lua_pop(L, 1), table->count++) {
    int type = lua_type(L, -2);
    int64_t key;
    if (type == LUA_TSTRING) {
      continue;
    }
    if (type != LUA_TNUMBER) {
      return occ_refuse(e, place, "has a %s as a key; keys must be strings", lua_typename(L, type));
    }
    if (!occ_to_integer(L, -2, &key)) {
      return occ_refuse(e, place, "has the key %f, which is not an exact integer; use a string",
                        lua_tonumber(L, -2));
    }
    table->integer_keys++;
    lowest = key < lowest ? key : lowest;
    highest = key > highest ? key : highest;
  }
  table->is_sequence =
      table->integer_keys == table->count && lowest == 1 && (size_t)highest == table->count;
  return true;
}

bool occ_survey(occ_encoder *e, const occ_place *place, int index, occ_member few[OCC_FEW_KEYS],
                occ_table *table) {
  lua_State *L = e->L;
  *table = (occ_table){.contents = index};
  if (lua_getmetatable(L, index)) {
    lua_pop(L, 1);
    if (has_metafield(L, index, "__mongo_occ_marker")) {
      return occ_refuse(e, place, "is a marker such as occ.DELETE or occ.where, not a value");
    }
    if (is_from_lua_mongo(L, index)) {
      return occ_refuse(e, place, "is a value of lua-mongo; use occ.null, occ.date_ms or the like");
    }
    bool has_pairs = occ_is_proxy(L, index);
    if (has_pairs || is_list_proxy(L, index)) {
      if (!(has_pairs ? copy_pairs(e, place, index) : copy_list(e, place, index))) {
        return false;
      }
      table->contents = lua_gettop(L);
    }
  }
  size_t room = place->depth <= MAX_HOLDING_DEPTH ? OCC_FEW_KEYS : 0;
  if (hold_members(L, table, few, room)) {
    return count_keys(e, place, table);
  }
  table->is_sequence = table->count == 0;
  return true;
}
