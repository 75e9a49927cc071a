#include "pool/setup.h"

#include <errno.h>
#include <unistd.h>

#include "bson/fields.h"

enum { TLS_FILES = 2, SHOWN_SIZE = 256 };

static const char *const tls_files[TLS_FILES] = {"tlsCAFile", "tlsCertificateKeyFile"};

/* Where options were not joined with "&", a value runs on, perhaps into a password. */
static const char *show(const char *value, char shown[SHOWN_SIZE]) {
  size_t length = strcspn(value, ";?=");
  const char *rest = value[length] ? "..." : "";
  bson_snprintf(shown, SHOWN_SIZE, "\"%.*s%s\"", (int)length + 1, value, rest);
  return shown;
}

static const char *tls_file(const mongoc_uri_t *uri, size_t i) {
  const char *name = i == 0 ? MONGOC_URI_TLSCAFILE : MONGOC_URI_TLSCERTIFICATEKEYFILE;
  return mongoc_uri_get_tls(uri) ? mongoc_uri_get_option_as_utf8(uri, name, NULL) : NULL;
}

bool occ_setup_check_files(const mongoc_uri_t *uri, bson_error_t *error) {
  char shown[SHOWN_SIZE];
  for (size_t i = 0; i < TLS_FILES; i++) {
    const char *path = tls_file(uri, i);
    if (path && access(path, R_OK) != 0) {
      const char *cause = errno == EACCES ? "may not be read by this user" : "does not exist";
      bson_set_error(error, 0, 0, "the URI's %s %s %s", tls_files[i], show(path, shown), cause);
      return false;
    }
  }
  return true;
}

void occ_setup_check_set(const mongoc_uri_t *uri, const char *host, const bson_t *hello,
                         bson_error_t *error) {
  char shown[SHOWN_SIZE];
  const char *wanted = mongoc_uri_get_replica_set(uri);
  const char *found = occ_text_field(hello, "setName");
  if (wanted && found && strcmp(wanted, found) != 0) {
    bson_set_error(error, 0, 0, "the URI's replicaSet is %s, but %s is in the set \"%s\"",
                   show(wanted, shown), host, found);
  } else if (wanted && !found) {
    bson_set_error(error, 0, 0, "the URI's replicaSet is %s, but %s is in no replica set",
                   show(wanted, shown), host);
  }
}

/* For a user that the server does not know, the driver tries SCRAM-SHA-1, which may be off. */
bool occ_setup_is_refused_login(const bson_error_t *error) {
  return strstr(error->message, "uthentication failed") ||
         strstr(error->message, "for mechanism SCRAM-SHA-1");
}

void occ_setup_advise(const mongoc_uri_t *uri, bson_error_t *error) {
  char shown[SHOWN_SIZE];
  char *end = error->message + strlen(error->message);
  size_t room = sizeof error->message - (size_t)(end - error->message);
  const char *source = mongoc_uri_get_auth_source(uri);
  if (occ_setup_is_refused_login(error) && source && source[0] != '$') {
    bson_snprintf(end, room,
                  " (Check the user and the password. The user was looked for in the database %s;"
                  " if it was made in another, name that in the URI, as in authSource=%s.)",
                  show(source, shown), strcmp(source, "admin") == 0 ? "NAME" : "admin");
  } else if (strstr(error->message, "initialize TLS state")) {
    for (size_t i = 0; i < TLS_FILES; i++) {
      if (tls_file(uri, i)) {
        bson_snprintf(end + strlen(end), room - strlen(end), " Is the URI's %s %s a PEM file%s?",
                      tls_files[i], show(tls_file(uri, i), shown),
                      i == 0 ? "" : " with a certificate and its key");
      }
    }
  }
}
