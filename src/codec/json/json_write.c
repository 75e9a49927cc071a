/* Plain JSON. libbson writes only Extended JSON, and writes 0.1 with twenty digits. */
#include "bson/text.h"
#include "codec/json/json.h"
#include "codec/json/plain.h"

#include <math.h>

#define UNFIT                                                                                      \
  " is NaN, infinite, or of a type that plain JSON lacks; convert it, or use Extended JSON"

static void add_text(occ_buffer *json, const char *text) {
  occ_buffer_add(json, text, strlen(text));
}

static void add_string(occ_buffer *json, const void *text, size_t length) {
  occ_buffer_add_byte(json, '"');
  for (const uint8_t *at = text; length > 0; at++, length--) {
    if (*at >= ' ' && *at != '"' && *at != '\\') {
      occ_buffer_add_byte(json, *at);
    } else if (*at >= ' ' || *at == '\n') {
      occ_buffer_add(json, (uint8_t[]){'\\', *at == '\n' ? 'n' : *at}, 2);
    } else {
      char escape[8];
      bson_snprintf(escape, sizeof escape, "\\u%04x", *at);
      add_text(json, escape);
    }
  }
  occ_buffer_add_byte(json, '"');
}

/* False for a value that plain JSON cannot hold. */
static bool add_scalar(occ_codec *codec, const occ_field *field) {
  occ_buffer *json = &codec->output;
  char text[OCC_TEXT_SIZE];
  if (field->type == BSON_TYPE_DOUBLE && !isfinite(occ_load_double(field->value))) {
    return false;
  }
  if (occ_format_value(field, text)) {
    const char *quote = occ_is_number(field->type) ? "" : "\"";
    add_text(json, quote);
    add_text(json, text);
    add_text(json, quote);
    return true;
  }
  switch (field->type) {
  case BSON_TYPE_UTF8:
  case BSON_TYPE_CODE:
  case BSON_TYPE_SYMBOL:
    add_string(json, field->value + 4, field->size - 5);
    return true;
  case BSON_TYPE_BOOL:
    add_text(json, field->value[0] ? "true" : "false");
    return true;
  case BSON_TYPE_NULL:
  case BSON_TYPE_UNDEFINED:
    add_text(json, "null");
    return true;
  case BSON_TYPE_TIMESTAMP:
    bson_snprintf(text, sizeof text, "{\"t\":%u,\"i\":%u}", (unsigned)occ_load32(field->value + 4),
                  (unsigned)occ_load32(field->value));
    add_text(json, text);
    return true;
  case BSON_TYPE_BINARY:
    occ_plain_push_text(codec, field);
    add_string(json, lua_tostring(codec->L, -1), lua_rawlen(codec->L, -1));
    lua_pop(codec->L, 1);
    return true;
  default:
    return false;
  }
}

/* On failure, pushes the path of the field. */
static bool add_container(occ_codec *codec, const occ_field *container) {
  occ_buffer *json = &codec->output;
  bool is_array = container->type == BSON_TYPE_ARRAY;
  occ_buffer_add_byte(json, is_array ? '[' : '{');
  occ_reader reader = occ_open(container);
  occ_field field;
  for (int index = 1; occ_read(&reader, &field); index++) {
    add_text(json, index > 1 ? "," : "");
    if (!is_array) {
      add_string(json, field.key, field.key_length);
      occ_buffer_add_byte(json, ':');
    }
    bool is_container = occ_is_container(field.type);
    if (!(is_container ? add_container(codec, &field) : add_scalar(codec, &field))) {
      const char *below = is_container ? lua_tostring(codec->L, -1) : "";
      is_array ? lua_pushfstring(codec->L, "[%d]%s", index, below)
               : lua_pushfstring(codec->L, ".%s%s", field.key, below);
      if (is_container) {
        lua_remove(codec->L, -2);
      }
      return false;
    }
  }
  occ_buffer_add_byte(json, is_array ? ']' : '}');
  return true;
}

const char *occ_json_write_plain(occ_codec *codec, const occ_field *value) {
  codec->output.length = 0;
  if (!occ_is_container(value->type)) {
    return add_scalar(codec, value) ? NULL : "the value" UNFIT;
  }
  if (add_container(codec, value)) {
    return NULL;
  }
  const char *path = lua_tostring(codec->L, -1);
  return lua_pushfstring(codec->L, "field \"%s\"" UNFIT, path + (path[0] == '.'));
}
