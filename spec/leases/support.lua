local clock = require "spec.support.clock"
local db = require "spec.support.db"

local support = { WHILE_LEASED = { while_leased = true } }

-- A fixture whose player 1 has 100 gold, which merges by "sum". `t.rivals` is the rival's view.
function support.open(options)
  options = options or {}
  local settings = { merge = { gold = "sum" } }
  for name, value in pairs(options.collection or {}) do
    settings[name] = value
  end
  options.collection = settings
  local t = db.open(options)
  t.rivals = t:rival(settings)
  assert(t.rivals:insert { _id = 1, gold = 100 })
  return t
end

-- Options of `acquire` that record each callback in the list that comes second.
function support.watched(options)
  local events = {}
  options = options or {}
  options.save_every = options.save_every or false
  function options.on_end(_, why)
    events[#events + 1] = why
  end
  function options.on_change(_, paths)
    events[#events + 1] = "changed " .. table.concat(paths, " ")
  end
  function options.on_error(_, failure)
    events[#events + 1] = failure.kind
  end
  return options, events
end

function support.pay(t, amount)
  assert(t.rivals:modify(1, function(doc)
    doc.gold = doc.gold + amount
  end, support.WHILE_LEASED))
end

function support.holder(t, id)
  return t.rivals:holder(assert(t.rivals:get(id or 1)))
end

function support.maintain_until(client, what, probe)
  return clock.wait_until(what, function()
    client:maintain()
    return probe()
  end, 20)
end

-- The rival takes player 1 as it would once the holder's `ttl` has passed.
function support.steal(t)
  local lease = t:stored(1)._occ.lease
  t:command("delete", "occ_leases", "deletes", { { q = { _id = lease.holder }, limit = 1 } })
  return assert(t.rivals:acquire(1, { name = "thief", save_every = false }))
end

return support
