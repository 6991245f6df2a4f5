#!/usr/bin/python3
"""Measures replicas on PostgreSQL beside one daemon on SQLite, all on this machine."""

import argparse
import contextlib
import ctypes
import functools
import itertools
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "e2e"), str(TESTS / "bench")]
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from api_client import message  # noqa: E402
from harness import BIN_DIR, INVOKER, Sandbox, memory_bytes  # noqa: E402
from measuring import Row, compare, describe, describe_machine, print_table, race  # noqa: E402
from replicas import Site, job  # noqa: E402
from stores import Postgres  # noqa: E402

PR_SET_CHILD_SUBREAPER = 36
RESUME_TARGET_SECONDS = 3
RATE_TARGET = 2
CLIENTS = 4


@contextlib.contextmanager
def started(store, count):
    """With a count of 0, one daemon on SQLite."""
    with contextlib.closing(Sandbox(INVOKER, BIN_DIR)) as armada:
        site = Site(armada, store, count=max(count, 1), timeout="3s", node={"enabled": False})
        if count == 0:
            site.replicas[0].configure(log={"url": "sqlite"})
        site.start()("create", "queue", "q")
        yield site


def submit_time(store, count, batches):
    """Until every batch is acknowledged."""
    with started(store, count) as site, ThreadPoolExecutor(CLIENTS) as pool:
        api = site.replicas[0].api()
        send = functools.partial(
            api.channel.unary_unary("/api.Submit/SubmitJobs"), metadata=api.metadata
        )
        os.sync()
        began = time.perf_counter()
        list(pool.map(send, batches))
        return time.perf_counter() - began


def submits(store, options):
    def batch(first):
        jobs = [job(f"echo {first + offset}") for offset in range(options.batch)]
        fields = {"queue": "q", "jobSetId": "s", "jobRequestItems": jobs}
        return message("api.JobSubmitRequest", fields).SerializeToString()

    batches = [batch(first) for first in range(0, options.submits, options.batch)]
    ways = [functools.partial(submit_time, store, count, batches) for count in (0, 1, 3)]
    sqlite, one, three = race(options.turns, *ways)
    name = f"{options.submits:,} jobs in batches of {options.batch:,}"
    yield compare(f"{name}, one replica", "SQLite", [one, sqlite], RATE_TARGET)
    yield compare("the same, with two followers on these cpus", "SQLite", [three, sqlite], None)


def settle(site):
    """Until every replica's views hold every job."""
    for replica in site.replicas:
        replica.api().states("01arz3ndektsv4rrffq69g5fav")
    os.sync()


def time_to_write(replica, fault, client_ids=itertools.count()):  # noqa: B008
    """From the fault until a submit through `replica` is acknowledged."""
    item = job(clientId=f"probe-{next(client_ids)}")
    began = time.perf_counter()
    fault()
    while time.perf_counter() < began + 60:
        with contextlib.suppress(grpc.RpcError), replica.api() as api:
            api.submit(item)
            return time.perf_counter() - began
        time.sleep(0.01)
    return sys.exit("benchmark: writes did not resume")


def fill(site, count):
    site("submit", "--queue", "q", "--array", f"1-{count}", "-o", "id", "--", "true")
    settle(site)


def failovers(store, options):
    with started(store, 0) as site:
        fill(site, options.queued)
        [only] = site.replicas
        restarts = [
            time_to_write(only, lambda: (only.crash(), only.launch())) for _ in range(options.turns)
        ]

    times = {"crash": [], "stop": [], "pause": []}
    with started(store, 3) as site:
        fill(site, options.queued)
        for fault, _ in itertools.product(times, range(options.turns)):
            leader = site.leader()
            act = leader.process.terminate if fault == "stop" else getattr(leader, fault)
            times[fault].append(time_to_write(site.others(leader)[0], act))
            if fault == "pause":
                leader.resume()
                leader.await_ready()
            else:
                leader.process.wait()
                leader.start()
            settle(site)
        resident = [memory_bytes(each.process.pid, "VmRSS") >> 20 for each in site.replicas]

    name = f"writes resume after kill -9, with {options.queued:,} queued"
    row = compare(name, "SQLite, restarted at once", [times["crash"], restarts], None)
    met = max(times["crash"]) <= RESUME_TARGET_SECONDS
    yield Row(row.name, row.ours, row.peer, row.ratio, f"{RESUME_TARGET_SECONDS} s", met)
    yield Row("the same, the slowest", describe([max(times["crash"])]))
    yield Row("the same, after a planned stop", describe(times["stop"]))
    yield Row("the same, after SIGSTOP", describe(times["pause"]))
    yield Row("a replica's memory", f"{statistics.median(resident)} MiB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--queued", type=int, default=1_000_000, help="jobs, at each failover")
    parser.add_argument("--submits", type=int, default=100_000, help="jobs, each with its own spec")
    parser.add_argument("--batch", type=int, default=1000, help="jobs in a submit")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--only", choices=["submits", "failovers"])
    options = parser.parse_args()

    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    print(describe_machine(Path(os.environ.get("TMPDIR", "/tmp"))))
    with contextlib.closing(Postgres()) as store:
        chosen = [each for each in (submits, failovers) if options.only in (None, each.__name__)]
        rows = [row for each in chosen for row in each(store, options)]
    print_table(rows)
    return 0 if all(row.met is not False for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
