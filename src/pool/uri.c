#include "pool/uri.h"

#include <pthread.h>
#include <strings.h>

/* The URI that this thread is parsing. The driver tells of ignored options only in its log. */
static _Thread_local struct {
  const char *text;
  bson_t *ignored;
} parsing;

static const struct {
  const char *warning, *cause;
} causes[] = {
    {"Unsupported URI option", "the driver does not know it; check its spelling"},
    {"Empty value", "its value is empty"},
    {"Unsupported value", "the driver does not take its value"},
    {"Invalid \"", "the driver does not take its value"},
    {"Overwriting", "it is given again later"},
};

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, size_t length, const char *end) {
  return length >= strlen(end) && strncasecmp(text + length - strlen(end), end, strlen(end)) == 0;
}

/* What looks like an option can be part of a password with an unescaped & or ?. So a name is shown
 * only if no secret comes before it and no @ after it. */
static void describe_option(const char *name, size_t length, char *words, size_t size) {
  bool follows_secret = false;
  int number = 1;
  bson_strncpy(words, "an option", size);
  for (const char *at = strchr(parsing.text, '?'); at; at = strchr(at, '&'), number++) {
    size_t found = strcspn(++at, "=&");
    if (found == length && strncasecmp(at, name, length) == 0) {
      if (follows_secret || strchr(at, '@')) {
        bson_snprintf(words, size, "option number %d", number);
      } else {
        bson_snprintf(words, size, "the option \"%.*s\"", (int)length, at);
      }
      return;
    }
    follows_secret |= ends_with(at, found, "password") || ends_with(at, found, "properties");
  }
}

/* The default handler writes to standard output. What else matters reaches callers as failures. */
static void read_log(mongoc_log_level_t level, const char *domain, const char *message,
                     void *context) {
  (void)level, (void)domain, (void)context;
  const char *quote = parsing.text ? strpbrk(message, "\"'") : NULL;
  for (size_t i = 0; quote && i < sizeof causes / sizeof *causes; i++) {
    if (starts_with(message, causes[i].warning)) {
      char option[128];
      char words[256];
      describe_option(quote + 1, strcspn(quote + 1, "\"'"), option, sizeof option);
      bson_snprintf(words, sizeof words, "%s of the URI is ignored: %s", option, causes[i].cause);
      BSON_APPEND_UTF8(parsing.ignored, "", words);
    }
  }
}

static void start_library(void) {
  mongoc_init();
  mongoc_log_set_handler(read_log, NULL);
}

static void set_concerns(mongoc_uri_t *uri) {
  mongoc_write_concern_t *writes = mongoc_write_concern_copy(mongoc_uri_get_write_concern(uri));
  if (mongoc_write_concern_get_w(writes) == MONGOC_WRITE_CONCERN_W_DEFAULT) {
    mongoc_write_concern_set_w(writes, MONGOC_WRITE_CONCERN_W_MAJORITY);
  }
  mongoc_uri_set_write_concern(uri, writes);

  mongoc_read_prefs_t *primary = mongoc_read_prefs_new(MONGOC_READ_PRIMARY);
  mongoc_uri_set_read_prefs_t(uri, primary);

  mongoc_read_prefs_destroy(primary);
  mongoc_write_concern_destroy(writes);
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
  mongoc_uri_t *uri = mongoc_uri_new_with_error(text, error);
  parsing.text = NULL;
  if (lacks_slash(text, uri, error)) {
    bson_set_error(error, 0, 0, "put a slash before the options, as in host/?tls=true");
    mongoc_uri_destroy(uri);
    return NULL;
  }
  if (!uri) {
    hide_secrets(error);
    return NULL;
  }
  int32_t w = mongoc_write_concern_get_w(mongoc_uri_get_write_concern(uri));
  if (w == MONGOC_WRITE_CONCERN_W_UNACKNOWLEDGED || w == -1) {
    bson_set_error(error, 0, 0, "w=0 hides conflicts; use w=1 or w=majority");
    mongoc_uri_destroy(uri);
    return NULL;
  }
  if (mongoc_read_prefs_get_mode(mongoc_uri_get_read_prefs_t(uri)) != MONGOC_READ_PRIMARY) {
    BSON_APPEND_UTF8(ignored, "",
                     "the option \"readPreference\" of the URI is ignored: reads use the primary");
  }
  set_concerns(uri);
  return uri;
}
