"""Puts hkctl's programs on a server whose image has none.

Usage: install.py BOOT_FILES_FOLDER PROGRAMS_FOLDER [LISTEN_HOST]
"""

import hashlib
import http.client
import http.server
import io
import json
import lzma
import os
import platform
import random
import socket
import socketserver
import ssl
import sys
import tempfile
import threading
import time

PREFIX = "/programs/"
LARGEST = 512 << 20
STALL_SECONDS = 30
# X509_V_FLAG_NO_CHECK_TIME: a server with a wrong clock needs its agent to say so.
IGNORE_CLOCK = 0x200000


def load(folder, name):
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return json.load(file)


def trusting(protocol, ca):
    # Not create_default_context, whose checks differ between Python releases.
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= IGNORE_CLOCK
    context.load_verify_locations(cadata=ca)
    context.set_alpn_protocols(["http/1.1"])
    return context


def install(source, length, path, pin=None):
    """Writes a whole program or nothing. A length of None reads to the end."""
    folder = os.path.dirname(path)
    digest, size = hashlib.sha256(), 0
    handle, partial = tempfile.mkstemp(dir=folder, prefix=".hk-partial-")
    try:
        with open(handle, "wb") as file:
            while chunk := source.read(min(1 << 20, (length or LARGEST) - size)):
                file.write(chunk)
                digest.update(chunk)
                size += len(chunk)
            if size == 0 or size >= LARGEST or length not in (None, size):
                raise OSError(f"the transfer ended after {size} bytes")
            if pin not in (None, digest.hexdigest()):
                raise ValueError(f"its SHA-256 is {digest.hexdigest()}, not {pin}")
            file.flush()
            os.fchmod(handle, 0o755)
            os.fsync(handle)
        os.replace(partial, path)
    except BaseException:
        os.unlink(partial)
        raise
    handle = os.open(folder, os.O_RDONLY)
    os.fsync(handle)
    os.close(handle)
    print("installed", path)


def download(join, name, folder):
    context = trusting(ssl.PROTOCOL_TLS_CLIENT, join["ca"])
    arch = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    said, began = {}, time.monotonic()
    while True:
        for address in join["controllers"]:
            host, _, port = address.rpartition(":")
            client = http.client.HTTPConnection(name)
            try:
                client.sock = socket.create_connection((host.strip("[]"), int(port)), 3)
                client.sock.settimeout(STALL_SECONDS)
                client.sock = context.wrap_socket(client.sock, server_hostname=name)
                client.request("GET", f"{PREFIX}hk-agent/{arch}")
                reply = client.getresponse()
                if reply.status != 200:
                    raise OSError(f"status {reply.status}")
                return install(reply, reply.length, os.path.join(folder, "hk-agent"))
            except (OSError, http.client.HTTPException) as error:
                if said.get(address) != str(error):
                    print(f"no hk-agent from {address} yet: {error}")
                said[address] = str(error)
            finally:
                client.close()
        # The first controller may boot beside this server, and be claimed minutes later.
        time.sleep(random.uniform(0.5, 1.5) * (0.5 if time.monotonic() - began < 600 else 4))


class Upload(http.server.BaseHTTPRequestHandler):
    timeout = STALL_SECONDS

    def answer(self, status, body=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.answer(200, json.dumps(self.server.lacking))

    def do_PUT(self):
        name = self.path.removeprefix(PREFIX)
        if name not in self.server.pins:
            return self.answer(404, "no such program")
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or not 0 < int(length) < LARGEST:
            return self.answer(411, "a program's length is required")
        try:
            program = lzma.open(io.BytesIO(self.rfile.read(int(length))))
            install(program, None, os.path.join(self.server.folder, name), self.server.pins[name])
        except (ValueError, EOFError, lzma.LZMAError) as error:
            return self.answer(422, str(error))
        except OSError as error:
            return self.answer(500, ascii(error))
        self.server.lacking.pop(name, None)
        try:
            self.answer(204)
        finally:
            if not self.server.lacking:
                self.server.done.set()


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def finish_request(self, request, address):
        # The handshake runs in the connection's thread, so that a stalled one holds up no other.
        request.settimeout(STALL_SECONDS)
        with self.context.wrap_socket(request, server_side=True) as secured:
            Upload(secured, address, self)

    def handle_error(self, request, address):
        print(f"dropped {address[0]}: {sys.exc_info()[1]!r}")


def has(path, pin):
    try:
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest() == pin
    except FileNotFoundError:
        return False


def receive(claim, pins, address, folder):
    lacking = {name: pin for name, pin in pins.items() if not has(os.path.join(folder, name), pin)}
    if not lacking:
        return
    context = trusting(ssl.PROTOCOL_TLS_SERVER, claim["ca"])
    with tempfile.NamedTemporaryFile("w") as pair:
        pair.write(claim["certificate"] + "\n" + claim["key"])
        pair.flush()
        context.load_cert_chain(pair.name)
    listener = Listener(address, Upload, bind_and_activate=False)
    listener.socket.close()
    dual = not address[0] and socket.has_dualstack_ipv6()
    listener.socket = socket.create_server(address, family=socket.AF_INET6 if dual else socket.AF_INET, dualstack_ipv6=dual)
    listener.context, listener.folder, listener.pins, listener.lacking = context, folder, pins, lacking
    listener.done = threading.Event()
    print("waiting for hkctl on port", listener.socket.getsockname()[1])
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    listener.done.wait()


def main(boot_files, folder, host=""):
    os.makedirs(folder, exist_ok=True)
    for name in os.listdir(folder):
        if name.startswith(".hk-partial-"):
            os.unlink(os.path.join(folder, name))
    settings = load(boot_files, "install.json")
    if "pins" in settings:
        receive(load(boot_files, "claim.json"), settings["pins"], (host, settings["upload_port"]), folder)
    elif not os.path.exists(os.path.join(folder, "hk-agent")):
        download(load(boot_files, "agent.json"), settings["controller_name"], folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
