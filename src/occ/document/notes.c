#include "occ/document/notes.h"

#include "bson/fields.h"

static void view_record(const bson_t *state, bson_t *record) {
  if (!occ_view_field(state, OCC_RECEIPTS_FIELD, record)) {
    bson_init(record);
  }
}

bool occ_note_read(const bson_t *state, const char *name, bson_t *note) {
  bson_t record;
  bson_iter_t iter;
  view_record(state, &record);
  return bson_iter_init_find(&iter, &record, name) && BSON_ITER_HOLDS_DOCUMENT(&iter) &&
         occ_view(&iter, note);
}

void occ_note_put(const bson_t *state, const char *name, const bson_t *note, bson_t *out) {
  bson_t earlier;
  view_record(state, &earlier);
  if (!note && !bson_has_field(&earlier, name)) {
    bson_concat(out, state);
    return;
  }
  bson_t fields = BSON_INITIALIZER;
  bson_t record;
  BSON_APPEND_DOCUMENT_BEGIN(&fields, OCC_RECEIPTS_FIELD, &record);
  bson_copy_to_excluding_noinit(&earlier, &record, name, NULL);
  if (note) {
    BSON_APPEND_DOCUMENT(&record, name, note);
  }
  bson_append_document_end(&fields, &record);
  occ_put_fields(state, &fields, out);
  bson_destroy(&fields);
}

/* Appends the notes of `record` that `other` lacks and, with `differing`, has another value for. */
static void append_notes(const bson_t *record, const bson_t *other, bool differing, bson_t *out) {
  bson_iter_t iter;
  bson_iter_t found;
  for (bson_iter_init(&iter, record); bson_iter_next(&iter);) {
    if (BSON_ITER_HOLDS_DOCUMENT(&iter) &&
        (!bson_iter_init_find(&found, other, bson_iter_key(&iter)) ||
         (differing && !occ_same_field(&iter, &found)))) {
      char *path = bson_strdup_printf(OCC_RECEIPTS_FIELD ".%s", bson_iter_key(&iter));
      bson_append_iter(out, path, -1, &iter);
      bson_free(path);
    }
  }
}

void occ_notes_diff(const bson_t *before, const bson_t *after, bson_t *set, bson_t *unset) {
  bson_t earlier;
  bson_t later;
  view_record(before, &earlier);
  view_record(after, &later);
  append_notes(&later, &earlier, true, set);
  append_notes(&earlier, &later, false, unset);
}
