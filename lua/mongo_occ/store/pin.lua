-- The server gives a write the first document that matches, and does not say if there are more. So
-- a write by a `where` key reads first, which refuses two matches, and then names the one it found.

local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local read = require("mongo_occ.store.read")

local pin = {}

---Whether a key may match several documents. Under a collation, two ids can be equal.
---@param task mongo_occ.Task
---@return boolean
function pin.is_needed(task)
  local where = task.where
  return where ~= nil and (where._id == nil or task.coll.defaults.collation ~= nil)
end

---The task's key, narrowed where that is needed so that it can match only this document.
---@param task mongo_occ.Task
---@param stored mongo_occ.State
---@return string
function pin.key_of(task, stored)
  local key = task.key --[[@as string]]
  return pin.is_needed(task) and core.put_fields(key, core.id_key(stored)) or key
end

---The same for the document that the key has now. It reads only where it must.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@return string? key, mongo_occ.Failure?
function pin.key(call, task)
  if not pin.is_needed(task) then
    return task.key --[[@as string]]
  end
  local stored, problem = read.one(call, task)
  if not stored then
    return nil, problem or conflict.with(task.coll, false)
  end
  return pin.key_of(task, stored)
end

return pin
