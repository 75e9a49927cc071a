-- What scripts/skynet runs: a day in the life of two game servers. It checks every reply.
local occ = require "mongo_occ"
local world = require "demo.world"

-- Short times, so that nobody has to wait.
local settings =
  { GAME_DB = "mongo_occ_game_" .. occ.object_id(), GAME_TTL = 3, GAME_SAVE_EVERY = 0.5 }

local function show(who, line, reply, expected)
  print(("  %-9s %-34s %s"):format(who, line or "", tostring(reply)))
  if not tostring(reply):find(expected) then
    error(("expected a reply that matches %q"):format(expected), 0)
  end
end

local function log_in(server, name, expected)
  local who, ask = name .. "@" .. server.name, world.connect(server.port)
  local player = {}
  function player.say(line, pattern)
    local reply = ask(line)
    show(who, line, reply, pattern)
    return reply
  end
  -- For what arrives from another process.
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

  print("\nAnother process pays her order, twice. Her play is kept.")
  tool("pay ada 500 order-1", "^ok, ada is online")
  tool("pay ada 500 order-1", "^ok")
  ada.await("me", "gold 580,")

  print("\nShe trades with Cy, who is on the same server.")
  local cy = log_in(a, "cy", "potions 0, swords 1")
  ada.say("offer cy 1 potions for 1 swords", "potions 0, swords 1")
  local id = cy.say("offers", "ada to cy"):match("^ok (%x+)")
  cy.say("accept " .. id, "potions 1, swords 0")
  ada.say("cancel " .. id, "^error offers")
  ada.await("me", "potions 0, swords 2")

  print("\nShe sells a sword to Bob, who is on server B, and they share the guild bank.")
  local bob = log_in(b, "bob", "gold 100,")
  ada.say("offer bob 1 swords for 20 gold", "swords 1")
  bob.say("accept " .. bob.say("offers", "ada to bob"):match("^ok (%x+)"), "gold 80,.*swords 2")
  ada.await("me", "gold 600,")
  ada.say("deposit 200", "gold 400,")
  bob.say("withdraw 170", "gold 250,")
  bob.say("withdraw 170", "^error .*not enough gold")
  bob.await("top", "^ok ada 400 .* bob 250 ")

  print("\nThe second login: A saves her last hunt and lets go, and B takes over.")
  ada.say("hunt", "gold 410,")
  local ada_on_b = log_in(b, "ada", "gold 410,")
  ada.say(nil, "^bye, you logged in elsewhere")

  print("\nThe crash: B is killed in the middle of a sale. Only unsaved play is lost.")
  ada_on_b.say("offer cy 1 swords for 50 gold", "swords 0")
  ada_on_b.say("hunt", "gold 420,")
  world.kill(b)
  cy.say("accept " .. cy.say("offers", "ada to cy"):match("^ok (%x+)"), "gold 50,.*swords 1")
  ada = log_in(a, "ada", "gold 4[67]0,.*swords 0")

  print("\nSupport bans Cy while he plays.")
  tool("ban cy", "^ok")
  cy.say(nil, "^bye, you are banned")

  print("\nThe shutdown saves everybody, and leaves no lease to wait for.")
  ada.say("buy", "potions 1,")
  console(a, "shutdown", "^ok$")
  ada.say(nil, "^bye, the server is shutting down")
  assert(world.wait(a), "server A ended with an error")
  tool("pay ada 1 order-2", "^ok, ada is offline")
  local c = world.start(settings)
  c.name = "C"
  log_in(c, "ada", "gold 4[34]1, potions 1,")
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
