#include "occ/document/log.h"

#include "bson/apply.h"
#include "bson/compare.h"
#include "bson/fields.h"
#include "bson/uuid.h"
#include "occ/document/notes.h"

#define ENTRY_PREFIX OCC_LEASE_PATH ".log."

enum {
  ID_SIZE = 8,
  ROWS = 4,
  ROW_SIZE = 16,
  BINARY_HEAD = 5, /* A length and a subtype. */
  ENTRY_OVERHEAD = (2 * ID_SIZE) + 2 + BINARY_HEAD,
};

static const char digits[] = "0123456789abcdef";
/* An entry takes one of each row, so two entries seldom want all the same ones. */
static const char spare_names[ROWS][ROW_SIZE + 1] = {"0123456789abcdef", "ghijklmnopqrstuv",
                                                     "ABCDEFGHIJKLMNOP", "QRSTUVWXYZwxyz+-"};

void occ_log_begin(bson_t *note) {
  bson_t spares;
  BSON_APPEND_INT32(note, "logged", 0);
  BSON_APPEND_DOCUMENT_BEGIN(note, "spare", &spares);
  for (int i = 0; i < ROWS * ROW_SIZE; i++) {
    bson_append_null(&spares, &spare_names[i / ROW_SIZE][i % ROW_SIZE], 1);
  }
  bson_append_document_end(note, &spares);
}

void occ_log_leave_out(const bson_t *note, bson_t *out) {
  bson_copy_to_excluding_noinit(note, out, "log", "spare", NULL);
}

double occ_log_fullness(const bson_t *state) {
  bson_t note;
  if (!occ_note_read(state, "lease", &note) || !bson_has_field(&note, "logged")) {
    return -1;
  }
  int64_t logged = occ_number_field(&note, "logged");
  return (double)(logged > 0 ? logged : bson_has_field(&note, "log")) / OCC_LOG_LIMIT;
}

static void add_hex(occ_bytes *out, const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) {
    occ_bytes_add(out, (char[]){digits[bytes[i] >> 4], digits[bytes[i] & 15]}, 2);
  }
}

/* The path of a new entry, for bson_free. Its name is a random id, and then `tail` if given. */
static char *new_entry_path(const bson_t *tail) {
  uint8_t id[ID_SIZE];
  occ_random(id, sizeof id);
  occ_bytes path = {0};
  occ_bytes_add(&path, ENTRY_PREFIX, strlen(ENTRY_PREFIX));
  add_hex(&path, id, sizeof id);
  if (tail) {
    add_hex(&path, bson_get_data(tail), tail->len);
  }
  occ_bytes_add(&path, "", 1);
  return (char *)path.data;
}

void occ_log_add(const bson_t *update, bson_t *set, bson_t *inc) {
  char *path = new_entry_path(NULL);
  BSON_APPEND_BINARY(set, path, BSON_SUBTYPE_BINARY, bson_get_data(update), update->len);
  BSON_APPEND_INT32(inc, OCC_LOGGED_PATH, (int32_t)update->len + ENTRY_OVERHEAD);
  bson_free(path);
}

/* A name is all that $rename can give, so this entry has its update in its name. */
void occ_log_add_if_present(const bson_t *update, bson_t *operators) {
  char *path = new_entry_path(update);
  uint8_t picks[ROWS];
  occ_random(picks, sizeof picks);
  bson_t renames;
  BSON_APPEND_DOCUMENT_BEGIN(operators, "$rename", &renames);
  /* Each row repeats the name in the command. */
  for (int row = 0; row < (update->len < OCC_LOG_LIMIT ? ROWS : 1); row++) {
    char *from =
        bson_strdup_printf(OCC_LEASE_PATH ".spare.%c", spare_names[row][picks[row] % ROW_SIZE]);
    char *to = bson_strdup_printf("%s.%d", path, row);
    BSON_APPEND_UTF8(&renames, from, to);
    bson_free(to);
    bson_free(from);
  }
  bson_append_document_end(operators, &renames);
  bson_free(path);
}

static occ_index index_log(const bson_t *state) {
  bson_t note;
  bson_t log;
  if (!occ_note_read(state, "lease", &note) || !occ_view_field(&note, "log", &log)) {
    return occ_index_new(NULL);
  }
  occ_field entries = occ_root(bson_get_data(&log), log.len);
  return occ_index_new(&entries);
}

static void read_entry(const occ_field *entry, occ_bytes *update) {
  if (entry->type == BSON_TYPE_BINARY) {
    occ_bytes_add(update, entry->value + BINARY_HEAD, entry->size - BINARY_HEAD);
  } else if (strspn(entry->key, digits) == entry->key_length) {
    for (size_t at = 2 * (size_t)ID_SIZE; at + 1 < entry->key_length; at += 2) {
      uint8_t byte = (uint8_t)(((strchr(digits, entry->key[at]) - digits) << 4) |
                               (strchr(digits, entry->key[at + 1]) - digits));
      occ_bytes_add(update, &byte, 1);
    }
  }
}

/* An entry that cannot be read is left out, and the merge then finds what its update changed. */
static void append_update(const occ_field *entry, bson_t *updates, uint32_t *count) {
  occ_bytes bytes = {0};
  read_entry(entry, &bytes);
  occ_field update = occ_root(bytes.data, bytes.length);
  if (occ_is_framed(update.value, update.size) && occ_is_well_formed(&update) &&
      occ_can_replay(&update, false)) {
    char key[OCC_INTEGER_TEXT_SIZE];
    occ_format_integer((*count)++, key);
    occ_append_bytes(updates, key, update.value, BSON_TYPE_DOCUMENT);
  }
  bson_free(bytes.data);
}

void occ_log_unseen(const bson_t *base, const bson_t *stored, bson_t *updates) {
  occ_index seen = index_log(base);
  occ_index all = index_log(stored);
  uint32_t count = 0;
  for (size_t i = 0; i < all.count; i++) {
    if (occ_index_find(&seen, &all.entries[i].field) == NULL) {
      append_update(&all.entries[i].field, updates, &count);
    }
  }
  occ_index_free(&all);
  occ_index_free(&seen);
}
