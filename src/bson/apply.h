/* Applies an update's operators to a document, as the server would. */
#ifndef OCC_BSON_APPLY_H
#define OCC_BSON_APPLY_H

#include "bson/operators.h"

/* Whether a well-formed update has only operators, paths and operands that occ_apply knows. */
bool occ_can_replay(const occ_field *update, bool has_collation);

/* One operator on one path. */
typedef struct {
  const occ_operator *operator;
  occ_field operand; /* Its key is the path. */
  bool is_misfit;    /* It is passed over. */
} occ_change;

/* Lists the changes of an update that can be replayed, in the server's order. They borrow from the
 * update, and the caller frees the list. */
occ_change *occ_list_changes(const occ_field *update, size_t *count);

/* Adds the changed document to `out`, and returns how many changes it has marked as misfits: those
 * that the server would refuse. Where a change meets null, false or an empty table, it is no
 * misfit: a Lua program means "none" by those, so the value counts as missing. */
size_t occ_apply(const occ_field *document, occ_change *changes, size_t count, occ_bytes *out);

#endif
