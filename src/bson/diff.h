/* Compares two documents and gives the update between them. */
#ifndef OCC_BSON_DIFF_H
#define OCC_BSON_DIFF_H

#include <bson/bson.h>
#include <stdbool.h>

#include "bson/conditions.h"

/* Appends dotted paths to `set` and `unset`, so that {$set: set, $unset: unset} turns `before` into
 * `after`, byte for byte but for the order of the top-level keys. `ignored` lists top-level names
 * to skip and ends with NULL. Returns false, having appended nothing, when only a replacement can
 * do it: a top-level key repeats, one that changed cannot be a path, or the paths are thousands.
 *
 * `conditions`, unless NULL, gets those under which that update overwrites only what `before` has:
 * the old value of each path, and that the containers on the way are still there, arrays with the
 * same length. Where only they are wanted, `set` and `unset` are NULL. */
bool occ_diff(const bson_t *before, const bson_t *after, const char *const *ignored, bson_t *set,
              bson_t *unset, occ_conditions *conditions);

/* Adds the old values of the first thousand top-level fields that can be paths. The other fields go
 * to `rest`, as far as the room goes. Returns how many fields are not ignored. */
size_t occ_field_conditions(const bson_t *before, const char *const *ignored,
                            occ_conditions *conditions, bson_t *rest);

#endif
