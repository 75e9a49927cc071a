-- A small shop. Its checkout needs a replica set; one node will do. Prices are in cents.
-- It has no logins: put yours in front of it. To fill its shelves:
--
--   MONGODB_URI=mongodb://127.0.0.1/shop lua ../import.lua products products.jsonl
--
--   GET    /products?category=tea&max_price=1000&page=1
--   GET    /products/ID         the product, with its ETag
--   PUT    /products/ID         replaces it, under If-Match
--   POST   /products/ID/stock   {"add":10}, with an Idempotency-Key
--   GET    /carts/ID            the cart, with its ETag
--   PUT    /carts/ID            {"sencha":2,"mug":1}, under If-Match unless the cart is new
--   POST   /carts/ID/checkout   makes an order of it, under If-Match, with an Idempotency-Key
--   POST   /jobs                claims an order to pack, for a minute
--   DELETE /jobs/ID             reports it packed, under the claim's ETag as If-Match
--   GET    /sales?since=2024-01-31
--
-- After a 503, send the same request again.
local metrics = require "metrics"
local occ = require "mongo_occ"
local web = require "web"

local check = web.check

local PAGE_SIZE = 20
local CLAIM_MS = 60 * 1000

local function is_whole(n, least)
  return type(n) == "number" and n % 1 == 0 and n >= least and n <= 1e9
end

local uri = assert(os.getenv("MONGODB_URI"), "set MONGODB_URI")
local client = assert(occ.connect(uri, { timeout = 5, on_call = metrics.record }))
local products = client:collection("products", {
  validate = function(product)
    local valid = is_whole(product.price, 0) and is_whole(product.stock, 0)
    return valid, "price and stock must be whole numbers, from 0 to a billion"
  end,
})
local carts = client:collection("carts")
local orders = client:collection("orders")
local jobs = client:collection("jobs")

local function expect(condition, message)
  return condition or web.refuse(400, "invalid", message)
end

local function if_match()
  return web.conditions() or web.refuse(428, "precondition", "send If-Match")
end

local function idempotency_key()
  return expect(ngx.var.http_idempotency_key, "send an Idempotency-Key")
end

-- A value of the query string, as text or nil. nginx gives a table for ?a=1&a=2, and true for ?a.
local function argument(name)
  local value = ngx.req.get_uri_args()[name]
  expect(type(value) ~= "table", "give " .. name .. " only once")
  return value ~= true and value ~= "" and value or nil
end

local function whole_argument(name, least)
  local text = argument(name)
  local n = text and tonumber(text)
  expect(not text or is_whole(n, least), name .. " must be a whole number, from " .. least)
  return n
end

local function answer(coll, ...)
  local doc = check(...)
  ngx.header["ETag"] = coll:etag(doc)
  web.send(200, doc)
end

local routes = {}

routes["GET /products"] = function()
  -- Every name and operator in the filter is written here. The request gives only values.
  local max_price, page = whole_argument("max_price", 0), whole_argument("page", 1) or 1
  local filter = { category = argument("category"), price = max_price and { ["$lte"] = max_price } }
  local items = check(products:find(filter, {
    fields = { "name", "price" },
    sort = occ.ordered("price", 1, "_id", 1), -- With _id, equal prices keep their pages.
    skip = (page - 1) * PAGE_SIZE,
    limit = PAGE_SIZE,
  }))
  web.send(200, { items = items, page = page, total = check(products:count(filter)) })
end

routes["GET /products/ID"] = function(id)
  answer(products, products:get(id))
end

-- JSON has no dates, but a string that replaces a stored date is stored as a date.
routes["PUT /products/ID"] = function(id)
  local options, body = { if_match = if_match() }, web.body()
  local function replace()
    return occ.replace(body)
  end
  answer(products, products:modify(id, replace, options))
end

-- The server adds, so nothing conflicts. The version advances, so no checkout or PUT undoes it.
routes["POST /products/ID/stock"] = function(id)
  local options, add = idempotency_key() and web.idempotent {}, web.body().add
  expect(is_whole(add, 1), "add must be a whole number, from 1")
  answer(products, products:update(id, { ["$inc"] = { stock = add } }, options))
end

routes["GET /carts/ID"] = function(id)
  answer(carts, carts:get(id))
end

routes["PUT /carts/ID"] = function(id)
  local tag, items = web.conditions(), web.body()
  for _, quantity in pairs(items) do
    expect(is_whole(quantity, 1), "each quantity must be a whole number, from 1")
  end
  local function fill(cart)
    if cart.items and not tag then
      return nil, "the cart exists; send If-Match"
    end
    cart.items = items
  end
  answer(carts, carts:modify(id, fill, { if_match = tag, create = not tag and {} or nil }))
end

-- Fills in an order and takes its goods from stock, or declines.
local function sell(order, items, goods)
  order.at, order.total, order.lines = occ.date_ms(), 0, {}
  for i, product in ipairs(goods) do
    local quantity = items[product._id]
    if product.stock < quantity then
      return nil, ("%s: only %d in stock"):format(product._id, product.stock)
    end
    product.stock = product.stock - quantity
    order.lines[i] = { product = product._id, quantity = quantity, cost = quantity * product.price }
    order.total = order.total + order.lines[i].cost
  end
  return #goods > 0, "the cart is empty"
end

-- The order, its job, the stock and the end of the cart are stored together or not at all.
routes["POST /carts/ID/checkout"] = function(id)
  local tag, order_id = if_match(), ngx.md5(id .. "/" .. idempotency_key())
  -- The cart names the products to read. A late repeat finds no cart, but finds its order. One that
  -- races the first request has the same entries, and `once` answers it.
  local seen = check(carts:get_many { id })[1] or { items = {} }
  local made = check(orders:get_many { order_id })[1]
  if made then
    return web.send(200, made)
  end
  -- Products come first and in one order, so a checkout that loses a race for one loses it early.
  local entries = {}
  for product_id in pairs(seen.items) do
    table.insert(entries, { products, product_id })
  end
  table.sort(entries, function(a, b)
    return a[2] < b[2]
  end)
  table.insert(entries, { jobs, order_id, create = { due = occ.date_ms() } })
  table.insert(entries, { carts, id, if_match = tag })
  table.insert(entries, { orders, order_id, create = { customer = id } })

  local docs, info = check(client:transact(entries, function(...)
    local goods = { ... }
    local order, cart, _ = table.remove(goods), table.remove(goods), table.remove(goods)
    if cart.version ~= seen.version then
      return nil, "the cart has changed"
    end
    occ.delete(cart)
    return sell(order, cart.items, goods)
  end, { once = order_id }))
  web.send(info.replayed and 200 or 201, docs[#docs])
end

-- A claim puts the job off, so the job of a worker that dies comes up again.
routes["POST /jobs"] = function()
  local now = occ.date_ms()
  local due = { due = { ["$lte"] = now } }
  local claim = { ["$set"] = { due = occ.date_ms(now.ms + CLAIM_MS) } }
  local job, message, failure = jobs:update_first(due, claim, { sort = { due = 1 } })
  if failure and failure.kind == "not_found" then
    return ngx.exit(204)
  end
  ngx.header["ETag"] = jobs:etag(check(job, message, failure))
  web.send(200, check(orders:get(job._id)))
end

-- Each claim advances the version, so a worker whose job has gone to another gets 412.
routes["DELETE /jobs/ID"] = function(id)
  check(jobs:modify(id, function()
    return occ.DELETE
  end, { if_match = if_match() }))
  ngx.exit(204)
end

routes["GET /sales"] = function()
  local since = check(occ.parse("date", argument("since") or "1970-01-01"))
  local units, revenue = { ["$sum"] = "$lines.quantity" }, { ["$sum"] = "$lines.cost" }
  local sales = check(orders:aggregate {
    { ["$match"] = { at = { ["$gte"] = since } } },
    { ["$unwind"] = "$lines" },
    { ["$group"] = { _id = "$lines.product", units = units, revenue = revenue } },
    { ["$sort"] = occ.ordered("revenue", -1, "_id", 1) },
  })
  web.send(200, sales)
end

local shop = {}

function shop.create_indexes()
  assert(products:create_index(occ.ordered("category", 1, "price", 1, "_id", 1)))
  assert(orders:create_index { at = 1 })
  assert(jobs:create_index { due = 1 })
end

function shop.serve()
  local method = ngx.req.get_method():gsub("HEAD", "GET")
  local kind, id, rest = ngx.var.uri:match("^(/[^/]*)/?([^/]*)(.*)$")
  local route = routes[method .. " " .. kind .. (id ~= "" and "/ID" or "") .. rest]
  if not route then
    web.refuse(404, "not_found", "the shop has no such request")
  end
  route(id)
end

return shop
