local db = require "spec.support.db"
local occ = require "mongo_occ"

describe("a transaction", function()
  local t, tag

  before_each(function()
    t = db.open { collection = { receipts = 4 } }
    tag = t.coll:etag(assert(t.coll:insert { _id = "cart", total = 30 }))
  end)

  local function check_out(opts, meanwhile)
    local entries = { { t.coll, "cart", if_match = tag }, { t.coll, "order", create = {} } }
    return t.client:transact(entries, function(cart, order)
      order.total = cart.total
      occ.delete(cart)
      return not meanwhile or meanwhile()
    end, opts)
  end

  it("deletes one document as it creates another", function()
    local docs = assert(check_out())
    assert.same({ 30, 30 }, { docs[1].total, t:stored("order").total })
    assert.is_nil(t:stored("cart"))
    assert.has_error(function()
      t.coll:save(docs[1])
    end)
  end)

  it("deletes nothing if its function declines", function()
    db.fails("aborted", check_out(nil, function() end))
    assert.equal(1, #t:all { _id = "cart" })
  end)

  it("is a conflict if an entity tag is outdated before the commit", function()
    local failure = db.fails(
      "conflict",
      check_out(nil, function()
        return t:rival():update("cart", { ["$inc"] = { total = 5 } }) ~= nil
      end)
    )
    assert.same({ "cart", 35 }, { failure.key, failure.current.total })
    assert.is_nil(t:stored("order"))
  end)

  it("is a replay although its first run deleted a document, or outdated a tag", function()
    assert(check_out { once = "k" })
    local docs, info = assert(check_out({ once = "k" }, error))
    assert.same({ false, 30, true }, { docs[1], docs[2].total, info.replayed })
    db.fails("not_found", check_out { once = "other" })
    t:put { _id = "cart", total = 1, version = 9 }
    assert.equal(1, assert(check_out({ once = "k" }, error))[1].total)
  end)

  it("refuses a once key that no document is left to remember", function()
    db.fails("invalid", t.client:transact({ { t.coll, "cart" } }, occ.delete, { once = "k" }))
    assert(t.client:transact({ { t.coll, "cart" } }, occ.delete))
    assert.same({}, t:all())
  end)

  it("guards the absence of a document that it would create and delete", function()
    local entries = { { t.coll, "coupon", create = { worth = 0 } }, { t.coll, "cart" } }
    local function redeem(coupon, cart)
      cart.total = cart.total - coupon.worth
      occ.delete(coupon)
    end
    assert.is_false(select(2, assert(t.client:transact(entries, redeem))).created)
    assert(t.client:transact(entries, function(coupon, cart)
      if coupon.worth == 0 then
        t:put { _id = "coupon", worth = 10, version = 1 }
      end
      redeem(coupon, cart)
    end))
    assert.same({ 1, 20 }, { #t:all(), t:stored("cart").total })
  end)

  it("raises for a table that is not its function's", function()
    local docs = assert(t.client:transact({ { t.coll, "cart" } }, function() end))
    assert.error_matches(function()
      occ.delete(docs[1])
    end, "occ.delete takes")
  end)
end)
