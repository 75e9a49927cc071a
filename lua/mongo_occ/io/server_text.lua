-- The server's errors quote documents, filters and whole commands, and messages go to logs and to
-- users. So a message has the server's words only where they are known to hold no value.

local server_text = {}

local DUPLICATE_KEY, UNAUTHORIZED = 11000, 13

-- These are about the server, the login or the collection, and never about a document.
local IS_ABOUT_SERVER = {}
for code in
  ([[
  6 7 18 20 24 26 43 48 50 59 64 73 79 89 91 100 112 133 134 166 189 262 292 9001 10107 11600
  11601 11602 13435 13436
]]):gmatch("%d+")
do
  IS_ABOUT_SERVER[tonumber(code)] = true
end

-- Whatever the code, these name only a part of the query language.
local HARMLESS_PHRASES = {
  "^unknown operator: %$%a+",
  "^unknown top level operator: %$%a+",
  "^%$%a+ needs an array",
  "^unknown group operator '%$%a+'",
  "^Unrecognized expression '%$%a+'",
  "^Unknown modifier: %$%a+",
  "^Unrecognized pipeline stage name: '%$%a+'",
  "^BSON field '[%a$.]+' is an unknown field",
  "hint provided does not correspond to an existing index",
  "^[Cc]ommand %a+ requires authentication",
  "Cannot apply %$%a%a%a to a value of non%-numeric type",
}

local TOO_LARGE = "the document or the reply would be larger than 16 MiB"
local BAD_DIRECTION = "a sort's direction must be 1 or -1"
local NO_DATE = "a date operator met a value that is not a date"
local INDEX_CLASH = "an index with this name or these keys exists, with other options"

local CAUSES = {
  [2] = "the server cannot use a value, an operator or a hint",
  [9] = "the server cannot parse the filter, the update or the command",
  [UNAUTHORIZED] = "the user is not authorized to do this",
  [14] = "an operator met a value of the wrong type",
  [15] = "the document is nested too deep",
  [27] = "an index is missing; $text, for one, needs a text index",
  [28] = "a path leads through a value that is not a document",
  [40] = "the update changes one path twice",
  [61] = "the key or the filter lacks the shard key",
  [66] = 'the write would change "_id" or another immutable field',
  [85] = INDEX_CLASH,
  [86] = INDEX_CLASH,
  [121] = "the document failed the collection's validation",
  [241] = "a value cannot be converted",
  [291] = "no index can serve the query; $near, for one, needs a geospatial index",
  [10334] = TOO_LARGE,
  [15955] = "$group needs an _id; for a single group, that is occ.null",
  [15974] = BAD_DIRECTION,
  [15975] = BAD_DIRECTION,
  [16006] = NO_DATE,
  [17124] = "$size met a value that is missing or not an array; $ifNull can give it one",
  [17419] = TOO_LARGE,
  [17420] = TOO_LARGE,
  [31325] = "an expression has an operator that the server does not know",
  [40234] = "each field of $group but _id needs an accumulator, such as $sum or $first",
  [40323] = "each stage of a pipeline needs a table of its own, with one key",
  [40414] = "the command or a stage lacks a field that it needs",
  [40415] = "the command or a stage has a field that the server does not know",
  [51091] = "a regular expression is not valid",
  [498870] = 'the server requires an API version; pass server_api = "1" to occ.connect',
  [5157904] = NO_DATE,
}

local function cause_of(code, text, index)
  if code == DUPLICATE_KEY then
    return "duplicate key in " .. (index and "the unique index " .. index or "a unique index")
  end
  local db, command = text:match("^not authorized on (%S+) to execute command { (%a+):")
  if code == UNAUTHORIZED and db then
    return ("the user is not authorized to run %s on %s"):format(command, db)
  end
  for _, phrase in ipairs(HARMLESS_PHRASES) do
    if text:find(phrase) then
      return text:match(phrase)
    end
  end
  local kind = text:find(" time%-?series ") and "time-series collection"
    or text:match("capped collection")
  return CAUSES[code]
    or kind and "MongoDB does not allow this on a " .. kind
    or "the server reported an error"
end

---What a failure's message may say of an error.
---@param code integer The server's.
---@param text string
---@param index? string The name of the index, for a duplicate key.
---@return string
function server_text.cause(code, text, index)
  -- mongos may add the command that it was passing on.
  if IS_ABOUT_SERVER[code] and not text:find("{", 1, true) then
    return text
  end
  return ("%s (code %d; see failure.detail)"):format(cause_of(code, text, index), code)
end

return server_text
