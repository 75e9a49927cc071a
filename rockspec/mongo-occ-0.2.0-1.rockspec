rockspec_format = "3.0"
package = "mongo-occ"
version = "0.2.0-1"

-- `luarocks make` builds the checkout it runs in and never reads this URL.
-- For `luarocks install`, set it to the git URL of your clone.
source = {
  url = "git+file:///usr/local/src/mongo-occ",
  tag = "v0.2.0",
}

description = {
  summary = "Optimistic concurrency control on MongoDB",
  detailed = [[
    Versioned updates and a retry helper that never lose a write and never apply one twice.
    A C module over libmongoc 1.23 or later, for plain Lua, OpenResty and game servers.
  ]],
  license = "MIT",
  labels = { "mongodb", "database", "openresty" },
}

supported_platforms = { "unix" }

dependencies = { "lua >= 5.1, ~= 5.2, < 5.6" }

build = {
  type = "cmake",
  variables = {
    LUA_INCLUDE_DIR = "$(LUA_INCDIR)",
    OCC_LUA_DIR = "$(LUADIR)",
    OCC_LIB_DIR = "$(LIBDIR)",
  },
  copy_directories = {},
}
