-- The retry helper for several documents that change together.

local attempts = require("mongo_occ.call.attempts")
local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local task = require("mongo_occ.call.task")
local transaction = require("mongo_occ.store.transaction")

local transact = {}

local unpack = table.unpack or unpack

-- The documents are passed as arguments, and Lua's stack has a limit.
local MOST_ENTRIES = 5000

---One read for each collection. A failure comes with the place of an entry that it concerns.
local function read_all(call)
  local by_collection, states = {}, {}
  for place, item in ipairs(call.tasks) do
    local wanted = by_collection[item.coll] or { places = {} }
    by_collection[item.coll], wanted[#wanted + 1] = wanted, item.key
    table.insert(wanted.places, place)
  end
  for coll, wanted in pairs(by_collection) do
    local found, problem, culprit = read.many(coll, wanted, call.policy.deadline)
    if not found then
      return nil, problem, wanted.places[culprit or 1]
    end
    for n, place in ipairs(wanted.places) do
      states[place] = found[n]
    end
  end
  return states
end

---The documents were read one by one, so a decline or a replay may rest on a mix that was never
---stored. If none has changed since, they were all stored at one moment.
local function confirm(call, states)
  local stored, problem, place = read_all(call)
  for i, now in ipairs(stored or {}) do
    if now ~= states[i] then
      return failure.missed(), i
    end
  end
  return problem, place
end

local function interpret(docs, ...)
  local verdict, declined = ..., step.decline(...)
  local known = declined or verdict == nil or verdict == true
  for _, doc in ipairs(docs) do
    known = known or rawequal(verdict, doc)
  end
  if not known then
    check.misuse("the function returned a %s; return nothing to save its documents", type(verdict))
  end
  return declined
end

---Takes in the edits. The `once` key goes to each changed document that keeps receipts or, if there
---is none, to the first that does.
local function close_all(call, proposals)
  local recorded, keeper = false, nil
  for place, item in ipairs(call.tasks) do
    local opened = proposals[place]
    local state = opened.state
    proposals[place] = step.close(item, opened)
    if proposals[place].failure then
      return proposals[place].failure, place
    elseif item.once and opened.changed then
      opened.state, recorded = state, true
      proposals[place] = step.close(item, opened, item.once)
    end
    keeper = keeper or item.once and place
  end
  if keeper and not recorded then
    proposals[keeper] = step.close(call.tasks[keeper], proposals[keeper], call.tasks[keeper].once)
  end
end

local function write_for(coll, stored, proposal)
  if proposal.failure then
    return nil, proposal.failure
  elseif proposal.changed then
    return step.write(coll, stored, proposal.state)
  end
  return transaction.touch(coll, stored)
end

local function commit_all(call, states, proposals)
  local writes = {}
  for place, proposal in ipairs(proposals) do
    local write, problem = write_for(call.colls[place], states[place], proposal)
    if not write then
      return problem, place
    end
    writes[place] = write
  end
  local problem, place = transaction.commit(transaction.join(writes), call.policy.deadline)
  for i, proposal in ipairs(problem and {} or proposals) do
    proposal.state = writes[i].result
  end
  return step.explain(call.tasks[place], writes[place], problem, call.policy.deadline), place
end

---@return mongo_occ.Failure? problem, integer? place, mongo_occ.Proposal[]? proposals
local function propose_and_commit(call)
  local states, problem, place = read_all(call)
  if not states then
    return problem, place
  end
  local proposals, docs, ids, replayed = {}, {}, {}, false
  for i, item in ipairs(call.tasks) do
    proposals[i] = step.open(item, states[i])
    if proposals[i].failure then
      return proposals[i].failure, i
    end
    docs[i], replayed = proposals[i].doc, replayed or proposals[i].replayed
    ids[i] = core.id_key(proposals[i].state --[[@as string]])
  end
  -- Different keys can find one document.
  transaction.check_members(call.client, call.colls, ids)
  call.replayed = replayed or false
  local declined = not replayed and interpret(docs, call.fn(unpack(docs)))
  if replayed or declined then
    problem, place = confirm(call, states)
    return problem or declined or nil, place, proposals
  end
  problem, place = close_all(call, proposals)
  if not problem then
    problem, place = commit_all(call, states, proposals)
  end
  return problem, place, proposals
end

local function attempt(call)
  local problem, place, proposals = propose_and_commit(call)
  return not problem and proposals, problem, call.tasks[place or 1]
end

---@return mongo_occ.Collection
local function collection_of(entry, place)
  if type(entry) ~= "table" or type(entry[1]) ~= "table" or not entry[1].rules then
    check.misuse("entry %d must be { collection, key }", place)
  end
  for name, value in pairs(entry) do
    if name ~= 1 and name ~= 2 and not (name == "create" and type(value) == "table") then
      local message = 'entry %d takes a collection, a key and a create table, not "%s"'
      check.misuse(message, place, tostring(name))
    end
  end
  return entry[1]
end

local function prepare(call, entries, once)
  local fields, keeps_receipts = {}, false
  for place, entry in ipairs(entries) do
    local coll = collection_of(entry, place)
    local opts = { create = entry.create, once = coll.receipts > 0 and once or nil }
    local item, problem = task.new(coll, entry[2], opts, call.policy.deadline)
    if not item then
      return problem, place
    end
    call.tasks[place], call.colls[place], fields[place] = item, coll, item.key.fields
    keeps_receipts = keeps_receipts or coll.receipts > 0
  end
  if once and not keeps_receipts then
    check.misuse("once needs receipts; open one of the collections with { receipts = N }")
  end
  transaction.check_members(call.client, call.colls, fields)
end

local function succeed(call, proposals)
  local docs = {}
  local info =
    { attempts = call.attempt, changed = false, created = false, replayed = call.replayed }
  for place, proposal in ipairs(proposals) do
    -- A replay stores nothing, so a document that it would have created is still missing.
    docs[place] = not (call.replayed and proposal.created)
      and step.deliver(call.colls[place], proposal)
    info.changed = info.changed or proposal.changed or false
    info.created = info.created or proposal.created and not call.replayed
  end
  return core.array(docs), info
end

---@param client mongo_occ.Client
---@param entries { [1]: mongo_occ.Collection, [2]: any, create: table? }[]
---@param fn function
---@param opts mongo_occ.TransactOptions
---@return table[]? docs
---@return mongo_occ.Info|mongo_occ.Failure info Or the failure, ready for the caller.
function transact.run(client, entries, fn, opts)
  local policy = retry.policy(opts, { timeout = client.timeout })
  local call = { client = client, fn = fn, policy = policy, attempt = 1, tasks = {}, colls = {} }
  local problem, place, proposals
  if #entries > MOST_ENTRIES then
    problem = failure.new("invalid", "a transaction takes at most 5000 documents")
  else
    problem, place = prepare(call, entries, opts.once)
  end
  if problem then
    return nil, report.about(entries[place or 1][1], place and entries[place][2], problem)
  end
  proposals, problem = attempts.run(call, attempt)
  if problem then
    return nil, problem
  end
  return succeed(call, proposals)
end

return transact
