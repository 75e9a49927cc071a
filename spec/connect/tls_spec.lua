-- Certificates that cannot log in, and a fork amid handshakes. C does the work, so one runtime.
if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return
end

local child = require "spec.faults.support.child"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local servers = require "spec.support.servers"

local server

setup(function()
  server = servers.secured("SCRAM-SHA-256,MONGODB-X509")
end)

local function by_certificate(name, key_password, options)
  options.user, options.password, options.authSource = "", "", ""
  options.authMechanism = "MONGODB-X509"
  options.tlsCertificateKeyFile = server:client_pem(name, key_password)
  return server:uri("test", options)
end

describe("a certificate", function()
  it("whose user is unknown is refused, and the message names the user", function()
    local coll = db.connect(by_certificate("stranger", nil, {})):collection "docs"
    assert.matches("CN=stranger", db.fails("server", coll:insert {}).message)
    -- The driver shuns the server after each refusal, so more tries would use the timeout up.
    assert.equal(1, select(2, server:log():gsub('"isSpeculative":false[^\n]*stranger', "")))
  end)

  it("with an encrypted key logs in, given its password", function()
    local command = occ.ordered("createUser", "CN=ada,O=clients", "roles", occ.array())
    assert(db.connect(server:uri()):command(command, { db = "$external" }))
    local uri = by_certificate("ada", "s3cret", { tlsCertificateKeyFilePassword = "s3cret" })
    local status = assert(db.connect(uri):command { connectionStatus = 1 })
    assert.equal("CN=ada,O=clients", status.authInfo.authenticatedUsers[1].user)
  end)

  for case, password in pairs { missing = "", wrong = "s3cret-not" } do
    it("fails at once, and leaves standard input alone, if that password is " .. case, function()
      local source = [[
        local client = assert(require("mongo_occ").connect(..., { timeout = 3600 }))
        print((select(2, client:command { ping = 1 })))
        print(io.read "*a")
      ]]
      local uri = by_certificate("ada", "s3cret", { tlsCertificateKeyFilePassword = password })
      local output = process.lua_source(source, { uri }, { stdin = "the input" }):finish(30)
      assert.matches("tlsCertificateKeyFilePassword is missing or wrong\nthe input\n$", output)
      assert.not_matches("s3cret", output)
    end)
  end
end)

describe("a fork while the pool is connecting #fork", function()
  -- A process's first handshake holds the locks longest, so each round has a process of its own.
  it("leaves no child hanging on a lock of OpenSSL's", function()
    local source = [[
      local occ, probe, socket = require "mongo_occ", require "probe", require "socket"
      local uri, pause = ...
      local host = require("mongo_occ.host.polling").new()
      local client = assert(occ.connect(uri, { host = host }))
      host.spawn(function() client:command { ping = 1 } end)
      host.poll()
      local children, go = {}, socket.gettime() + 0.1
      for i = 1, 12 do
        socket.sleep(tonumber(pause))
        children[i] = probe.fork()
        if children[i] == 0 then
          socket.sleep(go - socket.gettime())
          io.write(select(2, occ.connect(uri):command { ping = 1 }) or "")
          probe.leave()
        end
      end
      for _, pid in ipairs(children) do
        assert(probe.wait(pid) == 0)
      end
    ]]
    for _, pause in ipairs { 0.0002, 0.0005, 0.001, 0.002 } do
      assert.equal("", child.run(source, server:uri(), pause))
    end
  end)
end)

describe("a fork while nothing is connecting #fork", function()
  it("does not sit out its five seconds because a pool thread is running", function()
    local source = [[
      local occ, probe, socket = require "mongo_occ", require "probe", require "socket"
      local client = assert(occ.connect(...))
      assert(client:command { ping = 1 })
      socket.sleep(1.2)
      -- With a pool thread's name, this one counts as one, and it is always running when it looks.
      local name = assert(io.open("/proc/self/comm", "w"))
      assert(name:write "mongo_occ pool"):close()
      local began = socket.gettime()
      local pid = probe.fork()
      if pid == 0 then
        probe.leave()
      end
      io.write(tostring(socket.gettime() - began < 4.9))
      assert(probe.wait(pid) == 0)
    ]]
    assert.equal("true", child.run(source, server:uri()))
  end)
end)
