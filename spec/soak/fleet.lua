-- The writers of one scenario: starts them, kills them, and collects their journals.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local journal = require "spec.soak.journal"
local nginx = require "spec.support.nginx"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local Fleet = {}
Fleet.__index = Fleet

local BLOCKING_ROLES = { "lists", "lists", "lists", "saves", "bank", "bank", "bank" }
local NGINX_WORKERS = 2
local STOP_TIMEOUT = 60

function Fleet:settings(name, role, more)
  local options = self.options
  self.started = self.started + 1
  local settings = {
    name = name .. self.started,
    role = role,
    seed = options.seed * 10000 + self.started * NGINX_WORKERS,
    uri = options.uri,
    directory = self.directory,
    stop_file = self.stop_file,
    bank = options.bank,
    crowd = options.crowd,
    shard_key = options.shard_key,
    sabotage = options.sabotage,
    churn = options.churn,
    standalone = options.standalone,
  }
  for setting, value in pairs(more or {}) do
    settings[setting] = value
  end
  return settings
end

function Fleet:follow(writer, name)
  local path = self.directory .. "/" .. name
  table.insert(self.readers, journal.follow(path, writer))
  table.insert(writer.journals, path)
end

function Fleet:start_script(script, settings)
  local writer = { role = settings.role, journals = {} }
  writer.child = process.lua { process.path("spec/soak/" .. script), occ.to_json(settings) }
  self:follow(writer, settings.name)
  return writer
end

function Fleet:start_blocking(role)
  return self:start_script("writers/blocking.lua", self:settings("b", role))
end

-- A process that ends by itself, with `more` settings than the others.
function Fleet:start_guest(role, more)
  local writer = self:start_script("writers/guest.lua", self:settings(role, role, more))
  writer.is_guest = true
  table.insert(self.guests, writer)
  return writer
end

-- A writer in this process, for a fault to use.
function Fleet:own_writer(more)
  local settings = self:settings("own", nil, more)
  self:follow({ journals = {}, is_guest = true }, settings.name)
  return Writer.new(settings, settings.name, clock.now)
end

function Fleet:start_nginx()
  local settings = self:settings("n")
  local writer = { journals = {} }
  writer.nginx = nginx.start {
    workers = NGINX_WORKERS,
    env = { SOAK_SETTINGS = occ.to_json(settings) },
    copy = { "spec/soak" },
    init_worker = "require('spec.soak.writers.nginx')()",
  }
  writer.child = writer.nginx.child
  for worker = 0, NGINX_WORKERS - 1 do
    self:follow(writer, settings.name .. "-" .. worker)
  end
  return writer
end

-- Raises if a writer has crashed, raised an error or made nginx complain.
local function check_health(writer)
  local errors = writer.nginx and writer.nginx:errors() or {}
  if errors[1] then
    error("nginx logged: " .. table.concat(errors, "\n"), 0)
  elseif (writer.child:status() or 0) ~= 0 then
    writer.child:fail("ended with status " .. writer.child:status())
  end
end

local function wait_for_files(writer, suffix, text, what)
  for _, path in ipairs(writer.journals) do
    clock.wait_until(what, function()
      check_health(writer)
      return (scratch.read(path .. suffix) or ""):find(text)
    end, STOP_TIMEOUT)
  end
end

-- Options: uri, seed, bank, standalone, shard_key, sabotage, crowd, churn, and nginx.
-- Another kind of fleet gives its `class` and its `roles`. Returns once every writer has begun.
function Fleet.start(options, class, roles)
  local directory = scratch.directory("journals")
  process.run { "chmod", "777", directory } -- nginx's workers may run as another user
  local self = setmetatable({
    options = options,
    directory = directory,
    stop_file = directory .. "/stop",
    started = 0,
    writers = {},
    guests = {},
    readers = {},
    calls = {},
  }, class or Fleet)
  self.writers[1] = options.nginx and not roles and self:start_nginx() or nil
  for _, role in ipairs(roles or BLOCKING_ROLES) do
    if role ~= "bank" or options.bank then
      table.insert(self.writers, self:start_blocking(role))
    end
  end
  for _, writer in ipairs(self.writers) do
    wait_for_files(writer, "", "\n", "a writer to begin")
  end
  return self
end

function Fleet.kill(_, writer)
  check_health(writer)
  writer.killed = clock.now()
  writer.child:kill()
end

-- Sends a writer SIGKILL, and starts another in its place.
function Fleet:replace_one()
  local place = math.random(#self.writers)
  local writer = self.writers[place]
  self:kill(writer)
  self.writers[place] = writer.nginx and self:start_nginx() or self:start_blocking(writer.role)
end

-- Every call so far.
function Fleet:collect()
  for _, reader in ipairs(self.readers) do
    reader:read(self.calls)
  end
  return self.calls
end

-- How many changes in nginx went out in another caller's write.
function Fleet:combined()
  local sum = 0
  for _, reader in ipairs(self.readers) do
    local status = scratch.read(reader.path .. ".status") or ""
    sum = sum + tonumber(status:match(".*combined (%d+)\n") or 0)
  end
  return sum
end

-- Lets each writer finish its operation.
function Fleet:stop()
  scratch.write(self.stop_file, "")
  for _, writer in ipairs(self.writers) do
    if writer.nginx then
      wait_for_files(writer, ".status", "done", "nginx's callers to finish")
      writer.nginx:stop(STOP_TIMEOUT)
      check_health(writer)
    else
      writer.child:finish(STOP_TIMEOUT)
    end
  end
  for _, guest in ipairs(self.guests) do
    if not guest.killed then
      guest.child:finish(STOP_TIMEOUT)
    end
  end
end

return Fleet
