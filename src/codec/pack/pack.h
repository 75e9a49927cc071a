/* Any Lua value as bytes, and back. docs/formats.md describes the format, which is a stored one. */
#ifndef OCC_CODEC_PACK_H
#define OCC_CODEC_PACK_H

#include "bson/reader.h"
#include "codec/base/codec.h"

#define OCC_PACK_MAGIC "\377occ"

enum {
  OCC_PACK_MAGIC_SIZE = sizeof OCC_PACK_MAGIC - 1,
  OCC_PACK_VERSION = 1,
  OCC_PACK_MAX_DEPTH = OCC_MAX_MESSAGE_DEPTH,
  OCC_PACK_MAX_SIZE = 256 * 1024 * 1024,
};

enum {
  OCC_PACK_NIL = '-',
  OCC_PACK_FALSE = 'f',
  OCC_PACK_TRUE = 't',
  OCC_PACK_NULL = 'n',
  OCC_PACK_INTEGER = 'i',
  OCC_PACK_FLOAT = 'd',
  OCC_PACK_STRING = 's',
  OCC_PACK_VALUE = 'v',
  OCC_PACK_SPECIAL = '!',
  OCC_PACK_PARSED = 'j',     /* Before a member's string or table that came from plain JSON. */
  OCC_PACK_DECODED_IN = 'q', /* In its place, before a part of a query that was decoded there. */
  OCC_PACK_TABLE = 'T',
  /* Tables with an origin, which an outline in BSON restores. */
  OCC_PACK_TYPED = 'D',
  OCC_PACK_ORDERED = 'O',
  OCC_PACK_UNTYPED = 'U',
};

/* Both push their result and return true, or push a message and return false. All indexes are
 * absolute. Lua code deals with special tables, which are held tables and markers:
 *   flatten(table) -> a plain value to pack in its place | nil | nil, message
 *   revive(that value) -> the table | nil, message */
bool occ_pack(occ_codec *codec, int value, int flatten);
bool occ_unpack(occ_codec *codec, const uint8_t *bytes, size_t size, int revive);

#endif
