/* Order and arithmetic on values. With an int64 the result is exact, or the operation raises. */
#include "bson/reader.h"
#include "codec/base/number.h"
#include "lua/values.h"

#include <math.h>

static uint8_t type_at(lua_State *L, int index) {
  const occ_value *value = occ_value_test(L, index);
  return value ? value->type : BSON_TYPE_EOD;
}

static const uint8_t *bytes_at(lua_State *L, int index) {
  return ((const occ_value *)lua_touserdata(L, index))->bytes;
}

static int64_t check_integer(lua_State *L, int index) {
  int64_t integer = 0;
  if (type_at(L, index) == BSON_TYPE_INT64) {
    return (int64_t)occ_load64(bytes_at(L, index));
  }
  if (lua_type(L, index) != LUA_TNUMBER || !occ_to_integer(L, index, &integer)) {
    luaL_error(L, "an occ.int64 works only with exact integers and other occ.int64 values");
  }
  return integer;
}

static double check_double(lua_State *L, int index) {
  if (type_at(L, index) == BSON_TYPE_DOUBLE) {
    return occ_load_double(bytes_at(L, index));
  }
  if (type_at(L, index) == BSON_TYPE_DECIMAL128) {
    luaL_error(L, "a decimal has no arithmetic or order; let the server compute, as with $inc or "
                  "$sum, or keep whole cents in an integer");
  }
  if (lua_type(L, index) != LUA_TNUMBER) {
    luaL_error(L, "these values have no arithmetic or order; use a field such as .ms or .text");
  }
  return lua_tonumber(L, index);
}

static bool has_int64(lua_State *L) {
  return type_at(L, 1) == BSON_TYPE_INT64 || type_at(L, 2) == BSON_TYPE_INT64;
}

/* Each operation is false when it has no exact result. */
static bool exact(char operation, int64_t a, int64_t b, int64_t *result) {
  switch (operation) {
  case '+':
    return !__builtin_add_overflow(a, b, result);
  case '-':
    return !__builtin_sub_overflow(a, b, result);
  case '*':
    return !__builtin_mul_overflow(a, b, result);
  case '/':
    if (b == 0 || b == -1) {
      return b != 0 && exact('*', a, b, result);
    }
    *result = a / b;
    return a % b == 0;
  default: /* The remainder takes the divisor's sign, as in Lua. */
    *result = b == 0 || b == -1 ? 0 : a % b;
    *result += *result != 0 && (*result < 0) != (b < 0) ? b : 0;
    return b != 0;
  }
}

static double rounded(char operation, double a, double b) {
  switch (operation) {
  case '+':
    return a + b;
  case '-':
    return a - b;
  case '*':
    return a * b;
  case '/':
    return a / b;
  default:
    return a - (floor(a / b) * b);
  }
}

static int calculate(lua_State *L, char operation) {
  if (!has_int64(L)) {
    double number = rounded(operation, check_double(L, 1), check_double(L, 2));
    occ_value_push64(L, BSON_TYPE_DOUBLE, occ_double_bits(number));
    return 1;
  }
  int64_t result;
  if (!exact(operation, check_integer(L, 1), check_integer(L, 2), &result)) {
    return luaL_error(L, "the result of %c is not an exact 64-bit integer", operation);
  }
  occ_value_push64(L, BSON_TYPE_INT64, (uint64_t)result);
  return 1;
}

static int add(lua_State *L) {
  return calculate(L, '+');
}

static int subtract(lua_State *L) {
  return calculate(L, '-');
}

static int multiply(lua_State *L) {
  return calculate(L, '*');
}

static int divide(lua_State *L) {
  return calculate(L, '/');
}

static int modulo(lua_State *L) {
  return calculate(L, '%');
}

static int negate(lua_State *L) {
  lua_settop(L, 1);
  lua_pushinteger(L, -1);
  return multiply(L);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Positive also for a NaN, which is neither less nor equal. */
static int compare(lua_State *L) {
  uint8_t type = type_at(L, 1) == type_at(L, 2) ? type_at(L, 1) : BSON_TYPE_EOD;
  if (type == BSON_TYPE_OID) {
    return memcmp(bytes_at(L, 1), bytes_at(L, 2), sizeof(bson_oid_t));
  }
  if (type == BSON_TYPE_TIMESTAMP || type == BSON_TYPE_DATE_TIME) {
    uint64_t a = occ_load64(bytes_at(L, 1));
    uint64_t b = occ_load64(bytes_at(L, 2));
    return type == BSON_TYPE_TIMESTAMP ? ORDER(a, b) : ORDER((int64_t)a, (int64_t)b);
  }
  if (has_int64(L)) {
    int64_t a = check_integer(L, 1);
    int64_t b = check_integer(L, 2);
    return ORDER(a, b);
  }
  double a = check_double(L, 1);
  double b = check_double(L, 2);
  return isunordered(a, b) ? 1 : ORDER(a, b);
}

static int less(lua_State *L) {
  lua_pushboolean(L, compare(L) < 0);
  return 1;
}

static int less_or_equal(lua_State *L) {
  lua_pushboolean(L, compare(L) <= 0);
  return 1;
}

void occ_open_arithmetic(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__add", add},    {"__sub", subtract},     {"__mul", multiply},
      {"__div", divide}, {"__mod", modulo},       {"__unm", negate},
      {"__lt", less},    {"__le", less_or_equal}, {NULL, NULL},
  };
  luaL_setfuncs(L, metamethods, 0);
}
