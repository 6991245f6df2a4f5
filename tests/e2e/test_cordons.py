"""Executors' settings, and cordoning a node."""

import re
import socket

import pytest

from api_client import Code, refusal
from harness import FOREVER, job

NODE = socket.gethostname()
CORDON = {"name": "local", "cordoned": True, "cordonReason": "new\ndisks"}


@pytest.fixture
def armada(armada_once):
    armada_once.start()
    return armada_once


def why_waiting(api, job_id):
    return api("armadad.v1.Batch.DescribeJob", id=job_id).waiting_reason


def restart(armada, api, how):
    if how == "crash":
        armada.crash()
    else:
        armada("daemon", "stop", "--keep-jobs")
    armada.start()
    api.connect(armada)


@pytest.mark.parametrize(
    ("how", "lift"),
    [("crash", "Executor.UpsertExecutorSettings"), ("stop", "Executor.DeleteExecutorSettings")],
)
def test_a_cordoned_executor_keeps_its_jobs_and_takes_no_more(armada, api, how, lift):
    [running] = api.submit(job(FOREVER))
    armada.await_state("RUNNING", running)

    api("Executor.UpsertExecutorSettings", **CORDON)
    [waiting] = api.submit(job())
    restart(armada, api, how)

    assert api.states(running, waiting) == ["RUNNING", "QUEUED"]
    reason = r"cordoned \(by \S+: new\\ndisks; run `armadactl uncordon executor local`\)"
    assert re.search(reason, armada("describe", "job", waiting).stdout)
    assert "Executor local, by " in armada("get", "scheduling-report").stdout
    for _ in range(2):
        api(lift, name="local")
    armada("wait", waiting)
    assert "Cordoned" not in armada("get", "scheduling-report").stdout


def test_an_executor_can_be_cordoned_before_it_is_known(armada, api):
    api("Executor.UpsertExecutorSettings", **{**CORDON, "name": "later"})

    armada("run", "--", "true")
    assert "Executor later (which has no nodes)" in armada("get", "scheduling-report").stdout


@pytest.mark.parametrize("how", ["crash", "stop"])
def test_a_cordoned_node_takes_no_job_until_it_is_uncordoned(armada, api, how):
    for _ in range(2):
        api("binoculars.Binoculars.Cordon", nodeName=NODE)
    [waiting] = api.submit(job())
    restart(armada, api, how)
    armada("daemon", "reload")
    api("Executor.DeleteExecutorSettings", name="local")

    assert "1 node is cordoned (by " in why_waiting(api, waiting)
    assert f"Node {NODE}, by " in armada("get", "scheduling-report").stdout
    api("armadad.v1.Nodes.Uncordon", nodeName=NODE)
    armada("wait", waiting)


def test_a_cordon_in_the_configuration_is_lifted_there(armada, api):
    armada.configure("node: {cordoned: true}")
    armada("daemon", "reload")

    code, text = refusal(api, "armadad.v1.Nodes.Uncordon", nodeName=NODE)

    assert (code, "node.cordoned" in text) == (Code.FAILED_PRECONDITION, True)


def test_no_job_starts_once_a_cordon_is_acknowledged(armada, api):
    ids = api.submit(*[job()] * 1500)
    armada("wait", ids[50])

    api("Executor.UpsertExecutorSettings", **CORDON)
    queued = armada.jobs("--state", "QUEUED")
    armada("wait", *sorted(set(ids) - {item["id"] for item in queued}))

    assert armada.jobs("--state", "QUEUED") == queued != []


def test_deleting_a_live_or_unknown_executor_changes_nothing(armada, api):
    [running] = api.submit(job(FOREVER))
    armada.await_state("RUNNING", running)

    for name in ("local", "nowhere"):
        api("Executor.DeleteExecutor", name=name)

    armada("run", "--", "true")
    assert api.states(running) == ["RUNNING"]


def test_bad_requests_cordon_nothing(armada, api):
    upsert = "Executor.UpsertExecutorSettings"
    for method, fields, words in [
        (upsert, {**CORDON, "cordonReason": ""}, "needs a reason"),
        (upsert, {**CORDON, "cordonReason": "x" * 1001}, "at most 1000"),
        (upsert, {**CORDON, "name": "x" * 254}, "1 to 253"),
        (upsert, {**CORDON, "name": "a\nb"}, "printable"),
        (upsert, {**CORDON, "name": ""}, "name"),
        ("Executor.DeleteExecutorSettings", {}, "name"),
        ("Executor.DeleteExecutor", {}, "name"),
        ("binoculars.Binoculars.Cordon", {}, "names no node"),
        ("armadad.v1.Nodes.Uncordon", {}, "names no node"),
    ]:
        code, text = refusal(api, method, **fields)
        assert (code, words in text) == (Code.INVALID_ARGUMENT, True), text
    code, text = refusal(api, "binoculars.Binoculars.Cordon", nodeName="nowhere")

    assert (code, NODE in text) == (Code.NOT_FOUND, True)
    assert "Cordoned" not in armada("get", "scheduling-report").stdout
