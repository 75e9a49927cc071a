/* Keys and top-level fields, for the Lua layer. */
#include "bson/fields.h"
#include "bson/paths.h"
#include "lua/bytes.h"
#include "lua/module.h"
#include "occ/document/key.h"
#include "occ/statement/update.h"

/* What is wrong with a key, or nothing. */
static int key_fault(lua_State *L) {
  bson_t key;
  bson_error_t error;
  if (occ_key_check(occ_check_bson(L, 1, &key), &error)) {
    return 0;
  }
  lua_pushstring(L, error.message);
  return 1;
}

/* nest(name, bytes): a document with that one field. */
static int nest(lua_State *L) {
  bson_t inner;
  const char *name = luaL_checkstring(L, 1);
  occ_check_bson(L, 2, &inner);
  occ_scratch *scratch = occ_push_scratch(L);
  BSON_APPEND_DOCUMENT(scratch->doc, name, &inner);
  return occ_return_scratch(L, scratch);
}

static int identity(lua_State *L) {
  bson_t key;
  occ_check_bson(L, 1, &key);
  occ_scratch *scratch = occ_push_scratch(L);
  occ_key_identity(&key, scratch->doc);
  return occ_return_scratch(L, scratch);
}

static int key_finds(lua_State *L) {
  bson_t key;
  bson_t doc;
  lua_pushboolean(L, occ_key_finds(occ_check_bson(L, 1, &key), occ_check_bson(L, 2, &doc)));
  return 1;
}

/* hiding_fault(key, before, after): why a `once` key cannot go with that change, or nothing. */
static int hiding_fault(lua_State *L) {
  bson_t views[3];
  if (occ_key_survives(occ_check_bson(L, 1, &views[0]), occ_check_bson(L, 2, &views[1]),
                       occ_check_bson(L, 3, &views[2]))) {
    return 0;
  }
  lua_pushliteral(L, OCC_HIDES_FROM_ONCE);
  return 1;
}

static int put_fields(lua_State *L) {
  bson_t doc;
  bson_t fields;
  occ_check_bson(L, 1, &doc);
  occ_check_bson(L, 2, &fields);
  occ_scratch *scratch = occ_push_scratch(L);
  occ_put_fields(&doc, &fields, scratch->doc);
  return occ_return_scratch(L, scratch);
}

static int id_key(lua_State *L) {
  bson_t state;
  occ_check_bson(L, 1, &state);
  occ_scratch *scratch = occ_push_scratch(L);
  occ_key_of(&state, scratch->doc);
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
      {"key_fault", key_fault},       {"nest", nest},     {"identity", identity},
      {"put_fields", put_fields},     {"id_key", id_key}, {"field_names", field_names},
      {"key_finds", key_finds},

      {"hiding_fault", hiding_fault}, {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
