-- The retry helper for a batch: each document is guarded, and tried again, on its own.

local attempts = require("mongo_occ.call.attempts")
local check = require("mongo_occ.check")
local commit = require("mongo_occ.store.commit")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local task = require("mongo_occ.call.task")

---@class mongo_occ.Item: mongo_occ.Task
---@field place integer Its key's place in the caller's list.

local modify_many = {}

local function read_items(batch, items)
  local wanted = {}
  for n, item in ipairs(items) do
    wanted[n] = item.key
  end
  return read.many(batch.coll, wanted, batch.policy.deadline)
end

---Once anything is sent, raising would hide what became of the other documents.
local function raised(value)
  local problem = failure.new("aborted", "the function raised an error")
  problem.reason = value
  return problem
end

---Runs the function on one item. Returns its write, if it needs one.
local function propose(batch, item, stored)
  local proposal = (batch.sent and step.try or step.run)(item, stored, batch.attempt)
  local write, problem = nil, proposal.failure
  if proposal.raised then
    problem = raised(proposal.raised[1])
  elseif proposal.changed then
    write, problem = step.write(batch.coll, stored, proposal.state)
  elseif not problem then
    batch.docs[item.place] = step.deliver(batch.coll, proposal)
  end
  item.proposal, item.write, batch.problems[item.place] = proposal, write, problem
  return write
end

---Returns the items that conflicted.
local function attempt_items(batch, items, states)
  local deadline, writes, writing, missed = batch.policy.deadline, {}, {}, {}
  for n, item in ipairs(items) do
    local write = propose(batch, item, states[n])
    if write then
      writes[#writes + 1], writing[#writes + 1] = write, item
    end
  end
  if writes[1] then
    batch.sent = true
    commit.all(writes, deadline)
  end
  for _, item in ipairs(writing) do
    local problem = step.explain(item, item.write, item.write.failure, deadline)
    if not problem then
      item.proposal.state = item.proposal.state and item.write.result
      batch.docs[item.place] = step.deliver(batch.coll, item.proposal)
    elseif problem.kind == "missed" then
      missed[#missed + 1] = item
    else
      batch.problems[item.place] = problem
    end
  end
  return missed
end

---Tells `on_retry` of each conflict, and waits. If there is to be no retry, it gives each item up.
local function before_retry(batch, items)
  local policy, attempt, client = batch.policy, batch.attempt, batch.coll.client
  client.counts.conflicts = client.counts.conflicts + #items
  local allowed, conflicts = retry.allows(policy, attempt), {}
  if policy.on_retry or not allowed then
    local states = read_items(batch, items) or {}
    for n, item in ipairs(items) do
      conflicts[n] = attempts.conflict(item, states[n])
      if allowed and conflicts[n].kind == "conflict" then
        policy.on_retry(attempt, report.about(batch.coll, item.given, conflicts[n]))
      end
    end
  end
  if allowed and retry.wait(policy, attempt, client.host) then
    client.counts.retries = client.counts.retries + #items
    return true
  end
  for n, item in ipairs(items) do
    batch.problems[item.place] = attempts.exhausted(attempt, conflicts[n])
  end
  return false
end

---`on_retry` and `backoff` are the caller's functions too.
local function may_retry(batch, items)
  local ok, result = host.protect(before_retry, batch, items)
  for _, item in ipairs(ok and {} or items) do
    batch.problems[item.place] = raised(result)
  end
  return ok and result
end

local function new_items(batch, given, fn, opts)
  local items, seen = {}, {}
  for place, key in ipairs(given) do
    local item
    item, batch.problems[place] = task.new(batch.coll, key, opts, batch.policy.deadline)
    if item then
      ---@cast item mongo_occ.Item
      -- The caller may mean one run of the function, or two.
      local identity = core.identity(item.key.fields, item.key.fields)
      if seen[identity] then
        check.misuse("keys %d and %d are the same document", seen[identity], place)
      end
      seen[identity], item.fn, item.place, items[#items + 1] = place, fn, place, item
    end
  end
  return items
end

---@param coll mongo_occ.Collection
---@param given any[] The keys.
---@param fn function
---@param opts mongo_occ.ModifyManyOptions
---@return table[]? docs
---@return mongo_occ.Failure? problem Ready for the caller.
function modify_many.run(coll, given, fn, opts)
  local policy = retry.policy(opts, coll.defaults)
  local batch = { coll = coll, policy = policy, attempt = 0, docs = {}, problems = {} }
  local items = new_items(batch, given, fn, opts)
  while items[1] and (batch.attempt == 0 or may_retry(batch, items)) do
    batch.attempt = batch.attempt + 1
    local began, states, unread, culprit = core.now(), read_items(batch, items)
    if unread and not batch.sent then
      return nil, report.about(coll, culprit and items[culprit].given, unread)
    end
    local missed = states and attempt_items(batch, items, states) or {}
    for _, item in ipairs(items) do
      local problem = unread or batch.problems[item.place]
      batch.problems[item.place] = problem and attempts.blame(problem, batch, began)
    end
    items = missed
  end
  local partial = report.partial(coll, given, batch.docs, batch.problems, #given)
  return not partial and core.array(batch.docs) or nil, partial
end

return modify_many
