/* What a write from a state requires of the stored document. */
#ifndef OCC_OCC_GUARD_H
#define OCC_OCC_GUARD_H

#include "bson/conditions.h"
#include "occ/statement/draft.h"

/* Adds the conditions that every such write has: the version, the lease and, with the guard
 * "document", every field. */
void occ_guard_state(occ_draft *draft, const bson_t *before);

/* With the guard "changes", these add the old values that fit beside the rest of the statement, so
 * they come last. The first is for the operators and all the conditions that occ_diff gave, and the
 * second for a replacement or a delete. */
void occ_guard_changes(occ_draft *draft, const bson_t *before, const bson_t *after,
                       const char *const *ignored, occ_conditions *conditions);
void occ_guard_everything(occ_draft *draft, const bson_t *before);

#endif
