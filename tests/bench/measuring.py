"""What the benchmarks share: timing commands in turns, a daemon to time, and a table of ratios."""

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
SLOTS = 2

# Does one piece of work, and returns how many seconds the part that counts took.
Contender = Callable[[], float]


@dataclass(frozen=True)
class Options:
    bin_dir: Path
    scratch: Path
    jobs: int
    stored: int
    rounds: int
    calls: int


@dataclass(frozen=True)
class Row:
    name: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def cells(self) -> list[str]:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return [self.name, self.ours, self.peer, self.ratio, self.target, verdict]


@dataclass(frozen=True)
class Footprint:
    resident_mb: float
    private_mb: float  # The rest is code, which the daemon and the supervisor share.

    @staticmethod
    def of(pid: int) -> "Footprint":
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
        page_mb = os.sysconf("SC_PAGESIZE") / 1e6
        return Footprint(resident * page_mb, (resident - shared) * page_mb)

    def __str__(self) -> str:
        return f"{self.resident_mb:.1f} MB ({self.private_mb:.1f} private)"


def timed(argv: Sequence[str | Path], env: dict[str, str], output: str = os.devnull) -> float:
    """The seconds from a command's start to its end. A failure ends the benchmark."""
    with tempfile.TemporaryFile() as errors:
        # posix_spawn, as the little that subprocess adds would flatter the slower command's ratio.
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_NOCTTY, 0),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2),
        ]
        words = [str(word) for word in argv]
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(words[0], words, env, file_actions=actions), 0)
        seconds = time.perf_counter() - start
        if status != 0:
            errors.seek(0)
            sys.exit(f"bench: `{' '.join(words)}` failed: {errors.read().decode()[-2000:]}")
    return seconds


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"bench: no {name}; run scripts/install-deps bench")


def plain_env(home: Path) -> dict[str, str]:
    """The same small environment for all, since each hands it to every process that it starts."""
    return {"PATH": "/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(home)}


class Armada:
    """A daemon of our own, with the default settings but for its number of slots."""

    def __init__(self, options: Options, **variables: str) -> None:
        self._armadactl = options.bin_dir / "armadactl"
        self._folder = Path(tempfile.mkdtemp(dir=options.scratch))
        self.home = self._folder / "state"
        self._env = {**plain_env(self._folder), "ARMADA_HOME": str(self.home), **variables}

    def __enter__(self) -> "Armada":
        self.time("daemon", "start", "--cpus", str(SLOTS))
        self._env.pop("LD_PRELOAD", None)  # It is for the daemon, and not for every job.
        return self

    def __exit__(self, *_: object) -> None:
        self.time("daemon", "stop", "--keep-jobs")

    def pids(self) -> tuple[int, int]:
        """Of the daemon and of the supervisor."""
        status = json.loads(self.output("daemon", "status", "-o", "json"))
        return status["pid"], status["supervisorPid"]

    def time(self, *arguments: str | Path, output: str = os.devnull) -> float:
        return timed([self._armadactl, *arguments], self._env, output)

    def output(self, *arguments: str) -> str:
        return subprocess.check_output([self._armadactl, *arguments], env=self._env, text=True)

    def run_jobs(self, count: int, job_set: str) -> float:
        """From the submit of a job file, written out in full, to the end of its last job."""
        entry = (
            "  - podSpec:\n"
            "      containers:\n"
            "        - {name: main, image: busybox, command: [/bin/true]}\n"
        )
        path = self._folder / "jobs.yaml"
        path.write_text(f"queue: default\njobSetId: {job_set}\njobs:\n" + entry * count)
        seconds = self.time("submit", path, "--wait")
        done = self.output("get", "jobs", "--job-set", job_set, "--state", "SUCCEEDED", "-o", "id")
        if len(done.split()) != count:
            sys.exit(f"bench: {len(done.split())} of {count} jobs succeeded")
        return seconds

    def footprints(self) -> tuple[Footprint, ...]:
        """Of the daemon and of the supervisor, once they have stopped changing."""
        pids = self.pids()
        sizes: tuple[Footprint, ...] = ()
        for _ in range(10):
            time.sleep(1)
            previous, sizes = sizes, tuple(map(Footprint.of, pids))
            if sizes == previous:
                break
        return sizes


def race(turns: int, *contenders: Contender) -> list[list[float]]:
    samples: list[list[float]] = [[] for _ in contenders]
    for turn in range(turns + 1):
        for offset in range(len(contenders)):
            index = (turn + offset) % len(contenders)
            samples[index].append(contenders[index]())
    return [times[1:] for times in samples]


def describe(times: list[float]) -> str:
    median = statistics.median(times)
    scale, unit = (1, "s") if median >= 1 else (1000, "ms")
    text = f"{median * scale:.2f} {unit}"
    if len(times) == 1:
        return text
    low, _, high = statistics.quantiles(times, method="inclusive")
    return f"{text} ({low * scale:.2f}-{high * scale:.2f})"


def compare(name: str, peer: str, samples: list[list[float]], target: float | None) -> Row:
    ours, theirs = samples
    ratio = statistics.median(ours) / statistics.median(theirs)
    against = f"{peer}: {describe(theirs)}"
    row = Row(name, describe(ours), against, f"{ratio:.2f}x")
    return row if target is None else replace(row, target=f"{target:g}x", met=ratio <= target)


def print_table(rows: list[Row]) -> None:
    """As Markdown, with the columns lined up."""
    table = [["Benchmark", "Armada", "Peer", "Ratio", "Target", ""], *(r.cells() for r in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for cells in table:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|")


def describe_machine(scratch: Path) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    disk = subprocess.check_output(["df", "--output=fstype", scratch], text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cpus ({models[0] if models else platform.machine()}), "
        f"Linux {platform.release()}, state on {disk}, load {os.getloadavg()[0]:.2f} at the start"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
