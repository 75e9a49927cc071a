/* A note is a small document that the library keeps beside the receipts, at `_occ.<name>`. Every
 * write carries along the notes that it does not know. */
#ifndef OCC_OCC_NOTES_H
#define OCC_OCC_NOTES_H

#include "occ/document/rules.h"

bool occ_note_read(const bson_t *state, const char *name, bson_t *note);

/* Appends `state` to `out` with that note, or without it if `note` is NULL. The version stays. */
void occ_note_put(const bson_t *state, const char *name, const bson_t *note, bson_t *out);

/* Appends the operands of $set and $unset that turn the notes of `before` into those of `after`. */
void occ_notes_diff(const bson_t *before, const bson_t *after, bson_t *set, bson_t *unset);

#endif
