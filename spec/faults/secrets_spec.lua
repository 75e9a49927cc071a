local child = require "spec.faults.support.child"
local db = require "spec.support.db"
local nginx = require "spec.support.nginx"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local servers = require "spec.support.servers"

local function assert_says(words, failure, secret)
  assert.matches(words, failure.message, 1, true)
  assert.is_nil(failure.message:find(secret), failure.message)
end

describe("a server that demands TLS and a password", function()
  local server

  setup(function()
    server = servers.secured()
  end)

  local function insert(options, timeout)
    local coll = db.connect(server:uri("test", options)):collection("secured")
    return coll:insert({}, { timeout = timeout })
  end

  it("takes a write", function()
    assert.is_true(assert(insert {}).version >= 1e13)
  end)

  it("refuses a wrong password, and the write is not in doubt", function()
    local failure = db.fails("server", insert { password = "hunter2" })
    assert_says("Authentication failed", failure, "hunter2")
    assert.equal(18, failure.code)
  end)

  it("refuses a caller with no password", function()
    assert_says("auth", db.fails("server", insert { user = "", authSource = "" }), "s3cret")
  end)

  it("is not trusted under another CA", function()
    local failure = db.fails("unavailable", insert({ tlsCAFile = server.wrong_ca_file }, 1.5))
    assert_says("certificate", failure, "s3cret")
  end)

  it("lets a process exit in the middle of its handshakes #brief_wait", function()
    local source = [[
      local uri, pause = ...
      local host = require("mongo_occ.host.polling").new()
      local client = assert(require("mongo_occ").connect(uri, { host = host }))
      for _ = 1, 3 do
        host.spawn(function() client:command { ping = 1 } end)
      end
      host.poll()
      require("socket").sleep(tonumber(pause))
      os.exit(0)
    ]]
    for _, pause in ipairs { 0, 0.005, 0.01, 0.02, 0.04, 0.08 } do
      assert.equal("", child.run(source, server:uri(), pause))
    end
  end)

  it("serves nginx workers from a client made before the fork #nginx", function()
    process.run { "chmod", "a+rX", server.ca_file, server.ca_file:match("^(.*)/") }
    local web = nginx.start {
      workers = 2,
      env = { RIGHT = server:uri(), WRONG = server:uri("test", { password = "hunter2" }) },
      init = [[
        local occ = require "mongo_occ"
        package.loaded.colls = {
          ["/right"] = assert(occ.connect(os.getenv "RIGHT")):collection "from_nginx",
          ["/wrong"] = assert(occ.connect(os.getenv "WRONG")):collection "from_nginx",
        }
      ]],
      locations = {
        ["/"] = [[
          local coll = require("colls")[ngx.var.uri]
          local doc, err = coll:modify(1, function(d) d.n = d.n + 1 end, { create = { n = 0 } })
          ngx.print(doc and doc.n or err)
        ]],
      },
    }
    for n = 1, 4 do
      assert.equal(tostring(n), web:get("/right").body)
    end
    assert_says("Authentication failed", { message = web:get("/wrong").body }, "hunter2")
    web:stop()
    assert.same({}, web:errors())
  end)
end)

describe("a malformed URI", function()
  local CURE = "percent-encode"
  for uri, words in pairs {
    ["mongodb://ada:hunter@hunter@127.0.0.1/game"] = CURE,
    ["mongodb://ada:hunter@hunter?hunter@127.0.0.1/game"] = CURE,
    ["mongodb://ada:hunter/hunter@127.0.0.1/game"] = CURE,
    ["mongodb://ada:1234/hunter@127.0.0.1"] = CURE,
    ["mongodb://ada:hunter:hunter@127.0.0.1/game"] = CURE,
    ["mongodb://ada:hunter%hunter@127.0.0.1/game"] = "in password",
    ["mongodb+srv://ada:hunter@hunter@127.0.0.1/game"] = CURE,
    ["mongo://ada:hunter@127.0.0.1/game"] = "mongodb://",
    ["mongodb://ada:hunter@127.0.0.1:99999/game"] = "host",
    ["mongodb://ada:hunter@127.0.0.1/game?w=0"] = "w=0",
    ["mongodb://127.0.0.1/game?tlsCertificateKeyFilePassword=hunter&hunter"] = CURE,
    ["mongodb://127.0.0.1/game?connectTimeoutMS=5;password=hunter"] = "connecttimeoutms",
    ["mongodb://127.0.0.1/game?readPreference=primary;password=hunter"] = "readpreference",
    ["mongodb://ada:hunter@127.0.0.1/?authMechanism=MONGODB-X509"] = "accept a password",
    ["mongodb://127.0.0.1/game?readPreferenceTags=hunter"] = "readpreferencetags",
  } do
    it("names the cause and no secret: " .. uri, function()
      local message = db.fails("invalid", occ.connect(uri)).message
      assert_says(words, { message = message:lower() }, "hunter")
    end)
  end

  it("is not suspected of an @ that is escaped, or in an option", function()
    assert(db.connect("mongodb://ada:a%40b%2Fc@127.0.0.1/game?appName=@game@"))
  end)
end)
