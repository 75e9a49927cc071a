/* The rule "items". Elements are known by their content, so an edit is a removal and an addition.
 */
#include "bson/align.h"
#include "bson/compare.h"
#include "bson/merge_rules.h"

enum { IN_MINE = 1, IN_THEIRS = 2, IN_BOTH = IN_MINE | IN_THEIRS };

typedef struct {
  occ_index elements;
  uint32_t *sources; /* For each element, its position in the base, or OCC_UNPAIRED if it is new. */
} side;

static uint32_t *pair_equal(const occ_index *before, const occ_index *after) {
  uint32_t *partners = bson_malloc((after->count + 1) * sizeof *partners);
  occ_pair_elements(before, after, NULL, partners);
  for (size_t i = 0; i < after->count; i++) {
    if (partners[i] != OCC_UNPAIRED &&
        !occ_same_content(&before->entries[partners[i]].field, &after->entries[i].field)) {
      partners[i] = OCC_UNPAIRED;
    }
  }
  return partners;
}

static side read_side(const occ_index *base, const occ_field *array, uint8_t flag, uint8_t *fates) {
  side s = {occ_index_new(array), NULL};
  s.sources = pair_equal(base, &s.elements);
  for (size_t i = 0; i < s.elements.count; i++) {
    if (s.sources[i] != OCC_UNPAIRED) {
      fates[s.sources[i]] |= flag;
    }
  }
  return s;
}

static occ_index with_fate(const occ_index *base, const uint8_t *fates, uint8_t fate) {
  occ_index chosen = {.entries = bson_malloc((base->count + 1) * sizeof(occ_entry))};
  for (size_t i = 0; i < base->count; i++) {
    if (fates[i] == fate) {
      chosen.entries[chosen.count++] = base->entries[i];
    }
  }
  return chosen;
}

/* Of two equal potions each side may take one. So where both sides removed an element, an equal one
 * that both kept goes too. False if there is none. */
static bool remove_twins(const occ_index *base, uint8_t *fates) {
  if (memchr(fates, 0, base->count) == NULL) {
    return true;
  }
  occ_index removed = with_fate(base, fates, 0);
  occ_index kept = with_fate(base, fates, IN_BOTH);
  uint32_t *twins = pair_equal(&removed, &kept);
  size_t owed = removed.count;
  for (size_t i = 0, k = 0; i < base->count; i++) {
    if (fates[i] == IN_BOTH && twins[k++] != OCC_UNPAIRED) {
      fates[i] = 0;
      owed--;
    }
  }
  bson_free(twins);
  occ_index_free(&removed);
  occ_index_free(&kept);
  return owed == 0;
}

static bool survives(const uint8_t *fates, uint32_t source) {
  return source != OCC_UNPAIRED && fates[source] == IN_BOTH;
}

/* Whether a side's survivors come in this order in `list` too. Equal elements stand for each other.
 */
static bool is_in_order_of(const side *s, const uint8_t *fates, const occ_index *list) {
  size_t at = 0;
  for (size_t i = 0; i < s->elements.count; i++) {
    bool is_sought = survives(fates, s->sources[i]);
    while (is_sought && at < list->count) {
      is_sought = !occ_same_content(&s->elements.entries[i].field, &list->entries[at++].field);
    }
    if (is_sought) {
      return false;
    }
  }
  return true;
}

typedef struct {
  occ_bytes *out;
  int64_t count;
  const side *leader; /* The side whose order holds. */
  const side *follower;
  const uint8_t *fates;
} writer;

/* A side that chose a new order leads, and otherwise the stored one. False if they chose two. */
static bool choose_leader(writer *w, const occ_index *base, const side *mine, const side *theirs) {
  bool theirs_holds =
      is_in_order_of(mine, w->fates, base) || is_in_order_of(mine, w->fates, &theirs->elements);
  w->leader = theirs_holds ? theirs : mine;
  w->follower = theirs_holds ? mine : theirs;
  return theirs_holds || is_in_order_of(theirs, w->fates, base);
}

static void add_element(writer *w, const occ_entry *element) {
  char key[OCC_INTEGER_TEXT_SIZE];
  occ_format_integer(w->count++, key);
  occ_add_field(w->out, key, &element->field);
}

/* Adds what the follower put between the last survivor and its own position `end`. */
static void add_followers_before(writer *w, size_t end) {
  size_t i = end;
  while (i > 0 && !survives(w->fates, w->follower->sources[i - 1])) {
    i--;
  }
  for (; i < end; i++) {
    if (w->follower->sources[i] == OCC_UNPAIRED) {
      add_element(w, &w->follower->elements.entries[i]);
    }
  }
}

/* Each of the follower's additions stays before its next survivor. */
static void add_elements(writer *w, size_t base_count) {
  size_t *in_follower = bson_malloc0((base_count + 1) * sizeof *in_follower);
  for (size_t i = 0; i < w->follower->elements.count; i++) {
    if (survives(w->fates, w->follower->sources[i])) {
      in_follower[w->follower->sources[i]] = i;
    }
  }
  for (size_t i = 0; i < w->leader->elements.count; i++) {
    uint32_t source = w->leader->sources[i];
    if (survives(w->fates, source)) {
      add_followers_before(w, in_follower[source]);
    }
    if (survives(w->fates, source) || source == OCC_UNPAIRED) {
      add_element(w, &w->leader->elements.entries[i]);
    }
  }
  add_followers_before(w, w->follower->elements.count);
  bson_free(in_follower);
}

static bool is_list(const occ_field *value) {
  return value == NULL || value->type == BSON_TYPE_ARRAY || occ_is_empty(value);
}

static void free_side(side *s) {
  occ_index_free(&s->elements);
  bson_free(s->sources);
}

bool occ_merge_items(occ_sides sides, const char *key, occ_bytes *out) {
  if (!is_list(sides.mine) || !is_list(sides.theirs) ||
      !(is_list(sides.base) || sides.base->type == BSON_TYPE_NULL)) {
    return false;
  }
  occ_index base = occ_index_new(sides.base);
  uint8_t *fates = bson_malloc0(base.count + 1);
  side mine = read_side(&base, sides.mine, IN_MINE, fates);
  side theirs = read_side(&base, sides.theirs, IN_THEIRS, fates);
  writer w = {.out = out, .fates = fates};
  bool is_merged = remove_twins(&base, fates) && choose_leader(&w, &base, &mine, &theirs);
  if (is_merged) {
    size_t before = out->length;
    size_t start = occ_begin_container(out, key, BSON_TYPE_ARRAY);
    add_elements(&w, base.count);
    occ_end_container(out, start);
    if (w.count == 0 && (sides.mine == NULL || sides.theirs == NULL)) {
      out->length = before;
    }
  }
  free_side(&mine);
  free_side(&theirs);
  bson_free(fates);
  occ_index_free(&base);
  return is_merged;
}
