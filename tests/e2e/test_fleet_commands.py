"""A fleet as its users and operators see it. The executors are scripted; the rest is real."""

import getpass
import json
import re
import socket
import threading

import pytest

from api_client import Client, run_states
from harness import FOREVER, container, describe, job, job_file, outcome, pod, until
from scripted_executor import (
    CHECKOUTS,
    CONTAINERS,
    GIB,
    KUBERNETES,
    KUBERNETES_LACKS,
    OTHER_USERS,
    ScriptedExecutor,
    node,
)
from terminal import Terminal

CONTROL_PLANE = "node: {enabled: false}\n"
PULL = "ImagePullBackOff: there is no image absent:1"


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture
def join(armada):
    """Adds an executor. The daemon runs no jobs itself, unless it was configured before."""
    executors = []

    def add(name, *nodes, **options):
        if not armada.home.exists():
            armada.configure(CONTROL_PLANE)
        armada("daemon", "start")
        executors.append(ScriptedExecutor(armada, name, list(nodes) or None, **options))
        return executors[-1]

    yield add
    for executor in executors:
        executor.disconnect()


def kube(name, **fields):
    return node(name, **{"lacks": KUBERNETES_LACKS, **fields})


def listed(armada, noun, *arguments):
    items = json.loads(armada("get", noun, "-o", "json", *arguments).stdout)
    return {item["name"]: item for item in items}


def names(armada, noun, *arguments):
    return armada("get", noun, "-o", "name", *arguments).stdout.split()


def table(armada, *arguments):
    return [re.split(r" {2,}", line) for line in armada("get", *arguments).stdout.splitlines()]


def await_state(armada, noun, name, state):
    until(lambda: listed(armada, noun)[name]["state"] == state, f"{name} is {state}")
    return listed(armada, noun)[name]


def on(name):
    return "--node-selector", f"kubernetes.io/hostname={name}"


def succeed(run):
    run.exit(0)


def start(run):
    run.start()


# Listings


def test_a_daemon_that_stands_alone_lists_itself(armada):
    armada.start()
    armada.await_state("RUNNING", armada.submit(FOREVER))

    [local] = listed(armada, "executors").values()
    assert [local[key] for key in ("name", "kind", "state", "runningJobs")] == [
        *("local", "local", "connected", 1)
    ]
    [own] = listed(armada, "nodes").values()
    assert (own["name"], own["state"]) == (socket.gethostname(), "ready")
    assert own["resources"]["cpu"] == {"capacity": 2, "allocated": 1, "foreign": 0}
    assert "kubernetes" not in own["abilities"]
    assert "NODE" not in armada("get", "jobs").stdout
    assert "Executors" not in armada("daemon", "status").stdout
    assert "executors" not in armada("doctor", code=None).stdout


def test_executors_and_nodes_are_listed_with_their_load(armada, join):
    taint = "gpu", "yes", "NoSchedule"
    join(
        "east",
        kube("east-2", pool="gpu", labels={"zone": "b"}, taints=[taint]),
        kube("east-1", labels={"zone": "a"}, foreign_cpus=1.5),
        script=start,
    )
    join("desk", node("desk", cpus=2))
    job_id = armada.submit("true", "--image", "busybox", "--memory", "1Gi", *on("east-1"))
    armada.await_state("RUNNING", job_id)

    assert table(armada, "executors") == [
        ["NAME", "STATE", "KIND", "POOLS", "NODES", "RUNS", "CPU", "MEMORY", "VERSION"],
        ["desk", "connected", "machine", "default", "1/1", "0", "0/2", "0/8Gi", "1.2.3"],
        [
            *[
                "east",
                "connected",
                "kubernetes",
                "default,gpu",
                "2/2",
                "1",
                "1+1.5/8",
                "1Gi/16Gi",
                "1.2.3",
            ]
        ],
    ]
    assert table(armada, "nodes", "-e", "east") == [
        ["NAME", "EXECUTOR", "POOL", "STATE", "RUNS", "CPU", "MEMORY", "NOTE"],
        ["east-1", "east", "default", "ready", "1", "1+1.5/4", "1Gi/8Gi", "-"],
        ["east-2", "east", "gpu", "ready", "0", "0/4", "0/8Gi", "tainted gpu=yes:NoSchedule"],
    ]
    assert "zone=b" in armada("get", "node", "east-2", "-o", "wide").stdout

    nodes = listed(armada, "nodes")
    assert nodes["east-1"]["resources"] == {
        "cpu": {"capacity": 4, "allocated": 1, "foreign": 1.5},
        "memory": {"capacity": 8 * GIB, "allocated": GIB, "foreign": 0},
    }
    assert nodes["east-1"]["labels"]["zone"] == "a"
    assert nodes["east-1"]["abilities"] == ["containers", "kubernetes", "checkouts", "other-users"]
    assert nodes["east-2"]["taints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]

    for noun, arguments, wanted in [
        ("nodes", ["--pool", "gpu"], ["east-2"]),
        ("nodes", ["-l", "zone"], ["east-1", "east-2"]),
        ("nodes", ["-l", "zone=a,armadaproject.io/pool=default"], ["east-1"]),
        ("nodes", ["--state", "away"], []),
        ("executors", ["--pool", "gpu"], ["east"]),
        ("executors", ["desk"], ["desk"]),
    ]:
        assert names(armada, noun, *arguments) == wanted, arguments
    for arguments, complaint in [
        (["nodes", "-e", "eats"], "did you mean 'east'?"),
        (["nodes", "east-9"], "could not find node 'east-9'"),
        (["nodes", "-l", "=a"], "has no key"),
        (["executors", "--state", "ready"], "use one of: connected, away"),
    ]:
        assert complaint in armada("get", *arguments, code=2).stderr

    assert [armada.job(job_id)[key] for key in ("executor", "node")] == ["east", "east-1"]
    assert [row[-2] for row in table(armada, "jobs")] == ["NODE", "east-1"]
    assert [len(armada.jobs("-e", name)) for name in ("east", "desk")] == [1, 0]
    assert [len(armada.jobs("--node", name)) for name in ("east-1", "east-2")] == [1, 0]
    assert "on east-1 of east" in armada("describe", "job", job_id).stdout


def test_ten_thousand_nodes_are_listed_each_once(armada, join):
    wanted = [f"{cluster}-{index:04}" for cluster in "ab" for index in range(5000)]
    join("a", *map(kube, wanted[:5000]))
    join("b", *map(kube, wanted[5000:]))

    assert names(armada, "nodes") == wanted
    assert [item["nodes"] for item in listed(armada, "executors").values()] == [5000, 5000]


def test_the_names_of_the_fleet_are_completed(armada, join):
    join("east", kube("east-1", pool="gpu", labels={"zone": "a"}))
    join("desk")

    def offered(line):
        answer = armada("__complete", "zsh", "--", f"armadactl {line}").stdout.splitlines()
        return [entry.split("\t")[0] for entry in answer[1:]]

    assert offered("run --pool ") == ["default", "gpu"]
    assert offered("run --node-selector zo") == ["zone=a"]
    assert offered("cordon executor ") == ["desk", "east"]
    assert offered("cancel node -e east ") == ["east-1"]
    assert offered("get nodes --state set") == ["set-aside"]


# Where a job goes, and how it runs there

SECRET = {"volumes": [{"name": "s", "secret": {"secretName": "s"}}]}
MOUNT = {"volumeMounts": [{"name": "s", "mountPath": "/s"}]}
SERVICE = {"services": [{"type": "Headless", "ports": [80]}]}
KEY = {"env": [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]}
NO_IMAGE = pod({"name": "main", "command": ["true"]})


def runs_as(runtime):
    return {"annotations": {"armadactl/runtime": runtime}}


def test_each_job_goes_to_a_node_that_can_run_it_as_it_was_meant(armada, join):
    # The machines are the smaller, and so would be filled first.
    executors = {
        "east": join("east", kube("east-1", cpus=64), script=succeed),
        "bare": join("bare", node("bare", cpus=8, lacks=KUBERNETES | CONTAINERS), script=succeed),
    }
    cases = [
        (NO_IMAGE, "bare", None),
        (job(), "east", "container"),
        (job(**runs_as("process")), "bare", "process"),
        (job(**runs_as("kubernetes")), "east", "kubernetes"),
        (job(**SERVICE), "east", "kubernetes"),
        (pod(container("true", **MOUNT), **SECRET), "east", "kubernetes"),
        (pod(container("true", **KEY)), "east", "kubernetes"),
    ]
    ids = armada.submit_jobs([spec for spec, _, _ in cases])
    armada("wait", *ids)
    for job_id, (spec, name, runtime) in zip(ids, cases, strict=True):
        assert armada.job(job_id)["executor"] == name, spec
        assert executors[name].run_of(job_id).runtime == runtime, spec

    again = armada("rerun", ids[1], "-o", "id").stdout.strip()
    assert armada.ended(again)["executor"] == "east"
    kept = armada("submit", "--image", "busybox", "--keep", "out", "--", "true", code=2)
    assert "no node can send outputs back" in kept.stderr


def test_a_command_gets_a_pod_that_owes_nothing_to_this_machine(armada, join):
    east = join("east", kube("east-1"), kube("east-2", pool="gpu"), script=succeed)

    options = "--image", "busybox", "--pool", "gpu", "--namespace", "team"
    ran = armada("run", *options, "--", "true", env={"MY_SECRET": "hunter2"})
    assert ran.stderr == ""
    [run] = east.runs
    assert (run.node, run.spec.namespace) == ("east-2", "team")
    assert run.spec.pod_spec.containers[0].resources.requests["cpu"].string == "1"
    stored = b"".join(path.read_bytes() for path in armada.home.glob("*.db*"))
    assert b"hunter2" not in stored

    for options, complaint in [
        ([], "no node can run host processes; give the job an image"),
        (["--image", "busybox", "--pool", "none"], "no node matches"),
        (["--node-selector", "zone"], "'zone' is not of the form KEY=VALUE"),
        (["--node-selector", "a=1,a=2"], "can be both '1' and '2'"),
        (["--namespace", "My_Team"], "is not a namespace"),
    ]:
        assert complaint in armada("run", *options, "--", "true", code=2).stderr


def test_what_only_kubernetes_gives_is_refused_where_there_is_none(armada, join):
    def refusal(spec):
        return armada("submit", "-", stdin=job_file([spec]), code=2).stderr

    assert "no Kubernetes cluster has joined" in refusal(job(**runs_as("kubernetes")))
    armada.stop()
    armada.configure(CONTROL_PLANE)
    early = armada("submit", "-", "-o", "id", stdin=job_file([job(**SERVICE)]))
    assert "jobs wait until an executor joins" in early.stderr

    join("desk", script=succeed)
    assert "only Kubernetes can give the job its services" in refusal(job(**SERVICE))
    assert "the volume 's' needs Kubernetes" in refusal(pod(container("true", **MOUNT), **SECRET))
    assert "has no image" in refusal(pod(container("true"), {"name": "b", "command": ["true"]}))
    probed = pod(container("true", readinessProbe={"exec": {"command": ["true"]}}))
    noted = armada("submit", "-", "--wait", stdin=job_file([probed]))
    assert "not honoured on a plain machine: probes" in noted.stderr

    join("east", kube("east-1"), script=succeed)
    assert armada.ended(early.stdout.strip())["executor"] == "east"


def test_a_control_plane_that_runs_jobs_keeps_those_that_name_its_folders(armada, join):
    armada.configure("node: {cpus: 64}\ncontainer: {engine: none}")
    armada("daemon", "start", "--grpc-listen", "127.0.0.1:0", "--allow-anonymous")
    desk = join("desk", node("desk", lacks=KUBERNETES | CONTAINERS), script=succeed)

    here = armada.run_job(pod(container("touch mark", workingDir=str(armada.work))))
    assert (here["executor"], (armada.work / "mark").exists()) == ("local", True)
    anywhere = armada("submit", "-", "--wait", stdin=job_file([job()]))
    assert "the image busybox is not used" in anywhere.stderr
    assert "on another machine a job starts in an empty folder" in anywhere.stderr
    assert armada("run", *on("desk"), "--", "true").stderr == ""
    assert desk.runs[-1].runtime is None

    # From now on an image is meant.
    east = join("east", kube("east-1", cpus=128), script=succeed)
    assert east.run_of(armada.run_job(job())["id"]).runtime == "container"


def test_a_user_of_the_network_needs_a_node_that_consents_and_no_account_here(armada, join):
    armada.configure(CONTROL_PLANE)
    armada("daemon", "start", "--grpc-listen", "127.0.0.1:0", "--allow-anonymous")
    remote = "--armadaUrl", armada.status()["grpcAddress"].replace("127.0.0.1", "localhost")
    join("private", node("private", cpus=1, lacks=KUBERNETES | OTHER_USERS), script=succeed)
    refused = armada(*remote, "run", "--", "true", code=2)
    assert "no node can run the jobs of users on the network" in refused.stderr

    join("shared", node("shared", lacks=KUBERNETES | CHECKOUTS), script=succeed)
    armada(*remote, "run", "--", "true")
    [first] = armada.jobs()
    again = armada("rerun", first["id"], "-o", "id").stdout.strip()
    assert first["executor"] == armada.ended(again)["executor"] == "shared"


# What becomes of a run


def test_everything_that_waits_for_a_pending_pod_says_why(armada, join):
    east = join("east", kube("east-1"), script=lambda run: run.pend(PULL))
    terminal = Terminal(armada)
    terminal.start("armadactl run --image absent:1 -- true")
    terminal.await_screen(f"pending on east-1: {PULL}")
    [first] = armada.jobs("--state", "pending")
    assert first["podWaiting"] == PULL
    assert re.search(f"Waiting: +{PULL}", armada("describe", "job", first["id"]).stdout)
    with Client.local(armada) as api:
        assert run_states(api, first["id"]) == ["RUN_STATE_PENDING"]

    line = f"Job {first['id']} is pending on east-1"
    waits = [
        armada.spawn("watch", "default", "default", "--exit-if-inactive"),
        armada.spawn("wait", first["id"]),
        armada.spawn("wait", "--job-set", "default"),
    ]
    own = armada.spawn("submit", "--wait", "--job-set", "s", "--image", "absent:1", "--", "true")
    for command in waits:
        command.await_output(f"{line}: {PULL}")
    own.await_output(f"is pending on east-1: {PULL}")
    assert first["id"] not in own.so_far().stderr
    late = armada("wait", first["id"], "--timeout", "1ms", code=124)
    assert f"pending: {PULL} (on east-1)" in late.stdout

    run, other = east.runs
    run.pend("", ingress=[{"port": 80, "address": "web.example.com"}]).start()
    armada.await_state("RUNNING", first["id"])
    assert "port 80 at web.example.com" in armada("describe", "job", first["id"]).stdout
    assert describe(armada, first["id"])["waitingReason"] is None
    run.exit(0)
    other.exit(0)
    terminal.await_screen("exit=0")
    for command in [*waits, own]:
        result = command.finish()
        assert (result.stdout.count(PULL), result.stderr.count(PULL)) == (0, 1)


def test_a_lease_that_is_given_back_is_placed_again_and_costs_no_retry(armada, join):
    def give_back(run):
        run.end("RETURNED", attempted=True, message="its volume would not mount")

    def only_the_first(run):
        (give_back if run.assignment.attempt == 1 else succeed)(run)

    join("east", kube("east-1"), kube("east-2"), script=only_the_first)
    ran = armada("run", "--image", "busybox", "--", "true")
    assert "attempt 1 was given back: its volume would not mount; the job is queued" in ran.stderr
    [done] = armada.jobs()
    runs = describe(armada, done["id"])["runs"]
    assert [run["cause"] for run in runs] == ["Returned", "Exited"]
    assert {run["node"] for run in runs} == {"east-1", "east-2"}
    watched = armada("watch", "default", "default", "--exit-if-inactive")
    assert f"Job {done['id']} was given back: its volume would not mount" in watched.stderr
    with Client.local(armada) as api:
        assert run_states(api, done["id"]) == ["RUNS_STATE_LEASE_RETURNED", "RUN_STATE_SUCCEEDED"]

    join("west", kube("west-1", pool="west"), script=give_back)
    failed = armada("run", "--image", "busybox", "--pool", "west", "--", "true", code=1)
    assert "could not start on west-1 of west: its volume would not mount" in failed.stderr


def test_an_eviction_is_told_as_one(armada, join):
    join("east", kube("east-1"), script=lambda run: run.start().end("EVICTED", message="low disk"))

    ran = armada("run", "--image", "busybox", "--retries", 1, "--", "true", code=1)
    assert "attempt 1 was evicted: low disk" in ran.stderr
    assert "failed, as it was evicted from east-1 of east: low disk" in ran.stderr
    assert outcome(armada.jobs()[0]) == ("FAILED", "Evicted", None)


def test_an_executor_that_is_away_shows_everywhere_and_keeps_its_jobs(armada, join):
    desk = join("desk", script=start)
    join("other")
    job_id = armada.submit("true", *on("desk"))
    armada.await_state("RUNNING", job_id)
    desk.disconnect()

    away = await_state(armada, "executors", "desk", "away")
    assert (away["runningJobs"], away["readyNodes"]) == (1, 0)
    assert away["lastHeard"] < away["leaseEnds"]
    assert "lease ends in 1h0" in armada("get", "nodes", "--state", "away").stdout
    assert "executor desk is away" in describe(armada, job_id)["waitingReason"]
    assert "1 of 2 executors away" in armada("top").stdout
    status = armada("daemon", "status").stdout
    assert "1 of 2 connected; this machine runs no jobs" in status
    assert "Supervisor" not in status
    findings = json.loads(armada("doctor", "-o", "json").stdout)
    away, version = (item for item in findings if item["check"] == "executors")
    assert (away["status"], away["message"].split()[-1]) == ("warning", "desk")
    assert (version["status"], version["message"].endswith(": desk, other")) == ("note", True)
    assert not {"containers", "memory-limits"} & {item["check"] for item in findings}

    refused = armada("daemon", "stop", code=1).stderr
    assert "1 on executors, which stop their jobs once the daemon has been away for 1h" in refused
    armada("daemon", "restart")
    assert listed(armada, "executors")["desk"]["kind"] == "machine"
    desk.run_of(job_id).exit(0)
    desk.connect()
    assert outcome(armada.ended(job_id)) == ("SUCCEEDED", "Exited", 0)


def test_past_the_lease_a_job_is_lost_unless_it_may_be_retried(armada, join):
    armada.configure(CONTROL_PLANE + "cluster: {lease: 3s}")
    desk = join("desk", script=start)
    plain = armada.submit("true")
    retried = armada.spawn("run", "--retries", 1, "--", "true")
    until(lambda: len(armada.jobs("--state", "running")) == 2, "both jobs run")
    desk.disconnect()

    lost = armada.ended(plain)
    assert (lost["cause"], lost["leaseExpired"]) == ("Lost", True)
    retried.await_output("attempt 1 was lost: executor desk was silent for longer than its lease")
    assert listed(armada, "executors")["desk"]["state"] == "expired"
    assert listed(armada, "nodes")["desk"]["state"] == "expired"
    join("other", script=succeed)
    retried.finish()


def test_a_stop_that_cancels_does_not_wait_for_an_executor_that_is_away(armada, join):
    near, far = join("near", script=start), join("far", script=start)
    ids = [armada.submit("true", *on(name)) for name in ("near", "far")]
    armada.await_state("RUNNING", *ids)
    far.disconnect()
    await_state(armada, "executors", "far", "away")

    armada("daemon", "stop", "--cancel-jobs")
    assert near.run_of(ids[0]).told_to_stop
    assert armada.states(*ids) == ["CANCELLED", "RUNNING"]
    far.connect()
    armada.await_state("CANCELLED", *ids)


def test_a_node_on_which_all_fails_is_set_aside_until_it_is_uncordoned(armada, join):
    armada.configure(CONTROL_PLANE + "scheduling: {setAside: {failures: 2}}")
    mended = threading.Event()

    def fail_on_bad(run):
        run.exit(1 if run.node == "bad" and not mended.is_set() else 0)

    join("rack", node("bad"), node("good"), script=fail_on_bad)
    for name in ("bad", "good", "good", "good", "bad"):
        armada.ended(armada.submit("true", *on(name)))

    bad = listed(armada, "nodes")["bad"]
    assert (bad["state"], bad["setAsideUntil"] is None) == ("set-aside", False)
    assert re.search(r"2 failures in a row; back in \d+m", armada("get", "nodes").stdout)
    waiting = armada.submit("true", *on("bad"))
    assert "set aside" in describe(armada, waiting)["waitingReason"]
    mended.set()
    armada("uncordon", "node", "bad")
    assert armada.ended(waiting)["state"] == "SUCCEEDED"


# Steering


def test_a_cordon_holds_one_executor_or_one_node_and_says_why(armada, join):
    join("east", kube("worker"), kube("drained", cordoned=True, cordonReason="not ready"))
    join("west", kube("worker"), script=succeed)

    assert "choose one with --executor" in armada("cordon", "node", "worker", code=2).stderr
    armada("cordon", "node", "worker", "-e", "east", "--reason", "bad fan")
    assert armada("cordon", "executor", "west", "upgrade").stderr == ""
    early = armada("cordon", "executor", "north", "not yet")
    assert "no executor 'north' has joined" in early.stderr
    assert [row[-1] for row in table(armada, "nodes")[1:]] == [
        "cordoned by its executor: not ready",
        *(f"cordoned by {getpass.getuser()}: {why}" for why in ("bad fan", "upgrade")),
    ]
    executors = listed(armada, "executors")
    assert (executors["north"]["state"], executors["west"]["cordonReason"]) == ("absent", "upgrade")
    job_id = armada.submit("true", "--image", "busybox")
    assert "bad fan" in describe(armada, job_id)["waitingReason"]
    assert "use kubectl there" in armada("uncordon", "node", "drained", code=1).stderr

    armada("uncordon", "executor", "west")
    assert armada.ended(job_id)["executor"] == "west"
    armada("uncordon", "node", "worker", "-e", "east")
    assert names(armada, "nodes", "--state", "cordoned") == ["drained"]


@pytest.mark.parametrize(("verb", "state"), [("cancel", "CANCELLED"), ("preempt", "PREEMPTED")])
def test_jobs_are_stopped_by_node_and_by_executor(armada, join, verb, state):
    join("east", node("a"), node("b"), script=lambda run: run.pend(PULL))
    join("west", node("c"), script=start)
    preemptible = "--priority-class", "armada-preemptible"
    ids = [armada.submit("true", *preemptible, *on(name)) for name in "abc"]
    until(lambda: armada.states(*ids) == ["PENDING", "PENDING", "RUNNING"], "all are placed")

    armada(verb, "node", "a", "-e", "east", "-a")
    armada.ended(ids[0])
    assert armada.states(*ids) == [state, "PENDING", "RUNNING"]
    armada(verb, "executor", "east", "-a")
    armada.ended(ids[1])
    assert armada.states(*ids) == [state, state, "RUNNING"]


def test_an_executor_is_deleted_whole_and_never_from_under_its_jobs(armada, join):
    busy, idle = join("busy", script=start), join("idle")
    job_id = armada.submit("true", *on("busy"))
    armada.await_state("RUNNING", job_id)

    assert "is connected and has 1 run" in armada("delete", "executor", "busy", code=1).stderr
    armada("delete", "executor", "idle")
    until(idle.session_over.is_set, "its session has ended")
    assert names(armada, "executors") == names(armada, "nodes") == ["busy"]

    busy.disconnect()
    await_state(armada, "executors", "busy", "away")
    armada("delete", "executor", "busy")
    assert "its executor was deleted" in armada.ended(job_id)["reason"]
    assert "cluster join-command" in armada("get", "executors").stderr
    assert "none has joined" in armada("doctor", "--strict", code=1).stdout

    busy.connect()
    until(lambda: busy.run_of(job_id).told_to_stop, "the run that was lost is stopped")
    assert names(armada, "nodes", "--state", "ready") == ["busy"]


def test_a_node_that_is_gone_is_listed_for_as_long_as_it_has_runs(armada, join):
    east = join("east", node("a"), script=start)
    job_id = armada.submit("true")
    armada.await_state("RUNNING", job_id)

    east.declare([])
    assert await_state(armada, "nodes", "a", "removed")["runningJobs"] == 1
    armada("cancel", "node", "a", "-e", "east", "-a")
    armada.ended(job_id)
    assert names(armada, "nodes", "-e", "east") == []
    assert listed(armada, "executors")["east"]["nodes"] == 0
