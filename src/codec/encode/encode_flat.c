/* A short cut for the commonest table of a large document: an item that holds no table, and still
 * has exactly the keys and the number types that it was read with. It gives the bytes of the long
 * way. */
#include "codec/base/value.h"
#include "codec/encode/encoder.h"
#include "codec/encode/scalar.h"

typedef struct {
  uint8_t *at;
  size_t room; /* For strings and values. The keys and the numbers have theirs set aside. */
} cursor;

static inline uint8_t *take(cursor *c, size_t size) {
  if (size > c->room) {
    return NULL;
  }
  c->room -= size;
  c->at += size;
  return c->at - size;
}

/* Gives EOD for a value that must go the long way. */
static inline uint8_t write_value(lua_State *L, int index, const occ_field *hint, cursor *c) {
  int type = lua_type(L, index);
  if (type == LUA_TNUMBER) {
    uint8_t stored = occ_store_number(L, index, hint, c->at);
    c->at += occ_number_size(stored);
    return stored;
  }
  if (type == LUA_TSTRING) {
    size_t length;
    const char *text = lua_tolstring(L, index, &length);
    uint8_t *to = occ_is_fit_text(text, length) ? take(c, length + 5) : NULL;
    return to ? occ_store_string(to, text, length) : BSON_TYPE_EOD;
  }
  if (type == LUA_TBOOLEAN) {
    *c->at++ = (uint8_t)lua_toboolean(L, index);
    return BSON_TYPE_BOOL;
  }
  if (type == LUA_TLIGHTUSERDATA) {
    return lua_touserdata(L, index) == NULL ? BSON_TYPE_NULL : BSON_TYPE_EOD;
  }
  const occ_value *value = occ_value_test(L, index);
  uint8_t *to = value ? take(c, value->size) : NULL;
  if (to == NULL) {
    return BSON_TYPE_EOD;
  }
  memcpy(to, value->bytes, value->size);
  return value->type;
}

/* Like tables list their members in one order, so the search starts where the last one ended. */
static inline int find_value(const occ_table *table, const occ_field *hint, uint8_t *guess) {
  for (size_t tries = 0; tries <= table->count; tries++) {
    const occ_member *member = &table->members[*guess];
    if (*guess < table->count && member->length == hint->key_length &&
        occ_same_short(member->name, hint->key, hint->key_length)) {
      return member->value;
    }
    *guess = *guess + 1U < table->count ? *guess + 1 : 0;
  }
  return 0;
}

bool occ_write_flat(occ_encoder *e, const occ_table *table, occ_shape shape) {
  occ_buffer *output = &e->codec->output;
  size_t limit = output->capacity < e->max_size ? output->capacity : e->max_size;
  size_t set_aside = OCC_EMPTY_SIZE + (size_t)(shape.end - shape.at) + (8 * table->count);
  if (table->members == NULL || output->length + set_aside >= limit) {
    return false;
  }
  uint8_t *start = output->data + output->length;
  cursor c = {start + 4, limit - output->length - set_aside - 1};
  occ_hint hint;
  for (size_t i = 0; i < table->count; i++) {
    if (!occ_shape_next(&shape, &hint) || hint.flag != OCC_HINT_TYPE) {
      return false;
    }
    uint8_t *head = c.at;
    occ_copy_short(head + 1, hint.field.key, hint.field.key_length + 1);
    c.at += hint.field.key_length + 2;
    int value = find_value(table, &hint.field, &e->member_order[i]);
    uint8_t type = value ? write_value(e->L, value, &hint.field, &c) : BSON_TYPE_EOD;
    *head = type;
    if (type == BSON_TYPE_EOD ||
        occ_written_hint_type(head, hint.field.key_length, c.at) != hint.field.type) {
      return false;
    }
  }
  if (shape.at != shape.end) {
    return false;
  }
  *c.at++ = 0;
  occ_store32(start, (uint32_t)(c.at - start));
  output->length += (size_t)(c.at - start);
  return true;
}
