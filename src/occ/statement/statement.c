#include "occ/statement/statement.h"

#include "bson/fields.h"
#include "bson/keys.h"
#include "occ/document/scope.h"

#define TEXTS(s)                                                                                   \
  { &(s)->db, &(s)->collection, &(s)->field }
#define DOCUMENTS(s)                                                                               \
  {                                                                                                \
    &(s)->key, &(s)->filter, &(s)->change, &(s)->receipt, &(s)->unstamped, &(s)->undo_filter,      \
        &(s)->undo, &(s)->evidence.landed, &(s)->evidence.lost, &(s)->options, &(s)->scope         \
  }
#define COUNT(array) (sizeof(array) / sizeof(void *))

enum { FRAMING = 64 };

static size_t size_of(const uint8_t *document) {
  return document ? occ_load32(document) : 0;
}

static void *take(uint8_t **room, const void *bytes, size_t size) {
  *room += size;
  return bytes ? memcpy(*room - size, bytes, size) : NULL;
}

occ_statement *occ_statement_copy(const occ_statement *statement) {
  occ_statement copy = *statement;
  const char **texts[] = TEXTS(&copy);
  const uint8_t **documents[] = DOCUMENTS(&copy);
  size_t size = sizeof copy;
  for (size_t i = 0; i < COUNT(texts); i++) {
    *texts[i] = *texts[i] ? *texts[i] : "";
    size += strlen(*texts[i]) + 1;
  }
  for (size_t i = 0; i < COUNT(documents); i++) {
    size += size_of(*documents[i]);
  }
  occ_statement *block = bson_malloc(size);
  uint8_t *room = (uint8_t *)(block + 1);
  for (size_t i = 0; i < COUNT(texts); i++) {
    *texts[i] = take(&room, *texts[i], strlen(*texts[i]) + 1);
  }
  for (size_t i = 0; i < COUNT(documents); i++) {
    *documents[i] = take(&room, *documents[i], size_of(*documents[i]));
  }
  *block = copy;
  return block;
}

static const uint8_t *join(const uint8_t *first, const uint8_t *second, bson_t *both) {
  if (!first || !second) {
    return first ? first : second;
  }
  bson_t view;
  bson_concat(both, occ_view_bytes(first, &view));
  bson_concat(both, occ_view_bytes(second, &view));
  return bson_get_data(both);
}

occ_statement *occ_statement_copy_with(const occ_statement *statement, occ_evidence more) {
  bson_t landed = BSON_INITIALIZER;
  bson_t lost = BSON_INITIALIZER;
  occ_statement joined = *statement;
  joined.evidence = more;
  joined.evidence.landed = join(statement->evidence.landed, more.landed, &landed);
  joined.evidence.lost = join(statement->evidence.lost, more.lost, &lost);
  occ_statement *copy = occ_statement_copy(&joined);
  bson_destroy(&lost);
  bson_destroy(&landed);
  return copy;
}

occ_statement occ_statement_on(const occ_rules *rules, occ_action action, const bson_t *key) {
  bool by_id = key && bson_count_keys(key) == 1 && bson_has_field(key, "_id");
  return (occ_statement){
      .action = action,
      .freshness = action == OCC_READ ? OCC_OWN_WRITES : OCC_ALL_SEEN,
      .db = rules->db,
      .collection = rules->collection,
      .field = rules->field,
      .type = rules->type,
      .key = key ? bson_get_data(key) : NULL,
      .by_id = by_id,
      .options = key && !by_id ? rules->where_options : NULL,
  };
}

/* Reads by `_id` share a command whatever their scopes, and each document is tested as it comes.
 * Another key may be unique only within the scope, so it gets the scope's fields. */
occ_statement occ_statement_read(const occ_rules *rules, bson_t *key) {
  occ_statement statement = occ_statement_on(rules, OCC_READ, key);
  if (!statement.by_id) {
    occ_scope_append_key(rules->scope, key);
    statement.key = bson_get_data(key);
  }
  statement.scope = rules->scope;
  return statement;
}

void occ_statement_append_options(const occ_statement *statement, bson_t *out) {
  bson_t view;
  if (statement->options) {
    bson_concat(out, occ_view_bytes(statement->options, &view));
  }
}

void occ_statement_append_collation(const occ_statement *statement, bson_t *out) {
  bson_t view;
  bson_iter_t field;
  if (statement->options &&
      bson_iter_init_find(&field, occ_view_bytes(statement->options, &view), "collation")) {
    bson_append_iter(out, NULL, 0, &field);
  }
}

static bool same_bytes(const uint8_t *left, const uint8_t *right) {
  size_t size = size_of(left);
  return size == size_of(right) && (size == 0 || memcmp(left, right, size) == 0);
}

bool occ_statements_have_same_options(const occ_statement *left, const occ_statement *right) {
  bool needs_same_scope = occ_statement_hides_scope(left) || occ_statement_hides_scope(right);
  return same_bytes(left->options, right->options) &&
         (!needs_same_scope || same_bytes(left->scope, right->scope));
}

size_t occ_statement_size(const occ_statement *statement) {
  bool sends_filter = statement->action != OCC_INSERT || statement->returning != OCC_RETURN_NOTHING;
  return FRAMING + (sends_filter ? size_of(statement->filter) : 0) + size_of(statement->change) +
         size_of(statement->options);
}

uint64_t occ_statement_collection_hash(const occ_statement *statement) {
  return (occ_hash(statement->db, strlen(statement->db)) * 31) +
         occ_hash(statement->collection, strlen(statement->collection));
}

uint64_t occ_statement_document_hash(const occ_statement *statement) {
  const uint8_t *key = statement->key;
  return key ? occ_statement_collection_hash(statement) ^ occ_hash(key, size_of(key)) : 0;
}
