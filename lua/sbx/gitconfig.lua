---Tells git settings that are only data from those that can run a program or send git elsewhere.
local M = {}

local HARMLESS = {
  "^branch%..*%.remote$",
  "^branch%..*%.pushremote$",
  "^branch%..*%.merge$",
  "^branch%..*%.rebase$",
  "^branch%..*%.description$",
  "^branch%..*%.vscode%-merge%-base$",
  "^branch%..*%.gh%-merge%-base$",
  "^remote%..*%.url$",
  "^remote%..*%.fetch$",
  "^remote%..*%.tagopt$",
  "^remote%..*%.gh%-resolved$",
  "^submodule%..*%.url$",
  "^submodule%..*%.active$",
  "^user%.name$",
  "^user%.email$",
  "^push%.default$",
  "^push%.autosetupremote$",
  "^pull%.rebase$",
  "^pull%.ff$",
  "^core%.repositoryformatversion$",
  "^core%.filemode$",
  "^core%.bare$",
  "^core%.logallrefupdates$",
  "^core%.autocrlf$",
  "^core%.ignorecase$",
}

---@class sbx.Setting
---@field key string
---@field value string

---@param setting sbx.Setting
---@return boolean
function M.is_harmless(setting)
  local key, value = setting.key, setting.value
  -- A remote's name may be a URL too. `ext::` runs a command, and a local repository its hooks.
  if key:find("%.url$") or key:find("remote$") then
    local is_address = value:find("^https?://%w")
      or value:find("^ssh://%w")
      or value:find("^%w[%w@._-]*:[^:]")
    local is_name = key:find("remote$") and (value == "." or value:find("^%w[%w_-]*$"))
    if not (is_name or is_address and not value:find("^file:")) then
      return false
    end
  end
  for _, pattern in ipairs(HARMLESS) do
    if key:find(pattern) then
      return true
    end
  end
  return false
end

---The settings in a configuration file's text, without following its includes.
---@param git sbx.Git
---@param config string
---@return sbx.Setting[]? settings nil if git cannot read it
function M.parse(git, config)
  local listing = git:ask({ "config", "--file", git:file("settings", config), "--list", "-z" })
  local settings = {}
  for entry in (listing or ""):gmatch("%Z+") do
    local key, value = entry:match("^([^\n]*)\n(.*)$")
    settings[#settings + 1] = { key = key or entry, value = value or "true" }
  end
  return listing and settings
end

---The settings of `list` that `other` lacks.
---@param list sbx.Setting[]
---@param other sbx.Setting[]
---@return sbx.Setting[]
function M.only_in(list, other)
  local present, found = {}, {}
  for _, setting in ipairs(other) do
    present[setting.key .. "\n" .. setting.value] = true
  end
  for _, setting in ipairs(list) do
    found[#found + 1] = not present[setting.key .. "\n" .. setting.value] and setting or nil
  end
  return found
end

---The keys that `after` sets anew and that are not harmless.
---@param git sbx.Git
---@param before string
---@param after string
---@return string[]
function M.risky(git, before, after)
  local settings, keys = M.parse(git, after), {}
  for _, setting in ipairs(M.only_in(settings or {}, M.parse(git, before) or {})) do
    keys[#keys + 1] = not M.is_harmless(setting) and setting.key or nil
  end
  return settings and keys or { "(unreadable)" }
end

return M
