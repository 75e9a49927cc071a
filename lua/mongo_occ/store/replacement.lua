-- A whole document in the place of a stored one.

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

return replacement
