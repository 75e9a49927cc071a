-- Makes a service of a table of functions, for skynet.call(service, "lua", name, ...).
local skynet = require "skynet"

return function(commands, start)
  skynet.start(function()
    skynet.dispatch("lua", function(_, _, name, ...)
      skynet.retpack(commands[name](...))
    end)
    if start then
      start()
    end
  end)
end
