/* A state is a whole document as it is stored, or would be: with `_id`, version and receipts. These
 * make the next state from what the caller wrote, and refuse changes to the library's fields. */
#ifndef OCC_OCC_STATE_H
#define OCC_OCC_STATE_H

#include "occ/document/version.h"

typedef enum {
  OCC_EDITS,
  OCC_REPLACES,   /* It may leave out `_id` and the version. */
  OCC_OVERWRITES, /* The same, and the version advances even if nothing else changes. */
  OCC_CREATES,    /* The earlier state was never stored, so its version stands. */
  OCC_RECREATES,  /* The same for a replacement. */
} occ_how;

typedef struct {
  const bson_t *content; /* The caller's table, encoded. */
  occ_how how;
  const bson_t *once; /* The entry of a `once` key to record, or NULL. */
  const bson_t *key;  /* Or NULL. A replacement keeps those of its fields that it lacks. */
} occ_edit;

bool occ_state_first(const occ_rules *rules, const bson_t *content, bson_t *state,
                     bson_error_t *error);

/* Leaves `state` empty where the edit changes nothing. */
bool occ_state_next(const occ_rules *rules, const bson_t *before, const occ_edit *edit,
                    bson_t *state, bson_error_t *error);

/* `state` with the entry of a `once` key. One that no edit has made also needs the next version. */
bool occ_state_add_once(const occ_rules *rules, const bson_t *state, const bson_t *entry,
                        bool advances, bson_t *out, bson_error_t *error);

/* Whether a write computed from `held` would still land on `stored`. */
bool occ_state_is_current(const occ_rules *rules, const bson_t *held, const bson_t *stored);
/* Whether `stored` is another document with the same `_id`: no writes to `held` could lead to
 * it. */
bool occ_state_was_remade(const occ_rules *rules, const bson_t *held, const bson_t *stored);
/* Whether two states are equal by value, apart from the version and the receipts. */
bool occ_state_has_same_values(const occ_rules *rules, const bson_t *left, const bson_t *right);

#endif
