/* The parts of occ_open_values. */
#ifndef OCC_LUA_VALUES_H
#define OCC_LUA_VALUES_H

#include "codec/base/layout.h"
#include "codec/base/value.h"

#include <stdbool.h>

/* Add functions to the table on top of the stack. */
void occ_open_constructors(lua_State *L);
void occ_open_json(lua_State *L);

/* Add metamethods to the metatable of values, on top of the stack. */
void occ_open_accessors(lua_State *L);
void occ_open_arithmetic(lua_State *L);

static inline const occ_layout *occ_optional_layout(lua_State *L, int index) {
  return lua_isnoneornil(L, index) ? NULL : luaL_checkudata(L, index, OCC_LAYOUT_TYPE);
}

/* The results of a call that was given bad data. */
static inline int occ_invalid(lua_State *L, const char *message) {
  lua_pushnil(L);
  lua_pushstring(L, message);
  return 2;
}

#endif
