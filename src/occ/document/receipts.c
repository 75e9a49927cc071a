#include "occ/document/receipts.h"

#include "bson/fields.h"

void occ_receipt_new(const occ_version *base, bson_t *receipt) {
  uint8_t token[OCC_UUID_SIZE];
  occ_random_uuid(token);
  if (base) {
    occ_version_append(receipt, "v", base);
  } else {
    BSON_APPEND_BOOL(receipt, "v", false); /* Null or nothing would claim "unversioned". */
  }
  BSON_APPEND_BINARY(receipt, "t", BSON_SUBTYPE_UUID, token, sizeof token);
}

bool occ_receipts_list(const bson_t *doc, const char *list, bson_t *entries) {
  bson_t record;
  return occ_view_field(doc, OCC_RECEIPTS_FIELD, &record) && occ_view_field(&record, list, entries);
}

uint32_t occ_receipts_count(const bson_t *doc, const char *list) {
  bson_t entries;
  return occ_receipts_list(doc, list, &entries) ? bson_count_keys(&entries) : 0;
}

/* Dropping a list's oldest entry puts the whole list in the oplog. So it grows by this much, and is
 * then cut back at once. */
static uint32_t slack_of(const occ_rules *rules) {
  return rules->receipts / 8;
}

uint32_t occ_receipts_blind_limit(const occ_rules *rules) {
  uint32_t chance = 0;
  occ_random(&chance, sizeof chance);
  return chance % (slack_of(rules) + 1) == 0 ? rules->receipts : 2 * rules->receipts;
}

void occ_receipts_put(const bson_t *doc, const bson_t *parts, bson_t *fields) {
  bson_t view;
  bson_t record = BSON_INITIALIZER;
  bson_t none = BSON_INITIALIZER;
  occ_put_fields(occ_view_field(doc, OCC_RECEIPTS_FIELD, &view) ? &view : &none, parts, &record);
  BSON_APPEND_DOCUMENT(fields, OCC_RECEIPTS_FIELD, &record);
  bson_destroy(&record);
}

void occ_receipts_add(const occ_rules *rules, const bson_t *doc, const bson_value_t *receipt,
                      bson_t *fields) {
  bson_t longer = BSON_INITIALIZER;
  bson_t array;
  bson_t view;
  uint32_t length = 0;
  BSON_APPEND_ARRAY_BEGIN(&longer, OCC_COMMITS, &array);
  if (occ_receipts_list(doc, OCC_COMMITS, &view)) {
    uint32_t count = bson_count_keys(&view);
    bool has_room = count < rules->receipts + slack_of(rules);
    occ_push_last(&view, has_room ? count : rules->receipts - 1, &array, &length);
  }
  occ_push(&array, &length, receipt);
  bson_append_array_end(&longer, &array);
  occ_receipts_put(doc, &longer, fields);
  bson_destroy(&longer);
}

const uint8_t *occ_receipts_newest(const bson_t *doc) {
  const uint8_t *newest = NULL;
  bson_t commits;
  bson_t entry;
  bson_iter_t iter;
  if (occ_receipts_list(doc, OCC_COMMITS, &commits)) {
    for (bson_iter_init(&iter, &commits); bson_iter_next(&iter) && occ_view(&iter, &entry);) {
      newest = bson_get_data(&entry);
    }
  }
  return newest;
}

static bool same_token(const bson_t *left, const bson_t *right) {
  bson_iter_t ours;
  bson_iter_t theirs;
  return bson_iter_init_find(&ours, left, "t") && bson_iter_init_find(&theirs, right, "t") &&
         occ_same_field(&ours, &theirs);
}

static void add_sign(const bson_t *receipt, const char *field, bson_t *signs) {
  bson_iter_t value;
  if (bson_iter_init_find(&value, receipt, field) && !BSON_ITER_HOLDS_BOOL(&value)) {
    occ_append_wrapped(signs, OCC_COMMITS, field, bson_iter_value(&value));
  }
}

void occ_receipt_signs(const bson_t *receipt, const uint8_t *earlier, bson_t *landed,
                       bson_t *lost) {
  add_sign(receipt, "t", landed);
  add_sign(receipt, "v", lost); /* Another write has replaced the same version. */
  /* The oldest entries go first. So while the one before ours is there, ours would be too. */
  bson_t view;
  if (earlier) {
    add_sign(occ_view_bytes(earlier, &view), "t", lost);
  }
}

bool occ_receipts_find(const occ_rules *rules, const bson_t *stored, const bson_t *receipt,
                       occ_version *made) {
  *made = (occ_version){.stored_as = BSON_TYPE_TIMESTAMP};
  bson_t commits;
  bson_t entry;
  bson_iter_t iter;
  if (!occ_receipts_list(stored, OCC_COMMITS, &commits)) {
    return false;
  }
  for (bson_iter_init(&iter, &commits); bson_iter_next(&iter) && occ_view(&iter, &entry);) {
    if (same_token(&entry, receipt)) {
      bool is_followed = bson_iter_next(&iter) && occ_view(&iter, &entry);
      occ_version next;
      if (occ_version_in(rules, is_followed ? &entry : stored, is_followed ? "v" : rules->field,
                         &next, NULL)) {
        *made = next;
      }
      return !is_followed;
    }
  }
  return false;
}
