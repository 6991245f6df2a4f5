"""A configuration that comes from a URL, and each way to have it read again.

tests/replicas/test_config_in_s3.py has S3.
"""

import base64
import contextlib
import http.server
import json
import signal
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from cluster import free_port
from harness import until
from repositories import Repository
from spark_runs import Runs

TOPIC = "arn:aws:sns:eu-west-1:123456789012:config"


def config(cpus, **more):
    return json.dumps({"node": {"cpus": cpus}, **more})


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture
def web():
    """Serves `pages` by path, and lists the `requests`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            page = server.pages.get(self.path.partition("?")[0])
            server.requests.append(self.path)
            with contextlib.suppress(ConnectionError):
                self.send_response(404 if page is None else 200)
                self.end_headers()
                self.wfile.write((page or "").encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


class Daemon:
    """In the foreground, as in a container."""

    def __init__(self, armada, *flags, **env):
        self.armada = armada
        self.command = armada.spawn(*flags, program="armadad", env=env)
        until(lambda: self._lives() and armada.daemon_runs(), "the daemon serves")

    def _lives(self):
        assert self.command.process.poll() is None, self.command.so_far()
        return True

    def cpus(self):
        [node] = json.loads(self.armada("get", "nodes", "-o", "json").stdout)
        return node["resources"]["cpu"]["capacity"]

    def await_cpus(self, count):
        until(lambda: self.cpus() == count, f"the node has {count} cpus")

    def hang_up(self):
        self.command.process.send_signal(signal.SIGHUP)


def test_a_file_and_bind_to(armada):
    path = armada.write("site.yaml", config(3))
    address = f"127.0.0.1:{free_port()}"
    daemon = Daemon(armada, "--allow-anonymous", CONFIG_URL=path.as_uri(), BIND_TO=address)
    daemon.await_cpus(3)
    assert not Runs(address).ok("GET", "list").get("runs")

    path.write_text(config(4))
    daemon.hang_up()

    daemon.await_cpus(4)


def test_a_daemon_that_armadactl_starts_heeds_only_its_flag(armada, web):
    web.pages["/c"] = config(3)
    theirs = {"CONFIG_URL": f"{web.url}/of-another-program", "BIND_TO": "nonsense"}

    started = armada("daemon", "start", "--config", f"{web.url}/c", env=theirs)
    assert "BIND_TO is only for" in started.stderr
    armada("daemon", "restart", env=theirs)

    assert set(web.requests) == {"/c"}
    assert "is sound" in armada("doctor", code=None).stdout
    assert "comes from a URL" in armada("cluster", "init", code=1).stderr


def test_an_interval_and_a_bad_reload(armada, web):
    often = {"reload": {"interval": "1s"}}
    web.pages["/c"] = config(3, **often)
    daemon = Daemon(armada, CONFIG_URL=f"{web.url}/c?key=s3cret")

    for bad, reason in (config("many"), "node.cpus"), (" ", "it is empty"), (None, "answers 404"):
        web.pages["/c"] = bad
        until(lambda reason=reason: reason in str(armada.status()["warnings"]), f"it says {reason}")
        assert daemon.cpus() == 3
    assert "answers 404" in armada("daemon", "reload", code=2).stderr

    web.pages["/c"] = config(5, **often)
    daemon.await_cpus(5)
    until(lambda: not armada.status()["warnings"], "the warning is gone")
    assert "s3cret" not in daemon.command.so_far().stderr


def test_an_interval_does_not_take_a_file_that_is_being_written(armada):
    often = {"reload": {"interval": "1s"}}
    path = armada.write("site.yaml", config(3, **often))
    daemon = Daemon(armada, "--config", path)

    path.write_text("# Generated.\n")
    until(lambda: "it is empty" in str(armada.status()["warnings"]), "it has looked")
    assert daemon.cpus() == 3

    path.write_text(config(4, **often))
    daemon.await_cpus(4)


def test_git_at_a_ref(armada):
    def write(cpus):
        return f"mkdir -p etc; echo '{config(cpus)}' > etc/armada.yaml"

    repository = Repository.create(armada, script=write(3))
    first = repository.head
    repository("git checkout -qb live")
    repository.commit(write(4))
    daemon = Daemon(armada, CONFIG_URL=f"git+{repository.url}@live#etc/armada.yaml")
    daemon.await_cpus(4)

    repository.commit(write(5))
    armada("daemon", "reload")

    assert daemon.cpus() == 5
    armada.execute("armadad", "--check", f"--config=git+{repository.url}@{first}#./etc/armada.yaml")


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"CONFIG_URL": "ftp://127.0.0.1/c"}, "this kind of URL cannot be read"),
        ({"CONFIG_URL": "file:///nowhere"}, "/nowhere"),
        ({"CONFIG_URL": "s3://bucket"}, "s3://BUCKET/KEY"),
        ({"BIND_TO": "nonsense"}, "BIND_TO"),
        ({"CONFIG_SNS_TOPIC_ARN": "config"}, "no topic's ARN"),
    ],
)
def test_a_bad_variable_stops_the_start(armada, variables, reason):
    assert reason in armada.execute("armadad", env=variables, code=2).stderr


class Sns:
    """Signs as Amazon's SNS does, and serves its certificate."""

    def __init__(self, web):
        self.web = web
        self.key = rsa.generate_private_key(65537, 2048)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "sns")])
        now = datetime.now(UTC)
        certificate = x509.CertificateBuilder(
            name, name, self.key.public_key(), 1, now, now + timedelta(1)
        ).sign(self.key, hashes.SHA256())
        web.pages["/sns.pem"] = certificate.public_bytes(serialization.Encoding.PEM).decode()

    def message(self, version="2", age=timedelta(), **fields):
        sent = (datetime.now(UTC) - age).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        usual = {"Type": "Notification", "MessageId": "1", "TopicArn": TOPIC, "Timestamp": sent}
        signed = {**usual, "Message": '{"Records": ["é"]}\n', **fields}
        text = "".join(f"{key}\n{signed[key]}\n" for key in sorted(signed))
        digest = hashes.SHA1() if version == "1" else hashes.SHA256()
        signature = self.key.sign(text.encode(), padding.PKCS1v15(), digest)
        return signed | {
            "Signature": base64.b64encode(signature).decode(),
            "SignatureVersion": version,
            "SigningCertURL": f"{self.web.url}/sns.pem",
        }


def test_only_a_verified_notification_reloads(armada, web):
    sns, address = Sns(web), f"127.0.0.1:{free_port()}"
    web.pages |= {"/c": config(3), "/confirm": ""}
    env = {"CONFIG_SNS_TOPIC_ARN": TOPIC, "AWS_ENDPOINT_URL_SNS": web.url, "BIND_TO": address}
    daemon = Daemon(armada, "--allow-anonymous", CONFIG_URL=f"{web.url}/c", **env)
    elsewhere = f"http://localhost:{web.server_port}"

    def post(message):
        return Runs(address)("POST", "/v1/config/sns", message)

    def confirmation(origin):
        return sns.message(
            Type="SubscriptionConfirmation", Token="t", SubscribeURL=f"{origin}/confirm"
        )

    web.pages["/c"] = config(4)
    web.requests.clear()
    for forged, reason in [
        (sns.message() | {"Message": "other"}, "signature is wrong"),
        (sns.message() | {"Subject": "added"}, "signature is wrong"),
        (sns.message() | {"Signature": "?"}, "signature is wrong"),
        (sns.message(TopicArn=TOPIC + "2"), "another topic"),
        (sns.message(age=timedelta(hours=2)), "over an hour"),
        (sns.message() | {"SigningCertURL": f"{elsewhere}/sns.pem"}, "certificate is not from"),
        (sns.message() | {"SigningCertURL": f"{web.url}/a/../sns.pem"}, "certificate is not from"),
        (confirmation(elsewhere), "SubscribeURL is not at"),
    ]:
        status, reply = post(forged)
        assert (status, reason in reply["message"]) == (403, True), reply
    assert post(b"not json")[0] == 400
    assert (web.requests, daemon.cpus()) == (["/sns.pem"], 3)

    assert post(confirmation(web.url))[0] == 200
    assert web.requests[1:] == ["/confirm"]
    for cpus, message in (4, sns.message()), (5, sns.message("1", Subject="changed")):
        web.pages["/c"] = config(cpus)
        assert post(message)[0] == 200
        daemon.await_cpus(cpus)
