-- A process that is allowed fewer threads or descriptors than its client would use.
local db = require "spec.support.db"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local support = require "spec.many.support"

-- Each of three clients in turn serves 64 callers twice, and is closed.
local CROWD = [[
  local clock, loop = require "spec.support.clock", require "spec.faults.support.loop"
  local occ = require "mongo_occ"
  local uri, name = ...
  local function threads()
    local status = io.open("/proc/self/status")
    local count = status and status:read("*a"):match("Threads:%s*(%d+)")
    return status and status:close() and tonumber(count)
  end
  local alone = threads()
  for _ = 1, 3 do
    local client = assert(occ.connect(uri, { host = loop.host, threads = 64, timeout = 5 }))
    local coll, tasks, failures, last = client:collection(name), {}, 0, nil
    for id = 1, 64 do
      tasks[id] = function()
        local doc, message = coll:modify(id, function(doc) doc.n = doc.n + 1 end)
        failures, last = failures + (doc and 0 or 1), not doc and message or last
      end
    end
    loop.run(tasks)
    loop.run(tasks)
    if last then
      print(("%d of 128 calls failed: %s"):format(failures, last))
      io.stdout:flush()
    end
    client:close()
    clock.wait_until("the threads to end", function() return threads() == alone end, 10)
    if last then
      break
    end
  end
]]

-- `command` is what the interpreter is started through.
local function assert_crowd_is_served(command)
  local t = db.open()
  support.seed(t, 64)
  -- Slow reads make the callers overlap.
  local slow = { failCommands = { "find" }, blockConnection = true, blockTimeMS = 10 }
  t:fail_command(slow, "alwaysOn")
  local script = scratch.write(scratch.directory("script") .. "/crowd.lua", CROWD)
  for _, word in ipairs { os.getenv("OCC_LUA"), script, t.uri, t.name } do
    command[#command + 1] = word
  end
  assert.equal("", process.run(command))
  assert.equal(64, #t:all { n = 6 })
end

describe("64 callers", function()
  for _, limit in ipairs { 8, 20 } do
    it(("are served under a limit of %d threads #counts"):format(limit), function()
      if process.run { "id", "-u" } ~= "0\n" then
        return pending("the limit counts all threads of a user, and only root can take a new one")
      end
      -- The limit does not bind root. The new user may still read a private checkout.
      assert_crowd_is_served {
        "setpriv",
        "--reuid=" .. 30000 + scratch.port(),
        "--inh-caps=+dac_override",
        "--ambient-caps=+dac_override",
        "prlimit",
        "--nproc=" .. limit,
      }
    end)
  end

  it("are served under a limit of 40 descriptors #counts", function()
    assert_crowd_is_served { "prlimit", "--nofile=40" }
  end)
end)
