/* A table's origin is the shape that it was last read or saved with. It belongs to the table, not
 * to a position, so it follows the table through an array or into another document. */
#ifndef OCC_CODEC_ORIGIN_H
#define OCC_CODEC_ORIGIN_H

#include "codec/base/shape.h"

/* Pushes the origin of the table at the absolute index `table`, or nil. */
static inline occ_shape occ_origin_push(const occ_codec *codec, int table) {
  lua_pushvalue(codec->L, table);
  lua_rawget(codec->L, codec->origins);
  return occ_shape_at(codec->L, -1);
}

/* Pops a shape and makes it the table's origin. */
void occ_origin_set(const occ_codec *codec, int table);

/* Makes a table an array, even when empty, unless its origin says so already. */
void occ_origin_declare_array(const occ_codec *codec, int table);

/* Says that the regex on top of the stack came from data, so that a filter does not run it. */
void occ_origin_set_regex(const occ_codec *codec);

/* Whether a table or a regex was decoded in `parent`, rather than put there later. It is recorded
 * only in and around operators, so other documents pay nothing. The indexes are absolute. */
bool occ_was_decoded_in(const occ_codec *codec, int child, int parent);
void occ_set_decoded_in(const occ_codec *codec, int child, int parent);

/* Whether the table came from plain JSON and, unless `string` is 0, the string at that index did.
 */
bool occ_is_parsed(const occ_codec *codec, int table, int string);

/* Makes occ_is_parsed true for a table that was not decoded. */
void occ_set_parsed(const occ_codec *codec, int table, int string);

/* Encoding for a save updates the origins before it is known whether the save lands, so it logs the
 * old ones. If the root's next save starts from the same baseline, the last did not land, and they
 * are put back. */
typedef struct {
  int root, baseline, log; /* Stack indexes. The log is nil until something moves. */
} occ_revision;

/* Takes back the root's last revision if it did not land. Pushes one value. */
occ_revision occ_revision_begin(const occ_codec *codec, int root, int baseline);

/* Keeps the origins as they are, whichever baseline comes next. */
void occ_revision_forget(const occ_codec *codec, int root);

/* As occ_origin_set, but logs the old origin so that it can be put back. */
void occ_revision_set(const occ_codec *codec, const occ_revision *revision, int table);

#endif
