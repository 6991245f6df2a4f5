"""executorapi.ExecutorApi, called as Armada's own executor calls it."""

import hashlib
import json
import uuid

import grpc
import pytest
from google.protobuf.json_format import MessageToDict

from api_client import STARTED, Client, Code, body, kind, message, refusal
from harness import FOREVER, certify, container, gang, job, log_position, outcome, pod, until

SERVICE = "executorapi.ExecutorApi"
HOSTNAME = "kubernetes.io/hostname"
POOL = "armadaproject.io/pool"
PREEMPTIBLE = {"priorityClassName": "armada-preemptible"}


def quantities(**amounts):
    return {name: {"string": str(amount)} for name, amount in amounts.items()}


def node(name, cpu=2, **fields):
    room = quantities(cpu=cpu, memory="8Gi", pods=110)
    return {"name": name, "labels": {HOSTNAME: name}, "totalResources": room, **fields}


def pod_meta(run):
    return {"objectMeta": {"kubernetesId": f"uid-{run}"}}


def ended_container(name, code, **fields):
    return {"objectMeta": {"name": name}, "exitCode": code, **fields}


class Executor:
    """Lists a run from its lease until `drop`, as the real one does until it has cancelled it."""

    def __init__(self, client, name="east", nodes=None):
        self.client = client
        self.name = name
        self.nodes = nodes or [node("n1")]
        self.leases = {}  # By run.
        self.pods = set()
        self.cancels = set()  # Of the last poll.

    def poll(self, most=100, lose_reply=False, **fields):
        """Returns the new leases."""
        first = {**self.nodes[0], "runIdsByState": dict.fromkeys(self.pods, "PENDING")}
        request = {
            "executorId": self.name,
            "nodes": [first, *self.nodes[1:]],
            "unassignedJobRunIds": sorted(self.leases.keys() - self.pods),
            "maxJobsToLease": most,
            **fields,
        }
        *replies, last = self.client(f"{SERVICE}.LeaseJobRuns", request)
        assert last.HasField("end")
        leases = [reply.lease for reply in replies if reply.HasField("lease")]
        if not lose_reply:
            for lease in leases:
                assert lease.job_run_id not in self.leases, "a run that it holds was leased again"
                self.leases[lease.job_run_id] = lease
            self.cancels = {
                id for reply in replies for id in reply.cancel_runs.job_run_ids_to_cancel
            }
        return leases

    def take(self, job_id):
        """Polls until it holds a run of the job that it did not, and returns the run's id."""
        before = set(self.leases)

        def leased():
            self.poll()
            runs = self.leases.keys() - before
            return next((run for run in runs if self.leases[run].job.job_id == job_id), None)

        return until(leased, f"job {job_id} is leased")

    def await_cancel(self, run):
        until(lambda: (self.poll(), run in self.cancels)[1], f"run {run} is to be cancelled")

    def drop(self, run):
        del self.leases[run]
        self.pods.discard(run)

    def report(self, run, name, **fields):
        event = {name: {"runId": run, **fields}}
        self.client(f"{SERVICE}.ReportEvents", events=[{"events": [event]}])

    def start(self, job_id):
        run = self.take(job_id)
        self.pods.add(run)
        for name in "jobRunAssigned", "jobRunRunning":
            self.report(run, name, resourceInfos=[pod_meta(run)])
        return run

    def succeed(self, run):
        self.report(run, "jobRunSucceeded")

    def fail(self, run, **error):
        self.report(run, "jobRunErrors", errors=[{"terminal": True, **error}])


class Plane:
    """A control plane that runs no job itself. A user's token is their name."""

    def __init__(self, armada):
        self.armada = armada
        self.api = Client()
        self._channels = []

    def start(self, **config):
        self._certificate, key = certify(self.armada, "plane")
        users = {
            name: {"tokenSha256": hashlib.sha256(name.encode()).hexdigest(), "groups": ["workers"]}
            for name in ("worker", "other")
        }
        tls = {"certPath": str(self._certificate), "keyPath": str(key)}
        config = {
            "node": {"enabled": False},
            "server": {"grpcListen": "127.0.0.1:0", "tls": tls},
            "auth": {
                "tokenAuth": {"users": users},
                "permissionGroupMapping": {"execute_jobs": ["workers"]},
            },
            **config,
        }
        self.armada.configure(json.dumps(config))
        self.resume()

    def resume(self):
        self.armada("daemon", "start")
        self.api.connect(self.armada)

    def client(self, user="worker"):
        trust = grpc.ssl_channel_credentials(self._certificate.read_bytes())
        address = self.armada.status()["grpcAddress"]
        self._channels.append(
            grpc.secure_channel(address, trust, compression=grpc.Compression.Gzip)
        )
        return Client(self._channels[-1]).bearing(user)

    def join(self, *arguments, **options):
        executor = Executor(self.client(), *arguments, **options)
        executor.poll()
        return executor

    def restart(self, executor):
        self.armada.crash()
        self.resume()
        executor.client = self.client()

    def submit(self, spec=None):
        [job_id] = self.armada.submit_jobs([spec or job(FOREVER)], queue="q", job_set="s")
        return job_id

    def kinds(self, job_id):
        return [kind(event) for event in self.api.events() if body(event).job_id == job_id]

    def close(self):
        self.api.close()
        for channel in self._channels:
            channel.close()


@pytest.fixture
def unstarted(armada_once):
    plane = Plane(armada_once)
    yield plane
    # The sandbox would cancel the jobs, and wait for executors that poll no more.
    plane.armada("daemon", "stop", "--keep-jobs")
    plane.armada.env["ARMADA_HOME"] = plane.armada.root / "unused"
    plane.close()


@pytest.fixture
def plane(unstarted):
    unstarted.start()
    return unstarted


@pytest.fixture
def east(plane):
    return plane.join()


def test_a_job_is_leased_runs_and_is_then_cancelled_as_ended(plane, east):
    job_id = plane.submit(job("true", namespace="team", labels={"own": "{JobId}"}))

    run = east.start(job_id)
    east.report(run, "standaloneIngressInfo", ingressAddresses={"80": "host:30080"})
    east.report(run, "resourceUtilisation", maxResourcesForPeriod=quantities(cpu="250m"))
    east.poll()
    assert east.cancels == set()
    east.succeed(run)

    lease = east.leases[run]
    assert (lease.queue, lease.jobset, lease.job.objectMeta.namespace) == ("q", "s", "team")
    assert lease.job.objectMeta.labels["own"] == job_id
    assert lease.job.objectMeta.annotations[POOL] == "default"
    spec = lease.job.mainObject.pod_spec.pod_spec
    assert (dict(spec.nodeSelector), spec.priorityClassName) == ({HOSTNAME: "n1"}, "")
    history = plane.api.history(job_id)
    assert list(history) == [*STARTED, "ingress_info", "utilisation", "succeeded"]
    running = history["running"]
    assert (running.cluster_id, running.node_name) == ("east", "n1")
    assert running.kubernetes_id == f"uid-{run}"
    assert dict(history["ingress_info"].ingress_addresses) == {80: "host:30080"}
    assert history["utilisation"].MaxResourcesForPeriod["cpu"].string == "250m"
    east.await_cancel(run)


def test_services_and_ingresses_leave_their_suffixes_to_the_executor(plane, east):
    web = container("true", "web", ports=[{"containerPort": 80}])
    job_id = plane.submit({**pod(web), "ingress": [{"ports": [80], "tlsEnabled": True}]})

    service, ingress = east.leases[east.take(job_id)].job.objects

    assert service.objectMeta.name == f"armada-{job_id}-0-service-0"
    assert [port.port for port in service.service.ports] == [80]
    assert MessageToDict(ingress.ingress)["tls"] == [
        {"hosts": [f"web-80-armada-{job_id}-0.default."], "secretName": "default-"}
    ]


def test_the_node_label_and_priority_class_of_pods_are_configured(unstarted):
    options = {"nodeIdLabel": "example.com/id", "priorityClassName": "batch"}
    unstarted.start(cluster={"executorApi": options})
    east = unstarted.join()

    spec = east.leases[east.take(unstarted.submit())].job.mainObject.pod_spec.pod_spec

    assert (dict(spec.nodeSelector), spec.priorityClassName) == ({"example.com/id": "n1"}, "batch")


@pytest.mark.parametrize("key", ["nodeIdLabel", "priorityClassName"])
def test_a_name_that_no_pod_could_have_is_refused(armada_once, key):
    armada_once.configure(f"cluster: {{executorApi: {{{key}: a b}}}}")

    assert f"{key}: 'a b' is not" in armada_once.execute("armadad", "--check", code=2).stderr


def test_jobs_go_only_where_nodes_have_room_and_will_take_them(plane):
    held = {"resources": quantities(cpu="600m")}
    nodes = [
        node("busy", nonArmadaAllocatedResources={"0": held, "1000": held}),
        node("drained", unschedulable=True),
        node("tainted", taints=[{"key": "gpu", "value": "true", "effect": "NoSchedule"}]),
        node("free", cpu=1),
    ]
    east = plane.join(nodes=nodes)
    first, second = plane.armada.submit_jobs([job(), job()], queue="q", job_set="s")

    def node_of(run):
        return east.leases[run].job.mainObject.pod_spec.pod_spec.nodeSelector[HOSTNAME]

    assert node_of(east.take(first)) == "free"
    assert plane.armada.states(second) == ["QUEUED"]
    east.nodes[0] = node("busy")
    assert node_of(east.take(second)) == "busy"


def test_a_nodes_pool_is_its_own_or_else_its_executors(plane):
    east = Executor(plane.client(), nodes=[node("a", cpu=1), node("b", cpu=1, pool="own")])
    east.poll(pool="shared")
    plane.armada.await_state("LEASED", plane.submit(), plane.submit())

    jobs = [lease.job for lease in east.poll(pool="shared")]

    assert {
        item.mainObject.pod_spec.pod_spec.nodeSelector[HOSTNAME]: item.objectMeta.annotations[POOL]
        for item in jobs
    } == {"a": "shared", "b": "own"}


def test_no_more_are_leased_than_are_asked_for(plane):
    east = plane.join(nodes=[node("n1", cpu=8)])
    ids = plane.armada.submit_jobs([job(annotations=gang("g", 5))] * 5)
    plane.armada.await_state("LEASED", *ids)

    counts = [len(east.poll(most)) for most in (0, 2, 2, 2, 2)]

    assert counts == [0, 2, 2, 1, 0]
    assert sorted(lease.job.job_id for lease in east.leases.values()) == sorted(ids)


def test_a_poll_with_no_news_writes_nothing(plane):
    labels = {f"label-{number}": "x" for number in range(20)}
    east = plane.join(nodes=[node("n1", labels=labels), node("n2")])
    east.start(plane.submit())
    position = log_position(plane.armada)

    east.poll()
    east.poll()

    assert log_position(plane.armada) == position


# Failures

MAIN_FAILED = [ended_container("setup", 0), ended_container("main", 3, reason="Error")]
MAIN_KILLED = [ended_container("main", 137, reason="OOMKilled", kubernetesReason="OOM")]
DELETED = {"failureCategory": "internal", "failureSubcategory": "externally-deleted"}
FAILURES = {
    "exit": ({"podError": {"containerErrors": MAIN_FAILED}}, "Exited", 3),
    "memory": (
        {"podError": {"kubernetesReason": "OOM", "containerErrors": MAIN_KILLED}},
        "OutOfMemory",
        137,
    ),
    "deadline": ({"podError": {"kubernetesReason": "DeadlineExceeded"}}, "DeadlineExceeded", None),
    "evicted": ({"podError": {"kubernetesReason": "Evicted"}}, "Evicted", None),
    "no container failed": (
        {"podError": {"containerErrors": MAIN_FAILED[:1]}},
        "FailedToStart",
        None,
    ),
    "deleted": ({"podError": {}, **DELETED}, "Lost", None),
    "of a later version": ({}, "Lost", None),
}


def test_each_failure_keeps_its_cause(plane, east):
    ends = {}
    for name, (error, *_) in FAILURES.items():
        job_id = plane.submit()
        east.fail(east.start(job_id), **error)
        ends[name] = outcome(plane.armada.job(job_id))

    assert ends == {name: ("FAILED", cause, code) for name, (_, cause, code) in FAILURES.items()}


def test_a_failure_keeps_its_details_even_if_they_are_not_text(plane, east):
    job_id = plane.submit()
    run = east.start(job_id)
    error = {
        "terminal": True,
        "podError": {"message": "cut off at XX", "containerErrors": MAIN_FAILED},
        "failureCategory": "theirs",
    }
    event = {"jobRunErrors": {"runId": run, "errors": [error]}}
    events = message("executorapi.EventList", {"events": [{"events": [event]}]})

    east.client.channel.unary_unary(f"/{SERVICE}/ReportEvents")(
        events.SerializeToString().replace(b"XX", b"\xe2\x82"), metadata=east.client.metadata
    )

    plane.restart(east)
    failed = plane.api.history(job_id)["failed"]
    assert r"cut off at \xe2\x82" in failed.reason
    assert failed.failure_category == "theirs"
    statuses = [(status.name, status.exitCode) for status in failed.container_statuses]
    assert statuses == [("setup", 0), ("main", 3)]


def test_an_error_that_is_not_terminal_ends_nothing(plane, east):
    job_id = plane.submit()

    east.fail(east.start(job_id), terminal=False, podError={})

    assert plane.armada.states(job_id) == ["RUNNING"]


def test_a_returned_lease_is_tried_on_another_node_up_to_the_limit(unstarted):
    unstarted.start(scheduling={"maxRetries": 1})
    east = unstarted.join(nodes=[node("n1"), node("n2"), node("n3")])
    job_id = unstarted.submit()
    tried = []

    for attempted in False, True, True:
        run = east.take(job_id)
        tried.append(east.leases[run].job.mainObject.pod_spec.pod_spec.nodeSelector[HOSTNAME])
        east.fail(run, podLeaseReturned={"message": "stuck", "runAttempted": attempted})

    assert tried[1] != tried[2]
    assert unstarted.kinds(job_id)[2:] == ["leased", "lease_returned"] * 3 + ["failed"]


def test_a_run_that_found_its_jobs_earlier_pod_in_the_way_may_use_the_same_node(plane, east):
    job_id = plane.submit()

    for name in f'pods "armada-{job_id}-0"', 'services "db"':
        returned = {"message": f"{name} already exists", "runAttempted": True}
        east.fail(east.take(job_id), podLeaseReturned=returned)

    assert plane.kinds(job_id)[2:] == ["leased", "lease_returned"] * 2 + ["failed"]


# Stopping


@pytest.mark.parametrize(("verb", "state"), [("cancel", "CANCELLED"), ("preempt", "PREEMPTED")])
@pytest.mark.parametrize("restart", [False, True])
def test_a_stopped_job_ends_once_its_executor_has_let_it_go(plane, east, verb, state, restart):
    job_id = plane.submit(pod(container(FOREVER), **PREEMPTIBLE))
    run = east.start(job_id)

    plane.api(f"Submit.{verb.title()}Jobs", queue="q", jobSetId="s", jobIds=[job_id])
    east.await_cancel(run)
    east.poll()
    assert (east.cancels, plane.armada.states(job_id)) == ({run}, ["RUNNING"])
    if restart:
        plane.restart(east)
    east.drop(run)
    east.poll()

    assert (east.cancels, plane.armada.states(job_id)) == (set(), [state])


def test_a_job_that_is_cancelled_between_polls_is_never_leased(plane, east):
    job_id = plane.submit()
    plane.armada.await_state("LEASED", job_id)
    plane.api("Submit.CancelJobs", queue="q", jobSetId="s", jobIds=[job_id])

    assert east.poll() == []
    assert plane.armada.states(job_id) == ["CANCELLED"]


def test_runs_that_nobody_knows_are_cancelled(east):
    strays = {str(uuid.uuid4()), "no id at all"}

    east.poll(unassignedJobRunIds=sorted(strays))

    assert east.cancels == strays


# At most once


def test_a_lease_whose_reply_was_lost_comes_again_under_the_same_id(plane, east):
    job_id = plane.submit()
    [lost] = until(lambda: east.poll(lose_reply=True), "the job is leased")

    assert east.take(job_id) == lost.job_run_id
    assert plane.kinds(job_id) == STARTED[:3]


@pytest.mark.parametrize("evidence", ["a poll", "an event", "an event and a restart"])
def test_a_run_whose_pod_has_vanished_is_lost_and_not_leased_again(plane, east, evidence):
    job_id = plane.submit()
    run = east.take(job_id)
    if evidence == "a poll":
        east.pods.add(run)
        east.poll()
    else:
        east.report(run, "jobRunAssigned", resourceInfos=[pod_meta(run)])
    if "restart" in evidence:
        plane.restart(east)

    east.drop(run)

    assert east.poll() + east.poll() == []
    assert outcome(plane.armada.job(job_id)) == ("FAILED", "Lost", None)


def test_a_restart_of_the_control_plane_disturbs_no_job(plane):
    east = plane.join(nodes=[node("n1", cpu=3)])
    running = plane.submit()
    run = east.start(running)
    held = plane.submit()
    east.take(held)
    unsent = plane.submit()
    plane.armada.await_state("LEASED", unsent)

    plane.restart(east)

    assert refusal(east.succeed, run)[0] == Code.UNAVAILABLE
    assert [lease.job.job_id for lease in east.poll()] == [unsent]
    assert east.cancels == set()
    east.succeed(run)
    east.succeed(run)
    assert plane.kinds(running) == [*STARTED, "succeeded"]
    assert plane.kinds(held) == plane.kinds(unsent) == STARTED[:3]


def test_past_its_lease_an_executors_runs_fail_and_it_is_told_to_cancel_them(plane, east):
    job_id = plane.submit()
    run = east.start(job_id)
    config = json.loads((plane.armada.home / "config.yaml").read_text())
    plane.armada.configure(json.dumps({**config, "cluster": {"lease": "1s"}}))

    plane.restart(east)

    assert outcome(plane.armada.ended(job_id)) == ("FAILED", "Lost", None)
    assert plane.kinds(job_id)[-2:] == ["lease_expired", "failed"]
    east.succeed(run)
    east.await_cancel(run)
    assert plane.armada.states(job_id) == ["FAILED"]


# Refusals


def test_another_user_can_neither_take_an_executors_name_nor_end_its_runs(plane, east):
    job_id = plane.submit()
    run = east.start(job_id)
    other = Executor(plane.client("other"))

    assert refusal(other.poll)[0] == Code.ALREADY_EXISTS
    assert refusal(other.succeed, run)[0] == Code.UNAVAILABLE

    assert (east.poll(), east.cancels) == ([], set())
    assert plane.armada.states(job_id) == ["RUNNING"]


def test_a_bad_poll_is_refused_with_its_cause(plane):
    cases = [
        ("", [node("n1")], "is not a name for an executor"),
        ("local", [node("n1")], "choose another name"),
        ("east", [node("")], "is not a name for a node"),
        ("east", [node("n1"), node("n1")], "node n1 is declared twice"),
        ("east", [node("n1", cpu="plenty")], "node n1: cpu: "),
    ]
    client = plane.client()
    position = log_position(plane.armada)

    for name, nodes, cause in cases:
        code, text = refusal(Executor(client, name, nodes).poll)
        assert (code, cause in text) == (Code.INVALID_ARGUMENT, True), text

    assert log_position(plane.armada) == position
