if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local app = require "spec.hosts.support.nginx_app"
local clock = require "spec.support.clock"
local support = require "spec.leases.support"

describe("a lease in nginx", function()
  local t, server

  before_each(function()
    t = support.open()
    server = app.start(t, {
      locations = {
        ["/enter"] = [[
          package.loaded.lease = assert(coll:acquire(1, {
            ttl = 1.5,
            save_every = false,
            on_end = function(lease, why) lease.doc.why = why end,
          }))
          package.loaded.lease.doc.gold = 7
        ]],
        ["/held"] = "ngx.print(package.loaded.lease:is_held())",
      },
    })
    assert.equal(200, server:get("/enter").status)
  end)

  it("outlives its request, and is handed over", function()
    clock.sleep(1.6)
    assert.equal("true", server:get("/held").body)
    local doc = assert(t.coll:acquire(1)).doc
    assert.same({ 7, "handed_over" }, { doc.gold, doc.why })
    app.await(server, "/timers", "0")
    assert.same({}, server:errors())
  end)

  for _, ending in ipairs { "reload", "stop" } do
    it("is saved and released at a " .. ending .. ", and its worker exits", function()
      server[ending](server, 20)
      assert.same({ 7, "released" }, { t:stored(1).gold, t:stored(1).why })
      assert.is_nil(support.holder(t))
      assert.same({}, server:errors())
    end)
  end
end)

describe("an nginx worker with a lease", function()
  local function start(t)
    local server = app.start(t, {
      client = "{ timeout = 1 }",
      locations = {
        ["/enter"] = [[
          local function on_end(_, why) ngx.log(ngx.INFO, why, ngx.now()) end
          assert(coll:acquire(1, { timeout = 15, on_end = on_end })).doc.gold = 7
        ]],
      },
    })
    assert.equal(200, server:get("/enter").status)
    return server
  end

  it("exits within its timeout in an outage, and says what was not saved", function()
    local t = support.open { proxy = true }
    local server = start(t)
    t.proxy:silence()
    server:reload(15) -- The ttl is 30.
    assert.matches(t.name .. ' 1: .*edits to "gold"', server:log())
  end)

  it("saves and releases it by a close in a phase that cannot wait", function()
    local t = support.open()
    local server = app.start(t, {
      locations = { ["/enter"] = "assert(coll:acquire(1)).doc.gold = 7" },
      server = "location /close { return 200; header_filter_by_lua_block { client:close() } }",
    })
    assert.same({ 200, 200 }, { server:get("/enter").status, server:get("/close").status })
    assert.same({ 7 }, { t:stored(1).gold, support.holder(t) })
  end)

  it("saves and releases it at a fast stop too", function()
    local t = support.open()
    local server = start(t)
    server.child:signal("TERM")
    assert.equal(0, server.child:wait(20))
    assert.same({ 7 }, { t:stored(1).gold, support.holder(t) })
    assert.same({}, server:errors())
  end)
end)
