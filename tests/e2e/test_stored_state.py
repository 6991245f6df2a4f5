"""State folders that earlier versions wrote, which every later one must open whole.

Each of tests/stored_state is a folder and what armadactl said of it. None is ever changed. To add
one for this version, as root:

    ARMADA_STORE_STATE=1 unshare --uts sh -c 'hostname host; pytest tests/e2e/test_stored_state.py'
"""

import json
import os
import socket
import tarfile

import pytest

from harness import REPO, gang, job
from repositories import Repository
from spark_runs import task, template

STORED = REPO / "tests/stored_state"
KEPT = "log.db", "views.db", "blobs", "config.yaml"
CONFIG = {
    "node": {"cpus": 4, "memory": "64Gi"},
    "retention": {"history": {"maxAge": "unlimited"}, "logs": {"maxAge": "unlimited"}},
    "container": {"engine": "none"},
    "spark": {"runtime": "process", "home": "/nowhere", "template": template()},
}


def fill(armada):
    armada("run", "--job-set", "pruned", "--", "true")
    policy = {"apiVersion": "armadaproject.io/v1beta1", "kind": "RetryPolicy"}
    policy |= {"name": "patient", "retryLimit": 1, "defaultAction": "Retry"}
    armada("create", "retry-policy", "-f", armada.write("policy.yaml", json.dumps(policy)))
    armada("create", "queue", "team", "--priority-factor", 2, "--owners", "a", "--labels", "k=v")
    armada("run", "--queue", "team", "--name", "early", "--", "sh", "-c", "echo out; echo err >&2")
    armada("prune", "--job-set", "pruned")  # So that the log has a base, and records after it.

    failed = armada.submit("echo try; exit 3", "--retries", 1)
    armada.submit("true", "--after", failed)
    armada.submit("echo $ARMADA_ARRAY_INDEX", "--array", "1-3")
    armada.submit_jobs([job(annotations=gang("pair", 2), labels={"a": "b"})] * 2)
    armada("wait", "--queue", "default", "--job-set", "default", code=1)
    armada("rerun", failed)
    armada("wait", "--queue", "default", "--job-set", "default", code=1)
    Repository.create(armada).run("cat a.txt > result", "--keep", "result")
    armada("runs", "submit", "-", "--wait", stdin=json.dumps({"tasks": [task("a")]}), code=1)

    armada("create", "queue", "held", "--cordon")
    # From a folder that will still be there.
    waiting = "submit", "-o", "id", "--queue", "held", "--job-set", "waiting"
    first = armada(*waiting, "--priority", 7, "--", "echo", "first", cwd="/").stdout.strip()
    armada(*waiting, "--after", first, "--", "echo", "second", cwd="/")
    armada("cancel", "job", armada.submit("true", "--queue", "held"), "--reason", "not needed")


def describe(armada):
    def shown(*arguments):
        return json.loads(armada(*arguments, "-o", "json").stdout)

    jobs = armada.jobs()
    sets = sorted({(each["queue"], each["jobSet"]) for each in jobs if each["queue"] != "held"})
    ran = [each["id"] for each in jobs if each["attempts"] > 0]
    return {
        "jobs": [shown("describe", "job", each["id"]) | {"waitingReason": None} for each in jobs],
        "logs": [[(log := armada("logs", each)).stdout, log.stderr] for each in ran],
        "events": [
            [
                json.loads(line)
                for line in armada(
                    "watch", *each, "--raw", "--exit-if-inactive"
                ).stdout.splitlines()
                if line.startswith("{")
            ]
            for each in sets
        ],
        "queues": armada("get", "queues").stdout,
        "policies": armada("get", "retry-policies").stdout,
        "runs": shown("runs", "list"),
    }


def within(old, new):
    """`new`, less the keys that a later version has added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def store(armada):
    assert socket.gethostname() == "host", "it would hold this machine's name"
    armada.configure(json.dumps(CONFIG))
    fill(armada)
    folder = STORED / armada.status()["version"]
    folder.mkdir(parents=True)
    (folder / "said.json").write_text(json.dumps(describe(armada), indent=1) + "\n")
    armada.stop()
    with tarfile.open(folder / "state.tar.xz", "w:xz") as archive:
        for name in KEPT:
            archive.add(armada.home / name, name)


if os.environ.get("ARMADA_STORE_STATE"):

    def test_this_versions_state_is_stored(armada_once):
        store(armada_once)


@pytest.mark.parametrize("views", ["kept", "rebuilt"])
@pytest.mark.parametrize("version", sorted(path.name for path in STORED.glob("*")))
def test_it_opens_whole_and_its_jobs_go_on(armada_once, version, views):
    armada = armada_once
    armada.execute(
        "tar",
        "-xf",
        STORED / version / "state.tar.xz",
        "--no-same-owner",
        "-C",
        armada.folder("state"),
    )
    if views == "rebuilt":
        (armada.home / "views.db").unlink()
    # The daemon's own node is shown by the name that the machine has now.
    here = f'"node": "{socket.gethostname()}"'
    said = json.loads((STORED / version / "said.json").read_text().replace('"node": "host"', here))

    assert within(said, describe(armada)) == said

    [kept] = [each["id"] for each in said["jobs"] if each["git"]]
    armada("get", "outputs", kept, "--to", "fetched")
    assert armada.lines("fetched/result") == ["one"]
    armada("wait", armada("rerun", kept, "-o", "id").stdout.strip())
    armada("uncordon", "queue", "held")
    armada("wait", "--queue", "held", "--job-set", "waiting")
    assert [armada.logs(each["id"]) for each in armada.jobs("--job-set", "waiting")] == [
        "first\n",
        "second\n",
    ]
