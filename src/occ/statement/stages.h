/* A caller's pipeline, made unable to change `_id`, the version or `_occ`. */
#ifndef OCC_OCC_STAGES_H
#define OCC_OCC_STAGES_H

#include "occ/document/rules.h"

/* Fails if a path of an update is one of the library's, or leads into one. */
bool occ_check_updated_path(const occ_rules *rules, const char *path, bson_error_t *error);

/* Appends the stages to an array under construction. One that names a field of the library's is
 * refused; one that builds a new document is made to carry those fields over. */
bool occ_stages_append(const occ_rules *rules, const bson_t *stages, bson_t *pipeline,
                       bson_error_t *error);

/* The command that runs the stages on `state` and stores nothing. Its result has no `_occ`. */
bool occ_stages_preview(const occ_rules *rules, const bson_t *stages, const bson_t *state,
                        bson_t *command, bson_error_t *error);

#endif
