"""Logs, outputs and snapshots in S3 and in a shared folder.

A daemon that is killed, and comes back with no blobs of its own, stands for another leader.
"""

import json
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from api_client import Client, Code, refusal
from cluster import Cluster
from harness import MIB, certify, numbers, until
from repositories import Repository, source_of
from s3 import KEY_ID, S3, SECRET
from stores import run_suite


@pytest.fixture(params=["s3", "folder"])
def blobs(request, armada):
    if request.param == "s3":
        return request.getfixturevalue("s3").new_blobs()
    return {"folder": str(armada.folder("shared"))}


def config(blobs):
    return f"node:\n  enabled: false\nblobs: {json.dumps(blobs)}\n"


def start_cluster(armada, blobs):
    return Cluster(armada, config(blobs)).join("one", "--cpus", 2)


def change_leader(armada):
    armada.crash()
    shutil.rmtree(armada.home / "blobs", ignore_errors=True)
    armada("daemon", "start")


def test_s3_keeps_the_contract_of_a_store(s3):
    output = run_suite("blobs/blob_contract_test", "--gtest_filter=Bucket/*", s3.environment())
    assert re.search(r"PASSED  \] [1-9]", output)


def test_what_was_acknowledged_outlasts_the_leader(armada, blobs):
    executor = start_cluster(armada, blobs)
    large = random.Random(1).randbytes(9 * MIB)
    repository = Repository.create(armada)
    armada.write(repository.path / "large", large)
    executor.stop()
    job_id = repository.submit("cat a.txt; echo warning >&2; cp large copy", "--keep", "copy")

    change_leader(armada)
    executor.start()
    assert armada.ended(job_id)["state"] == "SUCCEEDED"
    change_leader(armada)

    logs = armada("logs", job_id)
    assert (logs.stdout, logs.stderr) == ("one\n", "warning\n")
    armada("get", "outputs", job_id, "--to", "saved")
    assert (armada.work / "saved/copy").read_bytes() == large


def test_a_followed_log_goes_on_across_leaders_with_each_line_once(armada, blobs):
    start_cluster(armada, blobs)
    gates = armada.gate(), armada.gate()
    script = f"seq 1 90000; {gates[0].wait}; seq 90001 90009; {gates[1].wait}; seq 90010 400000"
    job_id = armada.submit(script)
    follower = armada.spawn("logs", "-f", job_id)

    for gate, line in zip(gates, ("\n90000\n", "\n90009\n"), strict=True):
        follower.await_output(line)
        change_leader(armada)
        gate.open()

    assert follower.finish().stdout == numbers(1, 400000)
    change_leader(armada)
    assert armada.logs(job_id) == numbers(1, 400000)


def test_lines_keep_their_times_across_leaders(armada, blobs):
    start_cluster(armada, blobs)
    gate = armada.gate()
    job_id = armada.submit(f"echo one; {gate.wait}; echo two")
    armada.await_state("RUNNING", job_id)

    def lines():
        with Client.local(armada) as api:
            reply = api("binoculars.Binoculars.Logs", jobId=job_id)
        return [(line.timestamp, line.line) for line in reply.log]

    [first] = until(lines, "the first line has come")
    gate.open()
    armada.ended(job_id)
    change_leader(armada)

    before, (time, text) = lines()
    assert (before, text, time > first[0]) == (first, "two", True)


def test_a_log_that_comes_line_by_line_is_one_object(armada, s3):
    blobs = s3.new_blobs()
    start_cluster(armada, blobs)
    gates = [armada.gate() for _ in range(5)]
    job_id = armada.submit("; ".join(f"echo line{i}; {gate.wait}" for i, gate in enumerate(gates)))
    follower = armada.spawn("logs", "-f", job_id)
    for i, gate in enumerate(gates):
        follower.await_output(f"line{i}")
        gate.open()
    follower.finish()

    assert [name.split(".", 1)[1] for name in s3.objects(blobs)] == [
        "1.0.err~000000000000-000000000000",
        "1.0.out~000000000000-000000000030",
    ]


def test_pruning_empties_the_bucket(armada, s3):
    blobs = s3.new_blobs()
    start_cluster(armada, blobs)
    kept = armada.submit("echo kept", "--job-set", "kept")
    armada.ended(kept)
    objects = s3.objects(blobs)
    job_id = Repository.create(armada).submit("seq 1 200000; echo x > x", "--keep", "x")
    armada.ended(job_id)
    assert {name.split("/")[0] for name in s3.objects(blobs)} == {"logs", "outputs", "snapshots"}

    armada("prune", "--job-set", "default", "--logs-only")
    assert "were pruned" in armada("logs", job_id, code=2).stderr
    armada("prune", "--job-set", "default")
    assert armada.logs(kept) == "kept\n"
    assert [name for name in s3.objects(blobs) if not name.startswith("snapshots/")] == objects
    armada("prune", "--all")
    assert s3.objects(blobs) == []


def test_while_s3_is_down_jobs_run_and_their_logs_wait(armada, s3):
    start_cluster(armada, s3.new_blobs())
    earlier = Repository.create(armada).submit("echo earlier")
    armada.ended(earlier)
    snapshot = source_of(armada, earlier)["snapshot"]
    again = {
        "annotations": {"armadactl/gitSnapshot": snapshot},
        "podSpec": {"containers": [{"name": "main", "image": "busybox", "command": ["true"]}]},
    }

    with s3.down():
        change_leader(armada)
        job_id = armada.submit(f"echo patient; echo ran > {armada.work}/ran")
        armada.await_lines("ran")
        assert armada.ended(armada.submit("true"))["state"] == "SUCCEEDED"
        log = armada.home / "armadad.log"
        until(lambda: "cannot use s3://armada/" in log.read_text(), "the daemon logs the outage")
        with Client.local(armada) as api:
            code, text = refusal(api, "binoculars.Binoculars.Logs", jobId=earlier)
            assert (code, s3.endpoint in text) == (Code.UNAVAILABLE, True)
            assert refusal(api.submit, again)[0] == Code.UNAVAILABLE
        assert armada.states(job_id) == ["RUNNING"]

    assert armada.ended(job_id)["state"] == "SUCCEEDED"
    assert (armada.logs(job_id), armada.logs(earlier)) == ("patient\n", "earlier\n")


def test_readers_who_wait_for_a_silent_server_hold_up_no_job(armada, s3):
    start_cluster(armada, s3.new_blobs())
    earlier = armada.submit("echo earlier")
    armada.ended(earlier)
    change_leader(armada)

    with Client.local(armada) as api, ThreadPoolExecutor(100) as pool, s3.silent():
        reads = [pool.submit(api, "binoculars.Binoculars.Logs", jobId=earlier) for _ in range(100)]
        until(lambda: sum(read.done() for read in reads) >= 60, "most readers are turned away")
        refusals = [read.exception() for read in reads if read.done()]
        assert armada.ended(armada.submit("true"))["state"] == "SUCCEEDED"

    assert all(error.code() == Code.UNAVAILABLE for error in refusals)
    assert all("calls are waiting" in error.details() for error in refusals)


def test_a_silent_server_does_not_keep_the_daemon_from_starting(armada, s3):
    armada.configure(config(s3.new_blobs()))
    with s3.silent():
        armada("daemon", "start")
        assert armada.states(armada.submit("true")) == ["QUEUED"]
    assert "does not answer" in (armada.home / "armadad.log").read_text()


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"bucket": "absent"}, "has no bucket absent; create it"),
        ({"accessKeyId": "nobody"}, "does not know the access key's id"),
        ({"secretAccessKey": SECRET + "x"}, "the secret access key is wrong"),
    ],
)
def test_a_bucket_or_key_that_the_server_refuses_stops_the_start(armada, s3, changes, complaint):
    armada.configure(config(s3.new_blobs(**changes)))
    result = armada("daemon", "start", code=None)
    assert result.code != 0
    assert complaint in result.stderr
    assert SECRET not in result.stderr + (armada.home / "armadad.log").read_text()


def test_tls_with_an_authority_of_ones_own_and_the_key_from_a_file_or_the_environment(armada):
    tls = certify(armada, "s3")
    server = S3(tls)
    try:
        secret = str(armada.write("secret", SECRET + "\r\n"))
        armada.configure(config(server.new_blobs(secretAccessKey=None, secretAccessKeyFile=secret)))
        assert "name its authority in caPath" in armada("daemon", "start", code=None).stderr

        armada.env.update(server.environment())
        for keys in (
            {"secretAccessKey": None, "secretAccessKeyFile": secret},
            {"secretAccessKey": None, "accessKeyId": None},
        ):
            armada.configure(config(server.new_blobs(caPath=str(tls[0]), **keys)))
            armada("daemon", "start")
            assert armada("prune", "--all").stdout == "Nothing to prune\n"
            armada("daemon", "stop")
    finally:
        server.close()


# Only checked, which contacts nothing.
BUCKET = {"bucket": "b-1", "endpoint": "http://127.0.0.1:1", "accessKeyId": KEY_ID}
WHOLE = {**BUCKET, "secretAccessKey": SECRET}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"blobs: {json.dumps({'s3': WHOLE})}", "set node.enabled to false"),
        (config({"s3": WHOLE, "folder": "/mnt"}), "keep one"),
        (config({"folder": "s3://b-1"}), "not a path"),
        (config({"s3": BUCKET}), "no whole access key"),
        (config({"s3": {**BUCKET, "secretAccessKeyFile": "absent"}}), "No such file"),
        (config({"s3": {**WHOLE, "bucket": "s3://b-1"}}), "not a bucket's name"),
        (config({"s3": {**WHOLE, "prefix": "a/../b"}}), "blobs.s3.prefix"),
        (config({"s3": {**WHOLE, "endpoint": "http://127.0.0.1:1/b-1"}}), "has a path"),
        (config({"s3": {**WHOLE, "endpoint": "http://s3.invalid"}}), "or set allowHttp"),
        (config({"s3": {**WHOLE, "accessKeyId": "a\nb: c"}}), "strange character"),
    ],
    ids=lambda value: "" if "blobs:" in value else value,
)
def test_a_wrong_section_is_refused_with_the_fix(armada, text, complaint):
    armada.configure(text)
    said = armada.execute("armadad", "--check", code=2).stderr
    assert complaint in said
    assert SECRET not in said


def test_a_shared_folder_that_is_not_mounted_is_not_made(armada):
    armada.configure(config({"folder": str(armada.root / "absent")}))
    assert "create or mount it" in armada("daemon", "start", code=None).stderr
    assert not (armada.root / "absent").exists()
