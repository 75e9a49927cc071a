/* Connection strings, and messages about them that show no password. */
#ifndef OCC_POOL_URI_H
#define OCC_POOL_URI_H

#include <mongoc/mongoc.h>

/* Parses a URI and sets the concerns that the promises rest on. No I/O.
 * `ignored` gains a message for each option that has no effect. */
mongoc_uri_t *occ_uri_parse(const char *text, bson_t *ignored, bson_error_t *error);
/* "majority" or "linearizable" if the URI asks for that, and otherwise NULL. */
const char *occ_uri_read_level(const mongoc_uri_t *uri);

#endif
