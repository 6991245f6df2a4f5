"""How armadactl logs in: each scheme, TLS, the token cache, login and logout."""

import base64
import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import socket
import ssl
import stat
import termios
import threading
import urllib.error
import urllib.request
from urllib.parse import parse_qsl, urlsplit

import grpc
import pytest

from fake_provider import CLIENT_SECRET, PASSWORD, GuardedServer, Provider, WebServer
from harness import PATIENCE_SECONDS, require, until
from logins import b64url, make_certificate

WEB = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def configure(armada, url, **keys):
    config = {"currentContext": "team", "contexts": {"team": {"armadaUrl": url, **keys}}}
    armada.write(armada.user_home / ".armadactl.yaml", json.dumps(config), 0o600)


def shell(script, **keys):
    return {"cmd": "sh", "args": ["-c", script], **keys}


def server_tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    return context


@pytest.fixture
def server():
    with GuardedServer() as guarded:
        yield guarded


# Passwords, tokens and commands, against armadad


def start_secured(armada, **server_keys):
    """Starts a daemon that knows `ann` by PASSWORD and `robot` by the token that is returned."""
    token = "only-for-this-test"
    password_hash = armada.execute("openssl", "passwd", "-6", PASSWORD).stdout.strip()
    token_hash = armada.execute("sha256sum", stdin=token).stdout.split()[0]
    config = {
        "server": {"grpcListen": "127.0.0.1:0", **server_keys},
        "process": {"shareOwnAccount": True},
        "auth": {
            "basicAuth": {"users": {"ann": {"passwordHash": password_hash}}},
            "tokenAuth": {"users": {"robot": {"tokenSha256": token_hash}}},
            "permissionGroupMapping": {
                name: ["everyone"]
                for name in ("create_queue", "submit_any_jobs", "watch_all_events")
            },
        },
    }
    armada.configure(json.dumps(config))
    armada.start()
    return armada.status()["grpcAddress"].rpartition(":")[2], token


def owner_of_a_new_job(armada, **options):
    job_id = armada("submit", "-o", "id", "--", "true", **options).stdout.strip()
    return json.loads(armada("-c", "local", "describe", "job", job_id, "-o", "json").stdout)[
        "owner"
    ]


def test_armadad_knows_each_kind_of_user(armada):
    port, token = start_secured(armada)
    url = f"localhost:{port}"
    armada.write(armada.user_home / "token", f"\ufeff{token}\r\n")
    basic = {"username": "ann", "password": PASSWORD}
    command = shell('echo " $TOKEN "', env=[{"name": "TOKEN", "value": token}])
    for keys, user in [
        ({"basicAuth": basic}, "ann"),
        ({"execAuth": command}, "robot"),
        ({"execAuth": command, "basicAuth": basic}, "ann"),
        ({"execAuth": command, "basicAuth": {"username": ""}}, "robot"),
        ({"tokenAuth": {"token": token}}, "robot"),
        ({"tokenAuth": {"tokenPath": "token"}}, "robot"),
        ({"tokenAuth": {"tokenPath": "~/token"}}, "robot"),
    ]:
        configure(armada, url, **keys)
        assert owner_of_a_new_job(armada, env={"TOKEN": "overridden"}) == user
        assert armada("login").stdout == f"Logged in to {url}\n"

    configure(armada, url, basicAuth=basic)
    assert owner_of_a_new_job(armada, env={"ARMADA_TOKEN": token}) == "robot"
    assert "basicAuth keeps no login" in armada("logout").stderr
    assert not (armada.home / "tokens").exists()

    configure(armada, url, basicAuth={**basic, "password": "hunter2"})
    for command in (["login"], ["submit", "--", "true"]):
        refused = armada(*command, code=1).stderr
        assert "refused the login by basicAuth" in refused
        assert "hunter2" not in refused

    configure(armada, url)
    assert "ARMADA_TOKEN" in armada("get", "jobs", code=1).stderr
    assert "no login is configured" in armada("login", code=2).stderr
    assert "needs no login" in armada("login", "-c", "local", code=2).stderr


def test_a_private_authority_vouches_for_its_own_servers_only(armada_once):
    armada = armada_once
    own = str(make_certificate(armada, "own", "DNS:localhost,IP:127.0.0.1")[0])
    other = str(make_certificate(armada, "other")[0])
    port, token = start_secured(armada, tls={"certPath": own, "keyPath": own[:-3] + "key"})
    armada.env["ARMADA_TOKEN"] = token

    def attempt(host, code, env=None, **keys):
        configure(armada, f"{host}:{port}", **keys)
        return armada("get", "jobs", code=code, env=env).stderr

    attempt("127.0.0.1", 0, caPath=own)
    attempt("localhost", 0, caPath="../work/own.pem")
    attempt("127.0.0.1", 0, env={"SSL_CERT_FILE": own})
    assert "TLS handshake failed (caPath" in attempt("127.0.0.1", 3)
    assert "TLS handshake failed" in attempt("127.0.0.1", 3, {"SSL_CERT_FILE": own}, caPath=other)
    assert "without TLS" in attempt("localhost", 3)
    assert "cannot open" in attempt("127.0.0.1", 2, caPath="missing.pem")
    assert "no certificate" in attempt("127.0.0.1", 2, caPath="/dev/null")


def test_a_certificate_for_another_name_is_refused(armada_once):
    own = str(make_certificate(armada_once, "own", "DNS:elsewhere.invalid")[0])
    port, token = start_secured(armada_once, tls={"certPath": own, "keyPath": own[:-3] + "key"})
    configure(armada_once, f"127.0.0.1:{port}", caPath=own, tokenAuth={"token": token})

    assert "certificate is for another name" in armada_once("get", "jobs", code=3).stderr


def test_credentials_go_in_clear_only_to_localhost_or_when_forced(armada_once, server):
    armada = armada_once
    hosts = armada.write("hosts", "127.0.0.1 localhost localhost.invalid\n")
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    prefix += [f'mount --bind {hosts} /etc/hosts && exec "$@"', "sh"]
    require(armada.execute(*prefix, "true", code=None).code == 0, "a mount namespace")
    armada.prefix = prefix
    armada.env["GRPC_DNS_RESOLVER"] = "native"  # It asks no name server for what the file has.
    port = server.url.rpartition(":")[2]
    login = {"tokenAuth": {"token": "t"}}

    for host, keys, code, headers in [
        ("localhost", login, 0, ["Bearer t"]),
        ("localhost.invalid", {}, 0, [None]),
        ("localhost.invalid", login, 3, []),
        ("localhost.invalid", {**login, "forceNoTls": True}, 0, ["Bearer t"]),
        ("127.0.0.1", login, 3, []),
    ]:
        server.headers.clear()
        configure(armada, f"{host}:{port}", **keys)
        armada("get", "queues", code=code)
        assert server.headers == headers


def test_localhost_is_not_reached_through_a_proxy(armada_once, server):
    configure(armada_once, server.url, tokenAuth={"token": "t"})
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        armada_once(
            "get", "queues", env={"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        )

        assert select.select([proxy], [], [], 0)[0] == []


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        (
            shell("echo hunter2; echo sign in first >&2; exit 7"),
            1,
            "first\nerror: execAuth: sh: it exited with 7",
        ),
        (shell("kill -TERM $$"), 1, "killed by signal 15"),
        (shell("echo"), 1, "the token is empty"),
        (shell("echo hunter2; echo more"), 1, "line break"),
        (shell("exec yes hunter2"), 1, "over 65536 bytes"),
        ({"cmd": "get-token --secret hunter2"}, 2, "get-token: cannot run it"),
    ],
    ids=["fails", "killed", "silent", "two lines", "endless", "missing"],
)
def test_a_command_that_gives_no_token_is_explained(armada_once, server, command, code, message):
    configure(armada_once, server.url, execAuth=command)

    result = armada_once("get", "queues", code=code)

    assert message in result.stderr
    assert "hunter2" not in result.stderr
    assert server.headers == []


@pytest.mark.parametrize(("interactive", "token"), [(True, "typed"), (False, "none")])
def test_only_an_interactive_command_gets_the_input(armada_once, server, interactive, token):
    command = shell('read -r line; echo "${line:-none}"', interactive=interactive)
    configure(armada_once, server.url, execAuth=command)

    armada_once("get", "queues", stdin="typed\n")

    assert server.headers == [f"Bearer {token}"]


def test_a_command_may_leave_an_agent_behind(armada_once, server):
    configure(armada_once, server.url, execAuth=shell("sleep 3600 2>/dev/null & echo t"))

    armada_once("get", "queues")

    assert server.headers == ["Bearer t"]


def test_a_command_runs_again_only_for_a_token_that_is_refused_or_expired(armada_once, server):
    armada = armada_once
    configure(armada, server.url, execAuth=shell("echo >> runs; wc -l < runs"))
    armada("get", "queues")
    assert server.headers == ["Bearer 1"]

    server.accepts = lambda header: header == "Bearer 3"
    armada("get", "queues")
    assert "no entry" in armada("get", "queues", code=1).stderr
    assert server.headers == [f"Bearer {run}" for run in range(1, 6)]

    server.accepts = lambda _: True
    expired = f"""e30.{b64url(b'{"exp": 1}')}."""
    configure(armada, server.url, execAuth=shell(f"echo >> jwts; echo {expired}$(wc -l < jwts)"))
    armada("get", "queues")
    assert server.headers[-1] == f"Bearer {expired}2"


def drop_once(server, meanwhile):
    """Makes a watch lose its stream after one event, and end well on the next."""

    def event(number, kind):
        fields = {"jobId": "j", "queue": "q", "jobSetId": "s", "created": "2026-01-01T00:00:00Z"}
        return {"id": str(number), "message": {kind: fields}}

    def first(context):
        yield event(1, "queued")
        context.abort(meanwhile() or grpc.StatusCode.UNAVAILABLE, "gone")

    streams = [first]

    def events(context):
        if streams:
            return streams.pop()(context)
        return [event(2, "succeeded")]

    server.replies["api.Event/GetJobSetEvents"] = server.guard(events)


def watch_to_the_end(armada):
    watcher = armada.spawn("watch", "q", "s")
    watcher.await_output("JobSucceededEvent")
    assert watcher.so_far().stdout.count("JobQueuedEvent") == 1
    return watcher.so_far()


def test_a_token_file_is_read_again_when_a_watch_resumes(armada_once, server):
    path = armada_once.write("token", "old")
    configure(armada_once, server.url, tokenAuth={"tokenPath": str(path)})

    def rotate():
        path.write_text("new")

    drop_once(server, rotate)

    watch_to_the_end(armada_once)

    assert server.headers[:2] == ["Bearer old", "Bearer new"]


def test_a_pod_logs_in_with_a_token_from_its_cluster(armada_once, server):
    armada = armada_once
    certificate = make_certificate(armada, "cluster")[0]
    armada.write("ca.crt", certificate.read_text())
    armada.write("token", "pod-token")
    asked = []
    replies = [(201, {"status": {"token": "short-lived"}}), (403, {"message": "cannot create"})]

    def answer(path, headers, body):
        asked.append((path, headers["Authorization"], json.loads(body)["spec"]))
        return replies.pop(0)

    login = {"enabled": True, "expiry": 600, "serviceAccountPath": str(armada.work)}
    configure(armada, server.url, kubernetesNativeAuth=login)
    assert "KUBERNETES_SERVICE_HOST is not set" in armada("get", "queues", code=2).stderr
    with WebServer(answer, server_tls(certificate)) as cluster:
        armada.env |= {"POD_NAMESPACE": "ml", "SERVICE_ACCOUNT": "trainer"}
        armada.env |= {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": cluster.port,
        }
        armada("get", "queues")
        assert "(HTTP 403): cannot create" in armada("get", "queues", code=1).stderr

    path = "/api/v1/namespaces/ml/serviceaccounts/trainer/token"
    assert asked[0] == (path, "Bearer pod-token", {"expirationSeconds": 600})
    [(scheme, wrapped)] = map(str.split, server.headers)
    assert scheme == "KubernetesAuth"
    assert json.loads(base64.urlsafe_b64decode(wrapped + "==")) == {
        "token": "short-lived",
        "ca": b64url(certificate.read_bytes()),
    }


# OpenID Connect


@pytest.fixture
def provider(server):
    with Provider() as fake:
        server.accepts = lambda header: header.removeprefix("Bearer ") in fake.access_tokens
        yield fake


@pytest.fixture
def use(armada_once, server, provider):
    """Configures one of the OpenID schemes."""

    def configure_scheme(scheme, context=None, **keys):
        login = {"providerUrl": provider.url, "clientId": "cli", **keys}
        configure(armada_once, server.url, **{scheme: login}, **(context or {}))

    return configure_scheme


def login_address(command):
    command.await_output("To log in")
    return re.search(r"http://\S+", command.so_far().stderr)[0]


def by_browser(armada, *arguments):
    command = armada.spawn(*arguments)
    assert b"close this page" in WEB.open(login_address(command)).read()
    return command.finish()


def cache_file(armada):
    [path] = (armada.home / "tokens").glob("*.json")
    return path


def age_the_cache(armada, keys=("renewAtMicros", "expiresAtMicros")):
    path = cache_file(armada)
    path.write_text(json.dumps(json.loads(path.read_text()) | dict.fromkeys(keys, 1)))


@pytest.mark.parametrize("secret_in_form", [False, True])
def test_client_credentials(armada_once, provider, use, secret_in_form):
    provider.secret_in_form = secret_in_form
    use("openIdClientCredentialsAuth", clientSecret="hunter2")
    refused = armada_once("get", "queues", code=1).stderr
    assert "invalid_client: said \\x1b[31mthe provider" in refused
    assert "hunter2" not in refused

    keys = {"clientSecret": CLIENT_SECRET, "scopes": ["a", "b"], "extraParams": {"audience": "x"}}
    use("openIdClientCredentialsAuth", providerUrl=provider.url + "/", **keys)
    for _ in range(2):
        assert armada_once("get", "queues").stderr == ""

    assert provider.grants == ["client_credentials"]
    assert (provider.forms[-1]["scope"], provider.forms[-1]["audience"]) == ("a b", "x")


def test_each_user_and_set_of_scopes_has_a_token_of_its_own(armada_once, server, use):
    for user, scopes in [("ann", "a,b"), ("bob", "a,b"), ("ann", ["a"]), ("ann", ["b", "a"])]:
        use("openIdPasswordAuth", username=user, password=PASSWORD, scopes=scopes)
        armada_once("get", "queues")

    assert len(set(server.headers)) == 3
    assert server.headers[3] == server.headers[0]


def test_a_pod_trades_its_token_at_the_provider(armada_once, provider, use):
    use("openIdKubernetesAuth", serviceAccountPath=str(armada_once.work))
    armada_once("get", "queues", env={"K8S_SERVICEACCOUNT_TOKEN": "pod-token"})
    armada_once.write("token", "pod-token\n")
    armada_once("get", "queues")

    assert provider.grants == ["kubernetes"] * 2
    assert not armada_once.home.exists()


def test_one_browser_login_serves_later_commands(armada, server, provider):
    configure(armada, server.url, openIdAuth={"providerUrl": provider.url, "clientId": "cli"})

    first = by_browser(armada, "get", "queues")
    provider.down = True
    second = armada("get", "queues")

    assert (second.stdout, second.stderr) == (first.stdout, "")
    assert provider.forms[0].items() >= {"scope": "openid", "tenant": "t"}.items()
    assert stat.S_IMODE(cache_file(armada).stat().st_mode) == 0o600
    assert stat.S_IMODE(cache_file(armada).parent.stat().st_mode) == 0o700


def test_a_browser_is_opened_unless_that_is_declined(armada_once, use):
    armada = armada_once
    script = '#!/bin/sh\necho >> "$HOME/../work/opened"\nexec curl --silent --location "$1"\n'
    armada.env["BROWSER"] = armada.write("browser", script, 0o755)
    use("openIdAuth")

    by_browser(armada, "login", "--no-browser")
    armada("login")

    assert len(armada.lines("opened")) == 1


def test_the_callback_heeds_only_its_own_login(armada_once, provider, use):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        use("openIdAuth", localPort=port)
        assert f"cannot listen on localhost:{port}" in armada_once("login", code=1).stderr

    command = armada_once.spawn("login")
    asked = dict(parse_qsl(urlsplit(login_address(command)).query))
    assert asked["redirect_uri"] == f"http://localhost:{port}/auth/callback"
    with socket.create_connection(("127.0.0.1", port)):  # Browsers open spare ones.
        for path in ("/favicon.ico", "/auth/callback?code=c&state=other", "/auth/callback?code=%"):
            with pytest.raises(urllib.error.HTTPError, match="400"):
                WEB.open(f"http://localhost:{port}{path}")
        query = f"state={asked['state']}&error=access_denied&error_description=not+%3Cyou%3E"
        assert b"failed" in WEB.open(f"{asked['redirect_uri']}?{query}").read()

    assert "access_denied: not <you>" in command.finish(1).stderr
    assert provider.grants == []


@contextlib.contextmanager
def on_terminal(armada, *arguments):
    """Yields the command, and the terminal's other end."""
    keyboard, terminal = pty.openpty()
    with open(keyboard, "r+b", buffering=0) as file, open(terminal, "rb"):
        own_it = {"preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        yield armada.spawn(*arguments, stdin=terminal, **own_it), file


def test_a_browser_on_another_machine_needs_only_a_paste(armada_once, provider, use):
    use("openIdAuth")
    with on_terminal(armada_once, "login") as (command, keyboard):
        curl = ["curl", "--silent", "--output", os.devnull, "--write-out", "%{redirect_url}"]
        address = armada_once.execute(*curl, login_address(command)).stdout
        keyboard.write(f"oops\n {address}\n".encode())

        assert "Paste" in command.finish().stderr
    assert provider.grants == ["authorization_code"]


def test_a_password_that_the_file_lacks_is_asked_for_once(armada_once, provider, use):
    use("openIdPasswordAuth", username="ann")
    assert "on a terminal" in armada_once("get", "queues", code=1).stderr

    with on_terminal(armada_once, "login") as (command, keyboard):
        assert select.select([keyboard], [], [], PATIENCE_SECONDS)[0]
        assert keyboard.read(100) == b"Password for ann: "
        keyboard.write(f"{PASSWORD}\n".encode())
        command.finish()
        assert keyboard.read(100) == b"\r\n"

    armada_once("get", "queues")
    assert provider.grants == ["password"]


def test_a_signal_ends_a_run_that_waits_for_a_login(armada_once, use):
    use("openIdAuth")
    command = armada_once.spawn("run", "--", "true")
    login_address(command)

    command.process.send_signal(signal.SIGINT)

    command.finish(-signal.SIGINT)


def test_a_device_login_waits_for_the_code_to_be_confirmed(armada_once, provider, use):
    use("openIdDeviceAuth")
    provider.device_answers = ["access_denied", "authorization_pending"]
    assert "access_denied" in armada_once("login", code=1).stderr

    result = armada_once("get", "queues")

    assert f"{provider.url}/enter\n\nThe code is WXYZ-1234\n" in result.stderr
    assert provider.grants == ["device_code"]


@pytest.mark.parametrize("rotates", [True, False])
def test_a_token_is_refreshed_in_silence(armada_once, server, provider, use, rotates):
    provider.rotates = rotates
    use("openIdAuth")
    by_browser(armada_once, "login")

    for spoil in (lambda: age_the_cache(armada_once), provider.access_tokens.clear) * 2:
        spoil()
        assert armada_once("get", "queues").stderr == ""

    assert provider.grants == ["authorization_code", *["refresh_token"] * 4]
    assert len(server.headers) == 1 + 4 + 2  # A token that is known to be old is not sent.


def test_commands_at_once_spend_a_refresh_token_once(armada_once, provider, use):
    use("openIdAuth")
    by_browser(armada_once, "login")
    age_the_cache(armada_once)
    go_on = threading.Event()
    provider.before_refresh = lambda: go_on.wait(PATIENCE_SECONDS)

    commands = [armada_once.spawn("get", "queues") for _ in range(6)]
    until(
        lambda: sum("waiting for another" in each.so_far().stderr for each in commands) == 5,
        "all but one wait",
    )
    go_on.set()

    for command in commands:
        command.finish()
    assert provider.grants == ["authorization_code", "refresh_token"]


@pytest.mark.parametrize("code", [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNAUTHENTICATED])
def test_a_watch_outlives_its_token(armada_once, server, provider, use, code):
    use("openIdAuth")
    by_browser(armada_once, "login")

    def meanwhile():
        provider.access_tokens.clear()
        return code

    drop_once(server, meanwhile)

    assert "To log in" not in watch_to_the_end(armada_once).stderr
    assert provider.grants == ["authorization_code", "refresh_token"]


def test_a_provider_that_is_away_costs_no_login(armada_once, provider, use):
    use("openIdAuth")
    by_browser(armada_once, "login")
    provider.down = True

    age_the_cache(armada_once, ["renewAtMicros"])
    armada_once("get", "queues")
    age_the_cache(armada_once)
    assert "HTTP 503" in armada_once("get", "queues", code=3).stderr
    armada_once("login", code=3)

    provider.down = False
    armada_once("get", "queues")
    assert provider.grants == ["authorization_code", "refresh_token"]


def test_a_login_that_has_ended_or_is_damaged_is_made_again(armada_once, provider, use):
    use("openIdAuth")
    by_browser(armada_once, "login")

    provider.refresh_tokens.clear()
    age_the_cache(armada_once)
    by_browser(armada_once, "get", "queues")
    cache_file(armada_once).write_bytes(b'{"accessToken": "\0')
    by_browser(armada_once, "get", "queues")

    assert provider.grants == ["authorization_code"] * 3


def test_a_server_that_refuses_good_tokens_asks_for_no_more_logins(
    armada_once, server, provider, use
):
    provider.gives_refresh_tokens = False
    use("openIdAuth")
    assert "offline_access" in by_browser(armada_once, "login").stderr
    server.accepts = lambda _: False

    assert "no entry; check its settings, or run" in armada_once("get", "queues", code=1).stderr


def test_logout_forgets_and_revokes(armada_once, server, provider, use):
    use("openIdPasswordAuth", username="ann", password=PASSWORD)
    armada_once("login")

    assert armada_once("logout").stdout == f"Logged out of {server.url}\n"
    assert provider.refresh_tokens == set()
    assert "no login to forget" in armada_once("logout").stderr

    armada_once("login")
    provider.down = True
    assert "not revoked" in armada_once("logout").stderr
    assert list((armada_once.home / "tokens").glob("*.json")) == []


def test_a_login_works_without_its_cache(armada_once, provider, use):
    armada = armada_once
    keys = {"username": "ann", "password": PASSWORD}
    use("openIdPasswordAuth", {"cacheRefreshToken": False}, **keys)
    assert armada("get", "queues").stderr == ""
    assert not armada.home.exists()

    use("openIdPasswordAuth", **keys)
    unusable = {"ARMADA_HOME": armada.write("file", "") / "state"}
    assert "will not be remembered" in armada("get", "queues", env=unusable).stderr
    assert "cannot create the folder" in armada("login", env=unusable, code=None).stderr
    assert provider.grants == ["password"] * 2


@pytest.mark.parametrize(
    ("document", "code", "message"),
    [
        ({"issuer": "http://127.0.0.1:1"}, 2, "calls itself http://127.0.0.1:1"),
        ({"issuer": None}, 2, "check providerUrl"),
        ({"token_endpoint": None}, 1, "has no token_endpoint"),
        ({"token_endpoint": "file:///dev/null"}, 2, "not an http or https URL"),
    ],
)
def test_a_provider_that_will_not_do_is_sent_nothing(
    armada_once, provider, use, document, code, message
):
    provider.document |= document
    use("openIdPasswordAuth", username="ann", password=PASSWORD)

    assert message in armada_once("get", "queues", code=code).stderr
    assert provider.forms == []


def test_a_provider_in_clear_needs_consent(armada_once, provider, use):
    # The provider is its own proxy, so the name is never looked up.
    armada_once.env["http_proxy"] = provider.url
    url = "http://login.invalid"
    provider.document = {"issuer": url, "token_endpoint": f"{url}/token"}
    keys = {"providerUrl": url, "username": "ann", "password": PASSWORD}

    use("openIdPasswordAuth", **keys)
    assert "not encrypted" in armada_once("login", code=2).stderr
    assert provider.forms == []

    use("openIdPasswordAuth", forceNoTls=True, **keys)
    armada_once("login")
    use("openIdPasswordAuth", {"forceNoTls": True}, **keys)
    armada_once("login")
    assert provider.grants == ["password"] * 2


def test_a_provider_may_have_a_private_authority(armada_once, server):
    certificate = make_certificate(armada_once, "provider")[0]
    with Provider(server_tls(certificate)) as provider:
        login = {"providerUrl": provider.url, "clientId": "cli", "clientSecret": CLIENT_SECRET}
        configure(armada_once, server.url, openIdClientCredentialsAuth=login)
        assert "not trusted" in armada_once("login", code=3).stderr

        login["caPath"] = str(certificate)
        configure(armada_once, server.url, openIdClientCredentialsAuth=login)
        armada_once("login")

    assert provider.grants == ["client_credentials"]


def test_completion_and_doctor_use_a_cached_login_and_begin_none(
    armada_once, provider, server, use
):
    armada = armada_once
    use("openIdPasswordAuth", username="ann", password=PASSWORD)
    tab = ["__complete", "bash", "--", "armadactl watch ", ""]
    armada(*tab)
    assert (provider.grants, server.headers) == ([], [None])

    armada("login")
    armada(*tab)
    assert server.headers[-1] == server.headers[-2] is not None
    report = armada("doctor").stdout
    assert "the server accepts the login by openIdPasswordAuth" in report
    assert "it has only Armada's own API" in report

    use("openIdAuth")
    assert "needs a person" in armada("doctor", code=1).stdout
    assert provider.grants == ["password"]
