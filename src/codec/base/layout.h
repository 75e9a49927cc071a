/* What a collection says about its documents: the paths of `int_keys` and of `types`, and a field
 * to hide. */
#ifndef OCC_CODEC_LAYOUT_H
#define OCC_CODEC_LAYOUT_H

#include "bson/convert.h"
#include "codec/base/compat.h"

#include <stdbool.h>
#include <stdint.h>

#define OCC_LAYOUT_TYPE "mongo_occ.layout"

enum { OCC_MAX_PATHS = 64 };

typedef struct {
  int count;
  const char *paths[OCC_MAX_PATHS];
  occ_type types[OCC_MAX_PATHS]; /* None for int_keys. */
} occ_paths;

typedef struct {
  const char *hidden; /* Or NULL. */
  occ_paths maps, types;
  char text[];
} occ_layout;

/* How far a walk through a document has come along a list of paths. */
typedef struct {
  uint64_t candidates; /* A bit for each path that matches so far and goes on. */
  int depth;
  bool is_map;   /* A path ends here. */
  occ_type type; /* That path's. Of several, the one that has a name where the others have `*`. */
} occ_path_match;

typedef enum { OCC_BY_NAME = 1, OCC_BY_STAR, OCC_BY_EITHER } occ_match;

/* Pushes the layout of a list of paths, a name and a map from paths to the names of types. Each may
 * be nil. Raises on misuse, but the map must have been checked. */
void occ_layout_push(lua_State *L, int paths, int hidden, int types);

/* The candidates whose next part matches the key. */
uint64_t occ_paths_matching(const occ_paths *list, occ_path_match from, const char *key,
                            size_t length, occ_match how);
occ_path_match occ_paths_follow(const occ_paths *list, occ_path_match from, const char *key,
                                size_t length, occ_match how);

/* `list` and `layout` may be NULL in the rest. */
static inline occ_path_match occ_paths_start(const occ_paths *list) {
  bool has_paths = list != NULL && list->count > 0;
  return (occ_path_match){.candidates = has_paths ? UINT64_MAX >> (64 - list->count) : 0};
}

static inline bool occ_has_types(const occ_layout *layout) {
  return layout != NULL && layout->types.count > 0;
}

/* Along the paths of int_keys. */
static inline occ_path_match occ_path_match_start(const occ_layout *layout) {
  return occ_paths_start(layout ? &layout->maps : NULL);
}

static inline occ_path_match occ_path_match_step(const occ_layout *layout, occ_path_match from,
                                                 const char *key, size_t length) {
  return from.candidates == 0 ? (occ_path_match){0}
                              : occ_paths_follow(&layout->maps, from, key, length, OCC_BY_EITHER);
}

#endif
