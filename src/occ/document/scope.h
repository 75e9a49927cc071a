/* A scope is the BSON of paths and values. A document is in it if it has exactly those values, with
 * no array on the way. NULL is the scope of every document.
 *
 * It goes into a write's filter in statement/draft.c, a search in statement/query.c and a new state
 * in document/state.c. Reads by _id share a command across scopes, so send/lookup.c tests each
 * document as it comes. bson/effect.c says what operators and stages may do to its paths. */
#ifndef OCC_OCC_SCOPE_H
#define OCC_OCC_SCOPE_H

#include "occ/document/rules.h"

/* Appends the rules' scope, narrowed by further paths and values. Fails for a bad path. */
bool occ_scope_narrow(const occ_rules *rules, const bson_t *fields, bson_t *scope,
                      bson_error_t *error);

bool occ_scope_has(const uint8_t *scope, const bson_t *doc);
/* The same, with the error for a write that would leave its document outside. */
bool occ_scope_check(const uint8_t *scope, const bson_t *doc, bson_error_t *error);
/* The same for operators or a pipeline, on any document of the scope. */
bool occ_scope_check_update(const uint8_t *scope, const bson_t *change, bool is_pipeline,
                            bson_error_t *error);

/* Gives a new document the fields that it lacks. It adds nothing to an `_id` that is there. */
void occ_scope_fill(const uint8_t *scope, bson_t *content);

/* Adds the scope to a key, or that key to a filter, so that an index or a shard key can serve it.
 * These equalities match too much: by a collation, or by an array's element. */
void occ_scope_append_key(const uint8_t *scope, bson_t *key);
void occ_scope_append_equalities(const uint8_t *scope, bson_t *filter);
/* Adds the conditions that match only the scope's documents. No index can serve them. */
void occ_scope_append_exact(const uint8_t *scope, bson_t *filter);

#endif
