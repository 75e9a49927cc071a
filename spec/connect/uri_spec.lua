-- What a URI asks for is done, or named.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local NOWHERE = "mongodb://127.0.0.1:1/game"

local function refusal(rest)
  return db.fails("invalid", occ.connect(NOWHERE .. rest)).message
end

local function notices(query)
  local heard = {}
  db.connect(NOWHERE .. "?" .. query, {
    on_notice = function(notice)
      heard[#heard + 1] = notice.message
    end,
  })
  return table.concat(heard, "\n")
end

describe("an option that no driver knows", function()
  it("is invalid, and is named if it is close to a real one", function()
    for written, meant in pairs {
      tsl = "tls",
      replica_set = "replicaSet",
      AUTHSORCE = "authSource",
      retryWirte = "retryWrites",
    } do
      local words = 'the option "%s"; correct or remove it. Did you mean "%s"?'
      assert.matches(words:format(written, meant), refusal("?w=1&" .. written .. "=true"), 1, true)
    end
  end)

  it("is otherwise only counted", function()
    for _, name in ipairs { "hunter", "amp;tls", "cd", ("x"):rep(100000) } do
      local message = refusal("?w=1&" .. name .. "=true")
      assert.matches("no driver knows option number 2; correct or remove it", message)
      assert.is_nil(message:find(' "', 1, true))
    end
  end)

  it("shows no part of a password", function()
    local message = refusal "?tlsCertificateKeyFilePasword=hunter&cd=1"
    assert.matches('mean "tlsCertificateKeyFilePassword"', message)
    assert.is_nil(message:find "hunter" or message:find "cd")
    for _, secret in ipairs { "tlsCertificateKeyFilePassword", "proxyPassword", "passphrase" } do
      assert.not_matches("tsl", refusal("?" .. secret .. "=a&tsl=1"))
    end
    assert.not_matches("tsl", select(2, occ.connect "mongodb://ada:1234/a?tsl=2@127.0.0.1"))
  end)
end)

describe("an option that the driver would not see", function()
  it("is invalid, since the client would connect without it", function()
    assert.matches("put a %? before the options", refusal "&tls=true")
    assert.matches("put a %? before", select(2, occ.connect "mongodb://127.0.0.1/tls=true"))
    for _, joint in ipairs { ";", "?", "," } do
      assert.matches('"appName" runs on.*with &', refusal("?appName=a" .. joint .. "tls=true"))
    end
    assert.matches('"tls"', refusal "?tls=ture")
  end)

  it("is not suspected in a value that only looks like one", function()
    assert.equal("", notices "appName=shop;env=live&tlsCertificateKeyFilePassword=a;w=1&")
  end)
end)

describe("an option with no effect", function()
  for query, cause in pairs {
    ["maxConnecting=2"] = "another driver",
    ["uuidRepresentation=standard"] = "another driver",
    ["streamType=netty"] = "another driver",
    ["socketKeepAlive=true"] = "another driver",
    ["ssl_match_hostname=false"] = "another driver",
    ["guids=standard"] = "another driver",
    ["sslCA=ca.pem"] = "another driver",
    ["timeoutMS=100"] = "another driver",
    ["minPoolSize=5"] = "threads",
    ["maxIdleTimeMS=100"] = "threads",
    ["socketCheckIntervalMS=100"] = "threads",
    ["waitQueueMultiple=5"] = "max_queue",
    ["waitQueueTimeoutMS=100"] = "max_queue",
    ["retryReads=false"] = "until its timeout",
    ["serverSelectionTryOnce=true"] = "until its timeout",
    ["readConcernLevel=local"] = "majority read",
  } do
    it("is named in one notice: " .. query, function()
      local name = query:match "^[%a_]+"
      local words = '^the option "%s" of the URI is ignored: [^\n]*%s[^\n]*$'
      assert.matches(words:format(name, cause), notices(query))
    end)
  end

  it("may be a compressor", function()
    assert.matches("compressors.*lacks it", notices "compressors=zlib,lz4")
  end)

  it("is not one that asks for what happens anyway", function()
    assert.equal("", notices "retryReads=true&minPoolSize=0&w=1&readConcernLevel=local")
  end)
end)

describe("a concern that cannot be had", function()
  it("is invalid", function()
    assert.matches("readConcernLevel must be", refusal "?readConcernLevel=snapshot")
    assert.matches("readConcernLevel must be", refusal "?readConcernLevel=majorty")
    assert.matches("safe=false", refusal "?safe=false")
  end)
end)
