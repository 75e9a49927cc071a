/* A collection's rules as a Lua object, whose methods make states and writes. */
#ifndef OCC_LUA_RULES_H
#define OCC_LUA_RULES_H

#include "codec/base/compat.h"
#include "occ/document/rules.h"

#define OCC_RULES "mongo_occ.rules"

/* The rules that a method was called on. */
static inline const occ_rules *occ_check_rules(lua_State *L) {
  return luaL_checkudata(L, 1, OCC_RULES);
}

/* writes.c and updates.c: further methods. */
extern const luaL_Reg occ_job_makers[];
extern const luaL_Reg occ_update_makers[];

#endif
