/* Guarded writes that start from a whole state. */
#include "bson/fields.h"
#include "occ/draft.h"
#include "occ/key.h"
#include "occ/receipts.h"

/* States are checked when they are made, so their versions can be read. */
static occ_version version_of(const occ_rules *rules, const bson_t *state) {
  occ_version version;
  occ_version_of(rules, state, &version, NULL);
  return version;
}

static void guard(occ_draft *draft, const bson_t *before) {
  const occ_rules *rules = draft->rules;
  occ_version version = version_of(rules, before);
  occ_document_filter(rules, before, &draft->filter);
  occ_version_append(&draft->filter, rules->field, &version);
  if (rules->guards_document) {
    /* Unlike $expr, this works in a batch's upsert, and ignores both the collation and the order of
     * fields, which the server chooses for those that an update adds. */
    BCON_APPEND(&draft->filter, "$jsonSchema", "{", "enum", "[", BCON_DOCUMENT(before), "]", "}");
  }
  /* Another program can put a document back as it was, but a version never returns. */
  draft->statement.miss_is_final = !rules->guards_document;
}

/* The state with this write's receipt in it, as the server will hold it. */
static void seal(occ_draft *draft, const occ_version *base, const bson_t *state, bson_t *sealed) {
  if (!occ_draft_receipt(draft, base)) {
    bson_concat(sealed, state);
    return;
  }
  bson_t fields = BSON_INITIALIZER;
  bson_value_t receipt = occ_document_value(&draft->receipt);
  occ_receipts_add(draft->rules, state, OCC_COMMITS, &receipt, &fields);
  occ_put_fields(state, &fields, sealed);
  bson_destroy(&fields);
}

void occ_write_insert(const occ_rules *rules, const bson_t *state, occ_write write) {
  occ_draft draft;
  occ_draft_begin(&draft, rules, OCC_INSERT);
  seal(&draft, &OCC_UNVERSIONED, state, write.result);
  draft.statement.change = write.result;
  if (rules->type == OCC_TIMESTAMP) {
    /* Only an upsert returns what it inserted. Its filter matches nothing, so it never updates. */
    draft.statement.returning = OCC_RETURN_AFTER;
    occ_document_filter(rules, state, &draft.filter);
    BCON_APPEND(&draft.filter, rules->field, "{", "$exists", BCON_BOOL(false), "$type", "timestamp",
                "}");
  }
  occ_draft_end(&draft, write);
}

static bool has_dollar_field(const bson_t *state) {
  bson_iter_t iter;
  for (bson_iter_init(&iter, state); bson_iter_next(&iter);) {
    if (bson_iter_key(&iter)[0] == '$') {
      return true;
    }
  }
  return false;
}

static void replace_whole(occ_draft *draft, const bson_t *state) {
  /* Only a pipeline can store a top-level $ name, and only a plain replacement gets a timestamp. */
  if (has_dollar_field(state) && draft->rules->type != OCC_TIMESTAMP) {
    bson_value_t whole = occ_document_value(state);
    occ_draft_pipeline(draft, "$literal", &whole);
  } else {
    draft->statement.action = OCC_REPLACE;
    draft->statement.change = state;
  }
}

static void set_once_keys(occ_draft *draft, const bson_t *before, const bson_t *after) {
  bson_t earlier;
  bson_t later;
  if (occ_receipts_list(after, OCC_ONCE, &later) &&
      !(occ_receipts_list(before, OCC_ONCE, &earlier) && bson_equal(&earlier, &later))) {
    BSON_APPEND_ARRAY(&draft->set, OCC_RECEIPTS_FIELD "." OCC_ONCE, &later);
  }
}

void occ_write_change(const occ_rules *rules, const bson_t *before, const bson_t *after,
                      const bson_t *set, const bson_t *unset, occ_write write) {
  occ_draft draft;
  occ_draft_begin(&draft, rules, OCC_UPDATE);
  guard(&draft, before);
  occ_version base = version_of(rules, before);
  seal(&draft, &base, after, write.result);
  if (set) {
    bson_concat(&draft.set, set);
    bson_concat(&draft.unset, unset);
    set_once_keys(&draft, before, after);
    occ_version next = version_of(rules, after);
    occ_draft_operators(&draft, NULL, &next);
  } else {
    replace_whole(&draft, write.result);
  }
  /* The next guard needs the timestamp, which only the server knows. */
  if (rules->type == OCC_TIMESTAMP) {
    draft.statement.returning = OCC_RETURN_AFTER;
  }
  occ_draft_end(&draft, write);
}

void occ_write_delete(const occ_rules *rules, const bson_t *before, occ_write write) {
  occ_draft draft;
  occ_draft_begin(&draft, rules, OCC_DELETE);
  guard(&draft, before);
  occ_version base = version_of(rules, before);
  occ_draft_receipt(&draft, &base); /* Never stored, but a rival's receipt can disprove it. */
  occ_draft_end(&draft, write);
}

/* Another value of the same type, which a validator is likeliest to accept. */
static occ_version other_than(const occ_rules *rules, const occ_version *version) {
  occ_version other = *version;
  if (rules->type == OCC_TIMESTAMP || !occ_version_next(rules, version, &other, NULL)) {
    other.stored_as = rules->type == OCC_TIMESTAMP ? BSON_TYPE_TIMESTAMP : version->stored_as;
    other.number = version->number ^ 1;
  }
  return other;
}

void occ_write_touch(const occ_rules *rules, const bson_t *before, occ_write write) {
  occ_draft draft;
  occ_draft_begin(&draft, rules, OCC_UPDATE);
  guard(&draft, before);
  occ_version version = version_of(rules, before);
  occ_version other = other_than(rules, &version);
  occ_version_append(&draft.set, rules->field, &other);
  BSON_APPEND_DOCUMENT(&draft.change, "$set", &draft.set);

  bson_t undo = BSON_INITIALIZER;
  occ_version_append(&draft.unset, rules->field, &version);
  BSON_APPEND_DOCUMENT(&undo, bson_has_field(before, rules->field) ? "$set" : "$unset",
                       &draft.unset);
  bson_t undo_filter = BSON_INITIALIZER;
  occ_document_filter(rules, before, &undo_filter);
  draft.statement.undo_filter = &undo_filter;
  draft.statement.undo = &undo;
  bson_concat(write.result, before);
  occ_draft_end(&draft, write);
  bson_destroy(&undo_filter);
  bson_destroy(&undo);
}
