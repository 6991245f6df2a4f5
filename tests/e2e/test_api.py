"""Armada's gRPC API: the daemon with another client, and armadactl with another server."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from google.protobuf import json_format

from api_client import STARTED, Client, Code, body, kind, message, refusal, run_states
from harness import (
    FOREVER,
    ULID,
    UNKNOWN_ID,
    container,
    job,
    job_file,
    pod,
    until,
)


def requesting(**amounts):
    """A quantity is a message on the wire."""
    return job(requests={name: {"string": amount} for name, amount in amounts.items()})


@pytest.fixture
def api(armada):
    armada.start(cpus=2)
    with Client.local(armada) as client:
        yield client


def test_a_job_from_submit_to_success(armada, api):
    [job_id] = api.submit(job("echo hello", labels={"id": "{JobId}"}, priority=2.5))
    armada("wait", job_id)

    history = api.history(job_id)
    assert re.fullmatch(ULID, job_id)
    assert list(history) == [*STARTED, "succeeded"]
    assert {(event.queue, event.job_set_id) for event in history.values()} == {("q", "s")}
    times = [event.created.ToNanoseconds() for event in history.values()]
    assert times == sorted(times)
    submitted = history["submitted"].job
    assert (submitted.namespace, submitted.priority) == ("default", 3)
    assert submitted.labels["id"] == job_id
    assert submitted.pod_spec.priorityClassName == "armada-default"
    assert history["running"].pod_name == f"armada-{job_id}-0"
    assert armada.logs(job_id) == "hello\n"


def test_a_failure_carries_its_cause(armada, api):
    exited, late = api.submit(job("exit 3"), pod(container(FOREVER), activeDeadlineSeconds=1))
    armada("wait", exited, late, code=1)

    history = api.history(exited)
    assert list(history) == [*STARTED, "failed"]
    assert [(c.name, c.exitCode) for c in history["failed"].container_statuses] == [("main", 3)]
    assert json_format.MessageToDict(api.history(late)["failed"])["cause"] == "DeadlineExceeded"
    errors = api("Jobs.GetJobErrors", jobIds=[exited, UNKNOWN_ID]).job_errors
    assert dict(errors) == {exited: history["failed"].reason}


def test_a_retried_failure_is_retryable_and_keeps_its_own_outcome(armada, api):
    script = f"echo >> {armada.work}/tries; exit $(($(wc -l < {armada.work}/tries) % 3))"
    [job_id] = api.submit(job(script, annotations={"armadactl/retries": "2"}))
    armada("wait", job_id)

    events = api.events()
    again = ["failed", "leased", "pending", "running"]
    assert [kind(event) for event in events] == [*STARTED, *again, *again, "succeeded"]
    failures = [body(event) for event in events if kind(event) == "failed"]
    assert [
        (f.retryable, f.failure_category, f.container_statuses[0].exitCode) for f in failures
    ] == [
        (True, "user_error", 1),
        (True, "user_error", 2),
    ]
    assert run_states(api, job_id) == ["RUN_STATE_FAILED"] * 2 + ["RUN_STATE_SUCCEEDED"]


def test_a_preempted_job_is_preempted_and_then_failed(armada, api):
    preemptible = pod(container(FOREVER), priorityClassName="armada-preemptible")
    ids = api.submit(preemptible, preemptible)
    armada.await_state("RUNNING", *ids)

    [other] = api.submit(preemptible, queue="other")
    armada("wait", ids[1], code=1)

    history = api.history(ids[1])
    assert list(history) == [*STARTED, "preempted", "failed"]
    assert history["preempted"].preempting_job_id == other
    assert history["preempted"].run_id == history["running"].kubernetes_id
    assert not history["failed"].retryable
    assert api.states(*ids) == ["RUNNING", "PREEMPTED"]
    assert run_states(api, ids[1]) == ["RUN_STATE_PREEMPTED"]
    errors = api("Jobs.GetJobErrors", jobIds=[ids[1]]).job_errors
    assert errors[ids[1]] == history["failed"].reason == history["preempted"].reason != ""


def test_what_can_never_fit_is_accepted_and_rejected(armada, api):
    too_large, fine = api.submit(requesting(cpu="3"), job())
    armada("wait", too_large, fine, code=1)

    history = api.history(too_large)
    assert api.states(too_large, fine) == ["REJECTED", "SUCCEEDED"]
    assert list(history) == ["submitted", "queued", "failed"]
    assert json_format.MessageToDict(history["failed"])["cause"] == "Rejected"
    assert "3 cpu" in history["failed"].reason


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({}, "podSpec"),
        (requesting(memory="2GB"), "memory"),
        (job(clientId="x" * 101), "clientId"),
        (pod(container("true"), priorityClassName="royal"), "podSpec.priorityClassName"),
        (pod(container("true", workingDir="/etc")), "workingDir"),
        (pod(container("true", workingDir="a/../..")), "workingDir"),
    ],
)
def test_one_bad_item_fails_the_whole_submit(armada, api, bad, field):
    code, text = refusal(api.submit, job(), bad)

    assert code == Code.INVALID_ARGUMENT
    assert re.match(rf"jobs\[1\].*{field}", text)
    assert armada.jobs() == []


def test_a_duplicate_returns_the_first_id_and_emits_nothing(armada, api):
    [first] = api.submit(job(clientId="once"))
    armada("wait", first)
    events = api.events()

    assert api.submit(job(clientId="once")) == [first]
    assert api.submit() == []
    assert api.events() == events


def test_such_a_job_gets_a_clean_environment_and_a_scratch_folder(armada):
    armada("daemon", "start", env={"TOKEN": "hunter2"})
    api = Client.local(armada)

    [job_id] = api.submit(job("pwd; ls -A; touch left-behind; env"))
    api.close()
    armada("wait", job_id)

    folder, *variables = armada.logs(job_id).splitlines()
    assert Path(folder).parent == armada.home / "scratch"
    assert not Path(folder).exists()
    assert {line.partition("=")[0] for line in variables} == {
        *("PATH", "HOME", "TMPDIR", "PWD"),
        *("ARMADA_JOB_ID", "ARMADA_RUN_ID", "ARMADA_QUEUE", "ARMADA_JOB_SET_ID"),
    }


def test_the_submitters_environment_and_folder_are_never_returned(armada, api):
    armada("run", "--queue", "q", "--job-set", "s", "--", "true", env={"TOKEN": "hunter2"})
    [job_id] = [item["id"] for item in armada.jobs()]

    replies = [
        *api.events(),
        api("Jobs.GetJobDetails", jobIds=[job_id], expandJobSpec=True, expandJobRun=True),
        api("armadad.v1.Batch.DescribeJob", id=job_id),
        *api("armadad.v1.Batch.ListJobs"),
    ]

    for wire in (reply.SerializeToString() for reply in replies):
        assert job_id.encode() in wire
        assert b"hunter2" not in wire
        assert bytes(armada.work) not in wire


def test_unknown_fields_pass_through_a_pod_but_not_our_own_requests(api):
    from_the_future = b"\xfa\x7f\x06future"  # Field 2047.
    request = message(
        "api.JobSubmitRequest", {"queue": "q", "jobSetId": "s", "jobRequestItems": [job()]}
    )
    request.job_request_items[0].pod_spec.MergeFromString(from_the_future)

    api.channel.unary_unary("/api.Submit/SubmitJobs")(request.SerializeToString())
    code, _ = refusal(api.channel.unary_unary("/armadad.v1.Batch/CancelJobs"), from_the_future)

    assert from_the_future in body(api.events()[0]).job.pod_spec.SerializeToString()
    assert code == Code.UNIMPLEMENTED


def test_a_malformed_or_unknown_call_is_refused(api):
    garbled, _ = refusal(api.channel.unary_unary("/api.Submit/SubmitJobs"), b"\xff\xff\xff")
    unknown, _ = refusal(api.channel.unary_unary("/api.Submit/Nothing"), b"")

    assert (garbled, unknown) == (Code.INVALID_ARGUMENT, Code.UNIMPLEMENTED)
    assert json_format.MessageToDict(api("Event.Health")) == {"status": "SERVING"}


def test_cancel(armada, api):
    first, second, queued, also_queued = api.submit(*[job(FOREVER)] * 4)
    armada.await_state("RUNNING", first, second)
    scope = {"queue": "q", "jobSetId": "s"}

    api("Submit.CancelJobSet", **scope, filter={"states": ["QUEUED"]})
    assert api.states(first, queued, also_queued) == ["RUNNING", "CANCELLED", "CANCELLED"]
    assert list(api.history(queued)) == ["submitted", "queued", "cancelling", "cancelled"]

    reply = api("Submit.CancelJobs", **scope, jobIds=[first, UNKNOWN_ID], jobId=first, reason="why")
    armada("wait", first, code=1)
    history = api.history(first)
    assert reply.cancelled_ids == [first, UNKNOWN_ID]
    assert list(history) == [*STARTED, "cancelling", "cancelled"]
    assert history["cancelled"].reason == "why"
    assert api.states(second) == ["RUNNING"]

    assert refusal(api, "Submit.CancelJobs", **scope, reason="x" * 51)[0] == Code.INVALID_ARGUMENT
    assert refusal(api, "Submit.CancelJobs", jobIds=[second])[0] == Code.INVALID_ARGUMENT
    assert api("Submit.CancelJobs", **scope).cancelled_ids == [""]
    armada.await_state("CANCELLED", second)


def test_reprioritize(armada, api):
    api("QueueService.CreateQueue", name="q", priorityFactor=1, cordoned=True)
    first, _ = api.submit(job(), job())
    scope = {"queue": "q", "jobSetId": "s"}

    by_id = api("Submit.ReprioritizeJobs", **scope, jobIds=[first], newPriority=5)
    history = api.history(first)
    assert dict(by_id.reprioritization_results) == {first: ""}
    assert list(history) == ["submitted", "queued", "reprioritizing", "reprioritized"]
    assert history["reprioritized"].new_priority == 5
    assert [item["priority"] for item in armada.jobs()] == [5, 0]

    by_set = api("Submit.ReprioritizeJobs", **scope, newPriority=8)
    assert dict(by_set.reprioritization_results) == {"all jobs in job set s": ""}
    assert [item["priority"] for item in armada.jobs()] == [8, 8]


@pytest.mark.parametrize("service", ["Submit", "QueueService"])
def test_queues(api, service):
    def listed(**fields):
        *queues, end = api(f"{service}.GetQueues", **fields)
        assert end.WhichOneof("event") == "end"
        return [reply.queue.name for reply in queues]

    api(f"{service}.CreateQueue", name="b", priorityFactor=2, userOwners=["ada"])
    [owners] = api(f"{service}.GetQueue", name="b").permissions
    assert [(subject.kind, subject.name) for subject in owners.subjects] == [("User", "ada")]
    assert len(owners.verbs) == 5

    update = {"name": "b", "priorityFactor": 3, "labels": {"floor": "3"}}
    api(f"{service}.UpdateQueue", **update)
    assert json_format.MessageToDict(api(f"{service}.GetQueue", name="b")) == update

    batch = [{"name": "a", "priorityFactor": 1}, {"name": "bad", "priorityFactor": 0.5}]
    failed = api(f"{service}.CreateQueues", queues=batch).failed_queues
    assert [failure.queue.name for failure in failed] == ["bad"]
    assert refusal(api, f"{service}.CreateQueue", **batch[1])[0] == Code.INVALID_ARGUMENT
    assert (listed(), listed(num=1)) == (["a", "b"], ["a"])

    for _ in range(2):
        api(f"{service}.DeleteQueue", name="b")
    assert refusal(api, f"{service}.GetQueue", name="b")[0] == Code.NOT_FOUND
    assert listed() == ["a"]


def test_job_queries_as_airflow_makes_them(armada, api):
    uri = "airflow://dag/task/run/-1"
    [job_id] = api.submit(job(FOREVER, annotations={"armadaproject.io/externalJobUri": uri}))
    until(lambda: api.states(job_id) == ["RUNNING"], "the job runs")

    by_uri = api("Jobs.GetJobStatusUsingExternalJobUri", queue="q", jobset="s", externalJobUri=uri)
    asked = {"jobIds": [job_id, UNKNOWN_ID], "expandJobSpec": True, "expandJobRun": True}
    [details] = api("Jobs.GetJobDetails", **asked).job_details.values()
    [run] = details.job_runs

    assert list(by_uri.job_states) == [job_id]
    assert api.states(UNKNOWN_ID, "not an id") == ["UNKNOWN", "UNKNOWN"]
    assert (details.job_id, details.queue, details.jobset) == (job_id, "q", "s")
    assert details.job_spec.pod_spec.containers[0].command[-1] == FOREVER
    assert run.run_id == details.latest_run_id
    assert api("Jobs.GetJobRunDetails", runIds=[run.run_id]).job_run_details[run.run_id] == run
    assert api("Jobs.GetActiveQueues").active_queues_by_pool["default"].queues == ["q"]
    assert len(api("Jobs.GetJobDetails").job_details) == 0
    assert refusal(api, "Jobs.GetJobStatus", jobIds=[job_id] * 501)[0] == Code.INVALID_ARGUMENT


def test_a_stream_resumes_after_any_event_even_from_rebuilt_views(armada, api):
    armada("wait", *api.submit(job(), job("false"), job()), code=1)
    events = api.events()
    api.close()
    armada.stop()
    for path in armada.home.glob("views.db*"):
        path.unlink()
    armada.start()
    api.connect(armada)

    assert len({event.id for event in events}) == 18
    assert api.events() == events
    for index, event in enumerate(events):
        assert api.events(fromMessageId=event.id) == events[index + 1 :]


def test_a_watch_follows_a_set_that_does_not_exist_yet(api):
    api("QueueService.CreateQueue", name="q", priorityFactor=1)
    assert api.events() == []
    assert refusal(api.events, errorIfMissing=True)[0] == Code.NOT_FOUND
    assert refusal(api.events, queue="nowhere")[0] == Code.NOT_FOUND
    for bad in ("nonsense", "1:2:3:4:x"):
        assert refusal(api.events, fromMessageId=bad)[0] == Code.INVALID_ARGUMENT
    stream = api("Event.GetJobSetEvents", queue="q", id="s", watch=True)

    api.submit(job(), job_set="another")
    [job_id] = api.submit(job())

    seen = [next(stream) for _ in range(6)]
    assert [(kind(e), body(e).job_id) for e in seen] == [
        (name, job_id) for name in [*STARTED, "succeeded"]
    ]
    assert next(api("Event.Watch", queue="q", jobSetId="s", fromId=seen[2].id)) == seen[3]


def test_leases_made_ahead_show_no_event(armada, api):
    ids = api.submit(*[job()] * 1000)
    armada("wait", ids[50])

    api("Submit.CancelJobSet", queue="q", jobSetId="s")
    armada("wait", "--job-set", "s", code=None)

    histories = {}
    for event in api.events():
        histories.setdefault(body(event).job_id, []).append(kind(event))
    ordinary = [[*STARTED, "succeeded"], ["submitted", "queued", "cancelling", "cancelled"]]
    interrupted = [history for history in histories.values() if history not in ordinary]
    assert len(histories) == len(ids)
    assert len(interrupted) <= 2, "only those in the two slots"


@contextlib.contextmanager
def other_server(address, methods):
    """Serves `methods` of api.Submit, on bytes, and no other. Yields its port."""
    handlers = {name: grpc.unary_unary_rpc_method_handler(run) for name, run in methods.items()}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("api.Submit", handlers)]
    )
    port = server.add_insecure_port(address)
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


def test_a_server_with_only_armadas_api_gets_the_jobs_and_nothing_else(armada):
    received = []

    def submit_jobs(wire, _context):
        assert b"hunter2" not in wire
        assert bytes(armada.work) not in wire
        items = message("api.JobSubmitRequest", {}).FromString(wire).job_request_items
        replies = [{"jobId": f"remote-{len(received) + index}"} for index in range(len(items))]
        received.extend(items)
        return message("api.JobSubmitResponse", {"jobResponseItems": replies}).SerializeToString()

    with other_server("127.0.0.1:0", {"SubmitJobs": submit_jobs}) as port:
        armada.env.update(ARMADAURL=f"localhost:{port}", TOKEN="hunter2")
        submitted = armada("submit", "-", "-o", "id", stdin=job_file([job()] * 450))
        cannot = armada("run", "--", "true", code=1)
    del armada.env["ARMADAURL"]

    assert submitted.stdout.split() == [f"remote-{index}" for index in range(450)]
    assert len({item.client_id for item in received}) == len(received) == 450
    assert {item.namespace for item in received} == {"default"}
    assert "nothing was submitted" in cannot.stderr
    assert not armada.home.exists()


def test_such_a_server_judges_priority_classes_itself_and_has_no_job_retries(armada):
    received = []

    def submit_jobs(wire, _context):
        received.extend(message("api.JobSubmitRequest", {}).FromString(wire).job_request_items)
        reply = {"jobResponseItems": [{"jobId": "remote"}]}
        return message("api.JobSubmitResponse", reply).SerializeToString()

    with other_server("127.0.0.1:0", {"SubmitJobs": submit_jobs}) as port:
        submit = f"--armadaUrl=localhost:{port}", "submit"
        armada(*submit, "--priority-class", "site-own", "--", "true")
        retried = armada(*submit, "--retries", "1", "--", "true")

    assert [item.pod_spec.priorityClassName for item in received] == ["site-own", ""]
    assert "retry policy" in retried.stderr


def test_a_daemon_older_than_the_client_is_explained(armada_once):
    armada_once.folder(armada_once.home.name)

    with other_server(f"unix:{armada_once.home}/armadad.sock", {}):
        result = armada_once("run", "--", "true", code=1)

    assert re.search("older.*armadactl daemon restart", result.stderr)
