-- Saves held documents: each on its own, or all in one transaction.

local check = require("mongo_occ.check")
local commit = require("mongo_occ.store.commit")
local core = require("mongo_occ.core")
local held = require("mongo_occ.store.held")
local keys = require("mongo_occ.store.keys")
local read = require("mongo_occ.store.read")
local step = require("mongo_occ.store.step")
local transaction = require("mongo_occ.store.transaction")
local turns = require("mongo_occ.store.turns")

---One call's tables, and the failure of each that has one.
---@class mongo_occ.Saving
---@field docs table[]
---@field records mongo_occ.Record[]
---@field problems table<integer, mongo_occ.Failure>
---@field deadline number

local save = {}

---Moves a table to its write's state if that landed, and forgets the write unless it is in doubt.
---@return mongo_occ.Failure?
local function conclude(doc, record, write)
  local whole = commit.whole(write)
  if record.write == write and not whole.doubt then
    record.write = nil
    if whole.landed and write.result ~= record.state then
      record.state = write.result
      doc[write.coll.field] = held.version(write.coll, write.result)
    end
  end
  return whole.failure
end

---Settles what earlier saves left in doubt. A write that is found not to have landed is no failure
---of this save, which meets the same conflict by itself.
local function settle_earlier(saving, turn)
  local doubted, seen = {}, {}
  for _, record in ipairs(saving.records) do
    local whole = record.write and commit.whole(record.write)
    if whole and whole.doubt and not seen[whole] then
      seen[whole] = true
      if whole.members then
        transaction.commit(whole, saving.deadline)
      else
        doubted[whole.coll] = doubted[whole.coll] or {}
        table.insert(doubted[whole.coll], whole)
      end
    end
  end
  for _, writes in pairs(doubted) do
    commit.all(writes, saving.deadline)
  end
  for i, record in ipairs(saving.records) do
    local problem = record.write and conclude(saving.docs[i], record, record.write)
    saving.problems[i] = record.write and problem
  end
  turn.settled = true
end

---The write for a table's edits, or `false` if it has none.
---@return mongo_occ.Write|false|nil, mongo_occ.Failure?
local function prepare(coll, doc, record)
  local after, problem = held.next_state(coll, doc, record.state)
  if not after then
    return after, --[[@as false?]]
      problem
  end
  return step.write(coll, record.state, after)
end

---Reads the tables at `places`. Returns the places of those that are not current, and their states.
local function find_stale(saving, coll, places, versions_only)
  local wanted, stale, stored = {}, {}, {}
  for n, i in ipairs(places) do
    wanted[n] = keys.of(saving.records[i].state)
  end
  local states, problem = read.many(coll, wanted, saving.deadline, versions_only)
  for n, i in ipairs(places) do
    if not states then
      saving.problems[i] = problem
    elseif saving.problems[i] or not read.confirms(coll, saving.records[i].state, states[n]) then
      stale[#stale + 1], stored[i] = i, states[n]
    end
  end
  return stale, stored
end

---Says why writes missed, and whether tables with no edits are still current.
local function diagnose(saving, coll, missed, unedited)
  -- Most are, and their versions alone can show it.
  if #unedited > 1 and not coll.guards_document then
    unedited = find_stale(saving, coll, unedited, true)
  end
  for _, i in ipairs(unedited) do
    missed[#missed + 1] = i
  end
  if missed[1] then
    local stale, stored = find_stale(saving, coll, missed)
    for _, i in ipairs(stale) do
      saving.problems[i] = held.conflict(coll, stored[i])
    end
    coll.client.counts.conflicts = coll.client.counts.conflicts + #stale
  end
end

local function save_each(saving, turn, coll)
  settle_earlier(saving, turn)
  local problems, writes, places, unedited, missed = saving.problems, {}, {}, {}, {}
  for i, record in ipairs(saving.records) do
    if not problems[i] then
      local write
      write, problems[i] = prepare(coll, saving.docs[i], record)
      if write then
        writes[#writes + 1], places[#writes + 1] = write, i
      elseif write == false then
        unedited[#unedited + 1] = i
      end
    end
  end
  for n, write in ipairs(writes) do
    saving.records[places[n]].write = write
  end
  if writes[1] then
    commit.all(writes, saving.deadline)
  end
  for n, i in ipairs(places) do
    problems[i] = conclude(saving.docs[i], saving.records[i], writes[n])
    missed[#missed + 1] = problems[i] and problems[i].kind == "missed" and i or nil
  end
  turns.shorten(turn)
  diagnose(saving, coll, missed, unedited)
end

local function save_together(saving, turn)
  settle_earlier(saving, turn)
  if next(saving.problems) then
    return
  end
  local writes = {}
  for i, record in ipairs(saving.records) do
    local coll, write, problem = record.coll, prepare(record.coll, saving.docs[i], record)
    if write == false then
      write, problem = transaction.touch(coll, record.state)
    end
    if problem then
      saving.problems[i] = problem
      return
    end
    writes[i] = write
  end
  local whole = transaction.join(writes)
  for i, record in ipairs(saving.records) do
    record.write = writes[i]
  end
  local problem, culprit = transaction.commit(whole, saving.deadline)
  for i, record in ipairs(saving.records) do
    conclude(saving.docs[i], record, writes[i])
  end
  turns.shorten(turn)
  saving.problems[culprit] = problem
  if problem and problem.kind == "missed" then
    diagnose(saving, writes[culprit].coll, { culprit }, {})
  end
end

local function run(client, docs, deadline, task, coll)
  local saving = { docs = {}, records = {}, problems = {}, deadline = deadline }
  local seen = {}
  for i, doc in ipairs(docs) do
    saving.docs[i], saving.records[i] = doc, held.record(doc, coll)
    if seen[doc] then
      check.misuse("documents %d and %d are the same table", seen[doc], i)
    end
    seen[doc] = i
  end
  local turn, problem = turns.take(client, saving.records, deadline)
  if turn then
    turns.run(turn, saving.records, task, saving, turn, coll)
  end
  for i = 1, problem and #docs or 0 do
    saving.problems[i] = problem
  end
  return saving.problems
end

---@param coll mongo_occ.Collection
---@param docs table[]
---@param deadline number
---@return table<integer, mongo_occ.Failure> problems
function save.each(coll, docs, deadline)
  return run(coll.client, docs, deadline, save_each, coll)
end

---@param client mongo_occ.Client
---@param docs table[] At least one.
---@param deadline number
---@return integer? place, mongo_occ.Failure? problem The document that it failed on.
function save.together(client, docs, deadline)
  local colls, ids = {}, {}
  for i, doc in ipairs(docs) do
    local record = held.record(doc)
    colls[i], ids[i] = record.coll, core.id_key(record.state)
  end
  transaction.check_members(client, colls, ids)
  local problems = run(client, docs, deadline, save_together)
  for i = 1, #docs do
    if problems[i] then
      return i, problems[i]
    end
  end
end

return save
