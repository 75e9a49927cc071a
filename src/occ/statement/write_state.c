/* Guarded writes that start from a whole state. */
#include "bson/diff.h"
#include "bson/fields.h"
#include "occ/document/key.h"
#include "occ/document/log.h"
#include "occ/document/notes.h"
#include "occ/document/once.h"
#include "occ/document/receipts.h"
#include "occ/statement/draft.h"
#include "occ/statement/guard.h"

/* States are checked when they are made, so their versions can be read. */
static occ_version version_of(const occ_rules *rules, const bson_t *state) {
  occ_version version;
  occ_version_of(rules, state, &version, NULL);
  return version;
}

static void begin(occ_draft *draft, const occ_rules *rules, occ_action action, const bson_t *state,
                  bson_t *key) {
  occ_key_of(state, key);
  occ_draft_begin(draft, rules, action, key);
  occ_document_filter(rules, state, &draft->filter);
}

static void end(occ_draft *draft, bson_t *key, const bson_t *stored, occ_write *write) {
  write->statement = occ_draft_end(draft, stored);
  bson_destroy(key);
}

/* The state with this write's receipt in it, as the server will hold it. */
static const bson_t *seal(occ_draft *draft, const occ_version *base, const bson_t *state,
                          bson_t *sealed) {
  if (!occ_draft_receipt(draft, base)) {
    return state;
  }
  bson_t fields = BSON_INITIALIZER;
  bson_value_t receipt = occ_document_value(&draft->receipt);
  occ_receipts_add(draft->rules, state, &receipt, &fields);
  occ_put_fields(state, &fields, sealed);
  bson_destroy(&fields);
  return sealed;
}

static void write_insert(const occ_rules *rules, const bson_t *state, occ_write *write) {
  occ_draft draft;
  bson_t key = BSON_INITIALIZER;
  begin(&draft, rules, OCC_INSERT, state, &key);
  const bson_t *stored = seal(&draft, &OCC_UNVERSIONED, state, write->result);
  draft.statement.change = bson_get_data(stored);
  if (rules->type == OCC_TIMESTAMP) {
    /* Only an upsert returns what it inserted. Its filter matches nothing, so it never updates. */
    draft.statement.returning = OCC_RETURN_AFTER;
    BCON_APPEND(&draft.filter, rules->field, "{", "$exists", BCON_BOOL(false), "$type", "timestamp",
                "}");
  }
  end(&draft, &key, stored, write);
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
    draft->statement.change = bson_get_data(state);
  }
}

static void write_change(const occ_rules *rules, const bson_t *before, const bson_t *after,
                         occ_write *write) {
  occ_draft draft;
  bson_t key = BSON_INITIALIZER;
  begin(&draft, rules, OCC_UPDATE, before, &key);
  occ_guard_state(&draft, before);
  occ_version base = version_of(rules, before);
  const bson_t *stored = seal(&draft, &base, after, write->result);
  const char *const ignored[] = {rules->field, OCC_RECEIPTS_FIELD, NULL};
  occ_conditions old_values = {.room = SIZE_MAX};
  if (occ_diff(before, after, ignored, &draft.set, &draft.unset,
               rules->guard == OCC_GUARDS_CHANGES ? &old_values : NULL) &&
      draft.set.len + draft.unset.len < OCC_MAX_SIZE) {
    occ_once_diff(before, after, &draft.push);
    occ_notes_diff(before, after, &draft.set, &draft.unset);
    draft.kept_commits = stored == after ? 0 : occ_receipts_count(stored, OCC_COMMITS);
    occ_version next = version_of(rules, after);
    occ_draft_operators(&draft, NULL, &next);
    occ_guard_changes(&draft, before, after, ignored, &old_values);
  } else {
    replace_whole(&draft, stored);
    occ_guard_everything(&draft, before);
  }
  bson_free(old_values.fields.data);
  /* The next guard needs the timestamp, which only the server knows. */
  if (rules->type == OCC_TIMESTAMP) {
    draft.statement.returning = OCC_RETURN_AFTER;
  }
  end(&draft, &key, stored, write);
}

static void write_delete(const occ_rules *rules, const bson_t *before, occ_write *write) {
  occ_draft draft;
  bson_t key = BSON_INITIALIZER;
  begin(&draft, rules, OCC_DELETE, before, &key);
  occ_guard_state(&draft, before);
  occ_version base = version_of(rules, before);
  occ_draft_receipt(&draft, &base); /* Never stored, but a rival's receipt can disprove it. */
  occ_guard_everything(&draft, before);
  end(&draft, &key, NULL, write);
}

void occ_write_between(const occ_rules *rules, const bson_t *before, const bson_t *after,
                       occ_write *write) {
  if (!before) {
    write_insert(rules, after, write);
  } else if (!after) {
    write_delete(rules, before, write);
  } else {
    write_change(rules, before, after, write);
  }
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

void occ_write_touch(const occ_rules *rules, const bson_t *before, occ_write *write) {
  occ_draft draft;
  bson_t key = BSON_INITIALIZER;
  begin(&draft, rules, OCC_UPDATE, before, &key);
  occ_guard_state(&draft, before);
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
  draft.statement.undo_filter = bson_get_data(&undo_filter);
  draft.statement.undo = bson_get_data(&undo);
  end(&draft, &key, NULL, write);
  bson_destroy(&undo_filter);
  bson_destroy(&undo);
}

void occ_write_swap_note(const occ_rules *rules, const bson_t *state, const char *name,
                         const bson_t *from, const bson_t *to, occ_write *write) {
  occ_draft draft;
  bson_t key = BSON_INITIALIZER;
  begin(&draft, rules, OCC_UPDATE, state, &key);
  char *path = bson_strdup_printf(OCC_RECEIPTS_FIELD ".%s", name);
  if (from) {
    BCON_APPEND(&draft.filter, path, "{", "$eq", BCON_DOCUMENT(from), "}");
  } else {
    BCON_APPEND(&draft.filter, path, "{", "$exists", BCON_BOOL(false), "}");
  }
  if (to) {
    BCON_APPEND(&draft.change, "$set", "{", path, BCON_DOCUMENT(to), "}");
  } else {
    BCON_APPEND(&draft.change, "$unset", "{", path, BCON_BOOL(true), "}");
  }
  bson_free(path);
  end(&draft, &key, NULL, write);
}

void occ_write_end_lease(const occ_rules *rules, const bson_t *state, occ_write *write) {
  occ_draft draft;
  bson_t key = BSON_INITIALIZER;
  begin(&draft, rules, OCC_UPDATE, state, &key);
  bson_t note;
  bson_iter_t holder;
  if (occ_note_read(state, "lease", &note) && bson_iter_init_find(&holder, &note, "holder")) {
    occ_append_wrapped(&draft.filter, OCC_HOLDER_PATH, "$eq", bson_iter_value(&holder));
  } else {
    occ_draft_require_free(&draft);
  }
  BCON_APPEND(&draft.change, "$unset", "{", OCC_HOLDER_PATH, "", OCC_LEASE_PATH ".name", "",
              OCC_LOGGED_PATH, "", OCC_LEASE_PATH ".log", "", OCC_LEASE_PATH ".spare", "", "}");
  end(&draft, &key, NULL, write);
}
