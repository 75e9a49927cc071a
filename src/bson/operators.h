/* What each update operator makes of one value, as the server computes it. */
#ifndef OCC_BSON_OPERATORS_H
#define OCC_BSON_OPERATORS_H

#include "bson/merge_rules.h"

typedef struct {
  const char *name;
  bool creates;  /* It makes a missing field, and the documents that lead to it. */
  bool compares; /* A collation can change its result. */
  /* Whether `apply` knows this form of operand. */
  bool (*takes)(const occ_field *operand);
  /* Answers as the functions of merge_rules.h do; false where the server would refuse. `value` is
   * NULL where it is missing. */
  bool (*apply)(const occ_field *value, const occ_field *operand, const char *key, occ_bytes *out);
} occ_operator;

/* NULL for an operator that only the server can apply. */
const occ_operator *occ_find_operator(const char *name);

#endif
