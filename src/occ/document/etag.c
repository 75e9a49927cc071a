#include "occ/document/etag.h"

#include <inttypes.h>

occ_etag occ_etag_of(const occ_version *version) {
  occ_etag tag = {"\"none\""};
  if (version->stored_as == BSON_TYPE_BINARY) {
    for (size_t i = 0; i < OCC_UUID_SIZE; i++) {
      bson_snprintf(tag.text + 1 + 2 * i, 4, "%02x\"", version->uuid[i]);
    }
  } else if (version->stored_as != BSON_TYPE_NULL) {
    bson_snprintf(tag.text, sizeof tag.text, "\"%" PRId64 "\"", version->number);
  }
  return tag;
}

static const char *skip(const char *at, const char *end, const char *characters) {
  while (at < end && *at != '\0' && strchr(characters, *at)) {
    at++;
  }
  return at;
}

/* Returns where the quoted tag that starts at `at` ends, or NULL if there is none. */
static const char *end_of_tag(const char *at, const char *end) {
  if (at == end || *at != '"') {
    return NULL;
  }
  do {
    at++;
  } while (at < end && *at != '"' && (unsigned char)*at > ' ' && *at != '\x7f');
  return at < end && *at == '"' ? at + 1 : NULL;
}

occ_tag_match occ_if_match(const char *header, size_t size, const char *tag) {
  const char *end = header + size;
  const char *at = skip(header, end, " \t");
  if (at < end && *at == '*') {
    return skip(at + 1, end, " \t") == end ? OCC_TAG_LISTED : OCC_TAGS_MALFORMED;
  }
  bool listed = false;
  at = skip(at, end, " \t,");
  do {
    /* A proxy that compresses a reply marks its tag as weak; the version is no less exact. */
    if (end - at > 2 && at[0] == 'W' && at[1] == '/') {
      at += 2;
    }
    const char *after = end_of_tag(at, end);
    if (!after) {
      return OCC_TAGS_MALFORMED;
    }
    listed = listed || ((size_t)(after - at) == strlen(tag) && memcmp(at, tag, strlen(tag)) == 0);
    at = skip(after, end, " \t");
    if (at < end && *at != ',') {
      return OCC_TAGS_MALFORMED;
    }
    at = skip(at, end, " \t,");
  } while (at < end);
  return listed ? OCC_TAG_LISTED : OCC_TAG_ABSENT;
}
