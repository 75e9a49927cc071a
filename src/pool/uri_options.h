/* The options in a connection string's text. The driver drops those that it does not know. */
#ifndef OCC_POOL_URI_OPTIONS_H
#define OCC_POOL_URI_OPTIONS_H

#include <mongoc/mongoc.h>

/* False if an option is misspelt, or was written so that the driver cannot see it. Otherwise
 * `ignored` gains a message for each that the driver takes, but that has no effect here. */
bool occ_uri_check_options(const char *text, bson_t *ignored, bson_error_t *error);

enum { OCC_OPTION_WORDS = 96 };

/* How a message may refer to the option of that name. */
void occ_uri_describe_option(const char *text, const char *name, size_t length,
                             char words[OCC_OPTION_WORDS]);
/* Whether it is one of the options with no effect, which occ_uri_check_options reports. Only some
 * releases of the driver accept these. */
bool occ_uri_option_is_idle(const char *name, size_t length);
/* Adds to `ignored` the message for that option. */
void occ_uri_ignore_option(const char *words, const char *cause, bson_t *ignored);

#endif
