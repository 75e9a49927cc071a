-- A lease as an entry of `transact`.
--
-- The function gets a copy of the table. Its edits go into the table in the same instant in which
-- the transaction becomes the table's open write. Every save first sees that write to its end, and
-- whoever sees it fail takes the edits out (`lease/owner.lua`). So no save can store half of a
-- trade, and nothing depends on the caller, who may be killed.

local Plain = require("mongo_occ.call.entry").Plain
local check = require("mongo_occ.check")
local cluster = require("mongo_occ.store.cluster")
local confirm = require("mongo_occ.store.confirm")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local exit = require("mongo_occ.lease.exit")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local open_write = require("mongo_occ.call.open_write")
local host = require("mongo_occ.host")
local refresh = require("mongo_occ.call.refresh")
local report = require("mongo_occ.report")
local saves = require("mongo_occ.lease.saves")
local step = require("mongo_occ.store.step")
local unsaved = require("mongo_occ.lease.unsaved")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

---The table's content just before a trade's edits went into it, and just after.
---@class mongo_occ.TradeEdits
---@field before string
---@field after mongo_occ.State

---@class mongo_occ.Trade: mongo_occ.Entry
---@field owner mongo_occ.LeaseOwner
---@field item mongo_occ.Saving The table, as the save path knows it.
---@field compared? mongo_occ.State|false The last read that the table was brought up to.
---@field base? mongo_occ.State What its write was made from.
---@field edits? mongo_occ.TradeEdits
local Trade = setmetatable({}, Plain)
Trade.__index = Trade

local trade = {}

local NO_RULES = {}
-- In seconds: how long trades stand back for a save, which may have been killed, and between looks.
local TURN, LOOK = 0.5, 0.005
local UNSETTLED = "an earlier write of the lease has not ended, so nothing was sent"
local USED_UP = "a trade failed, and play has since used what it gave, at %s;"
  .. " hold back a player's other requests until transact returns"

---@param call mongo_occ.Call
---@param owner mongo_occ.LeaseOwner
---@param doc table
---@return mongo_occ.Trade
function trade.new(call, owner, doc)
  local record = held.record(doc)
  local coll, key = record.coll, core.id_key(record.state)
  -- A module that is reloaded connects again, while its leases stay with their client.
  local task = {
    coll = setmetatable({ client = call.client }, { __index = coll }),
    key = key,
    given = core.decode(key)._id,
    while_leased = true, -- It computes from the table, not from the stored copy.
  }
  local item = { coll = coll, key = record.state, doc = doc, record = record }
  return setmetatable({ task = task, owner = owner, item = item }, Trade)
end

---When a trade has ended: until when a save that is under way goes before the next. A trade that
---fails stores nothing, so a queue of them would leave play unsaved.
---@param lease? mongo_occ.Lease
---@return number?
function trade.turn_of_save(lease)
  return lease and math.min(lease.saving_until, core.now() + TURN)
end

local function is_turn_of_save(call, owner)
  local limit = owner.lease and math.min(owner.saves_first or 0, owner.lease.saving_until)
  return core.now() < math.min(limit or 0, call.deadline)
end

local function settle(call, self)
  local item = self.item
  open_write.settle(call, { item })
  local problem = item.problem
  item.problem = nil
  return problem and failure.new("unavailable", UNSETTLED)
end

local function take_in_changes(call, self)
  local coll, lease = self.item.record.coll, self.owner.lease
  local own = context.begin(coll.client, coll.defaults, nil, {}, coll)
  own.deadline = call.deadline
  local _, problem = refresh.run(own, self.item.doc)
  if lease then
    saves.end_if_over(lease)
  end
  return problem
end

---The copy must hold no edits of a trade that may yet fail. And it should hold what others have
---stored, or else this one is sure to fail.
function Trade:catch_up(call)
  local record, stored = self.item.record, self.stored
  if cluster.is_foreign(call.client, record) then
    local target = { coll = self.task.coll, key = self.task.key, record = record }
    cluster.check(call, { target })
    return true, target.problem
  elseif record.write then
    return true, settle(call, self)
  elseif is_turn_of_save(call, self.owner) then
    host.sleep(call.client.host, LOOK)
    return true
  elseif rawequal(self.compared, stored) or self.owner:refusal(record.state) then
    return false
  end
  self.compared = stored
  if not confirm.is_unchanged(record.coll, record.state, stored) then
    return true, take_in_changes(call, self)
  elseif self.task.once then
    record.state = stored --[[@as mongo_occ.State]] -- Old keys may have moved to the archive.
  end
  return false
end

function Trade:open()
  self.owner:before_save(false)
  local coll, record = self.task.coll, self.item.record
  local played, message = coll.rules:edit(coll.layout, record.state, self.item.doc, "creates")
  local problem = self.owner:refusal(record.state) or message and failure.new("invalid", message)
  self.proposal = problem and { state = false, failure = problem }
    or step.open(self.task, played or record.state)
  self.opened, self.keeps_key = self.proposal.state, false
end

function Trade:close(is_deleted)
  if is_deleted then
    check.misuse("a leased document cannot be deleted in a trade; release it first")
  end
  return Plain.close(self)
end

---The table is the truth, and the function had all of it at one moment.
function Trade.is_still()
  return true
end

---Whether the stored document has gained `once` keys since this call looked for its own.
local function has_new_keys(self)
  local state = self.item.record.state
  return self.task.once and core.once_keys(state) ~= core.once_keys(self.stored or state)
end

---The function's edits and the play since it began, which must be at different paths.
---@return mongo_occ.TradeEdits?, mongo_occ.Failure?
local function combine(self)
  local coll = self.task.coll
  local before, message = core.encode(self.item.doc, coll.layout, self.base)
  if not before then
    return failure.invalid(message)
  end
  local after, paths =
    core.merge(self.opened, self.proposal.state, before, coll.layout, coll.field, NO_RULES)
  if not after then
    return nil, paths and failure.missed() or failure.new("invalid", "the table is past 16 MiB")
  end
  return { before = before, after = after }
end

function Trade:write()
  local coll, record = self.task.coll, self.item.record
  local problem = self.owner:refusal(record.state)
  if problem or record.write or has_new_keys(self) then
    return problem or failure.missed()
  end
  self.base, self.last_update = record.state, nil
  self.edits, problem = combine(self)
  if problem then
    return problem
  end
  local key = self.keeps_key and self.task.once_entry or nil
  local after, message =
    coll.rules:edit(coll.layout, self.base, self.edits.after, "overwrites", key)
  problem = not after and failure.new("invalid", message) or validate.state(coll, after)
  if not problem then
    self.made, problem = write.new(self.owner:write(coll, self.base, after))
  end
  return problem
end

function Trade:begin()
  local doc, record, layout = self.item.doc, self.item.record, self.task.coll.layout
  local edits = assert(self.edits)
  -- A `validate` has run since the write was made, and may have let other coroutines in.
  if
    record.write
    or not rawequal(record.state, self.base)
    or core.encode(doc, layout, self.base) ~= edits.before
  then
    return failure.missed()
  end
  local done, message = core.patch(doc, edits.before, edits.after, layout)
  if not done then
    return failure.new("invalid", message)
  end
  record.write, self.owner.trade = self.made, edits
  exit.rearm() -- The last save of a closing Lua state needs the transaction's job.
end

function Trade:finish()
  open_write.absorb(self.item, self.made)
end

---An update of its own document comes as others' do. If this read fails, a later one brings it.
function Trade:deliver(call)
  if self.last_update then
    take_in_changes(call, self)
  end
  return self.item.doc
end

function Trade:deliver_replay()
  return self.item.doc
end

---@return string? why Not.
local function undo(coll, doc, edits)
  local now, message = core.encode(doc, coll.layout, edits.after)
  if not now then
    return message
  end
  local undone, paths =
    core.merge(edits.after, now, edits.before, coll.layout, coll.field, NO_RULES, "undo")
  if not undone then
    return USED_UP:format(report.describe(paths and paths[1] or ""))
  end
  return select(2, core.patch(doc, now, undone, coll.layout))
end

---Takes the edits of a trade that has failed out of the table, and keeps the play since then. If
---that cannot be done, the table must never be saved. It does not wait.
---@param owner mongo_occ.LeaseOwner
---@param coll mongo_occ.Collection
---@param doc table
---@param edits mongo_occ.TradeEdits
function trade.take_back(owner, coll, doc, edits)
  local _, why = pcall(undo, coll, doc, edits) -- The table's metamethods may raise.
  if why and owner.lease then
    unsaved.end_lease(owner.lease, failure.new("conflict", tostring(why)))
  end
  if why then
    owner.fence:lose("holds half of a trade that failed")
  end
end

return trade
