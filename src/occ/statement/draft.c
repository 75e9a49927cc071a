#include "occ/statement/draft.h"

#include "bson/fields.h"
#include "occ/document/log.h"
#include "occ/document/once.h"
#include "occ/document/receipts.h"
#include "occ/document/scope.h"

/* The server takes a command 16 KiB past a document's limit, and the driver needs some of that. */
#define MAX_STATEMENT_SIZE (OCC_MAX_SIZE + 12 * 1024)

#define PARTS(draft)                                                                               \
  {                                                                                                \
    &(draft)->filter, &(draft)->change, &(draft)->receipt, &(draft)->options, &(draft)->set,       \
        &(draft)->unset, &(draft)->inc, &(draft)->push, &(draft)->pop, &(draft)->current_date      \
  }

void occ_draft_begin(occ_draft *draft, const occ_rules *rules, occ_action action,
                     const bson_t *key) {
  bson_t *parts[] = PARTS(draft);
  for (size_t i = 0; i < sizeof parts / sizeof(bson_t *); i++) {
    bson_init(parts[i]);
  }
  draft->rules = rules;
  draft->once = NULL;
  draft->earlier = NULL;
  draft->statement = occ_statement_on(rules, action, key);
}

/* In a batch an update is an upsert. Without the shard key, mongos makes that a slow transaction.
 */
static bool names_its_shard(const occ_draft *draft) {
  bson_iter_t field;
  for (const char *const *path = draft->rules->shard_fields; *path; path++) {
    if (!occ_rules_own_path(draft->rules, *path) &&
        !bson_iter_init_find(&field, &draft->filter, *path)) {
      return false;
    }
  }
  return true;
}

/* Every write ends here, so none can miss its scope. One that inserts matches nothing anyway. With
 * an `_id`, an equality would only make the server weigh other indexes, unless it names the shard.
 */
occ_statement *occ_draft_end(occ_draft *draft, const bson_t *stored) {
  occ_statement *statement = &draft->statement;
  const occ_rules *rules = draft->rules;
  const uint8_t *scope =
      statement->action == OCC_INSERT || statement->upserts ? NULL : rules->scope;
  if (scope && (!statement->by_id || rules->shard_fields[0])) {
    occ_scope_append_equalities(scope, &draft->filter);
  }
  statement->change = statement->change ? statement->change : bson_get_data(&draft->change);
  if (stored && statement->receipt && statement->type == OCC_TIMESTAMP) {
    statement->unstamped = bson_get_data(stored);
  }
  statement->receipt = statement->key ? statement->receipt : NULL; /* Nobody could look for it. */
  statement->batches = (statement->action == OCC_INSERT ||
                        (statement->action == OCC_UPDATE && names_its_shard(draft))) &&
                       statement->returning == OCC_RETURN_NOTHING && statement->by_id &&
                       !bson_has_field(&draft->change, "$setOnInsert");
  if (scope) {
    occ_scope_append_exact(scope, &draft->filter);
    /* Another program can move a document out and back, and leave its version alone. */
    statement->miss_is_final &= rules->guard == OCC_GUARDS_VERSION;
  }
  statement->filter = bson_get_data(&draft->filter);
  bson_t landed = BSON_INITIALIZER;
  bson_t lost = BSON_INITIALIZER;
  if (statement->receipt) {
    occ_receipt_signs(&draft->receipt, draft->earlier, &landed, &lost);
    statement->evidence =
        (occ_evidence){.landed = bson_get_data(&landed), .lost = bson_get_data(&lost)};
  }
  statement = occ_statement_copy(statement);
  bson_destroy(&lost);
  bson_destroy(&landed);
  bson_t *parts[] = PARTS(draft);
  for (size_t i = 0; i < sizeof parts / sizeof(bson_t *); i++) {
    bson_destroy(parts[i]);
  }
  return statement;
}

bool occ_write_fits(occ_write *write, bson_error_t *error) {
  size_t size = occ_statement_size(write->statement);
  if (size <= MAX_STATEMENT_SIZE) {
    return true;
  }
  bson_free(write->statement);
  return OCC_INVALID(error,
                     "the write and its guard are %zu bytes, past the limit of 16 MiB; "
                     "split the document",
                     size);
}

bool occ_draft_receipt(occ_draft *draft, const occ_version *base) {
  if (draft->rules->receipts > 0) {
    occ_receipt_new(base, &draft->receipt);
    draft->kept_commits = occ_receipts_blind_limit(draft->rules);
    draft->statement.receipt = bson_get_data(&draft->receipt);
  }
  return draft->statement.receipt != NULL;
}

void occ_draft_guard(occ_draft *draft, const occ_version *version) {
  /* Another key may have passed to another document. */
  draft->statement.is_idempotent = draft->statement.by_id && draft->statement.action != OCC_DELETE;
  occ_version_append(&draft->filter, draft->rules->field, version);
  occ_draft_receipt(draft, version);
}

void occ_draft_require_free(occ_draft *draft) {
  bson_t test;
  BSON_APPEND_DOCUMENT_BEGIN(&draft->filter, OCC_HOLDER_PATH, &test);
  BSON_APPEND_BOOL(&test, "$exists", false);
  bson_append_document_end(&draft->filter, &test);
}

/* It keeps the last `most` entries, or all of them if that is 0. */
typedef void list_adder(const char *list, const bson_t *entries, uint32_t most, bson_t *out);

static void add_one(list_adder *add, const char *list, bson_value_t entry, uint32_t most,
                    bson_t *out) {
  bson_t entries = BSON_INITIALIZER;
  BSON_APPEND_VALUE(&entries, "0", &entry);
  add(list, &entries, most, out);
  bson_destroy(&entries);
}

static void add_to_record(const occ_draft *draft, list_adder *add, bson_t *out) {
  if (draft->statement.receipt) {
    add_one(add, OCC_COMMITS, occ_document_value(&draft->receipt), draft->kept_commits, out);
  }
  if (draft->once) {
    add_one(add, OCC_KEYS, occ_document_value(draft->once), 0, out);
    add_one(add, OCC_ONCE, occ_once_key(draft->once), 0, out);
  }
}

static int32_t slice_of(uint32_t most) {
  return most > 0 ? -(int32_t)most : INT32_MAX;
}

static void add_by_operator(const char *list, const bson_t *entries, uint32_t most, bson_t *push) {
  char path[32];
  bson_snprintf(path, sizeof path, OCC_RECEIPTS_FIELD ".%s", list);
  BCON_APPEND(push, path, "{", "$each", BCON_ARRAY(entries), "$slice", BCON_INT32(slice_of(most)),
              "}");
}

static void add_by_expression(const char *list, const bson_t *entries, uint32_t most,
                              bson_t *lists) {
  char stored[32];
  bson_snprintf(stored, sizeof stored, "$" OCC_RECEIPTS_FIELD ".%s", list);
  // clang-format off
  BCON_APPEND(lists, list, "{", "$slice", "[",
    "{", "$concatArrays", "[",
      "{", "$ifNull", "[", BCON_UTF8(stored), "[", "]", "]", "}",
      "{", "$literal", BCON_ARRAY(entries), "}",
    "]", "}",
    BCON_INT32(slice_of(most)),
  "]", "}");
  // clang-format on
}

void occ_draft_record_expression(const occ_draft *draft, bson_t *fields) {
  bson_t lists = BSON_INITIALIZER;
  add_to_record(draft, add_by_expression, &lists);
  if (bson_empty(&lists)) {
    BSON_APPEND_UTF8(fields, OCC_RECEIPTS_FIELD, "$" OCC_RECEIPTS_FIELD);
  } else {
    BCON_APPEND(fields, OCC_RECEIPTS_FIELD, "{", "$mergeObjects", "[", "$" OCC_RECEIPTS_FIELD,
                BCON_DOCUMENT(&lists), "]", "}");
  }
  bson_destroy(&lists);
}

static void add_version(occ_draft *draft, const occ_version *next) {
  const char *field = draft->rules->field;
  if (draft->rules->type == OCC_TIMESTAMP) {
    bson_value_t type = {.value_type = BSON_TYPE_UTF8,
                         .value.v_utf8 = {.str = "timestamp", .len = 9}};
    occ_append_wrapped(&draft->current_date, field, "$type", &type);
  } else if (!bson_has_field(&draft->inc, field)) {
    occ_version_append(&draft->set, field, next);
  }
}

static void merge_operator(bson_t *change, const char *name, const bson_t *update,
                           const bson_t *ours) {
  bson_t theirs;
  bool shared = update && occ_view_field(update, name, &theirs);
  if (shared || !bson_empty(ours)) {
    bson_t merged;
    BSON_APPEND_DOCUMENT_BEGIN(change, name, &merged);
    if (shared) {
      bson_concat(&merged, &theirs);
    }
    bson_concat(&merged, ours);
    bson_append_document_end(change, &merged);
  }
}

void occ_draft_operators(occ_draft *draft, const bson_t *update, const occ_version *next) {
  add_version(draft, next);
  add_to_record(draft, add_by_operator, &draft->push);
  if (update) {
    bson_copy_to_excluding_noinit(update, &draft->change, "$set", "$unset", "$inc", "$push", "$pop",
                                  "$currentDate", NULL);
  }
  merge_operator(&draft->change, "$set", update, &draft->set);
  merge_operator(&draft->change, "$unset", update, &draft->unset);
  merge_operator(&draft->change, "$inc", update, &draft->inc);
  merge_operator(&draft->change, "$push", update, &draft->push);
  merge_operator(&draft->change, "$pop", update, &draft->pop);
  merge_operator(&draft->change, "$currentDate", update, &draft->current_date);
}

void occ_draft_pipeline(occ_draft *draft, const char *operator_name, const bson_value_t *operand) {
  draft->statement.action = OCC_PIPELINE;
  bson_t stage;
  BSON_APPEND_DOCUMENT_BEGIN(&draft->change, "0", &stage);
  occ_append_wrapped(&stage, "$replaceWith", operator_name, operand);
  bson_append_document_end(&draft->change, &stage);
}
