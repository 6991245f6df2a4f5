"""Armada's `testsuite` program, on each of its own cases. Nothing runs these by default.

    ARMADA_TESTSUITE=/path/to/testsuite ARMADA_TESTCASES=/path/to/testsuite/testcases \\
        python3 -m pytest tests/compat/upstream/test_testsuite.py

The cases were written for containers, and here their commands run on the host. So only those that
are named below are run, and never as root. Read a new or changed case before it gets a row.
"""

import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import INVOKER, NOBODY, Sandbox, require, until

SUCCEEDED = "SUCCEEDED", "Exited"
NOT_STARTED = "FAILED", "FailedToStart"
CANCELLED = "CANCELLED", "Stopped"
PREEMPTED = "PREEMPTED", "Preempted"

# How many jobs each case makes, and how they all end. The program is content once it has counted
# enough events, even if they are of the wrong jobs, so its verdict alone would prove too little.
PASSING = {
    "basic/cancel_by_id_1x1": (1, CANCELLED),
    "basic/cancel_by_ids_1x10": (10, CANCELLED),
    "basic/cancel_by_set_1x1": (1, CANCELLED),
    "basic/failure_1x1": (1, NOT_STARTED),  # `exit` is no program, in its image either.
    "basic/failure_oom_1x1": (1, ("FAILED", "OutOfMemory")),
    "basic/jobset_cancel_by_set_1x5": (5, CANCELLED),
    "basic/jobset_cancel_inactive": (5, CANCELLED),
    "basic/priorityclass_default": (1, SUCCEEDED),
    "basic/submit_1x1": (1, SUCCEEDED),
    "basic/submit_2x3": (6, SUCCEEDED),
    "basic/submit_random_clientid": (3, SUCCEEDED),
    "categorization/user_error": (1, ("FAILED", "Exited")),
    "node/node_cancel_by_name_1x5": (5, CANCELLED),
    "node/node_preempt_by_name_1x5": (5, PREEMPTED),
    "performance/submit_10x100": (1000, SUCCEEDED),
    "performance/submit_1x1K": (1000, SUCCEEDED),
    "preemption/preempt_by_id_1x1": (1, PREEMPTED),
    "preemption/preempt_by_ids_1x5": (5, PREEMPTED),
    "queue/active_list_1x1": (1, CANCELLED),
    "queue/crud_1x1": (0, None),
    "queue/crud_batch_5x5": (0, None),
    "reprioritization/reprioritize_by_id_1x1": (1, CANCELLED),
    "reprioritization/reprioritize_by_id_1x5": (5, CANCELLED),
    "reprioritization/reprioritize_by_jobset_1x1": (1, CANCELLED),
    "reprioritization/reprioritize_by_jobset_1x5": (5, CANCELLED),
}

# Cases that need Kubernetes, but are harmless without: how a job ends instead, and why.
FAILING = {
    "basic/failure_errimagepull": (SUCCEEDED, "no image is pulled"),
    "basic/failure_namespace": (SUCCEEDED, "any namespace will do"),
    "gpu/submit_gpu_1x1": (NOT_STARTED, "the program is in the image"),
    "gpu/submit_gpu_2x3": (NOT_STARTED, "the program is in the image"),
    "performance/submit_load_1x500": (NOT_STARTED, "the program is in the image"),
    "performance/submit_load_5x100": (NOT_STARTED, "the program is in the image"),
}

NOT_RUN = {
    "basic/gang": "runs kubectl to list its gang's pods",
    "basic/ingress": "needs an ingress, and would listen on all of the host's addresses",
    "basic/service_headless": "runs kubectl to find its service",
    "basic/submit_fileshare_1x1": "needs a volume at /usr/share/test",
}

# It fills /dev/shm, which only a cgroup counts against a job. So its daemon is root's.
FILLS_SHARED_MEMORY = "categorization/oom"

CONFIG = """
node:
  resources: {nvidia.com/gpu: 1}
  labels: {armadaproject.io/node-pool: node-ops}
"""


def path_in(variable):
    if variable not in os.environ:
        pytest.fail(f"set {variable}; see the top of {Path(__file__).name}")
    return Path(os.environ[variable])


class NodeList(BaseHTTPRequestHandler):
    """The node cases ask Kubernetes one thing, which is the name of the node to act on."""

    def do_GET(self):
        node = {"metadata": {"name": socket.gethostname()}}
        self.send_response(200 if self.path.startswith("/api/v1/nodes?") else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(
            json.dumps({"apiVersion": "v1", "kind": "NodeList", "items": [node]}).encode()
        )


@pytest.fixture(scope="module")
def kubeconfig():
    with HTTPServer(("127.0.0.1", 0), NodeList) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        yield {
            "current-context": "nodes",
            "contexts": [{"name": "nodes", "context": {"cluster": "nodes"}}],
            "clusters": [{"name": "nodes", "cluster": cluster}],
        }
        server.shutdown()


@pytest.fixture
def armada(request, bin_dir, kubeconfig):
    as_root = getattr(request, "param", False)
    require(INVOKER.uid == 0 or not as_root, "root")
    armada = Sandbox(NOBODY if INVOKER.uid == 0 and not as_root else INVOKER, bin_dir)
    try:
        armada.configure(CONFIG + ("process: {defaultAccount: nobody}" if as_root else ""))
        # One case reads /dev/zero into memory until it is killed, so it gets a second bound.
        armada.prefix = ["prlimit", f"--data={4 << 30}"]
        if as_root:
            mount = 'mount -t tmpfs own /dev/shm && exec "$@"'
            armada.prefix = ["unshare", "--mount", "sh", "-c", mount, "sh"]
        ports = ["--grpc-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]
        armada.start(*ports, "--allow-anonymous")
        armada.prefix = []
        armada("create", "queue", "e2e-test-queue")

        status = armada.status()
        context = {
            "armadaUrl": status["grpcAddress"],
            "armadaRestUrl": status["httpAddress"],
            "forceNoTls": True,
        }
        config = {"currentContext": "test", "contexts": {"test": context}}
        armada.write("armadactl.yaml", json.dumps(config))
        armada.env["KUBECONFIG"] = armada.write("kubeconfig", json.dumps(kubeconfig))
        yield armada
    finally:
        print(armada.close())


@pytest.fixture(scope="module")
def testsuite(bin_dir):
    """A copy that any user can run."""
    return shutil.copy(path_in("ARMADA_TESTSUITE"), bin_dir / "testsuite")


def run_case(armada, testsuite, name):
    """Returns the program's reason for failing the case, if any, and how each job ended."""
    text = (path_in("ARMADA_TESTCASES") / f"{name}.yaml").read_text()
    # The node cases name the executor of Armada's test cluster.
    case = armada.write("case.yaml", text.replace("executor: local-cluster", "executor: local"))
    arguments = ["--config", "armadactl.yaml", "--tests", case, "--junit", "report.xml"]

    result = armada.execute(testsuite, "test", *arguments, code=None)

    print(result.stdout[-4000:], result.stderr[-4000:])
    [report] = ElementTree.parse(armada.work / "report.xml").iter("testcase")
    failure = report.find("failure")
    assert result.code == (0 if failure is None else 1)
    until(lambda: all(job["ended"] for job in armada.jobs()), "the case's jobs have ended")
    ends = [(job["state"], job["cause"]) for job in armada.jobs()]
    return None if failure is None else failure.get("message"), ends


def test_every_case_has_a_row():
    folder = path_in("ARMADA_TESTCASES")
    cases = [str(path.relative_to(folder).with_suffix("")) for path in folder.rglob("*.yaml")]

    assert sorted(cases) == sorted([*PASSING, *FAILING, *NOT_RUN, FILLS_SHARED_MEMORY])


@pytest.mark.parametrize("name", PASSING)
def test_a_case_passes(armada, testsuite, name):
    count, end = PASSING[name]

    assert run_case(armada, testsuite, name) == (None, [end] * count)


@pytest.mark.parametrize("armada", [True], indirect=True)
def test_the_case_that_fills_shared_memory_passes(armada, testsuite):
    assert run_case(armada, testsuite, FILLS_SHARED_MEMORY) == (None, [("FAILED", "OutOfMemory")])


@pytest.mark.parametrize("name", FAILING)
def test_a_case_fails_only_for_want_of_kubernetes(armada, testsuite, name):
    end, why = FAILING[name]

    failure, ends = run_case(armada, testsuite, name)

    assert "unexpected event" in failure
    assert end in ends, why
