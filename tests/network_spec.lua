local Site = require("tests.network.site")
local World = require("tests.support.world")

local SERVERS = ('"$CHECKOUT/tests/network/servers.sh"; %s/bin/traffic serve 7100'):format(
  World.scratch
)

-- Each prints "hello" if it reaches $1.
local CLIENTS = {
  { "curl", "curl -sS --cacert $SITE/cert.pem https://$1/" },
  {
    "git",
    "git clone -q http://$1/repo.git $1 && git -C $1 rev-parse -q --verify HEAD >&2 && echo hello",
  },
  {
    "Python",
    [[python3 -c "import urllib.request as u
print(*u.urlopen('http://$1').read().decode().split())"]],
  },
  {
    "ssh",
    "install -m 600 $SITE/user_key key; ssh -i key -o StrictHostKeyChecking=no"
      .. " -o UserKnownHostsFile=/dev/null tester@$1 echo hello",
  },
  {
    "Node's fetch",
    [[node -e "fetch('http://$1/').then(r => r.text()).then(t => process.stdout.write(t))"]],
    heavy = true,
  },
  {
    "Java",
    [[echo 'class Get { public static void main(String[] a) throws Exception {
        new java.net.URL("http", a[0], "/").openStream().transferTo(System.out); } }' >Get.java
      [ -e Get.class ] || javac -J-XX:TieredStopAtLevel=1 -nowarn Get.java; java -cp . Get $1]],
    heavy = true,
  },
}

-- A script that prints "hello" or "no" for each host.
local function visits(hosts)
  return ("for to in %s; do curl -s $to || echo no; done"):format(hosts)
end

Site.each_user("the network", SERVERS, function(w, site)
  local function inside(options, script)
    return ("sbx exec %s bash -c %s"):format(options, World.quote(script))
  end

  local function python(options, code)
    World.write(w.base .. "/client.py", "import hashlib, os, socket, struct, time\n" .. code)
    return w:sh(("sbx exec %s python3 $BASE/client.py"):format(options))
  end

  local function policy(fields)
    World.write(
      w.base .. "/policy.lua",
      ('return require("sbx").recipe({ extends = "exec", %s })'):format(fields)
    )
    return "sbx recipe $BASE/policy.lua "
  end

  for _, client in ipairs(CLIENTS) do
    it(("lets %s reach an allowed server, and no other"):format(client[1]), function()
      if client.heavy and World.in_vm then
        return pending("too slow for an emulated CPU; it runs outside the VM")
      end
      local script = ("try() { %s\n}; try allowed.test; try other.test || echo failed"):format(
        client[2]
      )
      local out, err =
        w:sh(inside("--allow-host allowed.test --allow-host allowed.test:22", script))
      assert.equal("hello\nfailed\n", out)
      assert.matches("sbx: to allow it, add --allow-host other.test\n", err, 1, true)
    end)
  end

  it("refuses other names, ports and addresses, and says how to allow them", function()
    site:take("names.log")
    site:take("web.log")
    local script = [[for to in dns.test allowed.test:8080 203.0.113.7 allowed.test dns.test; do
      curl -s http://$to/ || echo $?; done]]
    local out, err = w:sh(inside("--allow-host allowed.test", script))
    assert.equal("6\n7\n7\nhello\n6\n", out)
    local advice =
      "--allow-host dns.test --allow-host allowed.test:8080 --allow-host 203.0.113.7:80"
    assert.equal(
      "sbx: refused dns.test, allowed.test:8080, 203.0.113.7:80\nsbx: to allow them, add "
        .. advice
        .. "\n",
      err
    )
    assert.equal("", site:take("names.log"))
    assert.equal("allowed.test\n", site:take("web.log"))

    out, err = w:sh(inside(advice .. " --allow-host allowed.test", script))
    assert.equal(("hello\n"):rep(5), out)
    assert.equal("", err)
    assert.matches("^dns.test\n", site:take("names.log"))
  end)

  it("lets a wildcard lead to public addresses only, at any depth", function()
    local script = visits("a.wild.test deep.a.wild.test wild.test inward.wild.test")
    local out, err = w:sh(inside("--allow-host '*.wild.test'", script))
    assert.equal("hello\nhello\nno\nno\n", out)
    assert.matches(
      "it leads to 127.0.0.1, which is not public; to allow that,"
        .. " add --allow-host inward.wild.test:80",
      err,
      1,
      true
    )
    assert.equal(
      "hello\n",
      w:sh("sbx exec --allow-host '*.wild.test,inward.wild.test' curl -s inward.wild.test")
    )
  end)

  it("reaches one port of the host's loopback, and keeps its own for the rest", function()
    local out, err = w:sh(
      inside(
        "--allow-host localhost:8080",
        [[curl -s localhost:8080 127.0.0.1:8080; curl -s localhost:7002 || echo $?
        socat TCP-LISTEN:7002 SYSTEM:'echo own' &
        socat -u TCP:localhost:7002,retry=999,interval=0.01 -]]
      )
    )
    assert.equal("hello\nhello\n7\nown\n", out)
    assert.equal("", err)
  end)

  it("says why an allowed host could not be reached", function()
    local _, err = w:sh(
      inside("--allow-host absent.test,allowed.test:9", "! curl -s absent.test allowed.test:9")
    )
    assert.matches("could not reach absent.test:80: the host finds no address for it", err, 1, true)
    assert.matches("could not reach allowed.test:9: Connection refused", err, 1, true)
  end)

  it("says when a server inside has taken an allowed port", function()
    local _, err = python(
      "--allow-host allowed.test:8080",
      [[
server = socket.create_server(("", 8080))
assert os.system("getent hosts allowed.test")]]
    )
    assert.matches(
      "cannot relay allowed.test:8080: a server in the sandbox has that port",
      err,
      1,
      true
    )
  end)

  it("asks a policy's function, and refuses if that raises", function()
    local run = policy([[configure = function(box)
      box:allow_host(function(host, port)
        assert(host ~= "bad.test", "undecided")
        return host == "inward.test" and "private" or host ~= "other.test" and port == 8080
      end, { 80, 8080 })
    end]])
    local tries = "allowed.test:8080 allowed.test other.test:8080 inward.test inward.wild.test:8080"
    local out = w:sh(run .. "bash -c " .. World.quote(visits(tries)))
    assert.equal("hello\nno\nno\nhello\nno\n", out)
    local result =
      w:fails(6, "refused bad.test, since the policy failed", run .. "curl -s bad.test")
    assert.matches("policy.lua:3: undecided", result.err, 1, true)
  end)

  it("adds an agent's own hosts to a list, and can allow just those", function()
    local run = policy([[options = require("sbx.network.options").agent,
      configure = function(box) box.own_hosts = { "*.wild.test" } end]])
    local function reached(options)
      return (
        w:sh(
          run
            .. options
            .. " bash -c "
            .. World.quote(visits("a.wild.test allowed.test other.test"))
        )
      )
    end
    assert.equal("hello\nhello\nhello\n", reached(""))
    assert.equal("hello\nno\nno\n", reached("--allow-own-hosts"))
    assert.equal("hello\nhello\nno\n", reached("--allow-host allowed.test"))
    assert.equal("no\nno\nno\n", reached("--allow-host allowed.test --no-network"))
  end)

  it("works on a read-only host whose resolv.conf is a link into /run", function()
    local run = policy([[configure = function(box) box:read_only("/") end]])
    local setup = [[mount -t tmpfs none /run; mkdir /run/names $BASE/etc
      cp /etc/resolv.conf /run/names; cp /etc/hosts /etc/passwd /etc/ld.so.cache $BASE/etc
      ln -s ../run/names/resolv.conf $BASE/etc; echo 'hosts: files' >$BASE/etc/nsswitch.conf
      mount --bind $BASE/etc /etc]]
    assert.equal("hello\n", w:sh(run .. "--allow-host allowed.test curl -s allowed.test", setup))
  end)

  it("does not start with an option that it cannot honour", function()
    w:fails(125, "--allow-host: say which port of the host", "sbx exec --allow-host localhost true")
    w:fails(125, "--publish: 'web' is not a port", "sbx exec --publish web true")
    w:fails(
      125,
      "choose another with --publish HOST_PORT:8080",
      "sbx exec --no-network --publish 8080 true"
    )
    w:fails(125, "both published and allowed", "sbx exec --allow-host localhost:9 --publish 9 true")
    w:fails(
      125,
      "speaks socks5",
      "HTTPS_PROXY=socks5://127.0.0.1:9 sbx exec --allow-host a.test true"
    )
  end)

  it("publishes a port on the host's loopback only, while the sandbox lasts", function()
    for _, options in ipairs({ "--no-network", "--allow-host allowed.test", "" }) do
      local out = w:sh(([[
        sbx exec %s --publish 9001:9002 \
          socat TCP-LISTEN:9002,bind=127.0.0.1,reuseaddr SYSTEM:'echo served' &
        until ss -Hltn sport = 9001 | awk '{ print $4 }' | grep .; do sleep 0.01; done
        until socat -u TCP:127.0.0.1:9001 - 2>/dev/null | grep .; do sleep 0.01; done
        wait; ss -Hltn sport = 9001]]):format(options))
      assert.equal("127.0.0.1:9001\nserved\n", out)
    end
  end)

  it("goes through the host's proxy, but for NO_PROXY and what is not public", function()
    w.env.HTTPS_PROXY, w.env.http_proxy =
      "http://me:p%40ss@localhost:3128/", "http://localhost:3128"
    w.env.NO_PROXY = "example.invalid, .Other.test"
    site:take("proxy.log")
    local out = w:sh(
      inside(
        "--allow-host far.test,far.test:7,other.test,localhost:8080,*.wild.test",
        [[env | grep -i '^http.*proxy'; cat </dev/tcp/far.test/7;]]
          .. visits("far.test other.test localhost:8080 x.wild.test inward.wild.test")
      )
    )
    assert.equal("banner\nhello\nhello\nhello\nhello\nno\n", out)
    assert.equal("far.test:7\nfar.test:80\nx.wild.test:80\n", site:take("proxy.log"))

    w.env.HTTPS_PROXY = "localhost:3128"
    w:fails(
      56,
      "the proxy answered 'HTTP/1.1 407 \\e[2JWho'; put USER:PASSWORD@ in HTTPS_PROXY",
      "sbx exec --allow-host far.test curl -s far.test"
    )
  end)

  it("passes on a half-close from either side, and a reset", function()
    site:take("farewell.log")
    local out = python(
      "--allow-host allowed.test:7001,allowed.test:7004,allowed.test:7005",
      [[
data = os.urandom(8 << 20)
s = socket.create_connection(("allowed.test", 7001))
s.sendall(data)
s.shutdown(socket.SHUT_WR)
print(s.makefile().read() == hashlib.sha256(data).hexdigest())
s = socket.create_connection(("allowed.test", 7005))
print(s.makefile().read())
s.sendall(b"still here")
s.close()
s = socket.create_connection(("allowed.test", 7004))
s.sendall(b"?")
print(s.recv(99))
try:
    s.recv(99)
except ConnectionResetError:
    print("reset")]]
    )
    assert.equal("True\nbye\nb'partial'\nreset\n", out)
    w:sh("until grep -q 'still here' $SITE/farewell.log; do sleep 0.01; done")
  end)

  it("delivers what a command sent just before it ended", function()
    site:take("digest.log")
    local out = w:sh([[head -c 2000000 /dev/urandom >data
      sbx exec --allow-host dns.test:7001 bash -c 'cat data >/dev/tcp/dns.test/7001'
      until [ -s $SITE/digest.log ]; do sleep 0.01; done; sha256sum <data]])
    assert.equal(out:match("%x+") .. "\n", site:take("digest.log"))
  end)

  it("serves others while a reader stalls and lookups hang, and loses nothing", function()
    w.seconds = World.in_vm and w.seconds or 20 -- less than a lookup takes to give up
    local out = python(
      "--allow-host allowed.test:7002,allowed.test:7003,*.slow.test:7002,dns.test:7002",
      [[
stalled = socket.create_connection(("allowed.test", 7003))
hung = [socket.create_connection((f"slow{n}.slow.test", 7002)) for n in range(3)]
for host in ("allowed.test", "dns.test"):
    s = socket.create_connection((host, 7002))
    for n in range(200):
        s.sendall(b"%d" % n)
        assert s.recv(9) == b"%d" % n
stream = stalled.makefile("rb")
whole = all(stream.read(1 << 16) == struct.pack("I", n) * (1 << 14) for n in range(1024))
print(whole, stream.read())]]
    )
    assert.equal("True b''\n", out)
    assert.equal("", w:sh("pgrep -af '[g]etent ahosts slow' || true"))
  end)

  it("holds 1,000 connections in under 50 MB", function()
    local client = "sbx exec --allow-host allowed.test:7100 traffic hold 1000 allowed.test 7100"
    w.env.ASAN_OPTIONS = "quarantine_size_mb=0:malloc_context_size=0"
    local opened, kilobytes = w:sh(require("tests.network.memory")(client)):match("(%d+) (%d+)")
    assert.equal("1000", opened)
    assert.is_true(tonumber(kilobytes) < 50000, kilobytes)
  end)

  it("refuses connections and names beyond its limits, and goes on", function()
    local out, err = w:sh(
      "ulimit -n 600;"
        .. inside(
          "--allow-host allowed.test:7100,allowed.test:80,*.wild.test",
          [[curl -s allowed.test; traffic hold 300 allowed.test 7100
        getent hosts $(seq -f n%g.wild.test 99) | wc -l; getent hosts $(seq -f n%g.test 500)
        getent hosts allowed.test]]
        )
    )
    assert.matches("^hello\n[12][09][09]\n74\n198.18.0.2 +allowed.test\n$", out)
    assert.matches("refused a connection: 200 were open, which is the limit", err, 1, true)
    assert.matches("failed lookups: 150 pairs of name and port are in use", err, 1, true)
    assert.matches("n20.test, and more\n", err, 1, true)
  end)

  it("survives rubbish sent to its name server, and prints none of it", function()
    local out, err = python(
      "--allow-host allowed.test",
      [[
import random
random.seed(1)
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.connect(("198.18.0.1", 53))
query = lambda name: b"id\1\0\0\1\0\0\0\0\0\0" + name + b"\0\0\1\0\1"
for n in range(60):
    for _ in range(50):
        rubbish = query(b"\4\x1b[2J" + random.randbytes(random.randrange(600)))
        s.send(rubbish[:random.randrange(700)])
    s.send(b"OK" + query(b"\7ALLOWED\4test")[2:])
    while (answer := s.recv(999))[:2] != b"OK":
        pass
print(socket.inet_ntoa(answer[-4:]))]]
    )
    assert.equal("198.18.0.2\n", out)
    assert.equal("", err)
  end)

  it("shows the list under --debug", function()
    local out = w:sh("sbx exec --debug --allow-host '*.a.test,b.test:22' --publish 81:80 true")
    local lines = "\nnetwork    allow *.a.test ports=443,80\nnetwork    allow b.test ports=22\n"
    assert.matches(lines .. "network    publish 81:80\n", out, 1, true)
  end)

  it("runs no getent that the sandbox could have written", function()
    local plant = [[printf '#!/bin/sh\ntouch ~/escaped\n' >bin/getent
      chmod +x bin/getent; curl -s allowed.test]]
    local run = "PATH=$PWD/bin:$PATH " .. inside("--writable . --allow-host allowed.test", plant)
    assert.equal("hello\nhello\nproject\n", w:sh(("mkdir bin; %s; %s; ls ~"):format(run, run)))
  end)

  it("ends with everything in it when sbx is killed", function()
    local out = w:sh([[
      sbx exec --writable . --allow-host slow.test --publish 9003 bash -c \
        'exec 3<>/dev/tcp/slow.test/80; touch up; exec sleep 4343' &
      await up; until pgrep -f '[g]etent ahosts slow.test' >/dev/null; do sleep 0.01; done
      kill -KILL $!; gone 'sleep 4343'; gone 'getent ahosts slow.test'; ss -Hltn sport = 9003]])
    assert.equal("", out)
  end)
end)
