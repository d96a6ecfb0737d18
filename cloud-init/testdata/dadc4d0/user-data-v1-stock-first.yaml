#cloud-config
ssh_pwauth: false
write_files:
- path: /etc/hkctl/agent.json
  permissions: "0600"
  content: |
    {
      "version": 1,
      "controllers": [
        "10.0.0.2:7443",
        "[2001:db8:2::1]:7443"
      ],
      "ca": "-----BEGIN CERTIFICATE-----\nMIIBizCCATGgAwIBAgIUROFksgJisUdA4BQsLIsjuW1nwmcwCgYIKoZIzj0EAwIw\nITEfMB0GA1UEAxMWaGtjdGwgMDEyMzQ1Njc4OWFiY2RlZjAgFw0yNjEyMjkwNDEz\nMDdaGA8yMDc2MTIxNzA0MTMwN1owITEfMB0GA1UEAxMWaGtjdGwgMDEyMzQ1Njc4\nOWFiY2RlZjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABIx56JY/xZbRT8hDwGgD\nlsEYYKPWR4zO/VdO6Yp7XnvGiTwkcCXnySOv/dtSla/JINRchvCmWHn3ythhZE9m\nJ3OjRTBDMA4GA1UdDwEB/wQEAwIBBjASBgNVHRMBAf8ECDAGAQH/AgEAMB0GA1Ud\nDgQWBBS7r6gHuKF8+n4PFMRzbhG1+jkxazAKBggqhkjOPQQDAgNIADBFAiEArJXS\nCZY8tXIqPh09rGHDcb7yfJANshRREwE4cMpyb7oCIGs7TVP+qwpKdyMfCIewX7b0\nqi12U3SqYNV8YbFFMu0i\n-----END CERTIFICATE-----\n",
      "token": "sample-join-token",
      "gateway": "10.0.0.1"
    }
- path: /etc/hkctl/claim.json
  permissions: "0600"
  content: |
    {
      "version": 1,
      "ca": "-----BEGIN CERTIFICATE-----\nMIIBizCCATGgAwIBAgIUROFksgJisUdA4BQsLIsjuW1nwmcwCgYIKoZIzj0EAwIw\nITEfMB0GA1UEAxMWaGtjdGwgMDEyMzQ1Njc4OWFiY2RlZjAgFw0yNjEyMjkwNDEz\nMDdaGA8yMDc2MTIxNzA0MTMwN1owITEfMB0GA1UEAxMWaGtjdGwgMDEyMzQ1Njc4\nOWFiY2RlZjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABIx56JY/xZbRT8hDwGgD\nlsEYYKPWR4zO/VdO6Yp7XnvGiTwkcCXnySOv/dtSla/JINRchvCmWHn3ythhZE9m\nJ3OjRTBDMA4GA1UdDwEB/wQEAwIBBjASBgNVHRMBAf8ECDAGAQH/AgEAMB0GA1Ud\nDgQWBBS7r6gHuKF8+n4PFMRzbhG1+jkxazAKBggqhkjOPQQDAgNIADBFAiEArJXS\nCZY8tXIqPh09rGHDcb7yfJANshRREwE4cMpyb7oCIGs7TVP+qwpKdyMfCIewX7b0\nqi12U3SqYNV8YbFFMu0i\n-----END CERTIFICATE-----\n",
      "certificate": "-----BEGIN CERTIFICATE-----\nMIIBijCCATCgAwIBAgIUJW9yLasQpc/Zg1SiuIvUn8osgaowCgYIKoZIzj0EAwIw\nHzEdMBsGA1UEAxMUY2xhaW0uaGtjdGwuaW50ZXJuYWwwIBcNMjYxMjI5MDQxMzA3\nWhgPMjA3NjEyMTcwNDEzMDdaMB8xHTAbBgNVBAMTFGNsYWltLmhrY3RsLmludGVy\nbmFsMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEsdtxC1Fz148xwMMT+XEA+nyz\n/3/14apzbHMv9C7ou3ET0or0D6PxdujEtcs6AR4LI7h/IzOAwig1ny8/GuJCqKNI\nMEYwDgYDVR0PAQH/BAQDAgeAMBMGA1UdJQQMMAoGCCsGAQUFBwMBMB8GA1UdEQQY\nMBaCFGNsYWltLmhrY3RsLmludGVybmFsMAoGCCqGSM49BAMCA0gAMEUCIAmm5WeJ\nq18L1mZEgljK89dz0qlGGFKV6KUqF/1Vfxm5AiEA7sTvFZsrefZB7WP3dTTKZnAr\n7qMbLmUvowrEjan7Wyc=\n-----END CERTIFICATE-----\n",
      "key": "-----BEGIN PRIVATE KEY-----\nMIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgxZS7ToF9nWygsJRP\nyIB0shek1xO5YFuNr/LS51i5nLGhRANCAASx23ELUXPXjzHAwxP5cQD6fLP/f/Xh\nqnNscy/0Lui7cRPSivQPo/F26MS1yzoBHgsjuH8jM4DCKDWfLz8a4kKo\n-----END PRIVATE KEY-----\n"
    }
- path: /etc/hkctl/install.json
  permissions: "0600"
  content: |
    {
      "version": 1,
      "controller_name": "controller.hkctl.internal",
      "upload_port": 7444,
      "pins": {
        "hk-agent": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "hk-controller": "cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc"
      }
    }
- path: /usr/local/lib/hkctl/install.py
  permissions: "0644"
  content: |
    """Puts hkctl's programs on a server whose image has none.
    
    Usage: install.py BOOT_FILES_FOLDER PROGRAMS_FOLDER [LISTEN_HOST]
    """
    
    import hashlib
    import http.client
    import http.server
    import json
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
        delay = 0.25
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
                    print(f"no hk-agent from {address} yet: {error}")
                finally:
                    client.close()
            time.sleep(delay * random.uniform(0.5, 1.5))
            delay = min(delay * 2, 4)
    
    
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
                install(self.rfile, int(length), os.path.join(self.server.folder, name), self.server.pins[name])
            except ValueError as error:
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
- path: /etc/systemd/system/hk-install.service
  permissions: "0644"
  content: |
    [Unit]
    Description=Install hkctl's programs
    After=network.target
    StartLimitIntervalSec=0
    
    [Service]
    Type=oneshot
    ExecStart=/usr/bin/python3 -I -u /usr/local/lib/hkctl/install.py /etc/hkctl /usr/local/bin
    ExecStartPost=systemctl enable --now --no-block hk-controller.service hk-agent.service
    ExecStartPost=systemctl disable hk-install.service
    Restart=on-failure
    RestartSec=2
    
    [Install]
    WantedBy=multi-user.target
- path: /etc/systemd/system/hk-agent.service
  permissions: "0644"
  content: |
    [Unit]
    Description=hkctl node agent
    # No wait for the network or for cloud-init: the agent may be what mends the
    # first, and it waits for its join file by itself.
    After=local-fs.target dbus.socket
    Wants=hk-agent-rollback.service
    StartLimitIntervalSec=0
    
    [Service]
    Type=notify
    ExecStart=/usr/local/bin/hk-agent
    # hk-agent.previous exists only while an update is on trial. If the new binary
    # cannot start, crashes or trips the watchdog, the old one is put back.
    ExecStopPost=-/bin/sh -c 'if [ "$$SERVICE_RESULT" != success ] && [ -e /usr/local/bin/hk-agent.previous ]; then mv -f /usr/local/bin/hk-agent.previous /usr/local/bin/hk-agent; fi'
    Restart=always
    RestartSec=500ms
    WatchdogSec=60s
    TimeoutStartSec=30s
    TimeoutStopSec=10s
    OOMScoreAdjust=-500
    OOMPolicy=continue
    
    [Install]
    WantedBy=multi-user.target
- path: /etc/systemd/system/hk-agent-rollback.service
  permissions: "0644"
  content: |
    [Unit]
    Description=Put the previous hkctl agent back unless the new one reconnects
    # A new agent deletes this file once a controller has answered it.
    ConditionPathExists=/usr/local/bin/hk-agent.previous
    
    [Service]
    Type=simple
    ExecStart=/bin/sh -c 'sleep 45; if mv -f /usr/local/bin/hk-agent.previous /usr/local/bin/hk-agent; then systemctl --no-block restart hk-agent.service; fi'
- path: /etc/systemd/system/hk-controller.service
  permissions: "0644"
  content: |
    [Unit]
    Description=hkctl cluster controller
    After=local-fs.target
    StartLimitIntervalSec=0
    
    [Service]
    Type=simple
    ExecStart=/usr/local/bin/hk-controller
    Restart=always
    RestartSec=1s
    TimeoutStopSec=15s
    LimitNOFILE=65536
    OOMScoreAdjust=-500
    
    [Install]
    WantedBy=multi-user.target
runcmd:
- - systemctl
  - mask
  - --force
  - --no-reload
  - sshd.service
  - sshd.socket
  - ssh.service
  - ssh.socket
- - ip
  - route
  - replace
  - default
  - via
  - 10.0.0.1
- - systemctl
  - enable
  - --now
  - --no-block
  - hk-install.service
- - systemctl
  - stop
  - --no-block
  - sshd.service
  - sshd.socket
  - ssh.service
  - ssh.socket
