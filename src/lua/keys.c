/* Keys, filters and top-level fields, for the Lua layer. */
#include "bson/fields.h"
#include "lua/bytes.h"
#include "lua/module.h"
#include "occ/key.h"

static int key_filter(lua_State *L) {
  bson_t key;
  bson_error_t error;
  if (!occ_key_check(occ_check_bson(L, 1, &key), &error)) {
    return occ_return_error(L, NULL, &error);
  }
  occ_scratch *scratch = occ_push_scratch(L);
  occ_key_filter(&key, scratch->first);
  return occ_return_scratch(L, scratch);
}

static int keys_filter(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  occ_scratch *scratch = occ_push_scratch(L);
  uint32_t count = (uint32_t)lua_rawlen(L, 1);
  for (uint32_t added = 0; added < count; lua_pop(L, 1)) {
    bson_t key;
    lua_rawgeti(L, 1, (int)added + 1);
    bson_value_t value = occ_document_value(occ_check_bson(L, lua_gettop(L), &key));
    occ_push(scratch->second, &added, &value);
  }
  occ_keys_filter(scratch->second, scratch->first);
  return occ_return_scratch(L, scratch);
}

static int from_two(lua_State *L, void (*make)(const bson_t *, const bson_t *, bson_t *)) {
  bson_t left;
  bson_t right;
  occ_check_bson(L, 1, &left);
  occ_check_bson(L, 2, &right);
  occ_scratch *scratch = occ_push_scratch(L);
  make(&left, &right, scratch->first);
  return occ_return_scratch(L, scratch);
}

static int identity(lua_State *L) {
  return from_two(L, occ_key_identity);
}

static int key_finds(lua_State *L) {
  bson_t key;
  bson_t doc;
  lua_pushboolean(L, occ_key_finds(occ_check_bson(L, 1, &key), occ_check_bson(L, 2, &doc)));
  return 1;
}

static int put_fields(lua_State *L) {
  return from_two(L, occ_put_fields);
}

static int id_key(lua_State *L) {
  bson_t state;
  bson_iter_t id;
  occ_check_bson(L, 1, &state);
  occ_scratch *scratch = occ_push_scratch(L);
  if (bson_iter_init_find(&id, &state, "_id")) {
    bson_append_iter(scratch->first, NULL, 0, &id);
  }
  return occ_return_scratch(L, scratch);
}

static int field_names(lua_State *L) {
  bson_t doc;
  bson_iter_t iter;
  bson_iter_init(&iter, occ_check_bson(L, 1, &doc));
  lua_newtable(L);
  for (int i = 1; bson_iter_next(&iter); i++) {
    lua_pushstring(L, bson_iter_key(&iter));
    lua_rawseti(L, -2, i);
  }
  return 1;
}

void occ_open_keys(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"key_filter", key_filter}, {"keys_filter", keys_filter},
      {"identity", identity},     {"put_fields", put_fields},
      {"id_key", id_key},         {"field_names", field_names},
      {"key_finds", key_finds},   {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
