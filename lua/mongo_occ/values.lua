-- BSON values, and documents as bytes or JSON. Bad data is a failure and misuse raises, but a
-- constructor raises for both: its nil would vanish in a table, with the field or the condition.

-- A success has no failure to return: see report.lua.
---@diagnostic disable: missing-return-value

local check = require "mongo_occ.check"
local core = require "mongo_occ.core"
local failure = require "mongo_occ.failure"

---A BSON value with no Lua counterpart. It is immutable, and has `==`, `tostring` and `..`.
---@class mongo_occ.Value
---@field type string "object_id", "date", "binary", "uuid", "int64", "decimal" and so on.

---@class mongo_occ.ObjectId: mongo_occ.Value
---@field hex string
---@field bytes string
---@field time integer When it was made, in seconds since 1970.

---@class mongo_occ.Date: mongo_occ.Value
---@field ms integer Since 1970.

---@class mongo_occ.Binary: mongo_occ.Value
---@field bytes string
---@field subtype integer

---@class mongo_occ.Number: mongo_occ.Value
---@field value? number Nil where a Lua number cannot hold it exactly.

---@class mongo_occ.Decimal: mongo_occ.Value
---@field text string

---@class mongo_occ.Timestamp: mongo_occ.Value
---@field t integer Seconds since 1970.
---@field i integer The place within that second.

---@class mongo_occ.Regex: mongo_occ.Value
---@field pattern string
---@field flags string

---@class mongo_occ.CodecOptions
---@field int_keys? string[] The paths of maps with integer keys.

---@class mongo_occ.JsonOptions: mongo_occ.CodecOptions
---@field plain? boolean The JSON of web APIs, in which `$` keys have no meaning.
---@field canonical? boolean For `to_json`: the Extended JSON that keeps every number's type.

local values = {}

---Success is one result, so that a call can stand last in a list.
---@return any, string?, mongo_occ.Failure
local function checked(result, message)
  if result == nil then
    return failure.results(failure.new("invalid", message))
  end
  return result
end

local function made(kind, value, message)
  if value == nil then
    check.misuse('%s; to test input, call occ.parse("%s", ...)', message, kind)
  end
  return value
end

---Raises if these are the results of a call that failed, which stood last among the arguments.
local function check_not_failed(value, message, problem)
  if value == nil and failure.is(problem) then
    check.misuse("%s", message)
  end
end

local function check_type(value, expected, name)
  if type(value) ~= expected then
    error(("%s must be a %s, not %s"):format(name, expected, type(value)), 3)
  end
end

local CODEC_OPTIONS = { int_keys = true }
local FROM_JSON_OPTIONS = { int_keys = true, plain = true }
local TO_JSON_OPTIONS = { int_keys = true, plain = true, canonical = true }

---`to_json(assert(coll:modify(...)))` passes on the call's second result, in the place of the
---options: its info, or a list of infos or of paths.
local function is_second_result(opts, known)
  return type(opts) == "table"
    and (opts.attempts ~= nil or opts.created ~= nil or (opts[1] ~= nil and not known[opts[1]]))
end

local function layout_of(opts, known)
  if opts == nil or is_second_result(opts, known) then
    return nil
  end
  check_type(opts, "table", "the options")
  for name in pairs(opts) do
    if not known[name] then
      error(("unknown option %q"):format(tostring(name)), 3)
    end
  end
  return opts.int_keys ~= nil and core.layout(opts.int_keys) or nil
end

---BSON null: the same value as `cjson.null` and `ngx.null`.
---@type lightuserdata
values.null = core.null

---Marks a table as an array, so that it is one even when empty.
---@param list? table
---@return table list The same table, or a new one.
function values.array(list, ...)
  check_not_failed(list, ...)
  return core.array(list == nil and {} or list)
end

---A table that keeps its keys in the order given. A key with a nil value is left out.
---@param ... any Keys and values in turn.
---@return table
function values.ordered(...)
  local count = select("#", ...)
  if count >= 4 then
    check_not_failed(select(count - 2, ...))
  end
  return core.ordered(...)
end

---The object id of 24 hex digits or, with no argument, a new one.
---@param ... string
---@return mongo_occ.ObjectId
function values.object_id(...)
  return made("object_id", core.object_id(...))
end

---The date at so many milliseconds since 1970 or, with no argument, now.
---@param ... number|mongo_occ.Number
---@return mongo_occ.Date
function values.date_ms(...)
  return made("date_ms", core.date_ms(...))
end

---The date of ISO 8601 text: a time with its zone, or a day, which is its midnight in UTC.
---@param text string Such as "2023-11-14T22:13:20Z".
---@return mongo_occ.Date
function values.date(text)
  return made("date", core.date(text))
end

---@param bytes string
---@param subtype? integer 0 by default.
---@return mongo_occ.Binary
function values.binary(bytes, subtype)
  return made("binary", core.binary(bytes, subtype))
end

---The UUID of a text or, with no argument, a random one.
---@param ... string
---@return mongo_occ.Binary
function values.uuid(...)
  return made("uuid", core.uuid(...))
end

local function digits_of_cdata(n)
  return type(n) == "cdata" and tostring(n):match("^(-?%d+)U?LL$") or n
end

---An integer that is stored in 64 bits, and is exact on every runtime.
---@param n any A whole number, its digits as a string, or a LuaJIT 64-bit integer.
---@return mongo_occ.Number
function values.int64(n)
  return made("int64", core.int64(digits_of_cdata(n)))
end

---A number that is stored as a double, even when it is whole.
---@param n number
---@return mongo_occ.Number
function values.double(n)
  return core.double(n)
end

---@param text string Such as "19.99".
---@return mongo_occ.Decimal
function values.decimal(text)
  return made("decimal", core.decimal(text))
end

---@param t integer Seconds since 1970.
---@param i integer The place within that second.
---@return mongo_occ.Timestamp
function values.timestamp(t, i)
  return made("timestamp", core.timestamp(t, i))
end

---@param pattern string
---@param flags? string Of i, l, m, s, u and x.
---@return mongo_occ.Regex
function values.regex(pattern, flags)
  return made("regex", core.regex(pattern, flags))
end

local Value = getmetatable(core.double(0))

local function as_text(input)
  return type(input) == "string" and input or nil
end

local function as_number(input)
  return (type(input) == "string" or type(input) == "number") and tonumber(input) or nil
end

-- Digits stay text, which is exact on every runtime.
local function as_integer(input)
  local is_int64 = getmetatable(input) == Value and input.type == "int64"
  return is_int64 and input or as_text(digits_of_cdata(input)) or as_number(input)
end

-- For each constructor: what it takes in words, and a reader for each argument, which gives nil for
-- the wrong type.
local TAKES = {
  object_id = { "text", as_text },
  date = { "text", as_text },
  uuid = { "text", as_text },
  decimal = { "text", as_text },
  date_ms = { "a number", as_number },
  double = { "a number", as_number },
  int64 = { "a number or its digits", as_integer },
  binary = { "a string, and may take a subtype", as_text, as_number },
  regex = { "text, and may take flags", as_text, as_text },
  timestamp = { "two numbers", as_number, as_number },
}

---As the constructor of that name, for input that may be bad, missing or of any type.
---@param kind string Such as "object_id" or "date".
---@param input any
---@param more? any A subtype, flags, or a timestamp's second part.
---@return any, string?, mongo_occ.Failure
function values.parse(kind, input, more)
  local takes = TAKES[kind]
  if not takes then
    check.misuse('occ.parse takes the name of a constructor first, such as "object_id" or "date"')
  end
  local first, second = takes[2](input), takes[3] and takes[3](more)
  if not first or (takes[3] and not second and (more ~= nil or kind == "timestamp")) then
    local given = first and type(more) or type(input)
    return checked(nil, ("occ.%s takes %s, not this %s"):format(kind, takes[1], given))
  end
  return checked(core[kind](first, second))
end

---A document as BSON.
---@param doc table
---@param opts? mongo_occ.CodecOptions
---@return string?, string?, mongo_occ.Failure
function values.encode(doc, opts)
  check_type(doc, "table", "the document")
  return checked(core.encode(doc, layout_of(opts, CODEC_OPTIONS)))
end

---The document in a string of BSON.
---@param bytes string
---@param opts? mongo_occ.CodecOptions
---@return table?, string?, mongo_occ.Failure
function values.decode(bytes, opts)
  check_type(bytes, "string", "the BSON")
  return checked(core.decode(bytes, layout_of(opts, CODEC_OPTIONS), "outside"))
end

local function json_form(opts)
  if opts.plain and opts.canonical then
    error("JSON is either plain or canonical, not both", 3)
  end
  return opts.plain and "plain" or opts.canonical and "canonical" or "relaxed"
end

---A document or a list as JSON: relaxed Extended JSON by default.
---A list may take 256 MiB as BSON, with each control character counted as six bytes. Plain JSON
---writes binary as base64, and refuses NaN, infinity and regexes.
---@param doc table
---@param opts? mongo_occ.JsonOptions
---@return string?, string?, mongo_occ.Failure
function values.to_json(doc, opts)
  check_type(doc, "table", "the document")
  return checked(core.to_json(doc, layout_of(opts, TO_JSON_OPTIONS), json_form(opts or {})))
end

---The document or the list in a JSON text: Extended JSON by default.
---It takes 64 MiB of text, 16 MiB as BSON, and 98 levels. A type's key, such as `$date`, must stand
---alone in its object. Plain text replaces undeclared binary or a timestamp only from the table
---that this made.
---@param text string
---@param opts? mongo_occ.JsonOptions
---@return table?, string?, mongo_occ.Failure
function values.from_json(text, opts)
  check_type(text, "string", "the JSON")
  return checked(core.from_json(text, layout_of(opts, FROM_JSON_OPTIONS), opts and opts.plain))
end

---A copy for lua-cjson and templates, with the conversions of plain JSON.
---cjson rounds numbers to 14 digits, and only OpenResty's writes an empty array as `[]`.
---@param value any
---@param opts? mongo_occ.CodecOptions
---@return any, string?, mongo_occ.Failure
function values.to_plain(value, opts)
  if value == nil then
    error("the value is nil; check the result of the call that gave it", 2)
  end
  local cjson = package.loaded["cjson"] or package.loaded["cjson.safe"]
  local of_arrays = type(cjson) == "table" and cjson.empty_array_mt or nil
  return checked(core.to_plain(value, layout_of(opts, CODEC_OPTIONS), of_arrays))
end

return values
