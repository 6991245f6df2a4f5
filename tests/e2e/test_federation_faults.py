"""Forwarding while daemons die, links are cut, replies are lost and remotes forget.

ARMADA_FAULT_SEEDS=1,2,3 gives the seeded test other seeds.
"""

import collections
import os
import random
import shutil
from datetime import datetime, timedelta

import grpc
import pytest

from api_client import message
from cluster import Proxy
from harness import FOREVER, describe, job, until
from sites import Relay, assert_histories_agree, federate, remote, remotes_of, site

SEEDS = [int(seed) for seed in os.environ.get("ARMADA_FAULT_SEEDS", "1").split(",")]


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture
def team(armada):
    return site(armada, "team", cpus=4)


def counted(armada):
    return f"echo $ARMADA_JOB_ID >> {armada.work}/runs"


def test_submits_and_cancels_wait_for_a_remote_that_is_away(armada, team):
    federate(armada, {"team": remote(team)}, {"*": "team"})
    running = armada.submit(FOREVER)
    armada.await_state("RUNNING", running)
    team("daemon", "stop", "--keep-jobs")
    until(lambda: remotes_of(armada)["team"]["health"] == "unreachable", "team is missed")

    kept, withdrawn = armada.submit(counted(armada)), armada.submit(counted(armada))
    armada("cancel", "job", running, withdrawn)
    armada.crash()
    backlog = remotes_of(armada)["team"]

    assert armada.states(running, kept, withdrawn) == ["RUNNING", "QUEUED", "CANCELLED"]
    assert [backlog[key] for key in ("waiting", "running", "cancelling")] == [1, 1, 1]
    assert "nothing listens there" in describe(armada, kept)["waitingReason"]
    assert "last known state" in describe(armada, running)["waitingReason"]

    team.start("--allow-anonymous", cpus=4)
    assert [armada.ended(each)["state"] for each in (running, kept)] == ["CANCELLED", "SUCCEEDED"]
    assert armada.lines("runs") == [kept]
    assert_histories_agree(armada, team=team)


def test_a_job_whose_fate_is_unknown_starts_nowhere_else(armada, team):
    lab = site(armada, "lab")
    with Relay(team) as relay:
        routes = {"*": {"to": ["local", "team", "lab"], "after": "0s"}}
        federate(armada, {"team": remote(relay), "lab": remote(lab)}, routes, cpus=1)
        blocker = armada.submit(FOREVER)
        relay.next_submit, relay.shut_after_fault = "hold the request", True
        unknown = armada.submit(counted(armada))
        until(lambda: relay.held, "the submit is held")

        # There is room at the next remote, and then here, as later jobs show.
        assert armada.ended(armada.submit("true"))["remote"] == "lab"
        armada("cancel", "job", blocker)
        armada.ended(blocker)
        armada.crash()
        assert armada.ended(armada.submit("true"))["remote"] is None
        assert remotes_of(armada)["team"]["unconfirmed"] == 1
        assert "so it goes nowhere else" in describe(armada, unknown)["waitingReason"]
        assert armada.lines("runs") == []

        relay.open.set()
        assert armada.ended(unknown)["remote"] == "team"
        assert armada.lines("runs") == [unknown]


def test_a_job_is_looked_for_in_the_events_before_it_is_sent_again(armada, team):
    with Relay(team) as relay:
        federate(armada, {"team": remote(relay)}, {"*": "team"})
        relay.next_submit = "lose the reply"

        ids = armada.submit_jobs([job(counted(armada))] * 3)
        armada("wait", *ids)

        assert (relay.submits, sorted(armada.lines("runs"))) == (1, ids)
        assert_histories_agree(armada, team=team)
        assert "set binocularsUrl" in armada("logs", ids[0]).stderr


@pytest.mark.parametrize("first_has_ended", [False, True])
def test_a_copy_that_arrives_late_is_cancelled(armada, team, first_has_ended):
    with Relay(team) as relay:
        federate(armada, {"team": remote(relay)}, {"*": "team"})
        relay.next_submit = "hold the request"
        job_id = armada.submit(FOREVER)
        armada.await_state("RUNNING", job_id)
        if first_has_ended:
            armada("cancel", "job", job_id)
            armada.ended(job_id)

        relay.deliver_held()

        first, copy = (item["id"] for item in team.jobs())
        assert team.ended(copy)["state"] == "CANCELLED"
        assert armada.job(job_id)["remoteId"] == first
        assert armada.states(job_id) == team.states(first)


def test_a_job_that_is_cancelled_in_doubt_never_starts(armada, team):
    with Relay(team, deduplicates=True) as relay:
        federate(armada, {"team": remote(relay)}, {"*": "team"})
        relay.next_submit, relay.shut_after_fault = "hold the request", True
        job_id = armada.submit(counted(armada))
        until(lambda: relay.held, "the submit is held")
        armada("cancel", "job", job_id)

        relay.open.set()
        assert armada.ended(job_id)["state"] == "CANCELLED"
        relay.deliver_held()

        assert [(item["state"], item["attempts"]) for item in team.jobs()] == [("CANCELLED", 0)]


def test_a_job_that_the_remote_has_forgotten_fails_and_is_not_retried(armada, team):
    federate(armada, {"team": remote(team, patience="4s")}, {"*": "team"})
    armada("run", "--array", "1-20", "--", "true")
    forgotten = armada.submit(FOREVER, "--retries", 3)
    armada.await_state("RUNNING", forgotten)

    armada("daemon", "stop")
    team("daemon", "stop", "--cancel-jobs")
    for path in team.home.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif ".db" in path.name:
            path.unlink()
    team.start("--allow-anonymous")

    # The saved cursor now lies beyond all of the remote's events.
    armada.await_state("RUNNING", armada.submit(FOREVER))
    armada("run", "--", "sh", "-c", "exit 3", code=3)
    item = armada.ended(forgotten)
    assert (item["state"], item["cause"], item["attempts"]) == ("FAILED", "Lost", 1)
    assert "remote team no longer knows the job" in item["reason"]


def test_a_job_that_queries_do_not_know_yet_is_not_lost(armada, team):
    audits = []

    def deny(wire, _):
        audits.append(message("api.JobStatusRequest", {}).FromString(wire).job_ids)
        return message("api.JobStatusResponse", {"jobStates": dict.fromkeys(audits[-1], "UNKNOWN")})

    with Relay(team) as relay:
        relay.answers["GetJobStatus"] = deny
        federate(armada, {"team": remote(relay, patience="100ms")}, {"*": "team"})
        gate = armada.gate()
        job_id = armada.submit(gate.wait)
        until(lambda: len(audits) > 8, "the remote has denied the job for many times the patience")
        gate.open()

        assert (armada.ended(job_id)["state"], armada.job(job_id)["attempts"]) == ("SUCCEEDED", 1)


def test_a_job_that_the_remote_chokes_on_holds_up_no_other_and_can_be_cancelled(armada, team):
    def choke(wire, context):
        if b"poison" in wire:
            context.abort(grpc.StatusCode.INTERNAL, "cannot publish")

    with Relay(team) as relay:
        relay.answers["SubmitJobs"] = choke
        federate(armada, {"team": remote(relay)}, {"*": "team"})
        bad = armada.submit("echo poison")
        until(lambda: "cannot publish" in describe(armada, bad)["waitingReason"], "it has failed")

        armada("wait", armada.submit("true"))
        armada("cancel", "job", bad)

        assert armada.ended(bad)["state"] == "CANCELLED"


def test_binoculars_cutting_a_line_loses_nothing(armada, team):
    want = [f"{number} {'x' * 100}" for number in range(40_000)]
    start = datetime(2026, 1, 1)
    stamps = [f"{start + timedelta(milliseconds=n):%FT%T.%f}000Z" for n in range(len(want))]

    def page(wire, _):
        second = message("binoculars.LogRequest", {}).FromString(wire).since_time[:19]
        text = "".join(
            f"{at} {line}\n" for at, line in zip(stamps, want, strict=True) if at >= second
        )
        parts = [line.split(" ", 1) for line in text[:2_000_000].splitlines()]
        lines = [{"timestamp": part[0], "line": part[1]} for part in parts if len(part) == 2]
        return message("binoculars.LogResponse", {"log": lines})

    with Relay(team) as relay:
        relay.answers["Logs"] = page
        port = relay.url.rpartition(":")[2]
        entry = remote(team, binocularsUrl=f"{{CLUSTER_ID}}host:{port}")  # The cluster is `local`.
        with Relay(team) as plain:
            federate(armada, {"team": entry | {"armadaUrl": plain.url}}, {"*": "team"})

            assert armada.logs(armada.ended(armada.submit("true"))["id"]).splitlines() == want


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("extensions", [True, False])
def test_each_job_runs_once_whatever_dies_or_is_cut(armada, seed, extensions):
    chance = random.Random(seed * 2 + extensions)
    team = site(armada, "team", cpus=2, server={"extensions": extensions})
    short, endless, to_cancel = [], [], []

    def submit():
        short.extend(armada.submit(counted(armada), "--array", "1-47", *job_set()).split())
        script = f"{counted(armada)}; {FOREVER}"
        to_cancel.extend(armada.submit(script, "--array", "1-3", "--cpu", "1m", *job_set()).split())

    def job_set():
        return "--job-set", f"set-{chance.randrange(3)}"

    def cancel(count):
        chance.shuffle(to_cancel)
        chosen = [to_cancel.pop() for _ in range(min(count, len(to_cancel)))]
        endless.extend(chosen)
        if chosen:
            armada("cancel", "job", *chosen)

    def await_some_runs():
        # So a fault falls at any point of a batch's way.
        target = min(len(armada.lines("runs")) + chance.choice([0, 1, 10, 40]), len(short))
        until(lambda: len(armada.lines("runs")) >= target, "more jobs have run")

    with Proxy(team.port) as link:
        federate(armada, {"team": remote(link)}, {"*": "team"})
        faults = [armada.crash, team.crash, link.cut] * 6 + [armada.crash, link.cut]
        chance.shuffle(faults)
        for fault in faults:
            early = chance.random() < 0.5
            if early:
                await_some_runs()
                fault()
            submit()
            if not early:
                await_some_runs()
                fault()
            cancel(chance.randrange(5))
            if fault == link.cut:
                chance.choice([armada.crash, team.crash, link.drop, link.drop])()
            link.mend()
            team("daemon", "start")
            remotes_of(armada)  # It starts the daemon, which then need not wait to try again.
        cancel(len(to_cancel))
        armada("wait", *short)
        armada("wait", *endless, code=1)

        runs = collections.Counter(armada.lines("runs"))
        assert len(short) + len(endless) == 1000
        assert {runs[job_id] for job_id in short} == {1}
        assert {runs[job_id] for job_id in endless} <= {0, 1}
        assert set(armada.states(*endless)) == {"CANCELLED"}
        assert_histories_agree(armada, team=team)
