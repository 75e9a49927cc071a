/* Small tools for the top-level fields of a BSON document. */
#ifndef OCC_BSON_FIELDS_H
#define OCC_BSON_FIELDS_H

#include "bson/reader.h"

/* Fills in the message of an error about the caller's data, and is false. */
#define OCC_INVALID(error, ...) (bson_set_error((error), 0, 0, __VA_ARGS__), false)

/* Views of a sub-document or an array, which borrow its bytes. False if it is neither. */
bool occ_view(const bson_iter_t *iter, bson_t *view);
bool occ_view_field(const bson_t *doc, const char *name, bson_t *view);

/* A view of a whole document, which starts with its size. */
const bson_t *occ_view_bytes(const uint8_t *document, bson_t *view);

/* A field's value, or NULL, 0 or false where it is missing. */
const char *occ_text_field(const bson_t *doc, const char *name);
int64_t occ_number_field(const bson_t *doc, const char *name);
bool occ_flag_field(const bson_t *doc, const char *name);

/* Whether two fields have the same name, type and bytes. */
bool occ_same_field(const bson_iter_t *left, const bson_iter_t *right);

/* Appends `doc` to `out` with `_id` first. Each of `fields` takes the place of the field with its
 * name, or goes last. Every other field keeps its bytes. */
void occ_put_fields(const bson_t *doc, const bson_t *fields, bson_t *out);

/* Adds a value to an array under construction, and counts it in `length`. */
void occ_push(bson_t *array, uint32_t *length, const bson_value_t *value);
/* The same for the last values of another array. */
void occ_push_last(const bson_t *values, uint32_t most, bson_t *array, uint32_t *length);
bson_value_t occ_document_value(const bson_t *doc);

/* Appends a whole document's bytes, as a document or as an array. */
void occ_append_bytes(bson_t *out, const char *name, const uint8_t *document, bson_type_t type);
/* Begins the next element of an array under construction, which has `index` before it. */
void occ_begin_element(bson_t *array, size_t index, bson_t *element);

/* Appends `name: {key: value}`. */
void occ_append_wrapped(bson_t *out, const char *name, const char *key, const bson_value_t *value);

#endif
