/* Prepares a merge in which some of their changes are known as updates. Both other sides get those
 * updates, so the merge finds them made already, and made after my edits. */
#ifndef OCC_BSON_REPLAY_H
#define OCC_BSON_REPLAY_H

#include "bson/merge.h"

/* `updates` is an array, oldest first, of updates that can be replayed. Whatever does not fit both
 * documents is left to the merge, and so is each path with a rule other than SUM or ITEMS. */
void occ_replay(const occ_field *updates, const occ_policy *policy, const occ_field *base,
                const occ_field *mine, occ_bytes *new_base, occ_bytes *new_mine);

#endif
