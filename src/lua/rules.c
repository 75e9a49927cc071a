#include "lua/rules.h"

#include "bson/paths.h"
#include "codec/base/number.h"
#include "codec/base/state.h"
#include "lua/bytes.h"
#include "lua/module.h"
#include "occ/document/etag.h"
#include "occ/document/log.h"
#include "occ/document/notes.h"
#include "occ/document/scope.h"
#include "occ/document/state.h"

typedef struct {
  occ_rules rules;
  uint8_t bytes[]; /* What the rules point into: the settings, or a scope. */
} boxed_rules;

static int new_rules(lua_State *L) {
  bson_t settings;
  size_t size = occ_check_bson(L, 1, &settings)->len;
  boxed_rules *box = occ_push_object(L, OCC_RULES, sizeof *box + size);
  memcpy(box->bytes, bson_get_data(&settings), size);
  bson_init_static(&settings, box->bytes, size);
  occ_rules_read(&box->rules, &settings);
  /* Its scoped copies point into it, and share this table to keep it alive. */
  lua_createtable(L, 1, 0);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, 1);
  lua_setuservalue(L, -2);
  return 1;
}

/* scoped(fields): rules whose scope has those paths and values too, and the BSON of that scope; or
 * nil and a message. */
static int scoped(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t fields;
  bson_error_t error;
  occ_check_bson(L, 2, &fields);
  occ_scratch *scratch = occ_push_scratch(L);
  if (!occ_scope_narrow(rules, &fields, scratch->doc, &error)) {
    return occ_return_error(L, scratch, &error);
  }
  boxed_rules *box = occ_push_object(L, OCC_RULES, sizeof *box + scratch->doc->len);
  box->rules = *rules;
  box->rules.scope = memcpy(box->bytes, bson_get_data(scratch->doc), scratch->doc->len);
  lua_getuservalue(L, 1);
  lua_setuservalue(L, -2);
  return 1 + occ_return_scratch(L, scratch);
}

static int in_scope(lua_State *L) {
  bson_t state;
  lua_pushboolean(L, occ_scope_has(occ_check_rules(L)->scope, occ_check_bson(L, 2, &state)));
  return 1;
}

/* with_key(content, key): the content, with the fields of the key and the scope that it lacks. */
static int with_key(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t content;
  bson_t key;
  occ_check_bson(L, 2, &content);
  occ_check_bson(L, 3, &key);
  occ_scratch *scratch = occ_push_scratch(L);
  bson_concat(scratch->doc, &content);
  occ_add_key(scratch->doc, &key);
  occ_scope_fill(rules->scope, scratch->doc);
  return occ_return_scratch(L, scratch);
}

static int first(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t content;
  bson_error_t error;
  occ_check_bson(L, 2, &content);
  occ_scratch *scratch = occ_push_scratch(L);
  if (!occ_state_first(rules, &content, scratch->doc, &error)) {
    return occ_return_error(L, scratch, &error);
  }
  occ_push_state(L, scratch->doc);
  occ_scratch_free(scratch);
  return 1;
}

static int push_version(lua_State *L, const occ_rules *rules, const occ_version *version) {
  occ_scratch *scratch = occ_push_scratch(L);
  occ_version_append(scratch->doc, rules->field, version);
  return occ_return_scratch(L, scratch);
}

static bool read_version(lua_State *L, occ_version *found, bson_error_t *error) {
  bson_t state;
  const occ_rules *rules = occ_check_rules(L);
  return occ_version_of(rules, occ_check_bson(L, 2, &state), found, error);
}

/* A counter that Lua can hold comes as a number, and any other version as BSON. */
static int version(lua_State *L) {
  occ_version found;
  bson_error_t error;
  if (!read_version(L, &found, &error)) {
    return occ_return_error(L, NULL, &error);
  }
  bool is_integer = found.stored_as == BSON_TYPE_INT32 || found.stored_as == BSON_TYPE_INT64;
  if (!is_integer || !occ_fits_lua(found.number)) {
    return push_version(L, occ_check_rules(L), &found);
  }
  occ_push_integer(L, found.number);
  return 1;
}

static int etag(lua_State *L) {
  occ_version found;
  bson_error_t error;
  if (!read_version(L, &found, &error)) {
    return occ_return_error(L, NULL, &error);
  }
  occ_etag tag = occ_etag_of(&found);
  lua_pushstring(L, tag.text);
  return 1;
}

static int if_match(lua_State *L) {
  size_t size = 0;
  const char *header = luaL_checklstring(L, 1, &size);
  occ_tag_match match = occ_if_match(header, size, luaL_checkstring(L, 2));
  if (match == OCC_TAGS_MALFORMED) {
    lua_pushnil(L);
  } else {
    lua_pushboolean(L, match == OCC_TAG_LISTED);
  }
  return 1;
}

static int compare(lua_State *L, bool (*test)(const occ_rules *, const bson_t *, const bson_t *)) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t held;
  bson_t stored;
  lua_pushboolean(L, test(rules, occ_check_bson(L, 2, &held), occ_check_bson(L, 3, &stored)));
  return 1;
}

static int is_current(lua_State *L) {
  return compare(L, occ_state_is_current);
}

static int has_same_values(lua_State *L) {
  return compare(L, occ_state_has_same_values);
}

static int was_remade(lua_State *L) {
  return compare(L, occ_state_was_remade);
}

/* note(state, name): its BSON, or nil. A lease's comes without the entries of its log. */
static int note(lua_State *L) {
  bson_t state;
  bson_t found;
  if (occ_note_read(occ_check_bson(L, 2, &state), luaL_checkstring(L, 3), &found)) {
    occ_scratch *scratch = occ_push_scratch(L);
    occ_log_leave_out(&found, scratch->doc);
    return occ_return_scratch(L, scratch);
  }
  lua_pushnil(L);
  return 1;
}

/* with_note(state, name, bson?): a new state, at the same version. */
static int with_note(lua_State *L) {
  bson_t state;
  bson_t view;
  occ_check_bson(L, 2, &state);
  const char *name = luaL_checkstring(L, 3);
  const bson_t *value = lua_toboolean(L, 4) ? occ_check_bson(L, 4, &view) : NULL;
  occ_scratch *scratch = occ_push_scratch(L);
  occ_note_put(&state, name, value, scratch->doc);
  occ_push_state(L, scratch->doc);
  occ_scratch_free(scratch);
  return 1;
}

/* with_empty_log(note): the note of a holder that takes a log. */
static int with_empty_log(lua_State *L) {
  bson_t given;
  occ_check_bson(L, 2, &given);
  occ_scratch *scratch = occ_push_scratch(L);
  bson_concat(scratch->doc, &given);
  occ_log_begin(scratch->doc);
  return occ_return_scratch(L, scratch);
}

/* log_fullness(state): from 0 for an empty log, to 1 or more for a full one; nil for none. */
static int log_fullness(lua_State *L) {
  bson_t state;
  double fullness = occ_log_fullness(occ_check_bson(L, 2, &state));
  if (fullness < 0) {
    lua_pushnil(L);
  } else {
    lua_pushnumber(L, fullness);
  }
  return 1;
}

/* unseen_updates(base, stored): a BSON array, or nil if there are none. */
static int unseen_updates(lua_State *L) {
  bson_t base;
  bson_t stored;
  occ_check_bson(L, 2, &base);
  occ_check_bson(L, 3, &stored);
  occ_scratch *scratch = occ_push_scratch(L);
  occ_log_unseen(&base, &stored, scratch->doc);
  if (bson_empty(scratch->doc)) {
    lua_pushnil(L);
  } else {
    occ_push_bson(L, scratch->doc);
  }
  occ_scratch_free(scratch);
  return 1;
}

static int size_of_state(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)lua_rawlen(L, 1));
  return 1;
}

static int same_bytes(lua_State *L) {
  bson_t left;
  bson_t right;
  lua_pushboolean(L, bson_equal(occ_check_bson(L, 1, &left), occ_check_bson(L, 2, &right)));
  return 1;
}

void occ_open_rules(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"scoped", scoped},
      {"in_scope", in_scope},
      {"with_key", with_key},
      {"first", first},
      {"version", version},
      {"etag", etag},
      {"is_current", is_current},
      {"has_same_values", has_same_values},
      {"was_remade", was_remade},
      {"note", note},
      {"with_note", with_note},
      {"with_empty_log", with_empty_log},
      {"log_fullness", log_fullness},
      {"unseen_updates", unseen_updates},
      {NULL, NULL},
  };
  static const luaL_Reg functions[] = {{"rules", new_rules}, {"if_match", if_match}, {NULL, NULL}};
  occ_define_type(L, OCC_RULES, methods, NULL);
  luaL_getmetatable(L, OCC_RULES);
  lua_getfield(L, -1, "__index");
  luaL_setfuncs(L, occ_job_makers, 0);
  luaL_setfuncs(L, occ_update_makers, 0);
  luaL_newmetatable(L, OCC_STATE_TYPE);
  lua_pushcfunction(L, same_bytes);
  lua_setfield(L, -2, "__eq");
  lua_pushcfunction(L, size_of_state);
  lua_setfield(L, -2, "__len");
  lua_pop(L, 3);
  luaL_setfuncs(L, functions, 0);
}
