/* The functions that build guarded writes. Each takes the rules first, and returns a write's table,
 * or nil and a message. */
#include "bson/diff.h"
#include "bson/fields.h"
#include "lua/bytes.h"
#include "lua/module.h"
#include "lua/rules.h"
#include "occ/write.h"

/* The server takes a command 16 KiB past a document's limit, and the driver needs some of that. */
#define MAX_STATEMENT_SIZE (OCC_MAX_SIZE + 12 * 1024)

static occ_write write_into(const occ_scratch *scratch) {
  return (occ_write){.statement = scratch->first, .result = scratch->second};
}

static int return_write(lua_State *L, occ_scratch *scratch) {
  static const char *const actions[] = {
      [OCC_INSERT] = "insert",   [OCC_UPDATE] = "update", [OCC_REPLACE] = "update",
      [OCC_PIPELINE] = "update", [OCC_DELETE] = "delete",
  };
  if (scratch->first->len > MAX_STATEMENT_SIZE) {
    bson_error_t error;
    bson_set_error(&error, 0, 0,
                   "the write and its guard are %u bytes, past the limit of 16 MiB; split the "
                   "document",
                   scratch->first->len);
    return occ_return_error(L, scratch, &error);
  }
  occ_statement_reader reader;
  const occ_statement *statement = occ_statement_unpack(scratch->first, &reader);
  lua_createtable(L, 0, 12);
  occ_push_bson(L, scratch->first);
  lua_setfield(L, -2, "statement");
  occ_push_bson(L, scratch->second);
  lua_setfield(L, -2, "result");
  lua_pushstring(L, actions[statement->action]);
  lua_setfield(L, -2, "action");
  lua_pushboolean(L, occ_statement_batches(statement));
  lua_setfield(L, -2, "batches");
  occ_scratch_free(scratch);
  return 1;
}

static int from_state(lua_State *L, void (*build)(const occ_rules *, const bson_t *, occ_write)) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t state;
  occ_check_bson(L, 2, &state);
  occ_scratch *scratch = occ_push_scratch(L);
  build(rules, &state, write_into(scratch));
  return return_write(L, scratch);
}

static int write_insert(lua_State *L) {
  return from_state(L, occ_write_insert);
}

static int write_delete(lua_State *L) {
  return from_state(L, occ_write_delete);
}

static int write_touch(lua_State *L) {
  return from_state(L, occ_write_touch);
}

static int write_change(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t before;
  bson_t after;
  occ_check_bson(L, 2, &before);
  occ_check_bson(L, 3, &after);
  occ_scratch *scratch = occ_push_scratch(L);

  const char *const ignored[] = {rules->field, OCC_RECEIPTS_FIELD, NULL};
  bson_t set = BSON_INITIALIZER;
  bson_t unset = BSON_INITIALIZER;
  bool by_paths =
      occ_diff(&before, &after, ignored, &set, &unset) && set.len + unset.len < OCC_MAX_SIZE;
  occ_write_change(rules, &before, &after, by_paths ? &set : NULL, &unset, write_into(scratch));
  bson_destroy(&unset);
  bson_destroy(&set);
  return return_write(L, scratch);
}

/* The Lua layer has checked the version's type. */
static occ_target check_target(lua_State *L, const occ_rules *rules, bson_t *key) {
  occ_target target = {.key = occ_check_bson(L, 2, key)};
  bson_t version;
  luaL_argcheck(L, occ_version_of(rules, occ_check_bson(L, 3, &version), &target.version, NULL), 3,
                "not a version");
  return target;
}

static int write_update_if(lua_State *L) {
  static const char *const returns[] = {"nothing", "before", "after", NULL};
  const occ_rules *rules = occ_check_rules(L);
  bson_t key;
  bson_t update;
  occ_target target = check_target(L, rules, &key);
  occ_check_bson(L, 4, &update);
  occ_returning returning = (occ_returning)luaL_checkoption(L, 5, "nothing", returns);
  occ_scratch *scratch = occ_push_scratch(L);
  bson_error_t error;
  return occ_write_update_if(rules, &target, &update, returning, write_into(scratch), &error)
             ? return_write(L, scratch)
             : occ_return_error(L, scratch, &error);
}

static int write_replace_if(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t key;
  bson_t content;
  occ_target target = check_target(L, rules, &key);
  occ_check_bson(L, 4, &content);
  occ_scratch *scratch = occ_push_scratch(L);
  bson_error_t error;
  return occ_write_replace_if(rules, &target, &content, write_into(scratch), &error)
             ? return_write(L, scratch)
             : occ_return_error(L, scratch, &error);
}

static int write_delete_if(lua_State *L) {
  const occ_rules *rules = occ_check_rules(L);
  bson_t key;
  occ_target target = check_target(L, rules, &key);
  occ_scratch *scratch = occ_push_scratch(L);
  occ_write_delete_if(rules, &target, write_into(scratch));
  return return_write(L, scratch);
}

void occ_open_writes(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"write_insert", write_insert},       {"write_change", write_change},
      {"write_delete", write_delete},       {"write_touch", write_touch},
      {"write_update_if", write_update_if}, {"write_replace_if", write_replace_if},
      {"write_delete_if", write_delete_if}, {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
