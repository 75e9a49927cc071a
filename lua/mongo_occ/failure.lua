-- Failures: the third result of every call that fails.

---@alias mongo_occ.Kind
---| "conflict" # The stored version differs.
---| "not_found" # No such document.
---| "exists" # An insert met the same `_id`.
---| "duplicate_key" # Another unique index refused the write.
---| "aborted" # The function declined.
---| "exhausted" # Still conflicting at the last attempt or the deadline.
---| "invalid" # Bad data, or past a limit.
---| "unavailable" # No server, or no reply to a read, in time.
---| "overloaded" # The queue is full.
---| "closed" # The client is closed.
---| "server" # The server refused.
---| "unknown" # The write may have landed, or may still land.
---| "partial" # Some items of a batch failed.
---| "leased" # Another holder has the lease.
---| "lease_lost" # The table's lease has ended.
---| "unchanged" # A wait for a change timed out.
---| "history_lost" # A stream cannot go on from its token.
---| "missed" # Inside the library only: a guard did not match.
---| "needs_read" # Inside the library only: an update must read the version to advance it.

---@class mongo_occ.Failure
---@field kind mongo_occ.Kind
---@field message string It holds no value of a document or of a `where` key, but for the `_id`.
---@field key? any The key of the call.
---@field current? table With `conflict`: the stored document.
---@field paths? string[] With `conflict` from a merge: the paths that no rule settled.
---@field reason? any With `aborted`: what the function gave.
---@field reused? boolean With `invalid`: the `once` key was used for another request.
---@field settled? boolean From a save: its earlier save has landed; only newer edits failed.
---@field index? string With `duplicate_key`: the name of the index.
---@field fields? string[] With `duplicate_key`: its paths.
---@field holder? string With `leased`: the name of who has the lease.
---@field matched? integer With `leased` from `update_many`: how many other documents it updated.
---@field code? integer The server's error code.
---@field detail? string The server's own text, which may quote values.
---@field items? (mongo_occ.Failure|false)[] With `partial`: the failure of each item.
---@field docs? (table|false)[] With `partial`: the document of each item that succeeded.
---@field refusal? mongo_occ.Failure With `missed`: see `failure.missed`.

local failure = {}

local Failure = {
  __name = "mongo_occ.failure",
  __tostring = function(self)
    return self.message
  end,
}

---@param kind mongo_occ.Kind
---@param message string
---@return mongo_occ.Failure
function failure.new(kind, message)
  return setmetatable({ kind = kind, message = message }, Failure)
end

---@param problem mongo_occ.Failure
---@return mongo_occ.Failure
function failure.copy(problem)
  local copy = {}
  for name, value in pairs(problem) do
    copy[name] = value
  end
  return setmetatable(copy, Failure)
end

---A copy whose message goes on to name the way on.
---@param problem mongo_occ.Failure Which other calls may share.
---@param advice string
---@return mongo_occ.Failure
function failure.advise(problem, advice)
  problem = failure.copy(problem)
  problem.message = problem.message .. advice
  return problem
end

---The results of an inner call that met bad data.
---@param message string
---@return nil
---@return mongo_occ.Failure
function failure.invalid(message)
  return nil, failure.new("invalid", message)
end

---An error from the user's code, where raising it would hide what became of other documents.
---@param source string
---@param value any
---@return mongo_occ.Failure
function failure.raised(source, value)
  local problem = failure.new("aborted", source .. " raised an error")
  problem.reason = value
  return problem
end

---The same in words, for a notice. It never raises, whatever the value's `__tostring` does.
---@param source string
---@param value any
---@return string
function failure.describe_raised(source, value)
  local has_text, text = pcall(tostring, value)
  return source .. " raised an error: " .. (has_text and type(text) == "string" and text or "?")
end

---@param value any
---@return boolean
function failure.is(value)
  return getmetatable(value) == Failure
end

---A guard that did not match. It never reaches a caller: a read tells `conflict` from `not_found`.
---@param refusal? mongo_occ.Failure What to report instead, if no attempt follows.
---@return mongo_occ.Failure
function failure.missed(refusal)
  local problem = { kind = "missed", message = "another write came first", refusal = refusal }
  return setmetatable(problem, Failure)
end

---The three results of a public call that failed.
---@param problem mongo_occ.Failure
---@return nil
---@return string message
---@return mongo_occ.Failure
function failure.results(problem)
  return nil, problem.message, problem
end

return failure
