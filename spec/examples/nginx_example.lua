-- Starts examples/openresty, under its own nginx.conf. A user's token is "secret-of-" and the name.
local nginx = require "spec.support.nginx"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"

local PATHS = [[$prefix/lua/?.lua;$prefix/lua/?/init.lua;;"; lua_package_cpath "$prefix/lib/?.so]]

local TOKENS = [[{
  "secret-of-ada": { "tenant": "acme", "user": "ada" },
  "secret-of-bob": { "tenant": "acme", "user": "bob" },
  "secret-of-zoe": { "tenant": "zenith", "user": "zoe" }
}]]

local function read(name)
  return scratch.read(shell.path("examples/openresty/" .. name))
end

return function(uri)
  local files = {}
  for _, name in ipairs { "metrics.lua", "shop.lua" } do
    files[name] = read(name)
  end
  return nginx.start {
    env = { MONGODB_URI = uri, SHOP_TOKENS = TOKENS },
    files = files,
    configuration = function(port)
      return (read("nginx.conf"):gsub("8080", port):gsub(";;", ";" .. PATHS .. ";;"))
    end,
  }
end
