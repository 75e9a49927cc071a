/* A walk down several documents at once: where it is, which rules apply there, and the paths that
 * it has noted. */
#ifndef OCC_BSON_WALK_H
#define OCC_BSON_WALK_H

#include "bson/merge.h"

typedef struct {
  const occ_policy *policy;
  occ_bytes leads;          /* A stack: for each level, the patterns that match so far and go on. */
  occ_bytes noted;          /* Paths, each with its final zero. */
  bool has_noted_long_path; /* The one that it is at, or under. */
} occ_walk;

typedef struct {
  occ_trail trail;
  const occ_rule *rule; /* The most exact one for this path, else the parent's, else NULL. */
  bool has_rules_below;
  bool opens;  /* One of those is more exact than `rule`. */
  bool is_map; /* An int_keys path, where an array is a map with the keys 1 to n. */
  size_t first_lead, end_lead;
  size_t path_length; /* A long key counts only in part. */
  int long_depth;     /* Where the path became long, or 0. */
} occ_spot;

occ_spot occ_walk_start(occ_walk *walk, const occ_policy *policy);

/* Steps into `key`. Earlier spots at that depth or deeper are no longer valid. */
occ_spot occ_walk_step(occ_walk *walk, const occ_spot *parent, const char *key);

/* Whether the key is one of the library's own top-level fields. */
bool occ_walk_is_owned(const occ_walk *walk, const occ_spot *parent, const char *key);

/* Whether the value has fields that are compared one by one. */
static inline bool occ_has_fields(const occ_spot *spot, const occ_field *value) {
  return value != NULL && spot->trail.depth < OCC_MAX_MESSAGE_DEPTH &&
         (value->type == BSON_TYPE_DOCUMENT || (value->type == BSON_TYPE_ARRAY && spot->is_map));
}

/* Adds the spot's path to `noted`. Fields under a very long path are noted once, as that path,
 * since each would repeat all of its text. */
void occ_walk_note(occ_walk *walk, const occ_spot *spot);

/* Frees the walk, and adds its noted paths to `paths` in order, each once. */
void occ_walk_finish(occ_walk *walk, occ_bytes *paths);

typedef void occ_visit(occ_walk *walk, const occ_spot *spot, const occ_field *a,
                       const occ_field *b);

/* Visits each field that has other bytes in the one value than in the other, or is missing. */
void occ_walk_changes(occ_walk *walk, const occ_spot *parent, const occ_field *a,
                      const occ_field *b, occ_visit *visit);

#endif
