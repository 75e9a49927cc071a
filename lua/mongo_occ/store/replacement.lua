-- A whole document in the place of a stored one.

local core = require("mongo_occ.core")
local held = require("mongo_occ.store.held")
local markers = require("mongo_occ.markers")

local replacement = {}

---A replacement that cannot be stored leaves the table as it is, and fails the call.
local function put_in_place(doc, new)
  local record = held.record(doc, nil, "overwrite")
  local layout, state = record.coll.layout, record.state
  held.record(new, nil, "replace")
  local after, message =
    record.coll.rules:edit(layout, state, new, "recreates", nil, false, record.key)
  local boxes = held.boxed_numbers(new)
  if not message then
    message = select(2, core.patch(doc, core.encode(doc, layout, state), after or state, layout))
  end
  local unpatched = not message and held.take_failed_edit(new)
  local failed = message or unpatched and unpatched.message
  held.failed_edits[doc] = failed and { message = failed, field = false } or nil
  for name, box in pairs(message and {} or boxes) do
    doc[name] = box
  end
end

---Whether it only trails a document, as in `occ.replace(assert(coll:modify(...)))`: a nil, an
---`info` or the paths from `refresh`.
local function is_second_result(value)
  if type(value) ~= "table" then
    return value == nil
  end
  return core.is_array(value) or type(value.replayed) == "boolean" and value.created ~= nil
end

---`occ.replace(doc, new)` gives a function's argument the content of `new`. `occ.replace(new)` is
---for a function of `modify` to return.
---@param doc table
---@param ... table
---@return table?
function replacement.replace(doc, ...)
  local is_argument = held.find(doc, "argument") or held.find(doc, "entry")
  if select("#", ...) > 0 and (is_argument or not is_second_result(...)) then
    return put_in_place(doc, ...)
  end
  held.record(doc, nil, "replace")
  return markers.replace(doc)
end

return replacement
