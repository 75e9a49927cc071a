/* The steps of a patch. Planning does all that allocates or can fail, and changes nothing. */
#ifndef OCC_CODEC_PATCH_PLAN_H
#define OCC_CODEC_PATCH_PLAN_H

#include "bson/reader.h"
#include "codec/base/codec.h"

typedef enum {
  OCC_PATCH_RAW,    /* Sets a key of a table. */
  OCC_PATCH_ASSIGN, /* The same through a proxy's __newindex. */
  OCC_PATCH_ORIGIN, /* Sets a table's origin; it has no key. */
} occ_patch_step_kind;

/* The values of one step, in a flat Lua list. */
enum { OCC_PATCH_KIND = 1, OCC_PATCH_TABLE, OCC_PATCH_KEY, OCC_PATCH_OLD, OCC_PATCH_NEW };
enum { OCC_PATCH_SIZE = OCC_PATCH_NEW };

typedef struct {
  occ_codec *codec;
  bool copies_proxies; /* Instead of changing them. */
  /* The results. */
  int steps; /* The stack index of the list. */
  int count;
  bool changes_proxy;
} occ_patch_plan;

/* `fresh` is the index of a table decoded from `to`, which lends its values and origins. `from`
 * may be NULL. Leaves values on the stack; on failure, a message on top. */
bool occ_plan_patch(occ_patch_plan *plan, int table, int fresh, const occ_field *from,
                    const occ_field *to);

#endif
