---Rewrites the command lines in a text for a build in which the command has another name.
---Prose, module names and paths such as ~/.config/sbx stay as they are.

local VERBS = {}
for verb in
  ([[recipe recipes exec run enter isolate claude codex list status diff apply undo discard attach
  doctor serve help NAME AGENT]]):gmatch("%S+")
do
  VERBS[verb] = true
end

---@param text string Lua source or Markdown
---@param name string
---@return string
return function(text, name)
  return (
    text:gsub("%f[%w_./-]sbx ()", function(after)
      local rest = text:sub(after, after + 16)
      local is_command = VERBS[rest:match("^%a*")]
        or rest:find("^%%s")
        or rest:find("^%-[%a-]")
        or rest:find('^" %.%. ')
      return is_command and name .. " " or nil
    end)
  )
end
