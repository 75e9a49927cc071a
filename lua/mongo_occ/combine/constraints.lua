-- The server checks only the last state of a group against its validator and its unique indexes.
-- So a step that either could refuse must be the last one.

local command = require("mongo_occ.io.command")
local core = require("mongo_occ.core")

---What the server requires of one collection's documents.
---@class mongo_occ.Constraints
---@field on_any_path boolean There is a validator, or the user may not find out.
---@field paths string[] Those that a unique index depends on, each followed by a dot.
---@field expires number

local constraints = {}

-- In seconds. Other programs can add a validator or an index.
local KEPT_FOR = 10
local NAMESPACE_NOT_FOUND = 26

---Adds the paths of an index's keys or of its partial filter.
local function add_paths(paths, fields)
  for name, value in pairs(fields) do
    if name == "$and" or name == "$or" then
      for _, branch in ipairs(value) do
        add_paths(paths, branch)
      end
    else
      paths[#paths + 1] = name .. "."
    end
  end
end

local function has_validator(listed)
  local options = listed and listed.options or {}
  return next(options.validator or {}) ~= nil
    and options.validationLevel ~= "off"
    and options.validationAction ~= "warn"
end

---@return boolean on_any_path, string[] paths, mongo_occ.Failure?
local function look(call, coll)
  local list = core.ordered("listCollections", 1, "filter", { name = coll.name })
  local reply, problem = command.run(call, coll.db, list)
  if not reply or has_validator(reply.cursor.firstBatch[1]) then
    return true, {}, problem
  end
  reply, problem = command.run(call, coll.db, { listIndexes = coll.name })
  local paths = {}
  for _, index in ipairs(reply and reply.cursor.firstBatch or {}) do
    if index.unique or index.prepareUnique then
      add_paths(paths, index.key)
      add_paths(paths, index.partialFilterExpression or {})
    end
  end
  return problem ~= nil and problem.code ~= NAMESPACE_NOT_FOUND, paths, problem
end

---Asks the server, unless the client has done so lately.
---@param call mongo_occ.Call
---@param coll mongo_occ.Collection
---@return mongo_occ.Constraints
function constraints.of(call, coll)
  local known, now = call.client.constraints, core.now()
  local found = known[coll.place]
  if not found or now >= found.expires then
    local on_any_path, paths, problem = look(call, coll)
    local is_answer = not problem or problem.kind == "server"
    found =
      { on_any_path = on_any_path, paths = paths, expires = is_answer and now + KEPT_FOR or 0 }
    known[coll.place] = found
  end
  return found
end

local function overlap(one, other)
  return one:sub(1, #other) == other:sub(1, #one)
end

---Whether the server could refuse `after`, though it has no objection to `before`.
---@param self mongo_occ.Constraints
---@param coll mongo_occ.Collection
---@param before mongo_occ.State|false
---@param after mongo_occ.State|false
---@return boolean
function constraints.may_refuse(self, coll, before, after)
  if self.on_any_path or not self.paths[1] then
    return self.on_any_path
  elseif not (before and after) then
    return true
  end
  for _, changed in ipairs(core.differences(before, after, coll.layout, coll.field)) do
    for _, path in ipairs(self.paths) do
      if overlap(changed .. ".", path) then
        return true
      end
    end
  end
  return false
end

return constraints
