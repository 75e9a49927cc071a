#include "codec/patch/patch.h"

#include "bson/compare.h"
#include "bson/merge.h"
#include "codec/base/origin.h"
#include "codec/decode/decode.h"
#include "codec/encode/contents.h"
#include "codec/encode/encode.h"
#include "codec/patch/patch_plan.h"

/* assign(table, key, value) */
static int assign(lua_State *L) {
  lua_settable(L, 1);
  return 0;
}

/* Gives the step's place its old value or its new one. False if a proxy raised. */
static bool take_step(const occ_patch_plan *plan, int step, int which) {
  lua_State *L = plan->codec->L;
  int top = lua_gettop(L);
  int first = step * OCC_PATCH_SIZE;
  lua_rawgeti(L, plan->steps, first + OCC_PATCH_KIND);
  occ_patch_step_kind kind = (occ_patch_step_kind)lua_tointeger(L, -1);
  lua_rawgeti(L, plan->steps, first + OCC_PATCH_TABLE);
  lua_rawgeti(L, plan->steps, first + OCC_PATCH_KEY);
  lua_rawgeti(L, plan->steps, first + which);
  bool taken = true;
  if (kind == OCC_PATCH_RAW) {
    lua_rawset(L, top + 2);
  } else if (kind == OCC_PATCH_ORIGIN) {
    occ_origin_set(plan->codec, top + 2);
  } else {
    lua_pushcfunction(L, assign);
    lua_insert(L, top + 2);
    taken = lua_pcall(L, 3, 0, 0) == 0;
  }
  lua_settop(L, top);
  return taken;
}

/* holds(table, bson, layout): whether the table now reads as that document. */
static int holds(lua_State *L) {
  occ_codec codec;
  occ_codec_begin(&codec, L, lua_touserdata(L, 3));
  bool same = occ_encode(&codec, 1, 2);
  if (same) {
    occ_field wanted = occ_check_document(L, 2);
    occ_field got = occ_root(codec.output.data, codec.output.length);
    occ_policy policy = {.owned = (const char *const[]){occ_hidden_at(&codec, 1), NULL}};
    occ_bytes paths = {0};
    occ_differences(&wanted, &got, &policy, &paths);
    same = paths.length == 0;
    bson_free(paths.data);
  }
  lua_pushboolean(L, same);
  return 1;
}

/* A proxy may drop an assignment without a word, and the next save would then undo the change. */
static bool proxies_obeyed(const occ_patch_plan *plan, int table, int to) {
  lua_State *L = plan->codec->L;
  lua_pushcfunction(L, holds);
  lua_pushvalue(L, table);
  lua_pushvalue(L, to);
  lua_pushlightuserdata(L, (void *)plan->codec->layout);
  bool obeyed = lua_pcall(L, 3, 1, 0) == 0 && lua_toboolean(L, -1);
  lua_pop(L, 1);
  return obeyed;
}

/* Takes every step, or takes them back. */
static bool carry_out(const occ_patch_plan *plan, int table, int to) {
  luaL_checkstack(plan->codec->L, LUA_MINSTACK, NULL);
  int taken = 0;
  bool done = true;
  while (done && taken < plan->count) {
    done = take_step(plan, taken++, OCC_PATCH_NEW);
  }
  done = done && (!plan->changes_proxy || proxies_obeyed(plan, table, to));
  while (!done && taken > 0) {
    take_step(plan, --taken, OCC_PATCH_OLD);
  }
  occ_revision_forget(plan->codec, table);
  return done;
}

bool occ_patch(occ_codec *codec, int table, int from, int to) {
  lua_State *L = codec->L;
  occ_field before = from ? occ_check_document(L, from) : (occ_field){0};
  occ_field after = occ_check_document(L, to);
  if (from && occ_same_bytes_but(&before, &after, occ_hidden_at(codec, 1))) {
    return true;
  }
  for (int attempt = 0; attempt < 2; attempt++) {
    const char *problem = occ_decode(codec, after.value, after.size, OCC_FROM_SERVER);
    if (problem != NULL) {
      lua_pushstring(L, problem);
      return false;
    }
    occ_patch_plan plan = {.codec = codec, .copies_proxies = attempt > 0};
    if (!occ_plan_patch(&plan, table, lua_gettop(L), from ? &before : NULL, &after)) {
      return false;
    }
    if (carry_out(&plan, table, to)) {
      return true;
    }
  }
  lua_pushliteral(L, "the document is a proxy that does not take what is assigned to it; "
                     "give it a __newindex that does");
  return false;
}
