-- Mistakes in setting up, each with a message that names its cause and holds no password.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

-- A busy machine may need more than one short call to reach the server.
local function assert_names(words, uri)
  local coll, message = db.connect(uri):collection("players"), nil
  for _ = 1, 100 do
    message = select(2, coll:get(1, { timeout = 0.2 }))
    assert.not_matches("s3cret", message)
    if message:find(words, 1, true) then
      return coll
    end
  end
  error(message)
end

describe("a wrong replicaSet", function()
  it("is named, with the server's own set", function()
    local set = servers.shared_replica_set()
    local words = ('replicaSet is "rs0", but %s is in the set "rs"'):format(set.address)
    assert_names(words, set:uri("test", { replicaSet = "rs0" }))
    assert_names(words, set:uri("test", { replicaSet = "rs0", directConnection = true }))
    assert_names(words, set:uri("test", { replicaSet = "rs0", serverSelectionTimeoutMS = 50 }))
    assert_names('replicaSet is "rs;..."', set:uri("test", { replicaSet = "rs;password=s3cret" }))
    assert_names('replicaSet is "rs?..."', set:uri("test", { replicaSet = "rs?password=s3cret" }))
    assert_names('is "rs,key=..."', set:uri("test", { replicaSet = "rs,key=s3cret" }))
  end)

  it("is named on a standalone", function()
    assert_names(
      "is in no replica set",
      servers.shared_standalone():uri("test", { replicaSet = "rs" })
    )
  end)
end)

describe("with TLS and a password,", function()
  local server

  setup(function()
    server = servers.secured()
  end)

  it("a missing tlsCAFile is named, and the client works once it is there", function()
    local path = scratch.directory("ca") .. "/ca.pem"
    local words = ('tlsCAFile "%s" does not exist'):format(path)
    local coll = assert_names(words, server:uri("test", { tlsCAFile = path }))
    scratch.write(path, scratch.read(server.ca_file))
    db.fails("not_found", coll:get(1))
  end)

  it("a missing key file is named, and so is a file that is not PEM", function()
    local path = scratch.directory("key") .. "/key.pem"
    local options = { tlsCertificateKeyFile = path, tlsCertificateKeyFilePassword = "s3cret" }
    assert_names(('tlsCertificateKeyFile "%s" does not'):format(path), server:uri("test", options))
    scratch.write(path, "no certificate")
    assert_names(
      ('tlsCAFile "%s" is not a PEM'):format(path),
      server:uri("test", { tlsCAFile = path })
    )
  end)

  it("a user of admin with another database in the URI is told of authSource", function()
    local words = 'database "game"; if it was made in another, name that in the URI, as in '
    assert_names(words .. "authSource=admin", server:uri("game", { authSource = "" }))
  end)

  it("a wrong password is not taken for a lost primary", function()
    local heard = {}
    local client = db.connect(server:uri("test", { password = "wrong" }), {
      on_notice = function(notice)
        heard[#heard + 1] = notice.message
      end,
    })
    for _ = 1, 3 do
      assert.equal(18, db.fails("server", client:command { ping = 1 }).code)
    end
    assert.same({}, heard)
  end)

  it("no event or notice holds a password", function()
    local seen = {}
    local function record(value)
      for name, item in pairs(value) do
        seen[#seen + 1] = name .. "=" .. tostring(item)
      end
    end
    for _, password in ipairs { server.password, "s3cret-not" } do
      local uri = server:uri("test", { password = password, proxyPassword = password })
      local client = db.connect(uri, { on_call = record, on_notice = record })
      client:command(occ.ordered("createUser", "ada", "pwd", "s3cret", "roles", occ.array()))
    end
    local all = table.concat(seen, "\n")
    assert.matches("proxyPassword.*call=command.*Authentication failed", all)
    assert.not_matches("s3cret", all)
  end)
end)

describe("options with no slash before them", function()
  for _, uri in ipairs {
    "mongodb://127.0.0.1?tls=true",
    "mongodb://ada:s3cret@127.0.0.1:27017?tlsCAFile=/ca.pem",
    "mongodb+srv://ada:s3cret@db.example.invalid?tls=true",
  } do
    it("name the slash, on a driver that needs it: " .. uri, function()
      local client, message = occ.connect(uri)
      if client then
        assert.not_matches("?", client.hosts, 1, true)
      else
        assert.equal("the URI: put a slash before the options, as in host/?tls=true", message)
      end
    end)
  end
end)

describe("an option that the driver refuses", function()
  for query, words in pairs {
    ["heartbeatFrequencyMS=100"] = "heartbeatfrequencyms.*at least 500",
    ["zlibCompressionLevel=20"] = "zlibcompressionlevel.*between %-1 and 9",
    ["tls=true&ssl=false"] = "'ssl' conflicts with its new name$",
    ["tlsCertificateKeyFilePassword=s3cret&sslClientCertificateKeyPassword=s3cret2"] = "'sslclient",
  } do
    it("is named: " .. query, function()
      local message = select(2, occ.connect("mongodb://127.0.0.1/?" .. query))
      assert.matches(words, message:lower())
      assert.not_matches("s3cret", message)
    end)
  end
end)

describe("a time-series collection", function()
  it("takes one _id twice, which is why the library cannot guard it", function()
    local t = db.open()
    t:command("create", t.name, "timeseries", { timeField = "at" })
    for _ = 1, 2 do
      assert(t.coll:insert { _id = 1, at = occ.date_ms() })
    end
    assert.equal(2, t.coll:count())
  end)
end)
