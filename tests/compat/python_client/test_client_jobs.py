"""Submitting jobs, asking about them, and changing them."""

import re
import sys

import pytest
from armada_client.armada import event_pb2, job_pb2
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.typings import JobState

from driver import JOB_SET, QUEUE, STARTED, Code, item, kinds, refusal
from harness import FOREVER, REPO, ULID, UNKNOWN_ID, alive, hold_memory

PREEMPTIBLE = {"priorityClassName": "armada-preemptible"}


def test_the_example_runs(daemon):
    script = REPO / "examples/python_client.py"

    lines = daemon.execute(sys.executable, script, daemon.status()["grpcAddress"]).stdout

    assert lines.splitlines() == [*STARTED, "succeeded", "Hello from Python"]


def test_status_and_details_follow_a_job(daemon, client):
    gate = daemon.gate()
    request = client.create_job_request_item(pod_spec=item(gate.wait).pod_spec, namespace="team")
    [job_id] = client.submit(request)
    assert re.fullmatch(ULID, job_id)

    client.await_state("RUNNING", job_id)
    [run] = client.details(job_id).job_runs
    assert run.state == job_pb2.RUN_STATE_RUNNING
    assert not run.HasField("finished_ts")

    gate.open()
    client.await_state("SUCCEEDED", job_id)
    details = client.details(job_id)
    [run] = details.job_runs
    assert (details.queue, details.jobset, details.namespace) == (QUEUE, JOB_SET, "team")
    assert (details.state, details.latest_run_id) == (JobState.SUCCEEDED.value, run.run_id)
    assert (run.job_id, run.state) == (job_id, job_pb2.RUN_STATE_SUCCEEDED)
    assert run.cluster
    assert run.node
    times = [details.submitted_ts, run.leased_ts, run.pending_ts, run.started_ts, run.finished_ts]
    nanoseconds = [time.ToNanoseconds() for time in times]
    assert nanoseconds[0] > 0
    assert nanoseconds == sorted(nanoseconds)
    assert dict(client.get_job_run_details([run.run_id]).job_run_details) == {run.run_id: run}
    assert dict(client.get_job_errors([job_id]).job_errors) == {job_id: ""}


def test_a_pod_comes_back_as_it_was_sent(client):
    request = item(
        pod={
            "terminationGracePeriodSeconds": 7,
            "priorityClassName": "armada-default",
            "serviceAccountName": "batch",
            "securityContext": core.PodSecurityContext(fsGroup=2000, supplementalGroups=[1, 2]),
            "tolerations": [core.Toleration(key="spot", operator="Exists")],
            "imagePullSecrets": [core.LocalObjectReference(name="registry")],
        },
        labels={"id": "{JobId}"},
        annotations={"note": "größer ✓"},
        priority=3,
    )
    request.pod_spec.volumes.add(name="scratch").volumeSource.emptyDir.sizeLimit.string = "1Gi"
    request.pod_spec.containers[0].livenessProbe.handler.httpGet.port.intVal = 8080

    [job_id] = client.submit(request)

    job = client.history(job_id, "succeeded")[0].message.job
    assert job.pod_spec == request.pod_spec
    assert (job.labels["id"], job.annotations["note"], job.priority) == (job_id, "größer ✓", 3)


@pytest.mark.parametrize(
    ("job", "cause", "category", "exit_code", "words"),
    [
        (item("exit 3"), event_pb2.Error, "user_error", 3, "3"),
        (item(hold_memory(200, then="time.sleep(3600)")), event_pb2.OOM, "oom", 137, "memory"),
    ],
    ids=["exit code", "out of memory"],
)
def test_a_failure_is_explained(client, job, cause, category, exit_code, words):
    [job_id] = client.submit(job)

    events = client.history(job_id, "failed")

    assert kinds(events) == [*STARTED, "failed"]
    failed = events[-1].message
    assert (failed.cause, failed.failure_category) == (cause, category)
    assert [(status.name, status.exitCode) for status in failed.container_statuses] == [
        ("main", exit_code)
    ]
    assert client.states(job_id) == ["FAILED"]
    assert words in client.get_job_errors([job_id]).job_errors[job_id]


def test_a_job_that_can_never_fit_is_rejected(client):
    [job_id] = client.submit(item(cpu="64"))

    assert client.history(job_id, "failed")[-1].message.cause == event_pb2.Rejected
    assert client.states(job_id) == ["REJECTED"]
    assert "cpu" in client.get_job_errors([job_id]).job_errors[job_id].lower()


def test_one_bad_job_refuses_the_whole_submit(daemon, client):
    code, message = refusal(client.submit, item(), item(memory="2GB"))

    assert code == Code.INVALID_ARGUMENT
    assert "2GB" in message
    assert daemon.jobs() == []


def test_a_client_id_makes_a_submit_repeatable(daemon, client):
    [first] = client.submit(item(client_id="once"))

    assert client.submit(item(client_id="once"), job_set="another") == [first]
    assert [job["id"] for job in daemon.jobs()] == [first]


def test_an_unknown_job(client):
    assert client.states(UNKNOWN_ID, "no id at all") == ["UNKNOWN", "UNKNOWN"]
    assert not client.get_job_details([UNKNOWN_ID]).job_details
    assert not client.get_job_details([]).job_details
    assert not client.get_job_errors([UNKNOWN_ID]).job_errors


def test_a_job_is_found_by_its_external_uri(client):
    def found(uri, job_set=JOB_SET):
        return dict(client.get_job_status_by_external_job_uri(QUEUE, job_set, uri).job_states)

    ids = client.submit(item(annotations={"armadaproject.io/externalJobUri": "ci://1"}), item())
    client.await_state("SUCCEEDED", *ids)

    assert found("ci://1") == {ids[0]: JobState.SUCCEEDED.value}
    assert found("ci://2") == found("ci://1", "another") == {}


def test_cancelling_a_job_ends_its_process(daemon, client):
    job_id, other = client.submit(item(f"echo $$ > {daemon.work}/pids; {FOREVER}"), item(FOREVER))
    [pid] = daemon.await_pids()
    client.await_state("RUNNING", job_id, other)

    assert client.cancel_jobs(QUEUE, JOB_SET, job_id).cancelled_ids == [job_id]

    assert kinds(client.history(job_id, "cancelled")) == [*STARTED, "cancelling", "cancelled"]
    assert client.states(job_id, other) == ["CANCELLED", "RUNNING"]
    assert client.details(job_id).HasField("cancel_ts")
    assert not alive(pid)


def test_cancelling_a_job_set_by_state_and_then_whole(client):
    [running] = client.submit(item(FOREVER, cpu="2"))
    client.await_state("RUNNING", running)
    [queued] = client.submit(item(FOREVER))
    [elsewhere] = client.submit(item(FOREVER), job_set="another")

    client.cancel_jobset(QUEUE, JOB_SET, [JobState.QUEUED])
    client.await_state("CANCELLED", queued)
    assert client.states(running, elsewhere) == ["RUNNING", "QUEUED"]

    client.cancel_jobset(QUEUE, JOB_SET, [])
    client.await_state("CANCELLED", running)
    client.await_state("RUNNING", elsewhere)


def test_reprioritizing_changes_the_order(daemon, client):
    def noting(name):
        return item(f"echo {name} >> {daemon.work}/order", cpu="2", priority=10)

    gate = daemon.gate()
    client.await_state("RUNNING", *client.submit(item(gate.wait, cpu="2"), job_set="blocker"))
    first, second = client.submit(noting("first"), noting("second"))
    [third] = client.submit(noting("third"), job_set="another")

    by_id = client.reprioritize_jobs(5, [second], JOB_SET, QUEUE)
    by_set = client.reprioritize_jobs(1, None, "another", QUEUE)
    gate.open()

    assert dict(by_id.reprioritization_results) == {second: ""}
    assert dict(by_set.reprioritization_results) == {"all jobs in job set another": ""}
    client.await_state("SUCCEEDED", first, second, third)
    assert daemon.lines("order") == ["third", "second", "first"]
    events = client.history(second, "reprioritized")
    assert kinds(events) == ["submitted", "queued", "reprioritizing", "reprioritized"]
    assert events[-1].message.new_priority == 5


def test_preempting_takes_only_a_preemptible_job(client):
    firm, spare = client.submit(item(FOREVER), item(FOREVER, pod=PREEMPTIBLE))
    client.await_state("RUNNING", firm, spare)

    client.preempt_jobs(QUEUE, JOB_SET, firm)
    client.preempt_jobs(QUEUE, JOB_SET, spare)

    assert kinds(client.history(spare, "failed")) == [*STARTED, "preempting", "preempted", "failed"]
    assert client.states(firm, spare) == ["RUNNING", "PREEMPTED"]
    assert [run.state for run in client.details(spare).job_runs] == [job_pb2.RUN_STATE_PREEMPTED]
    assert "preempt" in client.get_job_errors([spare]).job_errors[spare].lower()
