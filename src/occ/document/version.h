/* Versions of every type: reading, advancing and comparing them. */
#ifndef OCC_OCC_VERSION_H
#define OCC_OCC_VERSION_H

#include "bson/uuid.h"
#include "occ/document/rules.h"

typedef struct {
  bson_type_t stored_as; /* BSON_TYPE_NULL for a document with no version. */
  int64_t number;        /* A counter, a date, or the two halves of a timestamp. */
  uint8_t uuid[OCC_UUID_SIZE];
} occ_version;

#define OCC_UNVERSIONED ((occ_version){.stored_as = BSON_TYPE_NULL})

/* Reads field `name`. Missing or null is unversioned; a wrong type is an error that names it. */
bool occ_version_in(const occ_rules *rules, const bson_t *doc, const char *name,
                    occ_version *version, bson_error_t *error);
bool occ_version_of(const occ_rules *rules, const bson_t *doc, occ_version *version,
                    bson_error_t *error);

/* For a timestamp version these two give zero, which the server replaces with its own time. */
occ_version occ_version_first(const occ_rules *rules);
bool occ_version_next(const occ_rules *rules, const occ_version *version, occ_version *next,
                      bson_error_t *error);

/* The least and the greatest version that any write can advance. */
void occ_version_range(const occ_rules *rules, occ_version *least, occ_version *most);

bool occ_version_equal(const occ_version *left, const occ_version *right);
/* Whether one document can have had both, in this order. UUIDs have no order, so any two can. */
bool occ_version_can_follow(const occ_rules *rules, const occ_version *earlier,
                            const occ_version *later);
void occ_version_append(bson_t *out, const char *name, const occ_version *version);

#endif
