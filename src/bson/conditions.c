#include "bson/conditions.h"

/* OVERHEAD is the most that a condition needs beside its name and its content. */
enum { SMALL_VALUE = 1024, OVERHEAD = 64 };

/* Those that are open must still fit when they close, or all their content would be lost. */
static bool fits(const occ_conditions *in, size_t more) {
  return in->fields.length + in->open * OVERHEAD + more <= in->room;
}

bool occ_has_room(const occ_conditions *in, const occ_field *value) {
  size_t reserve = value->size > SMALL_VALUE ? in->reserve : 0;
  return fits(in, OVERHEAD + value->key_length + value->size + reserve);
}

static void add_field(occ_conditions *to, uint8_t type, const char *name, const void *value,
                      size_t size) {
  occ_bytes_add(&to->fields, &type, 1);
  occ_bytes_add(&to->fields, name, strlen(name) + 1);
  occ_bytes_add(&to->fields, value, size);
}

static void add_count(occ_conditions *to, const char *name, size_t count) {
  uint8_t value[4];
  occ_store32(value, (uint32_t)count);
  add_field(to, BSON_TYPE_INT32, name, value, sizeof value);
}

static void nest(occ_conditions *to, occ_nesting *open, const char *name) {
  const uint8_t length[4] = {0};
  add_field(to, BSON_TYPE_DOCUMENT, name, length, sizeof length);
  open->levels[open->depth++] = to->fields.length - sizeof length;
}

static occ_nesting open_named(occ_conditions *to, const char *name) {
  occ_nesting open = {.start = to ? to->fields.length : 0};
  if (to) {
    nest(to, &open, name);
    to->open++;
  }
  return open;
}

occ_nesting occ_open_document(occ_conditions *to, const char *name) {
  occ_nesting open = open_named(to, name);
  if (to) {
    nest(to, &open, "$_internalSchemaObjectMatch");
  }
  return open;
}

occ_nesting occ_open_array(occ_conditions *to, const char *name) {
  return open_named(to, name);
}

occ_nesting occ_open_element(occ_conditions *to, size_t index) {
  static const char placeholder[] = "\2\0\0\0" OCC_ELEMENT;
  occ_nesting open = open_named(to, "$_internalSchemaMatchArrayIndex");
  if (to) {
    add_count(to, "index", index);
    add_field(to, BSON_TYPE_UTF8, "namePlaceholder", placeholder, sizeof placeholder);
    nest(to, &open, "expression");
  }
  return open;
}

void occ_drop_condition(occ_conditions *to, const occ_nesting *open) {
  if (to) {
    to->fields.length = open->start;
    to->open--;
  }
}

void occ_close_condition(occ_conditions *to, const occ_nesting *open) {
  for (int level = open->depth - 1; to && level >= 0; level--) {
    size_t start = open->levels[level];
    occ_bytes_add(&to->fields, "", 1);
    occ_store32(to->fields.data + start, (uint32_t)(to->fields.length - start));
  }
  if (to) {
    to->open--;
    to->fields.length = fits(to, 0) ? to->fields.length : open->start;
  }
}

void occ_require_value(occ_conditions *to, const char *name, const occ_field *value) {
  occ_nesting open = open_named(to, name);
  if (to && value) {
    add_field(to, value->type, "$_internalSchemaEq", value->value, value->size);
  }
  /* The server takes a missing field for the old type "undefined". */
  if (to && (!value || value->type == BSON_TYPE_UNDEFINED)) {
    add_field(to, BSON_TYPE_BOOL, "$exists", &(uint8_t){value != NULL}, 1);
  }
  occ_close_condition(to, &open);
}

void occ_require_length(occ_conditions *to, size_t length) {
  if (to) {
    add_count(to, "$size", length);
  }
}

void occ_require_most_fields(occ_conditions *to, size_t count) {
  if (to) {
    add_count(to, "$_internalSchemaMaxProperties", count);
  }
}

bool occ_conditions_append(const occ_conditions *conditions, bson_t *filter) {
  size_t size = conditions->fields.length;
  if (size > 0) {
    uint8_t *document = bson_malloc0(size + OCC_EMPTY_SIZE);
    occ_store32(document, (uint32_t)(size + OCC_EMPTY_SIZE));
    memcpy(document + 4, conditions->fields.data, size);
    bson_t view;
    bson_init_static(&view, document, size + OCC_EMPTY_SIZE);
    bson_concat(filter, &view);
    bson_free(document);
  }
  return size > 0;
}
