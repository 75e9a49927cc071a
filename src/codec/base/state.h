/* A stored document's BSON as a Lua value. It is a userdata, not a string: LuaJIT would hash only a
 * few of its bytes, and similar documents would collide in the string table. */
#ifndef OCC_CODEC_STATE_H
#define OCC_CODEC_STATE_H

#include "codec/base/compat.h"

#include <stdint.h>

#define OCC_STATE_TYPE "mongo_occ.state"

void occ_state_push(lua_State *L, const uint8_t *bytes, size_t size);

/* The bytes of the state or the string at `index`. Anything else raises. */
const uint8_t *occ_check_bytes(lua_State *L, int index, size_t *size);

#endif
