-- Skynet brings its own Lua, so one runtime's pass is enough.
if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return
end

local skynet = require "spec.hosts.support.skynet"
local suite = require "spec.hosts.support.suite"

if not skynet.directory then
  return pending("Skynet: set SKYNET_DIR to a built checkout")
end

-- At a service's top level, with no `host` option.
local CONNECT = [[
  local skynet = require "skynet.manager"
  local client = assert(require("mongo_occ").connect(os.getenv("URI"), { threads = 4 }))
  local coll = client:collection(os.getenv("NAME"))
  local function increment(doc) doc.n = doc.n + 1 end
]]

local WORKER = CONNECT
  .. [[
  local commands = { exit = skynet.exit }
  function commands.add() return assert(coll:modify(1, increment)).n end
  function commands.get() return assert(coll:get(1)).n end
  -- A reply that has come before its caller waits needs no descriptor.
  function commands.listen() repeat assert(coll:get(1)) until package.loaded["skynet.socket"] end
  function commands.address() return assert(client:command { whatsmyuri = 1 }).you end
  skynet.start(function()
    skynet.dispatch("lua", function(_, _, command) skynet.retpack(commands[command]()) end)
  end)
]]

local function run(t, services)
  services.main, services.worker = CONNECT .. services.main, WORKER
  local result, log = skynet.run(services, { URI = t.uri, NAME = t.name })
  assert.not_matches("traceback", log)
  return result
end

describe("Skynet", function()
  suite.declare(function(index, uri, name)
    local main = ([[
      local function sleep(seconds) skynet.sleep(math.ceil(seconds * 100)) end
      local loop = { spawn = skynet.fork, sleep = sleep }
      require("spec.hosts.support.behaviours").run(loop, %d, %q, %q)
      return "done"
    ]]):format(index, uri, name)
    local result, log = skynet.run { main = main }
    assert.not_matches("traceback", log)
    assert.equal("done", result)
  end)

  it("blocks at a service's top level, and suspends once it has started", function()
    local early = CONNECT
      .. [[
      assert(coll:modify(1, increment))
      skynet.start(function()
        local ran = false
        skynet.fork(function() ran = true end)
        assert(coll:modify(1, increment) and ran)
      end)
    ]]
    local main = [[skynet.newservice("early") return coll:get(1).n]]
    assert.equal("2", run(suite.open(), { early = early, main = main }))
  end)

  it("serves many services from one pool", function()
    local main = [[
      local addresses, count, done = {}, 0, 0
      for _ = 1, 40 do
        skynet.fork(function()
          local worker = skynet.newservice("worker")
          local address = skynet.call(worker, "lua", "address")
          count, addresses[address] = count + (addresses[address] and 0 or 1), true
          skynet.call(worker, "lua", "add")
          done = done + 1
        end)
      end
      repeat skynet.sleep(1) until done == 40
      return coll:get(1).n .. " " .. tostring(count <= 4)
    ]]
    assert.equal("40 true", run(suite.open(), { main = main }))
  end)

  it("outlives services that exit or are killed with jobs running and queued", function()
    local t = suite.open { proxy = true }
    t.proxy:inject("hold_reply", { commands = { "find" }, times = 12, delay = 0.6 })
    local main = [[
      local survivor = skynet.newservice("worker")
      for _, finish in ipairs { skynet.kill, function(at) skynet.send(at, "lua", "exit") end } do
        local workers = { skynet.newservice("worker"), skynet.newservice("worker") }
        for i = 1, 8 do
          skynet.send(workers[i % 2 + 1], "lua", "get")
          skynet.sleep(2) -- Each read takes a thread, rather than a place in another's command.
        end
        repeat skynet.sleep(1) until client:stats().queued > 0
        finish(workers[1])
        finish(workers[2])
        skynet.call(survivor, "lua", "add")
        repeat skynet.sleep(1) until client:stats().in_flight == 0
      end
      return coll:get(1).n
    ]]
    assert.equal("2", run(t, { main = main }))
  end)

  it("gives back the descriptors of services that have ended", function()
    local main = [[
      local function descriptors()
        local count = 0
        for number = 0, 400 do
          local file = io.open("/proc/self/fdinfo/" .. number)
          count = count + (file and file:close() and 1 or 0)
        end
        return count
      end
      -- They end together, so that a slow start does not use up the first one's delay.
      local function live_and_end(count)
        local workers = {}
        for i = 1, count do
          workers[i] = skynet.newservice("worker")
          skynet.call(workers[i], "lua", "listen")
        end
        for _, worker in ipairs(workers) do skynet.kill(worker) end
      end
      assert(coll:get(1))
      local before = descriptors()
      live_and_end(40)
      skynet.sleep(50)
      -- Skynet's socket thread may still be watching them, so they close late.
      assert(descriptors() >= before + 30)
      skynet.sleep(520)
      live_and_end(1)
      -- The end of that service closes them, and may run on another thread after the kill.
      for _ = 1, 300 do
        if descriptors() < before + 10 then return true end
        skynet.sleep(1)
      end
      return false
    ]]
    assert.equal("true", run(suite.open(), { main = main }))
  end)

  it("recovers when descriptors run out during a service's first call", function()
    local main = [[
      assert(os.execute("prlimit --pid $PPID --nofile=128"))
      assert(coll:get(1))
      local slowest = 0
      -- With two to spare the inbox gets its pipe, and then no module can be loaded.
      for spare = 0, 2 do
        local worker, files = skynet.newservice("worker"), {}
        for file in function() return io.open("/dev/null") end do files[#files + 1] = file end
        for _ = 1, spare do table.remove(files):close() end
        skynet.call(worker, "lua", "get")
        for _, file in ipairs(files) do file:close() end
        local began = skynet.now()
        for _ = 1, 10 do skynet.call(worker, "lua", "add") end
        slowest = math.max(slowest, skynet.now() - began)
      end
      -- A caller that nobody wakes sleeps for a second at each of its twenty round trips.
      return coll:get(1).n .. " " .. tostring(slowest < 1000)
    ]]
    assert.equal("30 true", run(suite.open(), { main = main }))
  end)

  it("works in a gate service", function()
    local gate = CONNECT
      .. [[
      require("snax.gateserver").start {
        message = function() end,
        connect = function() end,
        command = function() return assert(coll:modify(1, increment)).n end,
      }
    ]]
    local main = [[
      local gate = skynet.newservice("own_gate")
      return skynet.call(gate, "lua", "add") .. skynet.call(gate, "lua", "add")
    ]]
    assert.equal("12", run(suite.open(), { own_gate = gate, main = main }))
  end)

  it("works in the coroutines of skynet.coroutine", function()
    local main = [[
      local coroutine = require "skynet.coroutine"
      local values = coroutine.wrap(function()
        while true do coroutine.yield(assert(coll:modify(1, increment)).n) end
      end)
      return values() .. values()
    ]]
    assert.equal("12", run(suite.open(), { main = main }))
  end)
end)
