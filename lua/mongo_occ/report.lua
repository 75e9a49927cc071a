-- Turns the library's inner failures, which give only a cause, into those that callers see.

-- A public call's failure is annotated without `?`, though a success has none: an editor cannot
-- tell that it is there whenever the first result is nil, and would flag each `failure.kind`.
---@diagnostic disable: missing-return-value

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local markers = require("mongo_occ.markers")

local report = {}

---The client behind each conflict, so that `occ.retry` can wait the way that client does.
---@type table<mongo_occ.Failure, mongo_occ.Client>
report.clients = setmetatable({}, { __mode = "k" })

---A collection, or what stands for one in a message.
---@alias mongo_occ.Subject
---| mongo_occ.Collection
---| { name: string, client: mongo_occ.Client }

local LONGEST_DESCRIPTION = 80

local function render(value, depth)
  if type(value) == "string" then
    local text = value:sub(1, LONGEST_DESCRIPTION)
    if #text < #value then
      text = text:gsub("[\192-\255][\128-\191]*$", "") .. "..."
    end
    -- Keys come from requests and messages go to logs, so nothing but text gets through.
    local unsafe = core.encode({ text = text }) and '[%c"\\]' or '[%c"\\\128-\255]'
    return '"'
      .. text:gsub(unsafe, function(character)
        return ("\\%03d"):format(character:byte())
      end)
      .. '"'
  elseif type(value) == "number" and value % 1 == 0 and not tostring(value):find("^%-?%d+$") then
    return ("%.17g"):format(value)
  elseif type(value) ~= "table" or markers.is(value) then
    return tostring(value):sub(1, LONGEST_DESCRIPTION)
  end
  local parts = {}
  for name, item in pairs(value) do
    if depth > 1 or #parts == 4 then
      parts[#parts + 1] = "..."
      break
    end
    parts[#parts + 1] = render(name, depth + 1) .. ": " .. render(item, depth + 1)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ", ") .. "}"
end

---A key as a message shows it. The values of a `where` key may be secrets, such as a token.
---@param given any
---@return string
function report.describe(given)
  local where, paths = markers.fields_of(given), {}
  if not where then
    return render(given, 0)
  end
  for path in pairs(where) do
    paths[#paths + 1] = render(path, 0)
  end
  table.sort(paths)
  return "where " .. table.concat(paths, ", ")
end

---What the caller may have meant by a key that found nothing.
local function advice(key)
  if type(key) == "string" then
    local meant = core.object_id(key) and "an object id is occ.object_id(text)"
      or core.uuid(key) and "a UUID is occ.uuid(text)"
      or key:find("^%-?%d+$") and "a number is tonumber(text)"
    return meant and "; this key is text, and " .. meant or ""
  elseif type(key) ~= "table" or markers.is(key) then
    return ""
  end
  return "; a table is taken as the _id itself, and a key on other fields is occ.where(path, value)"
    .. (core.has_order(key) and "" or "; to give an _id's fields in order, use occ.ordered")
end

---A copy that names the collection and the key: one inner failure can reach many callers.
---@param subject mongo_occ.Subject
---@param key any
---@param problem mongo_occ.Failure
---@return mongo_occ.Failure
function report.about(subject, key, problem)
  -- What was given for an `_id` and is none may be anything, such as a token from a URL.
  local is_shown = key ~= nil and not problem.message:find('^field "_id" is declared')
  local where = not is_shown and subject.name or subject.name .. " " .. report.describe(key)
  local reason = problem.kind == "aborted" and problem.reason
  local public = failure.copy(problem)
  public.key = key
  public.message = type(reason) == "string" and reason or where .. ": " .. problem.message
  if subject.scope and public.detail then
    -- The server may quote any document that it has looked at, or all of a shared command.
    public.detail, public.message = nil, public.message:gsub("; see failure%.detail", "")
  end
  if problem.kind == "unknown" or problem.kind == "unavailable" then
    local cause = subject.client and subject.client.pool:majority_trouble()
    public.message = cause and public.message .. "; " .. cause or public.message
  end
  if problem.kind == "not_found" and not subject.id_type then
    public.message = public.message .. advice(key)
  elseif problem.kind == "unknown" then
    subject.client.counts.unknown = subject.client.counts.unknown + 1
  elseif problem.kind == "conflict" then
    report.clients[public] = subject.client
  end
  return public
end

---The results of a public call that has failed, which is counted here.
local function counted(client, public)
  client.failures[public.kind] = client.failures[public.kind] + 1
  return failure.results(public)
end

---The same, from an inner failure.
---@param subject mongo_occ.Subject
---@param key any
---@param problem mongo_occ.Failure
---@return nil
---@return string message
---@return mongo_occ.Failure
function report.failed(subject, key, problem)
  return counted(subject.client, report.about(subject, key, problem))
end

---The error of an iterator. It is text, so it says where the server's own words are.
---@param public mongo_occ.Failure
---@return string
function report.iterator_error(public)
  return (public.message:gsub("see failure%.detail", "see the iterator's failure.detail"))
end

---The results of a public call that has one value.
---@generic T
---@param subject mongo_occ.Subject
---@param key any
---@param value T?
---@param problem? mongo_occ.Failure
---@return T?, string?, mongo_occ.Failure
function report.results(subject, key, value, problem)
  if problem then
    return report.failed(subject, key, problem)
  end
  return value
end

---The very first alone could be a harmless `exists`, and hide an `unknown`.
---@param items (mongo_occ.Failure|false)[]
---@return string
local function first_of_each_kind(items)
  local text, seen = "", {}
  for _, item in ipairs(items) do
    if item and not seen[item.kind] then
      local which = next(seen) and " that is " .. item.kind or ""
      text, seen[item.kind] = ("%s; the first%s: %s"):format(text, which, tostring(item)), true
    end
  end
  return text
end

---The results of a batch: `value`, unless an item has failed.
---@generic T
---@param coll any
---@param tasks { coll: any, given: any, doc: table?, problem: mongo_occ.Failure? }[]
---@param value T
---@return T?, string?, mongo_occ.Failure
function report.batch(coll, tasks, value)
  local failed = 0
  for _, task in ipairs(tasks) do
    failed = failed + (task.problem and 1 or 0)
  end
  if failed == 0 then
    return value
  end
  local items, docs = {}, {}
  for i, task in ipairs(tasks) do
    items[i] = task.problem and report.about(task.coll or coll, task.given, task.problem) or false
    docs[i] = not items[i] and task.doc
  end
  local summary = ("%s: %d of %d documents failed"):format(coll.name, failed, #tasks)
  local partial = failure.new("partial", summary .. first_of_each_kind(items))
  partial.items, partial.docs = items, docs
  return counted((tasks[1].coll or coll).client, partial)
end

return report
