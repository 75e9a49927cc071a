#include "codec/base/value.h"

#include "bson/reader.h"
#include "codec/base/number.h"

uint8_t *occ_value_push(lua_State *L, uint8_t type, size_t size) {
  occ_value *value = lua_newuserdata(L, sizeof *value + size);
  value->size = (uint32_t)size;
  value->type = type;
  luaL_getmetatable(L, OCC_VALUE_TYPE);
  lua_setmetatable(L, -2);
  return value->bytes;
}

void occ_value_push64(lua_State *L, uint8_t type, uint64_t bits) {
  occ_store64(occ_value_push(L, type, sizeof bits), bits);
}

void occ_push_int64(lua_State *L, int64_t integer) {
  if (occ_fits_lua(integer)) {
    occ_push_integer(L, integer);
  } else {
    occ_value_push64(L, BSON_TYPE_INT64, (uint64_t)integer);
  }
}

const occ_value *occ_value_test(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) {
    return NULL;
  }
  luaL_getmetatable(L, OCC_VALUE_TYPE);
  bool is_value = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return is_value ? lua_touserdata(L, index) : NULL;
}
