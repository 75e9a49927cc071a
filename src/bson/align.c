#include "bson/align.h"

#include <stdbool.h>
#include <stdlib.h>

typedef struct {
  occ_item *items;
  size_t count;
} list;

static int compare_values(const occ_item *a, const occ_item *b) {
  return a->kind != b->kind ? a->kind - b->kind : (a->bits > b->bits) - (a->bits < b->bits);
}

static int by_position(const void *a, const void *b) {
  uint32_t left = ((const occ_item *)a)->position;
  uint32_t right = ((const occ_item *)b)->position;
  return (left > right) - (left < right);
}

static int by_value(const void *a, const void *b) {
  int order = compare_values(a, b);
  return order != 0 ? order : by_position(a, b);
}

static bool is_free(const occ_item *item) {
  return item->partner == OCC_UNPAIRED;
}

static void pair(occ_item *a, occ_item *b) {
  a->partner = b->position;
  b->partner = a->position;
}

static bool pair_if_equal(occ_item *a, occ_item *b) {
  bool equal = compare_values(a, b) == 0;
  if (equal) {
    pair(a, b);
  }
  return equal;
}

static list number(occ_item *items, size_t count) {
  for (size_t i = 0; i < count; i++) {
    items[i].position = (uint32_t)i;
    items[i].partner = OCC_UNPAIRED;
  }
  return (list){items, count};
}

/* Pairs the equal starts and the equal ends, and leaves the middles. */
static void trim(list *a, list *b) {
  while (a->count > 0 && b->count > 0 && pair_if_equal(a->items, b->items)) {
    *a = (list){a->items + 1, a->count - 1};
    *b = (list){b->items + 1, b->count - 1};
  }
  while (a->count > 0 && b->count > 0 &&
         pair_if_equal(&a->items[a->count - 1], &b->items[b->count - 1])) {
    a->count--;
    b->count--;
  }
}

static void pair_moved(list a, list b) {
  qsort(a.items, a.count, sizeof(occ_item), by_value);
  qsort(b.items, b.count, sizeof(occ_item), by_value);
  for (size_t i = 0, j = 0; i < a.count && j < b.count;) {
    int order = compare_values(&a.items[i], &b.items[j]);
    if (order < 0 || !is_free(&a.items[i])) {
      i++;
    } else if (order > 0 || !is_free(&b.items[j])) {
      j++;
    } else {
      pair(&a.items[i], &b.items[j]);
    }
  }
  qsort(a.items, a.count, sizeof(occ_item), by_position);
  qsort(b.items, b.count, sizeof(occ_item), by_position);
}

/* An element with a new value is a change of the free element that follows its predecessor's. */
static void pair_changed(list before, list after) {
  size_t next = 0;
  for (size_t i = 0; i < after.count; i++) {
    occ_item *item = &after.items[i];
    if (is_free(item) && next < before.count && is_free(&before.items[next])) {
      pair(&before.items[next], item);
    }
    next = is_free(item) ? next : (size_t)item->partner + 1;
  }
}

void occ_align(occ_item *before, size_t before_count, occ_item *after, size_t after_count) {
  list olds = number(before, before_count);
  list news = number(after, after_count);
  trim(&olds, &news);
  for (size_t i = 0; before_count == after_count && i < news.count; i++) {
    pair_if_equal(&olds.items[i], &news.items[i]);
  }
  pair_moved(olds, news);
  pair_changed((list){before, before_count}, (list){after, after_count});
}
