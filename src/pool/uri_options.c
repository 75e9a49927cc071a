#include "pool/uri_options.h"

#include <ctype.h>
#include <strings.h>

#include "bson/fields.h"

enum { LONGEST_NAME = 48, SHORTEST_GUESS = 3, LONG_NAME = 8 };

/* What the official drivers take. A misspelling is matched with the first of the nearest. */
static const char known_names[] =
    /* C */
    "tls appName authMechanism authMechanismProperties authSource canonicalizeHostname compressors "
    "connectTimeoutMS directConnection enableOverloadRetargeting gssapiServiceName "
    "heartbeatFrequencyMS journal loadBalanced localThresholdMS maxAdaptiveRetries maxIdleTimeMS "
    "maxPoolSize maxStalenessSeconds minPoolSize readConcernLevel readPreference "
    "readPreferenceTags replicaSet retryReads retryWrites safe serverMonitoringMode "
    "serverSelectionTimeoutMS serverSelectionTryOnce slaveOk socketCheckIntervalMS socketTimeoutMS "
    "srvMaxHosts srvServiceName ssl sslAllowInvalidCertificates sslAllowInvalidHostnames "
    "sslCertificateAuthorityFile sslClientCertificateKeyFile sslClientCertificateKeyPassword "
    "tlsAllowInvalidCertificates tlsAllowInvalidHostnames tlsCAFile tlsCertificateKeyFile "
    "tlsCertificateKeyFilePassword tlsDisableCertificateRevocationCheck "
    "tlsDisableOCSPEndpointCheck tlsInsecure w waitQueueMultiple waitQueueTimeoutMS wTimeoutMS "
    "zlibCompressionLevel "
    /* Several others */
    "connect fsync j maxConnecting maxLifeTimeMS proxyHost proxyPassword proxyPort proxyUsername "
    "timeoutMS tlsCRLFile uuidRepresentation wTimeout "
    /* C# */
    "connectTimeout heartbeatFrequency heartbeatInterval heartbeatIntervalMS heartbeatTimeout "
    "heartbeatTimeoutMS ipv6 localThreshold maxIdleTime maxLifeTime maxStaleness "
    "secondaryAcceptableLatency secondaryAcceptableLatencyMS serverSelectionTimeout socketTimeout "
    "sslVerifyCertificate timeout waitQueueSize waitQueueTimeout "
    /* Go, Java and Python */
    "sslInsecure tlsCertificateFile tlsPrivateKeyFile zstdCompressionLevel "
    "sslInvalidHostNameAllowed datetime_conversion tz_aware unicode_decode_error_handler "
    /* Node.js */
    "allowPartialTrustChain autoSelectFamily autoSelectFamilyAttemptTimeout bsonRegExp ca cert "
    "checkKeys ciphers crl dbName ecdhCurve enableUtf8Validation family forceServerObjectId "
    "ignoreUndefined keepAliveInitialDelay key localAddress localPort minDHSize "
    "minHeartbeatFrequencyMS minInternalBufferSize mongodbLogMaxDocumentLength mongodbLogPath "
    "monitorCommands noDelay passphrase pfx promoteBuffers promoteLongs promoteValues raw "
    "readConcern rejectUnauthorized secureProtocol serializeFunctions serverApi servername "
    "useBigInt64 writeConcern "
    /* Earlier releases of those */
    "autoReconnect keepAlive poolSize sslValidate ssl_ca_certs ssl_cert_reqs ssl_certfile "
    "ssl_keyfile useNewUrlParser useUnifiedTopology ssl_crlfile ssl_match_hostname "
    "ssl_pem_passphrase sslCA sslCert sslCRL sslKey sslPass checkServerIdentity socketKeepAlive "
    "streamType autoConnectRetry guids uuidLegacy acceptableLatencyMS auto_reconnect "
    "bufferMaxEntries connectWithNoPrimary domainsEnabled ha haInterval loggerLevel minSize "
    "native_parser numberOfRetries reconnectInterval reconnectTries reconnectWait rs_name slave_ok "
    "validateOptions maxConnIdleTime maxConnsPerHost maxIdleConnsPerHost ";

#define POOL_CAUSE "each thread keeps one connection; see the option threads"
#define QUEUE_CAUSE "see the options max_queue and timeout"
#define PRIMARY_CAUSE "reads use the primary"

typedef struct {
  const char *name;
  const char *harmless; /* The value that asks for what happens anyway. */
  const char *cause;
} idle_option;

/* The driver takes these, but they concern parts of it that are not used. */
static const idle_option idle_options[] = {
    {"maxIdleTimeMS", "0", POOL_CAUSE},
    {"minPoolSize", "0", POOL_CAUSE},
    {"socketCheckIntervalMS", NULL, POOL_CAUSE},
    {"waitQueueMultiple", NULL, QUEUE_CAUSE},
    {"waitQueueTimeoutMS", NULL, QUEUE_CAUSE},
    {"readPreference", "primary", PRIMARY_CAUSE},
    {"readPreferenceTags", "", PRIMARY_CAUSE},
    {"maxStalenessSeconds", "-1", PRIMARY_CAUSE},
    {"retryReads", "true", "a read is tried again until its timeout"},
    {"serverSelectionTryOnce", "false", "a call looks for a server until its timeout"},
};

typedef struct {
  const char *start;
  size_t length;
} span;

typedef struct {
  span name, value;
  int number;
  bool follows_secret;
} option;

static bool is(span text, const char *word) {
  return word && text.length == strlen(word) && strncasecmp(text.start, word, text.length) == 0;
}

static bool ends_with(span text, const char *end) {
  size_t length = strlen(end);
  return text.length >= length && is((span){text.start + text.length - length, length}, end);
}

static bool holds_secret(span name) {
  return ends_with(name, "password") || ends_with(name, "passphrase") ||
         ends_with(name, "properties") || is(name, "sslPass");
}

/* The place before the first option. */
static option before_options(const char *text) {
  const char *user = strstr(text, "://") + 3;
  const char *at = user + strcspn(user, "@/");
  const char *hosts = *at == '@' ? at : user;
  return (option){.value = {hosts, strcspn(hosts, "?")}};
}

static bool next_option(option *at) {
  const char *start = at->value.start + at->value.length;
  start += *start == '?';
  start += strspn(start, "&");
  at->follows_secret |= holds_secret(at->name);
  at->number++;
  at->name = (span){start, strcspn(start, "=&")};
  const char *value = start + at->name.length + (start[at->name.length] == '=');
  at->value = (span){value, strcspn(value, "&")};
  return *start != '\0';
}

/* What looks like an option can be part of a password with an unescaped & or ?. */
static bool may_be_secret(const option *at) {
  return at->follows_secret || strchr(at->name.start, '@');
}

static void describe(const option *at, char words[OCC_OPTION_WORDS]) {
  if (may_be_secret(at)) {
    bson_snprintf(words, OCC_OPTION_WORDS, "option number %d", at->number);
  } else {
    bson_snprintf(words, OCC_OPTION_WORDS, "the option \"%.*s\"", (int)at->name.length,
                  at->name.start);
  }
}

void occ_uri_describe_option(const char *text, const char *name, size_t length,
                             char words[OCC_OPTION_WORDS]) {
  bson_strncpy(words, "an option", OCC_OPTION_WORDS);
  for (option at = before_options(text); next_option(&at);) {
    if (at.name.length == length && strncasecmp(at.name.start, name, length) == 0) {
      describe(&at, words);
      return;
    }
  }
}

void occ_uri_ignore_option(const char *words, const char *cause, bson_t *ignored) {
  char *message = bson_strdup_printf("%s of the URI is ignored: %s", words, cause);
  BSON_APPEND_UTF8(ignored, "", message);
  bson_free(message);
}

static bool same_letter(char left, char right) {
  return tolower((unsigned char)left) == tolower((unsigned char)right);
}

/* Whether at most `slips` letters were added, dropped, changed or swapped. */
static bool is_within(span one, span other, int slips) { /* NOLINT(misc-no-recursion) */
  while (one.length > 0 && other.length > 0 && same_letter(*one.start, *other.start)) {
    one = (span){one.start + 1, one.length - 1};
    other = (span){other.start + 1, other.length - 1};
  }
  if (one.length == 0 || other.length == 0 || slips == 0) {
    return one.length + other.length <= (size_t)slips;
  }
  span rest = {one.start + 1, one.length - 1};
  span other_rest = {other.start + 1, other.length - 1};
  bool is_swap = rest.length > 0 && other_rest.length > 0 &&
                 same_letter(*one.start, *other_rest.start) &&
                 same_letter(*rest.start, *other.start);
  return is_within(rest, other, slips - 1) || is_within(one, other_rest, slips - 1) ||
         is_within(rest, other_rest, slips - 1) ||
         (is_swap && is_within((span){rest.start + 1, rest.length - 1},
                               (span){other_rest.start + 1, other_rest.length - 1}, slips - 1));
}

/* Its `start` is NULL if there is none. */
static span find_known(span name, int slips) {
  for (const char *start = known_names; *start; start = strchr(start, ' ') + 1) {
    span known = {start, strcspn(start, " ")};
    if (is_within(name, known, slips)) {
      return known;
    }
  }
  return (span){0};
}

/* A newer driver may know more than the list does. */
static bool is_known(span name) {
  char text[LONGEST_NAME];
  bson_strncpy(text, name.start, BSON_MIN(name.length + 1, sizeof text));
  return find_known(name, 0).start || mongoc_uri_option_is_bool(text) ||
         mongoc_uri_option_is_int32(text) || mongoc_uri_option_is_utf8(text);
}

static bool refuse_unknown(const option *at, bson_error_t *error) {
  span meant = {0};
  if (at->name.length >= SHORTEST_GUESS && !may_be_secret(at)) {
    meant = find_known(at->name, 1);
    meant = meant.start || at->name.length < LONG_NAME ? meant : find_known(at->name, 2);
  }
  if (meant.start) {
    return OCC_INVALID(error,
                       "no driver knows the option \"%.*s\"; correct or remove it."
                       " Did you mean \"%.*s\"?",
                       (int)at->name.length, at->name.start, (int)meant.length, meant.start);
  }
  return OCC_INVALID(error,
                     "no driver knows option number %d; correct or remove it. If it is part of a"
                     " password, percent-encode each of %% : / ? @ & there",
                     at->number);
}

/* Whether a known option follows one of `separators` in the text, as in "a;tls=true". */
static bool hides_option(span text, const char *separators) {
  const char *name = NULL;
  for (const char *at = text.start; at < text.start + text.length; at++) {
    if (*at == '=' && name && is_known((span){name, (size_t)(at - name)})) {
      return true;
    }
    name = strchr(separators, *at) ? at + 1 : name;
  }
  return false;
}

static const idle_option *find_idle(span name) {
  for (size_t i = 0; i < sizeof idle_options / sizeof *idle_options; i++) {
    if (is(name, idle_options[i].name)) {
      return &idle_options[i];
    }
  }
  return NULL;
}

bool occ_uri_option_is_idle(const char *name, size_t length) {
  return find_idle((span){name, length}) != NULL;
}

static void note_if_idle(const option *at, bson_t *ignored) {
  const idle_option *idle = find_idle(at->name);
  if (idle && !is(at->value, idle->harmless)) {
    char words[OCC_OPTION_WORDS];
    describe(at, words);
    occ_uri_ignore_option(words, idle->cause, ignored);
  }
}

bool occ_uri_check_options(const char *text, bson_t *ignored, bson_error_t *error) {
  option at = before_options(text);
  if (hides_option(at.value, "/;&")) {
    return OCC_INVALID(error, "put a ? before the options, as in host/game?tls=true");
  }
  while (next_option(&at)) {
    if (!is_known(at.name)) {
      return refuse_unknown(&at, error);
    }
    if (!holds_secret(at.name) && hides_option(at.value, ";?, ")) {
      char words[OCC_OPTION_WORDS];
      describe(&at, words);
      return OCC_INVALID(error, "the value of %s runs on into another; join options with &", words);
    }
    note_if_idle(&at, ignored);
  }
  return true;
}
