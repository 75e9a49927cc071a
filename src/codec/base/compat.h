/* The Lua 5.3 names that this project uses, for Lua 5.1 and LuaJIT. */
#ifndef OCC_CODEC_COMPAT_H
#define OCC_CODEC_COMPAT_H

#include <lauxlib.h>
#include <lua.h>

#if LUA_VERSION_NUM < 502
#define lua_rawlen lua_objlen
#define lua_getuservalue lua_getfenv
#define lua_setuservalue lua_setfenv
#define luaL_setfuncs(L, functions, no_upvalues) luaL_register(L, NULL, functions)
#endif

/* Without integers, every number is a double, which is exact up to 2^53. */
#define OCC_LUA_HAS_INTEGERS (LUA_VERSION_NUM >= 503)

#endif
