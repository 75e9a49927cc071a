-- The only reasons for which a write may end `unknown`.
local layout = require "spec.soak.layout"
local locks = require "spec.soak.locks"

local doubt = {}

-- A call that has the server for this long before its deadline must learn its write's fate. The
-- driver needs some of it: it checks on a server that has failed only twice a second.
local TIME_TO_SETTLE = 1.5
-- A write that gets no reply for this long is sent again on another connection.
local SILENCE = 2
-- A call that ends further from its deadline than this has given up.
local LAST_MOMENT = 0.05

local function overlaps(periods, from, to)
  for _, period in ipairs(periods) do
    if period.from <= to and period.to >= from then
      return true
    end
  end
end

-- Whether `test(life, origin)` holds for a document that the write was computed from. `life` is nil
-- if that was never stored.
local function any_document(call, check, test)
  for index, origin in ipairs(call.origins or {}) do
    if test(check.lives:find(call, index, origin), origin) then
      return true
    end
  end
end

local function rolled_over(call, check)
  return any_document(call, check, function(life)
    return life and #life.ids > layout.COLLECTIONS[call.collection].receipts
  end)
end

-- An insert is not sent again, so nothing settles one that never arrived, or has yet to. The write
-- was an insert, or combined with one, if the document that it started from was itself in doubt.
local function lost_insert(call, check)
  return any_document(call, check, function(life, origin)
    local in_doubt = check.claims[origin] and check.claims[origin].state == "maybe"
    return not life or in_doubt and overlaps(check.delays, call.ran, call.ended)
  end)
end

-- A delete leaves no receipt, and takes those of earlier writes with it.
local function lost_delete(call, check)
  return call.deleting
    or any_document(call, check, function(life)
      return life and not life.doc
    end)
end

-- A `*_if` call with a `where` key is not sent again, and only its own receipt settles it.
local function lost_where(call, check)
  return layout.COLLECTIONS[call.collection].where
    and call.op:find("_if$")
    and (not check:places(call, 1)[1] or overlaps(check.delays, call.ran, call.ended))
end

-- A receipt shows that the write landed, but not the document that it should return.
local function lost_document(call, check)
  return call.op == "find_and_modify_if" and check:places(call, 1)[1]
end

-- An update with no version is not sent again, and a later write hides the document that it made.
local UPDATES = { update = true, update_or_create = true, update_first = true }

-- The receipt of such an update does not say which version it replaced, and a `*_if` call has seen
-- no earlier receipt to count from.
local function overtaken(call, check)
  return call.op:find("_if$")
    and not check:places(call, 1)[1]
    and any_document(call, check, function(life)
      local claim = life and check.claims[life.ids[tonumber(call.place) or 0]]
      return claim and (UPDATES[claim.call.op] or claim.call.op == "update_many")
    end)
end

-- A standalone does not remember a session's last write, so only receipts can settle one there.
local function standalone_reason(call, check)
  if layout.COLLECTIONS[call.collection].receipts == 0 then
    return "no receipts"
  elseif UPDATES[call.op] then
    return "lost update"
  elseif lost_insert(call, check) then
    return "lost insert"
  elseif lost_delete(call, check) then
    return "lost delete"
  elseif lost_where(call, check) then
    return "lost where"
  elseif lost_document(call, check) then
    return "lost document"
  elseif overtaken(call, check) then
    return "overtaken"
  elseif rolled_over(call, check) then
    return "rolled over"
  end
end

-- A write from before an outage's end may be waiting on a connection that went silent.
local function unreachable(call, check, last_stretch)
  local since = check.standalone and last_stretch or math.max(call.ran, last_stretch - SILENCE)
  return overlaps(check.outages, since, call.deadline)
end

-- Its version is one that its document can only leave for good, so a refusal of it is final.
local function has_final_refusal(call, check)
  local traits = layout.COLLECTIONS[call.collection]
  return not (traits.deletes or traits.outsiders)
    and any_document(call, check, function(life, origin)
      return life and origin ~= call.id and check.claims[origin].state == "stored"
    end)
end

-- Through mongos, nothing can cancel a request that seemed lost, once its repeat has been refused.
local function cannot_cancel(call, check)
  local seemed_lost = overlaps(check.outages, call.began, call.ended)
    or overlaps(check.delays, call.began, call.ended)
    or call.ended - call.began >= SILENCE
    or call.op:find("_again$")
  return check.routed
    and seemed_lost
    and (call.message or ""):find("may still arrive", 1, true)
    and not has_final_refusal(call, check)
end

-- The reason's name, or nil if the call should have known. `check` is the checker's state.
function doubt.reason(call, check)
  local last_stretch = call.deadline - TIME_TO_SETTLE
  local kept_trying = call.ended >= call.deadline - LAST_MOMENT
  if kept_trying and call.ran > last_stretch then
    return "no time"
  elseif kept_trying and unreachable(call, check, last_stretch) then
    return "unreachable"
  elseif kept_trying and locks.held_up(call, check, last_stretch) then
    return "locked"
  elseif call.op == "update_many" or call.op == "delete_many" then
    return "sent once"
  elseif cannot_cancel(call, check) then
    return "cannot cancel"
  end
  return check.standalone and standalone_reason(call, check) or nil
end

return doubt
