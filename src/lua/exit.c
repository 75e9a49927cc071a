/* What becomes of the leases when the process calls `exit`, which closes no Lua state. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "lua/bytes.h"
#include "lua/module.h"

#define TASK "mongo_occ.exit_task"

static atomic_int leases;

/* A Lua thread with a function on its stack. Only the thread that runs its state may call that. */
static _Thread_local lua_State *task;

static void end_leases(void) {
  lua_State *L = task;
  task = NULL;
  if (L != NULL) {
    (void)lua_pcall(L, 0, 0, 0);
  }
  int left = leases;
  if (left > 0) {
    (void)fprintf(
        stderr,
        "mongo_occ: the process exits with %d lease%s, and loses any edits since the last "
        "save; call client:close() before os.exit\n",
        left, left == 1 ? "" : "s");
  }
}

static void forget_leases(void) {
  leases = 0;
}

/* Handlers run newest first, so this one finds the pools still working. */
static void watch_exit(void) {
  (void)atexit(end_leases);
  pthread_atfork(NULL, NULL, forget_leases);
}

/* count_leases(change) */
static int count_leases(lua_State *L) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_exit);
  leases += (int)luaL_checkinteger(L, 1);
  return 0;
}

static int forget_task(lua_State *L) {
  if (task == *(lua_State **)lua_touserdata(L, 1)) {
    task = NULL;
  }
  return 0;
}

/* at_exit(fn): it is called if this thread exits a process that has had leases, unless the state
 * has been closed. It takes the place of an earlier one. */
static int at_exit(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_State *thread = lua_newthread(L);
  (void)luaL_ref(L, LUA_REGISTRYINDEX);
  *(lua_State **)occ_push_object(L, TASK, sizeof(lua_State *)) = thread;
  (void)luaL_ref(L, LUA_REGISTRYINDEX);
  lua_pushvalue(L, 1);
  lua_xmove(L, thread, 1);
  task = thread;
  return 0;
}

void occ_open_exit(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"count_leases", count_leases},
      {"at_exit", at_exit},
      {NULL, NULL},
  };
  occ_define_type(L, TASK, NULL, forget_task);
  luaL_setfuncs(L, functions, 0);
}
