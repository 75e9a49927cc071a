#include "bson/replay.h"

#include "bson/apply.h"
#include "bson/index.h"
#include "bson/walk.h"

enum { BASE, MINE, SIDES };

static occ_field root_of(const occ_bytes *document) {
  return occ_root(document->data, document->length);
}

static void replay_one(const occ_field *update, occ_bytes documents[SIDES], occ_bytes next[SIDES]) {
  size_t count;
  occ_change *changes = occ_list_changes(update, &count);
  /* A misfit that the second side finds must be taken back from the first. */
  for (int side = 0, agreed = 0; agreed < SIDES; side = !side) {
    occ_field document = root_of(&documents[side]);
    next[side].length = 0;
    agreed = occ_apply(&document, changes, count, &next[side]) == 0 ? agreed + 1 : 0;
  }
  bson_free(changes);
  for (int side = 0; side < SIDES; side++) {
    occ_bytes spare = documents[side];
    documents[side] = next[side];
    next[side] = spare;
  }
}

/* One path, before and after the updates. NULL where it is missing. */
typedef struct {
  const occ_field *before[SIDES], *after;
} values;

/* An update counts a stored array from 0. The table has made it a map, with keys from 1. */
static bool is_renumbered(const occ_spot *spot, const values *at) {
  return spot->is_map && at->before[BASE] && at->before[BASE]->type == BSON_TYPE_ARRAY &&
         !occ_is_empty(at->before[BASE]) && at->before[MINE] &&
         at->before[MINE]->type == BSON_TYPE_DOCUMENT;
}

static bool has_deciding_rule(const occ_spot *spot) {
  return spot->rule && spot->rule->kind != OCC_RULE_SUM && spot->rule->kind != OCC_RULE_ITEMS;
}

static bool is_document_or_missing(const occ_field *value) {
  return value == NULL || value->type == BSON_TYPE_DOCUMENT;
}

static void choose_fields(occ_walk *walk, const occ_spot *spot, const values *at, int side,
                          occ_bytes *out);

/* Adds a side's value from after the updates, but from before them where the merge is to decide. */
static void choose(occ_walk *walk, const occ_spot *spot, const values *at, int side,
                   occ_bytes *out) {
  const occ_field *before = at->before[side];
  bool goes_inside = spot->first_lead < spot->end_lead && is_document_or_missing(before) &&
                     is_document_or_missing(at->after) && (spot->opens || !has_deciding_rule(spot));
  if (is_renumbered(spot, at) || (!goes_inside && has_deciding_rule(spot))) {
    occ_add_field(out, spot->trail.key, before);
  } else if (goes_inside && spot->trail.depth < OCC_MAX_DEPTH) {
    choose_fields(walk, spot, at, side, out);
  } else {
    occ_add_field(out, spot->trail.key, at->after);
  }
}

static void choose_fields(occ_walk *walk, const occ_spot *spot, const values *at, int side,
                          occ_bytes *out) {
  occ_index before[] = {occ_index_new(at->before[BASE]), occ_index_new(at->before[MINE])};
  occ_index after = occ_index_new(at->after);
  size_t former_length = out->length;
  size_t start = occ_begin_container(out, spot->trail.key, BSON_TYPE_DOCUMENT);
  for (size_t i = 0; i < after.count + before[side].count; i++) {
    bool stays = i < after.count;
    const occ_field *field =
        stays ? &after.entries[i].field : &before[side].entries[i - after.count].field;
    if (stays || occ_index_find(&after, field) == NULL) {
      occ_spot child = occ_walk_step(walk, spot, field->key);
      values inner = {{occ_index_find(&before[BASE], field), occ_index_find(&before[MINE], field)},
                      stays ? field : NULL};
      choose(walk, &child, &inner, side, out);
    }
  }
  occ_end_container(out, start);
  if (at->after == NULL && out->length - start == OCC_EMPTY_SIZE) {
    out->length = former_length;
  }
  occ_index_free(&after);
  occ_index_free(&before[BASE]);
  occ_index_free(&before[MINE]);
}

void occ_replay(const occ_field *updates, const occ_policy *policy, const occ_field *base,
                const occ_field *mine, occ_bytes *new_base, occ_bytes *new_mine) {
  occ_bytes documents[SIDES] = {{0}};
  occ_bytes next[SIDES] = {{0}};
  occ_bytes_add(&documents[BASE], base->value, base->size);
  occ_bytes_add(&documents[MINE], mine->value, mine->size);
  occ_field update;
  for (occ_reader reader = occ_open(updates); occ_read(&reader, &update);) {
    replay_one(&update, documents, next);
  }
  occ_walk walk;
  occ_spot root = occ_walk_start(&walk, policy);
  for (int side = 0; side < SIDES; side++) {
    occ_field after = root_of(&documents[side]);
    choose_fields(&walk, &root, &(values){{base, mine}, &after}, side,
                  side == BASE ? new_base : new_mine);
    bson_free(documents[side].data);
    bson_free(next[side].data);
  }
  occ_walk_finish(&walk, NULL);
}
