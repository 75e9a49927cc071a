/* Builds a document and a changed copy from the input, and applies their update as the server
 * would, with libbson alone. The result must be the copy. */
#include "bson/diff.h"

#include <stdlib.h>
#include <string.h>

enum { PATH_SIZE = 256, MAX_DEPTH = 4 };

/* In the order in which the server adds them. */
static const char *const KEYS[] = {"", "$x", "0", "9", "10", "a", "a.b", "b", "c"};
enum { KEY_COUNT = sizeof KEYS / sizeof *KEYS };

static const char PADDING[] = "long enough that a path is smaller than the container around it";

typedef struct {
  const uint8_t *at, *end;
} choices;

static int choose(choices *from, int count) {
  return from->at < from->end ? *from->at++ % count : 0;
}

static void must(bool holds) {
  if (!holds) {
    abort();
  }
}

static const char *next_key(const bson_t *into, bool is_array, const char *name, char index[16]) {
  bson_snprintf(index, 16, "%u", bson_count_keys(into));
  return is_array ? index : name;
}

static void add_container(bson_t *into, const char *key, bool is_array, bson_t *child) {
  must((is_array ? bson_append_array : bson_append_document)(into, key, -1, child));
  bson_destroy(child);
}

static void build(choices *from, const bson_iter_t *old, bool is_array, int depth, bson_t *into);

/* Adds a new value, or a changed copy of the container at `old`. */
static void add_value(choices *from, const bson_iter_t *old, int depth, bson_t *into,
                      const char *key) {
  bson_iter_t fields;
  bool is_copy = old != NULL && bson_iter_recurse(old, &fields);
  int kind = is_copy ? 3 + BSON_ITER_HOLDS_ARRAY(old) : choose(from, depth < MAX_DEPTH ? 5 : 3);
  if (kind >= 3) {
    bson_t child = BSON_INITIALIZER;
    build(from, is_copy ? &fields : NULL, kind == 4, depth + 1, &child);
    add_container(into, key, kind == 4, &child);
  } else if (kind == 0) {
    BSON_APPEND_UTF8(into, key, PADDING);
  } else {
    must(kind == 1 ? BSON_APPEND_INT32(into, key, choose(from, 2))
                   : BSON_APPEND_INT64(into, key, 1));
  }
}

static void build(choices *from, const bson_iter_t *old, bool is_array, int depth, bson_t *into) {
  enum { KEEP, CHANGE, DROP, ADD_BEFORE, ACTIONS };
  char index[16];
  bson_iter_t fields;
  bool has_old = old != NULL && (fields = *old, bson_iter_next(&fields));
  for (int action; (action = choose(from, ACTIONS)) != KEEP || has_old;) {
    bool adds = !has_old || action == ADD_BEFORE;
    const char *name = adds ? KEYS[choose(from, KEY_COUNT)] : bson_iter_key(&fields);
    const char *key = next_key(into, is_array, name, index);
    bson_iter_t found;
    if (!bson_iter_init_find(&found, into, key) && (adds || action != DROP)) {
      action == KEEP ? must(bson_append_iter(into, key, -1, &fields))
                     : add_value(from, adds ? NULL : &fields, depth, into, key);
    }
    has_old = has_old && (adds || bson_iter_next(&fields));
  }
}

typedef struct {
  bson_t set, unset;
  uint32_t used;
} update;

/* A key with a dot, a leading $ or no text cannot be named by a path. */
static bool take(update *u, const bson_t *paths, const char *prefix, const char *key,
                 bson_iter_t *found) {
  char path[PATH_SIZE];
  bson_snprintf(path, sizeof path, "%s%s", prefix, key);
  bool has = key[0] && !strpbrk(key, ".$") && bson_iter_init_find(found, paths, path);
  u->used += has;
  return has;
}

static void apply(update *u, bson_iter_t *old, const char *prefix, bool is_array, bson_t *into) {
  bson_iter_t found;
  bson_iter_t fields;
  char path[PATH_SIZE];
  while (bson_iter_next(old)) {
    const char *key = bson_iter_key(old);
    if (take(u, &u->unset, prefix, key, &found)) {
      must(!is_array);
    } else if (take(u, &u->set, prefix, key, &found)) {
      bson_append_iter(into, key, -1, &found);
    } else if (!strchr(key, '.') && bson_iter_recurse(old, &fields)) {
      bson_t child = BSON_INITIALIZER;
      bson_snprintf(path, sizeof path, "%s%s.", prefix, key);
      apply(u, &fields, path, BSON_ITER_HOLDS_ARRAY(old), &child);
      add_container(into, key, BSON_ITER_HOLDS_ARRAY(old), &child);
    } else {
      bson_append_iter(into, key, -1, old);
    }
  }
  for (int i = 0; is_array || i < KEY_COUNT; i++) {
    const char *key = next_key(into, is_array, KEYS[i % KEY_COUNT], path);
    if (!bson_iter_init_find(&found, into, key) && take(u, &u->set, prefix, key, &found)) {
      bson_append_iter(into, key, -1, &found);
    } else if (is_array) {
      break;
    }
  }
}

/* Without a level above it, the order of a document's own keys is free. */
static void check(const bson_t *before, const bson_t *after) {
  static const char *const ignored[] = {NULL};
  update u = {.used = 0};
  bson_t result = BSON_INITIALIZER;
  bson_iter_t fields;
  bson_init(&u.set);
  bson_init(&u.unset);
  must(occ_diff(before, after, ignored, &u.set, &u.unset, NULL) && bson_iter_init(&fields, before));
  apply(&u, &fields, "", false, &result);
  must(bson_equal(&result, after));
  must(u.used == bson_count_keys(&u.set) + bson_count_keys(&u.unset));
  bson_destroy(&result);
  bson_destroy(&u.set);
  bson_destroy(&u.unset);
}

/* Stored bytes are never trusted, so the input itself must do no harm either. */
static void compare_raw(const uint8_t *data, size_t size, const bson_t *other) {
  bson_t raw;
  bson_t paths = BSON_INITIALIZER;
  if (bson_init_static(&raw, data, size)) {
    occ_diff(&raw, other, NULL, &paths, &paths, NULL);
    occ_diff(other, &raw, NULL, &paths, &paths, NULL);
  }
  bson_destroy(&paths);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  choices from = {data, data + size};
  bson_t before = BSON_INITIALIZER;
  bson_t after = BSON_INITIALIZER;
  bson_iter_t old;
  add_value(&from, NULL, 0, &before, "a");
  must(bson_iter_init_find(&old, &before, "a"));
  add_value(&from, &old, 0, &after, "a");
  check(&before, &after);
  compare_raw(data, size, &after);
  bson_destroy(&before);
  bson_destroy(&after);
  return 0;
}
