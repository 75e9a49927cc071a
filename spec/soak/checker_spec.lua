local checker = require "spec.soak.checker"
local journal = require "spec.soak.journal"
local scratch = require "spec.support.scratch"

local function call(id, outcome, fields)
  local made = { op = "modify", id = id, outcome = outcome, collection = "plain", keys = { "k" } }
  made.began, made.ran, made.ended, made.deadline, made.writer = 0, 0, outcome and 1, 6, {}
  made.journal, made.number = "w", 2
  for name, value in pairs(fields or {}) do
    made[name] = value
  end
  return made
end

local function list(...)
  return { version = select("#", ...), ids = { ... } }
end

local function check(calls, docs, more)
  more = more or {}
  return checker.check {
    calls = calls,
    stored = { [calls[1].collection] = docs },
    outages = more.outages or {},
    delays = more.delays or {},
    routed = more.routed,
    locks = more.locks,
    slips = more.slips,
    standalone = not more.replica_set,
    stopped = more.stopped or 0,
  }
end

-- The names of the rules that are broken, in one string.
local function broken(...)
  local rules = {}
  for i, violation in ipairs(check(...).violations) do
    rules[i] = violation.rule
  end
  table.sort(rules)
  return table.concat(rules, " ")
end

describe("the soak's checker", function()
  it("wants a success stored exactly once", function()
    assert.equal("", broken({ call("a", "ok") }, { k = list("a") }))
    assert.equal("lost", broken({ call("a", "ok") }, {}))
    assert.equal("twice", broken({ call("a", "ok") }, { k = list("a", "a") }))
  end)

  it("wants a definite failure never stored", function()
    assert.equal("", broken({ call("a", "unavailable") }, {}))
    assert.equal("phantom", broken({ call("a", "unavailable") }, { k = list("a") }))
  end)

  it("wants an unknown or killed call stored at most once", function()
    local unfinished = call("a", nil, { writer = { killed = 2 } })
    for _, doubted in ipairs { call("a", "unknown"), call("a", "killed"), unfinished } do
      assert.equal("", broken({ doubted }, {}))
      assert.equal("", broken({ doubted }, { k = list("a") }))
      assert.equal("twice", broken({ doubted }, { k = list("a", "a") }))
    end
  end)

  it("holds a later call to what it said about an unknown one", function()
    local first, stored = call("a", "unknown"), { k = list("a") }
    assert.equal("lost", broken({ first, call("a", "ok") }, {}))
    assert.equal("", broken({ first, call("a", "unavailable") }, stored))
  end)

  it("wants a save that settles an earlier one to report it truthfully", function()
    local function saved_again(outcome, fields, ...)
      fields.again = true
      return broken({ call("a", "unknown"), call("a", outcome, fields) }, { k = ... })
    end
    assert.equal("", saved_again("conflict", {}))
    assert.equal("settled", saved_again("conflict", {}, list("a")))
    assert.equal("", saved_again("unavailable", {}, list("a")))

    local of_newer_edits = { settled = true, edited = true, failed = "conflict", moved = true }
    assert.equal("", saved_again("ok", of_newer_edits, list("a")))
    assert.equal("settled", saved_again("ok", of_newer_edits))
    assert.equal("settled", saved_again("ok", { settled = true, failed = "conflict" }, list("a")))
    of_newer_edits.settled = nil
    assert.equal("settled", saved_again("ok", of_newer_edits, list("a")))
    assert.equal("settled", saved_again("ok", { failed = "conflict", moved = true }, list("a")))
  end)

  it("notices an id that nobody wrote there, and a version that skipped", function()
    assert.equal("stray", broken({ call("a", "unknown") }, { other = list("a") }))
    local function ending_at(version)
      local calls = { call("a", "ok", { seen = { "1,a,,a,70000000000000" } }), call("b", "ok") }
      return broken(calls, { k = { version = version, ids = { "a", "b" } } })
    end
    assert.equal("", ending_at(70000000000001))
    assert.equal("version", ending_at(70000000000000))
    assert.equal("version", ending_at(70000000000002))
  end)

  it("wants one slip for each stored payment, which is the one that its calls named", function()
    local function paid(outcome, docs, ...)
      local slips = {}
      for _, id in ipairs { ... } do
        slips[id] = { payment = "a" }
      end
      return broken({ call("a", outcome, { op = "pay", inserted = "s" }) }, docs, { slips = slips })
    end
    local stored = { k = list("a") }
    assert.equal("", paid("ok", stored, "s"))
    assert.equal("", paid("unknown", {}))
    assert.equal("slip", paid("ok", stored, "other"))
    assert.equal("slip", paid("unknown", stored))
    assert.equal("slip", paid("unknown", stored, "s", "other"))
    assert.equal("slip", paid("unknown", {}, "s"))
  end)

  it("wants another write behind each conflict", function()
    local first = call("a", "ok")
    local stale = call("b", "conflict", { origins = { "a" }, place = "2" })
    assert.equal("", broken({ first, stale, call("c", "ok") }, { k = list("a", "c") }))
    assert.equal("baseless", broken({ first, stale }, { k = list("a") }))
  end)

  it("wants each returned document to be its place in the order", function()
    local function returning(seen, replayed)
      local calls = { call("a", "ok", { seen = { seen }, replayed = replayed }), call("b", "ok") }
      return broken(calls, { k = list("a", "b") })
    end
    assert.equal("", returning("1,a,,a,1"))
    assert.equal("order", returning("2,a,b,a,2"))
    assert.equal("order", returning("2,a,a,b,2"))
    assert.equal("", returning("2,a,a,b,2", true))
    assert.equal("version", returning("1,a,,a,2"))
  end)

  it("counts no version for another program's write, and wants that write kept", function()
    local first = call("a", "ok", { seen = { "1,a,,a,1" } })
    local calls = { first, call("x", "ok", { raw = true }), call("b", "ok") }
    assert.equal("version", broken(calls, { k = list("a", "x", "b") }))
    assert.equal("", broken(calls, { k = { version = 2, ids = { "a", "x", "b" } } }))
    assert.equal("lost", broken(calls, { k = list("a", "b") }))
  end)

  it("lets a later save store a doubted id and its own in one write", function()
    local function stored_at(version, follows)
      local first = call("o", "ok", { seen = { "1,o,,o,1" } })
      local calls = { first, call("a", "unknown"), call("b", "ok", { follows = follows }) }
      return broken(calls, { k = { version = version, ids = { "o", "a", "b" } } })
    end
    assert.same({ "", "" }, { stored_at(2, "a"), stored_at(3, "a") })
    assert.same({ "version", "version" }, { stored_at(4, "a"), stored_at(2, "another") })
  end)

  it("wants other kinds of version never to repeat, and all but UUIDs to grow", function()
    local function versions(collection, first, second, stored)
      local calls = {
        call("a", "ok", { collection = collection, seen = { "1,a,,a," .. first } }),
        call("b", "ok", { collection = collection, seen = { "2,a,a,b," .. second } }),
      }
      return broken(calls, { k = { version = stored or second, ids = { "a", "b" } } })
    end
    assert.equal("", versions("dated", 99, 100))
    assert.equal("version", versions("dated", 100, 99))
    assert.equal("version", versions("dated", 99, 100, 101))
    assert.equal("", versions("named", 100, 99))
    assert.equal("version", versions("named", 99, 99))
  end)

  describe("with deletes", function()
    local function delete(outcome, ...)
      return call(nil, outcome, { collection = "remade", deleting = { ... } })
    end

    -- "a" creates a document and "b" adds to it.
    local function after(doc, ...)
      local a = call("a", "ok", { collection = "remade", seen = { "1,a,,a,1" } })
      local b = call("b", "ok", { collection = "remade", seen = { "2,a,a,b,2" } })
      return broken({ a, b, ... }, { k = doc })
    end

    it("lets a write vanish only with a delete that had seen it", function()
      assert.equal("", after(nil, delete("ok", "a", "b")))
      assert.equal("", after(nil, delete("unknown", "a"), delete("killed", "a", "b", "unsent")))
      assert.equal("lost order", after(nil, delete("ok", "a")))
      assert.equal("lost lost order order", after(nil, delete("unknown", "a")))
      assert.equal("lost lost order order", after(nil, delete("conflict", "a", "b")))
    end)

    it("takes a delete in doubt as the witness of an update that returns no document", function()
      local blind = call("c", "ok", { collection = "remade", op = "update_many" })
      assert.equal("", after(nil, blind, delete("unknown", "a", "b", "c", "unsent")))
      assert.equal("lost", after(nil, blind, delete("unknown", "a", "b")))
      local earlier, later = delete("unknown", "a", "b"), delete("unknown", "a", "b", "c")
      assert.equal("", after(nil, blind, earlier, later))
      local update = call("c", "ok", { collection = "remade", op = "update" })
      assert.equal("", after(nil, update, later))
      assert.equal("lost", after(nil, update, earlier))
      local combined = call("c", "ok", { collection = "remade" })
      assert.equal("lost", after(nil, combined, delete("unknown", "a", "b", "c")))
    end)

    it("wants a deleted document to stay away, and to be deleted once", function()
      assert.equal("", after(list("a", "b"), delete("unknown", "a", "b")))
      assert.equal("undead", after(list("a", "b"), delete("ok", "a", "b")))
      assert.equal("undead", after(nil, delete("ok", "a", "b"), delete("ok", "a", "b")))
    end)

    it("holds the rules across a key's documents", function()
      local function created(id, version, ...)
        local c = call("c", "ok", { collection = "remade" })
        return after({ version = version, ids = { "c", id } }, c, delete("ok", "a", "b"), ...)
      end
      assert.equal("", created(nil, 7))
      assert.equal("version", created(nil, 1))
      assert.equal("twice", created("b", 7))
    end)
  end)

  describe("after a heal at 10 s", function()
    local function recovering(more, ...)
      local calls = {}
      for i, times in ipairs { ... } do
        local began, ended, outcome = times[1], times[2], times[3]
        calls[i] = call(nil, outcome, { began = began, ended = ended, deadline = began + 6 })
        calls[i].writer, calls[i].journal = { killed = more.killed }, times.journal or "w"
      end
      local outages = { { from = 8, to = 10 }, more.next and { from = more.next, to = 40 } }
      return broken(calls, {}, { outages = outages, stopped = 30 })
    end

    it("wants each process to write within five seconds", function()
      local failing = { 10, 14, "unavailable" }
      assert.equal("", recovering({}, failing, { 14, 14.9, "ok" }))
      assert.equal("stuck", recovering({}, failing, { 14, 15.1, "ok" }))
      assert.equal("stuck", recovering({}, failing, { 10, 11, "ok", journal = "other" }))
      assert.equal("", recovering({ next = 14.5 }, failing))
      assert.equal("", recovering({ killed = 14.5 }, failing))
    end)

    it("takes a conflict for an answer", function()
      assert.equal("", recovering({}, { 10, 14, "unavailable" }, { 14, 14.9, "conflict" }))
    end)

    it("leaves a process time for a call from the outage", function()
      assert.equal("", recovering({}, { 9.5, 15.5, "unavailable" }, { 15.5, 16, "ok" }))
    end)

    it("lets a call wait for the lock of a killed transaction", function()
      local function beside(key, ended)
        local dead = call(nil, nil, { op = "transact", keys = { key }, journal = "dead" })
        dead.writer = { killed = 9.5 }
        local heir = call(nil, "ok", { began = 14, ended = ended, deadline = ended })
        return broken({ dead, heir }, {}, { outages = { { from = 8, to = 9 } }, stopped = 30 })
      end
      assert.not_matches("stuck", beside("k", 17))
      assert.matches("stuck", beside("other", 17))
      assert.matches("stuck", beside("k", 20))
    end)

    it("wants later calls to find the server too", function()
      assert.equal("stuck", recovering({}, { 10, 11, "ok" }, { 16, 22, "unavailable" }))
      assert.equal("", recovering({ next = 21 }, { 10, 11, "ok" }, { 16, 22, "unavailable" }))
    end)
  end)

  it("wants each document of a killed transaction written within ten seconds", function()
    local function heirs(began, ended, ...)
      local heir = call("a", "ok", { began = began, ended = ended, deadline = ended })
      local locks = { { collection = "plain", keys = { "k" }, from = 2 } }
      return broken({ heir, ... }, { k = list("a") }, { locks = locks, replica_set = true })
    end
    assert.equal("", heirs(9, 11.9))
    assert.equal("locked", heirs(9, 12.1))
    assert.equal("locked", heirs(0, 1))

    local function timed_out(key, deadline)
      return call("b", "unknown", { keys = { key }, ended = deadline, deadline = deadline })
    end
    assert.equal("", heirs(9, 11, timed_out("k", 9)))
    assert.equal("needless", heirs(9, 11, timed_out("other", 9)))
    assert.equal("needless", heirs(9, 11, timed_out("k", 14)))
  end)

  it("allows one second past the deadline, and no call that never ends", function()
    assert.equal("", broken({ call("a", "unavailable", { ended = 6.9 }) }, {}))
    assert.equal("overdue", broken({ call("a", "unavailable", { ended = 7.1 }) }, {}))
    assert.equal("overdue", broken({ call("a", nil) }, {}))
    assert.equal("overdue", broken({ call("a", nil, { writer = { killed = 8 } }) }, {}))
  end)

  it("refuses a failure that no fault explains", function()
    assert.equal("outcome", broken({ call("a", "invalid") }, {}))
    assert.equal("outcome", broken({ call("a", "duplicate_key", { collection = "named" }) }, {}))
  end)

  describe("on `unknown`", function()
    local NEEDLESS = {}

    local function reasons(fields, ids, more)
      fields.collection, fields.origins = fields.collection or "proven", fields.origins or { "o" }
      local calls = { call("a", "unknown", fields) }
      for _, id in ipairs(ids) do
        calls[#calls + 1] = id ~= "a" and call(id, "ok", { collection = fields.collection }) or nil
      end
      local result = check(calls, { k = { version = #ids, ids = ids } }, more)
      assert.equal(next(result.doubts) and 0 or 1, #result.violations)
      return result.doubts
    end

    it("allows unknown only to a call that tried until its deadline with no server", function()
      local outage = { outages = { { from = 0, to = 5 } } }
      assert.same({ unreachable = 1 }, reasons({ ended = 6 }, { "o" }, outage))
      assert.same({ ["no time"] = 1 }, reasons({ ran = 5, ended = 6 }, { "o" }))
      assert.same(NEEDLESS, reasons({ ended = 3 }, { "o" }, outage))
      assert.same(NEEDLESS, reasons({ ended = 6 }, { "o" }, { outages = { { from = 0, to = 4 } } }))
    end)

    it("allows it on a replica set only where the server could not be asked in time", function()
      local function on_a_set(fields, outage_end)
        local outages = { outage_end and { from = 0, to = outage_end } }
        return reasons(fields, { "o" }, { replica_set = true, outages = outages })
      end
      assert.same(NEEDLESS, on_a_set { collection = "plain", ended = 6 })
      assert.same(NEEDLESS, on_a_set { origins = { "a" } })
      assert.same(NEEDLESS, on_a_set { deleting = { "o" } })
      assert.same({ ["no time"] = 1 }, on_a_set { ran = 5, ended = 6 })
      assert.same({ unreachable = 1 }, on_a_set({ ended = 6 }, 3))
      assert.same(NEEDLESS, on_a_set({ ended = 6 }, 2))
      assert.same(NEEDLESS, on_a_set({ ran = 3.5, ended = 6 }, 3))
    end)

    it(
      "does not allow it on a replica set to an update whose document had just been made",
      function()
        assert.same(NEEDLESS, reasons({ op = "update" }, { "o" }, { replica_set = true }))
      end
    )

    it("allows it through mongos to a refused write whose late request could still land", function()
      local function refused(op, origins, more)
        more.replica_set = true
        local fields = { op = op, origins = origins, message = "it may still arrive" }
        return reasons(fields, { "o" }, more)
      end
      local late = { { from = 0, to = 2 } }
      local excused = { ["cannot cancel"] = 1 }
      assert.same(excused, refused("insert", { "a" }, { routed = true, delays = late }))
      assert.same(excused, refused("update", {}, { routed = true, delays = late }))
      assert.same(NEEDLESS, refused("save", { "o" }, { routed = true, delays = late }))
      assert.same(NEEDLESS, refused("update", {}, { routed = true }))
      assert.same(NEEDLESS, refused("update", {}, { delays = late }))
    end)

    it("allows it where the record has rolled over", function()
      local brief = { collection = "brief" }
      assert.same({ ["rolled over"] = 1 }, reasons(brief, { "o", "a", "b", "c", "d" }))
      assert.same(NEEDLESS, reasons(brief, { "o", "a", "b", "c" }))
    end)

    it("allows it to what a receipt cannot settle", function()
      assert.same({ ["lost delete"] = 1 }, reasons({ deleting = { "o" } }, { "o" }))
      local by_where = { op = "update_if", collection = "named" }
      assert.same({ ["lost where"] = 1 }, reasons(by_where, { "o" }))
      assert.same(NEEDLESS, reasons(by_where, { "o", "a" }))
      local returning = { op = "find_and_modify_if" }
      assert.same({ ["lost document"] = 1 }, reasons(returning, { "o", "a" }))
      assert.same(NEEDLESS, reasons(returning, { "o" }))
    end)

    it("allows it to an insert that was lost or late, but not to one that arrived", function()
      local insert, late = { origins = { "a" } }, { delays = { { from = 0, to = 2 } } }
      assert.same({ ["lost insert"] = 1 }, reasons(insert, {}))
      assert.same({ ["lost insert"] = 1 }, reasons(insert, { "a" }, late))
      assert.same(NEEDLESS, reasons(insert, { "a" }))
    end)
  end)

  describe("on a bank", function()
    local function transfer(outcome)
      return call("t", outcome, { collection = "plain_bank", keys = { "x", "y" }, amount = 30 })
    end
    local function account(balance)
      return { version = 1, ids = { "t" }, balance = balance }
    end

    it("wants a transfer in both accounts or in neither", function()
      assert.equal("", broken({ transfer("unknown") }, { x = account(70), y = account(130) }))
      assert.equal("torn total", broken({ transfer("unknown") }, { x = account(70) }))
    end)

    it("wants each balance to follow from its transfers", function()
      local doubled = { x = account(40), y = account(160) }
      assert.equal("balance balance", broken({ transfer("ok") }, doubled))
    end)

    it("wants every audit to find the opening total", function()
      assert.equal("", broken({ call(nil, "ok", { keys = { "x", "y" }, total = 200 }) }, {}))
      assert.equal("total", broken({ call(nil, "ok", { keys = { "x", "y" }, total = 170 }) }, {}))
    end)
  end)
end)

describe("the soak's journal", function()
  it("gives back each call, and waits for the rest of half a line", function()
    local path = scratch.directory() .. "/journal"
    local writing, reading, calls = journal.create(path), journal.follow(path, "w"), {}
    local first = { op = "save", keys = { "x", "y" }, began = 1.5 }
    writing:before(first)
    writing:before { op = "get" }
    first.outcome, first.message = "unknown", "two\tparts\n"
    writing:after(first)
    writing.file:write("2\toutcome=o")
    writing.file:flush()
    reading:read(calls)
    assert.same({ "x", "y" }, calls[1].keys)
    assert.same(
      { 1.5, "unknown", "two parts " },
      { calls[1].began, calls[1].outcome, calls[1].message }
    )
    assert.same({ op = "get", writer = "w", journal = path, number = 2 }, calls[2])

    writing.file:write("k\n")
    writing.file:close()
    reading:read(calls)
    assert.same({ 2, "ok" }, { #calls, calls[2].outcome })
  end)
end)
