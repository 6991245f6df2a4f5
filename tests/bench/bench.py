#!/usr/bin/python3
"""Measures armadactl and armadad beside their peers, and compares the ratios with the targets.

The contenders take turns, in rotating order, so that a machine's drift falls on all of them alike.
Each figure is a median, with the quartiles after it. The first turn only warms up.
"""

import argparse
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import grpc

import peers
from measuring import (
    REPO,
    SLOTS,
    Armada,
    Options,
    Row,
    compare,
    describe,
    describe_machine,
    positive,
    print_table,
    race,
)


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


def throughput(options: Options) -> Iterator[Row]:
    """Many /bin/true jobs on two slots, durable and with logs, against each peer."""

    # Each begins with nothing left to write, or it would pay for the turn before it.
    def ours(**variables: str) -> float:
        with Armada(options, **variables) as armada:
            os.sync()
            return armada.run_jobs(options.jobs, "bench")

    def theirs(peer: peers.Peer) -> float:
        count = max(options.jobs // peer.share, SLOTS)
        os.sync()
        return peer.run(options, count) * options.jobs / count

    slow_disk = partial(ours, LD_PRELOAD=str(peers.tool(options, "libslow_sync.so")))
    others = [partial(theirs, peer) for peer in peers.PEERS]
    usual, slowed, *rest = race(options.rounds, ours, slow_disk, *others)
    name = f"{options.jobs:,} jobs on {SLOTS} slots"
    for peer, times in zip(peers.PEERS, rest, strict=True):
        scaled = f" (a {peer.share}th, scaled)" if peer.share > 1 else ""
        yield compare(name, peer.name + scaled, [usual, times], peer.target)
    yield compare("the same, if a sync takes 10 ms", "this disk", [slowed, usual], 1.3)


def latency(options: Options) -> Iterator[Row]:
    """One job from submit to exit, against task-spooler; and with no daemon running."""
    with Armada(options) as armada, peers.task_spooler(options) as tsp:
        run = partial(armada.time, "run", "--", "true")
        yield compare(
            "run -- true", "tsp -f true", race(options.calls, run, partial(tsp, "-f", "true")), 4
        )

        def cold() -> float:
            pids = armada.pids()
            armada.time("daemon", "stop")
            while any(peers.is_running(pid) for pid in pids):
                time.sleep(0.005)
            return run()

        [times] = race(options.calls // 5 + 1, cold)
    met = statistics.median(times) < 0.15
    yield Row("the same, starting the daemon", describe(times), target="150 ms", met=met)


def distinct_file(options: Options, count: int) -> Path:
    """A job file in which no two jobs are alike."""
    entry = """\
  - podSpec:
      containers:
        - name: main
          image: busybox
          command: [echo, "{}"]
          resources:
            requests: {{cpu: 1, memory: 64Mi}}
"""
    path = options.scratch / f"distinct-{count}.yaml"
    path.write_text(
        "queue: default\njobSetId: bench\njobs:\n" + "".join(map(entry.format, range(count)))
    )
    return path


def encode_submit(text: str) -> bytes:
    command = ["protoc", "--encode=api.JobSubmitRequest", "core/api/proto/armada/submit.proto"]
    return subprocess.check_output(command, input=text.encode(), cwd=REPO)


def race_submits(options: Options, what: str, word: str, label: str) -> Row:
    """Each job has its number where `word` or `label` has ########."""
    count, size = 10 * options.jobs, 1000
    wanted = {"cpu": "1", "memory": "64Mi"}.items()
    amounts = " ".join(f'requests {{ key: "{k}" value {{ string: "{v}" }} }}' for k, v in wanted)
    container = (
        f'name: "main" image: "busybox" command: ["echo", "{word}"] resources {{ {amounts} }}'
    )
    labels = f'labels {{ key: "n" value: "{label}" }}' if label else ""
    one = encode_submit(
        f"job_request_items {{ {labels} pod_spec {{ containers {{ {container} }} }} }}"
    )
    specs = [one.replace(b"########", b"%08d" % number) for number in range(count)]
    batches = [specs[first : first + size] for first in range(0, count, size)]
    head = encode_submit('queue: "default" job_set_id: "bench"')
    requests = [head + b"".join(batch) for batch in batches]
    query = encode_submit('queue: "default"')  # The same bytes as a request for that queue.

    def through_api() -> float:
        with (
            Armada(options) as armada,
            grpc.insecure_channel(f"unix:{armada.home}/armadad.sock") as channel,
        ):
            armada.time("create", "queue", "default", "--cordon")
            os.sync()
            began = time.perf_counter()
            for request in requests:
                channel.unary_unary("/api.Submit/SubmitJobs")(request)
            channel.unary_unary("/api.Submit/GetQueue")(query)  # It waits for the views.
            return time.perf_counter() - began

    samples = race(options.rounds, through_api, partial(peers.sqlite_alone, options, batches))
    return compare(f"{count:,} specs with their own {what}", "SQLite alone", samples, 2.5)


def submits(options: Options) -> Iterator[Row]:
    """Distinct pod specs through Armada's API, against SQLite alone; and as a job file."""
    yield race_submits(options, "argument", word="########", label="")
    yield race_submits(options, "label", word="word", label="########")

    count = 10 * options.jobs
    peaks: dict[Path, list[float]] = {}

    def from_file(path: Path) -> float:
        with Armada(options) as armada:
            armada.time("create", "queue", "default", "--cordon")
            os.sync()
            seconds = armada.time("submit", "-o", "id", path)
            status = Path(f"/proc/{armada.pids()[0]}/status").read_text()
            peaks.setdefault(path, []).append(int(status.partition("VmHWM:")[2].split()[0]) / 1000)
            return seconds

    files = [distinct_file(options, each) for each in (count, options.jobs)]
    samples = race(options.rounds, *(partial(from_file, path) for path in files))
    yield compare(f"a job file of {count:,}", "a tenth of it", samples, 11)
    large, small = (statistics.median(peaks[path]) for path in files)
    ratio = large / small
    yield Row(
        "the daemon's peak",
        f"{large:.0f} MB",
        f"{small:.0f} MB",
        f"{ratio:.2f}x",
        "11x",
        ratio <= 11,
    )


def backlog(options: Options) -> Iterator[Row]:
    """Many distinct queued jobs: memory, and the time to serve again after kill -9."""
    size = max(options.stored // 10, 1)
    with Armada(options) as armada:
        armada.time("create", "queue", "default", "--cordon")
        path = distinct_file(options, size)
        for _ in range(10):
            armada.time("submit", "-o", "id", path)
        armada.time("get", "jobs", "--state", "RUNNING")
        resident = armada.footprints()[0]

        def restart() -> float:
            pid = armada.pids()[0]
            began = time.perf_counter()
            os.kill(pid, signal.SIGKILL)
            armada.time("submit", "--", "true")
            armada.time("get", "jobs", "--state", "RUNNING")
            return time.perf_counter() - began

        [times] = race(options.rounds, restart)
    name = f"{10 * size:,} queued"
    yield Row(f"{name}, resident", str(resident), target="300 MB", met=resident.resident_mb < 300)
    yield Row(
        f"{name}, kill -9 to a submit and a query",
        describe(times),
        target="3 s",
        met=statistics.median(times) < 3,
    )


def cpu_seconds(pids: tuple[int, ...]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((path / "schedstat").read_text().split()[0]) for path in threads) / 1e9


def memory(options: Options) -> Iterator[Row]:
    """Memory and cpu time at rest: when fresh, and after many jobs."""
    limit = 30
    with Armada(options) as armada:
        sizes = {"fresh": armada.footprints()}
        armada.run_jobs(options.jobs, "bench")
        sizes[f"after {options.jobs:,} jobs"] = armada.footprints()
        pids = armada.pids()
        before = cpu_seconds(pids)
        time.sleep(20)
        used = (cpu_seconds(pids) - before) / 20
    yield Row("cpu time of both, idle", f"{used:.4%}", target="0.01%", met=used < 1e-4)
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
        # To run them all would take a quarter of an hour.
        full.run_jobs(options.jobs, "ran")
        full.time("create", "queue", "held", "--cordon")
        rest = f"1-{max(options.stored - options.jobs, 1)}"
        full.time(
            "submit", "--queue=held", "--job-set=rest", "-o=id", "--array", rest, "--", "true"
        )
        full.time("cancel", "job-set", "held", "rest")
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
    """A million elements submitted, against as many single jobs, scaled up from a tenth."""
    size = 1_000_000
    entry = "  - podSpec: {containers: [{command: [/bin/true]}]}\n"
    singles = options.scratch / "singles.yaml"
    singles.write_text("queue: default\njobSetId: bench\njobs:\n" + entry * (size // 10))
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

    samples = race(options.rounds, array, lambda: submit(singles)[0] * 10)
    yield compare(f"submit --array 1-{size}", "a job file, scaled", samples, None)
    yield Row("the same, until it can be queried and start", describe(until_read[1:]))


BENCHMARKS = {
    each.__name__: each for each in (throughput, latency, submits, backlog, memory, history, arrays)
}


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
    add(
        "--stored",
        type=positive,
        default=1_000_000,
        help="jobs queued or ended (default: %(default)s)",
    )
    add("--rounds", type=positive, default=5, help="turns at a stream (default: %(default)s)")
    add("--calls", type=positive, default=100, help="turns at a command (default: %(default)s)")
    add("--check", action="store_true", help="exit with 1 if a target is missed")
    args = parser.parse_args()
    if unknown := set(args.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    if not (args.bin_dir / "armadactl").exists():
        parser.error(f"no armadactl in {args.bin_dir}; run scripts/quickstart, or give --bin-dir")

    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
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
