-- A game server on luv. Start several on one database, and log in to one after the other.
--
--   lua server.lua mongodb://127.0.0.1/game 7001 [SECONDS BETWEEN SAVES]
--
-- A client sends lines: login NAME, earn N, purchase ORDER, swords, logout. With a replica set, it
-- can trade with offer NAME PRICE and accept NAME PRICE, and with sell PRICE and buy NAME PRICE.
-- Each is answered with "ok GOLD" or "error MESSAGE". Authentication is left to you.
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path

local game = require "game"
local uv = require "luv"

local USAGE = "usage: lua server.lua URI PORT [SECONDS BETWEEN SAVES]"
local port = assert(tonumber(arg[2] or ""), USAGE)
game.open(arg[1], (assert(tonumber(arg[3] or 10), USAGE)))

local LONGEST_BACKLOG = 8192
local WORD, NUMBER = "(%S+)", "(%d%d?%d?%d?%d?%d?)"
local DEAL = WORD .. " +" .. NUMBER
local ARGUMENTS = { login = WORD, earn = NUMBER, purchase = WORD, swords = "" }
ARGUMENTS.offer, ARGUMENTS.accept, ARGUMENTS.sell, ARGUMENTS.buy = DEAL, DEAL, NUMBER, DEAL

local stopping = false

local function obey(session, name, text)
  local first, price = text:match("^" .. (ARGUMENTS[name] or "") .. "$")
  if not (ARGUMENTS[name] and first) then
    return nil, "bad command"
  elseif (name == "login") == (session.lease ~= nil) then
    return nil, session.lease and "already logged in" or "log in first"
  elseif stopping or session.lease and not session.lease:is_held() then
    return nil, "not now"
  end
  first = ARGUMENTS[name] == NUMBER and tonumber(first) or first
  return game[name](session, first, price and tonumber(price))
end

-- Runs in a coroutine, so a player's commands go in order while other players' go on.
local function serve(socket)
  local session, backlog, ended, reader = {}, "", false, nil

  local function receive(chunk)
    backlog = backlog .. (chunk or "")
    if not ended and (not chunk or #backlog > LONGEST_BACKLOG) then
      ended = true
      socket:read_stop()
    end
    if reader then
      assert(coroutine.resume(reader))
    end
  end

  local function read_line()
    while not ended and not backlog:find("\n") do
      reader = coroutine.running()
      coroutine.yield()
      reader = nil
    end
    local line, rest = backlog:match("^(.-)\n(.*)$")
    backlog = rest or ""
    return line
  end

  local function reply(gold, message)
    socket:write(gold and ("ok %.0f\n"):format(gold) or ("error %s\n"):format(message))
  end

  -- The lease has ended, and makes its last save by itself.
  function session.kick(why)
    reply(nil, why)
    session.kicked, backlog = true, ""
    receive(nil)
  end

  socket:read_start(function(_, chunk)
    receive(chunk)
  end)
  while true do
    local name, text = (read_line() or "logout"):match("^%s*(%S*)%s*(.-)%s*$")
    if name:lower() == "logout" then
      break
    end
    reply(obey(session, name:lower(), text))
  end
  if session.lease and not session.kicked then
    reply(game.logout(session))
  end
  ended = true
  socket:close()
end

local listener = uv.new_tcp()
assert(listener:bind("127.0.0.1", port))
assert(listener:listen(128, function()
  local socket = uv.new_tcp()
  listener:accept(socket)
  coroutine.wrap(serve)(socket)
end))

local function stop()
  stopping = true
  coroutine.wrap(function()
    local saved, message = game.close()
    print(saved and "everybody is saved" or message)
    os.exit(saved and 0 or 1)
  end)()
end

uv.new_signal():start("sigterm", stop)
uv.new_signal():start("sigint", stop)
-- A write to a player who has hung up must not end the process.
uv.new_signal():start("sigpipe", function() end)

print("listening on " .. port)
io.stdout:flush()
uv.run()
