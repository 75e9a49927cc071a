#include "bson/equal.h"

#include <stdlib.h>

#include "bson/buffer.h"

static bool is_listed(const char *const *names, const char *name) {
  while (names && *names && strcmp(*names, name) != 0) {
    names++;
  }
  return names && *names;
}

static int by_name(const void *left, const void *right) {
  return strcmp(((const occ_field *)left)->key, ((const occ_field *)right)->key);
}

static occ_bytes fields_of(const occ_field *container, const char *const *ignored) {
  occ_bytes fields = {0};
  occ_reader reader = occ_open(container);
  for (occ_field field; occ_read(&reader, &field);) {
    if (!is_listed(ignored, field.key)) {
      occ_bytes_add(&fields, &field, sizeof field);
    }
  }
  if (fields.data && container->type == BSON_TYPE_DOCUMENT) {
    qsort(fields.data, fields.length / sizeof(occ_field), sizeof(occ_field), by_name);
  }
  return fields;
}

static int64_t integer_of(const occ_field *number) {
  return number->type == BSON_TYPE_INT32 ? (int32_t)occ_load32(number->value)
                                         : (int64_t)occ_load64(number->value);
}

static bool equal_numbers(const occ_field *left, const occ_field *right) {
  if (left->type != BSON_TYPE_DOUBLE) {
    return right->type == BSON_TYPE_DOUBLE ? equal_numbers(right, left)
                                           : integer_of(left) == integer_of(right);
  }
  double number = occ_load_double(left->value);
  if (right->type == BSON_TYPE_DOUBLE) {
    return number == occ_load_double(right->value);
  }
  return number == (double)integer_of(right) && number < 0x1p63 &&
         (int64_t)number == integer_of(right);
}

static bool equal_values(const occ_field *left, const occ_field *right, const char *const *ignored,
                         int depth) {
  if (occ_same_value(left, right)) {
    return true;
  }
  if (occ_is_number(left->type) && occ_is_number(right->type)) {
    return equal_numbers(left, right);
  }
  if (left->type != right->type || !occ_is_container(left->type) || depth > OCC_MAX_MESSAGE_DEPTH) {
    return false;
  }
  occ_bytes ours = fields_of(left, ignored);
  occ_bytes theirs = fields_of(right, ignored);
  bool equal = ours.length == theirs.length;
  for (size_t at = 0; equal && at < ours.length; at += sizeof(occ_field)) {
    const occ_field *one = (const occ_field *)(ours.data + at);
    const occ_field *other = (const occ_field *)(theirs.data + at);
    equal = by_name(one, other) == 0 && equal_values(one, other, NULL, depth + 1);
  }
  bson_free(ours.data);
  bson_free(theirs.data);
  return equal;
}

bool occ_equal_values(const occ_field *left, const occ_field *right) {
  return equal_values(left, right, NULL, 1);
}

bool occ_equal_documents(const bson_t *left, const bson_t *right, const char *const *ignored) {
  occ_field ours = occ_root(bson_get_data(left), left->len);
  occ_field theirs = occ_root(bson_get_data(right), right->len);
  return equal_values(&ours, &theirs, ignored, 1);
}
