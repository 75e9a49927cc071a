#include "codec/patch/patch_plan.h"

#include "bson/align.h"
#include "bson/recognise.h"
#include "codec/base/origin.h"
#include "codec/decode/decode.h"
#include "codec/encode/contents.h"

enum { SLOTS_PER_LEVEL = 20 };

typedef struct {
  occ_patch_plan *plan;
  occ_codec *codec;
  lua_State *L;
  int shared; /* Table -> whether it is in the document more than once. */
} planner;

/* A table that is being changed. All but the flags are stack indexes. */
typedef struct {
  int table, contents, fresh;
  int depth;
  bool assigns;   /* It is a proxy with __newindex. */
  bool is_shared; /* So is everything in it, since another place leads there too. */
} target;

static bool count_tables(planner *p, int table, int depth) {
  lua_State *L = p->L;
  luaL_checkstack(L, SLOTS_PER_LEVEL, NULL);
  lua_pushvalue(L, table);
  lua_rawget(L, p->shared);
  bool seen = !lua_isnil(L, -1);
  lua_pop(L, 1);
  lua_pushvalue(L, table);
  lua_pushboolean(L, seen);
  lua_rawset(L, p->shared);
  if (seen || depth > OCC_MAX_DEPTH) {
    return true;
  }
  if (!occ_push_contents(p->codec, table)) {
    return false;
  }
  int contents = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, contents); lua_pop(L, 1)) {
    if (occ_is_table_like(L, -1) && !count_tables(p, contents + 2, depth + 1)) {
      return false;
    }
  }
  lua_pop(L, 1);
  return true;
}

/* Pops a key, an old value and a new one. */
static void add_step(planner *p, occ_patch_step_kind kind, int table) {
  int first = p->plan->count++ * OCC_PATCH_SIZE;
  lua_rawseti(p->L, p->plan->steps, first + OCC_PATCH_NEW);
  lua_rawseti(p->L, p->plan->steps, first + OCC_PATCH_OLD);
  lua_rawseti(p->L, p->plan->steps, first + OCC_PATCH_KEY);
  lua_pushvalue(p->L, table);
  lua_rawseti(p->L, p->plan->steps, first + OCC_PATCH_TABLE);
  lua_pushinteger(p->L, kind);
  lua_rawseti(p->L, p->plan->steps, first + OCC_PATCH_KIND);
}

static int push_member(lua_State *L, int table, int key) {
  lua_pushvalue(L, key);
  lua_rawget(L, table);
  return lua_gettop(L);
}

/* A `value` of 0 removes the key. */
static void plan_set(planner *p, const target *t, int key, int value) {
  lua_pushvalue(p->L, key);
  push_member(p->L, t->assigns ? t->contents : t->table, key);
  value ? lua_pushvalue(p->L, value) : lua_pushnil(p->L);
  add_step(p, t->assigns ? OCC_PATCH_ASSIGN : OCC_PATCH_RAW, t->table);
}

/* Pushes the key under which a table has a field: its name, or else the integer. */
static int push_key_in(lua_State *L, int table, const occ_field *field) {
  occ_push_key(L, field->key, field->key_length, false);
  bool found = !lua_isnil(L, push_member(L, table, lua_gettop(L)));
  lua_pop(L, found ? 1 : 2);
  if (!found) {
    occ_push_key(L, field->key, field->key_length, true);
  }
  return lua_gettop(L);
}

static bool plan_table(planner *p, target *t, const occ_field *from, const occ_field *to);

static target inside(const target *t, int table, int fresh) {
  return (target){.table = table, .fresh = fresh, .depth = t->depth + 1, .is_shared = t->is_shared};
}

/* Plans the member `key` of the target. It came from the member `old_key`, whose BSON is `from`. */
static bool plan_member(planner *p, const target *t, int old_key, int key, const occ_field *from,
                        const occ_field *to) {
  lua_State *L = p->L;
  bool stays = from != NULL && lua_rawequal(L, old_key, key);
  bool is_same = from != NULL && occ_same_value(from, to);
  if (stays && is_same) {
    return true;
  }
  int value = push_member(L, t->fresh, key);
  int old = from ? push_member(L, t->contents, old_key) : 0;
  if (old && occ_is_container(to->type) && occ_is_table_like(L, old)) {
    target inner = inside(t, old, value);
    if (!is_same && !plan_table(p, &inner, from, to)) {
      return false;
    }
    if (stays && inner.table == old) {
      return true;
    }
    value = inner.table;
  }
  plan_set(p, t, key, value);
  return true;
}

static bool is_hidden(const planner *p, const target *t, const occ_field *field) {
  const char *hidden = occ_hidden_at(p->codec, t->depth);
  return hidden != NULL && strcmp(field->key, hidden) == 0;
}

/* Also for a container that changes its kind, as an array at an int_keys path does. */
static bool plan_fields(planner *p, const target *t, const occ_index *olds, const occ_index *news,
                        bool same_kind) {
  lua_State *L = p->L;
  int top = lua_gettop(L);
  for (size_t i = olds->count; i-- > 0; lua_settop(L, top)) {
    const occ_field *from = &olds->entries[i].field;
    if (!olds->entries[i].is_repeat && (is_hidden(p, t, from) || !occ_index_find(news, from))) {
      plan_set(p, t, push_key_in(L, t->contents, from), 0);
    }
  }
  for (size_t i = 0; i < news->count; i++, lua_settop(L, top)) {
    const occ_field *to = &news->entries[i].field;
    const occ_field *from = occ_index_find(olds, to);
    if (news->entries[i].is_repeat || is_hidden(p, t, to) ||
        (same_kind && from && occ_same_value(from, to))) {
      continue;
    }
    int key = push_key_in(L, t->fresh, to);
    int old_key = from ? push_key_in(L, t->contents, from) : key;
    if (!lua_rawequal(L, old_key, key)) {
      plan_set(p, t, old_key, 0);
    }
    if (!plan_member(p, t, old_key, key, from, to)) {
      return false;
    }
  }
  return true;
}

static int push_position(lua_State *L, size_t position) {
  lua_pushinteger(L, (lua_Integer)position + 1);
  return lua_gettop(L);
}

static bool plan_elements(planner *p, const target *t, const occ_index *olds,
                          const occ_index *news) {
  lua_State *L = p->L;
  uint32_t *partners = lua_newuserdata(L, (news->count + 1) * sizeof *partners);
  occ_recognise_elements(olds, news, partners);
  int top = lua_gettop(L);
  for (size_t i = 0; i < news->count; i++, lua_settop(L, top)) {
    const occ_field *from = partners[i] == OCC_UNPAIRED ? NULL : &olds->entries[partners[i]].field;
    int key = push_position(L, i);
    int old_key = from ? push_position(L, partners[i]) : key;
    if (!plan_member(p, t, old_key, key, from, &news->entries[i].field)) {
      return false;
    }
  }
  for (size_t i = olds->count; i-- > news->count; lua_settop(L, top)) {
    plan_set(p, t, push_position(L, i), 0);
  }
  return true;
}

/* For a table whose BSON is not known. */
static bool plan_by_keys(planner *p, const target *t) {
  lua_State *L = p->L;
  int key = lua_gettop(L) + 1;
  for (lua_pushnil(L); lua_next(L, t->contents); lua_settop(L, key)) {
    if (lua_isnil(L, push_member(L, t->fresh, key))) {
      plan_set(p, t, key, 0);
    }
  }
  for (lua_pushnil(L); lua_next(L, t->fresh); lua_settop(L, key)) {
    int old = push_member(L, t->contents, key);
    target inner = inside(t, old, key + 1);
    if (!lua_istable(L, inner.fresh) || !occ_is_table_like(L, old)) {
      plan_set(p, t, key, inner.fresh);
    } else if (!plan_table(p, &inner, NULL, NULL)) {
      return false;
    } else if (inner.table != old) {
      plan_set(p, t, key, inner.table);
    }
  }
  return true;
}

/* Puts a copy in the place of the target, whose contents stay as they are. */
static void use_copy(lua_State *L, target *t, bool is_proxy) {
  lua_newtable(L);
  int copy = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, t->contents); lua_rawset(L, copy)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  if (!is_proxy && lua_getmetatable(L, t->table)) {
    lua_setmetatable(L, copy);
  }
  t->table = copy;
}

static bool choose_table(planner *p, target *t) {
  lua_State *L = p->L;
  t->is_shared |= t->depth > 1 && lua_toboolean(L, push_member(L, p->shared, t->table));
  if (!occ_push_contents(p->codec, t->table)) {
    return false;
  }
  t->contents = lua_gettop(L);
  bool is_proxy = !lua_rawequal(L, t->contents, t->table);
  bool assigns = is_proxy && luaL_getmetafield(L, t->table, "__newindex");
  bool is_fixed = is_proxy && (p->plan->copies_proxies || !(assigns || lua_istable(L, t->table)));
  if (t->depth > 1 && (t->is_shared || is_fixed)) {
    use_copy(L, t, is_proxy);
  } else {
    t->assigns = assigns;
    p->plan->changes_proxy |= is_proxy;
  }
  return true;
}

static occ_index push_index(lua_State *L, const occ_field *container) {
  return occ_index_init(lua_newuserdata(L, occ_index_size(container)), container);
}

/* Leaves values on the stack. Afterwards `t->table` may be a copy among them. */
static bool plan_table(planner *p, target *t, const occ_field *from, const occ_field *to) {
  lua_State *L = p->L;
  luaL_checkstack(L, SLOTS_PER_LEVEL, NULL);
  if (!choose_table(p, t)) {
    return false;
  }
  lua_pushnil(L);
  occ_origin_push(p->codec, t->table);
  occ_origin_push(p->codec, t->fresh);
  add_step(p, OCC_PATCH_ORIGIN, t->table);
  if (from == NULL) {
    return plan_by_keys(p, t);
  }
  occ_index olds = push_index(L, from);
  occ_index news = push_index(L, to);
  bool same_kind = from->type == to->type;
  return same_kind && to->type == BSON_TYPE_ARRAY ? plan_elements(p, t, &olds, &news)
                                                  : plan_fields(p, t, &olds, &news, same_kind);
}

bool occ_plan_patch(occ_patch_plan *plan, int table, int fresh, const occ_field *from,
                    const occ_field *to) {
  lua_State *L = plan->codec->L;
  luaL_checkstack(L, SLOTS_PER_LEVEL, NULL);
  lua_newtable(L);
  plan->steps = lua_gettop(L);
  lua_newtable(L);
  planner p = {plan, plan->codec, L, lua_gettop(L)};
  target root = {.table = table, .fresh = fresh, .depth = 1};
  return count_tables(&p, table, 1) && plan_table(&p, &root, from, to);
}
