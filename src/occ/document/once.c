#include "occ/document/once.h"

#include "bson/fields.h"
#include "occ/document/receipts.h"

#define PATH(name) OCC_RECEIPTS_FIELD "." name

/* A list of MOST keys is cut back to KEPT. */
enum { MOST = 32, KEPT = 16 };

static bson_value_t text_value(const char *text, size_t size) {
  return (bson_value_t){.value_type = BSON_TYPE_UTF8,
                        .value.v_utf8 = {.str = (char *)text, .len = (uint32_t)size}};
}

static bool same_key(const bson_value_t *left, const bson_value_t *right) {
  return left->value_type == BSON_TYPE_UTF8 && right->value_type == BSON_TYPE_UTF8 &&
         left->value.v_utf8.len == right->value.v_utf8.len &&
         memcmp(left->value.v_utf8.str, right->value.v_utf8.str, left->value.v_utf8.len) == 0;
}

bson_value_t occ_once_key(const bson_t *entry) {
  bson_iter_t field;
  const uint8_t *bytes = (const uint8_t *)"";
  uint32_t size = 0;
  if (bson_iter_init_find(&field, entry, "key") && BSON_ITER_HOLDS_BINARY(&field)) {
    bson_iter_binary(&field, NULL, &size, &bytes);
  }
  return text_value((const char *)bytes, size);
}

/* Of an item of either list. */
static bson_value_t key_at(bson_iter_t *item) {
  bson_t entry;
  return occ_view(item, &entry) ? occ_once_key(&entry) : *bson_iter_value(item);
}

static void open_list(const bson_t *state, const char *list, bson_iter_t *item) {
  static const uint8_t none[OCC_EMPTY_SIZE] = {OCC_EMPTY_SIZE};
  bson_t items;
  bson_iter_init(item,
                 occ_receipts_list(state, list, &items) ? &items : occ_view_bytes(none, &items));
}

/* The newest item with that key, or with any if it is NULL. */
static bool find_newest(const bson_t *state, const char *list, const bson_value_t *key,
                        bson_iter_t *newest) {
  bool is_found = false;
  bson_iter_t item;
  for (open_list(state, list, &item); bson_iter_next(&item);) {
    bson_value_t its = key_at(&item);
    if (!key || same_key(key, &its)) {
      *newest = item;
      is_found = true;
    }
  }
  return is_found;
}

/* The earlier releases kept no time, and nothing about the call. */
static void describe_bare_key(const bson_value_t *key, bson_t *entry) {
  BSON_APPEND_BINARY(entry, "key", BSON_SUBTYPE_BINARY, (const uint8_t *)key->value.v_utf8.str,
                     key->value.v_utf8.len);
  BSON_APPEND_BOOL(entry, "entries", false);
}

bool occ_once_find(const bson_t *state, const char *key, size_t size, bson_t *entry) {
  bson_value_t sought = text_value(key, size);
  bson_iter_t item;
  bson_t view;
  if (find_newest(state, OCC_KEYS, &sought, &item) && occ_view(&item, &view)) {
    bson_concat(entry, &view);
  } else if (find_newest(state, OCC_ONCE, &sought, &item)) {
    describe_bare_key(&sought, entry);
  }
  return !bson_empty(entry);
}

const char *occ_once_archive(const bson_t *state) {
  bson_t record;
  return occ_view_field(state, OCC_RECEIPTS_FIELD, &record) ? occ_text_field(&record, OCC_ARCHIVE)
                                                            : NULL;
}

static void append_longer(const bson_t *state, const char *list, const bson_value_t *last,
                          bson_t *parts) {
  bson_t array;
  bson_iter_t item;
  uint32_t length = 0;
  BSON_APPEND_ARRAY_BEGIN(parts, list, &array);
  for (open_list(state, list, &item); bson_iter_next(&item);) {
    occ_push(&array, &length, bson_iter_value(&item));
  }
  occ_push(&array, &length, last);
  bson_append_array_end(parts, &array);
}

void occ_once_add(const bson_t *state, const bson_t *entry, bson_t *fields) {
  bson_t parts = BSON_INITIALIZER;
  bson_value_t whole = occ_document_value(entry);
  bson_value_t key = occ_once_key(entry);
  append_longer(state, OCC_KEYS, &whole, &parts);
  append_longer(state, OCC_ONCE, &key, &parts);
  occ_receipts_put(state, &parts, fields);
  bson_destroy(&parts);
}

static void push_added(const bson_t *before, const bson_t *after, const char *list,
                       const char *path, bson_t *push) {
  bson_t earlier;
  bson_t later;
  if (!occ_receipts_list(after, list, &later)) {
    return;
  }
  if (!occ_receipts_list(before, list, &earlier)) {
    bson_init(&earlier);
  }
  if (earlier.len < later.len && memcmp(bson_get_data(&earlier) + 4, bson_get_data(&later) + 4,
                                        earlier.len - OCC_EMPTY_SIZE) == 0) {
    bson_t added = BSON_INITIALIZER;
    uint32_t count = 0;
    occ_push_last(&later, bson_count_keys(&later) - bson_count_keys(&earlier), &added, &count);
    BCON_APPEND(push, path, "{", "$each", BCON_ARRAY(&added), "}");
    bson_destroy(&added);
  }
}

void occ_once_diff(const bson_t *before, const bson_t *after, bson_t *push) {
  push_added(before, after, OCC_KEYS, PATH(OCC_KEYS), push);
  push_added(before, after, OCC_ONCE, PATH(OCC_ONCE), push);
}

/* Matches while the document still has every entry that came after `seen`: trims take the oldest
 * first, so it is enough that the newest of `seen` is there. One that was made again has not. */
static void guard_newest(const bson_t *seen, bson_t *filter) {
  const char *archive = occ_once_archive(seen);
  if (archive) {
    BSON_APPEND_UTF8(filter, PATH(OCC_ARCHIVE), archive);
  } else {
    BCON_APPEND(filter, PATH(OCC_ARCHIVE), "{", "$exists", BCON_BOOL(false), "}");
  }
  bson_iter_t newest;
  if (find_newest(seen, OCC_KEYS, NULL, &newest)) {
    BCON_APPEND(filter, PATH(OCC_KEYS), "{", "$elemMatch", "{", "$eq", BCON_ITER(&newest), "}",
                "}");
  }
}

void occ_once_guard(const bson_t *seen, const bson_t *entry, bson_t *filter) {
  guard_newest(seen, filter);
  bson_iter_t item;
  if (bson_iter_init_find(&item, entry, "key")) {
    occ_append_wrapped(filter, PATH(OCC_KEYS) ".key", "$ne", bson_iter_value(&item));
  }
  bson_t conditions;
  bson_value_t key = occ_once_key(entry);
  BSON_APPEND_DOCUMENT_BEGIN(filter, PATH(OCC_ONCE), &conditions);
  /* Unlike $eq, this operator knows no collation. */
  bson_t negated;
  BSON_APPEND_DOCUMENT_BEGIN(&conditions, "$not", &negated);
  occ_append_wrapped(&negated, "$elemMatch", "$_internalSchemaEq", &key);
  bson_append_document_end(&conditions, &negated);
  if (find_newest(seen, OCC_ONCE, NULL, &item)) {
    occ_append_wrapped(&conditions, "$elemMatch", "$_internalSchemaEq", bson_iter_value(&item));
  }
  bson_append_document_end(filter, &conditions);
}

typedef struct {
  bson_t items;
  uint32_t count;
} list;

/* How a trim divides the two lists. */
typedef struct {
  list kept_entries, dropped_entries, kept_keys, dropped_keys, archived;
} division;

#define LISTS(parts)                                                                               \
  {                                                                                                \
    &(parts)->kept_entries, &(parts)->dropped_entries, &(parts)->kept_keys,                        \
        &(parts)->dropped_keys, &(parts)->archived                                                 \
  }

static void add(list *to, const bson_value_t *item) {
  occ_push(&to->items, &to->count, item);
}

/* The place of a key, or `count`. Both lists have the same order, so it is seldom far from `from`.
 */
static uint32_t place_of(const bson_value_t *key, const bson_value_t *keys, uint32_t count,
                         uint32_t from) {
  for (uint32_t i = 0; i < count; i++) {
    if (same_key(key, &keys[(from + i) % count])) {
      return (from + i) % count;
    }
  }
  return count;
}

/* A bare key is archived even if it stays, since a collation could make $pull take it as well. */
static void divide(const bson_t *state, division *parts) {
  list *lists[] = LISTS(parts);
  for (size_t i = 0; i < sizeof lists / sizeof(list *); i++) {
    bson_init(&lists[i]->items);
    lists[i]->count = 0;
  }
  uint32_t count = occ_receipts_count(state, OCC_KEYS);
  bson_value_t *keys = bson_malloc0((count + 1) * sizeof *keys);
  uint32_t place = 0;
  bson_iter_t item;
  for (open_list(state, OCC_KEYS, &item); bson_iter_next(&item); place++) {
    keys[place] = key_at(&item);
    bool stays = count - place <= KEPT;
    add(stays ? &parts->kept_entries : &parts->dropped_entries, bson_iter_value(&item));
    if (!stays) {
      add(&parts->archived, bson_iter_value(&item));
    }
  }
  uint32_t left = occ_receipts_count(state, OCC_ONCE);
  for (open_list(state, OCC_ONCE, &item); bson_iter_next(&item); left--) {
    const bson_value_t *key = bson_iter_value(&item);
    place = place_of(key, keys, count, place);
    bool stays = left <= KEPT && count - place <= KEPT;
    add(stays ? &parts->kept_keys : &parts->dropped_keys, key);
    if (place == count && BSON_ITER_HOLDS_UTF8(&item)) {
      bson_t entry;
      occ_begin_element(&parts->archived.items, parts->archived.count++, &entry);
      describe_bare_key(key, &entry);
      bson_append_document_end(&parts->archived.items, &entry);
    }
  }
  bson_free(keys);
}

static void free_division(division *parts) {
  list *lists[] = LISTS(parts);
  for (size_t i = 0; i < sizeof lists / sizeof(list *); i++) {
    bson_destroy(&lists[i]->items);
  }
}

bool occ_once_overflow(const bson_t *state, bson_t *out) {
  uint32_t entries = occ_receipts_count(state, OCC_KEYS);
  /* With no entry, a trim could not tell this document from one that is made again. */
  if (entries == 0 || (entries < MOST && occ_receipts_count(state, OCC_ONCE) < MOST)) {
    return false;
  }
  division parts;
  divide(state, &parts);
  BSON_APPEND_ARRAY(out, OCC_KEYS, &parts.archived.items);
  free_division(&parts);
  return true;
}

static void append_trimmed(const bson_t *state, const division *parts, const char *archive,
                           bson_t *out) {
  bson_t *kept = BCON_NEW(OCC_KEYS, BCON_ARRAY(&parts->kept_entries.items), OCC_ONCE,
                          BCON_ARRAY(&parts->kept_keys.items), OCC_ARCHIVE, BCON_UTF8(archive));
  bson_t fields = BSON_INITIALIZER;
  occ_receipts_put(state, kept, &fields);
  occ_put_fields(state, &fields, out);
  bson_destroy(&fields);
  bson_destroy(kept);
}

void occ_once_trim(const bson_t *state, const char *archive, bson_t *filter, bson_t *change,
                   bson_t *result) {
  division parts;
  divide(state, &parts);
  append_trimmed(state, &parts, archive, result);
  guard_newest(state, filter);
  // clang-format off
  BCON_APPEND(change,
    "$set", "{", PATH(OCC_ARCHIVE), BCON_UTF8(archive), "}",
    "$pull", "{",
      PATH(OCC_KEYS), "{", "$in", BCON_ARRAY(&parts.dropped_entries.items), "}",
      PATH(OCC_ONCE), "{", "$in", BCON_ARRAY(&parts.dropped_keys.items), "}",
    "}");
  // clang-format on
  free_division(&parts);
}
