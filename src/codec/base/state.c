#include "codec/base/state.h"

#include <string.h>

void occ_state_push(lua_State *L, const uint8_t *bytes, size_t size) {
  memcpy(lua_newuserdata(L, size), bytes, size);
  luaL_getmetatable(L, OCC_STATE_TYPE);
  lua_setmetatable(L, -2);
}

const uint8_t *occ_check_bytes(lua_State *L, int index, size_t *size) {
  if (lua_type(L, index) == LUA_TSTRING) {
    return (const uint8_t *)lua_tolstring(L, index, size);
  }
  const uint8_t *bytes = luaL_checkudata(L, index, OCC_STATE_TYPE);
  *size = lua_rawlen(L, index);
  return bytes;
}
