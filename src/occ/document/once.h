/* The `once` keys that a document holds:
 *   _occ: { keys: [ { key: <binary>, expires: <date>, ... } ], once: [ <key> ], archive: <id> }
 * with the oldest first. An entry of `keys` is the truth about its key, which is binary so that no
 * collation applies. `once` is the list of 0.1.0 and 0.2.0, which read no other and trim it as they
 * please. A key that is only there is one of theirs.
 *
 * A key is added by a write that advances the version. It leaves only by a trim, oldest first, once
 * the archive has it. So a state and its archive together have every key up to that version.
 *
 * An update has no version in its filter. It requires that the document lacks its key, and still
 * has the newest key that it read. So no key that came after the read can have left. */
#ifndef OCC_OCC_ONCE_H
#define OCC_OCC_ONCE_H

#include "occ/document/rules.h"

#define OCC_KEYS "keys"
#define OCC_ONCE "once"
#define OCC_ARCHIVE "archive"

/* An entry's key as text, which borrows its bytes. */
bson_value_t occ_once_key(const bson_t *entry);

/* Appends the fields of the newest entry for a key, if the state has one. */
bool occ_once_find(const bson_t *state, const char *key, size_t size, bson_t *entry);
/* NULL until the first trim. */
const char *occ_once_archive(const bson_t *state);

/* Appends to `fields` the `_occ` of `state`, with the entry added. */
void occ_once_add(const bson_t *state, const bson_t *entry, bson_t *fields);
/* Appends the operands of $push for the keys that `after` has added to `before`. */
void occ_once_diff(const bson_t *before, const bson_t *after, bson_t *push);

/* Appends the conditions under which an entry's key is still new, at any version, given that it was
 * in neither `seen` nor that state's archive. */
void occ_once_guard(const bson_t *seen, const bson_t *entry, bson_t *filter);

/* Whether a trim is due. If so, appends { keys: [ <entry> ] }: what the archive must have first. */
bool occ_once_overflow(const bson_t *state, bson_t *out);
/* Appends that trim's conditions, its update operators, and the state that it leaves. */
void occ_once_trim(const bson_t *state, const char *archive, bson_t *filter, bson_t *change,
                   bson_t *result);

#endif
