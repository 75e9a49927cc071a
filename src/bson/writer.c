#include "bson/writer.h"

void occ_add_field(occ_bytes *out, const char *key, const occ_field *value) {
  if (value != NULL) {
    occ_bytes_add(out, &value->type, 1);
    occ_bytes_add(out, key, strlen(key) + 1);
    occ_bytes_add(out, value->value, value->size);
  }
}

size_t occ_begin_container(occ_bytes *out, const char *key, uint8_t type) {
  const uint8_t length[4] = {0};
  if (key != NULL) {
    occ_add_field(out, key, &(occ_field){.type = type});
  }
  occ_bytes_add(out, length, sizeof length);
  return out->length - sizeof length;
}

void occ_end_container(occ_bytes *out, size_t start) {
  occ_bytes_add(out, "", 1);
  occ_store32(out->data + start, (uint32_t)(out->length - start));
}
