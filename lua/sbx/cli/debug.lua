---`--debug`: the plan, one line for each step.
local design = require("sbx.design")
local paths = require("sbx.path")
local text = require("sbx.text")

local M = {}

---@param fields table<string, any>
---@param skipped table<string, true>
---@return string
local function describe(fields, skipped)
  local words = {}
  for _, key in ipairs(paths.sorted(fields)) do
    local value = fields[key]
    if value and not skipped[key] then
      value = type(value) == "table" and table.concat(value, ",") or value
      value = key == "mode" and ("%04o"):format(value) or value
      value = math.type(value) and math.tointeger(value) or value
      words[#words + 1] = value == true and key or key .. "=" .. text.shell_word(tostring(value))
    end
  end
  return table.concat(words, " ")
end

---@param label string
---@param words string
local function line(label, words)
  io.stdout:write(("%-11s%s\n"):format(label, words):gsub(" +\n", "\n") .. "")
end

---@param box sbx.Box
---@param command string[]
---@return integer status
function M.print(box, command)
  local plan, layout = design.plan(box)
  line("namespaces", "mount pid " .. describe(design.namespaces(box), {}))
  for _, step in ipairs(plan.steps) do
    local details = describe(step, { op = true, target = true, mtime = true })
    line(step.op, text.shell_word(step.target) .. " " .. details)
  end
  for _, entry in ipairs(layout.notes) do
    line("note", text.printable(entry.text))
  end
  if box.keeping or box.preparations[1] then
    line(
      "note",
      "layers on disk, and the protection of git and of settings, are added at the start"
    )
  end
  line("confine", "no_new_privs seccomp " .. describe(plan, { steps = true, timeout = true }))
  for _, words in ipairs(rawget(box, "network") and require("sbx.network").describe(box) or {}) do
    line("network", words)
  end
  line("limits", next(box.limits) and describe(box.limits, {}) or "none")
  for _, name in ipairs(paths.sorted(box.variables)) do
    -- A value may be a secret, and this text gets pasted into bug reports.
    line(box.variables[name] and "set" or "unset", text.shell_word(name))
  end
  line("directory", text.shell_word(box.cwd))
  line("command", text.shell_line(command))
  return 0
end

return M
