-- A replica set of three whose links can go silent: connections stay open, and what is sent on them
-- arrives at `heal`. Members and clients know each node by the address of a proxy before it.
--
--   local set = servers.partitioned_set { election_timeout = 60 }
--   local old = set:primary()
--   set:isolate(old)                  -- from its peers; clients still reach it
--   local new = set:replace(old)      -- now two nodes answer as primary
--   for _, node in ipairs(set:others(old)) do
--     set:silence(node)               -- to clients, who are left with the old primary
--   end
--   set:heal()                        -- all links; returns the one primary, once all three agree
--
-- An isolated primary steps down, and the others elect, after `election_timeout` seconds (2). With
-- a long one nothing happens until `replace`. `isolate` and `silence` together cut a node off.
--
-- It has all that a replica set has. `set:uri()` goes through the proxies; `node:uri()` and
-- `node:admin()` go around them. `node.proxy` is a spec.support.proxy, whose rules and record cover
-- clients only. The options `seed` and `record` are passed on to it.
local ReplicaSet = require "spec.support.servers.replica_set"
local clock = require "spec.support.clock"
local proxy = require "spec.support.proxy"

local PartitionedSet = setmetatable({}, ReplicaSet)
PartitionedSet.__index = PartitionedSet

-- A secondary whose source has gone silent would otherwise wait for up to a minute before it copies
-- from the new primary, and no majority write could end meanwhile.
local function launch()
  return ReplicaSet.launch(
    "rs",
    3,
    "--setParameter=failpoint.setSmallOplogGetMoreMaxTimeMS={mode:'alwaysOn'}",
    "--setParameter=oplogNetworkTimeoutBufferSeconds=1",
    "--setParameter=oplogFetcherSteadyStateMaxFetcherRestarts=0"
  )
end

function PartitionedSet.start(options)
  options = options or {}
  local self = setmetatable(launch(), PartitionedSet)
  for i, node in ipairs(self.nodes) do
    node.proxy = proxy.start(node, options)
    self.hosts[i] = node.proxy.address
  end
  self.address = table.concat(self.hosts, ",")
  self:initiate(options.election_timeout)
  self:step_up(self.nodes)
  return self:ready()
end

function PartitionedSet:others(node)
  local others = {}
  for _, other in ipairs(self.nodes) do
    others[#others + 1] = other ~= node and other or nil
  end
  return others
end

-- Only a node that is as far along as its voters can win, so each candidate tries in turn.
function PartitionedSet:step_up(candidates)
  clock.wait_until("an election", function()
    for _, node in ipairs(candidates) do
      if node:admin("replSetStepUp", 1) then
        return node
      end
    end
  end)
  return self:primary(candidates)
end

function PartitionedSet:replace(old)
  return self:step_up(self:others(old))
end

function PartitionedSet:isolate(node)
  for _, other in ipairs(self:others(node)) do
    node.proxy:silence(other)
    other.proxy:silence(node)
  end
end

function PartitionedSet.silence(_, node)
  node.proxy:silence()
end

function PartitionedSet:heal()
  for _, node in ipairs(self.nodes) do
    node.proxy:heal()
  end
  return clock.wait_until("the members to agree on a primary", function()
    local primary = self:primary()
    for _, node in ipairs(self:others(primary)) do
      local hello = node:admin("hello", 1) or {}
      if not hello.secondary or hello.primary ~= primary.proxy.address then
        return nil
      end
    end
    return primary
  end)
end

return PartitionedSet
