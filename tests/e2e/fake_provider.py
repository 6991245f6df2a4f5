"""An OpenID provider that a test can make fail, and a server that takes its tokens.

tests/compat/oidc runs the same logins against a real provider and armadad.
"""

import base64
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

import grpc

from logins import b64url
from recorder import Recorder, queue_stream

CLIENT_SECRET = "s3cret:+% é"
PASSWORD = "p&ss=word é"


class Refusal(Exception):
    """An error code of OAuth."""


class WebServer:
    """Serves `answer(path, headers, body)`, which returns a status and JSON, or a redirect."""

    def __init__(self, answer, tls=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, reply = answer(self.path, self.headers, body)
                self.send_response(status)
                if status == 302:
                    self.send_header("Location", reply)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Provider(WebServer):
    """Rotates refresh tokens, and ends the login when one is used twice."""

    def __init__(self, tls=None):
        super().__init__(self._answer, tls)
        self.document = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/auth?tenant=t",
            "token_endpoint": f"{self.url}/token",
            "device_authorization_endpoint": f"{self.url}/device",
            "revocation_endpoint": f"{self.url}/revoke",
        }
        self.lifetime = 3600
        self.rotates = True
        self.gives_refresh_tokens = True
        self.secret_in_form = False
        self.down = False
        self.device_answers = []  # Refusals, before the code counts as confirmed.
        self.before_refresh = lambda: None
        self.forms = []
        self.grants = []  # Those that succeeded.
        self.access_tokens = set()
        self.refresh_tokens = set()
        self._codes = {}

    def _answer(self, path, headers, body):
        url = urlsplit(path)
        form = dict(parse_qsl(body or url.query))
        if self.down:
            return 503, "down"
        if url.path == "/.well-known/openid-configuration":
            return 200, self.document
        self.forms.append(form)
        if url.path == "/auth":
            self._codes[code := secrets.token_hex() + "+/="] = form
            return (
                302,
                f"{form['redirect_uri']}?{urlencode({'code': code, 'state': form['state']})}",
            )
        if url.path == "/device":
            codes = {"device_code": "d", "user_code": "WXYZ-1234"}
            return 200, {**codes, "verification_uri": f"{self.url}/enter", "interval": 1}
        if url.path == "/revoke":
            self.refresh_tokens.discard(form["token"])
            return 200, {}
        if url.path != ("/connect/token" if form.get("grant_type") == "kubernetes" else "/token"):
            return 404, "no such page"
        try:
            self._check(form, headers)
        except Refusal as refusal:
            return 400, {"error": str(refusal), "error_description": "said \x1b[31mthe provider"}
        return 200, self._issue(form["grant_type"])

    def _secret(self, form, headers):
        if self.secret_in_form:
            return form.get("client_secret")
        pair = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
        return unquote_plus(pair.partition(":")[2])

    def _check(self, form, headers):
        match form["grant_type"]:
            case "client_credentials":
                if self._secret(form, headers) != CLIENT_SECRET:
                    raise Refusal("invalid_client")
                valid = True
            case "password":
                valid = form["password"] == PASSWORD
            case "kubernetes":
                valid = form["client_assertion"] == "pod-token"
            case "authorization_code":
                asked = self._codes.pop(form["code"])
                challenge = b64url(hashlib.sha256(form["code_verifier"].encode()).digest())
                valid = asked["code_challenge"] == challenge
                valid &= asked["redirect_uri"] == form["redirect_uri"]
            case "urn:ietf:params:oauth:grant-type:device_code":
                if self.device_answers:
                    raise Refusal(self.device_answers.pop(0))
                valid = form["device_code"] == "d"
            case "refresh_token":
                self.before_refresh()
                valid = form["refresh_token"] in self.refresh_tokens
                if self.rotates:
                    self.refresh_tokens.clear()
        if not valid:
            raise Refusal("invalid_grant")

    def _issue(self, grant):
        self.grants.append(grant.rpartition(":")[2])
        reply = {"access_token": secrets.token_hex(), "expires_in": self.lifetime}
        self.access_tokens.add(reply["access_token"])
        if self.gives_refresh_tokens and (self.rotates or grant != "refresh_token"):
            reply["refresh_token"] = secrets.token_hex() + '"\\'
            self.refresh_tokens.add(reply["refresh_token"])
        return reply


class GuardedServer(Recorder):
    """Notes each call's authorization header, and answers if `accepts(header)`."""

    def __init__(self):
        super().__init__(
            {
                "api.Submit/GetQueues": self.guard(lambda _: queue_stream()),
                "api.Submit/GetQueue": self.guard(lambda _: [{}]),
            }
        )
        self.accepts = lambda _: True
        self.headers = []

    def guard(self, replies):
        def guarded(context):
            self.headers.append(header := dict(context.invocation_metadata()).get("authorization"))
            if not self.accepts(header):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "no entry")
            return replies(context)

        return guarded
