#include "bson/order.h"

#include "bson/decimal.h"

#include <math.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int rank_of(uint8_t type) {
  static const uint8_t ranks[UINT8_MAX + 1] = {
      [BSON_TYPE_MINKEY] = 1,     [BSON_TYPE_UNDEFINED] = 2,   [BSON_TYPE_NULL] = 3,
      [BSON_TYPE_INT32] = 4,      [BSON_TYPE_INT64] = 4,       [BSON_TYPE_DOUBLE] = 4,
      [BSON_TYPE_DECIMAL128] = 4, [BSON_TYPE_UTF8] = 5,        [BSON_TYPE_SYMBOL] = 5,
      [BSON_TYPE_DOCUMENT] = 6,   [BSON_TYPE_ARRAY] = 7,       [BSON_TYPE_BINARY] = 8,
      [BSON_TYPE_OID] = 9,        [BSON_TYPE_BOOL] = 10,       [BSON_TYPE_DATE_TIME] = 11,
      [BSON_TYPE_TIMESTAMP] = 12, [BSON_TYPE_REGEX] = 13,      [BSON_TYPE_DBPOINTER] = 14,
      [BSON_TYPE_CODE] = 15,      [BSON_TYPE_CODEWSCOPE] = 16, [BSON_TYPE_MAXKEY] = 17,
  };
  return ranks[type];
}

static int order_double_and_integer(double real, int64_t integer) {
  if (isnan(real) || real != (double)integer) {
    return real > (double)integer ? 1 : -1;
  }
  /* The integer rounds to that double, which is therefore whole. */
  return real >= 0x1p63 ? 1 : ORDER((int64_t)real, integer);
}

static int order_numbers(const occ_field *a, const occ_field *b) {
  if (a->type == BSON_TYPE_DECIMAL128 || b->type == BSON_TYPE_DECIMAL128) {
    return occ_decimal_compare(a, b);
  }
  if (a->type != BSON_TYPE_DOUBLE) {
    return b->type == BSON_TYPE_DOUBLE ? -order_numbers(b, a)
                                       : ORDER(occ_load_integer(a), occ_load_integer(b));
  }
  double left = occ_load_double(a->value);
  if (b->type != BSON_TYPE_DOUBLE) {
    return order_double_and_integer(left, occ_load_integer(b));
  }
  double right = occ_load_double(b->value);
  return isunordered(left, right) ? ORDER(!isnan(left), !isnan(right)) : ORDER(left, right);
}

static int order_bytes(const occ_field *a, const occ_field *b, size_t skipped) {
  int order = memcmp(a->value + skipped, b->value + skipped, BSON_MIN(a->size, b->size) - skipped);
  return order != 0 ? order : ORDER(a->size, b->size);
}

static int order_fields(const occ_field *a, const occ_field *b) {
  occ_reader readers[] = {occ_open(a), occ_open(b)};
  for (occ_field left, right;;) {
    bool has_left = occ_read(&readers[0], &left);
    bool has_right = occ_read(&readers[1], &right);
    if (!has_left || !has_right) {
      return ORDER(has_left, has_right);
    }
    int order = rank_of(left.type) - rank_of(right.type);
    order = order != 0 ? order : strcmp(left.key, right.key);
    order = order != 0 ? order : occ_order(&left, &right);
    if (order != 0) {
      return order;
    }
  }
}

int occ_order(const occ_field *a, const occ_field *b) {
  if (rank_of(a->type) != rank_of(b->type)) {
    return rank_of(a->type) - rank_of(b->type);
  }
  if (occ_is_numeric(a->type)) {
    return order_numbers(a, b);
  }
  switch (a->type) {
  case BSON_TYPE_DOCUMENT:
  case BSON_TYPE_ARRAY:
    return order_fields(a, b);
  case BSON_TYPE_UTF8:
  case BSON_TYPE_SYMBOL:
  case BSON_TYPE_CODE:
  case BSON_TYPE_CODEWSCOPE:
    return order_bytes(a, b, 4);
  case BSON_TYPE_BINARY:
  case BSON_TYPE_DBPOINTER:
    return a->size != b->size ? ORDER(a->size, b->size) : order_bytes(a, b, 0);
  case BSON_TYPE_DATE_TIME:
    return ORDER((int64_t)occ_load64(a->value), (int64_t)occ_load64(b->value));
  case BSON_TYPE_TIMESTAMP:
    return ORDER(occ_load64(a->value), occ_load64(b->value));
  default:
    return order_bytes(a, b, 0);
  }
}
