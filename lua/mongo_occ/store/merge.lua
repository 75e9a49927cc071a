-- Brings a held table up to a newer stored document, and keeps its edits. Nothing here waits, and
-- nothing changes a table's record: that is for the caller. docs/leases.md gives the rules.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local markers = require("mongo_occ.markers")

---@class mongo_occ.MergeRule
---@field path string
---@field kind string
---@field rank string Sorts the more exact path first.
---@field fn? fun(base: any, mine: any, theirs: any): any, any

---@class mongo_occ.MergeHow
---@field rules? mongo_occ.MergeRule[] From `merge.compile`.
---@field otherwise? "mine"|"theirs"
---@field discard? boolean Drops the edits, even ones that cannot be stored.
---@field trusts? boolean For the caller: merge even a document that seems to have been made again.
---@field validate? fun(doc: table): mongo_occ.Failure? Sees a copy of the result first.

local merge = {}

local KINDS = { sum = true, max = true, min = true, mine = true, theirs = true }
KINDS.items, KINDS.strict = true, true

local EDITED = "the table changed while validate or a merge rule ran; they must not edit it or wait"

local NO_RESULT = "a rule's function returned nil; to remove the field, return occ.DELETE"
  .. " (see CHANGELOG.md)"

local NONE = {}
local PATHS_SHOWN, LONGEST_PATH = 5, 80

---A name goes before `*`, and both before the end of a shorter path.
---@param path string
---@return string
local function rank_of(path)
  return path:gsub("[^.]+%.?", function(part)
    return (part == "*" or part == "*.") and "b" or "a"
  end) .. "c"
end

---@param path any
---@param rule any
---@param field? string
local function check_rule(path, rule, field)
  if type(path) ~= "string" then
    check.misuse('merge maps paths to rules, as in { gold = "sum" }; %s is no path', tostring(path))
  elseif ("." .. path .. "."):find("..", 1, true) or path:find("\0", 1, true) then
    check.misuse('merge: "%s" is not a path, such as "bag.*"', path)
  elseif type(rule) ~= "function" and not KINDS[rule] then
    check.misuse(
      'merge: the rule for "%s" must be "sum", "max", "min", "mine", "theirs", "items", "strict"'
        .. " or a function, not %s",
      path,
      tostring(rule)
    )
  end
  local first = path:match("^[^.]*")
  if first == "_id" or first == "_occ" or first == field then
    check.misuse('merge: the field "%s" belongs to the library, and takes no rule', first)
  end
end

---Checks the option `merge`, and raises on misuse. The result is a copy, and can be kept.
---@param given true|table<string, string|function>
---@param field? string The version's, which takes no rule.
---@return mongo_occ.MergeRule[]
function merge.compile(given, field)
  if given == true then
    return NONE
  elseif type(given) ~= "table" then
    check.misuse('the option "merge" must be true or a table of rules, not %s', tostring(given))
  end
  local rules = {}
  for path, rule in
    check.pairs(given --[[@as table]])
  do
    check_rule(path, rule, field)
    local fn = type(rule) == "function" and rule or nil
    rules[#rules + 1] =
      { path = path, kind = fn and "function" or rule, fn = fn, rank = rank_of(path) }
  end
  table.sort(rules, function(a, b)
    return a.rank < b.rank
  end)
  return rules
end

---Decodes a value that comes wrapped in the documents of its path.
---@return { root: table, parent: table, key: any, value: any, bytes: any }
local function unwrap(coll, bytes, depth)
  local root = assert(core.decode(bytes, coll.layout))
  local parent = root
  for _ = 2, depth do
    parent = select(2, next(parent))
  end
  local key, value = next(parent)
  return { root = root, parent = parent, key = key, value = value, bytes = bytes }
end

---What C calls for a function rule. It sets `called`, `reason`, `remark` and `invalid` in `notes`.
local function decider(coll, rules, notes)
  return function(position, depth, base, mine, theirs)
    base, mine, theirs =
      unwrap(coll, base, depth), unwrap(coll, mine, depth), unwrap(coll, theirs, depth)
    notes.called = true
    local result, reason = rules[position].fn(base.value, mine.value, theirs.value)
    if result == nil then
      notes.reason, notes.remark = notes.reason or reason, reason == nil and NO_RESULT or nil
      return nil
    elseif rawequal(result, markers.DELETE) then
      result = nil
    end
    -- The result takes the place of a side's value, and so keeps its number types.
    local side = theirs.key and theirs or mine.key and mine or base
    side.parent[side.key] = result
    local bytes, message = core.encode(side.root, coll.layout, side.bytes)
    notes.invalid = notes.invalid or message
    return bytes
  end
end

---@param paths string[]
---@param notes { reason: any, remark: string? }
---@return mongo_occ.Failure
local function conflict(paths, notes)
  local shown, remark = {}, notes.reason or notes.remark
  for i = 1, math.min(#paths, PATHS_SHOWN) do
    -- Keys come from players and messages go to logs.
    local path = paths[i]:sub(1, LONGEST_PATH)
    shown[i] = '"'
      .. path:gsub(core.encode({ path = path }) and "%c" or "[%c\128-\255]", "?")
      .. '"'
  end
  local problem = failure.new(
    "conflict",
    ("conflict: another writer changed %s%s%s; %s"):format(
      table.concat(shown, ", "),
      #paths > #shown and (" and %d more"):format(#paths - #shown) or "",
      type(remark) == "string" and (" (%s)"):format(remark) or "",
      'give merge a rule that settles it, or pass otherwise = "mine" or "theirs"'
    )
  )
  problem.paths, problem.reason = paths, notes.reason
  return problem
end

---@return any merged, mongo_occ.Failure?
local function three_way(coll, base, mine, stored, how, notes)
  local rules = how.rules or NONE
  local decide = decider(coll, rules, notes)
  local merged, paths =
    core.merge(base, mine, stored, coll.layout, coll.field, rules, how.otherwise, decide)
  if notes.invalid then
    return failure.invalid("the result of a merge rule cannot be stored: " .. notes.invalid)
  elseif paths then
    return nil, conflict(paths, notes)
  elseif not merged then
    return failure.invalid("the merged document is past the limit of 16 MiB; remove some of it")
  end
  return merged
end

---Changes `doc` in place, all or nothing, to the stored document plus its own edits. On success the
---caller must make `stored` its state, before anything yields. An error in a function rule or
---in `validate` is raised from here, with the table unchanged.
---@param coll { layout: any, field: string }
---@param doc table
---@param base any The state that the table was read from.
---@param stored any The state that is stored now.
---@param how? mongo_occ.MergeHow
---@param updates? string Those that led to `stored`. They count as coming after the edits.
---@return string[]? paths What the other writers changed.
---@return mongo_occ.Failure? problem `conflict` with `paths`, `invalid`, or that of `validate`.
function merge.into(coll, doc, base, stored, how, updates)
  how = how or NONE
  local mine, message = core.encode(doc, coll.layout, base)
  local target, problem, notes, replayed = stored, nil, {}, nil
  if not how.discard then
    if not mine then
      return failure.invalid(message)
    end
    local from, edited = base, mine
    if updates then
      from, edited = core.replay(base, mine, updates, coll.layout, coll.field, how.rules or NONE)
      replayed = core.differences(mine, edited, coll.layout, coll.field)
    end
    target, problem = three_way(coll, from, edited, stored, how, notes)
  end
  if target and how.validate then
    local copy, unreadable = core.decode(target, coll.layout)
    problem = not copy and failure.new("invalid", unreadable) or how.validate(copy)
  end
  if problem then
    return nil, problem
  end
  if notes.called or how.validate then
    -- The user's code has run. An edit that it made, or let in by waiting, would be overwritten.
    local now = core.encode(doc, coll.layout, base)
    if not (how.discard or now and core.is_unedited(now, mine, coll.layout)) then
      return failure.invalid(EDITED)
    end
    mine = now
  end
  local paths = core.array(core.differences(base, stored, coll.layout, coll.field))
  local done, refusal = core.patch(doc, mine, target, coll.layout)
  if not done then
    return failure.invalid(refusal)
  end
  return replayed and merge.union(paths, replayed) or paths
end

---@param first string[]
---@param second string[]
---@return string[] paths Of either list, sorted.
function merge.union(first, second)
  local paths, seen = core.array({}), {}
  for _, list in ipairs({ first, second }) do
    for _, path in ipairs(list) do
      paths[#paths + 1], seen[path] = not seen[path] and path or nil, true
    end
  end
  table.sort(paths)
  return paths
end

---The sorted paths at which the table differs from its state.
---@param coll { layout: any, field: string }
---@param doc table
---@param state any
---@return string[]?, mongo_occ.Failure?
function merge.changes(coll, doc, state)
  local content, message = core.encode(doc, coll.layout, state)
  if not content then
    return failure.invalid(message)
  end
  return core.array(core.differences(state, content, coll.layout, coll.field))
end

return merge
