-- Runs services in the built Skynet that SKYNET_DIR names.
local process = require "spec.support.process"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"

local skynet = { directory = os.getenv("SKYNET_DIR") }

skynet.build = scope.shared(function()
  return process.run({ shell.path("scripts/build"), "--skynet" }, { timeout = 300 }):match("[^\n]*")
end)

local CONFIGURATION = [[
thread = 4
harbor = 0
start = "main"
cpath = "${skynet}/cservice/?.so"
lualoader = "${skynet}/lualib/loader.lua"
luaservice = "${services}/?.lua;${skynet}/service/?.lua"
lua_path = "${skynet}/lualib/?.lua;${root}/lua/?.lua;${root}/lua/?/init.lua;${root}/?.lua"
lua_cpath = "${skynet}/luaclib/?.so;${build}/?.so"
]]

-- The service "main" is the body of a function, and the process ends when that returns.
local MAIN = [[
local skynet = require "skynet.manager"
skynet.start(function()
  local ok, result = xpcall(function() %s end, debug.traceback)
  print(ok and "result: " .. tostring(result) or result)
  skynet.abort()
end)
]]

-- `services` has the source of each. Returns what "main" returned, as text, the log and stderr.
function skynet.run(services, env, timeout)
  local directory = scratch.directory("skynet")
  for name, source in pairs(services) do
    scratch.write(
      ("%s/%s.lua"):format(directory, name),
      name == "main" and MAIN:format(source) or source
    )
  end
  local paths = {
    skynet = skynet.directory,
    services = directory,
    root = shell.path("."),
    build = skynet.build(),
  }
  local configuration =
    scratch.write(directory .. "/config", (CONFIGURATION:gsub("%${(%w+)}", paths)))
  local child = process.spawn({ skynet.directory .. "/skynet", configuration }, { env = env })
  local log = child:finish(timeout)
  return assert(log:match("result: ([^\n]*)"), log), log, child:stderr()
end

return skynet
