---What both brokers do to a box.
local Tool = require("sbx.network.tool")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

local M = {}

local PRIVATE_DIRECTORY, PRIVATE_FILE = 448, 384 -- 0700, 0600

---@param given string|string[]|nil in a string, spaces or commas separate them
---@param what string
---@return string[]
function M.names(given, what)
  local list = {}
  if type(given) == "string" then
    for name in given:gmatch("[^%s,]+") do
      list[#list + 1] = name
    end
    return list
  end
  for index, name in ipairs(type(given) == "table" and given or { given }) do
    if type(name) ~= "string" then
      problem.mistake("%s must be a string or a list of strings", what)
    else
      list[index] = name:match("^%s*(.*%S)") or name
    end
  end
  return list
end

---The name in `known` that was meant, whatever its letter case.
---@param name string
---@param known table<string, any>
---@param what string
---@return string
function M.choose(name, known, what)
  local names, alike = paths.sorted(known), {}
  for _, other in ipairs(names) do
    alike[#alike + 1] = other:lower() == name:lower() and other or nil
  end
  return known[name] and name
    or #alike == 1 and alike[1]
    or problem.raise(
      "there is no %s '%s'; there are: %s",
      what,
      name,
      names[1] and table.concat(names, ", ") or "none"
    )
end

---Hides the user's own configuration. It holds credentials, and names programs to run outside.
---@param box sbx.Box
---@param path string
---@return string real
function M.conceal(box, path)
  local real = box:resolve(path)
  box:hide(real)
  return real
end

---Raises if the sandbox could still plant a file that the broker's tool will read. Only the
---finished box can tell.
---@param box sbx.Box
---@param files string[]
function M.check_out_of_reach(box, files)
  for _, file in ipairs(files) do
    local absent = paths.resolve(file)
    -- What is absent cannot be hidden where writes are real.
    while not fs.stat(paths.parent(absent) or "/") do
      absent = paths.parent(absent) --[[@as string]]
    end
    local plantable = not fs.stat(absent) and Tool.is_exposed(box, paths.parent(absent) or "/")
    local rule = box.rules[paths.resolve(file)]
    local is_hidden = rule and rule.kind == "hide" and paths.resolve(file) == file
    if plantable or not is_hidden and Tool.is_exposed(box, file) then
      problem.raise(
        "the sandbox could write %s, which a broker uses outside; do not make it writable",
        file
      )
    end
  end
end

---Adds the files that a part of a command line names, such as a script for a shell.
---@param files string[]
---@param words string
function M.add_named_files(files, words)
  local spelled = words:gsub("%${?HOME}?/", "~/")
  for _, pattern in ipairs({ "~?/[^\"'%z]*", "~?/[^%s\"';&|%z]*" }) do -- with spaces, and without
    for word in spelled:gmatch(pattern) do
      local file = paths.expand(word, "/", user.home)
      files[#files + 1] = (fs.stat(file, true) or {}).type == "file" and file or nil
    end
  end
end

---@param box sbx.Box
---@param directory string
---@param config string
---@return string path of the file
function M.place_config(box, directory, config)
  box:tmpfs(directory, PRIVATE_DIRECTORY)
  return box:add_rule(directory .. "/config", { kind = "file", text = config, mode = PRIVATE_FILE })
end

return M
