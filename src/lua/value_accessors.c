/* What a value shows: its fields, its text, and equality. */
#include "bson/text.h"
#include "codec/base/number.h"
#include "lua/values.h"

static occ_field check_value(lua_State *L, int index) {
  const occ_value *value = luaL_checkudata(L, index, OCC_VALUE_TYPE);
  return (occ_field){value->type, "", 0, value->bytes, value->size};
}

static void push_bytes(lua_State *L, const occ_field *value) {
  size_t header = value->type == BSON_TYPE_BINARY ? occ_binary_header(value->value[4]) : 0;
  lua_pushlstring(L, (const char *)value->value + header, value->size - header);
}

static void push_subtype(lua_State *L, const occ_field *value) {
  lua_pushinteger(L, value->value[4]);
}

static void push_creation_time(lua_State *L, const occ_field *value) {
  occ_push_integer(L, BSON_UINT32_SWAP_LE_BE(occ_load32(value->value)));
}

static void push_int64(lua_State *L, const occ_field *value) {
  occ_push_int64(L, (int64_t)occ_load64(value->value));
}

/* Nil rather than a rounded number. */
static void push_exact_number(lua_State *L, const occ_field *value) {
  if (occ_fits_lua((int64_t)occ_load64(value->value))) {
    push_int64(L, value);
  } else {
    lua_pushnil(L);
  }
}

static void push_double(lua_State *L, const occ_field *value) {
  lua_pushnumber(L, occ_load_double(value->value));
}

static void push_seconds(lua_State *L, const occ_field *value) {
  occ_push_integer(L, occ_load32(value->value + 4));
}

static void push_increment(lua_State *L, const occ_field *value) {
  occ_push_integer(L, occ_load32(value->value));
}

static void push_pattern(lua_State *L, const occ_field *value) {
  lua_pushstring(L, (const char *)value->value);
}

static const char *regex_flags(const occ_field *value) {
  const char *pattern = (const char *)value->value;
  return pattern + strlen(pattern) + 1;
}

static void push_flags(lua_State *L, const occ_field *value) {
  lua_pushstring(L, regex_flags(value));
}

static void push_text(lua_State *L, const occ_field *value) {
  char text[OCC_TEXT_SIZE];
  if (occ_format_value(value, text)) {
    lua_pushstring(L, text);
  } else if (value->type == BSON_TYPE_BINARY) {
    push_bytes(L, value);
    lua_pushfstring(L, "binary(%d bytes, subtype %d)", (int)lua_rawlen(L, -1), value->value[4]);
  } else if (value->type == BSON_TYPE_REGEX) {
    lua_pushfstring(L, "/%s/%s", (const char *)value->value, regex_flags(value));
  } else if (value->type == BSON_TYPE_TIMESTAMP) {
    bson_snprintf(text, sizeof text, "timestamp(%u, %u)", (unsigned)occ_load32(value->value + 4),
                  (unsigned)occ_load32(value->value));
    lua_pushstring(L, text);
  } else if (value->type == BSON_TYPE_CODE || value->type == BSON_TYPE_SYMBOL) {
    lua_pushlstring(L, (const char *)value->value + 4, value->size - 5);
  } else {
    lua_pushstring(L, occ_type_name(value));
  }
}

static const struct {
  uint8_t type;
  const char *name;
  void (*push)(lua_State *L, const occ_field *value);
} accessors[] = {
    {BSON_TYPE_OID, "hex", push_text},
    {BSON_TYPE_OID, "bytes", push_bytes},
    {BSON_TYPE_OID, "time", push_creation_time},
    {BSON_TYPE_DATE_TIME, "ms", push_int64},
    {BSON_TYPE_BINARY, "bytes", push_bytes},
    {BSON_TYPE_BINARY, "subtype", push_subtype},
    {BSON_TYPE_INT64, "value", push_exact_number},
    {BSON_TYPE_DOUBLE, "value", push_double},
    {BSON_TYPE_DECIMAL128, "text", push_text},
    {BSON_TYPE_TIMESTAMP, "t", push_seconds},
    {BSON_TYPE_TIMESTAMP, "i", push_increment},
    {BSON_TYPE_REGEX, "pattern", push_pattern},
    {BSON_TYPE_REGEX, "flags", push_flags},
};

static int get(lua_State *L) {
  occ_field value = check_value(L, 1);
  const char *name = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
  if (strcmp(name, "type") == 0) {
    lua_pushstring(L, occ_type_name(&value));
    return 1;
  }
  for (size_t i = 0; i < sizeof accessors / sizeof *accessors; i++) {
    if (accessors[i].type == value.type && strcmp(accessors[i].name, name) == 0) {
      accessors[i].push(L, &value);
      return 1;
    }
  }
  return 0;
}

static int to_string(lua_State *L) {
  occ_field value = check_value(L, 1);
  push_text(L, &value);
  return 1;
}

static int concatenate(lua_State *L) {
  for (int i = 1; i <= 2; i++) {
    if (occ_value_test(L, i) != NULL) {
      occ_field value = check_value(L, i);
      push_text(L, &value);
      lua_replace(L, i);
    }
  }
  lua_settop(L, 2);
  lua_concat(L, 2);
  return 1;
}

static int equals(lua_State *L) {
  const occ_value *a = occ_value_test(L, 1);
  const occ_value *b = occ_value_test(L, 2);
  lua_pushboolean(L, a && b && a->type == b->type && a->size == b->size &&
                         memcmp(a->bytes, b->bytes, a->size) == 0);
  return 1;
}

void occ_open_accessors(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__index", get}, {"__tostring", to_string}, {"__concat", concatenate}, {"__eq", equals},
      {NULL, NULL},
  };
  luaL_setfuncs(L, metamethods, 0);
}
