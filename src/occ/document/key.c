#include "occ/document/key.h"

#include "bson/fields.h"

static size_t count_parts(const char *path) {
  size_t count = 1;
  for (; *path != '\0'; path++) {
    count += *path == '.';
  }
  return count;
}

bool occ_key_check(const bson_t *key, bson_error_t *error) {
  bson_iter_t iter;
  for (bson_iter_init(&iter, key); bson_iter_next(&iter);) {
    const char *path = bson_iter_key(&iter);
    if (path[0] == '$' || path[0] == '\0') {
      return OCC_INVALID(error, "\"%s\" is not a field name; a key holds no operators", path);
    }
    if (count_parts(path) > OCC_MAX_DEPTH) {
      return OCC_INVALID(error, "a key's path has more parts than a document can have levels");
    }
    bool is_id = strcmp(path, "_id") == 0;
    if (is_id && (BSON_ITER_HOLDS_ARRAY(&iter) || BSON_ITER_HOLDS_REGEX(&iter))) {
      return OCC_INVALID(error, "_id cannot be an array or a regular expression");
    }
  }
  return true;
}

static bool looks_like_operator(const bson_iter_t *value) {
  bson_iter_t first;
  return BSON_ITER_HOLDS_DOCUMENT(value) && bson_iter_recurse(value, &first) &&
         bson_iter_next(&first) && bson_iter_key(&first)[0] == '$';
}

/* Other values go bare, which keeps the server's fast path for a look-up by _id. */
static void append_equals(bson_t *filter, const char *path, bson_iter_t *value) {
  if (looks_like_operator(value)) {
    /* That path fails on such a value in MongoDB 8.3. A second condition avoids it. */
    BCON_APPEND(filter, path, "{", "$eq", BCON_ITER(value), "$type", "object", "}");
  } else if (BSON_ITER_HOLDS_DOCUMENT(value) || BSON_ITER_HOLDS_REGEX(value)) {
    occ_append_wrapped(filter, path, "$eq", bson_iter_value(value));
  } else {
    bson_append_iter(filter, path, -1, value);
  }
}

void occ_key_append_condition(bson_iter_t *field, bson_t *filter) {
  const char *path = bson_iter_key(field);
  if (BSON_ITER_HOLDS_NULL(field) && strcmp(path, "_id") != 0) {
    /* A bare null would also match every document that lacks the field. */
    BCON_APPEND(filter, path, "{", "$type", "null", "}");
  } else {
    append_equals(filter, path, field);
  }
}

void occ_key_filter(const bson_t *key, bson_t *filter) {
  bson_iter_t iter;
  for (bson_iter_init(&iter, key); bson_iter_next(&iter);) {
    occ_key_append_condition(&iter, filter);
  }
}

/* The only value of a key, if it is one that $in takes for what it is. */
static bool sole_value(const bson_t *key, bson_iter_t *value) {
  return bson_count_keys(key) == 1 && bson_iter_init(value, key) && bson_iter_next(value) &&
         !BSON_ITER_HOLDS_DOCUMENT(value) && !BSON_ITER_HOLDS_REGEX(value) &&
         !BSON_ITER_HOLDS_NULL(value);
}

void occ_keys_filter(const uint8_t *const *keys, size_t count, bool as_ranges, bson_t *filter) {
  bson_t values = BSON_INITIALIZER;
  bson_t branches = BSON_INITIALIZER;
  uint32_t value_count = 0;
  size_t branch_count = 0;
  const char *path = NULL;
  bson_t key;
  bson_t branch;
  bson_iter_t value;
  for (size_t i = 0; i < count; i++) {
    bool is_plain = sole_value(occ_view_bytes(keys[i], &key), &value);
    if (is_plain && !as_ranges) {
      path = bson_iter_key(&value);
      occ_push(&values, &value_count, bson_iter_value(&value));
      continue;
    }
    occ_begin_element(&branches, branch_count++, &branch);
    if (is_plain) {
      BCON_APPEND(&branch, bson_iter_key(&value), "{", "$gte", BCON_ITER(&value), "$lte",
                  BCON_ITER(&value), "}");
    } else {
      occ_key_filter(&key, &branch);
    }
    bson_append_document_end(&branches, &branch);
  }
  if (path && branch_count == 0) {
    BCON_APPEND(filter, path, "{", "$in", BCON_ARRAY(&values), "}");
  } else {
    if (path) {
      occ_begin_element(&branches, branch_count, &branch);
      BCON_APPEND(&branch, path, "{", "$in", BCON_ARRAY(&values), "}");
      bson_append_document_end(&branches, &branch);
    }
    BSON_APPEND_ARRAY(filter, "$or", &branches);
  }
  bson_destroy(&branches);
  bson_destroy(&values);
}

bool occ_keys_have_same_fields(const uint8_t *left, const uint8_t *right) {
  occ_field roots[] = {occ_root(left, occ_load32(left)), occ_root(right, occ_load32(right))};
  occ_reader ours = occ_open(&roots[0]);
  occ_reader theirs = occ_open(&roots[1]);
  for (occ_field one, other; occ_read(&ours, &one);) {
    if (!occ_read(&theirs, &other) || strcmp(one.key, other.key) != 0) {
      return false;
    }
  }
  return occ_finished(&theirs);
}

void occ_key_of(const bson_t *doc, bson_t *key) {
  bson_iter_t id;
  if (bson_iter_init_find(&id, doc, "_id")) {
    bson_append_iter(key, NULL, 0, &id);
  }
}

static bool find_path(const bson_t *doc, const char *path, bson_iter_t *value) {
  bson_iter_t root;
  return bson_iter_init(&root, doc) && bson_iter_find_descendant(&root, path, value);
}

void occ_document_filter(const occ_rules *rules, const bson_t *doc, bson_t *filter) {
  bson_iter_t value;
  if (bson_iter_init_find(&value, doc, "_id")) {
    append_equals(filter, "_id", &value);
  }
  for (const char *const *path = rules->shard_fields; *path; path++) {
    if (occ_rules_own_path(rules, *path)) {
      continue;
    }
    if (find_path(doc, *path, &value)) {
      append_equals(filter, *path, &value);
    } else {
      BSON_APPEND_NULL(filter, *path);
    }
  }
}

static bool is_whole(const bson_iter_t *value) {
  if (!BSON_ITER_HOLDS_DOUBLE(value)) {
    return BSON_ITER_HOLDS_INT(value);
  }
  double number = bson_iter_double(value);
  return number >= -0x1p63 && number < 0x1p63 && (double)(int64_t)number == number;
}

static void append_comparable(bson_t *out, const char *path, const bson_iter_t *value) {
  if (is_whole(value)) {
    BSON_APPEND_INT64(out, path, bson_iter_as_int64(value));
  } else {
    bson_append_iter(out, path, -1, value);
  }
}

void occ_key_identity(const bson_t *key, bson_t *identity) {
  bson_iter_t field;
  for (bson_iter_init(&field, key); bson_iter_next(&field);) {
    append_comparable(identity, bson_iter_key(&field), &field);
  }
}

static bool find_outside_arrays(const bson_t *doc, const char *path, bson_iter_t *value) {
  bson_iter_init(value, doc);
  for (size_t length; bson_iter_find_w_len(value, path, (int)(length = strcspn(path, ".")));) {
    if (path[length] == '\0') {
      return !BSON_ITER_HOLDS_ARRAY(value);
    }
    bson_iter_t parent = *value;
    if (!BSON_ITER_HOLDS_DOCUMENT(&parent) || !bson_iter_recurse(&parent, value)) {
      return false;
    }
    path += length + 1;
  }
  return false;
}

bool occ_key_identity_in(const bson_t *key, const bson_t *doc, bson_t *identity) {
  bson_iter_t field;
  bson_iter_t value;
  for (bson_iter_init(&field, key); bson_iter_next(&field);) {
    if (!find_outside_arrays(doc, bson_iter_key(&field), &value)) {
      return false;
    }
    append_comparable(identity, bson_iter_key(&field), &value);
  }
  return true;
}

static bool same_value(const bson_iter_t *left, const bson_iter_t *right) {
  bson_t ours = BSON_INITIALIZER;
  bson_t theirs = BSON_INITIALIZER;
  append_comparable(&ours, "", left);
  append_comparable(&theirs, "", right);
  bool same = bson_equal(&ours, &theirs);
  bson_destroy(&theirs);
  bson_destroy(&ours);
  return same;
}

/* As in the server's queries, an array is matched by any of its elements. */
static bool matches(const bson_iter_t *wanted, const bson_iter_t *value) {
  bool found = same_value(wanted, value);
  bson_iter_t element;
  if (BSON_ITER_HOLDS_ARRAY(value) && bson_iter_recurse(value, &element)) {
    while (!found && bson_iter_next(&element)) {
      found = same_value(wanted, &element);
    }
  }
  return found;
}

bool occ_key_finds(const bson_t *key, const bson_t *doc) {
  bson_iter_t field;
  bson_iter_t value;
  for (bson_iter_init(&field, key); bson_iter_next(&field);) {
    if (!find_path(doc, bson_iter_key(&field), &value) || !matches(&field, &value)) {
      return false;
    }
  }
  return true;
}
