/* Keeps data from acting as an operator. Only the program's own tables hold operators, and a whole
 * filter, update or stage from Extended JSON. Other data is quoted, or refused where MongoDB has no
 * way to quote it.
 *
 * What data means, by where it stands:
 * - As a field's condition, also in array_filters: the field equals it.
 * - In $push, $addToSet or $pull: one element, exactly. In a pipeline's expression: a literal.
 * - Under $not or $nor, or as a test in $expr or $cond: an operator, a regex or a null is refused,
 *   since as a value it could match every document.
 * - As the fields of $set and the like: names, which may have no dot or leading $.
 * - In $in, $all or $elemMatch, or as a stage's operand: what it says, but with no operator.
 * - Put into a whole filter later: a value. In place of one of its parts, an operator or a regex is
 *   refused. */
#include "codec/encode/encoder.h"
#include "occ/document/key.h"

#define WAY_ON "; write operators and paths in a table of your own"

/* More than any quoting adds to a field. */
enum { QUOTING_SIZE = 64 };

/* A program may have added members to a table that came from data. */
static bool came_with_parent(const occ_place *place) {
  const occ_place *parent = place->parent;
  return parent != NULL && parent->author != OCC_BY_PROGRAM &&
         (place->index > 0 || place->hint != NULL || parent->author == OCC_BY_WHERE);
}

static occ_author by_origin(const occ_encoder *e, int index) {
  occ_shape origin = occ_origin_push(e->codec, index);
  lua_pop(e->L, 1);
  if (origin.kind == OCC_SHAPE_UNTYPED || origin.kind == OCC_SHAPE_UNTYPED_ARRAY) {
    return OCC_BY_PLAIN_JSON;
  }
  return origin.kind == OCC_SHAPE_NONE || origin.kind == OCC_SHAPE_ORDERED ||
                 origin.kind == OCC_SHAPE_DECLARED
             ? OCC_BY_PROGRAM
             : OCC_BY_DATA;
}

static occ_author author_of(const occ_encoder *e, const occ_place *place, int index) {
  occ_author inherited = came_with_parent(place) ? place->parent->author : OCC_BY_PROGRAM;
  if (inherited == OCC_BY_WHERE) {
    return OCC_BY_DATA;
  }
  bool has_identity = lua_istable(e->L, index) || lua_type(e->L, index) == LUA_TUSERDATA;
  if (inherited == OCC_BY_WHOLE && has_identity &&
      !occ_was_decoded_in(e->codec, index, place->parent->table)) {
    inherited = OCC_BY_PROGRAM;
  }
  if (!lua_istable(e->L, index) && inherited != OCC_BY_PROGRAM) {
    return inherited;
  }
  occ_author author = by_origin(e, index);
  bool is_whole = occ_role_is_whole(place->role) || inherited == OCC_BY_WHOLE;
  return author == OCC_BY_DATA && is_whole ? OCC_BY_WHOLE : author;
}

static bool is_data(occ_author author) {
  return author != OCC_BY_PROGRAM && author != OCC_BY_WHOLE;
}

/* Pushes the fields of an occ.where or of occ.ALL, where a filter may stand. */
static bool push_marked_filter(lua_State *L, occ_role role, int index) {
  if ((role != OCC_AS_FILTER && role != OCC_AS_ELEMENT_FILTER && role != OCC_AS_PULLED) ||
      !luaL_getmetafield(L, index, "__mongo_occ_filter")) {
    return false;
  }
  lua_pushvalue(L, index);
  lua_call(L, 1, 1);
  return true;
}

int occ_query_admit(const occ_encoder *e, occ_place *place, int index) {
  if (push_marked_filter(e->L, place->role, index)) {
    place->author = OCC_BY_WHERE;
    return lua_gettop(e->L);
  }
  place->author = author_of(e, place, index);
  return index;
}

/* Whether the data is one value here, rather than members that each have a role. */
static bool stands_for_value(const occ_place *place) {
  switch (place->role) {
  case OCC_AS_PROJECTION:
  case OCC_AS_CONDITION:
  case OCC_AS_CHOICE:
  case OCC_AS_PUSHED:
  case OCC_AS_PULLED:
  case OCC_AS_OPTIONS:
  case OCC_AS_COMPUTED_FIELD:
  case OCC_AS_EXPRESSION:
    return is_data(place->author) && place->author != OCC_BY_WHERE;
  default:
    return false;
  }
}

static bool check_key(const occ_encoder *e, const occ_place *place) {
  occ_role role = place->parent->role;
  bool assigns = role == OCC_AS_SETS || role == OCC_AS_PUSHES || role == OCC_AS_PULLS ||
                 role == OCC_AS_COMPUTED_FIELDS;
  if (place->index > 0 || !is_data(place->parent->author) || !came_with_parent(place) ||
      (place->key[0] != '$' && !(assigns && strchr(place->key, '.')))) {
    return true;
  }
  return occ_refuse(e, place, "comes from data or occ.where, and is not a field's name" WAY_ON);
}

/* Whether an expression would find an operator or a field path in it. */
static bool has_dollar(const occ_field *value) {
  if (!occ_is_container(value->type)) {
    return value->type == BSON_TYPE_UTF8 && value->value[4] == '$';
  }
  occ_reader reader = occ_open(value);
  for (occ_field member; occ_read(&reader, &member);) {
    if (member.key[0] == '$' || has_dollar(&member)) {
      return true;
    }
  }
  return false;
}

static bool acts_in_list(const occ_field *value) {
  if (value->type != BSON_TYPE_DOCUMENT) {
    return value->type == BSON_TYPE_REGEX;
  }
  occ_field first;
  occ_reader reader = occ_open(value);
  return occ_read(&reader, &first) && first.key[0] == '$' && strcmp(first.key, "$ref") != 0;
}

static bool has_key(const occ_place *place, const char *const *keys) {
  while (*keys != NULL && (place->key == NULL || strcmp(place->key, *keys) != 0)) {
    keys++;
  }
  return *keys != NULL;
}

static bool is_under(const occ_place *place, const char *const *keys) {
  while (place != NULL && !has_key(place, keys)) {
    place = place->parent;
  }
  return place != NULL;
}

/* Whether the data may be meant as an operator, where to take it for a value would pick more
 * documents: a value that nothing equals passes a negation, and a quoted test is always true. */
static bool would_widen(const occ_place *place, occ_role role, const occ_field *value) {
  static const char *const negations[] = {"$not", "$nor", "$ne", NULL};
  static const char *const joins[] = {"$and", "$or", NULL};
  static const char *const tests[] = {"$expr",   "$and",    "$or",     "$cond",
                                      "$switch", "$filter", "$redact", NULL};
  if (role == OCC_AS_CONDITION) {
    return (acts_in_list(value) || value->type == BSON_TYPE_NULL) &&
           place->parent->author != OCC_BY_WHERE && is_under(place, negations);
  }
  return role == OCC_AS_EXPRESSION && has_dollar(value) &&
         (is_under(place, negations) || has_key(place, joins) ||
          (acts_in_list(value) && is_under(place, tests)));
}

/* It may be a request's, or the query's own after a refresh or a save. Nothing tells which. */
static bool replaces_part_of_whole(const occ_place *place) {
  return place->author == OCC_BY_DATA && place->parent->author == OCC_BY_WHOLE &&
         came_with_parent(place);
}

/* The field that ends the output, and starts at `start`. */
static occ_field last_field(const occ_buffer *output, const occ_place *place, size_t start) {
  size_t head = start + place->key_length + 2;
  return (occ_field){output->data[start], place->key, place->key_length, output->data + head,
                     output->length - head};
}

/* Makes that field's value the only member of a new container. */
static void wrap(occ_buffer *output, const occ_place *place, size_t start, uint8_t container,
                 const char *key) {
  size_t size = last_field(output, place, start).size;
  size_t head = 4 + 1 + strlen(key) + 1;
  uint8_t *value = occ_buffer_extend(output, head + 1) - size;
  memmove(value + head, value, size);
  occ_store32(value, (uint32_t)(head + size + 1));
  value[4] = output->data[start];
  memcpy(value + 5, key, strlen(key) + 1);
  value[head + size] = 0;
  output->data[start] = container;
}

/* Makes that field the condition that a key with it would be. */
static void compare_as_key(occ_codec *codec, size_t start) {
  occ_buffer *output = &codec->output;
  occ_buffer *copy = &codec->scratch;
  copy->length = 0;
  occ_buffer_extend(copy, 4);
  occ_buffer_add(copy, output->data + start, output->length - start);
  occ_buffer_add_byte(copy, 0);
  occ_store32(copy->data, (uint32_t)copy->length);
  occ_buffer_extend(output, QUOTING_SIZE); /* Growing may raise, which would leak the filter. */
  output->length = start;
  bson_t key;
  bson_t filter = BSON_INITIALIZER;
  if (bson_init_static(&key, copy->data, copy->length)) {
    occ_key_filter(&key, &filter);
  }
  occ_buffer_add(output, bson_get_data(&filter) + 4, filter.len - OCC_EMPTY_SIZE);
  bson_destroy(&filter);
}

static bool quote(const occ_encoder *e, const occ_place *place, occ_role role, size_t start) {
  occ_buffer *output = &e->codec->output;
  occ_field value = last_field(output, place, start);
  bool is_document = value.type == BSON_TYPE_DOCUMENT;
  if (would_widen(place, role, &value)) {
    return occ_refuse(e, place,
                      "comes from data, so it is a value and no test, which could match every "
                      "document here" WAY_ON ", with $regex, $eq or $literal around the data");
  }
  if ((role == OCC_AS_CHOICE || replaces_part_of_whole(place)) && acts_in_list(&value)) {
    return occ_refuse(e, place, "comes from data, and is an operator or a $regex" WAY_ON);
  }
  if (role == OCC_AS_CONDITION) {
    compare_as_key(e->codec, start);
  } else if (role == OCC_AS_PULLED && (is_document || value.type == BSON_TYPE_REGEX)) {
    wrap(output, place, start, BSON_TYPE_DOCUMENT, "$eq");
  } else if (role == OCC_AS_PUSHED && is_document) {
    wrap(output, place, start, BSON_TYPE_ARRAY, "0");
    wrap(output, place, start, BSON_TYPE_DOCUMENT, "$each");
  } else if (role == OCC_AS_COMPUTED_FIELD || (role == OCC_AS_EXPRESSION && has_dollar(&value))) {
    wrap(output, place, start, BSON_TYPE_DOCUMENT, "$literal");
  } else if ((role == OCC_AS_PROJECTION || role == OCC_AS_OPTIONS) && has_dollar(&value)) {
    return occ_refuse(e, place, "comes from data, and has a key or a text with a leading $" WAY_ON);
  }
  return true;
}

bool occ_write_query_field(occ_encoder *e, occ_place *place, int value) {
  int top = lua_gettop(e->L);
  size_t start = e->codec->output.length;
  occ_role role = occ_role_within(place->parent->role, place->index > 0 ? NULL : place->key);
  place->role = role;
  value = occ_query_admit(e, place, value);
  bool is_quoted = stands_for_value(place);
  place->role = is_quoted ? OCC_AS_VALUE : role;
  place->is_quoted = is_quoted && role != OCC_AS_OPTIONS && role != OCC_AS_EXPRESSION;
  if (!check_key(e, place) || !occ_write_bare_field(e, place, value) ||
      (is_quoted && !quote(e, place, role, start))) {
    return false;
  }
  lua_settop(e->L, top);
  return true;
}
