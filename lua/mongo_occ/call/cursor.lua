-- Iterates over a command's cursor, one batch at a time.

local command = require("mongo_occ.io.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local observe = require("mongo_occ.observe")
local report = require("mongo_occ.report")
local transport = require("mongo_occ.io.transport")

---Each call of it gives the next document, or nil at the end.
---@class mongo_occ.Cursor
---@field package call mongo_occ.Call
---@field package db string
---@field package layout any
---@field package handle any
---@field package sizes_batches boolean The command has no `batchSize` of its own.
---@field package docs table[] Decoded, and handed out up to `place`.
---@field package place integer
---@field package batch any The job that has the documents after those.
---@field package coming? mongo_occ.Job For the next batch; nil if there is none.
---@field failure? mongo_occ.Failure It then keeps raising, so that it never looks complete.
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
  self.docs, self.batch, self.coming = {}, core.ENDED, nil
end

Cursor.__close = Cursor.close

local function fail(self, problem, began)
  self:close()
  local _, _, public = report.failed({ name = self.db, client = self.call.client }, nil, problem)
  self.failure = public
  observe.page(self.call, "cursor", began or core.now(), public)
end

---Waits for the next batch, and decodes its first document.
local function take_batch(self, job)
  local call, began = self.call, core.now()
  local accepted = transport.run(call, job)
  if self.coming ~= job then
    return nil -- Another coroutine has taken the batch in, or closed the cursor.
  end
  local first, problem, more = transport.result(call, job, accepted)
  if problem then
    return fail(self, problem, began)
  end
  -- After the first batch, the next one is fetched while the caller reads this one.
  local reads_ahead = self.sizes_batches and self.batch ~= core.ENDED and not call.client.closed
  self.batch, self.coming = job, more > 0 and self.handle:batch() or nil
  if first and self.coming and reads_ahead then
    call.client.pool:submit(self.coming, core.now() + call.timeout)
  end
  if first then
    local doc, message = core.decode(first, self.layout)
    if not doc then
      return fail(self, failure.new("invalid", message), began)
    end
    self.docs, self.place = { doc }, 0
  end
  observe.page(call, "cursor", began)
  if self.coming and not first then
    host.sleep(call.client.host, EMPTY_PAUSE)
  end
end

function Cursor:__call()
  local deadline
  while not self.docs[self.place + 1] do
    local docs, message = self.batch:decode_some(self.layout)
    if docs and docs[1] then
      self.docs, self.place = docs, 0
    elseif docs and self.coming then
      deadline = deadline or host.begin() + self.call.timeout
      self.call.deadline = deadline
      take_batch(self, self.coming)
    elseif docs then
      return self.failure and error(report.iterator_error(self.failure), 2)
    end
    if message then
      fail(self, failure.new("invalid", message))
    end
  end
  self.place = self.place + 1
  return self.docs[self.place]
end

---Nothing is sent until the first document is asked for.
---@param call mongo_occ.Call Whose timeout holds for each wait.
---@param db string
---@param cmd table
---@return mongo_occ.Cursor
function cursor.open(call, db, cmd)
  local size = type(cmd.cursor) == "table" and cmd.cursor.batchSize or cmd.batchSize
  size = type(size) == "number" and size > 0 and size or 0
  local self = setmetatable({
    call = call,
    db = db,
    layout = call.opts.int_keys and core.layout(call.opts.int_keys),
    handle = core.cursor(call.client.pool, size),
    sizes_batches = size == 0,
    docs = {},
    place = 0,
    batch = core.ENDED,
  }, Cursor)
  local problem = command.check_pipeline(cmd.pipeline)
  if cmd.bulkWrite or cmd.insert or cmd.update then -- findAndModify has an `update` too.
    problem = failure.new("invalid", "this command would write without advancing the version")
  end
  local job, unfit = command.job(db, cmd, cmd.aggregate ~= nil and "ask" or nil)
  if problem or not job then
    fail(self, problem or unfit)
    error(self.failure.message, 3)
  end
  self.coming, call.client.cursors[self.handle] = self.handle:batch(job), true
  return self
end

return cursor
