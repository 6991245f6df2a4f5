"""Preempting on request, and Armada's calls on a whole queue, executor or node."""

import socket

import pytest

from api_client import STARTED, Code, body, kind, refusal, run_states
from harness import FOREVER, UNKNOWN_ID, container, gang, job, pod

SCOPE = {"queue": "q", "jobSetId": "s"}
QUEUE = {"name": "q"}
EXECUTOR = {"name": "local", "queues": ["q"]}
NODE = {"name": socket.gethostname(), "executor": "local", "queues": ["q"]}
CANCELS = {
    "QueueService.CancelOnQueue": {**QUEUE, "jobStates": ["LEASED", "PENDING", "RUNNING"]},
    "Executor.CancelOnExecutor": EXECUTOR,
    "Node.CancelOnNode": NODE,
}
PREEMPTS = {
    "QueueService.PreemptOnQueue": QUEUE,
    "Executor.PreemptOnExecutor": EXECUTOR,
    "Node.PreemptOnNode": NODE,
}


@pytest.fixture
def armada(armada_once):
    armada_once.start(cpus=3)
    return armada_once


def preemptible(script=FOREVER, annotations=None, **fields):
    spec = pod(container(script), priorityClassName="armada-preemptible", **fields)
    return {**spec, "annotations": annotations or {}}


def is_stopping(api, job_id):
    description = api("armadad.v1.Batch.DescribeJob", id=job_id)
    return description.being_preempted or description.cancel_requested


def untouched(api, *ids):
    return set(api.states(*ids)) == {"RUNNING"} and not any(is_stopping(api, i) for i in ids)


def test_a_job_preempted_by_id_ends_so_whatever_its_retries(armada, api):
    retried = preemptible(annotations={"armadactl/retries": "3"})
    victim, other, steady = api.submit(retried, preemptible(), job(FOREVER))
    armada.await_state("RUNNING", victim, other, steady)
    [queued] = api.submit(preemptible(), job_set="s")

    ids = [victim, steady, queued, UNKNOWN_ID, "nonsense"]
    results = api("Submit.PreemptJobs", **SCOPE, jobIds=ids, reason="why").preemption_results
    armada("wait", victim, code=1)

    history = api.history(victim)
    assert list(history) == [*STARTED, "preempting", "preempted", "failed"]
    owner = history["submitted"].job.owner
    assert {(history[k].requestor, history[k].reason) for k in ("preempting", "preempted")} == {
        (owner, "why")
    }
    assert (history["preempted"].preempting_job_id, history["failed"].retryable) == ("", False)
    assert api.states(victim) == ["PREEMPTED"]
    assert run_states(api, victim) == ["RUN_STATE_PREEMPTED"]
    assert [results[name] for name in (victim, UNKNOWN_ID, "nonsense")] == [""] * 3
    assert "armada-default, is not preemptible" in results[steady]
    assert "queued" in results[queued]
    armada.await_state("RUNNING", queued)
    assert untouched(api, other, steady, queued)


def test_preempting_needs_ids_of_the_set_that_it_names(armada, api):
    [job_id] = api.submit(preemptible())
    api.submit(job(), job_set="another")
    armada.await_state("RUNNING", job_id)

    assert not api("Submit.PreemptJobs", **SCOPE).preemption_results
    api("Submit.PreemptJobs", queue="q", jobSetId="another", jobIds=[job_id])
    for code, fields in [
        (Code.INVALID_ARGUMENT, {**SCOPE, "reason": "x" * 51}),
        (Code.INVALID_ARGUMENT, {"queue": "q"}),
        (Code.NOT_FOUND, {"queue": "nowhere", "jobSetId": "s"}),
    ]:
        assert refusal(api, "Submit.PreemptJobs", jobIds=[job_id], **fields)[0] == code

    assert untouched(api, job_id)


def test_a_gang_is_preempted_whole(armada, api):
    member = preemptible(annotations=gang("g", 2))
    first, second, other = api.submit(member, member, preemptible())
    armada.await_state("RUNNING", first, second, other)

    api("Submit.PreemptJobs", **SCOPE, jobIds=[second])

    armada.await_state("PREEMPTED", first, second)
    assert api.history(first)["preempted"].reason == "preempted on request"
    assert untouched(api, other)


def test_a_preemption_outlasts_a_crash_and_holds_back_the_next_job(armada, api):
    gate = armada.gate()
    steps = armada.work / "steps"
    stop = f"echo told >> {steps}; until {gate.wait}; do :; done; exit 143"
    script = f"trap '{stop}' TERM; echo started >> {steps}; sleep 3600 & wait"
    victim = preemptible(script, {"armadactl/retries": "1"}, terminationGracePeriodSeconds=300)
    [victim_id, *_, waiting] = api.submit(victim, job(FOREVER), job(FOREVER), job())
    armada.await_lines("steps")
    armada.await_state("RUNNING", victim_id)

    api("Submit.PreemptJobs", **SCOPE, jobIds=[victim_id], reason="why")
    armada.await_lines("steps", 2)
    armada.crash()
    armada.start(cpus=3)
    api.connect(armada)
    assert is_stopping(api, victim_id)
    assert api.states(victim_id, waiting) == ["RUNNING", "LEASED"]
    gate.open()

    armada("wait", waiting)
    history = api.history(victim_id)
    assert list(history) == [*STARTED, "preempting", "preempted", "failed"]
    assert history["preempted"].reason == "why"
    assert history["preempted"].requestor == history["preempting"].requestor != ""


@pytest.mark.parametrize("method", [*CANCELS, *PREEMPTS])
def test_a_bulk_call_takes_the_runs_that_pass_its_filters(armada, api, method):
    request = {**CANCELS, **PREEMPTS}[method]
    victim, steady = api.submit(preemptible(), job(FOREVER))
    [elsewhere] = api.submit(preemptible(), queue="other")
    armada.await_state("RUNNING", victim, steady, elsewhere)
    api("QueueService.CordonQueue", name="q")
    [queued] = api.submit(preemptible())

    api(method, **request, priorityClasses=["armada-resilient"])
    if request is not NODE:
        api(method, **request, pools=["another"])
    assert untouched(api, victim, steady, elsewhere)

    pools = {} if request is NODE else {"pools": ["another", "default"]}
    classes = ["armada-preemptible"] if method in CANCELS else []
    api(method, **request, **pools, priorityClasses=classes)
    armada("wait", victim, code=1)

    history = api.history(victim)
    end = ["cancelled"] if method in CANCELS else ["preempted", "failed"]
    assert list(history) == [*STARTED, *end]
    assert history[end[0]].requestor == history["submitted"].job.owner
    assert history[end[0]].reason.endswith(f" {request['name']}")
    assert api.states(victim, queued) == [end[0].upper(), "QUEUED"]
    assert untouched(api, steady, elsewhere)


def test_queued_jobs_are_cancelled_by_the_pools_that_they_may_use(armada, api):
    *running, queued = api.submit(*[job(FOREVER)] * 4)
    armada.await_state("RUNNING", *running)

    api("QueueService.CancelOnQueue", name="q", jobStates=["QUEUED"], pools=["another"])
    assert api.states(queued) == ["QUEUED"]
    api("QueueService.CancelOnQueue", name="q", jobStates=["QUEUED"], pools=["default"])

    assert list(api.history(queued)) == ["submitted", "queued", "cancelled"]
    assert untouched(api, *running)


def test_the_jobs_of_a_deleted_queue_can_still_be_cancelled(armada, api):
    [job_id] = api.submit(job(FOREVER))
    armada.await_state("RUNNING", job_id)
    api("QueueService.DeleteQueue", name="q")

    api("QueueService.CancelOnQueue", name="q", jobStates=["RUNNING"])

    armada.await_state("CANCELLED", job_id)


def test_a_bad_bulk_call_changes_nothing(armada, api):
    [job_id] = api.submit(preemptible())
    armada.await_state("RUNNING", job_id)
    cases = [
        ("QueueService.CancelOnQueue", {"jobStates": ["RUNNING", "FAILED"]}, "QUEUED, LEASED"),
        ("QueueService.CancelOnQueue", {"jobStates": []}, "no jobStates"),
    ]
    for method, request in {**CANCELS, **PREEMPTS}.items():
        cases += [(method, {"name": ""}, "name"), (method, {"name": "nowhere"}, "could not find")]
        if "queues" in request:
            cases += [(method, {"queues": []}, "no queues")]
        if request is NODE:
            cases += [(method, {"executor": ""}, "executor")]
            cases += [(method, {"executor": "locl"}, "could not find executor 'locl'; did you")]

    for method, change, words in cases:
        code, text = refusal(api, method, **{**{**CANCELS, **PREEMPTS}[method], **change})
        assert words in text, (method, change)
        assert code == (Code.NOT_FOUND if "could not" in words else Code.INVALID_ARGUMENT)

    assert untouched(api, job_id)


def test_no_job_starts_once_a_bulk_cancel_is_acknowledged(armada, api):
    ids = api.submit(*[preemptible("true")] * 1500)
    armada("wait", ids[50])

    api("Executor.PreemptOnExecutor", **EXECUTOR)
    api("QueueService.CancelOnQueue", name="q", jobStates=["QUEUED"])
    armada("wait", "--job-set", "s", code=None)

    kinds = [kind(event) for event in api.events()]
    assert "leased" not in kinds[kinds.index("cancelled") :]
    assert kinds.count("preempted") <= 3
    ends = [body(e).job_id for e in api.events() if kind(e) in ("succeeded", "failed", "cancelled")]
    assert sorted(ends) == ids
