-- Runs the manual's code on a new database, and returns what it printed.
local db = require "spec.support.db"
local nginx = require "spec.support.nginx"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"
local skynet = require "spec.hosts.support.skynet"

local run = { program = {}, session = {} }

-- What a page may use without defining it.
local PRELUDE = [[
local occ, uri = require "mongo_occ", os.getenv("MONGODB_URI")
local client = assert(occ.connect(uri))
]]

local NGINX_PRELUDE = [[
local function print(...)
  for i = 1, select("#", ...) do
    ngx.print(tostring((select(i, ...))), " ")
  end
  ngx.say()
end
]]

-- `db` is the database in Skynet's own driver.
local SKYNET_PRELUDE = [[
local bson, port, name = require "bson", uri:match(":(%d+)/(%w+)")
local db = require("skynet.db.mongo").client { host = "127.0.0.1", port = tonumber(port) }[name]
assert(db.players:safe_insert { _id = "ada", gold = 100 })
]]

-- Where the rig puts the library, in place of the default paths of an installed rock.
local PATHS =
  [[;$prefix/lua/?.lua;$prefix/lua/?/init.lua;;"; lua_package_cpath "$prefix/lib/?.so;;]]

local function database(server)
  return { MONGODB_URI = server():uri(db.unique_name()) }
end

local function without_log(output)
  return (output:gsub("%[:%x+%][^\n]*\n", ""):gsub("result: nil\n$", ""))
end

function run.program.lua(code)
  local env = database(servers.shared_replica_set)
  return process.lua_source(PRELUDE .. code, {}, { env = env }):finish()
end

function run.program.nginx(code)
  local server = nginx.start {
    env = database(servers.shared_replica_set),
    http = "lua_shared_dict cache 1m;",
    locations = { ["/"] = PRELUDE .. NGINX_PRELUDE .. code },
  }
  local response = server:get("/")
  assert(response.status == 200 and #server:errors() == 0, server:log())
  return response.body
end

function run.program.skynet(code)
  local services = { main = PRELUDE .. SKYNET_PRELUDE .. code }
  return without_log(select(2, skynet.run(services, database(servers.shared_replica_set))))
end

function run.program.busted(code)
  local chunk = assert((loadstring or load)("local assert, it = ...\n" .. code))
  chunk(require "luassert", function(_, body)
    body()
  end)
  return ""
end

-- Each of `run.session` sets up a guide's files, and returns a function that runs one command.
-- The server is a standalone, unless the guide needs transactions.

local function database_for(files)
  local needs_set = (files["game.lua"] or ""):find(":transact")
  return database(needs_set and servers.shared_replica_set or servers.shared_standalone)
end

local function directory_with(files)
  local directory = scratch.directory("guide")
  for name, content in pairs(files) do
    scratch.write(directory .. "/" .. name, content)
  end
  return directory
end

function run.session.lua(files)
  local options = { cwd = directory_with(files), env = database_for(files) }
  return function(command)
    return process.run({ "sh", "-c", (command:gsub("^lua5%.4", '"$OCC_LUA"')) }, options)
  end
end

function run.session.skynet(files)
  local options = { cwd = directory_with(files), env = database_for(files) }
  local install = 'cmake --install "$0" --prefix usr && mkdir lib && cp -r usr/*/lua/*/* lib'
  process.run({ "sh", "-c", install, skynet.build() }, options)
  return function(command)
    return without_log(process.run({ "sh", "-c", command }, options))
  end
end

-- The rig's own client stands in for curl, which the specs do not need otherwise.
function run.session.nginx(files)
  local modules = {}
  for name, content in pairs(files) do
    modules[name] = name:find("%.lua$") and content
  end
  local server = nginx.start {
    env = database(servers.shared_standalone),
    files = modules,
    configuration = function(port)
      return (files["nginx.conf"]:gsub("8080", port):gsub(";;", PATHS))
    end,
  }
  return function(command)
    local request = { body = command:match("%-d '(.-)'"), headers = {} }
    for name, value in command:gmatch("%-H '(.-): (.-)'") do
      request.headers[name] = value
    end
    local method, path = command:match("%-X (%u+)") or "GET", command:match(":8080(/[^%s']*)")
    local response = server:request(method, path, request)
    local shown = command:match("%-w '%%header{(.-)}")
    return response.body .. (shown and response.headers[shown] .. "\n" or "")
  end
end

return run
