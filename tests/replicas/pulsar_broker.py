"""A real Pulsar broker on loopback, from the jars that `scripts/install-deps pulsar` gathers."""

import base64
import hashlib
import hmac
import json
import os
import secrets
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

from harness import SPARED

FILES = Path(__file__).parent / "broker"
START_SECONDS = 180
# Without jdk.naming.dns, through which the bookie would ask a name server about its address.
MODULES = "java.se,jdk.crypto.ec,jdk.httpserver,jdk.management,jdk.net,jdk.unsupported,jdk.zipfs"
# What Pulsar's own launcher opens.
OPENED = [
    "java.base/java.io",
    "java.base/java.lang",
    "java.base/java.nio",
    "java.base/java.util.zip",
    "java.base/jdk.internal.misc",
    "java.base/jdk.internal.platform",
    "java.base/sun.net",
    "java.base/sun.nio.ch",
    "java.management/sun.management",
    "jdk.management/com.sun.management.internal",
]


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def unpadded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Broker:
    """Serves with and without TLS. Anyone may use the tenant `public`; `locked` takes a token."""

    def __init__(self, folder):
        jars = os.environ.get("ARMADA_PULSAR_JARS")
        assert jars, "ARMADA_PULSAR_JARS is not set; run these tests by scripts/test --replicas"
        self.jars = Path(jars)
        self.folder = Path(folder)
        self.process = None
        self.key = secrets.token_bytes(32)
        self.port, self.tls_port, self.http_port, self.https_port, self.bookie_port = free_ports(5)
        self.url = f"pulsar://127.0.0.1:{self.port}"
        self.admin_url = f"http://127.0.0.1:{self.http_port}"
        self.tls_url = f"pulsar+ssl://127.0.0.1:{self.tls_port}"
        self.tls_admin_url = f"https://127.0.0.1:{self.https_port}"
        self.ca_file = self.folder / "broker.crt"
        self._configure()

    def token(self, role):
        parts = [{"alg": "HS256"}, {"sub": role}]
        signed = ".".join(unpadded(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{unpadded(hmac.digest(self.key, signed.encode(), hashlib.sha256))}"

    def _configure(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        key_file = self.folder / "broker.key"
        request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "2"]
        subject = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", key_file, "-out", self.ca_file]
        subprocess.run([*request, *subject, *files], check=True, capture_output=True)
        settings = {
            "brokerServicePort": self.port,
            "brokerServicePortTls": self.tls_port,
            "webServicePort": self.http_port,
            "webServicePortTls": self.https_port,
            "tlsCertificateFilePath": self.ca_file,
            "tlsKeyFilePath": key_file,
            "tokenSecretKey": "data:;base64," + base64.b64encode(self.key).decode(),
            "brokerClientAuthenticationParameters": "token:" + self.token("root"),
        }
        lines = "".join(f"{name}={value}\n" for name, value in settings.items())
        (self.folder / "broker.conf").write_text((FILES / "broker.conf").read_text() + lines)
        # In place of a name server.
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")

    def start(self):
        command = [
            *("setpriv", "--pdeathsig=KILL"),
            *("java", "-Xmx512m", "-XX:MaxDirectMemorySize=768m", "-XX:+UseSerialGC"),
            "-XX:TieredStopAtLevel=1",
            f"--limit-modules={MODULES}",
            *(f"--add-opens={package}=ALL-UNNAMED" for package in OPENED),
            "-Djava.net.preferIPv4Stack=true",
            f"-Djava.io.tmpdir={self.folder}",
            f"-Djdk.net.hosts.file={self.folder / 'hosts'}",
            f"-Dlog4j.configurationFile={FILES / 'log4j2.properties'}",
            *("-cp", f"{self.jars}/*", "org.apache.pulsar.PulsarStandaloneStarter"),
            *("--config", "broker.conf", "--no-functions-worker", "--no-stream-storage"),
            *("--bookkeeper-port", str(self.bookie_port)),
        ]
        log = self.folder / "broker.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        SPARED.add(self.process.pid)
        deadline = time.monotonic() + START_SECONDS
        while not self._ready():
            assert time.monotonic() < deadline, f"the broker did not start:\n{log.read_text()}"
            try:
                self.process.wait(0.2)
            except subprocess.TimeoutExpired:
                continue
            raise AssertionError(f"the broker exited:\n{log.read_text()}")
        if "locked" not in self.admin("GET", "tenants"):
            clusters = {"allowedClusters": ["standalone"]}
            self.admin("POST", "tenants/public", clusters | {"adminRoles": ["anonymous"]})
            self.admin("PUT", "tenants/locked", clusters | {"adminRoles": ["armada"]})
            self.admin("POST", "namespaces/public/default/subscriptionExpirationTime", 0)

    def _ready(self):
        try:
            # The health check writes a message and reads it back.
            return self.admin("GET", "namespaces/public") and self._call("GET", "brokers/health")
        except OSError:
            return False

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            SPARED.discard(self.process.pid)
            self.process = None

    def _call(self, method, path, body=None):
        request = urllib.request.Request(
            f"{self.admin_url}/admin/v2/{path}",
            method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers={
                "Authorization": "Bearer " + self.token("root"),
                "Content-Type": "application/json",
            },
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=60) as reply:
                return reply.read()
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {path}: {error.code} {error.read().decode()}") from None

    def admin(self, method, path, body=None):
        """Calls the admin API as a superuser. `path` follows /admin/v2/."""
        reply = self._call(method, path, body)
        return json.loads(reply) if reply else None

    def new_namespace(self, tenant="public"):
        name = f"{tenant}/n{secrets.token_hex(4)}"
        self.admin("PUT", f"namespaces/{name}")
        self.admin("POST", f"namespaces/{name}/subscriptionExpirationTime", 0)
        return name
