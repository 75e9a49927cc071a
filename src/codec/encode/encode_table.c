/* Decides whether a table is a document or an array, and which shape guides it: its own origin if
 * it has one, else that of the stored container whose place it takes. */
#include "codec/encode/encoder.h"

static bool is_map(const occ_place *place) {
  return place->match.is_map && !place->wants_list;
}

/* Drops a shape or a stored container that is of no use for `type`. May push a shape. */
static bool choose_shape(occ_encoder *e, const occ_place *place, occ_table *table, uint8_t type) {
  bool is_array = type == BSON_TYPE_ARRAY;
  if (occ_shape_is_array(table->shape.kind) != is_array) {
    table->shape = (occ_shape){OCC_SHAPE_NONE, NULL, NULL};
  }
  if (table->stored && table->stored->type != type && !is_map(place)) {
    table->stored = NULL;
  }
  if (occ_shape_is_firm(table->shape.kind) || table->stored == NULL) {
    return true;
  }
  occ_outline outline;
  if (!occ_shape_push(e->codec, table->stored, is_array ? OCC_SHAPE_ARRAY : OCC_SHAPE_DOCUMENT,
                      occ_hidden_at(e->codec, place->depth), &outline)) {
    return occ_refuse(e, place, "is malformed in the stored document");
  }
  table->shape = occ_shape_at(e->L, -1);
  return true;
}

static bool write_container(occ_encoder *e, const occ_place *place, occ_table *table,
                            uint8_t type) {
  occ_buffer *output = &e->codec->output;
  size_t start = output->length;
  occ_buffer_extend(output, 4);
  if (!choose_shape(e, place, table, type) ||
      !(type == BSON_TYPE_ARRAY ? occ_write_elements(e, place, table)
                                : occ_write_members(e, place, table))) {
    return false;
  }
  occ_buffer_add_byte(output, 0);
  occ_store32(output->data + start, (uint32_t)(output->length - start));
  return true;
}

static occ_field written_since(const occ_encoder *e, size_t start, uint8_t type) {
  const occ_buffer *output = &e->codec->output;
  return (occ_field){type, "", 0, output->data + start, output->length - start};
}

/* Whether the table, guided by the stored container, gives that container's bytes. */
static bool equals_stored(const occ_encoder *e, const occ_place *place, const occ_table *table) {
  uint8_t type = table->stored->type;
  if (type == BSON_TYPE_ARRAY ? !table->is_sequence : table->integer_keys && !is_map(place)) {
    return false;
  }
  int top = lua_gettop(e->L);
  size_t start = e->codec->output.length;
  occ_encoder trial = *e;
  trial.is_trial = true;
  trial.max_size = start + table->stored->size;
  occ_table guided = *table;
  bool equal = write_container(&trial, place, &guided, type);
  occ_field written = written_since(e, start, type);
  e->codec->output.length = start;
  lua_settop(e->L, top);
  return equal && occ_same_value(&written, table->stored);
}

/* The stored container that may guide the table. In an array it may be a former neighbour, so there
 * it guides only a copy of itself. */
static void choose_stored(const occ_encoder *e, const occ_place *place, occ_table *table) {
  table->stored = place->stored && occ_is_container(place->stored->type) ? place->stored : NULL;
  if (table->stored && place->index > 0 &&
      (occ_shape_is_firm(table->shape.kind) || !(e->is_trial || equals_stored(e, place, table)))) {
    table->stored = NULL;
  }
}

static bool is_array_when_empty(const occ_place *place, const occ_table *table) {
  if (place->wants_list) {
    return true;
  }
  if (table->shape.kind != OCC_SHAPE_NONE) {
    return occ_shape_is_array(table->shape.kind);
  }
  const occ_field *earlier = table->stored || place->index > 0 ? table->stored : place->hint;
  return earlier && earlier->type == BSON_TYPE_ARRAY;
}

static bool refuse_keys(const occ_encoder *e, const occ_place *place, const occ_table *table) {
  if (place->parent == NULL && !e->takes_list) {
    return occ_refuse(e, place, "must have string keys, not integer keys as a list has");
  }
  if (table->integer_keys < table->count) {
    return occ_refuse(e, place,
                      "mixes string keys with integer keys; use one kind, or name it in int_keys");
  }
  return occ_refuse(e, place,
                    "has integer keys that are not 1 to n; fill an array's holes with occ.null, "
                    "or name a map in int_keys");
}

static bool choose_type(const occ_encoder *e, const occ_place *place, const occ_table *table,
                        uint8_t *type) {
  bool may_be_array = place->parent != NULL || e->takes_list;
  bool is_array;
  if (is_map(place)) {
    is_array = table->stored && table->stored->type == BSON_TYPE_ARRAY && table->is_sequence &&
               (e->is_trial || equals_stored(e, place, table));
  } else if (table->count == 0) {
    is_array = may_be_array && is_array_when_empty(place, table);
  } else if (table->integer_keys > 0 && !(table->is_sequence && may_be_array)) {
    return refuse_keys(e, place, table);
  } else {
    is_array = table->is_sequence;
    if (!is_array && table->shape.kind == OCC_SHAPE_DECLARED) {
      return occ_refuse(e, place, "is an occ.array with string keys; give it the keys 1 to n");
    }
  }
  *type = is_array ? BSON_TYPE_ARRAY : BSON_TYPE_DOCUMENT;
  if (e->is_query && !is_array && occ_query_wants_order(e->codec->layout, place) &&
      !occ_is_ordered(table)) {
    return occ_refuse(e, place, "has several keys, whose order a table loses; use occ.ordered");
  }
  return true;
}

static void revise_origin(const occ_encoder *e, const occ_place *place, int index,
                          occ_shape_kind origin, const occ_field *written) {
  occ_shape_kind kind = origin == OCC_SHAPE_ORDERED ? origin : OCC_SHAPE_DOCUMENT;
  if (written->type == BSON_TYPE_ARRAY) {
    kind = place->match.is_map ? OCC_SHAPE_VERBATIM : OCC_SHAPE_ARRAY;
  }
  /* An empty table may be a constant that stands for arrays and documents alike. */
  bool is_blank = origin == OCC_SHAPE_NONE && written->size == OCC_EMPTY_SIZE;
  occ_outline outline;
  if (!is_blank && occ_shape_push(e->codec, written, kind, NULL, &outline)) {
    occ_revision_set(e->codec, e->revision, index);
  }
}

static void enter(const occ_encoder *e, occ_place *place, int index) {
  const occ_layout *layout = e->codec->layout;
  place->identity = lua_topointer(e->L, index);
  place->table = index;
  place->is_parsed = e->may_retype && occ_is_parsed(e->codec, index, 0);
  place->depth = place->parent ? place->parent->depth + 1 : 1;
  if (place->parent == NULL || (e->takes_list && place->depth == 2 && place->index > 0)) {
    place->match = occ_path_match_start(layout);
  } else if (e->is_query) {
    occ_query_enter(layout, place);
    place->context = place->is_quoted ? OCC_IN_LITERAL : place->context;
  } else {
    place->match = occ_path_match_step(layout, place->parent->match, place->key, place->key_length);
  }
}

bool occ_write_table(occ_encoder *e, occ_place *place, int index, uint8_t *type) {
  int top = lua_gettop(e->L);
  luaL_checkstack(e->L, OCC_SLOTS_PER_LEVEL, NULL);
  enter(e, place, index);
  if (place->depth > e->max_depth) {
    return occ_refuse_depth(e, place);
  }
  occ_table table;
  occ_member few[OCC_FEW_KEYS];
  if (!occ_survey(e, place, index, few, &table) ||
      !occ_detect_foreign_array(e, place, index, few, &table)) {
    return false;
  }
  if (place->is_parsed && table.count == 2 && occ_write_parsed_timestamp(e, place)) {
    *type = BSON_TYPE_TIMESTAMP;
    lua_settop(e->L, top);
    return true;
  }
  occ_shape origin = occ_origin_push(e->codec, index);
  if (place->parent == NULL && !e->takes_list && table.count == 0 &&
      origin.kind == OCC_SHAPE_DECLARED) {
    return occ_refuse(e, place, "is an empty list; for an empty document, write {}");
  }
  if (origin.kind == OCC_SHAPE_DOCUMENT && place->parent != NULL && !place->is_parsed &&
      !place->wants_list && place->role == OCC_AS_VALUE && occ_write_flat(e, &table, origin)) {
    *type = BSON_TYPE_DOCUMENT;
    lua_settop(e->L, top);
    return true;
  }
  bool follows_baseline = place->parent == NULL && place->stored != NULL;
  occ_field verbatim;
  if (origin.kind == OCC_SHAPE_VERBATIM && !follows_baseline) {
    verbatim = (occ_field){BSON_TYPE_ARRAY, "", 0, origin.at, (size_t)(origin.end - origin.at)};
    table.stored = &verbatim;
  } else {
    table.shape = follows_baseline ? table.shape : origin;
    choose_stored(e, place, &table);
  }
  size_t start = e->codec->output.length;
  if (!choose_type(e, place, &table, type) || !write_container(e, place, &table, *type)) {
    return false;
  }
  bool keeps_origin = table.keeps_shape && table.shape.at == origin.at;
  if (e->revision != NULL && !e->is_trial && !keeps_origin) {
    occ_field written = written_since(e, start, *type);
    revise_origin(e, place, index, origin.kind, &written);
  }
  lua_settop(e->L, top);
  return true;
}
