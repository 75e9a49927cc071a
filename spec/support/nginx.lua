-- A real nginx on a free port of 127.0.0.1, with the library on its paths. It ends with its scope.
--
--   local server = nginx.start {
--     workers = 2,                                       -- 1 by default
--     env = { MONGODB_URI = uri },                       -- for os.getenv, in workers too
--     files = { ["app.lua"] = source },                  -- in server.prefix, which is on the path
--     copy = { "spec/hosts" },                           -- from the checkout, to the same place
--     init = "app = require 'app'",                      -- init_by_lua; also `init_worker`
--     locations = { ["/n"] = "ngx.say(app.count())" },   -- content_by_lua
--     http = "lua_max_running_timers 1;",                -- more directives; also `server`, `main`
--   }
--   local response = server:get("/n")                    -- see spec.support.http
--   server:request("PUT", "/n", { body = "1", headers = { ["If-Match"] = tag } })
--   local pending = server:send("GET", "/slow"); pending:response(); pending:abort()
--   server:reload(); server:workers(); server:log(); server:errors(); server:stop()
--
-- Fields: port, url, prefix, pid. Under root the workers run as nobody, so they get copies of the
-- library: the checkout may be private.
local clock = require "spec.support.clock"
local http = require "spec.support.http"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"
local socket = require "socket"

local nginx = {}

local Server = {}
Server.__index = Server

local CONFIGURATION = [[
load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
pid nginx.pid;
error_log error.log notice;
worker_processes ${workers};
worker_rlimit_nofile 4096;
${main}
events { worker_connections 2048; }
http {
  access_log off;
  keepalive_requests 100000000;
  client_body_temp_path temp/body;
  proxy_temp_path temp/proxy;
  fastcgi_temp_path temp/fastcgi;
  uwsgi_temp_path temp/uwsgi;
  scgi_temp_path temp/scgi;
  lua_package_path "$prefix/?.lua;$prefix/lua/?.lua;$prefix/lua/?/init.lua;;";
  lua_package_cpath "$prefix/lib/?.so;;";
  ${http}
  server {
    listen 127.0.0.1:${port} backlog=2048;
    ${server}
  }
}
]]

local function block(directive, source)
  return source and ("%s_by_lua_block {\n%s\n}\n"):format(directive, source) or ""
end

local function configuration(options, port)
  local values = {
    port = port,
    workers = options.workers or 1,
    main = (options.main or "") .. "\nenv ASAN_OPTIONS; env UBSAN_OPTIONS; env TSAN_OPTIONS;\n",
    http = block("init", options.init)
      .. block("init_worker", options.init_worker)
      .. (options.http or ""),
    server = options.server or "",
  }
  for name in pairs(options.env or {}) do
    values.main = ("%senv %s;\n"):format(values.main, name)
  end
  for path, source in pairs(options.locations or {}) do
    values.server = ("%s\nlocation %s { %s }"):format(values.server, path, block("content", source))
  end
  return (CONFIGURATION:gsub("%${(%w+)}", values))
end

-- The directory of a build that nginx's LuaJIT can load.
local function build()
  local runtime = os.getenv("OCC_RUNTIME")
  if runtime == "jit" or runtime == "5.1" then
    return os.getenv("OCC_BUILD")
  end
  return process
    .run({ shell.path("scripts/build"), "--lua", "jit" }, { timeout = 300 })
    :match("%C+")
end

local INSTALL = [[
set -e
prefix=$1 build=$2
shift 2
mkdir -p "$prefix/temp" "$prefix/lib/mongo_occ"
cp "$build/mongo_occ/core.so" "$prefix/lib/mongo_occ/"
cp -r --parents lua "$@" "$prefix"
chmod -R a+rX "$prefix"
]]

local function install(prefix, options)
  for name, content in pairs(options.files or {}) do
    scratch.write(prefix .. "/" .. name, content)
  end
  local command = { "sh", "-c", INSTALL, "install", prefix, build() }
  for _, path in ipairs(options.copy or {}) do
    command[#command + 1] = path
  end
  process.run(command, { cwd = shell.path(".") })
end

local function environment(options)
  local env = { LUA_PATH = false, LUA_CPATH = false, LD_PRELOAD = os.getenv("OCC_PRELOAD") }
  env.PATH = os.getenv("PATH") .. ":/usr/sbin"
  for name, value in pairs(options.env or {}) do
    env[name] = value
  end
  return env
end

-- `options.configuration(port)`, if given, returns the whole of nginx.conf.
function nginx.start(options)
  local prefix, port = scratch.directory("nginx"), scratch.port()
  local self = { prefix = prefix, port = port, url = "http://127.0.0.1:" .. port }
  setmetatable(self, Server)
  local text = options.configuration and options.configuration(port) or configuration(options, port)
  scratch.write(prefix .. "/nginx.conf", text)
  install(prefix, options)
  self.child = process.spawn(
    { "nginx", "-p", prefix, "-c", "nginx.conf", "-e", "error.log" },
    { env = environment(options) }
  )
  self.pid = self.child.pid
  clock.wait_until("nginx to start", function()
    if self.child:status() then
      self.child:fail("did not start\n" .. self:log())
    end
    local probe = #self:workers() >= (options.workers or 1) and socket.connect("127.0.0.1", port)
    return probe and probe:close()
  end)
  return self
end

-- The process ids of the workers, old ones included.
function Server:workers()
  local pids = {}
  local children = scratch.read(("/proc/%d/task/%d/children"):format(self.pid, self.pid))
  for pid in (children or ""):gmatch("%d+") do
    pids[#pids + 1] = tonumber(pid)
  end
  return pids
end

function Server:log()
  return scratch.read(self.prefix .. "/error.log") or ""
end

-- How the library's notices about the database begin. Specs cause those faults on purpose.
local ABOUT_DATABASE =
  { "the primary", "lost the primary", "the replica set", "threads are", "ended a transaction" }

local function is_about_database(line)
  for _, words in ipairs(ABOUT_DATABASE) do
    if line:find("log(): mongo_occ: " .. words, 1, true) then
      return true
    end
  end
  return false
end

-- The other lines of the log at the level of a warning or above.
function Server:errors()
  local lines = {}
  for line in self:log():gmatch("[^\n]+") do
    local level = line:match("^%S+ %S+ %[(%a+)%]")
    local is_notice = level == "notice" or is_about_database(line)
    if level and not is_notice and not line:find("setrlimit", 1, true) then
      lines[#lines + 1] = line
    end
  end
  return lines
end

-- Returns when the old workers have exited, and raises if they take longer than `timeout` (60).
function Server:reload(timeout)
  local old = {}
  for _, pid in ipairs(self:workers()) do
    old[pid] = true
  end
  self.child:signal("HUP")
  clock.wait_until("the old workers to exit", function()
    local workers = self:workers()
    for _, pid in ipairs(workers) do
      if old[pid] then
        return false
      end
    end
    return #workers > 0
  end, timeout)
end

-- A graceful stop.
function Server:stop(timeout)
  self.child:signal("QUIT")
  self.child:finish(timeout)
end

function Server:send(method, path, options)
  return http.send(self.port, method, path, options)
end

function Server:request(method, path, options)
  return self:send(method, path, options):response()
end

function Server:get(path, options)
  return self:request("GET", path, options)
end

return nginx
