-- The scenarios, in the order in which they run.
--
--   start    starts the servers
--   faults   how many of each fault are in the deck, which is dealt until the time is up
--   pause    the mean of the seconds between two faults
--   proxy    whether the writers connect through the proxy
--   uri      further options for the writers' URI
--   bank     whether there are transfers too
--   churn    whether most writes make or delete a document
--   long_locks   whether the server lets a transaction live its default 60 s, instead of 2
--   fleet, checker   other writers than the usual ones, and the rules for them
local servers = require "spec.support.servers"

local function leases(name, start, outage)
  local faults = { kill_writer = 4, retire_server = 3, freeze_server = 2, [outage] = 1 }
  faults.network, faults.lost_reply, faults.cut_off, faults.calm = 2, 3, 1, 1
  return {
    name = name,
    start = start,
    proxy = true,
    bank = start == servers.replica_set,
    pause = 1.2,
    faults = faults,
    fleet = require "spec.soak.leases.fleet",
    checker = require "spec.soak.leases.checker",
  }
end

local function changes(name, start, proxy, faults)
  return {
    name = name,
    start = start,
    proxy = proxy,
    pause = 1.5,
    faults = faults,
    fleet = require "spec.soak.changes.fleet",
    checker = require "spec.soak.changes.checker",
  }
end

local function abandoned(name, start, shard_key)
  return {
    name = name,
    start = start,
    shard_key = shard_key,
    bank = true,
    long_locks = true,
    pause = 1.5,
    faults = { kill_in_transaction = 1 },
  }
end

return {
  {
    name = "network",
    start = servers.replica_set,
    proxy = true,
    bank = true,
    pause = 1.5,
    faults = { network = 6, lost_reply = 2, blackout = 1, kill_writer = 2, calm = 1 },
  },
  {
    name = "errors",
    start = servers.replica_set,
    bank = true,
    pause = 1.5,
    faults = { errors = 6, kill_writer = 1, calm = 1 },
    -- An injected "not primary" changes nothing on the server, so only a heartbeat corrects it.
    uri = { heartbeatFrequencyMS = 500 },
  },
  {
    name = "standalone",
    start = servers.standalone,
    proxy = true,
    pause = 1.5,
    faults = { network = 6, lost_reply = 2, restart = 1, crash = 1, kill_writer = 2, calm = 1 },
  },
  {
    name = "failover",
    start = function()
      return servers.replica_set(3)
    end,
    bank = true,
    pause = 2.5,
    faults = { step_down = 2, kill_primary = 1, freeze_primary = 1, kill_writer = 1, calm = 1 },
  },
  {
    name = "partition",
    start = function()
      -- An isolated primary goes on answering for this long.
      return servers.partitioned_set { election_timeout = 5, record = false }
    end,
    bank = true,
    pause = 1.5,
    faults = {
      isolate_primary = 2,
      strand_clients = 2,
      silence_primary = 1,
      silence_secondary = 1,
      silence_clients = 2,
      kill_writer = 1,
      calm = 2,
    },
  },
  {
    name = "sharded",
    start = servers.cluster,
    shard_key = "zone",
    proxy = true,
    bank = true,
    pause = 0.6,
    faults = { network = 4, move_chunk = 8, step_down = 1, kill_writer = 1, calm = 1 },
  },
  {
    name = "late",
    start = servers.replica_set,
    proxy = true,
    churn = true,
    pause = 0.5,
    faults = { held_across_election = 3, crossing_copies = 3, kill_writer = 1 },
  },
  {
    name = "late_sharded",
    start = servers.cluster,
    shard_key = "zone",
    proxy = true,
    churn = true,
    pause = 0.5,
    faults = { held_across_election = 3, crossing_copies = 3, kill_writer = 1 },
  },
  {
    name = "mongos",
    start = servers.cluster,
    shard_key = "zone",
    bank = true,
    pause = 1.5,
    faults = { failed_repeat = 8, kill_writer = 1, calm = 1 },
  },
  abandoned("abandoned", servers.replica_set),
  abandoned("abandoned_sharded", servers.cluster, "zone"),
  {
    name = "crash",
    start = servers.standalone,
    pause = 0.5,
    faults = { crash_after_read = 3, crash = 1 },
  },
  leases("leases", servers.replica_set, "step_down"),
  leases("leases_standalone", servers.standalone, "crash"),
  changes("changes", servers.replica_set, true, { break_stream = 5, blackout = 1, calm = 2 }),
  changes("changes_failover", function()
    return servers.replica_set(3)
  end, false, { step_down = 2, kill_primary = 1, freeze_primary = 1, calm = 2 }),
  changes(
    "changes_standalone",
    servers.standalone,
    true,
    { break_stream = 3, crash = 1, calm = 2 }
  ),
}
