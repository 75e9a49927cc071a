-- Writers that are wrong on purpose, to show that the checker notices.
local bank = require "spec.soak.writers.bank"
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"

local sabotage = {}

-- Reads, changes and writes back, with no version in the filter.
function sabotage.guard(writer, collection)
  local call, coll, opts = writer:begin(writer:new_call("unguarded", collection), 3)
  local key = call.keys[1]
  local doc, _, failure = coll:get(key, opts)
  if doc or failure.kind == "not_found" then
    doc = doc or layout.blank(call, key)
    writer:append(call, doc)
    doc.version = #doc.ids
    local updates = { { q = { _id = key }, u = doc, upsert = true } }
    local command = occ.ordered("update", call.collection, "updates", updates)
    failure = select(3, writer.client:command(command, opts))
  end
  writer:finish(call, failure, { doc })
end

-- Takes `unknown` for a failure, and calls again.
function sabotage.retry(writer, collection)
  local call, coll, opts = writer:begin(writer:new_call("blind_retry", collection), 3)
  opts.create = layout.blank(call, call.keys[1])
  local doc, failure, _
  repeat
    doc, _, failure = coll:modify(call.keys[1], function(current)
      writer:append(call, current)
    end, opts)
  until doc or failure.kind ~= "unknown"
  writer:finish(call, failure, { doc })
end

-- Inserts a payment's slip beside its transaction, instead of returning it.
function sabotage.slip(writer)
  bank.transact(writer, "plain_bank")
  bank.pay(writer, "plain_bank", function(slips, slip)
    slips:insert(slip, { timeout = 0.1 })
    return nil
  end)
end

return sabotage
