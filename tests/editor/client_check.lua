local World = require("tests.support.world")
local fixture = require("tests.editor.fixture")

-- `ask` and `run` wait, by turning the loop.
local PRELUDE = [[
local sbx, uv = require("sbx_client"), require("luv")
local function await(done) while not done() do if vim then vim.wait(1) else uv.run("once") end end end
local function ask(client, method, params)
  local answer
  client:request(method, params, function(err, result) answer = err or result end)
  assert(not answer, "called back too early")
  await(function() return answer end)
  return answer
end
local function run(client, params, input)
  local parts, ending = {}, nil
  local job = client:run(params, { on_output = function(data) parts[#parts + 1] = data end, on_exit = function(it) ending = it end })
  job:write(input or ""); job:write()
  await(function() return ending end)
  return table.concat(parts), ending
end
local function say(...) io.write(table.concat({ ... }, " "), "\n") end
]]

for host, command in pairs({ luajit = "luajit", Neovim = fixture.NVIM .. " -l" }) do
  World.each_user("the client in " .. host, function(w)
    local function line(code)
      World.write(w.base .. "/script.lua", code)
      return ("LUA_PATH='%s/clients/?.lua;;' %s $BASE/script.lua"):format(fixture.top, command)
    end
    local function lua(code)
      return (w:sh(line(PRELUDE .. code) .. "; " .. fixture.SETTLE))
    end
    local function server(script)
      World.write(w.base .. "/server", "#!/bin/sh\n" .. script)
      w:as_root("chmod 755 $BASE/server")
    end

    it("works as its page shows", function()
      local blocks = fixture.blocks("docs/protocol.md", "lua")
      assert.equal(1, #blocks)
      local wait = "vim.wait(20000, function() return client.ended end)"
      local code = host == "Neovim" and blocks[1]:gsub('require%("luv"%).run%(%)', wait)
        or blocks[1]
      assert.matches("^hello\n0%s1\n?hello\n$", (w:sh(line(code) .. " 2>&1; cat note")))
    end)

    it("carries any bytes both ways", function()
      assert.equal(
        "true true true true\n",
        lua(
          [[
local client, bytes = sbx.start(), {}
math.randomseed(1)
for index = 1, 200000 do bytes[index] = string.char(math.random(0, 255)) end
local name = "a\255\n\"\\udc80\\\128 \237\178\128 \226\130\172 \240\159\146\128\192\128"
local data = table.concat(bytes) .. name
local box = ask(client, "open", { recipe = "run" }).box
local echoed = run(client, { box = box, argv = { "tee", name } }, data)
local listed, read = ask(client, "changes", { box = box }).changes[1].relative, ask(client, "read", { box = box, path = name }).data
ask(client, "apply", { box = box, paths = { name } })
say(tostring(echoed == data), tostring(listed == name), tostring(read == data), tostring(io.open(name):read("*a") == data))]]
        )
      )
    end)

    it("resizes and signals a job that has only just been asked for", function()
      assert.equal(
        "7 8\r\n 15\n125 ESRCH\nEMSGSIZE\n",
        lua([[
local client, output, ending = sbx.start(), "", nil
local box = ask(client, "open", { recipe = "exec" }).box
local job
job = client:run({ box = box, argv = { "sh", "-c", "read a; stty size; exec sleep 100" }, pty = true }, {
  on_output = function(data) output = output .. data; if output:find("8\r\n") then job:signal("TERM") end end,
  on_exit = function(it) ending = it end })
job:resize(7, 8); job:write("\n")
await(function() return ending end)
say(output:sub(3), ending.signal)
_, ending = run(client, { box = 99, argv = { "true" } })
say(ending.code, ending.error.code)
say(ask(client, "read", { box = box, path = ("x"):rep(2 ^ 26) }).code)]])
      )
    end)

    local ALL_WAIT = [[
local told = {}
local function tell(err) told[#told + 1] = err.code; told.message = err.message end
local client = sbx.start({ program = os.getenv("BASE") .. "/server", on_close = tell })
client:run({}, { on_exit = function(ending) tell(ending.error) end })
client:request("changes", {}, tell)
client:request("read", { path = ("x"):rep(2 ^ 21) }, tell)
await(function() return told[4] end)
say(table.concat(told, " "), ask(client, "open").code, (told.message:gsub("/[%w/._-]*/", "")))]]

    it("tells everyone when the server cannot start", function()
      assert.matches("^" .. ("ENOENT "):rep(5) .. "cannot start server .*`program`", lua(ALL_WAIT))
    end)

    it("tells everyone when the server dies", function()
      server(
        [[read line; echo '{"id": 1, "result": {"job": 2}}'; echo oh >&2; printf '{"id'; kill -9 $$]]
      )
      assert.equal(("EPIPE "):rep(5) .. "`server serve` ended with signal 9: oh\n", lua(ALL_WAIT))
    end)

    it("refuses a server that speaks something else", function()
      for _, greeting in ipairs({ '{"event": "ready", "protocol": 2}', "usage: other" }) do
        server(("echo '%s'; cat >/dev/null"):format(greeting))
        assert.matches("^" .. ("EPROTO "):rep(5), lua(ALL_WAIT))
      end
    end)

    it("takes time linear in one long line, and in many short ones", function()
      server([[read line; printf '{"id": 1, "result": {"job": 2}}\n'
        yes '{"event": "output", "job": 2, "data": "x"}' | head -n $((COUNT * 20000))
        printf '{"event": "output", "job": 2, "data": "'
        yes 'abcdefghijklmnopqrstuvwxyz\udcff' | head -n $((COUNT * 50000)) | tr -d '\n'
        printf '"}\n{"event": "exit", "job": 2, "code": 0}\n'; cat >/dev/null]])
      local small, large = lua([[
for _, count in ipairs({ 1, 10 }) do
  uv.os_setenv("COUNT", tostring(count))
  local began, client = os.clock(), sbx.start({ program = os.getenv("BASE") .. "/server" })
  assert(#run(client, {}) == count * (20000 + 50000 * 27))
  say(os.clock() - began)
  client:close()
end]]):match("(%S+)\n(%S+)")
      assert.is_true(tonumber(large) < 30 * tonumber(small), small .. " " .. large)
    end)
  end)
end
