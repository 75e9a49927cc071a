/* Any bytes as an If-Match header: the reader stays inside them, and matches only a listed tag. */
#include "occ/document/etag.h"

#include <stdlib.h>
#include <string.h>

#define TAG "\"1\""

static bool contains(const char *text, size_t size, const char *part) {
  for (size_t at = 0; at + strlen(part) <= size; at++) {
    if (memcmp(text + at, part, strlen(part)) == 0) {
      return true;
    }
  }
  return false;
}

static occ_tag_match with_tag_appended(const char *header, size_t size) {
  static const char more[] = ", W/" TAG;
  char *longer = bson_malloc(size + sizeof more);
  memcpy(longer, header, size);
  memcpy(longer + size, more, sizeof more);
  occ_tag_match match = occ_if_match(longer, size + strlen(more), TAG);
  bson_free(longer);
  return match;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *header = (const char *)data;
  occ_tag_match match = occ_if_match(header, size, TAG);
  /* No tag is empty, so only a star lists this one. */
  occ_tag_match any = occ_if_match(header, size, "");
  bool sound = (match == OCC_TAGS_MALFORMED) == (any == OCC_TAGS_MALFORMED);
  if (any == OCC_TAG_LISTED) {
    sound = match == OCC_TAG_LISTED && contains(header, size, "*") && !contains(header, size, "\"");
  } else if (sound && any == OCC_TAG_ABSENT) {
    sound = (match == OCC_TAG_ABSENT || contains(header, size, TAG)) &&
            with_tag_appended(header, size) == OCC_TAG_LISTED;
  }
  if (!sound) {
    abort();
  }
  return 0;
}
