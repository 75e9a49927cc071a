/* Reads documents by key, many in one command. */
#ifndef OCC_OCC_LOOKUP_H
#define OCC_OCC_LOOKUP_H

#include "occ/send/find.h"

/* The statements have keys with the same fields, in one collection. An outcome that is done has the
 * key's document, or none. */
void occ_look_up(const occ_reading *reading, const occ_statement *const *statements, size_t count,
                 occ_outcome *outcomes);

/* How many keys like this one a command should hold. */
size_t occ_look_up_most(const occ_statement *statement, occ_driver *driver);

#endif
