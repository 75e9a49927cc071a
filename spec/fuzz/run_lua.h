/* For targets whose check is written in Lua. */
#ifndef OCC_FUZZ_RUN_LUA_H
#define OCC_FUZZ_RUN_LUA_H

#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline void must(lua_State *L, int status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    abort();
  }
}

/* Runs `source` with the module that `open_core` fills, and leaves its result on the stack. */
static inline lua_State *open_state(const char *source, void (*open_core)(lua_State *)) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  must(L, luaL_loadstring(L, source));
  lua_newtable(L);
  open_core(L);
  must(L, lua_pcall(L, 1, 1, 0));
  return L;
}

#endif
