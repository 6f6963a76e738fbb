---An answer from sbx can come late. If it took the focus then, it would get keys that were meant
---for something else, and in a list, a diff or a question those apply and discard.
local text = require("sbx.text")

local M = {}

---@class sbx.nvim.Focus where a person was on asking for something
---@field window integer
---@field buffer integer
---@field mode string
local Focus = {}
Focus.__index = Focus

---@return sbx.nvim.Focus
function M.note()
  return setmetatable({
    window = vim.api.nvim_get_current_win(),
    buffer = vim.api.nvim_get_current_buf(),
    mode = vim.fn.mode(),
  }, Focus)
end

---Whether the person is still there, and has not begun to type.
---@param otherwise? string what to tell them if not
---@return boolean
function Focus:is_kept(otherwise)
  local now = M.note()
  local is_idle = now.mode == self.mode or now.mode == "n" or now.mode == "r"
  local is_kept = is_idle and now.window == self.window and now.buffer == self.buffer
  if otherwise and not is_kept then
    text.say("you had moved on, so " .. otherwise, "WARN")
  end
  return is_kept
end

return M
