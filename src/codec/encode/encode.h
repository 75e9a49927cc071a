/* Lua tables to BSON. */
#ifndef OCC_CODEC_ENCODE_H
#define OCC_CODEC_ENCODE_H

#include "bson/reader.h"
#include "codec/base/codec.h"

enum { OCC_MAX_LIST_SIZE = 16 * OCC_MAX_SIZE };
#include "codec/encode/roles.h"

/* Each leaves the BSON of the table at the absolute index `table` in the output buffer and returns
 * true, or pushes a message and returns false. */

/* `baseline` is the index of the stored BSON that the table is a change of, or 0. */
bool occ_encode(occ_codec *codec, int table, int baseline);

/* For filters, updates and commands, where keys are operators and dotted paths. */
bool occ_encode_query(occ_codec *codec, int table, occ_role role);

/* For JSON: any value, as the only field of a document, with an empty name. A list may be larger
 * than a document, and the layout is that of its elements. */
bool occ_encode_value(occ_codec *codec, int index);

/* Whether the order of the table's keys is the one its author chose. */
bool occ_has_order(occ_codec *codec, int table);

#endif
