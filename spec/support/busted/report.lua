-- busted's output: each failure as it happens, a line for each file, and the counts last.
local clock = require "spec.support.clock"
local pretty = require "pl.pretty"

local function text(message)
  return type(message) == "string" and message or pretty.write(message)
end

return function(options)
  local busted = require "busted"
  local handler = require "busted.outputHandlers.base"()
  local file, skip_reason

  local function counts()
    return handler.successesCount,
      handler.failuresCount + handler.errorsCount,
      handler.pendingsCount
  end

  local function on(event, action)
    busted.subscribe(event, function(...)
      action(...)
      io.stdout:flush()
      return nil, true
    end)
  end

  local function show_failure(element, _, message, trace)
    print(("FAIL  %s\n%s"):format(handler.getFullName(element), text(message)))
    if options.verbose and trace and trace.traceback then
      print(trace.traceback)
    end
  end

  on({ "failure" }, show_failure)
  on({ "error" }, show_failure)
  on({ "pending" }, function(_, _, message)
    skip_reason = message
  end)
  on({ "test", "end" }, function(element, _, status)
    if status == "pending" and not options.suppressPending then
      -- A spec that is declared as pending has the reason in its name.
      local reason = skip_reason and ": " .. text(skip_reason) or ""
      print("skip  " .. handler.getFullName(element) .. reason)
    end
    skip_reason = nil
  end)
  on({ "file", "start" }, function()
    file = { started = clock.now(), counts() }
  end)
  on({ "file", "end" }, function(element)
    local passed, failed = counts()
    local verdict = failed > file[2] and "bad" or "ok"
    local seconds = clock.now() - file.started
    print(("%-5s %s: %d passed in %.1f s"):format(verdict, element.name, passed - file[1], seconds))
  end)
  on({ "exit" }, function()
    print(("%d passed, %d failed, %d skipped"):format(counts()))
  end)

  return handler
end
