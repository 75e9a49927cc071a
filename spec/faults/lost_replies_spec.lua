local calls = require "spec.faults.support.calls"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local proxy = require "spec.support.proxy"
local servers = require "spec.support.servers"

local function after_late_write(case)
  return calls.after_unheard_miss(case), 1
end

local function every_call_on(title, start_server, remembers_writes)
  describe("every call on " .. title, function()
    local server
    local proxies = {}

    setup(function()
      server = start_server()
      for i = 1, 2 * #calls do
        proxies[i] = proxy.start(server)
      end
    end)

    local function check(fault, times, expect, timeout)
      local t, tasks = db.open { server = server }, {}
      local cases = calls.cases(t, function(i)
        return db.connect(proxies[i]:uri(t.database), { host = loop.host })
      end)
      for i, case in ipairs(cases) do
        proxies[i]:heal()
        proxies[i]:take_commands()
        proxies[i]:inject(fault, { commands = calls.COMMANDS, times = times })
        assert(case.coll:find {})
        tasks[i] = function()
          calls.run(case, timeout or 30)
        end
      end
      local began = clock.now()
      loop.run(tasks)
      assert.is_true(clock.now() - began < (timeout or 30) + 1)
      for i, case in ipairs(cases) do
        proxies[i]:release()
        local struck = 0
        for _, command in ipairs(proxies[i]:take_commands()) do
          struck = struck + (command.fault and 1 or 0)
        end
        assert.is_true(struck == times or (case.proves and struck > 0), case.id)
      end
      assert.equal("", calls.surprises(t, cases, expect))
    end

    if remembers_writes then
      for _, fault in ipairs { "cut_request", "cut_reply", "late_request" } do
        it("succeeds once after a " .. fault .. " and another on its repeat", function()
          check(fault, 2, calls.all_land)
        end)
      end

      it("succeeds once on another connection when the reply never comes", function()
        check("swallow_reply", 1, calls.all_land, 6)
      end)
      return
    end

    it("is sent again after a cut request, if its guard makes that safe", function()
      check("cut_request", 1, calls.after_unheard_miss)
    end)

    it("is unknown after a cut reply, unless a receipt proves it", function()
      check("cut_reply", 1, calls.after_unheard_write)
    end)

    it("lands once when its request arrives after it has returned", function()
      check("late_request", 1, after_late_write)
    end)

    it("ends by its deadline when the reply never comes", function()
      check("swallow_reply", 1, calls.after_unheard_write, 4)
    end)
  end)
end

every_call_on("a standalone", servers.shared_standalone, false)
every_call_on("a replica set", servers.shared_replica_set, true)
