-- A process's transactions that have met on a document take turns at it.
local context = require "mongo_occ.call.context"
local core = require "mongo_occ.core"
local loop = require "spec.combine.loop"
local new_task = require("mongo_occ.call.task").new
local queue = require "mongo_occ.call.queue"
local support = require "spec.many.support"

describe("transactions that wait for their turn", function()
  local t, turn, order

  -- The spec has the turn at document 1, as a transaction that has lost a race would.
  before_each(function()
    t, order = loop.open(), {}
    support.seed(t, 2)
    local call = context.begin(t.client, { timeout = 1 }, nil, {})
    local task = new_task(call, t.coll, 1)
    turn = queue.enter(call, { task }, task)
  end)

  local function start(name, id)
    return t:start(function()
      return t.client:transact({ { t.coll, id or 1 } }, function(doc)
        order[#order + 1], doc.n = name, doc.n + 1
      end)
    end)
  end

  it("are woken one at a time, in the order in which they came", function()
    local later = core.now() + 60
    local function bell(since, deadline, name)
      return core.bell(t.client.pool, name or turn, deadline or later, since)
    end
    local second, first = bell(4), bell(3)
    local killed, elsewhere = bell(1, core.now()), bell(2, later, "another turn")
    local function hand_on()
      core.board_put(turn, later)
      queue.leave(turn, later)
      return { first:has_rung(), second:has_rung() }
    end
    assert.same({ true, false }, hand_on())
    assert.same({ true, true }, hand_on())
    hand_on()
    assert.same(
      { 0, false, false },
      { core.board_get(turn), killed:has_rung(), elsewhere:has_rung() }
    )
  end)

  it("take a turn that they are woken for, though it is not free", function()
    core.board_put(turn, core.now() + 60)
    local waiting = start("waiting")
    t:run_until(function()
      return core.ring(turn)
    end)
    assert(t:finish(waiting))
    assert.equal(0, core.board_get(turn))
  end)

  it("get past a killed holder and killed waiters", function()
    for _ = 1, 20 do
      start("killed").killed = true
    end
    assert(t:finish(start("alive")))
    assert.same({ { "alive" }, 1 }, { order, t:stored(1).n })
    assert.equal(0, core.board_get(turn))
  end)

  loop.across_pcall(it, pending)("get the turn from a function that raises", function()
    queue.leave(turn, core.board_get(turn))
    local raised = {}
    local ok, problem = pcall(t.client.transact, t.client, { { t.coll, 1 } }, function(doc)
      if doc.n == 0 then
        t:update(1, { ["$inc"] = { n = 1, version = 1 } })
      else
        assert.is_true(core.board_get(turn) > 0)
        error(raised)
      end
    end)
    assert.same({ false, true, 0 }, { ok, problem == raised, core.board_get(turn) })
  end)

  it("see a turn that another thread frees just before they begin to wait", function()
    core.board_put(turn, core.now() + 60)
    function t.host.is_exiting() -- It is asked between the look at the turn and the wait.
      queue.leave(turn, core.board_get(turn))
      t.host.is_exiting = nil
    end
    local entering = t:start(function()
      local call = context.begin(t.client, { timeout = 60 }, nil, {})
      local task = new_task(call, t.coll, 1)
      return queue.enter(call, { task }, task)
    end)
    assert.equal(turn, entering.results and entering.results[1])
  end)

  it("hold up no other document", function()
    core.board_put(turn, core.now() + 60)
    local waiting = start("waiting")
    assert(t:finish(start("other", 2)))
    assert.same({ "other" }, order)
    t.client:close()
    assert.equal("closed", select(3, t:finish(waiting)).kind)
  end)
end)
