"""However a run is interrupted, it is finalized with nothing left."""

import json
import os
import re
import signal
from pathlib import Path

from harness import until
from spark_runs import HELD, results, spark_processes, task


def held(armada, **fields):
    return task("a", armada.write("held.py", HELD), armada.work / "go", **fields)


def await_application(runs, run_id):
    until(lambda: "began" in runs.output(run_id).get("logs", ""), "the application has begun")


def test_the_daemon_is_killed_in_each_state(armada, runs):
    def crash_when(state):
        runs.await_state(run_id, state)
        armada.crash()
        armada("daemon", "start")

    armada("cordon", "executor", "local", "for the test")
    run_id = runs.submit(held(armada, workers=1))
    crash_when("Planned")
    armada("uncordon", "executor", "local")
    crash_when("Provisioning")
    crash_when("Running")
    await_application(runs, run_id)
    armada.write("go", "")
    crash_when("Completed")
    crash_when("Finalized")

    assert spark_processes() == []
    assert results(runs.get(run_id)) == {"a": "SUCCESS"}
    assert runs.output(run_id)["logs"] == "began\nended\n"
    assert [(each["state"], each["attempts"]) for each in armada.jobs()] == [("SUCCEEDED", 1)] * 2


def listeners(armada):
    """The addresses on which Spark's processes take connections."""
    pids = set(map(str, spark_processes()))
    lines = armada.execute("ss", "-Hltnp").stdout.splitlines()
    return [line.split()[3] for line in lines if pids & set(re.findall(r"pid=(\d+)", line))]


def test_a_cluster_listens_on_loopback_alone_and_a_cancel_ends_it(armada, runs):
    script = "import pyspark\npyspark.SparkContext().range(1).count()" + HELD
    run_id = runs.submit(task("a", armada.write("busy.py", script), "/never", workers=1))
    await_application(runs, run_id)
    addresses = listeners(armada)
    assert len(addresses) > 8
    assert [each for each in addresses if not re.match(r"(\[::ffff:)?127\.", each)] == []

    runs.cancel(run_id)

    assert results(runs.await_state(run_id)) == {"a": "CANCELED"}
    assert spark_processes() == []
    assert runs.output(run_id)["logs"] == "began\n"


def test_a_time_out_and_the_death_of_a_master(armada, runs):
    lost = runs.submit(held(armada))
    await_application(runs, lost)
    masters = [
        pid
        for pid in spark_processes()
        if b"deploy.master.Master\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
    # Long enough for its application to begin on all but a very slow machine.
    late = runs.submit(held(armada), timeout_seconds=20)

    os.kill(*masters, signal.SIGKILL)

    assert "its master was lost" in runs.await_state(lost)["state"]["state_message"]
    assert runs.await_state(late)["state"]["result_state"] == "TIMEDOUT"
    assert spark_processes() == []
    assert json.loads(armada("runs", "list", "--active", "-o", "json").stdout) == []
