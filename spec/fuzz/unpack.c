/* Any bytes, as they are and spliced into a real packed value: occ.unpack must not raise, and
 * whatever it gives must encode to sound BSON or be refused. */
#include "lua/module.h"
#include "run_lua.h"

/* The real list of held tables comes with the driver, so a small one stands in for it. */
static const char CHECK[] =
    "local core = ...\n"
    "local records = setmetatable({}, { __mode = 'k' })\n"
    "local held = { find = function(doc) return records[doc] end }\n"
    "function held.hold(coll, doc, state) records[doc] = { coll = coll, state = state } "
    "return doc end\n"
    "package.path = 'lua/?.lua'\n"
    "package.loaded['mongo_occ.core'], package.loaded['mongo_occ.store.held'] = core, held\n"
    "local pack, markers = require 'mongo_occ.pack', require 'mongo_occ.markers'\n"
    "local source = { cluster = '', place = 'p', name = 'n', field = 'v',\n"
    "  reading = core.encode { int_keys = { 'm' } }, layout = core.layout({ 'm' }, '_occ') }\n"
    "local state = core.encode({ _id = 1, m = { [7] = 1.5 }, _occ = { 1 } }, source.layout)\n"
    "local doc = held.hold(source, core.decode(state, source.layout), state)\n"
    "doc.n = core.int64(1)\n"
    "local sample = assert(pack.pack { doc, markers.where('a', core.uuid()), markers.ALL,\n"
    "  core.ordered('b', 1, 'a', core.array { 1, 2.5 }) })\n"
    "local function check(bytes)\n"
    "  local value, _, problem = pack.unpack(bytes)\n"
    "  if problem then return assert(problem.kind == 'invalid') end\n"
    "  local again = pack.pack(value)\n"
    "  assert(not again or not select(2, pack.unpack(again)))\n"
    "  for _, part in pairs(type(value) == 'table' and value or { value }) do\n"
    "    local encoded = core.encode { _id = part }\n"
    "    assert(not encoded or core.unpack_state(encoded))\n"
    "  end\n"
    "end\n"
    "return function(bytes)\n"
    "  check(bytes) check(sample:sub(1, 5) .. bytes)\n"
    "  if #bytes < 3 then return end\n"
    "  local at = string.unpack('<I2', bytes) % #sample\n"
    "  check(sample:sub(1, at) .. bytes:sub(3) .. sample:sub(at + #bytes - 1))\n"
    "end\n";

static void open_core(lua_State *L) {
  occ_open_values(L);
  occ_open_pack(L);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static lua_State *L;
  L = L ? L : open_state(CHECK, open_core);
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  must(L, lua_pcall(L, 1, 0, 0));
  return 0;
}
