/* The steps of a patch. Planning does all that allocates or can fail, and changes nothing. */
#ifndef OCC_CODEC_PATCH_PLAN_H
#define OCC_CODEC_PATCH_PLAN_H

#include "bson/reader.h"
#include "codec/base/codec.h"

typedef enum {
  OCC_STEP_RAW,    /* Sets a key of a table. */
  OCC_STEP_ASSIGN, /* The same through a proxy's __newindex. */
  OCC_STEP_ORIGIN, /* Sets a table's origin; it has no key. */
} occ_step_kind;

/* The values of one step, in a flat Lua list. */
enum { OCC_STEP_KIND = 1, OCC_STEP_TABLE, OCC_STEP_KEY, OCC_STEP_OLD, OCC_STEP_NEW };
enum { OCC_STEP_SIZE = OCC_STEP_NEW };

typedef struct {
  occ_codec *codec;
  bool copies_proxies; /* Instead of changing them. */
  /* The results. */
  int steps; /* The stack index of the list. */
  int count;
  bool changes_proxy;
} occ_plan;

/* `fresh` is the index of a table decoded from `to`, which lends its values and origins. `from`
 * may be NULL. Leaves values on the stack; on failure, a message on top. */
bool occ_plan_patch(occ_plan *plan, int table, int fresh, const occ_field *from,
                    const occ_field *to);

#endif
