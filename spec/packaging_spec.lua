local db = require "spec.support.db"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local SCM, RELEASE = "rockspec/mongo-occ-scm-1.rockspec", "rockspec/mongo-occ-0.2.0-1.rockspec"
local HEADERS = os.getenv("OCC_LUA_INCLUDE_DIR")
local LUA_VERSION = _VERSION:match("%d%.%d")

local MAIN_JOB = [[
  local prefix, version, uri, collection = ...
  package.path = prefix .. "/share/lua/" .. version .. "/?.lua"
  package.cpath = prefix .. "/lib/lua/" .. version .. "/?.so"

  local occ = require "mongo_occ"
  local players = assert(occ.connect(uri)):collection(collection)
  local first = assert(players:insert { _id = "ada", gold = 100 }).version
  assert(players:modify("ada", function(p) p.gold = p.gold - 30 end))
  print(select(3, players:update_if("ada", first, { ["$set"] = { gold = 0 } })).kind, first + 1)
]]

-- A copy to build in, since LuaRocks writes into the directory where it runs.
local function copy_of_checkout()
  local copy = scratch.directory("source")
  process.run({ "cp", "-R", "CMakeLists.txt", "lua", "rockspec", "src", copy }, {
    cwd = process.path("."),
  })
  return copy
end

-- Unoptimised, to be quick: every other spec runs on an optimised build.
local function build(directory, command)
  local env = { CMAKE_BUILD_TYPE = "None", MAKEFLAGS = "-j2", LUA_PATH = false, LUA_CPATH = false }
  return process.run(command, { cwd = directory, env = env, timeout = 300 })
end

local function luarocks(directory, action, rockspec)
  local tree = scratch.directory("tree")
  build(directory, {
    "luarocks",
    "--lua-version=" .. LUA_VERSION,
    "--tree=" .. tree,
    "LUA_INCDIR=" .. HEADERS,
    action,
    rockspec,
  })
  return tree
end

-- With the sources gone, and with no ?/init.lua on the path, as in many an nginx.
local function assert_does_main_job(prefix, source)
  process.run { "rm", "-rf", source }
  local t = db.open()
  local child = process.lua_source(MAIN_JOB, { prefix, LUA_VERSION, t.uri, t.name }, { cwd = "/" })
  local version = assert(tonumber(child:finish():match("^conflict\t(%d+)\n$")))
  assert.same({ _id = "ada", gold = 70, version = version }, t:stored("ada"))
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

describe("an installation", function()
  local rock_it = LUA_VERSION == "5.5" and pending or it -- Debian's LuaRocks predates Lua 5.5.

  -- Each way costs a build, so the two runtimes of scripts/test share the three between them.
  local runtime = os.getenv("OCC_RUNTIME")

  if runtime ~= "jit" then
    rock_it("by luarocks make does the main job", function()
      local source = copy_of_checkout()
      assert_does_main_job(luarocks(source, "make"), source)
    end)
  end

  if runtime ~= "5.4" then
    rock_it("from a git URL does the main job", function()
      local source = copy_of_checkout()
      local identity = { "-c", "user.name=spec", "-c", "user.email=spec@example.invalid" }
      for _, words in ipairs { "init", "add .", "commit --no-gpg-sign -m spec", "tag v0.2.0" } do
        build(source, { "sh", "-c", "git " .. table.concat(identity, " ") .. " " .. words })
      end
      local elsewhere, name = scratch.directory(), RELEASE:match("[^/]+$")
      local text = scratch.read(process.path(RELEASE))
      scratch.write(
        elsewhere .. "/" .. name,
        text:gsub('git%+file://[^"]+', "git+file://" .. source)
      )
      assert_does_main_job(luarocks(elsewhere, "install", name), source)
    end)
  end

  if runtime ~= "jit" then
    it("by plain CMake does the main job", function()
      local source, prefix = copy_of_checkout(), scratch.directory("prefix")
      build(source, { "cmake", "-S", ".", "-B", "build", "-DLUA_INCLUDE_DIR=" .. HEADERS })
      build(source, { "cmake", "--build", "build" })
      build(source, { "cmake", "--install", "build", "--prefix", prefix })
      assert_does_main_job(prefix, source)
    end)
  end
end)

describe("the rockspecs", function()
  it("differ only in their version and its tag", function()
    local scm, release = read_rockspec(SCM), read_rockspec(RELEASE)
    assert.equal("v" .. release.version:match("^[^-]+"), release.source.tag)
    release.version, release.source.tag = "scm-1", nil
    assert.same(scm, release)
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
      "^mongo%-occ needs libmongoc 1.23 or later, but found none: [^.]*%. $",
      errors_with(scratch.directory("no-driver"), HEADERS)
    )
  end)

  it("when Lua's headers are missing", function()
    assert.matches("^mongo%-occ needs Lua's headers: ", errors_with("/", scratch.directory()))
  end)
end)
