#include "lua/bytes.h"

#include "codec/base/state.h"
#include "lua/module.h"

#define SCRATCH "mongo_occ.scratch"
#define KEPT_SCRATCH "mongo_occ.kept_scratch"
#define LARGEST_KEPT (32 * 1024)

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

/* An object with a finalizer is costly, so a Lua state keeps one. If that is taken, by a call
 * further up or by one that an error ended, a new one takes its place. */
occ_scratch *occ_push_scratch(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, KEPT_SCRATCH);
  occ_scratch *scratch = lua_touserdata(L, -1);
  if (!scratch || scratch->is_taken) {
    lua_pop(L, 1);
    scratch = occ_push_object(L, SCRATCH, sizeof *scratch);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, KEPT_SCRATCH);
  }
  scratch->doc = scratch->doc ? scratch->doc : bson_new();
  scratch->is_taken = true;
  return scratch;
}

void occ_scratch_free(occ_scratch *scratch) {
  if (scratch->doc->len > LARGEST_KEPT) {
    bson_destroy(scratch->doc);
    scratch->doc = NULL;
  } else {
    bson_reinit(scratch->doc);
  }
  scratch->is_taken = false;
}

int occ_return_scratch(lua_State *L, occ_scratch *scratch) {
  occ_push_bson(L, scratch->doc);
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
  occ_scratch *scratch = lua_touserdata(L, 1);
  bson_destroy(scratch->doc);
  *scratch = (occ_scratch){.is_taken = true};
  return 0;
}

void occ_open_bytes(lua_State *L) {
  occ_define_type(L, SCRATCH, NULL, release_scratch);
}
