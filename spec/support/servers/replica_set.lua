-- A replica set with quick elections. Beside uri, admin, stop, kill, restart, freeze and thaw:
--
--   set.nodes, set.name
--   set:primary()      waits until a node takes writes, and returns it
--   set:step_down()    hands over to another node, and returns the new primary
local Node = require "spec.support.servers.node"
local clock = require "spec.support.clock"
local group = require "spec.support.servers.group"
local uri = require "spec.support.uri"

local ReplicaSet = group.class()

-- Starts the nodes and does not wait for them; `initiate` and `ready` follow. The further
-- arguments are flags for mongod.
function ReplicaSet.launch(name, size, ...)
  local self = setmetatable({ name = name, nodes = {}, hosts = {} }, ReplicaSet)
  for i = 1, size do
    self.nodes[i] = Node.launch("mongod", { "--replSet", name, "--oplogSize", 256, ... })
    self.hosts[i] = self.nodes[i].address
  end
  self.address = table.concat(self.hosts, ",")
  return self
end

function ReplicaSet:initiate(election_timeout)
  local members = {}
  for i, node in ipairs(self.nodes) do
    node:ready()
    members[i] = { _id = i, host = self.hosts[i] }
  end
  local settings = {
    electionTimeoutMillis = (election_timeout or 2) * 1000,
    heartbeatIntervalMillis = 200,
    catchUpTimeoutMillis = 1000,
  }
  local config = { _id = self.name, members = members, settings = settings }
  assert(self.nodes[1]:admin("replSetInitiate", config))
  return self
end

local function hello(node)
  return node:responsive() and node:admin("hello", 1) or {}
end

function ReplicaSet:ready()
  for _, node in ipairs(self.nodes) do
    node:ready()
    clock.wait_until(node.address .. " to join its set", function()
      local reply = hello(node)
      return reply.isWritablePrimary or reply.secondary
    end, 120)
  end
  self:primary()
  return self
end

function ReplicaSet:primary(among)
  return clock.wait_until("a primary", function()
    for _, node in ipairs(among or self.nodes) do
      if hello(node).isWritablePrimary then
        return node
      end
    end
  end)
end

-- A set of one has nobody to hand over to, so its node steps down by force and comes back.
function ReplicaSet:step_down()
  local alone = #self.nodes == 1
  clock.wait_until("the primary to step down", function()
    local seconds = alone and 1 or 3
    return self:admin(
      "replSetStepDown",
      seconds,
      "secondaryCatchUpPeriodSecs",
      seconds - 1,
      "force",
      alone
    )
  end)
  return self:primary()
end

function ReplicaSet:uri(database, options)
  return uri.format(self.address, database, { replicaSet = self.name }, options)
end

function ReplicaSet:admin(...)
  return self:primary():admin(...)
end

return ReplicaSet
