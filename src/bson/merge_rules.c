#include "bson/merge_rules.h"

#include "bson/compare.h"
#include "bson/decimal.h"
#include "bson/order.h"

#include <math.h>
#include <strings.h>

typedef struct {
  uint8_t type;
  int64_t integer; /* Unless it is a double. */
  double real;
} number;

/* A missing value is 0. */
static bool read_number(const occ_field *value, number *n) {
  *n = (number){.type = value ? value->type : BSON_TYPE_INT32};
  if (value == NULL || !occ_is_number(n->type)) {
    return value == NULL;
  }
  if (n->type == BSON_TYPE_DOUBLE) {
    n->real = occ_load_double(value->value);
    return !isnan(n->real);
  }
  n->integer = occ_load_integer(value);
  n->real = (double)n->integer;
  return true;
}

static bool is_rounded(number n) {
  return n.type != BSON_TYPE_DOUBLE && (n.real >= 0x1p63 || (int64_t)n.real != n.integer);
}

/* One side's difference may overflow although the sum does not. If both do, so does the sum. */
static bool sum_integers(int64_t base, int64_t mine, int64_t theirs, int64_t *sum) {
  int64_t difference;
  if (!__builtin_sub_overflow(mine, base, &difference)) {
    return !__builtin_add_overflow(theirs, difference, sum);
  }
  return !__builtin_sub_overflow(theirs, base, &difference) &&
         !__builtin_add_overflow(mine, difference, sum);
}

static bool has_type(const number n[3], uint8_t type) {
  return n[0].type == type || n[1].type == type || n[2].type == type;
}

bool occ_merge_sum(occ_sides sides, const char *key, occ_bytes *out) {
  number n[3];
  if (!read_number(sides.base, &n[0]) || !read_number(sides.mine, &n[1]) ||
      !read_number(sides.theirs, &n[2])) {
    return false;
  }
  uint8_t bytes[8];
  occ_field result = {.type = BSON_TYPE_DOUBLE, .value = bytes, .size = sizeof bytes};
  if (has_type(n, BSON_TYPE_DOUBLE)) {
    double sum = n[2].real + (n[1].real - n[0].real);
    if (!isfinite(sum) || is_rounded(n[0]) || is_rounded(n[1]) || is_rounded(n[2])) {
      return false;
    }
    occ_store64(bytes, occ_double_bits(sum));
  } else {
    int64_t sum;
    if (!sum_integers(n[0].integer, n[1].integer, n[2].integer, &sum)) {
      return false;
    }
    bool is_wide = has_type(n, BSON_TYPE_INT64) || sum < INT32_MIN || sum > INT32_MAX;
    result.type = is_wide ? BSON_TYPE_INT64 : BSON_TYPE_INT32;
    result.size = is_wide ? 8 : 4; /* The low bytes come first. */
    occ_store64(bytes, (uint64_t)sum);
  }
  occ_add_field(out, key, &result);
  return true;
}

static bool have_order(const occ_field *a, const occ_field *b) {
  number ignored;
  return (read_number(a, &ignored) && read_number(b, &ignored)) ||
         (a->type == b->type && (a->type == BSON_TYPE_DATE_TIME || a->type == BSON_TYPE_TIMESTAMP ||
                                 a->type == BSON_TYPE_UTF8));
}

bool occ_merge_extreme(occ_sides sides, bool larger, const char *key, occ_bytes *out) {
  const occ_field *mine = sides.mine ? sides.mine : sides.theirs;
  const occ_field *theirs = sides.theirs ? sides.theirs : sides.mine;
  if (mine != NULL && !have_order(mine, theirs)) {
    return false;
  }
  int order = mine != NULL ? occ_order(mine, theirs) : 0;
  occ_add_field(out, key, (larger ? order > 0 : order < 0) ? mine : theirs);
  return true;
}

static bool ends_with(const char *key, const char *end) {
  size_t length = strlen(key);
  return length >= strlen(end) && strcmp(key + length - strlen(end), end) == 0;
}

/* It says what its document is, where a `guild_id` only refers to another. */
static bool is_own_id(const char *key) {
  return strcasecmp(key, "id") == 0 || strcmp(key, "_id") == 0 || strcasecmp(key, "item_id") == 0 ||
         strcasecmp(key, "itemid") == 0;
}

/* Such a number names a thing, so its difference means nothing. */
static bool is_id(const char *key) {
  return is_own_id(key) || ends_with(key, "_id") || ends_with(key, "Id") || ends_with(key, "ID");
}

bool occ_is_one_thing(occ_sides sides) {
  occ_index base = occ_index_new(sides.base);
  occ_index mine = occ_index_new(sides.mine);
  occ_index theirs = occ_index_new(sides.theirs);
  bool is_one = true;
  for (size_t i = 0; is_one && i < base.count; i++) {
    const occ_field *id = &base.entries[i].field;
    is_one = !is_own_id(id->key) || (occ_same_content(id, occ_index_find(&mine, id)) &&
                                     occ_same_content(id, occ_index_find(&theirs, id)));
  }
  occ_index_free(&base);
  occ_index_free(&mine);
  occ_index_free(&theirs);
  return is_one;
}

/* Whether more has been spent since the change than there was before it. */
static bool is_overdrawn(number before, number after, number now) {
  return after.real > before.real && after.real - now.real > fmax(before.real, 0);
}

static bool is_decimal(const occ_field *value) {
  return value != NULL && value->type == BSON_TYPE_DECIMAL128;
}

static bool undo_decimal(occ_sides sides, const char *key, occ_bytes *out) {
  static const uint8_t numbers[][4] = {{0, 0, 0, 0}, {255, 255, 255, 255}};
  const occ_field zero = {.type = BSON_TYPE_INT32, .value = numbers[0], .size = 4};
  const occ_field minus_one = {.type = BSON_TYPE_INT32, .value = numbers[1], .size = 4};
  const occ_field *before = sides.theirs ? sides.theirs : &zero;
  const occ_field *after = sides.base ? sides.base : &zero;
  const occ_field *now = sides.mine ? sides.mine : &zero;
  if (!occ_is_numeric(before->type) || !occ_is_numeric(after->type) || !occ_is_numeric(now->type)) {
    return false;
  }
  uint8_t bytes[3][OCC_DECIMAL_SIZE];
  occ_field negated = {.type = BSON_TYPE_DECIMAL128, .value = bytes[0], .size = OCC_DECIMAL_SIZE};
  occ_field played = {.type = BSON_TYPE_DECIMAL128, .value = bytes[1], .size = OCC_DECIMAL_SIZE};
  occ_field result = {.type = BSON_TYPE_DECIMAL128, .value = bytes[2], .size = OCC_DECIMAL_SIZE};
  occ_decimal_multiply(after, &minus_one, bytes[0]);
  occ_decimal_add(now, &negated, bytes[1]);
  occ_decimal_add(before, &played, bytes[2]);
  if (occ_order(after, before) > 0 && occ_order(&result, &zero) < 0 &&
      occ_order(&result, before) < 0) {
    return false;
  }
  occ_add_field(out, key, &result);
  return true;
}

static bool is_array(const occ_field *value) {
  return value != NULL && value->type == BSON_TYPE_ARRAY;
}

/* An array may be a record, such as { gold, gems }. So if the change only replaced elements, and
 * those are still in their places, the old ones go back there. */
static bool undo_in_place(occ_sides sides, const char *key, occ_bytes *out) {
  if (!is_array(sides.theirs) || !is_array(sides.base) || !is_array(sides.mine)) {
    return false;
  }
  occ_index before = occ_index_new(sides.theirs);
  occ_index after = occ_index_new(sides.base);
  occ_index now = occ_index_new(sides.mine);
  bool fits = before.count == after.count;
  for (size_t i = 0; fits && i < after.count; i++) {
    if (!occ_same_content(&before.entries[i].field, &after.entries[i].field)) {
      fits = i < now.count && occ_same_content(&after.entries[i].field, &now.entries[i].field);
      if (fits) {
        now.entries[i].field = before.entries[i].field;
      }
    }
  }
  if (fits) {
    size_t start = occ_begin_container(out, key, BSON_TYPE_ARRAY);
    for (size_t i = 0; i < now.count; i++) {
      char position[OCC_INTEGER_TEXT_SIZE];
      occ_format_integer((int64_t)i, position);
      occ_add_field(out, position, &now.entries[i].field);
    }
    occ_end_container(out, start);
  }
  occ_index_free(&before);
  occ_index_free(&after);
  occ_index_free(&now);
  return fits;
}

bool occ_merge_undo(occ_sides sides, const char *key, occ_bytes *out) {
  if (is_decimal(sides.theirs) || is_decimal(sides.base) || is_decimal(sides.mine)) {
    return undo_decimal(sides, key, out);
  }
  number before;
  number after;
  number now;
  if (read_number(sides.theirs, &before) && read_number(sides.base, &after) &&
      read_number(sides.mine, &now)) {
    return !is_id(key) && !is_overdrawn(before, after, now) && occ_merge_sum(sides, key, out);
  }
  return undo_in_place(sides, key, out) || occ_merge_items(sides, key, out);
}
