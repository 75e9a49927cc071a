#include "occ/send/lookup.h"

#include <stdlib.h>

#include "bson/fields.h"
#include "bson/keys.h"
#include "occ/document/key.h"
#include "occ/document/scope.h"
#include "occ/send/codes.h"
#include "occ/send/journal.h"
#include "pool/catalog.h"

#define RECORD_ID "$recordId"

/* The server plans each branch of an $or, in more than linear time. */
enum { MOST_VALUES = 5000, MOST_BRANCHES = 200 };

static occ_storage storage_of(const occ_statement *statement, occ_driver *driver) {
  return statement->by_id ? occ_catalog_find(driver, occ_statement_collection_hash(statement))
                          : OCC_INDEXED;
}

size_t occ_look_up_most(const occ_statement *statement, occ_driver *driver) {
  bson_t key;
  if (!statement->by_id && statement->options &&
      bson_has_field(occ_view_bytes(statement->options, &key), "projection")) {
    return 1; /* A part of a document may not show which key found it. */
  }
  bool is_compound = !statement->by_id && bson_count_keys(occ_view_bytes(statement->key, &key)) > 1;
  return is_compound || storage_of(statement, driver) == OCC_CLUSTERED ? MOST_BRANCHES
                                                                       : MOST_VALUES;
}

static void send_read(const occ_reading *reading, bson_t *command, occ_outcome *outcome) {
  if (reading->is_for_feed) {
    BSON_APPEND_UTF8(command, "comment", OCC_FEED_COMMENT);
  }
  occ_find_all(reading, command, outcome);
}

/* It has the scope's fields whole, since the server refuses two paths that overlap. */
static void append_versions_projection(const occ_statement *statement, bson_t *command) {
  bson_t fields = BSON_INITIALIZER;
  BSON_APPEND_INT32(&fields, statement->field, 1);
  bson_t scope;
  bson_iter_t path;
  if (statement->scope) {
    for (bson_iter_init(&path, occ_view_bytes(statement->scope, &scope)); bson_iter_next(&path);) {
      char *name = bson_strndup(bson_iter_key(&path), strcspn(bson_iter_key(&path), "."));
      if (!bson_has_field(&fields, name)) {
        BSON_APPEND_INT32(&fields, name, 1);
      }
      bson_free(name);
    }
  }
  BSON_APPEND_DOCUMENT(command, "projection", &fields);
  bson_destroy(&fields);
}

static void find(const occ_reading *reading, const occ_statement *statement, const bson_t *filter,
                 size_t limit, bool shows_storage, occ_outcome *outcome) {
  bson_t command = BSON_INITIALIZER;
  BSON_APPEND_UTF8(&command, "find", statement->collection);
  BSON_APPEND_DOCUMENT(&command, "filter", filter);
  BSON_APPEND_INT32(&command, "limit", (int32_t)limit);
  BSON_APPEND_INT32(&command, "batchSize", (int32_t)limit);
  if (statement->by_id) {
    /* Ids whose documents do not fit one reply are asked for again. */
    BSON_APPEND_BOOL(&command, "singleBatch", true);
  }
  if (statement->versions_only) {
    append_versions_projection(statement, &command);
  }
  if (statement->action == OCC_READ) {
    occ_statement_append_options(statement, &command);
  } else {
    occ_statement_append_collation(statement, &command);
  }
  if (shows_storage) {
    BSON_APPEND_BOOL(&command, "showRecordId", true);
  }
  send_read(reading, &command, outcome);
  bson_destroy(&command);
}

/* As `find`, but documents that have equal values at the key's paths come as one empty document.
 * Only the server knows which values are equal, since the collection may have a collation. */
static void find_distinct(const occ_reading *reading, const occ_statement *statement,
                          const bson_t *filter, size_t limit, occ_outcome *outcome) {
  bson_t key;
  bson_iter_t field;
  bson_t paths = BSON_INITIALIZER;
  uint32_t count = 0;
  for (bson_iter_init(&field, occ_view_bytes(statement->key, &key)); bson_iter_next(&field);) {
    char *path = bson_strdup_printf("$%s", bson_iter_key(&field));
    occ_push(&paths, &count,
             &(bson_value_t){BSON_TYPE_UTF8, .value.v_utf8 = {path, (uint32_t)strlen(path)}});
    bson_free(path);
  }
  /* clang-format off */
  bson_t *command = BCON_NEW(
      "aggregate", statement->collection,
      "pipeline", "[",
        "{", "$match", BCON_DOCUMENT(filter), "}",
        "{", "$limit", BCON_INT32((int32_t)limit), "}",
        "{", "$group", "{", "_id", BCON_ARRAY(&paths),
          "doc", "{", "$first", "$$ROOT", "}", "n", "{", "$sum", BCON_INT32(1), "}", "}", "}",
        "{", "$replaceWith", "{",
          "$cond", "[", "{", "$eq", "[", "$n", BCON_INT32(1), "]", "}", "$doc", "{", "}", "]", "}", "}",
      "]",
      "cursor", "{", "batchSize", BCON_INT32((int32_t)limit + 1), "}",
      "allowDiskUse", BCON_BOOL(false));
  /* clang-format on */
  occ_statement_append_collation(statement, command);
  send_read(reading, command, outcome);
  bson_destroy(command);
  bson_destroy(&paths);
}

static bool is_too_large(const occ_statement *statement, const uint8_t *doc) {
  return statement->most_bytes != 0 && occ_load32(doc) > statement->most_bytes;
}

static bool is_outside_scope(const occ_statement *statement, const uint8_t *doc) {
  bson_t view;
  return statement->scope && !occ_statement_hides_scope(statement) &&
         !occ_scope_has(statement->scope, occ_view_bytes(doc, &view));
}

/* An `_id` alone takes the server's fast path, but only one server's ids are unique. */
static void look_up_one(const occ_reading *reading, const occ_statement *statement,
                        occ_outcome *outcome) {
  bson_t key;
  bson_t filter = BSON_INITIALIZER;
  occ_key_filter(occ_view_bytes(statement->key, &key), &filter);
  bool is_tested_here = statement->by_id && !statement->options && !reading->link->routed;
  if (!is_tested_here) {
    occ_scope_append_exact(statement->scope, &filter);
  }
  find(reading, statement, &filter, statement->by_id ? 1 : 2, false, outcome);
  occ_bytes *found = &outcome->documents;
  if (is_tested_here && found->length > 0 && is_outside_scope(statement, found->data)) {
    found->length = 0;
  }
  if (outcome->verdict == OCC_DONE && found->length > 0 &&
      occ_load32(found->data) < found->length) {
    occ_outcome_set(outcome, OCC_PAST_LIMIT, false, 0,
                    "several documents have this key; give its fields a unique index");
  } else if (outcome->verdict == OCC_DONE && found->length > 0 &&
             is_too_large(statement, found->data)) {
    outcome->count = occ_load32(found->data);
    bson_free(found->data);
    outcome->documents = (occ_bytes){0};
  }
  bson_destroy(&filter);
}

/* A found document, under the hash of the values that it has at the key's paths. */
typedef struct {
  uint64_t hash;
  uint8_t *bytes;
} found_document;

static int by_hash(const void *left, const void *right) {
  uint64_t one = ((const found_document *)left)->hash;
  uint64_t other = ((const found_document *)right)->hash;
  return (one > other) - (one < other);
}

static bool identify(const uint8_t *key, const uint8_t *doc, bson_t *identity) {
  bson_t views[2];
  bson_reinit(identity);
  return occ_key_identity_in(occ_view_bytes(key, &views[0]), occ_view_bytes(doc, &views[1]),
                             identity);
}

static uint64_t hash_of(const bson_t *identity) {
  return occ_hash(bson_get_data(identity), identity->len);
}

/* Cuts off the field that showRecordId added last. It is a number unless the ids are the records'.
 */
static occ_storage cut_record_id(uint8_t *doc) {
  occ_field root = occ_root(doc, occ_load32(doc));
  occ_reader reader = occ_open(&root);
  occ_field last = {.key = ""};
  for (occ_field field; occ_read(&reader, &field);) {
    last = field;
  }
  if (strcmp(last.key, RECORD_ID) != 0) {
    return OCC_INDEXED;
  }
  size_t size = (size_t)((const uint8_t *)last.key - doc);
  doc[size - 1] = 0;
  occ_store32(doc, (uint32_t)size);
  return last.type == BSON_TYPE_INT64 ? OCC_INDEXED : OCC_CLUSTERED;
}

typedef struct {
  const occ_reading *reading;
  const occ_statement *const *statements;
  occ_outcome *outcomes;
  size_t *places; /* Of the keys that have no outcome yet. */
  size_t count;
} search;

/* Reads for the open keys, and lists what was found by hash. The list is empty if any document may
 * belong to a key whose values it does not show. */
static occ_bytes find_open(const search *open, occ_outcome *result) {
  const occ_statement *first = open->statements[0];
  occ_driver *driver = open->reading->link->driver;
  occ_storage storage = storage_of(first, driver);
  const uint8_t **keys = (const uint8_t **)bson_malloc(open->count * sizeof(uint8_t *));
  for (size_t i = 0; i < open->count; i++) {
    keys[i] = open->statements[open->places[i]]->key;
  }
  bson_t scratch = BSON_INITIALIZER;
  occ_keys_filter(keys, open->count, storage != OCC_INDEXED && open->count <= MOST_BRANCHES,
                  &scratch);
  if (occ_statement_hides_scope(first)) {
    occ_scope_append_exact(first->scope, &scratch);
  }
  if (first->by_id) {
    find(open->reading, first, &scratch, open->count + 1, storage == OCC_UNSEEN, result);
  } else {
    find_distinct(open->reading, first, &scratch, open->count + 1, result);
  }

  bool is_clear = true;
  occ_bytes index = {0};
  occ_storage shown = result->verdict == OCC_REFUSED ? OCC_INDEXED : OCC_UNSEEN; /* As on a view. */
  for (size_t at = 0; result->verdict == OCC_DONE && at < result->documents.length;) {
    found_document found = {.bytes = result->documents.data + at};
    at += occ_load32(found.bytes);
    shown = storage == OCC_UNSEEN ? cut_record_id(found.bytes) : shown;
    is_clear &= identify(first->key, found.bytes, &scratch);
    found.hash = hash_of(&scratch);
    occ_bytes_add(&index, &found, sizeof found);
  }
  index.length = is_clear ? index.length : 0;
  if (storage == OCC_UNSEEN && shown != OCC_UNSEEN) {
    occ_catalog_note(driver, occ_statement_collection_hash(first), shown);
  }
  if (index.data) {
    qsort(index.data, index.length / sizeof(found_document), sizeof(found_document), by_hash);
  }
  bson_destroy(&scratch);
  bson_free((void *)keys);
  return index;
}

/* Gives each open key the one document that has exactly its values. */
static void match(search *open, const found_document *found, size_t count) {
  bson_t wanted = BSON_INITIALIZER;
  bson_t stored = BSON_INITIALIZER;
  size_t left = 0;
  for (size_t i = 0; i < open->count; i++) {
    size_t place = open->places[i];
    const occ_statement *statement = open->statements[place];
    bson_t key;
    bson_reinit(&wanted);
    occ_key_identity(occ_view_bytes(statement->key, &key), &wanted);
    found_document sought = {.hash = hash_of(&wanted)};
    const found_document *one = bsearch(&sought, found, count, sizeof sought, by_hash);
    bool is_sole = one && (one == found || one[-1].hash != one->hash) &&
                   (one == found + count - 1 || one[1].hash != one->hash);
    if (!is_sole || !identify(statement->key, one->bytes, &stored) ||
        !bson_equal(&wanted, &stored)) {
      open->places[left++] = place;
      continue;
    }
    occ_outcome *outcome = &open->outcomes[place];
    outcome->verdict = OCC_DONE;
    if (is_outside_scope(statement, one->bytes)) {
      continue;
    }
    if (is_too_large(statement, one->bytes)) {
      outcome->count = occ_load32(one->bytes);
    } else {
      occ_bytes_add(&outcome->documents, one->bytes, occ_load32(one->bytes));
    }
  }
  open->count = left;
  bson_destroy(&stored);
  bson_destroy(&wanted);
}

/* The server also matches by collation, by an array's element and across number types, and does not
 * say which key found which document. So a key is missing only once a read with it finds nothing.
 */
static void narrow(search *open) {
  occ_outcome result = {0};
  occ_bytes index = find_open(open, &result);
  size_t found = index.length / sizeof(found_document);
  size_t asked = open->count;
  if (found > 0 && found <= asked) {
    match(open, (const found_document *)index.data, found);
  }
  bool blames_a_key = !result.transient && result.code != OCC_CODE_UNAUTHORIZED;
  bool splits = result.verdict == OCC_DONE ? result.documents.length > 0 : blames_a_key;
  for (size_t i = 0; open->count == asked && i < asked; i++) {
    occ_outcome *outcome = &open->outcomes[open->places[i]];
    occ_outcome_set(outcome, splits ? OCC_UNAVAILABLE : result.verdict, splits || result.transient,
                    result.code, result.message);
    outcome->splits = splits;
  }
  open->count = open->count == asked ? 0 : open->count;
  bson_free(index.data);
  occ_outcome_destroy(&result);
}

void occ_look_up(const occ_reading *reading, const occ_statement *const *statements, size_t count,
                 occ_outcome *outcomes) {
  search open = {reading, statements, outcomes, bson_malloc(count * sizeof(size_t)), count};
  for (size_t i = 0; i < count; i++) {
    open.places[i] = i;
  }
  while (open.count > 1) {
    narrow(&open);
  }
  if (open.count == 1) {
    look_up_one(reading, statements[open.places[0]], &outcomes[open.places[0]]);
  }
  bson_free(open.places);
  if (!reading->is_for_feed) {
    occ_journal_flush_keys(reading->link, statements, count, reading->deadline, outcomes);
  }
}
