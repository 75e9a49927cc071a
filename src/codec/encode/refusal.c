/* The encoder's messages: a field's path, then what is wrong with it. */
#include "codec/encode/encode.h"
#include "codec/encode/encoder.h"

#include <stdarg.h>

enum { MAX_KEY_SHOWN = 60, MAX_PARTS_SHOWN = 12 };

/* A message must be fit to log and to send as JSON, whatever the key holds. */
static void add_key(luaL_Buffer *message, const char *key, size_t length) {
  size_t shown = length > MAX_KEY_SHOWN ? MAX_KEY_SHOWN : length;
  bool is_text = occ_is_utf8(key, shown);
  for (size_t i = 0; i < shown; i++) {
    unsigned char byte = (unsigned char)key[i];
    luaL_addchar(message, byte < ' ' || (byte > '~' && !is_text) ? '?' : key[i]);
  }
  luaL_addstring(message, shown < length ? "..." : "");
}

static void add_path(lua_State *L, luaL_Buffer *message, const occ_place *place, bool is_last) {
  int position = place->parent->depth;
  if (position > 1) {
    add_path(L, message, place->parent, false);
  }
  if (position >= MAX_PARTS_SHOWN && !is_last) {
    luaL_addstring(message, position == MAX_PARTS_SHOWN ? ".(...)" : "");
  } else if (place->index > 0) {
    lua_pushfstring(L, "[%d]", place->index);
    luaL_addvalue(message);
  } else {
    luaL_addstring(message, position > 1 ? "." : "");
    add_key(message, place->key, place->key_length);
  }
}

bool occ_refuse(const occ_encoder *e, const occ_place *place, const char *format, ...) {
  lua_State *L = e->L;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  luaL_Buffer message;
  luaL_buffinit(L, &message);
  if (place->parent == NULL) {
    luaL_addstring(&message, "the document ");
  } else {
    luaL_addstring(&message, "field \"");
    add_path(L, &message, place, true);
    luaL_addstring(&message, "\" ");
  }
  va_list arguments;
  va_start(arguments, format);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  luaL_addvalue(&message);
  luaL_pushresult(&message);
  return false;
}

/* A cycle runs into a limit, so it is looked for only then. Finds where it first closes. */
static const occ_place *find_cycle(const occ_place *place) {
  const occ_place *first = NULL;
  for (; place != NULL; place = place->parent) {
    for (const occ_place *above = place->parent; above != NULL; above = above->parent) {
      first = above->identity == place->identity ? place : first;
    }
  }
  return first;
}

static bool refuse_limit(const occ_encoder *e, const occ_place *place, const char *problem) {
  const occ_place *cycle = e->is_trial ? NULL : find_cycle(place);
  if (cycle != NULL) {
    return occ_refuse(e, cycle, "is a cycle: the table contains itself; store a key to it instead");
  }
  return occ_refuse(e, place, problem, e->max_depth);
}

bool occ_refuse_size(const occ_encoder *e, const occ_place *place) {
  if (e->max_size >= OCC_MAX_LIST_SIZE) {
    return refuse_limit(e, place, "goes past the 256 MiB that a list may hold; split the list");
  }
  return refuse_limit(e, place, "goes past the 16 MiB that a document may hold; split the data");
}

bool occ_refuse_depth(const occ_encoder *e, const occ_place *place) {
  return refuse_limit(e, place, "is nested deeper than %d levels; flatten the data");
}
