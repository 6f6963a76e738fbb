---Closes off the host's sockets where a sandbox sees the host's own directories, and opens those of
---container engines on request.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

local M = {}

---Where servers put their sockets later on. Those marked true are made now, so as to be covered.
local PLACES = {
  ["/tmp/tmux-UID"] = true,
  ["/tmp/cc-daemon-UID"] = true,
  ["/tmp/.X11-unix"] = false,
  ["/tmp/.ICE-unix"] = false,
  ["/tmp/emacsUID"] = true,
  ["/tmp/zellij-UID"] = true,
}

---Without Landlock: masks the sockets that exist, and the usual places of later ones.
---@param box sbx.Box
function M.mask(box)
  local function mask(path)
    local real = paths.resolve(path)
    local rule, stat = paths.nearest(box.rules, real), fs.stat(real)
    if stat and stat.type == "socket" and rule and rule.kind == "bind" and not box.rules[real] then
      box.rules[real] = { kind = "hide", optional = true }
    end
  end
  for place, make in pairs(PLACES) do
    local path = place:gsub("UID", user.uid)
    local rule = paths.nearest(box.rules, path)
    if make and rule and rule.kind == "bind" then
      fs.mkdir(path, 448)
    end
    local stat = rule and rule.kind == "bind" and fs.stat(path)
    if stat and stat.type == "directory" then
      box.rules[path] = box.rules[path] or { kind = "tmpfs", mode = stat.mode }
    end
  end
  for path in (fs.read("/proc/net/unix") or ""):gmatch(" (/[^\n]+)") do
    mask(path)
  end
  -- That table has only the names by which this network's servers bound their sockets.
  for _, directory in ipairs({ "/tmp", "/var/tmp", box.cwd }) do
    for name, type in pairs(fs.list(directory) or {}) do
      if type == "socket" then
        mask(directory .. "/" .. name)
      end
    end
  end
end

local ENGINES = {
  docker = { variable = "DOCKER_HOST", socket = "docker.sock", files = "~/.docker" },
  podman = {
    variable = "CONTAINER_HOST",
    socket = "podman/podman.sock",
    files = "~/.config/containers/auth.json",
  },
}

---@param box sbx.Box
---@param name "docker"|"podman"
function M.allow_engine(box, name)
  local engine = ENGINES[name]
  local chosen = (os.getenv(engine.variable) or ""):match("^unix://(/.*)")
  local runtime = user.path_variable("XDG_RUNTIME_DIR") or "/run"
  local candidates =
    { chosen or runtime .. "/" .. engine.socket, not chosen and "/run/" .. engine.socket or nil }
  for _, socket in ipairs(candidates) do
    if fs.stat(socket, true) then
      box:socket(socket)
      box:env(engine.variable, "unix://" .. socket)
      box.rules["/run/sbx/bin/" .. name] = nil
      return box.rules[box:resolve(engine.files)] and box:show(engine.files)
    end
  end
  problem.raise("there is no socket at %s; start %s first", candidates[#candidates], name)
end

local EXPLANATIONS = {
  docker = "start sbx with --allow-docker",
  podman = "start sbx with --allow-podman",
  virsh = "start sbx with --allow-socket /run/libvirt/libvirt-sock",
}

---Puts programs first on PATH that say why these commands cannot work.
---@param box sbx.Box
function M.explain_engines(box)
  for name, way in pairs(EXPLANATIONS) do
    local words = ("%s: sbx hides its socket, which leads out of the sandbox;"):format(name)
      .. (" to allow it, %s."):format(way)
    local script = ("#!/bin/sh\necho '%s' >&2\nexit 1\n"):format(words)
    box.rules["/run/sbx/bin/" .. name] = { kind = "file", text = script, mode = 365 }
  end
  box:env("PATH", "/run/sbx/bin:" .. (os.getenv("PATH") or "/usr/local/bin:/usr/bin:/bin"))
  box:prepare(function()
    for _, socket in ipairs(box.sockets) do
      for name, part in pairs({ docker = "/docker", podman = "/podman", virsh = "/libvirt/" }) do
        if socket:find(part, 1, true) then
          box.rules["/run/sbx/bin/" .. name] = nil
        end
      end
    end
  end)
end

return M
