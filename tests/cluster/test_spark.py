"""Spark runs as pods on a real kubelet. Volumes lend a busybox this machine's Java and Spark."""

import json
import os
import shutil

import pytest
import yaml

import harness
from harness import REPO, until
from spark_runs import QUICK_JAVA, await_state, results, spark_home, task, template
from testbed import MANIFESTS

APPLICATION = """
import os, socket, time, pyspark
context = pyspark.SparkContext()
where = context.range(1).map(lambda _: socket.gethostname()).first()
print("sum", context.range(5).sum(), "elsewhere" if where != socket.gethostname() else "here")
while not os.path.exists("/shared/go"):
    time.sleep(0.05)
"""


def lent_spark(shared):
    java = os.path.realpath(shutil.which("java")).removesuffix("/bin/java")
    lent = {"/usr": "/usr", "/spark": spark_home(), "/shared": shared}
    for path in "/lib", "/lib64", "/etc/alternatives", "/etc/java-17-openjdk", java:
        if os.path.exists(path):
            lent[path] = os.path.realpath(path)
    mounts = [{"name": f"v{i}", "mountPath": path, "readOnly": True} for i, path in enumerate(lent)]
    volumes = [
        {"name": f"v{i}", "hostPath": {"path": str(path)}} for i, path in enumerate(lent.values())
    ]
    container = {"image": "busybox:1.36", "volumeMounts": mounts}
    variables = {"JAVA_HOME": java, "JAVA_TOOL_OPTIONS": QUICK_JAVA}
    job = template(variables, container, volumes=volumes, terminationGracePeriodSeconds=3)
    return {"home": "/spark", "template": job | {"namespace": "team"}}


class Placement:
    def __init__(self, fleet, cluster, shared):
        self.cluster = cluster
        self.plane = fleet.control_plane(spark=lent_spark(shared))
        self.executor = fleet.join_cluster(cluster)

    def submit(self, *tasks, **fields):
        text = json.dumps({"tasks": tasks, **fields})
        return self.plane("runs", "submit", "-", "-o", "id", stdin=text).stdout.strip()

    def await_state(self, run_id, state="Finalized"):
        def get():
            return json.loads(self.plane("runs", "get", run_id, "-o", "json").stdout)

        return await_state(get, state)

    def master(self):
        [pod] = self.cluster.list("pods", "team", "armadactl/spark-role=master")
        return pod["metadata"]["name"]


@pytest.fixture
def placement(fleet, full_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "PATIENCE_SECONDS", 5 * harness.PATIENCE_SECONDS)
    (tmp_path / "app.py").write_text(APPLICATION)
    manifest = "-n", "team", "-f", MANIFESTS / "spark.yaml"
    full_cluster.kubectl("apply", *manifest)
    yield Placement(fleet, full_cluster, tmp_path)
    full_cluster.kubectl("delete", "--ignore-not-found", *manifest)


def test_a_run_completes_though_the_daemon_is_killed_in_each_state(
    placement, full_cluster, tmp_path
):
    plane = placement.plane

    def crash_when(state):
        run = placement.await_state(run_id, state)
        plane.crash()
        plane("daemon", "start")
        return run

    def hold_master(*finalizers):
        full_cluster.patch("pods", master, {"metadata": {"finalizers": finalizers}}, "team")

    plane("cordon", "executor", "west", "for the test")
    run_id = placement.submit(task("a", "/shared/app.py", workers=1))
    crash_when("Planned")
    plane("uncordon", "executor", "west")
    crash_when("Provisioning")
    crash_when("Running")
    kinds = sorted(item[0] for item in full_cluster.leftovers())
    assert kinds == ["pods", "pods", "services"]
    master = placement.master()
    hold_master("example.com/held")
    (tmp_path / "go").touch()
    crash_when("Completed")
    until(lambda: {job["state"] for job in plane.jobs()} == {"SUCCEEDED"}, "its jobs have ended")
    placement.await_state(run_id, "Completed")
    hold_master()
    run = placement.await_state(run_id)
    assert full_cluster.leftovers() == []

    assert crash_when("Finalized") == placement.await_state(run_id) == run
    assert results(run) == {"a": "SUCCESS"}
    assert plane.logs(run["tasks"][0]["armada_job_id"]).count("sum 10 elsewhere\n") == 1


def test_a_cancel_a_time_out_and_missing_rights_leave_nothing(placement, full_cluster):
    def ends(run_id):
        state = placement.await_state(run_id)["state"]
        assert full_cluster.leftovers() == []
        return state

    run_id = placement.submit(task("a", "/shared/app.py", workers=1))
    until(lambda: len(full_cluster.leftovers()) == 3, "its pods and service are there")
    placement.plane("runs", "cancel", run_id)
    assert ends(run_id)["result_state"] == "CANCELED"

    late = task("a", "/shared/app.py", workers=1, timeout_seconds=3)
    assert ends(placement.submit(late))["result_state"] == "TIMEDOUT"

    full_cluster.kubectl("delete", "-n", "team", "-f", MANIFESTS / "spark.yaml")
    message = ends(placement.submit(task("a", "/shared/app.py")))["state_message"]
    assert f"apply {(MANIFESTS / 'spark.yaml').relative_to(REPO)}" in message


def test_the_policy_admits_the_shipped_executor_to_masters():
    deployment = yaml.safe_load((MANIFESTS / "executor/deployment.yaml").read_text())
    namespace = yaml.safe_load((MANIFESTS / "executor/kustomization.yaml").read_text())["namespace"]
    *_, policy = yaml.safe_load_all((MANIFESTS / "spark.yaml").read_text())
    executor = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "podSelector": {"matchLabels": deployment["spec"]["template"]["metadata"]["labels"]},
    }

    assert executor in policy["spec"]["ingress"][0]["from"]
