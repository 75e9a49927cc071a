-- A write with a once key must leave its document where a repeat finds it.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local ONCE, OPEN, COUPON =
  { once = "k" }, occ.where("state", "open"), occ.where("coupons.code", "A")
local PAY = { ["$set"] = { paid = { ["$add"] = { "$paid", 10 } } } }

describe("a once key with a where key", function()
  local t

  local function open(options)
    t = db.open { collection = options }
    local coupons = { { code = "A" }, { code = "B" } }
    t:put { _id = 1, version = 1, state = "open", paid = 0, coupons = coupons, by = { id = 7 } }
  end

  local function refused(...)
    assert.matches("name it by its _id", db.fails("invalid", ...).message, 1, true)
    assert.equal(1, t:stored(1).version)
  end

  local function lands_once(call)
    local before = t:stored(1).paid
    assert.is_false(select(2, assert(call())).replayed)
    assert.is_true(select(2, assert(call())).replayed)
    assert.equal(before + 10, t:stored(1).paid)
  end

  it("refuses a pipeline that may change the key's fields", function()
    open()
    for _, stage in ipairs {
      { ["$set"] = { state = "paid" } },
      { ["$addFields"] = { state = { why = "paid" } } },
      { ["$unset"] = "state" },
      { ["$unset"] = { "x", "state" } },
      { ["$project"] = { state = 0 } },
      { ["$project"] = { paid = 1 } },
      { ["$project"] = { state = "$paid" } },
      { ["$replaceWith"] = { paid = "$paid" } },
      { ["$replaceRoot"] = { newRoot = { ["$mergeObjects"] = { "$$ROOT", { state = 1 } } } } },
      { ["$replaceWith"] = { ["$mergeObjects"] = { "$$ROOT", "$by" } } },
    } do
      refused(t.coll:update(OPEN, { PAY, stage }, ONCE))
    end
    refused(t.coll:update(occ.where("by.id", 7), { { ["$set"] = { by = { id = 8 } } } }, ONCE))
  end)

  it("takes a pipeline that leaves them alone", function()
    open()
    for i, stage in ipairs {
      { ["$set"] = { state = "open", stated = 1, by = { name = "ada" } } },
      { ["$unset"] = { "stated", "by.name" } },
      { ["$project"] = { coupons = 0 } },
      { ["$project"] = { state = 1, paid = 1, by = { id = true } } },
      { ["$replaceWith"] = { ["$mergeObjects"] = { { x = 1 }, "$$ROOT", { y = 1 } } } },
    } do
      lands_once(function()
        local key = occ.where("_id", 1, "state", "open", "by.id", 7)
        return t.coll:update(key, { PAY, stage }, { once = "k" .. i })
      end)
    end
  end)

  it("follows a key into arrays", function()
    open()
    for _, path in ipairs { "coupons.0.code", "coupons.$.code", "coupons.$[].code", "coupons.0" } do
      refused(t.coll:update(COUPON, { ["$set"] = { [path] = "used" } }, ONCE))
    end
    local filtered = { once = "k", array_filters = { { ["c.code"] = "A" } } }
    refused(t.coll:update(COUPON, { ["$set"] = { ["coupons.$[c].code"] = "used" } }, filtered))
    local capped = { ["$each"] = { { code = "C" } }, ["$slice"] = -2 }
    refused(t.coll:update(COUPON, { ["$push"] = { coupons = capped } }, ONCE))
    refused(t.coll:modify(COUPON, function(doc)
      doc.coupons[1].code = "used"
    end, ONCE))
    lands_once(function()
      local change = { ["$set"] = { ["coupons.0.used"] = true }, ["$inc"] = { paid = 10 } }
      return t.coll:update(COUPON, change, ONCE)
    end)
    lands_once(function()
      return t.coll:modify(COUPON, function(doc)
        doc.paid, doc.coupons[2] = doc.paid + 10, nil
      end, { once = "other" })
    end)
  end)

  it("guards a key that matches by a collation", function()
    open { collation = { locale = "en", strength = 2 } }
    local key = occ.where("state", "OPEN")
    refused(t.coll:modify(key, function(doc)
      doc.state = "paid"
    end, ONCE))
    lands_once(function()
      return t.coll:modify(key, function(doc)
        doc.paid = doc.paid + 10
      end, ONCE)
    end)
  end)
end)
