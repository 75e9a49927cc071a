#include "bson/paths.h"

#include <stdlib.h>

#include "bson/buffer.h"
#include "bson/equal.h"
#include "bson/fields.h"

static bool has_name(const occ_field *field, const char *name, size_t length) {
  return field->key_length == length && memcmp(field->key, name, length) == 0;
}

/* The field that the first name of a path stands for. */
static bool find_first(const occ_field *container, const char *path, occ_field *found) {
  size_t length = strcspn(path, ".");
  for (occ_reader reader = occ_open(container); occ_read(&reader, found);) {
    if (has_name(found, path, length)) {
      return true;
    }
  }
  return false;
}

static const char *after_first(const char *path) {
  const char *end = path + strcspn(path, ".");
  return *end == '.' ? end + 1 : end;
}

const char *occ_follow_path(const occ_field *from, const char *path, occ_field *found) {
  *found = *from;
  for (; *path != '\0' && found->type == BSON_TYPE_DOCUMENT; path = after_first(path)) {
    occ_field parent = *found;
    if (!find_first(&parent, path, found)) {
      return NULL;
    }
  }
  return path;
}

bool occ_has_at_path(const occ_field *from, const char *path, const occ_field *value) {
  occ_field found;
  const char *rest = occ_follow_path(from, path, &found);
  return rest && *rest == '\0' && occ_equal_values(&found, value);
}

/* Where a new field goes: last, or in the place that it has in `stored`. The encoder keeps the
 * stored order, so a replacement that changes nothing then has the same bytes. */
static const uint8_t *place_for(const occ_field *doc, const char *path, const occ_field *stored) {
  occ_reader ours = occ_open(doc);
  if (!stored) {
    return ours.end;
  }
  size_t length = strcspn(path, ".");
  occ_reader theirs = occ_open(stored);
  for (occ_field old, kept; occ_read(&theirs, &old) && !has_name(&old, path, length);) {
    occ_reader next = ours;
    if (occ_read(&next, &kept) && has_name(&kept, old.key, old.key_length)) {
      ours = next;
    }
  }
  return ours.at;
}

/* Appends the bytes of `doc` with a value at the path. The value is `given`, or what `stored` has
 * there, which must be something. */
static void put(occ_bytes *out, const occ_field *doc, const char *path, const occ_field *given,
                const occ_field *stored) {
  static const uint8_t empty[OCC_EMPTY_SIZE] = {OCC_EMPTY_SIZE};
  const char *rest = after_first(path);
  occ_field old = *given;
  bool is_last = *rest == '\0';
  if (stored && find_first(stored, path, &old)) {
    is_last |= old.type != BSON_TYPE_DOCUMENT;
  }
  occ_field inner;
  bool is_there = find_first(doc, path, &inner);
  if (is_there && (is_last || inner.type != BSON_TYPE_DOCUMENT)) {
    occ_bytes_add(out, doc->value, doc->size);
    return;
  }
  size_t start = out->length;
  const uint8_t *cut = is_there ? inner.value : place_for(doc, path, stored);
  occ_bytes_add(out, doc->value, (size_t)(cut - doc->value));
  if (is_there) {
    cut += inner.size;
  } else {
    inner = occ_root(empty, sizeof empty);
    occ_bytes_add(out, is_last ? &old.type : &inner.type, 1);
    occ_bytes_add(out, path, strcspn(path, "."));
    occ_bytes_add(out, "", 1);
  }
  if (is_last) {
    occ_bytes_add(out, old.value, old.size);
  } else {
    put(out, &inner, rest, given, stored ? &old : NULL);
  }
  occ_bytes_add(out, cut, (size_t)(doc->value + doc->size - cut));
  occ_store32(out->data + start, (uint32_t)(out->length - start));
}

static void put_all(bson_t *doc, const bson_t *key, const occ_field *stored) {
  occ_field paths = occ_root_of(key);
  occ_reader reader = occ_open(&paths);
  for (occ_field field, found; occ_read(&reader, &field);) {
    const char *rest = stored ? occ_follow_path(stored, field.key, &found) : "";
    if (rest) {
      occ_field root = occ_root_of(doc);
      occ_bytes filled = {0};
      bson_t view;
      put(&filled, &root, field.key, &field, stored);
      bson_reinit(doc);
      bson_concat(doc, occ_view_bytes(filled.data, &view));
      bson_free(filled.data);
    }
  }
}

void occ_add_key(bson_t *doc, const bson_t *key) {
  put_all(doc, key, NULL);
}

void occ_keep_key(bson_t *doc, const bson_t *key, const bson_t *stored) {
  occ_field root = occ_root_of(stored);
  put_all(doc, key, &root);
}

/* Lists the values that a query sees at a path, through any arrays. */
static void collect(const occ_field *value, const char *path, occ_bytes *list) {
  occ_field inner;
  if (*path == '\0') {
    occ_bytes_add(list, value, sizeof *value);
  } else if (occ_is_container(value->type) && find_first(value, path, &inner)) {
    collect(&inner, after_first(path), list);
  }
  if (value->type != BSON_TYPE_ARRAY) {
    return;
  }
  for (occ_reader reader = occ_open(value); occ_read(&reader, &inner);) {
    if (*path == '\0') {
      occ_bytes_add(list, &inner, sizeof inner);
    } else if (inner.type == BSON_TYPE_DOCUMENT) {
      collect(&inner, path, list);
    }
  }
}

static int by_bytes(const void *one, const void *other) {
  const occ_field *left = one;
  const occ_field *right = other;
  if (left->type != right->type || left->size != right->size) {
    return left->type != right->type ? left->type - right->type : left->size < right->size ? -1 : 1;
  }
  return memcmp(left->value, right->value, left->size);
}

/* Only the server knows which value matched by a collation. So unless the key's very value is there
 * afterwards, all must stay. */
static bool still_matches(const occ_field *wanted, const occ_bytes *before, occ_bytes *after) {
  size_t count = after->length / sizeof *wanted;
  if (count == 0) {
    return before->length == 0;
  }
  for (size_t i = 0; i < count; i++) {
    if (occ_equal_values(wanted, (const occ_field *)after->data + i)) {
      return true;
    }
  }
  qsort(after->data, count, sizeof *wanted, by_bytes);
  for (size_t at = 0; at < before->length; at += sizeof *wanted) {
    if (!bsearch(before->data + at, after->data, count, sizeof *wanted, by_bytes)) {
      return false;
    }
  }
  return before->length > 0;
}

bool occ_key_survives(const bson_t *key, const bson_t *before, const bson_t *after) {
  const occ_field roots[] = {occ_root_of(key), occ_root_of(before), occ_root_of(after)};
  bool survives = true;
  occ_reader reader = occ_open(&roots[0]);
  for (occ_field wanted; survives && occ_read(&reader, &wanted);) {
    occ_bytes old = {0};
    occ_bytes new = {0};
    collect(&roots[1], wanted.key, &old);
    collect(&roots[2], wanted.key, &new);
    survives = still_matches(&wanted, &old, &new);
    bson_free(old.data);
    bson_free(new.data);
  }
  return survives;
}
