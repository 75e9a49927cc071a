#include "bson/uuid.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static const uint8_t signature[] = {'l', 'u', 'a', 'o', 'c', 'c'};
#define SIGNED_AT (OCC_UUID_SIZE - sizeof signature)

void occ_random(void *bytes, size_t size) {
  if (getentropy(bytes, size) != 0) {
    abort(); /* A token that could repeat would prove a write that never landed. */
  }
}

void occ_random_uuid(uint8_t uuid[OCC_UUID_SIZE]) {
  occ_random(uuid, OCC_UUID_SIZE);
  uuid[6] = (uuid[6] & 0x0F) | 0x40; /* Version 4. */
  uuid[8] = (uuid[8] & 0x3F) | 0x80; /* The variant of RFC 9562. */
}

void occ_session_uuid(uint8_t uuid[OCC_UUID_SIZE]) {
  occ_random_uuid(uuid);
  memcpy(uuid + SIGNED_AT, signature, sizeof signature);
}

bool occ_is_session_uuid(const uint8_t *bytes, size_t size) {
  return size == OCC_UUID_SIZE && memcmp(bytes + SIGNED_AT, signature, sizeof signature) == 0;
}
