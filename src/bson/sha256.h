/* SHA-256, as in FIPS 180-4. The driver exports no hash that withstands a chosen collision. */
#ifndef OCC_BSON_SHA256_H
#define OCC_BSON_SHA256_H

#include <stddef.h>
#include <stdint.h>

enum { OCC_SHA256_SIZE = 32 };

void occ_sha256(const void *bytes, size_t size, uint8_t digest[OCC_SHA256_SIZE]);

#endif
