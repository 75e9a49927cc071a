-- What scripts/skynet runs: a day in the life of two game servers. It checks every reply.
local occ = require "mongo_occ"
local world = require "demo.world"

-- Short times, so that nobody has to wait.
local settings =
  { GAME_DB = "mongo_occ_game_" .. occ.object_id(), GAME_TTL = 5, GAME_SAVE_EVERY = 0.5 }

local function show(who, line, reply, expected)
  print(("  %-9s %-22s %s"):format(who, line or "", tostring(reply)))
  if not tostring(reply):find(expected) then
    error(("expected a reply that matches %q"):format(expected), 0)
  end
end

local function log_in(server, name, expected)
  local who, ask = name .. "@" .. server.name, world.connect(server.port)
  local player = {}
  function player.say(line, pattern)
    show(who, line, ask(line), pattern)
  end
  -- For what arrives with the next background save.
  function player.await(line, pattern)
    world.poll(function()
      return (ask(line) or ""):find(pattern)
    end, 20)
    player.say(line, pattern)
  end
  player.say("login " .. name, expected)
  return player
end

local function tool(line, expected)
  show("tool", line, world.tool(settings, line), expected)
end

local function console(server, line, expected)
  show("console " .. server.name, line, world.console(server, line), expected)
end

local function tour(a, b)
  print("\nAda plays on server A. Her gold changes in memory.")
  local ada = log_in(a, "ada", "gold 100,")
  ada.say("hunt", "gold 110,")
  ada.say("buy", "gold 80,")

  print("\nAnother process pays her order, twice, and sends a gift. Her play is kept.")
  tool("pay ada 500 order-1", "^ok, ada is online")
  tool("pay ada 500 order-1", "^ok")
  tool("gift ada 20", "^ok")
  ada.await("me", "gold 580,.*mail 1")
  ada.say("claim", "gold 600,.*mail 0")

  print("\nShe shares the guild bank with Bob, who is on server B.")
  local bob = log_in(b, "bob", "gold 100,")
  ada.say("deposit 200", "gold 400,")
  bob.say("withdraw 150", "gold 250,")
  bob.say("withdraw 150", "^error .*not enough gold")
  bob.await("top", "^ok ada 400 .* bob 250 ")

  print("\nA new day begins while both are online.")
  console(a, "reset " .. os.date("!%Y-%m-%d", os.time() + 86400), "^ok reset 2")
  ada.await("me", "hunts 0,")

  print("\nThe second login: A saves her last hunt and lets go, and B takes over.")
  ada.say("hunt", "gold 410,")
  local ada_on_b = log_in(b, "ada", "gold 410,")
  ada.say(nil, "^bye, you logged in elsewhere")

  print("\nThe crash: B is killed. Her lease expires in 5 s, and only unsaved play is lost.")
  ada_on_b.say("deposit 10", "gold 400,")
  ada_on_b.say("hunt", "gold 410,")
  world.kill(b)
  ada = log_in(a, "ada", "gold 4[01]0,")
  ada.say("bank", "^ok bank 60$")

  print("\nSupport bans Bob while he plays.")
  bob = log_in(a, "bob", "gold 250,")
  tool("ban bob", "^ok")
  bob.say(nil, "^bye, you are banned")

  print("\nThe shutdown saves everybody, and leaves no lease to wait for.")
  ada.say("buy", "potions 2,")
  console(a, "shutdown", "^ok$")
  ada.say(nil, "^bye, the server is shutting down")
  assert(world.wait(a), "server A ended with an error")
  tool("gift ada 1", "^ok, ada is offline")
  local c = world.start(settings)
  c.name = "C"
  log_in(c, "ada", "potions 2, mail 1")
  console(c, "shutdown", "^ok$")
end

local function play(a, b)
  print(("\nServer A: nc 127.0.0.1 %d   (its console: %d)"):format(a.port, a.console_port))
  print(("Server B: nc 127.0.0.1 %d   (its console: %d)"):format(b.port, b.console_port))
  print('Here, type a command of the tool, such as "pay ada 500 order-1". Ctrl-D ends.')
  for line in io.lines() do
    print(world.tool(settings, line))
  end
end

local function run()
  print("Starting two servers")
  local a, b = world.start(settings), world.start(settings)
  a.name, b.name = "A", "B"
  return (arg[1] == "--play" and play or tour)(a, b)
end

local function main()
  local client = assert(occ.connect((assert(os.getenv("MONGODB_URI"), "set MONGODB_URI"))))
  assert(client:command { ping = 1 })

  -- Ctrl-C arrives as an error too, so the database is dropped whatever happens.
  local ok, problem = pcall(run)
  world.kill_all()
  assert(client:command({ dropDatabase = 1 }, { db = settings.GAME_DB }))
  assert(ok, problem)
end

io.stdout:setvbuf("line")

local ok, problem = pcall(main)
if not ok then
  io.stderr:write("skynet: ", tostring(problem), "\n")
  os.exit(1)
end
