/* A server's cursor as a Lua object. Collecting it closes it, so a killed reader leaks nothing. */
#include "occ/send/cursor.h"
#include "lua/bytes.h"
#include "lua/handles.h"
#include "lua/job.h"
#include "lua/module.h"

#define CURSOR "mongo_occ.cursor"

typedef struct {
  occ_cursor *cursor;
  int pool; /* A reference in the registry, until it is closed. */
} cursor_handle;

/* cursor(pool, batch_size) */
static int new_cursor(lua_State *L) {
  int32_t batch_size = (int32_t)BSON_MIN(luaL_checknumber(L, 2), INT32_MAX);
  cursor_handle *handle = occ_push_object(L, CURSOR, sizeof *handle);
  lua_pushvalue(L, 1);
  handle->pool = luaL_ref(L, LUA_REGISTRYINDEX);
  handle->cursor = occ_cursor_new(batch_size);
  return 1;
}

/* batch(command?): the job for the next batch. For the first, it is made from a command's job. */
static int batch(lua_State *L) {
  const cursor_handle *handle = luaL_checkudata(L, 1, CURSOR);
  luaL_argcheck(L, handle->cursor, 1, "the cursor has been collected");
  if (lua_isnoneornil(L, 2)) {
    occ_job_handle *made = occ_push_job(L);
    made->request = occ_request_new(occ_statement_copy(&(occ_statement){.action = OCC_QUERY}));
  }
  occ_check_job(L, -1)->request->cursor = occ_cursor_retain(handle->cursor);
  return 1;
}

static int close_cursor(lua_State *L) {
  cursor_handle *handle = luaL_checkudata(L, 1, CURSOR);
  if (handle->cursor && handle->pool != LUA_NOREF) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, handle->pool);
    occ_cursor_close(handle->cursor, occ_running_pool(L, -1));
    luaL_unref(L, LUA_REGISTRYINDEX, handle->pool);
    handle->pool = LUA_NOREF;
  }
  return 0;
}

static int release(lua_State *L) {
  cursor_handle *handle = luaL_checkudata(L, 1, CURSOR);
  close_cursor(L);
  occ_cursor_release(handle->cursor);
  handle->cursor = NULL;
  return 0;
}

void occ_open_cursor(lua_State *L) {
  static const luaL_Reg methods[] = {{"batch", batch}, {"close", close_cursor}, {NULL, NULL}};
  occ_define_type(L, CURSOR, methods, release);
  lua_pushcfunction(L, new_cursor);
  lua_setfield(L, -2, "cursor");
}
