/* What one call of the codec works with. Everything lives in the Lua state and, during the call, on
 * its stack, so an error leaks nothing and a metamethod may enter the codec again. */
#ifndef OCC_CODEC_CODEC_H
#define OCC_CODEC_CODEC_H

#include "codec/base/compat.h"
#include "codec/base/layout.h"

#include <stdint.h>
#include <string.h>

enum { OCC_SHAPE_CACHE_SIZE = 512 };

/* Growing moves the data, which is a userdata at stack index `slot`. */
typedef struct {
  uint8_t *data;
  size_t length, capacity;
  lua_State *L;
  int slot;
} occ_buffer;

typedef struct {
  lua_State *L;
  const occ_layout *layout; /* Or NULL. */
  /* Stack indexes. */
  int state;
  int origins;   /* Weak: table -> its shape. */
  int undo_logs; /* Weak: root table -> what its last encoding did to `origins`. */
  int parsed;    /* Weak: table from plain JSON -> the set of the strings in that JSON. Has [1] once
                    used. */
  int shape_cache;  /* Recent shapes, so that like tables share one. */
  bool has_retyped; /* An encoding gave a value the stored type, which its table does not show. */
  occ_buffer output;
  occ_buffer scratch; /* Holds nothing across the encoding or decoding of a field. */
} occ_codec;

/* Prepares a Lua state. */
void occ_codec_install(lua_State *L);

void occ_codec_begin(occ_codec *codec, lua_State *L, const occ_layout *layout);

/* Keeps the buffers for the next call. Skipping it costs only their reuse. */
void occ_codec_end(occ_codec *codec);

/* The name of the field to leave out at this depth, or NULL. */
static inline const char *occ_hidden_at(const occ_codec *codec, int depth) {
  return depth == 1 && codec->layout ? codec->layout->hidden : NULL;
}

void occ_push_weak_table(lua_State *L);

/* Weak: a part of a decoded query -> the table that it was decoded in. */
void occ_push_parents(const occ_codec *codec);

void occ_buffer_grow(occ_buffer *buffer, size_t size);

/* Adds `size` bytes for the caller to fill. */
static inline uint8_t *occ_buffer_extend(occ_buffer *buffer, size_t size) {
  if (size >= buffer->capacity - buffer->length) {
    occ_buffer_grow(buffer, size);
  }
  buffer->length += size;
  return buffer->data + buffer->length - size;
}

static inline void occ_buffer_add(occ_buffer *buffer, const void *bytes, size_t size) {
  memcpy(occ_buffer_extend(buffer, size), bytes, size);
}

static inline void occ_buffer_add_byte(occ_buffer *buffer, uint8_t byte) {
  *occ_buffer_extend(buffer, 1) = byte;
}

static inline void occ_buffer_push(const occ_buffer *buffer) {
  lua_pushlstring(buffer->L, (const char *)buffer->data, buffer->length);
}

#endif
