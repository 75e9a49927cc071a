-- The retry helper for a batch: each document is guarded, and tried again, on its own.

local budget = require("mongo_occ.store.budget")
local check = require("mongo_occ.check")
local confirm = require("mongo_occ.store.confirm")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local new_task = require("mongo_occ.call.task").new
local write = require("mongo_occ.store.write")

---What one `modify_many` carries from one attempt to the next.
---@class mongo_occ.ModifyingMany
---@field has_sent boolean From then on, a failure or an error is only its own document's.
---@field problem? mongo_occ.Failure One that came before that, and so fails the whole call.
---@field culprit? mongo_occ.Task The one whose key that problem is about.

local modify_many = {}

local KEEPS_ERRORS = { errors = "fail" }

---Runs the function on one task. Returns its write, if it needs one.
local function propose(call, batch, task, stored)
  local proposal = (batch.has_sent and step.try or step.run)(task, stored, call.attempt, true)
  local made, problem = nil, proposal.failure
  if proposal.raised then
    problem = failure.raised("the function", proposal.raised[1])
  elseif proposal.changed then
    made, problem = step.write(task.coll, stored, proposal)
  elseif not problem then
    task.doc = step.deliver(task.coll, proposal)
  end
  task.proposal, task.problem = proposal, problem
  return made
end

---Returns the writes and their tasks; or none, and the failure, if they are too much.
local function propose_all(call, batch, tasks, states)
  local writes, writers, bytes = {}, {}, 0
  for i, task in ipairs(tasks) do
    local made = propose(call, batch, task, states[i])
    if made then
      writes[#writes + 1], writers[#writes + 1] = made, task
      bytes = bytes + #(made.state or "")
    end
    local too_much = budget.check(bytes)
    if too_much then
      return {}, {}, too_much
    end
    host.breathe(call.client.host)
  end
  return writes, writers
end

---Confirms the tasks that needed no write, and adds to `missed`.
local function confirm_unchanged(call, batch, tasks, missed)
  local unchanged = {}
  for _, task in ipairs(tasks) do
    unchanged[#unchanged + 1] = task.doc and not task.proposal.changed and task or nil
    host.breathe(call.client.host)
  end
  if not (unchanged[1] and confirm.is_needed(call)) then
    return
  end
  local unread = confirm.proposals(call, unchanged)
  batch.problem = not batch.has_sent and unread or nil
  for _, task in ipairs(unchanged) do
    local problem = task.proposal.failure
    task.doc = not problem and task.doc or nil
    missed[#missed + 1] = retry.note(call, task, problem) and task or nil
  end
end

local function attempt(call, batch, tasks)
  local states, unread, culprit = leased.read_many(call, tasks)
  if states and call.opts.once then
    states, unread = recall.many(call, tasks, states)
  end
  local writes, writers, missed = {}, {}, {}
  if states then
    writes, writers, unread = propose_all(call, batch, tasks, states)
  end
  batch.problem, batch.culprit = not batch.has_sent and unread or nil, culprit
  for _, task in ipairs(unread and tasks or {}) do
    task.doc = nil
    retry.note(call, task, unread)
    host.breathe(call.client.host)
  end
  batch.has_sent = batch.has_sent or writes[1] ~= nil
  write.send_all(call, writes, function(i, problem)
    local task, proposal = writers[i], writers[i].proposal
    problem = proposal.created and conflict.of_creator(call, task, problem) or problem
    if retry.note(call, task, problem) then
      missed[#missed + 1] = task
    elseif not problem then
      proposal.state = writes[i].state
      task.doc = step.deliver(task.coll, proposal)
    end
  end)
  confirm_unchanged(call, batch, tasks, missed)
  return missed
end

---Returns a task for each key, and the list of those that can be attempted; or the failure too.
local function new_tasks(call, given, fn)
  local tasks, ready, seen, bytes = {}, {}, {}, 0
  for place, key in ipairs(given) do
    local task = new_task(call, call.coll, key, call.opts, fn)
    tasks[place] = task
    if not task.problem then
      -- A repeated key raises, since it is unclear whether the function should run twice for it.
      local identity = core.identity(task.key)
      if seen[identity] then
        check.misuse("keys %d and %d are the same document", seen[identity], place)
      end
      seen[identity], ready[#ready + 1] = place, task
      bytes = bytes + #task.key + #(task.create or "")
    end
    local too_much = budget.check(bytes, #given)
    if too_much then
      return tasks, ready, too_much
    end
    host.breathe(call.client.host)
  end
  return tasks, ready
end

---@param call mongo_occ.Call
---@param given any[] The keys.
---@param fn function
---@return table[]?, string?, mongo_occ.Failure
function modify_many.run(call, given, fn)
  local tasks, ready, too_much = new_tasks(call, given, fn)
  if too_much then
    return report.failed(call.coll, nil, too_much)
  end
  ---@type mongo_occ.ModifyingMany
  local batch = { has_sent = false }
  retry.run(call, function(_, left)
    return attempt(call, batch, left)
  end, ready, KEEPS_ERRORS)
  if batch.problem then
    return report.failed(call.coll, batch.culprit and batch.culprit.given, batch.problem)
  end
  local docs = {}
  for i, task in ipairs(tasks) do
    if task.problem then
      return report.batch(call.coll, tasks, nil)
    end
    docs[i] = task.doc
    host.breathe(call.client.host)
  end
  return core.array(docs)
end

return modify_many
