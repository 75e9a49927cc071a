#include "pool/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "bson/fields.h"
#include "pool/platform.h"

enum { CA_FILE, KEY_FILE, TLS_FILES };
enum { SHOWN_SIZE = 256, OLDEST_WIRE_VERSION = 17 };

#define TOO_OLD "the server is too old: mongo-occ needs MongoDB 6.0 or later"

static const char *const tls_files[TLS_FILES] = {"tlsCAFile", "tlsCertificateKeyFile"};

/* Where options were not joined with "&", a value runs on, perhaps into a password. */
static const char *show(const char *value, char shown[SHOWN_SIZE]) {
  size_t length = strcspn(value, ";?=");
  const char *rest = value[length] ? "..." : "";
  bson_snprintf(shown, SHOWN_SIZE, "\"%.*s%s\"", (int)length + 1, value, rest);
  return shown;
}

static const char *tls_file(const mongoc_uri_t *uri, size_t i) {
  const char *name = i == CA_FILE ? MONGOC_URI_TLSCAFILE : MONGOC_URI_TLSCERTIFICATEKEYFILE;
  return mongoc_uri_get_tls(uri) ? mongoc_uri_get_option_as_utf8(uri, name, NULL) : NULL;
}

bool occ_setup_check_age(int wire_version, bson_error_t *error) {
  if (wire_version < OLDEST_WIRE_VERSION) {
    bson_set_error(error, OCC_ERROR_SETUP, 0, TOO_OLD);
  }
  return wire_version >= OLDEST_WIRE_VERSION;
}

/* The driver loads these files as it wraps a stream, whichever that is, and sends nothing yet. */
static bool can_load(const mongoc_uri_t *uri, size_t i) {
  mongoc_ssl_opt_t options = {.ca_file = tls_file(uri, CA_FILE)};
  if (i == KEY_FILE) {
    options.pem_file = tls_file(uri, KEY_FILE);
    options.pem_pwd =
        mongoc_uri_get_option_as_utf8(uri, MONGOC_URI_TLSCERTIFICATEKEYFILEPASSWORD, "");
  }
  mongoc_stream_t *plain =
      mongoc_stream_file_new_for_path(tls_file(uri, i), O_RDONLY | O_CLOEXEC, 0);
  if (!plain) {
    return true; /* The process is short of descriptors, which says nothing about the file. */
  }
  mongoc_stream_t *secured = mongoc_stream_tls_new_with_hostname(plain, "localhost", &options, 1);
  mongoc_stream_destroy(secured ? secured : plain);
  return secured || occ_descriptors_left() <= 1;
}

bool occ_setup_check_files(const mongoc_uri_t *uri, bson_error_t *error) {
  static const char *const unfit[TLS_FILES] = {
      "is not a PEM file of certificates",
      "is not a PEM file with a certificate and its key, or the key is encrypted and"
      " tlsCertificateKeyFilePassword is missing or wrong",
  };
  char shown[SHOWN_SIZE];
  for (size_t i = 0; i < TLS_FILES; i++) {
    const char *path = tls_file(uri, i);
    const char *cause = NULL;
    if (path && access(path, R_OK) != 0) {
      cause = errno == EACCES ? "may not be read by this user" : "does not exist";
    } else if (path && !can_load(uri, i)) {
      cause = unfit[i];
    }
    if (cause) {
      bson_set_error(error, OCC_ERROR_SETUP, 0, "the URI's %s %s %s", tls_files[i],
                     show(path, shown), cause);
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

bool occ_setup_is_unknown_user(const bson_error_t *error) {
  return strstr(error->message, "uthentication failed") ||
         strstr(error->message, "Could not find user"); /* For a certificate. */
}

/* For a user that the server does not know, the driver tries SCRAM-SHA-1, which may be off. */
bool occ_setup_is_refused_login(const bson_error_t *error) {
  return occ_setup_is_unknown_user(error) || strstr(error->message, "for mechanism SCRAM-SHA-1");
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
  } else if (strstr(error->message, "of libmongoc requires at least")) {
    bson_set_error(error, OCC_ERROR_SETUP, 0, TOO_OLD); /* The driver would name its own limit. */
  } else if (strstr(error->message, "initialize TLS state")) {
    occ_setup_check_files(uri, error); /* One has changed since the start. */
  }
}
