#include "bson/diff.h"

#include "bson/buffer.h"
#include "bson/keys.h"
#include "bson/reader.h"

/* The server's time grows with paths times fields, so past this a container is sent whole. */
enum { MAX_PATHS = 1000, MAX_PATHS_IN_ALL = 5000 };
/* Conditions nest deeper than their document, and a command's depth is limited. So a container
 * below this level is tested whole. */
enum { MAX_CONDITION_DEPTH = 6 };
/* An element up to this size is tested whole, since another that has moved into its place may have
 * the same value at the path that changes. */
enum { SMALL_ELEMENT = 1024 };

typedef struct {
  occ_bytes set, unset; /* Raw BSON, so that a container can take back its fields' paths. */
  occ_bytes prefix;     /* The path of the current container, each part with its dot. */
  size_t paths;
  int depth;
  const char *const *ignored;
  occ_conditions *conditions; /* NULL while none are wanted. */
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

static void require_parts(differ *d, const char *name, const occ_field *container);

/* The server puts its own time in the place of a zero timestamp at the top of a new document. */
static void require_old(differ *d, const char *name, const occ_field *old) {
  if (!d->conditions ||
      (old && d->depth == 1 && old->type == BSON_TYPE_TIMESTAMP && occ_load64(old->value) == 0)) {
    return;
  }
  if (!old || occ_has_room(d->conditions, old)) {
    occ_require_value(d->conditions, name, old);
  } else if (occ_is_container(old->type) && d->depth <= MAX_CONDITION_DEPTH) {
    require_parts(d, name, old);
  }
}

static void add_unset(differ *d, const occ_field *field) {
  require_old(d, field->key, field);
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

/* A name that repeats is no path. */
static bool has_unique_names(const occ_field *document) {
  indexed index = {0};
  bool is_unique = index_document(document, &index);
  bson_free((void *)index.keys.slots);
  return is_unique;
}

/* For a container that is too large to test whole: what fits of it, and that nothing was added. */
static void require_parts(differ *d, const char *name, const occ_field *container) {
  bool is_array = container->type == BSON_TYPE_ARRAY;
  bool has_paths = !is_array && has_unique_names(container);
  occ_nesting inside = (is_array ? occ_open_array : occ_open_document)(d->conditions, name);
  size_t count = 0;
  occ_field part;
  d->depth++;
  for (occ_reader reader = occ_open(container); occ_read(&reader, &part); count++) {
    if (count < MAX_PATHS_IN_ALL && is_array) {
      occ_nesting element = occ_open_element(d->conditions, count);
      require_old(d, OCC_ELEMENT, &part);
      occ_close_condition(d->conditions, &element);
    } else if (count < MAX_PATHS_IN_ALL && has_paths && can_be_path(&part)) {
      require_old(d, part.key, &part);
    }
  }
  d->depth--;
  (is_array ? occ_require_length : occ_require_most_fields)(d->conditions, count);
  occ_close_condition(d->conditions, &inside);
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

static void diff_value(differ *d, const char *name, const occ_field *before, const occ_field *after,
                       bool tests_whole);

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
    diff_value(d, field.key, kept ? &old : NULL, &field, false);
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

/* The array's length speaks for an element that is added. */
static void diff_element(differ *d, size_t index, const occ_field *before, occ_field after) {
  char key[OCC_INTEGER_TEXT_SIZE];
  after.key_length = occ_format_integer((int64_t)index, key);
  after.key = key;
  if (!before) {
    add_path(d, &d->set, &after);
    return;
  }
  occ_nesting element = occ_open_element(d->conditions, index);
  diff_value(d, OCC_ELEMENT, before, &after, before->size <= SMALL_ELEMENT);
  occ_close_condition(d->conditions, &element);
}

static bool diff_arrays(differ *d, const occ_field *before, const occ_field *after,
                        const checkpoint *start) {
  occ_reader olds = occ_open(before);
  occ_reader news = occ_open(after);
  occ_field old;
  occ_field field;
  size_t length = 0;
  for (size_t index = 0; worth_paths(d, start) && occ_read(&news, &field); index++) {
    bool kept = occ_read(&olds, &old);
    length += kept;
    if (!kept || !occ_same_value(&old, &field)) {
      diff_element(d, index, kept ? &old : NULL, field);
    }
  }
  occ_require_length(d->conditions, length);
  return occ_finished(&olds) && occ_finished(&news); /* $unset cannot shorten an array. */
}

/* False, with nothing added, if the container should be set whole. */
static bool diff_inside(differ *d, const char *name, const occ_field *before,
                        const occ_field *after) {
  size_t prefix = d->prefix.length;
  checkpoint start = {d->set.length, d->unset.length, d->paths,
                      prefix + after->key_length + 2 + after->size};
  occ_bytes_add(&d->prefix, after->key, after->key_length);
  occ_bytes_add(&d->prefix, ".", 1);
  d->depth++;
  bool is_array = after->type == BSON_TYPE_ARRAY;
  occ_nesting inside = (is_array ? occ_open_array : occ_open_document)(d->conditions, name);
  bool done = (is_array ? diff_arrays : diff_documents)(d, before, after, &start);
  d->depth--;
  d->prefix.length = prefix;
  if (done && worth_paths(d, &start)) {
    occ_close_condition(d->conditions, &inside);
    return true;
  }
  occ_drop_condition(d->conditions, &inside);
  d->set.length = start.set;
  d->unset.length = start.unset;
  d->paths = start.paths;
  return false;
}

/* `name` is what conditions call the value. */
static void diff_value(differ *d, const char *name, const occ_field *before, const occ_field *after,
                       bool tests_whole) {
  bool comparable = before != NULL && before->type == after->type &&
                    occ_is_container(after->type) && d->depth < OCC_MAX_DEPTH;
  occ_conditions *conditions = d->conditions;
  tests_whole |= d->depth > MAX_CONDITION_DEPTH;
  d->conditions = tests_whole ? NULL : conditions;
  bool has_paths = comparable && diff_inside(d, name, before, after);
  d->conditions = conditions;
  if (!has_paths) {
    add_path(d, &d->set, after);
  }
  if (!has_paths || tests_whole) {
    require_old(d, name, before);
  }
}

static bool finish(occ_bytes *fields, bson_t *into) {
  occ_bytes_add(fields, "", 1);
  occ_store32(fields->data, (uint32_t)fields->length);
  bson_t view;
  return fields->length == OCC_EMPTY_SIZE ||
         (bson_init_static(&view, fields->data, fields->length) && bson_concat(into, &view));
}

static bool diff_roots(differ *d, const bson_t *before, const bson_t *after) {
  occ_field old = occ_root(bson_get_data(before), before->len);
  occ_field new = occ_root(bson_get_data(after), after->len);
  const uint8_t length[4] = {0};
  occ_bytes_add(&d->set, length, sizeof length);
  occ_bytes_add(&d->unset, length, sizeof length);
  return occ_same_value(&old, &new) || diff_documents(d, &old, &new, NULL);
}

static void free_differ(differ *d) {
  bson_free(d->set.data);
  bson_free(d->unset.data);
  bson_free(d->prefix.data);
}

bool occ_diff(const bson_t *before, const bson_t *after, const char *const *ignored, bson_t *set,
              bson_t *unset, occ_conditions *conditions) {
  differ d = {.depth = 1, .ignored = ignored, .conditions = conditions};
  bool done =
      diff_roots(&d, before, after) && (!set || (finish(&d.set, set) && finish(&d.unset, unset)));
  free_differ(&d);
  return done;
}

size_t occ_field_conditions(const bson_t *before, const char *const *ignored,
                            occ_conditions *conditions, bson_t *rest) {
  differ d = {.depth = 1, .ignored = ignored, .conditions = conditions};
  occ_field root = occ_root(bson_get_data(before), before->len);
  bool has_paths = has_unique_names(&root);
  const uint8_t length[4] = {0};
  occ_bytes_add(&d.set, length, sizeof length);
  size_t count = 0;
  occ_field old;
  for (occ_reader reader = occ_open(&root); occ_read(&reader, &old);) {
    if (is_ignored(&d, old.key)) {
      continue;
    }
    bool has_room = occ_has_room(conditions, &old);
    if (has_paths && can_be_path(&old) && (count < MAX_PATHS || !has_room)) {
      require_old(&d, old.key, &old);
    } else if (has_room) {
      add_path(&d, &d.set, &old);
      conditions->room -= old.key_length + 2 + old.size;
    }
    count++;
  }
  finish(&d.set, rest);
  free_differ(&d);
  return count;
}
