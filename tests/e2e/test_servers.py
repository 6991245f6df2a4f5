"""Servers that are named. A job that is meant for one never runs here by mistake."""

import re
import select
import socket
import threading

import pytest

from harness import descendants


def contexts(url, current):
    return f"currentContext: {current}\ncontexts:\n  cluster: {{armadaUrl: '{url}'}}\n"


def by_flag(armada, url):
    return ["--armadaUrl", url]


def by_variable(armada, url):
    armada.env["ARMADAURL"] = url
    return []


def by_config_file(armada, url):
    armada.write(armada.user_home / ".armadactl.yaml", f"armadaUrl: {url}\n")
    return []


def by_config_flag(armada, url):
    return ["--config", armada.write("other.yaml", contexts(url, "cluster"))]


def by_current_context(armada, url):
    armada.write(armada.user_home / ".armadactl.yaml", contexts(url, "cluster"))
    return []


def by_context_variable(armada, url):
    armada.write(armada.user_home / ".armadactl.yaml", contexts(url, "local"))
    armada.env["CURRENTCONTEXT"] = "cluster"
    return []


def by_context_flag(armada, url):
    armada.write(armada.user_home / ".armadactl.yaml", contexts(url, "local"))
    return ["--context", "cluster"]


STANDING = [by_variable, by_config_file, by_current_context, by_context_variable]
WAYS = [by_flag, by_config_flag, by_context_flag, *STANDING]


@pytest.fixture
def dead_url():
    """A loopback port that is ours, and on which nobody listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"localhost:{holder.getsockname()[1]}"


@pytest.mark.parametrize("name_server", WAYS)
def test_an_unreachable_server_never_falls_back(armada_once, dead_url, name_server):
    armada = armada_once
    flags = name_server(armada, dead_url)

    result = armada(*flags, "submit", "--", "touch", "ran", code=3)

    assert dead_url in result.stderr
    assert descendants() == []
    assert not armada.home.exists()


@pytest.mark.parametrize("name_server", STANDING)
def test_the_local_context_always_means_this_machine(armada, dead_url, name_server):
    name_server(armada, dead_url)

    assert armada("--context", "local", "run", "--", "echo", "here").stdout == "here\n"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("currentContext: clutser\ncontexts: {cluster: {armadaUrl: 'localhost:1'}}\n", "clutser"),
        ("currentContext: cluster\ncontexts: {cluster: [\n", ".armadactl.yaml"),
    ],
    ids=["unknown context", "broken file"],
)
def test_a_bad_configuration_never_falls_back(armada, config, message):
    armada.write(armada.user_home / ".armadactl.yaml", config)

    result = armada("submit", "--", "true", code=2)

    assert message in result.stderr
    assert not armada.home.exists()


def open_port(armada):
    armada.start("--grpc-listen", "127.0.0.1:0", "--allow-anonymous")
    return int(armada.status()["grpcAddress"].rpartition(":")[2])


def test_a_job_sent_to_a_port_gets_nothing_of_the_submitter(armada):
    url = f"localhost:{open_port(armada)}"
    armada("--armadaUrl", f"passthrough:///{url}", "get", "queues")
    client = {"ARMADAURL": url, "ARMADA_HOME": armada.root / "unused", "TOKEN": "hunter2"}

    result = armada("run", "--env", "ASKED=yes", "--", "sh", "-c", "pwd; env", env=client)

    assert result.stdout.startswith(str(armada.home / "scratch"))
    assert "ASKED=yes" in result.stdout
    assert "hunter2" not in result.stdout
    assert armada.jobs(env=client) == armada.jobs()
    assert not client["ARMADA_HOME"].exists()
    stored = b"".join(path.read_bytes() for path in armada.home.glob("log.db*"))
    assert b"hunter2" not in stored


class Relay:
    """Forwards loopback connections, and can forget them without closing them, as a NAT does."""

    def __init__(self, server_port):
        self._server = ("127.0.0.1", server_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._peers = {}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._forward)
        self.url = f"localhost:{self._listener.getsockname()[1]}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        for each in self._sockets:
            each.close()

    def forget_connections(self):
        self._peers = {}

    def _forward(self):
        while not self._done.is_set():
            for source in select.select([self._listener, *self._peers], [], [], 0.05)[0]:
                if source is self._listener:
                    client, server = source.accept()[0], socket.create_connection(self._server)
                    self._sockets += [client, server]
                    self._peers.update({client: server, server: client})
                elif peer := self._peers.get(source):
                    try:
                        peer.sendall(data := source.recv(65536))
                    except ConnectionError:
                        data = b""
                    if not data:
                        self._peers.pop(source, None)


def test_a_stream_that_goes_quiet_is_noticed_and_resumed(armada_once):
    armada = armada_once
    gate = armada.gate()
    with Relay(open_port(armada)) as relay:
        armada.submit(gate.wait)
        watcher = armada.spawn(
            "--armadaUrl", relay.url, "watch", "default", "default", "--exit-if-inactive"
        )
        watcher.await_output("JobRunningEvent")

        relay.forget_connections()
        gate.open()

        events = re.findall(r"Job(\w+)Event", watcher.finish().stdout)
    assert events == ["Submitted", "Queued", "Leased", "Pending", "Running", "Succeeded"]
