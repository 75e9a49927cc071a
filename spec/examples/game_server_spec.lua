-- examples/game_server, as real processes.
if not pcall(require, "luv") then
  return pending("the game server needs luv")
end

local clock = require "spec.support.clock"
local db = require "spec.support.db"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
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

  it("saves on a timer", function()
    assert.equal("ok 105", log_in((start(0.05)), "ada")("earn 5"))
    await_gold("ada", 105)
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

  it("grants a purchase once, and keeps the play beside it", function()
    local say, connection = log_in((start(600)), "ada")
    assert.equal("ok 101", say("earn 1"))
    assert(client:collection("players"):update("ada", { ["$inc"] = { gold = 20 } }))
    connection:send("purchase o-1\npurchase o-1\nearn 1\npurchase o-2\nlogout\n")
    assert.equal("ok 621\nok 621\nok 622\nok 1122\nok 1122\n", connection:receive("*a"))
    assert.equal(1122, gold("ada"))
  end)
end)
