-- What happens to nginx's workers, requests and timers while calls are in progress.
if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local app = require "spec.hosts.support.nginx_app"
local clock = require "spec.support.clock"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local suite = require "spec.hosts.support.suite"

describe("four workers, forked from a master", function()
  local RECORD = [[
    function record()
      local address = assert(client:command { whatsmyuri = 1 }).you
      local jitter = require("mongo_occ.core").default_backoff(4)
      local id = assert(coll:insert {})._id
      assert(coll:insert { address = address, jitter = jitter, id = id.hex:sub(9, 18), mark = 1 })
    end
  ]]

  for when, init in pairs { ["only made"] = "", ["already used"] = "record()" } do
    it("share no connection, object id or jitter with a client that was " .. when, function()
      local t, records = suite.open(), init == "" and 4 or 5
      local server = app.start(t, {
        workers = 4,
        init = RECORD .. init,
        init_worker = [[
          ngx.timer.at(0, function()
            record()
            for _ = 1, 5 do assert(coll:modify(1, increment)) end
          end)
        ]],
      })
      app.await(server, "/get", "20")
      for _, field in ipairs { "address", "jitter", "id" } do
        local distinct = t:command("distinct", t.name, "key", field).values
        assert.equal(records, #distinct, field)
      end
      for _, pid in ipairs(server:workers()) do
        assert.not_matches("\nUid:%s+0%s", scratch.read("/proc/" .. pid .. "/status"))
      end
      server:stop(10)
      assert.same({}, server:errors())
    end)
  end
end)

describe("a reload", function()
  it("fails no request and leaves no worker, under load", function()
    local t, sent = suite.open(), 0
    local server = app.start(t, { workers = 2 })
    for _ = 1, 2 do
      local old = table.concat(server:workers(), " ")
      local requests = app.send_many(server, 16, "/add")
      server.child:signal("HUP")
      clock.wait_until("the old workers to exit", function()
        local following = app.send_many(server, 16, "/add")
        sent, requests = sent + #app.bodies(server, requests), following
        local workers = server:workers()
        return #workers == 2 and not old:find(workers[1]) and not old:find(workers[2])
      end, 20)
      sent = sent + #app.bodies(server, requests)
    end
    assert.equal(sent, t:stored(1).n)
    assert.same({}, server:errors())
  end)

  local function await_shutdown(server)
    server.child:signal("HUP")
    clock.wait_until("the old worker to shut down", function()
      return server:log():find("gracefully shutting down")
    end)
  end

  local function await_exit(server)
    clock.wait_until("the old worker to exit", function()
      return #server:workers() == 1
    end, 10)
    assert.same({}, server:errors())
  end

  it("lets the old worker finish a write and the group behind it", function()
    local t = suite.open { proxy = true }
    local server = app.start(t)
    t.proxy:inject("hold_reply", { commands = { "update" } })
    local requests = app.send_many(server, 8, "/add")
    app.await_held(t, 1)
    server:get("/timers")
    await_shutdown(server)
    t.proxy:release()
    app.bodies(server, requests)
    assert.equal(8, t:stored(1).n)
    await_exit(server)
  end)

  it("lets the old worker make its first call while it exits", function()
    local t = suite.open()
    local server = app.start(t, {
      init_worker = [[
        ngx.timer.at(1000, function()
          assert(ngx.worker.exiting())
          assert(coll:modify(1, increment))
        end)
      ]],
    })
    server:get("/timers")
    server:reload(10)
    assert.equal(1, t:stored(1).n)
    assert.same({}, server:errors())
  end)

  it("does not wait for a server that never answers", function()
    local t = suite.open { proxy = true }
    local server = app.start(t, { client = "{ timeout = 0.5 }" })
    t.proxy:inject("hold_reply", { commands = { "find" } })
    assert.equal("unavailable", server:get("/get").body)
    await_shutdown(server)
    await_exit(server)
  end)
end)

describe("a caller that dies", function()
  it("by a client's abort holds up nobody, and its change lands once at most", function()
    local t = suite.open { proxy = true }
    local server = app.start(t, {
      http = "lua_check_client_abort on;",
      locations = {
        ["/mark"] = [[
          assert(coll:modify(1, function(doc)
            doc.marks = (doc.marks or "") .. ngx.var.args .. " "
          end))
        ]],
      },
    })
    t.proxy:inject("hold_reply", { commands = { "update" } })
    local first = server:send("GET", "/mark?first")
    app.await_held(t, 1)
    local doomed, living = app.send_many(server, 5, "/mark?x"), app.send_many(server, 5, "/add")
    server:get("/timers")
    first:abort()
    for _, request in ipairs(doomed) do
      request:abort()
    end
    server:get("/timers")
    t.proxy:release()
    app.bodies(server, living)
    assert.same({ "first ", 5 }, { t:stored(1).marks, t:stored(1).n })
    app.await(server, "/timers", "0")
    server:stop(10)
    assert.same({}, server:errors())
  end)

  it("by ngx.thread.kill, at any moment, harms no other", function()
    local t = suite.open()
    local source = [[
      local function mark(name)
        return coll:modify(1, function(doc) doc[name] = (doc[name] or 0) + 1 end)
      end
      local done = 0
      for round = 1, 8 do
        local threads = {}
        for i = 1, 6 do
          threads[i] = ngx.thread.spawn(mark, round .. "_" .. i)
        end
        ngx.sleep(0.001 * round)
        -- The first of a round is killed once only: the next on its key has to wait for it.
        for i = round == 4 and 1 or 3, 6, 2 do
          ngx.thread.kill(threads[i])
        end
        collectgarbage()
        for i = 2, 6, 2 do
          assert(select(2, ngx.thread.wait(threads[i])))
          done = done + 1
        end
      end
      ngx.print(done)
    ]]
    local server = app.start(t, { locations = { ["/kill"] = source } })
    assert.equal("24", server:get("/kill").body)
    local stored = t:stored(1)
    for round = 1, 8 do
      for i = 1, 6 do
        local count = stored[round .. "_" .. i]
        assert.is_true(count == 1 or (count == nil and i % 2 == 1))
      end
    end
    app.await(server, "/timers", "0")
    assert.same({}, server:errors())
  end)

  it("does not keep its worker through a reload, though its reply never comes", function()
    local t = suite.open { proxy = true }
    local server = app.start(t, { http = "lua_check_client_abort on;" })
    t.proxy:inject("hold_reply", { commands = { "find" } })
    local request = server:send("GET", "/get")
    app.await_held(t, 1)
    request:abort()
    server:reload(10)
    assert.same({}, server:errors())
  end)
end)

describe("with no timer to be had", function()
  for limit, hog in pairs {
    -- nginx accepts the timer, and drops it when it is due.
    running = "ngx.timer.at(0, function() while not stop[1] do ngx.sleep(0.01) end end)",
    pending = "ngx.timer.at(1000, function() end)",
  } do
    it("calls succeed at the limit of " .. limit .. " timers", function()
      local t = suite.open()
      local server = app.start(t, {
        http = ("lua_max_%s_timers 1;"):format(limit),
        init = "stop = {}",
        init_worker = hog,
        locations = { ["/stop"] = "stop[1] = true" },
        client = "{ timeout = 10 }",
      })
      assert.equal("0", server:get("/get").body)
      app.bodies(server, app.send_many(server, 60, "/add"))
      assert.equal(60, t:stored(1).n)
      assert.equal("0", server:get("/stat?combined").body)
      if limit == "running" then
        assert.matches("lua_max_running_timers are not enough", server:log())
        server:get("/stop")
        clock.wait_until("combining to resume", function()
          app.bodies(server, app.send_many(server, 10, "/add"))
          return server:get("/stat?combined").body ~= "0"
        end, 20)
      end
    end)
  end
end)

describe("the socket that wakes a worker", function()
  local function make_writable(directory)
    process.run { "install", "-d", "-m", "777", directory }
  end

  local function await_socket(server, directory)
    clock.wait_until("a socket in " .. directory, function()
      assert.equal("0", server:get("/get").body)
      return scratch.read("/proc/net/unix"):find(directory .. "/mongo-occ.", 1, true)
    end, 10)
  end

  it("is made under TMPDIR", function()
    local directory = scratch.directory("tmp")
    make_writable(directory)
    local server = app.start(suite.open(), { env = { TMPDIR = directory } })
    await_socket(server, directory)
    assert.equal("", process.run { "ls", "-A", directory })
    assert.same({}, server:errors())
  end)

  it("is missed in one message, and made once that is possible", function()
    local directory = scratch.directory("tmp") .. "/later"
    local server = app.start(suite.open(), { env = { TMPDIR = directory } })
    for _ = 1, 8 do
      assert.equal("0", server:get("/get").body)
      clock.sleep(0.1)
    end
    assert.equal(1, #server:errors())
    assert.truthy(server:errors()[1]:find(directory .. ": No such file", 1, true))
    assert.matches("env TMPDIR", server:errors()[1])
    make_writable(directory)
    await_socket(server, directory)
    assert.equal(1, #server:errors())
  end)

  it("is not made under a TMPDIR that is too long for its address", function()
    local directory = scratch.directory(("long"):rep(30))
    make_writable(directory)
    local server = app.start(suite.open(), { env = { TMPDIR = directory } })
    assert.equal("1", server:get("/add").body)
    assert.matches("File name too long", server:log())
    assert.equal("", process.run { "ls", "-A", directory })
  end)
end)
