/* Bytes that grow at their end. A zeroed buffer is an empty one. */
#ifndef OCC_BSON_BUFFER_H
#define OCC_BSON_BUFFER_H

#include <bson/bson.h>

typedef struct {
  uint8_t *data; /* Its owner frees it with bson_free. */
  size_t length, capacity;
} occ_bytes;

void occ_bytes_add(occ_bytes *to, const void *data, size_t size);

#endif
