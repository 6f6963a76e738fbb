-- A busted output handler: one line for each test as it ends, then the failures and the count.
return function()
  local busted = require("busted")
  local handler = require("busted.outputHandlers.base")()
  local MARKS = { success = "ok", pending = "SKIP" }

  busted.subscribe({ "test", "end" }, function(element, _, status)
    local mark, seconds = MARKS[status] or "FAIL", element.duration or 0
    print(("%-4s %5.1fs  %s"):format(mark, seconds, handler.getFullName(element)))
    io.stdout:flush()
    return nil, true
  end)

  busted.subscribe({ "exit" }, function()
    local lists = { SKIP = handler.pendings, FAIL = handler.failures, ERROR = handler.errors }
    for _, mark in ipairs({ "SKIP", "FAIL", "ERROR" }) do
      for _, entry in ipairs(lists[mark]) do
        print(("\n%s %s\n%s"):format(mark, entry.name, entry.message))
      end
    end
    local failed = handler.failuresCount + handler.errorsCount
    local skipped = handler.pendingsCount > 0 and (", %d skipped"):format(handler.pendingsCount)
    print(("%d passed, %d failed%s"):format(handler.successesCount, failed, skipped or ""))
    return nil, true
  end)
  return handler
end
