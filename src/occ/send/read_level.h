/* What the URI's readConcernLevel means for a command that the caller wrote. */
#ifndef OCC_OCC_READ_LEVEL_H
#define OCC_OCC_READ_LEVEL_H

#include "pool/link.h"

/* Whether it reads a collection's documents, which the members of a set may disagree on. */
bool occ_reads_documents(const bson_t *command);
/* Adds the URI's level to such a command, unless that has its own. */
void occ_append_asked_level(const occ_link *link, bson_t *command);

#endif
