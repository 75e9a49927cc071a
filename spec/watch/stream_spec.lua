local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.watch.support"

local INCREMENT = support.INCREMENT

-- The events up to an insert of "end", each in words.
local function drain(t, stream)
  assert(t.rivals:insert { _id = "end" })
  local lines = {}
  while true do
    local event = assert(stream:next())
    if event.id == "end" then
      return lines
    end
    local words =
      { event.kind, event.id, event.version or "-", table.concat(event.paths or {}, ",") }
    lines[#lines + 1] = table.concat(words, " "):gsub(" $", "")
  end
end

describe("watch", function()
  it("gives the changes from now, in order", function()
    local t = support.open()
    local stream = assert(t.coll:watch())
    assert(t.rivals:insert { _id = 2, old = 1, bag = { 1, 2 } })
    assert(t.rivals:update(2, { ["$set"] = { ["bag.1"] = 3, a = 1 }, ["$unset"] = { old = 1 } }))
    t:update(2, { ["$set"] = { a = 2 } })
    t:update(2, { version = 7 })
    assert(t.rivals:delete(2))
    assert.same(
      { "insert 2 1", "update 2 2 a,bag.1,old", "update 2 - a", "update 2 7", "delete 2 -" },
      drain(t, stream)
    )
    db.fails("unchanged", stream:next { timeout = 0.05 })
    assert(t.rivals:update(1, INCREMENT))
    local event = assert(stream:next())
    assert.same(
      { kind = "update", id = 1, version = 2, paths = { "n" }, token = event.token },
      event
    )
  end)

  it("adds the present document, which can be saved", function()
    local t = support.open()
    assert(t.rivals:insert { _id = 2 })
    local stream = assert(t.coll:watch { documents = true })
    assert(t.rivals:update(1, INCREMENT))
    assert(t.rivals:update(1, INCREMENT))
    assert(t.rivals:update(2, INCREMENT))
    assert(t.rivals:delete(2))
    local event = assert(stream:next())
    assert.same({ 2, 3 }, { event.version, event.doc.version })
    event.doc.n = 9
    assert(t.coll:save(event.doc))
    assert.equal(9, assert(stream:next()).doc.n)
    assert.is_nil(assert(stream:next()).doc)
    assert.equal("delete", assert(stream:next()).kind)
  end)

  it("resumes after any event, whatever the type of its id", function()
    local t = support.open()
    local stream = assert(t.coll:watch())
    local ids = { 1.5, occ.int64(7), occ.decimal("2.50"), { a = 0.25 }, "x", occ.object_id(), 3 }
    for _, id in ipairs(ids) do
      assert(t.rivals:insert { _id = id })
    end
    local events = {}
    for i = 1, #ids do
      events[i] = assert(stream:next())
      assert(t.coll:get(events[i].id))
    end
    -- Another URI has another feed, which must ask the server.
    local elsewhere = db.connect(t.server:uri(t.database, { appName = db.unique_name() }))
    for i = 1, #ids - 1 do
      local resumed = assert(elsewhere:collection(t.name):watch { after = events[i].token })
      assert.same(events[i + 1], assert(resumed:next()))
    end
  end)

  it("has a token that advances while idle, and never past an event", function()
    local t = support.open()
    local stream = assert(t.coll:watch())
    local first = stream:token()
    clock.wait_until("the token to advance", function()
      assert(t.other_client:collection(t.name .. "_other"):insert {})
      db.fails("unchanged", stream:next { timeout = 0.05 })
      return stream:token() ~= first
    end)
    local other = assert(t.coll:watch())
    assert(t.rivals:update(1, INCREMENT))
    assert(t.rivals:update(1, INCREMENT))
    assert(other:next() and other:next())
    assert.equal(2, assert(assert(t.coll:watch { after = stream:token() }):next()).version)
    assert.equal(2, assert(stream:next()).version)
    stream:close()
    assert.equal(3, assert(assert(t.coll:watch { after = stream:token() }):next()).version)
  end)

  it("leaves out the library's own writes", function()
    local t = support.open()
    assert(t.rivals:insert { _id = 2, n = 0 })
    t:put { _id = 3 }
    local stream, expected = assert(t.coll:watch()), {}
    t:update(1, { ["$set"] = { ["_occ.turn"] = { id = occ.object_id() } } })
    t:update(1, { ["$unset"] = { ["_occ.turn"] = true } })
    assert(t.client:transact({ { t.coll, 1 }, { t.coll, 3 }, { t.coll, 2 } }, function(_, _, doc)
      doc.n = 1
    end))
    expected[1] = "update 2 2 n"
    for i = 1, 34 do
      assert(t.coll:modify(1, function(doc)
        doc.n = i
      end, { once = "key" .. i }))
      expected[#expected + 1] = ("update 1 %d n"):format(i + 1)
    end
    assert.is_string(t:stored(1)._occ.archive)
    assert.same(expected, drain(t, stream))
  end)

  it("gives a transaction's change of nothing but the version", function()
    local t = support.open()
    local stream = assert(t.coll:watch())
    local function touch()
      return { occ.update(t.coll, 1, { ["$set"] = { n = 0 } }) }
    end
    assert(t.rivals:insert { _id = 2 })
    assert(t.client:transact({ { t.coll, 2 } }, touch))
    assert.equal("insert", assert(stream:next()).kind)
    local event = assert(stream:next())
    assert.same({ 1, 2, {} }, { event.id, event.version, event.paths })
  end)

  it("lets a reader that fell behind catch up, while another keeps up", function()
    local t = support.open()
    local slow, quick, id = assert(t.coll:watch()), assert(t.coll:watch()), 1
    for _ = 1, 7 do
      local docs = {}
      for i = 1, 1000 do
        docs[i] = { _id = id + i }
      end
      t:put((table.unpack or unpack)(docs))
      for _ = 1, 1000 do
        id = id + 1
        assert(assert(quick:next()).id == id)
      end
    end
    assert.equal(2, assert(slow:next()).id)
    assert.equal(2, #support.streams(t))
    for expected = 3, id do
      assert(assert(slow:next()).id == expected)
    end
    assert.same({}, drain(t, slow))
  end)

  it("gives each event to one of the coroutines that share a stream, until it closes", function()
    local t = support.open()
    local stream, versions = assert(t.coll:watch { documents = true }), {}
    local function read()
      while true do
        local event, _, failure = stream:next { timeout = 1000 }
        if not event then
          return failure.kind
        end
        versions[#versions + 1] = event.version
      end
    end
    local results = loop.run {
      read,
      read,
      function()
        for _ = 1, 5 do
          assert(t.coll:update(1, INCREMENT))
        end
        loop.wait_until(function()
          return #versions >= 5
        end)
        stream:close()
      end,
    }
    assert.same({ { "closed" }, { "closed" }, {} }, results)
    assert.same({ 2, 3, 4, 5, 6 }, versions)
  end)

  it("gives the events before a drop, and then history_lost for good", function()
    local t = support.open()
    local stream = assert(t.coll:watch())
    assert(t.rivals:update(1, INCREMENT))
    t:command("drop", t.name)
    assert(t.rivals:insert { _id = 5 })
    assert.equal(2, assert(stream:next()).version)
    db.fails("history_lost", stream:next())
    db.fails("history_lost", stream:next())
    assert.same({}, drain(t, assert(t.coll:watch())))
  end)

  it("is history_lost where the server says that its oplog has moved on", function()
    local t = support.open()
    local old = assert(t:rival():watch()):token()
    t:fail_command({ failCommands = { "getMore" }, errorCode = 286 }, "alwaysOn")
    db.fails("history_lost", assert(t.coll:watch { after = old }):next())
  end)

  it("refuses text that is no token, a standalone, and a closed client", function()
    local t = support.open()
    for _, text in ipairs { "", "last", "82AB", ("82"):rep(500000) .. "!" } do
      db.fails("invalid", t.coll:watch { after = text })
    end
    local stream = assert(t.coll:watch())
    t.client:close()
    db.fails("closed", stream:next())
    db.fails("closed", t.coll:watch())
    assert.is_string(stream:token())
    local alone = support.open { server = servers.shared_standalone() }
    assert.matches("needs a replica set", db.fails("server", alone.coll:watch()).message)
  end)

  if support.is_main_runtime() then
    it("works through mongos, and leaves out guards on both shards", function()
      local t = db.open { server = servers.shared_cluster() }
      t.server:shard(t.database .. "." .. t.name, { _id = 1 }, { _id = 10 })
      t.rivals = t:rival()
      assert(t.rivals:insert_many { { _id = 1 }, { _id = 2 }, { _id = 11 } })
      local stream = assert(t.coll:watch())
      assert(t.client:transact({ { t.coll, 1 }, { t.coll, 11 }, { t.coll, 2 } }, function(_, _, doc)
        doc.n = 1
      end))
      assert(t.rivals:update(11, INCREMENT))
      local lines = {}
      clock.wait_until("both events", function()
        -- An idle shard, or config server, would hold them back for ten seconds.
        assert(t.server:admin("appendOplogNote", 1, "data", { spec = 1 }))
        t.server.sets[1]:admin("appendOplogNote", 1, "data", { spec = 1 })
        local event = stream:next { timeout = 0.1 }
        lines[#lines + 1] = event and event.id .. " " .. event.version
        return lines[2]
      end, 30)
      assert.same({ "2 2", "11 2" }, lines)
    end)
  end
end)
