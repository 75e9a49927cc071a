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

/* What a piece of BSON is, which says where its values meet the declared paths. */
typedef enum {
  OCC_FORM_COMMAND, /* With the stages of an aggregate. */
  OCC_FORM_FILTER,
  OCC_FORM_UPDATE,
  OCC_FORM_UPDATE_STAGES,
  OCC_FORM_ARRAY_FILTERS,
  OCC_FORM_OPTIONS, /* Of a read. */
  OCC_FORM_KEY,
  OCC_FORM_DOCUMENT,
} occ_form;

/* Gives the values in BSON that the encoder made the types that the layout declares. `source` may
 * be NULL for the output buffer's content. `update` is for array filters: their operators. */
bool occ_encode_typed(occ_codec *codec, const occ_field *source, occ_form form,
                      const occ_field *update);

/* For JSON: any value, as the only field of a document, with an empty name. A list may be larger
 * than a document, and the layout is that of its elements. */
bool occ_encode_value(occ_codec *codec, int index);

/* Whether the order of the table's keys is the one its author chose. */
bool occ_has_order(occ_codec *codec, int table);

#endif
