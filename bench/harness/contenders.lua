-- The writer programs: ours and the baselines. Each has a `name`, a `command` and `arguments`,
-- between which goes the URI. `only_reads` marks one whose successes store nothing.
local mongoose = require "spec.interop.mongoose"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local shell = require "spec.support.shell"

local contenders = {}

local function lua(path)
  return { os.getenv("OCC_LUA"), shell.path(path) }
end

function contenders.modify(backoff)
  local name = backoff and ("mongo-occ with back-off %g to %g s"):format(backoff[1], backoff[2])
  return {
    name = name or "mongo-occ",
    command = lua("bench/writers/modify.lua"),
    arguments = backoff or {},
  }
end

function contenders.save()
  return { name = "mongo-occ", command = lua("bench/writers/save.lua"), arguments = {} }
end

-- Coroutines in one event loop, "nginx" or "luv", that each do `work`: "modify" or "get".
-- `unshared` sets `batch = false`.
function contenders.in_loop(loop, work, unshared)
  return {
    name = unshared and "`batch = false`" or "mongo-occ",
    command = lua(("bench/writers/in_%s.lua"):format(loop)),
    arguments = { work, unshared and "unshared" or "shared" },
    only_reads = work == "get",
  }
end

local PYTHON = os.getenv("OCC_PYTHON")

local BASELINES = {
  { name = "C", command = { os.getenv("OCC_BUILD") .. "/baselines/loop" } },
  {
    name = "lua-mongo",
    command = lua("bench/baselines/loop.lua"),
    missing = not pcall(require, "mongo") and '`require "mongo"` does not find it',
  },
  {
    name = "pymongo",
    command = { PYTHON, shell.path("bench/baselines/loop.py") },
    missing = not PYTHON and "installing it takes micromamba, mamba or conda",
  },
  {
    name = "Mongoose",
    command = {
      "env",
      "NODE_PATH=" .. mongoose.install(),
      "node",
      shell.path("bench/baselines/loop.js"),
    },
  },
}

-- The baselines that can run and that the command line allows: all, or just the one named. `mode`
-- is a further argument for it.
function contenders.baselines(name, mode)
  local list, backoff = {}, options.baseline_backoff
  for _, baseline in ipairs(BASELINES) do
    local allowed = not options.baselines or options.baselines[baseline.name:lower()]
    local wanted = allowed and (name or baseline.name) == baseline.name
    if wanted and baseline.missing then
      report.note(("%s was skipped: %s."):format(baseline.name, baseline.missing))
    elseif wanted then
      list[#list + 1] = {
        name = baseline.name,
        command = baseline.command,
        arguments = { backoff[1], backoff[2], mode },
        only_reads = mode == "get",
      }
    end
  end
  return list
end

-- The baselines that can run many callers in one process, which lua-mongo cannot.
function contenders.concurrent_baselines(work)
  local list = {}
  for _, name in ipairs { "C", "pymongo", "Mongoose" } do
    list[#list + 1] = contenders.baselines(name, work)[1]
  end
  return list
end

-- The command for a program that does one job and ends, with a `name`: ours, or that of the named
-- baseline, if it can run.
function contenders.program(path, name)
  local owner = not name and contenders.modify() or contenders.baselines(name)[1]
  return owner and { owner.command[1], shell.path(path), name = owner.name }
end

return contenders
