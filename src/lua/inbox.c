/* An event loop's handle on its inbox. */
#include <errno.h>

#include "lua/bytes.h"
#include "lua/handles.h"
#include "lua/module.h"

#define INBOX "mongo_occ.inbox"

occ_inbox *occ_check_inbox(lua_State *L, int argument) {
  occ_inbox **handle = luaL_checkudata(L, argument, INBOX);
  if (!*handle || occ_inbox_inherited(*handle)) {
    *handle = occ_inbox_new();
  }
  return *handle;
}

static int new_inbox(lua_State *L) {
  occ_push_object(L, INBOX, sizeof(occ_inbox *));
  return 1;
}

static int release(lua_State *L) {
  occ_inbox **handle = lua_touserdata(L, 1);
  if (*handle && !occ_inbox_inherited(*handle)) {
    occ_inbox_release(*handle);
  }
  *handle = NULL;
  return 0;
}

static int return_errno(lua_State *L) {
  char buffer[128];
  const char *cause = bson_strerror_r(errno, buffer, sizeof buffer);
  lua_pushnil(L);
  lua_pushstring(L, cause);
  return 2;
}

static int open_pipe(lua_State *L) {
  int descriptor = occ_inbox_pipe(occ_check_inbox(L, 1));
  if (descriptor < 0) {
    return return_errno(L);
  }
  lua_pushinteger(L, descriptor);
  return 1;
}

static int drain(lua_State *L) {
  occ_inbox_drain(occ_check_inbox(L, 1));
  return 0;
}

static int open_socket(lua_State *L) {
  const char *path = occ_inbox_listen(occ_check_inbox(L, 1), luaL_checkstring(L, 2));
  if (!path) {
    return return_errno(L);
  }
  lua_pushstring(L, path);
  return 1;
}

static int accept_connection(lua_State *L) {
  if (!occ_inbox_accept(occ_check_inbox(L, 1))) {
    return return_errno(L);
  }
  lua_pushboolean(L, true);
  return 1;
}

static int take(lua_State *L) {
  double number = 0;
  if (occ_inbox_take(occ_check_inbox(L, 1), &number)) {
    lua_pushnumber(L, number);
  } else {
    lua_pushnil(L);
  }
  return 1;
}

/* nginx hides coroutine.isyieldable. A module built for Lua 5.1 also loads in LuaJIT, and only the
 * second has this function. */
#if LUA_VERSION_NUM == 501
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern int lua_isyieldable(lua_State *L) __attribute__((weak));
#endif

static int can_yield(lua_State *L) {
#if LUA_VERSION_NUM == 501
  bool is_main = lua_pushthread(L);
  lua_pushboolean(L, !is_main && (!lua_isyieldable || lua_isyieldable(L)));
#else
  lua_pushboolean(L, lua_isyieldable(L));
#endif
  return 1;
}

void occ_open_inbox(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"pipe", open_pipe},           {"drain", drain}, {"listen", open_socket},
      {"accept", accept_connection}, {"take", take},   {NULL, NULL},
  };
  occ_define_type(L, INBOX, methods, release);
  lua_pushcfunction(L, new_inbox);
  lua_setfield(L, -2, "inbox");
  lua_pushcfunction(L, can_yield);
  lua_setfield(L, -2, "can_yield");
}
