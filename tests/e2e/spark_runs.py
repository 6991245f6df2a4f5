"""Spark runs: their requests, the API that takes them, and a real Spark for the suites with one."""

import contextlib
import functools
import json
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from cluster import free_port
from harness import PATIENCE_SECONDS, ask_common_sh, descendants, until

STATES = ["Planned", "Provisioning", "Running", "Completed", "Finalized"]
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
# A cluster takes three cpus or more, which the machine may not have.
SMALL = {"requests": {"cpu": "100m", "memory": "2Gi"}}
NO_SPARK = {"SPARK_HOME": "/nowhere"}

# Says that it has begun, and waits for the file that it is given. What it leaves behind holds the
# teardown up for the grace period.
HELD = """
import os, subprocess, sys, time
print("began", flush=True)
subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 3600"], stdout=subprocess.DEVNULL,
                 stderr=subprocess.DEVNULL, start_new_session=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
print("ended")
"""


@functools.cache
def spark_home():
    venv = ask_common_sh("venv_of spark")
    found = list(Path(venv.strip()).glob("lib/*/site-packages/pyspark"))
    if not found:
        pytest.fail("Spark is missing; run scripts/install-deps clients")
    return found[0]


def template(variables=None, container=None, **spec):
    env = [{"name": name, "value": str(value)} for name, value in (variables or {}).items()]
    main = {"name": "spark", "resources": SMALL, "env": env, **(container or {})}
    return {"podSpec": {"containers": [main], **spec}}


def on_this_machine(armada, **spec):
    """The `spark` section for a real Spark. Its Java asks no name server."""
    hosts = armada.write("hosts", f"127.0.0.1 localhost {socket.gethostname()}\n")
    java = {"JAVA_TOOL_OPTIONS": f"{QUICK_JAVA} -Djdk.net.hosts.file={hosts}"}
    spark = {"runtime": "process", "home": str(spark_home()), "startTimeout": "3m"}
    return spark | {"template": template(java, **spec)}


def task(key, file="/app.py", *parameters, after=(), workers=0, cluster=None, **fields):
    kind = {"spark_python_task": {"python_file": str(file), "parameters": [*map(str, parameters)]}}
    return {
        "task_key": key,
        "depends_on": [{"task_key": parent} for parent in after],
        "new_cluster": {"num_workers": workers, **(cluster or {})},
        **({} if any(name.endswith("_task") for name in fields) else kind),
        **fields,
    }


def results(run):
    return {each["task_key"]: each["state"].get("result_state") for each in run["tasks"]}


def spark_processes():
    """Masters, workers, drivers and whatever they have started."""

    def is_sparks(pid):
        with contextlib.suppress(OSError):
            return b"\0SPARK_LOCAL_IP=" in b"\0" + Path(f"/proc/{pid}/environ").read_bytes()

    return [pid for pid in descendants() if is_sparks(pid)]


class Runs:
    """The runs API at an address. Calling it returns the status and the JSON."""

    def __init__(self, address, token=None):
        self.url = f"http://{address}"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    @classmethod
    def serve(cls, armada, spark, **config):
        """On a port that it keeps through a restart."""
        address = f"127.0.0.1:{free_port()}"
        config = {"spark": spark, "node": {"memory": "64Gi"}, **config}
        armada.configure(json.dumps(config))
        anonymous = [] if "auth" in config else ["--allow-anonymous"]
        armada.start("--http-listen", address, *anonymous)
        return cls(address)

    def __call__(self, verb, path, body=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        url = self.url + (path if path.startswith("/") else f"/api/2.2/jobs/runs/{path}")
        request = urllib.request.Request(url, data, self.headers, method=verb)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            reply = direct.open(request, timeout=PATIENCE_SECONDS)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            assert reply.headers["Content-Type"] == "application/json"
            return reply.status, json.load(reply)

    def ok(self, *call):
        status, reply = self(*call)
        assert status == 200, reply
        return reply

    def submit(self, *tasks, **fields):
        return self.ok("POST", "submit", {"tasks": list(tasks), **fields})["run_id"]

    def get(self, run_id):
        return self.ok("GET", f"get?run_id={run_id}")

    def output(self, run_id):
        return self.ok("GET", f"get-output?run_id={run_id}")

    def cancel(self, run_id):
        assert self.ok("POST", "cancel", {"run_id": run_id}) == {}

    def await_state(self, run_id, state="Finalized"):
        return await_state(lambda: self.get(run_id), state)


def await_state(get, state):
    def reached():
        run = get()
        assert STATES.index(run["placement_state"]) <= STATES.index(state), run
        return run["placement_state"] == state and run

    return until(reached, f"the run is {state}")
