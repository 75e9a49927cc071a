-- Faults that must strike at one moment of one call, and so bring their own writers and documents.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local layout = require "spec.soak.layout"
local lists = require "spec.soak.writers.lists"
local proxy = require "spec.support.proxy"
local scope = require "spec.support.scope"
local updates = require "spec.soak.writers.updates"

local incidents = {}

-- A banker is killed with its transaction open, and an heir then wants its two accounts.
function incidents.kill_in_transaction(stage, fleet)
  local collection, keys = Writer.pick(layout.having("bank")), stage:new_keys()
  scope.open()
  local gate = proxy.start(stage.server, { record = false })
  -- Its first transfer may go through, so that the second changes documents instead of making them.
  gate:inject("hold_request", {
    commands = { "commitTransaction" },
    skip = math.random(0, 1),
    fraction = 1,
  })
  local uri = gate:uri(layout.DATABASE, { appName = layout.APP_NAME })
  local banker = fleet:start_guest("doomed", { collection = collection, keys = keys, uri = uri })
  clock.wait_until("a commit to be held", function()
    return gate:held() > 0
  end)
  fleet:kill(banker)
  scope.close()

  stage:count("kill_in_transaction")
  fleet:start_guest("heir", { collection = collection, keys = keys })
  table.insert(stage.locks, { collection = collection, keys = keys, from = banker.killed })
end

-- With `w=1` a success promises nothing, so it is journaled as a doubt.
local function update_hastily(writer, collection)
  local call, coll, opts = writer:begin(writer:new_call("hasty", collection))
  coll:update(call.keys[1], { ["$push"] = { ids = call.id } }, opts)
  writer:finish(call, { kind = "unknown" })
end

-- A standalone is killed just after a read of a write that is not in its journal. Then a payment
-- makes that version again, and what was read before the crash is written back.
function incidents.crash_after_read(stage, fleet)
  local collection, keys, docs = "plain", stage:new_keys(), nil
  local writer = fleet:own_writer { keys = keys, timeout = 6 }
  local hasty = fleet:own_writer { keys = keys, timeout = 1, uri = stage:uri { w = 1 } }
  lists.create(writer, collection)
  update_hastily(hasty, collection) -- It connects now, so that the next is quick.
  stage:count("crash_after_read")
  stage:outage(function()
    -- Otherwise the other writers flush the journal before the kill arrives.
    stage.fail_point(stage.server, "pauseJournalFlusherBeforeFlush", "alwaysOn")
    clock.sleep(0.5)
    update_hastily(hasty, collection)
    docs = writer:read(collection, { keys[1] }, 0.3)
    stage.server:kill()
    stage.restart_in_next_second(stage.server)
  end)
  updates.update(writer, collection)
  function writer.read()
    return docs
  end
  Writer.pick { lists.save, lists.update_if, lists.replace_if }(writer, collection)
  writer.client:close()
  hasty.client:close()
end

return incidents
