"""Routes to other daemons, and working with the jobs that went there."""

import json
import re

import pytest

from api_client import STARTED, Client, Code, kind, refusal
from harness import FOREVER, container, describe, gang, job, job_file, outcome, pod, until
from repositories import Repository, served
from sites import assert_histories_agree, federate, remote, remotes_of, site

OVERFLOW = {"default": {"to": ["local", "team"], "after": "1h"}}


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture
def team(armada):
    return site(armada, "team", cpus=4)


@pytest.fixture(params=["an armadad", "Armada's API alone"])
def either(request, armada):
    """The remote `team`, to which every job goes."""
    other = site(armada, "team", cpus=4, server={"extensions": request.param == "an armadad"})
    other.has_extensions = request.param == "an armadad"
    federate(armada, {"team": remote(other)}, {"*": "team"})
    return other


def places(armada, *ids):
    found = {item["id"]: item["remote"] for item in armada.jobs()}
    return [found[job_id] for job_id in ids]


def await_accepted(armada, job_id):
    return until(lambda: armada.job(job_id)["remoteId"], "the remote has accepted the job")


# Routes


def test_each_queue_takes_its_route_under_the_remotes_names(armada, team):
    lab = site(armada, "lab")
    remotes = {
        "team": remote(team),
        "lab": remote(lab, defaultQueue="guests", defaultNamespace="g"),
    }
    routes = {
        "home": "local",
        "nightly": {"to": "team", "queue": "analytics", "namespace": "batch"},
        "*": ["lab"],
    }
    federate(armada, remotes, routes)

    ids = [armada.submit_jobs([job()], queue=q)[0] for q in ("home", "nightly", "other")]
    ids += armada.submit_jobs([job(namespace="own")], queue="other")
    armada("wait", *ids)

    assert places(armada, *ids) == [None, "team", "lab", "lab"]
    names = [
        (item["queue"], describe(other, item["id"])["spec"]["namespace"])
        for other in (team, lab)
        for item in other.jobs()
    ]
    assert names == [("analytics", "batch"), ("guests", "g"), ("guests", "own")]
    assert_histories_agree(armada, team=team, lab=lab)
    assert armada("get", "jobs", "--on", "local", "-o", "id").stdout.split() == ids[:1]
    assert re.search(rf"{ids[1]} .* team:\S+", armada("get", "jobs").stdout)
    assert f"team, as job {team.jobs()[0]['id']}" in armada("describe", "job", ids[1]).stdout


def test_on_chooses_for_one_submit(armada, team):
    federate(armada, {"team": remote(team)}, {"away": "team"})
    file = armada.write("jobs.yaml", job_file([job()]))

    ids = [
        armada.submit("true"),
        armada.submit("true", "--on", "team"),
        armada.submit("true", "--queue", "away", "--on", "local"),
        armada("submit", file, "--on", "team", "-o", "id").stdout.strip(),
    ]
    armada("wait", *ids)

    assert places(armada, *ids) == [None, "team", None, "team"]
    refused = armada("submit", "--on", "taem", "--", "true", code=2).stderr
    assert "--on: there is no remote 'taem'; name one of local, team" in refused


def test_a_job_overflows_if_it_cannot_fit_and_else_stays(armada, team):
    federate(armada, {"team": remote(team)}, OVERFLOW, cpus=1)
    running = armada.submit(FOREVER)
    waiting = armada.submit("true")
    large = armada.submit("true", "--cpu", 3)
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    volumes = [{"name": "v", "emptyDir": {}}]
    [refused_here] = armada.submit_jobs([pod(container("true", **mounts), volumes=volumes)])

    armada("wait", large)
    armada.ended(refused_here)

    assert places(armada, running, waiting, large, refused_here) == [None, None, "team", "team"]
    assert "it overflows to remote team in " in describe(armada, waiting)["waitingReason"]


def test_a_job_overflows_once_it_has_waited(armada, team):
    routes = {"default": {"to": ["local", "team"], "after": "300ms"}}
    federate(armada, {"team": remote(team)}, routes, cpus=1)

    first, second = armada.submit_jobs([job(FOREVER), job()])

    item = armada.ended(second)
    assert places(armada, first, second) == [None, "team"]
    assert item["state"] == "SUCCEEDED"


def test_the_first_remote_that_answers_takes_the_job(armada, team):
    lab = site(armada, "lab")
    federate(armada, {"team": remote(team), "lab": remote(lab)}, {"*": ["team", "lab"]})
    first = armada.ended(armada.submit("true"))
    team.stop()
    until(lambda: remotes_of(armada)["team"]["health"] == "unreachable", "team is missed")
    second = armada.ended(armada.submit("true"))
    team.start("--allow-anonymous")
    until(lambda: remotes_of(armada)["team"]["health"] == "healthy", "team is back")
    third = armada.ended(armada.submit("true"))

    assert [item["remote"] for item in (first, second, third)] == ["team", "lab", "team"]


def test_what_cannot_run_remotely_is_kept_or_refused_with_the_reason(armada, team):
    federate(armada, {"team": remote(team, processes=False)}, OVERFLOW | {"away": "team"})
    repository = Repository.create(armada)

    kept = armada("submit", "--wait", "--", "true")
    assert "will not overflow to a remote, because it has no image" in kept.stderr
    assert "largest node has 2" in armada("submit", "--cpu", 3, "--", "true", code=2).stderr
    for flags, reason in [
        ([], "because it has no image; give it an image"),
        (["--image", "busybox", "--git-snapshot"], "it needs a git checkout; if remote team is"),
        (["--image", "busybox", "--keep", "out"], "it keeps outputs"),
    ]:
        assert (
            reason in repository.ctl("submit", "--queue", "away", *flags, "--", "x", code=2).stderr
        )
    assert len(armada.jobs()) == 1
    assert team.jobs() == []


def test_an_armadad_may_be_sent_checkouts_and_keep_outputs(armada, team):
    federate(armada, {"team": remote(team, files=True)}, {"*": "team"})
    repository = Repository.create(armada, script="echo one > a.txt; head -c 3M /dev/urandom > big")
    with served(repository) as server:
        assert armada("run", "--git", server.url, "--", "cat", "a.txt").stdout == "one\n"
    repository("echo two > a.txt")

    flags = "--git-snapshot", "--keep", "out", "--array", "1-2"
    shown = repository.ctl(
        "run", *flags, "--", "sh", "-c", "cat a.txt; mkdir out; cp big out"
    ).stdout
    job_id = armada.jobs()[-1]["id"]
    armada("get", "outputs", job_id, "--to", "back")

    assert shown.count("two") == 2
    assert (armada.work / "back/out/big").read_bytes() == (repository.path / "big").read_bytes()
    assert_histories_agree(armada, team=team)
    team.stop()
    assert "remote team: " in armada("get", "outputs", job_id, code=1).stderr


def test_a_snapshot_for_a_remote_that_takes_none_fails_its_job_alone(armada):
    plain = site(armada, "plain", server={"extensions": False})
    federate(armada, {"plain": remote(plain, files=True)}, {"*": "plain"})

    failed = Repository.create(armada).ctl("run", "--git-snapshot", "--", "true", code=1).stderr

    assert "refused by remote plain: its git snapshot cannot be sent" in failed
    armada("run", "--", "true")


def test_the_submitters_environment_and_folder_stay_here(armada, either):
    script = 'echo "[$SECRET] $GIVEN $ARMADA_JOB_ID $ARMADA_QUEUE $ARMADA_JOB_SET_ID"; pwd'
    flags = "--env", "GIVEN=$(yes)", "--queue", "q", "--job-set", "s"

    shown = armada("run", *flags, "--", "sh", "-c", script, env={"SECRET": "hunter2"}).stdout

    [item] = armada.jobs()
    assert shown.splitlines()[0] == f"[] $(yes) {item['id']} q s"
    stored = b"".join(path.read_bytes() for path in either.home.glob("*.db*"))
    assert b"GIVEN" in stored
    assert b"hunter2" not in stored
    assert str(armada.work).encode() not in stored + shown.encode()


def test_a_user_on_the_network_keeps_to_the_queues_route(armada, team):
    gateway = site(armada, "gateway")
    federate(gateway, {"team": remote(team)}, {"away": "team"})

    with Client.remote(gateway) as api:
        for queue, place in [("home", "team"), ("away", "local")]:
            asked = job(annotations={"armadactl/on": place})
            code, text = refusal(api.submit, asked, queue=queue)
            assert code == Code.INVALID_ARGUMENT
            assert f"the route of queue {queue} does not lead to '{place}'" in text
        [job_id] = api.submit(job(), queue="away")

    assert gateway.ended(job_id)["remote"] == "team"


def test_a_job_goes_down_a_chain_but_not_round_a_loop(armada):
    near, middle, far = (site(armada, name) for name in ("near", "middle", "far"))
    federate(near, {"middle": remote(middle)}, {"*": "middle"})
    federate(middle, {"far": remote(far)}, {"*": "far"})
    federate(far, {"near": remote(near)}, {"loop": "near"})

    result = near("run", "--", "sh", "-c", "echo $ARMADA_JOB_ID; exit 4", code=4)
    looped = near.ended(near.submit("true", "--queue", "loop"))

    assert result.stdout.strip() == near.jobs()[0]["id"]
    assert [item["remote"] for item in far.jobs("--queue", "default")] == [None]
    assert looped["state"] == "FAILED"
    assert "refused by remote near" in looped["reason"]
    assert "the routes form a loop" in looped["reason"]
    assert len(near.jobs()) == 2


# What is held here


def test_a_pipeline_spans_three_daemons(armada, team):
    plain = site(armada, "plain", server={"extensions": False})
    federate(armada, {"team": remote(team), "plain": remote(plain)})
    note = f"echo $STEP$ARMADA_ARRAY_INDEX >> {armada.work}/order"

    def step(name, place, *flags, then="true"):
        flags = "--name", name, "--env", f"STEP={name}", "--on", place, *flags
        return armada.submit(f"{note}; {then}", *flags).split()

    step("a", "local")
    step("b", "team", "--after", "a", "--array", "1-3", "--max-running", 1)
    step("c", "plain", "--after", "b", then="exit 1")
    [skipped] = step("d", "team", "--after", "c")
    step("e", "local", "--after-failure", "c")
    armada("wait", "--job-set", "default", code=1)

    assert armada.lines("order") == ["a", "b1", "b2", "b3", "c", "e"]
    assert (armada.job(skipped)["skipped"], armada.job(skipped)["remote"]) == ("ParentFailed", None)
    assert_histories_agree(armada, team=team, plain=plain)


def test_an_arrays_items_arrive_as_text(armada, either):
    items = ["a b", "$(HOME) $$", "'\"\\"]

    armada("submit", "--each-line", "-", "--wait", "--", "echo", "{}", stdin="\n".join(items))

    assert [armada.logs(item["id"]) for item in armada.jobs()] == [f"{item}\n" for item in items]


def test_a_retry_is_a_new_job_there_and_the_same_one_here(armada, either):
    script = f"echo x >> {armada.work}/tries; n=$(wc -l < {armada.work}/tries); echo $n; [ $n = 3 ]"

    assert armada("run", "--retries", 2, "--", "sh", "-c", script).stdout == "1\n2\n3\n"

    [item] = armada.jobs()
    there = either.jobs()
    assert [(j["state"], j["attempts"]) for j in there] == [("FAILED", 1)] * 2 + [("SUCCEEDED", 1)]
    assert [run["remoteId"] for run in describe(armada, item["id"])["runs"]] == [
        j["id"] for j in there
    ]
    assert armada.logs(item["id"], "--attempt", 1) == "1\n"


def test_the_remotes_own_retries_are_attempts_here(armada):
    policy = {"apiVersion": "armadaproject.io/v1beta1", "kind": "RetryPolicy"}
    policy |= {"name": "again", "retryLimit": 1, "defaultAction": "Retry"}
    team = site(armada, "team", scheduling={"retryPolicy": {"defaultPolicyName": "again"}})
    team("create", "retry-policy", "-f", team.write("policy.yaml", json.dumps(policy)))
    federate(armada, {"team": remote(team)}, {"*": "team"})

    assert armada("run", "--", "sh", "-c", "echo try; exit 5", code=5).stdout == "try\ntry\n"

    assert armada.jobs()[0]["attempts"] == 2
    assert_histories_agree(armada, team=team)


def test_a_gang_goes_whole(armada, team):
    federate(armada, {"team": remote(team)}, OVERFLOW)
    member = job("echo $ARMADA_GANG_ID $ARMADA_GANG_CARDINALITY", annotations=gang("g", 3))

    # Each member fits here, and three do not.
    early = armada.submit_jobs([member] * 2)
    assert "has 2 of 3 members" in describe(armada, early[0])["waitingReason"]
    ids = early + armada.submit_jobs([member]) + armada.submit_jobs([member] * 3)
    armada("wait", *ids)

    assert set(places(armada, *ids)) == {"team"}
    assert {armada.logs(job_id) for job_id in ids} == {"g 3\n"}
    gangs = [describe(team, j["id"])["spec"]["annotations"] for j in team.jobs()]
    assert len({each["armadaproject.io/gangId"] for each in gangs}) == 2

    torn = [job(annotations=gang("t", 2) | {"armadactl/on": on}) for on in ("local", "team")]
    assert "whole or not at all" in armada("submit", "-", stdin=job_file(torn), code=2).stderr


def test_the_rest_of_a_gang_is_cancelled_if_the_remote_refuses_a_member(armada, team):
    federate(armada, {"team": remote(team)}, {"*": "team"})
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    odd = pod(container("true", **mounts), volumes=[{"name": "v", "emptyDir": {}}])

    [sound] = armada.submit_jobs([job(annotations=gang("g", 2))], job_set="one")
    [refused] = armada.submit_jobs([odd | {"annotations": gang("g", 2)}], job_set="two")

    assert armada.ended(refused)["state"] == "FAILED"
    assert "refused another member of its gang" in armada.ended(sound)["reason"]
    assert_histories_agree(armada, team=team)


# Working with a forwarded job


def test_run_streams_the_output_and_exits_as_the_job_did(armada, either):
    gate = armada.gate()
    script = f"echo first; echo noise >&2; {gate.wait}; echo last; exit 7"

    command = armada.spawn("run", "--", "sh", "-c", script)
    command.await_output("first")
    gate.open()
    result = command.finish(7)

    if either.has_extensions:
        assert (result.stdout, result.stderr) == ("first\nlast\n", "noise\n")
    else:
        assert sorted(result.stdout.split()) == ["first", "last", "noise"]
    assert outcome(armada.jobs()[0]) == ("FAILED", "Exited", 7)


def test_output_is_fetched_when_read_and_then_kept(armada, either):
    read, unread = (armada.submit("seq 200000") for _ in range(2))
    armada("wait", read, unread)
    want = "".join(f"{n}\n" for n in range(1, 200001))
    assert armada.logs(read) == want

    either.stop()

    assert armada("logs", read).stderr == ""
    assert armada.logs(read) == want
    assert "cannot be read from remote team: " in armada("logs", unread).stderr


def test_a_report_has_the_output_of_a_remote_failure(armada, either):
    job_id = armada.submit("echo the cause; exit 1")

    armada("wait", job_id, "--junit", "report.xml", code=1)

    assert "the cause" in (armada.work / "report.xml").read_text()


def test_armadas_clients_see_a_forwarded_job_as_any_other(armada, either):
    with Client.local(armada) as api:
        [job_id] = api.submit(job("echo hello"))
        armada("wait", job_id)

        assert [kind(event) for event in api.events()] == [*STARTED, "succeeded"]
        assert api.history(job_id)["running"].cluster_id == "team"
        lines = api("binoculars.Binoculars.Logs", jobId=job_id).log
        assert [line.line for line in lines] == ["hello"]
    assert "JobSucceededEvent" in armada("watch", "q", "s", "--exit-if-inactive").stdout


def test_cancel_reprioritize_and_rerun_reach_the_remote(armada, either):
    running = armada.submit(FOREVER, "--cpu", 4)
    armada.await_state("RUNNING", running)
    queued = armada.submit("true", "--priority", 3)
    there = await_accepted(armada, queued)
    assert either.job(there)["priority"] == 3
    assert f"of remote team, as job {there}" in describe(armada, queued)["waitingReason"]
    backlog = remotes_of(armada)["team"]
    assert (backlog["queued"], backlog["running"], armada.status()["forwardedJobs"]) == (1, 1, 2)

    armada("reprioritize", "job", queued, 9)
    until(lambda: either.job(there)["priority"] == 9, "the priority has arrived")
    armada("cancel", "job", running)
    assert armada.ended(running)["state"] == "CANCELLED"
    armada("wait", queued)
    again = armada("rerun", queued, "-o", "id").stdout.strip()

    assert armada.ended(again)["remote"] == "team"
    assert_histories_agree(armada, team=either)


def test_what_is_done_on_the_remote_shows_here(armada, either):
    cancelled, preempted = armada.submit_jobs(
        [job(FOREVER), pod(container(FOREVER), priorityClassName="armada-preemptible")]
    )
    armada.await_state("RUNNING", cancelled, preempted)
    there = [armada.job(job_id)["remoteId"] for job_id in (cancelled, preempted)]

    either("reprioritize", "job", there[0], 6)
    either("cancel", "job", there[0], "--reason", "too large")
    either("preempt", "job", "default", "default", there[1], "needed")

    assert re.fullmatch(
        r"cancelled by \S+ on remote team: too large", armada.ended(cancelled)["reason"]
    )
    assert (armada.ended(preempted)["state"], armada.job(preempted)["reason"]) == (
        "PREEMPTED",
        "needed",
    )
    assert_histories_agree(armada, team=either)


def test_a_refusal_fails_that_job_alone_with_the_remotes_reason(armada, either):
    odd = pod(container("true"), priorityClassName="gold")
    ids = armada.submit_jobs([job(), job(), odd, job(requests={"cpu": 99}), job()])

    items = [armada.ended(job_id) for job_id in ids]

    states = [item["state"] for item in items]
    assert states == ["SUCCEEDED", "SUCCEEDED", "FAILED", "REJECTED", "SUCCEEDED"]
    assert items[2]["reason"].startswith(
        "refused by remote team: podSpec.priorityClassName: 'gold'"
    )
    assert items[3]["reason"].startswith("by remote team: the job requests 99 cpu")
    assert_histories_agree(armada, team=either)


def test_more_job_sets_than_can_be_watched_at_once(armada, team):
    federate(armada, {"team": remote(team)}, {"*": "team"})
    gate = armada.gate()
    ids = [armada.submit(gate.wait, "--job-set", f"set-{n}") for n in range(40)]
    await_accepted(armada, ids[-1])

    gate.open()

    armada("wait", *ids)
    assert_histories_agree(armada, team=team)


def test_stopping_with_cancel_jobs_cancels_those_on_remotes(armada, either):
    armada.await_state("RUNNING", armada.submit(FOREVER))

    armada("daemon", "stop", "--cancel-jobs")

    assert [item["state"] for item in either.jobs()] == ["CANCELLED"]


def test_a_port_without_extensions_serves_armadas_api_alone(armada):
    plain = site(armada, "plain", server={"extensions": False})

    refused = armada("--armadaUrl", plain.url, "get", "jobs", code=1).stderr
    armada("--armadaUrl", plain.url, "submit", "--", "true")

    assert "cannot do this" in refused
    assert len(plain.jobs()) == 1
