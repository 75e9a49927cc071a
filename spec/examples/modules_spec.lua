-- This machine has every package that the specs need. A user's has only what an example names.
local clock = require "spec.support.clock"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

describe("the examples", function()
  it("load nothing from spec/", function()
    local search = process.spawn(
      { "grep", "-rnE", [[\<spec[./"']|OCC_ROOT]], "examples" },
      { cwd = process.path(".") }
    )
    assert.same({ 1, "" }, { search:wait(), search:stdout() })
  end)
end)

-- Every Lua process runs LUA_INIT first, so this hears of the writers' modules too.
local RECORDER = [[
  table.insert(package.searchers, 1, function(name)
    local log = assert(io.open(os.getenv("MODULE_LOG"), "a"))
    log:write(name, "\n")
    log:close()
  end)
]]

-- The Lua modules in the Debian packages that a script installs.
local function installed_by(script)
  local list = assert(scratch.read(script):match("\nneed_packages ([^\n]*)"))
  local modules = {}
  for path in process.run({ "sh", "-c", "dpkg-query -L " .. list }):gmatch("/lua/5%.4/(%S+)") do
    modules[path:gsub("/init%.lua$", ""):gsub("%.%a+$", ""):gsub("/", ".")] = true
  end
  return modules
end

-- The demo's own runtime is 5.4, so one pass is enough.
if os.getenv("OCC_RUNTIME") == "5.4" then
  describe("scripts/demo, with no server given", function()
    it("loads only the library and what it installs, and removes its server", function()
      local script, temporary = process.path("scripts/demo"), scratch.directory("tmp")
      local log = scratch.directory("modules") .. "/log"
      local env = { MONGODB_URI = false, LUA_INIT = RECORDER, MODULE_LOG = log, TMPDIR = temporary }
      local output = process.run({ script, 2, 5 }, { env = env, timeout = 300 })
      assert.matches("\nmodify +10 +10 +0 ", output)

      local loaded, installed, strays = scratch.read(log), installed_by(script), {}
      assert.matches("mongo_occ.core\n", loaded, 1, true)
      for name in loaded:gmatch("%S+") do
        strays[name] = not (installed[name] or name:find("^mongo_occ%f[.\0]")) or nil
      end
      assert.same({}, strays)
      clock.wait_until("the server's files to go", function()
        return process.run { "ls", "-A", temporary } == ""
      end)
    end)
  end)
end
