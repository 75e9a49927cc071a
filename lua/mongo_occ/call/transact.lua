-- The retry helper for several documents that change together.

local budget = require("mongo_occ.store.budget")
local check = require("mongo_occ.check")
local confirm = require("mongo_occ.store.confirm")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local hiding = require("mongo_occ.once.hiding")
local once = require("mongo_occ.store.once")
local read = require("mongo_occ.store.read")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local new_task = require("mongo_occ.call.task").new
local write = require("mongo_occ.store.write")

local transact = {}

local unpack = table.unpack or unpack

-- The documents are passed as arguments, and Lua's stack has a limit.
local MOST_ENTRIES = 5000

local ENTRY_OPTIONS = { create = "table", if_match = "string" }

---Inside a function of `transact`: deletes one of its documents, if the transaction commits.
---@param doc table
function transact.delete(doc)
  held.record(doc, nil, "delete").is_deleted = true
end

---Returns the problem, which is about that entry.
local function blame(call, place, problem)
  call.culprit = call.tasks[place]
  return problem
end

---The documents were read one by one, so a decline or a failure may rest on a mix that was never
---stored. If none has changed since, they were all stored at one moment. That holds across shards
---only if each has caught up with the latest that any of them showed.
local function read_again(call, states)
  local stored, problem = read.many(call, call.tasks, "all_seen")
  for i, now in ipairs(stored or {}) do
    if now ~= states[i] then
      return blame(call, i, failure.missed())
    end
  end
  return problem
end

local function interpret(proposals, ...)
  local verdict, declined = ..., step.decline(...)
  local known = declined or verdict == nil or verdict == true
  for _, proposal in ipairs(proposals) do
    known = known or rawequal(verdict, proposal.doc)
    local record = assert(held.find(proposal.doc, "entry"))
    record.kind, proposal.deleted = "argument", record.is_deleted or false
  end
  if not known then
    check.misuse("the function returned a %s; return nothing to save its documents", type(verdict))
  end
  return declined
end

---Takes in the edits. The `once` key goes to each changed document or, if a repeat could find none
---of those, to the first that is unchanged.
local function close_all(call, proposals)
  local recorded, keeper, bytes, hidden = not call.opts.once, nil, 0, nil
  for place, item in ipairs(call.tasks) do
    local opened = proposals[place]
    local state = opened.state
    if opened.deleted then
      opened.state, opened.changed = opened.created and state or false, true
    else
      proposals[place] = step.close(item, opened)
      if item.once and opened.changed then
        hidden = hiding.refuse_edit(item, state, opened.state)
        opened.state, recorded = state, recorded or not hidden
        proposals[place] = step.close(item, opened, item.once_entry)
      else
        keeper = keeper or item.once and place
      end
    end
    bytes = bytes + #(proposals[place].state or "")
    local too_much = budget.check(bytes)
    if too_much then
      return too_much
    end
  end
  if not (recorded or keeper) then
    return hidden or failure.new("invalid", "once needs a document that is not deleted")
  elseif keeper and not (recorded or proposals[keeper].failure) then
    local item = call.tasks[keeper]
    proposals[keeper] = step.close(item, proposals[keeper], item.once_entry)
  end
end

local function commit_all(call, states, proposals)
  local writes = {}
  for place, proposal in ipairs(proposals) do
    local coll, problem = call.tasks[place].coll, proposal.failure
    if proposal.changed then
      writes[place], problem = step.write(coll, states[place], proposal)
    elseif not problem then
      writes[place], problem = write.new(coll.rules:touch(states[place]))
    end
    if problem then
      return blame(call, place, problem)
    end
  end
  for place, proposal in ipairs(proposals) do
    -- Only an insert guards the absence of a document, so one that was to be created is, briefly.
    if proposal.deleted and proposal.created then
      local key = core.id_key(proposal.state)
      writes[#writes + 1] = write.new(call.tasks[place].coll.rules:update({ key = key }, "delete"))
      proposal.created, proposal.changed = false, false
    end
  end
  local whole = write.join(writes)
  local problem = write.send(call, whole)
  for place, proposal in ipairs(proposals) do
    proposal.state = not proposal.deleted and writes[place].state
  end
  if problem and states[whole.culprit] == false then
    problem = conflict.of_creator(call, call.tasks[whole.culprit], problem)
  end
  return blame(call, whole.culprit, problem)
end

---@param call any
---@param confirming? mongo_occ.Freshness For the read that follows one which has shown a replay.
---@return mongo_occ.Failure?
local function propose_and_commit(call, confirming)
  local states, problem, culprit = read.many(call, call.tasks, confirming)
  call.culprit = culprit
  if states and call.opts.once then
    states, problem = recall.many(call, call.tasks, states, true)
  end
  if not states then
    return problem
  elseif call.opts.once then
    once.tie(call.tasks, states)
  end
  local proposals, docs, opened, failed = {}, {}, {}, nil
  call.proposals, call.replayed = proposals, false
  for i, item in ipairs(call.tasks) do
    proposals[i] = step.open(item, states[i])
    docs[i], opened[i] = proposals[i].doc, proposals[i].state
    if proposals[i].failure and proposals[i].failure.reused then
      return blame(call, i, proposals[i].failure)
    end
    failed = failed or proposals[i].failure and i
    call.replayed = call.replayed or proposals[i].replayed or false
  end
  if call.replayed then
    -- Some documents may have been read before the first run committed. Any later read shows it.
    local freshness = confirm.is_needed(call) and "linearizable" or "all_seen"
    return not confirming and propose_and_commit(call, freshness) or nil
  elseif failed then
    -- The first run of a `once` key may itself have deleted a document, or outdated its entity tag.
    return call.opts.once and read_again(call, states)
      or blame(call, failed, proposals[failed].failure)
  elseif call.opts.once and call.tasks[1].once.lacks_document then
    once.tie(call.tasks, opened) -- The new documents now have their `_id`s.
  end
  write.check_members(call, call.tasks, opened) -- Different keys can find one document.
  for _, doc in ipairs(docs) do
    held.find(doc, "argument").kind = "entry"
  end
  local declined = interpret(proposals, call.fn(unpack(docs)))
  if declined then
    return read_again(call, states) or declined
  end
  return close_all(call, proposals) or commit_all(call, states, proposals)
end

local function attempt(call)
  local problem = propose_and_commit(call)
  call.failed = call.culprit or call.tasks[1]
  return retry.note(call, call.failed, problem) and { call.failed } or nil
end

---@return mongo_occ.Collection
local function collection_of(entry, place)
  if type(entry) ~= "table" or type(entry[1]) ~= "table" or not entry[1].rules then
    check.misuse("entry %d must be { collection, key }", place)
  end
  for name, value in pairs(entry) do
    if name ~= 1 and name ~= 2 and type(value) ~= ENTRY_OPTIONS[name] then
      local message =
        'entry %d takes a collection, a key, a create table and if_match text, not "%s"'
      check.misuse(message, place, tostring(name))
    end
  end
  return entry[1]
end

---Returns the task that cannot be attempted, if there is one.
local function prepare(call, entries)
  local bytes = 0
  for place, entry in ipairs(entries) do
    local coll = collection_of(entry, place)
    if #entries > MOST_ENTRIES then
      return {
        coll = coll,
        problem = failure.new("invalid", "a transaction takes at most 5000 documents"),
      }
    end
    local item =
      new_task(call, coll, entry[2], { create = entry.create, if_match = entry.if_match })
    call.tasks[place] = item
    bytes = bytes + #(item.key or "") + #(item.create or "")
    item.problem = item.problem or budget.check(bytes)
    if item.problem then
      return item
    end
    if coll.defaults.linearizable and call.opts.linearizable == nil then
      call.freshness = "linearizable"
    end
  end
  write.check_members(call, call.tasks)
  local first = call.tasks[1]
  if call.opts.once then
    first.once, first.problem = once.new(call.opts.once, call.opts.fingerprint)
    for _, item in ipairs(call.tasks) do
      item.once = first.once
    end
  end
  return first.problem and first
end

local function succeed(call)
  local docs = {}
  local info =
    { attempts = call.attempt, changed = false, created = false, replayed = call.replayed }
  for place, proposal in ipairs(call.proposals) do
    -- A replay stores nothing, so a document that it would have created is still missing.
    local coll = call.tasks[place].coll
    if proposal.failure then
      docs[place] = proposal.state and held.open(coll, proposal.state) or false
    else
      docs[place] = not (call.replayed and proposal.created) and step.deliver(coll, proposal)
    end
    info.changed = info.changed or proposal.changed or false
    info.created = info.created or proposal.created and not call.replayed
  end
  return core.array(docs), info
end

---@param call any
---@param entries { [1]: mongo_occ.Collection, [2]: any, create: table?, if_match: string? }[]
---@param fn function
---@return table[]? docs
---@return mongo_occ.Info|string info Or the failure's message.
---@return mongo_occ.Failure?
function transact.run(call, entries, fn)
  call.fn, call.tasks = fn, {}
  call.failed = prepare(call, entries)
  if not call.failed then
    retry.run(call, attempt)
  end
  local failed = call.failed
  if failed.problem then
    return report.failed(failed.coll, failed.given, failed.problem)
  end
  return succeed(call)
end

return transact
