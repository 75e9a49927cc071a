/* After a table is encoded for a save: a string or number that has taken the place of a typed value
 * gets that type. A table's origin knows its own types wherever it has moved; for the rest the
 * output is compared with the stored document. */
#include "bson/displaced.h"
#include "codec/encode/encoder.h"
#include "codec/json/plain.h"

#include <math.h>

typedef struct {
  occ_encoder *e;
  const uint8_t *start; /* Of a copy of the output, which is being written again. */
  const occ_displacement *next, *end;
} rewriting;

/* A number stands for its fewest digits, so 19.9 is not 19.899999999999998. */
static const char *text_of(const occ_field *value, char digits[OCC_TEXT_SIZE], size_t *length) {
  if (value->type == BSON_TYPE_UTF8) {
    *length = value->size - 5;
    return (const char *)value->value + 4;
  }
  if (value->type != BSON_TYPE_DOUBLE || isfinite(occ_load_double(value->value))) {
    occ_format_value(value, digits);
  }
  *length = strlen(digits);
  /* Not every Lua tells 6.0 from 6. */
  *length -= *length > 2 && strcmp(digits + *length - 2, ".0") == 0 ? 2 : 0;
  digits[*length] = '\0';
  return digits;
}

static bool convert(rewriting *r, const occ_place *place, const occ_field *value) {
  uint8_t type = r->next++->type;
  occ_text_type wanted = {type, BSON_SUBTYPE_UUID, type == BSON_TYPE_BINARY};
  char digits[OCC_TEXT_SIZE] = "";
  size_t length;
  const char *text = text_of(value, digits, &length);
  const char *problem = occ_plain_parse(r->e->codec, wanted, text, length);
  return problem == NULL || occ_refuse(r->e, place, OCC_REPLACES_TYPED, problem);
}

static bool rewrite(rewriting *r, const occ_place *place, const occ_field *container) {
  occ_buffer *output = &r->e->codec->output;
  size_t start = output->length;
  occ_buffer_extend(output, 4);
  occ_field field;
  int index = 0;
  for (occ_reader reader = occ_open(container); occ_read(&reader, &field);) {
    index += container->type == BSON_TYPE_ARRAY;
    occ_place member = {.parent = place,
                        .key = field.key,
                        .key_length = field.key_length,
                        .index = index,
                        .depth = place->depth + 1};
    bool is_affected = r->next < r->end && r->start + r->next->offset < field.value + field.size;
    bool converts = is_affected && !occ_is_container(field.type);
    occ_buffer_add_byte(output, converts ? r->next->type : field.type);
    occ_buffer_add(output, field.key, field.key_length + 1);
    if (!is_affected) {
      occ_buffer_add(output, field.value, field.size);
    } else if (!(converts ? convert : rewrite)(r, &member, &field)) {
      return false;
    }
  }
  occ_buffer_add_byte(output, 0);
  occ_store32(output->data + start, (uint32_t)(output->length - start));
  return true;
}

/* `found` has room for the encoder's own, and then `count` others. Returns the end of their union.
 */
static const occ_displacement *add_own(const occ_buffer *own, occ_displacement *found,
                                       size_t count) {
  const occ_displacement *other = found + (own->length / sizeof *found);
  const occ_displacement *end = other + count;
  for (size_t at = 0; at < own->length; at += sizeof *found) {
    occ_displacement next;
    memcpy(&next, own->data + at, sizeof next);
    while (other < end && other->offset < next.offset) {
      *found++ = *other++;
    }
    other += other < end && other->offset == next.offset;
    *found++ = next;
  }
  while (other < end) {
    *found++ = *other++;
  }
  return found;
}

bool occ_retype_displaced(occ_encoder *e) {
  occ_buffer *output = &e->codec->output;
  occ_field content = occ_root(output->data, output->length);
  size_t count = occ_find_displaced(e->baseline, &content, NULL);
  size_t own = e->displaced.length / sizeof(occ_displacement);
  if (own + count == 0) {
    return true;
  }
  luaL_checkstack(e->L, LUA_MINSTACK, NULL);
  occ_displacement *found = lua_newuserdata(e->L, (own + count) * sizeof *found);
  occ_find_displaced(e->baseline, &content, found + own);
  content.value = memcpy(lua_newuserdata(e->L, content.size), content.value, content.size);
  rewriting r = {e, content.value, found, add_own(&e->displaced, found, count)};
  const occ_place root = {.key = "", .depth = 1};
  output->length = 0;
  e->codec->has_retyped = true;
  return rewrite(&r, &root, &content) &&
         (output->length <= e->max_size || occ_refuse_size(e, &root));
}
