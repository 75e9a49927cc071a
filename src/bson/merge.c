#include "bson/merge.h"

#include "bson/compare.h"
#include "bson/walk.h"

#include <stdlib.h>

typedef struct {
  occ_walk walk; /* It notes the conflicts. */
  occ_bytes *out;
} merger;

typedef struct {
  occ_index base, mine, theirs;
} level;

static void merge_value(merger *m, const occ_spot *spot, occ_sides sides);

static bool same_bytes(const occ_field *a, const occ_field *b) {
  return a && b ? occ_same_value(a, b) : a == b;
}

/* A map that has come out with just the stored array's elements stays that array, as in a save. */
static void keep_stored_array(occ_bytes *out, size_t start, const occ_field *array) {
  occ_field map;
  occ_reader written = {out->data + start, out->data + out->length};
  if (!occ_read(&written, &map) || map.type != BSON_TYPE_DOCUMENT) {
    return;
  }
  occ_index fields = occ_index_new(&map);
  occ_index elements = occ_index_new(array);
  bool same = fields.count == elements.count;
  for (size_t i = 0; same && i < elements.count; i++) {
    const occ_field *element = &elements.entries[i].field;
    same = same_bytes(element, occ_index_find(&fields, element));
  }
  occ_index_free(&fields);
  occ_index_free(&elements);
  if (same) {
    out->length = start;
    occ_add_field(out, array->key, array);
  }
}

static void merge_key(merger *m, const occ_spot *parent, const level *at, const occ_field *like) {
  occ_sides sides = {occ_index_find(&at->base, like), occ_index_find(&at->mine, like),
                     occ_index_find(&at->theirs, like)};
  if (same_bytes(sides.base, sides.mine) || occ_walk_is_owned(&m->walk, parent, like->key)) {
    occ_add_field(m->out, like->key, sides.theirs);
  } else {
    occ_spot spot = occ_walk_step(&m->walk, parent, like->key);
    size_t start = m->out->length;
    merge_value(m, &spot, sides);
    if (spot.is_map && sides.theirs != NULL && sides.theirs->type == BSON_TYPE_ARRAY) {
      keep_stored_array(m->out, start, sides.theirs);
    }
  }
}

/* A repeat of a key is hidden from the table, and stays for as long as the first one does. */
static void merge_stored_keys(merger *m, const occ_spot *parent, const level *at) {
  const occ_entry *entries = at->theirs.entries;
  bool *stays = at->theirs.repeats_keys ? bson_malloc0(at->theirs.count) : NULL;
  for (size_t i = 0; i < at->theirs.count; i++) {
    const occ_field *field = &entries[i].field;
    size_t before = m->out->length;
    if (!entries[i].is_repeat) {
      merge_key(m, parent, at, field);
    } else if (stays && stays[(const occ_entry *)occ_index_find(&at->theirs, field) - entries]) {
      occ_add_field(m->out, field->key, field);
    }
    if (stays) {
      stays[i] = m->out->length > before;
    }
  }
  bson_free(stays);
}

static int compare_fields(const void *a, const void *b) {
  return occ_compare_keys(((const occ_field *)a)->key, ((const occ_field *)b)->key);
}

/* They go in the order in which the server adds fields, so that a save can send them as paths. */
static void merge_other_keys(merger *m, const occ_spot *parent, const level *at) {
  occ_field *others = bson_malloc((at->mine.count + at->base.count + 1) * sizeof *others);
  size_t count = 0;
  for (size_t i = 0; i < at->mine.count + at->base.count; i++) {
    bool is_mine = i < at->mine.count;
    const occ_entry *entry = is_mine ? &at->mine.entries[i] : &at->base.entries[i - at->mine.count];
    if (!entry->is_repeat && !occ_index_find(&at->theirs, &entry->field) &&
        (is_mine || !occ_index_find(&at->mine, &entry->field))) {
      others[count++] = entry->field;
    }
  }
  qsort(others, count, sizeof *others, compare_fields);
  for (size_t i = 0; i < count; i++) {
    merge_key(m, parent, at, &others[i]);
  }
  bson_free(others);
}

static void merge_fields(merger *m, const occ_spot *spot, occ_sides sides) {
  level at = {occ_index_new(sides.base), occ_index_new(sides.mine), occ_index_new(sides.theirs)};
  size_t before = m->out->length;
  size_t start = occ_begin_container(m->out, spot->trail.key, BSON_TYPE_DOCUMENT);
  merge_stored_keys(m, spot, &at);
  merge_other_keys(m, spot, &at);
  occ_end_container(m->out, start);
  if (m->out->length - start == OCC_EMPTY_SIZE && (sides.mine == NULL || sides.theirs == NULL)) {
    m->out->length = before;
  }
  occ_index_free(&at.base);
  occ_index_free(&at.mine);
  occ_index_free(&at.theirs);
}

/* Whether every field of the value, which may be missing, has a rule of its own. */
static bool is_covered(occ_walk *walk, const occ_spot *spot, const occ_field *value) {
  if (value == NULL || !spot->has_rules_below || !occ_has_fields(spot, value)) {
    return value == NULL;
  }
  occ_index index = occ_index_new(value);
  bool covered = true;
  for (size_t i = 0; covered && i < index.count; i++) {
    occ_spot child = occ_walk_step(walk, spot, index.entries[i].field.key);
    covered = child.rule != spot->rule || is_covered(walk, &child, &index.entries[i].field);
  }
  occ_index_free(&index);
  return covered;
}

/* Whether a value that both sides changed is merged field by field. One that a side removed is not,
 * unless rules say what becomes of all its fields: half of it would come back. */
static bool goes_inside(occ_walk *walk, const occ_spot *spot, occ_sides sides) {
  if (spot->rule != NULL && !spot->opens) {
    return false;
  }
  if (walk->policy->otherwise == OCC_RULE_UNDO &&
      !(occ_has_fields(spot, sides.base) && occ_is_one_thing(sides))) {
    return false; /* One thing has taken the place of another. */
  }
  if (sides.mine == NULL || sides.theirs == NULL) {
    return is_covered(walk, spot, sides.base) &&
           is_covered(walk, spot, sides.mine ? sides.mine : sides.theirs);
  }
  const occ_field *base = sides.base;
  return occ_has_fields(spot, sides.mine) && occ_has_fields(spot, sides.theirs) &&
         (!base || base->type == BSON_TYPE_NULL || occ_is_empty(base) ||
          occ_has_fields(spot, base));
}

static bool apply_rule(merger *m, const occ_spot *spot, occ_sides sides, occ_rule_kind kind) {
  const char *key = spot->trail.key;
  const occ_policy *policy = m->walk.policy;
  switch (kind) {
  case OCC_RULE_MINE:
  case OCC_RULE_THEIRS:
    occ_add_field(m->out, key, kind == OCC_RULE_MINE ? sides.mine : sides.theirs);
    return true;
  case OCC_RULE_SUM:
    return occ_merge_sum(sides, key, m->out);
  case OCC_RULE_MAX:
  case OCC_RULE_MIN:
    return occ_merge_extreme(sides, kind == OCC_RULE_MAX, key, m->out);
  case OCC_RULE_ITEMS:
    return occ_merge_items(sides, key, m->out);
  case OCC_RULE_UNDO:
    return occ_merge_undo(sides, key, m->out);
  case OCC_RULE_FUNCTION:
    return policy->decide(policy->context, spot->rule, &spot->trail, sides, m->out);
  default:
    return false;
  }
}

static void merge_value(merger *m, const occ_spot *spot, occ_sides sides) {
  /* Where the table only has another order, that holds unless the stored bytes changed too. */
  if (!same_bytes(sides.base, sides.theirs) && occ_same_content(sides.base, sides.mine)) {
    occ_add_field(m->out, spot->trail.key, sides.theirs);
  } else if (occ_same_content(sides.base, sides.theirs)) {
    occ_add_field(m->out, spot->trail.key, sides.mine);
  } else if (goes_inside(&m->walk, spot, sides)) {
    merge_fields(m, spot, sides);
  } else if (!apply_rule(m, spot, sides, spot->rule ? spot->rule->kind : OCC_RULE_NONE) &&
             !apply_rule(m, spot, sides, m->walk.policy->otherwise)) {
    occ_walk_note(&m->walk, spot);
  }
}

static bool can_hold_paths(const occ_field *value) {
  return value == NULL || occ_is_container(value->type);
}

/* A pass of its own, since "strict" holds wherever the merge does not look: in what the table left
 * alone or removed, under another rule, and in arrays. */
static void check_strict(occ_walk *walk, const occ_spot *spot, const occ_field *base,
                         const occ_field *theirs) {
  bool is_strict = spot->rule != NULL && spot->rule->kind == OCC_RULE_STRICT;
  if (is_strict && !(spot->opens && can_hold_paths(base) && can_hold_paths(theirs))) {
    if (!occ_same_content(base, theirs)) {
      occ_walk_note(walk, spot);
    }
  } else if (spot->has_rules_below && spot->trail.depth < OCC_MAX_MESSAGE_DEPTH) {
    occ_walk_changes(walk, spot, base, theirs, check_strict);
  }
}

static bool has_strict(const occ_policy *policy) {
  for (size_t i = 0; i < policy->rule_count; i++) {
    if (policy->rules[i].kind == OCC_RULE_STRICT) {
      return true;
    }
  }
  return false;
}

bool occ_merge(occ_sides documents, const occ_policy *policy, occ_bytes *merged,
               occ_bytes *conflicts) {
  merger m = {.out = merged};
  occ_spot root = occ_walk_start(&m.walk, policy);
  if (policy->otherwise == OCC_RULE_NONE && has_strict(policy)) {
    occ_walk_changes(&m.walk, &root, documents.base, documents.theirs, check_strict);
  }
  merge_fields(&m, &root, documents);
  bool is_clean = m.walk.noted.length == 0;
  occ_walk_finish(&m.walk, conflicts);
  return is_clean;
}
