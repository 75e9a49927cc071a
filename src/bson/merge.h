/* The three-way merge of documents, and the paths at which two differ. docs/leases.md gives the
 * rules. Lists of paths are sorted, and each path has its final zero. */
#ifndef OCC_BSON_MERGE_H
#define OCC_BSON_MERGE_H

#include "bson/merge_rules.h"

typedef enum {
  OCC_RULE_NONE,
  OCC_RULE_MINE,
  OCC_RULE_THEIRS,
  OCC_RULE_SUM,
  OCC_RULE_MAX,
  OCC_RULE_MIN,
  OCC_RULE_ITEMS,
  OCC_RULE_STRICT,
  OCC_RULE_FUNCTION,
  OCC_RULE_UNDO, /* Only as `otherwise`: see occ_merge_undo. */
} occ_rule_kind;

typedef struct {
  const char *pattern; /* A dotted path, in which `*` is any one key. */
  occ_rule_kind kind;
} occ_rule;

/* The keys that lead to a value, last first. The root has depth 0 and no key. */
typedef struct occ_trail {
  const struct occ_trail *parent;
  const char *key;
  int depth;
} occ_trail;

/* Runs a rule that the user wrote. It gives its result as the built-in rules do, and must return:
 * it may not raise a Lua error. */
typedef bool occ_decide(void *context, const occ_rule *rule, const occ_trail *trail,
                        occ_sides sides, occ_bytes *out);

typedef struct {
  const char *const *owned; /* Top-level names that are never merged or listed. Ends with NULL. */
  const char *const *maps;  /* The int_keys patterns. */
  size_t map_count;
  /* Only for occ_merge. */
  const occ_rule *rules; /* The most exact first. */
  size_t rule_count;
  occ_rule_kind otherwise; /* NONE, MINE, THEIRS or UNDO. */
  occ_decide *decide;
  void *context;
} occ_policy;

/* Adds the merged document to `merged`, or returns false and adds the paths that conflict to
 * `conflicts`. The owned fields and the order of the keys are those of `theirs`. */
bool occ_merge(occ_sides documents, const occ_policy *policy, occ_bytes *merged,
               occ_bytes *conflicts);

/* An array counts as one value, and so does a sub-document that only one of the two has. */
void occ_differences(const occ_field *a, const occ_field *b, const occ_policy *policy,
                     occ_bytes *paths);

#endif
