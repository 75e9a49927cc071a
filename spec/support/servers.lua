-- Real MongoDB servers on 127.0.0.1, with test commands on. Each is ready when it is returned, and
-- is killed and deleted when its scope closes. All of them have:
--
--   server:uri(database?, options?)    options is a table, such as { retryWrites = false }
--   server:admin("ping", 1, ...)       an admin command's reply, or nil and a message
--   server:stop(), :kill(), :restart(), :freeze(), :thaw()
--
-- The files in servers/ say what else each kind has.
local Cluster = require "spec.support.servers.cluster"
local Node = require "spec.support.servers.node"
local PartitionedSet = require "spec.support.servers.partitioned_set"
local ReplicaSet = require "spec.support.servers.replica_set"
local scope = require "spec.support.scope"
local secured = require "spec.support.servers.secured"

local servers =
  { cluster = Cluster.start, partitioned_set = PartitionedSet.start, secured = secured.start }

-- `flags` is a list of further arguments for mongod.
function servers.standalone(flags)
  return Node.launch("mongod", flags or {}):ready()
end

-- `size` is 1 by default.
function servers.replica_set(size)
  return ReplicaSet.launch("rs", size or 1):initiate():ready()
end

-- These start on first use and serve the whole run, so a spec must leave them as it found them.
servers.shared_standalone = scope.shared(servers.standalone)
servers.shared_replica_set = scope.shared(servers.replica_set)
servers.shared_cluster = scope.shared(servers.cluster)

return servers
