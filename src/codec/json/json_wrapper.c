/* The objects that stand for values in Extended JSON. libbson decides by an object's first key
 * alone and checks little of the rest, so only these exact forms reach it with their $ keys. */
#include "bson/keys.h"
#include "bson/parse.h"
#include "codec/json/json_scanner.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

/* A percent sign and a letter stand for a value: a string if the letter is small, else a number or
 * true. The letter says how it is checked. */
static const char *const FORMS[] = {
    "{$oid:%o}",
    "{$date:%d}",
    "{$date:%D}",
    "{$date:{$numberLong:%i}}",
    "{$numberInt:%i}",
    "{$numberLong:%i}",
    "{$numberDouble:%f}",
    "{$numberDecimal:%m}",
    "{$uuid:%s}",
    "{$binary:{base64:%s,subType:%x}}",
    "{$binary:{subType:%x,base64:%s}}",
    "{$binary:%s,$type:%x}",
    "{$type:%x,$binary:%s}",
    "{$timestamp:{t:%U,i:%U}}",
    "{$timestamp:{i:%U,t:%U}}",
    "{$regularExpression:{pattern:%s,options:%s}}",
    "{$regularExpression:{options:%s,pattern:%s}}",
    "{$regex:%s}",
    "{$regex:%s,$options:%s}",
    "{$options:%s,$regex:%s}",
    "{$minKey:%N}",
    "{$maxKey:%N}",
    "{$undefined:%T}",
    "{$symbol:%s}",
    "{$dbPointer:{$ref:%s,$id:{$oid:%o}}}",
    "{$dbPointer:{$id:{$oid:%o},$ref:%s}}",
    "{$code:%c}",
    "{$code:%c,$scope:{", /* A document follows. */
    NULL,
};

/* The length of the quoted key at `at` if it is that name, else 0. */
static size_t key_length(const char *at, const char *name, size_t length) {
  if (*at != '"') {
    return 0;
  }
  size_t escaped = name[0] == '$' && strncmp(at + 1, "\\u0024", 6) == 0;
  const char *rest = at + 1 + (6 * escaped);
  length -= escaped;
  return strncmp(rest, name + escaped, length) == 0 && rest[length] == '"'
             ? (size_t)(rest + length + 1 - at)
             : 0;
}

static bool parse_double(const char *text, size_t length, double *number) {
  char *end;
  return length > 0 && (*number = strtod(text, &end), end == text + length);
}

static bool is_decimal(lua_State *L, const char *text, size_t length) {
  uint8_t number[sizeof(bson_decimal128_t)];
  lua_pushlstring(L, text, length); /* libbson needs a zero after "NaN". */
  bool is_valid = occ_parse_decimal(lua_tostring(L, -1), length, number);
  lua_pop(L, 1);
  return is_valid;
}

static bool has_zero(const char *text, size_t length) {
  size_t at = 0;
  while (at < length && strncmp(text + at, "\\u0000", 6) != 0) {
    at += text[at] == '\\' ? 2 : 1;
  }
  return at < length;
}

/* libbson reads these as zero, NaN, a shorter text or a number that has wrapped around. */
static const char *check_value(lua_State *L, char kind, const char *text, size_t length) {
  double real;
  int64_t integer;
  switch (kind) {
  case 'o':
    return length == 24 && strspn(text, HEX_DIGITS) == 24 ? NULL
                                                          : "an $oid must be 24 hexadecimal digits";
  case 'x':
    return length > 0 && length <= 2 && strspn(text, HEX_DIGITS) == length
               ? NULL
               : "the subtype of a $binary must be two hexadecimal digits";
  case 'i':
    return length > 0 && text[length - 1] >= '0' && text[length - 1] <= '9'
               ? NULL
               : "a $numberInt or a $numberLong must be a whole number";
  case 'f':
    return parse_double(text, length, &real) ? NULL : "a $numberDouble must be a number";
  case 'm':
    return is_decimal(L, text, length) ? NULL
                                       : "a $numberDecimal must be a number of at most 34 digits";
  case 'c':
    return has_zero(text, length) ? "a $code cannot have a zero byte" : NULL;
  case 'U':
    return occ_parse_integer(text, length, &integer) && integer >= 0 && integer <= UINT32_MAX
               ? NULL
               : "the t and i of a $timestamp must be whole numbers that fit 32 bits";
  default:
    return NULL;
  }
}

static bool parse_date_text(const char *at, size_t size, int64_t *ms) {
  char text[OCC_TEXT_SIZE];
  size_t length = 0;
  const char *end = at + size;
  for (; at < end && length < sizeof text; length++) {
    bool is_escape =
        end - at >= 6 && strncmp(at, "\\u00", 4) == 0; /* .NET escapes the plus sign. */
    text[length] = (char)(is_escape ? strtol((char[]){at[4], at[5], 0}, NULL, 16) : *at);
    at += is_escape ? 6 : 1;
  }
  return at == end && occ_parse_date(text, length, ms);
}

/* A fraction suggests seconds, which would put the date in 1970. */
static bool parse_date_number(const char *text, size_t length, int64_t *ms) {
  double real;
  if (occ_parse_integer(text, length, ms)) {
    return true;
  }
  if (!parse_double(text, length, &real) || fabs(real) > 0x1p53 || real != floor(real)) {
    return false;
  }
  *ms = (int64_t)real;
  return true;
}

/* libbson reads few forms of a date, and takes 30 February, so it is given the milliseconds. */
static const char *write_date(occ_buffer *output, bool is_text, const char *text, size_t length) {
  int64_t ms;
  if (!(is_text ? parse_date_text : parse_date_number)(text, length, &ms)) {
    return is_text ? "a $date must name a real day and be " OCC_DATE_FORM
                   : "a $date that is a number must be whole milliseconds since 1970";
  }
  char form[OCC_TEXT_SIZE];
  int size = bson_snprintf(form, sizeof form, "{\"$numberLong\":\"%" PRId64 "\"}", ms);
  occ_buffer_add(output, form, (size_t)size);
  return NULL;
}

/* False if no value of that kind is there. */
static bool copy_value(occ_scanner *s, char kind, const char **problem) {
  bool is_text = kind >= 'a';
  size_t length = is_text ? occ_string_length(s->at) : occ_number_length(s->at);
  if (kind == 'T') {
    length = strncmp(s->at, "true", 4) == 0 ? 4 : 0;
  }
  if (length == 0) {
    return false;
  }
  const char *text = s->at + is_text;
  size_t size = is_text ? length - 2 : length;
  if (kind == 'd' || kind == 'D') {
    *problem = write_date(s->output, is_text, text, size);
    s->at += length;
  } else {
    *problem = check_value(s->output->L, kind, text, size);
    occ_scanner_copy(s, length);
  }
  return true;
}

/* False if the text has another form. Either way it has moved the scanner. */
static bool copy_form(occ_scanner *s, const char *form, const char **first_problem) {
  for (size_t step; *form != '\0'; form += step) {
    const char *problem = NULL;
    s->at += occ_spaces_at(s->at);
    if (*form == '%') {
      step = 2;
      if (!copy_value(s, form[1], &problem)) {
        return false;
      }
    } else if (strchr("{}:,", *form) != NULL) {
      step = 1;
      if (*s->at != *form) {
        return false;
      }
      problem = occ_json_copy_punctuation(s);
    } else {
      step = strcspn(form, ":");
      size_t length = key_length(s->at, form, step);
      if (length == 0) {
        return false;
      }
      occ_scanner_copy(s, length);
    }
    *first_problem = *first_problem ? *first_problem : problem;
  }
  return true;
}

const char *occ_json_copy_wrapper(occ_scanner *s) {
  const char *key = s->at + 1 + occ_spaces_at(s->at + 1);
  if (key[0] != '"' || (key[1] != '$' && key[1] != '\\')) {
    return NULL;
  }
  size_t written = s->output->length;
  for (const char *const *form = FORMS; *form != NULL; form++) {
    occ_scanner trial = *s;
    const char *problem = NULL;
    if (key_length(key, *form + 1, strcspn(*form + 1, ":")) && copy_form(&trial, *form, &problem)) {
      if (trial.depth > s->depth && s->scope_depth > 0) {
        return "a $scope cannot hold another";
      }
      trial.scope_depth = trial.depth > s->depth ? trial.depth : s->scope_depth;
      *s = trial;
      return problem;
    }
    s->output->length = written;
  }
  return NULL;
}

static bool is_operator(const char *name) {
  return strncmp(name, "$type:", 6) == 0 || strncmp(name, "$regex:", 7) == 0 ||
         strncmp(name, "$options:", 9) == 0;
}

const char *occ_json_check_loose_key(const occ_scanner *s) {
  for (const char *const *form = FORMS; *form != NULL; form++) {
    const char *name = *form + 1;
    size_t length = strcspn(name, ":");
    if (key_length(s->at, name, length) && !is_operator(name)) {
      lua_State *L = s->output->L;
      lua_pushlstring(L, name, length);
      return lua_pushfstring(
          L,
          "an object with %s has other keys, or a value of the wrong form; if it "
          "is an ordinary key, pass plain = true",
          lua_tostring(L, -1));
    }
  }
  return NULL;
}
