#include "occ/draft.h"

#include "bson/fields.h"
#include "occ/receipts.h"

/* The server takes a command 16 KiB past a document's limit, and the driver needs some of that. */
#define MAX_STATEMENT_SIZE (OCC_MAX_SIZE + 12 * 1024)

#define PARTS(draft)                                                                               \
  {                                                                                                \
    &(draft)->filter, &(draft)->change, &(draft)->receipt, &(draft)->set, &(draft)->unset,         \
        &(draft)->inc, &(draft)->push, &(draft)->current_date                                      \
  }

void occ_draft_begin(occ_draft *draft, const occ_rules *rules, occ_action action,
                     const bson_t *key) {
  bson_t *parts[] = PARTS(draft);
  for (size_t i = 0; i < sizeof parts / sizeof(bson_t *); i++) {
    bson_init(parts[i]);
  }
  draft->rules = rules;
  draft->statement = occ_statement_on(rules, action, key);
}

occ_statement *occ_draft_end(occ_draft *draft, const bson_t *stored) {
  occ_statement *statement = &draft->statement;
  statement->filter = bson_get_data(&draft->filter);
  statement->change = statement->change ? statement->change : bson_get_data(&draft->change);
  if (stored && statement->receipt && statement->type == OCC_TIMESTAMP) {
    statement->unstamped = bson_get_data(stored);
  }
  statement->batches = (statement->action == OCC_INSERT || statement->action == OCC_UPDATE) &&
                       statement->returning == OCC_RETURN_NOTHING && statement->by_id &&
                       !bson_has_field(&draft->change, "$setOnInsert");
  statement = occ_statement_copy(statement);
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

static void add_receipt(occ_draft *draft) {
  bson_t operand;
  bson_t each;
  BSON_APPEND_DOCUMENT_BEGIN(&draft->push, OCC_RECEIPTS_FIELD "." OCC_COMMITS, &operand);
  BSON_APPEND_ARRAY_BEGIN(&operand, "$each", &each);
  BSON_APPEND_DOCUMENT(&each, "0", &draft->receipt);
  bson_append_array_end(&operand, &each);
  BSON_APPEND_INT32(&operand, "$slice", -(int32_t)draft->kept_commits);
  bson_append_document_end(&draft->push, &operand);
}

static void add_version(occ_draft *draft, const occ_version *next) {
  const char *field = draft->rules->field;
  if (draft->rules->type == OCC_TIMESTAMP) {
    bson_value_t type = {.value_type = BSON_TYPE_UTF8,
                         .value.v_utf8 = {.str = "timestamp", .len = 9}};
    occ_append_wrapped(&draft->current_date, field, "$type", &type);
  } else if (bson_empty(&draft->inc)) {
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
  if (draft->statement.receipt) {
    add_receipt(draft);
  }
  if (update) {
    bson_copy_to_excluding_noinit(update, &draft->change, "$set", "$unset", "$inc", "$push",
                                  "$currentDate", NULL);
  }
  merge_operator(&draft->change, "$set", update, &draft->set);
  merge_operator(&draft->change, "$unset", update, &draft->unset);
  merge_operator(&draft->change, "$inc", update, &draft->inc);
  merge_operator(&draft->change, "$push", update, &draft->push);
  merge_operator(&draft->change, "$currentDate", update, &draft->current_date);
}

void occ_draft_pipeline(occ_draft *draft, const char *operator_name, const bson_value_t *operand) {
  draft->statement.action = OCC_PIPELINE;
  bson_t stage;
  BSON_APPEND_DOCUMENT_BEGIN(&draft->change, "0", &stage);
  occ_append_wrapped(&stage, "$replaceWith", operator_name, operand);
  bson_append_document_end(&draft->change, &stage);
}
