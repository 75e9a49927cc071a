/* The fields of one container, by position and by key. An array's keys are 1 to n, as in Lua. */
#ifndef OCC_BSON_INDEX_H
#define OCC_BSON_INDEX_H

#include "bson/keys.h"
#include "bson/reader.h"

typedef struct {
  occ_field field;
  bool is_repeat;                     /* An earlier field has its key, and hides it. */
  char number[OCC_INTEGER_TEXT_SIZE]; /* Holds an element's key. */
} occ_entry;

typedef struct {
  occ_entry *entries; /* The start of its memory. */
  size_t count;
  bool repeats_keys;
  uint32_t *slots; /* Positions from 1; NULL for an array. */
  size_t mask;
} occ_index;

/* NULL, and any value that is not a container, has no fields. */
size_t occ_index_size(const occ_field *container);
occ_index occ_index_init(void *memory, const occ_field *container);

/* The same in memory of its own. */
occ_index occ_index_new(const occ_field *container);
void occ_index_free(occ_index *index);

/* The first field with the key of `like`, or NULL. */
const occ_field *occ_index_find(const occ_index *index, const occ_field *like);

#endif
