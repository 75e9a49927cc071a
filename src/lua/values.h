/* The parts of occ_open_values. */
#ifndef OCC_LUA_VALUES_H
#define OCC_LUA_VALUES_H

#include "codec/value.h"

#include <stdbool.h>

/* Add functions to the table on top of the stack. */
void occ_open_constructors(lua_State *L);
void occ_open_json(lua_State *L);

/* Add metamethods to the metatable of values, on top of the stack. */
void occ_open_accessors(lua_State *L);
void occ_open_arithmetic(lua_State *L);

/* The results of a call that was given bad data. */
static inline int occ_invalid(lua_State *L, const char *message) {
  lua_pushnil(L);
  lua_pushstring(L, message);
  return 2;
}

#endif
