/* A client's handle on its pool, which starts afresh in the child of a fork. */
#include "lua/bytes.h"
#include "lua/handles.h"
#include "lua/job.h"
#include "lua/module.h"
#include "pool/registry.h"
#include "pool/uri.h"

#define POOL "mongo_occ.pool"

typedef struct {
  mongoc_uri_t *uri; /* NULL once closed. */
  occ_pool_limits limits;
  bool mixes;
  char *shared_as; /* Its name in the registry, or NULL for a pool of its own. */
  occ_pool *pool;  /* Made on first use. */
  bool listens;    /* Its client hears every notice, whichever other clients do. */
  uint64_t heard;
} pool_handle;

occ_pool *occ_check_pool(lua_State *L) {
  pool_handle *handle = luaL_checkudata(L, 1, POOL);
  if (handle->uri && (!handle->pool || occ_pool_inherited(handle->pool))) {
    handle->pool = handle->shared_as
                       ? occ_registry_join(handle->shared_as, handle->uri, handle->limits)
                       : occ_pool_new(handle->uri, handle->limits);
    handle->heard = occ_notices_end(&occ_pool_driver(handle->pool)->notices);
  }
  return handle->pool;
}

occ_pool *occ_running_pool(lua_State *L, int index) {
  const pool_handle *handle = luaL_checkudata(L, index, POOL);
  return handle->pool && !occ_pool_inherited(handle->pool) ? handle->pool : NULL;
}

static void push_hosts(lua_State *L, const mongoc_uri_t *uri) {
  const char *service = mongoc_uri_get_srv_hostname(uri);
  lua_pushstring(L, service ? service : "");
  for (const mongoc_host_list_t *host = mongoc_uri_get_hosts(uri); host; host = host->next) {
    lua_pushfstring(L, "%s,", host->host_and_port);
    lua_concat(L, 2);
  }
}

static void push_texts(lua_State *L, const bson_t *texts) {
  bson_iter_t iter;
  lua_newtable(L);
  bson_iter_init(&iter, texts);
  for (int i = 1; bson_iter_next(&iter); i++) {
    lua_pushstring(L, bson_iter_utf8(&iter, NULL));
    lua_rawseti(L, -2, i);
  }
}

/* pool(uri, threads, max_queue, mixes, shared, listens, declares_api): the pool, the URI's
 * database, its hosts, a message for each of its options that has no effect, and the read level
 * that it asks for. */
static int new_pool(lua_State *L) {
  const char *text = luaL_checkstring(L, 1);
  occ_pool_limits limits = {.threads = (int)luaL_checkinteger(L, 2),
                            .max_queue = (int)luaL_checkinteger(L, 3),
                            .declares_api = lua_toboolean(L, 7)};
  bool mixes = lua_toboolean(L, 4);
  bool shared = lua_toboolean(L, 5);
  bool listens = lua_toboolean(L, 6);
  occ_scratch *ignored = occ_push_scratch(L);
  pool_handle *handle = occ_push_object(L, POOL, sizeof *handle);
  bson_error_t error;
  handle->uri = occ_uri_parse(text, ignored->doc, &error);
  if (!handle->uri) {
    return occ_return_error(L, ignored, &error);
  }
  handle->limits = occ_pool_limits_for(handle->uri, limits);
  handle->mixes = mixes;
  handle->listens = listens;
  if (shared) {
    handle->shared_as = bson_strdup_printf("%d %d %d %s", limits.threads, limits.max_queue,
                                           limits.declares_api, text);
  }
  lua_pushstring(L, mongoc_uri_get_database(handle->uri));
  push_hosts(L, handle->uri);
  push_texts(L, ignored->doc);
  occ_scratch_free(ignored);
  lua_pushstring(L, occ_uri_read_level(handle->uri));
  return 5;
}

static int close_pool(lua_State *L) {
  pool_handle *handle = luaL_checkudata(L, 1, POOL);
  if (occ_running_pool(L, 1)) {
    occ_pool_dismiss(handle->pool, handle);
    (handle->shared_as ? occ_registry_leave : occ_pool_close)(handle->pool);
  }
  mongoc_uri_destroy(handle->uri);
  bson_free(handle->shared_as);
  *handle = (pool_handle){0};
  return 0;
}

static void add_job(lua_State *L, int index, occ_submission *submission) {
  occ_request *request = occ_check_job(L, index)->request;
  if (request) {
    submission->jobs[submission->count++] = &request->job;
  }
}

/* submit(job, deadline) or submit(jobs, deadline, first, last, batch, others): the number of the
 * batch, or false if the queue is full. `batch` and `others` are for a list that goes in parts: the
 * number that an earlier part got, or 0, and how many jobs of other parts to size the commands for.
 */
static int submit(lua_State *L) {
  occ_pool *pool = occ_check_pool(L);
  luaL_argcheck(L, pool, 1, "the pool is closed");
  const pool_handle *handle = lua_touserdata(L, 1);
  occ_job *only = NULL;
  occ_submission submission = {
      .jobs = &only, .deadline = luaL_checknumber(L, 3), .owner = handle, .mixes = handle->mixes};
  if (lua_istable(L, 2)) {
    lua_Integer first = luaL_checkinteger(L, 4);
    size_t count = (size_t)(luaL_checkinteger(L, 5) - first + 1);
    submission.batch = (uint64_t)luaL_checknumber(L, 6);
    submission.batch_size = (size_t)luaL_checkinteger(L, 7);
    submission.jobs = (occ_job **)lua_newuserdata(L, count * sizeof(occ_job *));
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
      lua_rawgeti(L, 2, (int)first + (int)i);
      add_job(L, -1, &submission);
    }
  } else {
    add_job(L, 2, &submission);
  }
  submission.batch_size += submission.count;
  uint64_t batch = submission.count > 0 ? occ_pool_submit(pool, &submission) : submission.batch;
  if (batch == 0 && submission.count > 0) {
    lua_pushboolean(L, false);
  } else {
    lua_pushnumber(L, (lua_Number)batch);
  }
  return 1;
}

static int load(lua_State *L) {
  occ_pool *pool = occ_check_pool(L);
  occ_pool_load measured = pool ? occ_pool_measure(pool) : (occ_pool_load){0};
  lua_pushinteger(L, measured.in_flight);
  lua_pushinteger(L, measured.queued);
  return 2;
}

/* add(slot, amount): the pool's total, or nil once it is closed. Slots count from 1. */
static int add(lua_State *L) {
  occ_pool *pool = occ_check_pool(L);
  lua_Integer slot = luaL_checkinteger(L, 2);
  luaL_argcheck(L, slot >= 1 && slot <= OCC_POOL_TOTALS, 2, "no such total");
  if (!pool) {
    return 0;
  }
  lua_pushinteger(L, (lua_Integer)occ_pool_add(pool, (size_t)slot - 1, luaL_checkinteger(L, 3)));
  return 1;
}

/* The kind and the message of the next notice, if there is one. */
static int take_notice(lua_State *L) {
  occ_pool *pool = occ_check_pool(L);
  pool_handle *handle = lua_touserdata(L, 1);
  occ_notices *notices = pool ? &occ_pool_driver(pool)->notices : NULL;
  occ_notice taken;
  if (!pool ||
      !occ_notices_take(notices, handle->listens ? &handle->heard : &notices->logged, &taken)) {
    return 0;
  }
  lua_pushstring(L, taken.kind);
  lua_pushstring(L, taken.message);
  return 2;
}

static int notice_count(lua_State *L) {
  lua_pushnumber(L, occ_notices_in_process());
  return 1;
}

static int trouble(lua_State *L) {
  occ_pool *pool = occ_check_pool(L);
  bson_error_t cause = pool ? occ_driver_trouble(occ_pool_driver(pool)) : (bson_error_t){0};
  lua_pushstring(L, cause.message[0] ? cause.message : NULL);
  return 1;
}

static int majority_trouble(lua_State *L) {
  occ_pool *pool = occ_running_pool(L, 1);
  bson_error_t cause =
      pool ? occ_driver_majority_trouble(occ_pool_driver(pool)) : (bson_error_t){0};
  lua_pushstring(L, cause.message[0] ? cause.message : NULL);
  return 1;
}

/* Whether a read may have come from a primary that was replaced, where writes rule that out. */
static int may_read_stale(lua_State *L) {
  occ_pool *pool = occ_running_pool(L, 1);
  const occ_driver *driver = pool ? occ_pool_driver(pool) : NULL;
  lua_pushboolean(L, !driver || (driver->uses_majority && !driver->has_one_node));
  return 1;
}

static int fingerprints(lua_State *L) {
  occ_pool *pool = occ_check_pool(L);
  char words[OCC_FINGERPRINTS_SIZE] = "";
  if (pool) {
    occ_driver_fingerprints(occ_pool_driver(pool), words);
  }
  lua_pushstring(L, words);
  return 1;
}

void occ_open_pool(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"submit", submit},
      {"close", close_pool},
      {"load", load},
      {"trouble", trouble},
      {"fingerprints", fingerprints},
      {"add", add},
      {"take_notice", take_notice},
      {"majority_trouble", majority_trouble},
      {"may_read_stale", may_read_stale},
      {NULL, NULL},
  };
  occ_define_type(L, POOL, methods, close_pool);
  lua_pushcfunction(L, new_pool);
  lua_setfield(L, -2, "pool");
  lua_pushcfunction(L, notice_count);
  lua_setfield(L, -2, "notice_count");
}
