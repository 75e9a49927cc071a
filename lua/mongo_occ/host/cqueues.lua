-- cqueues. Each controller watches the inbox for as long as it has waiters, so it neither depends
-- on another controller nor is kept running by one.

local condition = require("cqueues.condition")
local core = require("mongo_occ.core")
local cqueues = require("cqueues")

local adapter = {}

local posts = setmetatable({}, { __mode = "k" })

local function current_post()
  local controller = cqueues.running()
  posts[controller] = posts[controller] or { waiters = 0, deserted = condition.new() }
  return posts[controller]
end

local Event = {}
Event.__index = Event

function Event:wait(seconds)
  local post = current_post()
  post.waiters = post.waiters + 1
  cqueues.poll(self.condition, seconds)
  post.waiters = post.waiters - 1
  if post.waiters == 0 then
    post.deserted:signal()
  end
end

function Event:wake()
  self.condition:signal()
end

function adapter.event()
  return setmetatable({ condition = condition.new() }, Event)
end

local function keep_watch(post, inbox, readable)
  inbox:dispatch()
  while post.waiters > 0 do
    cqueues.poll(readable, post.deserted)
    inbox:dispatch()
  end
  post.inbox = nil
end

function adapter.watch(inbox)
  local post = current_post()
  if post.inbox ~= inbox then
    local readable = { pollfd = inbox:descriptor(), events = "r" }
    post.inbox = inbox
    cqueues.running():wrap(keep_watch, post, inbox, readable)
  end
end

function adapter.spawn(task)
  cqueues.running():wrap(task)
end

---Outside a controller nothing can run it. It is asked for again by the next call inside one.
function adapter.background(task)
  if cqueues.running() then
    adapter.spawn(task)
  end
end

function adapter.suspends()
  return cqueues.running() ~= nil and core.can_yield()
end

return adapter
