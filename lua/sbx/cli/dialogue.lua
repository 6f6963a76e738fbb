---Questions and long output on the controlling terminal, whatever the standard streams are.
local console = require("sbx.core.console")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local say = require("sbx.cli.say")
local text = require("sbx.text")

---@class sbx.Dialogue
---@field terminal sbx.Terminal
---@field paint fun(colour: string, words: string): string
---@field private screen file*
local Dialogue = {}
Dialogue.__index = Dialogue

local PATCH_COLOURS = { ["+"] = "green", ["-"] = "red", ["@"] = "cyan", d = "bold" }

---@param terminal? sbx.Terminal opened earlier, with the modes that it had then
---@return sbx.Dialogue? dialogue nil if nobody is there to answer
function Dialogue.open(terminal)
  local attended = console.is_terminal(0) or console.is_terminal(1) or console.is_terminal(2)
  terminal = attended and (terminal or console.terminal()) or nil
  local screen = terminal and terminal:in_foreground() and io.open("/dev/tty", "w")
  if terminal and screen then
    local dialogue = { terminal = terminal, screen = screen, paint = say.painter(terminal:fd()) }
    return setmetatable(dialogue, Dialogue)
  end
end

---@param words string already escaped
function Dialogue:show(words)
  self.screen:write(words)
  self.screen:flush()
end

---@param question string
---@return string? answer trimmed, in lower case; nil after Ctrl-C or the end of input
function Dialogue:ask(question)
  local SIG = console.signals
  local signals <close> = problem.check(console.watch(SIG.INT, SIG.QUIT, SIG.TERM, SIG.HUP))
  self.terminal:prepare()
  self:show(question .. " ")
  local interrupted = process.wait(-1, signals:fd(), self.terminal:fd())
  local line = not interrupted and self.terminal:read()
  if not (line and line:find("\n$")) then
    return self:show("\n")
  end
  return line:lower():match("^%s*(.-)%s*$")
end

---A patch with its colours, and with nothing else that a terminal would act on.
---@param patch string
---@return string
function Dialogue:colour_patch(patch)
  return (
    text.printable_lines(patch):gsub("[^\n]+", function(line)
      local colour = PATCH_COLOURS[line:sub(1, 1)]
      return colour and self.paint(colour, line)
    end)
  )
end

---@param words string already escaped
function Dialogue:page(words)
  local _ <close> = problem.check(console.watch(console.signals.INT, console.signals.QUIT))
  local pager = os.getenv("PAGER") or ""
  pager = pager:find("%S") and pager or "less"
  local script = 'export LESS="${LESS-FX}R"; ' .. pager
  local result = process.run({ argv = { "/bin/sh", "-c", script }, input = words, terminal = true })
  if not result or result.code == 127 then
    self:show(words)
  end
end

return Dialogue
