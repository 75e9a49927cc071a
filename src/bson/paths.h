/* Dotted paths in a document. A key is a document of such paths and their values. */
#ifndef OCC_BSON_PATHS_H
#define OCC_BSON_PATHS_H

#include "bson/reader.h"

static inline occ_field occ_root_of(const bson_t *doc) {
  return occ_root(bson_get_data(doc), doc->len);
}

/* Follows a path through documents, and not into arrays. Returns the part of it that is left, which
 * is empty if `found` is the value at its end; NULL if a field on the way is missing. */
const char *occ_follow_path(const occ_field *from, const char *path, occ_field *found);

/* Whether `from` has that value at the path, with no array on the way. */
bool occ_has_at_path(const occ_field *from, const char *path, const occ_field *value);

/* Gives `doc` the key's values, at the paths where it has nothing. */
void occ_add_key(bson_t *doc, const bson_t *key);

/* The same with the values that `stored` has there, which a collation lets differ from the key's.
 * An array on the way is taken whole, since the path does not say which element the key found. */
void occ_keep_key(bson_t *doc, const bson_t *key, const bson_t *stored);

/* Whether a query for the key, which found `before`, must find `after` too, under any collation. */
bool occ_key_survives(const bson_t *key, const bson_t *before, const bson_t *after);

#endif
