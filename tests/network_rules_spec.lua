-- The network's decisions are pure functions, so these tests make no connection.
require("sbx")
local Allowlist = require("sbx.network.allowlist")
local Proxy = require("sbx.network.proxy")
local address = require("sbx.network.address")
local http = require("sbx.network.http")
local problem = require("sbx.problem")

local function words(text)
  return text:gmatch("%S+")
end

describe("the address rule", function()
  it("keeps out what is loopback, link-local or private, however it is written", function()
    for text in
      words([[0.0.0.0 0.1.2.3 127.0.0.1 127.255.255.255 10.0.0.0 10.255.255.255 172.16.0.0
      172.31.255.255 192.168.0.1 169.254.0.0 169.254.169.254 100.64.0.0 100.127.255.255 198.18.0.1
      198.19.255.255 192.0.0.192 168.63.129.16 224.0.0.1 255.255.255.255 :: ::1
      fe80::1 fec0::1 fc00::1 64:ff9b:1::1
      fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1 64:ff9b::a9fe:a9fe
      2002:c0a8:1:: 2001:0:1::1 fe80::1%lo 127.1 0x7f.0.0.1 example.com]])
    do
      assert.is_false(address.is_public(text), text)
    end
  end)

  it("lets their neighbours through", function()
    for text in
      words([[1.0.0.0 9.255.255.255 11.0.0.0 126.255.255.255 128.0.0.0 172.15.255.255
      172.32.0.0 192.167.255.255 192.169.0.0 169.253.255.255 169.255.0.0 100.63.255.255 100.128.0.0
      198.17.255.255 198.20.0.0 223.255.255.255 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::cb00:7107
      2002:cb00:7107::]])
    do
      assert.is_true(address.is_public(text), text)
    end
  end)
end)

describe("an allow-list", function()
  local function list_of(pattern)
    local list = Allowlist.new()
    list:add(pattern)
    return list
  end

  it("reads a host as people write it", function()
    for given, grants in pairs({
      ["example.com"] = { [443] = "any", [80] = "any" },
      [" Example.COM.\r\n"] = { [443] = "any", [80] = "any" },
      ["example.com/"] = { [443] = "any", [80] = "any" },
      ["example.com.:8443"] = { [8443] = "any" },
      ["HTTPS://me:pw@example.com/a:b@c?d"] = { [443] = "any" },
      ["http://example.com:81/"] = { [81] = "any" },
      ["git@example.com:team/repo.git"] = { [22] = "any" },
      ["git@example.com:/srv/a.git"] = { [22] = "any" },
      ["git@example.com:123/a.git"] = { [22] = "any" },
      ["git+ssh://git@example.com/a"] = { [22] = "any" },
      ["git+https://example.com/a"] = { [443] = "any" },
      ["https://a.test/b,https://example.com/c, d.test"] = { [443] = "any" },
      ["https://a.test/,example.com:1"] = { "any" },
      ["a.test, example.com:1 example.com:2"] = { "any", "any" },
      ["*.com:1,example.com:2,*.com:2"] = { "public", "any" },
    }) do
      assert.same(grants, list_of(given):grants("example.com"), given)
    end
  end)

  it("matches whole labels", function()
    local list = list_of("example.com *.example.org")
    for name in
      words("a.example.com xexample.com example.com.evil example.org xexample.org .example.org")
    do
      assert.same({}, list:grants(name), name)
    end
    assert.same({ [443] = "public", [80] = "public" }, list:grants("a.b.example.org"))
  end)

  it(
    "does not ask a function about what a resolver would take for an address or an option",
    function()
      local list = list_of(function()
        return true
      end)
      for name in words("127.1 2130706433 0x7f000001 -s a..b") do
        assert.same({}, list:grants(name), name)
      end
      assert.equal("public", list:grants("1.example.com")[443])
    end
  )

  it("lists addresses and the host's own ports once each", function()
    assert.same(
      { { host = "192.0.2.1", port = 22 }, { host = "localhost", port = 81 } },
      list_of("127.0.0.1:81 http://LOCALHOST:81/ 192.0.2.1:22"):fixed()
    )
  end)

  it("names what is wrong with a pattern", function()
    for given, cause in pairs({
      [" , "] = "name a host",
      ["*"] = "whole labels",
      ["api*.example.com"] = "whole labels",
      [".example.com"] = "write *.example.com",
      ["bücher.example"] = "xn--",
      ["example.com:0"] = "not a port",
      ["example.com:65536"] = "not a port",
      ["example.com:https"] = "not a port",
      ["[::1]:80"] = "IPv6",
      ["2001:db8::1"] = "IPv6",
      ["10.0.0.0/8"] = "a range",
      ["10.0.0.256"] = "not a host",
      ["localhost"] = "which port",
      ["https://example.com/?see=a,example.org"] = "a comma follows",
    }) do
      assert.matches(cause, select(2, problem.attempt(list_of, given)), 1, true)
    end
  end)
end)

describe("the host's proxy", function()
  local function proxy_of(variables)
    return problem.attempt(Proxy.from, function(name)
      return variables[name]
    end)
  end

  it("is read from either spelling, with or without a scheme", function()
    assert.is_nil(proxy_of({ HTTPS_PROXY = " " }))
    for url, place in pairs({
      ["HTTP://Proxy.test:3128/\r\n"] = "proxy.test 3128",
      ["proxy.test"] = "proxy.test 80",
      ["http://me:a@b/c@[::1]:8"] = "::1 8",
    }) do
      local proxy = proxy_of({ https_proxy = url, HTTPS_PROXY = "other.test" })
      assert.equal(place, proxy.host .. " " .. proxy.port)
    end
  end)

  it("is refused without showing its password", function()
    local _, message = proxy_of({ HTTPS_PROXY = "http://me:secret@proxy.test:x" })
    assert.equal("HTTPS_PROXY is not of the form http://[USER:PASSWORD@]HOST[:PORT]", message)
  end)

  it("is passed by for NO_PROXY", function()
    local proxy =
      proxy_of({ HTTPS_PROXY = "p", no_proxy = "A.test., *.b.test,c.test:80 10.0.0.0/9,::1" })
    for host in words("a.test x.a.test x.b.test c.test 10.127.0.1 127.0.0.2") do
      assert.is_false(proxy:serves(host, 80), host)
    end
    for host in words("xa.test c.test 10.128.0.1") do
      assert.is_true(proxy:serves(host, 443), host)
    end
    assert.is_false(proxy_of({ HTTPS_PROXY = "p", NO_PROXY = "*" }):serves("a.test", 1))
  end)

  it("gets its credentials in base 64", function()
    for bytes, encoded in pairs({
      f = "Zg==",
      fo = "Zm8=",
      foobar = "Zm9vYmFy",
      ["\255\n\0"] = "/woA",
    }) do
      assert.equal(encoded, http.base64(bytes))
    end
  end)
end)
