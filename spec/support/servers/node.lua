-- One mongod or mongos on 127.0.0.1. A standalone server is a node; other deployments hold several.
--
--   node:uri(database?, options?)   a direct connection; node.port, node.address
--   node:admin("ping", 1, ...)      a command from keys and values: its reply, or nil and a message
--   node:stop(), node:kill()        SIGTERM or SIGKILL; both wait for the exit
--   node:restart()                  on the same port and data, after a clean stop if it still runs
--   node:freeze(), node:thaw()      SIGSTOP and SIGCONT
--   node:log()                      what it has logged since its last start
local clock = require "spec.support.clock"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local uri = require "spec.support.uri"

local Node = {}
Node.__index = Node

local COMMON_FLAGS = [[
  --bind_ip 127.0.0.1 --nounixsocket --quiet
  --setParameter enableTestCommands=1
  --setParameter diagnosticDataCollectionEnabled=false
]]

-- A replica set member and a mongos would otherwise linger for 15 seconds after SIGTERM.
local FLAGS = {
  mongod = [[
    --wiredTigerCacheSizeGB 0.25 --wiredTigerEngineConfigString log=(prealloc=false)
    --setParameter shutdownTimeoutMillisForSignaledShutdown=100
  ]],
  mongos = "--setParameter mongosShutdownTimeoutMillisForSignaledShutdown=100",
}

local function command_line(program, port, flags)
  local command = { os.getenv("OCC_MONGODB_BIN") .. "/" .. program, "--port", port }
  for word in (COMMON_FLAGS .. FLAGS[program]):gmatch("%S+") do
    command[#command + 1] = word
  end
  for _, word in ipairs(flags) do
    command[#command + 1] = word
  end
  return command
end

-- Starts `program` and does not wait for it, so that several can start at once; see `ready`.
function Node.launch(program, flags)
  local port = scratch.port()
  local self = setmetatable({
    port = port,
    address = "127.0.0.1:" .. port,
    command = command_line(program, port, flags),
    uri_options = { directConnection = true },
  }, Node)
  local data = scratch.directory(program)
  if program == "mongod" then
    table.insert(self.command, "--dbpath=" .. data)
  end
  self:spawn()
  scope.defer(function()
    self:kill()
    process.run { "rm", "-rf", data }
  end)
  return self
end

function Node:spawn()
  self.process = process.spawn(self.command, { unscoped = true })
  self.frozen = false
end

function Node:ready()
  self.process:wait_for_output("Waiting for connections", 120)
  return self
end

function Node:uri(database, options)
  return uri.format(self.address, database, self.uri_options, options)
end

function Node:admin(...)
  self.client = self.client
    or assert(occ.connect(self:uri("admin", { appName = "rig" }), { host = "blocking" }))
  return self.client:command(occ.ordered(...), { db = "admin", timeout = 60 })
end

function Node:disconnect()
  if self.client then
    self.client:close()
    self.client = nil
  end
end

function Node:responsive()
  return not self.frozen and not self.process:status()
end

function Node:stop()
  self:disconnect()
  self.process:signal("TERM")
  self:thaw()
  if not self.process:wait() then
    self.process:fail("did not stop")
  end
end

function Node:kill()
  self:disconnect()
  self.process:kill()
end

function Node:restart()
  self:stop()
  self:spawn()
  return self:ready()
end

function Node:freeze()
  self.process:signal("STOP")
  self.frozen = true
  -- On a busy machine, its other threads go on answering until one of them takes the signal.
  local stat = ("/proc/%d/stat"):format(self.process.pid)
  clock.wait_until("the server to stop", function()
    return self.process:status() or (scratch.read(stat) or ""):find("%) T ")
  end)
end

function Node:thaw()
  self.process:signal("CONT")
  self.frozen = false
end

function Node:log()
  return self.process:stdout()
end

return Node
