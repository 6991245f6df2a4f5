#!/usr/bin/python3
"""Measures armadactl and armadad beside their peers, and compares the ratios with the targets.

The contenders take turns, in rotating order, so that a machine's drift falls on all of them alike.
Each figure is a median, with the quartiles after it. The first turn only warms up.
"""

import argparse
import contextlib
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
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

    def __init__(self, options: Options) -> None:
        self._armadactl = options.bin_dir / "armadactl"
        self._folder = Path(tempfile.mkdtemp(dir=options.scratch))
        self._env = {**plain_env(self._folder), "ARMADA_HOME": str(self._folder / "state")}

    def __enter__(self) -> "Armada":
        self.time("daemon", "start", "--cpus", str(SLOTS))
        return self

    def __exit__(self, *_: object) -> None:
        self.time("daemon", "stop", "--cancel-jobs")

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
        status = json.loads(self.output("daemon", "status", "-o", "json"))
        pids = status["pid"], status["supervisorPid"]
        sizes: tuple[Footprint, ...] = ()
        for _ in range(10):
            time.sleep(1)
            previous, sizes = sizes, tuple(map(Footprint.of, pids))
            if sizes == previous:
                break
        return sizes


@contextlib.contextmanager
def task_spooler(options: Options) -> Iterator[Callable[..., float]]:
    folder = Path(tempfile.mkdtemp(dir=options.scratch))
    env = {**plain_env(folder), "TS_SOCKET": str(folder / "socket"), "TS_SLOTS": str(SLOTS)}
    path = program("tsp")

    def tsp(*arguments: str) -> float:
        return timed([path, *arguments], env)

    tsp("-l")  # Starts its server.
    try:
        yield tsp
    finally:
        tsp("-K")


@contextlib.contextmanager
def terminal() -> Iterator[str]:
    """The path of a terminal whose output is read and dropped."""
    screen, device = os.openpty()
    termios.tcsetwinsize(device, (50, 160))
    with subprocess.Popen(["cat"], stdin=screen, stdout=subprocess.DEVNULL) as reader:
        try:
            yield os.ttyname(device)
        finally:
            reader.kill()
            os.close(screen)
            os.close(device)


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


def throughput(options: Options) -> Iterator[Row]:
    """Many /bin/true jobs on two slots, durable and with logs, against xargs."""
    items = options.scratch / "items"
    items.write_text("x\n" * options.jobs)
    command = [program("xargs"), f"-P{SLOTS}", "-n1", "-a", str(items), "/bin/true"]

    # Each begins with nothing left to write, or it would pay for the turn before it.
    def ours() -> float:
        with Armada(options) as armada:
            os.sync()
            return armada.run_jobs(options.jobs, "bench")

    def xargs() -> float:
        os.sync()
        return timed(command, plain_env(options.scratch))

    samples = race(options.rounds, ours, xargs)
    yield compare(f"{options.jobs:,} jobs on {SLOTS} slots", f"xargs -P{SLOTS} -n1", samples, 1.5)


def latency(options: Options) -> Iterator[Row]:
    """One job from submit to exit, against task-spooler."""
    with Armada(options) as armada, task_spooler(options) as tsp:
        contenders = partial(armada.time, "run", "--", "true"), partial(tsp, "-f", "true")
        samples = race(options.calls, *contenders)
    yield compare("run -- true", "tsp -f true", samples, 5)


def memory(options: Options) -> Iterator[Row]:
    """Resident memory at rest: when fresh, and after many jobs."""
    limit = 30
    with Armada(options) as armada:
        sizes = {"fresh": armada.footprints()}
        armada.run_jobs(options.jobs, "bench")
        sizes[f"after {options.jobs:,} jobs"] = armada.footprints()
    for moment, (daemon, supervisor) in sizes.items():
        met = daemon.resident_mb < limit
        yield Row(f"idle daemon, {moment}", str(daemon), target=f"{limit} MB", met=met)
        yield Row(f"idle supervisor, {moment}", str(supervisor))


def history(options: Options) -> Iterator[Row]:
    """Common commands on a terminal, with many stored jobs against with one."""
    # Those that add jobs come last, so that the others find the second daemon still empty.
    commands = [
        "get jobs",
        "get jobs --job-set probe",
        "get jobs --state RUNNING",
        "describe job ID",
        "logs ID",
        "wait ID",
        "cancel job ID",
        "watch default probe --exit-if-inactive",
        "get queues",
        "daemon status",
        "run -- true",
        "submit -- true",
    ]
    with Armada(options) as full, Armada(options) as empty, terminal() as screen:
        full.run_jobs(options.stored, "history")
        for armada in (full, empty):
            armada.time("submit", "--job-set", "probe", "--wait", "--", "true")
        probes = {
            armada: armada.output("get", "jobs", "--job-set", "probe", "-o", "id").strip()
            for armada in (full, empty)
        }
        os.sync()

        # Off a terminal it prints every job, so its cost has to grow with their number.
        listings = [partial(armada.time, "get", "jobs") for armada in probes]
        name = f"{options.stored:,} stored: get jobs > FILE"
        yield compare(name, "empty", race(options.rounds, *listings), None)

        for command in commands:
            contenders = [
                partial(armada.time, *command.replace("ID", job_id).split(), output=screen)
                for armada, job_id in probes.items()
            ]
            name = f"{options.stored:,} stored: {command}"
            yield compare(name, "empty", race(options.calls, *contenders), 2)


def arrays(options: Options) -> Iterator[Row]:
    """A million elements submitted, against as many single jobs, scaled up from --stored."""
    size = 1_000_000
    entry = "  - podSpec: {containers: [{command: [/bin/true]}]}\n"
    singles = options.scratch / "singles.yaml"
    singles.write_text("queue: default\njobSetId: bench\njobs:\n" + entry * options.stored)
    until_read: list[float] = []

    def submit(*arguments: str | Path) -> tuple[float, float]:
        """Until the jobs are durable, and until a query sees them."""
        with Armada(options) as armada:
            armada.time("create", "queue", "default", "--cordon")
            os.sync()
            durable = armada.time("submit", "-o", "id", *arguments)
            return durable, durable + armada.time("get", "jobs", "--state", "RUNNING")

    def array() -> float:
        durable, read = submit("--array", f"1-{size}", "--", "/bin/true")
        until_read.append(read)
        return durable

    samples = race(options.rounds, array, lambda: submit(singles)[0] * size / options.stored)
    yield compare(f"submit --array 1-{size}", "a job file, scaled", samples, None)
    yield Row("the same, until it can be queried and start", describe(until_read[1:]))


BENCHMARKS = {each.__name__: each for each in (throughput, latency, memory, history, arrays)}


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


def main() -> int:
    listing = "\n".join(f"  {name:12}{run.__doc__}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="BENCHMARK", help="which to run (default: all)")
    add("--bin-dir", type=Path, default=REPO / "build/bin", help="where the two programs are")
    # /tmp is often in memory, where a sync costs nothing.
    add("--folder", default="/var/tmp", help="where to keep state (default: %(default)s)")
    add("--jobs", type=positive, default=10_000, help="jobs in a stream (default: %(default)s)")
    add("--stored", type=positive, default=100_000, help="jobs in history (default: %(default)s)")
    add("--rounds", type=positive, default=5, help="turns at a stream (default: %(default)s)")
    add("--calls", type=positive, default=100, help="turns at a command (default: %(default)s)")
    add("--check", action="store_true", help="exit with 1 if a target is missed")
    args = parser.parse_args()
    if unknown := set(args.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    if not (args.bin_dir / "armadactl").exists():
        parser.error(f"no armadactl in {args.bin_dir}; run scripts/quickstart, or give --bin-dir")

    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="armada-bench-", dir=args.folder) as folder:
        scratch = Path(folder).resolve()
        machine = describe_machine(scratch)
        options = Options(
            args.bin_dir.resolve(), scratch, args.jobs, args.stored, args.rounds, args.calls
        )
        for name in args.names or BENCHMARKS:
            print(f"Measuring {name}", file=sys.stderr)
            rows += BENCHMARKS[name](options)
    print(f"\n{machine}\n")
    print_table(rows)
    return 1 if args.check and any(row.met is False for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
