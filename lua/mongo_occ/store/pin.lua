-- The server gives a write the first document that matches, and does not say if there are more. So
-- a write by a `where` key reads first, which refuses two matches, and then names the one it found.

local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local markers = require("mongo_occ.markers")
local read = require("mongo_occ.store.read")

local pin = {}

---Whether a key may match several documents. Under a collation, two ids can be equal.
---@param call mongo_occ.Single
---@return boolean
function pin.is_needed(call)
  local where = markers.fields_of(call.given)
  return where ~= nil and (where._id == nil or call.coll.defaults.collation ~= nil)
end

---A view of the call whose key can match only this document.
---@param call any
---@param stored mongo_occ.State
---@return any
function pin.to(call, stored)
  return setmetatable({ key = core.put_fields(call.key, core.id_key(stored)) }, { __index = call })
end

---The same for the document that the key has now, or the call itself if it needs no read.
---@param call mongo_occ.Single
---@return any pinned, mongo_occ.Failure?
function pin.call(call)
  if not pin.is_needed(call) then
    return call
  end
  local stored, problem = read.one(call, call)
  if not stored then
    return nil, problem or conflict.with(call.coll, false)
  end
  return pin.to(call, stored)
end

return pin
