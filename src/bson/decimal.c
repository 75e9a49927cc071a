#include "bson/decimal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
  PRECISION = 34,
  DOUBLE_PRECISION = 15, /* The digits of a double that the server's arithmetic takes. */
  LEAST_EXPONENT = -6176,
  MOST_EXPONENT = 6111,
  WIDE = 2 * PRECISION + 4, /* Enough digits that a sum rounds as the exact one would. */
  ROOM = WIDE + 1,
};

#define SIGN_BIT (UINT64_C(1) << 63)
#define INFINITY_BITS (UINT64_C(0x78) << 56)
#define NAN_BITS (UINT64_C(0x7C) << 56)

typedef struct {
  enum { FINITE, INFINITE, NOT_A_NUMBER } kind;
  bool is_negative;
  int exponent;
  uint8_t digits[ROOM]; /* The least significant first. */
} decimal;

static int length_of(const decimal *n) {
  int length = ROOM;
  while (length > 0 && n->digits[length - 1] == 0) {
    length--;
  }
  return length;
}

static bool is_zero(const decimal *n) {
  return n->kind == FINITE && length_of(n) == 0;
}

/* Lowers the exponent, and keeps the value. */
static void add_zeros(decimal *n, int count) {
  int moved = BSON_MAX(BSON_MIN(count, ROOM), 0);
  memmove(n->digits + moved, n->digits, (size_t)(ROOM - moved));
  memset(n->digits, 0, (size_t)moved);
  n->exponent -= count;
}

/* Raises the exponent. Returns whether a digit that fell off was not zero. */
static bool drop_digits(decimal *n, int count) {
  int moved = BSON_MAX(BSON_MIN(count, ROOM), 0);
  bool is_inexact = false;
  for (int i = 0; i < moved; i++) {
    is_inexact |= n->digits[i] != 0;
  }
  memmove(n->digits, n->digits + moved, (size_t)(ROOM - moved));
  memset(n->digits + ROOM - moved, 0, (size_t)moved);
  n->exponent += count;
  return is_inexact;
}

static void add_at(decimal *n, int place, unsigned amount) {
  for (; amount > 0 && place < ROOM; place++) {
    amount += n->digits[place];
    n->digits[place] = (uint8_t)(amount % 10);
    amount /= 10;
  }
}

/* To the nearest, and a half to the even digit. */
static void round_off(decimal *n, int count) {
  if (count > 0) {
    bool has_rest = drop_digits(n, count - 1);
    int first = n->digits[0];
    drop_digits(n, 1);
    add_at(n, 0, first > 5 || (first == 5 && (has_rest || n->digits[0] % 2 == 1)));
  }
}

static void round_to(decimal *n, int precision) {
  round_off(n, BSON_MAX(length_of(n) - precision, LEAST_EXPONENT - n->exponent));
  round_off(n, length_of(n) - precision); /* 99…9 may have become 100…0. */
}

static decimal from_bits(uint64_t high, uint64_t low) {
  decimal n = {.is_negative = (high & SIGN_BIT) != 0};
  if ((high & INFINITY_BITS) == INFINITY_BITS) {
    n.kind = (high & NAN_BITS) == NAN_BITS ? NOT_A_NUMBER : INFINITE;
    return n;
  }
  /* A coefficient of more than 34 digits counts as zero. The second layout has only those. */
  bool is_second_layout = ((high >> 61) & 3) == 3;
  n.exponent = (int)((high >> (is_second_layout ? 47 : 49)) & 0x3FFF) + LEAST_EXPONENT;
  uint64_t parts[] = {(high >> 32) & 0x1FFFF, high & UINT32_MAX, low >> 32, low & UINT32_MAX};
  for (int place = 0; place <= PRECISION; place++) {
    uint64_t rest = 0;
    for (int i = 0; i < 4; i++) {
      rest = (rest << 32) | parts[i];
      parts[i] = rest / 10;
      rest %= 10;
    }
    n.digits[place] = (uint8_t)rest;
  }
  if (is_second_layout || n.digits[PRECISION] != 0) {
    memset(n.digits, 0, ROOM);
  }
  return n;
}

static decimal from_double(double real, int precision) {
  decimal n = {.is_negative = signbit(real) != 0};
  if (!isfinite(real) || real == 0) {
    n.kind = real == 0 ? FINITE : INFINITE;
    n.kind = isnan(real) ? NOT_A_NUMBER : n.kind;
    return n;
  }
  char text[64];
  (void)snprintf(text, sizeof text, "%.*e", PRECISION - 1, real);
  const char *at = text;
  for (int place = PRECISION; place > 0; at++) { /* The point depends on the locale. */
    if (*at >= '0' && *at <= '9') {
      n.digits[--place] = (uint8_t)(*at - '0');
    }
  }
  n.exponent = (int)strtol(at + 1, NULL, 10) - (PRECISION - 1);
  round_to(&n, precision);
  return n;
}

static decimal read_number(const occ_field *value, int double_precision) {
  if (value->type == BSON_TYPE_DECIMAL128) {
    return from_bits(occ_load64(value->value + 8), occ_load64(value->value));
  }
  if (value->type == BSON_TYPE_DOUBLE) {
    return from_double(occ_load_double(value->value), double_precision);
  }
  int64_t integer = occ_load_integer(value);
  decimal n = from_bits((uint64_t)-LEAST_EXPONENT << 49,
                        integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer);
  n.is_negative = integer < 0;
  return n;
}

static void store(decimal n, uint8_t bytes[OCC_DECIMAL_SIZE]) {
  round_to(&n, PRECISION);
  int excess = n.exponent - MOST_EXPONENT;
  if (n.kind == FINITE && excess > 0) {
    n.kind = is_zero(&n) || length_of(&n) + excess <= PRECISION ? FINITE : INFINITE;
    add_zeros(&n, excess);
  }
  uint64_t parts[4] = {0};
  for (int place = PRECISION; n.kind == FINITE && place-- > 0;) {
    uint64_t carry = n.digits[place];
    for (int i = 4; i-- > 0;) {
      carry += parts[i] * 10;
      parts[i] = carry & UINT32_MAX;
      carry >>= 32;
    }
  }
  const uint64_t heads[] = {[FINITE] = (uint64_t)(n.exponent - LEAST_EXPONENT) << 49,
                            [INFINITE] = INFINITY_BITS,
                            [NOT_A_NUMBER] = NAN_BITS};
  occ_store64(bytes, (parts[2] << 32) | parts[3]);
  occ_store64(bytes + 8,
              (n.is_negative ? SIGN_BIT : 0) | heads[n.kind] | (parts[0] << 32) | parts[1]);
}

/* Gives both one exponent. Of digits too small to fit, only whether there were any still counts. */
static void align(decimal *a, decimal *b) {
  decimal *high = a->exponent > b->exponent ? a : b;
  decimal *low = high == a ? b : a;
  int gap = high->exponent - low->exponent;
  add_zeros(high, is_zero(high) ? gap : BSON_MIN(gap, WIDE - length_of(high)));
  if (drop_digits(low, high->exponent - low->exponent)) {
    low->digits[0] |= 1;
  }
}

static int compare_digits(const decimal *a, const decimal *b) {
  int place = ROOM - 1;
  while (place > 0 && a->digits[place] == b->digits[place]) {
    place--;
  }
  return a->digits[place] - b->digits[place];
}

static decimal add_finite(decimal a, decimal b) {
  align(&a, &b);
  int order = compare_digits(&a, &b);
  decimal sum = order < 0 ? b : a;
  const decimal *smaller = order < 0 ? &a : &b;
  int sign = a.is_negative == b.is_negative ? 1 : -1;
  for (int place = 0, carry = 0; place < ROOM; place++) {
    int digit = sum.digits[place] + (sign * smaller->digits[place]) + carry + 10;
    sum.digits[place] = (uint8_t)(digit % 10);
    carry = (digit / 10) - 1;
  }
  sum.is_negative &= sign > 0 || order != 0;
  return sum;
}

static decimal add(decimal a, decimal b) {
  if (a.kind == INFINITE && b.kind == INFINITE && a.is_negative != b.is_negative) {
    return (decimal){.kind = NOT_A_NUMBER};
  }
  if (a.kind != FINITE || b.kind != FINITE) {
    return a.kind >= b.kind ? a : b;
  }
  return add_finite(a, b);
}

static decimal multiply(decimal a, decimal b) {
  if (a.kind == NOT_A_NUMBER || b.kind == NOT_A_NUMBER) {
    return a.kind == NOT_A_NUMBER ? a : b;
  }
  decimal product = {.kind = BSON_MAX(a.kind, b.kind),
                     .is_negative = a.is_negative != b.is_negative,
                     .exponent = a.exponent + b.exponent};
  if (product.kind == INFINITE && (is_zero(&a) || is_zero(&b))) {
    return (decimal){.kind = NOT_A_NUMBER};
  }
  for (int i = 0; i < PRECISION; i++) {
    for (int j = 0; j < PRECISION; j++) {
      add_at(&product, i + j, (unsigned)a.digits[i] * b.digits[j]);
    }
  }
  return product;
}

void occ_decimal_add(const occ_field *a, const occ_field *b, uint8_t sum[OCC_DECIMAL_SIZE]) {
  store(add(read_number(a, DOUBLE_PRECISION), read_number(b, DOUBLE_PRECISION)), sum);
}

void occ_decimal_multiply(const occ_field *a, const occ_field *b,
                          uint8_t product[OCC_DECIMAL_SIZE]) {
  store(multiply(read_number(a, DOUBLE_PRECISION), read_number(b, DOUBLE_PRECISION)), product);
}

int occ_decimal_compare(const occ_field *a, const occ_field *b) {
  decimal left = read_number(a, PRECISION);
  decimal right = read_number(b, PRECISION);
  if (left.kind == NOT_A_NUMBER || right.kind == NOT_A_NUMBER) {
    return (right.kind == NOT_A_NUMBER) - (left.kind == NOT_A_NUMBER);
  }
  right.is_negative = !right.is_negative;
  decimal difference = add(left, right);
  if (difference.kind == NOT_A_NUMBER || is_zero(&difference)) {
    return 0;
  }
  return difference.is_negative ? -1 : 1;
}
