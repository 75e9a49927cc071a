-- Every way to write one document. Each call moves `n` from 0 to 1, or makes or deletes the
-- document. Its `sends` names the kind of write, which decides what can be done about a lost reply.
local occ = require "mongo_occ"

local calls = { COMMANDS = { "update", "insert", "delete", "findAndModify" } }

local INC = { ["$inc"] = { n = 1 } }

local function add(name, sends, run)
  calls[#calls + 1] = { name = name, sends = sends, run = run }
end

local function add_modify(name, sends, fn, key_of)
  add(name, sends, function(case, opts)
    opts.create = sends == "insert" and { name = case.id, n = 0 } or nil
    return case.coll:modify(key_of and key_of(case) or case.id, function(doc)
      case.runs = case.runs + 1
      doc.n = doc.n + 1
      return fn(doc)
    end, opts)
  end)
end

local function same(doc)
  return doc
end

local function by_name(case)
  return occ.where("name", case.id)
end

add_modify("modify", "update", same)
add_modify("modify by where", "update", same, by_name)
add_modify("modify with create", "insert", same)
add_modify("modify with replace", "update", function(doc)
  return occ.replace { n = doc.n }
end)
add_modify("modify with DELETE", "delete", function()
  return occ.DELETE
end)
add("save", "update", function(case, opts)
  local doc = assert(case.coll:get(case.id))
  doc.n = doc.n + 1
  return case.coll:save(doc, opts)
end)
add("insert", "insert", function(case, opts)
  return case.coll:insert({ _id = case.id, n = 1 }, opts)
end)
add("update_if", "update", function(case, opts)
  return case.coll:update_if(case.id, 1, INC, opts)
end)
add("update_if by where", "where", function(case, opts)
  return case.coll:update_if(by_name(case), 1, INC, opts)
end)
add("replace_if", "update", function(case, opts)
  return case.coll:replace_if(case.id, 1, { n = 1 }, opts)
end)
add("delete_if", "delete", function(case, opts)
  return case.coll:delete_if(case.id, 1, opts)
end)
add("find_and_modify_if", "returning", function(case, opts)
  return case.coll:find_and_modify_if(case.id, 1, INC, opts)
end)

-- A case for each call, with and without receipts, and its document stored in `t`.
-- `client_for(n)` gives the client of case n.
function calls.cases(t, client_for)
  local cases, seeds = {}, {}
  for _, receipts in ipairs { 0, 4 } do
    for _, call in ipairs(calls) do
      local id = ("%s, %d receipts"):format(call.name, receipts)
      local coll = client_for(#cases + 1):collection(t.name, { receipts = receipts })
      cases[#cases + 1] =
        { id = id, coll = coll, call = call, sends = call.sends, proves = receipts > 0, runs = 0 }
      seeds[#seeds + 1] = call.sends ~= "insert" and { _id = id, name = id, n = 0, version = 1 }
        or nil
    end
  end
  t:command("insert", t.name, "documents", seeds, "writeConcern", { w = "majority" })
  return cases
end

function calls.run(case, timeout)
  local result, message, failure = case.call.run(case, { timeout = timeout })
  case.result, case.failure, case.message = result, failure, failure and message
  case.kind = failure and failure.kind or "ok"
end

local function writes_in(case, doc)
  if case.sends == "delete" then
    return doc and 0 or 1
  end
  return doc and doc.n or 0
end

-- `expect(case)` gives the kind of its result, or "ok", and how often its write is stored.
-- Returns a line for each case that differs, or whose function ran twice.
function calls.surprises(t, cases, expect)
  local stored, lines = {}, {}
  for _, doc in ipairs(t:all()) do
    stored[doc._id] = doc
  end
  for _, case in ipairs(cases) do
    local kind, count = expect(case)
    local written = writes_in(case, stored[case.id])
    if case.kind ~= kind or written ~= count or case.runs > 1 then
      local line = "%s: %s, written %d times in %d runs; expected %s, written %d times (%s)"
      lines[#lines + 1] =
        line:format(case.id, case.kind, written, case.runs, kind, count, tostring(case.message))
    end
  end
  return table.concat(lines, "\n")
end

-- What to expect when the write landed and nobody was told.
function calls.after_unheard_write(case)
  local provable = case.sends ~= "delete" and case.sends ~= "returning"
  return case.proves and provable and "ok" or "unknown", 1
end

-- What to expect when the first send came to nothing, but might have landed.
function calls.after_unheard_miss(case)
  if case.sends == "update" or case.sends == "returning" then
    return "ok", 1
  end
  return "unknown", 0
end

function calls.all_land()
  return "ok", 1
end

return calls
