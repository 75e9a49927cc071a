#include "bson/index.h"

static occ_reader open_any(const occ_field *value) {
  return value && occ_is_container(value->type) ? occ_open(value) : (occ_reader){NULL, NULL};
}

static size_t count_fields(const occ_field *container) {
  size_t count = 0;
  occ_field field;
  for (occ_reader reader = open_any(container); occ_read(&reader, &field);) {
    count++;
  }
  return count;
}

/* There are fewer than four slots for each field, and one for none. */
size_t occ_index_size(const occ_field *container) {
  return (count_fields(container) + 1) * (sizeof(occ_entry) + (4 * sizeof(uint32_t)));
}

static uint32_t *slot_for(const occ_index *index, const occ_field *like) {
  size_t at = occ_hash(like->key, like->key_length) & index->mask;
  while (index->slots[at] != 0 &&
         strcmp(index->entries[index->slots[at] - 1].field.key, like->key) != 0) {
    at = (at + 1) & index->mask;
  }
  return &index->slots[at];
}

static void number_elements(const occ_index *index) {
  for (size_t i = 0; i < index->count; i++) {
    occ_entry *entry = &index->entries[i];
    entry->field.key_length = occ_format_integer((int64_t)i + 1, entry->number);
    entry->field.key = entry->number;
  }
}

static void hash_keys(occ_index *index) {
  while (index->mask + 1 < index->count * 2) {
    index->mask = (index->mask * 2) + 1;
  }
  index->slots = memset(index->entries + index->count, 0, (index->mask + 1) * sizeof(uint32_t));
  for (size_t i = 0; i < index->count; i++) {
    uint32_t *slot = slot_for(index, &index->entries[i].field);
    if (*slot != 0) {
      index->entries[i].is_repeat = index->repeats_keys = true;
    } else {
      *slot = (uint32_t)i + 1;
    }
  }
}

occ_index occ_index_init(void *memory, const occ_field *container) {
  occ_index index = {.entries = memory};
  occ_field field;
  for (occ_reader reader = open_any(container); occ_read(&reader, &field);) {
    index.entries[index.count++] = (occ_entry){.field = field};
  }
  if (container && container->type == BSON_TYPE_DOCUMENT) {
    hash_keys(&index);
  } else {
    number_elements(&index);
  }
  return index;
}

occ_index occ_index_new(const occ_field *container) {
  return occ_index_init(bson_malloc(occ_index_size(container)), container);
}

void occ_index_free(occ_index *index) {
  bson_free(index->entries);
}

const occ_field *occ_index_find(const occ_index *index, const occ_field *like) {
  int64_t position = 0;
  if (index->slots != NULL) {
    position = *slot_for(index, like);
  } else if (!occ_parse_integer(like->key, like->key_length, &position)) {
    return NULL;
  }
  bool found = position >= 1 && (uint64_t)position <= index->count;
  return found ? &index->entries[position - 1].field : NULL;
}
