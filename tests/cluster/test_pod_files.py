"""What goes into a real pod and comes out of it: its checkout, its logs and its usage."""

import json
import random
import re

import pytest

from api_client import Client
from fleet import pod_job
from harness import MIB, container, job_file, numbers, pod, until
from marks import Marks
from repositories import Repository, served
from testbed import MANIFESTS, url_of

ROOMY = {"cpu": "500m", "memory": "64Mi"}
NOBODY = {"securityContext": {"runAsUser": 65534, "runAsNonRoot": True}}
FINGERPRINT = (
    "find . -name .git -prune -o -type f -exec sha256sum {} + | LC_ALL=C sort; "
    "find . -name .git -prune -o -type l -exec readlink {} ';' | LC_ALL=C sort; "
    "find . -name .git -prune -o -type f -perm -100 -print"
)


# Logs


def test_logs_are_kept_byte_for_byte(fleet, cluster):
    fleet.join_cluster(cluster)
    plane = fleet.plane
    marks = Marks(plane)
    script = rf"seq 100000; head -c 100000 /dev/zero; echo all; {marks.gate('end')}; "
    script += r"printf '\n\n\377 2001-01-01T00:00:00Z end'"
    loud, silent = plane.submit_jobs([marks.job(cluster.node, "ran", script, ROOMY), pod_job()])
    marks.wait_for("ran")
    plane.await_state("RUNNING", loud)
    # A busy containerd drops what is still in the pipe when a container ends.
    tail = url_of("pods", f"armada-{loud}-0/log?tailLines=1")
    until(lambda: cluster.call("GET", tail).endswith("all\n"), "the kubelet has it all")
    marks.open("end")
    assert {plane.ended(job_id)["state"] for job_id in (loud, silent)} == {"SUCCEEDED"}
    until(lambda: not cluster.leftovers(), "the pods are gone")

    want = numbers(1, 100000).encode() + bytes(100000) + b"all\n\n\n\xff 2001-01-01T00:00:00Z end"
    assert plane("logs", loud).raw_stdout == want
    assert plane.logs(silent) == ""


def test_a_log_that_the_kubelet_has_cut_says_so(fleet, cluster):
    fleet.join_cluster(cluster)
    plane = fleet.plane
    marks = Marks(plane)
    script = f"echo first; {marks.gate('flood')}; yes $(printf %01000d 0) | head -12000; "
    [job_id] = plane.submit_jobs(
        [marks.job(cluster.node, "ran", script + marks.gate("end"), ROOMY)]
    )
    until(lambda: [p for p in plane.home.glob("blobs/logs/*/*.out") if p.read_text()], "it is read")
    marks.open("flood")
    head = url_of("pods", f"armada-{job_id}-0/log?limitBytes=5")
    until(lambda: cluster.call("GET", head) != "first", "the kubelet has replaced the file")
    marks.open("end")
    plane.ended(job_id)

    result = plane("logs", job_id)
    assert result.stdout.startswith("first\n")
    assert "never came from executor" in result.stderr


def test_a_followed_log_has_no_repeat_or_gap_across_restarts(fleet, cluster):
    executor = fleet.join_cluster(cluster)
    plane = fleet.plane
    marks = Marks(plane)
    script = f"seq 1 500; {marks.gate('a')}; seq 501 1000; {marks.gate('b')}; seq 1001 1500; "
    [job_id] = plane.submit_jobs([marks.job(cluster.node, "ran", script + marks.gate("c"))])
    follower = plane.spawn("logs", "-f", job_id)
    follower.await_output("\n500\n")

    cluster.stop_api()
    marks.open("a")
    cluster.start_api()
    follower.await_output("\n1000\n")

    executor.crash()
    marks.open("b")
    executor.start()
    follower.await_output("\n1500\n")

    marks.open("c")
    assert follower.finish().stdout == numbers(1, 1500)
    assert plane.logs(job_id) == numbers(1, 1500)


def test_the_last_words_of_a_pod_that_somebody_deletes_are_kept(fleet, cluster):
    fleet.join_cluster(cluster)
    plane = fleet.plane
    marks = Marks(plane)
    script = (
        f"trap 'sleep 1; echo last; exit 1' TERM; echo first; {marks.leave('up')}; sleep 600 & wait"
    )
    [job_id] = plane.submit_jobs([marks.job(cluster.node, "ran", script)])
    marks.wait_for("up")
    plane.await_state("RUNNING", job_id)
    cluster.delete("pods", f"armada-{job_id}-0", grace=30)
    assert plane.ended(job_id)["state"] == "FAILED"
    assert plane.logs(job_id) == "first\nlast\n"


# Usage

OFTEN = {"sampleInterval": "100ms", "reportInterval": "300ms"}


def await_usage(plane, condition):
    watcher = plane.spawn("watch", "default", "default", "--raw")

    def found():
        events = re.findall(r"JobUtilisationEvent (.*)\n", watcher.so_far().stdout)
        return [event for event in map(json.loads, events) if condition(event)]

    return until(found, "usage is reported")[0]


def test_usage_from_the_kubelet_needs_only_its_statistics(fleet, cluster):
    executor = fleet.join_cluster(cluster, usage={"source": "kubelet", **OFTEN})
    executor.reach_pods(cluster)
    plane = fleet.plane
    script = "held=$(head -c 8000000 /dev/zero | tr '\\0' x); sleep 600; echo $held"
    [job_id] = plane.submit_jobs([pod_job(script, resources=ROOMY)])
    until(lambda: "subresource" in executor.log(), "the kubelet has refused")

    cluster.kubectl("apply", "-f", MANIFESTS / "kubelet-usage.yaml")
    try:
        event = await_usage(plane, lambda event: len(event["MaxResourcesForPeriod"]) == 3)
    finally:
        cluster.kubectl("delete", "-f", MANIFESTS / "kubelet-usage.yaml")
    assert set(event["AvgResourcesForPeriod"]) == {"cpu", "memory", "ephemeral-storage"}
    assert set(event["totalCumulativeUsage"]) == {"cpu"}
    plane("cancel", "job", job_id)
    until(lambda: not cluster.leftovers(), "the pod is gone")
    assert executor.log().count("cannot measure what pods use") == 1
    [run] = json.loads(plane("describe", "job", job_id, "-o", "json").stdout)["runs"]
    assert 7 * MIB < run["peakMemoryBytes"] < 64 * MIB


@pytest.fixture
def serve_metrics(bare_cluster):
    """The testbed has no metrics-server, so the API server serves that group as a custom one."""
    url = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "metadata": {
            "name": "pods.metrics.k8s.io",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": "metrics.k8s.io",
            "scope": "Namespaced",
            "names": {"plural": "pods", "kind": "PodMetrics"},
            "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
        },
    }

    def serve(of_pod, *usages):
        bare_cluster.call("POST", url, definition)
        metrics = {
            "apiVersion": "metrics.k8s.io/v1beta1",
            "kind": "PodMetrics",
            "metadata": {key: of_pod["metadata"][key] for key in ("name", "labels")},
            "containers": [{"name": "main", "usage": usage} for usage in usages],
        }
        pods = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods"
        until(lambda: bare_cluster.call("POST", pods, metrics, (201, 404)), "it is served")

    yield serve
    bare_cluster.call("DELETE", f"{url}/pods.metrics.k8s.io", expect=(200, 404))


def test_usage_from_the_metrics_api_once_there_is_one(fleet, bare_cluster, serve_metrics):
    bare_cluster.add_node("n1")
    executor = fleet.join_cluster(bare_cluster, usage=OFTEN)
    [job_id] = fleet.plane.submit_jobs([pod_job()])
    bare_cluster.run_pod(job_id)
    until(lambda: "serves metrics.k8s.io" in executor.log(), "the executor has warned")

    usages = {"cpu": "250000000n", "memory": "1024Ki"}, {"cpu": "1", "memory": "2Mi"}
    serve_metrics(bare_cluster.pod_of(job_id), *usages)
    event = await_usage(fleet.plane, bool)
    assert event["MaxResourcesForPeriod"] == {"cpu": "1250m", "memory": "3Mi"}
    assert executor.log().count("cannot measure what pods use") == 1
    bare_cluster.end_pod(job_id)


# Sources


def submit_url(plane, url, commit):
    """As any client can. armadactl would fetch the commit itself, and send a snapshot."""
    job = pod(container("cat a.txt", imagePullPolicy="IfNotPresent"))
    with Client.local(plane) as client:
        return client.submit({**job, "annotations": {"armadactl/git": f"{url}@{commit}"}})[0]


def test_a_snapshot_reaches_the_pod_as_it_was(fleet, cluster):
    fleet.join_cluster(cluster)
    plane = fleet.plane
    app = Repository.create(plane, script="mkdir src; echo old > src/edited; touch deleted")
    long = "/".join(["folder with a long name"] * 6)
    app(f"echo new > src/edited; rm deleted; mkdir -p '{long}'; echo deep > '{long}/é'")
    app(f"ln -s '{long}/é' link; ln -s /etc/passwd outside; echo true > tool; chmod +x tool")
    (app.path / "large").write_bytes(random.Random(1).randbytes(20 * MIB))

    script = f"pwd; cat made; cd ..; rm src/made; {FINGERPRINT}; cat .git/HEAD"
    first = pod_job("echo by init > made; echo new > edited", main={"name": "init"})
    job = pod_job(
        script,
        resources=ROOMY,
        main=NOBODY,
        spec={"initContainers": first["podSpec"]["containers"]},
        annotations={"armadactl/gitSnapshot": "true"},
    )
    ids = app.at("src").ctl("submit", "-", "-o", "id", stdin=job_file([job] * 2)).stdout.split()

    want = f"/armada/checkout/src\nby init\n{app(FINGERPRINT)}\nref: refs/heads/main\n"
    for job_id in ids:
        assert plane.ended(job_id)["state"] == "SUCCEEDED", plane("describe", "job", job_id).stdout
        assert plane.logs(job_id) == want


def test_the_executor_fetches_a_commit_that_a_client_names(fleet, cluster):
    executor = fleet.join_cluster(cluster)
    plane = fleet.plane
    app = Repository.create(executor)
    with executor.net.entered(), served(app) as server:
        good = submit_url(plane, server.url, app.head)
        bad = submit_url(plane, server.url, "1" * 40)
        assert plane.ended(good)["state"] == "SUCCEEDED"
        assert plane.ended(bad)["state"] == "FAILED"
    assert plane.logs(good) == "one\n"
    assert "has no branch, tag or commit '1111" in plane("describe", "job", bad).stdout
    assert not any(executor.home.rglob("a.txt"))


def test_a_job_whose_source_is_cut_off_runs_in_another_pod(fleet, cluster):
    executor = fleet.join_cluster(cluster)
    plane = fleet.plane
    app = Repository.create(executor)
    with executor.net.entered(), served(app) as server:
        server.gate.clear()
        job_id = submit_url(plane, server.url, app.head)
        until(lambda: server.requests, "the executor fetches")
        # What the pod gets from an executor that is killed in mid-transfer.
        name = f"armada-{job_id}-0"
        cluster.kubectl("attach", "-i", name, "-c", "armada-source", stdin="1000\nhalf")
        server.gate.set()
        assert plane.ended(job_id)["state"] == "SUCCEEDED"
    runs = json.loads(plane("describe", "job", job_id, "-o", "json").stdout)["runs"]
    assert [run["cause"] for run in runs] == ["Returned", "Exited"]
    assert plane.logs(job_id) == "one\n"


def test_without_the_right_to_attach_a_git_job_fails_and_says_so(fleet, cluster):
    url = "/apis/rbac.authorization.k8s.io/v1/clusterroles/armada-executor-jobs"
    rules = cluster.call("GET", url)["rules"]
    fewer = [rule for rule in rules if "pods/attach" not in rule["resources"]]
    cluster.call("PATCH", url, {"rules": fewer})
    try:
        fleet.join_cluster(cluster)
        job = pod_job(resources=ROOMY, annotations={"armadactl/gitSnapshot": "true"})
        app = Repository.create(fleet.plane)
        job_id = app.ctl("submit", "-", "-o", "id", stdin=job_file([job])).stdout.strip()
        ended = fleet.plane.ended(job_id)
    finally:
        cluster.call("PATCH", url, {"rules": rules})
    assert ended["state"] == "FAILED"
    assert 'resource "pods/attach"' in ended["reason"]
