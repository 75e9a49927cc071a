-- examples/skynet, as real processes. Skynet brings its own Lua, so one runtime's pass is enough.
if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return
elseif not os.getenv("SKYNET_DIR") then
  return pending("the Skynet example: set SKYNET_DIR to a built checkout")
end

local db = require "spec.support.db"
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

  it("keeps all gold while players move between servers and replies are lost", function()
    local PLAYERS, ROUNDS = 24, 2
    local server, database = servers.shared_replica_set(), db.unique_name()
    local faults = proxy.start(server, { record = false })
    local settings = { MONGODB_URI = faults:uri(), GAME_DB = database, GAME_SAVE_EVERY = 0.2 }
    settings.OCC_SKYNET_BUILD = skynet.build()
    scope.defer(world.kill_all)
    local games = { world.start(settings), world.start(settings) }
    local client = db.connect(server:uri(database))
    local players = client:collection("players", { receipts = 50 })
    faults:inject("cut_reply", { commands = { "update", "commitTransaction" }, fraction = 0.03 })

    local kept, deposited = {}, 0
    for round = 1, ROUNDS do
      local asks = {}
      for i = 1, PLAYERS do
        local ask, connection = world.connect(games[(i + round) % 2 + 1].port)
        connection:send(("login p%d\nhunt\nhunt\ndeposit 7\n"):format(i))
        asks[i], kept[#kept + 1] = ask, connection
      end
      for i, ask in ipairs(asks) do
        assert.matches("^ok", ask())
        assert(players:update("p" .. i, { ["$inc"] = { gold = 1000 } }))
        assert.matches("^ok", ask())
        assert.matches("^ok", ask())
        deposited = deposited + (ask():find("^ok") and 7 or 0) -- the bank may be busy
      end
    end
    for _, game in ipairs(games) do
      assert.equal("ok", world.console(game, "shutdown"))
    end

    local gold = 0
    for _, player in ipairs(assert(players:find())) do
      gold = gold + player.gold
      assert.is_nil(players:holder(player))
    end
    local bank = assert(client:collection("guilds"):get("bank")).gold
    assert.is_true(deposited > 0 and bank >= deposited)
    assert.equal(PLAYERS * (100 + ROUNDS * 1020), gold + bank)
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
