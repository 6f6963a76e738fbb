local World = require("tests.support.world")

-- A client in Python, whose `ask` returns a reply and keeps the events that came before it.
local CLIENT = [[
import atexit, json, os, subprocess
server = subprocess.Popen(["sbx", "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
atexit.register(lambda: server.stdin.close() or server.wait())
events = []
def send(line): server.stdin.write(line + b"\n"); server.stdin.flush()
def receive(): return json.loads(server.stdout.readline().decode("utf-8"))
def ask(method, **params):
    send(json.dumps({"id": "x", "method": method, "params": params}).encode())
    while "event" in (message := receive()): events.append(message)
    return message.get("result") or message["error"]
def until(test):
    while not any(map(test, events)): events.append(receive())
def output(job): return "".join(e["data"] for e in events if e.get("job") == job and "data" in e)
def finish(job):
    until(lambda e: e["event"] == "exit" and e["job"] == job)
    return next(e for e in events if e["event"] == "exit" and e["job"] == job)
]]

World.each_user("the protocol", function(w)
  local function python(code)
    World.write(w.base .. "/client.py", CLIENT .. code)
    return (w:sh("python3 $BASE/client.py"))
  end

  it("goes as its page shows", function()
    World.write(w.base .. "/exchange", World.read("docs/protocol.md"):match("```jsonl\n(.-)```"))
    assert.equal(
      "hello\n",
      python([[
def has(got, wanted):
    if isinstance(wanted, dict): return all(has(got.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list): return len(got) == len(wanted) and all(map(has, got, wanted))
    return got == wanted
for line in open(os.environ["BASE"] + "/exchange", "rb"):
    if line.startswith(b">"): send(line[2:-1])
    else: got = receive(); assert has(got, json.loads(line[2:])), got
print(open("note").read(), end="")]])
    )
  end)

  it("carries any bytes, and cuts no character", function()
    assert.equal(
      "True True\nTrue True\nTrue\n",
      python([[
box = ask("open", recipe="run")["box"]
name, data = os.fsdecode(b"a\xff\n\"\\udc80"), os.fsdecode(bytes(range(256)) * 300)
job = ask("run", box=box, argv=["tee", name])["job"]
ask("input", job=job, data=data, close=True); finish(job)
print(os.fsencode(output(job)) == os.fsencode(data), ask("read", box=box, path=name)["data"] == data)
print(ask("changes", box=box)["changes"][0]["relative"] == name, ask("apply", box=box, paths=[name])["count"] == 1)
job = ask("run", box=box, argv=["sh", "-c", r"printf 'x\342\202'; read a; printf '\254'"])["job"]
until(lambda e: e.get("job") == job); ask("input", job=job, close=True); finish(job)
print(output(job) == "x\u20ac")]])
    )
  end)

  it("reads the head of a file", function()
    assert.equal(
      "[('abc', 6), ('', 6), ('abcdef', 6)] EINVAL EINVAL\n",
      python(
        [[
box = ask("open", recipe="run")["box"]
finish(ask("run", box=box, argv=["sh", "-c", "printf abcdef >f"])["job"])
def read(limit): return ask("read", box=box, path="f", limit=limit)
print([(it["data"], it["size"]) for it in map(read, (3, 0, 99))], read(-1)["code"], read(0.5)["code"])]]
      )
    )
  end)

  it("resizes, signals, diffs, discards and undoes", function()
    assert.equal(
      "True 1\n+1 1 1 1\n[{'kind': 'added', 'relative': 'a'}]\n",
      python(
        [[
box = ask("open", recipe="run")["box"]
script = "echo 1 | tee a >b; trap 'stty size' WINCH; echo ready; while :; do sleep 0.01; done"
job = ask("run", box=box, argv=["sh", "-c", script], pty={"rows": 5, "columns": 6})["job"]
until(lambda e: "ready" in output(job)); ask("resize", job=job, rows=7, columns=8)
until(lambda e: "7 8" in output(job))
print(ask("signal", job=job, signal="HUP"), finish(job)["signal"])
print(ask("diff", box=box, paths=["a"])["patch"].split()[-1], ask("discard", box=box, paths=["b"])["count"],
      ask("apply", box=box)["count"], ask("undo", box=box)["count"])
print([{k: c[k] for k in ("kind", "relative")} for c in ask("changes", box=box)["changes"] ])]]
      )
    )
  end)

  it("answers bad requests and goes on, and ends all with its input", function()
    local codes = "EBADMSG EBADMSG EBADMSG EMSGSIZE\nEINVAL EINVAL EINVAL ESRCH EINVAL\n"
    assert.equal(
      codes .. "125 ENOENT\n0 1\n",
      python([[
receive()
lines = [b"{", b"[" * 300000, b"{} {}", b" " * ((64 << 20) + 1)]
print(*(send(b"\r") or send(line) or receive()["error"]["code"] for line in lines))
box = ask("open", recipe="exec")["box"]
print(*(reply["code"] for reply in (ask("dance"), ask("open"), ask("run", box=box, argv="ls"),
    ask("input", job=99), ask("open", recipe="exec", options={"hid": "x"}))))
ending = finish(ask("run", box=box, argv=["ls"], cwd="/absent")["job"])
print(ending["code"], ending["error"]["code"])
job = ask("run", box=box, argv=["sh", "-c", "echo; exec sleep 4715"])["job"]
until(lambda e: e.get("job") == job); server.stdin.close()
print(server.wait(), subprocess.call(["pgrep", "-f", "slee[p] 4715"]))]])
    )
  end)
end, World.in_vm and { World.tester } or nil)
