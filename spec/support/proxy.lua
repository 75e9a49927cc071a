-- A TCP proxy, in a process of its own, that records commands and breaks them on request. It stands
-- before a standalone, a mongos or one member of a replica set; not before TLS or compression.
--
--   local p = proxy.start(server, { seed = 7 })   -- `record = false` keeps no list of commands
--   occ.connect(p:uri("test"))
--   p:inject("cut_reply", { commands = { "update" }, times = 2 })
--
-- Faults:
--   cut_request     closes the connection; the server never sees the command
--   cut_reply       closes the connection when the server has answered
--   swallow_reply   drops the answer, and keeps the connection open
--   late_request    closes the client's connection, and delivers the command on `release`
--   hold_request    delivers the command on `release`; the client waits
--   hold_reply      delivers the answer on `release`; the client waits
--
-- A rule's fields, all optional. The first rule that fires decides a command's fate.
--   commands   their names; by default all but the driver's own housekeeping
--   copies     false leaves out a write that is sent again, as a slow one is on a busy machine
--   skip       lets this many through first
--   times      how often it fires: 1 by default, or without end when there is a `fraction`
--   fraction   the seeded chance that it fires; 1 means always
--   delay      releases by itself, after this many seconds
--   refuse     when the fault strikes, also refuses connections for this many seconds
local clock = require "spec.support.clock"
local json = require "dkjson"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local socket = require "socket"
local uri = require "spec.support.uri"

local proxy = {}

local Proxy = {}
Proxy.__index = Proxy

-- `server` is a node, a cluster (its mongos) or a replica set (its present primary).
function proxy.start(server, options)
  options = options or {}
  local node = server.mongos or server.primary and server:primary() or server
  local settings = {
    port = scratch.port(),
    control_port = scratch.port(),
    server_port = node.port,
    seed = options.seed or 1,
    record = options.record ~= false,
  }
  local child = process.lua { process.path("spec/support/proxy/main.lua"), json.encode(settings) }
  child:wait_for_output("listening")
  return setmetatable({
    process = child,
    port = settings.port,
    address = "127.0.0.1:" .. settings.port,
    control_port = settings.control_port,
  }, Proxy)
end

function Proxy:call(action, argument)
  local connection = socket.connect("127.0.0.1", self.control_port)
    or self.process:fail("is not listening")
  connection:settimeout(60)
  connection:send(json.encode { action = action, argument = argument } .. "\n")
  local line = connection:receive("*l")
  connection:close()
  local reply = json.decode(line or self.process:fail("did not answer"))
  if reply.error then
    error(reply.error, 0)
  end
  return reply.result
end

function Proxy:uri(database, options)
  return uri.format(self.address, database, { directConnection = true }, options)
end

function Proxy:inject(fault, rule)
  self:call("inject", { fault = fault, rule = rule })
end

-- Until `heal`, nothing passes to or from clients, or else that member of the server's replica set.
-- Connections stay open and new ones are taken, as when a network drops packets.
function Proxy:silence(member)
  self:call("silence", member and member.port)
end

-- Drops every rule, ends a silence and takes connections again. What a rule holds stays held.
function Proxy:heal()
  self:call("heal")
end

-- Cuts every connection and each new one, for `seconds` or until `heal`.
function Proxy:refuse(seconds)
  self:call("refuse", seconds)
end

-- How many messages wait for `release`.
function Proxy:held()
  return self:call("backlog").held
end

-- Delivers all that is held, and waits until the server has answered the commands among it.
function Proxy:release()
  self:call("release")
  clock.wait_until("the server to answer the released commands", function()
    return self:call("backlog").unanswered == 0
  end)
end

-- The commands since the last call: each has a `name`, a `size` on the wire, `is_copy` and `fault`.
function Proxy:take_commands()
  return self:call("take_commands")
end

-- As `take_commands`, but only their names.
function Proxy:take_names()
  local names = {}
  for i, command in ipairs(self:take_commands()) do
    names[i] = command.name
  end
  return names
end

-- How many faults were injected: `total`, and a count under the name of each that was.
function Proxy:faults()
  return self:call("faults")
end

function Proxy:stop()
  self.process:kill()
end

return proxy
