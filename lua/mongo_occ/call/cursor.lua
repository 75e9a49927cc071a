-- Iterates over a command's cursor, one batch at a time.

local command = require("mongo_occ.call.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local report = require("mongo_occ.report")
local transport = require("mongo_occ.io.transport")

---Each call of it gives the next document, or nil at the end.
---@class mongo_occ.Cursor
---@field package call mongo_occ.Call
---@field package db string
---@field package layout any
---@field package handle any
---@field package batch mongo_occ.Job Its documents are being handed out.
---@field package coming? mongo_occ.Job For the next batch; nil if there is none.
---@field package message? string Why it failed. It keeps raising, so that it never looks complete.
---@overload fun(): table?
local Cursor = { __name = "mongo_occ.cursor" }
Cursor.__index = Cursor

local cursor = {}

-- A tailable cursor can answer at once, again and again, that it has nothing.
local EMPTY_PAUSE = 0.02

---Frees the server's cursor. It never waits.
function Cursor:close()
  self.handle:close()
  if self.coming then
    self.coming:stop()
  end
  self.batch, self.coming = core.ENDED, nil
end

Cursor.__close = Cursor.close

local function fail(self, problem)
  self:close()
  self.message = report.about({ name = self.db, client = self.call.client }, nil, problem).message
end

local function refill(self)
  local call, state = self.call, false
  call.deadline = host.begin() + call.timeout
  while self.coming and not state do
    local job = self.coming
    local accepted = transport.run(call, job)
    if self.coming == job then
      local first, problem, more = transport.result(call, job, accepted)
      if problem then
        return fail(self, problem)
      end
      state, self.batch, self.coming = first, job, more > 0 and self.handle:batch() or nil
      host.sleep(call.client.host, self.coming and not state and EMPTY_PAUSE or 0)
    end
    -- Another coroutine that reads this cursor may have taken the batch in.
    state = state or self.batch:next()
  end
  return state
end

function Cursor:__call()
  local state = self.batch:next() or refill(self)
  if state then
    local doc, message = core.decode(state, self.layout)
    if doc then
      return doc
    end
    fail(self, failure.new("invalid", message))
  end
  return self.message and error(self.message, 2)
end

---Nothing is sent until the first document is asked for.
---@param call mongo_occ.Call Whose timeout holds for each wait.
---@param db string
---@param cmd table
---@return mongo_occ.Cursor
function cursor.open(call, db, cmd)
  local size = type(cmd.cursor) == "table" and cmd.cursor.batchSize or cmd.batchSize
  local self = setmetatable({
    call = call,
    db = db,
    layout = call.opts.int_keys and core.layout(call.opts.int_keys),
    handle = core.cursor(call.client.pool, type(size) == "number" and size > 0 and size or 0),
    batch = core.ENDED,
  }, Cursor)
  local problem = command.check_pipeline(cmd.pipeline)
  local job, unfit = command.job(db, cmd, cmd.aggregate ~= nil)
  if problem or not job then
    fail(self, problem or unfit)
    error(self.message, 3)
  end
  self.coming, call.client.cursors[self.handle] = self.handle:batch(job), true
  return self
end

return cursor
