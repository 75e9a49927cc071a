-- What saves and refreshes share: their tables, and each table's open write.
--
-- A table has at most one write whose fate is open, which its record keeps. A call first sees that
-- write to its end, whether another save is waiting for it, was killed, or returned `unknown`. So
-- calls on one table queue, and none needs a lock that a killed caller could keep.

local check = require("mongo_occ.check")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local merge_patch = require("mongo_occ.merge_patch")
local origin = require("mongo_occ.store.origin")
local owner = require("mongo_occ.store.owner")
local scope = require("mongo_occ.store.scope")
local read = require("mongo_occ.store.read")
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
---@field outdated? mongo_occ.State Its state, if that shows a lease which has been found gone.
---@field may_be_foreign? boolean Its document may be another cluster's.

local saving = {}

-- The open writes that the program did not ask for, and so is not told of.
local automatic = setmetatable({}, { __mode = "k" })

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
local IN_DOUBT = "; if saving again cannot tell, look at the stored document, then call"
  .. ' refresh(doc, { assume = "landed" }) or refresh(doc, { assume = "lost" })'
local OWNED_COPY = "this is a copy of a leased table with unsaved edits, which the lease saves;"
  .. " refresh(doc, { discard = true }) drops them from the copy"
local UNENDED = "an earlier save of this table has not ended"
local DISOWNED = "; the lease has ended, and only the stored document can show whether it did"

---@param problem mongo_occ.Failure Which other calls may share.
---@param advice string
---@return mongo_occ.Failure
function saving.advise(problem, advice)
  problem = failure.copy(problem)
  problem.message = problem.message .. advice
  return problem
end

---Moves a table to its write's state if that landed, and forgets the write unless its fate is open.
---@param item mongo_occ.Saving
---@param made mongo_occ.Write
function saving.absorb(item, made)
  local record, whole = item.record, made.whole or made
  if record.write == made and not whole.job then
    record.write = nil
    if not whole.problem and not rawequal(made.state, record.state) then
      record.state, record.shared = made.state, nil
      item.doc[item.coll.field] = held.version(item.coll, made.state)
    end
    owner.of(record):after_write(item.coll, item.doc, not whole.problem)
  end
end

---While the document is as a write in doubt expects it, that write has not landed but still can.
---A new version with the same content shuts it out for good.
---@param call mongo_occ.Call
---@param coll mongo_occ.Collection
---@param stored mongo_occ.State
---@return mongo_occ.State?, mongo_occ.Failure?
function saving.shut_out(call, coll, stored)
  local after, job =
    coll.rules:edit(coll.layout, stored, held.decode(coll, stored), "overwrites", nil, true)
  local made, problem = write.new(after and job, after or job)
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if problem and problem.kind == "missed" then
    problem = failure.new("unknown", "the save in doubt may have landed just now")
  end
  return made and made.state or nil, problem
end

---An owner's write stays in doubt if it misses on a value that changed without the version, since
---that value could come back. Its document shows its fate once it has been shut out.
local function shut_out_stuck(call, doubted)
  local states = doubted[1] and core.now() < call.deadline and read.many(call, doubted, "all_seen")
  for i, stored in ipairs(states or {}) do
    local item = doubted[i]
    local coll, state = item.coll, item.record.state
    if
      stored
      and read.confirms(coll, state, stored)
      and owner.of(item.record):holds(stored)
      and not coll.rules:has_same_values(state, stored)
    then
      item.problem = select(2, saving.shut_out(call, coll, stored)) and item.problem
    end
  end
end

---Sees the tables' open writes to their end. Afterwards each table has none, or has a problem. A
---write that did not land is no failure of this call: the table still has those edits.
---@param call mongo_occ.Call
---@param items mongo_occ.Saving[]
function saving.settle(call, items)
  local open, writes, earlier, doubted = {}, {}, {}, {}
  for _, item in ipairs(items) do
    local made = not item.problem and item.record.write
    if made then
      open[#open + 1], earlier[#open + 1], writes[#open + 1] = item, made, made.whole or made
    end
  end
  if not open[1] then
    return
  end
  write.send_all(call, writes, function(i, problem)
    local item, job = open[i], writes[i].job
    saving.absorb(item, earlier[i])
    item.settled = item.settled or not (problem or automatic[earlier[i]])
    if job and job:limit() then
      item.problem = failure.new("unavailable", UNENDED)
    elseif job and item.record.write == earlier[i] then
      -- An owner's write shows in its document, so the caller's word is never needed.
      item.advised = not item.record.owner and saving.advise(assert(problem), IN_DOUBT) or nil
      item.problem = item.advised or problem
      doubted[#doubted + 1] = item.record.owner and item
    end
  end)
  shut_out_stuck(call, doubted)
  return saving.settle(call, items)
end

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
  local unpatched = not (how.is_automatic or how.is_last) and merge_patch.refusal(item.doc)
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
  elseif after and not rawequal(state, item.outdated) and leased.refusal(item, state) then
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
    automatic[made] = how.is_automatic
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
    return scope.narrow(coll, own.scope)
  end
  return own.client.closed and setmetatable({ client = call.client }, { __index = own }) or own
end

---For tables that were read while their documents were leased: that lease may have ended since.
local function refuse_leased(call, items)
  local states, unread = leased.read_many(call, items)
  for i, item in ipairs(items) do
    local rules, record, stored = item.coll.rules, item.record, states and states[i]
    item.problem, item.outdated = item.problem or unread or leased.refusal(item, stored), item.key
    -- The end of a dead holder's lease changes only its note, so the table is still current.
    local freed = stored and rules:with_note(item.key, "lease", rules:note(stored, "lease"))
    local is_idle = not (item.problem or record.write) and rawequal(record.state, item.key)
    if stored and is_idle and rules:is_current(freed, stored) then
      record.state, item.key = freed, freed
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
    foreign[#foreign + 1] = origin.is_foreign(item.coll.client, record) and item or nil
    host.breathe(call.client.host)
  end
  if foreign[1] then
    origin.check(call, foreign)
  end
  if suspect[1] then
    refuse_leased(call, suspect)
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
    problem = saving.advise(problem, problem ~= item.advised and advice or "")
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
