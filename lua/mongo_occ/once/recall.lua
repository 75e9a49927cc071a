-- The step between reading a document and asking whether it has seen a `once` key.
--
-- A key reaches the archive before it leaves its document. So the archive is read after the
-- document, and a key that is in neither was not used up to that version. The write's guard covers
-- the rest.

local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local once = require("mongo_occ.store.once")
local read = require("mongo_occ.store.read")
local setup = require("mongo_occ.once.setup")
local transport = require("mongo_occ.io.transport")
local trim = require("mongo_occ.once.trim")

local recall = {}

---@return mongo_occ.Failure?
local function begin(call, tasks)
  for _, task in ipairs(tasks) do
    local archive, problem = setup.archive(call, task.coll.db)
    if not archive then
      return problem
    end
    local earliest, latest = setup.server_time(archive)
    task.archive, task.once.now = archive, earliest
    task.once_entry = once.entry(task.once, latest + task.coll.once_for * 1000)
    host.breathe(call.client.host)
  end
end

---Looks for the keys that the states lack.
---@return boolean has_found, mongo_occ.Failure?
local function search(call, tasks, states)
  local jobs, seekers, ids, has_found, problem = {}, {}, {}, false, nil
  for i, task in ipairs(tasks) do
    local id = states[i] and once.archive_id(task.once, states[i])
    if id and not once.record(task.once, states[i]) then
      -- The archive may be on another shard, which must have caught up with the document's.
      jobs[#jobs + 1] = task.archive.rules:read(core.encode({ _id = id }), "all_seen")
      seekers[#jobs], ids[#jobs] = task, id
    end
    host.breathe(call.client.host)
  end
  if jobs[1] then
    transport.run_all(call, jobs, function(i, accepted)
      local key, stored, unread = seekers[i].once, transport.result(call, jobs[i], accepted)
      local record = stored and once.unless_expired(core.decode(stored), key.now)
      if record then
        key.archived = key.archived or {}
        key.archived[ids[i]], has_found = record, true
      end
      problem = setup.name_right(unread, seekers[i].coll.db, "find")
      return problem
    end)
  end
  return has_found, problem
end

---A key in the archive may be newer than the state, and a replay must show its change. So a find is
---followed by another read.
---@return (mongo_occ.State|false)[]?, mongo_occ.Failure?
local function consult(call, tasks, states, read_again)
  local problem, has_found = begin(call, tasks), true
  while has_found and not problem do
    has_found, problem = search(call, tasks, states)
    if has_found and not problem then
      states, problem = read_again(call, tasks, "all_seen")
    end
  end
  return not problem and states or nil, problem
end

local function is_new(task, state)
  return not (state and once.record(task.once, state))
end

local function repeated(state, count)
  local states = {}
  for i = 1, count do
    states[i] = state
  end
  return states
end

local function read_shared(call, tasks, freshness)
  local state, problem = read.one(call, tasks[1], freshness)
  return repeated(state, #tasks), problem
end

---For tasks on one document. Returns the state to go on with.
---@param call mongo_occ.Call
---@param tasks mongo_occ.Task[] Each has a `once` key.
---@param state mongo_occ.State|false It has just been read.
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function recall.one(call, tasks, state)
  local states, problem = consult(call, tasks, repeated(state, #tasks), read_shared)
  if not states then
    return nil, problem
  end
  local searched = states[1]
  for _, task in ipairs(tasks) do
    if searched and is_new(task, searched) then
      problem = trim.all(call, { task }, states)
      break
    end
  end
  if tasks[2] and not problem and states[1] ~= searched then
    -- The trim may have taken out a key that another task repeats.
    states, problem = consult(call, tasks, repeated(states[1], #tasks), read_shared)
  end
  if not states or problem then
    return nil, problem
  end
  return states[1]
end

---The same for tasks with a document each.
---@param call mongo_occ.Call
---@param tasks mongo_occ.Task[]
---@param stored (mongo_occ.State|false)[]
---@param is_whole? boolean One repeat makes them all repeats.
---@return (mongo_occ.State|false)[]?, mongo_occ.Failure?
function recall.many(call, tasks, stored, is_whole)
  local states, problem = consult(call, tasks, stored, read.many)
  if not states then
    return nil, problem
  end
  local writers = {}
  for i, task in ipairs(tasks) do
    if is_new(task, states[i]) then
      writers[i] = states[i] and task or nil
    elseif is_whole then
      return states
    end
    host.breathe(call.client.host)
  end
  problem = trim.all(call, writers, states)
  return not problem and states or nil, problem
end

return recall
