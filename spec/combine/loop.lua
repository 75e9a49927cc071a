-- A game loop for specs that need exact control over who runs when, and who is killed.
--
--   local game = loop.open(db_options)    -- a db fixture whose client suspends
--   local call = game:start(function() return game.coll:modify(1, fn) end)
--   game:finish(call)                     -- its results
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local polling = require "mongo_occ.host.polling"

local loop = {}

local YIELDS_ACROSS_PCALL = _VERSION ~= "Lua 5.1" or jit ~= nil

local unpack = table.unpack or unpack

local function pack(...)
  return { n = select("#", ...), ... }
end

-- The polling host, except that a killed call is never resumed, as in nginx after a client abort.
local function mortal(frames, calls)
  local function event()
    local inner = frames.event()
    return {
      wake = function()
        inner:wake()
      end,
      wait = function(_, seconds)
        inner:wait(seconds)
        local call = calls[coroutine.running()]
        if call and call.killed then
          coroutine.yield()
        end
      end,
    }
  end
  return { event = event, watch = frames.watch, spawn = frames.spawn, suspends = frames.suspends }
end

-- The `it` for specs that yield across pcall, as a combined function does. Lua 5.1 cannot.
function loop.across_pcall(it, pending)
  return YIELDS_ACROSS_PCALL and it or pending
end

function loop.open(options)
  options = options or {}
  local frames, calls = polling.new(), {}
  local host = mortal(frames, calls)
  options.client = options.client or {}
  options.client.host = host
  local game = db.open(options)
  game.host = host

  function game.start(_, work)
    local call = {}
    local thread = coroutine.create(function()
      call.results = pack(work())
    end)
    calls[thread] = call
    assert(coroutine.resume(thread))
    return call
  end

  function game.run_until(_, condition)
    local deadline = clock.now() + 30
    while not condition() do
      assert(clock.now() < deadline, "the loop made no progress")
      frames:poll()
      clock.sleep(0.0005)
    end
  end

  function game.is_idle()
    return not frames:poll()
  end

  function game:finish(call)
    self:run_until(function()
      return call.results
    end)
    return unpack(call.results, 1, call.results.n)
  end

  -- From inside a call.
  function game.sleep(_, seconds)
    local event, moment = host.event(), clock.now() + seconds
    while clock.now() < moment do
      event:wait(moment - clock.now())
    end
  end

  -- The function of a call that others are to queue behind. On a busy machine, a call that only
  -- reads can be answered before it would yield.
  function game.linger()
    game:sleep(YIELDS_ACROSS_PCALL and 0.001 or 0)
  end

  return game
end

return loop
