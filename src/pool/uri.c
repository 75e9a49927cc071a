#include "pool/uri.h"

#include <pthread.h>
#include <strings.h>

#include "bson/fields.h"
#include "pool/uri_options.h"

/* The URI that this thread is parsing. The driver tells of ignored options only in its log. */
static _Thread_local struct {
  const char *text;
  bson_t *ignored;
  bson_error_t refusal;
} parsing;

static const struct {
  const char *warning, *cause;
} causes[] = {
    {"Unsupported URI option", "it belongs to another driver"},
    {"Empty value", "its value is empty"},
    {"Invalid \"", "the driver does not take its value"},
    {"Overwriting", "it is given again later"},
};

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

/* The default handler writes to standard output. What else matters reaches callers as failures. */
static void read_log(mongoc_log_level_t level, const char *domain, const char *message,
                     void *context) {
  (void)level, (void)domain, (void)context;
  const char *quote = parsing.text ? strpbrk(message, "\"'") : NULL;
  size_t length = quote ? strcspn(quote + 1, "\"'") : 0;
  if (!quote || occ_uri_option_is_idle(quote + 1, length)) {
    return;
  }
  char words[OCC_OPTION_WORDS];
  occ_uri_describe_option(parsing.text, quote + 1, length, words);
  if (starts_with(message, "Unsupported value")) {
    /* Driver 1.x refuses tls=ture, but 2.x would go on without TLS. */
    bson_set_error(&parsing.refusal, 0, 0, "the driver does not take the value of %s", words);
  } else if (starts_with(message, "Unsupported compressor")) {
    occ_uri_ignore_option("one of the compressors", "the driver lacks it", parsing.ignored);
  }
  for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
    if (starts_with(message, causes[i].warning)) {
      occ_uri_ignore_option(words, causes[i].cause, parsing.ignored);
    }
  }
}

static void start_library(void) {
  mongoc_init();
  mongoc_log_set_handler(read_log, NULL);
}

static bool took_values(bson_error_t *error) {
  *error = parsing.refusal;
  return error->message[0] == '\0';
}

static bool set_writes(mongoc_uri_t *uri, bson_error_t *error) {
  int32_t w = mongoc_write_concern_get_w(mongoc_uri_get_write_concern(uri));
  bool names_w = mongoc_uri_has_option(uri, MONGOC_URI_W);
  if (w == MONGOC_WRITE_CONCERN_W_UNACKNOWLEDGED || w == -1) {
    return OCC_INVALID(error, "%s hides conflicts; use w=1 or w=majority",
                       names_w ? "w=0" : "safe=false");
  }
  if (!names_w) { /* The driver takes safe=true for w=1. */
    mongoc_write_concern_t *writes = mongoc_write_concern_copy(mongoc_uri_get_write_concern(uri));
    mongoc_write_concern_set_w(writes, MONGOC_WRITE_CONCERN_W_MAJORITY);
    mongoc_uri_set_write_concern(uri, writes);
    mongoc_write_concern_destroy(writes);
  }
  return true;
}

static bool asks_for_level(const mongoc_uri_t *uri, const char *level) {
  const char *asked = mongoc_read_concern_get_level(mongoc_uri_get_read_concern(uri));
  return strcasecmp(asked ? asked : "", level) == 0;
}

const char *occ_uri_read_level(const mongoc_uri_t *uri) {
  if (asks_for_level(uri, "linearizable")) {
    return "linearizable";
  }
  return asks_for_level(uri, "majority") ? "majority" : NULL;
}

static bool set_reads(mongoc_uri_t *uri, bson_t *ignored, bson_error_t *error) {
  bool is_weak = asks_for_level(uri, "local") || asks_for_level(uri, "available");
  if (!is_weak && !asks_for_level(uri, "") && !occ_uri_read_level(uri)) {
    return OCC_INVALID(error, "readConcernLevel must be local, majority or linearizable");
  }
  if (is_weak && mongoc_write_concern_get_wmajority(mongoc_uri_get_write_concern(uri))) {
    occ_uri_ignore_option("the option \"readConcernLevel\"",
                          "a majority write must come from a majority read; see the option w",
                          ignored);
  }
  mongoc_read_prefs_t *primary = mongoc_read_prefs_new(MONGOC_READ_PRIMARY);
  mongoc_uri_set_read_prefs_t(uri, primary);
  mongoc_read_prefs_destroy(primary);
  return true;
}

/* With no password at all, OpenSSL asks for one on the program's terminal or standard input. */
static void forbid_prompt(mongoc_uri_t *uri) {
  if (mongoc_uri_has_option(uri, MONGOC_URI_TLSCERTIFICATEKEYFILE) &&
      !mongoc_uri_has_option(uri, MONGOC_URI_TLSCERTIFICATEKEYFILEPASSWORD)) {
    mongoc_uri_set_option_as_utf8(uri, MONGOC_URI_TLSCERTIFICATEKEYFILEPASSWORD, "");
  }
}

static void ask_for_escapes(bson_error_t *error) {
  bson_set_error(error, 0, 0, "percent-encode each of %% : / ? @ in the user name and password");
}

/* The driver would take the rest of such a password for a host or a database, and show it. */
static bool has_stray_at(const char *text) {
  const char *user = strstr(text, "://") + 3;
  const char *path = user + strcspn(user, "/");
  const char *options = path + strcspn(path, "?");
  const char *hosts = user + strcspn(user, "@/");
  const char *stray = *hosts ? strchr(hosts + 1, '@') : NULL;
  return stray && stray < options;
}

/* Older drivers take such options for a part of the host's name. */
static bool lacks_slash(const char *text, const mongoc_uri_t *uri, const bson_error_t *error) {
  if (uri) {
    const char *service = mongoc_uri_get_srv_hostname(uri);
    return service && strchr(service, '?');
  }
  const char *user = strstr(text, "://") + 3;
  const char *at = user + strcspn(user, "@/");
  const char *hosts = *at == '@' ? at : user;
  return hosts[strcspn(hosts, "?/")] == '?' && starts_with(error->message, "Invalid host");
}

/* Such a message has a known option's name, a number and its bounds. */
static bool is_about_range(const char *message) {
  return starts_with(message, "Invalid \"") && strstr(message, ": must be ") != NULL;
}

/* Some of the driver's messages quote the URI. Only the name of a known option, or of the
 * mechanism that opens a message, is safe to show. */
static void hide_secrets(bson_error_t *error) {
  char *message = error->message;
  char *after_mechanism = message[0] == '\'' ? strstr(message, "' authentication") : NULL;
  char *quoted = strpbrk(after_mechanism ? after_mechanism + 1 : message, "\"'[");
  if (starts_with(message, "Password ") || starts_with(message, "Username ")) {
    ask_for_escapes(error);
  } else if (starts_with(message, "Unsupported value for \"")) {
    message[strcspn(message, ":")] = '\0';
  } else if (quoted && starts_with(message, "Deprecated option ")) {
    char *end = quoted + strcspn(quoted, "=");
    bson_strncpy(end, "' conflicts with its new name",
                 sizeof error->message - (size_t)(end - message));
  } else if (quoted && !is_about_range(message)) {
    bool lacks_value = strstr(quoted, "contains no \"=\" sign") != NULL;
    bson_strncpy(quoted, lacks_value ? "without a value; percent-encode each & in a value" : "...",
                 sizeof error->message - (size_t)(quoted - message));
  }
}

mongoc_uri_t *occ_uri_parse(const char *text, bson_t *ignored, bson_error_t *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_library);

  if (strncasecmp(text, "mongodb://", 10) != 0 && strncasecmp(text, "mongodb+srv://", 14) != 0) {
    bson_set_error(error, 0, 0, "it must start with mongodb:// or mongodb+srv://");
    return NULL;
  }
  if (has_stray_at(text)) {
    ask_for_escapes(error);
    return NULL;
  }
  parsing.text = text;
  parsing.ignored = ignored;
  parsing.refusal = (bson_error_t){0};
  mongoc_uri_t *uri = mongoc_uri_new_with_error(text, error);
  parsing.text = NULL;
  if (lacks_slash(text, uri, error)) {
    bson_set_error(error, 0, 0, "put a slash before the options, as in host/?tls=true");
  } else if (!uri) {
    hide_secrets(error);
  } else if (occ_uri_check_options(text, ignored, error) && took_values(error) &&
             set_writes(uri, error) && set_reads(uri, ignored, error)) {
    forbid_prompt(uri);
    return uri;
  }
  mongoc_uri_destroy(uri);
  return NULL;
}
