#include "codec/base/origin.h"

#include "bson/keys.h"
#include "codec/base/state.h"

/* A log maps tables to their earlier origins, or to false. This key holds its baseline's hash. */
enum { BASELINE = 1 };

void occ_origin_set(const occ_codec *codec, int table) {
  lua_pushvalue(codec->L, table);
  lua_insert(codec->L, -2);
  lua_rawset(codec->L, codec->origins);
}

void occ_origin_declare_array(const occ_codec *codec, int table) {
  if (!occ_shape_is_array(occ_origin_push(codec, table).kind)) {
    const char declared = OCC_SHAPE_DECLARED;
    lua_pushlstring(codec->L, &declared, 1);
    occ_origin_set(codec, table);
  }
  lua_pop(codec->L, 1);
}

void occ_origin_set_regex(const occ_codec *codec) {
  const char read = OCC_SHAPE_DOCUMENT;
  lua_pushlstring(codec->L, &read, 1);
  occ_origin_set(codec, lua_gettop(codec->L) - 1);
}

bool occ_was_decoded_in(const occ_codec *codec, int child, int parent) {
  occ_push_parents(codec);
  lua_pushvalue(codec->L, child);
  lua_rawget(codec->L, -2);
  bool same = lua_rawequal(codec->L, -1, parent);
  lua_pop(codec->L, 2);
  return same;
}

void occ_set_decoded_in(const occ_codec *codec, int child, int parent) {
  occ_push_parents(codec);
  lua_pushvalue(codec->L, child);
  lua_pushvalue(codec->L, parent);
  lua_rawset(codec->L, -3);
  lua_pop(codec->L, 1);
}

bool occ_is_parsed(const occ_codec *codec, int table, int string) {
  lua_State *L = codec->L;
  lua_pushvalue(L, table);
  lua_rawget(L, codec->parsed);
  if (string != 0 && !lua_isnil(L, -1)) {
    lua_pushvalue(L, string);
    lua_rawget(L, -2);
    lua_replace(L, -2);
  }
  bool found = !lua_isnil(L, -1);
  lua_pop(L, 1);
  return found;
}

void occ_set_parsed(const occ_codec *codec, int table, int string) {
  lua_State *L = codec->L;
  if (!occ_is_parsed(codec, table, 0)) {
    lua_pushboolean(L, true);
    lua_rawseti(L, codec->parsed, 1);
    lua_pushvalue(L, table);
    lua_newtable(L);
    lua_rawset(L, codec->parsed);
  }
  if (string != 0) {
    lua_pushvalue(L, table);
    lua_rawget(L, codec->parsed);
    lua_pushvalue(L, string);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
  }
}

static void push_hash(lua_State *L, int baseline) {
  size_t size;
  const uint8_t *bytes = occ_check_bytes(L, baseline, &size);
  uint64_t hash = occ_hash(bytes, size);
  lua_pushlstring(L, (const char *)&hash, sizeof hash);
}

static bool began_at(lua_State *L, int log, int baseline) {
  lua_rawgeti(L, log, BASELINE);
  push_hash(L, baseline);
  bool same = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return same;
}

static void undo(const occ_codec *codec, int log) {
  lua_State *L = codec->L;
  for (lua_pushnil(L); lua_next(L, log); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TNUMBER) {
      lua_pushvalue(L, -2);
      if (lua_toboolean(L, -2)) {
        lua_pushvalue(L, -2);
      } else {
        lua_pushnil(L);
      }
      lua_rawset(L, codec->origins);
    }
  }
}

static void publish_log(const occ_codec *codec, const occ_revision *revision) {
  lua_pushvalue(codec->L, revision->root);
  lua_pushvalue(codec->L, revision->log);
  lua_rawset(codec->L, codec->undo_logs);
}

occ_revision occ_revision_begin(const occ_codec *codec, int root, int baseline) {
  lua_State *L = codec->L;
  lua_pushvalue(L, root);
  lua_rawget(L, codec->undo_logs);
  occ_revision revision = {root, baseline, lua_gettop(L)};
  if (!lua_isnil(L, revision.log)) {
    if (began_at(L, revision.log, baseline)) {
      undo(codec, revision.log);
    }
    lua_pushnil(L);
    lua_replace(L, revision.log);
    publish_log(codec, &revision);
  }
  return revision;
}

void occ_revision_forget(const occ_codec *codec, int root) {
  lua_pushvalue(codec->L, root);
  lua_pushnil(codec->L);
  lua_rawset(codec->L, codec->undo_logs);
}

static void open_log(const occ_codec *codec, const occ_revision *revision) {
  lua_State *L = codec->L;
  occ_push_weak_table(L);
  push_hash(L, revision->baseline);
  lua_rawseti(L, -2, BASELINE);
  lua_replace(L, revision->log);
  publish_log(codec, revision);
}

void occ_revision_set(const occ_codec *codec, const occ_revision *revision, int table) {
  lua_State *L = codec->L;
  int shape = lua_gettop(L);
  occ_origin_push(codec, table);
  if (lua_rawequal(L, shape, -1)) {
    lua_pop(L, 2);
    return;
  }
  if (lua_isnil(L, revision->log)) {
    open_log(codec, revision);
  }
  lua_pushvalue(L, table);
  lua_rawget(L, revision->log);
  if (lua_isnil(L, -1)) { /* A table that is in the document twice is logged once. */
    lua_pushvalue(L, table);
    if (occ_origin_push(codec, table).kind == OCC_SHAPE_NONE) {
      lua_pop(L, 1);
      lua_pushboolean(L, false);
    }
    lua_rawset(L, revision->log);
  }
  lua_settop(L, shape);
  occ_origin_set(codec, table);
}
