-- examples/skynet, as real processes. Skynet brings its own Lua, so one runtime's pass is enough.
if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return
elseif not os.getenv("SKYNET_DIR") then
  return pending("the Skynet example: set SKYNET_DIR to a built checkout")
end

local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local proxy = require "spec.support.proxy"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"
local skynet = require "spec.hosts.support.skynet"
local world = require "examples.skynet.demo.world"

describe("the Skynet example", function()
  it("passes its tour, and leaves no database behind", function()
    local server = servers.shared_replica_set()
    local output = process.run(
      { process.path("scripts/skynet") },
      { env = { MONGODB_URI = server:uri() }, timeout = 400 }
    )
    assert.matches("The second login.*The crash.*console C shutdown +ok\n$", output)
    for _, database in ipairs(assert(server:admin("listDatabases", 1)).databases) do
      assert.not_matches("^mongo_occ_game_", database.name)
    end
  end)

  local function open(server, uri)
    local database = db.unique_name()
    scope.defer(world.kill_all)
    return db.connect(server:uri(database)),
      {
        MONGODB_URI = uri,
        GAME_DB = database,
        GAME_SAVE_EVERY = 0.2,
        OCC_SKYNET_BUILD = skynet.build(),
        LUA_PATH = "./?.lua;" .. package.path,
      }
  end

  it("keeps all goods while players trade, move between servers and replies are lost", function()
    local PLAYERS, ROUNDS = 12, 2
    local server = servers.shared_replica_set()
    local faults = proxy.start(server, { record = false })
    local client, settings = open(server, faults:uri())
    local games = { world.start(settings), world.start(settings) }
    local players = client:collection("players", { receipts = 50 })
    local offers = client:collection("offers")
    faults:inject("cut_reply", { commands = { "update", "commitTransaction" }, fraction = 0.03 })

    local kept = {}
    for round = 1, ROUNDS do
      local asks, connections = {}, {}
      for i = 1, PLAYERS do
        -- A player's neighbour is on the same server or on the other, in turns.
        asks[i], connections[i] = world.connect(games[(math.floor(i / 2) + round) % 2 + 1].port)
        local lines = "login p%d\nhunt\ndeposit 7\noffer p%d 1 swords for %d gold\n"
        connections[i]:send(lines:format(i, i % PLAYERS + 1, i))
      end
      for i, ask in ipairs(asks) do
        assert.matches("^ok", ask())
        assert(players:update("p" .. i, { ["$inc"] = { gold = 1000 } }))
        for _ = 1, 3 do
          assert.matches("^ok", ask())
        end
      end
      for _, offer in ipairs(assert(offers:find())) do
        local line = ("accept %s\n"):format(tostring(offer._id))
        connections[tonumber(offer.to:sub(2))]:send(line .. line .. "hunt\n")
      end
      for _, ask in ipairs(asks) do
        assert.matches("^ok.*swords 1$", ask())
        assert.matches("^error", ask())
        assert.matches("^ok", ask())
      end
      kept[round] = connections
    end
    for _, game in ipairs(games) do
      assert.equal("ok", world.console(game, "shutdown"))
    end

    for i = 1, PLAYERS do
      local player, paid = assert(players:get("p" .. i)), (i - 2) % PLAYERS + 1
      assert.same({ 100 + ROUNDS * (1013 + i - paid), 1 }, { player.gold, player.swords })
      assert.is_nil(players:holder(player))
    end
    assert.equal(PLAYERS * #kept * 7, assert(client:collection("guilds"):get("bank")).gold)
    assert.equal(0, #assert(offers:find()))
  end)

  it("refuses bad offers, takes one back, and keeps a table that cannot be saved", function()
    local server = servers.shared_replica_set()
    local client, settings = open(server, server:uri())
    assert(client:command(occ.ordered("create", "players", "validator", { potions = 0 })))
    local game = world.start(settings)
    local ada, bob = world.connect(game.port), world.connect(game.port)
    assert.matches("^ok", ada("login ada"))
    assert.matches("^ok", bob("login bob"))
    assert.equal("error bad command", ada("offer bob -1 gold for 1 gold"))
    assert.equal("error no such goods", ada("offer bob 1 hunts for 1 gold"))
    assert.matches("^error .*not enough swords", ada("offer bob 2 swords for 1 gold"))
    assert.matches("^ok .*swords 0", ada("offer bob 1 swords for 101 gold"))
    local id = bob("offers"):match("^ok (%x+)")
    assert.matches("^error .*not enough gold", bob("accept " .. id))
    assert.matches("^error .*not yours", bob("cancel " .. id))
    assert.matches("^error .*not for you", ada("accept " .. id))
    assert.matches("^error .*object id", ada("cancel sword"))
    assert.matches("^ok .*swords 1", ada("cancel " .. id))

    assert.matches("^ok gold 70", ada("buy"))
    assert.equal("bye, your last play could not be saved", ada())
    assert.equal("ok gold 100, potions 0, swords 1", world.connect(game.port)("login ada"))
    assert.matches('"potions" : 1.*validation', world.tool(settings, "unsaved ada"))
  end)
end)

describe("the page on moving", function()
  it("shows an old writer that is safe beside a lease", function()
    local t, page = db.open(), scratch.read(process.path("docs/moving.md"))
    local doubling = assert(page:match("\n## During the move.-```lua\n(.-)```"))
    local main = [[
      local bson, uri, name = require "bson", os.getenv("URI"), os.getenv("NAME")
      local port = tonumber(uri:match(":(%%d+)"))
      local old = require("skynet.db.mongo").client { host = "127.0.0.1", port = port }
      local db, client = { players = old.test[name] }, require("mongo_occ").connect(uri)
      local players = client:collection(name, { merge = { gold = "sum" } })
      assert(db.players:safe_insert { _id = "ada", gold = 100 })
      %s
      local lease = assert(players:acquire("ada"))
      lease.doc.gold = lease.doc.gold + 1
      assert(db.players:safe_update({ _id = "ada" }, { ["$inc"] = { gold = 500, version = 1 } }))
      assert(lease:release())
      return landed and db.players:findOne { _id = "ada" }.gold
    ]]
    local services = { main = main:format(doubling) }
    assert.equal("701", (skynet.run(services, { URI = t.uri, NAME = t.name })))
  end)
end)
