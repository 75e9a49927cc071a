/* Whether a primary lacks the majority that its writes wait for. It steps down without a majority
 * of votes, but an arbiter votes and stores nothing, so this can last. */
#ifndef OCC_POOL_MAJORITY_H
#define OCC_POOL_MAJORITY_H

#include <mongoc/mongoc.h>

typedef struct {
  int reachable, storing, needed; /* Members that store data, in a set with an arbiter. */
  uint64_t point;                 /* The newest write that a majority has. */
  double behind_since;            /* When the primary was first seen beyond that point, or 0. */
  bool is_stuck;
} occ_majority;

/* Takes in a heartbeat's reply. True if the majority has just been found stuck. */
bool occ_majority_note_hello(occ_majority *majority, const bson_t *hello);
/* Takes in what the driver knows of a whole set. */
void occ_majority_note_members(occ_majority *majority, mongoc_server_description_t **servers,
                               size_t count);
/* Its message is empty unless a majority is missing. */
bson_error_t occ_majority_trouble(const occ_majority *majority);

#endif
