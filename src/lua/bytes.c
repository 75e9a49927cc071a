#include "lua/bytes.h"

#include "codec/state.h"
#include "lua/module.h"

#define SCRATCH "mongo_occ.scratch"

const bson_t *occ_check_bson(lua_State *L, int argument, bson_t *view) {
  size_t size = 0;
  const uint8_t *data = occ_check_bytes(L, argument, &size);
  luaL_argcheck(L, bson_init_static(view, data, size), argument, "not BSON");
  return view;
}

void occ_push_bson(lua_State *L, const bson_t *doc) {
  lua_pushlstring(L, (const char *)bson_get_data(doc), doc->len);
}

void occ_push_state(lua_State *L, const bson_t *doc) {
  occ_state_push(L, bson_get_data(doc), doc->len);
}

void occ_define_type(lua_State *L, const char *name, const luaL_Reg *methods,
                     lua_CFunction release) {
  luaL_newmetatable(L, name);
  if (release) {
    lua_pushcfunction(L, release);
    lua_setfield(L, -2, "__gc");
  }
  if (methods) {
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_setfield(L, -2, "__index");
  }
  lua_pop(L, 1);
}

void *occ_push_object(lua_State *L, const char *name, size_t size) {
  void *object = memset(lua_newuserdata(L, size), 0, size);
  luaL_getmetatable(L, name);
  lua_setmetatable(L, -2);
  return object;
}

occ_scratch *occ_push_scratch(lua_State *L) {
  occ_scratch *scratch = occ_push_object(L, SCRATCH, sizeof *scratch);
  scratch->first = bson_new();
  scratch->second = bson_new();
  return scratch;
}

void occ_scratch_free(occ_scratch *scratch) {
  bson_destroy(scratch->first);
  bson_destroy(scratch->second);
  *scratch = (occ_scratch){0};
}

int occ_return_scratch(lua_State *L, occ_scratch *scratch) {
  occ_push_bson(L, scratch->first);
  occ_scratch_free(scratch);
  return 1;
}

int occ_return_error(lua_State *L, occ_scratch *scratch, const bson_error_t *error) {
  if (scratch) {
    occ_scratch_free(scratch);
  }
  lua_pushnil(L);
  lua_pushstring(L, error->message);
  return 2;
}

static int release_scratch(lua_State *L) {
  occ_scratch_free(lua_touserdata(L, 1));
  return 0;
}

void occ_open_bytes(lua_State *L) {
  occ_define_type(L, SCRATCH, NULL, release_scratch);
}
