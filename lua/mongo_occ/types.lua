-- Checks the option `types`. The conversion is in C: src/codec/encode/retype.h.

local check = require("mongo_occ.check")

local types = {}

local NAMES = {
  "date",
  "object_id",
  "uuid",
  "decimal",
  "binary",
  "int64",
  "double",
  "integer",
  "boolean",
  "array",
}
local MOST_PATHS = 64

local is_name = {}
for _, name in ipairs(NAMES) do
  is_name[name] = true
end

local function check_path(path, owned)
  if type(path) ~= "string" then
    check.misuse('types maps paths to types, as in { at = "date" }; %s is no path', tostring(path))
  end
  for part in (path .. "."):gmatch("([^.]*)%.") do
    local has_pattern = part ~= "*" and (part:find("*", 1, true) or part:find("%[%d*%]"))
    if part == "" or part:sub(1, 1) == "$" or part:find("\0", 1, true) or has_pattern then
      check.misuse('types: "%s" is not a path, such as "tiers.*.price"', path)
    end
  end
  if path == "*" then
    check.misuse('types: "*" would take in _id and the version; name the fields')
  elseif owned[path:match("^[^.]*")] then
    check.misuse('types: "%s" belongs to the library, and takes no type', path)
  end
end

local function check_agreement(declared, int_keys)
  for path in pairs(declared) do
    for dot in path:gmatch("()%.") do
      local above = path:sub(1, dot - 1)
      if declared[above] and declared[above] ~= "array" then
        check.misuse(
          'types: "%s" leads into "%s", which is declared %s',
          path,
          above,
          declared[above]
        )
      end
    end
  end
  for _, path in ipairs(int_keys or {}) do
    if declared[path] then
      check.misuse('types: "%s" is in int_keys too, which makes it a map', path)
    end
  end
  if declared._id == "array" then
    check.misuse("types: _id cannot be an array")
  end
end

---A checked copy of the option. Raises on misuse.
---@param given? table<string, string>
---@param int_keys? string[]
---@param owned table<string, boolean> The fields that belong to the library.
---@return table<string, string>?
function types.read(given, int_keys, owned)
  if not given then
    return nil
  end
  local declared, count = {}, 0
  for path, name in check.pairs(given) do
    check_path(path, owned)
    if not is_name[name] then
      local choices = '"' .. table.concat(NAMES, '", "') .. '"'
      check.misuse('types: "%s" must be one of %s, not %s', path, choices, tostring(name))
    end
    declared[path], count = name, count + 1
  end
  if count > MOST_PATHS then
    check.misuse("types takes at most %d paths; * stands for any key or element", MOST_PATHS)
  end
  check_agreement(declared, int_keys)
  return declared
end

return types
