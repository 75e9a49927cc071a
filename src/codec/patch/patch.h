/* Changes a table in place from one document to another. */
#ifndef OCC_CODEC_PATCH_H
#define OCC_CODEC_PATCH_H

#include "codec/base/codec.h"

/* The table at `table` encodes to the BSON at `from`, and is made to hold the BSON at `to`, with
 * its types and its order. All three are absolute stack indexes. Returns true, or leaves the table
 * as it was, pushes a message and returns false. `from` is 0 for a table that cannot be encoded,
 * whose sub-tables are then known by their keys alone.
 *
 * Sub-tables stay the same tables, and only what differs is written. There are two exceptions, in
 * which a copy takes the change and the original is left alone: a table that is in the document
 * twice, and a proxy that does not take what is assigned to it. */
bool occ_patch(occ_codec *codec, int table, int from, int to);

#endif
