"""What the Kubernetes executor makes of jobs and their pods, under the shipped role.

Where a node must misbehave it has no kubelet, and the test plays that part.
"""

import json
import re
import signal

import pytest
import yaml

from fleet import Executor, pod_job
from harness import REPO, freeze, job_file, outcome, until
from testbed import url_of

EAST = "east-1"
FINALIZER = "armadactl/record"
WEB = {
    "main": {"ports": [{"containerPort": 8080, "protocol": "TCP"}]},
    "services": [{"type": "NodePort", "ports": [8080]}],
}
INGRESS = [{"ports": [8080], "tlsEnabled": True}]
# A pod that its kubelet has begun on.
BEGUN = {"startTime": "2020-01-01T00:00:00Z"}


def attempts(plane, job_id):
    return json.loads(plane("describe", "job", job_id, "-o", "json").stdout)["runs"]


def side(name, script, **fields):
    """Another container for a job's pod."""
    return pod_job(script, main={"name": name, **fields})["podSpec"]["containers"][0]


def looping(on_term, first="echo ready"):
    return f"trap '{on_term}' TERM; {first}; while :; do sleep 0.2; done"


def await_ready(plane, job_id):
    until(lambda: "ready" in plane("logs", job_id, code=None).stdout, "the job is ready")


def await_tidy(cluster):
    until(lambda: not cluster.leftovers(), "nothing is left in the cluster")


def await_deletion(cluster, job_id):
    until(lambda: "deletionTimestamp" in cluster.pod_of(job_id)["metadata"], "its pod is deleted")


def erase_pod(cluster, job_id):
    name = cluster.pod_of(job_id)["metadata"]["name"]
    cluster.patch("pods", name, {"metadata": {"finalizers": None}})
    cluster.delete("pods", name)


def plain_pod(name, **metadata):
    return {"metadata": {"name": name, **metadata}, "spec": pod_job()["podSpec"]}


def quota(cluster, name, scopes=(), **hard):
    """With the status that a controller would give it."""
    spec = {"hard": hard, "scopes": list(scopes)}
    cluster.create("resourcequotas", {"metadata": {"name": name}, "spec": spec})
    status = {"hard": hard, "used": dict.fromkeys(hard, "0")}
    cluster.patch("resourcequotas", f"{name}/status", {"status": status})


@pytest.fixture
def plane(fleet):
    return fleet.control_plane()


@pytest.fixture
def bare(bare_cluster):
    bare_cluster.add_node("a")
    return bare_cluster


# On a real kubelet


def test_each_end_has_its_cause(fleet, plane, cluster):
    fleet.join_cluster(cluster)
    sidecar = side("side", looping("exit 9"), restartPolicy="Always")
    cases = {
        "message": pod_job("echo no input > /dev/termination-log; exit 3"),
        "init": pod_job(spec={"initContainers": [side("first", "echo bad; exit 4")]}),
        "sidecar": pod_job("echo fine", spec={"initContainers": [sidecar]}),
        "program": pod_job(main={"command": ["absent"]}),
        "name": pod_job(main={"image": "Not/A:Name!"}),
    }
    ids = dict(zip(cases, plane.submit_jobs(list(cases.values())), strict=True))
    ended = {case: plane.ended(job_id) for case, job_id in ids.items()}

    assert {case: outcome(item) for case, item in ended.items()} == {
        "message": ("FAILED", "Exited", 3),
        "init": ("FAILED", "Exited", 4),
        "sidecar": ("SUCCEEDED", "Exited", 0),
        "program": ("FAILED", "FailedToStart", 127),
        "name": ("FAILED", "FailedToStart", None),
    }
    assert ended["message"]["reason"] == "exited with code 3: no input"
    assert ended["init"]["reason"] == "container first: exited with code 4"
    assert ended["init"]["started"] is None
    assert ended["message"]["submitted"] <= ended["message"]["started"] <= ended["message"]["ended"]
    await_tidy(cluster)
    assert plane.logs(ids["init"], "--container", "first") == "bad\n"


def test_a_stopped_job_has_its_grace_and_keeps_its_last_words(fleet, plane, cluster):
    fleet.join_cluster(cluster)
    polite = looping("sleep 3; echo goodbye; exit 0")
    spec = {"terminationGracePeriodSeconds": 30, "priorityClassName": "armada-preemptible"}
    ids = plane.submit_jobs([pod_job(polite, spec=spec)] * 3 + [pod_job(looping("echo deaf"))])
    cancelled, preempted, deleted, deaf = ids
    for job_id in ids:
        await_ready(plane, job_id)

    plane("cancel", "job", cancelled, deaf)
    plane("preempt", "job", "default", "default", preempted, "a test")
    # As a drain does.
    name = f"armada-{deleted}-0"
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    cluster.call("POST", url_of("pods", f"{name}/eviction"), eviction)

    # None has succeeded, though three exit with 0.
    assert [outcome(plane.ended(job_id))[:2] for job_id in ids] == [
        ("CANCELLED", "Stopped"),
        ("PREEMPTED", "Preempted"),
        ("FAILED", "Evicted"),
        ("CANCELLED", "Stopped"),
    ]
    assert plane.job(deleted)["subcategory"] == "externally-deleted"
    assert "Eviction API" in plane.job(deleted)["reason"]
    await_tidy(cluster)
    assert [plane.logs(job_id) for job_id in ids] == ["ready\ngoodbye\n"] * 3 + ["ready\ndeaf\n"]


def test_a_stuck_pod_is_failed_or_given_back(fleet, plane, cluster):
    checks = {
        "deadlineForInitContainers": "2s",
        "events": [
            {"regexp": "Failed to pull image", "gracePeriod": "1s", "action": "Fail"},
            {"regexp": "MountVolume", "gracePeriod": "1s", "action": "Retry"},
        ],
    }
    fleet.join_cluster(cluster, pendingPodChecks=checks)
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    volumes = {"volumes": [{"name": "v", "secret": {"secretName": "absent"}}]}
    image, init, volume = plane.submit_jobs(
        [
            pod_job(main={"image": "localhost/absent:1"}),
            pod_job(spec={"initContainers": [side("slow", looping("exit 1", "echo working"))]}),
            pod_job(main=mount, spec=volumes),
        ]
    )

    assert outcome(plane.ended(image))[:2] == ("FAILED", "FailedToStart")
    assert "localhost/absent:1" in plane.job(image)["reason"]
    assert "slow has not" in plane.ended(init)["reason"]
    assert plane.logs(init, "--container", "slow") == "working\n"
    # It would be tried on another node, if there were one.
    assert outcome(plane.ended(volume))[:2] == ("FAILED", "Returned")
    assert 'secret "absent" not found' in plane.job(volume)["reason"]


def test_a_pod_that_its_kubelet_refuses_runs_on_another_node(fleet, plane, cluster):
    fleet.join_cluster(cluster)
    port = {"ports": [{"containerPort": 8080, "hostPort": 8080}]}
    [holder] = plane.submit_jobs([pod_job(looping("exit"), main=port)])
    plane.await_state("RUNNING", holder)
    cluster.add_node("spare", cpu="1000", memory="1000Gi")
    until(lambda: len(plane.nodes()) == 2, "the node is known")

    # The best fit is the smaller node, where the port is taken.
    [job_id] = plane.submit_jobs([pod_job(main=port)])

    until(lambda: len(attempts(plane, job_id)) == 2, "it is tried again")
    first, second = attempts(plane, job_id)
    assert (first["cause"], first["node"], second["node"]) == ("Returned", EAST, "spare")
    assert "NodePorts" in first["reason"]
    until(lambda: attempts(plane, job_id)[1]["podUid"], "its second pod takes the name")
    assert cluster.pod_of(job_id)["spec"]["nodeName"] == "spare"


def test_a_pod_that_is_deleted_unseen_is_not_created_again(fleet, plane, cluster):
    """The control plane has heard nothing of the pod, and the executor has lost its memory."""
    executor = fleet.join_cluster(cluster)
    plane("cordon", "executor", "east", "a test")
    [job_id] = plane.submit_jobs([pod_job(looping("exit"))])
    # This holds the name until the order has arrived, and the link is cut.
    name = f"armada-{job_id}-0"
    cluster.create("pods", plain_pod(name, labels={"armadactl/owner": "another"}))
    plane("uncordon", "executor", "east")
    until(lambda: plane.job(job_id)["podWaiting"], "the executor waits for the name")
    executor.cut()
    cluster.delete("pods", name)
    until(lambda: cluster.await_pod(job_id)["status"]["phase"] == "Running", "it runs")
    uid = cluster.pod_of(job_id)["metadata"]["uid"]
    executor.crash()
    cluster.delete("pods", name)
    assert attempts(plane, job_id)[0]["podUid"] is None

    executor.restore()
    executor.start()

    assert outcome(plane.ended(job_id))[:2] == ("FAILED", "Evicted")
    until(lambda: cluster.pod_of(job_id) is None, "the pod is gone")
    assert [item["podUid"] for item in attempts(plane, job_id)] == [uid]


def test_the_cluster_s_scheduler_places_what_needs_it(fleet, plane, full_cluster):
    fleet.join_cluster(full_cluster)
    claim = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}]}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    waits, placed = plane.submit_jobs([pod_job(spec=claim), pod_job(spec={"affinity": apart})])

    assert outcome(plane.ended(placed)) == ("SUCCEEDED", "Exited", 0)
    until(lambda: '"absent" not found' in (plane.job(waits)["podWaiting"] or ""), "it says why")
    spec = full_cluster.pod_of(waits)["spec"]
    assert "nodeName" not in spec
    assert spec["nodeSelector"] == {"kubernetes.io/hostname": "west-1"}


# On an API server alone


def test_a_job_s_objects_come_and_go_together(fleet, plane, bare):
    fleet.join_cluster(bare, podDefaults={"ingress": {"hostnameSuffix": "example.com"}})
    ports = [{"containerPort": port, "protocol": "TCP"} for port in (8080, 9090)]
    services = [{"type": "NodePort", "ports": [9090]}]
    spec = pod_job(main={"ports": ports}, services=services, ingress=INGRESS, namespace="team")
    [job_id] = plane.submit_jobs([spec])
    pod = bare.await_pod(job_id, "team")
    bare.set_pod_status(job_id, "team", hostIP="192.0.2.1", hostIPs=[{"ip": "192.0.2.1"}])
    bare.run_pod(job_id, "team")

    addresses = until(lambda: attempts(plane, job_id)[0]["ingress"], "its addresses are known")
    [ingress] = bare.list("ingresses", "team")
    made = bare.list("services", "team")
    [node_port] = [p["nodePort"] for s in made for p in s["spec"]["ports"] if p["port"] == 9090]
    assert addresses == {
        "8080": ingress["spec"]["rules"][0]["host"],
        "9090": f"192.0.2.1:{node_port}",
    }
    assert addresses["8080"].endswith(".team.example.com")
    owners = {item["metadata"]["ownerReferences"][0]["uid"] for item in [ingress, *made]}
    assert owners == {pod["metadata"]["uid"], attempts(plane, job_id)[0]["podUid"]}
    assert len(owners) == 1

    theirs = {"metadata": {"finalizers": [FINALIZER, "example.com/theirs"]}}
    bare.patch("pods", pod["metadata"]["name"], theirs, "team")
    bare.end_pod(job_id, namespace="team")
    assert plane.ended(job_id)["state"] == "SUCCEEDED"

    def finalizers():
        return bare.pod_of(job_id, "team")["metadata"]["finalizers"]

    until(lambda: finalizers() == ["example.com/theirs"], "only our finalizer is taken off")
    assert [item[0] for item in bare.leftovers()] == ["pods"]
    bare.patch("pods", pod["metadata"]["name"], {"metadata": {"finalizers": None}}, "team")


def test_a_refused_job_fails_with_the_cluster_s_reason(fleet, plane, bare):
    fleet.join_cluster(bare)
    quota(bare, "small", **{"requests.memory": "1Gi", "services.nodeports": "0"})
    cases = {
        "grant the executor its role": pod_job(namespace="kube-public"),
        "spec.dnsConfig: Required value": pod_job(spec={"dnsPolicy": "None"}),
        "exceeded quota: small": pod_job(resources={"cpu": "1", "memory": "2Gi"}),
        "refused its service": pod_job(**WEB),
    }
    ids = plane.submit_jobs(list(cases.values()))
    bare.await_pod(ids[-1])
    await_deletion(bare, ids[-1])
    bare.finish_deletions()

    for reason, job_id in zip(cases, ids, strict=True):
        ended = plane.ended(job_id)
        assert (ended["state"], ended["cause"], ended["attempts"]) == ("FAILED", "FailedToStart", 1)
        assert reason in ended["reason"]


def test_other_people_s_objects_are_left_alone(fleet, plane, bare):
    service = {"metadata": {"name": "taken"}, "spec": {"ports": [{"port": 80}]}}
    theirs = [("services", bare.create("services", service))]
    executor = fleet.join_cluster(bare)
    plane("cordon", "executor", "bare", "a test")
    named = {**WEB, "services": [{"type": "Headless", "ports": [8080], "name": "taken"}]}
    ids = pod_taken, service_taken = plane.submit_jobs([pod_job(), pod_job(**named)])
    theirs.append(("pods", bare.create("pods", plain_pod(f"armada-{pod_taken}-0"))))
    plane("uncordon", "executor", "bare")

    labels = bare.await_pod(service_taken)["metadata"]["labels"]
    theirs.append(("pods", bare.create("pods", plain_pod("a-copy", labels=labels))))
    await_deletion(bare, service_taken)
    bare.finish_deletions()
    reasons = [plane.ended(job_id)["reason"] for job_id in ids]
    assert "which is somebody else's" in reasons[0]
    assert "service default/taken is taken" in reasons[1]

    executor.stop()
    executor.start()
    [last] = plane.submit_jobs([pod_job()])
    bare.end_pod(last)
    await_tidy(bare)
    for resource, made in theirs:
        assert bare.get(resource, made["metadata"]["name"]) == made


def test_two_control_planes_with_one_executor_s_name_share_a_cluster(fleet, bare):
    planes, executors, ids = [], [], []
    for _ in range(2):
        planes.append(fleet.control_plane())
        executors.append(fleet.join_cluster(bare))
        ids += planes[-1].submit_jobs([pod_job(resources={"cpu": "1", "memory": "1Gi"}, **WEB)])
        bare.run_pod(ids[-1])
    for executor in executors:
        executor.crash()
        executor.start()

    def others_load(plane):
        return plane.nodes()[0]["resources"]["cpu"]["foreign"]

    until(lambda: [others_load(plane) for plane in planes] == [1, 1], "each counts the other's pod")
    bare.end_pod(ids[0])
    assert planes[0].ended(ids[0])["state"] == "SUCCEEDED"
    until(lambda: bare.pod_of(ids[0]) is None, "the first pod is gone")
    assert sorted(item[0] for item in bare.leftovers()) == ["pods", "services"]
    bare.end_pod(ids[1])
    assert planes[1].ended(ids[1])["state"] == "SUCCEEDED"


def test_a_restart_finishes_half_done_work_and_removes_orphans(fleet, plane, bare):
    executor = fleet.join_cluster(bare)
    ids = half, stopping, erased = plane.submit_jobs(
        [pod_job(**WEB), pod_job(), pod_job(ingress=INGRESS, **WEB)]
    )
    plane.await_state("PENDING", *ids)
    until(lambda: bare.list("ingresses"), "the ingress is made")
    [service] = until(lambda: bare.list("services", labels=f"armada_job_id%3D{half}"), "and this")
    bare.run_pod(stopping)
    bare.set_pod_status(stopping, **BEGUN)
    plane.await_state("RUNNING", stopping)
    plane("cancel", "job", stopping)
    until(lambda: bare.pod_of(stopping)["spec"].get("activeDeadlineSeconds"), "it is told to stop")
    executor.crash()

    bare.delete("services", service["metadata"]["name"])
    bare.set_pod_status(stopping, reason="DeadlineExceeded")
    bare.end_pod(stopping, 143)
    erase_pod(bare, erased)
    unknown = "01arz3ndektsv4rrffq69g5fav"
    labels = bare.pod_of(half)["metadata"]["labels"] | {
        "armada_job_id": unknown,
        "armada_job_run_id": "01234567-89ab-7def-8123-456789abcdef",
    }
    orphan = plain_pod(f"armada-{unknown}-0", labels=labels, finalizers=[FINALIZER])
    bare.call("POST", url_of("pods"), orphan)
    executor.start()

    assert outcome(plane.ended(stopping)) == ("CANCELLED", "Stopped", 143)
    assert outcome(plane.ended(erased))[:2] == ("FAILED", "Lost")
    want = [("pods", f"armada-{half}-0"), ("services", service["metadata"]["name"])]
    until(lambda: [item[:2] for item in bare.leftovers()] == want, "only the live job's are there")


def test_an_evicted_job_does_not_pass_for_a_silent_one(fleet, plane, bare):
    """A real kubelet leaves this status, but may take minutes to evict."""
    fleet.join_cluster(bare)
    [job_id] = plane.submit_jobs([pod_job()])
    bare.run_pod(job_id)
    unknown = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
    status = {"name": "main", "image": "busybox", "state": unknown, "lastState": unknown}

    bare.set_pod_status(
        job_id, phase="Failed", reason="Evicted", message="no disk", containerStatuses=[status]
    )

    assert outcome(plane.ended(job_id))[:2] == ("FAILED", "Evicted")
    assert plane.job(job_id)["reason"] == "evicted: no disk"
    assert "never came from executor" in plane("logs", job_id, code=None).stderr


def test_a_retry_waits_for_the_earlier_pod_to_go(fleet, plane, bare):
    fleet.join_cluster(bare)
    [job_id] = plane.submit_jobs([pod_job(annotations={"armadactl/retries": "1"})])
    first = bare.await_pod(job_id)["metadata"]
    bare.patch("pods", first["name"], {"metadata": {"finalizers": [FINALIZER, "example.com/slow"]}})

    bare.end_pod(job_id, 1)
    until(lambda: "of an earlier run" in (plane.job(job_id)["podWaiting"] or ""), "it says why")
    bare.patch("pods", first["name"], {"metadata": {"finalizers": None}})

    assert bare.await_pod(job_id)["metadata"]["uid"] != first["uid"]
    bare.end_pod(job_id)
    ended = plane.ended(job_id)
    assert (ended["state"], ended["attempts"]) == ("SUCCEEDED", 2)


def test_dead_nodes_hold_no_job_for_ever(fleet, plane, bare):
    for name in "gone", "hidden":
        bare.add_node(name)
    executor = fleet.join_cluster(
        bare, stuckTerminatingPodExpiry="1s", missingNodeExpiry="1s", nodeSelector="!hidden"
    )
    jobs = [pod_job(node=node) for node in ("a", "a", "gone", "hidden")]
    jobs.append(pod_job(node="a", spec={"activeDeadlineSeconds": 5}))
    ids = cancelled, deleted, gone, hidden, late = plane.submit_jobs(jobs)
    for job_id in ids:
        bare.run_pod(job_id)
    plane.await_state("RUNNING", *ids)

    bare.patch("nodes", "hidden", {"metadata": {"labels": {"hidden": "yes"}}})
    for job_id in cancelled, late:
        bare.set_pod_status(job_id, **BEGUN)
    plane("cancel", "job", cancelled)
    bare.delete("pods", f"armada-{deleted}-0", grace=None)
    bare.delete("nodes", "gone")

    ended = [plane.ended(job_id) for job_id in (cancelled, deleted, gone, late)]
    assert [item["cause"] for item in ended] == ["Stopped", "Lost", "Lost", "DeadlineExceeded"]
    assert [item["subcategory"] for item in ended[1:3]] == ["stuck-terminating", "pod-missing"]
    until(lambda: len(bare.leftovers()) == 1, "their pods are gone")
    # A node that is only no longer offered keeps its jobs.
    assert plane.states(hidden) == ["RUNNING"]
    assert "by force" in executor.log()


def test_a_node_that_takes_no_notice_is_avoided(fleet, bare):
    plane = fleet.control_plane(scheduling={"maxRetries": 1})
    for name in "b", "c":
        bare.add_node(name)
    checks = {"deadlineForUpdates": "1s"}
    fleet.join_cluster(bare, pendingPodChecks=checks, stuckTerminatingPodExpiry="100ms")

    ended = plane.run_job(pod_job())

    assert (ended["state"], ended["subcategory"]) == ("FAILED", "max-runs-exceeded")
    tried = attempts(plane, ended["id"])
    assert [item["cause"] for item in tried] == ["Returned"] * 2
    assert tried[0]["node"] != tried[1]["node"]
    assert "took no notice" in ended["reason"]


def test_a_create_that_keeps_failing_is_tried_until_it_works(fleet, plane, bare):
    """An error of the server's own leaves it in doubt whether the pod was made."""
    executor = fleet.join_cluster(bare)
    hook = {
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1/"},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["pods"],
            }
        ],
    }
    hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    bare.call("POST", hooks, {"metadata": {"name": "down"}, "webhooks": [hook]})
    try:
        trial = f"{url_of('pods')}?dryRun=All"
        until(
            lambda: bare.call("POST", trial, plain_pod("p"), (201, 500))["kind"] != "Pod",
            "it bites",
        )
        ids = kept, cancelled = plane.submit_jobs([pod_job()] * 2)
        for job_id in ids:
            until(lambda: "webhook" in (plane.job(job_id)["podWaiting"] or ""), "it says why")  # noqa: B023
        plane("cancel", "job", cancelled)
        assert outcome(plane.ended(cancelled))[:2] == ("CANCELLED", "Stopped")
    finally:
        bare.call("DELETE", f"{hooks}/down")

    bare.end_pod(kept)
    ended = plane.ended(kept)
    assert (ended["state"], ended["attempts"]) == ("SUCCEEDED", 1), executor.log()


def test_a_burst_outlasts_crashes_and_a_server_that_sheds_load(fleet, plane, bare):
    count = 150
    executor = fleet.join_cluster(bare)
    limits = "--enable-priority-and-fairness=false", "--max-mutating-requests-inflight=2"
    bare.start_api(*limits)
    try:
        array = pod_job(annotations={"armadactl/array": f"1-{count}"})
        plane("submit", "-", stdin=job_file([array]))
        first = {pod["metadata"]["uid"] for pod in until(lambda: bare.list("pods"), "pods come")}
        executor.crash()
        executor.start()
        until(lambda: len(bare.list("pods")) > len(first), "more come")
        until(lambda: 'code="429"' in bare.call("GET", "/metrics"), "the server has shed load")
    finally:
        bare.start_api()

    until(lambda: [item["state"] for item in plane.jobs()] == ["PENDING"] * count, "all have pods")
    assert {item["attempts"] for item in plane.jobs()} == {1}
    assert first <= {pod["metadata"]["uid"] for pod in bare.list("pods")}


def test_an_outage_gives_jobs_back_and_hides_no_loss(fleet, plane, bare):
    executor = fleet.join_cluster(bare, createTimeout="1s")
    [erased] = plane.submit_jobs([pod_job()])
    bare.run_pod(erased)
    plane.await_state("RUNNING", erased)

    bare.stop_api()
    [late] = plane.submit_jobs([pod_job()])
    until(lambda: len(attempts(plane, late)) > 1, "the job is given back")
    # So that its watch misses what follows.
    freeze(executor.command.process.pid)
    try:
        bare.start_api()
        erase_pod(bare, erased)
    finally:
        executor.command.process.send_signal(signal.SIGCONT)

    assert outcome(plane.ended(erased))[:2] == ("FAILED", "Evicted")
    assert "could not be created for 1" in attempts(plane, late)[0]["reason"]
    bare.end_pod(late)
    assert plane.ended(late)["state"] == "SUCCEEDED"


def test_a_pod_whose_deadline_may_not_change_is_deleted(fleet, plane, bare):
    fleet.join_cluster(bare)
    [job_id] = plane.submit_jobs([pod_job()])
    bare.run_pod(job_id)
    bare.set_pod_status(job_id, **BEGUN)
    plane.await_state("RUNNING", job_id)
    quota(bare, "untimed", scopes=["Terminating"], pods="0")
    trial = f"{url_of('pods')}?dryRun=All"
    timed = {**plain_pod("p"), "spec": pod_job(spec={"activeDeadlineSeconds": 1})["podSpec"]}
    until(lambda: bare.call("POST", trial, timed, (201, 403))["kind"] != "Pod", "the quota holds")

    plane("cancel", "job", job_id)

    await_deletion(bare, job_id)
    assert "activeDeadlineSeconds" not in bare.pod_of(job_id)["spec"]
    bare.end_pod(job_id)
    assert outcome(plane.ended(job_id))[:2] == ("CANCELLED", "Stopped")


def test_the_manual_s_examples_work(fleet, plane, bare):
    manual = (REPO / "docs/kubernetes.md").read_text()
    [config] = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    [script] = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    settings = yaml.safe_load(config)["kubernetes"]
    executor = fleet.join_cluster(bare, pendingPodChecks=settings["pendingPodChecks"])
    for job_id in plane.submit_jobs([pod_job()] * 2):
        bare.await_pod(job_id)
    executor.stop()
    for resource, name, _ in bare.leftovers():
        bare.delete(resource, name)
    assert len(bare.leftovers()) == 2

    bare.testbed("exec", "sh", "-c", script.replace("NAMESPACE", "default").replace("NAME", "bare"))

    assert not bare.leftovers()
    assert "warn" not in executor.log()


def test_credentials_without_the_role_are_refused_at_once(fleet, plane, bare):
    host = fleet.host(Executor)
    token = (bare.folder / "pki/tester.token").read_text()
    kubeconfig = bare.write_kubeconfig(host.work / "kubeconfig", token=token)

    host.join(plane, "bare", "--kubeconfig", kubeconfig)

    assert "cannot list the nodes of the cluster" in host.command.finish(1).stderr
