"""The set-up of docs/operations.md, with loopback for its hosts."""

import json
import shutil

from cluster import Executor, free_port


def test_a_daemon_grows_into_replicas_with_its_executor_and_its_running_job(armada, postgres, s3):
    ports = free_port(), free_port()
    addresses = [f"127.0.0.1:{port}" for port in ports]
    armada("cluster", "init", "--listen", addresses[0])
    invitation = json.loads(armada("cluster", "join-command", "box", "-o", "json").stdout)
    login = ["--token", invitation["token"], "--ca-sha256", invitation["caSha256"]]
    Executor(armada, "box")("join", ",".join(addresses), *login, "--detach")
    gate = armada.gate()
    running = armada.submit(f"echo before; {gate.wait}; echo after")
    armada.await_state("RUNNING", running)

    shared = f"log: {json.dumps(postgres.new_log())}\nblobs: {json.dumps(s3.new_blobs())}\n"
    armada("daemon", "stop", "--keep-jobs")
    armada.configure((armada.home / "config.yaml").read_text() + shared)
    armada.execute("armadad", "move-log")
    armada("daemon", "start")

    second = armada.folder("second")
    second.chmod(0o700)
    (second / "config.yaml").write_text(shared)
    (second / "tls").mkdir()
    for name in "ca.crt", "ca.key":
        shutil.copy(armada.home / "tls" / name, second / "tls")
    there = {"env": {"ARMADA_HOME": second}}
    armada("cluster", "init", "--listen", addresses[1], **there)
    assert armada.status(**there)["replica"]["leaderAddress"] == addresses[0]

    armada("daemon", "stop")
    gate.open()
    armada("wait", running, **there)
    assert armada("logs", running, **there).stdout == "before\nafter\n"
    assert armada.status(**there)["replica"]["role"] == "leader"
