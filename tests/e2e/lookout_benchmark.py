#!/usr/bin/python3
"""Measures Lookout's queries over many stored jobs, and what open pages cost the scheduler."""

import argparse
import contextlib
import ctypes
import functools
import os
import statistics
import sys
import threading
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

from harness import BIN_DIR, INVOKER, Sandbox, job, job_file, memory_bytes
from lookout_client import Page
from measuring import Row, compare, describe, describe_machine, print_table, race

PR_SET_CHILD_SUBREAPER = 36
TARGET_SECONDS = 0.2
JOBS_PER_SET = 10_000
FIND, GROUP = "armadad.v1.Lookout.FindJobs", "armadad.v1.Lookout.GroupJobs"
TEAM = {"name": "ANNOTATION", "annotation": "team"}


def find(*filters, **fields):
    return FIND, {"filters": list(filters), "descending": True, "take": 100, **fields}


def group(by, *filters):
    return GROUP, {"by": by, "filters": list(filters), "descending": True, "take": 100}


def where(name, text, match="EXACT"):
    return {"field": {"name": name}, "anyOf": [text], "match": match}


QUERIES = {
    "the first page": find(),
    "group by state": group({"name": "STATE"}),
    "filter by state": find(where("STATE", "CANCELLED")),
    "filter by queue and job set": find(where("QUEUE", "q3"), where("JOB_SET", "set-13")),
    "group by queue": group({"name": "QUEUE"}),
    "group by job set": group({"name": "JOB_SET"}),
    "a page in the middle, by priority": find(orderBy={"name": "PRIORITY"}, skip=400_000),
    "search names": find(where("NAME", "sample 77777", "CONTAINS")),
    "sort by duration": find(orderBy={"name": "DURATION"}),
    "group by an annotation": group(TEAM),
}


def store(armada, count):
    """Each job has a spec of its own. Four sets in five are cancelled, and the rest wait."""
    for queue in range(10):
        armada("create", "queue", f"q{queue}", "--cordon")
    for number, first in enumerate(range(0, count, JOBS_PER_SET)):
        jobs = [
            job(f"echo sample {i}", priority=i % 7, annotations={"team": f"team-{i % 20}"})
            for i in range(first, first + JOBS_PER_SET)
        ]
        place = f"q{number % 10}", f"set-{number}"
        armada("submit", "-", "-o", "id", stdin=job_file(jobs, *place))
        if number % 5 != 0:
            armada("cancel", "job-set", *place)
    armada.jobs("--state", "RUNNING")


def queries(page, turns):
    def once(method, fields):
        began = time.perf_counter()
        page(method, **fields)
        return time.perf_counter() - began

    for name, query in QUERIES.items():
        first, *later = (once(*query) for _ in range(1 + 3 * turns))
        met = statistics.median(later) <= TARGET_SECONDS
        yield Row(name, describe(later), f"the first time: {describe([first])}", "", "200 ms", met)


@contextlib.contextmanager
def open_pages(page, count):
    """Each asks for a page of jobs and their counts by state, as often as it is told to."""
    closed = threading.Event()

    def poll(method, fields):
        while not closed.wait(page(method, **fields).refresh_ms / 1000):
            pass

    views = [QUERIES["the first page"], QUERIES["group by state"]] * count
    threads = [threading.Thread(target=poll, args=view) for view in views]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        closed.set()
        for thread in threads:
            thread.join()


def throughput(armada, page, options):
    def run(pages):
        with open_pages(page, pages):
            began = time.perf_counter()
            armada(
                "submit", "--array", f"1-{options.jobs}", "--wait", "-o", "id", "--", "/bin/true"
            )
            return time.perf_counter() - began

    ways = (functools.partial(run, pages) for pages in (options.pages, 0))
    name = f"{options.jobs:,} jobs with {options.pages} pages open"
    return compare(name, "with none", race(options.turns, *ways), 1.1)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=10_000, help="of /bin/true, on two slots")
    parser.add_argument("--pages", type=int, default=10)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()

    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    print(describe_machine(Path(os.environ.get("TMPDIR", "/tmp"))))
    with contextlib.closing(Sandbox(INVOKER, BIN_DIR)) as armada:
        armada.configure("lookout: {port: 0}")
        armada.start()
        store(armada, options.stored)
        page = Page(armada("lookout").stdout).sign_in()
        page("armadad.v1.Lookout.GetViewer")
        pid = armada.status()["pid"]
        before = memory_bytes(pid, "RssAnon")
        rows = list(queries(page, options.turns))
        rows.append(Row("memory for those", f"{(memory_bytes(pid, 'RssAnon') - before) >> 20} MiB"))
        rows.append(throughput(armada, page, options))
    print_table(rows)
    return 0 if all(row.met is not False for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
