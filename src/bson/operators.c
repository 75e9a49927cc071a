#include "bson/operators.h"

#include "bson/decimal.h"
#include "bson/keys.h"
#include "bson/order.h"

static bool takes_any(const occ_field *operand) {
  return operand != NULL;
}

static bool takes_number(const occ_field *operand) {
  return occ_is_numeric(operand->type);
}

static bool takes_array(const occ_field *operand) {
  return operand->type == BSON_TYPE_ARRAY;
}

static occ_reader open_any(const occ_field *value) {
  return value && occ_is_container(value->type) ? occ_open(value) : (occ_reader){NULL, NULL};
}

static bool has_operator(const occ_field *value) {
  occ_field field;
  for (occ_reader reader = open_any(value); occ_read(&reader, &field);) {
    if (field.key[0] == '$') {
      return true;
    }
  }
  return false;
}

/* Whether the value is `{ name: inner }` and no more. */
static bool unwrap(const occ_field *value, const char *name, occ_field *inner) {
  occ_reader reader = open_any(value);
  return occ_read(&reader, inner) && occ_finished(&reader) && strcmp(inner->key, name) == 0;
}

static bool takes_elements(const occ_field *operand) {
  occ_field each;
  return unwrap(operand, "$each", &each) ? takes_array(&each) : !has_operator(operand);
}

static bool tests_equality(const occ_field *condition) {
  occ_field inner;
  return unwrap(condition, "$eq", &inner) ||
         (condition->type != BSON_TYPE_REGEX && !has_operator(condition));
}

static bool takes_pulled(const occ_field *operand) {
  occ_field field;
  if (operand->type != BSON_TYPE_DOCUMENT || has_operator(operand)) {
    return tests_equality(operand);
  }
  for (occ_reader reader = occ_open(operand); occ_read(&reader, &field);) {
    if (field.key_length == 0 || strchr(field.key, '.') || !tests_equality(&field)) {
      return false;
    }
  }
  return true;
}

static bool set(const occ_field *value, const occ_field *operand, const char *key, occ_bytes *out) {
  (void)value;
  occ_add_field(out, key, operand);
  return true;
}

static bool unset(const occ_field *value, const occ_field *operand, const char *key,
                  occ_bytes *out) {
  (void)operand;
  return set(value, NULL, key, out);
}

static bool min(const occ_field *value, const occ_field *operand, const char *key, occ_bytes *out) {
  return set(value, value && occ_order(value, operand) <= 0 ? value : operand, key, out);
}

static bool max(const occ_field *value, const occ_field *operand, const char *key, occ_bytes *out) {
  return set(value, value && occ_order(value, operand) >= 0 ? value : operand, key, out);
}

static double real_of(const occ_field *number) {
  return number->type == BSON_TYPE_DOUBLE ? occ_load_double(number->value)
                                          : (double)occ_load_integer(number);
}

static bool calculate(bool adds, const occ_field *a, const occ_field *b, const char *key,
                      occ_bytes *out) {
  uint8_t bytes[OCC_DECIMAL_SIZE];
  occ_field result = {.type = BSON_TYPE_DOUBLE, .value = bytes, .size = 8};
  if (!occ_is_numeric(b->type)) {
    return false;
  }
  if (a->type == BSON_TYPE_DECIMAL128 || b->type == BSON_TYPE_DECIMAL128) {
    result.type = BSON_TYPE_DECIMAL128;
    result.size = OCC_DECIMAL_SIZE;
    (adds ? occ_decimal_add : occ_decimal_multiply)(a, b, bytes);
  } else if (a->type == BSON_TYPE_DOUBLE || b->type == BSON_TYPE_DOUBLE) {
    occ_store64(bytes, occ_double_bits(adds ? real_of(a) + real_of(b) : real_of(a) * real_of(b)));
  } else {
    int64_t whole;
    if (adds ? __builtin_add_overflow(occ_load_integer(a), occ_load_integer(b), &whole)
             : __builtin_mul_overflow(occ_load_integer(a), occ_load_integer(b), &whole)) {
      return false;
    }
    bool is_wide = a->type == BSON_TYPE_INT64 || b->type == BSON_TYPE_INT64 || whole < INT32_MIN ||
                   whole > INT32_MAX;
    result.type = is_wide ? BSON_TYPE_INT64 : BSON_TYPE_INT32;
    result.size = occ_number_size(result.type); /* The low bytes come first. */
    occ_store64(bytes, (uint64_t)whole);
  }
  /* The server leaves an equal value of the same type alone, so 1.0 times 1.0 is not 1.00. */
  return set(b, result.type == b->type && occ_order(&result, b) == 0 ? b : &result, key, out);
}

static bool inc(const occ_field *value, const occ_field *operand, const char *key, occ_bytes *out) {
  return value ? calculate(true, operand, value, key, out) : set(value, operand, key, out);
}

static bool mul(const occ_field *value, const occ_field *operand, const char *key, occ_bytes *out) {
  static const uint8_t bytes[4] = {0};
  const occ_field zero = {.type = BSON_TYPE_INT32, .value = bytes, .size = sizeof bytes};
  return calculate(false, operand, value ? value : &zero, key, out);
}

static bool has_equal(occ_reader elements, const occ_field *wanted) {
  for (occ_field element; occ_read(&elements, &element);) {
    if (occ_order(&element, wanted) == 0) {
      return true;
    }
  }
  return false;
}

/* As in a filter: an array also matches by one of its elements, and a missing field is null. */
static bool passes(const occ_field *value, const occ_field *condition) {
  occ_field wanted;
  if (!unwrap(condition, "$eq", &wanted)) {
    wanted = *condition;
  }
  if (value == NULL) {
    return wanted.type == BSON_TYPE_NULL;
  }
  return occ_order(value, &wanted) == 0 ||
         (value->type == BSON_TYPE_ARRAY && has_equal(occ_open(value), &wanted));
}

static const occ_field *find_field(const occ_field *document, const char *key, occ_field *found) {
  for (occ_reader reader = occ_open(document); occ_read(&reader, found);) {
    if (strcmp(found->key, key) == 0) {
      return found;
    }
  }
  return NULL;
}

/* A document is a filter for the elements, and any other value is compared whole. */
static bool is_pulled(const occ_field *element, const occ_field *operand) {
  if (operand->type != BSON_TYPE_DOCUMENT) {
    return occ_order(element, operand) == 0;
  }
  if (has_operator(operand)) {
    return passes(element, operand);
  }
  bool matches = element->type == BSON_TYPE_DOCUMENT;
  occ_field condition;
  occ_field found;
  for (occ_reader reader = occ_open(operand); matches && occ_read(&reader, &condition);) {
    matches = passes(find_field(element, condition.key, &found), &condition);
  }
  return matches;
}

static bool is_listed(const occ_field *element, const occ_field *operand) {
  return has_equal(occ_open(operand), element);
}

typedef struct {
  occ_bytes *out;
  size_t start;
  int64_t length;
} array;

static void append(array *to, const occ_field *element) {
  char key[OCC_INTEGER_TEXT_SIZE];
  occ_format_integer(to->length++, key);
  occ_add_field(to->out, key, element);
}

typedef bool element_test(const occ_field *element, const occ_field *operand);

/* Begins an array with the elements of `value`, but for those that `drops` picks. */
static array copy_array(const occ_field *value, element_test *drops, const occ_field *operand,
                        const char *key, occ_bytes *out) {
  array copy = {out, occ_begin_container(out, key, BSON_TYPE_ARRAY), 0};
  occ_field element;
  for (occ_reader reader = open_any(value); occ_read(&reader, &element);) {
    if (drops == NULL || !drops(&element, operand)) {
      append(&copy, &element);
    }
  }
  return copy;
}

static bool add_elements(bool as_set, const occ_field *value, const occ_field *operand,
                         const char *key, occ_bytes *out) {
  if (value != NULL && value->type != BSON_TYPE_ARRAY) {
    return false;
  }
  array result = copy_array(value, NULL, NULL, key, out);
  occ_field each;
  occ_field element = *operand;
  occ_reader rest = open_any(unwrap(operand, "$each", &each) ? &each : NULL);
  for (bool has = rest.at == NULL || occ_read(&rest, &element); has;
       has = occ_read(&rest, &element)) {
    occ_bytes_add(out, "", 1); /* The reader needs the array's final zero. */
    occ_reader so_far = {out->data + result.start + 4, out->data + --out->length};
    if (!as_set || !has_equal(so_far, &element)) {
      append(&result, &element);
    }
  }
  occ_end_container(out, result.start);
  return true;
}

static bool push(const occ_field *value, const occ_field *operand, const char *key,
                 occ_bytes *out) {
  return add_elements(false, value, operand, key, out);
}

static bool add_to_set(const occ_field *value, const occ_field *operand, const char *key,
                       occ_bytes *out) {
  return add_elements(true, value, operand, key, out);
}

static bool drop_elements(element_test *drops, const occ_field *value, const occ_field *operand,
                          const char *key, occ_bytes *out) {
  if (value == NULL || value->type != BSON_TYPE_ARRAY) {
    return value == NULL;
  }
  occ_end_container(out, copy_array(value, drops, operand, key, out).start);
  return true;
}

static bool pull(const occ_field *value, const occ_field *operand, const char *key,
                 occ_bytes *out) {
  return drop_elements(is_pulled, value, operand, key, out);
}

static bool pull_all(const occ_field *value, const occ_field *operand, const char *key,
                     occ_bytes *out) {
  return drop_elements(is_listed, value, operand, key, out);
}

const occ_operator *occ_find_operator(const char *name) {
  static const occ_operator operators[] = {
      {"$set", .creates = true, .takes = takes_any, .apply = set},
      {"$unset", .takes = takes_any, .apply = unset},
      {"$inc", .creates = true, .takes = takes_number, .apply = inc},
      {"$mul", .creates = true, .takes = takes_number, .apply = mul},
      {"$min", .creates = true, .compares = true, .takes = takes_any, .apply = min},
      {"$max", .creates = true, .compares = true, .takes = takes_any, .apply = max},
      {"$push", .creates = true, .takes = takes_elements, .apply = push},
      {"$addToSet", .creates = true, .compares = true, .takes = takes_elements,
       .apply = add_to_set},
      {"$pull", .compares = true, .takes = takes_pulled, .apply = pull},
      {"$pullAll", .compares = true, .takes = takes_array, .apply = pull_all},
  };
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
    if (strcmp(operators[i].name, name) == 0) {
      return &operators[i];
    }
  }
  return NULL;
}
