/* The record of a document's last commits. Its stored form is
 *   _occ: { commits: [ { v: <the version replaced>, t: <the write's token> } ] }
 * with the oldest entries first. `v` is false for a write that did not know the version. */
#ifndef OCC_OCC_RECEIPTS_H
#define OCC_OCC_RECEIPTS_H

#include "occ/document/version.h"

#define OCC_COMMITS "commits"

/* An entry with a new token, for a write that replaces `base`, or any version if that is NULL. */
void occ_receipt_new(const occ_version *base, bson_t *receipt);

/* Appends to `fields` the `_occ` of `doc`, with `parts` in place of those that have their names. */
void occ_receipts_put(const bson_t *doc, const bson_t *parts, bson_t *fields);
/* The same with a receipt added. */
void occ_receipts_add(const occ_rules *rules, const bson_t *doc, const bson_value_t *receipt,
                      bson_t *fields);

/* How many commits to keep, for a write that has not read the list. */
uint32_t occ_receipts_blind_limit(const occ_rules *rules);

uint32_t occ_receipts_count(const bson_t *doc, const char *list);
bool occ_receipts_list(const bson_t *doc, const char *list, bson_t *entries);
/* Its bytes, which stay in `doc`; NULL if there is none. */
const uint8_t *occ_receipts_newest(const bson_t *doc);

/* Appends the signs (see occ_evidence) of the write that has this receipt. `earlier` is the newest
 * receipt of the state that the write was made from, or NULL. */
void occ_receipt_signs(const bson_t *receipt, const uint8_t *earlier, bson_t *landed, bson_t *lost);

/* For a write that has landed: `made` is the version that it made, or a zero timestamp where the
 * record does not say. True if its receipt is the newest. */
bool occ_receipts_find(const occ_rules *rules, const bson_t *stored, const bson_t *receipt,
                       occ_version *made);

#endif
