/* Documents and other values that are stored as they stand. In a save, a value that is stored
 * already is left alone, and where nothing is declared, text takes the type that it replaces. */
#include "bson/compare.h"
#include "bson/recognise.h"
#include "codec/encode/retype.h"

#include <stdlib.h>

static void *allocate(const occ_retyping *r, size_t size) {
  lua_State *L = r->e->L;
  if (lua_isnil(L, r->anchors)) {
    lua_newtable(L);
    lua_replace(L, r->anchors);
  }
  void *memory = lua_newuserdata(L, size);
  lua_rawseti(L, r->anchors, (int)lua_rawlen(L, r->anchors) + 1);
  return memory;
}

static const occ_field *stored_at(const occ_retyping *r, const occ_node *node);

static void index_stored(const occ_retyping *r, occ_node *container) {
  const occ_field *stored = stored_at(r, container);
  stored = stored && stored->type == container->value.type ? stored : NULL;
  occ_index *olds = allocate(r, sizeof *olds);
  *olds = occ_index_init(allocate(r, occ_index_size(stored)), stored);
  container->olds = olds;
  if (container->value.type == BSON_TYPE_ARRAY) {
    const occ_field *given = &container->value;
    occ_index news = occ_index_init(allocate(r, occ_index_size(given)), given);
    uint32_t *partners = allocate(r, (news.count + 1) * sizeof *partners);
    occ_recognise_elements(olds, &news, partners);
    container->partners = partners;
  }
}

/* The stored value that a node came from or replaces, or NULL. Elements may have moved. */
static const occ_field *stored_at(const occ_retyping *r, const occ_node *node) {
  occ_node *parent = node->parent;
  if (parent == NULL || r->e->baseline == NULL) {
    return r->e->baseline;
  }
  if (parent->olds == NULL) {
    index_stored(r, parent);
  }
  if (node->place.index == 0) {
    return occ_index_find(parent->olds, &node->value);
  }
  uint32_t partner = parent->partners[node->place.index - 1];
  return partner < parent->olds->count ? &parent->olds->entries[partner].field : NULL;
}

static bool give_declared_type(occ_retyping *r, occ_node *node) {
  occ_type type = node->at.match.type;
  const occ_field *stored = stored_at(r, node);
  if (stored && occ_same_content(stored, &node->value)) {
    return occ_keep(r, node);
  }
  if (stored && type.bson == BSON_TYPE_BINARY && occ_has_type(stored, type)) {
    type = (occ_type){type.bson, stored->value[4], occ_is_uuid(stored)}; /* Text has no subtype. */
  }
  const char *problem = node->value.type == BSON_TYPE_UTF8
                            ? occ_check_amount(occ_text_of(&node->value), type, stored)
                            : NULL;
  problem = problem ? problem : occ_put_as(r, node, type);
  if (problem == NULL) {
    return true;
  }
  const char *for_lists = node->value.type == BSON_TYPE_ARRAY
                              ? "; for the items of a list, end the path in types with \".*\""
                              : "";
  return occ_refuse_declared(r, node,
                             lua_pushfstring(r->e->L, "so it must be %s%s", problem, for_lists));
}

static bool give_displaced_type(occ_retyping *r, const occ_node *node) {
  uint8_t kept = r->next->type;
  occ_type type = {kept, BSON_SUBTYPE_UUID, kept == BSON_TYPE_BINARY};
  const char *problem = occ_put_as(r, node, type);
  return problem == NULL ||
         occ_refuse(r->e, &node->place, OCC_REPLACES_TYPED, occ_type_phrase(type), problem);
}

static bool holds_displaced(occ_retyping *r, const occ_field *value) {
  while (r->next != r->end && r->start + r->next->offset < value->value) {
    r->next++;
  }
  return r->next != r->end && r->start + r->next->offset < value->value + value->size;
}

bool occ_retype_value(occ_retyping *r, occ_node *node) {
  const occ_field *value = &node->value;
  occ_type type = node->at.match.type;
  if (type.bson != BSON_TYPE_EOD && value->type != BSON_TYPE_NULL && !occ_has_type(value, type)) {
    return give_declared_type(r, node);
  }
  bool is_displaced = holds_displaced(r, value);
  if (occ_is_container(value->type) && (is_displaced || occ_is_declared(node->at))) {
    return occ_each(r, node, occ_retype_member);
  }
  return is_displaced && type.bson == BSON_TYPE_EOD ? give_displaced_type(r, node)
                                                    : occ_keep(r, node);
}

static occ_position step(const occ_retyping *r, occ_position from, const occ_place *place) {
  if (!occ_is_declared(from)) {
    return from;
  }
  if (place->index == 0) {
    return occ_into_field(r, from, place->key, place->key_length);
  }
  return (occ_position){
      occ_paths_follow(r->types, from.match, place->key, place->key_length, OCC_BY_EITHER),
      from.match};
}

bool occ_retype_member(occ_retyping *r, occ_node *node) {
  node->at = step(r, node->at, &node->place);
  return occ_retype_value(r, node);
}

static occ_position position_of(const occ_retyping *r, const occ_place *place) {
  return place->parent == NULL ? (occ_position){.match = occ_paths_start(r->types)}
                               : step(r, position_of(r, place->parent), place);
}

bool occ_has_declared_type(const occ_layout *layout, const occ_place *place) {
  return occ_has_types(layout) &&
         position_of(&(occ_retyping){.types = &layout->types}, place).match.type.bson !=
             BSON_TYPE_EOD;
}

static int by_offset(const void *left, const void *right) {
  uint32_t one = ((const occ_displacement *)left)->offset;
  uint32_t other = ((const occ_displacement *)right)->offset;
  return (one > other) - (one < other);
}

/* A table's origin knows its own types wherever it has moved, so the encoder's list comes first.
 * The rest are found by comparing the output with the stored document. */
static void list_displaced(occ_encoder *e, occ_retyping *r) {
  occ_field content = occ_root(e->codec->output.data, e->codec->output.length);
  size_t others = occ_find_displaced(e->baseline, &content, NULL);
  size_t own = e->displaced.length / sizeof(occ_displacement);
  if (own + others == 0) {
    return;
  }
  luaL_checkstack(e->L, 1, NULL);
  occ_displacement *found = lua_newuserdata(e->L, (own + others) * sizeof *found);
  if (own > 0) {
    memcpy(found, e->displaced.data, e->displaced.length);
  }
  occ_find_displaced(e->baseline, &content, found + own);
  size_t count = own;
  for (size_t i = own; i < own + others; i++) {
    if (!bsearch(&found[i], found, own, sizeof *found, by_offset)) {
      found[count++] = found[i];
    }
  }
  qsort(found, count, sizeof *found, by_offset);
  r->next = found;
  r->end = found + count;
}

bool occ_retype_output(occ_encoder *e) {
  occ_retyping r = {0};
  if (e->baseline != NULL) {
    list_displaced(e, &r);
  }
  return (r.next == NULL && !occ_has_types(e->codec->layout)) ||
         occ_retype(e, occ_take_output(e->codec), occ_retype_value, &r);
}
