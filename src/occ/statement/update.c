#include "occ/statement/update.h"

#include "bson/apply.h"
#include "bson/effect.h"
#include "bson/fields.h"
#include "occ/document/key.h"
#include "occ/document/log.h"
#include "occ/document/once.h"
#include "occ/document/receipts.h"
#include "occ/document/scope.h"
#include "occ/statement/admission.h"
#include "occ/statement/draft.h"
#include "occ/statement/stages.h"

static bool check_operator(const occ_rules *rules, const bson_iter_t *entry, bson_error_t *error) {
  const char *name = bson_iter_key(entry);
  bson_iter_t path;
  if (name[0] != '$') {
    return OCC_INVALID(error, "\"%s\" is not an update operator; use $set, or replace_if", name);
  }
  if (!BSON_ITER_HOLDS_DOCUMENT(entry) || !bson_iter_recurse(entry, &path)) {
    return OCC_INVALID(error, "%s takes a table of fields", name);
  }
  while (bson_iter_next(&path)) {
    bool renames = strcmp(name, "$rename") == 0 && BSON_ITER_HOLDS_UTF8(&path);
    if (!occ_check_updated_path(rules, bson_iter_key(&path), error) ||
        (renames && !occ_check_updated_path(rules, bson_iter_utf8(&path, NULL), error))) {
      return false;
    }
  }
  return true;
}

static bool check_operators(const occ_rules *rules, const bson_t *operators, bson_error_t *error) {
  bson_iter_t entry;
  for (bson_iter_init(&entry, operators); bson_iter_next(&entry);) {
    if (!check_operator(rules, &entry, error)) {
      return false;
    }
  }
  return !bson_empty(operators) ||
         OCC_INVALID(error, "the update is empty; give an operator such as $set");
}

bool occ_update_check_effect(const occ_rules *rules, const occ_update *update,
                             bson_error_t *error) {
  return occ_scope_check_update(rules->scope, update->change, update->is_pipeline, error) &&
         (!update->once ||
          occ_effect_on_key(update->change, update->is_pipeline, update->key) != OCC_MAY_CHANGE ||
          OCC_INVALID(error, OCC_HIDES_FROM_ONCE));
}

bool occ_update_can_replay(const occ_rules *rules, const occ_update *update) {
  occ_field operators = occ_root(bson_get_data(update->change), update->change->len);
  bool has_collation = update->key ? occ_statement_on(rules, OCC_READ, update->key).options != NULL
                                   : bson_has_field(update->options, "collation");
  return !update->needs_free && !update->is_pipeline && operators.size <= OCC_LOG_LARGEST_UPDATE &&
         occ_can_replay(&operators, has_collation);
}

static bool has_log(const bson_t *state) {
  return state && occ_log_fullness(state) >= 0;
}

/* How the stored version becomes the next. */
typedef struct {
  occ_version next;
  bool is_relative; /* The server adds one; `next` is for no version, and the least for a date. */
} advance;

static void append_version_expression(const occ_rules *rules, const advance *step, bson_t *fields) {
  if (!step->is_relative) {
    occ_version_append(fields, rules->field, &step->next);
    return;
  }
  char *stored = bson_strdup_printf("$%s", rules->field);
  bson_t *operands = BCON_NEW("0", "{", "$add", "[", BCON_UTF8(stored), BCON_INT32(1), "]", "}");
  occ_version_append(operands, "1", &step->next);
  BCON_APPEND(fields, rules->field, "{", rules->type == OCC_DATE ? "$max" : "$ifNull",
              BCON_ARRAY(operands), "}");
  bson_destroy(operands);
  bson_free(stored);
}

static bool add_stages(occ_draft *draft, const bson_t *stages, const advance *step,
                       bson_error_t *error) {
  bool is_valid = occ_stages_append(draft->rules, stages, &draft->change, error);
  append_version_expression(draft->rules, step, &draft->set);
  occ_draft_record_expression(draft, &draft->set);
  bson_t last;
  occ_begin_element(&draft->change, bson_count_keys(&draft->change), &last);
  BSON_APPEND_DOCUMENT(&last, "$set", &draft->set);
  bson_append_document_end(&draft->change, &last);
  return is_valid;
}

static void begin(occ_draft *draft, const occ_rules *rules, const occ_update *update,
                  const bson_t *key) {
  occ_draft_begin(draft, rules, update->is_pipeline ? OCC_PIPELINE : OCC_UPDATE, key);
  if (update->key) {
    occ_statement by_key = occ_statement_on(rules, OCC_READ, update->key);
    occ_statement_append_options(&by_key, &draft->options);
  } else {
    bson_concat(&draft->options, update->options);
  }
  if (update->array_filters) {
    bson_concat(&draft->options, update->array_filters);
  }
  draft->statement.options = bson_empty(&draft->options) ? NULL : bson_get_data(&draft->options);
  draft->statement.returning = update->returning;
  draft->statement.needs_reply = update->returning != OCC_RETURN_NOTHING;
  draft->once = update->once;
}

static bool end(occ_draft *draft, const occ_update *update, const advance *step, occ_write *write,
                bson_error_t *error) {
  const occ_rules *rules = draft->rules;
  bool is_valid = update->is_pipeline ? add_stages(draft, update->change, step, error)
                                      : check_operators(rules, update->change, error);
  is_valid = is_valid && occ_update_check_effect(rules, update, error);
  if (is_valid && !update->is_pipeline) {
    if (step->is_relative && rules->type == OCC_COUNTER) {
      BSON_APPEND_INT32(&draft->inc, rules->field, 1);
    }
    occ_draft_operators(draft, update->change, &step->next);
  }
  occ_version_append(write->result, rules->field, &step->next);
  write->statement = occ_draft_end(draft, write->result);
  if (!is_valid) {
    bson_free(write->statement);
    write->statement = NULL;
  }
  return is_valid;
}

/* The caller's filter goes under $and, so that its fields never clash with ours. */
static void append_choice(const occ_update *update, bson_t *filter) {
  if (update->key) {
    occ_key_filter(update->key, filter);
  } else if (!bson_empty(update->filter)) {
    BCON_APPEND(filter, "$and", "[", BCON_DOCUMENT(update->filter), "]");
  }
}

bool occ_update_at(const occ_rules *rules, const occ_update *update, const bson_t *basis,
                   occ_write *write, bson_error_t *error) {
  occ_version version;
  advance step;
  if (!occ_version_of(rules, basis, &version, error) ||
      !occ_version_next(rules, &version, &step.next, error)) {
    return false;
  }
  /* The caller's number does not say how the counter is stored. */
  step.is_relative = rules->type == OCC_COUNTER && version.stored_as != BSON_TYPE_NULL;
  bson_t id = BSON_INITIALIZER;
  occ_key_of(basis, &id);
  occ_draft draft;
  begin(&draft, rules, update, bson_empty(&id) ? update->key : &id);
  if (bson_empty(&id)) {
    occ_key_filter(update->key, &draft.filter);
  } else {
    /* The positional $ needs the caller's conditions. */
    bson_t choice = BSON_INITIALIZER;
    append_choice(update, &choice);
    occ_document_filter(rules, basis, &draft.filter);
    BCON_APPEND(&draft.filter, "$and", "[", BCON_DOCUMENT(&choice), "]");
    bson_destroy(&choice);
    bson_iter_t value;
    if (bson_has_field(&draft.options, "collation") && bson_iter_init_find(&value, &id, "_id")) {
      /* Unlike the rest of the filter, this takes no other spelling of the id. */
      BCON_APPEND(&draft.filter, "$jsonSchema", "{", "properties", "{", "_id", "{", "enum", "[",
                  BCON_ITER(&value), "]", "}", "}", "}");
    }
  }
  occ_draft_guard(&draft, &version);
  if (update->needs_free) {
    occ_draft_require_free(&draft);
  }
  if (has_log(basis) && occ_update_can_replay(rules, update)) {
    /* A dead holder's lease ends at the same version, and nobody would clear a log begun then. */
    BCON_APPEND(&draft.filter, OCC_LOGGED_PATH, "{", "$exists", BCON_BOOL(true), "}");
    occ_log_add(update->change, &draft.set, &draft.inc);
  }
  draft.earlier = occ_receipts_newest(basis);
  /* The caller of update_if needs the timestamp, which only the server knows. */
  if (rules->type == OCC_TIMESTAMP && update->returning == OCC_RETURN_NOTHING && bson_empty(&id)) {
    draft.statement.returning = OCC_RETURN_AFTER;
  }
  bool is_valid = end(&draft, update, &step, write, error);
  bson_destroy(&id);
  return is_valid;
}

static advance unread_advance(const occ_rules *rules) {
  advance step = {.is_relative = rules->type == OCC_COUNTER || rules->type == OCC_DATE};
  occ_version_next(rules, &OCC_UNVERSIONED, &step.next, NULL);
  return step;
}

/* The versions that `step` can advance, with any lease. */
static occ_admission admission_of(const occ_rules *rules, const occ_update *update,
                                  const advance *step) {
  /* $inc refuses a null, and makes 1 of a missing field. */
  bool increments = rules->type == OCC_COUNTER && !update->is_pipeline;
  occ_admission admission = {.field = rules->field,
                             .takes_missing = !increments || step->next.number == 1,
                             .takes_null = !increments};
  occ_version_range(rules, &admission.least, &admission.most);
  if (rules->type == OCC_DATE && !update->is_pipeline) {
    admission.most.number = step->next.number - 1;
  }
  return admission;
}

bool occ_update_unread(const occ_rules *rules, const occ_update *update, occ_write *write,
                       bson_error_t *error) {
  advance step = unread_advance(rules);
  occ_draft draft;
  begin(&draft, rules, update, update->key);
  append_choice(update, &draft.filter);
  occ_admission admission = admission_of(rules, update, &step);
  if (occ_update_can_replay(rules, update)) {
    admission.lease = has_log(update->seen) ? OCC_LOG_WITH_ROOM : OCC_NO_LOG;
    admission.log_limit = update->follows ? INT32_MAX : OCC_LOG_LIMIT;
    if (has_log(update->seen)) {
      occ_log_add(update->change, &draft.set, &draft.inc);
    }
  }
  if (update->needs_free) {
    occ_draft_require_free(&draft);
  }
  if (draft.statement.by_id) {
    occ_admission_append_conditions(&admission, &draft.filter);
  } else {
    /* To pass a document over would give a sorted update the second match. */
    occ_admission_append_expression(
        &admission, update->is_sorted ? OCC_FAIL_ON_OTHERS : OCC_MATCH_ADMITTED, &draft.filter);
  }
  draft.statement.is_unread = true;
  draft.statement.tests_version = update->is_sorted;
  if (update->once) {
    occ_once_guard(update->seen, update->once, &draft.filter);
  }
  occ_draft_receipt(&draft, NULL);
  return end(&draft, update, &step, write, error);
}

/* An upsert starts from the fields that its filter holds equal. This filter matches nothing. */
static bool append_seed(const occ_rules *rules, const bson_t *first, bson_t *filter,
                        bson_error_t *error) {
  bson_iter_t field;
  for (bson_iter_init(&field, first); bson_iter_next(&field);) {
    const char *name = bson_iter_key(&field);
    if (name[0] == '$' || name[0] == '\0' || strchr(name, '.')) {
      return OCC_INVALID(error,
                         "create: an update cannot start from a field named \"%s\"; "
                         "use modify",
                         name);
    }
    if (strcmp(name, rules->field) != 0) {
      occ_append_wrapped(filter, name, "$eq", bson_iter_value(&field));
    }
  }
  BCON_APPEND(filter, rules->field, "{", "$exists", BCON_BOOL(false), "$type", "timestamp", "}");
  return true;
}

bool occ_update_new(const occ_rules *rules, const occ_update *update, const bson_t *first,
                    occ_write *write, bson_error_t *error) {
  advance step = {.is_relative = false};
  bson_t seed = BSON_INITIALIZER;
  bson_t id = BSON_INITIALIZER;
  bool is_valid =
      occ_version_of(rules, first, &step.next, error) && append_seed(rules, first, &seed, error);
  if (is_valid) {
    occ_draft draft;
    occ_key_of(first, &id);
    begin(&draft, rules, update, &id);
    bson_concat(&draft.filter, &seed);
    draft.statement.upserts = true;
    draft.statement.returning = OCC_RETURN_AFTER;
    occ_draft_receipt(&draft, NULL);
    is_valid = end(&draft, update, &step, write, error);
  }
  bson_destroy(&id);
  bson_destroy(&seed);
  return is_valid;
}

/* Makes the write fail on a document that has a holder, and changes no other. The holder is text,
 * which is no array and no number. Either way, the server's message names its path. */
static void fail_on_holder(const occ_update *update, occ_draft *draft) {
  if (!update->is_pipeline) {
    BSON_APPEND_INT32(&draft->pop, OCC_HOLDER_PATH, 1);
    return;
  }
  // clang-format off
  BCON_APPEND(&draft->set, "_id", "{", "$cond", "[",
    "{", "$toInt", "{", "$concat", "[", OCC_HOLDER_PATH " ", "$" OCC_HOLDER_PATH, "]", "}", "}",
    BCON_NULL, "$_id",
  "]", "}");
  // clang-format on
}

bool occ_update_all(const occ_rules *rules, const occ_update *update, occ_write *write,
                    bson_error_t *error) {
  advance step = unread_advance(rules);
  occ_draft draft;
  begin(&draft, rules, update, NULL);
  draft.statement.is_multi = true;
  append_choice(update, &draft.filter);
  /* $inc would make 1 of a missing version. The caller has just found no such match, so one that is
   * here now has come during the call, and counts as having come after it. */
  if (rules->type == OCC_COUNTER && !update->is_pipeline && step.next.number != 1) {
    BCON_APPEND(&draft.filter, rules->field, "{", "$exists", BCON_BOOL(true), "}");
  }
  if (occ_update_can_replay(rules, update)) {
    /* For a lease that is taken meanwhile. */
    occ_log_add_if_present(update->change, &draft.change);
  } else if (update->needs_free) {
    fail_on_holder(update, &draft);
  }
  occ_draft_receipt(&draft, NULL);
  return end(&draft, update, &step, write, error);
}

void occ_update_obstacles(const occ_rules *rules, const occ_update *update, bson_t *filter) {
  advance step = unread_advance(rules);
  append_choice(update, filter);
  occ_admission admission = admission_of(rules, update, &step);
  if (occ_update_can_replay(rules, update) && !has_log(update->seen)) {
    admission.lease = OCC_NO_LOG;
  } else if (update->needs_free) {
    admission.lease = OCC_NEVER_LEASED;
  }
  occ_admission_append_expression(&admission, OCC_MATCH_OTHERS, filter);
}

void occ_update_prime(const occ_rules *rules, const occ_update *update, occ_write *write) {
  occ_version before = unread_advance(rules).next;
  before.number--;
  occ_draft draft;
  /* The server refuses array filters that an update does not use. */
  begin(&draft, rules, &(occ_update){.options = update->options}, NULL);
  draft.statement.is_multi = true;
  append_choice(update, &draft.filter);
  BSON_APPEND_NULL(&draft.filter, rules->field);
  occ_draft_operators(&draft, NULL, &before);
  write->statement = occ_draft_end(&draft, NULL);
}

void occ_delete_unread(const occ_rules *rules, const occ_update *which, occ_write *write) {
  occ_draft draft;
  begin(&draft, rules, which, which->key);
  draft.statement.action = OCC_DELETE;
  draft.statement.is_multi = !which->key;
  append_choice(which, &draft.filter);
  write->statement = occ_draft_end(&draft, NULL);
}
