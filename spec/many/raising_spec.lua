-- An error from the program's own code must not hide what a batch stored, or stop a lease's saves.
local db = require "spec.support.db"
local leases = require "spec.leases.support"
local loops = require "spec.hosts.support.loops"

-- Not even describing it works.
local ERROR = setmetatable({}, {
  __tostring = function()
    return {}
  end,
})
local PAY = { ["$inc"] = { gold = 10, version = 1 } }

local function raise()
  error(ERROR)
end

local function gold(t)
  local amounts = {}
  for i, doc in ipairs(t:all()) do
    amounts[i] = doc.gold
  end
  return amounts
end

-- Three tables that have each earned 1 gold. The last two are stale.
local function three_tables(options)
  options.merge = { gold = "sum" }
  local t, docs = db.open { collection = options }, {}
  for id = 1, 3 do
    docs[id] = assert(t.coll:insert { _id = id, gold = 0 })
    docs[id].gold = 1
  end
  t:update(2, PAY)
  t:update(3, PAY)
  return t, docs
end

local function assert_aborted(item)
  assert.equal("aborted", item.kind)
  assert.is_true(rawequal(ERROR, item.reason))
end

local function raise_for_2(_, failure)
  return failure.key == 2 and raise()
end

describe("an error in a collection's callback", function()
  it("on_retry fails only its own table of save_many, which keeps its edits", function()
    local t, docs = three_tables { on_retry = raise_for_2 }
    local items = db.fails("partial", t.coll:save_many(docs)).items
    assert.same({ false, false }, { items[1], items[3] })
    assert_aborted(items[2])
    assert.same({ 1, 10, 11 }, gold(t))
    assert(t.coll:save(docs[2], { on_retry = function() end }))
    assert.same({ 1, 11, 11 }, gold(t))
  end)

  it("on_retry fails a lone table of save_many in the same way", function()
    local t, docs = three_tables { on_retry = raise }
    assert_aborted(db.fails("partial", t.coll:save_many { docs[2] }).items[1])
  end)

  it("on_retry fails only its own document of modify_many", function()
    local t = three_tables { on_retry = raise_for_2 }
    local function earn(doc, attempt)
      doc.gold = doc.gold + 1
      if attempt == 1 then
        t:update(doc._id, PAY)
      end
    end
    assert_aborted(db.fails("partial", t.coll:modify_many({ 2, 3 }, earn)).items[1])
    assert.same({ 0, 20, 21 }, gold(t))
  end)

  it("backoff fails the tables of save_many that were to wait", function()
    local t, docs = three_tables { backoff = raise }
    local items = db.fails("partial", t.coll:save_many(docs)).items
    assert_aborted(items[2])
    assert_aborted(items[3])
    assert.same({ 1, 10, 10 }, gold(t))
  end)

  for _, name in ipairs { "on_retry", "backoff" } do
    it(name .. " reaches the caller of a lone save", function()
      local t, docs = three_tables { [name] = raise }
      assert.is_true(rawequal(ERROR, select(2, pcall(t.coll.save, t.coll, docs[2]))))
      assert.same({ 0, 10, 10 }, gold(t))
    end)
  end
end)

describe("an error in a lease's background save", function()
  local cases = {
    on_retry = { collection = { on_retry = raise } },
    backoff = { collection = { backoff = raise } },
  }
  -- Lua 5.1 cannot catch the error of a callback that may wait.
  cases.on_change = (_VERSION ~= "Lua 5.1" or jit) and { on_change = raise } or nil

  for name, case in pairs(cases) do
    it("is a notice, and the save lands: " .. name, function()
      local loop = loops[pcall(require, "cqueues") and "cqueues" or "polling"]()
      local notices, saved = {}, nil
      local function on_notice(notice)
        notices[#notices + 1] = notice.kind .. ": " .. notice.message
      end
      local client = { host = loop.host, on_notice = on_notice }
      local t = leases.open { client = client, collection = case.collection }
      loop.spawn(function()
        local lease = assert(t.coll:acquire(1, { save_every = 0.05, on_change = case.on_change }))
        lease.doc.gold = lease.doc.gold + 1
        t:update(1, PAY)
        for _ = 1, 1000 do
          saved = t:stored(1).gold
          if saved == 111 then
            break
          end
          loop.sleep(0.01)
        end
        t:update(1, PAY)
        lease.doc.gold = lease.doc.gold + 1
        assert(t.client:release_all())
      end)
      loop.run()
      assert.same({ 111, 122 }, { saved, t:stored(1).gold })
      assert.matches("^callback_error: .*" .. name .. " raised an error", notices[1])
    end)
  end
end)

describe("an error in a table's __pairs", function()
  local BROKEN = { __pairs = raise }

  it("fails only that table of save_many", function()
    local t, docs = three_tables {}
    docs[2].bag = setmetatable({}, BROKEN)
    assert_aborted(db.fails("partial", t.coll:save_many(docs)).items[2])
    assert.same({ 1, 10, 11 }, gold(t))
  end)

  it("stops a long insert_many before it stores anything", function()
    local t, docs = db.open(), {}
    for id = 1, 2600 do
      docs[id] = { _id = id }
    end
    docs[2550].bag = setmetatable({}, BROKEN)
    assert.is_true(rawequal(ERROR, select(2, pcall(t.coll.insert_many, t.coll, docs))))
    assert.equal(0, t.coll:count())
  end)
end)
