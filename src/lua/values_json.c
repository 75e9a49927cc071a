/* JSON in mongo_occ.core: text to tables and back. Bad data gives nil and a message. */
#include "codec/json/json.h"

#include "codec/base/origin.h"
#include "codec/decode/decode.h"
#include "codec/encode/encode.h"
#include "codec/json/plain.h"
#include "lua/values.h"

#define OWNER_TYPE "mongo_occ.libbson_memory"

/* The collector cannot see the memory's size, so it frees the memory only after an error. */
static void release(void **memory) {
  bson_free(*memory);
  *memory = NULL;
}

static int collect(lua_State *L) {
  release(luaL_checkudata(L, 1, OWNER_TYPE));
  return 0;
}

/* Holds memory from libbson across Lua calls, any of which may raise. */
static void **push_owner(lua_State *L) {
  void **memory = lua_newuserdata(L, sizeof *memory);
  *memory = NULL;
  luaL_getmetatable(L, OWNER_TYPE);
  lua_setmetatable(L, -2);
  return memory;
}

/* With the result on top of the stack, unless there is a problem. */
static int finish(occ_codec *codec, const char *problem) {
  occ_codec_end(codec);
  return problem ? occ_invalid(codec->L, problem) : 1;
}

/* Moves the output buffer's bytes to the stack, which frees the buffer for other work. */
static occ_field take_output(occ_codec *codec) {
  size_t size = codec->output.length;
  return occ_root(memcpy(lua_newuserdata(codec->L, size), codec->output.data, size), size);
}

/* libbson quotes the text, and may cut it in the middle of a character. */
static const char *describe(lua_State *L, bson_error_t *error) {
  if (strstr(error->message, "INVALID_CODEPOINT") != NULL) {
    return "the JSON is malformed: a \\u escape is half of a character, as when text is cut in the "
           "middle of an emoji";
  }
  for (char *at = error->message; *at != '\0'; at++) {
    if ((unsigned char)*at < ' ' || (unsigned char)*at > '~') {
      *at = '?';
    }
  }
  return lua_pushfstring(L, "the JSON is malformed: %s", error->message);
}

static const char *parse(occ_codec *codec, bool plain) {
  void **memory = push_owner(codec->L);
  bson_error_t error = {0};
  bson_t *parsed = bson_new_from_json(codec->output.data, (ssize_t)codec->output.length, &error);
  if (parsed == NULL) {
    return describe(codec->L, &error);
  }
  uint32_t size;
  *memory = bson_destroy_with_steal(parsed, true, &size);
  occ_field document = occ_root(*memory, size);
  codec->output.length = 0;
  const char *problem = occ_json_restore(codec, &document, plain);
  release(memory);
  return problem;
}

/* from_json(text, layout?, plain?) */
static int from_json(lua_State *L) {
  size_t length;
  const char *text = luaL_checklstring(L, 1, &length);
  bool plain = lua_toboolean(L, 3);
  occ_codec codec;
  occ_codec_begin(&codec, L, occ_optional_layout(L, 2));
  const char *problem = occ_json_prepare(&codec, text, length, plain);
  bool is_list = problem == NULL && codec.output.data[0] == '[';
  problem = problem ? problem : parse(&codec, plain);
  if (problem == NULL) {
    problem = (is_list ? occ_decode_list : occ_decode)(
        &codec, codec.output.data, codec.output.length, plain ? OCC_FROM_PLAIN : OCC_FROM_OUTSIDE);
  }
  return finish(&codec, problem);
}

/* libbson 1.23 writes only documents, so it writes the wrapper too, which is then cut off. */
static const char *push_extended(lua_State *L, const occ_field *wrapper, bool canonical) {
  void **memory = push_owner(L);
  bson_t view;
  size_t length = 0;
  if (bson_init_static(&view, wrapper->value, wrapper->size)) {
    *memory = canonical ? bson_as_canonical_extended_json(&view, &length)
                        : bson_as_relaxed_extended_json(&view, &length);
  }
  if (*memory == NULL) {
    return "the document has a value that Extended JSON cannot hold";
  }
  const size_t head = strlen("{ \"\" : ");
  lua_pushlstring(L, (const char *)*memory + head, length - head - strlen(" }"));
  release(memory);
  return NULL;
}

/* The encoder lets stored text that is not UTF-8 pass; JSON cannot. */
static bool has_valid_text(const occ_field *container, int depth) {
  occ_reader reader = occ_open(container);
  for (occ_field field; depth <= OCC_MAX_MESSAGE_DEPTH && occ_read(&reader, &field);) {
    bool is_valid = occ_is_container(field.type) ? has_valid_text(&field, depth + 1)
                                                 : occ_has_valid_text(&field);
    if (!is_valid || !occ_is_utf8(field.key, field.key_length)) {
      return false;
    }
  }
  return depth <= OCC_MAX_MESSAGE_DEPTH;
}

/* Begins with the arguments (value, layout?), and gives the value's BSON in its wrapper. */
static const char *begin_writing(lua_State *L, occ_codec *codec, occ_field *wrapper,
                                 occ_field *value) {
  occ_codec_begin(codec, L, occ_optional_layout(L, 2));
  if (!occ_encode_value(codec, 1)) {
    return luaL_checkstring(L, -1);
  }
  *wrapper = take_output(codec);
  occ_reader reader = occ_open(wrapper);
  return occ_read(&reader, value) && has_valid_text(wrapper, 0)
             ? NULL
             : "the document has stored text that is not UTF-8, which JSON cannot hold";
}

static size_t count_controls(const void *text, size_t length) {
  size_t count = 0;
  for (const uint8_t *at = text; length > 0; at++, length--) {
    count += *at < ' ';
  }
  return count;
}

/* JSON can take six bytes for a control character, and libbson aborts if it cannot allocate. */
static size_t size_of_escapes(const occ_field *container) {
  size_t size = 0;
  occ_reader reader = occ_open(container);
  for (occ_field field; occ_read(&reader, &field);) {
    size += 5 * count_controls(field.key, field.key_length);
    if (occ_is_container(field.type)) {
      size += size_of_escapes(&field);
    } else if (field.type == BSON_TYPE_UTF8) {
      size += 5 * count_controls(field.value + 4, field.size - 5);
    }
  }
  return size;
}

/* to_json(table, layout?, "relaxed" | "canonical" | "plain") */
static int to_json(lua_State *L) {
  enum { RELAXED, CANONICAL, PLAIN };
  static const char *const forms[] = {"relaxed", "canonical", "plain", NULL};
  int form = luaL_checkoption(L, 3, NULL, forms);
  occ_codec codec;
  occ_field wrapper = {0};
  occ_field value = {0};
  const char *problem = begin_writing(L, &codec, &wrapper, &value);
  if (problem == NULL && value.size > OCC_MAX_LIST_SIZE / 6 &&
      value.size + size_of_escapes(&wrapper) > OCC_MAX_LIST_SIZE) {
    problem =
        "with its escapes, the text goes past the 256 MiB that a list may hold; split the list";
  }
  if (problem != NULL || form != PLAIN) {
    return finish(&codec, problem ? problem : push_extended(L, &wrapper, form == CANONICAL));
  }
  problem = occ_json_write_plain(&codec, &value);
  occ_buffer_push(&codec.output);
  return finish(&codec, problem);
}

/* to_plain(value, layout?, metatable_of_empty_arrays?) */
static int to_plain(lua_State *L) {
  lua_settop(L, 3);
  luaL_argcheck(L, lua_isnil(L, 3) || lua_istable(L, 3), 3, "not a metatable");
  occ_codec codec;
  occ_field wrapper = {0};
  occ_field value = {0};
  const char *problem = begin_writing(L, &codec, &wrapper, &value);
  if (problem == NULL && !occ_plain_push(&codec, &value, 3)) {
    problem = occ_json_write_plain(&codec, &value); /* It names the field. */
  }
  return finish(&codec, problem);
}

/* parse_like(stored, text, table): what a string in the table is, in the place of `stored`. */
static int parse_like(lua_State *L) {
  const occ_value *stored = occ_value_test(L, 1);
  size_t length;
  const char *text = luaL_checklstring(L, 2, &length);
  luaL_checktype(L, 3, LUA_TTABLE);
  occ_codec codec;
  occ_codec_begin(&codec, L, NULL);
  occ_field old = {0};
  if (stored != NULL && occ_is_parsed(&codec, 3, 2)) {
    old = (occ_field){stored->type, "", 0, stored->bytes, stored->size};
  }
  occ_type type = occ_text_type_of(&old);
  if (type.bson == BSON_TYPE_EOD) {
    lua_pushvalue(L, 2);
    return finish(&codec, NULL);
  }
  const char *problem = occ_plain_parse(&codec, type, text, length);
  problem = problem ? problem : occ_check_amount(text, type, &old);
  memcpy(occ_value_push(L, type.bson, codec.output.length), codec.output.data, codec.output.length);
  return finish(&codec,
                problem ? lua_pushfstring(L, "%s, so it must be %s", occ_type_phrase(type), problem)
                        : NULL);
}

void occ_open_json(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"from_json", from_json},   {"to_json", to_json}, {"to_plain", to_plain},
      {"parse_like", parse_like}, {NULL, NULL},
  };
  luaL_newmetatable(L, OWNER_TYPE);
  lua_pushcfunction(L, collect);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
  luaL_setfuncs(L, functions, 0);
}
