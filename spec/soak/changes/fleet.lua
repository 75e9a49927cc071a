-- Two writers, and two processes that listen for their changes.
local Fleet = require "spec.soak.fleet"

local Audience = setmetatable({}, { __index = Fleet })
Audience.__index = Audience

function Audience:start_blocking(role)
  return self:start_script("changes/" .. role .. ".lua", self:settings(role, role))
end

function Audience.start(options)
  return Fleet.start(options, Audience, { "listener", "listener", "writer", "writer" })
end

return Audience
