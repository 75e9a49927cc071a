/* Lua's handle on an inbox, which starts afresh in the child of a fork. */
#ifndef OCC_LUA_HANDLES_H
#define OCC_LUA_HANDLES_H

#include "codec/compat.h"
#include "pool/pool.h"

occ_inbox *occ_check_inbox(lua_State *L, int argument);

#endif
