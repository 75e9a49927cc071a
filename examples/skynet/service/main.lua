-- Starts the services, and obeys "shutdown" on the operator's console.
local skynet = require "skynet.manager"
local socket = require "skynet.socket"
local store = require "store"

local function obey(fd)
  socket.start(fd)
  if (socket.readline(fd) or ""):find("^shutdown%s*$") then
    -- Skynet dies at once on SIGTERM, so an orderly shutdown has to be asked for.
    socket.write(fd, skynet.call(".login", "lua", "shutdown") .. "\n")
    socket.close(fd)
    skynet.abort()
  else
    socket.write(fd, "error bad command\n")
  end
  socket.close(fd)
end

local function start()
  assert(store.offers:create_index { to = 1 })
  assert(store.offers:create_index { from = 1 })
  for _, name in ipairs { "leaderboard", "login" } do
    skynet.name("." .. name, skynet.newservice(name))
  end
  socket.start(socket.listen("127.0.0.1", tonumber(skynet.getenv("console_port"))), function(fd)
    skynet.fork(obey, fd)
  end)
  skynet.error("listening on 127.0.0.1:" .. skynet.getenv("port"))
end

skynet.start(function()
  local ok, problem = pcall(start)
  if not ok then
    io.stderr:write("cannot start: ", tostring(problem), "\n")
    os.exit(1)
  end
end)
