/* The methods of a collection's rules that take a mongo_occ.Update. */
#include "bson/effect.h"
#include "bson/fields.h"
#include "lua/rules.h"
#include "lua/writes.h"
#include "occ/statement/stages.h"
#include "occ/statement/update.h"

enum { UPDATE = 2, STATE };

typedef struct {
  bson_t key, filter, change, options, array_filters, once, seen, state;
  occ_update update;
  const occ_rules *rules;
} arguments;

/* Each field stays on the stack, so that its bytes stay too. */
static bool has_field(lua_State *L, const char *name) {
  lua_getfield(L, UPDATE, name);
  return lua_toboolean(L, -1);
}

static const bson_t *bson_field(lua_State *L, const char *name, bson_t *view) {
  return has_field(L, name) ? occ_check_bson(L, lua_gettop(L), view) : NULL;
}

static void check_arguments(lua_State *L, arguments *given) {
  static const char *const returns[] = {"nothing", "before", "after", NULL};
  given->rules = occ_check_rules(L);
  luaL_checktype(L, UPDATE, LUA_TTABLE);
  lua_settop(L, STATE);
  occ_update *update = &given->update;
  *update = (occ_update){
      .key = bson_field(L, "key", &given->key),
      .filter = bson_field(L, "filter", &given->filter),
      .change = bson_field(L, "change", &given->change),
      .options = bson_field(L, "options", &given->options),
      .array_filters = bson_field(L, "array_filters", &given->array_filters),
      .once = bson_field(L, "once_entry", &given->once),
      .seen = bson_field(L, "seen", &given->seen),
      .is_pipeline = has_field(L, "is_pipeline"),
      .needs_free = has_field(L, "needs_free"),
      .is_sorted = has_field(L, "is_sorted"),
      .follows = has_field(L, "follows"),
  };
  bson_t wrapped;
  if (update->is_pipeline) {
    occ_view_field(occ_view_bytes(bson_get_data(&given->change), &wrapped), "pipeline",
                   &given->change);
  }
  lua_getfield(L, UPDATE, "returning");
  update->returning = (occ_returning)luaL_checkoption(L, lua_gettop(L), "nothing", returns);
}

/* update(update, form, state?): the forms are those of occ/statement/update.h. */
static int make_update(lua_State *L) {
  enum { AT, NEW, UNREAD, ALL, PRIME, DELETE };
  static const char *const forms[] = {"at", "new", "unread", "all", "prime", "delete", NULL};
  int form = luaL_checkoption(L, STATE, NULL, forms);
  lua_remove(L, STATE);
  arguments given;
  check_arguments(L, &given);
  const bson_t *state = form <= NEW ? occ_check_bson(L, STATE, &given.state) : NULL;
  occ_making made;
  occ_making_begin(L, &made);
  if (form <= NEW) {
    (form == AT ? occ_update_at : occ_update_new)(given.rules, &given.update, state, &made.write,
                                                  &made.error);
  } else if (form <= ALL) {
    (form == ALL ? occ_update_all : occ_update_unread)(given.rules, &given.update, &made.write,
                                                       &made.error);
  } else {
    (form == PRIME ? occ_update_prime : occ_delete_unread)(given.rules, &given.update, &made.write);
  }
  return occ_making_end(L, &made, STATE);
}

/* can_replay(update) */
static int can_replay(lua_State *L) {
  arguments given;
  check_arguments(L, &given);
  lua_pushboolean(L, occ_update_can_replay(given.rules, &given.update));
  return 1;
}

/* tests_own_change(update), for operators. */
static int tests_own_change(lua_State *L) {
  arguments given;
  check_arguments(L, &given);
  const occ_update *update = &given.update;
  lua_pushboolean(L,
                  occ_effect_is_tested(update->change, update->key ? update->key : update->filter));
  return 1;
}

/* obstacles(update): a filter. */
static int obstacles(lua_State *L) {
  arguments given;
  check_arguments(L, &given);
  occ_scratch *scratch = occ_push_scratch(L);
  occ_update_obstacles(given.rules, &given.update, scratch->doc);
  return occ_return_scratch(L, scratch);
}

/* preview(update, state): a command, or nil and a message. */
static int preview(lua_State *L) {
  arguments given;
  check_arguments(L, &given);
  occ_check_bson(L, STATE, &given.state);
  occ_scratch *scratch = occ_push_scratch(L);
  bson_error_t error;
  if (!occ_stages_preview(given.rules, &given.change, &given.state, scratch->doc, &error) ||
      !occ_update_check_effect(given.rules, &given.update, &error)) {
    return occ_return_error(L, scratch, &error);
  }
  bson_t collation;
  if (given.update.options && occ_view_field(&given.options, "collation", &collation)) {
    BSON_APPEND_DOCUMENT(scratch->doc, "collation", &collation);
  }
  return occ_return_scratch(L, scratch);
}

const luaL_Reg occ_update_makers[] = {
    {"update", make_update},    {"obstacles", obstacles},
    {"can_replay", can_replay}, {"tests_own_change", tests_own_change},
    {"preview", preview},       {NULL, NULL}};
