#include "bson/diff.h"

#include "bson/buffer.h"
#include "bson/keys.h"
#include "bson/reader.h"

/* The server's time grows with paths times fields, so past this a container is sent whole. */
enum { MAX_PATHS = 1000, MAX_PATHS_IN_ALL = 5000 };

typedef struct {
  occ_bytes set, unset; /* Raw BSON, so that a container can take back its fields' paths. */
  occ_bytes prefix;     /* The path of the current container, each part with its dot. */
  size_t paths;
  int depth;
  const char *const *ignored;
} differ;

/* Where the update stood before a container, and what sending it whole would add. */
typedef struct {
  size_t set, unset, paths, whole;
} checkpoint;

static void add_path(differ *d, occ_bytes *to, const occ_field *field) {
  occ_bytes_add(to, &field->type, 1);
  occ_bytes_add(to, d->prefix.data, d->prefix.length);
  occ_bytes_add(to, field->key, field->key_length + 1);
  occ_bytes_add(to, field->value, field->size);
  d->paths++;
}

static void add_unset(differ *d, const occ_field *field) {
  const uint8_t yes = 1;
  add_path(d, &d->unset, &(occ_field){BSON_TYPE_BOOL, field->key, field->key_length, &yes, 1});
}

/* The root has no checkpoint, since it can only be replaced. */
static bool worth_paths(const differ *d, const checkpoint *start) {
  if (start == NULL) {
    return d->paths < MAX_PATHS_IN_ALL;
  }
  return d->paths - start->paths <= MAX_PATHS &&
         (d->set.length - start->set) + (d->unset.length - start->unset) <= start->whole;
}

static bool can_be_path(const occ_field *field) {
  return field->key_length > 0 && field->key[0] != '$' && strchr(field->key, '.') == NULL &&
         occ_is_utf8(field->key, field->key_length);
}

static bool is_ignored(const differ *d, const char *key) {
  for (const char *const *name = d->ignored; d->depth == 1 && name && *name; name++) {
    if (strcmp(*name, key) == 0) {
      return true;
    }
  }
  return false;
}

typedef struct {
  occ_reader fields;
  occ_keyset keys;
} indexed;

/* False if the document is malformed or repeats a key. The caller frees the slots either way. */
static bool index_document(const occ_field *document, indexed *index) {
  occ_field field;
  size_t count = 0;
  occ_reader reader = index->fields = occ_open(document);
  while (occ_read(&reader, &field)) {
    count++;
  }
  index->keys = occ_keyset_init(bson_malloc(occ_keyset_size(count)), count);
  for (reader = index->fields; occ_read(&reader, &field);) {
    if (!occ_keyset_add(&index->keys, field.key)) {
      return false;
    }
  }
  return occ_finished(&reader);
}

static bool find(const indexed *index, const char *key, occ_field *field) {
  const char *member = occ_keyset_find(&index->keys, key);
  return member && occ_read(&(occ_reader){(const uint8_t *)member - 1, index->fields.end}, field);
}

/* Follows a document's keys to see whether the server would leave them in that order. */
typedef struct {
  const char *last_kept, *last_added;
  size_t added;
  bool has_index, has_near_index, broken;
} key_order;

static void follow_key(key_order *order, const char *key, const char *old_key) {
  if (old_key != NULL) {
    order->broken |= order->added > 0 || (order->last_kept && old_key < order->last_kept);
    order->last_kept = old_key;
  } else {
    order->broken |= order->added > 0 && occ_compare_keys(order->last_added, key) > 0;
    order->last_added = key;
    order->added++;
  }
  if (key[0] >= '0' && key[0] <= '9') {
    *(occ_key_is_index(key) ? &order->has_index : &order->has_near_index) = true;
  }
  order->broken |= order->added > 1 && order->has_index && order->has_near_index;
}

static void diff_value(differ *d, const occ_field *before, const occ_field *after);

static bool set_changed(differ *d, const indexed *before, const indexed *after,
                        const checkpoint *start) {
  key_order order = {0};
  occ_field old;
  occ_field field;
  for (occ_reader reader = after->fields; occ_read(&reader, &field);) {
    bool kept = find(before, field.key, &old);
    follow_key(&order, field.key, kept ? old.key : NULL);
    if (order.broken && start != NULL) {
      return false;
    }
    if ((kept && occ_same_value(&old, &field)) || is_ignored(d, field.key)) {
      continue;
    }
    if (!can_be_path(&field) || !worth_paths(d, start)) {
      return false;
    }
    diff_value(d, kept ? &old : NULL, &field);
  }
  return true;
}

static bool unset_removed(differ *d, const indexed *before, const indexed *after,
                          const checkpoint *start) {
  occ_field old;
  for (occ_reader reader = before->fields; occ_read(&reader, &old);) {
    if (occ_keyset_find(&after->keys, old.key) != NULL || is_ignored(d, old.key)) {
      continue;
    }
    if (!can_be_path(&old) || !worth_paths(d, start)) {
      return false;
    }
    add_unset(d, &old);
  }
  return true;
}

static bool diff_documents(differ *d, const occ_field *before, const occ_field *after,
                           const checkpoint *start) {
  indexed old = {0};
  indexed new = {0};
  bool done = index_document(before, &old) && index_document(after, &new) &&
              set_changed(d, &old, &new, start) && unset_removed(d, &old, &new, start);
  bson_free((void *)old.keys.slots);
  bson_free((void *)new.keys.slots);
  return done;
}

static bool diff_arrays(differ *d, const occ_field *before, const occ_field *after,
                        const checkpoint *start) {
  occ_reader olds = occ_open(before);
  occ_reader news = occ_open(after);
  occ_field old;
  occ_field field;
  for (int64_t index = 0; worth_paths(d, start) && occ_read(&news, &field); index++) {
    bool kept = occ_read(&olds, &old);
    if (!kept || !occ_same_value(&old, &field)) {
      char key[OCC_INTEGER_TEXT_SIZE];
      field.key_length = occ_format_integer(index, key);
      field.key = key;
      diff_value(d, kept ? &old : NULL, &field);
    }
  }
  return occ_finished(&olds) && occ_finished(&news); /* $unset cannot shorten an array. */
}

/* False, with nothing added, if the container should be set whole. */
static bool diff_inside(differ *d, const occ_field *before, const occ_field *after) {
  size_t prefix = d->prefix.length;
  checkpoint start = {d->set.length, d->unset.length, d->paths,
                      prefix + after->key_length + 2 + after->size};
  occ_bytes_add(&d->prefix, after->key, after->key_length);
  occ_bytes_add(&d->prefix, ".", 1);
  d->depth++;
  bool done = after->type == BSON_TYPE_ARRAY ? diff_arrays(d, before, after, &start)
                                             : diff_documents(d, before, after, &start);
  d->depth--;
  d->prefix.length = prefix;
  if (done && worth_paths(d, &start)) {
    return true;
  }
  d->set.length = start.set;
  d->unset.length = start.unset;
  d->paths = start.paths;
  return false;
}

static void diff_value(differ *d, const occ_field *before, const occ_field *after) {
  bool comparable = before != NULL && before->type == after->type &&
                    occ_is_container(after->type) && d->depth < OCC_MAX_DEPTH;
  if (!comparable || !diff_inside(d, before, after)) {
    add_path(d, &d->set, after);
  }
}

static bool finish(occ_bytes *fields, bson_t *into) {
  occ_bytes_add(fields, "", 1);
  occ_store32(fields->data, (uint32_t)fields->length);
  bson_t view;
  return fields->length == OCC_EMPTY_SIZE ||
         (bson_init_static(&view, fields->data, fields->length) && bson_concat(into, &view));
}

bool occ_diff(const bson_t *before, const bson_t *after, const char *const *ignored, bson_t *set,
              bson_t *unset) {
  occ_field old = occ_root(bson_get_data(before), before->len);
  occ_field new = occ_root(bson_get_data(after), after->len);
  if (occ_same_value(&old, &new)) {
    return true;
  }
  differ d = {.depth = 1, .ignored = ignored};
  const uint8_t length[4] = {0};
  occ_bytes_add(&d.set, length, sizeof length);
  occ_bytes_add(&d.unset, length, sizeof length);
  bool done =
      diff_documents(&d, &old, &new, NULL) && finish(&d.set, set) && finish(&d.unset, unset);
  bson_free(d.set.data);
  bson_free(d.unset.data);
  bson_free(d.prefix.data);
  return done;
}
