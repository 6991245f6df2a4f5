"""Jobs that take the room of others. The scheduler's unit tests hold the fine print."""

import json
import re

from harness import FOREVER, container, gang, job_file, pod

CLASSES = """
scheduling:
  defaultPriorityClassName: low
  priorityClasses:
    low: {priority: 10, preemptible: true}
    steady: {priority: 10}
    high: {priority: 100}
"""
HIGH = ("--priority-class", "high")


def start(armada, cpus):
    armada.configure(CLASSES)
    armada.start(cpus=cpus)


def lingering(gate):
    """A script that, told to stop, stays until the gate opens. It reports each step in `steps`."""
    stop = f"echo told >> steps; until {gate.wait}; do :; done; echo gone >> steps; exit 143"
    return f"trap '{stop}' TERM; echo started >> steps; sleep 3600 & wait"


def submit_lingering(armada, *options):
    gate = armada.gate()
    job_id = armada.submit(lingering(gate), "--grace-period", "1h", *options)
    armada.await_lines("steps")
    return job_id, gate


def test_an_urgent_job_starts_once_its_victim_has_gone(armada):
    start(armada, cpus=1)
    victim, gate = submit_lingering(armada)

    urgent = armada.submit("echo urgent >> steps", *HIGH)

    assert armada.await_lines("steps", 2) == ["started", "told"]
    assert "being preempted" in armada("describe", "job", victim).stdout
    assert armada.job(urgent)["started"] is None
    gate.open()
    armada("wait", urgent)
    assert armada.lines("steps") == ["started", "told", "gone", "urgent"]
    item = armada.ended(victim)
    assert (item["state"], item["cause"], item["category"]) == (
        "PREEMPTED",
        "Preempted",
        "preempted",
    )
    assert (item["preemptedBy"], item["exitCode"]) == (urgent, 143)


def test_only_a_preemptible_class_gives_way(armada):
    start(armada, cpus=2)
    low = armada.submit(FOREVER)
    steady = armada.submit(FOREVER, "--priority-class", "steady")
    armada.await_state("RUNNING", low, steady)

    first, second = (armada.submit(FOREVER, *HIGH) for _ in range(2))

    armada.await_state("RUNNING", first)
    assert armada.states(low, steady, second) == ["PREEMPTED", "RUNNING", "QUEUED"]


def test_a_queue_takes_its_fair_share_and_no_more(armada):
    start(armada, cpus=4)
    hog = armada.submit_jobs([pod(container(FOREVER))] * 4, queue="hog")
    armada.await_state("RUNNING", *hog)

    late = armada.submit_jobs([pod(container(FOREVER))] * 4, queue="late")

    armada.await_state("RUNNING", *late[:2])
    assert armada.states(*late[2:]) == ["QUEUED"] * 2
    assert armada.states(*hog) == ["RUNNING", "RUNNING", "PREEMPTED", "PREEMPTED"]
    last_gone = max(armada.job(job_id)["ended"] for job_id in hog[2:])
    assert max(armada.job(job_id)["started"] for job_id in late[:2]) >= last_gone


def test_a_gang_is_preempted_whole(armada):
    start(armada, cpus=3)
    members = armada.submit_jobs([{**pod(container(FOREVER)), "annotations": gang("g", 3)}] * 3)
    armada.await_state("RUNNING", *members)

    armada("run", *HIGH, "--", "true")

    assert "3 preempted" in armada("wait", *members, code=1).stdout


def test_run_says_that_its_job_was_preempted(armada):
    start(armada, cpus=1)
    running = armada.spawn("run", "--", "sh", "-c", f"echo ready; {FOREVER}")
    running.await_output("ready")

    urgent = armada.submit("true", *HIGH)

    assert re.search(f"was preempted.*{urgent}", running.finish(code=143).stderr)


def test_preemption_uses_no_retry(armada):
    start(armada, cpus=1)
    script = f"echo >> tries; [ $(wc -l < tries) -gt 2 ] && exit 7; {FOREVER}"
    job_id = armada.submit(script, "--retries", "1")

    for tries in (1, 2):
        armada.await_lines("tries", tries)
        armada("run", *HIGH, "--", "true")

    assert armada.ended(job_id)["state"] == "FAILED"
    runs = json.loads(armada("describe", "job", job_id, "-o", "json").stdout)["runs"]
    assert [run["category"] for run in runs] == ["preempted"] * 2 + ["user_error"] * 2


def test_a_cancel_wins_over_a_preemption(armada):
    start(armada, cpus=1)
    victim, gate = submit_lingering(armada, "--retries", "3")
    urgent = armada.submit("true", *HIGH)
    armada.await_lines("steps", 2)

    armada("cancel", "job", victim)
    gate.open()

    armada("wait", urgent)
    item = armada.ended(victim)
    assert (item["state"], item["attempts"]) == ("CANCELLED", 1)


def test_a_preemption_goes_on_after_the_daemon_is_killed(armada):
    start(armada, cpus=1)
    victim, gate = submit_lingering(armada)
    urgent = armada.submit("echo urgent >> steps", *HIGH)
    armada.await_lines("steps", 2)

    armada.crash()
    armada.start(cpus=1)

    assert "being preempted" in armada("describe", "job", victim).stdout
    assert armada.job(urgent)["started"] is None
    gate.open()
    armada("wait", urgent)
    assert armada.lines("steps") == ["started", "told", "gone", "urgent"]
    assert armada.job(victim)["preemptedBy"] == urgent


def test_a_victim_that_ends_while_the_daemon_is_away_is_still_requeued(armada):
    start(armada, cpus=1)
    victim, gate = submit_lingering(armada, "--retries", "1")
    urgent = armada.submit("echo urgent >> steps", *HIGH)
    armada.await_lines("steps", 2)

    armada.crash()
    gate.open()
    armada.await_lines("steps", 3)
    armada.start(cpus=1)

    assert armada.await_lines("steps", 5) == ["started", "told", "gone", "urgent", "started"]
    assert [armada.job(job_id)["attempts"] for job_id in (victim, urgent)] == [2, 1]


def test_a_job_that_names_no_class_shows_the_configured_default(armada):
    start(armada, cpus=1)

    described = armada("describe", "job", armada.submit("true"), "-o", "json").stdout

    assert json.loads(described)["spec"]["podSpec"]["priorityClassName"] == "low"


def test_a_gangs_members_may_name_the_default_class_or_leave_it_out(armada):
    start(armada, cpus=2)

    def members(name):
        pods = pod(container("true")), pod(container("true"), priorityClassName=name)
        return [{**member, "annotations": gang("g", 2)} for member in pods]

    refused = armada("submit", "-", stdin=job_file(members("high")), code=2)

    assert re.search(r"jobs\[1\].podSpec.priorityClassName.*'high'.*'low'", refused.stderr)
    assert armada.jobs() == []
    armada("wait", *armada.submit_jobs(members("low")))
