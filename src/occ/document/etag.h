/* Versions as HTTP entity tags, and the If-Match header that brings them back. */
#ifndef OCC_OCC_ETAG_H
#define OCC_OCC_ETAG_H

#include "occ/document/version.h"

typedef struct {
  char text[2 * OCC_UUID_SIZE + 3]; /* With its quotes. */
} occ_etag;

typedef enum { OCC_TAG_ABSENT, OCC_TAG_LISTED, OCC_TAGS_MALFORMED } occ_tag_match;

occ_etag occ_etag_of(const occ_version *version);

/* Reads the whole header, which need not end with a zero, and looks for `tag` in it. */
occ_tag_match occ_if_match(const char *header, size_t size, const char *tag);

#endif
