-- Packs guarded writes into as few requests as can still tell what became of each.

local batch = {}

-- Each batch must be one command, so that one reply speaks for it.
local STATEMENTS, BYTES = 10000, 15 * 1024 * 1024
-- The server runs a command on one core, so a large batch is shared among a few.
local SHARES, SMALLEST_SHARE = 4, 500

---With receipts, time is better spent asking them than waiting on a silent connection.
local function is_provable(write)
  return write.coll.receipts > 0 and write.action ~= "delete" and not write.needs_reply
end

local function new_request(write)
  local request = {
    kind = write.members and "transaction" or "write",
    parts = { write.statement },
    writes = { write },
    size = #write.statement,
    impatient = is_provable(write),
  }
  for i = 1, write.members and #write.members or 0 do
    request.parts[i] = write.members[i].statement
  end
  return request
end

---@param writes mongo_occ.Write[]
---@return table[] requests Each also lists its `writes`, in the order of their outcomes.
function batch.plan(writes)
  local requests, open = {}, {}
  local most = math.min(STATEMENTS, math.max(SMALLEST_SHARE, math.ceil(#writes / SHARES)))
  for _, write in ipairs(writes) do
    local request = write.batches and open[write.action] or nil
    local size = #write.statement
    if request and #request.writes < most and request.size + size <= BYTES then
      table.insert(request.writes, write)
      table.insert(request.parts, write.statement)
      request.size = request.size + size
    else
      requests[#requests + 1] = new_request(write)
      open[write.action] = write.batches and requests[#requests] or open[write.action]
    end
  end
  return requests
end

return batch
