/* Plain JSON has only strings for dates, object ids, UUIDs, decimals and binaries. */
#ifndef OCC_CODEC_PLAIN_H
#define OCC_CODEC_PLAIN_H

#include "bson/convert.h"
#include "codec/base/codec.h"

/* The type is EOD for a value that plain JSON does not write as a string. */
occ_type occ_text_type_of(const occ_field *value);

/* Pushes the string that plain JSON has for a value. False, with nothing pushed, if it has none. */
bool occ_plain_push_text(occ_codec *codec, const occ_field *value);

/* Adds the value that a Lua string stands for to the output buffer. Returns NULL, or what the text
 * would have to be, with nothing added. */
const char *occ_plain_parse(occ_codec *codec, occ_type type, const char *text, size_t length);

/* Pushes a copy that has only what plain JSON has. Its empty arrays get the metatable at
 * `array_metatable`, which may be nil. False at a value that plain JSON cannot hold. */
bool occ_plain_push(occ_codec *codec, const occ_field *value, int array_metatable);

#endif
