/* Access to tables and documents, for code that walks them without the encoder. */
#ifndef OCC_CODEC_CONTENTS_H
#define OCC_CODEC_CONTENTS_H

#include "bson/reader.h"
#include "codec/base/codec.h"

/* The document in the state or the string at `index`. Anything else raises. */
occ_field occ_check_document(lua_State *L, int index);

/* Whether the value at `index` is a table, or a userdata that stands for one. */
bool occ_is_table_like(lua_State *L, int index);

/* Pushes the table at the absolute `index`, or a plain copy of what it stands for if it is a proxy.
 * Or pushes a message and returns false. */
bool occ_push_contents(occ_codec *codec, int index);

#endif
