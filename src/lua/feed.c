/* A job that listens to a feed or a bell, as a Lua object. Collecting it stops the job. */
#include "feed/feed.h"
#include "lua/bytes.h"
#include "lua/handles.h"
#include "lua/module.h"
#include "lua/rules.h"
#include "pool/bell.h"

#define LISTENER "mongo_occ.listener"

typedef struct {
  occ_job *job; /* NULL if the client was closed. */
  bool follows; /* It is an occ_follower. */
} listener_handle;

static occ_job *job_at(lua_State *L) {
  return ((listener_handle *)luaL_checkudata(L, 1, LISTENER))->job;
}

/* The arguments start with the client's pool, the rules and the deadline. */
static occ_listener check_listener(lua_State *L) {
  return (occ_listener){.pool = occ_check_pool(L),
                        .owner = lua_touserdata(L, 1),
                        .rules = luaL_checkudata(L, 2, OCC_RULES),
                        .deadline = luaL_checknumber(L, 3)};
}

/* waiter(pool, rules, deadline, state|false, key?, path?, patience?): a job that ends once the
 * document has changed. */
static int new_waiter(lua_State *L) {
  occ_listener listener = check_listener(L);
  bson_t view;
  bool exists = lua_toboolean(L, 4);
  occ_check_bson(L, exists ? 4 : 5, &view);
  occ_awaited awaited = {exists ? &view : NULL, &view, luaL_optstring(L, 6, NULL),
                         luaL_optnumber(L, 7, 0)};
  listener_handle *handle = occ_push_object(L, LISTENER, sizeof *handle);
  if (listener.pool) {
    handle->job = occ_waiter_new(listener.rules, &awaited);
    occ_feed_add_waiter(&listener, handle->job);
  }
  return 1;
}

/* follower(pool, rules, deadline, token?, starts): a job that ends with the next events. */
static int new_follower(lua_State *L) {
  occ_listener listener = check_listener(L);
  bool starts = lua_toboolean(L, 5);
  const char *token = starts ? luaL_optstring(L, 4, NULL) : luaL_checkstring(L, 4);
  listener_handle *handle = occ_push_object(L, LISTENER, sizeof *handle);
  if (listener.pool) {
    *handle = (listener_handle){&occ_feed_follow(&listener, token, starts)->job, true};
  }
  return 1;
}

/* bell(pool, name, deadline, since): a job that ends when the name is rung for it. */
static int new_bell(lua_State *L) {
  occ_pool *pool = occ_check_pool(L);
  const char *name = luaL_checkstring(L, 2);
  double deadline = luaL_checknumber(L, 3);
  double since = luaL_checknumber(L, 4);
  listener_handle *handle = occ_push_object(L, LISTENER, sizeof *handle);
  if (pool) {
    handle->job = occ_bell_new(pool, lua_touserdata(L, 1), deadline, name, since);
  }
  return 1;
}

static int ring(lua_State *L) {
  lua_pushboolean(L, occ_bell_ring(luaL_checkstring(L, 1)));
  return 1;
}

static int has_rung(lua_State *L) {
  lua_pushboolean(L, job_at(L) && occ_bell_has_rung(job_at(L)));
  return 1;
}

/* advance(pool, rules, 0, token): BSON with the latest token that skips no event. */
static int advance(lua_State *L) {
  occ_listener listener = check_listener(L);
  const char *token = luaL_checkstring(L, 4);
  occ_scratch *scratch = occ_push_scratch(L);
  char *later = listener.pool ? occ_feed_advance(&listener, token) : NULL;
  BSON_APPEND_UTF8(scratch->doc, "token", later ? later : token);
  bson_free(later);
  return occ_return_scratch(L, scratch);
}

/* know(state): false if the waiter has ended already. */
static int know(lua_State *L) {
  const listener_handle *handle = luaL_checkudata(L, 1, LISTENER);
  bson_t state;
  lua_pushboolean(L, handle->job && !handle->follows &&
                         occ_waiter_know(handle->job, occ_check_bson(L, 2, &state)));
  return 1;
}

/* For a follower that has ended, as a request's: its document, or false if it was stopped; or nil,
 * 0, and a failure's kind, message and code. */
static int result(lua_State *L) {
  const listener_handle *handle = luaL_checkudata(L, 1, LISTENER);
  const occ_outcome *outcome =
      handle->follows && !handle->job->is_active ? &((occ_follower *)handle->job)->outcome : NULL;
  if (outcome && outcome->verdict == OCC_DONE) {
    lua_pushlstring(L, (const char *)outcome->documents.data, outcome->documents.length);
    return 1;
  }
  lua_pushboolean(L, false);
  if (!outcome || !outcome->message) {
    return 1;
  }
  lua_pushinteger(L, 0);
  lua_pushstring(L, outcome->verdict == OCC_UNAVAILABLE ? "unavailable" : "server");
  lua_pushstring(L, outcome->message);
  lua_pushinteger(L, outcome->code);
  return 5;
}

static int limit(lua_State *L) {
  double moment = job_at(L) ? occ_pool_limit(job_at(L)) : 0;
  lua_pushnumber(L, moment);
  return moment != 0;
}

static int block(lua_State *L) {
  if (job_at(L)) {
    occ_pool_wait(job_at(L), luaL_checknumber(L, 2));
  }
  return 0;
}

static int watch(lua_State *L) {
  double number = job_at(L) ? occ_pool_watch(job_at(L), occ_check_inbox(L, 2)) : 0;
  lua_pushnumber(L, number);
  return number != 0;
}

static int stop(lua_State *L) {
  if (job_at(L)) {
    occ_pool_stop(job_at(L));
  }
  return 0;
}

static int release(lua_State *L) {
  listener_handle *handle = lua_touserdata(L, 1);
  if (handle->job) {
    occ_pool_stop(handle->job);
    occ_job_release(handle->job);
  }
  *handle = (listener_handle){0};
  return 0;
}

void occ_open_feed(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"limit", limit}, {"block", block},   {"watch", watch},       {"stop", stop},
      {"know", know},   {"result", result}, {"has_rung", has_rung}, {NULL, NULL},
  };
  static const luaL_Reg functions[] = {
      {"waiter", new_waiter}, {"follower", new_follower},
      {"advance", advance},   {"bell", new_bell},
      {"ring", ring},         {NULL, NULL},
  };
  occ_define_type(L, LISTENER, methods, release);
  luaL_setfuncs(L, functions, 0);
}
