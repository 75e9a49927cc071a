-- Turns the library's inner failures, which give only a cause, into those that callers see.

local failure = require("mongo_occ.failure")
local keys = require("mongo_occ.store.keys")

local report = {}

---The client behind each conflict, so that `occ.retry` can wait the way that client does.
---@type table<mongo_occ.Failure, mongo_occ.Client>
report.origins = setmetatable({}, { __mode = "k" })

---A copy that names the collection and the key: one inner failure can reach many callers.
---@param subject { name: string, client: mongo_occ.Client }
---@param key any
---@param problem mongo_occ.Failure
---@return mongo_occ.Failure
function report.about(subject, key, problem)
  local where = key == nil and subject.name or subject.name .. " " .. keys.describe(key)
  local reason = problem.reason
  local public = failure.new(
    problem.kind,
    type(reason) == "string" and reason or where .. ": " .. problem.message
  )
  public.key, public.code, public.current, public.reason =
    key, problem.code, problem.current, reason
  if problem.kind == "unknown" then
    subject.client.counts.unknown = subject.client.counts.unknown + 1
  elseif problem.kind == "conflict" then
    report.origins[public] = subject.client
  end
  return public
end

---The results of a public call that has one value.
---@generic T
---@param subject { name: string, client: mongo_occ.Client }
---@param key any
---@param value T?
---@param problem? mongo_occ.Failure
---@return T?, string?, mongo_occ.Failure?
function report.results(subject, key, value, problem)
  if problem then
    return failure.results(report.about(subject, key, problem))
  end
  return value
end

---The failure of a batch, if any item failed.
---@param coll mongo_occ.Collection
---@param given any[] The key of each item.
---@param docs table[]
---@param problems table<integer, mongo_occ.Failure>
---@param count integer
---@return mongo_occ.Failure?
function report.partial(coll, given, docs, problems, count)
  if next(problems) == nil then
    return nil
  end
  local items, rest, failed, first = {}, {}, 0, nil
  for i = 1, count do
    local item = problems[i] and report.about(coll, given[i], problems[i]) or false
    items[i], rest[i] = item, not item and docs[i]
    failed, first = failed + (item and 1 or 0), first or item
  end
  local summary = "%s: %d of %d documents failed; the first: %s"
  local partial = failure.new("partial", summary:format(coll.name, failed, count, tostring(first)))
  partial.items, partial.docs = items, rest
  return partial
end

return report
