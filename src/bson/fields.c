#include "bson/fields.h"

bool occ_view(const bson_iter_t *iter, bson_t *view) {
  const uint8_t *data = NULL;
  uint32_t size = 0;
  if (BSON_ITER_HOLDS_DOCUMENT(iter)) {
    bson_iter_document(iter, &size, &data);
  } else if (BSON_ITER_HOLDS_ARRAY(iter)) {
    bson_iter_array(iter, &size, &data);
  }
  return data && bson_init_static(view, data, size);
}

bool occ_view_field(const bson_t *doc, const char *name, bson_t *view) {
  bson_iter_t iter;
  return bson_iter_init_find(&iter, doc, name) && occ_view(&iter, view);
}

const bson_t *occ_view_bytes(const uint8_t *document, bson_t *view) {
  bson_init_static(view, document, occ_load32(document));
  return view;
}

const char *occ_text_field(const bson_t *doc, const char *name) {
  bson_iter_t iter;
  bool found = bson_iter_init_find(&iter, doc, name) && BSON_ITER_HOLDS_UTF8(&iter);
  return found ? bson_iter_utf8(&iter, NULL) : NULL;
}

int64_t occ_number_field(const bson_t *doc, const char *name) {
  bson_iter_t iter;
  return bson_iter_init_find(&iter, doc, name) ? bson_iter_as_int64(&iter) : 0;
}

bool occ_flag_field(const bson_t *doc, const char *name) {
  bson_iter_t iter;
  return bson_iter_init_find(&iter, doc, name) && bson_iter_as_bool(&iter);
}

static size_t field_size(const bson_iter_t *iter) {
  return iter->next_off - iter->off;
}

bool occ_same_field(const bson_iter_t *left, const bson_iter_t *right) {
  return field_size(left) == field_size(right) &&
         memcmp(left->raw + left->off, right->raw + right->off, field_size(left)) == 0;
}

/* bson_append_iter would tidy what it copies, such as the flags of a regular expression. */
static uint8_t *copy_field(uint8_t *end, const bson_iter_t *iter) {
  memcpy(end, iter->raw + iter->off, field_size(iter));
  return end + field_size(iter);
}

static bool is_id(const bson_iter_t *iter) {
  return strcmp(bson_iter_key(iter), "_id") == 0;
}

void occ_put_fields(const bson_t *doc, const bson_t *fields, bson_t *out) {
  uint8_t *start = bson_malloc((size_t)doc->len + fields->len);
  uint8_t *end = start + sizeof(uint32_t);
  bson_iter_t iter;
  bson_iter_t other;
  if (bson_iter_init_find(&iter, fields, "_id") || bson_iter_init_find(&iter, doc, "_id")) {
    end = copy_field(end, &iter);
  }

  uint32_t placed = 0; /* A bit for each of the few `fields`, since `doc` may repeat a name. */
  for (bson_iter_init(&iter, doc); bson_iter_next(&iter);) {
    uint32_t bit = 1;
    bool replaced = false;
    for (bson_iter_init(&other, fields); !replaced && bson_iter_next(&other);) {
      replaced = strcmp(bson_iter_key(&other), bson_iter_key(&iter)) == 0;
      bit <<= !replaced;
    }
    if (!is_id(&iter) && !(replaced && (placed & bit))) {
      end = copy_field(end, replaced ? &other : &iter);
    }
    placed |= replaced ? bit : 0;
  }
  for (bson_iter_init(&other, fields); bson_iter_next(&other); placed >>= 1) {
    if (!(placed & 1) && !is_id(&other)) {
      end = copy_field(end, &other);
    }
  }

  *end++ = 0;
  uint32_t size = BSON_UINT32_TO_LE((uint32_t)(end - start));
  memcpy(start, &size, sizeof size);
  bson_t joined;
  bson_init_static(&joined, start, (size_t)(end - start));
  bson_concat(out, &joined);
  bson_free(start);
}

void occ_push(bson_t *array, uint32_t *length, const bson_value_t *value) {
  char buffer[16];
  const char *index = NULL;
  bson_uint32_to_string((*length)++, &index, buffer, sizeof buffer);
  BSON_APPEND_VALUE(array, index, value);
}

void occ_push_last(const bson_t *values, uint32_t most, bson_t *array, uint32_t *length) {
  uint32_t left = bson_count_keys(values);
  bson_iter_t iter;
  for (bson_iter_init(&iter, values); bson_iter_next(&iter); left--) {
    if (left <= most) {
      occ_push(array, length, bson_iter_value(&iter));
    }
  }
}

bson_value_t occ_document_value(const bson_t *doc) {
  return (bson_value_t){
      .value_type = BSON_TYPE_DOCUMENT,
      .value.v_doc = {.data = (uint8_t *)bson_get_data(doc), .data_len = doc->len},
  };
}

void occ_append_bytes(bson_t *out, const char *name, const uint8_t *document, bson_type_t type) {
  bson_t view;
  occ_view_bytes(document, &view);
  (type == BSON_TYPE_ARRAY ? bson_append_array : bson_append_document)(out, name, -1, &view);
}

void occ_begin_element(bson_t *array, size_t index, bson_t *element) {
  char buffer[16];
  const char *name = NULL;
  bson_uint32_to_string((uint32_t)index, &name, buffer, sizeof buffer);
  BSON_APPEND_DOCUMENT_BEGIN(array, name, element);
}

void occ_append_wrapped(bson_t *out, const char *name, const char *key, const bson_value_t *value) {
  bson_t wrapper;
  BSON_APPEND_DOCUMENT_BEGIN(out, name, &wrapper);
  BSON_APPEND_VALUE(&wrapper, key, value);
  bson_append_document_end(out, &wrapper);
}
