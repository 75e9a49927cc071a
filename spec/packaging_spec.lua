local db = require "spec.support.db"
local editor = require "spec.support.editor"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

local RELEASE = "mongo-occ-" .. occ._VERSION .. "-1"
local HEADERS, RUNTIME = os.getenv("OCC_LUA_INCLUDE_DIR"), os.getenv("OCC_RUNTIME")
local LUA_VERSION = _VERSION:match("%d%.%d")

local function lua_blocks(page)
  return assert(scratch.read(process.path(page))):gmatch("\n```lua\n(.-\n)```")
end

local EXAMPLE = lua_blocks("README.md")()

local function git(directory, ...)
  local command = { "git", "-c", "user.name=spec", "-c", "user.email=spec@example.invalid", ... }
  process.run(command, { cwd = directory })
end

-- With one commit and no tag.
local function copy_of_checkout()
  local copy = scratch.directory("a checkout")
  local files = "CMakeLists.txt LICENSE README.md CHANGELOG.md docs lua rockspec scripts src"
  process.run({ "sh", "-c", "cp -R " .. files .. ' "$0"', copy }, { cwd = process.path(".") })
  git(copy, "init")
  git(copy, "add", ".")
  git(copy, "commit", "--no-gpg-sign", "-m", "spec")
  return copy
end

-- The file that scripts/rock makes, moved out of the checkout, and what the script had to say.
local function scripts_rock(source, ...)
  local child = process.spawn({ source .. "/scripts/rock", ... }, { cwd = "/" })
  local made, elsewhere = child:finish():match("[^\n]+"), scratch.directory()
  process.run { "mv", made, elsewhere }
  return elsewhere .. made:match("/[^/]+$"), child:stderr()
end

local function luarocks(tree, options, ...)
  local env = options.env or {}
  env.MAKEFLAGS, env.LUA_PATH, env.LUA_CPATH = "-j2", false, false
  local version, headers = "--lua-version=" .. LUA_VERSION, "LUA_INCDIR=" .. HEADERS
  process.run({ "luarocks", version, "--tree=" .. tree, headers, ... }, {
    cwd = options.cwd or scratch.directory(),
    env = env,
    timeout = 300,
  })
  return tree
end

-- To be quick, these builds are unoptimised and compile a file only if no earlier one has.
local builds
local function install(tree, file)
  builds = builds or scratch.directory("builds")
  local env = {
    CMAKE_BUILD_TYPE = "None",
    CMAKE_C_COMPILER_LAUNCHER = "ccache",
    CCACHE_DIR = builds .. "/cache",
    CCACHE_BASEDIR = builds,
    CCACHE_DEPEND = "1",
    TMPDIR = builds,
  }
  return luarocks(tree, { env = env }, "install", file)
end

-- A tree with a stand-in for an older rock, which has a module that today's lacks.
local function tree_with_old_rock(version)
  local source = scratch.directory("old")
  scratch.write(source .. "/old.lua", "error('an old file was loaded')")
  scratch.write(
    ("%s/mongo-occ-%s.rockspec"):format(source, version),
    ([[
    package, version, source = "mongo-occ", %q, { url = "." }
    build = { type = "builtin", modules = { mongo_occ = "old.lua", ["mongo_occ.old"] = "old.lua" } }
  ]]):format(version)
  )
  return luarocks(scratch.directory("a tree"), { cwd = source }, "make")
end

local function modules(prefix)
  return prefix .. "/share/lua/" .. LUA_VERSION
end

-- With no ?/init.lua on the path, as in many an nginx.
local function assert_runs_example(prefix)
  local env = {
    MONGODB_URI = servers.shared_replica_set():uri(db.unique_name()),
    LUA_PATH = modules(prefix) .. "/?.lua",
    LUA_CPATH = prefix .. "/lib/lua/" .. LUA_VERSION .. "/?.so",
  }
  local printed = process.lua_source(EXAMPLE, {}, { cwd = "/", env = env }):finish()
  local promised = {}
  for line in EXAMPLE:gmatch("%-%-> ([^\n]*)") do
    promised[#promised + 1] = line:gsub("%s+", " ")
  end
  assert.is_true(#promised > 0)
  assert.equal(table.concat(promised, " ") .. " ", (printed:gsub("%s+", " ")))
end

local function assert_installed(tree, rock_version)
  assert_runs_example(tree)
  assert.is_nil(scratch.read(modules(tree) .. "/mongo_occ/old.lua"))
  local rock = ("%s/lib/luarocks/rocks-%s/mongo-occ/%s"):format(tree, LUA_VERSION, rock_version)
  assert.equal(scratch.read(process.path("LICENSE")), scratch.read(rock .. "/doc/LICENSE"))
end

local function read_rockspec(path)
  local fields = {}
  local chunk = assert(loadfile(process.path(path), "t", fields))
  if setfenv then
    setfenv(chunk, fields)
  end
  chunk()
  return fields
end

-- Debian's LuaRocks predates Lua 5.5.
local describe_rocks = LUA_VERSION == "5.5" and pending or describe

describe_rocks("a source rock", function()
  local tree, said

  setup(function()
    local source = copy_of_checkout()
    scratch.write(source .. "/lua/mongo_occ/uncommitted.lua", "return 1")
    local rock
    rock, said = scripts_rock(source)
    process.run { "rm", "-rf", source }
    tree = install(tree_with_old_rock("scm-1"), rock)
  end)

  it("replaces an older rock, and runs the README's example", function()
    assert_installed(tree, occ._VERSION .. "-1")
  end)

  it("has the checkout's uncommitted edits, and says so", function()
    assert.equal("return 1", scratch.read(modules(tree) .. "/mongo_occ/uncommitted.lua"))
    assert.matches("not committed", said)
  end)

  if RUNTIME == "5.4" then
    it("lets an editor flag mistakes, and nothing in the README's example or the guides", function()
      local files = { ["readme.lua"] = EXAMPLE }
      for _, guide in ipairs { "scripts", "openresty", "games" } do
        local count = 0
        for code in lua_blocks("docs/guide-" .. guide .. ".md") do
          if code:find("require%W+mongo_occ") then
            count = count + 1
            files[guide .. count .. ".lua"] = code
          end
        end
        assert.is_true(count > 0, guide)
      end
      files["mistakes.lua"] = [[
        local occ = require "mongo_occ"
        local client = assert(occ.connect(27017))
        local players = client:collection("players")
        players:modfy("ada", function() end)
        players:modify("ada", { gold = 1 })
        players:get("ada", { timeout = "soon" })
        assert(players:acquire("ada")):relaese()
      ]]
      assert.same({
        "mistakes.lua:2 param-type-mismatch",
        "mistakes.lua:4 undefined-field",
        "mistakes.lua:5 param-type-mismatch",
        "mistakes.lua:6 assign-type-mismatch",
        "mistakes.lua:7 undefined-field",
      }, editor.warnings(files, modules(tree)))
    end)
  end
end)

describe_rocks("LuaRocks", function()
  it("installs from a git URL, and the README's example runs", function()
    local source = copy_of_checkout()
    local rockspec = scripts_rock(source, "--git", "file://" .. source)
    local tree = install(tree_with_old_rock("0.2.0-1"), rockspec)
    process.run { "rm", "-rf", source }
    assert_installed(tree, "scm-1")
  end)

  -- The one build with a user's defaults. It is slow, so LuaJIT's pass does without.
  if RUNTIME ~= "jit" then
    it("makes a checkout with no argument, and the README's example runs", function()
      local source = copy_of_checkout()
      local tree = luarocks(tree_with_old_rock("scm-1"), { cwd = source }, "make")
      process.run { "rm", "-rf", source }
      assert_installed(tree, "scm-1")
    end)
  end
end)

describe("plain CMake", function()
  it("installs a build, and the README's example runs", function()
    local prefix = scratch.directory("prefix")
    process.run { "cmake", "--install", os.getenv("OCC_BUILD"), "--prefix", prefix }
    assert_runs_example(prefix)
  end)
end)

describe("the rockspecs", function()
  it("differ only in their version, which is the library's", function()
    local release = read_rockspec("rockspec/" .. RELEASE .. ".rockspec")
    assert.equal(occ._VERSION .. "-1", release.version)
    release.version = "scm-1"
    assert.same(read_rockspec("rockspec/mongo-occ-scm-1.rockspec"), release)
  end)
end)

describe("the build stops with one sentence", function()
  -- Configures with packages looked for under `root` alone, and returns the errors on one line.
  local function errors_with(root, headers)
    local child = process.spawn {
      "cmake",
      "-S" .. process.path("."),
      "-B" .. scratch.directory("build"),
      "-DLUA_INCLUDE_DIR=" .. headers,
      "-DCMAKE_FIND_ROOT_PATH=" .. root,
      "-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY",
    }
    assert.equal(1, child:wait())
    return (child:stderr():gsub("^CMake Error at [^\n]*%s*", ""):gsub("%s+", " "))
  end

  it("when libmongoc is too old", function()
    local root = scratch.directory("old-driver")
    local package = root .. "/usr/lib/cmake/mongoc-1.0"
    process.run { "mkdir", "-p", package }
    scratch.write(package .. "/mongoc-1.0-config.cmake", "")
    scratch.write(package .. "/mongoc-1.0-config-version.cmake", "set(PACKAGE_VERSION 1.17.6)")
    assert.equal(
      "mongo-occ needs libmongoc 1.23 or later, but found 1.17.6: "
        .. "install a newer one, or name its prefix in CMAKE_PREFIX_PATH. ",
      errors_with(root, HEADERS)
    )
  end)

  it("when libmongoc is missing", function()
    assert.matches(
      "^mongo%-occ needs libmongoc 1.23 or later, but found none: install libmongoc%-dev[^.]*%. $",
      errors_with(scratch.directory("no-driver"), HEADERS)
    )
  end)

  it("when Lua's headers are missing", function()
    local errors = errors_with("/", scratch.directory())
    assert.matches("^mongo%-occ needs Lua's headers: install liblua5%.4%-dev ", errors)
  end)
end)
