-- The retry helper for several documents that change together.

local budget = require("mongo_occ.store.budget")
local check = require("mongo_occ.check")
local commit = require("mongo_occ.call.commit")
local confirm = require("mongo_occ.store.confirm")
local core = require("mongo_occ.core")
local entry = require("mongo_occ.call.entry")
local failure = require("mongo_occ.failure")
local further = require("mongo_occ.call.further")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local markers = require("mongo_occ.markers")
local once = require("mongo_occ.store.once")
local queue = require("mongo_occ.call.queue")
local read = require("mongo_occ.store.read")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local write = require("mongo_occ.store.write")

---One `transact`.
---@class mongo_occ.Transaction
---@field fn function
---@field entries mongo_occ.Entry[]
---@field tasks mongo_occ.Task[] Those of the entries.
---@field once? mongo_occ.Once Which they share.
---@field items mongo_occ.Further[] What the function last returned.
---@field replayed? mongo_occ.OnceRecord The record of the first run, if this is a repeat.

---@class mongo_occ.TransactInfo: mongo_occ.Info
---@field entries { created: boolean, changed: boolean, deleted: boolean }[]
---@field inserted any[] The `_id`s that `occ.insert` stored, on a replay too.

local transact = {}

local unpack = table.unpack or unpack

-- The entries are passed as arguments, and Lua's stack has a limit.
local MOST_DOCUMENTS = 5000
local TOO_MANY = "a transaction takes at most 5000 documents"
local DROPPED = "occ.insert and occ.update write nothing unless you return them all, in one list;"
  .. " to replace an entry, call occ.replace(doc, new)"

---Inside a function of `transact`: deletes one of its documents, if the transaction commits.
---@param doc table
function transact.delete(doc)
  held.record(doc, nil, "delete").is_deleted = true
end

---The documents were read one by one, so a decline or a failure may rest on a mix that was never
---stored. If none has changed since, they were all stored at one moment. That holds across shards
---only if each has caught up with the latest that any of them showed.
---@param self mongo_occ.Transaction
---@return mongo_occ.Failure, mongo_occ.Task? culprit
local function unless_changed(call, self, problem, culprit)
  local states, unread = read.many(call, self.tasks, "all_seen")
  for i, stored in ipairs(states or {}) do
    if not self.entries[i]:is_still(stored) then
      return failure.missed(), self.tasks[i]
    end
  end
  return unread or problem, not unread and culprit or nil
end

---Ends with a round in which no entry has waited, so that they are all ready at one moment.
---@param entries mongo_occ.Entry[]
---@return mongo_occ.Failure?, mongo_occ.Task? culprit
local function catch_up(call, entries)
  for _, one in ipairs(entries) do
    local has_waited, problem = one:catch_up(call)
    if problem then
      return problem, one.task
    elseif has_waited then
      return catch_up(call, entries)
    end
  end
end

---@param self mongo_occ.Transaction
---@param freshness? mongo_occ.Freshness
---@return mongo_occ.Failure?, mongo_occ.Task? culprit
local function read_entries(call, self, freshness)
  local states, problem, culprit = leased.read_many(call, self.tasks, freshness)
  if states and self.once then
    states, problem = recall.many(call, self.tasks, states, true)
  end
  if not states then
    return problem, culprit
  elseif self.once then
    once.tie(self.tasks, states)
  end
  for i, one in ipairs(self.entries) do
    one.stored = states[i]
  end
  return catch_up(call, self.entries)
end

---Sets `replayed`. Returns the entry that keeps the function from running, if there is one.
---@param self mongo_occ.Transaction
---@return mongo_occ.Entry?
local function open_entries(self)
  local failed, replayed
  for _, one in ipairs(self.entries) do
    one:open()
    local proposal = one.proposal
    if proposal.failure and proposal.failure.reused then
      self.replayed = nil
      return one
    end
    failed = failed or proposal.failure and one
    replayed = replayed or proposal.replayed and once.record(self.once, proposal.state)
  end
  self.replayed = replayed or nil
  return not replayed and failed or nil
end

---@param docs table[]
---@param made integer The writes that the function has made to be returned.
---@param ... any What it returned.
---@return mongo_occ.Failure? declined, table? further_writes
local function interpret(docs, made, ...)
  local declined, verdict, second = step.decline(...), ...
  local is_plain = verdict == nil or verdict == true
  for _, doc in ipairs(docs) do
    is_plain, held.record(doc, nil, "delete").kind = is_plain or rawequal(verdict, doc), "argument"
  end
  if declined or is_plain and made == 0 then
    return declined
  elseif is_plain or markers.further_of(second) then
    check.misuse(DROPPED)
  elseif markers.further_of(verdict) then
    verdict = { verdict }
  elseif markers.is(verdict) then
    check.misuse("in transact, call occ.replace(doc, new) or occ.delete(doc), and return nothing")
  elseif type(verdict) ~= "table" or type(next(verdict)) == "string" then
    check.misuse("the function returned a %s; return nothing, or further writes", type(verdict))
  end
  local list = check.list(verdict, "the further writes")
  if #list < made then
    check.misuse(DROPPED)
  end
  return nil, list
end

---@param self mongo_occ.Transaction
---@return mongo_occ.Failure? declined
local function run_function(call, self)
  local docs, states = {}, {}
  for i, one in ipairs(self.entries) do
    docs[i], states[i] = one.proposal.doc, one.proposal.state
    held.find(docs[i], "argument").kind = "entry"
  end
  write.check_members(call, self.tasks, states) -- Different keys can find one document.
  if self.once and self.once.lacks_document then
    once.tie(self.tasks, states) -- The new documents now have their `_id`s.
  end
  local declined, returned = interpret(docs, markers.watch(self.fn, unpack(docs)))
  self.items = returned and further.items(call, returned) or {}
  return declined
end

---Takes in the function's edits and further writes.
---@param self mongo_occ.Transaction
---@return mongo_occ.Failure?, mongo_occ.Task? culprit
local function close(self)
  if #self.entries + #self.items > MOST_DOCUMENTS then
    return failure.new("invalid", TOO_MANY)
  end
  local bytes = 0
  for _, one in ipairs(self.entries) do
    local problem = one:close(held.find(one.proposal.doc, "argument").is_deleted)
    bytes = bytes + #(one.proposal.state or "")
    if problem or budget.check(bytes) then
      return problem or budget.check(bytes), one.task
    end
  end
  for _, item in ipairs(self.items) do
    bytes = bytes + further.size(item)
    if item.task.problem or budget.check(bytes) then
      return item.task.problem or budget.check(bytes), item.task
    end
  end
  return self.once
    and (
      once.note_inserted(self.tasks, further.ids(self.items)) or entry.place_once_key(self.entries)
    )
end

---@param self mongo_occ.Transaction
---@param confirming? mongo_occ.Freshness For the read that follows one which has shown a replay.
---@return mongo_occ.Failure?, mongo_occ.Task? culprit
local function attempt(call, self, confirming)
  local problem, culprit = read_entries(call, self, confirming)
  if problem then
    return problem, culprit
  end
  local failed = open_entries(self)
  if failed and self.once and not failed.proposal.failure.reused then
    -- The first run of a `once` key may itself have deleted a document, or outdated its entity tag.
    return unless_changed(call, self, failed.proposal.failure, failed.task)
  elseif failed then
    return failed.proposal.failure, failed.task
  elseif self.replayed and not confirming then
    -- Some documents may have been read before the first run committed. Any later read shows it.
    return attempt(call, self, confirm.is_needed(call) and "linearizable" or "all_seen")
  elseif self.replayed then
    return nil
  end
  local declined = run_function(call, self)
  if declined then
    return unless_changed(call, self, declined)
  end
  problem, culprit = close(self)
  if not problem then
    problem, culprit = commit.run(call, self.entries, self.items)
  end
  if problem and problem.kind == "not_found" then
    return unless_changed(call, self, problem, culprit)
  end
  return problem, culprit
end

---A function that raises hands its turn on too, or all the others would wait for that to expire.
---@param self mongo_occ.Transaction
---@param lost? mongo_occ.Task
---@return mongo_occ.Failure?, mongo_occ.Task? culprit
local function attempt_in_turn(call, self, lost)
  local turn, expiry = queue.enter(call, self.tasks, lost)
  if not turn then
    return attempt(call, self)
  end
  local ok, problem, culprit = host.protect(attempt, call, self)
  queue.leave(turn, expiry)
  if not ok then
    error(problem, 0)
  end
  return problem, culprit
end

---Returns the task that cannot be attempted, if there is one.
---@param self mongo_occ.Transaction
---@return mongo_occ.Task?
local function prepare(call, self, given)
  local bytes = 0
  for place, wanted in ipairs(given) do
    local one = entry.new(call, wanted, place)
    local task = one.task
    if #given > MOST_DOCUMENTS then
      return { coll = task.coll, problem = failure.new("invalid", TOO_MANY) } --[[@as any]]
    end
    self.entries[place], self.tasks[place] = one, task
    bytes = bytes + #(task.key or "") + #(task.create or "")
    task.problem = task.problem or budget.check(bytes)
    if task.problem then
      return task
    elseif task.coll.defaults.linearizable and call.opts.linearizable == nil then
      call.freshness = "linearizable"
    end
  end
  write.check_members(call, self.tasks)
  local first = self.tasks[1]
  if call.opts.once then
    self.once, first.problem = once.new(call.opts.once, call.opts.fingerprint)
    for _, task in ipairs(self.tasks) do
      task.once = self.once
    end
  end
  return first.problem and first
end

---@param self mongo_occ.Transaction
---@return table[] docs, mongo_occ.TransactInfo
local function results(call, self)
  local docs, replayed = core.array({}), self.replayed
  local info = {
    attempts = call.attempt,
    changed = not replayed and (self.items[1] ~= nil or self.once ~= nil),
    created = false,
    replayed = replayed ~= nil,
    entries = core.array({}),
    inserted = replayed and once.inserted(replayed) or further.ids(self.items),
  }
  for i, one in ipairs(self.entries) do
    if replayed then
      docs[i] = one:deliver_replay()
      info.entries[i] = { created = false, changed = false, deleted = false }
    else
      docs[i], info.entries[i] = one:deliver(call), one:info()
    end
    info.changed = info.changed or info.entries[i].changed
    info.created = info.created or info.entries[i].created
  end
  return docs, info
end

---@param call mongo_occ.Call
---@param given any[] The entries.
---@param fn function
---@return table[]? docs
---@return mongo_occ.TransactInfo|string info Or the failure's message.
---@return mongo_occ.Failure?
function transact.run(call, given, fn)
  local self = { fn = fn, entries = {}, tasks = {}, items = {} }
  local task = prepare(call, self, given)
  if not task then
    retry.run(call, function()
      local problem, culprit = attempt_in_turn(call, self, task)
      task = culprit or self.tasks[1]
      return retry.note(call, task, problem) and { task } or nil
    end)
  end
  if task and task.problem then
    return report.failed(task.coll, task.given, task.problem)
  end
  return results(call, self)
end

return transact
