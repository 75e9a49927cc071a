#include "occ/statement/admission.h"

#include "occ/document/log.h"

/* Values sort by their type first, so a range also tests the type. Below null there is only a
 * missing field. */
static void append_version_test(const occ_admission *admission, bson_t *tests) {
  char *stored = bson_strdup_printf("$%s", admission->field);
  bson_t *above = BCON_NEW("0", BCON_UTF8(stored));
  bson_t *below = bson_copy(above);
  occ_version_append(above, "1", &admission->least);
  occ_version_append(below, "1", &admission->most);
  bson_t *cases = BCON_NEW("0", "{", "$and", "[", "{", "$gte", BCON_ARRAY(above), "}", "{", "$lte",
                           BCON_ARRAY(below), "}", "]", "}");
  if (admission->takes_missing) {
    BCON_APPEND(cases, "1", "{", admission->takes_null ? "$lte" : "$lt", "[", BCON_UTF8(stored),
                BCON_NULL, "]", "}");
  }
  BCON_APPEND(tests, "0", "{", "$or", BCON_ARRAY(cases), "}");
  bson_destroy(cases);
  bson_destroy(below);
  bson_destroy(above);
  bson_free(stored);
}

static void append_lease_test(const occ_admission *admission, bson_t *tests) {
  if (admission->lease == OCC_LOG_WITH_ROOM) {
    BCON_APPEND(tests, "1", "{", "$isNumber", "$" OCC_LOGGED_PATH, "}", "2", "{", "$lt", "[",
                "$" OCC_LOGGED_PATH, BCON_INT32(admission->log_limit), "]", "}");
  } else if (admission->lease != OCC_ANY_LEASE) {
    const char *path = admission->lease == OCC_NO_LOG ? "$" OCC_LOGGED_PATH : "$" OCC_LEASE_PATH;
    BCON_APPEND(tests, "1", "{", "$lt", "[", BCON_UTF8(path), BCON_NULL, "]", "}");
  }
}

void occ_admission_append_expression(const occ_admission *admission, occ_admission_use use,
                                     bson_t *filter) {
  bson_t tests = BSON_INITIALIZER;
  append_version_test(admission, &tests);
  append_lease_test(admission, &tests);
  bson_t *operands =
      BCON_NEW("0", "{", "$and", BCON_ARRAY(&tests), "}", "1", BCON_BOOL(use != OCC_MATCH_OTHERS));
  if (use == OCC_FAIL_ON_OTHERS) {
    BCON_APPEND(operands, "2", "{", "$toInt", "{", "$type", "$_id", "}", "}");
  } else {
    BSON_APPEND_BOOL(operands, "2", use == OCC_MATCH_OTHERS);
  }
  BCON_APPEND(filter, "$expr", "{", "$cond", BCON_ARRAY(operands), "}");
  bson_destroy(operands);
  bson_destroy(&tests);
}

void occ_admission_append_conditions(const occ_admission *admission, bson_t *filter) {
  const char *field = admission->field;
  bson_t range = BSON_INITIALIZER;
  occ_version_append(&range, "$gte", &admission->least);
  occ_version_append(&range, "$lte", &admission->most);
  /* Any other condition also matches an array that has such an element. */
  bson_t *tests = BCON_NEW("$not", "{", "$type", "array", "}");
  if (admission->takes_missing) {
    bson_t *none =
        admission->takes_null ? BCON_NEW("$eq", BCON_NULL) : BCON_NEW("$exists", BCON_BOOL(false));
    BCON_APPEND(filter, "$or", "[", "{", field, BCON_DOCUMENT(&range), "}", "{", field,
                BCON_DOCUMENT(none), "}", "]");
    bson_destroy(none);
  } else {
    bson_concat(tests, &range);
  }
  BSON_APPEND_DOCUMENT(filter, field, tests);
  bson_destroy(tests);
  bson_destroy(&range);

  if (admission->lease == OCC_LOG_WITH_ROOM) {
    BCON_APPEND(filter, OCC_LOGGED_PATH, "{", "$lt", BCON_INT32(admission->log_limit), "}");
  } else if (admission->lease != OCC_ANY_LEASE) {
    const char *path = admission->lease == OCC_NO_LOG ? OCC_LOGGED_PATH : OCC_LEASE_PATH;
    BCON_APPEND(filter, path, "{", "$exists", BCON_BOOL(false), "}");
  }
}
