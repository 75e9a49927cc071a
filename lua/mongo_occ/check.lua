-- Misuse: wrong arguments and options raise, at the caller's line.

local check = {}

local LIBRARY = debug.getinfo(1, "S").source:match("^(.*)check") or "?"

---@param message string A format.
---@param ... any
function check.misuse(message, ...)
  local level = 1
  repeat
    level = level + 1
    local frame = debug.getinfo(level, "S")
  -- Lua 5.1 shows each tail call as a frame with no source.
  until not frame or (frame.what ~= "tail" and frame.source:sub(1, #LIBRARY) ~= LIBRARY)
  error("mongo_occ: " .. message:format(...), level)
end

---@param value any
---@param expected type
---@param name string
function check.argument(value, expected, name)
  if type(value) ~= expected then
    check.misuse("%s must be a %s, not %s", name, expected, type(value))
  end
end

---`pairs` that honours `__pairs` on every runtime, so that no proxy passes for empty.
---@param value table
---@return function, any, any
function check.pairs(value)
  local meta = getmetatable(value)
  return (type(meta) == "table" and meta.__pairs or pairs)(value)
end

---A plain copy of a table that has nothing but the keys 1 to n, or nil.
---@param value any
---@return any[]?
function check.as_list(value)
  if type(value) ~= "table" then
    return nil
  end
  local copy, count = {}, 0
  for key, item in check.pairs(value) do
    copy[key], count = item, count + 1
  end
  for i = 1, count do
    if copy[i] == nil then
      return nil
    end
  end
  return copy
end

---@param value any
---@param name string
---@return any[] copy Which the caller cannot change while the call waits.
function check.list(value, name)
  local list = check.as_list(value)
  if not list and type(value) == "table" and type((next(value))) == "string" then
    check.misuse("%s must be a list, and this table has named keys; put it in a list", name)
  elseif not list then
    local advice = "; occ.parse gives nil for bad text"
    check.misuse("%s must be a list with no holes%s", name, type(value) == "table" and advice or "")
  end
  return list --[[@as any]]
end

---A test of an option's value, and what it wants in words.
---@alias mongo_occ.Rule { [1]: (fun(value: any): any), [2]: string }

local NONE = {}

---@param opts any
---@param rules table<string, mongo_occ.Rule>
---@param prefix? string The option that holds these.
---@return table opts Never nil.
function check.options(opts, rules, prefix)
  if opts == nil then
    return NONE
  end
  check.argument(opts, "table", "the options")
  for name, value in check.pairs(opts) do
    local rule = rules[name]
    if not rule then
      local advice = name == "upsert" and "; a call that can make its document takes create = {}"
      check.misuse('unknown option "%s%s"%s', prefix or "", tostring(name), advice or "")
    elseif not rule[1](value) then
      check.misuse('the option "%s%s" must be %s', prefix or "", name, rule[2])
    end
  end
  return opts
end

---A table of paths and values that were given in turn, where a nil can be seen.
---@param name string Of the function that they were given to.
---@param ... any
---@return table<string, any>
function check.fields(name, ...)
  local fields = {}
  for i = 1, math.max(select("#", ...), 1), 2 do
    local path, value = select(i, ...)
    if type(path) ~= "string" then
      check.argument(path, "string", "a path in " .. name)
    elseif value == nil then
      check.misuse('the value of "%s" in %s is nil', path, name)
    elseif fields[path] ~= nil then
      check.misuse('%s has the path "%s" twice', name, path)
    end
    fields[path] = value
  end
  return fields
end

return check
