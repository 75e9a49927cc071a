/* Any bytes, as BSON and as JSON: whatever is read must be written back as it was. */
#include "lua/module.h"
#include "run_lua.h"

/* The keys of arrays are renumbered, so the first encoding is the one that must hold. */
static const char CHECK[] =
    "local core = ...\n"
    "local layout = core.layout({ 'a', '*.b' }, 'h')\n"
    "local function check(bytes, layout)\n"
    "  local doc = core.decode(bytes, layout)\n"
    "  core.encode({ a = { 1, 2.5, { b = {} } } }, layout, bytes)\n"
    "  local first = doc and core.encode(doc, layout)\n"
    "  if not first then return end\n"
    "  assert(core.encode(doc, layout, bytes) == first)\n"
    "  assert(core.encode(core.decode(first, layout), layout) == first)\n"
    "  core.to_json(doc, layout, 'plain') core.to_plain(doc, layout)\n"
    "  local json = core.to_json(doc, nil, 'plain')\n"
    "  core.encode(json and core.from_json(json, nil, true) or {}, nil, bytes)\n"
    "end\n"
    "return function(bytes, framed)\n"
    "  check(bytes) check(framed) check(framed, layout)\n"
    "  for _, plain in ipairs { false, true } do\n"
    "    check(core.encode(core.from_json(bytes, nil, plain) or {}) or '')\n"
    "  end\n"
    "end\n";

/* Few random inputs would start with their own length. */
static void push_framed(lua_State *L, const uint8_t *data, size_t size) {
  size_t total = size + 5;
  const char length[4] = {(char)total, (char)(total >> 8), (char)(total >> 16), 0};
  lua_pushlstring(L, length, sizeof length);
  lua_pushlstring(L, (const char *)data, size);
  lua_pushlstring(L, "", 1);
  lua_concat(L, 3);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static lua_State *L;
  L = L ? L : open_state(CHECK, occ_open_values);
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  push_framed(L, data, size);
  must(L, lua_pcall(L, 2, 0, 0));
  return 0;
}
