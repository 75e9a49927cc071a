#include "codec/decode/decode.h"

#include "bson/keys.h"
#include "codec/base/number.h"
#include "codec/base/origin.h"
#include "codec/base/value.h"

#define MALFORMED "the BSON is malformed: a field has a bad type, length or value"

enum { SLOTS_PER_LEVEL = 8, RECENT_KEYS = 64, MODEL_LEVELS = 5, MODEL_KEYS = 16 };

/* The items of a list mostly have the same keys and types. Once two documents in a row at one depth
 * agree, they are the model there: a document like it needs no shape and no keys made for it. */
typedef struct {
  const char *last_shape;       /* Only compared. */
  size_t count;                 /* 0 until there is a model. */
  occ_field fields[MODEL_KEYS]; /* Their values are those of the document that is being read. */
  bool is_uuid[MODEL_KEYS];     /* The shape says so, but the type does not. */
} model;

typedef struct {
  const char *text;
  size_t length;
} recent_key;

typedef struct {
  occ_codec *codec;
  bool strict, untyped, is_list;
  int strings; /* The stack index of the set of strings, if untyped. */
  int depth;
  size_t operators; /* How many so far, with regexes and variables. */
  bool in_operator;
  const char *problem;
  recent_key keys[RECENT_KEYS];
  int first_key;   /* The stack index of the Lua string of keys[0]. */
  model *models;   /* For depth 2 and on. */
  int first_model; /* On the stack, each model has its shape and then its keys. */
} decoder;

static bool refuse(decoder *d, const char *problem) {
  d->problem = problem;
  return false;
}

void occ_push_key(lua_State *L, const char *key, size_t length, bool is_map) {
  int64_t integer;
  if (is_map && occ_parse_integer(key, length, &integer) && occ_fits_lua(integer)) {
    occ_push_integer(L, integer);
  } else {
    lua_pushlstring(L, key, length);
  }
}

/* Keys repeat from item to item, and copying a slot is far cheaper than interning a string. */
static inline void push_name(decoder *d, const char *text, size_t length) {
  lua_State *L = d->codec->L;
  const uint8_t *bytes = (const uint8_t *)text;
  size_t hash = (length * 7) + ((size_t)bytes[0] * 5) + bytes[length / 2];
  recent_key *recent = &d->keys[hash % RECENT_KEYS];
  int slot = d->first_key + (int)(hash % RECENT_KEYS);
  if (recent->text == NULL || recent->length != length ||
      !occ_same_short(recent->text, text, length)) {
    *recent = (recent_key){text, length};
    lua_pushlstring(L, text, length);
    lua_replace(L, slot);
  }
  lua_pushvalue(L, slot);
}

static bool push_container(decoder *d, const occ_field *container, occ_path_match match);

static bool push_opaque(decoder *d, const occ_field *field) {
  if (field->type == BSON_TYPE_CODEWSCOPE) {
    occ_field scope = occ_scope(field);
    if (!push_container(d, &scope, (occ_path_match){0})) {
      return false;
    }
    lua_pop(d->codec->L, 1);
  }
  memcpy(occ_value_push(d->codec->L, field->type, field->size), field->value, field->size);
  if (field->type == BSON_TYPE_REGEX) {
    occ_origin_set_regex(d->codec);
    d->operators++;
  }
  return true;
}

static occ_path_match match_below(const decoder *d, occ_path_match parent, const occ_field *field) {
  const occ_layout *layout = d->codec->layout;
  return d->is_list && d->depth == 1
             ? occ_path_match_start(layout)
             : occ_path_match_step(layout, parent, field->key, field->key_length);
}

/* The keys of a DBRef are not. */
static inline bool is_operator(const char *key) {
  return key[0] == '$' && strcmp(key, "$ref") != 0 && strcmp(key, "$id") != 0 &&
         strcmp(key, "$db") != 0;
}

/* With its parent on top of the stack, or below its key. */
static inline bool push_child(decoder *d, const occ_field *field, occ_path_match parent) {
  size_t operators = d->operators;
  bool was_in_operator = d->in_operator;
  d->in_operator |= is_operator(field->key);
  bool pushed = occ_is_container(field->type)
                    ? push_container(d, field, match_below(d, parent, field))
                    : push_opaque(d, field);
  if (pushed && (d->in_operator || d->operators != operators) && !d->untyped) {
    int child = lua_gettop(d->codec->L);
    occ_set_decoded_in(d->codec, child, child - (lua_istable(d->codec->L, -2) ? 1 : 2));
  }
  d->in_operator = was_in_operator;
  return pushed;
}

static inline bool push_value(decoder *d, const occ_field *field, occ_path_match parent) {
  lua_State *L = d->codec->L;
  if (d->strict && !(occ_is_utf8(field->key, field->key_length) && occ_has_valid_text(field))) {
    return refuse(d, "the BSON has text that is not UTF-8");
  }
  if (is_operator(field->key)) {
    d->operators++;
  }
  switch (field->type) {
  case BSON_TYPE_INT32:
    occ_push_integer(L, (int32_t)occ_load32(field->value));
    return true;
  case BSON_TYPE_INT64:
    occ_push_int64(L, (int64_t)occ_load64(field->value));
    return true;
  case BSON_TYPE_DOUBLE:
    lua_pushnumber(L, occ_load_double(field->value));
    return true;
  case BSON_TYPE_UTF8:
    lua_pushlstring(L, (const char *)field->value + 4, field->size - 5);
    if (d->untyped) {
      lua_pushvalue(L, -1);
      lua_pushboolean(L, true);
      lua_rawset(L, d->strings);
    } else if (d->strict && field->value[4] == '$' && field->size > 5 && field->value[5] == '$') {
      d->operators++;
    }
    return true;
  case BSON_TYPE_BOOL:
    lua_pushboolean(L, field->value[0]);
    return true;
  case BSON_TYPE_NULL:
    lua_pushlightuserdata(L, NULL);
    return true;
  case BSON_TYPE_DOCUMENT:
  case BSON_TYPE_ARRAY:
  case BSON_TYPE_REGEX:
    return push_child(d, field, parent);
  default:
    return push_opaque(d, field);
  }
}

static bool fill_array(decoder *d, const occ_field *array, occ_path_match match) {
  occ_reader reader = occ_open(array);
  occ_field field;
  for (int index = 1; occ_read(&reader, &field); index++) {
    if (!push_value(d, &field, match)) {
      return false;
    }
    lua_rawseti(d->codec->L, -2, index);
  }
  return true;
}

/* With a table, a key and a value on the stack. */
static bool has_key_already(lua_State *L) {
  lua_pushvalue(L, -2);
  lua_rawget(L, -4);
  bool found = !lua_isnil(L, -1);
  lua_pop(L, 1);
  return found;
}

/* Of a repeated key the first wins, as it does in the server's queries. */
static bool fill_document(decoder *d, const occ_field *document, occ_path_match match,
                          const char *hidden, bool repeats_keys) {
  lua_State *L = d->codec->L;
  occ_reader reader = occ_open(document);
  occ_field field;
  while (occ_read(&reader, &field)) {
    if (hidden != NULL && strcmp(field.key, hidden) == 0) {
      continue;
    }
    if (match.is_map) {
      occ_push_key(L, field.key, field.key_length, true);
    } else {
      push_name(d, field.key, field.key_length);
    }
    if (!push_value(d, &field, match)) {
      return false;
    }
    if (repeats_keys && has_key_already(L)) {
      lua_pop(L, 2);
    } else {
      lua_rawset(L, -3);
    }
  }
  return true;
}

static occ_shape_kind kind_of(const decoder *d, const occ_field *container, occ_path_match match) {
  if (d->untyped) {
    return occ_untyped_kind(container);
  }
  if (container->type != BSON_TYPE_ARRAY) {
    return OCC_SHAPE_DOCUMENT;
  }
  return match.is_map ? OCC_SHAPE_VERBATIM : OCC_SHAPE_ARRAY;
}

/* Pushes a new table, whose origin is the shape at the absolute index `shape`. */
static inline void push_table(const decoder *d, int shape, int elements, int members) {
  lua_State *L = d->codec->L;
  lua_createtable(L, elements, members);
  lua_pushvalue(L, -1);
  lua_pushvalue(L, shape);
  lua_rawset(L, d->codec->origins);
  if (d->untyped) {
    lua_pushvalue(L, -1);
    lua_pushvalue(L, d->strings);
    lua_rawset(L, d->codec->parsed);
  }
}

static int model_slot(const decoder *d) {
  return d->first_model + ((d->depth - 2) * (MODEL_KEYS + 1));
}

/* Reads the document's fields if they have the model's keys and types, and so its shape. */
static inline bool read_like(model *m, const occ_field *document) {
  occ_reader reader = occ_open(document);
  for (occ_field *field = m->fields; field < m->fields + m->count; field++) {
    size_t head = field->key_length + 2; /* The type, the key and its zero. */
    size_t room = (size_t)(reader.end - reader.at);
    if (room < head || !occ_same_short(reader.at, field->key - 1, head)) {
      return false;
    }
    field->value = reader.at + head;
    field->size = occ_measure(field->type, field->value, room - head);
    if (field->size > room - head || occ_needs_value(field) ||
        (field->type == BSON_TYPE_BINARY && occ_is_uuid(field) != m->is_uuid[field - m->fields])) {
      return false;
    }
    reader.at += head + field->size;
  }
  return occ_finished(&reader);
}

/* With the shape of a document that repeats no key on top of the stack. */
static void consider_model(const decoder *d, model *m, const occ_field *document) {
  lua_State *L = d->codec->L;
  const char *shape = lua_tostring(L, -1);
  if (shape != m->last_shape) {
    m->last_shape = shape;
    return;
  }
  occ_reader reader = occ_open(document);
  for (m->count = 0; m->count < MODEL_KEYS && occ_read(&reader, &m->fields[m->count]); m->count++) {
    const occ_field *field = &m->fields[m->count];
    if (occ_needs_value(field)) {
      m->count = 0;
      return;
    }
    m->is_uuid[m->count] = occ_is_uuid(field);
    lua_pushlstring(L, field->key, field->key_length);
    lua_replace(L, model_slot(d) + 1 + (int)m->count);
  }
  lua_pushvalue(L, -1);
  lua_replace(L, model_slot(d));
}

static inline bool push_like_model(decoder *d, const occ_field *fields, int count,
                                   occ_path_match match) {
  lua_State *L = d->codec->L;
  int shape = model_slot(d);
  push_table(d, shape, 0, count);
  for (int i = 0; i < count; i++) {
    lua_pushvalue(L, shape + 1 + i);
    if (!push_value(d, &fields[i], match)) {
      return false;
    }
    lua_rawset(L, -3);
  }
  return true;
}

static bool push_with_new_shape(decoder *d, const occ_field *container, occ_path_match match,
                                model *m) {
  occ_codec *codec = d->codec;
  lua_State *L = codec->L;
  const char *hidden = occ_hidden_at(codec, d->depth);
  bool is_array = container->type == BSON_TYPE_ARRAY;
  occ_outline outline;
  if (!occ_shape_push(codec, container, kind_of(d, container, match), hidden, &outline)) {
    return refuse(d, MALFORMED);
  }
  if (m != NULL && outline.count <= MODEL_KEYS && !outline.repeats_keys) {
    consider_model(d, m, container);
  }
  int count = (int)outline.count;
  push_table(d, lua_gettop(L), is_array ? count : 0, is_array ? 0 : count);
  lua_replace(L, -2);
  return is_array ? fill_array(d, container, match)
                  : fill_document(d, container, match, hidden, outline.repeats_keys);
}

static bool push_container(decoder *d, const occ_field *container, occ_path_match match) {
  if (++d->depth > (d->strict ? OCC_MAX_DEPTH : OCC_MAX_MESSAGE_DEPTH)) {
    return refuse(d, "the BSON is nested deeper than 180 levels");
  }
  luaL_checkstack(d->codec->L, SLOTS_PER_LEVEL, NULL);
  bool may_have_model = container->type == BSON_TYPE_DOCUMENT && !match.is_map && d->depth >= 2 &&
                        d->depth < 2 + MODEL_LEVELS;
  model *m = may_have_model ? &d->models[d->depth - 2] : NULL;
  bool pushed = m != NULL && m->count > 0 && read_like(m, container)
                    ? push_like_model(d, m->fields, (int)m->count, match)
                    : push_with_new_shape(d, container, match, m);
  d->depth--;
  return pushed;
}

static const char *decode(occ_codec *codec, const occ_field *root, occ_source source) {
  size_t size = root->size;
  bool strict = source != OCC_FROM_SERVER;
  if (size > INT32_MAX || (strict && size > OCC_MAX_SIZE)) {
    return "the BSON is larger than 16 MiB";
  }
  if (!occ_is_framed(root->value, size)) {
    return "the bytes are not one BSON document: its length or its last byte is wrong";
  }
  decoder d = {.codec = codec,
               .strict = strict,
               .untyped = source == OCC_FROM_PLAIN,
               .is_list = root->type == BSON_TYPE_ARRAY,
               .first_key = lua_gettop(codec->L) + 1};
  model models[MODEL_LEVELS];
  for (int i = 0; i < MODEL_LEVELS; i++) {
    models[i].last_shape = NULL;
    models[i].count = 0;
  }
  d.models = models;
  d.first_model = d.first_key + RECENT_KEYS;
  const int slots = RECENT_KEYS + (MODEL_LEVELS * (MODEL_KEYS + 1));
  luaL_checkstack(codec->L, slots + SLOTS_PER_LEVEL, NULL);
  lua_settop(codec->L, d.first_key + slots - 1);
  if (d.untyped) {
    lua_newtable(codec->L);
    d.strings = lua_gettop(codec->L);
    lua_pushboolean(codec->L, true);
    lua_rawseti(codec->L, codec->parsed, 1);
  }
  push_container(&d, root, occ_path_match_start(codec->layout));
  return d.problem;
}

const char *occ_decode(occ_codec *codec, const uint8_t *bytes, size_t size, occ_source source) {
  occ_field root = occ_root(bytes, size);
  return decode(codec, &root, source);
}

const char *occ_decode_list(occ_codec *codec, const uint8_t *bytes, size_t size,
                            occ_source source) {
  return decode(codec, &(occ_field){BSON_TYPE_ARRAY, "", 0, bytes, size}, source);
}
