"""Armada's `testsuite` on a real cluster, under our executor and under Armada's; and its fake one.

    ARMADA_UPSTREAM_SOURCE=/path/to/armada ARMADA_UPSTREAM_BIN=/path/to/programs \\
        python3 -m pytest tests/cluster/test_armadas_programs.py

The programs are `testsuite`, `executor` and `fakeexecutor`. Without them all of this is skipped.
"""

import functools
import http.client
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from armadas_programs import TheirExecutor, give_images, needs_them, run_case, source, start_plane
from fleet import pod_job
from harness import outcome, until
from testbed import MANIFESTS, url_of

pytestmark = needs_them

NAMESPACE = "personal-anonymous"

# How many jobs each case makes, and how they all end. The program is content once it has counted
# enough events, even if they are of the wrong jobs, so its verdict alone would prove too little.
CASES = {
    "basic/cancel_by_id_1x1": (1, "CANCELLED"),
    "basic/cancel_by_ids_1x10": (10, "CANCELLED"),
    "basic/cancel_by_set_1x1": (1, "CANCELLED"),
    "basic/failure_1x1": (1, "FAILED"),
    "basic/failure_errimagepull": (1, "FAILED"),
    "basic/failure_namespace": (1, "FAILED"),
    "basic/failure_oom_1x1": (1, "FAILED"),
    "basic/gang": (3, "SUCCEEDED"),
    "basic/ingress": (1, "SUCCEEDED"),
    "basic/jobset_cancel_by_set_1x5": (5, "CANCELLED"),
    "basic/jobset_cancel_inactive": (5, "CANCELLED"),
    "basic/priorityclass_default": (1, "SUCCEEDED"),
    "basic/service_headless": (1, "SUCCEEDED"),
    "basic/submit_1x1": (1, "SUCCEEDED"),
    "basic/submit_2x3": (6, "SUCCEEDED"),
    "basic/submit_fileshare_1x1": (1, "SUCCEEDED"),
    "basic/submit_random_clientid": (3, "SUCCEEDED"),
    "categorization/oom": (1, "FAILED"),
    "categorization/user_error": (1, "FAILED"),
    "node/node_cancel_by_name_1x5": (5, "CANCELLED"),
    "node/node_preempt_by_name_1x5": (5, "PREEMPTED"),
    "performance/submit_10x100": (1000, "SUCCEEDED"),
    "performance/submit_1x1K": (1000, "SUCCEEDED"),
    "preemption/preempt_by_id_1x1": (1, "PREEMPTED"),
    "preemption/preempt_by_ids_1x5": (5, "PREEMPTED"),
    "queue/active_list_1x1": (1, "CANCELLED"),
    "queue/crud_1x1": (0, None),
    "queue/crud_batch_5x5": (0, None),
    "reprioritization/reprioritize_by_id_1x1": (1, "CANCELLED"),
    "reprioritization/reprioritize_by_id_1x5": (5, "CANCELLED"),
    "reprioritization/reprioritize_by_jobset_1x1": (1, "CANCELLED"),
    "reprioritization/reprioritize_by_jobset_1x5": (5, "CANCELLED"),
}

# These need a GPU, or a program that is only in their image. The fake executor runs no program.
FAKED_ONLY = {
    "gpu/submit_gpu_1x1": (1, "SUCCEEDED"),
    "gpu/submit_gpu_2x3": (6, "SUCCEEDED"),
    "performance/submit_load_1x500": (500, "SUCCEEDED"),
    "performance/submit_load_5x100": (500, "SUCCEEDED"),
}
FAKED = FAKED_ONLY | {name: end for name, end in CASES.items() if name.startswith("performance/")}

# Armada's executor otherwise waits 5 s between steps, and keeps an ended pod for minutes.
PROMPT = {
    "task": dict.fromkeys(
        [
            *("jobLeaseRenewalInterval", "allocateSpareClusterCapacityInterval"),
            *("podDeletionInterval", "podIssueHandlingInterval", "resourceCleanupInterval"),
        ],
        "500ms",
    ),
    "kubernetes": {
        "minimumPodAge": "1s",
        "failedPodExpiry": "1s",
        "trackedNodeLabels": ["kubernetes.io/hostname", "armadaproject.io/node-pool"],
    },
}


@functools.cache
def furnish(cluster):
    """With what Armada's test cluster has. Returns the administrator's kubeconfig."""
    give_images(cluster)
    cluster.call("POST", url_of("namespaces"), {"metadata": {"name": NAMESPACE}})
    cluster.kubectl("apply", "-n", NAMESPACE, "-f", MANIFESTS / "job-namespace.yaml")
    viewer = "--verb=get,list", "--resource=pods,services"
    cluster.kubectl("create", "role", "viewer", "-n", NAMESPACE, *viewer)
    account = f"--serviceaccount={NAMESPACE}:default"
    cluster.kubectl("create", "rolebinding", "viewer", "-n", NAMESPACE, "--role=viewer", account)
    labels = {"armadaproject.io/node-pool": "node-ops"}
    cluster.patch("nodes", cluster.node, {"metadata": {"labels": labels}})
    token = (cluster.folder / "pki/admin.token").read_text()
    return cluster.write_kubeconfig(cluster.root / "admin.kubeconfig", token=token)


class IngressController(BaseHTTPRequestHandler):
    """The testbed has none. This follows a request's host to a service, and that to its pod."""

    def do_GET(self):
        cluster = self.server.cluster
        [backend] = [
            rule["http"]["paths"][0]["backend"]["service"]
            for ingress in cluster.list("ingresses", NAMESPACE)
            for rule in ingress["spec"]["rules"]
            if rule["host"] == self.headers["Host"]
        ]
        selector = cluster.get("services", backend["name"], NAMESPACE)["spec"]["selector"]
        [pod] = cluster.list("pods", NAMESPACE, ",".join(map("%3D".join, selector.items())))
        connection = http.client.HTTPConnection(pod["status"]["podIP"], backend["port"]["number"])
        with cluster.net.entered():
            connection.connect()
        connection.request("GET", self.path)
        self.send_response(connection.getresponse().status)
        self.end_headers()
        connection.close()


@pytest.fixture
def plane(fleet):
    return start_plane(fleet)


@pytest.fixture
def environment(plane, full_cluster):
    """That of `testsuite`."""
    with plane.net.entered():
        server = HTTPServer(("127.0.0.1", 0), IngressController)
    server.cluster = full_cluster
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield {
        "KUBECONFIG": furnish(full_cluster),
        "ARMADA_EXECUTOR_INGRESS_URL": "http://127.0.0.1",
        "ARMADA_EXECUTOR_INGRESS_PORT": server.server_port,
    }
    server.shutdown()
    server.server_close()


def join_theirs(fleet, cluster, **kubernetes):
    executor = fleet.host(TheirExecutor)
    executor.cluster = cluster
    settings = PROMPT | {"kubernetes": PROMPT["kubernetes"] | kubernetes}
    return executor.join(fleet.plane, cluster.name, "executor", settings, furnish(cluster))


def await_empty(cluster):
    def left():
        return [item for kind in ("pods", "services") for item in cluster.list(kind, NAMESPACE)]

    until(lambda: not left(), "the jobs' pods and services are gone")


def test_every_case_has_a_row():
    folder = source("testsuite/testcases")
    cases = [str(path.relative_to(folder).with_suffix("")) for path in folder.rglob("*.yaml")]

    assert sorted(cases) == sorted([*CASES, *FAKED_ONLY])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_a_case_passes(fleet, plane, full_cluster, environment, whose, name):
    count, state = CASES[name]
    if whose == "ours":
        fleet.join_cluster(full_cluster)
    else:
        join_theirs(fleet, full_cluster)

    assert run_case(plane, name, full_cluster.name, environment) == (None, [state] * count)
    await_empty(full_cluster)


def test_a_pod_of_their_executor_outlasts_a_crash_of_each_side(fleet, plane, full_cluster):
    executor = join_theirs(fleet, full_cluster)
    [job_id] = plane.submit_jobs([pod_job("exec sleep 3600")])
    plane.await_state("RUNNING", job_id)
    uid = full_cluster.pod_of(job_id)["metadata"]["uid"]

    executor.crash()
    plane.crash()
    plane("daemon", "start")
    executor.start()

    assert plane.run_job(pod_job("true"))["state"] == "SUCCEEDED"
    pod = full_cluster.pod_of(job_id)
    assert (pod["metadata"]["uid"], pod["status"]["phase"]) == (uid, "Running")
    assert (plane.job(job_id)["state"], plane.job(job_id)["attempts"]) == ("RUNNING", 1)


def test_their_executor_runs_a_retry_though_it_keeps_the_failed_pod(fleet, plane, full_cluster):
    join_theirs(fleet, full_cluster, failedPodExpiry="10m")

    job = plane.run_job(pod_job("exit 3", annotations={"armadactl/retries": "1"}))

    assert outcome(job) == ("FAILED", "Exited", 3)
    assert job["attempts"] > 2, "two runs, and at least one that was given back"
    full_cluster.delete("pods", f"armada-{job['id']}-0")


def join_fake(fleet):
    room = {"cpu": "8", "memory": "128Gi", "nvidia.com/gpu": "1"}
    nodes = [{"name": "worker", "count": 500, "allocatable": room}]
    return fleet.host(TheirExecutor).join(fleet.plane, "fake", "fakeexecutor", {"nodes": nodes})


@pytest.mark.parametrize("name", FAKED)
def test_a_case_passes_on_the_fake_executor(fleet, plane, name):
    count, state = FAKED[name]
    join_fake(fleet)

    assert run_case(plane, name, "fake") == (None, [state] * count)


def test_the_fake_executor_runs_each_job_once_across_a_crash_of_the_control_plane(fleet, plane):
    join_fake(fleet)
    ids = plane.submit_jobs([pod_job()] * 300)
    until(lambda: "SUCCEEDED" in plane.states(*ids), "a job has succeeded")

    plane.crash()
    plane("daemon", "start")

    assert plane.spawn("wait", *ids).process.wait() == 0
    assert {job["attempts"] for job in plane.jobs()} == {1}
