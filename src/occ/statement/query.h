/* Builds the commands that search a collection, limited to its scope. */
#ifndef OCC_OCC_QUERY_H
#define OCC_OCC_QUERY_H

#include "occ/document/rules.h"

/* Appends `name: collection` and the other fields. Under a scope it fails for any command or stage
 * that it does not know to stay inside. */
bool occ_query_command(const occ_rules *rules, const char *name, const bson_t *fields,
                       bson_t *command, bson_error_t *error);

#endif
