"""`logging.format`, for the daemon and for an executor."""

import json
import socket
from datetime import UTC, datetime

import pytest

from cluster import Cluster
from harness import PATIENCE_SECONDS, until

JSON = "logging: {format: json}\n"


@pytest.fixture
def armada(armada_once):
    return armada_once


def entries(text):
    parsed = [json.loads(line) for line in text.splitlines()]
    assert {tuple(entry) for entry in parsed} == {("time", "level", "pid", "message")}
    return parsed


def test_each_line_is_one_object_whatever_the_message_holds(armada):
    home = bytes(armada.root) + b'/a "b"\n\\c\xff\x1b{}%v'
    os_home = home.decode(errors="surrogateescape")
    armada.env.update(ARMADA_HOME=os_home, TZ="XXX-9")
    settings = armada.write("json.yaml", JSON)
    armada.start("--config", settings)
    first = armada.status()["pid"]
    armada("run", "--", "true")
    armada("daemon", "restart")

    lines = entries(armada("daemon", "logs").stdout)

    starts = [line for line in lines if " serves " in line["message"]]
    assert [line["pid"] for line in starts] == [first, armada.status()["pid"]]
    assert home.decode(errors="replace") in starts[0]["message"]
    assert starts[0]["level"] == "info"
    age = datetime.now(UTC) - datetime.fromisoformat(starts[0]["time"])
    assert abs(age.total_seconds()) < 600


def test_a_reload_changes_the_format_and_a_wrong_one_is_refused(armada):
    armada.start()
    armada.configure(JSON)
    armada("daemon", "reload")
    armada.configure("logging: {format: xml}")
    assert "logging.format" in armada("daemon", "reload", code=2).stderr
    armada.configure("")
    armada("daemon", "reload")

    *_, reloaded, refused, in_text = armada("daemon", "logs").stdout.splitlines()

    assert json.loads(reloaded)["message"].startswith("reloaded")
    assert json.loads(refused)["level"] == "error"
    assert " info: reloaded" in in_text


def test_the_reason_for_not_starting_is_an_object_too(armada):
    armada.configure(JSON)
    armada.start()

    [line] = entries(armada.execute("armadad", code=1).stderr)

    assert (line["level"], "already serves" in line["message"]) == ("error", True)


def test_an_executor_and_the_libraries_write_objects_too(armada):
    cluster = Cluster(armada, JSON)
    one = cluster.join("one", config=JSON)
    one.stop()
    one.start()
    with socket.create_connection(("127.0.0.1", cluster.port), PATIENCE_SECONDS) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        until(lambda: "gRPC: " in armada("daemon", "logs").stdout, "gRPC tells of the handshake")

    assert len({line["pid"] for line in entries(one.log())}) == 2
    assert any("one" in line["message"] for line in entries(armada("daemon", "logs").stdout))
