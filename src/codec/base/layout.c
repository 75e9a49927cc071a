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
  if (seen != count || count > OCC_MAX_PATHS) {
    luaL_error(L, "int_keys must be a list of at most %d paths", OCC_MAX_PATHS);
  }
  return size;
}

static const char *keep(char **space, const char *text) {
  size_t size = strlen(text) + 1;
  const char *copy = memcpy(*space, text, size);
  *space += size;
  return copy;
}

static size_t measure_types(lua_State *L, int types) {
  size_t size = 0;
  int count = 0;
  for (lua_pushnil(L); lua_next(L, types); lua_pop(L, 1)) {
    luaL_argcheck(L,
                  lua_type(L, -2) == LUA_TSTRING && lua_type(L, -1) == LUA_TSTRING &&
                      ++count <= OCC_MAX_PATHS,
                  types, "not a map of types");
    size += lua_rawlen(L, -2) + 1;
  }
  return size;
}

static void keep_types(lua_State *L, int types, occ_paths *list, char **space) {
  for (lua_pushnil(L); lua_next(L, types); lua_pop(L, 1)) {
    list->paths[list->count] = keep(space, lua_tostring(L, -2));
    list->types[list->count++] = occ_type_named(lua_tostring(L, -1));
  }
}

void occ_layout_push(lua_State *L, int paths, int hidden, int types) {
  const char *name = luaL_optstring(L, hidden, NULL);
  size_t size = name ? strlen(name) + 1 : 0;
  int count = 0;
  if (lua_istable(L, paths)) {
    count = (int)lua_rawlen(L, paths);
    size += check_paths(L, paths, count);
  } else if (!lua_isnoneornil(L, paths)) {
    luaL_error(L, "int_keys must be a list of paths, not a %s", luaL_typename(L, paths));
  }
  size += lua_istable(L, types) ? measure_types(L, types) : 0;
  occ_layout *layout = lua_newuserdata(L, sizeof *layout + size);
  memset(layout, 0, sizeof *layout);
  char *space = layout->text;
  layout->hidden = name ? keep(&space, name) : NULL;
  layout->maps.count = count;
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, paths, i + 1);
    layout->maps.paths[i] = keep(&space, lua_tostring(L, -1));
    lua_pop(L, 1);
  }
  if (lua_istable(L, types)) {
    keep_types(L, types, &layout->types, &space);
  }
  luaL_getmetatable(L, OCC_LAYOUT_TYPE);
  lua_setmetatable(L, -2);
}

static const char *part_at(const char *path, int depth) {
  for (; depth > 0; path++) {
    depth -= *path == '.';
  }
  return path;
}

/* What follows the next part of a path, or NULL if that part does not match. */
static const char *match(const char *path, int depth, const char *key, size_t length,
                         occ_match how) {
  const char *part = part_at(path, depth);
  if (part[0] == '*' && (part[1] == '.' || part[1] == '\0')) {
    return how & OCC_BY_STAR ? part + 1 : NULL;
  }
  bool is_same = (how & OCC_BY_NAME) && part[0] == key[0] && strcspn(part, ".") == length &&
                 memcmp(part, key, length) == 0;
  return is_same ? part + length : NULL;
}

uint64_t occ_paths_matching(const occ_paths *list, occ_path_match from, const char *key,
                            size_t length, occ_match how) {
  uint64_t found = 0;
  for (uint64_t rest = from.candidates; rest != 0; rest &= rest - 1) {
    int i = __builtin_ctzll(rest);
    found |= match(list->paths[i], from.depth, key, length, how) ? UINT64_C(1) << i : 0;
  }
  return found;
}

/* Of two paths that match one place. */
static bool is_more_exact(const char *path, const char *other) {
  while (*path != '\0' && *path == *other) {
    path++;
    other++;
  }
  return *other == '*';
}

occ_path_match occ_paths_follow(const occ_paths *list, occ_path_match from, const char *key,
                                size_t length, occ_match how) {
  occ_path_match to = {.depth = from.depth + 1};
  const char *ended = NULL;
  for (uint64_t rest = from.candidates; rest != 0; rest &= rest - 1) {
    int i = __builtin_ctzll(rest);
    const char *after = match(list->paths[i], from.depth, key, length, how);
    if (after != NULL && *after != '\0') {
      to.candidates |= UINT64_C(1) << i;
    } else if (after != NULL && (ended == NULL || is_more_exact(list->paths[i], ended))) {
      ended = list->paths[i];
      to.is_map = true;
      to.type = list->types[i];
    }
  }
  return to;
}
