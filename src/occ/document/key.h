/* A key is a document of field paths and plain values. Here it becomes a filter, in which no value
 * can act as an operator. */
#ifndef OCC_OCC_KEY_H
#define OCC_OCC_KEY_H

#include "occ/document/rules.h"

bool occ_key_check(const bson_t *key, bson_error_t *error);

void occ_key_filter(const bson_t *key, bson_t *filter);
/* For one of its fields. */
void occ_key_append_condition(bson_iter_t *field, bson_t *filter);
/* For many keys, all with the same fields. A clustered collection scans for $in, from the least id
 * to the greatest, but seeks for each of a list of ranges. */
void occ_keys_filter(const uint8_t *const *keys, size_t count, bool as_ranges, bson_t *filter);
bool occ_keys_have_same_fields(const uint8_t *left, const uint8_t *right);

/* The `_id` key of a document; empty if it has no `_id`. */
void occ_key_of(const bson_t *doc, bson_t *key);

/* Finds a stored document again: its `_id` and its shard key. */
void occ_document_filter(const occ_rules *rules, const bson_t *doc, bson_t *filter);

/* A key's values, in a form that is the same for integers and whole doubles. */
void occ_key_identity(const bson_t *key, bson_t *identity);
/* The same for the values that `doc` has at the paths of `key`. False if one is missing, or if a
 * path meets an array, through which the server can match the document by other values too. */
bool occ_key_identity_in(const bson_t *key, const bson_t *doc, bson_t *identity);

/* Whether `doc` has the values of `key`. It knows no collation. */
bool occ_key_finds(const bson_t *key, const bson_t *doc);

#endif
