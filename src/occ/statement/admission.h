/* What a document must be like for an update that has not read it, and that as part of a filter. */
#ifndef OCC_OCC_ADMISSION_H
#define OCC_OCC_ADMISSION_H

#include "occ/document/version.h"

typedef struct {
  const char *field;
  occ_version least, most;        /* The versions that the update can advance. */
  bool takes_missing, takes_null; /* Whether it can also give a first one. */
  enum { OCC_ANY_LEASE, OCC_NEVER_LEASED, OCC_NO_LOG, OCC_LOG_WITH_ROOM } lease;
  int32_t log_limit;
} occ_admission;

typedef enum {
  OCC_MATCH_ADMITTED,
  OCC_MATCH_OTHERS,
  OCC_FAIL_ON_OTHERS, /* With a conversion error. */
} occ_admission_use;

/* Appends an $expr, which cannot draw the server to an index on the version. */
void occ_admission_append_expression(const occ_admission *admission, occ_admission_use use,
                                     bson_t *filter);

/* OCC_MATCH_ADMITTED for a filter that has an `_id`. Plain conditions cost the server less, and an
 * upsert, which a shared update is before MongoDB 8.0, takes no $expr. */
void occ_admission_append_conditions(const occ_admission *admission, bson_t *filter);

#endif
