local child = require "spec.faults.support.child"
local db = require "spec.support.db"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

describe("after a fork", function()
  local FORKS = [[
    local occ, probe = require "mongo_occ", require "probe"
    local uri, name, moment = ...
    local client = assert(occ.connect(uri))
    local coll = client:collection(name, { receipts = 100 })
    local function work()
      for _ = 1, 10 do
        assert(coll:modify(1, function(doc) doc.n = doc.n + 1 end))
        assert(coll:insert {})
      end
    end
    if moment == "use" then
      work()
    end
    local children = {}
    for i = 1, 2 do
      children[i] = probe.fork()
      if children[i] == 0 then
        work()
        client:close()
        probe.leave()
      end
    end
    work()
    assert(probe.wait(children[1]) == 0 and probe.wait(children[2]) == 0)
    work()
  ]]

  for moment, rounds in pairs { connect = 4, use = 5 } do
    it(
      ("that follows %s, parent and children share no socket, id, token or version #fork"):format(
        moment
      ),
      function()
        local t = db.open()
        t:put { _id = 1, n = 0, version = 1 }
        assert.equal("", child.run(FORKS, t.uri, t.name, moment))
        assert.same({ 10 * rounds, 10 * rounds + 1 }, { t:stored(1).n, #t:all() })
        local seen = {}
        for _, receipt in ipairs(t:stored(1)._occ.commits) do
          assert.is_nil(seen[tostring(receipt.t)])
          seen[tostring(receipt.t)] = true
        end
        for _, doc in ipairs(t:all()) do
          assert.is_nil(seen[doc.version])
          seen[doc.version] = true
        end
      end
    )
  end
end)

describe("a process", function()
  local EXITS = [[
    local uri, how = ...
    local client = assert(require("mongo_occ").connect(uri))
    client:command({ ping = 1 }, { timeout = 0.3 })
    if how == "close" then
      client:close()
    elseif how == "exit" then
      os.exit(0)
    end
  ]]

  local function assert_exits(uri, notice)
    local children = {}
    for i, how in ipairs { "close", "exit", "return" } do
      children[i] = child.start(EXITS, uri, how)
    end
    for _, started in ipairs(children) do
      assert.equal("", started:finish(10))
      assert.matches("^" .. (notice or "") .. "$", started:stderr())
    end
  end

  it("exits in silence with a live pool", function()
    assert_exits(
      servers.shared_replica_set():uri("test", { maxConnecting = 1 }),
      'mongo_occ: the option "maxConnecting" [^\n]*\n'
    )
  end)

  it("exits promptly when there is no server", function()
    assert_exits("mongodb://127.0.0.1:" .. scratch.port())
  end)

  it("exits promptly when the server is frozen", function()
    local server = servers.shared_standalone()
    server:freeze()
    scope.defer(function()
      server:thaw()
    end)
    assert_exits(server:uri())
  end)

  it("gets its threads and descriptors back from closed and collected clients #counts", function()
    local source = [[
      local clock, lfs, occ = require "spec.support.clock", require "lfs", require "mongo_occ"
      local function count()
        local entries = 0
        for _, directory in ipairs { "/proc/self/task", "/proc/self/fd" } do
          for _ in lfs.dir(directory) do
            entries = entries + 1
          end
        end
        return entries
      end
      local before, clients = count(), {}
      for i = 1, 6 do
        clients[i] = assert(occ.connect((...)))
        assert(count() == before, "connect started something")
      end
      for i = 1, 6 do
        assert(clients[i]:command { ping = 1 })
      end
      assert(count() > before)
      for i = 1, 3 do
        clients[i]:close()
        clients[i + 3] = nil
      end
      clock.wait_until("the counts to return", function()
        collectgarbage()
        return count() == before, count() - before
      end, 30)
    ]]
    assert.equal("", child.run(source, servers.shared_standalone():uri()))
  end)
end)
