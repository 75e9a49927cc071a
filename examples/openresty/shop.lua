-- A ticket shop that several tenants share. README.md lists its requests.
local metrics = require "metrics"
local occ = require "mongo_occ"

local PLAIN = { plain = true }
local PAGE_SIZE = 100
local LONGEST_WAIT = 25

-- Each secret token stands for a tenant and a user. Nothing else in a request can name them.
local CALLERS = assert(occ.from_json(assert(os.getenv("SHOP_TOKENS"), "set SHOP_TOKENS"), PLAIN))

local function is_whole(n, least)
  return type(n) == "number" and n % 1 == 0 and n >= least
end

local function validate_event(event)
  if type(event.name) ~= "string" then
    return false, "name must be text"
  elseif not event.starts_at or event.starts_at == occ.null then
    return false, "starts_at must be a date"
  elseif not tostring(event.price):find("^%d+%.?%d?%d?$") then
    return false, "price must be an amount, such as 19.90"
  end
  return is_whole(event.seats, 0), "seats must be a whole number, from 0"
end

local uri = assert(os.getenv("MONGODB_URI"), "set MONGODB_URI")
local client = assert(occ.connect(uri, { timeout = 5, on_call = metrics.record }))

local all = {
  events = client:collection("events", {
    types = { starts_at = "date", price = "decimal", seats = "integer" },
    validate = validate_event,
  }),
  orders = client:collection("orders", { types = { _id = "object_id", at = "date" } }),
  audit = client:collection("audit", { types = { at = "date" } }),
}

assert(all.events:create_index(occ.ordered("tenant", 1, "slug", 1), { unique = true }))
assert(all.events:create_index(occ.ordered("tenant", 1, "starts_at", 1, "_id", 1)))
assert(all.orders:create_index(occ.ordered("tenant", 1, "at", 1)))
assert(all.audit:create_index(occ.ordered("tenant", 1, "at", 1, "_id", 1)))

-- Answers

local STATUS = {
  invalid = 400,
  not_found = 404,
  aborted = 409,
  conflict = 412,
  closed = 503,
  exhausted = 503,
  overloaded = 503,
  unavailable = 503,
  unknown = 503,
}

local function send(status, object)
  local text = assert(occ.to_json(object, PLAIN))
  ngx.status = status
  ngx.header["Content-Type"] = "application/json"
  ngx.header["Content-Length"] = #text + 1
  ngx.say(text)
end

local function refuse(status, kind, message)
  send(status, { error = kind, message = message })
end

local function fail(failure)
  local status = failure.reused and 422 or STATUS[failure.kind] or 500
  if status < 500 then
    return refuse(status, failure.kind, failure.reason or failure.message)
  end
  ngx.log(ngx.ERR, failure.message)
  ngx.header["Retry-After"] = status == 503 and 1 or nil
  refuse(status, failure.kind, status == 503 and "send the same request again" or "see the log")
end

local function send_event(status, event)
  ngx.header["ETag"] = all.events:etag(event)
  send(status, event)
end

-- Routes. Each gets the request, with the tenant's own `events`, `orders` and `audit`.

local routes = {}

local function audit_row(request, action, event, order_id)
  return occ.insert(request.audit, {
    at = occ.date_ms(),
    user = request.user,
    action = action,
    event = event.slug,
    paths = request.events:changes(event),
    order = order_id,
  })
end

routes["PUT /events/ID"] = function(request, slug)
  local entry = { request.events, occ.where("slug", slug), create = {} }
  local docs, _, failure = client:transact({ entry }, function(event)
    if event.name then
      return nil, "the event exists; change it with PATCH"
    end
    occ.replace(event, request.body)
    return { audit_row(request, "create", event) }
  end, { once = request.once, fingerprint = request.fingerprint })
  if not docs then
    return fail(failure)
  end
  send_event(201, docs[1])
end

routes["PATCH /events/ID"] = function(request, slug)
  local tag = ngx.var.http_if_match
  if not tag or ngx.var.http_if_none_match or ngx.var.http_if_unmodified_since then
    return refuse(428, "precondition", "send If-Match, and no other condition")
  end
  ngx.req.clear_header("If-Match") -- nginx would test it again, against the new ETag.

  local entry = { request.events, occ.where("slug", slug), if_match = tag }
  local docs, _, failure = client:transact({ entry }, function(event)
    occ.merge_patch(event, request.body)
    return { audit_row(request, "patch", event) }
  end, { once = request.once, fingerprint = request.fingerprint })
  if not docs then
    return fail(failure)
  end
  send_event(200, docs[1])
end

-- nginx answers 304 by itself when the ETag is the one in If-None-Match.
routes["GET /events/ID"] = function(request, slug)
  local key, seen = occ.where("slug", slug), ngx.var.http_if_none_match
  local seconds = tonumber((ngx.var.http_prefer or ""):match("wait=([1-9]%d*)"))
  local event, _, failure
  if seen and seconds then
    event, _, failure =
      request.events:wait(key, seen, { timeout = math.min(seconds, LONGEST_WAIT) })
  end
  if not event and (not failure or failure.kind == "unchanged") then
    event, _, failure = request.events:get(key)
  end
  if not event then
    return fail(failure)
  end
  send_event(200, event)
end

-- The seats, the order and its audit row are stored together or not at all.
routes["POST /events/ID/orders"] = function(request, slug)
  local quantity = request.body.quantity
  if not request.once then
    return refuse(400, "invalid", "send an Idempotency-Key")
  elseif not is_whole(quantity, 1) then
    return refuse(400, "invalid", "quantity must be a whole number, from 1")
  end

  local entry = { request.events, occ.where("slug", slug) }
  local docs, info, failure = client:transact({ entry }, function(event)
    if event.seats < quantity then
      return nil, ("seats left: %d"):format(event.seats)
    end
    event.seats = event.seats - quantity
    local order = {
      _id = occ.object_id(),
      at = occ.date_ms(),
      user = request.user,
      event = event.slug,
      quantity = quantity,
      price = event.price,
    }
    return { occ.insert(request.orders, order), audit_row(request, "order", event, order._id) }
  end, { once = request.once, fingerprint = request.fingerprint })
  if not docs then
    return fail(failure)
  end
  send(201, { order = info.inserted[1] }) -- In a repeat, this is the first request's order.
end

routes["GET /orders/ID"] = function(request, id)
  local order, _, failure = request.orders:get(id)
  if not order then
    return fail(failure)
  end
  send(200, order)
end

local function period()
  local query = ngx.req.get_uri_args()
  return { ["$gte"] = query.from or "0001-01-01", ["$lt"] = query.to or "9999-12-31" }
end

local function send_page(coll, date_field)
  local page = tonumber(ngx.var.arg_page or 1)
  if not is_whole(page, 1) or page > 1e6 then
    return refuse(400, "invalid", "page must be a whole number, from 1 to a million")
  end
  local docs, _, failure = coll:find({ [date_field] = period() }, {
    sort = occ.ordered(date_field, 1, "_id", 1), -- With _id, equal dates keep their pages.
    skip = (page - 1) * PAGE_SIZE,
    limit = PAGE_SIZE,
  })
  if not docs then
    return fail(failure)
  end
  send(200, docs)
end

routes["GET /events"] = function(request)
  send_page(request.events, "starts_at")
end

routes["GET /audit"] = function(request)
  send_page(request.audit, "at")
end

routes["GET /sales"] = function(request)
  local revenue = { ["$sum"] = { ["$multiply"] = { "$price", "$quantity" } } }
  local sales, _, failure = request.orders:aggregate {
    { ["$match"] = { at = period() } },
    { ["$group"] = { _id = "$event", seats = { ["$sum"] = "$quantity" }, revenue = revenue } },
    { ["$sort"] = { _id = 1 } },
  }
  if not sales then
    return fail(failure)
  end
  send(200, sales)
end

local function serve()
  local caller = CALLERS[(ngx.var.http_authorization or ""):match("^[Bb]earer +(%S+)$")]
  if not caller then
    ngx.header["WWW-Authenticate"] = "Bearer"
    return refuse(401, "unauthorized", "send your token, as Authorization: Bearer TOKEN")
  end

  local method = ngx.req.get_method():gsub("HEAD", "GET")
  local kind, id, rest = ngx.var.uri:match("^(/[^/]*)/?([^/]*)(.*)$")
  local route = routes[method .. " " .. kind .. (id ~= "" and "/ID" or "") .. rest]
  if not route then
    return refuse(404, "not_found", "the shop has no such request")
  end

  local request = { user = caller.user }
  for name, coll in pairs(all) do
    request[name] = coll:scoped("tenant", caller.tenant)
  end
  if method ~= "GET" then
    ngx.req.read_body()
    local text, key = ngx.req.get_body_data() or "", ngx.var.http_idempotency_key or ""
    local body, _, failure = occ.from_json(text, PLAIN)
    if not body then
      return fail(failure)
    elseif body.slug and body.slug ~= id then
      return refuse(400, "invalid", "slug must be the one in the URL")
    end
    request.body, request.fingerprint = body, method .. " " .. text
    if key ~= "" then
      request.once = caller.user .. ":" .. key -- Users share an event, so a key names its user too.
    end
  end
  route(request, id)
end

return { serve = serve }
