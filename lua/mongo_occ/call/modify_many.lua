-- The retry helper for a batch: each document is guarded, and tried again, on its own.

local budget = require("mongo_occ.store.budget")
local check = require("mongo_occ.check")
local confirm = require("mongo_occ.store.confirm")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local read = require("mongo_occ.store.read")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local task = require("mongo_occ.call.task")
local write = require("mongo_occ.store.write")

local modify_many = {}

---Runs the function on one item. Returns its write, if it needs one.
local function propose(call, item, stored)
  local proposal = (call.has_sent and step.try or step.run)(item, stored, call.attempt, true)
  local made, problem = nil, proposal.failure
  if proposal.raised then
    problem = failure.raised("the function", proposal.raised[1])
  elseif proposal.changed then
    made, problem = step.write(item.coll, stored, proposal)
  elseif not problem then
    item.doc = step.deliver(item.coll, proposal)
  end
  item.proposal, item.problem = proposal, problem
  return made
end

---Returns the writes and their items; or none, and the failure, if they are too much.
local function propose_all(call, items, states)
  local writes, writers, bytes = {}, {}, 0
  for i, item in ipairs(items) do
    local made = propose(call, item, states[i])
    if made then
      writes[#writes + 1], writers[#writes + 1] = made, item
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

---Confirms the items that needed no write, and adds to `missed`.
local function confirm_unchanged(call, items, missed)
  local unchanged = {}
  for _, item in ipairs(items) do
    unchanged[#unchanged + 1] = item.doc and not item.proposal.changed and item or nil
  end
  if not (unchanged[1] and confirm.is_needed(call)) then
    return
  end
  local unread = confirm.proposals(call, unchanged)
  call.unread = not call.has_sent and unread
  for _, item in ipairs(unchanged) do
    local problem = item.proposal.failure
    item.doc = not problem and item.doc or nil
    missed[#missed + 1] = retry.note(call, item, problem) and item or nil
  end
end

local function attempt(call, items)
  local states, unread = read.many(call, items)
  if states and call.opts.once then
    states, unread = recall.many(call, items, states)
  end
  local writes, writers, missed = {}, {}, {}
  if states then
    writes, writers, unread = propose_all(call, items, states)
  end
  call.unread = not call.has_sent and unread
  for _, item in ipairs(unread and items or {}) do
    item.doc = nil
    retry.note(call, item, unread)
    host.breathe(call.client.host)
  end
  call.has_sent = call.has_sent or writes[1] ~= nil
  write.send_all(call, writes, function(i, problem)
    local item, proposal = writers[i], writers[i].proposal
    problem = proposal.created and conflict.of_creator(call, item, problem) or problem
    if retry.note(call, item, problem) then
      missed[#missed + 1] = item
    elseif not problem then
      proposal.state = writes[i].state
      item.doc = step.deliver(item.coll, proposal)
    end
  end)
  confirm_unchanged(call, items, missed)
  return missed
end

---Returns an item for each key, and the list of those that can be attempted; or the failure too.
local function new_items(call, given, fn)
  local items, ready, seen, bytes = {}, {}, {}, 0
  for place, key in ipairs(given) do
    local item = { coll = call.coll, given = key, fn = fn }
    items[place], item.problem = item, task.prepare(call, item, call.opts)
    if not item.problem then
      -- The caller may mean one run of the function, or two.
      local identity = core.identity(item.key)
      if seen[identity] then
        check.misuse("keys %d and %d are the same document", seen[identity], place)
      end
      seen[identity], ready[#ready + 1] = place, item
      bytes = bytes + #item.key + #(item.create or "")
    end
    local too_much = budget.check(bytes, #given)
    if too_much then
      return items, ready, too_much
    end
    host.breathe(call.client.host)
  end
  return items, ready
end

---@param call any
---@param given any[] The keys.
---@param fn function
---@return table[]?, string?, mongo_occ.Failure?
function modify_many.run(call, given, fn)
  local items, ready, too_much = new_items(call, given, fn)
  if too_much then
    return report.failed(call.coll, nil, too_much)
  end
  call.keeps_errors = true
  retry.run(call, attempt, ready)
  if call.unread then
    return report.results(call.coll, call.culprit and call.culprit.given, nil, call.unread)
  end
  local docs = {}
  for i, item in ipairs(items) do
    docs[i] = item.doc
    host.breathe(call.client.host)
  end
  return report.batch(call.coll, items, core.array(docs))
end

return modify_many
