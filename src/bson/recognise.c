#include "bson/recognise.h"

#include "bson/align.h"
#include "bson/compare.h"

static bool find_id(const occ_field *element, occ_field *id) {
  if (element->type != BSON_TYPE_DOCUMENT) {
    return false;
  }
  bool found = false;
  occ_field field;
  for (occ_reader reader = occ_open(element); occ_read(&reader, &field);) {
    if (strcmp(field.key, "_id") == 0 || (!found && strcmp(field.key, "id") == 0)) {
      *id = field;
      found = true;
    }
  }
  return found;
}

static occ_field identify(const occ_field *element) {
  occ_field id;
  return find_id(element, &id) ? id : *element;
}

/* A reference to one mail must not come to show another. */
static bool have_other_ids(const occ_field *a, const occ_field *b) {
  occ_field left;
  occ_field right;
  return find_id(a, &left) && find_id(b, &right) && !occ_same_content(&left, &right);
}

/* Elements with one id, such as two swords, are told apart by content first. */
static void pair_rest_by_id(const occ_index *olds, const occ_index *news, uint32_t *partners) {
  size_t total = olds->count + news->count + 1;
  occ_entry *entries = bson_malloc(total * sizeof *entries);
  uint32_t *positions = bson_malloc(2 * total * sizeof *positions);
  bool *is_taken = bson_malloc0(total);
  occ_index rest_new = {.entries = entries};
  for (size_t i = 0; i < news->count; i++) {
    const occ_field *element = &news->entries[i].field;
    bool is_paired = partners[i] < olds->count;
    occ_field id;
    if (find_id(element, &id) &&
        !(is_paired && occ_same_content(&olds->entries[partners[i]].field, element))) {
      positions[rest_new.count] = (uint32_t)i;
      entries[rest_new.count++] = news->entries[i];
    } else if (is_paired) {
      is_taken[partners[i]] = true;
    }
  }
  occ_index rest_old = {.entries = entries + rest_new.count};
  for (size_t i = 0; i < olds->count; i++) {
    if (!is_taken[i]) {
      positions[rest_new.count + rest_old.count] = (uint32_t)i;
      rest_old.entries[rest_old.count++] = olds->entries[i];
    }
  }
  uint32_t *found = positions + total;
  occ_pair_elements(&rest_old, &rest_new, identify, found);
  for (size_t i = 0; i < rest_new.count; i++) {
    bool pairs = found[i] < rest_old.count &&
                 !have_other_ids(&rest_old.entries[found[i]].field, &entries[i].field);
    partners[positions[i]] = pairs ? positions[rest_new.count + found[i]] : OCC_UNPAIRED;
  }
  bson_free(is_taken);
  bson_free(positions);
  bson_free(entries);
}

void occ_recognise_elements(const occ_index *before, const occ_index *after, uint32_t *partners) {
  occ_pair_elements(before, after, NULL, partners);
  pair_rest_by_id(before, after, partners);
}
