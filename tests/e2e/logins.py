"""Credentials, stand-ins for those who vouch for them, and ways to show them to the daemon."""

import base64
import collections
import contextlib
import functools
import http.client
import http.server
import json
import re
import ssl
import threading
import time

import grpc
import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from api_client import Client, Code, schema
from harness import PATIENCE_SECONDS

AUDIENCE = "armada"
CURVES = {"ES256": ec.SECP256R1, "ES384": ec.SECP384R1, "ES512": ec.SECP521R1}


def b64url(data):
    data = data if isinstance(data, bytes) else data.encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def kubernetes_auth(token, authority=""):
    """As Armada's client writes it."""
    return "KubernetesAuth " + b64url(f'{{"token":"{token}", "ca":"{b64url(authority)}"}}')


def make_certificate(armada, name, hosts="IP:127.0.0.1"):
    """A self-signed one. Returns its path and its key's."""
    paths = armada.work / f"{name}.pem", armada.work / f"{name}.key"
    armada.execute(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "group:P-256"),
        *("-subj", f"/CN={name}", "-addext", f"subjectAltName={hosts}"),
        *("-out", paths[0], "-keyout", paths[1]),
    )
    return paths


class Key:
    def __init__(self, key_id, algorithm="RS256", bits=2048):
        self.id = key_id
        self.algorithm = algorithm
        self.private = self._generate(key_id, CURVES.get(algorithm), bits)

    @staticmethod
    @functools.cache
    def _generate(_key_id, curve, bits):
        return ec.generate_private_key(curve()) if curve else rsa.generate_private_key(65537, bits)

    def jwk(self, **fields):
        numbers = self.private.public_key().public_numbers()
        size = (self.private.key_size + 7) // 8
        if self.algorithm in CURVES:
            public = {"kty": "EC", "crv": f"P-{self.private.key_size}"}
            public |= {name: b64url(getattr(numbers, name).to_bytes(size)) for name in "xy"}
        else:
            public = {"kty": "RSA", "n": b64url(numbers.n.to_bytes(size)), "e": "AQAB"}
        return {"kid": self.id, **public, **fields}

    def sign(self, claims, **header):
        """A claim or a header's field whose value is None is left out."""
        header, claims = (
            {name: value for name, value in fields.items() if value is not None}
            for fields in ({"kid": self.id, **header}, {"exp": int(time.time()) + 3600, **claims})
        )
        return jwt.encode(claims, self.private, self.algorithm, header)


class WebServer(http.server.ThreadingHTTPServer):
    """On loopback. `replies` has a status and a body for each path; `asked` counts the requests."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.replies = {}
        self.asked = collections.Counter()
        self.down = False  # It closes each connection without an answer.
        self._answering = threading.Event()
        self._answering.set()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The daemon may hang up first."""

    @contextlib.contextmanager
    def hanging(self):
        self._answering.clear()
        try:
            yield
        finally:
            self._answering.set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server = self.server
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, reply = server.replies.get(self.path, (404, ""))
            data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            down = server.down
            server.asked[self.path] += 1
            server._answering.wait()
            if not down:
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

        do_POST = do_GET

        def log_message(self, *_):
            pass


class Provider(WebServer):
    """The two documents that an OpenID provider publishes, and its tokens."""

    DISCOVERY = "/realm/.well-known/openid-configuration"

    def __init__(self, certificate=None):
        super().__init__(certificate)
        self.issuer = self.url + "/realm"
        self.key = Key("first")
        self.describe()
        self.publish(self.key.jwk(use="sig", alg="RS256"))

    def describe(self, **fields):
        usual = {"issuer": self.issuer, "jwks_uri": self.url + "/keys"}
        self.replies[self.DISCOVERY] = 200, usual | fields

    def publish(self, *jwks):
        self.replies["/keys"] = 200, {"keys": jwks}

    def settings(self, **fields):
        return {"providerUrl": self.issuer, "clientId": AUDIENCE, "groupsClaim": "groups", **fields}

    def bearer(self, key=None, header=None, **claims):
        claims = {"iss": self.issuer, "aud": AUDIENCE, "sub": "subject", **claims}
        return "Bearer " + (key or self.key).sign(claims, **header or {})


class Door:
    """Asks to delete a queue that is not there, since a refusal of that names the user."""

    def ask(self, authorization):
        """Returns gRPC's code and the message."""
        raise NotImplementedError

    def user(self, authorization):
        code, message = self.ask(authorization)
        assert code == Code.PERMISSION_DENIED, message
        return re.match("user (.*) lacks the permission delete_queue", message)[1]

    def knows(self, authorization):
        return self.ask(authorization)[0] == Code.PERMISSION_DENIED

    def may_delete(self, authorization):
        code, message = self.ask(authorization)
        assert code in (Code.OK, Code.NOT_FOUND, Code.PERMISSION_DENIED), message
        return code != Code.PERMISSION_DENIED

    def refusal(self, authorization, expected=Code.UNAUTHENTICATED):
        code, message = self.ask(authorization)
        assert code == expected, message
        return message


class GrpcDoor(Door):
    def __init__(self, status):
        self.address = status["grpcAddress"]
        schema()  # Before there are threads.

    def ask(self, authorization):
        metadata = [("authorization", authorization)] if authorization else []
        with Client(grpc.insecure_channel(self.address), metadata) as client:
            try:
                client("QueueService.DeleteQueue", name="absent")
            except grpc.RpcError as error:
                return error.code(), error.details()
        return Code.OK, ""


class RestDoor(Door):
    def __init__(self, status):
        self.address = status["httpAddress"]

    def ask(self, authorization):
        headers = {"Authorization": authorization} if authorization else {}
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE_SECONDS)
        with contextlib.closing(connection):
            connection.request("DELETE", "/v1/queue/absent", headers=headers)
            response = connection.getresponse()
            return self.outcome(response.status, json.load(response))

    @staticmethod
    def outcome(status, body):
        codes = {200: Code.OK, 401: Code.UNAUTHENTICATED, 403: Code.PERMISSION_DENIED}
        code = (codes | {404: Code.NOT_FOUND, 503: Code.UNAVAILABLE})[status]
        assert body.get("code", 0) == code.value[0]
        return code, body.get("message", "")


def config(**auth):
    server = {"grpcListen": "127.0.0.1:0", "httpListen": "127.0.0.1:0"}
    return json.dumps({"server": server, "process": {"shareOwnAccount": True}, "auth": auth})


def reload(armada, **auth):
    armada.configure(config(**auth))
    armada("daemon", "reload")
