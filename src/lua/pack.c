/* The byte work of pack.lua. */
#include "codec/pack/pack.h"

#include "bson/compare.h"
#include "codec/base/state.h"
#include "codec/encode/contents.h"
#include "lua/module.h"

/* With a result or a message on top of the stack, which may be nil or false. */
static int finish(occ_codec *codec, bool succeeded) {
  occ_codec_end(codec);
  lua_pushboolean(codec->L, succeeded);
  lua_insert(codec->L, -2);
  return 2;
}

/* pack(value, flatten) -> true, bytes | false, message */
static int pack(lua_State *L) {
  luaL_checktype(L, 2, LUA_TFUNCTION);
  occ_codec codec;
  occ_codec_begin(&codec, L, NULL);
  return finish(&codec, occ_pack(&codec, 1, 2));
}

/* unpack(bytes, revive) -> true, value | false, message */
static int unpack(lua_State *L) {
  size_t size;
  const uint8_t *bytes = occ_check_bytes(L, 1, &size);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  occ_codec codec;
  occ_codec_begin(&codec, L, NULL);
  return finish(&codec, occ_unpack(&codec, bytes, size, 2));
}

static bool has_id(const occ_field *document) {
  occ_field field;
  for (occ_reader reader = occ_open(document); occ_read(&reader, &field);) {
    if (strcmp(field.key, "_id") == 0) {
      return true;
    }
  }
  return false;
}

/* unpack_state(bytes) -> state | nil, if no server could have stored them */
static int unpack_state(lua_State *L) {
  size_t size;
  const uint8_t *bytes = occ_check_bytes(L, 1, &size);
  occ_field document = occ_root(bytes, size);
  if (!occ_is_framed(bytes, size) || !occ_is_well_formed(&document) || !has_id(&document)) {
    return 0;
  }
  occ_state_push(L, bytes, size);
  return 1;
}

/* is_unedited(content, state, layout) */
static int is_unedited(lua_State *L) {
  occ_field content = occ_check_document(L, 1);
  occ_field state = occ_check_document(L, 2);
  const occ_layout *layout = luaL_checkudata(L, 3, OCC_LAYOUT_TYPE);
  lua_pushboolean(L, occ_same_bytes_but(&content, &state, layout->hidden));
  return 1;
}

void occ_open_pack(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"pack", pack},
      {"unpack", unpack},
      {"unpack_state", unpack_state},
      {"is_unedited", is_unedited},
      {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
