---The credential_process of a sandbox: it asks the broker for one profile's credentials.
local Loop = require("sbx.network.loop")
local net = require("sbx.core.net")
local problem = require("sbx.problem")

local M = {}

M.DIRECTORY = "/run/sbx/aws"
M.SOCKET = M.DIRECTORY .. "/socket"

---The request is a line with the profile's number. The answer is a line of JSON, or of words.
---@param number? string
---@return integer status
function M.main(number)
  local loop <close> = Loop.new()
  local answer, reason
  loop:spawn(function()
    local socket <close>, message = loop:connect({ M.SOCKET })
    reason = message
    if socket then
      loop:write(socket, (number or "") .. "\n")
      answer, reason = loop:read_until(socket, "\n", 64 * 1024, net.clock() + 200)
    end
  end)
  loop:run(function()
    return reason ~= nil
  end)
  if not answer then
    problem.raise("cannot reach the AWS broker at %s: %s", M.SOCKET, reason)
  elseif answer:sub(1, 1) ~= "{" then
    problem.raise("%s", answer)
  end
  io.stdout:write(answer, "\n")
  return 0
end

return M
