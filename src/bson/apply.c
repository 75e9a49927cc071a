#include "bson/apply.h"

#include "bson/keys.h"

#include <stdlib.h>

enum { MOST_PADDING = 1500000 }; /* The nulls that the server adds to an array to reach an index. */

static const occ_field null = {.type = BSON_TYPE_NULL};

static bool is_plain_path(const char *path) {
  for (int depth = 1; depth <= OCC_MAX_DEPTH && !strchr(".$", *path); depth++) {
    path += strcspn(path, ".");
    if (*path++ == '\0') {
      return true;
    }
  }
  return false;
}

static bool has_text(const occ_field *value) {
  if (!occ_is_container(value->type)) {
    return value->type == BSON_TYPE_UTF8 || value->type == BSON_TYPE_SYMBOL;
  }
  occ_field field;
  for (occ_reader reader = occ_open(value); occ_read(&reader, &field);) {
    if (has_text(&field)) {
      return true;
    }
  }
  return false;
}

bool occ_can_replay(const occ_field *update, bool has_collation) {
  occ_field entry;
  occ_field operand;
  for (occ_reader entries = occ_open(update); occ_read(&entries, &entry);) {
    const occ_operator *known = occ_find_operator(entry.key);
    if (known == NULL || entry.type != BSON_TYPE_DOCUMENT) {
      return false;
    }
    for (occ_reader operands = occ_open(&entry); occ_read(&operands, &operand);) {
      if (!is_plain_path(operand.key) || !known->takes(&operand) ||
          (has_collation && known->compares && has_text(&operand))) {
        return false;
      }
    }
  }
  return true;
}

/* The first name of a path, for bson_free. */
static char *first_name(const char *path) {
  return bson_strndup(path, strcspn(path, "."));
}

/* Name by name, so that the paths under one name stand together. */
static int compare_paths(const char *a, const char *b) {
  size_t name = 0;
  for (size_t at = 0; a[at] == b[at] && a[at] != '\0'; at++) {
    name = a[at] == '.' ? at + 1 : name;
  }
  char *names[] = {first_name(a + name), first_name(b + name)};
  int order = occ_compare_keys(names[0], names[1]);
  bson_free(names[0]);
  bson_free(names[1]);
  return order != 0 ? order : strcmp(a, b);
}

static int compare_changes(const void *a, const void *b) {
  return compare_paths(((const occ_change *)a)->operand.key, ((const occ_change *)b)->operand.key);
}

occ_change *occ_list_changes(const occ_field *update, size_t *count) {
  occ_bytes list = {0};
  occ_field entry;
  for (occ_reader entries = occ_open(update); occ_read(&entries, &entry);) {
    occ_change change = {.operator= occ_find_operator(entry.key)};
    for (occ_reader operands = occ_open(&entry); occ_read(&operands, &change.operand);) {
      occ_bytes_add(&list, &change, sizeof change);
    }
  }
  *count = list.length / sizeof(occ_change);
  if (*count > 1) {
    qsort(list.data, *count, sizeof(occ_change), compare_changes);
  }
  return (occ_change *)list.data;
}

/* The changes at or under one field. */
typedef struct {
  char *name;
  occ_change *first, *end;
  size_t offset; /* Where the next name begins in their paths. */
  bool is_done;
} branch;

static bool creates(const branch *at) {
  for (const occ_change *change = at->first; change < at->end; change++) {
    if (!change->is_misfit && change->operator->creates) {
      return true;
    }
  }
  return false;
}

/* A path that leads nowhere is no fault where there is only something to remove. */
static void refuse_creation(const branch *at) {
  for (occ_change *change = at->first; change < at->end; change++) {
    change->is_misfit |= change->operator->creates;
  }
}

static branch *split(const branch *parent, size_t *count) {
  branch *branches = bson_malloc((size_t)(parent->end - parent->first + 1) * sizeof *branches);
  *count = 0;
  for (occ_change *change = parent->first; change < parent->end; change++) {
    char *name = first_name(change->operand.key + parent->offset);
    if (*count > 0 && strcmp(name, branches[*count - 1].name) == 0) {
      bson_free(name);
    } else {
      branches[(*count)++] =
          (branch){.name = name, .first = change, .offset = parent->offset + strlen(name) + 1};
    }
    branches[*count - 1].end = change + 1;
  }
  return branches;
}

static void change_value(const branch *at, const occ_field *value, const char *key, occ_bytes *out);

static int compare_name(const void *name, const void *other) {
  return occ_compare_keys(name, ((const branch *)other)->name);
}

static void change_fields(branch *branches, size_t count, const occ_field *document,
                          occ_bytes *out) {
  occ_field field;
  for (occ_reader reader = document ? occ_open(document) : (occ_reader){0};
       occ_read(&reader, &field);) {
    branch *found = bsearch(field.key, branches, count, sizeof *branches, compare_name);
    if (found != NULL && !found->is_done) {
      found->is_done = true;
      change_value(found, &field, field.key, out);
    } else {
      occ_add_field(out, field.key, &field);
    }
  }
  for (size_t i = 0; i < count; i++) {
    if (!branches[i].is_done) {
      change_value(&branches[i], NULL, branches[i].name, out);
    }
  }
}

static int64_t index_of(const branch *at) {
  int64_t index;
  return occ_parse_integer(at->name, strlen(at->name), &index) ? index : -1;
}

/* Indexes are sorted by value. An element that is removed or skipped becomes null. */
static void change_elements(const branch *branches, size_t count, const occ_field *array,
                            occ_bytes *out) {
  char key[OCC_INTEGER_TEXT_SIZE];
  int64_t length = 0;
  occ_reader reader = occ_open(array);
  occ_field element;
  for (const branch *at = branches; at <= branches + count; at++) {
    int64_t index = at < branches + count ? index_of(at) : INT64_MAX;
    while (length < index && occ_read(&reader, &element)) {
      occ_format_integer(length++, key);
      occ_add_field(out, key, &element);
    }
    if (at == branches + count) {
      break;
    }
    if (index < length || index - length > MOST_PADDING) {
      refuse_creation(at);
      continue;
    }
    bool exists = occ_read(&reader, &element);
    while ((exists || creates(at)) && length <= index) {
      size_t before = out->length;
      occ_format_integer(length, key);
      if (length++ == index) {
        change_value(at, exists ? &element : NULL, key, out);
      }
      occ_add_field(out, key, out->length == before ? &null : NULL);
    }
  }
}

static bool holds_nothing(const occ_field *value) {
  return value != NULL && (value->type == BSON_TYPE_NULL || occ_is_empty(value) ||
                           (value->type == BSON_TYPE_BOOL && value->value[0] == 0));
}

static void change_container(const branch *at, const occ_field *value, const char *key,
                             occ_bytes *out) {
  size_t count;
  branch *branches = split(at, &count);
  bool is_array = value != NULL && value->type == BSON_TYPE_ARRAY;
  for (size_t i = 0; is_array && occ_is_empty(value) && i < count; i++) {
    is_array = index_of(&branches[i]) >= 0 || !creates(&branches[i]);
  }
  size_t start = occ_begin_container(out, key, is_array ? BSON_TYPE_ARRAY : BSON_TYPE_DOCUMENT);
  if (is_array) {
    change_elements(branches, count, value, out);
  } else {
    change_fields(branches, count, value, out);
  }
  occ_end_container(out, start);
  for (size_t i = 0; i < count; i++) {
    bson_free(branches[i].name);
  }
  bson_free(branches);
}

static void apply_one(occ_change *change, const occ_field *value, const char *key, occ_bytes *out) {
  const occ_operator *known = change->operator;
  if (!change->is_misfit && known->apply(value, &change->operand, key, out)) {
    return;
  }
  change->is_misfit |= !holds_nothing(value);
  if (change->is_misfit || !known->creates) {
    occ_add_field(out, key, value);
  } else {
    known->apply(NULL, &change->operand, key, out);
  }
}

/* The server refuses a path that repeats or leads into another, so one that ends here is alone. */
static void change_value(const branch *at, const occ_field *value, const char *key,
                         occ_bytes *out) {
  if (at->offset > at->first->operand.key_length) {
    apply_one(at->first, value, key, out);
  } else if (value != NULL && occ_is_container(value->type)) {
    change_container(at, value, key, out);
  } else if (creates(at) && (value == NULL || holds_nothing(value))) {
    change_container(at, NULL, key, out);
  } else {
    refuse_creation(at);
    occ_add_field(out, key, value);
  }
}

static size_t count_misfits(const occ_change *changes, size_t count) {
  size_t misfits = 0;
  for (size_t i = 0; i < count; i++) {
    misfits += changes[i].is_misfit;
  }
  return misfits;
}

size_t occ_apply(const occ_field *document, occ_change *changes, size_t count, occ_bytes *out) {
  size_t before = count_misfits(changes, count);
  if (count == 0) {
    occ_bytes_add(out, document->value, document->size);
  } else {
    change_container(&(branch){.first = changes, .end = changes + count}, document, NULL, out);
  }
  return count_misfits(changes, count) - before;
}
