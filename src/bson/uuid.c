#include "bson/uuid.h"

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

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
