#include "bson/compare.h"

#include "bson/align.h"

static bool same_at(const occ_field *a, const occ_field *b, int depth);

static bool same_fields(const occ_field *a, const occ_field *b, int depth) {
  occ_index left = occ_index_new(a);
  occ_index right = occ_index_new(b);
  bool same = left.count == right.count && !left.repeats_keys && !right.repeats_keys;
  for (size_t i = 0; same && i < left.count; i++) {
    const occ_field *field = &left.entries[i].field;
    same = same_at(field, occ_index_find(&right, field), depth + 1);
  }
  occ_index_free(&left);
  occ_index_free(&right);
  return same;
}

static bool same_at(const occ_field *a, const occ_field *b, int depth) {
  if (a == NULL || b == NULL) {
    return a == b;
  }
  if (a->type != b->type || a->size != b->size) {
    return false;
  }
  return occ_same_value(a, b) ||
         (occ_is_container(a->type) && depth < OCC_MAX_MESSAGE_DEPTH && same_fields(a, b, depth));
}

bool occ_same_content(const occ_field *a, const occ_field *b) {
  return same_at(a, b, 0);
}

static bool read_but(occ_reader *reader, const char *skipped, occ_field *field) {
  while (occ_read(reader, field)) {
    if (skipped == NULL || strcmp(field->key, skipped) != 0) {
      return true;
    }
  }
  return false;
}

bool occ_same_bytes_but(const occ_field *a, const occ_field *b, const char *skipped) {
  occ_reader lefts = occ_open(a);
  occ_reader rights = occ_open(b);
  occ_field left;
  occ_field right;
  while (occ_read(&lefts, &left)) {
    if (!read_but(&rights, skipped, &right) || strcmp(left.key, right.key) != 0 ||
        !occ_same_value(&left, &right)) {
      return false;
    }
  }
  return !read_but(&rights, skipped, &right);
}

static bool is_well_formed_at(const occ_field *container, int depth) {
  occ_reader reader = occ_open(container);
  for (occ_field field; occ_read(&reader, &field);) {
    if (field.type == BSON_TYPE_CODEWSCOPE) {
      field = occ_scope(&field);
    }
    if (occ_is_container(field.type) &&
        (depth == OCC_MAX_MESSAGE_DEPTH || !is_well_formed_at(&field, depth + 1))) {
      return false;
    }
  }
  return occ_finished(&reader);
}

bool occ_is_well_formed(const occ_field *document) {
  return is_well_formed_at(document, 1);
}

/* A sum over the fields, so that their order does not count. An element's key is its position. */
static uint64_t hash_content(const occ_field *value, int depth) {
  if (!occ_is_container(value->type) || depth == OCC_MAX_MESSAGE_DEPTH) {
    return occ_hash(value->value, value->size) + value->type;
  }
  uint64_t sum = value->type;
  occ_field field;
  for (occ_reader reader = occ_open(value); occ_read(&reader, &field);) {
    const uint64_t pair[] = {occ_hash(field.key, field.key_length),
                             hash_content(&field, depth + 1)};
    sum += occ_hash(pair, sizeof pair);
  }
  return sum;
}

static void describe(const occ_index *list, occ_identify *identify, occ_item *items) {
  for (size_t i = 0; i < list->count; i++) {
    const occ_field *element = &list->entries[i].field;
    occ_field identity = identify ? identify(element) : *element;
    items[i] = (occ_item){.kind = element->type, .bits = hash_content(&identity, 0)};
  }
}

void occ_pair_elements(const occ_index *before, const occ_index *after, occ_identify *identify,
                       uint32_t *partners) {
  occ_item *olds = bson_malloc((before->count + after->count + 1) * sizeof *olds);
  occ_item *news = olds + before->count;
  describe(before, identify, olds);
  describe(after, identify, news);
  occ_align(olds, before->count, news, after->count);
  for (size_t i = 0; i < after->count; i++) {
    partners[i] = news[i].partner;
  }
  bson_free(olds);
}
