"""Which job runs when. The scheduler's unit tests hold the fine print."""

import json
import os
import re
import socket
from collections import Counter
from datetime import UTC, datetime

import pytest

from harness import FOREVER, MIB, UNKNOWN_ID, container, gang, job, job_file, pod, require, until


def running_by_queue(armada, count):
    until(lambda: len(armada.jobs("--state", "RUNNING")) >= count, f"{count} jobs run")
    return Counter(item["queue"] for item in armada.jobs("--state", "RUNNING"))


def fill_machine(armada, cpus):
    """Returns the gate that frees the whole machine at once."""
    gate = armada.gate()
    armada.await_state("RUNNING", armada.submit(gate.wait, "--cpu", cpus, "--queue", "blocker"))
    return gate


def test_the_machines_real_size_is_the_default(armada):
    one_cpu = str(min(os.sched_getaffinity(0)))
    armada.execute("taskset", "--cpu-list", one_cpu, "armadactl", "daemon", "start")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")

    armada("run", "--cpu", "1", "--", "true")

    assert "has 1 cpu" in armada("run", "--cpu", "2", "--", "true", code=2).stderr
    assert "memory" in armada("run", "--memory", memory + 1, "--", "true", code=2).stderr


def test_a_cgroups_memory_limit_is_the_machines_size(armada_once):
    armada = armada_once
    armada.start()
    method = armada.status()["memoryEnforcement"]
    require(method.startswith("cgroup"), "a memory cgroup that this user can write to")
    # A job is the handiest way into a cgroup with a limit.
    script = (
        "armadactl daemon start >&2; armadactl daemon status -o json; armadactl daemon stop >&2"
    )
    inner = f"ARMADA_HOME={armada.root}/inner"

    result = armada("run", "--memory", "768Mi", "--env", inner, "--", "sh", "-c", script)

    assert json.loads(result.stdout)["resources"]["memory"]["capacity"] == 768 * MIB


def test_no_more_run_at_once_than_fit(armada):
    armada.start(cpus=3)

    armada.submit_jobs([job("echo 1 >> changes; sleep 0.002; echo -1 >> changes")] * 150)
    armada("wait", "--job-set", "default")

    running = peak = 0
    for change in armada.lines("changes"):
        running += int(change)
        peak = max(peak, running)
    assert len(armada.lines("changes")) == 300
    assert 1 < peak <= 3


def test_lower_priority_runs_first_then_the_earlier(armada):
    armada.start(cpus=1)
    gate = fill_machine(armada, 1)
    priorities = {"d": 5, "b": 2, "c": 2, "a": 9, "e": 1}
    ids = armada.submit_jobs([job(f"echo {n} >> order", priority=p) for n, p in priorities.items()])

    armada("reprioritize", "job", ids[3], "0")
    armada("reprioritize", "job", ids[4], "100")
    gate.open()

    armada("wait", *ids)
    assert armada.lines("order") == ["a", "b", "c", "d", "e"]


@pytest.mark.parametrize(("factor", "shares"), [(1, (4, 4)), (3, (6, 2))])
def test_queues_share_by_weight_whoever_came_first(armada, factor, shares):
    armada.start(cpus=8)
    armada("create", "queue", "b", "--priority-factor", factor)
    gate = fill_machine(armada, 8)
    for queue in ("b", "a"):
        armada.submit_jobs([job(FOREVER)] * 10, queue=queue)

    gate.open()

    assert running_by_queue(armada, 8) == dict(zip("ab", shares, strict=True))


def test_shares_follow_each_queues_dominant_resource(armada):
    # The example of the paper that introduced dominant resource fairness.
    armada.start("--memory", "18Gi", cpus=9)
    gate = fill_machine(armada, 9)
    armada.submit_jobs([job(FOREVER, {"cpu": 1, "memory": "4Gi"})] * 9, queue="a")
    armada.submit_jobs([job(FOREVER, {"cpu": 3, "memory": "1Gi"})] * 9, queue="b")

    gate.open()

    assert running_by_queue(armada, 5) == {"a": 3, "b": 2}


def test_a_backlog_does_not_hold_up_another_queue(armada):
    armada.start(cpus=2)
    armada.submit_jobs([job("echo >> ran; sleep 0.002")] * 5000, queue="bulk")
    armada.await_lines("ran", 50)

    armada("run", "--queue", "urgent", "--", "true")

    assert armada.status()["queuedJobs"] > 2500


def test_a_cancel_in_a_stream_of_short_jobs_starts_nothing_more(armada):
    armada.start(cpus=2)
    armada.submit_jobs([job("echo $ARMADA_JOB_ID >> ran")] * 5000)
    armada.await_lines("ran", 100)

    armada("cancel", "job-set", "default", "default")
    acknowledged = datetime.now(UTC)
    ran_by_then = armada.lines("ran")
    attempted_by_then = {item["id"] for item in armada.jobs() if item["attempts"] > 0}

    armada("wait", "--job-set", "default", code=1)
    armada("run", "--cpu", "2", "--job-set", "after", "--", "true")
    jobs = armada.jobs("--job-set", "default")
    assert Counter(item["state"] for item in jobs).keys() == {"SUCCEEDED", "CANCELLED"}
    assert {item["id"] for item in jobs if item["attempts"] > 0} == attempted_by_then
    assert set(armada.lines("ran")) <= attempted_by_then
    assert max(datetime.fromisoformat(j["started"]) for j in jobs if j["started"]) <= acknowledged
    # The two that were running may write late, or be stopped before they write.
    assert len(attempted_by_then) <= len(ran_by_then) + 2


def test_a_queued_job_says_why(armada):
    armada.start(cpus=2)
    fill_machine(armada, 2)
    first, _, third = armada.submit_jobs([job()] * 3)

    assert re.search(
        r"needs 1 cpu.*1 node lacks cpu \(0 cpu free\)", armada("describe", "job", first).stdout
    )
    assert "2 jobs ahead" in armada("describe", "job", third).stdout


def test_a_cordoned_queue_takes_jobs_and_starts_none(armada):
    armada("create", "queue", "paused")
    armada("cordon", "queue", "paused")
    job_id = armada.submit("true", "--queue", "paused")

    armada("run", "--", "true")
    assert armada.states(job_id) == ["QUEUED"]
    assert "cordoned" in armada("describe", "job", job_id).stdout

    armada("uncordon", "queue", "paused")
    armada("wait", job_id)


def test_a_head_that_cannot_run_blocks_nobody(armada):
    armada.start(cpus=2)
    armada.await_state("RUNNING", armada.submit(FOREVER))
    large, short_gang = armada.submit_jobs(
        [job(requests={"cpu": 2}), job(annotations=gang("short", 2))]
    )

    armada("run", "--priority", "9", "--", "true")

    assert armada.states(large, short_gang) == ["QUEUED", "QUEUED"]


def test_a_gang_starts_whole_or_not_at_all(armada):
    armada.start(cpus=3)
    gate = fill_machine(armada, 1)
    script = f"echo $ARMADA_GANG_ID/$ARMADA_GANG_CARDINALITY >> members; {FOREVER}"
    members = armada.submit_jobs([job(script, annotations=gang("g", 3))] * 3)

    armada("run", "--", "true")
    assert armada.states(*members) == ["QUEUED"] * 3
    gate.open()

    assert armada.await_lines("members", 3) == ["g/3"] * 3


def test_two_gangs_never_hold_half_each(armada):
    armada.start(cpus=4)
    gate = fill_machine(armada, 4)
    for name in "ab":
        armada.submit_jobs([job(FOREVER, annotations=gang(name, 3))] * 3, queue=name)

    gate.open()

    [(first, count)] = running_by_queue(armada, 3).items()
    assert count == 3
    armada("cancel", "job-set", first, "default")
    armada("wait", "--queue", first, "--job-set", "default", code=1)
    assert running_by_queue(armada, 3) == {"b" if first == "a" else "a": 3}


def test_a_gang_can_arrive_in_parts(armada):
    member = job(requests={"cpu": "100m"}, annotations=gang("g", 2))
    [first] = armada.submit_jobs([member])
    armada("daemon", "restart")
    assert armada.states(first) == ["QUEUED"]

    [second] = armada.submit_jobs([member])

    armada("wait", first, second)


NEVER_FITS = {
    "cpu": ([job(requests={"cpu": "2001m"})], r"2\.001 cpu.*2 cpu"),
    "memory": ([job(requests={"memory": "2Gi"})], "2 ?Gi.*1 ?Gi"),
    "gpu": ([job(requests={"nvidia.com/gpu": 1})], "gpu.*no node has any"),
    "selector": ([pod(container("true"), nodeSelector={"zone": "moon"})], "zone=moon"),
    "gang": ([job(annotations=gang("g", 3))] * 3, "gang.*3 cpu.*2 cpu"),
}


@pytest.mark.parametrize("case", NEVER_FITS)
def test_what_can_never_fit_is_refused_with_numbers(armada, case):
    jobs, reason = NEVER_FITS[case]
    armada.start("--memory", "1Gi", cpus=2)

    result = armada("submit", "-", stdin=job_file([job(), *jobs]), code=2)

    assert re.search(reason, result.stderr)
    assert armada.jobs() == []


def test_a_job_that_no_longer_fits_is_rejected(armada):
    armada.start(cpus=4)
    armada("create", "queue", "default", "--cordon")
    job_id = armada.submit("true", "--cpu", "4")
    armada.stop()

    armada.start(cpus=2)
    armada("uncordon", "queue", "default")

    item = armada.ended(job_id)
    assert item["state"] == "REJECTED"
    assert re.search("4 cpu.*2 cpu", item["reason"])


def test_configured_resources_and_labels(armada):
    armada.configure("node: {cpus: 4, resources: {nvidia.com/gpu: 1}, labels: {zone: attic}}\n")
    selector = {"zone": "attic", "kubernetes.io/hostname": socket.gethostname()}
    holder, waiter = (armada.submit(FOREVER, "--gpu", "1") for _ in range(2))

    assert armada.run_job(pod(container("true"), nodeSelector=selector))["state"] == "SUCCEEDED"
    assert armada.states(holder, waiter) == ["RUNNING", "QUEUED"]


def waiting_reason(armada, job_id):
    return json.loads(armada("describe", "job", job_id, "-o", "json").stdout)["waitingReason"]


def test_a_limit_on_a_misspelt_resource_is_refused(armada_once):
    result = armada_once("create", "queue", "q", "--limit", "armada-default:cpus=0.5", code=2)

    assert "did you mean cpu?" in result.stderr


def test_a_queues_limit_caps_what_it_holds_and_outlasts_a_cordon(armada):
    armada.start(cpus=4)
    armada("create", "queue", "capped", "--cordon", "--limit", "armada-default:cpu=0.5")
    capped = armada.submit_jobs([job(FOREVER)] * 3, queue="capped")

    armada("uncordon", "queue", "capped")

    armada.await_state("RUNNING", *capped[:2])
    armada("run", "--cpu", "2", "--", "true")
    assert "limit" in waiting_reason(armada, capped[2])
    assert "cpu: 0.5" in armada("get", "queue", "capped").stdout
    assert "limit" in armada("run", "--queue", "capped", "--cpu", "3", "--", "true", code=2).stderr
    armada("update", "queue", "capped")
    armada.await_state("RUNNING", capped[2])


def test_a_classs_limit_holds_for_each_queue(armada):
    limit = "{maximumResourceFractionPerQueue: {cpu: 0.25}}"
    armada.configure(f"scheduling: {{priorityClasses: {{armada-default: {limit}}}}}")
    armada.start(cpus=4)

    a, b = (armada.submit_jobs([job(FOREVER)] * 2, queue=queue) for queue in "ab")

    armada.await_state("RUNNING", a[0], b[0])
    assert armada.states(a[1], b[1]) == ["QUEUED", "QUEUED"]


def test_a_tainted_node_takes_only_jobs_that_tolerate_it(armada):
    armada.configure("node: {taints: [{key: team, value: red, effect: NoSchedule}]}")

    def tolerating(value):
        return pod(container("true"), tolerations=[{"key": "team", "value": value}])

    assert armada.run_job(tolerating("red"))["state"] == "SUCCEEDED"
    for spec in (job(), tolerating("blue")):
        assert re.search(
            "taint.*team", armada("submit", "-", stdin=job_file([spec]), code=2).stderr
        )


def test_a_floating_resource_is_shared_by_the_pool(armada):
    licences = "{name: example.com/licence, pools: [{name: default, quantity: 2}]}"
    armada.configure(f"scheduling: {{floatingResources: [{licences}]}}")
    armada.start(cpus=4)

    ids = armada.submit_jobs([job(FOREVER, {"example.com/licence": 1})] * 3)

    armada.await_state("RUNNING", *ids[:2])
    assert "example.com/licence" in waiting_reason(armada, ids[2])
    armada("submit", "-", stdin=job_file([job(requests={"example.com/licence": 3})]), code=2)
    armada("cancel", "job", ids[0])
    armada.await_state("RUNNING", ids[2])


def test_a_rate_limit_spaces_starts_out(armada):
    armada.configure("scheduling: {maximumSchedulingRate: 10, maximumSchedulingBurst: 1}")
    armada.start(cpus=8)

    # No job ends, so only the passing of time can start the next.
    armada.await_state("RUNNING", *armada.submit_jobs([job(FOREVER)] * 6))

    last = armada.jobs()[-1]
    waited = datetime.fromisoformat(last["started"]) - datetime.fromisoformat(last["submitted"])
    assert waited.total_seconds() >= 0.49


def test_a_queue_without_tokens_holds_up_no_other(armada):
    limits = "maximumPerQueueSchedulingRate: 0.001, maximumPerQueueSchedulingBurst: 2"
    armada.configure(f"scheduling: {{{limits}}}")
    ids = armada.submit_jobs([job()] * 3, queue="eager")
    armada("wait", *ids[:2])

    armada("run", "--", "true")

    assert "rate" in waiting_reason(armada, ids[2])


def test_a_reservation_holds_room_for_a_large_job_and_lets_short_ones_by(armada):
    armada.configure("scheduling: {reservation: {after: 10ms}}")
    armada.start(cpus=2)
    gate = armada.gate()
    armada.await_state("RUNNING", armada.submit(gate.wait, "--time-limit", "1h"))
    large = armada.submit("echo large >> order", "--cpu", "2")
    # Only a job that a smaller one has overtaken gets a reservation.
    armada("run", "--time-limit", "5m", "--", "true")

    def reserved():
        armada("create", "queue", "idle")  # Any change brings on a round, which may grant it.
        return "reserv" in waiting_reason(armada, large)

    until(reserved, "the large job has a reservation")

    endless = armada.submit("echo endless >> order")
    too_long = armada.submit("echo too long >> order", "--time-limit", "2h")
    armada("wait", armada.submit("echo short >> order", "--time-limit", "5m"))

    assert "reserv" in waiting_reason(armada, endless)
    assert large in armada("get", "scheduling-report").stdout
    gate.open()
    armada("wait", large, endless, too_long)
    assert armada.lines("order")[:2] == ["short", "large"]


def test_the_reports_say_who_holds_what_and_who_waits(armada):
    armada.start(cpus=2)
    gate = fill_machine(armada, 2)
    job_id = armada.submit("exit 3", "--queue", "patient")

    def report(*arguments, **options):
        return armada("get", *arguments, **options).stdout

    assert re.search("(?s)default.*blocker.*patient", report("scheduling-report", "-vv"))
    for text in (report("queue-report", "patient"), report("scheduling-report", "--queue=patient")):
        assert re.search("(?s)patient.*needs 1 cpu", text)
    for text in (report("job-report", job_id), report("scheduling-report", "--job-id", job_id)):
        assert re.search(f"(?s){job_id}.*needs 1 cpu", text)
    assert (
        report("queue-report", "nowhere", code=2) == report("job-report", UNKNOWN_ID, code=2) == ""
    )
    gate.open()
    armada.ended(job_id)
    assert re.search("FAILED.*exited with code 3", report("job-report", job_id))
