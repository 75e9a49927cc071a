-- Starts examples/openresty, under its own nginx.conf.
local nginx = require "spec.support.nginx"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"

local PATHS = [[$prefix/lua/?.lua;$prefix/lua/?/init.lua;;"; lua_package_cpath "$prefix/lib/?.so]]

local function read(name)
  return scratch.read(shell.path("examples/openresty/" .. name))
end

return function(uri)
  local files = {}
  for _, name in ipairs { "api.lua", "metrics.lua", "shop.lua", "web.lua" } do
    files[name] = read(name)
  end
  return nginx.start {
    env = { MONGODB_URI = uri },
    files = files,
    configuration = function(port)
      return (read("nginx.conf"):gsub("8080", port):gsub(";;", ";" .. PATHS .. ";;"))
    end,
  }
end
