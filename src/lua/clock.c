/* Time, for the loops in the Lua layer. */
#include "lua/module.h"
#include "occ/send/backoff.h"
#include "pool/platform.h"

static int now(lua_State *L) {
  lua_pushnumber(L, occ_now());
  return 1;
}

static int block_for(lua_State *L) {
  occ_sleep(luaL_checknumber(L, 1));
  return 0;
}

static int backoff(lua_State *L) {
  lua_pushnumber(
      L, occ_backoff(luaL_checknumber(L, 1), luaL_checknumber(L, 2), luaL_checknumber(L, 3)));
  return 1;
}

static int default_backoff(lua_State *L) {
  lua_pushnumber(L, occ_default_backoff(luaL_checkinteger(L, 1)));
  return 1;
}

static int fork_count(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)occ_fork_count());
  return 1;
}

void occ_open_clock(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"now", now},
      {"sleep", block_for},
      {"backoff", backoff},
      {"default_backoff", default_backoff},
      {"fork_count", fork_count},
      {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
