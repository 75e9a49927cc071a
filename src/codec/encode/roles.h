/* What each part of a query is to the server, which says where data could pass for an operator. */
#ifndef OCC_CODEC_ROLES_H
#define OCC_CODEC_ROLES_H

#include <stdbool.h>

typedef enum {
  OCC_AS_VALUE, /* The server gives no meaning to it, or to anything in it. */
  /* Whole filters, updates and so on, which may come from Extended JSON. */
  OCC_AS_COMMAND,
  OCC_AS_FILTER,
  OCC_AS_FILTERS,
  OCC_AS_UPDATE,
  OCC_AS_STAGE,
  OCC_AS_STAGES,
  OCC_AS_PROJECTION, /* Or a sort, or a hint. */
  /* Parts of a filter. */
  OCC_AS_CONDITION,      /* What a field must equal, or operators. */
  OCC_AS_ELEMENT_FILTER, /* The operand of $elemMatch. */
  OCC_AS_CHOICES,        /* The operand of $in, $nin or $all. */
  OCC_AS_CHOICE,
  /* Parts of an update: paths, and what goes with each. */
  OCC_AS_SETS,
  OCC_AS_PUSHES,
  OCC_AS_PUSHED,
  OCC_AS_PULLS,
  OCC_AS_PULLED,
  /* Parts of a stage. */
  OCC_AS_FACETS,
  OCC_AS_OPTIONS,
  OCC_AS_COMPUTED_FIELDS,
  OCC_AS_COMPUTED_FIELD,
  OCC_AS_EXPRESSION,
} occ_role;

/* The role of a document's member, or with a NULL key that of an array's element. */
occ_role occ_role_within(occ_role parent, const char *key);

static inline bool occ_role_is_whole(occ_role role) {
  return role >= OCC_AS_COMMAND && role <= OCC_AS_PROJECTION;
}

#endif
