-- The hosts that run in a plain Lua process. Each program must end by itself.
local process = require "spec.support.process"
local suite = require "spec.hosts.support.suite"

local BEHAVE = [[
  local name, index, uri, collection = ...
  local loop = require("spec.hosts.support.loops")[name]()
  loop.spawn(function()
    require("spec.hosts.support.behaviours").run(loop, index, uri, collection)
    io.write("done")
  end)
  loop.run()
]]

local PRELUDE = [[
  local name, uri, collection = ...
  local loop = require("spec.hosts.support.loops")[name]()
  local client = assert(require("mongo_occ").connect(uri, { host = loop.host, timeout = 100 }))
  local coll = client:collection(collection)
  local function increment(doc) doc.n = doc.n + 1 end
]]

local function start(name, t, source)
  return process.lua_source(PRELUDE .. source, { name, t.uri, t.name })
end

local function run(name, t, source)
  return start(name, t, source):finish(30)
end

local function host(name, body)
  if name ~= "polling" and not pcall(require, name) then
    return pending(name .. " is not installed for this runtime")
  end
  describe(name, function()
    suite.declare(function(index, uri, collection)
      assert.equal("done", process.lua_source(BEHAVE, { name, index, uri, collection }):finish())
    end)

    it("blocks outside any coroutine, before the loop and after it", function()
      local source = [[
        io.write(assert(coll:modify(1, increment)).n)
        loop.spawn(function() io.write(assert(coll:modify(1, increment)).n) end)
        loop.run()
        io.write(assert(coll:modify(1, increment)).n)
      ]]
      assert.equal("123", run(name, suite.open(), source))
    end)

    it("lets the loop end, and run again, with the client open", function()
      local source = [[
        for _ = 1, 3 do
          for _ = 1, 10 do
            loop.spawn(function() assert(coll:modify(1, increment)) end)
          end
          loop.run()
          io.write(coll:get(1).n, " ")
        end
      ]]
      assert.equal("10 20 30 ", run(name, suite.open(), source))
    end)

    it("lets the loop end while an abandoned read is unanswered", function()
      local t = suite.open { proxy = true }
      t.proxy:inject("hold_reply", { commands = { "find" } })
      local source = [[
        assert(client:command { ping = 1 })
        loop.spawn(function() io.write(select(3, coll:get(1, { timeout = 0.2 })).kind) end)
        loop.run()
      ]]
      assert.equal("unavailable", run(name, t, source))
    end)

    it("reports an error that follows a call", function()
      local source = [[
        loop.spawn(function() coll:get(1) error("after the call") end)
        loop.run()
      ]]
      local child = start(name, suite.open(), source)
      assert.is_true(child:wait() > 0)
      assert.matches("after the call", child:stderr())
    end)

    if os.getenv("OCC_RUNTIME") ~= "5.1" then
      it("blocks where a coroutine cannot yield", function()
        local source = [[
          loop.spawn(function()
            io.write((("12"):gsub(".", function(id) return coll:get(tonumber(id)).version end)))
          end)
          loop.run()
        ]]
        assert.equal("11", run(name, suite.open(), source))
      end)
    end

    body()
  end)
end

host("polling", function()
  it("resumes nobody between polls, and serves a whole group in a few frames", function()
    local source = [[
      local done, frames = 0, 0
      for _ = 1, 200 do
        coroutine.wrap(function() assert(coll:modify(1, increment)) done = done + 1 end)()
      end
      require("socket").sleep(0.1)
      assert(done == 0)
      while loop.host:poll() do
        frames = frames + 1
        require("socket").sleep(0.05)
      end
      io.write(done, " ", tostring(frames < 100))
    ]]
    assert.equal("200 true", run("polling", suite.open(), source))
  end)

  it("bears a scheduler that resumes its coroutines every frame", function()
    local source = [[
      local threads, done = {}, 0
      for i = 1, 10 do
        threads[i] = coroutine.create(function()
          assert(coll:modify(1, increment))
          done = done + 1
          while true do
            assert(coroutine.yield() == "frame")
          end
        end)
      end
      repeat
        for _, thread in ipairs(threads) do
          assert(coroutine.resume(thread, "frame"))
        end
      until not loop.host:poll() and done == 10
      io.write(coll:get(1).n)
    ]]
    assert.equal("10", run("polling", suite.open(), source))
  end)

  it("goes on with the others after one coroutine's error", function()
    local source = [[
      loop.spawn(function() error("first") end)
      loop.spawn(function() io.write(coll:get(1).n) end)
      assert(not pcall(loop.host.poll))
      loop.run()
    ]]
    assert.equal("0", run("polling", suite.open(), source))
  end)
end)

host("cqueues", function()
  it("ends one controller while another still waits", function()
    local t = suite.open { proxy = true }
    t.proxy:inject("hold_reply", { commands = { "ping" } })
    local source = [[
      local other = require("cqueues").new()
      other:wrap(function() io.write(select(3, client:command { ping = 1 }).kind) end)
      assert(other:loop(0.05))
      loop.spawn(function() io.write(assert(coll:modify(1, increment)).n, " ") end)
      loop.run()
      client:close()
      assert(other:loop())
    ]]
    assert.matches("^1 %a+$", run("cqueues", t, source))
  end)

  it("combines the callers of nested controllers", function()
    local source = [[
      for _ = 1, 3 do
        local inner = require("cqueues").new()
        for _ = 1, 10 do
          inner:wrap(function() assert(coll:modify(1, increment)) end)
        end
        loop.spawn(function() assert(inner:loop()) end)
      end
      loop.run()
      io.write(coll:get(1).n, " ", tostring(client:stats().combined > 0))
    ]]
    assert.equal("30 true", run("cqueues", suite.open(), source))
  end)

  it("blocks in a coroutine that no controller runs", function()
    local source = "io.write(coroutine.wrap(function() return coll:get(1).version end)())"
    assert.equal("1", run("cqueues", suite.open(), source))
  end)
end)

host("luv", function()
  it("serves a coroutine whose connect is the first to load luv", function()
    local source = [[
      coroutine.wrap(function(uri, name)
        local client = assert(require("mongo_occ").connect(uri, { host = "luv" }))
        collectgarbage()
        io.write(client:collection(name):get(1).version)
        local timer = require("luv").new_timer()
        timer:start(0, 0, function()
          io.write(" ", client:collection(name):get(1).version)
          timer:close()
        end)
      end)(...)
      require("luv").run()
    ]]
    local t = suite.open()
    assert.equal("1 1", process.lua_source(source, { t.uri, t.name }):finish())
  end)

  it("leaves one handle behind, and does without it once it is closed", function()
    local source = [[
      local uv = require "luv"
      for _ = 1, 2 do
        for _ = 1, 10 do
          loop.spawn(function() assert(coll:modify(1, increment)) end)
        end
        loop.run()
        uv.walk(function(handle)
          io.write(handle:get_type(), " ")
          handle:close()
        end)
        loop.run()
        collectgarbage()
      end
      io.write(coll:get(1).n)
    ]]
    assert.equal("poll poll 20", run("luv", suite.open(), source))
  end)
end)
