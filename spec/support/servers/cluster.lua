-- Two shards behind a mongos. Beside uri, admin, stop, kill, restart, freeze and thaw:
--
--   cluster.mongos     a node
--   cluster.shards     two replica sets of one node, named "shard1" and "shard2"
--   cluster:shard(namespace, key, middle)
--                      shards an empty collection: below `middle` on shard1, the rest on shard2
--   cluster:add_router()   another mongos, which ends with the current scope
--   cluster:move_chunk(namespace, find, shard_name)
local Node = require "spec.support.servers.node"
local ReplicaSet = require "spec.support.servers.replica_set"
local group = require "spec.support.servers.group"

local Cluster = group.class()

local function seed_list(set)
  return set.name .. "/" .. set.address
end

function Cluster.start()
  local config = ReplicaSet.launch("config", 1, "--configsvr")
  local shards = {
    ReplicaSet.launch("shard1", 1, "--shardsvr"),
    ReplicaSet.launch("shard2", 1, "--shardsvr"),
  }
  local sets = { config, shards[1], shards[2] }
  for _, set in ipairs(sets) do
    set:initiate()
  end
  config:ready()
  local mongos = Node.launch("mongos", { "--configdb", seed_list(config) })
  local nodes = { mongos, shards[1].nodes[1], shards[2].nodes[1], config.nodes[1] }
  local self =
    setmetatable({ mongos = mongos, shards = shards, sets = sets, nodes = nodes }, Cluster)
  self:ready()
  for _, shard in ipairs(shards) do
    assert(self:admin("addShard", seed_list(shard), "name", shard.name))
    -- A chunk cannot move back until its old copy is deleted, which waits 15 minutes by default.
    assert(shard:admin("setParameter", 1, "orphanCleanupDelaySecs", 0))
  end
  assert(self:admin("balancerStop", 1))
  -- Or the first spec to use the database would put it on either shard.
  assert(self:admin("enableSharding", "test", "primaryShard", "shard1"))
  return self
end

function Cluster:ready()
  for _, set in ipairs(self.sets) do
    set:ready()
  end
  self.mongos:ready()
  return self
end

function Cluster:add_router()
  return Node.launch("mongos", { "--configdb", seed_list(self.sets[1]) }):ready()
end

function Cluster:uri(database, options)
  return self.mongos:uri(database, options)
end

function Cluster:admin(...)
  return self.mongos:admin(...)
end

function Cluster:move_chunk(namespace, find, shard_name)
  assert(self:admin("moveChunk", namespace, "find", find, "to", shard_name, "_waitForDelete", true))
end

function Cluster:shard(namespace, key, middle)
  assert(self:admin("enableSharding", namespace:match("^[^.]+"), "primaryShard", "shard1"))
  assert(self:admin("shardCollection", namespace, "key", key))
  assert(self:admin("split", namespace, "middle", middle))
  self:move_chunk(namespace, middle, "shard2")
end

return Cluster
