/* What was read from plain JSON takes the type of the stored value that it replaces.
 *
 * The elements of an array may have moved, so the type comes from the path without its indexes:
 * "comments.at" is a date if every stored comment has a date there. Where the types differ, a
 * string is recognised by its text, and else by its position. */
#include "bson/keys.h"
#include "codec/base/number.h"
#include "codec/encode/encoder.h"
#include "codec/json/plain.h"

/* Hashes of a path, without and with its array indexes. */
typedef struct {
  uint64_t loose, exact;
} path;

enum { NO_TYPE = 0, MIXED_TYPES = -1 };

static uint64_t extend(uint64_t hash, const void *bytes, size_t size) {
  const uint64_t parts[] = {hash, occ_hash(bytes, size)};
  return occ_hash(parts, sizeof parts);
}

static path step(path from, bool is_element, const char *key, size_t length) {
  /* No key has a zero byte, so that stands for any element. */
  return (path){is_element ? extend(from.loose, "", 1) : extend(from.loose, key, length),
                extend(from.exact, key, length)};
}

static const path ROOT = {1, 2};

static path path_of(const occ_place *place) {
  return place->parent == NULL
             ? ROOT
             : step(path_of(place->parent), place->index > 0, place->key, place->key_length);
}

static uint64_t hash_of_text(lua_State *L, path at, int index) {
  size_t length;
  const char *text = lua_tolstring(L, index, &length);
  return extend(~at.loose, text, length);
}

static int type_code(const occ_field *value) {
  occ_type type = occ_text_type_of(value);
  return value->type == BSON_TYPE_TIMESTAMP ? BSON_TYPE_TIMESTAMP
                                            : type.bson | type.subtype << 8 | type.is_uuid << 16;
}

static int get(const occ_encoder *e, uint64_t hash) {
  lua_pushlstring(e->L, (const char *)&hash, sizeof hash);
  lua_rawget(e->L, e->stored_types);
  int code = (int)lua_tointeger(e->L, -1);
  lua_pop(e->L, 1);
  return code;
}

static void set(const occ_encoder *e, uint64_t hash, int code) {
  lua_pushlstring(e->L, (const char *)&hash, sizeof hash);
  lua_pushinteger(e->L, code);
  lua_rawset(e->L, e->stored_types);
}

/* A pass over the stored values. It returns true if the next pass has work to do. */
typedef bool pass(const occ_encoder *e, const occ_field *value, path at, int code);

static bool note_type(const occ_encoder *e, const occ_field *value, path at, int code) {
  if (value->type != BSON_TYPE_UTF8) {
    set(e, at.loose, code);
  }
  return value->type != BSON_TYPE_UTF8;
}

static bool note_mixture(const occ_encoder *e, const occ_field *value, path at, int code) {
  (void)value;
  int known = get(e, at.loose);
  bool differs = known != NO_TYPE && known != code;
  if (differs) {
    set(e, at.loose, MIXED_TYPES);
  }
  return differs;
}

static bool note_value(const occ_encoder *e, const occ_field *value, path at, int code) {
  if (get(e, at.loose) == MIXED_TYPES) {
    set(e, at.exact, code);
    if (occ_plain_push_text(e->codec, value)) {
      uint64_t text = hash_of_text(e->L, at, -1);
      int known = get(e, text);
      set(e, text, known == NO_TYPE || known == code ? code : MIXED_TYPES);
      lua_pop(e->L, 1);
    }
  }
  return false;
}

static bool walk(const occ_encoder *e, const occ_field *container, path from, int depth,
                 pass *visit) {
  bool has_work = false;
  occ_field field;
  for (occ_reader reader = occ_open(container);
       depth <= OCC_MAX_MESSAGE_DEPTH && occ_read(&reader, &field);) {
    int code = type_code(&field);
    if (code != NO_TYPE || occ_is_container(field.type)) {
      path at = step(from, container->type == BSON_TYPE_ARRAY, field.key, field.key_length);
      has_work |=
          code != NO_TYPE ? visit(e, &field, at, code) : walk(e, &field, at, depth + 1, visit);
    }
  }
  return has_work;
}

/* The stored type at a place, whatever the indexes on the way to it. */
static int stored_type(const occ_encoder *e, path at) {
  if (lua_isnil(e->L, e->stored_types)) {
    lua_newtable(e->L);
    lua_replace(e->L, e->stored_types);
    if (walk(e, e->baseline, ROOT, 1, note_type) && walk(e, e->baseline, ROOT, 1, note_mixture)) {
      walk(e, e->baseline, ROOT, 1, note_value);
    }
  }
  return get(e, at.loose);
}

bool occ_write_parsed_string(occ_encoder *e, const occ_place *place, int index, uint8_t *type) {
  if (occ_has_declared_type(e->codec->layout, place)) {
    return true;
  }
  path at = path_of(place);
  int code = stored_type(e, at);
  bool is_certain = code != MIXED_TYPES;
  if (!is_certain) {
    code = get(e, hash_of_text(e->L, at, index));
    code = code == NO_TYPE || code == MIXED_TYPES ? get(e, at.exact) : code;
  }
  if (code == NO_TYPE || code == BSON_TYPE_UTF8 || code == BSON_TYPE_TIMESTAMP) {
    return true;
  }
  size_t length;
  const char *text = lua_tolstring(e->L, index, &length);
  occ_type stored = {(uint8_t)code, (uint8_t)(code >> 8), code >> 16 != 0};
  const char *problem = occ_plain_parse(e->codec, stored, text, length);
  *type = problem ? BSON_TYPE_EOD : stored.bson;
  e->codec->has_retyped |= problem == NULL;
  return problem == NULL || !is_certain ||
         occ_refuse(e, place, OCC_REPLACES_TYPED, occ_type_phrase(stored), problem);
}

static bool read_part(lua_State *L, int table, const char *name, uint64_t *bits) {
  int64_t part = -1;
  lua_pushstring(L, name);
  lua_rawget(L, table);
  bool is_integer = lua_type(L, -1) == LUA_TNUMBER && occ_to_integer(L, -1, &part);
  lua_pop(L, 1);
  *bits = (*bits << 32) | (uint32_t)part;
  return is_integer && part >= 0 && part <= UINT32_MAX;
}

bool occ_write_parsed_timestamp(occ_encoder *e, const occ_place *place) {
  uint64_t bits = 0;
  if (!read_part(e->L, place->table, "t", &bits) || !read_part(e->L, place->table, "i", &bits)) {
    return false;
  }
  path at = path_of(place);
  int code = stored_type(e, at);
  if ((code == MIXED_TYPES ? get(e, at.exact) : code) != BSON_TYPE_TIMESTAMP) {
    return false;
  }
  occ_store64(occ_buffer_extend(&e->codec->output, sizeof bits), bits);
  e->codec->has_retyped = true;
  return true;
}
