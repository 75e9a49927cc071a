-- Values on their way to a real server and back.
local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local cjson = require "cjson"
local core = require "mongo_occ.core"
local db = require "spec.support.db"
local new_model = require "spec.codec.support.model"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local array, doc, double, int32, int64 = bson.array, bson.doc, bson.double, bson.int32, bson.int64

describe("values", function()
  local t

  local function open(options)
    options.server = servers.shared_standalone()
    t = db.open(options)
  end

  -- Each document keeps its content under `v`, where key order is part of what is compared.
  local function put(id, bytes)
    t:put(occ.ordered("_id", id, "version", 1, "v", (assert(core.decode(bytes)))))
  end

  local function stored_bytes(id)
    return assert(occ.encode(t:stored(id).v))
  end

  -- Stores `before`, runs `change` on it in a modify, and expects `after`.
  local function changes(before, change, after)
    put(1, doc(before).bytes)
    assert(t.coll:modify(1, function(stored)
      change(stored.v)
    end))
    check.bytes(after, stored_bytes(1))
  end

  local function refuses(value, texts)
    check.invalid(texts, t.coll:insert { _id = 1, v = value })
    assert.same({}, t:all())
  end

  before_each(function()
    open {}
  end)

  it("keep empty arrays and documents apart", function()
    changes({ "bag", array {}, "opts", doc {}, "n", int32(1) }, function(v)
      v.n = 2
    end, { "bag", array {}, "opts", doc {}, "n", int32(2) })
  end)

  it("let a new {} become an array, which stays one when emptied", function()
    local held = assert(t.coll:insert { _id = 1, v = { bag = {} } })
    table.insert(held.v.bag, "axe")
    assert(t.coll:save(held))
    check.bytes({ "bag", array { "axe" } }, stored_bytes(1))
    table.remove(held.v.bag)
    assert(t.coll:save(held))
    check.bytes({ "bag", array {} }, stored_bytes(1))
  end)

  it("that cannot be stored are refused, and nothing is written", function()
    local backwards, cycle, deep = { [4] = 40, [2] = 20, [1] = 10 }, {}, {}
    cycle.self = cycle
    for _ = 1, 10000 do
      deep = { deep }
    end
    refuses({ 10, 20, [4] = 40 }, { '"v"' })
    refuses(backwards, { '"v"' })
    refuses({ [1001] = 3 }, { '"v"', "int_keys" })
    refuses("\255\254", { '"v"', "occ.binary" })
    refuses({ a = { b = print } }, { '"v.a.b"' })
    refuses(cycle, { "cycle" })
    refuses(deep, { "deeper" })
  end)

  it("may be as deep as the server takes, and change there", function()
    local deep = { n = 1, padding = ("x"):rep(1000) }
    local outer = deep
    for _ = 3, 180 do
      outer = { a = outer }
    end
    local held = assert(t.coll:insert { _id = 1, v = outer })
    local inner = held.v
    while inner.a do
      inner = inner.a
    end
    inner.n, deep.n = 2, 2
    assert(t.coll:save(held))
    assert.equal(occ.encode(outer), occ.encode(assert(t.coll:get(1)).v))
  end)

  it("have integer keys under int_keys, also 1 and 2", function()
    local players = t.client:collection(t.name, { int_keys = { "v.bag" } })
    local held = assert(players:insert { _id = 1, v = { bag = { 5, 6 } } })
    held.v.bag[1001] = 3
    assert(players:save(held))
    assert.same({ 5, 6, [1001] = 3 }, players:get(1).v.bag)
    check.bytes({ "bag", doc { "1", int32(5), "2", int32(6), "1001", int32(3) } }, stored_bytes(1))
  end)

  it("rewrite an array under int_keys as a map, with no padding", function()
    t.coll = t.client:collection(t.name, { int_keys = { "v.bag" } })
    changes({ "bag", array { "x" } }, function(v)
      v.bag[1001] = "y"
    end, { "bag", doc { "1", "x", "1001", "y" } })
  end)

  it("keep their number types", function()
    changes({ "a", int64(5), "b", double(2) }, function(v)
      v.a, v.b = v.a + 1, v.b + 1
    end, { "a", int64(6), "b", double(3) })
  end)

  it("tell the ids 2^53 and 2^53 + 1 apart", function()
    local low, high = occ.int64("9007199254740992"), occ.int64("9007199254740993")
    assert(t.coll:insert { _id = low, name = "low" })
    assert(t.coll:insert { _id = high, name = "high" })
    assert.equal("high", t.coll:get(t.coll:get(high)._id).name)
    assert.equal("low", t.coll:get(t.coll:get(low)._id).name)
  end)

  it("hold exact dates, and zero bytes in text", function()
    local v = { a = occ.date_ms(1700000000123), b = occ.date_ms(-1), c = "a\0b" }
    assert(t.coll:insert { _id = 1, v = v })
    assert.same(v, t.coll:get(1).v)
    check.bytes({ "a", bson.date(1700000000123), "b", bson.date(-1), "c", "a\0b" }, stored_bytes(1))
  end)

  it("keep their types and key order when an array shifts", function()
    local second, third = doc { "z", int64(1), "a", double(1) }, doc { "a", "", "z", double(1) }
    changes({ "bag", array { doc { "a", int32(1), "z", int32(1) }, second, third } }, function(v)
      table.remove(v.bag, 1)
    end, { "bag", array { second, third } })
  end)

  for _, key in ipairs { "a.b", "$x", "" } do
    it(("change under the key %q, at any level"):format(key), function()
      changes({ "k", "", key, int32(1) }, function(v)
        v[key] = 2
      end, { "k", "", key, int32(2) })
      for n = 1, 2 do
        assert(t.coll:modify(1, function(stored)
          stored[key] = n
        end))
        assert.same({ _id = 1, version = 2 + n, v = { k = "", [key] = 2 }, [key] = n }, t:stored(1))
      end
    end)
  end

  describe("in a large sub-document, which is changed by paths where it can be,", function()
    local padding = ("x"):rep(2000)

    it("take a new key order", function()
      changes({ "d", doc { "pad", padding, "a", "", "b", "" } }, function(v)
        v.d = occ.ordered("pad", padding, "b", "", "a", "")
      end, { "d", doc { "pad", padding, "b", "", "a", "" } })
    end)

    for _, keys in ipairs { { "-1", "9", "10", "Z", "_id", "é" }, { "9", "10", "007", "1a" } } do
      it("gain keys in the order " .. table.concat(keys, " "), function()
        local after = { "pad", padding }
        for i, key in ipairs(keys) do
          after[2 * i + 1], after[2 * i + 2] = key, ""
        end
        changes({ "d", doc { "pad", padding } }, function(v)
          for _, key in ipairs(keys) do
            v.d[key] = ""
          end
        end, { "d", doc(after) })
      end)
    end
  end)

  it("can be replaced and edited inside in one save", function()
    changes({ "a", doc { "x", int32(1), "y", int32(1) } }, function(v)
      v.a = { x = {} }
      v.a.x.deep = "in"
    end, { "a", doc { "x", doc { "deep", "in" } } })
  end)

  describe("in a web API", function()
    local PLAIN = { plain = true }
    local post

    before_each(function()
      post = assert(t.coll:insert {
        title = "Old",
        at = occ.date_ms(),
        price = occ.decimal("19.90"),
        comments = { { by = occ.object_id(), at = occ.date_ms(5) } },
      })
    end)

    local function send_back(json)
      return t.coll:modify(post._id, function()
        return occ.replace(assert(occ.from_json(json, PLAIN)))
      end)
    end

    it("come back from a GET and a PUT with only the title changed", function()
      local json = occ.to_json(t.coll:get(post._id), PLAIN)
      assert.is_false(select(2, assert(send_back(json))).changed)
      assert(send_back((json:gsub("Old", "New"))))
      post.title, post.version = "New", 2
      assert.same(post, t:stored(post._id))
    end)

    it("are not replaced by text that is no value of their type", function()
      check.invalid({ '"at"', "ISO 8601" }, send_back('{"at":"tomorrow"}'))
      assert.same(post, t:stored(post._id))
    end)

    it("are written straight from a call that has a second result", function()
      local function touch()
        return assert(t.coll:modify(post._id, function() end))
      end
      assert.equal(occ.to_json(post), occ.to_json(touch()))
      assert.equal(occ.encode(post), occ.encode(touch()))
      assert.same(occ.to_plain(post), occ.to_plain(touch()))
      local list = occ.to_json { post }
      assert.equal(list, occ.to_json(assert(t.coll:modify_many({ post._id }, function() end))))
      assert.equal(list, occ.to_json(t.coll:find()))
      assert.equal("[]", occ.to_json(t.coll:find { title = "None" }, PLAIN))
    end)

    it("go through cjson as a plain copy", function()
      assert.is_false(pcall(cjson.encode, post))
      local sent = cjson.decode(cjson.encode(occ.to_plain(post)))
      assert.same(cjson.decode(occ.to_json(post, PLAIN)), sent)
      assert.equal(post._id.hex, sent._id)
    end)
  end)

  it("need occ.ordered for a sort or an index on two keys", function()
    local function message_of(call, ...)
      local ok, result, message = pcall(call, t.coll, ...)
      return not ok and result or message
    end
    assert.matches("occ.ordered", message_of(t.coll.find, {}, { sort = { a = 1, b = 1 } }))
    assert.matches("occ.ordered", message_of(t.coll.create_index, { a = 1, b = 1 }))
    assert.equal("b_1_a_1", t.coll:create_index(occ.ordered("b", 1, "a", 1)))
  end)

  it("send under 1 KB for one number in 140 KB", function()
    open { proxy = true }
    local bag = {}
    for i = 1, 2000 do
      bag[i] = { id = i, count = 1, name = ("item"):rep(8) }
    end
    local held = assert(t.coll:insert { _id = 1, bag = bag })
    assert.is_true(#occ.encode(held) > 140000)
    t.proxy:take_commands()
    held.bag[1234].count = 2
    assert(t.coll:save(held))
    local commands = t.proxy:take_commands()
    assert.equal(1, #commands)
    assert.is_true(commands[1].size < 1000)
    assert.same(held, t:stored(1))
  end)

  it("match an independent model through random edits and saves", function()
    for seed = 1, 40 do
      local model, held = new_model(seed), {}
      for i = 1, 2 do
        local root, bytes = model:document()
        held[i] = { id = seed * 10 + i, root = root }
        put(held[i].id, bytes)
      end
      for round = 1, 6 do
        for _, one in ipairs(round % 3 == 1 and held or {}) do
          one.doc = assert(t.coll:get(one.id))
          model:attach(one.root, one.doc.v)
        end
        for _ = 1, model:random(6) do
          model:edit()
        end
        for _, one in ipairs(held) do
          assert(t.coll:save(one.doc))
          local where = ("seed %d, round %d"):format(seed, round)
          assert.equal(bson.hex(model:save(one.root)), bson.hex(stored_bytes(one.id)), where)
        end
      end
    end
  end)
end)
