/* Random UUIDs: for users' values, versions, receipts and sessions. */
#ifndef OCC_BSON_UUID_H
#define OCC_BSON_UUID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OCC_UUID_SIZE = 16 };

/* Up to 256 bytes. It keeps no state, so forked workers never share a sequence. */
void occ_random(void *bytes, size_t size);
void occ_random_uuid(uint8_t uuid[OCC_UUID_SIZE]);

/* A session's id ends in a signature, by which any process can tell this library's transactions. */
void occ_session_uuid(uint8_t uuid[OCC_UUID_SIZE]);
bool occ_is_session_uuid(const uint8_t *bytes, size_t size);

#endif
