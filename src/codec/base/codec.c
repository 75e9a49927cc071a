#include "codec/base/codec.h"

#define STATE_KEY "mongo_occ.codec"
#define WEAK_TYPE "mongo_occ.weak"

enum { ORIGINS = 1, UNDO_LOGS, PARSED, SHAPE_CACHE, OUTPUT, SCRATCH, PARENTS, SLOTS = PARENTS };
enum { MIN_CAPACITY = 512, MAX_KEPT_CAPACITY = 512 * 1024 };

void occ_push_weak_table(lua_State *L) {
  lua_newtable(L);
  luaL_getmetatable(L, WEAK_TYPE);
  lua_setmetatable(L, -2);
}

void occ_codec_install(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, STATE_KEY);
  bool installed = !lua_isnil(L, -1); /* Tables outlive a reload of the module. */
  lua_pop(L, 1);
  if (installed) {
    return;
  }
  luaL_newmetatable(L, WEAK_TYPE);
  lua_pushliteral(L, "k");
  lua_setfield(L, -2, "__mode");
  lua_pop(L, 1);
  lua_createtable(L, SLOTS, 0);
  occ_push_weak_table(L);
  lua_rawseti(L, -2, ORIGINS);
  occ_push_weak_table(L);
  lua_rawseti(L, -2, UNDO_LOGS);
  occ_push_weak_table(L);
  lua_rawseti(L, -2, PARSED);
  lua_newtable(L);
  lua_rawseti(L, -2, SHAPE_CACHE);
  lua_newtable(L);
  lua_newtable(L);
  lua_pushliteral(L, "kv");
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
  lua_rawseti(L, -2, PARENTS);
  lua_setfield(L, LUA_REGISTRYINDEX, STATE_KEY);
}

void occ_push_parents(const occ_codec *codec) {
  lua_rawgeti(codec->L, codec->state, PARENTS);
}

static int push_slot(const occ_codec *codec, int slot) {
  lua_rawgeti(codec->L, codec->state, slot);
  return lua_gettop(codec->L);
}

/* Takes the buffer out of the state, so that a nested call makes its own. */
static occ_buffer take_buffer(const occ_codec *codec, int slot) {
  lua_State *L = codec->L;
  int index = push_slot(codec, slot);
  lua_pushboolean(L, false);
  lua_rawseti(L, codec->state, slot);
  uint8_t *data = lua_touserdata(L, index);
  return (occ_buffer){data, 0, data ? lua_rawlen(L, index) : 0, L, index};
}

static void keep_buffer(const occ_codec *codec, const occ_buffer *buffer, int slot) {
  if (buffer->capacity <= MAX_KEPT_CAPACITY) {
    lua_pushvalue(codec->L, buffer->slot);
    lua_rawseti(codec->L, codec->state, slot);
  }
}

void occ_codec_begin(occ_codec *codec, lua_State *L, const occ_layout *layout) {
  luaL_checkstack(L, SLOTS + LUA_MINSTACK, NULL);
  lua_getfield(L, LUA_REGISTRYINDEX, STATE_KEY);
  *codec = (occ_codec){.L = L, .layout = layout, .state = lua_gettop(L)};
  codec->origins = push_slot(codec, ORIGINS);
  codec->undo_logs = push_slot(codec, UNDO_LOGS);
  codec->parsed = push_slot(codec, PARSED);
  codec->shape_cache = push_slot(codec, SHAPE_CACHE);
  codec->output = take_buffer(codec, OUTPUT);
  codec->scratch = take_buffer(codec, SCRATCH);
}

void occ_codec_end(occ_codec *codec) {
  keep_buffer(codec, &codec->output, OUTPUT);
  keep_buffer(codec, &codec->scratch, SCRATCH);
}

void occ_buffer_grow(occ_buffer *buffer, size_t size) {
  size_t needed = buffer->length + size + MIN_CAPACITY;
  size_t capacity = needed > buffer->capacity * 2 ? needed : buffer->capacity * 2;
  uint8_t *data = lua_newuserdata(buffer->L, capacity);
  if (buffer->length > 0) {
    memcpy(data, buffer->data, buffer->length);
  }
  lua_replace(buffer->L, buffer->slot);
  buffer->data = data;
  buffer->capacity = capacity;
}
