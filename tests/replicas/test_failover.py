"""Replicas under faults, on each kind of store."""

import collections
import contextlib
import json
import os
import random
import shutil
import sqlite3
import threading

import pytest

from harness import job_file, require, until
from network import Network
from replicas import Site, job
from stores import Postgres

SEED = int(os.environ.get("ARMADA_SEED", "1"))
ROUNDS = int(os.environ.get("ARMADA_FAULT_ROUNDS", "2"))


class Load:
    """Steady submits of jobs that each leave a mark, and a watcher that begins at each replica."""

    def __init__(self, site):
        self.site = site
        self.marks = site.armada.work / "marks"
        self.acknowledged = []
        self._done = threading.Event()
        self._submit()
        count = len(site.replicas)
        turns = [site.replicas[first:] + site.replicas[:first] for first in range(count)]
        self.watchers = [
            site.spawn("watch", "default", "default", "--raw", via=via) for via in turns
        ]
        self._threads = [threading.Thread(target=self._keep_submitting) for _ in range(2)]
        for thread in self._threads:
            thread.start()

    def _submit(self):
        jobs = job_file([job(f'echo "$ARMADA_JOB_ID" >> {self.marks}')] * 2)
        done = self.site("submit", "-", "-o", "id", stdin=jobs, code=None)
        if done.code == 0:
            self.acknowledged += done.stdout.split()

    def _keep_submitting(self):
        while not self._done.wait(0.05):
            self._submit()

    def await_progress(self):
        """Until a job that is submitted from now on has run."""
        known = len(self.acknowledged) + 4
        until(lambda: len(self.acknowledged) > known, "submits succeed")
        until(lambda: self.acknowledged[known] in self.site.armada.lines("marks"), "jobs run")

    def stop(self):
        self._done.set()
        for thread in self._threads:
            thread.join()


def events_of(watcher):
    lines = watcher.so_far().stdout.split("\n")[:-1]
    return [line for line in lines if line.startswith("*api.")]


def check_nothing_was_lost_or_repeated(site, load):
    site("wait", "--job-set", "default")
    listings = [replica.jobs() for replica in site.replicas]
    assert all(listing == listings[0] for listing in listings)
    ids = [item["id"] for item in listings[0]]
    assert set(load.acknowledged) <= set(ids)
    assert {(item["state"], item["attempts"]) for item in listings[0]} == {("SUCCEEDED", 1)}
    assert sorted(site.armada.lines("marks")) == sorted(ids)

    fresh = site.spawn("watch", "default", "default", "--raw")
    for watcher in fresh, *load.watchers:
        until(lambda watcher=watcher: len(events_of(watcher)) >= 6 * len(ids), "it has seen all")
        assert events_of(watcher) == events_of(fresh)
    leases = collections.Counter(
        json.loads(line.partition(" ")[2])["jobId"]
        for line in events_of(fresh)
        if line.startswith("*api.JobLeasedEvent")
    )
    assert leases == dict.fromkeys(ids, 1)


def crash_leader(site, load):
    leader = site.leader()
    leader.crash()
    load.await_progress()
    leader.start()


def pause_leader(site, load):
    leader = site.leader()
    leader.pause()
    site.leader(site.others(leader))
    load.await_progress()
    leader.resume()


def cut_off_leader(site, load):
    """From everything, or from the store alone, which leaves it within reach of its clients."""
    leader = site.leader()
    hosts = [site.store.host]
    if random.random() < 0.5:
        hosts += [site.outside, *(other.host for other in site.others(leader))]
    for host in hosts:
        leader.host.cut(host)
    site.leader(site.others(leader))
    load.await_progress()
    assert not leader.status()["ready"]
    for host in hosts:
        leader.host.restore(host)


def restart_store(site, _):
    site.store.crash()
    site.store.start()


def survive(site, faults):
    site.start()
    for name in "one", "two":
        site.join(name, "--cpus", 4)
    random.seed(SEED)
    load = Load(site)
    try:
        for fault in random.sample(faults, len(faults)):
            print(f"seed {SEED}: {fault.__name__}")
            fault(site, load)
            for replica in site.replicas:
                replica.await_ready()
            load.await_progress()
    finally:
        load.stop()
    check_nothing_was_lost_or_repeated(site, load)
    print(f"{len(load.acknowledged)} jobs were acknowledged")


def test_no_job_is_lost_or_leased_twice_through_crashes_pauses_and_partitions(armada):
    require(os.getuid() == 0 and shutil.which("nft", path="/usr/sbin"), "root and nftables")
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(Network()))
        store = stack.enter_context(contextlib.closing(Postgres(network.new_host())))
        faults = [crash_leader, pause_leader, cut_off_leader, restart_store] * ROUNDS
        survive(Site(armada, store, network=network), faults)


def rows_of(replica):
    """All of its views, but for what says whose they are."""
    replica.jobs()
    with contextlib.closing(sqlite3.connect(replica.home / "views.db")) as views:
        tables = views.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {name: sorted(views.execute(f"SELECT * FROM {name}"), key=repr) for [name] in tables}


@pytest.mark.parametrize("late", ["new", "stopped", "paused"])
def test_a_replica_reaches_the_same_state_though_the_log_was_trimmed(armada, store, late):
    site = Site(armada, store, count=1 if late == "new" else 2).start()
    first = site.replicas[0]
    second = site.add() if late == "new" else site.replicas[1]
    site.join("one", "--cpus", 1, via=site.replicas)
    site("wait", *site.submit(job(), job_set="early"))
    if late == "stopped":
        second.stop()
    elif late == "paused":
        second.pause()

    gate = armada.gate()
    here = {"via": [first]}
    site("wait", *site.submit(*[job()] * 5, job_set="pruned", **here), **here)
    site("wait", *site.submit(job("echo kept"), job_set="kept", **here), **here)
    waiting = site.submit(job(gate.wait), job(), job_set="kept", **here)
    until(lambda: "RUNNING" in [item["state"] for item in first.jobs()], "a job runs")
    first("prune", "--job-set", "pruned", "--older-than", "0s")
    assert store.first_record(site.config["log"]) > 1
    waiting += site.submit(job(), job_set="kept", **here)

    if late == "paused":
        second.resume()
        if isinstance(store, Postgres):  # Pulsar has sent it these few records while it was paused.
            second.await_log("trimmed past the views")
        second.await_ready()
    else:
        second.start()
    assert [item["jobSet"] for item in second.jobs()] == ["early"] + ["kept"] * 4
    assert rows_of(second) == rows_of(first)

    first.crash()
    gate.open()
    site("wait", *waiting)
    assert {item["attempts"] for item in second.jobs()} == {1}
    assert site("logs", second.jobs()[1]["id"]).stdout == "kept\n"
