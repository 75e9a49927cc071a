/* The process's board, and the names of its leases. */
#include "pool/board.h"

#include <stdatomic.h>
#include <unistd.h>

#include "bson/uuid.h"
#include "lua/bytes.h"
#include "lua/module.h"

static int get(lua_State *L) {
  lua_pushnumber(L, occ_board_get(luaL_checkstring(L, 1)));
  return 1;
}

/* board_put(name, moment, if_missing?) */
static int put(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  lua_pushboolean(L, occ_board_put(name, luaL_checknumber(L, 2), lua_toboolean(L, 3)));
  return 1;
}

static int list(lua_State *L) {
  const char *prefix = luaL_checkstring(L, 1);
  occ_scratch *scratch = occ_push_scratch(L);
  occ_board_list(prefix, scratch->doc);
  return occ_return_scratch(L, scratch);
}

static uint64_t random_bits(void) {
  uint64_t bits = 0;
  occ_random(&bits, sizeof bits);
  return bits;
}

static void push_hex(lua_State *L, uint64_t bits) {
  char text[17];
  bson_snprintf(text, sizeof text, "%016" PRIx64, bits);
  lua_pushstring(L, text);
}

static int random_id(lua_State *L) {
  push_hex(L, random_bits());
  return 1;
}

/* A random id that all Lua states of the process agree on, and "host:pid". */
static int process(lua_State *L) {
  static _Atomic uint64_t seed;
  uint64_t unset = 0;
  atomic_compare_exchange_strong(&seed, &unset, random_bits());
  push_hex(L, seed + (uint64_t)getpid());
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  lua_pushfstring(L, "%s:%d", host, (int)getpid());
  return 2;
}

void occ_open_board(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"board_get", get},       {"board_put", put},   {"board_list", list},
      {"random_id", random_id}, {"process", process}, {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
