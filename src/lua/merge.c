/* Merging, comparing and patching, for store/merge.lua. Documents are states or strings. */
#include "bson/merge.h"

#include "bson/replay.h"
#include "codec/base/state.h"
#include "codec/encode/contents.h"
#include "codec/patch/patch.h"
#include "lua/bytes.h"
#include "lua/module.h"

#define RESULTS "mongo_occ.merge_results"

/* A userdata, so that nothing leaks if Lua raises. */
typedef struct {
  occ_bytes merged, base, paths, wrapper;
} results;

static int release_results(lua_State *L) {
  results *r = lua_touserdata(L, 1);
  bson_free(r->merged.data);
  bson_free(r->base.data);
  bson_free(r->paths.data);
  bson_free(r->wrapper.data);
  *r = (results){0};
  return 0;
}

/* Frees the results early, since the collector cannot see their size. Returns the top `count`. */
static int finish(lua_State *L, int results_index, int count) {
  lua_pushvalue(L, results_index);
  lua_replace(L, 1);
  release_results(L);
  return count;
}

static void push_paths(lua_State *L, const occ_bytes *paths) {
  lua_newtable(L);
  int count = 0;
  for (size_t at = 0; at < paths->length; at += strlen((const char *)paths->data + at) + 1) {
    lua_pushstring(L, (const char *)paths->data + at);
    lua_rawseti(L, -2, ++count);
  }
}

/* From a layout and the name of the version's field, which follows it on the stack. */
static occ_policy read_policy(lua_State *L, int index, const char *owned[4]) {
  const occ_layout *layout = luaL_checkudata(L, index, OCC_LAYOUT_TYPE);
  owned[0] = "_id";
  owned[1] = luaL_checkstring(L, index + 1);
  owned[2] = layout->hidden;
  owned[3] = NULL;
  return (occ_policy){
      .owned = owned, .maps = layout->maps.paths, .map_count = (size_t)layout->maps.count};
}

/* differences(a, b, layout, field) -> paths */
static int differences(lua_State *L) {
  occ_field a = occ_check_document(L, 1);
  occ_field b = occ_check_document(L, 2);
  const char *owned[4];
  occ_policy policy = read_policy(L, 3, owned);
  results *r = occ_push_object(L, RESULTS, sizeof *r);
  occ_differences(&a, &b, &policy, &r->paths);
  push_paths(L, &r->paths);
  return finish(L, lua_gettop(L) - 1, 1);
}

enum { BASE = 1, MINE, THEIRS, LAYOUT, FIELD, RULES, OTHERWISE, DECIDE, CALL_DECIDE, OWNER };

typedef struct {
  lua_State *L;
  results *results;
  const occ_rule *rules;
  bool raised; /* The error is on top of the stack. */
  /* The call in progress. */
  const occ_rule *rule;
  const occ_trail *trail;
  occ_sides sides;
} decision;

static void add_wrappers(occ_bytes *out, const occ_trail *trail, size_t *starts) {
  if (trail->depth > 0) {
    add_wrappers(out, trail->parent, starts);
  }
  starts[trail->depth] = occ_begin_container(out, trail->key, BSON_TYPE_DOCUMENT);
}

/* Pushes a document that has only this value, at its path, where int_keys will find it. */
static void push_wrapped(lua_State *L, const decision *d, const occ_field *value) {
  occ_bytes *out = &d->results->wrapper;
  size_t starts[OCC_MAX_MESSAGE_DEPTH];
  out->length = 0;
  add_wrappers(out, d->trail->parent, starts);
  occ_add_field(out, d->trail->key, value);
  for (int depth = d->trail->depth; depth-- > 0;) {
    occ_end_container(out, starts[depth]);
  }
  occ_state_push(L, out->data, out->length);
}

/* Runs protected, with the Lua function and the decision. */
static int call_decide(lua_State *L) {
  const decision *d = lua_touserdata(L, 2);
  lua_pop(L, 1);
  lua_pushinteger(L, d->rule - d->rules + 1);
  lua_pushinteger(L, d->trail->depth);
  push_wrapped(L, d, d->sides.base);
  push_wrapped(L, d, d->sides.mine);
  push_wrapped(L, d, d->sides.theirs);
  lua_call(L, 5, 1);
  if (!lua_isnil(L, 1)) {
    occ_check_document(L, 1);
  }
  return 1;
}

static bool decide(void *context, const occ_rule *rule, const occ_trail *trail, occ_sides sides,
                   occ_bytes *out) {
  decision *d = context;
  lua_State *L = d->L;
  if (d->raised) {
    return false;
  }
  *d = (decision){L, d->results, d->rules, false, rule, trail, sides};
  lua_pushvalue(L, CALL_DECIDE);
  lua_pushvalue(L, DECIDE);
  lua_pushlightuserdata(L, d);
  d->raised = lua_pcall(L, 2, 1, 0) != 0;
  if (d->raised) {
    return false;
  }
  bool is_merged = !lua_isnil(L, -1);
  if (is_merged) {
    occ_field value = occ_check_document(L, -1);
    bool found = true;
    for (int depth = 0; found && depth < trail->depth; depth++) {
      occ_reader reader = occ_is_container(value.type) ? occ_open(&value) : (occ_reader){0};
      found = occ_read(&reader, &value);
    }
    occ_add_field(out, trail->key, found ? &value : NULL);
  }
  lua_pop(L, 1);
  return is_merged;
}

static occ_rule_kind check_kind(lua_State *L, int index) {
  static const char *const kinds[] = {"none",  "mine",   "theirs",   "sum",  "max", "min",
                                      "items", "strict", "function", "undo", NULL};
  return (occ_rule_kind)luaL_checkoption(L, index, "none", kinds);
}

/* Pushes their memory. The list keeps the patterns alive. */
static void read_rules(lua_State *L, occ_policy *policy) {
  luaL_checktype(L, RULES, LUA_TTABLE);
  policy->rule_count = lua_rawlen(L, RULES);
  occ_rule *rules = lua_newuserdata(L, policy->rule_count * sizeof *rules);
  for (size_t i = 0; i < policy->rule_count; i++, lua_pop(L, 3)) {
    lua_rawgeti(L, RULES, (int)i + 1);
    lua_getfield(L, -1, "path");
    lua_getfield(L, -2, "kind");
    rules[i] = (occ_rule){luaL_checkstring(L, -2), check_kind(L, -1)};
  }
  policy->rules = rules;
}

/* merge(base, mine, theirs, layout, field, rules, otherwise?, decide) -> state | nil, paths
 * `rules` lists { path, kind }, the most exact first. decide(rule's position, depth, base, mine,
 * theirs) gets each value wrapped in the documents of its path, and returns the result wrapped in
 * the same way, or nil for a conflict. A result past the size limit gives nil alone. */
static int merge(lua_State *L) {
  lua_settop(L, DECIDE);
  occ_field base = occ_check_document(L, BASE);
  occ_field mine = occ_check_document(L, MINE);
  occ_field theirs = occ_check_document(L, THEIRS);
  const char *owned[4];
  occ_policy policy = read_policy(L, LAYOUT, owned);
  policy.otherwise = check_kind(L, OTHERWISE);
  lua_pushcfunction(L, call_decide);
  results *r = occ_push_object(L, RESULTS, sizeof *r);
  read_rules(L, &policy);
  decision d = {.L = L, .results = r, .rules = policy.rules};
  policy.decide = decide;
  policy.context = &d;
  bool is_clean = occ_merge((occ_sides){&base, &mine, &theirs}, &policy, &r->merged, &r->paths);
  if (d.raised) {
    return lua_error(L);
  }
  if (!is_clean) {
    lua_pushnil(L);
    push_paths(L, &r->paths);
  } else if (r->merged.length > OCC_MAX_SIZE) {
    lua_pushnil(L);
  } else {
    occ_state_push(L, r->merged.data, r->merged.length);
  }
  return finish(L, OWNER, is_clean ? 1 : 2);
}

/* replay(base, mine, updates, layout, field, rules) -> base, mine */
static int replay(lua_State *L) {
  enum { UPDATES = THEIRS };
  occ_field base = occ_check_document(L, BASE);
  occ_field mine = occ_check_document(L, MINE);
  occ_field updates = occ_check_document(L, UPDATES);
  const char *owned[4];
  occ_policy policy = read_policy(L, LAYOUT, owned);
  read_rules(L, &policy);
  results *r = occ_push_object(L, RESULTS, sizeof *r);
  occ_replay(&updates, &policy, &base, &mine, &r->base, &r->merged);
  occ_state_push(L, r->base.data, r->base.length);
  occ_state_push(L, r->merged.data, r->merged.length);
  return finish(L, lua_gettop(L) - 2, 2);
}

/* patch(table, from?, to, layout) -> true | nil, message */
static int patch(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  occ_codec codec;
  occ_codec_begin(&codec, L, luaL_checkudata(L, 4, OCC_LAYOUT_TYPE));
  bool done = occ_patch(&codec, 1, lua_isnil(L, 2) ? 0 : 2, 3);
  occ_codec_end(&codec);
  if (done) {
    lua_pushboolean(L, true);
    return 1;
  }
  lua_pushnil(L);
  lua_insert(L, -2);
  return 2;
}

void occ_open_merge(lua_State *L) {
  static const luaL_Reg functions[] = {{"differences", differences},
                                       {"merge", merge},
                                       {"patch", patch},
                                       {"replay", replay},
                                       {NULL, NULL}};
  occ_define_type(L, RESULTS, NULL, release_results);
  luaL_setfuncs(L, functions, 0);
}
