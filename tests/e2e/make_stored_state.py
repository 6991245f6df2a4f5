"""Adds this version's folder to tests/stored_state. As root:

    /usr/bin/python3 tests/e2e/make_stored_state.py

`--replace` makes it anew, which is only for a version that has not been released.
"""

import json
import os
import shutil
import socket
import sys
import tarfile
from pathlib import Path

from cluster import Cluster
from harness import BIN_DIR, FOREVER, REPO, alive, descendants, freeze, gang, job, kill, until
from repositories import Repository
from sites import site
from spark_runs import task, template
from stored_state import (
    BACKUP,
    CAUGHT,
    EXECUTORS,
    HOST,
    PINNING,
    REMOTE,
    STORED,
    TOKENS,
    TRUSTING,
    history,
)

# A host name and a boot id that are no machine's, so every later reader is on another boot.
BOOT_ID = "00000000-0000-4000-8000-000000000000"
DISGUISE = f"""
hostname {HOST}
boot=$(mktemp)
echo {BOOT_ID} >"$boot"
mount --bind "$boot" /proc/sys/kernel/random/boot_id
rm "$boot"
exec "$@"
"""

NO_ENGINE = {"container": {"engine": "none"}}
COMMON = NO_ENGINE | {
    "node": {"cpus": 1, "memory": "1Gi"},  # The flags hold over these.
    "retention": {"history": {"maxAge": "unlimited"}, "logs": {"maxAge": "unlimited"}},
}
CONFIG = COMMON | {"spark": {"runtime": "process", "home": "/nowhere", "template": template()}}
# All else is kept, so a file that a version adds is in its archive. `tls` has private keys.
LEFT_OUT = "tls", "armadad.log", "*.lock", "*.sock", "*-shm"


def add_remote(armada):
    team = site(armada, REMOTE, **COMMON)
    team("create", "queue", "guests")
    flags = "--no-tls", "--processes", "--default-queue", "guests"
    armada("remote", "add", REMOTE, f"127.0.0.1:{team.port}", *flags)
    return team


def add_executors(cluster):
    """They are cordoned, so that jobs which name no pool stay on the control plane."""
    armada = cluster.armada
    size = "--cpus", 3, "--memory", "2Gi"
    config = json.dumps(NO_ENGINE | {"node": {"labels": {"disk": "ssd"}}})
    executors = []
    for name in EXECUTORS:
        invitation, trust = cluster.invite(name, "--pool", name), []
        if name == TRUSTING:
            invitation["caSha256"], trust = None, ["--ca-file", cluster.ca_file]
        armada.write(armada.folder(f"executor-{name}") / "executor.yaml", config)
        executors.append(cluster.join(name, *size, *trust, invitation=invitation))
        armada("run", "--pool", name, "--", "echo", "on", name)
        armada("cordon", "executor", name, "kept for the last jobs")
    return executors


def add_tokens(cluster):
    """Returns the authority's fingerprint."""
    unused, deleted = cluster.invite(), cluster.invite()
    cluster.armada("delete", "join-token", deleted["id"])
    tokens = {"unused": unused["token"], "deleted": deleted["token"]}
    (cluster.armada.root / TOKENS).write_text(json.dumps(tokens))
    return unused["caSha256"]


def add_history(armada):
    armada("run", "--job-set", "pruned", "--", "true")
    policy = {"apiVersion": "armadaproject.io/v1beta1", "kind": "RetryPolicy"}
    policy |= {"name": "patient", "retryLimit": 1, "defaultAction": "Retry"}
    armada("create", "retry-policy", "-f", armada.write("policy.yaml", json.dumps(policy)))
    armada("create", "queue", "team", "--priority-factor", 2, "--owners", "a", "--labels", "k=v")
    armada("run", "--queue", "team", "--name", "early", "--", "sh", "-c", "echo out; echo err >&2")
    armada("run", "--on", REMOTE, "--", "echo", "away")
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


def submit(armada, name, script, *flags):
    flags = "-o", "id", "--job-set", CAUGHT, "--name", name, *flags
    return armada("submit", *flags, "--", "sh", "-c", script, cwd="/").stdout.strip()


def start(armada, name, then, *flags):
    job_id = submit(armada, name, f"echo started; {then}", *flags)
    armada.await_state("RUNNING", job_id)
    until(lambda: armada.logs(job_id), f"the job {name!r} has printed")


def catch_jobs(armada, team, executors, gate):
    """Leaves jobs at each stage of their way. Those that wait at the gate will end unheard."""
    for name in EXECUTORS:
        armada("uncordon", "executor", name)
    for where, pool in ("here", "default"), ("on a machine", PINNING):
        start(armada, f"running {where}", FOREVER, "--pool", pool)
        start(armada, f"ended {where}", f"{gate.wait}; echo ended; exit 7", "--pool", pool)
    team("cordon", "queue", "guests")
    forwarded = submit(armada, "forwarded", "echo arrived", "--on", REMOTE)
    until(lambda: armada.job(forwarded)["remoteId"], "the remote has the job")

    armada("daemon", "restart")  # So that a snapshot holds those jobs, with records after it.
    until(lambda: armada.status()["connectedExecutors"] == 2, "the executors are back")
    freeze(supervisor_of(executors[1].state))
    armada.await_state("LEASED", submit(armada, "leased", "echo started", "--pool", TRUSTING))
    armada("cordon", "executor", TRUSTING, "being repaired")


def supervisor_of(home):
    lock = str(home / "supervisor.lock")
    [pid] = [
        pid
        for pid in descendants()
        if lock in map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir())
    ]
    return pid


def cut_power(armada, team, executors, gate):
    for each in (armada, team, *executors):
        each.crash()
    records = [home / "supervisor.records" for home in (armada.home, executors[0].state)]
    sizes = {path: path.stat().st_size for path in records}
    gate.open()
    until(lambda: all(path.stat().st_size > sizes[path] for path in records), "the jobs have ended")
    # Supervisors come before their jobs, and so do not see them die.
    for pid in descendants():
        if alive(pid):
            kill(pid)


def pack(root, paths, target):
    def kept(entry):
        if any(map(Path(entry.name).match, LEFT_OUT)):
            return None
        content = (root / entry.name).read_bytes() if entry.isfile() else b""
        for private in (REPO, BIN_DIR, "PRIVATE KEY"):
            assert str(private).encode() not in content, f"{entry.name} holds {private}"
        return entry

    with tarfile.open(target, "w:xz") as archive:
        for path in paths:
            archive.add(path, path.name, filter=kept)


def test_this_versions_state_is_stored(armada_once):
    armada = armada_once
    assert socket.gethostname() == HOST, "run this file as a program, which hides the host's name"
    armada.configure(json.dumps(CONFIG))
    armada.start("--memory", "64Gi", cpus=4)
    folder = STORED / armada.status()["version"]
    assert os.environ["ARMADA_REPLACE_STATE"] or not folder.exists(), f"{folder} is there already"

    cluster = Cluster(armada, run_jobs_here=True)
    team = add_remote(armada)
    executors = add_executors(cluster)
    fingerprint = add_tokens(cluster)
    add_history(armada)
    gate = armada.gate()
    catch_jobs(armada, team, executors, gate)
    said = {
        "setting": {
            "folder": str(armada.root),
            "address": cluster.address,
            "remoteAddress": f"127.0.0.1:{team.port}",
            "fingerprint": fingerprint,
        },
        "history": history(armada),
    }
    armada.execute("armadad", "backup", armada.root / BACKUP)
    cut_power(armada, team, executors, gate)

    homes = [each.home for each in (armada, team, *executors)]
    archive = armada.root / "state.tar.xz"
    pack(armada.root, [*homes, armada.root / BACKUP, armada.root / TOKENS], archive)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(archive, folder)
    (folder / "said.json").write_text(json.dumps(said, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--replace"]):
        sys.exit(__doc__)
    os.environ.update(ARMADA_REPLACE_STATE="".join(sys.argv[1:]), TMPDIR="/tmp")
    pytest = [sys.executable, "-m", "pytest", "-q", __file__]
    os.execvp("unshare", ["unshare", "--uts", "--mount", "sh", "-ec", DISGUISE, "sh", *pytest])
