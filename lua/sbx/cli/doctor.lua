---`sbx doctor`: what this host gives and lacks, and the fixes.
local doctor = require("sbx.doctor")
local fs = require("sbx.core.fs")
local say = require("sbx.cli.say")
local text = require("sbx.text")
local user = require("sbx.user")

local M = {}

local paint = say.painter(1)

---@param finding sbx.Finding
local function print_finding(finding)
  local lacking = finding.essential and "red" or "yellow"
  local colour = ({ ok = "green", lacking = lacking })[finding.status] or "dim"
  local detail = finding.detail and ": " .. text.printable(finding.detail) or ""
  io.stdout:write(
    paint(colour, ("%-8s"):format(finding.status)),
    " ",
    finding.feature,
    detail,
    "\n"
  )
  io.stdout:flush()
end

---Prints each fix once, under the features that need it.
---@param findings sbx.Finding[]
local function print_fixes(findings)
  local fixes, features = {}, {}
  for _, finding in ipairs(findings) do
    if finding.fix then
      fixes[#fixes + 1] = not features[finding.fix] and finding.fix or nil
      features[finding.fix] = features[finding.fix] or {}
      table.insert(features[finding.fix], finding.feature)
    end
  end
  for _, fix in ipairs(fixes) do
    io.stdout:write("\n", paint("bold", table.concat(features[fix], "; ")), "\n")
    for line in fix:gmatch("[^\n]+") do
      io.stdout:write("  ", text.printable(line), "\n")
    end
  end
end

---@param args { json?: boolean }
---@return integer status 1 if the host lacks something essential
function M.main(args)
  local report = {
    version = require("sbx").version,
    kernel = (fs.read("/proc/sys/kernel/osrelease") or "unknown"):match("[^\n]*"),
    uid = user.uid,
    ok = true,
  }
  if not args.json then
    local heading = "Version %s on Linux %s, as user %d\n\n"
    io.stdout:write(heading:format(report.version, text.printable(report.kernel), report.uid))
  end
  report.checks = doctor.examine(args.json and function() end or print_finding)
  for _, finding in ipairs(report.checks) do
    report.ok = report.ok and (finding.status == "ok" or not finding.essential)
  end
  if args.json then
    io.stdout:write(require("sbx.json").encode(report), "\n")
  else
    print_fixes(report.checks)
  end
  return report.ok and 0 or 1
end

return M
