local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local SET = { ["$set"] = { n = 1 } }

local function increment(doc)
  doc.n = doc.n + 1
end

-- A fixture with one document. `t.events` and `t.notices` fill up; `also` runs inside on_call.
local function open(also, options)
  local events, notices = {}, {}
  options = options or {}
  options.client = {
    host = loop.host,
    on_call = function(event)
      events[#events + 1] = event
      return also and also(event)
    end,
    on_notice = function(notice)
      notices[#notices + 1] = notice
    end,
  }
  local t = db.open(options)
  t:put { _id = 1, n = 0, version = 1 }
  t.events, t.notices = events, notices
  return t
end

local function summary(events)
  local words = {}
  for i, event in ipairs(events) do
    words[i] = event.call
      .. (event.key and "(" .. event.key .. ")" or "")
      .. (event.failure and " " .. event.failure.kind or "")
  end
  return table.concat(words, ", ")
end

local function interfere(t)
  return assert(t:rival():update(1, { ["$inc"] = { rival = 1 } })) and true
end

describe("on_call", function()
  it("gets the call, the collection, the key, the time, the attempts and the failure", function()
    local t = open()
    assert(t.coll:modify(1, function(doc, attempt)
      increment(doc)
      loop.sleep(0.01)
      return attempt == 3 or interfere(t)
    end))
    local failure = db.fails("not_found", t.coll:get(2))
    assert.is_true(t.events[1].seconds >= 0.03)
    t.events[1].seconds, t.events[2].seconds = nil, nil
    assert.same({
      { call = "modify", collection = t.name, key = 1, attempts = 3 },
      { call = "get", collection = t.name, key = 2, attempts = 1, failure = failure },
    }, t.events)
    assert.equal(failure, t.events[2].failure)
  end)

  it("hears once of each public call, and of no step inside one", function()
    local t = open()
    local coll, client = t.coll, t.client
    local doc = assert(coll:insert { _id = 2, n = 0 })
    assert(coll:save(doc) and coll:save_many { doc } and coll:refresh(doc) and coll:changes(doc))
    assert(client:save_atomically { doc } and client:transact({ { coll, 1 } }, increment))
    assert(coll:get_many { 1 } and coll:find() and coll:count() and coll:distinct("n"))
    assert(coll:modify_many({ 1, 2 }, increment) and coll:update(3, SET, { create = {} }))
    assert(coll:update_first({ _id = 3 }, SET) and coll:update_many(occ.ALL, SET))
    assert(coll:delete(3) and coll:insert_many { {} } and client:command { ping = 1 })
    db.fails("conflict", coll:update_if(1, 99, SET))
    db.fails("partial", coll:insert_many { { _id = 1 } })
    local lease = assert(coll:acquire(1))
    assert(lease:is_held() and lease:save() and lease:release() and client:release_all())
    client:stats()
    client:close()
    db.fails("closed", coll:get(1))
    assert.equal(
      "insert(2), save(2), save_many, refresh(2), changes(2), save_atomically, transact, get_many, "
        .. "find, count, distinct, modify_many, update(3), update_first(3), update_many, "
        .. "delete(3), insert_many, command, update_if(1) conflict, insert_many partial, "
        .. "acquire(1), save(1), release(1), release_all, get(1) closed",
      summary(t.events)
    )
  end)

  it("counts the attempts of a save that merges", function()
    local t = open(nil, { collection = { merge = true } })
    local doc = assert(t.coll:get(1))
    for attempts = 1, 2 do
      increment(doc)
      assert(t.coll:save(doc))
      assert.equal(attempts, t.events[#t.events].attempts)
      interfere(t)
    end
  end)

  it("leaves the number of a call's results as it was", function()
    local t = open()
    assert.equal(1, select("#", t.coll:get(1)))
    assert.equal(2, select("#", t.coll:modify(1, increment)))
    assert.equal(3, select("#", t.coll:get(2)))
  end)

  it("hears of each page that an iterator waits for, and of its failure", function()
    local t = open()
    t:put({ _id = 2 }, { _id = 3 })
    local count = 0
    for _ in t.coll:scan() do
      count = count + 1
    end
    for _ in t.client:cursor(occ.ordered("find", t.name, "batchSize", 2)) do
      count = count + 1
    end
    assert.equal(6, count)
    assert.has_error(t.coll:scan { ["$bad"] = 1 })
    assert.has_error(function()
      t.client:cursor { noSuchCommand = 1 }()
    end)
    assert.equal("scan, scan, cursor, cursor, scan server, cursor server", summary(t.events))
    assert.equal(2, t.client:stats().failures.server)
  end)

  it("changes no result by raising, and its error becomes a notice", function()
    for _, raised in ipairs { "broken", setmetatable({}, { __tostring = error }) } do
      local t = open(function()
        error(raised)
      end)
      local results = loop.run {
        function()
          return t.coll:modify(1, increment)
        end,
      }
      assert.equal(1, results[1][1].n)
      db.fails("not_found", t.coll:get(2))
      assert.same({ 2, "callback_error" }, { #t.notices, t.notices[1].kind })
      assert.matches("^on_call raised an error: ", tostring(t.notices[1]))
    end
  end)

  it("can call the library, and meanwhile hears of other coroutines' calls", function()
    local t, tasks = nil, {}
    t = open(function()
      assert(t.coll:update("log", { ["$inc"] = { n = 1 } }, { create = {} }))
    end)
    for i = 1, 10 do
      tasks[i] = function()
        assert(t.coll:modify(1, increment))
      end
    end
    loop.run(tasks)
    assert(t.coll:get(1))
    assert.same({ 11, 11, 10, {} }, { #t.events, t:stored("log").n, t:stored(1).n, t.notices })
  end)

  it("leaves misuse pointing at the caller's line", function()
    local t = open()
    local lease = assert(t.coll:acquire(1))
    for _, case in ipairs {
      't.coll:get(1, { timeuot = 1 }) -- unknown option "timeuot"',
      "t.coll:modify(nil, print) -- the key is nil",
      "t.coll.get(1) -- call a collection's methods with a colon",
      "t.client.command {} -- call a client's methods with a colon",
      "lease.save() -- call a lease's methods with a colon",
    } do
      local file =
        scratch.write(scratch.directory("misuse") .. "/a.lua", "local t, lease = ...\n" .. case)
      local _, message = pcall(assert(loadfile(file)), t, lease)
      assert.matches("a.lua:2: mongo_occ: " .. case:match("%-%- (.*)"), message, 1, true)
    end
    assert.equal("acquire(1)", summary(t.events))
  end)

  it("wraps nothing for a client without it", function()
    local watched, plain = open(), db.open()
    assert.not_equal(watched.coll.get, plain.coll.get)
    assert.equal(getmetatable(plain.coll).get, plain.coll.get)
    assert.equal(getmetatable(plain.client).command, plain.client.command)
  end)
end)

describe("client:stats()", function()
  it("counts each failed call once, by its kind", function()
    local t = db.open()
    assert(t.coll:insert { _id = 1, n = 0 })
    db.fails("not_found", t.coll:get(2))
    db.fails("not_found", t.coll:modify(2, increment))
    db.fails("partial", t.coll:insert_many { { _id = 1 }, { _id = 1 } })
    assert(t.coll:modify(1, function(doc, attempt)
      increment(doc)
      return attempt == 2 or interfere(t)
    end, { on_retry = function() end }))
    local stats, expected = t.client:stats(), {}
    local kinds = scratch.read(process.path("lua/mongo_occ/failure.lua"))
    for kind, meaning in kinds:gmatch('%-%-%-| "(.-)" # (.-)\n') do
      expected[kind] = not meaning:find("^Inside the library only") and 0 or nil
    end
    expected.not_found, expected.partial = 2, 1
    db.fails("not_found", t.coll:get(2)) -- Too late for `stats`, which is a copy.
    assert.same(expected, stats.failures)
    assert.same(expected, stats.pool.failures)
    assert.same(stats, stats.pool)
  end)

  it("has only numbers for pairs", function()
    local stats, count = db.open().client:stats(), 0
    for _, numbers in ipairs { stats, stats.pool } do
      for _, value in pairs(numbers) do
        count = count + 1 + value
      end
    end
    assert.equal(14, count)
  end)
end)

describe("the results of a parse that failed", function()
  it("are invalid in every call that they can be passed to whole", function()
    local coll = db.open().coll
    local _, cause = occ.parse("object_id", "bad")
    for _, name in ipairs { "get", "delete", "acquire" } do
      assert.matches(
        cause,
        db.fails("invalid", coll[name](coll, occ.parse("object_id", "bad"))).message,
        1,
        true
      )
    end
    db.fails("invalid", coll:insert(occ.from_json("{bad")))
  end)

  it("raise elsewhere, and the message names the cause", function()
    local coll = db.open().coll
    assert.error_matches(function()
      coll:modify(occ.parse("object_id", "bad"), increment)
    end, "gives nil for bad text")
    assert.error_matches(function()
      coll:get_many { 1, occ.parse("object_id", "bad") }
    end, "gives nil for bad text")
  end)
end)
