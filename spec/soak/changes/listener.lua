-- Waits for each quiet document, and follows the collection with three streams: a quick one, one
-- that naps, and one that keeps starting again from its token. Each result is a `get` in the
-- journal, with the listener's name as `id`, the version as `total`, and what was seen as `amount`.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local world = require "spec.soak.changes.world"

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

-- After the writers have stopped, the streams get this long to catch up.
local DRAIN = 8

local writer = Writer.new(settings, settings.name, clock.now, loop.host)
local coll, tasks = world.collection(writer.client), {}

local function record(name, key, began, version, failure, seen)
  local call = { op = "get", id = name, collection = world.COLLECTION, keys = { key } }
  call.began, call.deadline, call.amount, call.total = began, began, seen, version
  writer.journal:before(call)
  writer:finish(call, failure, {})
end

local function follow(name, stream, between)
  name = settings.name .. " " .. name
  while true do
    local event, _, failure = stream:next { timeout = 1 }
    if event or failure.kind ~= "unchanged" then
      record(name, event and event.id or "-", clock.now(), event and event.version, failure)
    end
    if failure and failure.kind == "closed" then
      return
    end
    stream = between(stream) or stream
  end
end

local function restart(stream)
  local fresh = math.random() < 0.02 and coll:watch { after = stream:token(), timeout = 3 }
  if fresh then
    stream:close()
  end
  return fresh
end

local function nap(stream)
  if math.random() < 0.002 and not writer:is_stopped() then
    loop.sleep(5)
  end
  if settings.sabotage == "token" and math.random() < 0.02 then
    return coll:watch()
  end
  return stream
end

for name, between in pairs { quick = function() end, napping = nap, restarting = restart } do
  local stream = not settings.standalone and assert(coll:watch())
  tasks[#tasks + 1] = stream and function()
    follow(name, stream, between)
  end or nil
end

for key = 1, world.QUIET do
  tasks[#tasks + 1] = function()
    local seen = false
    repeat
      local began = clock.now()
      local doc, _, failure = coll:wait(tostring(key), seen, { timeout = 600 })
      record("wait", tostring(key), began, doc and doc.version, failure, seen or 0)
      seen = doc and doc.version or seen
    until failure and failure.kind == "closed"
  end
end

tasks[#tasks + 1] = function()
  record("start", "-", clock.now())
  loop.wait_until(function()
    return writer:is_stopped()
  end)
  loop.sleep(DRAIN)
  writer.client:close()
end
loop.run(tasks)
