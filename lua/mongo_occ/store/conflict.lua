-- The one place that says why a guard did not match.

local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local leased = require("mongo_occ.store.leased")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")

local conflict = {}

local MOST_UNSEEN_RIVALS = 2

---The failure of a write that cannot land on what is stored.
---@param coll mongo_occ.Collection
---@param stored mongo_occ.State|false
---@return mongo_occ.Failure
function conflict.with(coll, stored)
  if not stored then
    return failure.new("not_found", "no such document")
  end
  local readable, message = coll.rules:version(stored)
  if not readable then
    return failure.new("invalid", message)
  end
  local version = report.describe(held.version(coll, stored))
  local problem =
    failure.new("conflict", "conflict: the stored document differs, and is at version " .. version)
  problem.current = held.open(coll, stored)
  return problem
end

local function may_be_ours(tag)
  return tag == "none" or tag:find("^%-?%d+$") or (#tag == 32 and not tag:find("%X"))
end

---The failure of an If-Match that does not list the stored document's tag.
---@param coll mongo_occ.Collection
---@param stored mongo_occ.State
---@param header string
---@return mongo_occ.Failure
function conflict.of_tags(coll, stored, header)
  local problem = conflict.with(coll, stored)
  for tag in header:gmatch('"(.-)"') do
    if may_be_ours(tag) then
      return problem
    end
  end
  problem.message = "conflict: the tag in If-Match is not one of this library's entity tags;"
    .. ' a proxy may have rewritten it, as Apache adds "-gzip"'
  return problem
end

---Reads the documents of writes that missed, and gives each target its problem. A creator whose
---rival has gone again has merely lost a race.
---@param call mongo_occ.Call
---@param targets mongo_occ.Task[]
---@return mongo_occ.Failure? unread Why the read failed; each problem is then a bare conflict.
function conflict.explain(call, targets)
  local states, unread = leased.read_many(call, targets)
  for i, target in ipairs(targets) do
    target.problem = states
        and (states[i] or not target.create)
        and (leased.refusal(target, states[i]) or conflict.with(target.coll, states[i]))
      or failure.new("conflict", "conflict: another write came first")
  end
  return unread
end

local function is_on_key(problem, task)
  local indexed = { _id = problem.kind == "exists" }
  for _, name in ipairs(problem.fields or {}) do
    indexed[name] = true
  end
  for name in pairs(task.where or { _id = true }) do
    if not indexed[name] then
      return false
    end
  end
  return true
end

---A creator that hit a unique index has missed, if its key now finds a document. On the key's own
---index, the rival may be deleted already. But an index that ignores case refuses in the same way,
---and so does a document outside the scope, so that earns only a few tries.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param problem? mongo_occ.Failure Of its insert.
---@return mongo_occ.Failure?
function conflict.of_creator(call, task, problem)
  local kind = problem and problem.kind
  if kind ~= "exists" and kind ~= "duplicate_key" then
    return problem
  elseif kind == "exists" and not (task.where or task.coll.scope) then
    return failure.missed()
  end
  local rival, unread = read.one(call, task)
  if rival == false and is_on_key(problem, task) then
    task.unseen_rivals = (task.unseen_rivals or 0) + 1
    return task.unseen_rivals <= MOST_UNSEEN_RIVALS and failure.missed(problem) or problem
  end
  return rival and failure.missed() or unread or problem
end

return conflict
