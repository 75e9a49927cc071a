/* Compares values by their content. Types count. The order of a document's keys does not, because
 * the server and other writers choose it. */
#ifndef OCC_BSON_COMPARE_H
#define OCC_BSON_COMPARE_H

#include "bson/index.h"

/* NULL stands for a missing value. */
bool occ_same_content(const occ_field *a, const occ_field *b);

/* Whether two documents have the same bytes, once `b` is without its field `skipped`, or NULL. */
bool occ_same_bytes_but(const occ_field *a, const occ_field *b, const char *skipped);

/* Whether every level of a framed document can be read, and there are not too many. */
bool occ_is_well_formed(const occ_field *document);

/* Returns what identifies an element: the whole of it, or one of its fields. */
typedef occ_field occ_identify(const occ_field *element);

/* Sets `partners[i]` to the position in `before` of the element that `after`'s element i came from,
 * or to OCC_UNPAIRED. Equal elements pair first. One that is left pairs with whatever is left in
 * its place, so partners may differ. `identify` may be NULL. */
void occ_pair_elements(const occ_index *before, const occ_index *after, occ_identify *identify,
                       uint32_t *partners);

#endif
