-- Servers that need something of the client, or cannot serve it. C does the work, so one runtime.
if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return
end

local Node = require "spec.support.servers.node"
local ReplicaSet = require "spec.support.servers.replica_set"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local relay = require "spec.connect.relay"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

local function bump(doc)
  doc.n = doc.n + 1
end

local function use_every_kind_of_write(client, name)
  local coll = client:collection(name)
  assert(coll:insert_many { { _id = 1, n = 0 }, { _id = 2, n = 0 } })
  assert(coll:modify(1, bump))
  assert(coll:update(1, { ["$inc"] = { n = 1 } }))
  assert(client:transact({ { coll, 1 }, { coll, 2 } }, bump))
  assert.equal(3, assert(coll:find { _id = 1 })[1].n)
end

describe("a server before MongoDB 6.0", function()
  local function through(wire_version)
    local t = db.open { server = servers.shared_standalone() }
    return t, db.connect(relay.start({ t.server.port }, { wire_version = wire_version }))
  end

  for version, wire_version in pairs { ["3.4"] = 5, ["4.2"] = 8, ["5.3"] = 16 } do
    it("is refused before anything is sent: " .. version, function()
      local t, client = through(wire_version)
      local failure = db.fails("unavailable", client:collection(t.name):insert {})
      assert.matches("too old: mongo-occ needs MongoDB 6.0 or later", failure.message, 1, true)
      assert.same({}, t:all())
    end)
  end

  it("is not 6.0 itself", function()
    local t, client = through(17)
    assert(client:collection(t.name):insert {})
  end)
end)

describe("a server with requireApiVersion", function()
  it("names server_api, and works with it", function()
    local set, name = servers.shared_replica_set(), db.unique_name()
    local client = db.connect(set:uri(), { server_api = "1" })
    local function demand(value)
      local command = occ.ordered("setParameter", 1, "requireApiVersion", value)
      assert(client:command(command, { db = "admin" }))
    end
    demand(true)
    scope.defer(function()
      demand(false)
    end)

    local without = db.connect(set:uri()):collection(name)
    assert.matches('server_api = "1"', db.fails("server", without:insert {}).message)
    assert.matches('server_api = "1"', db.fails("server", without:get(1)).message)

    use_every_kind_of_write(client, name)
    local cursor = client:cursor(occ.ordered("find", name, "batchSize", 1))
    assert.same({ 1, 2 }, { cursor()._id, cursor()._id })
  end)
end)

describe("loadBalanced=true", function()
  it("serves every call but client:cursor, which says so", function()
    local cluster, ports = servers.shared_cluster(), {}
    local config, routers = cluster.sets[1], {}
    for i = 1, 2 do
      ports[i] = scratch.port()
      routers[i] = Node.launch("mongos", {
        "--configdb=" .. config.name .. "/" .. config.address,
        "--setParameter=loadBalancerPort=" .. ports[i],
      })
    end
    routers[1]:ready()
    routers[2]:ready()
    local client = db.connect(relay.start(ports, { announces = true }) .. "loadBalanced=true")
    local name = db.unique_name()
    use_every_kind_of_write(client, name)
    assert.error_matches(function()
      client:cursor { find = name }()
    end, "client:cursor cannot work with loadBalanced=true.*use find, aggregate or scan")
  end)
end)

describe("a set with an arbiter", function()
  local set, primary, secondary

  setup(function()
    set = ReplicaSet.launch("psa", 3)
    primary, secondary = set.nodes[1], set.nodes[2]
    local members = {}
    for i, node in ipairs(set.nodes) do
      node:ready()
      members[i] =
        { _id = i, host = node.address, priority = i == 1 and 1 or 0, arbiterOnly = i == 3 }
    end
    local settings = { electionTimeoutMillis = 2000, heartbeatIntervalMillis = 200 }
    assert(
      primary:admin("replSetInitiate", { _id = "psa", members = members, settings = settings })
    )
    set:primary { primary }
    clock.wait_until("the secondary to join", function()
      return secondary:admin("hello", 1).secondary
    end, 120)
    assert(db.connect(set:uri()):collection("docs"):insert({ _id = 1, n = 0 }, { timeout = 60 }))
  end)

  it("has a secondary that no call reads from, though the URI names it", function()
    local client = db.connect(secondary:uri(), { timeout = 0.3 })
    assert(client:command({ ping = 1 }, { timeout = 30 }))
    db.fails("unavailable", client:collection("docs"):get(1))
    db.fails("unavailable", client:command { find = "docs" })
    assert.error_matches(function()
      client:cursor { find = "docs" }()
    end, "not primary")
  end)

  it("names the missing majority while that secondary is down", function()
    local heard = {}
    local function open(server)
      local client = db.connect(server:uri("test", { heartbeatFrequencyMS = 500 }), {
        on_notice = function(notice)
          heard[#heard + 1] = notice.kind
        end,
      })
      local coll = client:collection "docs"
      assert(coll:get(1))
      return coll
    end
    local function wait_for_cause(coll, words)
      clock.wait_until("the cause", function()
        local done, message, failure = coll:insert({}, { timeout = 0.2 })
        assert(not done and (failure.kind == "unknown" or failure.kind == "unavailable"), message)
        return message:find(words), message
      end, 20)
    end
    local whole, direct = open(set), open(primary)
    assert.same({}, heard)

    secondary:kill()
    wait_for_cause(whole, "no majority: only 1 of its 2 members with data .* an arbiter")
    wait_for_cause(direct, "no majority: too few secondaries")
    clock.wait_until("a notice for each client, though reads succeed", function()
      return assert(whole:get(1)) and assert(direct:get(1)) and #heard >= 2
    end, 20)
    assert.same({ "majority_lost", "majority_lost" }, heard)
  end)
end)
