/* Mistakes in a URI that show only on connecting, where the driver's message names no cause. */
#ifndef OCC_POOL_SETUP_H
#define OCC_POOL_SETUP_H

#include <mongoc/mongoc.h>

/* The domain of the errors here that trying again will not cure. */
enum { OCC_ERROR_SETUP = 1000 };

/* False if the server is older than the library supports. */
bool occ_setup_check_age(int wire_version, bson_error_t *error);
/* False if a TLS file that the URI names cannot be used. */
bool occ_setup_check_files(const mongoc_uri_t *uri, bson_error_t *error);
/* Sets `error` if the server that sent `hello` is not in the URI's replica set. */
void occ_setup_check_set(const mongoc_uri_t *uri, const char *host, const bson_t *hello,
                         bson_error_t *error);
/* Whether the server said that it does not know the user or the password. */
bool occ_setup_is_unknown_user(const bson_error_t *error);
/* The same, or it has only hinted at that. */
bool occ_setup_is_refused_login(const bson_error_t *error);
/* Adds to the driver's error what to look at. */
void occ_setup_advise(const mongoc_uri_t *uri, bson_error_t *error);

#endif
