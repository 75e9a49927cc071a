-- examples/openresty/shop.lua, in nginx. Ada and Bob work for one tenant, and Zoe for another.
if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local clock = require "spec.support.clock"
local db = require "spec.support.db"
local json = require "dkjson"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local start_example = require "spec.examples.nginx_example"

local server

local function send(user, method, path, body, headers)
  local all = { Authorization = user and "Bearer secret-of-" .. user }
  for name, value in pairs(headers or {}) do
    all[name] = value
  end
  body = type(body) == "table" and json.encode(body) or body
  return server:send(method, path, { headers = all, body = body })
end

-- Returns the decoded body and the ETag.
local function answer(status, pending)
  local response = pending:response()
  assert.equal(status, response.status, response.body)
  return json.decode(response.body), response.headers.etag
end

local function get(user, path)
  return answer(200, send(user, "GET", path))
end

local function new_event(seats, starts_at)
  return { name = "Gala", starts_at = starts_at or "2030-06-01", price = "19.90", seats = seats }
end

-- Returns the ETag.
local function create(user, slug, ...)
  return (select(2, answer(201, send(user, "PUT", "/events/" .. slug, new_event(...)))))
end

local function patch(user, tag, body, key)
  return send(
    user,
    "PATCH",
    "/events/gala",
    body,
    { ["If-Match"] = tag, ["Idempotency-Key"] = key }
  )
end

local function order(user, key, quantity)
  local headers = { ["Idempotency-Key"] = key }
  return send(user, "POST", "/events/gala/orders", { quantity = quantity }, headers)
end

local function poll(user, tag, seconds)
  local headers = { ["If-None-Match"] = tag, Prefer = "wait=" .. seconds }
  return send(user, "GET", "/events/gala", nil, headers)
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

local function column(rows, field)
  local values = {}
  for i, row in ipairs(rows) do
    values[i] = row[field]
  end
  return values
end

local function ledger(user)
  local sales = get(user, "/sales")[1] or {}
  return {
    left = get(user, "/events/gala").seats,
    sold = sales.seats,
    revenue = sales.revenue,
    audited = #get(user, "/audit"),
  }
end

describe("the ticket shop", function()
  local t, database

  local function stored(name)
    return t.other_client:collection(name, { db = database })
  end

  setup(function()
    t, database = db.open { proxy = true }, db.unique_name()
    server = start_example(t.proxy:uri(database))
  end)

  before_each(function()
    for _, name in ipairs { "events", "orders", "audit" } do
      assert(stored(name):delete_many(occ.ALL))
    end
  end)

  it("creates an event once, and patches it under its tag, with an audit row each", function()
    local function put(key)
      return send("ada", "PUT", "/events/gala", new_event(5), { ["Idempotency-Key"] = key })
    end
    local made, tag = answer(201, put("a"))
    assert.same({ made, tag }, { answer(201, put("a")) })
    answer(409, put("b"))
    answer(409, put())
    answer(304, send("bob", "GET", "/events/gala", nil, { ["If-None-Match"] = tag }))

    local body = '{"name":"Zoë","price":21.5,"more":{"big":9007199254740993,"tags":[]}}'
    local patched, new_tag = answer(200, patch("bob", "W/" .. tag, body))
    assert.same({ "Zoë", "21.5" }, { patched.name, patched.price })
    local text = send("ada", "GET", "/events/gala"):response().body
    assert.matches('"more":{"big":9007199254740993,"tags":[]}', text, 1, true)
    assert.is_nil(answer(200, patch("ada", new_tag, '{"more":null}')).more)

    local rows = get("ada", "/audit")
    assert.same({ "create", "patch", "patch" }, column(rows, "action"))
    assert.same({ "ada", "bob", "ada" }, column(rows, "user"))
    assert.same({ "more", "name", "price" }, rows[2].paths)
  end)

  it("refuses a patch that is blind, stale or to nothing", function()
    answer(404, patch("ada", '"1"', "{}"))
    local tag = create("ada", "gala", 5)
    answer(428, patch("ada", nil, "{}"))
    answer(412, patch("ada", '"1"', "{}"))
    answer(400, patch("ada", "1", "{}"))
    local both = { ["If-Match"] = tag, ["If-None-Match"] = "*" }
    answer(428, send("ada", "PATCH", "/events/gala", { seats = 1 }, both))
    answer(201, order("bob", "a", 2))
    answer(412, patch("ada", tag, { seats = 6 }))
    assert.same({ left = 3, sold = 2, revenue = "39.80", audited = 2 }, ledger("ada"))
  end)

  it("lets one of many patches with the same tag win", function()
    local tag = create("ada", "gala", 5)
    local statuses = race(12, function(i)
      return patch("ada", tag, { seats = 10 + i })
    end)
    assert.same({ [200] = 1, [412] = 11 }, statuses)
    assert.equal(2, #get("ada", "/audit"))
  end)

  it("answers 400 to bad input, names the field, and stores nothing", function()
    local tag = create("ada", "gala", 5)
    for _, body in ipairs {
      "",
      "5",
      "null",
      "[]",
      "[1]",
      '{"a":',
      '{"a":1,"a":2}',
      '{"a":"\255"}',
      '{"\255":1}',
      '{"a":\255}',
      "{} {}",
      '{"a":NaN}',
      '{"a":1e999}',
    } do
      answer(400, patch("ada", tag, body))
      answer(400, send("ada", "PUT", "/events/new", body))
      answer(400, send("ada", "POST", "/events/gala/orders", body, { ["Idempotency-Key"] = "a" }))
    end
    for _, case in ipairs {
      { "starts_at", "yesterday" },
      { "starts_at", "2030-06-01T20:00" },
      { "starts_at", json.null },
      { "price", "19,90" },
      { "price", "-1" },
      { "price", "NaN" },
      { "seats", 1.5 },
      { "seats", -1 },
      { "name", { ["$gt"] = "" } },
      { "slug", "other" },
      { "slug", json.null },
      { "version", 7 },
      { "tenant", "zenith" },
    } do
      local field, event = case[1], new_event(5)
      event[field] = case[2]
      assert.matches(field, answer(400, patch("ada", tag, { [field] = case[2] })).message)
      assert.matches(field, answer(400, send("ada", "PUT", "/events/new", event)).message)
    end
    for _, quantity in ipairs { 0, -1, 1.5, "two", { ["$gt"] = 0 } } do
      answer(400, order("ada", "a", quantity))
    end
    answer(400, order("ada", nil, 1))
    answer(400, order("ada", "", 1))
    answer(400, order("ada", ("k"):rep(300), 1))
    answer(400, order("ada", "\255", 1))
    answer(400, patch("ada", '"\255', "{}"))
    for _, path in ipairs { "/events/%ff", "/orders/junk", "/orders/%ff" } do
      answer(400, send("ada", "GET", path))
    end
    answer(404, send("ada", "DELETE", "/audit"))
    assert.equal(tag, select(2, get("ada", "/events/gala")))
    assert.same({ 1, 1 }, { stored("events"):count(), stored("audit"):count() })
  end)

  it("takes the tenant from the token, and from nothing that a client can name", function()
    create("ada", "gala", 5)
    answer(401, send(nil, "GET", "/events/gala"))
    for _, claim in ipairs { "Bearer acme", "Bearer ada", "Bearer ", "Basic YWNtZTo=" } do
      answer(401, send(nil, "GET", "/events/gala", nil, { Authorization = claim }))
    end
    local claims = { ["X-Tenant"] = "acme", Host = "acme" }
    answer(404, send("zoe", "GET", "/events/gala?tenant=acme", nil, claims))
  end)

  it("keeps tenants apart", function()
    create("ada", "gala", 5)
    local id = answer(201, order("ada", "a", 1)).order
    local event, tag = get("ada", "/events/gala")
    answer(404, send("zoe", "GET", "/orders/" .. id))
    answer(404, patch("zoe", tag, { seats = 0 }))
    answer(404, order("zoe", "a", 1))
    answer(404, poll("zoe", tag, 20))
    for _, path in ipairs { "/events", "/audit", "/sales" } do
      assert.equal("[]\n", send("zoe", "GET", path):response().body)
    end
    answer(400, patch("ada", tag, { tenant = json.null }))
    local copy = new_event(1)
    copy._id = event._id
    answer(400, send("zoe", "PUT", "/events/gala", copy))

    create("zoe", "gala", 9)
    answer(201, order("zoe", "a", 3))
    assert.same({ event, tag }, { get("bob", "/events/gala") })
    assert.same({ left = 4, sold = 1, revenue = "19.90", audited = 2 }, ledger("ada"))
    assert.same({ left = 6, sold = 3, revenue = "59.70", audited = 2 }, ledger("zoe"))
  end)

  it("finds dates by range, however they were written", function()
    create("ada", "may", 1, "2030-05-31T23:59:59.999Z")
    create("ada", "paris", 1, "2030-07-01T01:00:00+02:00")
    create("ada", "july", 1, "2030-07-01")
    create("zoe", "other", 1, "2030-06-15")
    answer(200, patch("ada", create("ada", "gala", 1, "2031-01-01"), { starts_at = "2030-06-01" }))
    local function slugs(query)
      return column(get("ada", "/events?" .. query), "slug")
    end
    assert.same({ "gala", "paris" }, slugs("from=2030-06-01&to=2030-07-01"))
    assert.same({ "paris", "july" }, slugs("from=2030-07-01T01:00:00%2B02:00"))
    assert.same({ "may" }, slugs("to=2030-06-01&$where=false"))

    answer(201, order("ada", "a", 1))
    for path, count in pairs { ["/sales"] = 1, ["/audit"] = 6 } do
      assert.equal(count, #get("ada", path .. "?from=2020-01-01"))
      assert.equal(0, #get("ada", path .. "?to=2020-01-01"))
    end
    for _, query in ipairs { "from=31/01/2030", "from", "to=%ff", "to=2030-01-01&to=2031-01-01" } do
      assert.matches("starts_at", answer(400, send("ada", "GET", "/events?" .. query)).message)
      answer(400, send("ada", "GET", "/sales?" .. query))
    end
  end)

  it("lists in pages", function()
    local events = {}
    for i = 1, 103 do
      events[i] = { _id = 200 - i, tenant = "acme", slug = "e" .. i, starts_at = occ.date_ms(0) }
    end
    assert(stored("events"):insert_many(events))
    assert.equal(100, #get("ada", "/events"))
    assert.same({ "e3", "e2", "e1" }, column(get("ada", "/events?page=2"), "slug"))
    for _, page in ipairs { "0", "1.5", "nan", "1e30", "x" } do
      answer(400, send("ada", "GET", "/events?page=" .. page))
    end
  end)

  it("answers a repeat as before, refuses another body, and keeps users' keys apart", function()
    create("ada", "gala", 3)
    local first = answer(201, order("ada", "a", 2))
    answer(422, order("ada", "a", 1))
    assert.equal("seats left: 1", answer(409, order("bob", "a", 2)).message)
    assert.not_equal(first.order, answer(201, order("bob", "a", 1)).order)
    assert.same(first, (answer(201, order("ada", "a", 2))))
    assert.same({ left = 0, sold = 3, revenue = "59.70", audited = 3 }, ledger("ada"))

    local made, row = get("ada", "/orders/" .. first.order), get("ada", "/audit")[2]
    assert.same({ "ada", "gala", 2, "19.90" }, { made.user, made.event, made.quantity, made.price })
    assert.same({ "order", first.order, { "seats" } }, { row.action, row.order, row.paths })

    local _, tag = get("ada", "/events/gala")
    local patched = { answer(200, patch("ada", tag, { seats = 8 }, "b")) }
    assert.same(patched, { answer(200, patch("ada", tag, { seats = 8 }, "b")) })
    answer(422, patch("ada", tag, { seats = 9 }, "b"))
    assert.equal(4, #get("ada", "/audit"))
  end)

  it("sells the last seats once", function()
    create("ada", "gala", 3)
    local statuses = race(10, function(i)
      return order("ada", i, 1)
    end)
    assert.same({ [201] = 3, [409] = 7 }, statuses)
    assert.same({ left = 0, sold = 3, revenue = "59.70", audited = 4 }, ledger("ada"))
  end)

  it("answers 503 when an order's fate is unknown, and its repeat with the order", function()
    create("ada", "gala", 5)
    t.proxy:inject("cut_reply", { commands = { "commitTransaction" }, refuse = 60 })
    local lost = order("ada", "a", 1):response()
    t.proxy:heal()
    assert.same({ 503, "1" }, { lost.status, lost.headers["retry-after"] })
    assert.equal("unknown", json.decode(lost.body).error)
    local made = stored("orders"):find(occ.ALL)[1]
    assert.equal(made._id.hex, answer(201, order("ada", "a", 1)).order)
    assert.same({ left = 4, sold = 1, revenue = "19.90", audited = 2 }, ledger("ada"))
  end)

  it("holds a long poll until the tenant's own event changes", function()
    local tag = create("ada", "gala", 5)
    create("zoe", "gala", 5)
    local long, short = poll("ada", tag, 20), poll("bob", tag, 1)
    answer(201, order("zoe", "a", 1))
    assert.equal(tag, select(2, answer(304, short)))
    assert.is_false(long:is_answered())

    answer(201, order("bob", "a", 2))
    local event, new_tag = answer(200, long)
    assert.equal(3, event.seats)
    assert.same({ event, new_tag }, { answer(200, poll("ada", tag, 20)) })
    answer(400, poll("ada", "junk", 20))
    assert.not_matches("slow call[^\n]*wait", server:log())
  end)
end)

describe("the ticket shop, through an election", function()
  local USERS, ORDERS = { "ada", "bob", "zoe" }, 30

  -- As a client would, it repeats the request after a 503.
  local function settle(sent)
    local response = sent.pending:response()
    clock.wait_until("an order to be answered", function()
      response = response.status == 503 and order(sent.user, sent.key, 2):response() or response
      return response.status ~= 503
    end)
    assert.equal(201, response.status, response.body)
    return json.decode(response.body).order
  end

  it("keeps exact totals of orders that race and repeat", function()
    local set = servers.replica_set(3)
    server = start_example(set:uri("shop"))
    create("ada", "gala", 100)
    create("zoe", "gala", 100)
    local sent = {}
    local function send_orders(last)
      for i = 1, last do
        local user, key = USERS[i % 3 + 1], "order-" .. math.ceil(i / 3)
        table.insert(sent, { user = user, key = key, pending = order(user, key, 2) })
      end
    end

    local primary = set:primary()
    send_orders(ORDERS / 2)
    send_orders(ORDERS / 2)
    clock.wait_until("the first order", function()
      return sent[1].pending:is_answered()
    end)
    primary:kill()
    send_orders(ORDERS)
    send_orders(ORDERS)

    local ids, expected = {}, { acme = {}, zenith = {} }
    for _, one in ipairs(sent) do
      local name, id = one.user .. " " .. one.key, settle(one)
      assert.equal(ids[name] or id, id, name)
      ids[name], expected[one.user == "zoe" and "zenith" or "acme"][id] = id, one.user
    end
    assert.same({ left = 60, sold = 40, revenue = "796.00", audited = 21 }, ledger("ada"))
    assert.same({ left = 80, sold = 20, revenue = "398.00", audited = 11 }, ledger("zoe"))
    for user, tenant in pairs { ada = "acme", zoe = "zenith" } do
      local audited = {}
      for _, row in ipairs(get(user, "/audit")) do
        if row.action == "order" then
          audited[row.order] = row.user
        end
      end
      assert.same(expected[tenant], audited)
    end
  end)
end)
