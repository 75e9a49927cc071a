-- The owner of a held table takes part in each of its saves and refreshes. A lease owns its table,
-- and this is all that the layers below `lease/` know of it.
--
-- The methods here are those of a table that nobody owns. An owner inherits and overrides them.

local merge = require("mongo_occ.store.merge")

---@class mongo_occ.Owner
local Owner = {}
Owner.__index = Owner

local owner = { Nobody = Owner }

---@param record mongo_occ.Record
---@return mongo_occ.Owner
function owner.of(record)
  return record.owner or Owner
end

-- luacheck: push no unused args

---Whether a state shows that the document is the owner's. After the owner's last write it is not.
---@param state mongo_occ.State
---@return boolean
function Owner:holds(state)
  return true
end

---Tells the owner what is stored, or `false` if the document has gone. If the document is no longer
---the owner's, this returns the failure that every later save gets.
---@param stored mongo_occ.State|false
---@return mongo_occ.Failure?
function Owner:refusal(stored)
  return nil
end

---Called once at the start of a save. It may edit the table, and must not wait.
---@param is_last boolean
function Owner:before_save(is_last) end

---Whether a save must write even if the table has no edits.
---@param state mongo_occ.State The table's.
---@return boolean
function Owner:needs_write(state)
  return false
end

---The write that stores `after` in place of `before`, with the owner's note.
---@param coll mongo_occ.Collection
---@param before mongo_occ.State
---@param after mongo_occ.State
---@param is_last? boolean The write also ends the ownership.
---@return mongo_occ.Job? job
---@return any state What is stored once it lands; or the message.
function Owner:write(coll, before, after, is_last)
  return coll.rules:write(before, after)
end

---Brings the table up to `stored`, as `merge.into` does. It must not wait.
---@param coll mongo_occ.Collection
---@param doc table
---@param base mongo_occ.State
---@param stored mongo_occ.State
---@param how mongo_occ.MergeHow
---@return string[]? paths, mongo_occ.Failure?
function Owner:merge(coll, doc, base, stored, how)
  return merge.into(coll, doc, base, stored, how)
end

---Called at the end of a save or refresh that has merged others' changes. It may wait.
---@param paths string[]
function Owner:after_merge(paths) end

---Called once the table's open write has landed, or has failed for good. It must not wait.
---@param coll mongo_occ.Collection
---@param doc table
---@param has_landed boolean
function Owner:after_write(coll, doc, has_landed) end

---The table as an entry of `transact`, which only an owner can make.
---@type fun(self: mongo_occ.Owner, call: mongo_occ.Call, doc: table): any
Owner.entry = nil

-- luacheck: pop

return owner
