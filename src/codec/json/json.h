/* The parts of reading and writing JSON that libbson does not do. Each function returns NULL, or a
 * message that says what is wrong. */
#ifndef OCC_CODEC_JSON_H
#define OCC_CODEC_JSON_H

#include "bson/reader.h"
#include "codec/base/codec.h"

/* Copies JSON text to the output buffer in the form that libbson reads correctly, and refuses what
 * it would misread. A key that could start with $ gains an escape byte in front, unless it is part
 * of a value in Extended JSON. */
const char *occ_json_prepare(occ_codec *codec, const char *text, size_t length, bool plain);

/* Copies what libbson made of prepared text to the output buffer, with the keys as they were. */
const char *occ_json_restore(occ_codec *codec, const occ_field *document, bool plain);

/* Writes a well-formed value to the output buffer as the JSON of web APIs. */
const char *occ_json_write_plain(occ_codec *codec, const occ_field *value);

#endif
