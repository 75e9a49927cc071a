-- examples/game_server, as real processes.
if not pcall(require, "luv") then
  return pending("the game server needs luv")
end

local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"
local socket = require "socket"

describe("the game server", function()
  local uri, client

  before_each(function()
    uri = db.open().server:uri(db.unique_name())
    client = db.connect(uri)
  end)

  local function start(interval)
    local port = scratch.port()
    local child =
      process.lua { process.path("examples/game_server/server.lua"), uri, port, interval }
    child:wait_for_output("listening")
    return port, child
  end

  local function log_in(port, name)
    local connection = assert(socket.connect("127.0.0.1", port))
    connection:settimeout(30)
    local function say(line)
      connection:send(line .. "\r\n")
      return connection:receive()
    end
    assert.matches("^ok", say("login " .. name))
    return say, connection
  end

  local function gold(name)
    return assert(client:collection("players"):get(name)).gold
  end

  local function await_gold(name, amount)
    clock.wait_until("a save", function()
      return gold(name) == amount
    end, 20)
  end

  it("saves on a timer, and ends a session that cannot be saved", function()
    local poor = { gold = { ["$lt"] = 200 } }
    assert(client:command(occ.ordered("create", "players", "validator", poor)))
    local say, connection = log_in((start(0.05)), "ada")
    assert.equal("ok 105", say("earn 5"))
    await_gold("ada", 105)
    assert.equal("ok 205", say("earn 100"))
    assert.equal("error your last play could not be saved\n", connection:receive("*a"))
  end)

  it("saves at logout, at a dropped connection and at shutdown", function()
    local port, child = start(600)
    local ada, cy = log_in(port, "ada"), log_in(port, "cy")
    local bob, connection = log_in(port, "bob")
    assert.same({ "ok 101", "ok 102", "ok 103" }, { ada("earn 1"), bob("EARN  2"), (cy("earn 3")) })
    assert.equal("error bad command", ada("earn -1"))
    assert.equal(100, gold("ada"))
    assert.equal("ok 101", ada("logout"))
    assert.equal(101, gold("ada"))
    connection:close()
    await_gold("bob", 102)
    child:signal("TERM")
    child:finish()
    assert.equal(103, gold("cy"))
    assert(assert(client:collection("players"):acquire("cy", { hand_over = false })):release())
  end)

  it("hands a player over to a second login, with the play that was not saved", function()
    local ports = { start(600), (start(600)) }
    local say, connection = log_in(ports[1], "ada")
    for round, port in ipairs { ports[2], ports[2], ports[1] } do
      assert.equal("ok " .. 100 + round, say("earn 1"))
      local earlier = connection
      say, connection = log_in(port, "ada")
      assert.equal("error you logged in elsewhere\n", earlier:receive("*a"))
    end
    assert.equal("ok 103", say("logout"))
  end)

  it("trades on one server and sells to another, and a crash undoes neither", function()
    uri = servers.shared_replica_set():uri(db.unique_name())
    client = db.connect(uri)
    local port, child = start(600)
    local ada, bob, cy = log_in(port, "ada"), log_in(port, "bob"), log_in((start(600)), "cy")
    assert.equal("ok 150", bob("earn 50"))
    assert.equal("ok 100", ada("offer bob 120"))
    assert.equal("error no such offer", bob("accept ada 1"))
    assert.equal("ok 30", bob("accept ada 120"))
    assert.equal("error no such offer", bob("accept ada 120"))
    assert.same(
      { "ok 30", "ok 30", "ok 30" },
      { bob("sell 9"), bob("buy bob 9"), (bob("sell 40")) }
    )
    assert.equal("ok 60", cy("buy bob 40"))
    assert.matches("^error", ada("buy bob 40"))
    child:signal("KILL")
    for name, goods in pairs { ada = { 220, 0 }, bob = { 70, 1 }, cy = { 60, 2 } } do
      local player = assert(client:collection("players"):get(name))
      assert.same(goods, { player.gold, player.swords })
    end
  end)

  it("grants a purchase once, and keeps the play beside it", function()
    local say, connection = log_in((start(600)), "ada")
    assert.equal("ok 101", say("earn 1"))
    assert(client:collection("players"):update("ada", { ["$inc"] = { gold = 20 } }))
    connection:send("purchase o-1\npurchase o-1\nearn 1\npurchase o-2\nlogout\n")
    assert.equal("ok 621\nok 621\nok 622\nok 1122\nok 1122\n", connection:receive("*a"))
    assert.equal(1122, gold("ada"))
  end)
end)
