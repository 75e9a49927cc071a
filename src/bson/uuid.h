/* Random UUIDs: for users' values, versions, receipts and sessions. */
#ifndef OCC_BSON_UUID_H
#define OCC_BSON_UUID_H

#include <stddef.h>
#include <stdint.h>

enum { OCC_UUID_SIZE = 16 };

/* Up to 256 bytes. It keeps no state, so forked workers never share a sequence. */
void occ_random(void *bytes, size_t size);
void occ_random_uuid(uint8_t uuid[OCC_UUID_SIZE]);

#endif
