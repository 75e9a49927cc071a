/* The parts that every guarded write is put together from. */
#ifndef OCC_OCC_DRAFT_H
#define OCC_OCC_DRAFT_H

#include "occ/statement/write.h"

typedef struct {
  bson_t filter, change, receipt, options;
  /* The library's own operands, which join the caller's in occ_draft_operators. */
  bson_t set, unset, inc, push, pop, current_date;
  uint32_t kept_commits;  /* How long the list of commits may be afterwards. */
  const bson_t *once;     /* The entry of a `once` key to record, or NULL. */
  const uint8_t *earlier; /* The newest receipt of the state that it is made from, or NULL. */
  occ_statement statement;
  const occ_rules *rules;
} occ_draft;

/* `key` must outlast the draft. */
void occ_draft_begin(occ_draft *draft, const occ_rules *rules, occ_action action,
                     const bson_t *key);
/* Frees the draft and returns its statement. `stored` is what that is to store, if it is known. */
occ_statement *occ_draft_end(occ_draft *draft, const bson_t *stored);

/* Makes the write's receipt, if the collection keeps them. `base` is NULL where it is unknown. */
bool occ_draft_receipt(occ_draft *draft, const occ_version *base);
/* Adds the version to the filter, and makes the receipt. */
void occ_draft_guard(occ_draft *draft, const occ_version *version);
/* Adds to the filter that the document has no holder. */
void occ_draft_require_free(occ_draft *draft);
/* For a pipeline: appends the expression for `_occ`, with the receipt and the `once` key added. */
void occ_draft_record_expression(const occ_draft *draft, bson_t *fields);

/* Makes the change from the caller's operators, if any, and those that store `next` and the
 * receipt. */
void occ_draft_operators(occ_draft *draft, const bson_t *update, const occ_version *next);

/* Makes the change a pipeline that replaces the document with an expression. */
void occ_draft_pipeline(occ_draft *draft, const char *operator_name, const bson_value_t *operand);

#endif
