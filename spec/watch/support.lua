local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"

local support = { INCREMENT = { ["$inc"] = { n = 1 } } }

-- A fixture with { _id = 1, n = 0, version = 1 }, whose client suspends inside `loop.run`.
function support.open(options)
  options = options or {}
  options.client = options.client or {}
  options.client.host = loop.host
  local t = db.open(options)
  t.rivals = t:rival(options.collection)
  assert(t.rivals:insert { _id = 1, n = 0 })
  return t
end

-- The results of `call`, while `change` runs once the feed has had time to find nothing new.
function support.during(call, change)
  local results = loop.run {
    call,
    function()
      loop.sleep(0.35)
      change()
    end,
  }
  return results[1][1], results[1][2], results[1][3]
end

-- The server's open change streams on the fixture's collection.
function support.streams(t)
  local stages = {
    { ["$currentOp"] = { idleCursors = true, allUsers = true } },
    { ["$match"] = { ns = t.database .. "." .. t.name, ["cursor.tailable"] = true } },
    { ["$group"] = { _id = "$cursor.cursorId" } },
  }
  local reply = assert(t.server:admin("aggregate", 1, "pipeline", stages, "cursor", {}))
  return reply.cursor.firstBatch
end

-- Slow behaviour of the server and of C needs only one runtime.
function support.is_main_runtime()
  return os.getenv("OCC_RUNTIME") ~= "jit"
end

return support
