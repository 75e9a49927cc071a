-- examples/openresty/shop.lua, in nginx.
if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local db = require "spec.support.db"
local json = require "dkjson"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local start_example = require "spec.examples.nginx_example"

describe("the shop", function()
  local t, server, products, carts, orders, jobs

  local function send(method, path, tag, key, body)
    local headers = { ["If-Match"] = tag, ["Idempotency-Key"] = key }
    return server:send(method, path, { headers = headers, body = body })
  end

  -- Returns the decoded body and the ETag.
  local function expect(status, ...)
    local response = send(...):response()
    assert.equal(status, response.status, response.body)
    return json.decode(response.body), response.headers.etag
  end

  local function fill(cart, items)
    return select(2, expect(200, "PUT", "/carts/" .. cart, nil, nil, occ.to_json(items)))
  end

  local function buy(cart, items)
    return (expect(201, "POST", "/carts/" .. cart .. "/checkout", fill(cart, items), "key"))
  end

  -- Sends `count` requests at once, and counts their statuses.
  local function race(count, request)
    local pending, statuses = {}, {}
    for i = 1, count do
      pending[i] = request(i)
    end
    for i = 1, count do
      local status = pending[i]:response().status
      statuses[status] = (statuses[status] or 0) + 1
    end
    return statuses
  end

  local function ledger(product)
    return {
      stock = products:get(product).stock,
      carts = carts:count(),
      orders = orders:count(),
      jobs = jobs:count(),
    }
  end

  setup(function()
    t = db.open { proxy = true }
    server = start_example(t.proxy:uri("shop"))
    local function open(name)
      return t.other_client:collection(name, { db = "shop" })
    end
    products, carts, orders, jobs = open "products", open "carts", open "orders", open "jobs"
  end)

  before_each(function()
    for _, coll in ipairs { products, carts, orders, jobs } do
      assert(coll:delete_many(occ.ALL))
    end
    local command = { "examples/import.lua", "products", "examples/openresty/products.jsonl" }
    local env = { MONGODB_URI = t.server:uri("shop") }
    process.lua(command, { env = env, cwd = process.path(".") }):finish()
  end)

  it("lists a page, with a total and a few fields", function()
    local items = {
      {
        _id = "sencha",
        name = "Sencha, 100 g",
        price = 850,
        version = products:get("sencha").version,
      },
      { _id = "mate", name = "Maté, 500 g", price = 990, version = products:get("mate").version },
    }
    local list = expect(200, "GET", "/products?category=tea&max_price=1000")
    assert.same({ items = items, page = 1, total = 2 }, list)

    local spoons = {}
    for i = 1, 23 do
      spoons[i] = { _id = "spoon" .. (100 - i), category = "spoons", price = 100 }
    end
    assert(products:insert_many(spoons))
    list = expect(200, "GET", "/products?category=spoons&page=2")
    assert.same({ 23, 3, "spoon97" }, { list.total, #list.items, list.items[1]._id })
    assert.matches('"items":[]', server:get("/products?page=9").body, 1, true)
  end)

  it("takes only values from the query string", function()
    assert.equal(5, expect(200, "GET", "/products?category=&max_price&$where=false").total)
    assert.equal(0, expect(200, "GET", '/products?category={"$ne":1}').total)
    for _, query in ipairs {
      "category=tea&category=ware",
      "category=%ff",
      "max_price=9.90",
      "max_price=nan",
      "page=0",
      "page=1e30",
    } do
      expect(400, "GET", "/products?" .. query)
    end
  end)

  it("keeps a product's types through GET and PUT", function()
    local before = products:get("mug")
    local mug, tag = expect(200, "GET", "/products/mug")
    assert.equal("2024-06-11T08:15:00.000Z", mug.added)
    mug.name = "Blue mug"
    expect(428, "PUT", "/products/mug", nil, nil, json.encode(mug))
    mug, tag = expect(200, "PUT", "/products/mug", tag, nil, json.encode(mug))
    before.name, before.version = "Blue mug", before.version + 1
    assert.same(before, products:get("mug"))

    for field, bad in pairs { added = "yesterday", price = "15.00", stock = -1, _id = "cup" } do
      local body = json.decode(json.encode(mug))
      body[field] = bad
      assert.matches(
        field,
        expect(400, "PUT", "/products/mug", tag, nil, json.encode(body)).message
      )
    end
  end)

  it("adds each delivery once, and lets no stale PUT undo it", function()
    local mug, tag = expect(200, "GET", "/products/mug")
    local statuses = race(12, function(i)
      return send("POST", "/products/mug/stock", nil, "note " .. i % 4, '{"add":10}')
    end)
    assert.same({ [200] = 12 }, statuses)
    expect(412, "PUT", "/products/mug", tag, nil, json.encode(mug))
    expect(400, "POST", "/products/mug/stock", nil, "other", '{"add":{"$gt":0}}')
    assert.equal(48, products:get("mug").stock)
  end)

  it("checks out only the cart that the customer saw, and only once", function()
    local path, stale = "/carts/ada/checkout", fill("ada", { mug = 1 })
    expect(409, "PUT", "/carts/ada", nil, nil, "{}")
    local _, tag = expect(200, "PUT", "/carts/ada", stale, nil, '{"mug":2,"sencha":1}')
    expect(412, "POST", path, stale, "a")
    expect(428, "POST", path, nil, "a")
    expect(400, "POST", path, tag)

    local order = expect(201, "POST", path, tag, "a")
    assert.equal(3850, order.total)
    assert.same(order, (expect(200, "POST", path, tag, "a")))
    expect(404, "POST", path, tag, "b")
    assert.same({ stock = 6, carts = 0, orders = 1, jobs = 1 }, ledger("mug"))

    fill("ada", { mug = 1 })
    assert.same(order, (expect(200, "POST", path, tag, "a")))
    expect(412, "POST", path, tag, "b")
    assert.same({ stock = 6, carts = 1, orders = 1, jobs = 1 }, ledger("mug"))
  end)

  it("changes nothing for a cart that it cannot serve", function()
    expect(409, "POST", "/carts/a/checkout", fill("a", { mug = 1, kettle = 2 }), "key")
    expect(404, "POST", "/carts/b/checkout", fill("b", { mug = 1, ["$no.such"] = 1 }), "key")
    expect(409, "POST", "/carts/c/checkout", fill("c", {}), "key")
    expect(400, "PUT", "/carts/d", nil, nil, '{"mug":-1}')
    assert.same({ stock = 8, carts = 3, orders = 0, jobs = 0 }, ledger("mug"))
  end)

  it("makes one order of a cart that is checked out many times at once", function()
    local tag = fill("ada", { mug = 1 })
    local statuses = race(12, function(i)
      return send("POST", "/carts/ada/checkout", tag, "key " .. i % 3)
    end)
    assert.same({ [201] = 1, [200] = 3, [404] = 8 }, statuses)
    assert.same({ stock = 7, carts = 0, orders = 1, jobs = 1 }, ledger("mug"))
  end)

  it("sells the last item once", function()
    local tags = {}
    for i = 1, 8 do
      tags[i] = fill(i, { kettle = 1 })
    end
    local statuses = race(8, function(i)
      return send("POST", "/carts/" .. i .. "/checkout", tags[i], "key")
    end)
    assert.same({ [201] = 1, [409] = 7 }, statuses)
    assert.same({ stock = 0, carts = 7, orders = 1, jobs = 1 }, ledger("kettle"))
  end)

  it("answers the repeat of a checkout whose fate was unknown with its order", function()
    local tag = fill("ada", { mug = 1 })
    t.proxy:inject("cut_reply", { commands = { "commitTransaction" }, refuse = 60 })
    local lost = send("POST", "/carts/ada/checkout", tag, "key"):response()
    t.proxy:heal()
    assert.same({ 503, "unknown" }, { lost.status, json.decode(lost.body).error })
    assert.equal(1500, expect(200, "POST", "/carts/ada/checkout", tag, "key").total)
    assert.same({ stock = 7, carts = 0, orders = 1, jobs = 1 }, ledger("mug"))
  end)

  it("gives each job to one worker, and to another when the claim has run out", function()
    local first = buy("ada", { mug = 1 })
    local order, expired = expect(200, "POST", "/jobs")
    assert.same(first, order)
    for i = 1, 4 do
      buy(i, { sencha = 1 })
    end
    local statuses = race(8, function()
      return send("POST", "/jobs")
    end)
    assert.same({ [200] = 4, [204] = 4 }, statuses)

    assert(jobs:update(first._id, { ["$set"] = { due = occ.date_ms(0) } }))
    local _, tag = expect(200, "POST", "/jobs")
    expect(412, "DELETE", "/jobs/" .. first._id, expired)
    expect(204, "DELETE", "/jobs/" .. first._id, tag)
    assert.equal(4, jobs:count())
  end)

  it("reports sales", function()
    buy("ada", { mug = 1, sencha = 3 })
    buy("bob", { mug = 2 })
    assert.same({
      { _id = "mug", units = 3, revenue = 4500 },
      { _id = "sencha", units = 3, revenue = 2550 },
    }, (expect(200, "GET", "/sales?since=2024-01-31")))
    assert.equal("[]\n", server:get("/sales?since=9999-01-01").body)
    expect(400, "GET", "/sales?since=31/01/2024")
  end)
end)
