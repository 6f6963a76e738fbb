---The network's options. This is loaded at every start, so the work is left to sbx.network.
local M = {}

---For every recipe.
---@type sbx.Option[]
M.common = {
  {
    name = "allow-host",
    value = "HOST[:PORT]",
    many = true,
    effect = function(box, pattern)
      box:allow_host(pattern)
    end,
    help = "Let it reach only these: example.com, *.example.com, an IPv4 address, localhost:PORT",
  },
  {
    name = "publish",
    value = "[HOST_PORT:]PORT",
    many = true,
    effect = function(box, port)
      box:publish(port)
    end,
    help = "Make this port of its loopback reachable on the host's",
  },
}

---For the recipes that set `box.own_hosts`.
---@type sbx.Option[]
M.agent = {
  {
    name = "allow-own-hosts",
    effect = function(box)
      box:allow_own_hosts()
    end,
    help = "Let it reach only the agent's own hosts, and those of --allow-host",
  },
}

return M
