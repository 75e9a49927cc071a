#include "bson/walk.h"

#include "bson/compare.h"

#include <stdlib.h>

enum { LONG_PATH = 256 };

typedef struct {
  const char *rest;     /* The parts of a pattern that are still to match. */
  const occ_rule *rule; /* NULL for an int_keys path. */
} lead;

static void add_lead(occ_walk *walk, const char *rest, const occ_rule *rule) {
  occ_bytes_add(&walk->leads, &(lead){rest, rule}, sizeof(lead));
}

occ_spot occ_walk_start(occ_walk *walk, const occ_policy *policy) {
  *walk = (occ_walk){.policy = policy};
  for (size_t i = 0; i < policy->rule_count; i++) {
    add_lead(walk, policy->rules[i].pattern, &policy->rules[i]);
  }
  for (size_t i = 0; i < policy->map_count; i++) {
    add_lead(walk, policy->maps[i], NULL);
  }
  return (occ_spot){.end_lead = walk->leads.length};
}

/* What follows the pattern's first part, or NULL if that does not match the key. */
static const char *match_part(const char *pattern, const char *key) {
  size_t size = strcspn(pattern, ".");
  bool matches =
      (size == 1 && pattern[0] == '*') || (strncmp(pattern, key, size) == 0 && key[size] == '\0');
  return matches ? pattern + size : NULL;
}

occ_spot occ_walk_step(occ_walk *walk, const occ_spot *parent, const char *key) {
  occ_spot spot = {.trail = {&parent->trail, key, parent->trail.depth + 1},
                   .first_lead = parent->end_lead};
  spot.path_length = parent->path_length + strnlen(key, LONG_PATH) + 1;
  spot.long_depth = parent->long_depth;
  if (spot.long_depth == 0 && spot.path_length > LONG_PATH) {
    spot.long_depth = spot.trail.depth;
    walk->has_noted_long_path = false;
  }
  walk->leads.length = spot.first_lead;
  for (size_t at = parent->first_lead; at < parent->end_lead; at += sizeof(lead)) {
    lead next;
    memcpy(&next, walk->leads.data + at, sizeof next);
    const char *rest = match_part(next.rest, key);
    if (rest != NULL && *rest == '.') {
      add_lead(walk, rest + 1, next.rule);
      spot.has_rules_below |= next.rule != NULL;
      spot.opens |= next.rule != NULL && spot.rule == NULL;
    } else if (rest != NULL) {
      spot.is_map |= next.rule == NULL;
      spot.rule = spot.rule ? spot.rule : next.rule;
    }
  }
  spot.rule = spot.rule ? spot.rule : parent->rule;
  spot.end_lead = walk->leads.length;
  return spot;
}

bool occ_walk_is_owned(const occ_walk *walk, const occ_spot *parent, const char *key) {
  for (const char *const *name = walk->policy->owned; parent->trail.depth == 0 && *name; name++) {
    if (strcmp(*name, key) == 0) {
      return true;
    }
  }
  return false;
}

static void add_trail(occ_bytes *out, const occ_trail *trail) {
  if (trail->depth > 1) {
    add_trail(out, trail->parent);
    occ_bytes_add(out, ".", 1);
  }
  occ_bytes_add(out, trail->key, strlen(trail->key));
}

void occ_walk_note(occ_walk *walk, const occ_spot *spot) {
  const occ_trail *trail = &spot->trail;
  if (spot->long_depth != 0) {
    if (walk->has_noted_long_path) {
      return;
    }
    walk->has_noted_long_path = true;
    while (trail->depth > spot->long_depth) {
      trail = trail->parent;
    }
  }
  add_trail(&walk->noted, trail);
  occ_bytes_add(&walk->noted, "", 1);
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void occ_walk_finish(occ_walk *walk, occ_bytes *paths) {
  occ_bytes starts = {0};
  for (size_t at = 0; at < walk->noted.length;) {
    const char *path = (const char *)walk->noted.data + at;
    occ_bytes_add(&starts, (const void *)&path, sizeof path);
    at += strlen(path) + 1;
  }
  const char **list = (const char **)starts.data;
  size_t count = starts.length / sizeof *list;
  if (count > 1) {
    qsort((void *)list, count, sizeof *list, compare_paths);
  }
  for (size_t i = 0; i < count; i++) {
    if (i == 0 || strcmp(list[i - 1], list[i]) != 0) {
      occ_bytes_add(paths, list[i], strlen(list[i]) + 1);
    }
  }
  bson_free(starts.data);
  bson_free(walk->noted.data);
  bson_free(walk->leads.data);
}

void occ_walk_changes(occ_walk *walk, const occ_spot *parent, const occ_field *a,
                      const occ_field *b, occ_visit *visit) {
  occ_index sides[] = {occ_index_new(a), occ_index_new(b)};
  for (int side = 0; side < 2; side++) {
    for (size_t i = 0; i < sides[side].count; i++) {
      const occ_field *field = &sides[side].entries[i].field;
      const occ_field *other = occ_index_find(&sides[!side], field);
      bool is_due = other == NULL || (side == 0 && !occ_same_value(field, other));
      if (is_due && !sides[side].entries[i].is_repeat &&
          !occ_walk_is_owned(walk, parent, field->key)) {
        char position[OCC_INTEGER_TEXT_SIZE]; /* In a path, elements count from 0. */
        bool is_element = sides[side].slots == NULL && !parent->is_map;
        occ_format_integer((int64_t)i, position);
        occ_spot spot = occ_walk_step(walk, parent, is_element ? position : field->key);
        visit(walk, &spot, side == 0 ? field : NULL, side == 0 ? other : field);
      }
    }
  }
  occ_index_free(&sides[0]);
  occ_index_free(&sides[1]);
}

static void note_difference(occ_walk *walk, const occ_spot *spot, const occ_field *a,
                            const occ_field *b) {
  if (occ_has_fields(spot, a) && occ_has_fields(spot, b)) {
    occ_walk_changes(walk, spot, a, b, note_difference);
  } else if (!occ_same_content(a, b)) {
    occ_walk_note(walk, spot);
  }
}

void occ_differences(const occ_field *a, const occ_field *b, const occ_policy *policy,
                     occ_bytes *paths) {
  occ_walk walk;
  occ_spot root = occ_walk_start(&walk, policy);
  occ_walk_changes(&walk, &root, a, b, note_difference);
  occ_walk_finish(&walk, paths);
}
