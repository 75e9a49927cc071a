rockspec_format = "3.0"
package = "mongo-occ"
version = "scm-1"

-- `luarocks make` builds the checkout that it runs in. `luarocks pack` would need the checkout's
-- absolute address, which a rockspec cannot find out, so its error shows these words in place of a
-- URL. `file` is the archive inside the source rock.
source = {
  url = "to pack a checkout, run scripts/rock",
  file = "mongo-occ.tar.gz",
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
