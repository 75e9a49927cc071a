/* BSON crosses into Lua as strings and states. These keep C's buffers from leaking if Lua raises
 * meanwhile. */
#ifndef OCC_LUA_BYTES_H
#define OCC_LUA_BYTES_H

#include <bson/bson.h>

#include "codec/base/compat.h"

/* A view of a string or a state, valid while that stays on the stack. */
const bson_t *occ_check_bson(lua_State *L, int argument, bson_t *view);
void occ_push_bson(lua_State *L, const bson_t *doc);
void occ_push_state(lua_State *L, const bson_t *doc);

typedef struct {
  bson_t *doc;
  bool is_taken;
} occ_scratch;

/* Pushes a userdata that owns an empty document. */
occ_scratch *occ_push_scratch(lua_State *L);
/* Gives it back for the next call. */
void occ_scratch_free(occ_scratch *scratch);

/* These free the scratch and return a function's results: its document; nil and a message. */
int occ_return_scratch(lua_State *L, occ_scratch *scratch);
int occ_return_error(lua_State *L, occ_scratch *scratch, const bson_error_t *error);

/* Makes the metatable of a type of userdata. `release` is its __gc, or NULL. */
void occ_define_type(lua_State *L, const char *name, const luaL_Reg *methods,
                     lua_CFunction release);
/* Pushes a zeroed userdata, with its metatable set before anything is acquired. */
void *occ_push_object(lua_State *L, const char *name, size_t size);

#endif
