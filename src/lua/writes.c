/* The methods of a collection's rules that make jobs from keys, states and versions. */
#include "lua/writes.h"

#include "bson/keys.h"
#include "codec/base/state.h"
#include "codec/encode/encode.h"
#include "codec/patch/patch.h"
#include "lua/rules.h"
#include "occ/document/key.h"
#include "occ/document/state.h"
#include "occ/statement/query.h"

void occ_making_begin(lua_State *L, occ_making *made) {
  made->scratch = occ_push_scratch(L);
  made->job = occ_push_job(L);
  made->write = (occ_write){.result = made->scratch->doc};
}

int occ_making_end(lua_State *L, occ_making *made, int state) {
  if (!made->write.statement || !occ_write_fits(&made->write, &made->error)) {
    return occ_return_error(L, made->scratch, &made->error);
  }
  made->job->request = occ_request_new(made->write.statement);
  if (bson_empty(made->write.result)) {
    lua_pushvalue(L, state);
  } else {
    occ_push_state(L, made->write.result);
  }
  occ_scratch_free(made->scratch);
  return 2;
}

static const bson_t *optional_state(lua_State *L, int index, bson_t *view) {
  return lua_toboolean(L, index) ? occ_check_bson(L, index, view) : NULL;
}

static int push_write(lua_State *L, const occ_rules *rules, int before, int after) {
  bson_t views[2];
  const bson_t *from = optional_state(L, before, &views[0]);
  const bson_t *to = optional_state(L, after, &views[1]);
  occ_making made;
  occ_making_begin(L, &made);
  occ_write_between(rules, from, to, &made.write);
  if (to && made.write.statement) {
    const bson_t *stored = bson_empty(made.write.result) ? to : made.write.result;
    made.write.statement->state_hash = occ_hash(bson_get_data(stored), stored->len);
  }
  return occ_making_end(L, &made, after);
}

/* write(before, after): false stands for no document. */
static int write_between(lua_State *L) {
  return push_write(L, occ_check_rules(L), 2, 3);
}

/* Gives the table that has just been encoded the typed values that its strings and numbers became.
 * Only a proxy can refuse them, and what is stored does not depend on that. */
static void show_types(occ_codec *codec, int table) {
  occ_buffer_push(&codec->output);
  occ_patch(codec, table, 0, lua_gettop(codec->L));
}

/* edit(layout, state, table, how, once_entry?, with_write?, key?): the state that the table's
 * content makes of `state`, or false if that is no change; with a write, its job comes second. A
 * state may stand for the table. */
static int edit(lua_State *L) {
  enum { LAYOUT = 2, STATE, TABLE, HOW, ONCE, WITH_WRITE, KEY };
  static const char *const hows[] = {"edits",   "replaces",  "overwrites",
                                     "creates", "recreates", NULL};
  const occ_rules *rules = occ_check_rules(L);
  lua_settop(L, KEY);
  bson_t before;
  bson_t content;
  occ_check_bson(L, STATE, &before);
  occ_edit change = {.content = &content, .how = (occ_how)luaL_checkoption(L, HOW, "edits", hows)};
  bson_t views[2];
  change.once = optional_state(L, ONCE, &views[0]);
  change.key = optional_state(L, KEY, &views[1]);
  occ_scratch *scratch = occ_push_scratch(L);

  occ_codec codec;
  occ_codec_begin(&codec, L, luaL_checkudata(L, LAYOUT, OCC_LAYOUT_TYPE));
  if (lua_isuserdata(L, TABLE)) {
    occ_check_bson(L, TABLE, &content);
  } else if (occ_encode(&codec, TABLE, STATE)) {
    bson_init_static(&content, codec.output.data, codec.output.length);
  } else {
    lua_pushnil(L);
    lua_insert(L, -2);
    return 2;
  }
  bson_error_t error;
  bool is_valid = occ_state_next(rules, &before, &change, scratch->doc, &error);
  if (is_valid && codec.has_retyped && (change.how == OCC_EDITS || change.how == OCC_CREATES)) {
    show_types(&codec, TABLE);
  }
  occ_codec_end(&codec);
  if (!is_valid) {
    return occ_return_error(L, scratch, &error);
  }
  if (bson_empty(scratch->doc)) {
    lua_pushboolean(L, false);
  } else {
    occ_push_state(L, scratch->doc);
  }
  occ_scratch_free(scratch);
  if (!lua_toboolean(L, -1) || !lua_toboolean(L, WITH_WRITE)) {
    return 1;
  }
  push_write(L, rules, STATE, lua_gettop(L));
  if (!lua_isnil(L, -2)) {
    lua_insert(L, -2);
  }
  return 2;
}

/* touch(state) */
static int touch(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t state;
  occ_check_bson(L, 2, &state);
  occ_making made;
  occ_making_begin(L, &made);
  occ_write_touch(rules, &state, &made.write);
  return occ_making_end(L, &made, 2);
}

/* swap_note(state, name, from?, to?) */
static int swap_note(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t views[3];
  const bson_t *state = occ_check_bson(L, 2, &views[0]);
  const char *name = luaL_checkstring(L, 3);
  const bson_t *from = optional_state(L, 4, &views[1]);
  const bson_t *to = optional_state(L, 5, &views[2]);
  occ_making made;
  occ_making_begin(L, &made);
  occ_write_swap_note(rules, state, name, from, to, &made.write);
  return occ_making_end(L, &made, 2);
}

/* end_lease(state) */
static int end_lease(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t state;
  occ_check_bson(L, 2, &state);
  occ_making made;
  occ_making_begin(L, &made);
  occ_write_end_lease(rules, &state, &made.write);
  return occ_making_end(L, &made, 2);
}

/* The Lua layer has checked the version's type. */
static occ_target check_target(lua_State *L, const occ_rules *rules, bson_t *key) {
  occ_target target = {.key = occ_check_bson(L, 2, key)};
  bson_t version;
  luaL_argcheck(L, occ_version_of(rules, occ_check_bson(L, 3, &version), &target.version, NULL), 3,
                "not a version");
  return target;
}

/* delete_if(key, version, while_leased?) */
static int delete_if(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t key;
  occ_target target = check_target(L, rules, &key);
  target.needs_free = !lua_toboolean(L, 4);
  occ_making made;
  occ_making_begin(L, &made);
  occ_write_delete_if(rules, &target, &made.write);
  return occ_making_end(L, &made, 3);
}

/* read(key or state, freshness?, versions_only?, options?, most_bytes?) */
static int read_by_key(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t given;
  occ_check_bson(L, 2, &given);
  occ_freshness freshness = occ_check_freshness(L, 3);
  bool versions_only = lua_toboolean(L, 4);
  bson_t view;
  const bson_t *options = optional_state(L, 5, &view);
  uint32_t most_bytes = (uint32_t)luaL_optinteger(L, 6, 0);
  occ_job_handle *job = occ_push_job(L);
  bson_t key = BSON_INITIALIZER;
  if (lua_isuserdata(L, 2)) {
    occ_key_of(&given, &key);
  }
  if (bson_empty(&key)) {
    bson_concat(&key, &given);
  }
  occ_statement statement = occ_statement_read(rules, &key);
  statement.freshness = freshness;
  statement.versions_only = versions_only && !rules->scope; /* They would not show it. */
  statement.most_bytes = most_bytes;
  statement.options = options ? bson_get_data(options) : statement.options;
  job->request = occ_request_new(occ_statement_copy(&statement));
  bson_destroy(&key);
  return 1;
}

/* query(freshness?, name, part, ...): the job of that command on the collection, whose other fields
 * the parts make up; or nil and a message. */
static int query(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  occ_statement statement = {
      .action = OCC_QUERY, .db = rules->db, .freshness = occ_check_freshness(L, 2)};
  const char *name = luaL_checkstring(L, 3);
  int last = lua_gettop(L);
  occ_scratch *scratch = occ_push_scratch(L);
  for (int i = 4; i <= last; i++) {
    bson_t part;
    bson_concat(scratch->doc, occ_check_bson(L, i, &part));
  }
  occ_job_handle *job = occ_push_job(L);
  bson_t command = BSON_INITIALIZER;
  bson_error_t error;
  if (occ_query_command(rules, name, scratch->doc, &command, &error)) {
    statement.change = bson_get_data(&command);
    job->request = occ_request_new(occ_statement_copy(&statement));
  }
  bson_destroy(&command);
  if (!job->request) {
    return occ_return_error(L, scratch, &error);
  }
  occ_scratch_free(scratch);
  return 1;
}

const luaL_Reg occ_job_makers[] = {
    {"read", read_by_key},    {"edit", edit},           {"write", write_between},
    {"touch", touch},         {"delete_if", delete_if}, {"swap_note", swap_note},
    {"end_lease", end_lease}, {"query", query},         {NULL, NULL},
};
