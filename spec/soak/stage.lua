-- A scenario's servers, and the record of what was done to them.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"
local proxy = require "spec.support.proxy"

local Stage = {}
Stage.__index = Stage

local unpack = table.unpack or unpack

local PAGE = 200
-- A killed writer's transaction holds its documents until the server gives up on it.
local TRANSACTION_SECONDS = 2

function Stage:command(...)
  return assert(self.client:command(occ.ordered(...), { timeout = 60 }))
end

-- A node forgets this when it restarts.
function Stage.configure(node)
  assert(node:admin("setParameter", 1, "transactionLifetimeLimitSeconds", TRANSACTION_SECONDS))
end

-- Returns how often the fail point had fired before.
function Stage.fail_point(node, name, mode, data)
  return assert(node:admin("configureFailPoint", name, "mode", mode, "data", data or {})).count
end

-- Two keys that no writer has used, and that lie on two shards.
function Stage:new_keys()
  self.new_key_time = self.new_key_time - 1
  return { layout.key(self.new_key_time, 1), layout.key(self.new_key_time, layout.MIDDLE_ZONE) }
end

function Stage:create_collections(scenario)
  for name, traits in pairs(layout.COLLECTIONS) do
    if scenario.shard_key then
      local namespace = layout.DATABASE .. "." .. name
      self.server:shard(namespace, { zone = 1 }, { zone = layout.MIDDLE_ZONE })
    else
      self:command("create", name)
    end
    if traits.where then
      local index = { key = occ.ordered("zone", 1, "name", 1), name = "key", unique = true }
      self:command("createIndexes", name, "indexes", { index })
    end
  end
  self:command("create", layout.SLIPS) -- Any sooner, a cluster would choose the primary shard.
end

function Stage.open(scenario, seed)
  local server = scenario.start()
  local self = setmetatable({ server = server, counts = {}, outages = {}, delays = {} }, Stage)
  self.strikes, self.locks, self.new_key_time = {}, {}, clock.now()
  self.client = db.connect(server:uri(layout.DATABASE))
  for _, node in ipairs(scenario.bank and not scenario.long_locks and server.nodes or {}) do
    if node ~= server.mongos then
      Stage.configure(node)
    end
  end
  self:create_collections(scenario)
  self.proxy = scenario.proxy and proxy.start(server, { seed = seed, record = false }) or nil
  return self
end

function Stage:uri(more)
  local options = { appName = layout.APP_NAME }
  for name, value in pairs(more or {}) do
    options[name] = value
  end
  return (self.proxy or self.server):uri(layout.DATABASE, options)
end

function Stage:count(fault, times)
  self.counts[fault] = (self.counts[fault] or 0) + (times or 1)
end

-- The faults that have struck, by name. The proxy counts its own.
function Stage:faults()
  local counts = self.proxy and self.proxy:faults() or {}
  counts.total = nil
  for fault, times in pairs(self.counts) do
    counts[fault] = times
  end
  return counts
end

-- What each server has logged since its last start.
function Stage:logs()
  local logs = {}
  for i, node in ipairs(self.server.nodes or { self.server }) do
    logs[i] = node:log()
  end
  return logs
end

-- A replica set is asked through its primary alone, so that a driver which is slow to find the new
-- primary does not pass for an outage. During a partition, `stage.majority` lists the nodes to ask.
local function takes_writes(stage)
  local concern = { w = "majority", wtimeout = 200 }
  local probe = { "insert", "probe", "documents", { {} }, "writeConcern", concern }
  local reply, message
  if stage.server.primary then
    reply, message = stage.server:primary(stage.majority):admin(unpack(probe))
  else
    reply, message = stage.client:command(occ.ordered(unpack(probe)), { timeout = 1 })
    -- The probe goes to one shard. This goes to all, and waits while mongos has lost one.
    if reply and stage.server.shards and not stage.server:admin("listDatabases", 1) then
      return false, "mongos cannot reach every shard"
    end
  end
  return reply and reply.n == 1 and not reply.writeConcernError, message
end

-- Runs `action`. The outage lasts until a majority write succeeds again.
function Stage:outage(action)
  local from = clock.now()
  action()
  clock.wait_until("the server to take writes", function()
    return takes_writes(self)
  end)
  table.insert(self.outages, { from = from, to = clock.now() })
end

-- Notes that a request may be held back for `seconds` more, from now on or else from `since`.
function Stage:delay(seconds, since)
  table.insert(self.delays, { from = since or clock.now(), to = clock.now() + seconds })
end

local function is_idle(stage)
  local writes = {
    { op = { ["$in"] = { "insert", "update", "remove" } } },
    { ["command.findAndModify"] = { ["$exists"] = true } },
    { ["command.bulkWrite"] = { ["$exists"] = true } },
  }
  local reply = stage.server:admin("currentOp", 1, "appName", layout.APP_NAME, "$or", writes)
  return reply and not reply.inprog[1]
end

-- Delivers whatever was held back, and waits until the server has dealt with it.
function Stage:settle()
  if self.proxy then
    self.proxy:heal()
    self.proxy:release()
  end
  self:outage(function()
    clock.wait_until("the last writes to end", function()
      return is_idle(self)
    end)
  end)
end

-- A collection's documents by name, through plain commands: none of the code that is on trial.
function Stage:documents(collection)
  local docs, last = {}, ""
  repeat
    local find = { "find", collection, "filter", { _id = { ["$gt"] = last } }, "sort", { _id = 1 } }
    for _, word in ipairs { "limit", PAGE, "batchSize", PAGE + 1, "projection", { _occ = 0 } } do
      find[#find + 1] = word
    end
    local page = self:command(unpack(find)).cursor.firstBatch
    for _, doc in ipairs(page) do
      assert(not docs[doc.name], "two documents have the key " .. doc.name)
      docs[doc.name], last = doc, doc._id
    end
  until not page[1]
  return docs
end

-- Sooner, a standalone repeats its timestamps: a limit of MongoDB, as docs/moving.md says.
function Stage.restart_in_next_second(server)
  clock.sleep(1 - clock.now() % 1)
  server:restart()
end

return Stage
