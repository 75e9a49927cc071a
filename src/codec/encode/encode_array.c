/* The elements of an array, each with the hint of the stored element that it came from. */
#include "bson/align.h"
#include "bson/keys.h"
#include "bson/text.h"
#include "codec/base/number.h"
#include "codec/base/value.h"
#include "codec/encode/encoder.h"

#include <math.h>

enum { OTHER, INTEGER, FLOAT, BAD_TEXT };

typedef struct {
  const occ_hint *hints; /* Of the stored elements. */
  const occ_item *items; /* Of the table's elements. */
} pairing;

static occ_item integer_item(int64_t integer) {
  return (occ_item){.kind = INTEGER, .bits = (uint64_t)integer};
}

static occ_item float_item(double number) {
  return (occ_item){.kind = FLOAT, .bits = occ_double_bits(isnan(number) ? NAN : number)};
}

static occ_item stored_integer_item(int64_t integer) {
  bool reads_as_float = !OCC_LUA_HAS_INTEGERS && occ_fits_lua(integer);
  return reads_as_float ? float_item((double)integer) : integer_item(integer);
}

static occ_item bad_text_item(const void *text, size_t length) {
  return (occ_item){.kind = BAD_TEXT, .bits = occ_hash(text, length)};
}

static occ_item stored_item(const occ_field *hint) {
  switch (hint->value ? hint->type : BSON_TYPE_EOD) {
  case BSON_TYPE_INT32:
    return stored_integer_item((int32_t)occ_load32(hint->value));
  case BSON_TYPE_INT64:
    return stored_integer_item((int64_t)occ_load64(hint->value));
  case BSON_TYPE_DOUBLE:
    return float_item(occ_load_double(hint->value));
  case BSON_TYPE_UTF8:
    return bad_text_item(hint->value + 4, hint->size - 5);
  default:
    return (occ_item){.kind = OTHER};
  }
}

/* Of the value on top of the stack. */
static occ_item lua_item(lua_State *L) {
  if (lua_type(L, -1) == LUA_TNUMBER) {
    return occ_is_lua_integer(L, -1) ? integer_item(lua_tointeger(L, -1))
                                     : float_item(lua_tonumber(L, -1));
  }
  if (lua_type(L, -1) == LUA_TSTRING) {
    size_t length;
    const char *text = lua_tolstring(L, -1, &length);
    return occ_is_fit_text(text, length) ? (occ_item){.kind = OTHER} : bad_text_item(text, length);
  }
  const occ_value *value = occ_value_test(L, -1);
  if (value != NULL && occ_is_number(value->type)) {
    return stored_item(&(occ_field){.type = value->type, .value = value->bytes});
  }
  return (occ_item){.kind = OTHER};
}

/* Pushes the pairing's memory. */
static pairing push_pairing(lua_State *L, const occ_table *table) {
  occ_shape shape = table->shape;
  size_t count = occ_shape_count(shape);
  occ_hint *hints = lua_newuserdata(L, count * sizeof *hints);
  occ_item *before = lua_newuserdata(L, (count + table->count) * sizeof *before);
  occ_item *after = before + count;
  for (size_t i = 0; occ_shape_next(&shape, &hints[i]); i++) {
    before[i] = stored_item(&hints[i].field);
  }
  for (size_t i = 0; i < table->count; i++) {
    lua_rawgeti(L, table->contents, (int)i + 1);
    after[i] = lua_item(L);
    lua_pop(L, 1);
  }
  occ_align(before, count, after, table->count);
  return (pairing){hints, after};
}

bool occ_write_elements(occ_encoder *e, const occ_place *place, const occ_table *table) {
  if (table->count > OCC_MAX_SIZE / 8) { /* The indexes alone would not fit. */
    return occ_refuse_size(e, place);
  }
  occ_shape shape = table->shape;
  occ_hint common;
  bool has_common = shape.kind == OCC_SHAPE_ARRAY && occ_shape_next(&shape, &common);
  int64_t count;
  if (has_common && occ_is_kept(common.field.type) &&
      occ_parse_integer(common.field.key, common.field.key_length, &count)) {
    /* In an array that has grown, a string may replace nothing. */
    common.field.type = table->count <= (size_t)count ? common.field.type : BSON_TYPE_EOD;
  }
  pairing mixed = shape.kind == OCC_SHAPE_MIXED ? push_pairing(e->L, table) : (pairing){0};
  occ_reader reader = table->stored ? occ_open(table->stored) : (occ_reader){NULL, NULL};
  int slot = lua_gettop(e->L) + 1;
  char key[OCC_INTEGER_TEXT_SIZE];
  size_t length = 0;
  for (int i = 0; (size_t)i < table->count; i++) {
    if (i % 10 == 0) {
      length = occ_format_integer(i, key);
    } else {
      key[length - 1]++;
    }
    occ_field stored;
    occ_place element = {.parent = place,
                         .key = key,
                         .key_length = length,
                         .index = i + 1,
                         .hint = has_common ? &common.field : NULL,
                         .stored = table->stored && occ_read(&reader, &stored) ? &stored : NULL};
    if (mixed.items != NULL && mixed.items[i].partner != OCC_UNPAIRED) {
      element.hint = &mixed.hints[mixed.items[i].partner].field;
    }
    lua_rawgeti(e->L, table->contents, i + 1);
    if (!occ_write_field(e, &element, slot)) {
      return false;
    }
    lua_pop(e->L, 1);
  }
  return true;
}
