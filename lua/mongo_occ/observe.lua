-- Tells `on_call` of each call. Only a client that has it gets wrapped methods, as fields of itself
-- and of its collections and leases. The library never calls them, so inner steps have no events.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local notice = require("mongo_occ.notice")

---@class mongo_occ.CallEvent
---@field call string The method's name.
---@field collection? string
---@field key? any For a call on one document.
---@field seconds number
---@field attempts integer
---@field failure? mongo_occ.Failure

local observe = {}

local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

-- These are not about stored data, but for the iterators, which tell of each page themselves.
local UNWRAPPED = set_of("collection scoped stats close is_held scan cursor")
local TAKES_KEY = set_of([[
  get update delete modify acquire unsaved update_if replace_if delete_if find_and_modify_if wait
]])
local TAKES_DOCUMENT = set_of("insert save refresh changes holder etag")

local function tell(client, event)
  if not notice.is_in_callback() then
    local raised = notice.run_callback("on_call", client.on_call, event)
    if raised then
      notice.tell(client, "callback_error", raised)
    end
  end
end

---Tells of one wait of an iterator, if the client has `on_call`.
---@param call mongo_occ.Call
---@param name string
---@param began number
---@param problem? mongo_occ.Failure
function observe.page(call, name, began, problem)
  if call.client.on_call then
    tell(call.client, {
      call = name,
      collection = call.coll and call.coll.name,
      seconds = core.now() - began,
      attempts = 1,
      failure = problem,
    })
  end
end

local function key_of(watched, result)
  local name, first = watched.name, watched.first
  if watched.lease then
    return watched.lease.given
  elseif TAKES_KEY[name] then
    return first
  end
  local doc = (name == "insert" or name == "update_first") and result
    or TAKES_DOCUMENT[name] and first
  if type(doc) == "table" then
    return rawget(doc, "_id")
  end
end

local function finish(watched, ...)
  local result, _, problem = ...
  problem = result == nil and failure.is(problem) and problem or nil
  if result and watched.name == "acquire" then
    observe.wrap(result)
  end
  tell(watched.client, {
    call = watched.name,
    collection = watched.coll and watched.coll.name,
    key = problem and problem.key or key_of(watched, result),
    seconds = core.now() - watched.began,
    attempts = watched.call and watched.call.attempt or 1,
    failure = problem,
  })
  return ...
end

local function wrapper(class, name)
  return function(self, ...)
    if getmetatable(self) ~= class then
      return class[name](self, ...) -- It raises, and says to use a colon.
    end
    local lease = self.coll and self
    local coll = self.coll or self.client and self
    local client = coll and coll.client or self
    local watched =
      { name = name, first = ..., client = client, coll = coll, lease = lease, began = core.now() }
    client.starting = watched
    return finish(watched, class[name](self, ...))
  end
end

local wrappers = setmetatable({}, { __mode = "k" })

---Gives a client, a collection or a lease methods that tell `on_call`.
---@param object table
function observe.wrap(object)
  local class = getmetatable(object)
  if not wrappers[class] then
    wrappers[class] = {}
    for name in pairs(class) do
      if not (UNWRAPPED[name] or name:find("^__")) then
        wrappers[class][name] = wrapper(class, name)
      end
    end
  end
  for name, method in pairs(wrappers[class]) do
    object[name] = method
  end
end

return observe
