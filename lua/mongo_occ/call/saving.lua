-- What saves and refreshes share: their tables, the write for each, and how they end.

local check = require("mongo_occ.check")
local cluster = require("mongo_occ.store.cluster")
local context = require("mongo_occ.call.context")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local open_write = require("mongo_occ.call.open_write")
local owner = require("mongo_occ.store.owner")
local scope = require("mongo_occ.store.scope")
local settings = require("mongo_occ.settings")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

---One table of a call. Its `key` is the state that the call last started from.
---@class mongo_occ.Saving: mongo_occ.Task
---@field doc table
---@field record mongo_occ.Record
---@field stored? mongo_occ.State|false What the call last read.
---@field paths? string[] What other writers had changed, if the call has merged.
---@field settled? boolean An earlier save that the program made was seen to land.
---@field has_missed? boolean Another write came first, so the call merges it.
---@field unedited? boolean The call has nothing to write for it.
---@field advised? mongo_occ.Failure A problem that names its own way on.
---@field raised? boolean Its problem's `reason` is an error from the user's code.
---@field may_be_foreign? boolean Its document may be another cluster's.

local saving = {}

local AGAIN = "; the table keeps its edits, so try the call again"
local CORRECT = "; save again once that is corrected, or call refresh(doc, { discard = true })"
local ADVICE_BY_KIND = {
  conflict = "; call refresh(doc) and save again, or save with the option merge",
  exhausted = AGAIN,
  unavailable = AGAIN,
  overloaded = AGAIN,
  duplicate_key = CORRECT,
  server = CORRECT,
  closed = "; save the table through a client that is open",
  not_found = "; to store the table again, insert a copy without its version",
  unknown = "; save the table again to find out",
}
local OWNED_COPY = "this is a copy of a leased table with unsaved edits, which the lease saves;"
  .. " refresh(doc, { discard = true }) drops them from the copy"
local DISOWNED = "; the lease has ended, and only the stored document can show whether it did"

---Calls `fn(...)`, which runs the user's code and returns `value, problem`. An error becomes the
---problem, since raising it here would hide what became of the call's other tables.
---@param item mongo_occ.Saving
---@param fn function
---@return any, mongo_occ.Failure?
function saving.protect(item, fn, ...)
  local ok, value, problem = pcall(fn, ...)
  if ok then
    return value, problem
  end
  item.raised = true
  return nil, failure.raised("a metamethod, validate or a merge rule", value)
end

local function vet(item, after)
  local problem = validate.state(item.coll, after)
  if not problem and (item.record.write or not rawequal(item.record.state, item.key)) then
    return failure.invalid("the table was saved while validate ran; validate must not wait")
  end
  return nil, problem
end

---The write for a table's edits, or `false` if it has none.
---@param item mongo_occ.Saving
---@param how mongo_occ.SaveHow
---@param content? table To store instead of the table, which then keeps its edits.
---@return mongo_occ.Write|false|nil, mongo_occ.Failure?
function saving.prepare(item, how, content)
  local coll, record, state = item.coll, item.record, item.record.state
  content = content or item.doc
  local unpatched = not (how.is_automatic or how.is_last) and held.take_failed_edit(item.doc)
  if unpatched then
    return nil, unpatched
  end
  local own = owner.of(record)
  local after, job = coll.rules:edit(coll.layout, state, content, "edits", nil, not record.owner)
  item.key, item.unedited = state, after == false
  local refusal = own:refusal(state)
  if refusal then
    -- A second last save, or a save that the last overtook, fails only if edits are left unsaved.
    if not ((how.is_last or item.has_missed) and item.unedited) or own:holds(state) then
      return nil, refusal
    end
    item.settled = true
    return false
  elseif after and record.shared == "owner" then
    return nil, failure.new("leased", OWNED_COPY)
  elseif after and leased.refusal(item, state) then
    return nil, leased.refusal(item, state)
  elseif after and coll.validate then
    local _, problem = saving.protect(item, vet, item, after)
    if problem then
      return nil, problem
    end
  elseif after == false and (how.is_last or own:needs_write(state)) then
    after, job = coll.rules:edit(coll.layout, state, content, "overwrites")
  end
  if after == nil then
    return failure.invalid(job)
  elseif not after then
    return false
  elseif record.owner then
    job, after = own:write(coll, state, after, how.is_last)
  end
  local made, problem = write.new(job, after)
  if made then
    open_write.automatic[made] = how.is_automatic
  end
  return made, problem
end

---A table keeps its scope. One whose client has been closed is saved by the same rules through the
---call's.
local function collection_for(call, record)
  local own = record.coll
  if call.coll or not own.client then
    local coll = call.coll
      or settings.opened(call.client, own)
      or check.misuse("open %s on this client, with the options that its table had", own.name)
    return scope.narrow(coll --[[@as mongo_occ.Collection]], own.scope)
  end
  return own.client.closed and setmetatable({ client = call.client }, { __index = own }) or own
end

---For tables that were read while their documents were leased. Where that lease has ended since,
---the table forgets it, so that its write requires a free document as any other does.
local function forget_ended_leases(call, items)
  local states, unread = leased.read_many(call, items)
  for i, item in ipairs(items) do
    local rules, record, stored = item.coll.rules, item.record, states and states[i]
    item.problem = item.problem or unread or leased.refusal(item, stored)
    if not (item.problem or record.write) and rawequal(record.state, item.key) then
      item.key = leased.with_lease_of(rules, item.key, stored)
      record.state = item.key
    end
  end
end

---@param call mongo_occ.Call
---@param docs table[]
---@param use? "save"|"refresh"
---@return mongo_occ.Saving[]
function saving.items(call, docs, use)
  host.suspends(call.client.host) -- Where a call cannot wait, it raises before a table is touched.
  local items, seen, foreign, suspect = {}, {}, {}, {}
  for i, doc in ipairs(docs) do
    local record = held.record(doc, call.coll, use)
    if seen[doc] then
      check.misuse("documents %d and %d are the same table", seen[doc], i)
    end
    local item = {
      coll = collection_for(call, record),
      key = record.state,
      given = doc._id,
      doc = doc,
      record = record,
    }
    item.while_leased = use == "refresh"
      or record.owner ~= nil
      or context.while_leased(call, item.coll)
    seen[doc], items[i] = i, item
    local is_settled = not record.write and record.shared ~= "owner"
    suspect[#suspect + 1] = is_settled and leased.refusal(item, record.state) and item or nil
    foreign[#foreign + 1] = cluster.is_foreign(item.coll.client, record) and item or nil
    host.breathe(call.client.host)
  end
  if foreign[1] then
    cluster.check(call, foreign)
  end
  if suspect[1] then
    forget_ended_leases(call, suspect)
  end
  return items
end

---Ends a call for one table: tells its owner, and words its problem for the caller. That names the
---way on, and does not read as if an earlier save that has landed had failed.
---@param item mongo_occ.Saving
---@param raises? boolean An error from the user's code is raised again.
---@return mongo_occ.Saving item
function saving.finish(item, raises)
  local problem, own, open = item.problem, owner.of(item.record), item.record.write
  if problem and problem.current then
    problem = own:refusal(held.record(problem.current).state) or problem
  elseif
    problem and (problem.kind == "not_found" or open and open.job and open.job:is_traceless())
  then
    own:refusal(false)
  end
  if item.paths and item.paths[1] then
    own:after_merge(item.paths)
  end
  if problem and item.raised and raises then
    error(problem.reason, 0)
  elseif problem then
    local is_disowned = problem.kind == "unknown" and own:refusal(item.record.state)
    local advice = is_disowned and DISOWNED or ADVICE_BY_KIND[problem.kind]
    problem = failure.advise(problem, problem ~= item.advised and advice or "")
    if item.settled then
      local has_failed = problem.kind ~= "unknown" and not item.unedited
      local rest = has_failed and ", but not the newer edits: " or "; after it: "
      problem.message = "the earlier save has landed" .. rest .. problem.message
    end
    item.problem, problem.settled = problem, item.settled or nil
  end
  return item
end

return saving
