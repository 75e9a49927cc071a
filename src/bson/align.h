/* Finds the stored element that each element of a changed array came from. Numbers and strings have
 * no identity, so they are recognised by value. */
#ifndef OCC_BSON_ALIGN_H
#define OCC_BSON_ALIGN_H

#include <stddef.h>
#include <stdint.h>

#define OCC_UNPAIRED UINT32_MAX

typedef struct {
  uint64_t bits; /* Equal values have equal kinds and bits. */
  uint8_t kind;
  uint32_t position;
  uint32_t partner; /* A position in the other list. */
} occ_item;

/* Sets the position and the partner of every item. */
void occ_align(occ_item *before, size_t before_count, occ_item *after, size_t after_count);

#endif
