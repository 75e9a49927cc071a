/* What update operators or an update's pipeline may do to a path, whatever the document. */
#ifndef OCC_BSON_EFFECT_H
#define OCC_BSON_EFFECT_H

#include "bson/reader.h"

typedef enum {
  OCC_LEAVES,
  OCC_MAY_EXTEND, /* An array may get more elements, so an equality that matched still does. */
  OCC_MAY_CHANGE,
} occ_effect;

/* The path is a query's, so it need not name the indexes of its arrays. `value` is what is known to
 * be there, or NULL; to set that again leaves it. What is not plainly harmless may change it. */
occ_effect occ_effect_on_path(const bson_t *change, bool is_pipeline, const char *path,
                              const occ_field *value);

/* The greatest effect on any field of a key, which is a document of paths and their values. */
occ_effect occ_effect_on_key(const bson_t *change, bool is_pipeline, const bson_t *key);

/* Whether a filter, or a key, may test a path that the operators change. */
bool occ_effect_is_tested(const bson_t *operators, const bson_t *filter);

#endif
