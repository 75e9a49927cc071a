#include "bson/buffer.h"

void occ_bytes_add(occ_bytes *to, const void *data, size_t size) {
  if (to->length + size >= to->capacity) {
    to->capacity = (to->length * 2) + size + 64;
    to->data = bson_realloc(to->data, to->capacity);
  }
  if (size > 0) {
    memcpy(to->data + to->length, data, size);
    to->length += size;
  }
}
