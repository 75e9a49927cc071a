-- Shows a collection's `validate` function what is about to be stored.

local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")

local validate = {}

local function judge(...)
  local verdict, reason = ...
  if select("#", ...) > 0 and not verdict then
    local why = type(reason) == "string" and ": " .. reason or ""
    local problem = failure.new("invalid", "validate refused the document" .. why)
    problem.reason = reason
    return problem
  end
end

---@param coll mongo_occ.Collection
---@param copy table
---@return mongo_occ.Failure?
function validate.table(coll, copy)
  return judge(coll.validate(copy))
end

---The function gets a copy, so what it passes is what is stored, whatever it or others edit.
---@param coll mongo_occ.Collection
---@param state mongo_occ.State|string
---@return mongo_occ.Failure?
function validate.state(coll, state)
  if coll.validate then
    local copy, problem = held.decode(coll, state --[[@as mongo_occ.State]])
    return problem or validate.table(coll, copy --[[@as table]])
  end
end

return validate
