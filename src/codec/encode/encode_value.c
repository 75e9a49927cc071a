/* Writes one value. A table holds values, so this file and encode_table.c call each other. */
#include "bson/text.h"
#include "codec/base/value.h"
#include "codec/encode/encoder.h"
#include "codec/encode/scalar.h"

enum { LUAJIT_CDATA = 10 };

static bool has_room(const occ_encoder *e, size_t size) {
  return e->codec->output.length + size <= e->max_size;
}

static bool is_stored_text(const occ_field *hint, const char *text, size_t length) {
  return hint && hint->type == BSON_TYPE_UTF8 && hint->value && hint->size == length + 5 &&
         memcmp(hint->value + 4, text, length) == 0;
}

static bool refuse_text(const occ_encoder *e, const occ_place *place, const char *text,
                        size_t length) {
  const char *advice = occ_skynet_advice(text, length);
  return advice ? occ_refuse(e, place, "is Skynet's %s", advice)
                : occ_refuse(e, place, "is not UTF-8 text; wrap bytes in occ.binary");
}

static bool is_parsed(const occ_encoder *e, const occ_place *place, int string) {
  return place->parent != NULL && occ_is_parsed(e->codec, place->parent->table, string);
}

static bool write_string(occ_encoder *e, const occ_place *place, int index, uint8_t *type) {
  size_t length;
  const char *text = lua_tolstring(e->L, index, &length);
  bool is_unchanged = is_stored_text(place->stored, text, length);
  if (place->parent != NULL && place->parent->is_parsed && !is_unchanged &&
      is_parsed(e, place, index)) {
    bool is_valid = occ_write_parsed_string(e, place, index, type);
    if (!is_valid || *type != BSON_TYPE_EOD) {
      return is_valid;
    }
  }
  if (!has_room(e, length)) {
    return occ_refuse_size(e, place);
  }
  if (!is_unchanged && !occ_is_fit_text(text, length) &&
      !is_stored_text(place->hint, text, length) && !is_parsed(e, place, index)) {
    return refuse_text(e, place, text, length);
  }
  *type = occ_store_string(occ_buffer_extend(&e->codec->output, length + 5), text, length);
  return true;
}

static bool write_userdata(occ_encoder *e, occ_place *place, int index, uint8_t *type) {
  const occ_value *value = occ_value_test(e->L, index);
  if (value != NULL) {
    *type = value->type;
    occ_buffer_add(&e->codec->output, value->bytes, value->size);
    return true;
  }
  if (occ_is_proxy(e->L, index)) {
    return occ_write_table(e, place, index, type);
  }
  return occ_refuse(e, place, "is a userdata of another library; convert it to an occ value");
}

static bool write_light_userdata(occ_encoder *e, occ_place *place, int index, uint8_t *type) {
  if (lua_touserdata(e->L, index) == NULL) {
    *type = BSON_TYPE_NULL;
    return true;
  }
  if (!occ_is_cjson_empty_array(e->L, index)) {
    return occ_refuse(e, place, "is a light userdata, which cannot be stored; remove it");
  }
  *type = BSON_TYPE_ARRAY;
  occ_buffer_add(&e->codec->output, (const uint8_t[OCC_EMPTY_SIZE]){OCC_EMPTY_SIZE},
                 OCC_EMPTY_SIZE);
  return true;
}

static bool write_value(occ_encoder *e, occ_place *place, int index, uint8_t *type) {
  lua_State *L = e->L;
  switch (lua_type(L, index)) {
  case LUA_TNUMBER:
    *type = occ_store_number(L, index, place->hint, occ_buffer_extend(&e->codec->output, 8));
    e->codec->output.length -= 8 - occ_number_size(*type);
    return true;
  case LUA_TSTRING:
    return write_string(e, place, index, type);
  case LUA_TBOOLEAN:
    *type = BSON_TYPE_BOOL;
    occ_buffer_add_byte(&e->codec->output, (uint8_t)lua_toboolean(L, index));
    return true;
  case LUA_TTABLE:
    return occ_write_table(e, place, index, type);
  case LUA_TUSERDATA:
    return write_userdata(e, place, index, type);
  case LUA_TLIGHTUSERDATA:
    return write_light_userdata(e, place, index, type);
  case LUAJIT_CDATA:
    return occ_refuse(e, place, "is a cdata; wrap a 64-bit integer in occ.int64");
  default:
    return occ_refuse(e, place, "is a %s, which cannot be stored; remove it",
                      luaL_typename(L, index));
  }
}

bool occ_write_bare_field(occ_encoder *e, occ_place *place, int value) {
  occ_buffer *output = &e->codec->output;
  size_t start = output->length;
  occ_copy_short(occ_buffer_extend(output, place->key_length + 2) + 1, place->key,
                 place->key_length + 1);
  uint8_t type = BSON_TYPE_EOD;
  if (!write_value(e, place, value, &type)) {
    return false;
  }
  output->data[start] = type;
  if (place->hint && occ_takes_type(type, place->hint->type) && e->baseline && !e->is_trial) {
    occ_displacement own = {(uint32_t)(start + place->key_length + 2), place->hint->type};
    occ_buffer_add(&e->displaced, &own, sizeof own);
  }
  return has_room(e, 1) || occ_refuse_size(e, place); /* The root's final zero is still to come. */
}
