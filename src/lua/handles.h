/* Lua's handles on an inbox and a pool, which start afresh in the child of a fork. */
#ifndef OCC_LUA_HANDLES_H
#define OCC_LUA_HANDLES_H

#include "codec/base/compat.h"
#include "pool/pool.h"

occ_inbox *occ_check_inbox(lua_State *L, int argument);
/* The first argument's, started if need be; NULL once it is closed. */
occ_pool *occ_check_pool(lua_State *L);
/* NULL if it is closed, or has not been used in this process. */
occ_pool *occ_running_pool(lua_State *L, int index);

#endif
