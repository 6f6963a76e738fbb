---:checkhealth sbx
local config = require("sbx.config")
local text = require("sbx.text")

local M = {}

local PATIENCE = 30000

---@param program string
local function check_server(program)
  local answer
  local client = require("sbx_client").start({ program = program })
  client:request("close", { box = 0 }, function(failure)
    answer = failure
  end)
  client:close()
  vim.wait(PATIENCE, function()
    return answer ~= nil
  end, 10)
  if answer and answer.code == "ESRCH" then -- as it should be: there is no such box
    vim.health.ok("`" .. program .. " serve` answers")
  else
    vim.health.error(text.printable(answer and answer.message or "the server does not answer"))
  end
end

local function check_host()
  vim.health.start("This host, by `sbx doctor`")
  local output, failure = config.call_and_wait({ "doctor", "--json" }, PATIENCE)
  local report = require("sbx_client").decode(output)
  if not (report and report.checks) then
    return vim.health.error("it gave no report: " .. text.printable(failure or output))
  end
  vim.health.info(text.printable(("sbx %s on Linux %s"):format(report.version, report.kernel)))
  for _, check in ipairs(report.checks) do
    local line = text.printable(check.feature .. (check.detail and ": " .. check.detail or ""))
    if check.status == "lacking" then
      local fix = check.fix and table.concat(text.lines(check.fix), "\n")
      vim.health[check.essential and "error" or "warn"](line, fix)
    else
      vim.health[check.status == "ok" and "ok" or "info"](line)
    end
  end
end

function M.check()
  vim.health.start("The plugin")
  local settings, mistake = config.read()
  if mistake then
    vim.health.error(mistake)
  end
  if vim.fn.has("nvim-0.12") == 0 then
    vim.health.warn("it is tested only on Neovim 0.12")
  end
  if vim.fn.executable(settings.program) == 0 then
    local advice = 'Install sbx, or set vim.g.sbx = { program = "/path/to/it" }'
    return vim.health.error(settings.program .. " is not a program on your PATH", advice)
  end
  check_server(settings.program)
  check_host()
end

return M
