---The settings in `vim.g.sbx`, and running the program for what the protocol does not cover.
local M = {}

---@class sbx.nvim.Config
---@field program string
---@field recipe string for `:Sbx run` and `:Sbx shell` when no sandbox is open

---@return sbx.nvim.Config config, string? mistake
function M.read()
  local config, given = { program = require("sbx_client").program, recipe = "run" }, vim.g.sbx
  if given ~= nil and type(given) ~= "table" then
    return config, "vim.g.sbx must be a table; see :help sbx-settings"
  end
  for key, value in pairs(given or {}) do
    if type(value) ~= "string" or not config[key] then
      return config,
        ("vim.g.sbx takes the strings `program` and `recipe`, not this `%s`"):format(key)
    end
    config[key] = value
  end
  config.program = config.program:gsub("^~/", function()
    return vim.uv.os_homedir() .. "/"
  end)
  return config
end

---@param arguments string[]
---@param callback fun(failure: string?, output: string)
function M.call(arguments, callback)
  local program = M.read().program
  local done = vim.schedule_wrap(callback)
  local started = pcall(vim.system, { program, unpack(arguments) }, {}, function(result)
    local complaint = result.stderr ~= "" and result.stderr or program .. " failed"
    done(result.code + result.signal ~= 0 and vim.trim(complaint) or nil, result.stdout)
  end)
  if not started then
    done(("cannot start %s; see :checkhealth sbx"):format(program), "")
  end
end

---For completion and :checkhealth, which Neovim wants answered at once. Ctrl-C stops the wait.
---@param arguments string[]
---@param milliseconds integer
---@return string output, string? failure
function M.call_and_wait(arguments, milliseconds)
  local output, failure = nil, "it did not answer in time" ---@type string?, string?
  M.call(arguments, function(...)
    failure, output = ...
  end)
  vim.wait(milliseconds, function()
    return output ~= nil
  end, 2)
  return output or "", failure
end

return M
