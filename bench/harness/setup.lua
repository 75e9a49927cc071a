-- A fresh server for a benchmark, and the concerns that every contender uses on it.
local Database = require "bench.harness.database"
local db = require "spec.support.db"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"

local Setup = {}
Setup.__index = Setup

local KINDS = {
  ["replica-set"] = { "replica set", servers.replica_set, "majority", "majority" },
  -- This is what the library makes of majority on a standalone: see set_write_concern.
  standalone = { "standalone", servers.standalone, 1, "local", true },
  ["standalone-w1"] = { "standalone with `w=1`", servers.standalone, 1, "local" },
}

-- Starts a server of that kind, unless the command line asks for another.
function Setup.start(kind)
  local name, start, writes, reads, journal = (table.unpack or unpack)(KINDS[options.setup or kind])
  local server = start()
  report.version("MongoDB " .. assert(server:admin("buildInfo", 1)).version)
  local concerns = { w = writes, readConcernLevel = reads, journal = journal }
  return setmetatable({ name = name, server = server, concerns = concerns }, Setup)
end

-- Calls `work(setup)` on each of `kinds` in turn, or on the one that the command line asks for.
function Setup.each(kinds, work)
  for _, kind in ipairs(options.setup and { options.setup } or kinds) do
    scope.open()
    local ok, problem = xpcall(function()
      work(Setup.start(kind))
    end, debug.traceback)
    scope.close()
    assert(ok, problem)
  end
end

-- Makes the server hold every read for that long.
function Setup:hold_reads(milliseconds)
  local delay = { failCommands = { "find" }, blockConnection = true, blockTimeMS = milliseconds }
  assert(self.server:admin("configureFailPoint", "failCommand", "mode", "alwaysOn", "data", delay))
end

-- A new, empty database, whose client waits the way `host` does.
function Setup:database(host)
  return Database.open(self.server:uri(db.unique_name(), self.concerns), host)
end

return Setup
