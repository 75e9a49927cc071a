/* Integers on every runtime, with or without an integer subtype. */
#ifndef OCC_CODEC_NUMBER_H
#define OCC_CODEC_NUMBER_H

#include "codec/base/compat.h"

#include <stdbool.h>
#include <stdint.h>

#define OCC_MAX_EXACT_DOUBLE (INT64_C(1) << 53)

static inline bool occ_fits_lua(int64_t integer) {
  return OCC_LUA_HAS_INTEGERS ||
         (integer >= -OCC_MAX_EXACT_DOUBLE && integer <= OCC_MAX_EXACT_DOUBLE);
}

static inline bool occ_is_whole(double number, int64_t *integer) {
  if (!(number >= -0x1p63 && number < 0x1p63)) {
    return false;
  }
  *integer = (int64_t)number;
  return (double)*integer == number;
}

/* Whether the number at `index` has the integer subtype. */
static inline bool occ_is_lua_integer(lua_State *L, int index) {
#if OCC_LUA_HAS_INTEGERS
  return lua_isinteger(L, index);
#else
  (void)L;
  (void)index;
  return false;
#endif
}

/* Whether the number at `index` is whole, and small enough to be exact. */
static inline bool occ_to_integer(lua_State *L, int index, int64_t *integer) {
  if (occ_is_lua_integer(L, index)) {
    *integer = lua_tointeger(L, index);
    return true;
  }
  return occ_is_whole(lua_tonumber(L, index), integer) && occ_fits_lua(*integer);
}

/* The integer must pass occ_fits_lua. */
static inline void occ_push_integer(lua_State *L, int64_t integer) {
#if OCC_LUA_HAS_INTEGERS
  lua_pushinteger(L, integer);
#else
  lua_pushnumber(L, (lua_Number)integer);
#endif
}

#endif
