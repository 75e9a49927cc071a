/* The constructors of values. Bad data gives nil and a message; misuse raises. */
#include "bson/keys.h"
#include "bson/parse.h"
#include "bson/uuid.h"
#include "codec/base/number.h"
#include "lua/values.h"

#include <math.h>
#include <time.h>

static const char *check_text(lua_State *L, int index, size_t *length) {
  luaL_checktype(L, index, LUA_TSTRING);
  return lua_tolstring(L, index, length);
}

/* Only a call with no argument makes a new id, so a missing parameter cannot pass for one. */
static bool wants_new(lua_State *L) {
  return lua_gettop(L) == 0;
}

static int object_id(lua_State *L) {
  bson_oid_t id;
  if (wants_new(L)) {
    bson_oid_init(&id, NULL); /* The default context notices a fork. */
  } else {
    size_t length;
    const char *text = check_text(L, 1, &length);
    if (!occ_parse_object_id(text, length, id.bytes)) {
      return occ_invalid(L, "an object id must be 24 hexadecimal digits");
    }
  }
  memcpy(occ_value_push(L, BSON_TYPE_OID, sizeof id.bytes), id.bytes, sizeof id.bytes);
  return 1;
}

static void push_binary(lua_State *L, const void *data, size_t length, uint8_t subtype) {
  size_t header = occ_binary_header(subtype);
  uint8_t *bytes = occ_value_push(L, BSON_TYPE_BINARY, header + length);
  occ_frame_binary(bytes, length, subtype);
  memcpy(bytes + header, data, length);
}

static bool in_range(lua_State *L, int index, int64_t highest, int64_t *integer) {
  luaL_checktype(L, index, LUA_TNUMBER);
  return occ_to_integer(L, index, integer) && *integer >= 0 && *integer <= highest;
}

static int binary(lua_State *L) {
  size_t length;
  const char *data = check_text(L, 1, &length);
  int64_t subtype = BSON_SUBTYPE_BINARY;
  if (!lua_isnoneornil(L, 2) && !in_range(L, 2, UINT8_MAX, &subtype)) {
    return occ_invalid(L, "a binary subtype must be an integer from 0 to 255");
  }
  if (length > OCC_MAX_SIZE) {
    return occ_invalid(L, "a binary value cannot be larger than 16 MiB");
  }
  push_binary(L, data, length, (uint8_t)subtype);
  return 1;
}

static int uuid(lua_State *L) {
  uint8_t bytes[OCC_UUID_SIZE] = {0};
  if (wants_new(L)) {
    occ_random_uuid(bytes);
  } else {
    size_t length;
    const char *text = check_text(L, 1, &length);
    if (!occ_parse_uuid(text, length, bytes)) {
      return occ_invalid(L, "a UUID must be 32 hexadecimal digits, alone or grouped 8-4-4-4-12");
    }
  }
  push_binary(L, bytes, sizeof bytes, BSON_SUBTYPE_UUID);
  return 1;
}

/* The first argument, as a number or an int64 value. */
static bool check_int64(lua_State *L, int64_t *integer) {
  const occ_value *value = occ_value_test(L, 1);
  if (value != NULL && value->type == BSON_TYPE_INT64) {
    *integer = (int64_t)occ_load64(value->bytes);
    return true;
  }
  luaL_checktype(L, 1, LUA_TNUMBER);
  return occ_to_integer(L, 1, integer);
}

static int int64(lua_State *L) {
  int64_t integer;
  size_t length;
  const char *text = lua_type(L, 1) == LUA_TSTRING ? lua_tolstring(L, 1, &length) : NULL;
  if (!(text ? occ_parse_integer(text, length, &integer) : check_int64(L, &integer))) {
    return occ_invalid(L, "an int64 must be an exact integer, or its digits as a string, from "
                          "-9223372036854775808 to 9223372036854775807");
  }
  occ_value_push64(L, BSON_TYPE_INT64, (uint64_t)integer);
  return 1;
}

static int date_ms(lua_State *L) {
  int64_t ms;
  if (wants_new(L)) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    ms = ((int64_t)now.tv_sec * 1000) + (now.tv_nsec / 1000000);
  } else if (!check_int64(L, &ms)) {
    /* Seconds times 1000, as from ngx.now(), are seldom whole. */
    if (!occ_is_whole(round(lua_tonumber(L, 1)), &ms) || !occ_fits_lua(ms)) {
      return occ_invalid(L, "a date must be a number of milliseconds that fits 64 bits exactly");
    }
  }
  occ_value_push64(L, BSON_TYPE_DATE_TIME, (uint64_t)ms);
  return 1;
}

static int date(lua_State *L) {
  size_t length;
  const char *text = check_text(L, 1, &length);
  int64_t ms;
  if (!occ_parse_date(text, length, &ms)) {
    return occ_invalid(L, lua_pushfstring(L, "a date must be %s", occ_date_advice(text, length)));
  }
  occ_value_push64(L, BSON_TYPE_DATE_TIME, (uint64_t)ms);
  return 1;
}

static int double_(lua_State *L) {
  luaL_checktype(L, 1, LUA_TNUMBER);
  occ_value_push64(L, BSON_TYPE_DOUBLE, occ_double_bits(lua_tonumber(L, 1)));
  return 1;
}

static int decimal(lua_State *L) {
  size_t length;
  const char *text = check_text(L, 1, &length);
  if (!occ_parse_decimal(text, length,
                         occ_value_push(L, BSON_TYPE_DECIMAL128, sizeof(bson_decimal128_t)))) {
    return occ_invalid(L, "a decimal must be a number such as \"19.99\", of at most 34 digits");
  }
  return 1;
}

static int timestamp(lua_State *L) {
  int64_t seconds;
  int64_t increment;
  if (!in_range(L, 1, UINT32_MAX, &seconds) || !in_range(L, 2, UINT32_MAX, &increment)) {
    return occ_invalid(L, "the parts of a timestamp must be integers from 0 to 4294967295");
  }
  occ_value_push64(L, BSON_TYPE_TIMESTAMP, (uint64_t)seconds << 32 | (uint64_t)increment);
  return 1;
}

static int regex(lua_State *L) {
  static const char known[] = "ilmsux"; /* BSON wants them in this order. */
  size_t length;
  size_t given_length = 0;
  const char *pattern = check_text(L, 1, &length);
  const char *given = lua_isnoneornil(L, 2) ? "" : check_text(L, 2, &given_length);
  if (length > OCC_MAX_SIZE || strlen(pattern) != length || !occ_is_utf8(pattern, length)) {
    return occ_invalid(L, "a regex pattern must be UTF-8 text with no zero byte, within 16 MiB");
  }
  if (strspn(given, known) != given_length) {
    return occ_invalid(L, "regex flags must be among i, l, m, s, u and x");
  }
  char flags[sizeof known] = "";
  size_t count = 0;
  for (const char *flag = known; *flag != '\0'; flag++) {
    if (strchr(given, *flag) != NULL) {
      flags[count++] = *flag;
    }
  }
  uint8_t *bytes = occ_value_push(L, BSON_TYPE_REGEX, length + count + 2);
  memcpy(bytes, pattern, length + 1);
  memcpy(bytes + length + 1, flags, count + 1);
  return 1;
}

void occ_open_constructors(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"object_id", object_id}, {"binary", binary},  {"uuid", uuid},       {"int64", int64},
      {"date_ms", date_ms},     {"double", double_}, {"decimal", decimal}, {"regex", regex},
      {"timestamp", timestamp}, {"date", date},      {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
