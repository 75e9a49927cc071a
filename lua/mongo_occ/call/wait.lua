-- Waits until a document has another version. The feed says only when to read it again.

local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local new_task = require("mongo_occ.call.task").new
local primitive = require("mongo_occ.call.primitive")
local read = require("mongo_occ.store.read")
local transport = require("mongo_occ.io.transport")

local wait = {}

local MALFORMED = 'seen is text, so it must be a quoted entity tag, such as "3", or a list of them'

---What the caller has seen, as entity tags; false for no document.
---@return string|false
local function tags_of(coll, seen)
  if seen == nil then
    check.misuse("seen is nil; pass a version, an entity tag, or false for no document")
  elseif seen == false or type(seen) == "string" then
    return seen
  end
  return coll.rules:etag(primitive.encode_version(coll, seen))
end

---The call's results; or nothing, if the caller has already seen the stored document.
---@return table?, mongo_occ.Failure?
local function news(coll, stored, tags)
  if not stored then
    return nil, tags and conflict.with(coll, false) or nil
  end
  local tag = tags and coll.rules:etag(stored)
  if not (tag and core.if_match(tags, tag)) then
    return held.open(coll, stored)
  end
end

---One change can wake more waiters than the queue has room for. A waiter that is turned away
---keeps its old state, and so is woken again.
local function read_again(call, task, before)
  local stored, problem = read.one(call, task)
  if problem and problem.kind == "overloaded" then
    return before
  end
  return stored, problem
end

---@param call mongo_occ.Call
---@param given any The key.
---@param seen any
---@return table?, mongo_occ.Failure?
function wait.run(call, given, seen)
  local coll, client = call.coll, call.client
  local tags, task = tags_of(coll, seen), new_task(call, coll, given)
  if task.problem or tags and core.if_match(tags, "") == nil then
    return nil, task.problem or failure.new("invalid", MALFORMED)
  end
  local stored, problem = read.one(call, task)
  while not problem do
    local doc, gone = news(coll, stored, tags)
    if doc or gone then
      return doc, gone
    end
    transport.listen(call, core.waiter(client.pool, coll.rules, call.deadline, stored, task.key))
    problem = transport.refuse_listener(client)
    if not problem and core.now() < call.deadline then
      stored, problem = read_again(call, task, stored)
    end
    if core.now() >= call.deadline and not (problem and problem.kind == "closed") then
      return nil, failure.new("unchanged", "no change came in time")
    end
  end
  return nil, problem
end

return wait
