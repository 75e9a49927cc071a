/* Finds the elements of an array again after it has changed, so that references to them hold. */
#ifndef OCC_BSON_RECOGNISE_H
#define OCC_BSON_RECOGNISE_H

#include "bson/index.h"

/* As occ_pair_elements: by content, then by the field `_id` or `id`, and last by place. */
void occ_recognise_elements(const occ_index *before, const occ_index *after, uint32_t *partners);

#endif
