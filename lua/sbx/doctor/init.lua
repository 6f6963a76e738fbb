---Tries each feature on this host.
local Trial = require("sbx.doctor.trial")
local checks = require("sbx.doctor.checks")
local problem = require("sbx.problem")

local M = {}

---@class sbx.Finding
---@field name string
---@field feature string
---@field essential boolean
---@field status "ok"|"lacking"|"absent"|"untried" absent: the host has no use for it
---@field detail? string
---@field fix? string

---@param check sbx.Check
---@param trial sbx.Trial
---@return string status, string? detail, string? fix
local function try(check, trial)
  local ok, result, status = pcall(check.try, trial)
  if ok then
    return status or "ok", result
  elseif not problem.is_problem(result) then
    error(result, 0)
  end
  local failure = result --[[@as sbx.Problem]]
  return "lacking", failure.message, failure.advice
end

---If no kind of sandbox starts, the other checks would only repeat the reason.
---@param findings sbx.Finding[]
---@return boolean
local function nothing_starts(findings)
  for _, finding in ipairs(findings) do
    if finding.essential and finding.status == "ok" then
      return false
    end
  end
  return true
end

---@param report fun(finding: sbx.Finding) called as soon as each is known
---@return sbx.Finding[]
function M.examine(report)
  local findings = {}
  for index, check in ipairs(checks) do
    local finding =
      { name = check.name, feature = check.feature, essential = check.essential == true }
    if not check.essential and not check.standalone and nothing_starts(findings) then
      finding.status, finding.detail = "untried", "no sandbox starts"
    else
      local trial <close> = Trial.new()
      finding.status, finding.detail, finding.fix = try(check, trial)
    end
    findings[index] = finding
    report(finding)
  end
  return findings
end

return M
