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

occ_proof occ_receipts_prove(const occ_rules *rules, const bson_t *stored, const bson_t *receipt,
                             const uint8_t *earlier, occ_version *made) {
  bson_t commits;
  occ_version base;
  if (!occ_receipts_list(stored, OCC_COMMITS, &commits)) {
    return OCC_UNPROVEN;
  }
  bool has_base = occ_version_in(rules, receipt, "v", &base, NULL);
  occ_proof proof = OCC_UNPROVEN;
  bson_t entry;
  bson_iter_t iter;
  for (bson_iter_init(&iter, &commits); bson_iter_next(&iter) && occ_view(&iter, &entry);) {
    if (same_token(&entry, receipt)) {
      bool followed = bson_iter_next(&iter) && occ_view(&iter, &entry);
      if (!occ_version_in(rules, followed ? &entry : stored, followed ? "v" : rules->field, made,
                          NULL)) {
        *made = (occ_version){.stored_as = BSON_TYPE_TIMESTAMP};
      }
      return followed ? OCC_LANDED : OCC_LANDED_LAST;
    }
    /* The oldest entries go first, so ours would still be there, after the one that it followed. */
    bson_t view;
    if (earlier && same_token(&entry, occ_view_bytes(earlier, &view))) {
      proof = OCC_LOST;
    }
    occ_version replaced;
    if (has_base && occ_version_in(rules, &entry, "v", &replaced, NULL) &&
        occ_version_equal(&replaced, &base)) {
      proof = OCC_LOST;
    }
  }
  /* An insert's receipt also has no version, and a write can land while its base is stored. */
  occ_version current;
  bool moved = occ_version_of(rules, stored, &current, NULL) && !occ_version_equal(&current, &base);
  return moved ? proof : OCC_UNPROVEN;
}
