#include "codec/json/plain.h"

#include "bson/text.h"
#include "codec/base/number.h"
#include "codec/base/origin.h"

#include <math.h>

occ_type occ_text_type_of(const occ_field *value) {
  switch (value->type) {
  case BSON_TYPE_BINARY:
    return (occ_type){value->type, value->value[4], occ_is_uuid(value)};
  case BSON_TYPE_UTF8:
  case BSON_TYPE_OID:
  case BSON_TYPE_DATE_TIME:
  case BSON_TYPE_DECIMAL128:
    return (occ_type){.bson = value->type};
  default:
    return (occ_type){.bson = BSON_TYPE_EOD};
  }
}

static void push_base64(occ_codec *codec, const uint8_t *bytes, size_t size) {
  occ_buffer *text = &codec->scratch;
  text->length = 0;
  for (size_t at = 0; at < size; at += 3) {
    size_t count = size - at < 3 ? size - at : 3;
    uint32_t group = 0;
    for (size_t i = 0; i < 3; i++) {
      group = (group << 8) | (i < count ? bytes[at + i] : 0U);
    }
    for (size_t i = 0; i < 4; i++) {
      occ_buffer_add_byte(text,
                          i <= count ? OCC_BASE64_DIGITS[(group >> (18 - (6 * i))) & 63] : '=');
    }
  }
  occ_buffer_push(text);
}

bool occ_plain_push_text(occ_codec *codec, const occ_field *value) {
  char text[OCC_TEXT_SIZE];
  uint8_t type = value->type;
  if (type == BSON_TYPE_UTF8 || type == BSON_TYPE_CODE || type == BSON_TYPE_SYMBOL) {
    lua_pushlstring(codec->L, (const char *)value->value + 4, value->size - 5);
  } else if (!occ_is_number(type) && occ_format_value(value, text)) {
    lua_pushstring(codec->L, text);
  } else if (type == BSON_TYPE_BINARY) {
    size_t header = occ_binary_header(value->value[4]);
    push_base64(codec, value->value + header, value->size - header);
  } else {
    return false;
  }
  return true;
}

const char *occ_plain_parse(occ_codec *codec, occ_type type, const char *text, size_t length) {
  size_t start = codec->output.length;
  occ_converted to = {.bytes = occ_buffer_extend(&codec->output, length + OCC_CONVERSION_GROWTH)};
  const char *problem = occ_convert_text(text, length, type, &to);
  codec->output.length = start + (problem ? 0 : to.size);
  return problem;
}

static bool push_container(occ_codec *codec, const occ_field *container, int array_metatable) {
  lua_State *L = codec->L;
  bool is_array = container->type == BSON_TYPE_ARRAY;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_newtable(L);
  int table = lua_gettop(L);
  if (!occ_shape_push(codec, container, occ_untyped_kind(container), NULL, &(occ_outline){0})) {
    return false;
  }
  occ_origin_set(codec, table);
  if (is_array && container->size == OCC_EMPTY_SIZE) {
    lua_pushvalue(L, array_metatable);
    lua_setmetatable(L, table);
  }
  occ_reader reader = occ_open(container);
  occ_field field;
  for (int index = 1; occ_read(&reader, &field); index++) {
    is_array ? lua_pushinteger(L, index) : (void)lua_pushstring(L, field.key);
    lua_pushvalue(L, -1);
    lua_rawget(L, table);
    bool is_repeat = !lua_isnil(L, -1);
    lua_pop(L, 1 + is_repeat);
    if (!is_repeat) {
      if (!occ_plain_push(codec, &field, array_metatable)) {
        return false;
      }
      lua_rawset(L, table);
    }
  }
  return true;
}

/* Where no Lua number holds it, its digits are a string, since rounding would change an id. */
static void push_int64(lua_State *L, const occ_field *value) {
  int64_t integer = (int64_t)occ_load64(value->value);
  char text[OCC_TEXT_SIZE];
  if (occ_fits_lua(integer)) {
    occ_push_integer(L, integer);
  } else {
    occ_format_value(value, text);
    lua_pushstring(L, text);
  }
}

static void push_timestamp(lua_State *L, const occ_field *value) {
  lua_createtable(L, 0, 2);
  occ_push_integer(L, occ_load32(value->value + 4));
  lua_setfield(L, -2, "t");
  occ_push_integer(L, occ_load32(value->value));
  lua_setfield(L, -2, "i");
}

bool occ_plain_push(occ_codec *codec, const occ_field *value, int array_metatable) {
  lua_State *L = codec->L;
  switch (value->type) {
  case BSON_TYPE_DOCUMENT:
  case BSON_TYPE_ARRAY:
    return push_container(codec, value, array_metatable);
  case BSON_TYPE_INT32:
    occ_push_integer(L, (int32_t)occ_load32(value->value));
    return true;
  case BSON_TYPE_INT64:
    push_int64(L, value);
    return true;
  case BSON_TYPE_DOUBLE:
    lua_pushnumber(L, occ_load_double(value->value));
    return isfinite(occ_load_double(value->value));
  case BSON_TYPE_BOOL:
    lua_pushboolean(L, value->value[0]);
    return true;
  case BSON_TYPE_NULL:
  case BSON_TYPE_UNDEFINED:
    lua_pushlightuserdata(L, NULL);
    return true;
  case BSON_TYPE_TIMESTAMP:
    push_timestamp(L, value);
    return true;
  default:
    return occ_plain_push_text(codec, value);
  }
}
