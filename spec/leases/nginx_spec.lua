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
