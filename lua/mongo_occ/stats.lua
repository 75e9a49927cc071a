-- A client's counters, and their totals over the clients that share a pool.

---@class mongo_occ.Counts
---@field commits integer Guarded writes that landed.
---@field conflicts integer
---@field retries integer
---@field combined integer Calls whose change rode in another call's write.
---@field unknown integer

---`pairs` gives only the numbers: `failures` and `pool` come through `__index`.
---@class mongo_occ.Stats: mongo_occ.Counts
---Calls being sent. Where services share connections, each reports the total of this and of
---`queued`.
---@field in_flight integer
---@field queued integer
---The calls that failed, by kind. A batch counts once, as `partial`.
---@field failures table<mongo_occ.Kind, integer>
---@field pool? mongo_occ.Stats The same for all the clients that share this one's pool.

local stats = {}

local COUNTS = { "commits", "conflicts", "retries", "combined", "unknown" }
local KINDS = {
  "conflict",
  "not_found",
  "exists",
  "duplicate_key",
  "aborted",
  "exhausted",
  "invalid",
  "unavailable",
  "overloaded",
  "closed",
  "server",
  "unknown",
  "partial",
  "leased",
  "lease_lost",
  "unchanged",
  "history_lost",
}

local function zeros(names)
  local counts = {}
  for _, name in ipairs(names) do
    counts[name] = 0
  end
  return counts
end

local function slots_of(names, before)
  local slots = {}
  for i, name in ipairs(names) do
    slots[name] = before + i
  end
  return slots
end

-- Where a pool keeps each total.
local COUNT_SLOTS, KIND_SLOTS = slots_of(COUNTS, 0), slots_of(KINDS, #COUNTS)

---Counters that also add each change to the pool's totals, which other Lua states can read.
local function shared(own, slots, pool)
  return setmetatable({}, {
    __index = own,
    __newindex = function(_, name, count)
      pool:add(slots[name], count - own[name])
      own[name] = count
    end,
  })
end

---@param shared_pool? any The client's pool, if other clients may have it too.
---@return mongo_occ.Counts counts
---@return table<mongo_occ.Kind, integer> failures
function stats.counters(shared_pool)
  local counts, failures = zeros(COUNTS), zeros(KINDS)
  if shared_pool then
    return shared(counts, COUNT_SLOTS, shared_pool), shared(failures, KIND_SLOTS, shared_pool)
  end
  return counts, failures
end

local function copy(counts, slots, pool)
  local copied = {}
  for name, slot in pairs(slots) do
    copied[name] = pool and pool:add(slot, 0) or counts[name]
  end
  return copied
end

---With `pool`, it reads that pool's totals in place of the client's own counts.
local function snapshot(client, hidden, pool)
  local numbers = copy(client.counts, COUNT_SLOTS, pool)
  numbers.in_flight, numbers.queued = client.pool:load()
  hidden.failures = copy(client.failures, KIND_SLOTS, pool)
  return setmetatable(numbers, { __index = hidden })
end

---@param client mongo_occ.Client
---@return mongo_occ.Stats
function stats.read(client)
  local totals = snapshot(client, {}, client.host.shares_pools and client.pool)
  return snapshot(client, { pool = totals })
end

return stats
