-- What every host must do. Each behaviour runs in a coroutine of the host, on a collection that
-- holds { _id = 1, n = 0, version = 1 } and its like with the id 2.
local inbox = require "mongo_occ.io.inbox"
local occ = require "mongo_occ"
local tools = require "spec.hosts.support.tools"

local equal, fails = tools.equal, tools.fails

local behaviours = {}

-- `needs.fault` and `needs.rule` are for a proxy before the server.
local function it(name, needs, run)
  needs.name, needs.run = name, run
  behaviours[#behaviours + 1] = needs
end

local function hold(command, times, delay)
  return { fault = "hold_reply", rule = { commands = { command }, times = times, delay = delay } }
end

local function increment(doc)
  doc.n = doc.n + 1
end

local function start_get(t, coll)
  return t:start(function()
    return coll:get(1)
  end)
end

local function await_load(t, client, in_flight, queued)
  t:await(function()
    local stats = client:stats()
    return stats.in_flight == in_flight and stats.queued == queued
  end)
end

local function await_write(t, n)
  local observer = t:open()
  t:await(function()
    return assert(observer:get(1)).n == n
  end)
end

it("makes the basic calls", {}, function(t)
  local first = assert(t.coll:insert { _id = "ada", n = 1 }).version
  equal(true, first >= 1e13 and first <= 9e13)
  equal(first + 1, t.coll:update_if("ada", first, { ["$inc"] = { n = 1 } }))
  fails("conflict", t.coll:replace_if("ada", first, { n = 0 }))
  equal(3, assert(t.coll:modify("ada", increment)).n)
  equal(3, #assert(t.coll:find()))
  local next_doc = t.coll:scan()
  equal(1, next_doc()._id)
  equal(3, t.coll:count())
  local cursor = t.client:cursor(occ.ordered("find", t.name, "batchSize", 1))
  equal(3, cursor()._id + cursor()._id)
  cursor:close()
  equal(true, t.coll:delete_if("ada", first + 2))
  fails("not_found", t.coll:get("ada"))
  equal(1, assert(t.client:command { ping = 1 }).ok)
end)

it("lets other coroutines work while one waits", hold("update"), function(t)
  local slow = t:start(function()
    return t.coll:modify(1, increment)
  end)
  await_write(t, 1)
  for n = 1, 5 do
    equal(n, assert(t.coll:modify(2, increment)).n)
  end
  equal(nil, slow.results)
  t.client:close()
  t:join(slow)
end)

-- A caller that is not woken still finds its reply when its wait ends, so this counts the wakes.
it("wakes every caller, past job 2^31 and 2^32 too", hold("find", 100, 0.2), function(t)
  local box, woken = inbox.of(t.client.host), 0
  local Event = getmetatable(t.client.host.event())
  local wake = Event.wake
  function Event.wake(event)
    woken = woken + 1
    wake(event)
  end
  for _, number in ipairs { 2 ^ 31 - 3, 2 ^ 32 - 3 } do
    box.last_number = number
    t:together(6, function(i)
      equal(i % 2 + 1, assert(t.coll:get(i % 2 + 1))._id)
    end)
  end
  Event.wake = wake
  -- One that wakes by itself at the moment of its reply needs no wake.
  assert(woken >= 10, "woke " .. woken)
end)

it("ends a read at its deadline", hold("find"), function(t)
  assert(t.client:command { ping = 1 })
  local began = t.now()
  fails("unavailable", t.coll:get(1, { timeout = 0.3 }))
  assert(t.now() - began >= 0.29 and t.now() - began < 5)
  equal(0, assert(t.coll:get(1)).n)
end)

it("ends an unanswered write as unknown", hold("update", 100), function(t)
  assert(t.coll:get(1))
  fails("unknown", t.coll:update_if(1, 1, { ["$inc"] = { n = 1 } }, { timeout = 0.5 }))
  await_write(t, 1)
  equal(1, t.client:stats().unknown)
end)

it("ends the calls of a client that is closed", hold("update"), function(t)
  local coll, client = t:open { threads = 1, timeout = 60 }
  local sent = t:start(function()
    return coll:modify(1, increment)
  end)
  await_write(t, 1)
  local queued = t:start(function()
    return coll:update_if(2, 1, { ["$inc"] = { n = 1 } })
  end)
  local behind = t:start(function()
    return coll:modify(1, increment)
  end)
  await_load(t, client, 1, 1)
  client:close()
  fails("unknown", t:join(sent))
  fails("closed", t:join(queued))
  fails("closed", t:join(behind))
  fails("closed", coll:get(1))
  equal(1, assert(t.coll:get(1)).n)
  equal(0, assert(t.coll:get(2)).n)
end)

it("answers overloaded, without waiting, when the queue is full", hold("find"), function(t)
  local coll, client = t:open { threads = 1, max_queue = 2, timeout = 60 }
  local tasks = { start_get(t, coll), start_get(t, coll), start_get(t, coll) }
  await_load(t, client, 1, 2)
  -- A call that yielded would end this coroutine's resume with no results.
  fails("overloaded", coroutine.wrap(coll.get)(coll, 1))
  client:close()
  for _, task in ipairs(tasks) do
    fails("closed", t:join(task))
  end
end)

it("combines changes to one document, and gives each caller its own state", {}, function(t)
  local seen = {}
  t:together(40, function()
    for _ = 1, 5 do
      local doc = assert(t.coll:modify(1, increment))
      equal(doc.n + 1, doc.version)
      equal(nil, seen[doc.n])
      seen[doc.n] = true
    end
  end)
  equal(200, assert(t.coll:get(1)).n)
  local stats = t.client:stats()
  assert(stats.combined > 100, "combined " .. stats.combined)
  equal(200, stats.commits + stats.combined)
  equal(0, stats.in_flight + stats.queued + stats.unknown)
end)

it("keeps exact totals between clients that conflict", {}, function(t)
  local colls = { t.coll, (t:open()), (t:open(nil, { combine = false })) }
  t:together(12, function(i)
    for _ = 1, 3 do
      assert(colls[i % 3 + 1]:modify(1, increment))
    end
  end)
  equal(36, assert(t.coll:get(1)).n)
end)

it("lets a function yield, in its caller's coroutine", { yields_in_pcall = true }, function(t)
  t:together(8, function()
    local caller = coroutine.running()
    assert(t.coll:modify(1, function(doc)
      equal(caller, (coroutine.running()))
      t.sleep(0.005)
      doc.n = doc.n + assert(t.coll:get(2)).version
    end))
  end)
  equal(8, assert(t.coll:get(1)).n)
end)

it("leaves edits made during a save pending", hold("update", 1, 0.4), function(t)
  local doc = assert(t.coll:get(1))
  local first = t:start(function()
    doc.n = 1
    return t.coll:save(doc)
  end)
  t:await(function()
    return doc.n == 1
  end)
  doc.n, doc.late = 2, true
  equal(1, doc.version)
  assert(t:join(first))
  local stored = assert(t.coll:get(1))
  equal("1 nil", stored.n .. " " .. tostring(stored.late))
  equal(3, assert(t.coll:save(doc)).version)
  stored = assert(t.coll:get(1))
  equal("2 true", stored.n .. " " .. tostring(stored.late))
end)

it("runs batches side by side", {}, function(t)
  local ids = {}
  for i = 1, 30 do
    ids[i] = "item" .. i
  end
  t:together(3, function()
    assert(t.coll:modify_many(ids, increment, { create = { n = 0 } }))
  end)
  local docs = assert(t.coll:get_many(ids))
  for _, doc in ipairs(docs) do
    equal(3, doc.n)
    increment(doc)
  end
  assert(t.coll:save_many(docs))
  equal(30, #assert(t.coll:find { n = 4 }))
end)

it("runs transactions side by side", {}, function(t)
  t:together(6, function()
    assert(t.client:transact({ { t.coll, 1 }, { t.coll, 2 } }, function(from, to)
      from.n, to.n = from.n - 1, to.n + 1
    end))
  end)
  equal(-6, assert(t.coll:get(1)).n)
  equal(6, assert(t.coll:get(2)).n)
end)

it("lets the loop run while occ.retry backs off", {}, function(t)
  local version, attempts = 99, 0
  local function correct_later()
    t:start(function()
      t.sleep(0.01)
      version = 1
    end)
  end
  local result = occ.retry(function(attempt)
    attempts = attempt
    return t.coll:update_if(1, version, { ["$inc"] = { n = 1 } })
  end, {
    on_retry = correct_later,
    backoff = function()
      return 0.2
    end,
  })
  equal(2, result)
  equal(2, attempts)
  equal(1, t.client:stats().conflicts)
  equal(1, t.client:stats().retries)
end)

it("waits for a change and follows a stream, until the client closes", {}, function(t)
  local coll, client = t:open()
  local stream = assert(coll:watch())
  local function start(method, ...)
    local arguments = { ... }
    return t:start(function()
      return method(arguments[1], arguments[2], arguments[3])
    end)
  end
  local changed, idle = start(coll.wait, coll, 1, 1), start(coll.wait, coll, 2, 1)
  local event = start(stream.next, stream)
  fails("unchanged", coll:wait(2, 1, { timeout = 0.15 }))
  assert(t.coll:modify(1, increment))
  equal(1, t:join(changed).n)
  equal("n", t:join(event).paths[1])
  event = start(stream.next, stream)
  t.sleep(0.02)
  client:close()
  fails("closed", t:join(idle))
  fails("closed", t:join(event))
end)

-- Runs the behaviour at `index`, and raises if it fails.
function behaviours.run(loop, index, uri, name)
  local t = tools.new(loop, uri, name)
  behaviours[tonumber(index)].run(t)
  t:close()
end

return behaviours
