#include "occ/document/version.h"

#include "bson/fields.h"
#include "pool/platform.h"

/* Past this, adding one to a double no longer changes it. */
#define LARGEST_EXACT_DOUBLE (INT64_C(1) << 53)

/* lua-cjson and LuaJIT's tostring keep 14 digits, and this leaves 10^13 writes before the 15th. */
#define LEAST_START INT64_C(10000000000000)
#define STARTS (8 * LEAST_START)
/* No table falls this many writes behind, and one new start in 1.6 million comes this close. */
#define LONGEST_LEAD 50000000

static bool read_counter(const bson_iter_t *iter, occ_version *version) {
  if (BSON_ITER_HOLDS_DOUBLE(iter)) {
    double number = bson_iter_double(iter);
    bool exact = number >= (double)-LARGEST_EXACT_DOUBLE && number <= (double)LARGEST_EXACT_DOUBLE;
    version->number = exact ? (int64_t)number : 0;
    return exact && (double)version->number == number;
  }
  version->number = bson_iter_as_int64(iter);
  return BSON_ITER_HOLDS_INT(iter);
}

static bool read_value(occ_version_type type, bson_iter_t *iter, occ_version *version) {
  const bson_value_t *value = bson_iter_value(iter);
  version->stored_as = value->value_type;
  if (type == OCC_DATE && BSON_ITER_HOLDS_DATE_TIME(iter)) {
    version->number = value->value.v_datetime;
    return true;
  }
  if (type == OCC_TIMESTAMP && BSON_ITER_HOLDS_TIMESTAMP(iter)) {
    uint64_t seconds = value->value.v_timestamp.timestamp;
    version->number = (int64_t)(seconds << 32 | value->value.v_timestamp.increment);
    return true;
  }
  if (type == OCC_UUID && BSON_ITER_HOLDS_BINARY(iter) &&
      value->value.v_binary.subtype == BSON_SUBTYPE_UUID &&
      value->value.v_binary.data_len == OCC_UUID_SIZE) {
    memcpy(version->uuid, value->value.v_binary.data, OCC_UUID_SIZE);
    return true;
  }
  return type == OCC_COUNTER && read_counter(iter, version);
}

static const char *describe(const occ_rules *rules, bson_type_t type) {
  static const char *const names[] = {
      [BSON_TYPE_DOUBLE] = "a double",     [BSON_TYPE_UTF8] = "a string",
      [BSON_TYPE_DOCUMENT] = "a document", [BSON_TYPE_ARRAY] = "an array",
      [BSON_TYPE_BINARY] = "binary data",  [BSON_TYPE_OID] = "an object id",
      [BSON_TYPE_BOOL] = "a boolean",      [BSON_TYPE_DATE_TIME] = "a date",
      [BSON_TYPE_INT32] = "an int32",      [BSON_TYPE_TIMESTAMP] = "a timestamp",
      [BSON_TYPE_INT64] = "an int64",      [BSON_TYPE_DECIMAL128] = "a decimal",
  };
  if (rules->type == OCC_COUNTER && type == BSON_TYPE_DOUBLE) {
    return "a double that is not an exact whole number";
  }
  return type <= BSON_TYPE_DECIMAL128 && names[type] ? names[type] : "a rare BSON type";
}

bool occ_version_in(const occ_rules *rules, const bson_t *doc, const char *name,
                    occ_version *version, bson_error_t *error) {
  *version = OCC_UNVERSIONED;
  bson_iter_t iter;
  if (!bson_iter_init_find(&iter, doc, name) || BSON_ITER_HOLDS_NULL(&iter) ||
      read_value(rules->type, &iter, version)) {
    return true;
  }
  return OCC_INVALID(error, "the version \"%s\" is %s, not a %s", rules->field,
                     describe(rules, version->stored_as), occ_version_type_name(rules->type));
}

bool occ_version_of(const occ_rules *rules, const bson_t *doc, occ_version *version,
                    bson_error_t *error) {
  bson_error_t cause;
  return occ_version_in(rules, doc, rules->field, version, &cause) ||
         OCC_INVALID(error, "%s; set the collection's version.type or version.field",
                     cause.message);
}

static occ_version counter(bson_type_t stored_as, int64_t number) {
  bool overflows = stored_as == BSON_TYPE_INT32 && (number > INT32_MAX || number < INT32_MIN);
  return (occ_version){.stored_as = overflows ? BSON_TYPE_INT64 : stored_as, .number = number};
}

/* A system call for each start would be a large part of an insert's cost, so a thread draws several
 * at once. The child of a fork draws its own. */
static int64_t random_start(void) {
  static _Thread_local struct {
    uint64_t chances[32]; /* The most that the system gives in one call. */
    size_t left;
    unsigned fork_count;
  } drawn;
  unsigned fork_count = occ_fork_count();
  if (drawn.left == 0 || drawn.fork_count != fork_count) {
    occ_random(drawn.chances, sizeof drawn.chances);
    drawn.left = sizeof drawn.chances / sizeof *drawn.chances;
    drawn.fork_count = fork_count;
  }
  return LEAST_START + 1 + (int64_t)(drawn.chances[--drawn.left] % STARTS);
}

occ_version occ_version_first(const occ_rules *rules) {
  occ_version first = {.stored_as = BSON_TYPE_TIMESTAMP};
  if (rules->type == OCC_COUNTER) {
    first = counter(BSON_TYPE_INT32, rules->has_start ? rules->start : random_start());
  } else if (rules->type == OCC_DATE) {
    first.stored_as = BSON_TYPE_DATE_TIME;
    first.number = occ_unix_microseconds() / 1000;
  } else if (rules->type == OCC_UUID) {
    first.stored_as = BSON_TYPE_BINARY;
    occ_random_uuid(first.uuid);
  }
  return first;
}

bool occ_version_next(const occ_rules *rules, const occ_version *version, occ_version *next,
                      bson_error_t *error) {
  int64_t last = version->stored_as == BSON_TYPE_DOUBLE ? LARGEST_EXACT_DOUBLE : INT64_MAX;
  if (version->number >= last) {
    return OCC_INVALID(error, "the version \"%s\" is too large to advance", rules->field);
  }
  if (rules->type == OCC_COUNTER && version->stored_as != BSON_TYPE_NULL) {
    *next = counter(version->stored_as, version->number + 1);
    return true;
  }
  *next = occ_version_first(rules);
  /* Programs that count from zero take a missing version for zero, so a first write must pass it.
   * A date must advance even when the clock does not. */
  if (rules->type == OCC_COUNTER || rules->type == OCC_DATE) {
    next->number = BSON_MAX(next->number, version->number + 1);
  }
  return true;
}

void occ_version_range(const occ_rules *rules, occ_version *least, occ_version *most) {
  static const bson_type_t types[] = {[OCC_COUNTER] = BSON_TYPE_INT64,
                                      [OCC_TIMESTAMP] = BSON_TYPE_TIMESTAMP,
                                      [OCC_DATE] = BSON_TYPE_DATE_TIME,
                                      [OCC_UUID] = BSON_TYPE_BINARY};
  bool is_unsigned = rules->type == OCC_TIMESTAMP;
  *least = *most = (occ_version){.stored_as = types[rules->type]};
  least->number = is_unsigned ? 0 : -LARGEST_EXACT_DOUBLE;
  most->number = is_unsigned ? -1 : LARGEST_EXACT_DOUBLE - 1;
  memset(most->uuid, UINT8_MAX, OCC_UUID_SIZE);
}

bool occ_version_equal(const occ_version *left, const occ_version *right) {
  return (left->stored_as == BSON_TYPE_NULL) == (right->stored_as == BSON_TYPE_NULL) &&
         left->number == right->number && memcmp(left->uuid, right->uuid, OCC_UUID_SIZE) == 0;
}

bool occ_version_can_follow(const occ_rules *rules, const occ_version *earlier,
                            const occ_version *later) {
  if (earlier->stored_as == BSON_TYPE_NULL || later->stored_as == BSON_TYPE_NULL) {
    return earlier->stored_as == BSON_TYPE_NULL;
  }
  uint64_t lead = (uint64_t)later->number - (uint64_t)earlier->number;
  return later->number >= earlier->number && (rules->type != OCC_COUNTER || lead <= LONGEST_LEAD);
}

void occ_version_append(bson_t *out, const char *name, const occ_version *version) {
  int64_t number = version->number;
  switch (version->stored_as) {
  case BSON_TYPE_INT32:
    BSON_APPEND_INT32(out, name, (int32_t)number);
    break;
  case BSON_TYPE_INT64:
    BSON_APPEND_INT64(out, name, number);
    break;
  case BSON_TYPE_DOUBLE:
    BSON_APPEND_DOUBLE(out, name, (double)number);
    break;
  case BSON_TYPE_DATE_TIME:
    BSON_APPEND_DATE_TIME(out, name, number);
    break;
  case BSON_TYPE_TIMESTAMP:
    BSON_APPEND_TIMESTAMP(out, name, (uint32_t)((uint64_t)number >> 32), (uint32_t)number);
    break;
  case BSON_TYPE_BINARY:
    BSON_APPEND_BINARY(out, name, BSON_SUBTYPE_UUID, version->uuid, OCC_UUID_SIZE);
    break;
  default:
    BSON_APPEND_NULL(out, name);
  }
}
