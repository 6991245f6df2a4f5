"""One control plane over two real clusters and a plain machine, with real pods."""

import re

import pytest

from fleet import SMALL, pod_job
from harness import gang, outcome, until
from marks import PLAIN, Marks

EAST, WEST = "east-1", "west-1"
EXECUTOR_OF = {EAST: "east", WEST: "west", PLAIN: "plain"}
PLACES = list(EXECUTOR_OF)
PREEMPTIBLE = {"priorityClassName": "armada-preemptible"}


@pytest.fixture
def plane(fleet, cluster, full_cluster):
    made = fleet.control_plane(scheduling={"priorityClasses": {"urgent": {"priority": 2000}}})
    executors = [
        fleet.join_cluster(cluster, wait=False),
        fleet.join_cluster(full_cluster, wait=False),
        fleet.join_machine(wait=False),
    ]
    for executor in executors:
        executor.await_joined()
    return made


@pytest.fixture
def marks(plane):
    return Marks(plane)


def test_every_way_to_end_is_told_alike_everywhere(plane, marks):
    # The shell holds the output of the pipe, so it is the container's first process that is killed.
    hog = "held=$(yes | head -c 500000000)"
    deadline = {"activeDeadlineSeconds": 4}
    cases = {
        "success": ({"then": "echo hello"}, ("SUCCEEDED", "Exited")),
        "code": ({"then": "exit 42"}, ("FAILED", "Exited")),
        "memory": ({"then": hog}, ("FAILED", "OutOfMemory")),
        "deadline": (
            {"then": marks.gate("never"), "spec": deadline},
            ("FAILED", "DeadlineExceeded"),
        ),
    }
    keys = [(where, case) for case in cases for where in PLACES]
    jobs = [marks.job(where, f"{where}-{case}", **cases[case][0]) for where, case in keys]
    ids = dict(zip(keys, plane.submit_jobs(jobs), strict=True))

    for (where, case), job_id in ids.items():
        ended = plane.ended(job_id)
        assert outcome(ended)[:2] == cases[case][1], (where, ended)
        assert ended["executor"] == EXECUTOR_OF[where]
    for where in PLACES:
        assert plane.job(ids[where, "code"])["exitCode"] == 42
        assert plane.logs(ids[where, "success"]) == "hello\n"
    assert set(marks.counts().values()) == {1}


def test_pods_that_name_no_place_fill_both_clusters(plane, cluster):
    cpus = int(cluster.get("nodes", EAST)["status"]["allocatable"]["cpu"])
    over_half = pod_job("exec sleep 600", resources={**SMALL, "cpu": f"{cpus * 500 + 100}m"})
    *two, third = plane.submit_jobs([over_half] * 3)
    plane.await_state("RUNNING", *two)

    assert {plane.job(job_id)["executor"] for job_id in two} == {"east", "west"}
    # The machine has room, but only for processes.
    assert plane("run", "--", "echo", "process").stdout == "process\n"
    assert plane.states(third) == ["QUEUED"]


def test_a_bad_image_says_why_the_job_waits(plane):
    [job_id] = plane.submit_jobs([pod_job(node=EAST, main={"image": "localhost/absent:1"})])
    watch = plane.spawn("watch", "default", "default")

    reason = "ErrImagePull|ImagePullBackOff"
    until(lambda: re.search(reason, plane("describe", "job", job_id).stdout), "describe says why")
    until(lambda: re.search(reason, watch.so_far().stderr), "watch says why")
    assert plane.states(job_id) == ["PENDING"]
    assert "localhost/absent:1" in plane.job(job_id)["podWaiting"]

    malformed = plane.run_job(pod_job(node=WEST, main={"image": "Not/A:Name!"}))
    assert outcome(malformed)[:2] == ("FAILED", "FailedToStart")
    assert "InvalidImageName" in malformed["reason"]


def test_logs_are_followed_live_and_outlast_the_pod(plane, marks, cluster, full_cluster):
    script = f"echo first; {marks.gate('go')}; echo second"
    ids = plane.submit_jobs([marks.job(where, where, script) for where in PLACES])
    followers = [plane.spawn("logs", "-f", job_id) for job_id in ids]
    for follower in followers:
        follower.await_output("first\n")
    assert set(plane.states(*ids)) == {"RUNNING"}

    marks.open("go")
    assert [follower.finish().stdout for follower in followers] == ["first\nsecond\n"] * 3
    until(lambda: not cluster.leftovers() and not full_cluster.leftovers(), "the pods are gone")
    assert [plane.logs(job_id) for job_id in ids] == ["first\nsecond\n"] * 3


def until_stopped(marks, where, name, **options):
    """A job that leaves the mark NAME-stopped when it gets TERM."""
    trap = f"trap '{marks.leave(name + '-stopped')}; exit 143' TERM"
    script = f"{trap}; {marks.leave(name + '-ready')}; while :; do sleep 0.2; done"
    spec = {"terminationGracePeriodSeconds": 30, **options.pop("spec", {})}
    return marks.job(where, name, script, spec=spec, **options)


def test_a_cancelled_job_gets_term(plane, marks):
    ids = plane.submit_jobs([until_stopped(marks, where, where) for where in PLACES])
    marks.wait_for(*(f"{where}-ready" for where in PLACES))

    plane("cancel", "job", *ids)

    plane.await_state("CANCELLED", *ids)
    marks.wait_for(*(f"{where}-stopped" for where in PLACES))


def test_an_urgent_job_takes_the_room_of_a_preemptible_one(plane, marks, cluster):
    cpus = cluster.get("nodes", EAST)["status"]["allocatable"]["cpu"]
    whole = {EAST: {**SMALL, "cpu": cpus}, PLAIN: {**SMALL, "cpu": "2"}}
    victims = plane.submit_jobs(
        [until_stopped(marks, to, to, resources=whole[to], spec=PREEMPTIBLE) for to in whole]
    )
    marks.wait_for(*(f"{where}-ready" for where in whole))

    # Each succeeds only if its victim had stopped before it started.
    urgent = [
        marks.job(
            where,
            f"{where}-urgent",
            f"grep -q {where}-stopped {marks.folder}/marks",
            resources=whole[where],
            spec={"priorityClassName": "urgent"},
        )
        for where in whole
    ]
    for victim, winner in zip(victims, plane.submit_jobs(urgent), strict=True):
        assert outcome(plane.ended(winner)) == ("SUCCEEDED", "Exited", 0)
        ended = plane.ended(victim)
        assert (ended["state"], ended["preemptedBy"]) == ("PREEMPTED", winner)


def test_a_gang_starts_whole_or_not_at_all(plane, marks, full_cluster):
    def member(rank):
        # Each ends only once it has seen all three start.
        meet = f"until [ $(grep -c member {marks.folder}/marks) = 3 ]; do sleep 0.2; done"
        script = f"{meet}; echo $ARMADA_GANG_CARDINALITY"
        third = {**SMALL, "cpu": f"{cpus * 250}m"}
        return marks.job(WEST, f"member-{rank}", script, third, annotations=gang("trio", 3))

    cpus = int(full_cluster.get("nodes", WEST)["status"]["allocatable"]["cpu"])
    half = {**SMALL, "cpu": f"{cpus * 500}m"}
    plane.submit_jobs([marks.job(WEST, "blocker", marks.gate("room"), half)])
    marks.wait_for("blocker")
    members = plane.submit_jobs([member(rank) for rank in range(3)])

    # Two would fit. A later job that has run shows that the scheduler has passed them over.
    assert plane.run_job(marks.job(PLAIN, "later"))["state"] == "SUCCEEDED"
    assert plane.states(*members) == ["QUEUED"] * 3

    marks.open("room")
    plane("wait", *members)
    assert [plane.logs(job_id) for job_id in members] == ["3\n"] * 3


def test_a_service_leads_to_the_job_and_goes_with_it(plane, full_cluster):
    serve = "mkdir /www && echo served > /www/index.html && exec httpd -f -p 8080 -h /www"
    ports = {"ports": [{"containerPort": 8080, "protocol": "TCP"}]}
    services = [{"type": "NodePort", "ports": [8080]}]
    [job_id] = plane.submit_jobs([pod_job(serve, WEST, main=ports, services=services)])

    def endpoint():
        return full_cluster.endpoint(f"armada_job_id%3D{job_id}")

    url = f"http://{until(endpoint, 'the service has an endpoint')}/"
    plane.reach_pods(full_cluster)
    until(lambda: plane.execute("curl", "-s", url, code=None).stdout == "served\n", "it answers")

    plane("cancel", "job", job_id)
    until(lambda: not full_cluster.leftovers(), "the pod and its service are gone")


def test_cordons_hold_back_one_executor_or_node(plane, marks):
    plane("cordon", "executor", "east", "an upgrade")
    plane("cordon", "node", WEST)
    held = plane.submit_jobs([marks.job(where, where) for where in (EAST, WEST)])

    assert plane.run_job(marks.job(PLAIN, PLAIN))["executor"] == "plain"
    assert plane.states(*held) == ["QUEUED"] * 2
    assert "an upgrade" in plane("describe", "job", held[0]).stdout

    plane("uncordon", "executor", "east")
    assert plane.ended(held[0])["state"] == "SUCCEEDED"
    assert plane.states(held[1]) == ["QUEUED"]
    plane("uncordon", "node", WEST)
    assert plane.ended(held[1])["state"] == "SUCCEEDED"


@pytest.mark.parametrize(("verb", "state"), [("cancel", "CANCELLED"), ("preempt", "PREEMPTED")])
def test_jobs_are_stopped_by_executor_and_by_node(plane, marks, verb, state):
    jobs = [until_stopped(marks, where, where, spec=PREEMPTIBLE) for where in PLACES]
    ids = plane.submit_jobs(jobs)
    marks.wait_for(*(f"{where}-ready" for where in PLACES))
    plane.await_state("RUNNING", *ids)

    targets = ["executor", "east"], ["node", WEST, "-e", "west"], ["executor", "plain"]
    for count, target in enumerate(targets, 1):
        plane(verb, *target, "-a")
        plane.ended(ids[count - 1])
        assert plane.states(*ids) == [state] * count + ["RUNNING"] * (3 - count)
    marks.wait_for(*(f"{where}-stopped" for where in PLACES))
