local child = require "spec.faults.support.child"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

-- Adds on_notice to a client's options. Returns them, and the list of what it hears.
local function listening(options)
  local heard = {}
  options = options or {}
  function options.on_notice(notice)
    assert.equal(notice.message, tostring(notice))
    heard[#heard + 1] = notice.kind .. ": " .. notice.message
  end
  return options, heard
end

local function nowhere(query)
  return ("mongodb://ada:hunter@127.0.0.1:%d/game?%s"):format(scratch.port(), query)
end

local function heard_from(uri)
  local options, heard = listening()
  db.connect(uri, options)
  return table.concat(heard, "\n")
end

describe("an option that the driver ignores", function()
  it("is named as it was written, without its value", function()
    local unknown = 'ignored_option: the option "%s" of the URI is ignored: '
      .. "it belongs to another driver"
    assert.equal(
      unknown:format("noDelay") .. "\n" .. unknown:format("proxyHost"),
      heard_from(nowhere("noDelay=true&w=1&proxyHost=hunter"))
    )
    assert.matches('"tls".*empty', heard_from(nowhere("tls=")))
    assert.matches('"appName".*again', heard_from(nowhere("appName=a&appName=b")))
    assert.matches('"readPreference".*primary', heard_from(nowhere("readPreference=secondary")))
    assert.equal("", heard_from(nowhere("readPreference=primary")))
    assert.equal("", heard_from(nowhere("tls=true&replicaSet=rs&retryWrites=false&maxPoolSize=3")))
  end)

  it("is not named if it may be part of a password", function()
    for _, uri in ipairs {
      nowhere("tlsCertificateKeyFilePassword=a&family=2"),
      nowhere("authMechanism=MONGODB-AWS&authMechanismProperties=AWS_SESSION_TOKEN:a&family=2"),
    } do
      local heard = heard_from(uri)
      assert.matches("option number %d of the URI is ignored", heard)
      assert.not_matches("family", heard)
    end
  end)

  it("goes to standard error by default, once in a process", function()
    local source = [[for _ = 1, 3 do assert(require("mongo_occ").connect(...)) end]]
    local started = child.start(source, nowhere("maxConnecting=2"))
    assert.equal("", started:finish())
    assert.matches('^mongo_occ: the option "maxConnecting" [^\n]*\n$', started:stderr())
  end)

  it("cannot make connect yield, raise or recurse, whatever on_notice does", function()
    local source = [[
      local occ, uri = require "mongo_occ", ...
      local function again() occ.connect(uri, { on_notice = again }) end
      for _, on_notice in ipairs { coroutine.yield, error, again } do
        local connect = coroutine.wrap(occ.connect)
        io.write(type(connect(uri, { on_notice = on_notice }).stats), " ")
      end
    ]]
    local output = child.run(source, nowhere("maxConnecting=2"))
    assert.matches('^function function function mongo_occ: the option "maxConnecting"', output)
    assert.matches("on_notice raised an error: .*yield", output)
  end)
end)

describe("the primary", function()
  it("is told of once when it is lost, and once when another takes over", function()
    local set = servers.replica_set(3)
    local first, options, heard = set:primary(), listening()
    local coll = db.connect(set:uri("test"), options):collection("players")
    assert(coll:insert { _id = 1 })
    assert.same({}, heard)

    first:kill()
    assert(coll:get(1, { timeout = 60 }))
    local second = set:primary()
    assert(coll:get(1))
    assert.same({
      ("primary_lost: lost the primary, %s; calls wait for one until their timeout"):format(
        first.address
      ),
      ("primary_changed: the primary is now %s; it was %s"):format(second.address, first.address),
    }, { heard[1], heard[2] })
  end)

  for name, host in pairs { blocking = "blocking", suspended = loop.host } do
    it("is told of while a " .. name .. " call still waits for it", function()
      local t
      local function on_notice(notice)
        if notice.kind == "primary_lost" then
          t.proxy:heal()
        end
      end
      t = db.open { proxy = true, client = { host = host, on_notice = on_notice } }
      t:put { _id = 1, version = 1 }
      assert(t.coll:get(1))
      t.proxy:inject("cut_reply", { commands = { "find" }, refuse = 60 })
      loop.run {
        function()
          assert(t.coll:get(1, { timeout = 20 }))
        end,
      }
    end)
  end

  it("is told of when it is back, and not for a broken connection", function()
    local options, heard = listening { host = loop.host }
    local t = db.open { proxy = true, client = options }
    local function get(timeout)
      return loop.run({
        function()
          return t.coll:get(1, { timeout = timeout })
        end,
      })[1][3].kind
    end
    t.proxy:inject("cut_reply", { commands = { "find" } })
    assert.equal("not_found", get(30))
    assert.same({}, heard)

    t.proxy:inject("cut_reply", { commands = { "find" }, refuse = 60 })
    clock.wait_until("the notice", function()
      assert.equal("unavailable", get(0.3))
      return heard[1]
    end)
    assert.equal("unavailable", get(0.7))
    t.proxy:heal()
    assert.equal("not_found", get(30))
    assert.equal(2, #heard)
    assert.matches("^primary_lost: ", heard[1])
    assert.matches("^primary_changed: the primary, 127.0.0.1:%d+, is back$", heard[2])
  end)
end)

describe("callers of one key in an outage", function()
  it("are told why, also behind another", function()
    local client = db.connect(nowhere(""), { host = loop.host })
    local function modify(timeout)
      return function()
        return client:collection("players"):modify(1, error, { timeout = timeout })
      end
    end
    clock.wait_until("a refused connection", function()
      return select(2, modify(0.1)()):find("Failed to connect")
    end)
    assert.matches(
      "behind other calls.*Failed to connect",
      loop.run({ modify(0.6), modify(0.1) })[2][2]
    )
  end)
end)

describe("stuck threads", function()
  it("are told of once, however many calls give up", function()
    local options, heard = listening { threads = 1 }
    local t = db.open { proxy = true, client = options }
    t.proxy:inject("swallow_reply", { commands = { "find" }, fraction = 1 })
    local function give_up()
      db.fails("unavailable", t.coll:get(1, { timeout = 0.05 }))
      return heard[1]
    end
    clock.wait_until("the notice", give_up)
    for _ = 1, 5 do
      give_up()
    end
    assert.equal(1, #heard)
    assert.matches("^stuck_threads: threads are stuck %(%d now%)", heard[1])
  end)
end)

describe("a lease", function()
  it("tells of a background save that failed", function()
    local options, heard = listening()
    local t = db.open { client = options }
    local lease = assert(t.coll:acquire(1, { create = {}, save_every = 0.01 }))
    lease.doc.bad = print
    clock.wait_until("the save", function()
      t.client:maintain()
      return heard[1]
    end)
    assert.matches("^lease_not_saved: a lease was not saved: .*bad", heard[1])
  end)

  if os.getenv("OCC_RUNTIME") ~= "5.1" then -- There the error passes through.
    it("tells of an error in its callback", function()
      local options, heard = listening()
      local function on_end()
        error("broken", 0)
      end
      local coll = db.open({ client = options }).coll
      assert(assert(coll:acquire(1, { create = {}, on_end = on_end })):release())
      assert.same({ "callback_error: a lease's on_end raised an error: broken" }, heard)
    end)
  end
end)

describe("an on_call that always raises", function()
  it("does not flood the log", function()
    local source = [[
      local client = require("mongo_occ").connect(..., { on_call = function() error("no", 0) end })
      for _ = 1, 20 do assert(client:command { ping = 1 }) end
    ]]
    local output = child.run(source, servers.shared_replica_set():uri())
    assert.equal("mongo_occ: on_call raised an error: no\n", output)
  end)
end)

describe("the options", function()
  it("must be functions", function()
    for _, name in ipairs { "on_call", "on_notice" } do
      assert.error_matches(function()
        occ.connect(nowhere(""), { [name] = true })
      end, name .. '" must be a function')
    end
  end)
end)
