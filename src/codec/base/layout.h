/* What a collection says about its documents: the int_keys paths, and a field to hide. */
#ifndef OCC_CODEC_LAYOUT_H
#define OCC_CODEC_LAYOUT_H

#include "codec/base/compat.h"

#include <stdbool.h>
#include <stdint.h>

#define OCC_LAYOUT_TYPE "mongo_occ.layout"

enum { OCC_MAX_INT_KEYS = 64 };

typedef struct {
  const char *hidden; /* Or NULL. */
  int count;
  const char *paths[OCC_MAX_INT_KEYS];
  char text[];
} occ_layout;

/* How far a walk through a document has come along the layout's paths. */
typedef struct {
  uint64_t candidates; /* A bit for each path that matches so far and goes on. */
  int depth;
  bool is_map; /* A path ends here. */
} occ_route;

/* Pushes the layout of a list of paths and a name, either of which may be nil. Raises on misuse. */
void occ_layout_push(lua_State *L, int paths, int hidden);

/* `layout` may be NULL in the rest. */
occ_route occ_route_start(const occ_layout *layout);
occ_route occ_route_follow(const occ_layout *layout, occ_route from, const char *key,
                           size_t length);

static inline occ_route occ_route_step(const occ_layout *layout, occ_route from, const char *key,
                                       size_t length) {
  return from.candidates == 0 ? (occ_route){0} : occ_route_follow(layout, from, key, length);
}

#endif
