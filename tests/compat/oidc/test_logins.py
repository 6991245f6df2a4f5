"""armadactl logs in to oidc-provider, and armadad checks the tokens.

`scripts/test --clients` runs these, with the provider's packages in $ARMADA_NODE_PACKAGES.
"""

import json
import os
import re
import shutil
import socket
import time
import urllib.request
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlencode, urljoin

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from harness import until

SECRET = "only: for+this%test"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
# The provider gives a refresh token only for offline_access, and that only with consent.
STAY = {"scopes": ["offline_access"], "extraParams": {"prompt": "consent"}}


class Form(HTMLParser):
    """The first form of a page."""

    def __init__(self, page):
        super().__init__()
        self.action = None
        self.fields = {}
        self.feed(page.partition("</form>")[0])

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "form":
            self.action = attributes["action"]
        elif tag == "input":
            self.fields[attributes["name"]] = attributes.get("value", "")


def browse(url, user):
    """Fills in the provider's forms as `user`, or cancels for None. Returns the last page."""
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    reply = browser.open(url)
    for _ in range(6):
        form = Form(page := reply.read().decode())
        if form.action is None:
            return page
        if "login" in form.fields and user is None:
            reply = browser.open(f"{form.action}/abort")
            continue
        if "login" in form.fields:
            form.fields |= {"login": user, "password": "any"}
        reply = browser.open(urljoin(reply.url, form.action), urlencode(form.fields).encode())
    pytest.fail(f"the provider keeps asking: {page}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def provider_configuration(callback_port, token_seconds):
    key = json.loads(RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 2048)))
    del key["key_ops"]
    robot = {"client_secret": SECRET, "grant_types": ["client_credentials"], "response_types": []}
    return {
        "audience": "armada",
        "tokenSeconds": token_seconds,
        "passwords": {"ann": SECRET},
        "jwks": {"keys": [key]},
        "features": {
            name: {"enabled": True} for name in ("clientCredentials", "deviceFlow", "revocation")
        },
        "clients": [
            {
                "client_id": "cli",
                "token_endpoint_auth_method": "none",
                "grant_types": ["authorization_code", "refresh_token", "password", DEVICE_GRANT],
                "redirect_uris": [f"http://localhost:{callback_port}/auth/callback"],
            },
            {"client_id": "basic", **robot},
            {"client_id": "post", "token_endpoint_auth_method": "client_secret_post", **robot},
        ],
    }


class Site:
    """A provider, and a daemon that trusts it."""

    def __init__(self, armada, token_seconds=600, audience="armada"):
        self.armada = armada
        self._callback_port = free_port()
        self.issuer = self._start_provider(token_seconds)
        self.url = f"localhost:{free_port()}"
        rights = ("create_queue", "submit_any_jobs", "watch_all_events")
        config = {
            "server": {"grpcListen": self.url.replace("localhost", "127.0.0.1")},
            "process": {"shareOwnAccount": True},
            "auth": {
                "openIdAuth": {"providerUrl": self.issuer, "clientId": audience},
                "permissionGroupMapping": {right: ["everyone"] for right in rights},
            },
        }
        armada.configure(json.dumps(config))
        armada.start()

    def _start_provider(self, token_seconds):
        # Node looks for packages beside the script.
        script = shutil.copy(Path(__file__).with_name("provider.mjs"), self.armada.root)
        (self.armada.root / "node_modules").symlink_to(os.environ["ARMADA_NODE_PACKAGES"])
        configuration = json.dumps(provider_configuration(self._callback_port, token_seconds))
        provider = self.armada.spawn(script, configuration, program=shutil.which("node"))
        provider.await_output("serving ")
        return re.search(r"serving (\S+)", provider.so_far().stdout)[1]

    def use(self, scheme, **keys):
        login = {"providerUrl": self.issuer, "clientId": "cli", "localPort": self._callback_port}
        config = {"armadaUrl": self.url, scheme: login | keys}
        self.armada.write(self.armada.user_home / ".armadactl.yaml", json.dumps(config), 0o600)

    def log_in(self, user, code=0):
        command = self.armada.spawn("login")
        command.await_output("To log in")
        browse(re.search(r"http://\S+", command.so_far().stderr)[0], user)
        return command.finish(code)

    def whoami(self):
        result = self.armada("submit", "-o", "id", "--", "true")
        assert result.stderr == ""
        described = self.armada("describe", "job", result.stdout.strip(), "-o", "json")
        return json.loads(described.stdout)["owner"]

    @property
    def cache(self):
        [path] = (self.armada.home / "tokens").glob("*.json")
        return path

    def outlive_token(self):
        """Returns the tokens that have expired."""
        tokens = json.loads(self.cache.read_text())
        until(lambda: time.time() * 1e6 > tokens["expiresAtMicros"], "the token expires")
        return tokens


def test_logins_that_need_nobody(armada_once):
    site = Site(armada_once)
    for client in ("basic", "post"):
        site.use("openIdClientCredentialsAuth", clientId=client, clientSecret="wrong")
        assert "invalid_client" in armada_once("get", "jobs", code=1).stderr
        site.use("openIdClientCredentialsAuth", clientId=client, clientSecret=SECRET)
        assert site.whoami() == client

    site.use("openIdPasswordAuth", username="ann", password="wrong")
    assert "invalid_grant" in armada_once("get", "jobs", code=1).stderr
    site.use("openIdPasswordAuth", username="ann", password=SECRET)
    assert site.whoami() == "ann"


def test_a_token_for_another_audience_is_refused(armada_once):
    site = Site(armada_once, audience="another")
    site.use("openIdClientCredentialsAuth", clientId="basic", clientSecret=SECRET)

    assert "refused the login" in armada_once("login", code=1).stderr


@pytest.mark.parametrize("scheme", ["openIdAuth", "openIdDeviceAuth"])
def test_one_login_lasts_through_rotations_until_logout(armada_once, scheme):
    armada = armada_once
    site = Site(armada, token_seconds=4)
    site.use(scheme, **STAY)

    assert site.log_in("bob").stdout == f"Logged in to {site.url}\n"

    # This provider ends a login whose refresh token is used twice.
    spent = set()
    for _ in range(2):
        spent.add(site.outlive_token()["refreshToken"])
        for command in [armada.spawn("get", "jobs") for _ in range(8)]:
            assert "To log in" not in command.finish().stderr
    assert len(spent) == 2
    assert site.whoami() == "bob"

    stolen = json.dumps(site.outlive_token())
    path = site.cache
    assert armada("logout").stderr == ""
    path.write_text(stolen)
    armada.spawn("get", "jobs").await_output("To log in")


def test_a_cancelled_login_keeps_the_one_before(armada_once):
    site = Site(armada_once)
    site.use("openIdAuth", **STAY)
    site.log_in("bob")

    assert "access_denied" in site.log_in(None, code=1).stderr
    assert site.whoami() == "bob"

    site.log_in("eve")
    assert site.whoami() == "eve"


def test_a_run_outlives_its_token_and_its_connection(armada_once):
    armada = armada_once
    site = Site(armada, token_seconds=4)
    site.use("openIdAuth", **STAY)
    site.log_in("bob")
    gate = armada.gate()
    run = armada.spawn("run", "--", "sh", "-c", f"echo before; {gate.wait}; echo after")
    run.await_output("before")

    expired = site.outlive_token()
    armada("daemon", "restart")
    gate.open()

    assert (run.finish().stdout, run.so_far().stderr) == ("before\nafter\n", "")
    assert json.loads(site.cache.read_text())["accessToken"] != expired["accessToken"]
