/* The parts of mongo_occ.core. Each adds its functions to the table on top of the stack. */
#ifndef OCC_LUA_MODULE_H
#define OCC_LUA_MODULE_H

#include "codec/base/compat.h"

void occ_open_board(lua_State *L);
void occ_open_bytes(lua_State *L);
void occ_open_clock(lua_State *L);
void occ_open_exit(lua_State *L);
void occ_open_feed(lua_State *L);
void occ_open_inbox(lua_State *L);
void occ_open_job(lua_State *L);
void occ_open_cursor(lua_State *L);
void occ_open_keys(lua_State *L);
void occ_open_merge(lua_State *L);
void occ_open_once(lua_State *L);
void occ_open_pack(lua_State *L);
void occ_open_pool(lua_State *L);
void occ_open_rules(lua_State *L);
void occ_open_values(lua_State *L);

#endif
