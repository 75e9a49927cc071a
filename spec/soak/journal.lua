-- A writer's record of its calls. A call gets one line before it starts and one after it ends, so a
-- killed writer leaves a line for each write that it may have sent.
--
-- Before: op, collection, keys, began, deadline, and for a write its id (a transfer: and amount).
--         `part` marks the further items of one call.
--         `raw` marks a plain command, which leaves the version alone and is promised nothing.
--         `follows` is the id in doubt that a table had when it got this newer edit.
--         `gets` and `gives` are the items of a deed; see spec.soak.leases.world.
-- During: deleting, the ids of the document that it is about to delete
-- After:  ended, outcome ("ok", "killed", "raised" or a failure's kind), message, and
--   seen      for each key, the document that was returned; see spec.soak.sighting
--   origins   for each key, the first id of the document that the write was computed from
--   place     where its id would stand in the last of those documents
--   ran       when the write was last computed
--   replayed  its `once` key had been used
--   inserted  the `_id` of a payment's slip
--   total     what an audit counted
--   again     it is a save that follows an `unknown` of this id; "ok" says that that write landed
-- Such a save also has:
--   edited    there were newer edits, which are a call of their own
--   failed    the kind of its failure, where the earlier write landed nevertheless
--   settled   its `failure.settled`
--   moved     it changed the table's version
local journal = {}

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

local BEFORE = words "op collection keys began deadline id amount part raw follows gets gives"
local AFTER = words [[ended outcome message seen origins place ran replayed inserted total
  again edited failed settled moved]]
local LISTS = { keys = true, seen = true, origins = true, deleting = true }
local NUMBERS =
  { began = true, deadline = true, ended = true, ran = true, amount = true, total = true }

local function format(name, value)
  if LISTS[name] then
    return table.concat(value, " ")
  end
  return NUMBERS[name] and ("%.3f"):format(value) or (tostring(value):gsub("%c", " "))
end

local function parse(name, text)
  return LISTS[name] and words(text) or NUMBERS[name] and tonumber(text) or text
end

local Journal = {}
Journal.__index = Journal

function journal.create(path)
  return setmetatable({ file = assert(io.open(path, "a")), count = 0 }, Journal)
end

function Journal:write(call, names)
  local fields = { call.number }
  for _, name in ipairs(names) do
    fields[#fields + 1] = call[name] and name .. "=" .. format(name, call[name]) or nil
  end
  assert(self.file:write(table.concat(fields, "\t"), "\n"))
  assert(self.file:flush())
end

function Journal:before(call)
  self.count = self.count + 1
  call.number = self.count
  self:write(call, BEFORE)
end

function Journal:after(call)
  self:write(call, AFTER)
end

local Reader = {}
Reader.__index = Reader

-- Follows a journal while it grows. Each of its calls gets the fields `writer`, `journal` (the
-- path) and `number`.
function journal.follow(path, writer)
  return setmetatable({ path = path, writer = writer, offset = 0, by_number = {} }, Reader)
end

function Reader:take(line, calls)
  local number = line:match("^%d+")
  local call = self.by_number[number]
  if not call then
    call = { writer = self.writer, journal = self.path, number = tonumber(number) }
    self.by_number[number], calls[#calls + 1] = call, call
  end
  for name, text in line:gmatch("\t(%w+)=([^\t]*)") do
    call[name] = parse(name, text)
  end
end

-- Appends the new calls to `calls`, and completes those that have ended. Half a line is left.
function Reader:read(calls)
  local file = io.open(self.path, "rb")
  if not file then
    return
  end
  file:seek("set", self.offset)
  for line, ending in file:read("*a"):gmatch("([^\n]+)(\n?)") do
    if ending ~= "" then
      self.offset = self.offset + #line + 1
      self:take(line, calls)
    end
  end
  file:close()
end

return journal
