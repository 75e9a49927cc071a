-- Keeps a leased table from being saved while it may hold one half of a `save_atomically`.
--
-- Only the program can undo a transfer. So its `save` is taken for its word that it has, but only
-- if that call began after the program was told of the failure.

local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local lasting = require("mongo_occ.lasting")

---One call of `save_atomically`.
---@class mongo_occ.Transfer
---@field whole? mongo_occ.Write Its transaction, once that has been made.
---@field has_failed? boolean It has returned a failure other than `unknown`.

local transfer = {}

local HALF = "not saved, since it may hold one half of a save_atomically that "
local FAILED = HALF .. "failed; call that again, or undo those edits and call lease:save()"
local OPEN = HALF .. "is under way or ended unknown; call that again to find out"

-- The transfers that some table may be marked with. Usually there are none to look for.
local marks = lasting("transfers", setmetatable({}, { __mode = "k" }))

---Marks the leased ones of the tables. It does not wait.
---@param docs table[]
---@return mongo_occ.Transfer
function transfer.begin(docs)
  local own = {}
  for _, doc in ipairs(docs) do
    local record = held.find(doc)
    if record and record.fence then
      record.fence.transfer, marks[own] = own, true
    end
  end
  return own
end

---Unmarks those whose transfer has failed, unless another is open. It does not wait.
---@param docs table[]
function transfer.take_word(docs)
  for _, doc in ipairs(next(marks) and docs or {}) do
    local record = held.find(doc)
    local last = record and record.fence and record.fence.transfer
    if record and last and last.has_failed and not (record.write and record.write.whole) then
      record.fence.transfer = nil
    end
  end
end

---Unmarks a table, if the write that has landed is its transfer's.
---@param record mongo_occ.Record
---@param made mongo_occ.Write
function transfer.land(record, made)
  local fence = record.fence
  if fence and fence.transfer and made.whole and fence.transfer.whole == made.whole then
    fence.transfer = nil
  end
end

---@param fence mongo_occ.Fence One that has a transfer.
---@return nil, mongo_occ.Failure
function transfer.refuse(fence)
  return failure.invalid(fence.transfer.has_failed and FAILED or OPEN)
end

---Tells a table what became of a transfer that ended `unknown`. A background save may have found
---that out first, or may be waiting for it; the program must not take either for a failure.
---@param item mongo_occ.Saving
---@return mongo_occ.Failure? unknown If it is still in doubt.
function transfer.recall(item)
  local fence, open = item.record.fence, item.record.write
  if not (fence and fence.doubted) then
    return nil
  elseif open and open.whole == fence.doubted and fence.doubted.job then
    return fence.doubted.problem
  end
  item.settled, fence.doubted = item.settled or not fence.doubted.problem, nil
end

return transfer
