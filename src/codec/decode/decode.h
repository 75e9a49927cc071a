/* BSON to Lua tables. */
#ifndef OCC_CODEC_DECODE_H
#define OCC_CODEC_DECODE_H

#include "codec/base/codec.h"

typedef enum {
  OCC_FROM_SERVER,  /* May have text that is not UTF-8, and the size and the depth of a reply. */
  OCC_FROM_OUTSIDE, /* Must be fit to store. */
  OCC_FROM_PLAIN,   /* The same, and its types are only what plain JSON happened to give. */
} occ_source;

/* Pushes the table and returns NULL, or returns what is wrong with the bytes. */
const char *occ_decode(occ_codec *codec, const uint8_t *bytes, size_t size, occ_source source);

/* The same for the bytes of an array. The layout is that of its elements. */
const char *occ_decode_list(occ_codec *codec, const uint8_t *bytes, size_t size, occ_source source);

/* Pushes the key that a table has for a field. */
void occ_push_key(lua_State *L, const char *key, size_t length, bool is_map);

#endif
