/* The `once` keys of a state, for the Lua layer. */
#include <openssl/sha.h>

#include "occ/document/once.h"

#include "codec/base/state.h"
#include "lua/module.h"
#include "lua/rules.h"
#include "lua/writes.h"
#include "occ/document/receipts.h"
#include "occ/document/state.h"

enum { DIGEST_SIZE = 20 };

/* digest(text): the start of its SHA-256, in hex. */
static int digest(lua_State *L) {
  static const char digits[] = "0123456789abcdef";
  size_t size = 0;
  const char *text = luaL_checklstring(L, 1, &size);
  uint8_t hash[SHA256_DIGEST_LENGTH];
  char hex[2 * DIGEST_SIZE];
  SHA256((const uint8_t *)text, size, hash);
  for (size_t i = 0; i < sizeof hex; i++) {
    hex[i] = digits[i % 2 == 0 ? hash[i / 2] >> 4 : hash[i / 2] & 15];
  }
  lua_pushlstring(L, hex, sizeof hex);
  return 1;
}

static int return_if(lua_State *L, bool is_filled, occ_scratch *scratch) {
  if (is_filled) {
    return occ_return_scratch(L, scratch);
  }
  occ_scratch_free(scratch);
  lua_pushnil(L);
  return 1;
}

/* once_entry(state, key): its BSON, or nil. */
static int entry(lua_State *L) {
  bson_t state;
  size_t size = 0;
  occ_check_bson(L, 1, &state);
  const char *key = luaL_checklstring(L, 2, &size);
  occ_scratch *scratch = occ_push_scratch(L);
  return return_if(L, occ_once_find(&state, key, size, scratch->doc), scratch);
}

/* once_add(rules, state, entry, advances): a state, or nil and a message. */
static int add(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t views[2];
  const bson_t *state = occ_check_bson(L, 2, &views[0]);
  const bson_t *added = occ_check_bson(L, 3, &views[1]);
  bool advances = lua_toboolean(L, 4);
  occ_scratch *scratch = occ_push_scratch(L);
  bson_error_t error;
  if (!occ_state_add_once(rules, state, added, advances, scratch->doc, &error)) {
    return occ_return_error(L, scratch, &error);
  }
  occ_push_state(L, scratch->doc);
  occ_scratch_free(scratch);
  return 1;
}

/* once_keys(state): the BSON of all its entries, or nil. */
static int keys(lua_State *L) {
  bson_t state;
  bson_t list;
  if (occ_receipts_list(occ_check_bson(L, 1, &state), OCC_KEYS, &list)) {
    lua_pushlstring(L, (const char *)bson_get_data(&list), list.len);
  } else {
    lua_pushnil(L);
  }
  return 1;
}

/* once_archive(state): its id, or nil. */
static int archive(lua_State *L) {
  bson_t state;
  lua_pushstring(L, occ_once_archive(occ_check_bson(L, 1, &state)));
  return 1;
}

/* once_overflow(state): BSON, or nil. */
static int overflow(lua_State *L) {
  bson_t state;
  occ_check_bson(L, 1, &state);
  occ_scratch *scratch = occ_push_scratch(L);
  return return_if(L, occ_once_overflow(&state, scratch->doc), scratch);
}

/* once_trim(rules, state, archive): a write. */
static int trim(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t state;
  occ_check_bson(L, 2, &state);
  const char *id = luaL_checkstring(L, 3);
  occ_making made;
  occ_making_begin(L, &made);
  occ_write_trim(rules, &state, id, &made.write);
  return occ_making_end(L, &made, 2);
}

void occ_open_once(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"digest", digest},          {"once_entry", entry}, {"once_archive", archive},
      {"once_overflow", overflow}, {"once_trim", trim},   {"once_add", add},
      {"once_keys", keys},         {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
