-- update_many changes each match once, and reaches each holder, whenever leases begin and end.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local transport = require "mongo_occ.io.transport"

local ADD = { ["$inc"] = { gold = 5 }, ["$pull"] = { items = "sword" } }

local function open(options)
  local t = db.open(options)
  t.game = t:rival()
  for id = 1, 3 do
    assert(t.game:insert { _id = id, gold = 100 })
  end
  return t
end

local function log_in(t, id)
  local lease = assert(t.game:acquire(id, { save_every = false }))
  lease.doc.gold, lease.doc.items = lease.doc.gold - 30, { "sword" }
  return lease
end

-- Runs `interruption` before a call's nth wait for the server. Returns whether there was one.
local function interrupt(t, nth, interruption)
  local originals, left = {}, nth
  for _, name in ipairs { "fetch", "run", "run_all" } do
    originals[name] = transport[name]
    transport[name] = function(call, ...)
      left = call.client == t.client and left - 1 or left
      if left == 0 then
        left = -1
        interruption()
      end
      return originals[name](call, ...)
    end
  end
  local ok, count, message = pcall(t.coll.update_many, t.coll, occ.ALL, ADD)
  for name, original in pairs(originals) do
    transport[name] = original
  end
  assert(ok, count)
  assert.equal(3, count, message)
  return left < 0
end

local function gold(t)
  local list = {}
  for i, doc in ipairs(t:all()) do
    list[i] = doc.gold
  end
  return list
end

describe("update_many", function()
  for _, has_holder in ipairs { false, true } do
    it(
      "counts once if an acquire falls at any step, with "
        .. (has_holder and "one" or "no")
        .. " other lease",
      function()
        for nth = 1, math.huge do
          local t, late = open(), nil
          local early = has_holder and log_in(t, 1)
          if not interrupt(t, nth, function()
            late = log_in(t, 2)
          end) then
            assert.is_true(nth > 2)
            break
          end
          local came_first = late.doc.gold == 70
          assert(t.other_client:release_all())
          assert.same({ early and 75 or 105, 75, 105 }, gold(t))
          assert.same(came_first and {} or { "sword" }, t:stored(2).items)
        end
      end
    )
  end

  it("counts once if a release falls at any step", function()
    for nth = 1, math.huge do
      local t = open()
      local lease = log_in(t, 1)
      if not interrupt(t, nth, function()
        assert(lease:release())
      end) then
        assert.is_true(nth > 4)
        break
      end
      assert.same({ 75, 105, 105 }, gold(t))
    end
  end)

  it("leaves no log behind if a dead holder's lease is ended at any step", function()
    for nth = 1, math.huge do
      local t = open()
      log_in(t, 1)
      local record = { q = { _id = t:stored(1)._occ.lease.holder }, limit = 1 }
      t:command("delete", "occ_leases", "deletes", { record })
      local tool = db.connect(t.uri):collection(t.name)
      if
        not interrupt(t, nth, function()
          assert(tool:modify(1, function() end))
        end)
      then
        break
      end
      -- Nobody would clear it, and once it was full no update could land.
      assert.is_nil(t:stored(1)._occ.lease.logged)
      assert.same({ 105, 105, 105 }, gold(t))
    end
  end)

  it("reaches a new holder whose first spare fields overlapping calls have used", function()
    local used = {}
    for digit in ("0123456789abcdef"):gmatch(".") do
      used["_occ.lease.spare." .. digit] = true
    end
    for nth = 1, math.huge do
      local t = open()
      if
        not interrupt(t, nth, function()
          log_in(t, 2)
          t:update(2, { ["$unset"] = used })
        end)
      then
        break
      end
      assert(t.other_client:release_all())
      assert.same({ 105, 75, 105 }, gold(t))
    end
  end)

  it("reaches holders through mongos, and under a collation", function()
    local t = open { server = servers.shared_cluster() }
    local lease = log_in(t, 1)
    local collation = { locale = "en", strength = 2 }
    assert.equal(
      3,
      t.coll:update_many(occ.ALL, { ["$inc"] = { gold = 5 } }, { collation = collation })
    )
    assert(lease:release())
    assert.same({ 75, 105, 105 }, gold(t))
  end)
end)
