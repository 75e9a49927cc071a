-- How much one call may take on. The driver ends the process when an allocation fails, and a short
-- list can stand for gigabytes: its items may share a string, or all name one large document.

local failure = require("mongo_occ.failure")

local budget = {}

budget.BYTES = 256 * 1024 * 1024
local DOCUMENTS = 500000

---The failure of a call that has taken on so much, if that is too much.
---@param bytes number Of keys, documents or updates, as BSON.
---@param count? integer Of documents.
---@return mongo_occ.Failure?
function budget.check(bytes, count)
  if bytes > budget.BYTES or (count or 0) > DOCUMENTS then
    local limit = bytes > budget.BYTES and "256 MiB" or "500,000 documents"
    return failure.new("invalid", "one call takes at most " .. limit .. "; split it into several")
  end
end

return budget
