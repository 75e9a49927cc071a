-- Saves of held tables, and the saves that follow an `unknown`.
local sighting = require "spec.soak.sighting"

local held = {}

local MOST_SAVES = 3
-- A first save is often hasty, so that faults leave many in doubt for later saves to settle.
local FIRST_TIMEOUTS = { 0.05, 0.3, 0.3, 6 }
local unpack = table.unpack or unpack

function held.first_timeout()
  return FIRST_TIMEOUTS[math.random(#FIRST_TIMEOUTS)]
end

-- A call on the same documents as `earlier`.
local function follow_up(earlier, id, amount)
  return {
    op = earlier.op .. "_again",
    id = id,
    amount = amount,
    collection = earlier.collection,
    keys = earlier.keys,
    origins = earlier.origins,
  }
end

-- Saves `docs` again, half of the time with newer edits. The one save is journaled as two calls:
-- what it says of the doubted write, and what it says of the newer edits.
local function save_again(writer, first, docs, save)
  local call, _, opts = writer:begin(follow_up(first, first.id, first.amount))
  local version, doubted, newer = sighting.version(docs[1].version), {}, nil
  for i, doc in ipairs(docs) do
    doubted[i] = { ids = { unpack(doc.ids) } }
  end
  if math.random() < 0.5 then
    newer = follow_up(first, writer:new_id())
    newer.part, newer.follows = true, first.id
    writer:append(writer:begin(newer, opts.timeout), unpack(docs))
  end
  local failure = save(opts)
  call.again, call.edited = true, newer ~= nil
  call.settled = failure and failure.settled
  call.moved = sighting.version(docs[1].version) ~= version
  local landed = not failure or call.settled or call.moved
  call.failed = landed and failure and failure.kind
  writer:finish(call, not landed and failure or nil, newer and doubted or docs)
  if newer then
    writer:finish(newer, failure, docs)
  end
  return not newer and call.outcome == "unknown"
end

-- If the save `call` of `docs` ended `unknown`, saves them again. `save(opts)` returns its failure.
function held.settle(writer, call, docs, save)
  local in_doubt, saves = call.outcome == "unknown", 1
  while in_doubt and saves < MOST_SAVES do
    in_doubt, saves = save_again(writer, call, docs, save), saves + 1
  end
end

-- Appends the id of `call` to `docs` and saves them. Returns whether that succeeded at once.
function held.save(writer, call, docs, save)
  local _, _, opts = writer:begin(call, held.first_timeout())
  writer:append(call, unpack(docs))
  writer:finish(call, save(opts), docs)
  held.settle(writer, call, docs, save)
  return call.outcome == "ok"
end

return held
