"""Job files as people write them, and what a bad one is told."""

import codecs
import json
import re
import subprocess

import pytest

from harness import PATIENCE_SECONDS, REPO, ULID, container, job, job_file, pod

ENCODINGS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),  # As PowerShell writes.
}


@pytest.fixture(params=ENCODINGS)
def sample(request, armada):
    """Copies a file of tests/inputs into the working folder, in one of the encodings."""

    def copy(name):
        text = (REPO / "tests/inputs" / name).read_text(encoding="utf-8")
        return armada.write(name, ENCODINGS[request.param](text)).name

    return copy


def outputs(armada):
    return [armada.logs(item["id"]) for item in armada.jobs()]


def test_anchors_and_merges(armada, sample):
    result = armada("submit", sample("anchors.yaml"), "--wait")

    assert outputs(armada) == ["one\n", "two\n"]
    assert "x-base" not in result.stderr
    assert "warning" not in result.stderr.lower()


def test_bare_scalars_and_a_duplicate(armada, sample):
    name = sample("bare-scalars.yaml")
    armada("submit", name, "--wait")
    again = armada("submit", name, "--wait")

    [only] = armada.jobs()
    assert only["jobSet"] == "20261225"
    assert outputs(armada) == ["42 007 no\n"]
    assert only["id"] in again.stdout
    assert "duplicate" in again.stdout + again.stderr


def test_variable_expansion(armada, sample):
    armada("submit", sample("expansion.yaml"), "--wait")

    assert outputs(armada) == ["hello wörld $(WHO) 42 sub\n"]


def test_misplaced_key(armada, sample):
    name = sample("misplaced-key.yaml")
    armada("submit", name, "--strict", code=2)
    result = armada("submit", name, "--wait")

    assert re.search(r"misplaced-key\.yaml:4:.*priorityClassName.*podSpec", result.stderr)
    assert [item["state"] for item in armada.jobs()] == ["SUCCEEDED"]


def test_bad_quantity(armada, sample):
    result = armada("submit", sample("bad-quantity.yaml"), "--wait", code=2)

    assert re.search(r"bad-quantity\.yaml:13:.*requests\.memory.*2G\b.*2Gi", result.stderr)
    assert result.stdout == ""
    assert armada.jobs() == []


def test_short_gang(armada, sample):
    result = armada("submit", sample("short-gang.yaml"))

    [only] = armada.jobs()
    assert only["state"] == "QUEUED"
    assert "1 of 4 members" in result.stderr
    assert "1 of 4 members" in armada("describe", "job", only["id"]).stdout


def test_two_documents(armada, sample):
    armada("submit", sample("two-documents.yaml"), "--wait")

    assert [item["jobSet"] for item in armada.jobs()] == ["first", "second"]
    assert outputs(armada) == ["a\n", "b\n"]


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("hello.yaml", ["Hello from job", "9592 primes", "This machine runs Linux"]),
        ("gang.yaml", ["one of 2 in gang pair"]),
        ("pod.yaml", ["preparing armada-", "alive", "step 3", "done"]),
    ],
)
def test_examples_run(armada_once, name, printed):
    result = armada_once("submit", REPO / "examples" / name, "--strict", "--wait", "--logs")

    assert [text for text in printed if text not in result.stdout] == []


def test_submit_prints_upstreams_line(armada):
    result = armada("submit", "-", stdin=job_file([job(), job()], job_set="nightly"))

    ids = re.findall(f"^Submitted job with id ({ULID}) to job set nightly$", result.stdout, re.M)
    assert ids == [item["id"] for item in armada.jobs()]
    assert len(ids) == len(result.stdout.splitlines()) == 2


def test_submit_as_json_names_the_jobs(armada):
    result = armada("submit", "-", "-o", "json", stdin=job_file([job(), job()]))

    assert [item["id"] for item in json.loads(result.stdout)] == [j["id"] for j in armada.jobs()]


def nested(depth):
    return "jobs: " + "[" * depth + "]" * depth


def alias_bomb():
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    return "\n".join(["x-0: &a0 [lol]", *levels, "jobs: [{podSpec: {containers: *a11}}]"])


BAD_FILES = {
    "empty": ("", "no jobs|empty"),
    "empty object": ("{}", r"bad\.yaml:1:.*jobs"),
    "empty job": ("queue: q\njobSetId: s\njobs:\n- {}\n", r"bad\.yaml:4:.*jobs\[0\].*podSpec"),
    "broken syntax": ("queue: q\njobs:\n\t- {}\n", r"bad\.yaml:3:.*tab"),
    "overflow": (job_file([job(), job(requests={"cpu": "1E"})]), r"bad\.yaml:\d+:.*jobs\[1\].*cpu"),
    "negative": (job_file([job(requests={"memory": "-1Gi"})]), r"bad\.yaml:\d+:.*memory.*negative"),
    "bad second document": (job_file([job()]) + "\n{}", "jobs"),
    "deep nesting": (nested(100_000), "100 levels"),
    "alias bomb": (alias_bomb(), "alias"),
    "queue file": ("apiVersion: armadaproject.io/v1beta1\nkind: Queue\nname: q\n", "queue file"),
    "load test": ("submissions:\n- {queuePrefix: load, count: 1}\n", "load-test file"),
    "script": ("#!/bin/sh\necho hello\n", "script.*armadactl submit --"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_explained_and_queues_nothing(armada, case):
    text, message = BAD_FILES[case]
    armada.write("bad.yaml", text)

    for flags in ([], ["--dry-run"]):
        result = armada("submit", "bad.yaml", *flags, code=2)
        assert re.search(message, result.stderr)
        assert result.stdout == ""
    assert armada.jobs() == []


def test_a_missing_file_is_named(armada):
    assert "nowhere.yaml" in armada("submit", "nowhere.yaml", code=2).stderr


def test_dry_run_gives_the_daemons_verdict(armada):
    armada.start(cpus=2)

    armada("submit", "-", "--dry-run", stdin=job_file([job(requests={"cpu": "2"})]))
    refusal = armada("submit", "-", "--dry-run", stdin=job_file([job(requests={"cpu": 3})]), code=2)

    assert "3 cpu" in refusal.stderr
    assert armada.jobs() == []


def test_a_client_id_makes_one_job_in_a_queue(armada):
    spec = job("echo ran >> runs", clientId="once")

    [first] = armada.submit_jobs([spec], job_set="monday")
    second, fresh = armada.submit_jobs([spec, job()], job_set="tuesday")
    [elsewhere] = armada.submit_jobs([spec], queue="other")

    assert second == first
    assert [item["id"] for item in armada.jobs()] == [first, fresh, elsewhere]
    armada("wait", first, elsewhere)
    assert armada.lines("runs") == ["ran", "ran"]


def test_racing_submits_of_a_client_id_make_one_job(armada):
    armada.write("job.json", job_file([job(clientId="once")]))
    armada.start()

    racers = [armada.spawn("submit", "job.json", "-o", "id") for _ in range(8)]

    printed = {racer.finish().stdout.strip() for racer in racers}
    assert [item["id"] for item in armada.jobs()] == list(printed)


def many_jobs(count, last=""):
    head = "x-job: &j {podSpec: {containers: [{name: m, image: i, command: ['true']}]}}\n"
    return head + "queue: held\njobSetId: many\njobs:\n" + "- *j\n" * count + last


def test_a_file_of_100_000_jobs_is_all_or_nothing(armada_once):
    armada = armada_once
    armada.start(cpus=2)
    armada("create", "queue", "held", "--cordon")
    too_big = f"- {json.dumps(job(requests={'cpu': 3}))}\n"

    refusal = armada("submit", "-", stdin=many_jobs(99_999, too_big), code=2)
    assert ":100004:" in refusal.stderr
    assert armada.jobs() == []

    ids = armada("submit", "-", "-o", "id", stdin=many_jobs(100_000)).stdout.split()
    assert len(set(ids)) == 100_000
    armada.crash()
    assert armada("get", "jobs", "-o", "id").stdout.split() == ids


def test_a_file_past_the_limit_is_refused(armada_once):
    result = armada_once("submit", "-", stdin=many_jobs(250_001), code=2)

    assert re.search("250,?000", result.stderr)
    assert armada_once.jobs() == []


def test_a_client_killed_in_mid_file_queues_nothing(armada):
    armada.start()
    client = armada.popen("armadactl", "submit", "-", stdin=subprocess.PIPE)

    client.stdin.write(many_jobs(50_000).encode())  # Returns once nearly all of it has been read.
    client.stdin.flush()
    client.kill()
    client.communicate(timeout=PATIENCE_SECONDS)

    assert armada.jobs() == []


def test_one_notice_names_all_that_is_not_honoured(armada):
    probed = container("true", livenessProbe={"exec": {"command": ["true"]}})
    jobs = [pod(probed, securityContext={"runAsUser": 1000}), job(), job()]

    result = armada("submit", "-", "--wait", stdin=job_file(jobs))

    [notice] = [line for line in result.stderr.splitlines() if "image" in line]
    assert re.search("busybox is not used.*probes.*securityContext", notice)


MOUNTING = pod(
    container("echo ran", volumeMounts=[{"name": "data", "mountPath": "/data"}]),
    volumes=[{"name": "data", "emptyDir": {}}],
)


def test_what_needs_a_container_is_refused(armada):
    armada.configure("container: {engine: none}\n")

    mount = armada("submit", "-", stdin=job_file([job(), MOUNTING]), code=2)
    image = armada("submit", "--image", "alpine", "--", "true", code=2)

    assert re.search(r"volumeMounts\[0\].*container runtime", mount.stderr)
    assert "container runtime" in image.stderr
    assert armada.jobs() == []


def test_volume_mounts_can_be_ignored_by_configuration(armada):
    armada.configure("process: {ignoreVolumeMounts: true}\n")

    assert armada.logs(armada.run_job(MOUNTING)["id"]) == "ran\n"
