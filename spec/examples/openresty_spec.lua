-- examples/openresty/api.lua, in nginx.
if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local db = require "spec.support.db"
local json = require "dkjson"
local start_example = require "spec.examples.nginx_example"

describe("the JSON API", function()
  local t, server, path

  local function send(method, headers, body)
    return server:request(method, path, { headers = headers, body = body })
  end

  local function create(body)
    local response = send("PUT", { ["If-None-Match"] = "*" }, body)
    assert.equal(201, response.status, response.body)
    return response.headers.etag
  end

  setup(function()
    t = db.open { proxy = true, uri = { retryWrites = false } }
    server = start_example(t.uri)
  end)

  before_each(function()
    path = "/documents/" .. db.unique_name()
  end)

  it("creates, reads, replaces, patches and deletes", function()
    local first = create '{"name":"Zoë","version":"mine","$a.b":[],"big":9007199254740993}'
    local got = send("GET")
    assert.equal(first, got.headers.etag)
    assert.equal('{"name":"Zoë","version":"mine","$a.b":[],"big":9007199254740993}\n', got.body)
    assert.equal(304, send("GET", { ["If-None-Match"] = first }).status)

    local put = send("PUT", { ["If-Match"] = first }, '{"a":{"b":1,"c":2},"d":[1],"e":{"f":1}}')
    assert.equal(200, put.status)
    local patch = '{"a":{"b":null,"g":3},"d":{},"e":[]}'
    local patched = send("PATCH", { ["If-Match"] = "W/" .. put.headers.etag }, patch)
    assert.equal('{"a":{"c":2,"g":3},"d":{},"e":[]}\n', send("GET").body)

    assert.equal(204, send("DELETE", { ["If-Match"] = patched.headers.etag }).status)
    assert.equal(404, send("GET").status)
    assert.not_equal(first, create "{}")
  end)

  it("refuses writes that are blind, stale or to nothing", function()
    for _, method in ipairs { "PUT", "PATCH", "DELETE" } do
      assert.equal(404, send(method, { ["If-Match"] = '"1"' }, "{}").status)
    end
    local tag = create '{"n":1}'
    for _, method in ipairs { "PUT", "PATCH", "DELETE" } do
      assert.equal(428, send(method, {}, "{}").status)
      assert.equal(412, send(method, { ["If-Match"] = '"1"' }, "{}").status)
      assert.equal(400, send(method, { ["If-Match"] = "1" }, "{}").status)
    end
    assert.equal(412, send("PUT", { ["If-None-Match"] = "*" }, "{}").status)
    assert.equal(405, send("POST").status)
    assert.equal(tag, send("GET").headers.etag)
  end)

  it("answers 412 to If-Match with If-None-Match: *, which nothing can satisfy", function()
    local both = { ["If-Match"] = "*", ["If-None-Match"] = "*" }
    assert.equal(412, send("PUT", both, "{}").status)
    local tag = create '{"n":1}'
    for _, method in ipairs { "PUT", "PATCH", "DELETE" } do
      assert.equal(412, send(method, both, '{"n":2}').status)
      assert.equal(400, send(method, { ["If-Match"] = "*", ["If-None-Match"] = tag }, "{}").status)
    end
    assert.equal(tag, send("GET").headers.etag)
  end)

  it("answers 400 to a bad body or id", function()
    for _, body in ipairs {
      "",
      "[1]",
      '{"a":',
      '{"a":1,"a":2}',
      '{"a":"\255"}',
      "{} {}",
      '{"a":NaN}',
      '{"a":1e999}',
    } do
      local response = send("PUT", { ["If-None-Match"] = "*" }, body)
      assert.equal(400, response.status, body)
      assert.equal("invalid", json.decode(response.body).error)
    end
    assert.equal(404, send("GET").status)
    assert.equal(400, server:get("/documents/%ff").status)
  end)

  it("lets one of many writers with the same tag win", function()
    local headers, requests, counts = { ["If-Match"] = create "{}" }, {}, { [200] = 0, [412] = 0 }
    for i = 1, 12 do
      requests[i] = server:send("PATCH", path, { headers = headers, body = '{"by":' .. i .. "}" })
    end
    for _, request in ipairs(requests) do
      local status = request:response().status
      counts[status] = counts[status] + 1
    end
    assert.same({ [200] = 1, [412] = 11 }, counts)
  end)

  it("answers 503 when a write's fate is unknown, and applies its repeat once", function()
    local headers = { ["If-Match"] = create '{"n":1}', ["Idempotency-Key"] = "order-1" }
    t.proxy:inject("cut_reply", { commands = { "update" }, refuse = 60 })
    local lost = send("PATCH", headers, '{"n":2}')
    t.proxy:heal()
    assert.same({ 503, "1" }, { lost.status, lost.headers["retry-after"] })
    assert.equal("unknown", json.decode(lost.body).error)
    local repeated = send("PATCH", headers, '{"n":2}')
    assert.same({ 200, '{"n":2}\n' }, { repeated.status, repeated.body })
    assert.equal(repeated.headers.etag, send("PATCH", headers, '{"n":2}').headers.etag)
  end)

  it("refuses a key with another body, and keeps each user's keys apart", function()
    local headers = { ["If-Match"] = create '{"n":1}', ["Idempotency-Key"] = "order-1" }
    headers["If-Match"] = send("PATCH", headers, '{"n":2}').headers.etag
    assert.equal(422, send("PATCH", headers, '{"n":3}').status)
    headers.Authorization = "Basic Ym9iOng=" -- bob:x
    assert.equal('{"n":3}\n', send("PATCH", headers, '{"n":3}').body)
  end)
end)
