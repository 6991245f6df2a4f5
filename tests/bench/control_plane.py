#!/usr/bin/python3
"""Measures one control plane with many simulated nodes, over TLS and the executors' real protocol.

The time runs from the first submit until the history shows that every job has succeeded. The
simulated executors run on the same machine, and take their share of its cpus.
"""

import argparse
import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import REPO, Footprint, describe_machine, plain_env, positive

TARGET_RATE = 10_000


@dataclass(frozen=True)
class Result:
    join_seconds: float
    rate: float
    plane_cpu_us: float  # For each job.
    executors_cpu_us: float
    resident_mb: float


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class ControlPlane:
    def __init__(self, build: Path, folder: Path) -> None:
        self._armadactl = build / "bin/armadactl"
        self._env = {**plain_env(folder), "ARMADA_HOME": str(folder / "state")}

    def __call__(self, *arguments: object) -> str:
        command = [str(self._armadactl), *map(str, arguments)]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"control_plane: `{' '.join(map(str, command))}` failed: {done.stderr}")
        return done.stdout

    def status(self) -> dict[str, int]:
        return dict(json.loads(self("daemon", "status", "-o", "json")))


@contextlib.contextmanager
def control_plane(options: argparse.Namespace) -> Iterator[ControlPlane]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="armada-bench-", dir=options.folder) as folder:
        plane = ControlPlane(options.build_dir.resolve(), Path(folder).resolve())
        plane("cluster", "init", "--listen", f"127.0.0.1:{port}")
        try:
            yield plane
        finally:
            plane("daemon", "stop", "--keep-jobs")


def run_jobs(plane: ControlPlane, options: argparse.Namespace) -> int:
    """Returns how many."""
    each = int(options.jobs // options.queues)
    queues = [f"queue-{number}" for number in range(options.queues)]
    for number, queue in enumerate(queues):
        size = "--cpu", 4 * (1 + number % 3), "--memory", f"{8 + number}Gi"
        plane("submit", "--queue", queue, *size, "--array", f"1-{each}", "-o", "id", "--", "true")
    while (status := plane.status())["queuedJobs"] + status["runningJobs"] > 0:
        time.sleep(0.2)
    plane("get", "jobs", "--state", "RUNNING")  # A query waits for the history.
    return each * len(queues)


def measure(options: argparse.Namespace) -> Result:
    with control_plane(options) as plane:
        invitation = json.loads(plane("cluster", "join-command", "-o", "json"))
        pid = plane.status()["pid"]
        shape = options.executors, options.nodes // options.executors, options.job_ms
        command = [options.build_dir / "tests/bench/simulated_executors"]
        command += [invitation["address"], invitation["caSha256"], *map(str, shape)]
        begun = time.perf_counter()
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as executors:
            print(invitation["token"], file=executors.stdin, flush=True)
            while len(json.loads(plane("get", "executors", "-o", "json"))) < options.executors:
                if executors.poll() is not None:
                    sys.exit("control_plane: the simulated executors have ended")
                time.sleep(0.05)
            joined = time.perf_counter()
            before = cpu_seconds(pid), cpu_seconds(executors.pid)
            jobs = run_jobs(plane, options)
            seconds = time.perf_counter() - joined
            spent = cpu_seconds(pid) - before[0], cpu_seconds(executors.pid) - before[1]
            resident_mb = Footprint.of(pid).resident_mb
            counts = [int(word) for word in executors.communicate()[0].split()]

        succeeded = len(plane("get", "jobs", "--state", "SUCCEEDED", "-o", "id").split())
        if [succeeded, *counts] != [jobs] * 3:
            sys.exit(f"control_plane: of {jobs} jobs {succeeded} succeeded; runs, jobs: {counts}")
    plane_us, executors_us = (1e6 * each / jobs for each in spent)
    return Result(joined - begun, jobs / seconds, plane_us, executors_us, resident_mb)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build-dir", type=Path, default=REPO / "build", help="where the programs were built")
    add("--folder", default="/var/tmp", help="where to keep state")
    add("--nodes", type=positive, default=10_000, help="of 32 cpus each")
    add("--executors", type=positive, default=50, help="which share the nodes")
    add("--queues", type=positive, default=10, help="which share the jobs")
    add("--jobs", type=positive, default=300_000, help="of 4, 8 or 12 cpus each")
    add("--job-ms", type=positive, default=1000, help="how long each runs")
    add("--rounds", type=positive, default=3, help="each with a new control plane")
    options = parser.parse_args()

    print(describe_machine(Path(options.folder)))
    rates = []
    for _ in range(options.rounds):
        result = measure(options)
        rates.append(result.rate)
        print(
            f"joined in {result.join_seconds:.1f} s; {result.rate:,.0f} jobs a second; "
            f"cpu for each: {result.plane_cpu_us:.0f} us in the control plane, "
            f"{result.executors_cpu_us:.0f} us in the executors; {result.resident_mb:.0f} MB",
            flush=True,
        )
    print(f"median: {statistics.median(rates):,.0f} jobs a second (target: {TARGET_RATE:,})")
    return 0 if statistics.median(rates) >= TARGET_RATE else 1


if __name__ == "__main__":
    sys.exit(main())
