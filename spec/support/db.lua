-- A collection for one spec, and ways to look behind the library's back.
--
--   local t = db.open()                      -- on the shared replica set of one node
--   t:put { _id = 1, version = 3 }           -- stored as it is
--   assert(t.coll:update_if(1, 3, update))
--   assert.equal(4, t:stored(1).version)
--   local failure = db.fails("conflict", t.coll:update_if(1, 3, update))
--
-- Options of `open`:
--   server       one of spec.support.servers
--   proxy        true puts t.proxy, a spec.support.proxy, between t.client and the server
--   uri          URI options
--   client       options of occ.connect
--   collection   options of client:collection
--   random_start true lets counters start as they do by default. Otherwise t.coll and t:rival()
--                count from 1, so that a spec can name its versions.
--
-- Fields: client, coll, uri, server, proxy, database, name (the collection's) and app_name;
-- other_client is a second client, which no proxy, fail point or event loop touches.
local occ = require "mongo_occ"
local proxy = require "spec.support.proxy"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"

local db = {}

local Fixture = {}
Fixture.__index = Fixture

local DATABASE = "test"
local names = 0

-- A name that no other collection or client of this run has.
function db.unique_name()
  names = names + 1
  return "spec" .. names
end

-- A client that is closed with the current scope.
function db.connect(uri, options)
  local client = assert(occ.connect(uri, options))
  scope.defer(function()
    client:close { timeout = 0.1 } -- It releases leases, and the spec may have cut it off.
  end)
  return client
end

local function copy(options)
  local copied = {}
  for name, value in pairs(options or {}) do
    copied[name] = value
  end
  return copied
end

-- A collection's options, with a counter that starts at 1 unless they say otherwise.
function db.from_one(options)
  options = copy(options)
  options.version = copy(options.version)
  if (options.version.type or "counter") == "counter" then
    options.version.start = options.version.start or 1
  end
  return options
end

function db.open(options)
  options = options or {}
  local name = db.unique_name()
  local self = setmetatable({ database = DATABASE, name = name, app_name = name }, Fixture)
  self.server = options.server or servers.shared_replica_set()
  self.proxy = options.proxy and proxy.start(self.server) or nil

  local uri_options = { appName = self.app_name }
  for key, value in pairs(options.uri or {}) do
    uri_options[key] = value
  end
  self.uri = (self.proxy or self.server):uri(DATABASE, uri_options)
  self.client = db.connect(self.uri, options.client)
  self.other_client = db.connect(self.server:uri(DATABASE), { host = "blocking" })
  self.with_start = options.random_start and copy or db.from_one
  self.coll = self.client:collection(name, self.with_start(options.collection))
  return self
end

-- Checks that a call's results are a failure of that kind, and returns the failure.
function db.fails(kind, result, message, failure)
  local problem
  if result ~= nil then
    problem = "the call returned " .. tostring(result)
  elseif type(failure) ~= "table" or type(message) ~= "string" or failure.message ~= message then
    problem = ("the results were nil, %s, %s"):format(tostring(message), tostring(failure))
  elseif failure.kind ~= kind then
    problem = ("got %s: %s"):format(tostring(failure.kind), message)
  end
  if problem then
    error(("expected a failure of kind %s, but %s"):format(kind, problem), 2)
  end
  return failure
end

-- The same collection through the second client: the rival writer.
function Fixture:rival(options)
  return self.other_client:collection(self.name, self.with_start(options))
end

-- A command on the spec's database, from keys and values, through the second client. It raises on
-- any error, write errors included.
function Fixture:command(...)
  local reply = assert(self.other_client:command(occ.ordered(...), { timeout = 60 }))
  if reply.writeErrors then
    error(reply.writeErrors[1].errmsg, 2)
  end
  return reply
end

-- Such as 8, for MongoDB 8.0 and 8.3.
function Fixture:major_version()
  return self:command("buildInfo", 1).versionArray[1]
end

local MAJORITY = { w = "majority" }

-- Stores documents exactly as given, with no version added.
function Fixture:put(...)
  self:command("insert", self.name, "documents", { ... }, "writeConcern", MAJORITY)
end

-- Applies an update as another program would, leaving the version alone.
function Fixture:update(id, update)
  local statement = { q = { _id = id }, u = update }
  self:command("update", self.name, "updates", { statement }, "writeConcern", MAJORITY)
end

function Fixture:remove(id)
  local statement = { q = { _id = id }, limit = 1 }
  self:command("delete", self.name, "deletes", { statement }, "writeConcern", MAJORITY)
end

-- The stored documents that match, in `_id` order, with every field; 16 MiB of them at most.
function Fixture:all(filter)
  local cursor = self:command(
    "find",
    self.name,
    "filter",
    filter or {},
    "sort",
    { _id = 1 },
    "batchSize",
    1000000
  ).cursor
  assert(cursor.id == 0, "more documents than one reply holds")
  return cursor.firstBatch
end

-- The stored document, or nil.
function Fixture:stored(id)
  return self:all({ _id = { ["$eq"] = id } })[1]
end

-- Sets the server's failCommand for t.client alone, until the scope closes or the returned
-- function is called. A server has one such fail point, so a second call replaces the first.
--
--   t:fail_command({ failCommands = { "update" }, errorCode = 91 })        -- once
--   t:fail_command({ failCommands = { "find" }, closeConnection = true }, "alwaysOn")
function Fixture:fail_command(data, mode)
  local scoped = { appName = self.app_name }
  for key, value in pairs(data) do
    scoped[key] = value
  end
  scoped.failCommands = { (table.unpack or unpack)(data.failCommands) }
  for _, name in ipairs(data.failCommands) do
    -- Several updates travel as this, where the server has it.
    scoped.failCommands[#scoped.failCommands + 1] = name == "update" and "bulkWrite" or nil
  end
  local function configure(new_mode)
    assert(self.server:admin("configureFailPoint", "failCommand", "mode", new_mode, "data", scoped))
  end
  local function switch_off()
    configure("off")
  end
  configure(mode or { times = 1 })
  scope.defer(switch_off)
  return switch_off
end

return db
