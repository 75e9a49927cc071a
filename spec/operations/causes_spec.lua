-- Trouble that the library cannot prevent names its cause, and the way on.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"

local function increment(doc)
  doc.n = doc.n + 1
end

describe("a collection that MongoDB restricts", function()
  it("is named if it is a time series, whose documents no call changes", function()
    local t = db.open()
    t:command("create", t.name, "timeseries", { timeField = "at" })
    local doc = assert(t.coll:insert { _id = 1, n = 0, at = occ.date_ms() })
    local INC = { ["$inc"] = { n = 1 } }
    for _, failure in ipairs {
      db.fails("server", t.coll:modify(1, increment)),
      db.fails("server", t.coll:update(1, INC)),
      db.fails("server", t.coll:update_if(1, doc.version, INC)),
    } do
      assert.matches("time%-?series", failure.message)
    end
    assert.equal(0, t:stored(1).n)
  end)

  it("is named if it is capped, and so cannot be in a transaction", function()
    local t = db.open()
    t:command("create", t.name, "capped", true, "size", 4096)
    t:put { _id = 1, n = 0 }
    local failure = db.fails("server", t.client:transact({ { t.coll, 1 } }, increment))
    assert.matches("capped collection", failure.message)
    assert.equal(1, t.coll:modify(1, increment).n)
  end)
end)

describe("an iterator that raises", function()
  local BAD = { n = { ["$mod"] = { 0, 0 } } }

  for name, open in pairs {
    scan = function(t)
      return t.coll:scan(BAD)
    end,
    cursor = function(t)
      return t.client:cursor(occ.ordered("find", t.name, "filter", BAD))
    end,
  } do
    it("keeps the failure, in " .. name, function()
      local t = db.open()
      t:put { _id = 1, n = 0 }
      local docs = open(t)
      assert.is_nil(docs.failure)
      local _, message = pcall(docs)
      assert.matches("see the iterator's failure.detail", message)
      assert.same({ "server", 2 }, { docs.failure.kind, docs.failure.code })
      assert.matches("divisor", docs.failure.detail)
    end)
  end
end)

describe("a query that the server cannot run", function()
  it("has its cause in the message", function()
    local t = db.open()
    t:put { _id = 1 }
    assert.error_matches(function()
      t.coll:scan { ["$text"] = { ["$search"] = "x" } }()
    end, "needs a text index")
    local message = db.fails("server", t.coll:find { name = occ.regex "(secret" }).message
    assert.matches("regular expression is not valid", message)
    assert.not_matches("secret", message)
    local typo = occ.ordered("find", t.name, "limt", 1)
    assert.matches("limt' is an unknown field", db.fails("server", t.client:command(typo)).message)
  end)
end)

describe("a modify that loses every race", function()
  local function lose(collection, opts)
    local t = db.open { collection = collection }
    t:put { _id = 1, n = 0, version = 1 }
    local function overtaken(doc)
      assert(t:rival():update(1, { ["$inc"] = { n = 1 } }))
      increment(doc)
    end
    opts.backoff = opts.backoff
      or function(attempt)
        return attempt < 4 and 0 or math.huge
      end
    return db.fails("exhausted", t.coll:modify(1, overtaken, opts)).message
  end

  it("names fair, unless that is set or could not have helped", function()
    assert.matches("set fair = true", lose(nil, {}))
    assert.not_matches("fair", lose(nil, { attempts = 2 }))
    assert.not_matches("fair", lose({ fair = true }, {}))
    assert.not_matches("fair", lose({ guard = "document" }, {}))
  end)
end)

for _, name in ipairs { "luv", "cqueues" } do
  local it_runs = pcall(require, name) and it or pending

  describe("a call that blocks a running " .. name .. " loop", function()
    local SOURCE = [[
      local name, uri, host = ...
      local loop = require("spec.hosts.support.loops")[name]()
      local function on_notice(notice) io.write(notice.kind, ": ", notice.message, ";") end
      local client = require("mongo_occ").connect(uri, { host = host, on_notice = on_notice })
      local coll = client:collection("blocking")
      io.write(coll:count(), ";")
      loop.spawn(function()
        loop.sleep(0.001)
        io.write(coll:count() + coll:count())
      end)
      loop.run()
    ]]

    it_runs("names the host to set, once, unless the program has chosen one", function()
      local uri = db.open().uri
      local expected = '^0;blocked_loop: [^;]*; pass host = "' .. name .. '"[^;]*;0$'
      assert.matches(expected, process.lua_source(SOURCE, { name, uri }):finish())
      assert.equal("0;0", process.lua_source(SOURCE, { name, uri, "blocking" }):finish())
    end)
  end)
end
