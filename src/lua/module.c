/* The entry of mongo_occ.core. */
#include "lua/module.h"

__attribute__((visibility("default"))) int luaopen_mongo_occ_core(lua_State *L) {
  lua_newtable(L);
  occ_open_board(L);
  occ_open_exit(L);
  occ_open_bytes(L);
  occ_open_clock(L);
  occ_open_feed(L);
  occ_open_inbox(L);
  occ_open_job(L);
  occ_open_cursor(L);
  occ_open_keys(L);
  occ_open_merge(L);
  occ_open_once(L);
  occ_open_pack(L);
  occ_open_pool(L);
  occ_open_rules(L);
  occ_open_values(L);
  return 1;
}
