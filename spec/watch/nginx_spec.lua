if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local app = require "spec.hosts.support.nginx_app"
local clock = require "spec.support.clock"
local suite = require "spec.hosts.support.suite"
local support = require "spec.watch.support"

describe("a reload of nginx", function()
  it("ends waits and streams as closed, and waits for no aborted one", function()
    local t = suite.open()
    local server = app.start(t, {
      http = "lua_check_client_abort on;",
      client = "{ timeout = 1000 }",
      init = "begun = { 0 }",
      locations = {
        ["/begun"] = "ngx.print(begun[1])",
        ["/wait"] = [[
          begun[1] = begun[1] + 1
          ngx.print(select(3, coll:wait(1, 1)).kind)
        ]],
        ["/next"] = [[
          local stream = assert(coll:watch())
          begun[1] = begun[1] + 1
          ngx.print(select(3, stream:next()).kind)
        ]],
      },
    })
    local requests = { server:send("GET", "/wait"), server:send("GET", "/next") }
    local aborted = server:send("GET", "/wait")
    app.await(server, "/begun", "3")
    clock.wait_until("a stream", function()
      return #support.streams(t) > 0
    end)
    aborted:abort()
    server:reload(10)
    assert.same({ "closed", "closed" }, app.bodies(server, requests))
    assert.same({}, server:errors())
  end)
end)
