-- The tables of leases that ended without their last save. They are kept in "occ_leases".

local callbacks = require("mongo_occ.lease.callbacks")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local read = require("mongo_occ.store.read")
local records = require("mongo_occ.lease.records")
local report = require("mongo_occ.report")
local salvage = require("mongo_occ.lease.salvage")
local state = require("mongo_occ.lease.state")
local task = require("mongo_occ.call.task")
local values = require("mongo_occ.values")

---A table as it was when its lease stopped saving, until that is stored.
---@class mongo_occ.Unsaved
---@field id string Its record's `_id`.
---@field fields table The rest of that record.
---@field size integer
---@field untold? mongo_occ.Failure Why, until `on_error` has heard it.

---What `coll:unsaved` says about a table.
---@class mongo_occ.UnsavedInfo
---@field at mongo_occ.Date When it was kept.
---@field holder string
---@field reason string
---The paths that could not be kept as they were. It lists up to 100. Text that is not UTF-8 becomes
---binary, a hole null, and an undeclared integer key text. Anything else, and what is past 15 MiB,
---becomes text such as "(not stored: a function)" or is left out.
---@field replaced string[]
---The document as the lease had last seen it stored. It is absent if it and the table exceed 15
---MiB.
---@field stored? table

local unsaved = {}

local KEPT_FOR = 30 * 86400
-- In bytes: what one command carries. A larger table goes alone, and without the stored document.
local COMMAND, LONGEST_REASON = 15 * 1024 * 1024, 1000
-- In bytes: the small fields of such a document, which show what scopes it is in.
local OUTLINE = 256 * 1024

-- Waiting does not cure these. "aborted" is an error from `validate`, a rule or a metamethod.
local LASTING =
  { conflict = true, invalid = true, aborted = true, duplicate_key = true, server = true }
-- But these codes of "server" refuse every write for a time, as an outage does: writes are blocked,
-- or the disk is full.
local OUTAGES = { [371] = true, [14031] = true }

---@param problem? mongo_occ.Failure
---@return boolean
function unsaved.is_lasting(problem)
  return problem ~= nil and LASTING[problem.kind] == true and not OUTAGES[problem.code]
end

---Tells `on_error` why a lease has ended unsaved, unless that has been done.
---@param lease mongo_occ.Lease
---@param notices? "always"
function unsaved.report(lease, notices)
  local copy = lease.unsaved
  if copy and copy.untold then
    local problem = failure.copy(copy.untold)
    problem.message = "the lease ends, and coll:unsaved will have its table: " .. problem.message
    copy.untold = nil
    callbacks.report(lease, problem, notices)
  end
end

local function prefix_of(key)
  return "unsaved "
    .. core.identity(core.id_key(key)):gsub(".", function(byte)
      return ("%02x"):format(byte:byte())
    end)
    .. " "
end

local function as_text(text)
  text = text:sub(1, LONGEST_REASON)
  return core.encode({ text = text }) and text or report.describe(text)
end

---@return mongo_occ.Unsaved
local function copy_of(lease, problem)
  local coll, base = lease.record.coll, lease.record.state
  local bytes, replaced = salvage.encode(lease.doc, coll.layout)
  local stored = #bytes + #base < COMMAND and core.encode(core.decode(base), nil, base)
  local outline = not stored and salvage.encode(core.decode(base), nil, OUTLINE)
  return {
    id = prefix_of(base) .. lease.fence.id,
    size = #bytes + #(stored or outline) + 200 * #replaced + 2 * LONGEST_REASON,
    untold = problem,
    fields = {
      collection = coll.name,
      holder = lease.fence.name,
      reason = as_text(problem.message),
      replaced = replaced,
      table = values.binary(bytes),
      stored = stored and values.binary(stored) or nil,
      outline = outline and values.binary(outline) or nil,
    },
  }
end

---Ends a lease as "unsaveable". From this moment no save stores its table. It does not wait: the
---keeper keeps the table as it is now, frees the document and calls the callbacks.
---@param lease mongo_occ.Lease
---@param problem mongo_occ.Failure Why it cannot be saved.
function unsaved.end_lease(lease, problem)
  if state.saves(lease) then
    lease.fence:lose("has ended unsaved, and coll:unsaved(key) has its table")
    lease.unsaved = copy_of(lease, problem)
    state.change(lease, lease.state == "last_save" and "orphaned" or "unsaveable", "unsaveable")
  end
end

local function send(batch, deadline)
  local coll, copies = batch[1].coll, {}
  local call = context.begin(coll.client, coll.defaults, nil, {})
  call.deadline = math.min(call.deadline, deadline or math.huge)
  for i, lease in ipairs(batch) do
    copies[i] = lease.unsaved
  end
  local _, problem = records.keep(call, coll.db, copies, KEPT_FOR)
  for _, lease in ipairs(batch) do
    if not problem then
      lease.unsaved = nil
    elseif lease.unsaved and unsaved.is_lasting(problem) and core.now() > lease.give_up then
      lease.unsaved = nil -- Its document must not stay leased for ever.
      local message = "its table could not be kept either: " .. problem.message
      callbacks.report(lease, failure.new(problem.kind, message), "always")
    end
  end
end

---Makes one attempt to store the copies that these leases have.
---@param leases mongo_occ.Lease[] Of one client.
---@param deadline? number
function unsaved.keep(leases, deadline)
  for _, lease in ipairs(leases) do
    unsaved.report(lease)
  end
  local batch, rest, size = {}, {}, 0
  for _, lease in ipairs(leases) do
    local copy, first = lease.unsaved, batch[1]
    if copy and first and (lease.coll.db ~= first.coll.db or size + copy.size > COMMAND) then
      rest[#rest + 1] = lease
    elseif copy then
      batch[#batch + 1], size = lease, size + copy.size
    end
  end
  if batch[1] and core.now() < (deadline or math.huge) then
    send(batch, deadline)
    return unsaved.keep(rest, deadline)
  end
end

local function decode(coll, binary)
  -- A key that `int_keys` does not allow may be why the table could not be saved.
  return core.decode(binary.bytes, coll.layout, "outside")
    or core.decode(binary.bytes, nil, "outside")
end

---@param call mongo_occ.Call
---@param given any
---@return table[]? tables Newest first.
---@return mongo_occ.UnsavedInfo[]|mongo_occ.Failure
function unsaved.find(call, given)
  local coll, target = call.coll, task.new(call, call.coll, given)
  local key, problem = target.key, target.problem ---@type any, mongo_occ.Failure?
  if target.where and not problem then
    key, problem = read.one(call, target)
  end
  local found = {} ---@type table[]?
  if key and not problem then
    found, problem = records.kept(call, coll.db, coll.name, prefix_of(key))
  end
  local tables, infos = core.array({}), core.array({})
  for _, record in ipairs(found or {}) do
    -- The table's own scope fields may have been edited.
    local doc = coll.rules:in_scope((record.stored or record.outline).bytes)
      and decode(coll, record.table)
    if doc then
      tables[#tables + 1] = doc
      infos[#tables] = {
        at = record.at,
        holder = record.holder,
        reason = record.reason,
        replaced = record.replaced,
        stored = record.stored and decode(coll, record.stored),
      }
    end
  end
  return not problem and tables or nil, problem or infos
end

return unsaved
