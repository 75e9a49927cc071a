#include "lua/job.h"

#include "bson/fields.h"
#include "codec/base/number.h"
#include "codec/base/state.h"
#include "codec/decode/decode.h"
#include "lua/bytes.h"
#include "lua/handles.h"
#include "lua/module.h"
#include "lua/values.h"
#include "occ/send/classify.h"
#include "occ/send/codes.h"

#define JOB "mongo_occ.job"

enum { SLICE_BYTES = 16 * 1024 };

occ_job_handle *occ_push_job(lua_State *L) {
  return occ_push_object(L, JOB, sizeof(occ_job_handle));
}

occ_job_handle *occ_check_job(lua_State *L, int index) {
  return luaL_checkudata(L, index, JOB);
}

static void let_go(occ_job_handle *handle) {
  if (handle->request) {
    occ_pool_stop(&handle->request->job);
    occ_job_release(&handle->request->job);
    handle->request = NULL;
  }
}

static int release(lua_State *L) {
  let_go(lua_touserdata(L, 1));
  return 0;
}

static occ_job *job_at(lua_State *L) {
  occ_request *request = occ_check_job(L, 1)->request;
  return request ? &request->job : NULL;
}

/* When to stop waiting for it; nil if it is not active. */
static int limit(lua_State *L) {
  occ_job *job = job_at(L);
  double moment = job ? occ_pool_limit(job) : 0;
  lua_pushnumber(L, moment);
  return moment != 0;
}

static int block(lua_State *L) {
  occ_job *job = job_at(L);
  if (job) {
    occ_pool_wait(job, luaL_checknumber(L, 2));
  }
  return 0;
}

/* The number that the inbox gets when it ends; nil if it has ended. */
static int watch(lua_State *L) {
  occ_job *job = job_at(L);
  double number = job ? occ_pool_watch(job, occ_check_inbox(L, 2)) : 0;
  lua_pushnumber(L, number);
  return number != 0;
}

static int stop(lua_State *L) {
  occ_job *job = job_at(L);
  if (job) {
    occ_pool_stop(job);
  }
  return 0;
}

/* add_evidence(landed, lost?): lasting signs, as occ_evidence describes them, for a write that has
 * not been submitted. Without `lost`, it `is_lost_otherwise`. */
static int add_evidence(lua_State *L) {
  occ_request *request = occ_check_job(L, 1)->request;
  luaL_argcheck(L, request && request->job.deadline == 0, 1, "it has been submitted");
  bson_t views[2];
  occ_evidence more = {.lasts = true, .is_lost_otherwise = lua_isnoneornil(L, 3)};
  more.landed = bson_get_data(occ_check_bson(L, 2, &views[0]));
  more.lost = more.is_lost_otherwise ? NULL : bson_get_data(occ_check_bson(L, 3, &views[1]));
  occ_statement *former = request->statement;
  request->statement = occ_statement_copy_with(former, more);
  bson_free(former);
  return 0;
}

/* For a write in doubt: whether its document has been seen with none of its signs. */
static int is_traceless(lua_State *L) {
  occ_request *request = occ_check_job(L, 1)->request;
  lua_pushboolean(L, request && request->is_traceless);
  return 1;
}

/* The next of its documents, or NULL. */
static const uint8_t *take_document(occ_job_handle *handle) {
  const occ_request *request = handle->request;
  if (!request || !occ_request_is_concluded(request) ||
      handle->taken == request->outcome.documents.length) {
    return NULL;
  }
  const uint8_t *document = request->outcome.documents.data + handle->taken;
  handle->taken += occ_load32(document);
  return document;
}

/* The collector cannot see the documents, so the last one frees them. */
static void let_go_if_read(occ_job_handle *handle) {
  const occ_request *request = handle->request;
  if (request && occ_request_is_concluded(request) &&
      handle->taken == request->outcome.documents.length) {
    let_go(handle);
  }
}

/* The next document as a state, or false. An empty one stands for a write that returned none. */
static int next_document(lua_State *L) {
  occ_job_handle *handle = occ_check_job(L, 1);
  const uint8_t *document = take_document(handle);
  if (document && (occ_load32(document) > OCC_EMPTY_SIZE || !handle->request->members)) {
    occ_state_push(L, document, occ_load32(document));
  } else {
    lua_pushboolean(L, false);
  }
  let_go_if_read(handle);
  return 1;
}

/* decode_some(layout?): a list of the next few as tables, which is faster than one at a time; or
 * nil and a message. */
static int decode_some(lua_State *L) {
  occ_job_handle *handle = occ_check_job(L, 1);
  const occ_layout *layout = occ_optional_layout(L, 2);
  occ_scratch *scratch = occ_push_scratch(L);
  bson_t *list = scratch->doc;
  for (const uint8_t *next; list->len < SLICE_BYTES && (next = take_document(handle));) {
    occ_append_bytes(list, "", next, BSON_TYPE_DOCUMENT);
  }
  occ_codec codec;
  occ_codec_begin(&codec, L, layout);
  const char *problem = occ_decode_list(&codec, bson_get_data(list), list->len, OCC_FROM_SERVER);
  occ_codec_end(&codec);
  occ_scratch_free(scratch);
  let_go_if_read(handle);
  if (problem) {
    lua_pushnil(L);
    lua_pushstring(L, problem);
  }
  return problem ? 2 : 1;
}

static int push_failure(lua_State *L, occ_verdict verdict, const char *message, int32_t code) {
  static const char *const kinds[] = {
      [OCC_DOUBT] = "unknown",           [OCC_MISSED] = "missed",
      [OCC_EXISTS] = "exists",           [OCC_DUPLICATE] = "duplicate_key",
      [OCC_PAST_LIMIT] = "invalid",      [OCC_REFUSED] = "server",
      [OCC_UNAVAILABLE] = "unavailable", [OCC_NEEDS_READ] = "needs_read",
      [OCC_CONTENDED] = "exhausted",
  };
  lua_pushstring(L, kinds[verdict]);
  lua_pushstring(L, message && message[0] ? message : NULL);
  lua_pushinteger(L, code);
  return 3;
}

static int push_index(lua_State *L, const occ_outcome *outcome) {
  size_t length = 0;
  const char *name = occ_duplicate_index(outcome->message, &length);
  if (name) {
    lua_pushlstring(L, name, length);
  } else {
    lua_pushnil(L);
  }
  if (outcome->documents.length == 0) {
    return 1;
  }
  occ_state_push(L, outcome->documents.data, occ_load32(outcome->documents.data));
  return 2;
}

/* Its first document or false, and its count; or nil, its count, and a failure's kind, message,
 * code and, for a duplicate, the index's name and keys. It can be asked only once, unless the kind
 * is "unknown". */
static int result(lua_State *L) {
  occ_job_handle *handle = occ_check_job(L, 1);
  occ_request *request = handle->request;
  luaL_argcheck(L, request, 1, "its result has been taken");
  bson_error_t why;
  why.code = 0;
  why.message[0] = '\0';
  occ_verdict standing =
      occ_request_is_concluded(request) ? OCC_DONE : occ_request_standing(request, &why);
  bool is_concluded = occ_request_is_concluded(request);
  const occ_outcome *outcome = &request->outcome;
  int64_t count = is_concluded ? outcome->count : 0;
  if (is_concluded && outcome->verdict == OCC_DONE) {
    next_document(L);
    occ_push_integer(L, count);
    return 2;
  }
  lua_pushnil(L);
  occ_push_integer(L, count);
  int results =
      2 + (is_concluded ? push_failure(L, outcome->verdict, outcome->message, outcome->code)
                        : push_failure(L, standing, why.message, (int32_t)why.code));
  if (is_concluded && outcome->code == OCC_CODE_DUPLICATE_KEY) {
    results += push_index(L, outcome);
  }
  if ((is_concluded ? outcome->verdict : standing) != OCC_DOUBT) {
    let_go(handle);
  }
  return results;
}

/* request(kind, db, freshness, part, ...): the parts make up the command. A "write" is a "command"
 * of the library's own, which yields a verdict and a count but no reply. So is an "idempotent" one,
 * which is sent again if its reply is lost. */
static int new_request(lua_State *L) {
  static const char *const kinds[] = {"query", "ask", "command", "write", "idempotent", NULL};
  int action = OCC_QUERY + luaL_checkoption(L, 1, NULL, kinds);
  occ_statement statement = {.action = BSON_MIN(action, OCC_COMMAND),
                             .takes_concern = action > OCC_COMMAND,
                             .is_idempotent = action > OCC_COMMAND + 1,
                             .db = luaL_checkstring(L, 2),
                             .freshness = occ_check_freshness(L, 3)};
  int last = lua_gettop(L);
  occ_scratch *scratch = occ_push_scratch(L);
  for (int i = 4; i <= last; i++) {
    bson_t part;
    bson_concat(scratch->doc, occ_check_bson(L, i, &part));
  }
  statement.change = bson_get_data(scratch->doc);
  occ_job_handle *handle = occ_push_job(L);
  handle->request = occ_request_new(occ_statement_copy(&statement));
  occ_scratch_free(scratch);
  return 1;
}

/* transaction(jobs): one job that does all of theirs or none. They are used up. */
static int new_transaction(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  size_t count = lua_rawlen(L, 1);
  luaL_argcheck(L, count > 0, 1, "no members");
  occ_job_handle **jobs = (occ_job_handle **)lua_newuserdata(L, count * sizeof(void *));
  for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, 1, (int)i + 1);
    jobs[i] = occ_check_job(L, -1);
    luaL_argcheck(L, jobs[i]->request, 1, "a member is used up");
  }
  occ_job_handle *handle = occ_push_job(L);
  occ_statement **members = (occ_statement **)bson_malloc(count * sizeof(void *));
  for (size_t i = 0; i < count; i++) {
    members[i] = jobs[i]->request->statement;
    jobs[i]->request->statement = NULL;
    let_go(jobs[i]);
  }
  handle->request = occ_request_new_transaction(members, count);
  return 1;
}

occ_freshness occ_check_freshness(lua_State *L, int index) {
  static const char *const names[] = {"own_writes", "all_seen", "linearizable", NULL};
  return (occ_freshness)luaL_checkoption(L, index, names[0], names);
}

void occ_open_job(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"add_evidence", add_evidence},
      {"is_traceless", is_traceless},
      {"limit", limit},
      {"block", block},
      {"watch", watch},
      {"stop", stop},
      {"result", result},
      {"next", next_document},
      {"decode_some", decode_some},
      {NULL, NULL},
  };
  static const luaL_Reg functions[] = {
      {"request", new_request}, {"transaction", new_transaction}, {NULL, NULL}};
  occ_define_type(L, JOB, methods, release);
  luaL_setfuncs(L, functions, 0);
  lua_pushnumber(L, OCC_GRACE);
  lua_setfield(L, -2, "GRACE");
  occ_push_job(L);
  lua_setfield(L, -2, "ENDED"); /* Stands in a list for a job whose result has been taken. */
}
