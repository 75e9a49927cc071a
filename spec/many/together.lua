-- Calls that wait at the same time, and so can share a command.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"

local together = {}

-- A fixture with a proxy. With one thread, whatever arrives while a command is out must wait.
function together.open(options)
  options.proxy, options.client = true, options.client or {}
  options.client.host, options.client.threads = loop.host, options.client.threads or 1
  local t = db.open(options)
  t.coll:get(1)
  t.proxy:take_names()
  return t
end

-- Makes `call(i)` for each i while the thread is busy. Returns their results, and the commands.
function together.run(t, count, call)
  t.proxy:inject("hold_reply", { commands = { "ping" } })
  local tasks = {}
  for i = 1, count do
    tasks[i] = function()
      loop.wait_for_held(t.proxy)
      return call(i)
    end
  end
  tasks[count + 1] = function()
    return t.client:command { ping = 1 }
  end
  tasks[count + 2] = function()
    while t.client:stats().queued < count do
      loop.sleep(0.01)
    end
    t.proxy:release()
  end
  local results, names = loop.run(tasks), t.proxy:take_names()
  results[count + 2], results[count + 1] = nil, nil
  table.remove(names, 1)
  return results, names
end

function together.kinds(results)
  local list = {}
  for i, result in ipairs(results) do
    list[i] = result[3] and result[3].kind or "ok"
  end
  return list
end

return together
