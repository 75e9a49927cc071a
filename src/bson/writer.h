/* Writes raw BSON to the end of a buffer. */
#ifndef OCC_BSON_WRITER_H
#define OCC_BSON_WRITER_H

#include "bson/buffer.h"
#include "bson/reader.h"

/* Adds `value` under `key`, unless it is NULL. */
void occ_add_field(occ_bytes *out, const char *key, const occ_field *value);

/* Start and end a container whose fields are added in between. The root's key is NULL. */
size_t occ_begin_container(occ_bytes *out, const char *key, uint8_t type);
void occ_end_container(occ_bytes *out, size_t start);

#endif
