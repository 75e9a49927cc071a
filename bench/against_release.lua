-- `modify` and `save` with no options, against the same programs on an earlier commit.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local process = require "spec.support.process"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"

local CALLERS = 64

local directory = scratch.directory("release")
local BUILD = [[
  git -C "$1" archive "$2" | tar -x &&
  cmake -S . -B build -DLUA_INCLUDE_DIR="$OCC_LUA_INCLUDE_DIR" && cmake --build build -j 2]]
process
  .spawn({ "sh", "-c", BUILD, "sh", shell.path("."), options.release }, { cwd = directory })
  :finish(600)

local function on_release(ours)
  local path = ("LUA_PATH=%s/lua/?.lua;%s/lua/?/init.lua;"):format(directory, directory)
  local cpath = ("LUA_CPATH=%s/build/?.so;"):format(directory)
  return {
    name = options.release,
    command = {
      "env",
      path .. package.path,
      cpath .. package.cpath,
      ours.command[1],
      ours.command[2],
    },
    arguments = ours.arguments,
  }
end

local function compare(setup, work, ours, start, size)
  local teams = { start(setup, ours, size), start(setup, on_release(ours), size) }
  local results = rounds.run(9, teams, function(team)
    return team:run(options.duration(0.5))
  end)
  report.row {
    work = work .. ", " .. setup.name,
    unit = "/s",
    ours = results[teams[1]].rate,
    against = teams[2].name,
    theirs = results[teams[2]].rate,
    at_least = 0.9,
  }
end

Setup.each({ "replica-set", "standalone" }, function(setup)
  setup.concerns = options.setup == "standalone-w1" and setup.concerns or {}
  for _, work in ipairs { "modify", "save" } do
    compare(setup, ("One writer's `%s`"):format(work), contenders[work](), Team.start, 1)
    local crowd = ("%d callers under luv: `%s`"):format(CALLERS, work)
    compare(setup, crowd, contenders.in_loop("luv", work), Team.of_callers, CALLERS)
  end
end)
