#include "feed/event.h"

#include <stdlib.h>

#include "bson/fields.h"
#include "bson/keys.h"
#include "occ/document/key.h"

void occ_event_append_stage(const char *field, bson_t *stage) {
  char *in_document = bson_strdup_printf("$fullDocument.%s", field);
  char *in_update = bson_strdup_printf("$updateDescription.updatedFields.%s", field);
  /* clang-format off */
  BCON_APPEND(stage, "$project", "{",
    "kind", "$operationType",
    "id", "$documentKey._id",
    "time", "$clusterTime",
    "transaction", "$txnNumber",
    "version", "{", "$ifNull", "[", BCON_UTF8(in_document), BCON_UTF8(in_update), "]", "}",
    "paths", "{", "$concatArrays", "[",
      "{", "$map", "{",
        "input", "{", "$objectToArray", "$updateDescription.updatedFields", "}",
        "in", "$$this.k", "}", "}",
      "$updateDescription.removedFields",
      "{", "$ifNull", "[", "$updateDescription.truncatedArrays.field", "[", "]", "]", "}",
    "]", "}",
  "}");
  /* clang-format on */
  bson_free(in_update);
  bson_free(in_document);
}

uint64_t occ_hash_at(const bson_t *doc, const char *path) {
  bson_t value = BSON_INITIALIZER;
  bson_t identity = BSON_INITIALIZER;
  bson_iter_t root;
  bson_iter_t found;
  if (bson_iter_init(&root, doc) && bson_iter_find_descendant(&root, path, &found) &&
      !BSON_ITER_HOLDS_NULL(&found)) {
    bson_append_iter(&value, "", 0, &found);
  }
  occ_key_identity(&value, &identity);
  uint64_t hash = occ_hash(bson_get_data(&identity), identity.len);
  bson_destroy(&identity);
  bson_destroy(&value);
  return hash | 1;
}

/* The server needs `_typeBits` to read some ids back out of `_data`. They follow a dash, in hex. */
char *occ_token_in(const bson_t *doc, const char *name) {
  bson_t token;
  const char *data = occ_view_field(doc, name, &token) ? occ_text_field(&token, "_data") : NULL;
  bson_iter_t field;
  if (!data || !bson_iter_init_find(&field, &token, "_typeBits")) {
    return bson_strdup(data);
  }
  const uint8_t *bits = NULL;
  uint32_t size = 0;
  bson_iter_binary(&field, NULL, &size, &bits);
  char *text = bson_malloc(strlen(data) + 2 + (2 * (size_t)size));
  char *end = text + bson_snprintf(text, strlen(data) + 2, "%s-", data);
  for (uint32_t i = 0; i < size; i++) {
    end += bson_snprintf(end, 3, "%02X", bits[i]);
  }
  return text;
}

void occ_token_append(bson_t *out, const char *name, const char *token) {
  bson_t fields;
  size_t length = strcspn(token, "-");
  BSON_APPEND_DOCUMENT_BEGIN(out, name, &fields);
  bson_append_utf8(&fields, "_data", -1, token, (int)length);
  if (token[length] == '-') {
    const char *digits = token + length + 1;
    size_t size = strlen(digits) / 2;
    uint8_t *bits = bson_malloc(size + 1);
    for (size_t i = 0; i < size; i++) {
      bits[i] = (uint8_t)strtoul((char[]){digits[2 * i], digits[(2 * i) + 1], '\0'}, NULL, 16);
    }
    BSON_APPEND_BINARY(&fields, "_typeBits", BSON_SUBTYPE_BINARY, bits, (uint32_t)size);
    bson_free(bits);
  }
  bson_append_document_end(out, &fields);
}

static bool is_hidden(const char *path) {
  size_t length = strlen(OCC_RECEIPTS_FIELD);
  return strncmp(path, OCC_RECEIPTS_FIELD, length) == 0 &&
         (path[length] == '\0' || path[length] == '.');
}

static void read_update(const bson_t *change, const bson_t *paths, const char *field,
                        occ_event *event) {
  bson_t shown;
  bson_iter_t path;
  uint32_t count = 0;
  bool has_version = false;
  BSON_APPEND_ARRAY_BEGIN(event->told, "paths", &shown);
  for (bson_iter_init(&path, paths); bson_iter_next(&path);) {
    if (strcmp(bson_iter_utf8(&path, NULL), field) == 0) {
      has_version = true;
    } else if (!is_hidden(bson_iter_utf8(&path, NULL))) {
      occ_push(&shown, &count, bson_iter_value(&path));
    }
  }
  bson_append_array_end(event->told, &shown);
  if (!has_version) {
    event->version = 0;
    event->kind = count == 0 ? OCC_BOOKKEEPING : OCC_UPDATED;
  } else if (bson_count_keys(paths) == 1 && bson_has_field(change, "transaction")) {
    event->kind = OCC_MAY_BE_GUARD;
  }
}

bool occ_event_read(const bson_t *change, const char *field, occ_event *event) {
  static const char *const names[] = {"insert", "update", "delete"};
  if (!bson_has_field(change, "id")) {
    return false;
  }
  *event = (occ_event){.kind = OCC_UPDATED, /* A replacement too. */
                       .id = occ_hash_at(change, "id"),
                       .version = occ_hash_at(change, "version"),
                       .token = occ_token_in(change, "_id"),
                       .told = bson_new()};
  for (occ_event_kind kind = OCC_INSERTED; kind <= OCC_DELETED; kind++) {
    event->kind = strcmp(occ_text_field(change, "kind"), names[kind]) == 0 ? kind : event->kind;
  }
  BCON_APPEND(event->told, "kind", BCON_UTF8(names[event->kind]), "token", BCON_UTF8(event->token));
  bson_iter_t value;
  bson_iter_init_find(&value, change, "id");
  bson_append_iter(event->told, NULL, 0, &value);
  if (bson_iter_init_find(&value, change, "time")) {
    uint32_t seconds = 0;
    uint32_t increment = 0;
    bson_iter_timestamp(&value, &seconds, &increment);
    event->time = (uint64_t)seconds << 32 | increment;
    bson_append_iter(event->told, NULL, 0, &value);
  }
  if (bson_iter_init_find(&value, change, "version") && !BSON_ITER_HOLDS_NULL(&value)) {
    event->number = BSON_ITER_HOLDS_DATE_TIME(&value) ? bson_iter_date_time(&value)
                                                      : bson_iter_as_int64(&value);
    bson_append_iter(event->told, NULL, 0, &value);
  }
  bson_t paths;
  if (occ_view_field(change, "paths", &paths)) {
    read_update(change, &paths, field, event);
  }
  return true;
}

void occ_event_destroy(occ_event *event) {
  bson_free(event->token);
  bson_destroy(event->told);
}
