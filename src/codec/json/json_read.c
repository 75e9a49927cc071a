/* Before and after libbson's JSON reader. Its grammar is left to it. */
#include "bson/keys.h"
#include "codec/base/shape.h"
#include "codec/json/json_scanner.h"

#include <math.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define KEY_ESCAPE '\x7F'
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$"
#define DIGITS "0123456789"

#define SHELL_ADVICE "; in a MongoDB shell, print the document with EJSON.stringify"
#define BARE_KEY "JSON has its keys in double quotes" SHELL_ADVICE

enum { MAX_JSON_SIZE = 4 * OCC_MAX_SIZE };

static bool is_key(const occ_scanner *s, size_t length) {
  return s->at[length + occ_spaces_at(s->at + length)] == ':';
}

/* A key that could start with $ gains an escape byte, which hides it from libbson. */
static const char *copy_string(occ_scanner *s) {
  size_t length = occ_string_length(s->at);
  if (length == 0) {
    return "a string has no end";
  }
  char first = s->at[1];
  if ((first == '$' || first == '\\' || first == KEY_ESCAPE) && is_key(s, length)) {
    const char *problem = s->plain || s->depth == 1 ? NULL : occ_json_check_loose_key(s);
    if (problem != NULL || (s->scope_depth > 0 && first == '$')) {
      return problem ? problem : "a key in a $scope cannot start with $";
    }
    occ_scanner_copy(s, 1);
    length--;
    if (s->scope_depth == 0) { /* A scope is one value, from which no escape is taken off. */
      occ_buffer_add_byte(s->output, KEY_ESCAPE);
    }
  }
  occ_scanner_copy(s, length);
  return NULL;
}

/* libbson lets a long integer wrap around. */
static const char *copy_number(occ_scanner *s) {
  size_t length = occ_number_length(s->at);
  size_t sign = *s->at == '-';
  int64_t integer;
  if (is_key(s, length)) {
    return BARE_KEY;
  }
  if (length > 18 && strspn(s->at + sign, DIGITS) == length - sign &&
      !occ_parse_integer(s->at, length, &integer)) {
    return "an integer does not fit 64 bits; send it as a string or with an exponent";
  }
  s->follows_value = length > sign; /* -Infinity goes on. */
  occ_scanner_copy(s, length);
  return NULL;
}

static const char *copy_word(occ_scanner *s) {
  static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", NULL};
  size_t length = strspn(s->at, LETTERS DIGITS ".");
  if (is_key(s, length)) {
    return BARE_KEY;
  }
  for (const char *const *word = words; *word != NULL; word++) {
    if (length == strlen(*word) && strncmp(s->at, *word, length) == 0) {
      occ_scanner_copy(s, length);
      return NULL;
    }
  }
  return s->at[length] == '(' || strncmp(s->at, "new ", 4) == 0
             ? "a call such as ObjectId(...) or ISODate(...) is not JSON" SHELL_ADVICE
             : "JSON has its text in double quotes, and no words but true, false and null";
}

/* What people write by hand. libbson would name only a byte's position in the prepared text. */
static const char *common_slip(const char *at) {
  if (*at == '/' || *at == '#') {
    return "JSON has no comments, and no patterns between slashes";
  }
  if (*at == '\'') {
    return "JSON has its strings in double quotes";
  }
  if ((unsigned char)*at > '~') {
    return "a character such as a curly quote or a non-breaking space stands outside a string";
  }
  const char *next = *at == ',' ? at + 1 + occ_spaces_at(at + 1) : "";
  return *next == '}' || *next == ']' ? "JSON has no comma before a closing bracket" : NULL;
}

static const char *copy_token(occ_scanner *s) {
  const char *start = s->at;
  const char *problem = common_slip(start);
  if (problem != NULL) {
    return problem;
  }
  if (s->follows_value && strchr(",:]}", *start) == NULL) {
    return "it is malformed: a comma or a colon is missing";
  }
  s->follows_value = true;
  if (*start == '"') {
    return copy_string(s);
  }
  if (*start == '-' || (*start >= '0' && *start <= '9')) {
    return copy_number(s);
  }
  if (strchr(",:[]{}", *start) == NULL) {
    return copy_word(s);
  }
  problem = *start == '{' && s->depth > 0 && !s->plain ? occ_json_copy_wrapper(s) : NULL;
  return problem != NULL || s->at != start ? problem : occ_json_copy_punctuation(s);
}

static const char *copy_object(occ_scanner *s) {
  if (*s->at != '{' && *s->at != '[' && common_slip(s->at) == NULL) {
    return s->at == s->end ? "it is empty"
                           : "it must be an object or a list, which start with { or [";
  }
  do {
    const char *problem = s->at < s->end ? copy_token(s) : "it ends before its last bracket";
    if (problem != NULL) {
      return problem;
    }
    s->at += occ_spaces_at(s->at);
  } while (s->depth > 0);
  return s->at == s->end ? NULL : "more text follows the document; read one at a time";
}

const char *occ_json_prepare(occ_codec *codec, const char *text, size_t length, bool plain) {
  if (length > MAX_JSON_SIZE) {
    return "the JSON is larger than 64 MiB";
  }
  if (strlen(text) != length || !occ_is_utf8(text, length)) {
    return "the JSON is not UTF-8 text, or has a zero byte; save it as UTF-8";
  }
  occ_scanner s = {.output = &codec->output, .at = text, .end = text + length, .plain = plain};
  s.at += strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
  s.at += occ_spaces_at(s.at);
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
    size_t escape = field.key[0] == KEY_ESCAPE;
    occ_buffer_add_byte(output, field.type);
    occ_buffer_add(output, field.key + escape, field.key_length + 1 - escape);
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
