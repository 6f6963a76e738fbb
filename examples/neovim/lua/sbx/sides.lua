---The two versions of a change, as lines to compare.
local text = require("sbx.text")

local M = {}

---Neovim compares in the foreground, so of a longer file, as of a binary one, only the head shows.
local MAX_TEXT, MAX_LINES, HEAD = 2 ^ 20, 40000, 4096

---@class sbx.nvim.Version
---@field type? string nil if there is none
---@field data? string a link's text, or all or the head of a file
---@field size? integer
---@field failure? string

---@class sbx.nvim.Side
---@field lines string[]
---@field note? string
---@field is_text? boolean

---@param version sbx.nvim.Version
---@return boolean
local function is_binary(version)
  return (version.data or ""):find("\0", 1, true) ~= nil
end

---@param read fun(limit: integer, callback: fun(version: sbx.nvim.Version))
---@param callback fun(version: sbx.nvim.Version)
local function read_enough(read, callback)
  read(HEAD, function(head)
    if head.data and head.size > HEAD and head.size <= MAX_TEXT and not is_binary(head) then
      return read(MAX_TEXT, callback)
    end
    callback(head)
  end)
end

---@param path string
---@param callback fun(version: sbx.nvim.Version)
local function read_host(path, callback)
  local uv = vim.uv
  uv.fs_lstat(path, function(_, stat)
    if not stat or stat.type ~= "file" and stat.type ~= "link" then
      return callback({ type = stat and stat.type })
    elseif stat.type == "link" then
      return uv.fs_readlink(path, function(failure, target)
        callback({ type = "symlink", data = target, failure = failure })
      end)
    end
    read_enough(function(limit, give)
      uv.fs_open(path, uv.constants.O_RDONLY + uv.constants.O_NONBLOCK, 0, function(failure, fd)
        if not fd then
          return give({ failure = failure })
        end
        uv.fs_read(fd, limit, 0, function(why, data)
          uv.fs_close(fd)
          give({ type = "file", data = data, size = stat.size, failure = why })
        end)
      end)
    end, callback)
  end)
end

---`read` follows a link, so its text is taken from the last hunk of its patch.
---@param patch string
---@return string
local function link_in(patch)
  local lines = {}
  for sign, line in (patch:match(".*\n@@ [^\n]*(\n.*)") or ""):gmatch("\n(.)([^\n]*)") do
    lines[#lines + 1] = (sign == "+" or sign == " ") and line or nil
  end
  return table.concat(lines, "\n")
end

---@param sandbox sbx.nvim.Sandbox
---@param change sbx.nvim.Change
---@param callback fun(version: sbx.nvim.Version, mode: string?)
local function read_sandbox(sandbox, change, callback)
  local function with_patch(use)
    sandbox:request("diff", { paths = { change.path } }, function(failure, result)
      use(result and result.patch or "", failure and failure.message)
    end)
  end
  if change.kind == "deleted" then
    return callback({})
  elseif change.type == "symlink" then
    return with_patch(function(patch, failure)
      callback({ type = "symlink", data = link_in(patch), failure = failure })
    end)
  elseif change.type ~= "file" then
    return callback({ type = change.type })
  end
  read_enough(function(limit, give)
    sandbox:request("read", { path = change.path, limit = limit }, function(failure, result)
      give(failure and { failure = failure.message } or vim.tbl_extend("keep", result, change))
    end)
  end, function(version)
    if not version.data or #version.data < version.size then
      return callback(version)
    end
    with_patch(function(patch)
      callback(
        version,
        patch:find("\nnew [file ]*mode 100755\n") and "now executable"
          or patch:find("\nold mode 100755\n") and "no longer executable"
          or nil
      )
    end)
  end)
end

---@param data string
---@return string[]
local function hex_dump(data)
  local lines = {}
  for start = 1, math.min(#data, HEAD), 8 do
    local bytes = data:sub(start, start + 7)
    local digits = (" %02x"):rep(#bytes):format(bytes:byte(1, -1))
    lines[#lines + 1] = ("%04x%-24s %s"):format(start - 1, digits, (bytes:gsub("[^ -~]", ".")))
  end
  return lines
end

---@param version sbx.nvim.Version
---@return sbx.nvim.Side
local function present(version)
  local data = version.data or ""
  if version.failure then
    return { lines = text.lines(version.failure), note = "cannot be read" }
  elseif version.type == "symlink" then
    return { lines = { "-> " .. text.name(data) }, note = "symlink" }
  elseif version.type ~= "file" then
    return { lines = {}, note = version.type or "absent" }
  end
  local size = text.count(version.size or 0, "byte")
  local cut = (", first %d shown"):format(HEAD)
  if is_binary(version) then
    return {
      lines = hex_dump(data),
      note = "binary, " .. size .. (version.size > HEAD and cut or ""),
    }
  end
  local lines = vim.split(data, "\n", { plain = true })
  local note = #data < version.size and size .. cut
    or data == "" and "empty"
    or lines[#lines] ~= "" and "no newline at the end"
    or nil
  lines[#lines] = lines[#lines] ~= "" and lines[#lines] or nil
  if #lines > MAX_LINES then
    note = ("%d lines, first %d shown"):format(#lines, MAX_LINES)
    lines = vim.list_slice(lines, 1, MAX_LINES)
  end
  return { lines = lines, note = note, is_text = true }
end

---@param sandbox sbx.nvim.Sandbox
---@param row sbx.nvim.Row
---@param callback fun(host: sbx.nvim.Side, inside: sbx.nvim.Side)
function M.load(sandbox, row, callback)
  read_sandbox(sandbox, row, function(new, mode)
    read_host(
      row.path,
      vim.schedule_wrap(function(old)
        local host, inside = present(old), present(new)
        local extra = mode
        if not mode and old.size and new.size and old.data == new.data then
          local whole = #old.data == old.size and old.size == new.size
          extra = whole and "same bytes; its mode, owner or xattrs changed" or "same so far"
        end
        inside.note = extra and extra .. (inside.note and "; " .. inside.note or "") or inside.note
        callback(host, inside)
      end)
    )
  end)
end

return M
