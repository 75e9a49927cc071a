-- A whole document in the place of a stored one.

local core = require("mongo_occ.core")
local held = require("mongo_occ.store.held")
local markers = require("mongo_occ.markers")

local replacement = {}

---Returned by a function to put `doc` in the place of its document.
---@param doc table
---@return table
function replacement.mark(doc)
  held.record(doc, nil, "replace")
  return markers.replace(doc)
end

local function is_document(value)
  return type(value) == "table" and not core.is_array(value)
end

---Gives `doc` what `old` has at a dotted path, unless it has something else there. An array on the
---way is kept whole, since the path does not say which of its elements the key found.
---@return boolean added
local function keep(doc, old, path)
  local name, rest = path:match("^([^.]*)%.?(.*)$")
  name = old[name] == nil and tonumber(name) or name -- As `int_keys` read it.
  local lacks = doc[name] == nil and old[name] ~= nil
  if rest == "" or not is_document(old[name]) then
    if lacks then
      doc[name] = old[name]
    end
    return lacks
  end
  local inner = lacks and {} or doc[name]
  local added = is_document(inner) and keep(inner, old[name], rest)
  if added then
    doc[name] = inner
  end
  return added
end

---The table, or a copy of it with those fields of the task's key that it lacks. They keep their
---stored values, which under a collation may differ from the key's.
---@param task mongo_occ.Task
---@param state mongo_occ.State The document that it replaces.
---@param doc table
---@return table
function replacement.with_key(task, state, doc)
  local where, layout = task.where, task.coll.layout
  local content = where and core.encode(doc, layout, state)
  local copy, old = content and core.decode(content, layout), content and core.decode(state, layout)
  local added = false
  for path in pairs(copy and old and where or {}) do
    added = path ~= "_id" and keep(copy, old, path) or added
  end
  for name, box in pairs(added and held.boxed_numbers(doc) or {}) do
    copy[name] = box
  end
  return added and copy or doc
end

return replacement
