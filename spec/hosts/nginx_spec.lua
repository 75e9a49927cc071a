-- Calls inside nginx: where they may be made, and whose request they run in.
if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local app = require "spec.hosts.support.nginx_app"
local nginx = require "spec.support.nginx"
local scratch = require "spec.support.scratch"
local process = require "spec.support.process"
local suite = require "spec.hosts.support.suite"

describe("nginx", function()
  local shared

  setup(function()
    shared = nginx.start {
      copy = { "spec/hosts/support" },
      locations = {
        ["/"] = [[
          local loop, given = { spawn = ngx.thread.spawn, sleep = ngx.sleep }, ngx.req.get_headers()
          require("spec.hosts.support.behaviours").run(loop, given.index, given.uri, given.name)
          ngx.print("done")
        ]],
      },
    }
  end)

  suite.declare(function(index, uri, name)
    local response = shared:get("/", { headers = { index = index, uri = uri, name = name } })
    assert.same({}, shared:errors())
    assert.equal("done", response.body)
  end)
end)

describe("an nginx worker", function()
  it("serves other requests during a query of 500 ms", function()
    local t = suite.open()
    local server = app.start(t)
    t:fail_command { failCommands = { "find" }, blockConnection = true, blockTimeMS = 500 }
    local slow = server:send("GET", "/get")
    app.await(server, "/stat?in_flight", "1")
    assert.equal("0", slow:response().body)
  end)

  it("answers overloaded while its queue is full, and then recovers", function()
    local t = suite.open { proxy = true }
    local server = app.start(t, { client = "{ threads = 1, max_queue = 3 }" })
    t.proxy:inject("hold_reply", { commands = { "find" } })
    local waiting = app.send_many(server, 4, "/get")
    app.await(server, "/stat?queued", "3")
    app.await_held(t, 1)
    assert.equal("overloaded", server:get("/get").body)
    t.proxy:release()
    assert.same({ "0", "0", "0", "0" }, app.bodies(server, waiting))
  end)

  it("runs each combined function in its own request", function()
    local t = suite.open { proxy = true }
    local source = [[
      ngx.ctx.name = "ctx" .. ngx.var.args
      assert(coll:modify(1, function(doc)
        doc[ngx.ctx.name] = ngx.var.args
        ngx.header["X-Caller"] = ngx.var.args
      end))
      ngx.print(ngx.header["X-Caller"])
    ]]
    local server = app.start(t, { locations = { ["/sign"] = source } })
    t.proxy:inject("hold_reply", { commands = { "find" }, delay = 0.2 })
    local bodies = app.bodies(server, app.send_many(server, 20, "/sign?#"))
    local stored = t:stored(1)
    for i = 1, 20 do
      assert.equal(tostring(i), bodies[i])
      assert.equal(tostring(i), stored["ctx" .. i])
    end
    assert.is_true(tonumber(server:get("/stat?combined").body) > 0)
  end)

  it("starts one timer under steady load, and has none when idle", function()
    local server = app.start(suite.open(), {
      init = [[
        local at = ngx.timer.at
        started = { 0 }
        function ngx.timer.at(...)
          started[1] = started[1] + 1
          return at(...)
        end
      ]],
      locations = {
        ["/load"] = [[
          for _ = 1, 30 do
            local threads = {}
            for i = 1, 4 do
              threads[i] = ngx.thread.spawn(coll.modify, coll, 1, increment)
            end
            for i = 1, 4 do
              assert(select(2, ngx.thread.wait(threads[i])))
            end
          end
          ngx.print(started[1])
        ]],
      },
    })
    assert.equal("1", server:get("/load").body)
    app.await(server, "/timers", "0")
    assert.equal("121", server:get("/add").body)
    assert.same({}, server:errors())
  end)
end)

describe("a call in nginx", function()
  it("works in user coroutines", function()
    local source = [[
      local values = coroutine.wrap(function()
        for _ = 1, 3 do
          coroutine.yield(coroutine.wrap(function() return coll:modify(1, increment).n end)())
        end
      end)
      for n in values do ngx.print(n) end
      for doc in coll:scan() do ngx.print(" ", doc._id) end
    ]]
    local server = app.start(suite.open(), { locations = { ["/nested"] = source } })
    assert.equal("123 1 2", server:get("/nested").body)
  end)

  it("works in init, init_worker, timer, rewrite and access", function()
    local call = "assert(coll:modify(1, increment))"
    local server = app.start(suite.open(), {
      init = call,
      init_worker = call .. " for _ = 1, 5 do ngx.timer.at(0, function() " .. call .. " end) end",
      server = ([[location /early {
        rewrite_by_lua_block { %s }
        access_by_lua_block { %s }
        content_by_lua_block { ngx.print(coll:get(1).n) }
      }]]):format(call, call),
    })
    app.await(server, "/get", "7")
    assert.equal("9", server:get("/early").body)
    assert.same({}, server:errors())
  end)

  it("works while a certificate is chosen", function()
    local keys, port = scratch.directory("keys"), scratch.port()
    local request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    process.run({ "sh", "-c", "openssl " .. request .. " -keyout key -out cert" }, { cwd = keys })
    local t = suite.open()
    local server = app.start(t, {
      server = ([[
        listen 127.0.0.1:%d ssl;
        ssl_certificate %s/cert;
        ssl_certificate_key %s/key;
        ssl_certificate_by_lua_block { assert(coll:modify(1, increment)) }
      ]]):format(port, keys, keys),
    })
    process.run { "openssl", "s_client", "-connect", "127.0.0.1:" .. port }
    assert.equal(1, t:stored(1).n)
    assert.same({}, server:errors())
  end)

  for phase, directive in pairs {
    set = "set_by_lua_block $unused",
    header_filter = "header_filter_by_lua_block",
    body_filter = "body_filter_by_lua_block",
    log = "log_by_lua_block",
  } do
    it("raises in the " .. phase .. " phase, and sends nothing", function()
      local t = suite.open()
      local server = app.start(t, {
        init = "seen = {}",
        locations = { ["/seen"] = "ngx.print(seen.message)" },
        server = ([[location /late {
          %s { seen.message = select(2, pcall(coll.replace_if, coll, 1, 1, { n = 1 })) }
          content_by_lua_block { ngx.print("ok") }
        }]]):format(directive),
      })
      assert.equal("ok", server:get("/late").body)
      assert.matches("cannot wait in nginx's " .. phase .. " phase", server:get("/seen").body)
      assert.equal("0", server:get("/get").body)
    end)
  end

  -- Debian's module has none of these phases, so a content handler goes by their names.
  it("suspends in the phases that newer modules add", function()
    local source = [[
      local real = ngx.get_phase
      for _, phase in ipairs { "precontent", "proxy_ssl_cert", "proxy_ssl_verify" } do
        local suspended = false
        ngx.thread.spawn(function() ngx.sleep(0.001) suspended = true end)
        rawset(ngx, "get_phase", function() return phase end)
        local doc = assert(coll:modify(1, increment))
        rawset(ngx, "get_phase", real)
        ngx.print(doc.n, " ", suspended, " ")
      end
    ]]
    local t = suite.open { proxy = true }
    t.proxy:inject("hold_reply", { commands = { "find" }, times = 3, delay = 0.02 })
    local server = app.start(t, { locations = { ["/phases"] = source } })
    local body = server:get("/phases").body
    assert.same({}, server:errors())
    assert.equal("1 true 2 true 3 true ", body)
  end)

  it("raises in the balancer and exit_worker phases", function()
    local call = "ngx.log(ngx.NOTICE, select(2, pcall(coll.get, coll, 1)))"
    local server = app.start(suite.open(), {
      http = ([[
        exit_worker_by_lua_block { %s }
        upstream chosen { server 127.0.0.1; balancer_by_lua_block { %s return ngx.exit(500) } }
      ]]):format(call, call),
      server = "location /balanced { proxy_pass http://chosen; }",
    })
    server:get("/balanced")
    server:stop(10)
    assert.matches("cannot wait in nginx's balancer phase", server:log())
    assert.matches("cannot wait in nginx's exit_worker phase", server:log())
  end)

  it("raises inside require, where connect works", function()
    local t = suite.open()
    local server = nginx.start {
      files = {
        ["store.lua"] = ("return require('mongo_occ').connect(%q):collection(%q)"):format(
          t.uri,
          t.name
        ),
        ["eager.lua"] = "require('store'):replace_if(1, 1, { n = 1 })",
      },
      locations = {
        ["/eager"] = "ngx.print(select(2, pcall(require, 'eager')))",
        ["/get"] = "ngx.print(require('store'):get(1).n)",
      },
    }
    assert.matches("eager.lua:1: mongo_occ: cannot wait inside require", server:get("/eager").body)
    assert.equal("0", server:get("/get").body)
  end)

  it("works with the code cache off", function()
    local server = app.start(suite.open(), { http = "lua_code_cache off;" })
    app.bodies(server, app.send_many(server, 5, "/add"))
    assert.equal("5", server:get("/get").body)
  end)

  it("works in subrequests", function()
    local source = [[
      local first, second = ngx.location.capture_multi { { "/add" }, { "/add" } }
      ngx.print(first.body + second.body)
    ]]
    local server = app.start(suite.open(), { locations = { ["/both"] = source } })
    assert.equal("3", server:get("/both").body)
  end)
end)
