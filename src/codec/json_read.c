/* Before and after libbson's JSON reader. Its grammar is left to it. */
#include "bson/keys.h"
#include "bson/parse.h"
#include "codec/json.h"
#include "codec/shape.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define KEY_MARK '\x7F'

enum {
  MAX_JSON_DEPTH = 98,
  MAX_JSON_SIZE = 4 * OCC_MAX_SIZE,
  MAX_JSON_VALUES = OCC_MAX_SIZE / 8, /* More could not fit in a document. */
};

/* The text is a Lua string, so a zero follows it and stops every search. */
typedef struct {
  occ_buffer *output;
  const char *at, *end;
  const char *wrapper; /* The key just read, from its quote on, if it may be Extended JSON's. */
  bool plain;
  int depth;
  size_t values;
} scanner;

static size_t spaces_at(const char *at) {
  return strspn(at, " \t\r\n");
}

static size_t digits_at(const char *at) {
  return strspn(at, "0123456789");
}

static void copy(scanner *s, size_t length) {
  occ_buffer_add(s->output, s->at, length);
  s->at += length;
}

/* libbson reads few forms of a date, and takes 30 February, so it is given the milliseconds. */
static const char *copy_date(scanner *s, const char *end) {
  char text[OCC_TEXT_SIZE];
  size_t length = 0;
  const char *at = s->at + 1;
  for (; at < end - 1 && length < sizeof text; length++) {
    bool is_escape = end - at > 6 && strncmp(at, "\\u00", 4) == 0; /* .NET escapes the plus sign. */
    text[length] = (char)(is_escape ? strtol((char[]){at[4], at[5], 0}, NULL, 16) : *at);
    at += is_escape ? 6 : 1;
  }
  int64_t ms;
  if (at != end - 1 || !occ_parse_date(text, length, &ms)) {
    return "a $date must name a real day and be " OCC_DATE_FORM;
  }
  int size = bson_snprintf(text, sizeof text, "{\"$numberLong\":\"%" PRId64 "\"}", ms);
  occ_buffer_add(s->output, text, (size_t)size);
  s->at = end;
  s->wrapper = NULL;
  return NULL;
}

static bool is_inside(const scanner *s, const char *quoted_key) {
  return s->wrapper != NULL && strncmp(s->wrapper, quoted_key, strlen(quoted_key)) == 0;
}

static bool is_decimal(lua_State *L, const char *text, size_t length) {
  bson_decimal128_t number;
  lua_pushlstring(L, text, length); /* libbson needs a zero after "NaN". */
  bool is_valid = bson_decimal128_from_string(lua_tostring(L, -1), &number);
  lua_pop(L, 1);
  return is_valid;
}

static bool is_double(const char *text, size_t length) {
  char *end;
  return length > 0 && (strtod(text, &end), end == text + length);
}

static bool has_zero(const char *text, size_t length) {
  size_t at = 0;
  while (at < length && strncmp(text + at, "\\u0000", 6) != 0) {
    at += text[at] == '\\' ? 2 : 1;
  }
  return at < length;
}

/* libbson reads these as zero, NaN or a shorter text. */
static const char *check_wrapped(const scanner *s, const char *text, size_t length) {
  if (is_inside(s, "\"$oid\"") && (length != 24 || strspn(text, "0123456789abcdefABCDEF") != 24)) {
    return "an $oid must be 24 hexadecimal digits";
  }
  if (is_inside(s, "\"$numberDouble\"") && !is_double(text, length)) {
    return "a $numberDouble must be a number";
  }
  if (is_inside(s, "\"$numberDecimal\"") && !is_decimal(s->output->L, text, length)) {
    return "a $numberDecimal must be a number of at most 34 digits";
  }
  if (is_inside(s, "\"$code\"") && has_zero(text, length)) {
    return "a $code cannot have a zero byte";
  }
  return NULL;
}

static const char *copy_string(scanner *s) {
  const char *end = s->at + 1;
  for (end += strcspn(end, "\"\\"); *end == '\\' && end[1] != '\0'; end += strcspn(end, "\"\\")) {
    end += 2;
  }
  if (*end++ != '"') {
    return "a string has no end";
  }
  bool is_key = end[spaces_at(end)] == ':';
  if (!is_key && is_inside(s, "\"$date\"")) {
    return copy_date(s, end);
  }
  char first = s->at[1];
  const char *problem = is_key ? NULL : check_wrapped(s, s->at + 1, (size_t)(end - s->at) - 2);
  const char *key = is_key && !s->plain && first == '$' ? s->at : NULL;
  if (is_key && s->plain && (first == '$' || first == '\\' || first == KEY_MARK)) {
    copy(s, 1);
    occ_buffer_add_byte(s->output, KEY_MARK);
  }
  s->wrapper = key;
  copy(s, (size_t)(end - s->at));
  return problem;
}

/* libbson lets a long integer wrap around. */
static const char *copy_number(scanner *s) {
  size_t length = strspn(s->at, "0123456789+-.eE");
  size_t sign = *s->at == '-';
  int64_t integer;
  if (length > 18 && digits_at(s->at + sign) == length - sign &&
      !occ_parse_integer(s->at, length, &integer)) {
    return "an integer does not fit 64 bits; send it as a string or with an exponent";
  }
  copy(s, length);
  return NULL;
}

/* What people write by hand. libbson would name only a byte's position in the prepared text. */
static const char *common_slip(const char *at) {
  if (*at == '/' || *at == '#') {
    return "JSON has no comments";
  }
  if (*at == '\'') {
    return "JSON has its strings in double quotes";
  }
  const char *next = *at == ',' ? at + 1 + spaces_at(at + 1) : "";
  return *next == '}' || *next == ']' ? "JSON has no comma before a closing bracket" : NULL;
}

static const char *copy_token(scanner *s) {
  char c = *s->at;
  const char *slip = common_slip(s->at);
  if (slip != NULL) {
    return slip;
  }
  if (c == '"') {
    return copy_string(s);
  }
  if (c == '-' || (c >= '0' && c <= '9')) {
    return copy_number(s);
  }
  s->depth += (c == '{' || c == '[') - (c == '}' || c == ']');
  s->values += c == ',';
  s->wrapper = c == ',' || c == '[' ? NULL : s->wrapper;
  if (s->depth > MAX_JSON_DEPTH) {
    return "it is nested deeper than 98 levels";
  }
  if (s->values > MAX_JSON_VALUES) {
    return "it has more values than fit in a document of 16 MiB";
  }
  copy(s, 1);
  return NULL;
}

static const char *copy_object(scanner *s) {
  if (*s->at != '{' && *s->at != '[' && common_slip(s->at) == NULL) {
    return s->at == s->end ? "it is empty"
                           : "it must be an object or a list, which start with { or [";
  }
  do {
    const char *problem = s->at < s->end ? copy_token(s) : "it ends before its last bracket";
    if (problem != NULL) {
      return problem;
    }
  } while (s->depth > 0);
  s->at += spaces_at(s->at);
  return s->at == s->end ? NULL : "more text follows the document; read one at a time";
}

const char *occ_json_prepare(occ_codec *codec, const char *text, size_t length, bool plain) {
  if (length > MAX_JSON_SIZE) {
    return "the JSON is larger than 64 MiB";
  }
  if (strlen(text) != length || !occ_is_utf8(text, length)) {
    return "the JSON is not UTF-8 text, or has a zero byte; save it as UTF-8";
  }
  scanner s = {.output = &codec->output, .at = text, .end = text + length, .plain = plain};
  s.at += strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
  s.at += spaces_at(s.at);
  codec->output.length = 0;
  const char *problem = copy_object(&s);
  if (problem == NULL) {
    return NULL;
  }
  int line = 1;
  for (const char *at = text; at < s.at; at++) {
    line += *at == '\n';
  }
  return lua_pushfstring(codec->L, "the JSON is refused at line %d: %s", line, problem);
}

/* Readers disagree on which of two like keys counts, so neither is chosen. */
static const char *check_keys(occ_codec *codec, const occ_field *document) {
  occ_outline outline;
  if (!occ_shape_push(codec, document, OCC_SHAPE_DOCUMENT, NULL, &outline)) {
    return "the JSON is malformed";
  }
  occ_shape shape = occ_shape_at(codec->L, -1);
  for (occ_hint hint; outline.repeats_keys && occ_shape_next(&shape, &hint);) {
    if (hint.flag == OCC_HINT_SHADOWED) {
      return lua_pushfstring(codec->L, "the JSON has the key \"%s\" twice in one object",
                             hint.field.key);
    }
  }
  lua_pop(codec->L, 1);
  return NULL;
}

const char *occ_json_restore(occ_codec *codec, const occ_field *document, bool plain) {
  occ_buffer *output = &codec->output;
  const char *problem = NULL;
  size_t start = output->length;
  occ_buffer_extend(output, 4);
  occ_field field;
  for (occ_reader reader = occ_open(document); problem == NULL && occ_read(&reader, &field);) {
    size_t mark = plain && field.key[0] == KEY_MARK;
    occ_buffer_add_byte(output, field.type);
    occ_buffer_add(output, field.key + mark, field.key_length + 1 - mark);
    if (occ_is_container(field.type)) {
      problem = occ_json_restore(codec, &field, plain);
    } else if (plain && field.type == BSON_TYPE_DOUBLE && !isfinite(occ_load_double(field.value))) {
      problem = "plain JSON has no NaN or Infinity; send a finite number";
    } else {
      occ_buffer_add(output, field.value, field.size);
    }
  }
  occ_buffer_add_byte(output, 0);
  occ_store32(output->data + start, (uint32_t)(output->length - start));
  occ_field copied = occ_root(output->data + start, output->length - start);
  return problem || document->type == BSON_TYPE_ARRAY ? problem : check_keys(codec, &copied);
}
