-- Merges with no server: a table is read from one document, edited, and brought up to another.
local assert = require "luassert"
local core = require "mongo_occ.core"
local merge = require "mongo_occ.store.merge"

local support = {}

function support.collection(int_keys)
  return { layout = core.layout(int_keys, "_occ"), field = "version" }
end

local function bytes_of(doc, coll)
  return type(doc) == "string" and doc or assert(core.encode(doc, coll.layout))
end

-- `base` and `theirs` are tables or BSON. `mine` edits the table, or has all its new fields.
function support.merge(case)
  local coll = support.collection(case.int_keys)
  local base, stored = bytes_of(case.base, coll), bytes_of(case.theirs, coll)
  local doc = assert(core.decode(base, coll.layout))
  if type(case.mine) == "function" then
    case.mine(doc)
  elseif case.mine then
    for key in pairs(doc) do
      doc[key] = nil
    end
    for key, value in pairs(case.mine) do
      doc[key] = value
    end
  end
  local before = core.encode(doc, coll.layout, base)
  local paths, problem = merge.into(coll, doc, base, stored, {
    rules = merge.compile(case.rules or true),
    otherwise = case.otherwise,
    validate = case.validate,
  })
  local bytes = core.encode(doc, coll.layout, paths and stored or base)
  if not paths then
    assert.equal(before, bytes)
  end
  return { doc = doc, paths = paths, problem = problem, mine = before, bytes = bytes }
end

function support.gives(expected, case)
  local result = support.merge(case)
  assert.is_nil(result.problem)
  assert.same(expected, result.doc)
  return result
end

function support.conflicts(paths, case)
  local problem = assert(support.merge(case).problem, "it merged")
  assert.equal("conflict", problem.kind)
  assert.same(paths, problem.paths)
  return problem
end

return support
