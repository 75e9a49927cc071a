#include "codec/base/layout.h"

#include <string.h>

static bool is_path(const char *text, size_t length) {
  return length > 0 && strlen(text) == length && text[0] != '.' && text[length - 1] != '.' &&
         strstr(text, "..") == NULL;
}

/* Returns the bytes that the paths take. */
static size_t check_paths(lua_State *L, int paths, int count) {
  size_t size = 0;
  int seen = 0;
  for (lua_pushnil(L); lua_next(L, paths); lua_pop(L, 1), seen++) {
    if (lua_type(L, -1) != LUA_TSTRING) {
      luaL_error(L, "int_keys must be a list of paths, such as { \"bag\", \"quests.*.steps\" }");
    }
    size_t length;
    const char *text = lua_tolstring(L, -1, &length);
    if (!is_path(text, length)) {
      luaL_error(L, "int_keys: \"%s\" is not a path, such as \"quests.*.steps\"", text);
    }
    size += length + 1;
  }
  for (int i = 1; i <= count && seen == count; i++) {
    lua_rawgeti(L, paths, i);
    seen -= lua_isnil(L, -1);
    lua_pop(L, 1);
  }
  if (seen != count || count > OCC_MAX_INT_KEYS) {
    luaL_error(L, "int_keys must be a list of at most %d paths", OCC_MAX_INT_KEYS);
  }
  return size;
}

static const char *keep(char **space, const char *text) {
  size_t size = strlen(text) + 1;
  const char *copy = memcpy(*space, text, size);
  *space += size;
  return copy;
}

void occ_layout_push(lua_State *L, int paths, int hidden) {
  const char *name = luaL_optstring(L, hidden, NULL);
  size_t size = name ? strlen(name) + 1 : 0;
  int count = 0;
  if (lua_istable(L, paths)) {
    count = (int)lua_rawlen(L, paths);
    size += check_paths(L, paths, count);
  } else if (!lua_isnoneornil(L, paths)) {
    luaL_error(L, "int_keys must be a list of paths, not a %s", luaL_typename(L, paths));
  }
  occ_layout *layout = lua_newuserdata(L, sizeof *layout + size);
  char *space = layout->text;
  layout->hidden = name ? keep(&space, name) : NULL;
  layout->count = count;
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, paths, i + 1);
    layout->paths[i] = keep(&space, lua_tostring(L, -1));
    lua_pop(L, 1);
  }
  luaL_getmetatable(L, OCC_LAYOUT_TYPE);
  lua_setmetatable(L, -2);
}

occ_route occ_route_start(const occ_layout *layout) {
  bool has_paths = layout != NULL && layout->count > 0;
  return (occ_route){.candidates = has_paths ? UINT64_MAX >> (64 - layout->count) : 0};
}

static const char *part_at(const char *path, int depth) {
  for (; depth > 0; path++) {
    depth -= *path == '.';
  }
  return path;
}

occ_route occ_route_follow(const occ_layout *layout, occ_route from, const char *key,
                           size_t length) {
  occ_route to = {.depth = from.depth + 1};
  for (int i = 0; i < layout->count; i++) {
    uint64_t bit = UINT64_C(1) << i;
    if ((from.candidates & bit) == 0) {
      continue;
    }
    const char *part = part_at(layout->paths[i], from.depth);
    size_t size = strcspn(part, ".");
    if ((size == 1 && part[0] == '*') || (size == length && memcmp(part, key, size) == 0)) {
      to.is_map |= part[size] == '\0';
      to.candidates |= part[size] == '\0' ? 0 : bit;
    }
  }
  return to;
}
