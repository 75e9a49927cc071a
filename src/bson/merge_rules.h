/* The merge rules that compute a value from the three sides of one path. */
#ifndef OCC_BSON_MERGE_RULES_H
#define OCC_BSON_MERGE_RULES_H

#include "bson/reader.h"
#include "bson/writer.h"

/* NULL where the value is missing. */
typedef struct {
  const occ_field *base, *mine, *theirs;
} occ_sides;

/* Each adds the result to `out` as the field `key`, or nothing if the result is no value. Or it
 * returns false, having added nothing, because the sides conflict. */
bool occ_merge_sum(occ_sides sides, const char *key, occ_bytes *out);
bool occ_merge_extreme(occ_sides sides, bool larger, const char *key, occ_bytes *out);
bool occ_merge_items(occ_sides sides, const char *key, occ_bytes *out);
/* Takes a change out again: `theirs` is from before it, `base` from after it, and `mine` has been
 * edited since. Numbers go by their difference and arrays by item. The sides conflict if those
 * edits have used what the change gave. */
bool occ_merge_undo(occ_sides sides, const char *key, occ_bytes *out);

/* False for documents whose own ids differ: their counts are of different things. */
bool occ_is_one_thing(occ_sides sides);

/* An empty Lua table may have been stored as either kind of container. */
static inline bool occ_is_empty(const occ_field *value) {
  return occ_is_container(value->type) && value->size == OCC_EMPTY_SIZE;
}

#endif
