#include "codec/encode/contents.h"

#include "codec/base/state.h"
#include "codec/encode/encoder.h"

occ_field occ_check_document(lua_State *L, int index) {
  size_t size;
  const uint8_t *bytes = occ_check_bytes(L, index, &size);
  luaL_argcheck(L, occ_is_framed(bytes, size), index, "not BSON");
  return occ_root(bytes, size);
}

bool occ_is_table_like(lua_State *L, int index) {
  return lua_istable(L, index) || (lua_type(L, index) == LUA_TUSERDATA && occ_is_proxy(L, index));
}

bool occ_push_contents(occ_codec *codec, int index) {
  lua_State *L = codec->L;
  int top = lua_gettop(L);
  luaL_checkstack(L, OCC_SLOTS_PER_LEVEL, NULL);
  occ_detect_array_metatable(codec, index);
  bool surveyed = true;
  occ_table table = {.contents = index};
  if (occ_is_proxy(L, index) || luaL_getmetafield(L, index, "__len")) {
    occ_encoder e = {.codec = codec, .L = L, .max_size = OCC_MAX_SIZE};
    occ_member few[OCC_FEW_KEYS];
    surveyed = occ_survey(&e, &(occ_place){.key = ""}, index, few, &table);
  }
  lua_pushvalue(L, surveyed ? table.contents : -1);
  lua_insert(L, top + 1);
  lua_settop(L, top + 1);
  return surveyed;
}
