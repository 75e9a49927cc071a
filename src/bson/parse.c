#include "bson/parse.h"

#include <ctype.h>
#include <stdlib.h>

typedef struct {
  const char *at, *end;
} cursor;

static bool skip(cursor *c, const char *choices) {
  bool found = c->at < c->end && *c->at != '\0' && strchr(choices, *c->at) != NULL;
  c->at += found;
  return found;
}

static bool at_digit(const cursor *c) {
  return c->at < c->end && *c->at >= '0' && *c->at <= '9';
}

static bool read_number(cursor *c, int digits, int64_t highest, int64_t *number) {
  for (*number = 0; digits > 0 && at_digit(c); digits--) {
    *number = (*number * 10) + (*c->at++ - '0');
  }
  return digits == 0 && *number <= highest;
}

/* A year outside 0 to 9999 has a sign and six digits or more. */
static bool read_year(cursor *c, int64_t *year) {
  bool is_negative = skip(c, "-");
  if (!is_negative && !skip(c, "+")) {
    return read_number(c, 4, 9999, year);
  }
  const char *first = c->at;
  read_number(c, 9, INT64_MAX, year);
  *year = is_negative ? -*year : *year;
  return c->at - first >= 6;
}

static int64_t days_before_month(int64_t year, int64_t month) {
  /* Counting from March puts the leap day last, and whole cycles of 400 years keep it positive. */
  enum { CYCLES = 2500000, DAYS_IN_CYCLE = 146097, DAYS_TO_1970 = 719468 };
  year += (CYCLES * INT64_C(400)) - (month <= 2);
  int64_t in_year = ((153 * (month <= 2 ? month + 9 : month - 3)) + 2) / 5;
  return (year * 365) + (year / 4) - (year / 100) + (year / 400) + in_year -
         ((int64_t)CYCLES * DAYS_IN_CYCLE) - DAYS_TO_1970;
}

/* Gives days since 1970. */
static bool read_day(cursor *c, int64_t *days) {
  int64_t year;
  int64_t month;
  int64_t day;
  if (!read_year(c, &year)) {
    return false;
  }
  bool has_dashes = skip(c, "-");
  if (!read_number(c, 2, 12, &month) || skip(c, "-") != has_dashes ||
      !read_number(c, 2, 31, &day) || month == 0 || day == 0) {
    return false;
  }
  *days = days_before_month(year, month) + day - 1;
  return *days < days_before_month(year, month + 1);
}

/* Adds the next part of a time, if there is one. */
static bool add_part(cursor *c, int64_t highest, int64_t unit, int64_t *ms) {
  int64_t part = 0;
  bool is_valid = !(skip(c, ":") || at_digit(c)) || read_number(c, 2, highest, &part);
  *ms += part * unit;
  return is_valid;
}

static bool read_hours_and_minutes(cursor *c, int64_t *ms) {
  bool is_valid = read_number(c, 2, 23, ms);
  *ms *= 3600000;
  return is_valid && add_part(c, 59, 60000, ms);
}

static bool read_time(cursor *c, int64_t *ms) {
  if (!read_hours_and_minutes(c, ms)) {
    return false;
  }
  const char *seconds = c->at;
  if (!add_part(c, 60, 1000, ms)) {
    return false;
  }
  if (c->at == seconds || !skip(c, ".,")) {
    return true;
  }
  bool has_digits = at_digit(c);
  for (int64_t unit = 100; at_digit(c); unit /= 10) {
    *ms += (*c->at++ - '0') * unit;
  }
  return has_digits;
}

static bool subtract_zone(cursor *c, int64_t *ms) {
  skip(c, " ");
  if (skip(c, "Zz")) {
    return true;
  }
  bool is_west = skip(c, "-");
  int64_t offset;
  if (!(is_west || skip(c, "+")) || !read_hours_and_minutes(c, &offset)) {
    return false;
  }
  *ms += is_west ? offset : -offset;
  return true;
}

bool occ_parse_date(const char *text, size_t length, int64_t *ms) {
  cursor c = {text, text + length};
  int64_t days;
  int64_t time = 0;
  if (!read_day(&c, &days) ||
      (skip(&c, "Tt ") && !(read_time(&c, &time) && subtract_zone(&c, &time)))) {
    return false;
  }
  const int64_t day = 86400000;
  int64_t borrowed = days < 0; /* The earliest date's own midnight is out of range. */
  return c.at == c.end && !__builtin_mul_overflow(days + borrowed, day, ms) &&
         !__builtin_add_overflow(*ms, time - (borrowed * day), ms);
}

static size_t skip_digits(cursor *c) {
  const char *first = c->at;
  while (at_digit(c)) {
    c->at++;
  }
  return (size_t)(c->at - first);
}

/* As in 01/02/2024 or 1.2.24. */
static bool has_year_last(cursor c) {
  size_t first = skip_digits(&c);
  size_t second = skip(&c, "/.-") ? skip_digits(&c) : 0;
  return first >= 1 && first <= 2 && second >= 1 && second <= 2 && skip(&c, "/.-") && at_digit(&c);
}

static const char *advice_on_time(cursor c) {
  int64_t ms = 0;
  if (!skip(&c, "Tt ") || !read_time(&c, &ms)) {
    return OCC_DATE_FORM;
  }
  if (c.at == c.end) {
    return OCC_DATE_FORM "; this time has no zone, so add Z or an offset such as +01:00";
  }
  return skip(&c, " ") && read_hours_and_minutes(&c, &ms) && c.at == c.end ? OCC_DATE_FORM
             "; this offset has a space for its sign, so in a URL write + as %2B"
                                                                           : OCC_DATE_FORM;
}

const char *occ_date_advice(const char *text, size_t length) {
  cursor c = {text, text + length};
  cursor digits = c;
  int64_t number;
  if (length > 0 && (isspace((unsigned char)text[0]) || isspace((unsigned char)c.end[-1]))) {
    return OCC_DATE_FORM "; this text has white space around it";
  }
  if (has_year_last(c)) {
    return OCC_DATE_FORM "; here the day cannot be told from the month, so write the year first";
  }
  if (skip_digits(&digits) == length && length > 0 && length != strlen("20231114")) {
    return OCC_DATE_FORM "; " OCC_NUMBER_FOR_DATE;
  }
  if (read_day(&c, &number)) {
    return advice_on_time(c);
  }
  c.at = text;
  bool has_form = skip_digits(&c) == 4 && skip(&c, "-") && skip_digits(&c) == 2 && skip(&c, "-") &&
                  skip_digits(&c) == 2;
  return has_form ? OCC_DATE_FORM "; the calendar has no such day"
                  : OCC_DATE_FORM "; write the day in digits, as year-month-day";
}

enum { MOST_DIGITS = 40, MOST_EXPONENT = 100000 };

/* `digits` times ten to the `exponent`. The digits have no zero at either end, so 0 has none. */
typedef struct {
  bool is_negative;
  char digits[MOST_DIGITS + 1];
  int count;
  int64_t exponent;
} numeral;

/* Zeros wait in the exponent until another digit follows them. */
static bool add_digits(cursor *c, numeral *n) {
  bool has_any = at_digit(c);
  for (; at_digit(c); c->at++) {
    if (*c->at == '0') {
      n->exponent += n->count > 0;
    } else if (n->count + n->exponent >= MOST_DIGITS) {
      return false;
    } else {
      for (; n->exponent > 0; n->exponent--) {
        n->digits[n->count++] = '0';
      }
      n->digits[n->count++] = *c->at;
    }
  }
  return has_any;
}

static bool read_numeral(const char *text, size_t length, const char *points, numeral *n) {
  cursor c = {text, text + length};
  *n = (numeral){.is_negative = skip(&c, "-")};
  if (skip(&c, "0") ? at_digit(&c) : !add_digits(&c, n)) {
    return false;
  }
  if (skip(&c, points)) {
    const char *fraction = c.at;
    if (!add_digits(&c, n)) {
      return false;
    }
    n->exponent -= c.at - fraction;
  }
  if (skip(&c, "eE")) {
    int sign = !skip(&c, "+") && skip(&c, "-") ? -1 : 1;
    int64_t power;
    if (!at_digit(&c)) {
      return false;
    }
    read_number(&c, 5, MOST_EXPONENT, &power);
    n->exponent += sign * power;
  }
  n->exponent = n->count > 0 ? n->exponent : 0;
  return c.at == c.end;
}

bool occ_parse_whole(const char *text, size_t length, int64_t *integer) {
  numeral n;
  if (!read_numeral(text, length, ".", &n) || n.exponent < 0) {
    return false;
  }
  bool overflows = false;
  *integer = 0;
  for (int64_t i = 0; i < n.count + n.exponent && !overflows; i++) {
    int digit = i < n.count ? n.digits[i] - '0' : 0;
    overflows = __builtin_mul_overflow(*integer, 10, integer) ||
                __builtin_add_overflow(*integer, n.is_negative ? -digit : digit, integer);
  }
  return !overflows;
}

bool occ_parse_double(const char *text, size_t length, double *number) {
  numeral given;
  numeral kept;
  char form[2 * MOST_DIGITS];
  if (!read_numeral(text, length, ".", &given)) {
    return false;
  }
  /* With no point, the locale has no say. */
  bson_snprintf(form, sizeof form, "%s0%se%lld", given.is_negative ? "-" : "", given.digits,
                (long long)given.exponent);
  *number = strtod(form, NULL);
  bson_snprintf(form, sizeof form, "%.*e", given.count > 0 ? given.count - 1 : 0, *number);
  return read_numeral(form, strlen(form), ".,", &kept) && kept.exponent == given.exponent &&
         strcmp(kept.digits, given.digits) == 0;
}

/* Reads hex digits where `form` has an x, and its other characters as they are. */
static bool parse_hex(const char *text, size_t length, const char *form, uint8_t *bytes) {
  if (length != strlen(form)) {
    return false;
  }
  size_t digits = 0;
  for (size_t i = 0; i < length; i++) {
    int c = (unsigned char)text[i];
    if (form[i] != 'x' ? c != form[i] : !isxdigit(c)) {
      return false;
    }
    if (form[i] == 'x') {
      int digit = isdigit(c) ? c - '0' : (c | ' ') - 'a' + 10;
      bytes[digits / 2] = (uint8_t)(digits % 2 == 0 ? digit << 4 : bytes[digits / 2] | digit);
      digits++;
    }
  }
  return true;
}

bool occ_parse_object_id(const char *text, size_t length, uint8_t bytes[12]) {
  return parse_hex(text, length, "xxxxxxxxxxxxxxxxxxxxxxxx", bytes);
}

bool occ_parse_uuid(const char *text, size_t length, uint8_t bytes[16]) {
  return parse_hex(text, length, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", bytes) ||
         parse_hex(text, length, "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", bytes);
}

/* libbson skips spaces before an exponent, lets one wrap around, and takes any that is below -2^14
 * for its lowest. Only zero is the same at every exponent. */
static bool has_sound_exponent(const char *text, size_t length) {
  size_t digits = strcspn(text, "eE");
  cursor c = {text + digits, text + length};
  int64_t power = 0;
  if (skip(&c, "eE")) {
    skip(&c, "+-");
  }
  while (at_digit(&c) && power <= INT32_MAX) {
    power = (power * 10) + (*c.at++ - '0');
  }
  bool is_zero = strcspn(text, "123456789") >= digits;
  return c.at == c.end && power <= (is_zero ? INT32_MAX : (1 << 14) - (int64_t)digits);
}

bool occ_parse_decimal(const char *text, size_t length, uint8_t bytes[16]) {
  bson_decimal128_t number;
  if (strlen(text) != length || !has_sound_exponent(text, length) ||
      !bson_decimal128_from_string(text, &number)) {
    return false;
  }
  occ_store64(bytes, number.low);
  occ_store64(bytes + 8, number.high);
  return true;
}

bool occ_parse_base64(const char *text, size_t length, uint8_t *bytes, size_t *size) {
  static const char digits[] = OCC_BASE64_DIGITS "-_";
  for (int pads = 0; pads < 2 && length % 4 != 1 && length > 0 && text[length - 1] == '='; pads++) {
    length--;
  }
  uint32_t bits = 0;
  *size = 0;
  for (size_t i = 0; i < length; i++) {
    const char *found = memchr(digits, text[i], sizeof digits - 1);
    if (found == NULL) {
      return false;
    }
    uint32_t digit = (uint32_t)(found - digits);
    bits = (bits << 6) | (digit < 64 ? digit : digit - 2);
    if (i % 4 > 0) {
      bytes[(*size)++] = (uint8_t)(bits >> (6 - (2 * (i % 4))));
    }
  }
  return length % 4 != 1;
}
