-- Holds what the listeners heard against what the writers did. See spec/soak/README.md.
local world = require "spec.soak.changes.world"

local checker = {}

-- How many seconds without an outage a waiter may sleep after its document has changed.
local PATIENCE = 5

local function longest_calm(outages, from, to)
  local longest = 0
  for _, outage in ipairs(outages) do
    if outage.to > from and outage.from < to then
      longest, from = math.max(longest, outage.from - from), outage.to
    end
  end
  return math.max(longest, to - from)
end

local function check_wait(blame, history, wait, writes)
  local since = math.huge
  for _, write in ipairs(writes) do
    since = write.total > wait.amount and math.min(since, write.ended) or since
  end
  local slept = longest_calm(history.outages, math.max(since, wait.began), wait.ended)
  if slept > PATIENCE then
    blame("asleep", "a wait for %s slept %.1f s past version %d", wait.keys[1], slept, wait.amount)
  elseif wait.total and wait.total <= wait.amount then
    blame("stream", "a wait for %s gave version %d after %d", wait.keys[1], wait.total, wait.amount)
  end
  return slept
end

-- A stream may start after a document's first versions, but only before any fault.
local function check_stream(blame, name, events, writes)
  local last = {}
  for _, event in ipairs(events) do
    local key = event.keys[1]
    if last[key] and event.total ~= last[key] + 1 then
      blame("stream", "%s gave version %d of %s after %d", name, event.total, key, last[key])
    end
    last[key] = event.total
  end
  for key, list in pairs(writes) do
    for _, write in ipairs(list) do
      if write.began > events.began and write.total > (last[key] or 0) then
        blame("stream", "%s never gave version %d of %s", name, write.total, key)
        break
      end
    end
  end
end

-- Streams may start and end at different events, but between those they must agree.
local function check_order(blame, streams)
  local after = {}
  for name, events in pairs(streams) do
    for i = 2, #events do
      local earlier = events[i - 1].keys[1] .. " " .. events[i - 1].total
      local later = events[i].keys[1] .. " " .. events[i].total
      if (after[earlier] or later) ~= later then
        blame(
          "stream",
          "%s gave %s after %s, but another gave %s",
          name,
          later,
          earlier,
          after[earlier]
        )
      end
      after[earlier] = later
    end
  end
end

function checker.check(history)
  local violations, writes, streams, waits, began = {}, {}, {}, {}, {}
  local function blame(rule, format, ...)
    violations[#violations + 1] = { rule = rule, message = format:format(...) }
  end
  for _, call in ipairs(history.calls) do
    local key = call.keys[1]
    if call.op == "update" then
      writes[key] = writes[key] or {}
      writes[key][#writes[key] + 1] = call.total and call
    elseif call.id == "start" then
      began[call.journal] = call.began
    elseif call.outcome ~= "ok" and call.outcome ~= "closed" then
      blame("outcome", "%s failed: %s", call.id, call.message or "it never ended")
    elseif call.id == "wait" then
      waits[#waits + 1] = call
    else
      streams[call.id] = streams[call.id] or { journal = call.journal }
      streams[call.id][#streams[call.id] + 1] = call.total and call
    end
  end
  local slowest, events = 0, 0
  for _, wait in ipairs(waits) do
    slowest = math.max(slowest, check_wait(blame, history, wait, writes[wait.keys[1]] or {}))
  end
  for name, list in pairs(streams) do
    list.began, events = began[list.journal], events + #list
    check_stream(blame, name, list, writes)
  end
  check_order(blame, streams)
  local remark = "  events: %d; waits for %d documents: %d; longest sleep outside an outage: %.1f s"
  return {
    violations = violations,
    remarks = { remark:format(events, world.QUIET, #waits, slowest) },
  }
end

return checker
