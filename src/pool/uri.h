/* Connection strings, and messages about them that show no password. */
#ifndef OCC_POOL_URI_H
#define OCC_POOL_URI_H

#include <mongoc/mongoc.h>

/* Parses a URI and sets the concerns that the promises rest on. No I/O.
 * `ignored` gains a message for each option that the driver ignores. */
mongoc_uri_t *occ_uri_parse(const char *text, bson_t *ignored, bson_error_t *error);

#endif
