-- The further writes of a `transact`: `occ.insert` and `occ.update`, which its function returns.
--
-- An update is sent with no version, as `update` sends it. If that misses, the documents are read
-- and the transaction is sent again; the function does not run again for that.

local change = require("mongo_occ.call.change")
local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local insert = require("mongo_occ.call.insert")
local leased = require("mongo_occ.store.leased")
local markers = require("mongo_occ.markers")
local new_task = require("mongo_occ.call.task").new
local options = require("mongo_occ.options")
local pin = require("mongo_occ.store.pin")
local read = require("mongo_occ.store.read")
local write = require("mongo_occ.store.write")

---One further write, in one attempt.
---@class mongo_occ.Further
---@field task mongo_occ.Task
---@field first? mongo_occ.State Of an insert: its document.
---@field change? mongo_occ.Change Of an update.
---@field stored? mongo_occ.State|false Its document, if that has been read.
---@field previewed? mongo_occ.Write Its write, where making that takes a read of its own.
---@field needs_version? boolean It is written at the version that was read.
---@field has_missed? boolean
---@field follows? boolean An earlier member of the transaction writes its document.

---What the members so far leave of one document. `state` is nil where only the server knows.
---@alias mongo_occ.Latest { state: mongo_occ.State|false|nil, entry: mongo_occ.Entry? }

local further = {}

local UPDATE_OPTIONS = { array_filters = options.update.array_filters }
local PIPELINE_FOLLOWS = "with timestamp versions, a pipeline cannot follow another write to its"
  .. " document in one transaction; use operators"

local function check_collection(coll, name)
  if type(coll) ~= "table" or not coll.rules then
    check.misuse("%s takes a collection first", name)
  end
end

---For a function of `transact` to return: stores a new document along with the rest.
---@param coll mongo_occ.Collection
---@param doc table It is copied now.
---@return table
function further.insert(coll, doc)
  check_collection(coll, "occ.insert")
  check.argument(doc, "table", "the document")
  local content, message = core.encode(doc, coll.layout)
  local given = rawget(doc, "_id")
  return markers.further({ coll = coll, given = given, content = content, message = message })
end

---For a function of `transact` to return: applies operators or a pipeline along with the rest.
---A `where` key is looked up among the documents as they were before the transaction. It can follow
---an earlier write to its document, and the call then returns that entry as it left it. With
---timestamp versions, a pipeline cannot.
---@param coll mongo_occ.Collection
---@param key any
---@param update table It is copied now.
---@param opts? { array_filters: table[]? }
---@return table
function further.update(coll, key, update, opts)
  check_collection(coll, "occ.update")
  local wanted, problem =
    change.new(coll, update, check.options(opts, UPDATE_OPTIONS).array_filters)
  return markers.further({ coll = coll, given = key, change = wanted, problem = problem })
end

local function item_of(call, wanted)
  local coll = wanted.coll
  if wanted.change then
    local task = new_task(call, coll, wanted.given)
    task.problem = wanted.problem or task.problem
    local own = setmetatable({ key = task.key }, { __index = wanted.change })
    if not task.problem then
      change.weigh(own, task.while_leased)
    end
    return { task = task, change = own }
  end
  local first, problem = insert.first_state(coll, wanted.content, wanted.message)
  local id = first and core.decode(core.id_key(first))._id
  local task = { coll = coll, key = first, given = id == nil and wanted.given or id }
  task.problem = problem
  return { task = task, first = first }
end

---Checks what a function has returned. An item whose task has a `problem` cannot be sent.
---@param call mongo_occ.Call
---@param list any[] Its items are replaced.
---@return mongo_occ.Further[]
function further.items(call, list)
  for place, marker in ipairs(list) do
    local wanted = markers.further_of(marker)
    if not wanted then
      check.misuse("item %d of what the function returned is no occ.insert or occ.update", place)
    elseif wanted.coll.client ~= call.client then
      check.misuse("further write %d belongs to another client", place)
    else
      list[place] = item_of(call, wanted)
    end
  end
  return list
end

---@param item mongo_occ.Further
---@return integer bytes
function further.size(item)
  return #(item.first or item.change and item.change.change or "")
end

---The `_id`s that the inserts store.
---@param items mongo_occ.Further[]
---@return any[]
function further.ids(items)
  local ids = core.array({})
  for _, item in ipairs(items) do
    if item.first then
      ids[#ids + 1] = item.task.given
    end
  end
  return ids
end

---An update with no version cannot give a document its first one, nor advance a date that is ahead.
---One that missed for the sake of a lease's log needs only to have seen that log.
local function needs_version(item, after_miss)
  local coll, fits_log = item.task.coll, change.fits_log(item.change, item.stored)
  return item.has_missed and not fits_log
    or fits_log == false
    or after_miss and coll.version_type == "date"
    or not coll.rules:version(item.stored)
    or held.version(coll, item.stored) == markers.UNVERSIONED
end

---Reads the documents of the updates that cannot do without or, after a miss, of them all.
---@param call mongo_occ.Call
---@param items mongo_occ.Further[]
---@param after_miss? boolean
---@return mongo_occ.Failure?, mongo_occ.Task? culprit
function further.read(call, items, after_miss)
  local readers, tasks = {}, {}
  for _, item in ipairs(items) do
    if item.change and (after_miss or item.change.previews or pin.is_needed(item.task)) then
      readers[#readers + 1], tasks[#tasks + 1] = item, item.task
    end
  end
  if not tasks[1] then
    return nil
  end
  local states, problem, culprit = read.many(call, tasks)
  for i, stored in ipairs(states or {}) do
    local item = readers[i]
    local has_ended, unsure = change.clear_way(call, item.change, stored)
    if has_ended and not unsure then
      return further.read(call, items, after_miss)
    end
    problem = unsure or item.change.needs_free and leased.refusal(item.task, stored) or nil
    item.stored, item.change.key = stored, stored and pin.key_of(item.task, stored) or nil
    item.needs_version = stored and needs_version(item, after_miss)
    if stored and item.change.previews and not problem then
      item.previewed, problem = change.write(call, item.change, stored)
    end
    if problem then
      return problem, item.task
    end
  end
  return problem, culprit
end

---@param item mongo_occ.Further
---@param earlier? mongo_occ.Latest
---@return mongo_occ.Write?, mongo_occ.Failure?, mongo_occ.State? after If that is known.
local function write_update(call, item, earlier)
  local wanted, coll = assert(item.change), item.task.coll
  local basis = item.needs_version and item.stored
  if earlier and earlier.state == false or not earlier and item.stored == false then
    return nil, conflict.with(coll, false)
  elseif wanted.previews then
    return item.previewed, earlier and failure.new("invalid", PIPELINE_FOLLOWS)
  elseif earlier then
    -- Only the server knows the timestamp that the earlier write gets.
    basis = coll.version_type ~= "timestamp" and earlier.state
  end
  wanted.key = wanted.key or item.task.key --[[@as string]]
  wanted.seen = earlier and earlier.state or item.stored or nil
  wanted.returning = earlier and earlier.entry and "after" or nil
  wanted.follows = earlier ~= nil
  if not basis then
    return write.new(coll.rules:update(wanted, "unread"))
  end
  local made, problem = change.write(call, wanted, basis)
  return made, problem, made and core.put_fields(basis, made.state)
end

---Text that is the same for all writes to one document.
---@param coll mongo_occ.Collection
---@param state any A state, or a key.
---@return string
function further.identity(coll, state)
  return coll.place .. core.identity(core.id_key(state))
end

---Makes an item's member of the transaction, to follow the earlier ones. It does not wait.
---@param call mongo_occ.Call
---@param item mongo_occ.Further
---@param latest table<string, mongo_occ.Latest> By `further.identity`.
---@return mongo_occ.Write?, mongo_occ.Failure?
function further.write(call, item, latest)
  local coll = item.task.coll
  local identity = further.identity(coll, item.stored or item.task.key)
  local earlier = latest[identity]
  if item.first then
    latest[identity] = { state = item.first }
    return write.new(coll.rules:write(false, item.first))
  end
  local made, problem, state = write_update(call, item, earlier)
  local entry = earlier and earlier.entry
  item.follows, latest[identity] = earlier ~= nil, { state = state, entry = entry }
  if entry then
    entry.last_update = made
  end
  return made, problem
end

---What an update's miss comes to. Nil asks for a read, and for the transaction to be sent again.
---@param item mongo_occ.Further
---@param missed mongo_occ.Failure
---@return mongo_occ.Failure?
function further.take_miss(item, missed)
  if not item.has_missed then
    item.has_missed = true
    return nil
  end
  -- No rival can write between two members, so the earlier one has moved it away from its key,
  -- or was for a document outside this one's scope.
  local is_elsewhere = item.task.where or item.stored == false
  return item.follows and is_elsewhere and conflict.with(item.task.coll, false) or missed
end

return further
