/* Numbers and strings as BSON. The caller has made room. */
#ifndef OCC_CODEC_SCALAR_H
#define OCC_CODEC_SCALAR_H

#include "bson/reader.h"
#include "codec/base/number.h"

#include <math.h>

static inline uint8_t occ_integer_type(int64_t integer, uint8_t stored) {
  int64_t as_double;
  if (stored == BSON_TYPE_DOUBLE && occ_is_whole((double)integer, &as_double) &&
      as_double == integer) {
    return BSON_TYPE_DOUBLE;
  }
  bool is_small = integer >= INT32_MIN && integer <= INT32_MAX;
  return is_small && stored != BSON_TYPE_INT64 ? BSON_TYPE_INT32 : BSON_TYPE_INT64;
}

static inline uint8_t occ_float_type(double number, uint8_t stored, int64_t *integer) {
  bool was_integer = stored == BSON_TYPE_INT32 || stored == BSON_TYPE_INT64;
  bool may_be_integer =
      !OCC_LUA_HAS_INTEGERS && stored != BSON_TYPE_DOUBLE && !(number == 0 && signbit(number));
  if ((was_integer || may_be_integer) && occ_is_whole(number, integer) && occ_fits_lua(*integer)) {
    return occ_integer_type(*integer, stored);
  }
  return BSON_TYPE_DOUBLE;
}

static inline uint64_t occ_bits_to_store(double number, const occ_field *hint) {
  bool was_nan = isnan(number) && hint && hint->type == BSON_TYPE_DOUBLE && hint->value &&
                 isnan(occ_load_double(hint->value));
  return was_nan ? occ_load64(hint->value) : occ_double_bits(number);
}

/* Writes the Lua number at `index`, and returns its BSON type. `hint` may be NULL. */
static inline uint8_t occ_store_number(lua_State *L, int index, const occ_field *hint,
                                       uint8_t *to) {
  uint8_t stored = hint ? hint->type : BSON_TYPE_EOD;
  int64_t integer = 0;
  double number;
  uint8_t type;
  if (occ_is_lua_integer(L, index)) {
    integer = lua_tointeger(L, index);
    number = (double)integer;
    type = occ_integer_type(integer, stored);
  } else {
    number = lua_tonumber(L, index);
    type = occ_float_type(number, stored, &integer);
  }
  if (type == BSON_TYPE_INT32) {
    occ_store32(to, (uint32_t)integer);
  } else {
    uint64_t bits = type == BSON_TYPE_INT64 ? (uint64_t)integer : occ_bits_to_store(number, hint);
    occ_store64(to, bits);
  }
  return type;
}

/* A zero must follow the text. It takes five bytes more than its length. */
static inline uint8_t occ_store_string(uint8_t *to, const char *text, size_t length) {
  occ_store32(to, (uint32_t)length + 1);
  occ_copy_short(to + 4, text, length + 1);
  return BSON_TYPE_UTF8;
}

#endif
