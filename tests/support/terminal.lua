-- An interactive bash on a pty, for a test to type into and read from.
local Terminal = {}
Terminal.__index = Terminal

function Terminal.open(world, setup)
  local keys = world.base .. "/keys"
  os.execute(("rm -f %s; mkfifo %s"):format(keys, keys))
  local shell = world:command("PS1='outside> ' exec bash --norc --noediting +o history -i", setup)
  local line = ("exec %s/bin/pty sh -c %s <%s"):format(world.scratch, world.quote(shell), keys)
  local screen = io.popen(line)
  local terminal = setmetatable({ screen = screen, keys = io.open(keys, "w") }, Terminal)
  terminal:expect("outside> ")
  return terminal
end

function Terminal:press(keys)
  self.keys:write(keys)
  self.keys:flush()
end

-- Reads up to and including `text`, and returns what was read.
function Terminal:expect(text)
  local seen = ""
  while seen:sub(-#text) ~= text do
    local byte = self.screen:read(1)
    if not byte then
      error(("the terminal never showed %q; it showed:\n%s"):format(text, seen), 2)
    end
    seen = byte == "\r" and seen or seen .. byte
  end
  return seen
end

-- Types a line and waits for its echo. Then, given `text`, waits for that.
function Terminal:enter(line, text)
  self:press(line .. "\n")
  self:expect(line .. "\n")
  return text and self:expect(text)
end

-- Runs a line in the outer shell, and returns its output.
function Terminal:run(line)
  return (self:enter(line, "outside> "):gsub("outside> $", ""))
end

function Terminal:resize(rows, columns)
  self:press(string.char(0, rows, columns))
end

function Terminal:__close()
  self.keys:close()
  self.screen:close()
end

return Terminal
