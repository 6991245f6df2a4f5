"""Jobs' output, through the client of Binoculars."""

from datetime import UTC, datetime

import pytest
from armada_client.internal.binoculars_client import new_binoculars_client
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.log_client import JobLogClient

from driver import Code, SyncDriver, item, refusal
from harness import FOREVER, UNKNOWN_ID, until

# The log client has no asyncio form.
pytestmark = pytest.mark.parametrize("connect", [SyncDriver], ids=["sync"], indirect=True)


def log_client(daemon, job_id):
    return JobLogClient(daemon.status()["grpcAddress"], job_id, disable_ssl=True)


def lines(entries):
    return [entry.line for entry in entries]


def test_the_output_of_a_job_that_has_ended(daemon, client):
    before = datetime.now(UTC).replace(microsecond=0)
    [job_id] = client.submit(item("echo one; echo 'zwei ✓'; printf 'three' >&2"))
    client.await_state("SUCCEEDED", job_id)

    entries = log_client(daemon, job_id).logs()

    assert sorted(lines(entries)) == ["one", "three", "zwei ✓"]
    for entry in entries:
        assert before <= datetime.fromisoformat(entry.timestamp) <= datetime.now(UTC)


def test_polling_a_running_job_from_the_last_time_seen(daemon, client):
    gate = daemon.gate()
    [job_id] = client.submit(item(f"echo first; {gate.wait}; echo second; {FOREVER}"))
    client.await_state("RUNNING", job_id)
    logs = log_client(daemon, job_id)
    [first] = until(logs.logs, "the job has printed")

    gate.open()

    until(lambda: "second" in lines(logs.logs(first.timestamp)), "the next line comes")
    assert lines(logs.logs()) == ["first", "second"]
    assert logs.logs("2999-01-01T00:00:00Z") == []


def test_bytes_that_are_no_text_do_not_break_the_reply(daemon, client):
    [job_id] = client.submit(item(r"printf 'a\377b\nafter\n'"))
    client.await_state("SUCCEEDED", job_id)

    assert lines(log_client(daemon, job_id).logs()) == ["a\ufffdb", "after"]


def test_a_long_output_is_cut_to_what_the_client_can_receive(daemon, client):
    [job_id] = client.submit(item("seq 1000000"))
    client.await_state("SUCCEEDED", job_id)

    found = lines(log_client(daemon, job_id).logs())

    assert len(found) > 10_000
    assert found[:-1] == [str(number) for number in range(1, len(found))]


def test_the_last_lines_of_one_container(daemon, client):
    request = item("echo main")
    request.pod_spec.containers.extend(item("seq 5").pod_spec.containers)
    request.pod_spec.containers[1].name = "counter"
    [job_id] = client.submit(request)
    client.await_state("SUCCEEDED", job_id)
    channel, binoculars = new_binoculars_client(daemon.status()["grpcAddress"], disable_ssl=True)

    with channel:
        options = core.PodLogOptions(container="counter", tailLines=2)
        assert lines(binoculars.logs(job_id, "", log_options=options).log) == ["4", "5"]


def test_an_unknown_job_is_not_found(daemon, client):
    assert refusal(log_client(daemon, UNKNOWN_ID).logs)[0] == Code.NOT_FOUND
