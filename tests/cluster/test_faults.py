"""No outage loses a job, runs one twice or leaves a pod behind.

The proof of how often a job ran is the mark that it leaves itself. The cluster's fixture looks for
pods at the end.
"""

import re

import pytest

from fleet import SMALL, pod_job
from harness import outcome, until
from marks import PLAIN, Marks
from testbed import MANIFESTS

EAST = "east-1"
PLACES = EAST, PLAIN
BURST = 4


class Scene:
    """A cluster and a plain machine, each with a job in every stage."""

    def __init__(self, fleet, cluster, **terms):
        self.cluster = cluster
        self.plane = fleet.control_plane(**({"cluster": terms} if terms else {}))
        self.executors = [
            fleet.join_cluster(cluster),
            fleet.join_machine(),
        ]
        self.marks = marks = Marks(self.plane)
        self.ids = {}  # By mark.

        cpus = int(cluster.get("nodes", EAST)["status"]["allocatable"]["cpu"])
        self._over_half = {EAST: f"{cpus * 500 + 100}m", PLAIN: "1100m"}
        self.submit("ended")
        self.submit("running", f"echo before; {marks.gate('after')}; echo after")
        self.submit("doomed", marks.gate("never"))
        self.submit("ending", f"{marks.gate('during')}; echo last words; exit 7", large=True)
        self.submit("starting", init=f"{marks.leave('WHERE-init')}; {marks.gate('during')}")
        self.plane.await_state("SUCCEEDED", *self.of("ended"))
        self.plane.await_state("RUNNING", *self.of("running", "doomed", "ending"))
        self.await_marks("running", "doomed", "ending", "init")
        self.submit("queued", large=True)
        assert self.plane.states(*self.of("queued")) == ["QUEUED"] * 2

    def submit(self, stage, then="true", large=False, init=None, **fields):
        def job(where):
            resources = {**SMALL, "cpu": self._over_half[where]} if large else SMALL
            first = init and init.replace("WHERE", where)
            script = then.replace("WHERE", where)
            return self.marks.job(where, f"{where}-{stage}", script, resources, first, **fields)

        ids = self.plane.submit_jobs([job(where) for where in PLACES])
        self.ids |= {f"{where}-{stage}": job_id for where, job_id in zip(PLACES, ids, strict=True)}

    def burst(self):
        """The fault that follows catches these anywhere between their lease and their end."""
        for number in range(BURST):
            self.submit(f"burst{number}")

    def of(self, *stages):
        return [self.ids[f"{where}-{stage}"] for stage in stages for where in PLACES]

    def await_marks(self, *stages):
        self.marks.wait_for(*(f"{where}-{stage}" for stage in stages for where in PLACES))

    def let_jobs_move_on(self):
        """In the outage, one job ends and another starts."""
        self.marks.open("during")
        self.await_marks("starting")

    def await_ended_pod(self):
        job_id = self.ids[f"{EAST}-ending"]
        until(lambda: self.cluster.pod_of(job_id)["status"]["phase"] == "Failed", "the pod ends")

    def cancel_doomed(self):
        self.plane("cancel", "job", *self.of("doomed"))

    def check_that_nothing_was_disturbed(self):
        self.plane("wait", *self.of("queued"))
        assert self.plane.states(*self.of("running")) == ["RUNNING"] * 2
        self.marks.open("after")
        self.plane("wait", "--job-set", "default", code=1)

        want = {"ending": ("FAILED", 7), "doomed": ("CANCELLED",)}
        jobs = {item["id"]: item for item in self.plane.jobs()}
        for mark, job_id in self.ids.items():
            expected = want.get(mark.rpartition("-")[2], ("SUCCEEDED", 0))
            found = jobs[job_id]["state"], jobs[job_id]["exitCode"]
            assert found[: len(expected)] == expected, (mark, jobs[job_id])
        assert self.marks.counts() == dict.fromkeys([*self.ids, f"{EAST}-init", f"{PLAIN}-init"], 1)
        assert [self.plane.logs(job_id) for job_id in self.of("running")] == ["before\nafter\n"] * 2
        assert [self.plane.logs(job_id) for job_id in self.of("ending")] == ["last words\n"] * 2
        # Before the harness cancels what is left, which could hide a pod that was forgotten.
        until(lambda: not self.cluster.leftovers(), "no pod is left")


@pytest.fixture
def scene(fleet, cluster):
    return Scene(fleet, cluster)


def test_the_executors_are_killed(scene):
    scene.burst()
    for executor in scene.executors:
        executor.crash()

    scene.let_jobs_move_on()
    scene.await_ended_pod()
    scene.cancel_doomed()
    scene.submit("late")

    for executor in scene.executors:
        executor.start()
    scene.check_that_nothing_was_disturbed()


def test_the_control_plane_is_killed(scene):
    scene.burst()
    scene.cancel_doomed()
    scene.plane.crash()

    scene.let_jobs_move_on()
    scene.await_ended_pod()

    assert not scene.plane.daemon_runs()
    scene.plane("daemon", "start")
    scene.check_that_nothing_was_disturbed()


def test_the_api_server_restarts(scene, cluster):
    scene.burst()
    cluster.stop_api()

    scene.marks.open("during")
    scene.cancel_doomed()
    scene.submit("late")
    # The machine is none the worse meanwhile.
    scene.plane("wait", scene.ids[f"{PLAIN}-late"], scene.ids[f"{PLAIN}-queued"])
    until(lambda: "6443" in scene.executors[0].log(), "the executor misses the API server")

    cluster.start_api()
    scene.check_that_nothing_was_disturbed()


def await_executors(scene, state):
    def settled():
        return [item["state"] for item in scene.plane.executors()] == [state] * 2

    until(settled, f"the executors are {state}")


def test_the_link_is_cut_for_less_than_the_lease(fleet, cluster):
    scene = Scene(fleet, cluster, silence="3s")
    scene.burst()
    for executor in scene.executors:
        executor.cut()

    # These orders are sent into the void.
    scene.submit("late")
    scene.cancel_doomed()
    scene.let_jobs_move_on()
    scene.await_ended_pod()
    await_executors(scene, "away")
    assert scene.plane.states(*scene.of("running", "ending")) == ["RUNNING"] * 4

    for executor in scene.executors:
        executor.restore()
    scene.check_that_nothing_was_disturbed()


def test_the_link_is_cut_for_longer_than_the_lease(fleet, cluster):
    scene = Scene(fleet, cluster, silence="3s", lease="8s")
    plane, marks = scene.plane, scene.marks
    # Its first run lasts until it is stopped, and its second succeeds.
    stopped = f"{marks.folder}/WHERE-stopped"
    trap = f"trap 'touch {stopped}; exit 143' TERM; {marks.leave('WHERE-trapping')}"
    script = f"[ -e {stopped} ] && exit; {trap}; while :; do sleep 0.2; done"
    scene.submit("retried", script, annotations={"armadactl/retries": "1"})
    scene.await_marks("trapping")
    plane.await_state("RUNNING", *scene.of("retried"))
    scene.burst()
    for executor in scene.executors:
        executor.cut()
    marks.open("during")

    # Each side acts alone.
    for job_id in scene.of("running", "doomed", "ending", "starting"):
        assert outcome(plane.ended(job_id))[:2] == ("FAILED", "Lost")
    until(lambda: len(list(marks.folder.glob("*-stopped"))) == 2, "the executors stop their jobs")

    def no_pod_runs():
        return all(
            pod["status"]["phase"] in ("Succeeded", "Failed") for pod in cluster.list("pods")
        )

    until(no_pod_runs, "no pod runs")
    assert plane.states(*scene.of("queued", "retried")) == ["QUEUED"] * 4

    for executor in scene.executors:
        executor.restore()
    plane("wait", *scene.of("queued", "retried"))
    plane("wait", "--job-set", "default", code=1)
    until(lambda: not cluster.leftovers(), "no pod is left")

    counts = marks.counts()
    assert {mark: count for mark, count in counts.items() if count != 1} == {
        f"{where}-retried": 2 for where in PLACES
    }
    jobs = {item["id"]: item for item in plane.jobs()}
    for mark, job_id in scene.ids.items():
        # A job either ran and is known to have, or is reported lost.
        ran = jobs[job_id]["state"] == "SUCCEEDED" and mark in counts
        assert ran or jobs[job_id]["cause"] == "Lost", (mark, jobs[job_id])


def test_faults_in_turn_while_short_jobs_flow(fleet, cluster):
    """Each fault strikes just as a job has started, with others being made, ended and removed."""
    plane = fleet.control_plane()
    executors = [fleet.join_cluster(cluster), fleet.join_machine()]
    marks = Marks(plane)

    def kill_executors():
        for executor in executors:
            executor.crash()
            executor.start()

    def kill_control_plane():
        plane.crash()
        plane("daemon", "start")

    def kill_all():
        cluster.stop_api()
        kill_executors()
        kill_control_plane()
        cluster.start_api()

    ids = {}  # By mark.
    for turn, fault in enumerate([kill_executors, kill_control_plane] * 3 + [kill_all]):
        wave = {f"{where}-{turn}-{number}": where for number in range(3) for where in PLACES}
        jobs = [marks.job(where, mark, f"echo {mark}") for mark, where in wave.items()]
        ids |= zip(wave, plane.submit_jobs(jobs), strict=True)
        # The machine is by far the quicker, so the two take turns to set the moment.
        marks.wait_for(f"{PLACES[turn // 2 % 2]}-{turn}-0")
        fault()

    plane("wait", *ids.values())
    assert marks.counts() == dict.fromkeys(ids, 1)
    assert {mark: plane.logs(job_id) for mark, job_id in ids.items()} == {
        mark: f"{mark}\n" for mark in ids
    }
    until(lambda: not cluster.leftovers(), "no pod is left")


def test_a_restarted_api_server_does_not_know_its_roles_at_first(fleet, cluster):
    """It answers before it has read them. Here that moment is drawn out, by taking one away."""
    plane = fleet.control_plane()
    fleet.join_cluster(cluster)
    role = "--namespace=team", f"--filename={MANIFESTS / 'job-namespace.yaml'}"

    def refusals():
        line = r'^authorization_attempts_total{result="no-opinion"} (\d+)'
        return sum(map(int, re.findall(line, cluster.call("GET", "/metrics"), re.M)))

    cluster.kubectl("delete", *role)
    try:
        cluster.stop_api()
        cluster.start_api()
        before = refusals()
        [job_id] = plane.submit_jobs([pod_job(namespace="team")])
        until(lambda: refusals() > before, "the pod is refused")
    finally:
        cluster.kubectl("apply", *role)

    ended = plane.ended(job_id)
    assert (ended["state"], ended["attempts"]) == ("SUCCEEDED", 1), ended
