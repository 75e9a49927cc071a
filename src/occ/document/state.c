#include "occ/document/state.h"

#include "bson/equal.h"
#include "bson/fields.h"
#include "bson/paths.h"
#include "occ/document/key.h"
#include "occ/document/once.h"
#include "occ/document/scope.h"

static bool refuse_owned(const char *field, bson_error_t *error) {
  return OCC_INVALID(error, "the field \"%s\" belongs to the library; leave it as it is", field);
}

/* A replacement may repeat the version that it replaces, and must leave the receipts alone. */
static bool check_replacement(const occ_rules *rules, const bson_t *content,
                              const occ_version *version, bson_error_t *error) {
  if (bson_has_field(content, OCC_RECEIPTS_FIELD)) {
    return refuse_owned(OCC_RECEIPTS_FIELD, error);
  }
  occ_version given;
  return !bson_has_field(content, rules->field) ||
         (occ_version_of(rules, content, &given, NULL) && occ_version_equal(&given, version)) ||
         OCC_INVALID(error,
                     "the field \"%s\" belongs to the library; leave it as it is, or if it is out "
                     "of date, read the document again",
                     rules->field);
}

/* An update given as a replacement would wipe the document. */
static bool check_not_update(const bson_t *content, bson_error_t *error) {
  static const char *const operators[] = {"$set",  "$unset",   "$inc",         "$mul",  "$min",
                                          "$max",  "$rename",  "$currentDate", "$push", "$pop",
                                          "$pull", "$pullAll", "$addToSet",    "$bit",  NULL};
  bson_iter_t iter;
  for (bson_iter_init(&iter, content); bson_iter_next(&iter);) {
    const char *name = bson_iter_key(&iter);
    for (const char *const *known = operators; name[0] == '$' && *known; known++) {
      if (strcmp(name, *known) == 0) {
        return OCC_INVALID(error, "a replacement cannot hold the operator %s; use update_if", name);
      }
    }
  }
  return true;
}

static bool check_size(const bson_t *state, bson_error_t *error) {
  return state->len <= OCC_MAX_SIZE ||
         OCC_INVALID(error, "the document is %u bytes, past the limit of 16 MiB; split it",
                     state->len);
}

static bool check_id(const bson_t *content, bson_error_t *error) {
  bson_t key = BSON_INITIALIZER;
  occ_key_of(content, &key);
  bool valid = occ_key_check(&key, error);
  bson_destroy(&key);
  return valid;
}

static bool first_state(const occ_rules *rules, const bson_t *content, bson_t *state,
                        bson_error_t *error) {
  occ_version first = occ_version_first(rules);
  bson_error_t cause;
  if (!check_replacement(rules, content, &first, &cause)) {
    bool counts_from_one = rules->type == OCC_COUNTER && !rules->has_start &&
                           occ_number_field(content, rules->field) == 1;
    return OCC_INVALID(error,
                       "the fields \"%s\" and \"" OCC_RECEIPTS_FIELD "\" belong to the library; "
                       "leave them out of a new document, or choose another version.field%s",
                       rules->field,
                       counts_from_one ? "; to count from 1, set version = { start = 1 }" : "");
  }
  if (!check_id(content, error)) {
    return false;
  }
  /* Clients send a null for "no id yet". No id's text would find such a document. */
  bson_iter_t given;
  if (rules->has_id_type && bson_iter_init_find(&given, content, "_id") &&
      BSON_ITER_HOLDS_NULL(&given)) {
    return OCC_INVALID(error, "types declares \"_id\", so it cannot be null; give it a value%s",
                       rules->needs_id ? "" : ", or leave it out for a new one");
  }
  if (rules->needs_id && !bson_has_field(content, "_id")) {
    return OCC_INVALID(error, "the library makes only object ids, and types declares another type "
                              "for \"_id\"; give the document an _id");
  }
  bson_t fields = BSON_INITIALIZER;
  if (!bson_has_field(content, "_id")) {
    bson_oid_t id;
    bson_oid_init(&id, NULL);
    BSON_APPEND_OID(&fields, "_id", &id);
  }
  occ_version_append(&fields, rules->field, &first);
  occ_put_fields(content, &fields, state);
  bson_destroy(&fields);
  return check_size(state, error);
}

bool occ_state_first(const occ_rules *rules, const bson_t *content, bson_t *state,
                     bson_error_t *error) {
  if (occ_scope_has(rules->scope, content)) {
    return first_state(rules, content, state, error);
  }
  bson_t filled;
  bson_copy_to(content, &filled);
  occ_scope_fill(rules->scope, &filled);
  bool is_valid =
      occ_scope_check(rules->scope, &filled, error) && first_state(rules, &filled, state, error);
  bson_destroy(&filled);
  return is_valid;
}

static bool next_of_caller(const occ_rules *rules, bson_iter_t *iter) {
  while (bson_iter_next(iter)) {
    const char *name = bson_iter_key(iter);
    if (strchr(name, '.') || !occ_rules_own_path(rules, name)) {
      return true;
    }
  }
  return false;
}

/* Whether two states differ in nothing but `_id`, version and receipts. */
static bool same_content(const occ_rules *rules, const bson_t *left, const bson_t *right) {
  bson_iter_t ours;
  bson_iter_t theirs;
  bson_iter_init(&ours, left);
  bson_iter_init(&theirs, right);
  while (next_of_caller(rules, &ours)) {
    if (!next_of_caller(rules, &theirs) || !occ_same_field(&ours, &theirs)) {
      return false;
    }
  }
  return !next_of_caller(rules, &theirs);
}

static bool is_replacement(const occ_edit *edit) {
  return edit->how != OCC_EDITS && edit->how != OCC_CREATES;
}

static bool check_edit(const occ_rules *rules, const bson_t *before, const occ_version *version,
                       const occ_edit *edit, bson_error_t *error) {
  bool replaces = is_replacement(edit);
  bson_iter_t stored;
  bson_iter_t given;
  bool has_id = bson_iter_init_find(&given, edit->content, "_id");
  if (!bson_iter_init_find(&stored, before, "_id") ||
      (has_id ? !occ_same_field(&stored, &given) : !replaces)) {
    return OCC_INVALID(error, "the field \"_id\" cannot change; insert a new document instead");
  }
  if (!replaces && version->stored_as != BSON_TYPE_NULL &&
      !bson_has_field(edit->content, rules->field)) {
    return refuse_owned(rules->field, error);
  }
  return (!replaces || check_not_update(edit->content, error)) &&
         check_replacement(rules, edit->content, version, error);
}

static void append_owned(const occ_rules *rules, const bson_t *before, const occ_edit *edit,
                         const occ_version *version, bson_t *fields) {
  bson_iter_t iter;
  if (bson_iter_init_find(&iter, before, "_id")) {
    bson_append_iter(fields, NULL, 0, &iter);
  }
  occ_version_append(fields, rules->field, version);
  if (edit->once) {
    occ_once_add(before, edit->once, fields);
  } else if (bson_iter_init_find(&iter, before, OCC_RECEIPTS_FIELD)) {
    bson_append_iter(fields, NULL, 0, &iter);
  }
}

static bool next_state(const occ_rules *rules, const bson_t *before, const occ_edit *edit,
                       bson_t *state, bson_error_t *error) {
  occ_version version;
  if (!occ_version_of(rules, before, &version, error) ||
      !check_edit(rules, before, &version, edit, error) ||
      !occ_scope_check(rules->scope, edit->content, error)) {
    return false;
  }
  if (!edit->once && edit->how != OCC_OVERWRITES && same_content(rules, before, edit->content)) {
    return true;
  }
  occ_version next = version;
  if (edit->how < OCC_CREATES && !occ_version_next(rules, &version, &next, error)) {
    return false;
  }
  bson_t fields = BSON_INITIALIZER;
  append_owned(rules, before, edit, &next, &fields);
  occ_put_fields(edit->content, &fields, state);
  bson_destroy(&fields);
  return check_size(state, error);
}

bool occ_state_next(const occ_rules *rules, const bson_t *before, const occ_edit *edit,
                    bson_t *state, bson_error_t *error) {
  if (!is_replacement(edit) || !(edit->key || rules->scope)) {
    return next_state(rules, before, edit, state, error);
  }
  bson_t content;
  bson_t scope;
  bson_t id = BSON_INITIALIZER;
  bson_copy_to(edit->content, &content);
  occ_key_of(before, &id);
  occ_keep_key(&content, &id, before); /* Whole, since the key may name only a part of it. */
  if (edit->key) {
    occ_keep_key(&content, edit->key, before);
  }
  if (rules->scope) {
    occ_keep_key(&content, occ_view_bytes(rules->scope, &scope), before);
  }
  occ_edit filled = *edit;
  filled.content = &content;
  bool is_valid = next_state(rules, before, &filled, state, error);
  bson_destroy(&id);
  bson_destroy(&content);
  return is_valid;
}

bool occ_state_add_once(const occ_rules *rules, const bson_t *state, const bson_t *entry,
                        bool advances, bson_t *out, bson_error_t *error) {
  occ_version version;
  if (!occ_version_of(rules, state, &version, error)) {
    return false;
  }
  occ_version next = version;
  if (advances && !occ_version_next(rules, &version, &next, error)) {
    return false;
  }
  bson_t fields = BSON_INITIALIZER;
  append_owned(rules, state, &(occ_edit){.once = entry}, &next, &fields);
  occ_put_fields(state, &fields, out);
  bson_destroy(&fields);
  return check_size(out, error);
}

bool occ_state_is_current(const occ_rules *rules, const bson_t *held, const bson_t *stored) {
  occ_version ours;
  occ_version theirs;
  return occ_version_of(rules, held, &ours, NULL) && occ_version_of(rules, stored, &theirs, NULL) &&
         occ_version_equal(&ours, &theirs) &&
         (rules->guard != OCC_GUARDS_DOCUMENT || occ_state_has_same_values(rules, held, stored));
}

bool occ_state_was_remade(const occ_rules *rules, const bson_t *held, const bson_t *stored) {
  occ_version ours;
  occ_version theirs;
  if (!occ_version_of(rules, held, &ours, NULL) || !occ_version_of(rules, stored, &theirs, NULL)) {
    return false;
  }
  /* That guard is for collections where every writer advances the version. */
  if (rules->guard == OCC_GUARDS_VERSION && occ_version_equal(&ours, &theirs)) {
    return !occ_state_has_same_values(rules, held, stored);
  }
  return !occ_version_can_follow(rules, &ours, &theirs);
}

bool occ_state_has_same_values(const occ_rules *rules, const bson_t *left, const bson_t *right) {
  const char *const ignored[] = {rules->field, OCC_RECEIPTS_FIELD, NULL};
  return same_content(rules, left, right) || occ_equal_documents(left, right, ignored);
}
