"""The servers of the network's specs. Returns once they listen, and leaves them running."""
import base64
import hashlib
import http.server
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading

PUBLIC = "203.0.113.7"  # on this namespace's loopback, but public by the address rule
RECORDS = {b"dns.test": PUBLIC, b"deep.a.wild.test": PUBLIC, b"inward.wild.test": "127.0.0.1"}


def log(name, line):
    with open(name, "a") as file:
        file.write(line + "\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128


class Web(http.server.SimpleHTTPRequestHandler):
    def __init__(self, *args):
        super().__init__(*args, directory="www")

    def log_message(self, *args):
        log("web.log", self.headers.get("Host", ""))


def digest(connection):
    """Answers only once the client has finished, so it needs a half-close."""
    total = hashlib.sha256()
    while data := connection.recv(1 << 16):
        total.update(data)
    log("digest.log", total.hexdigest())
    connection.sendall(total.hexdigest().encode())


def echo(connection, to=None):
    to = to or connection
    while data := connection.recv(1 << 16):
        to.sendall(data)
    to.shutdown(socket.SHUT_WR)


def flood(connection):
    for number in range(1024):
        connection.sendall(struct.pack("I", number) * (1 << 14))


def reset(connection):
    connection.recv(1)
    connection.sendall(b"partial")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def farewell(connection):
    """Finishes first, and goes on listening."""
    connection.sendall(b"bye")
    connection.shutdown(socket.SHUT_WR)
    log("farewell.log", connection.makefile().read())


def ssh(connection):
    start = "mount -t tmpfs none /run; mkdir /run/sshd; exec /usr/sbin/sshd -i -f $SITE/sshd_config"
    subprocess.run(["unshare", "--mount", "sh", "-c", start], stdin=connection, stdout=connection)


def proxy(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += connection.recv(1) or b"\r\n\r\n"
    target = head.split()[1].decode()
    log("proxy.log", target)
    if b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss") + b"\r\n" not in head:
        return connection.sendall(b"HTTP/1.1 407 \x1b[2JWho\r\n\r\n")
    if target.endswith(":7"):  # the far end speaks first, in the proxy's own packet
        return connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nbanner\n")
    with socket.create_connection((PUBLIC, int(target.split(":")[1]))) as far:
        connection.sendall(b"HTTP/1.1 200 Connection established\r\nVia: test\r\n\r\n")
        back = threading.Thread(target=echo, args=(far, connection))
        back.start()
        echo(connection, far)
        back.join()


def names(request, asker, _):
    packet, server = request
    labels, at = [], 12
    while packet[at]:
        labels.append(packet[at + 1 : at + 1 + packet[at]])
        at += 1 + packet[at]
    name = b".".join(labels)
    log("names.log", name.decode())
    if name.startswith(b"slow"):
        return
    address = packet[at + 1 : at + 3] == b"\0\1" and RECORDS.get(name)
    head = struct.pack(">5H", 0x8180 if name in RECORDS else 0x8183, 1, bool(address), 0, 0)
    record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(address) if address else b""
    server.sendto(packet[:2] + head + packet[12 : at + 5] + record, asker)


servers = [Server(("", port), Web) for port in (80, 8080, 443)]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
servers[-1].socket = tls.wrap_socket(servers[-1].socket, server_side=True)
plain = {22: ssh, 3128: proxy, 7001: digest, 7002: echo, 7003: flood, 7004: reset, 7005: farewell}
for port, serve in plain.items():
    servers.append(Server(("", port), lambda connection, *_, serve=serve: serve(connection)))
servers.append(socketserver.UDPServer(("127.0.0.1", 53), names))
if os.fork() == 0:
    for server in servers:
        threading.Thread(target=server.serve_forever).start()
