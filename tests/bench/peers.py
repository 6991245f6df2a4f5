"""The programs that we are measured against. Each `run` times some /bin/true jobs on two slots.

All keep their default settings otherwise, and so none but Slurm syncs anything to disk.
"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import REPO, SLOTS, Options, plain_env, program, timed

HERE = Path(__file__).resolve().parent


def tool(options: Options, name: str) -> Path:
    path = options.bin_dir.parent / "tests/bench" / name
    return path if path.exists() else sys.exit(f"bench: no {path}; build it with scripts/test")


def installed(variable: str, name: str) -> Path:
    script = f'source "$0" && printf %s "${variable}"'
    folder = subprocess.check_output(["bash", "-c", script, REPO / "scripts/common.sh"], text=True)
    path = Path(folder, name)
    return path if path.exists() else sys.exit(f"bench: no {name}; run scripts/install-deps bench")


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def new_folder(options: Options) -> Path:
    return Path(tempfile.mkdtemp(dir=options.scratch))


def items(options: Options, count: int) -> Path:
    path = new_folder(options) / "items"
    path.write_text("x\n" * count)
    return path


def spawn_loop(options: Options, count: int) -> float:
    return timed([tool(options, "spawn_loop"), str(count), str(SLOTS)], plain_env(options.scratch))


def xargs(options: Options, count: int) -> float:
    words = [f"-P{SLOTS}", "-n1", "-a", str(items(options, count)), "/bin/true"]
    return timed([program("xargs"), *words], plain_env(options.scratch))


def gnu_parallel(options: Options, count: int) -> float:
    words = [f"-j{SLOTS}", "-a", str(items(options, count)), "/bin/true"]
    return timed([program("parallel"), *words], plain_env(options.scratch))


@contextlib.contextmanager
def task_spooler(options: Options) -> Iterator[Callable[..., float]]:
    folder = new_folder(options)
    env = {**plain_env(folder), "TS_SOCKET": str(folder / "socket"), "TS_SLOTS": str(SLOTS)}
    path = program("tsp")

    def tsp(*arguments: str) -> float:
        return timed([path, *arguments], env)

    tsp("-l")  # Starts its server.
    try:
        yield tsp
    finally:
        tsp("-K")


def spooled(options: Options, count: int) -> float:
    with task_spooler(options) as tsp:
        return sum(tsp("/bin/true") for _ in range(count)) + tsp("-w")


def pueue(options: Options, count: int) -> float:
    client, env = installed("PUEUE_ENV", "bin/pueue"), plain_env(new_folder(options))
    with subprocess.Popen(
        [client.with_name("pueued")], env=env, stderr=subprocess.DEVNULL
    ) as server:
        try:
            ask = [str(client), "parallel", str(SLOTS)]
            while subprocess.run(ask, env=env, capture_output=True, check=False).returncode != 0:
                if server.poll() is not None:
                    sys.exit("bench: pueued did not start")
                time.sleep(0.05)
            seconds = sum(timed([client, "add", "/bin/true"], env) for _ in range(count))
            # `pueue wait` looks only every two seconds.
            began = time.perf_counter()
            while True:
                tasks = json.loads(subprocess.check_output([client, "status", "--json"], env=env))
                if all("Done" in task["status"] for task in tasks["tasks"].values()):
                    return seconds + time.perf_counter() - began
                time.sleep(0.05)
        finally:
            server.terminate()


def off_the_network(options: Options, *argv: str | Path) -> float:
    """Returns what the command prints last. These listen on every address, and end with it."""
    folder = new_folder(options)
    as_root = [] if os.getuid() == 0 else ["--map-root-user"]
    private = ["unshare", *as_root, "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    prepare = ["sh", "-c", 'ip link set lo up && hostname localhost && exec "$@"', "sh"]
    env = {**plain_env(folder), "PATH": "/usr/bin:/usr/sbin:/bin:/sbin"}
    done = subprocess.run(
        [*private, *prepare, *argv],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"bench: {argv[0]} failed: {done.stderr[-2000:]}")
    return float(done.stdout.split()[-1])


def hyperqueue(options: Options, count: int) -> float:
    python = installed("HYPERQUEUE_VENV", "bin/python")
    return off_the_network(options, python, HERE / "run_hyperqueue.py", str(count), str(SLOTS))


def slurm(options: Options, count: int) -> float:
    prefix = installed("SLURM_FOLDER", "usr/bin/sbatch").parents[1]
    return off_the_network(options, HERE / "run_slurm.sh", prefix, str(count), str(SLOTS))


def sqlite_alone(options: Options, batches: list[list[bytes]]) -> float:
    """A row for each spec and a synced commit for each batch. Rows are cut out by SQLite itself."""
    size = len(batches[0][0])
    joined = [(b"".join(batch), len(batch)) for batch in batches]
    insert = f"""
        WITH RECURSIVE each(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM each WHERE n + 1 < ?2)
        INSERT INTO specs (bytes) SELECT substr(?1, 1 + n * {size}, {size}) FROM each"""
    path = new_folder(options) / "specs.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("CREATE TABLE specs (id INTEGER PRIMARY KEY, bytes BLOB)")
        os.sync()
        began = time.perf_counter()
        for batch in joined:
            database.execute(insert, batch)
        return time.perf_counter() - began


@dataclass(frozen=True)
class Peer:
    name: str
    run: Callable[[Options, int], float]
    share: int = 1  # It is given one job in so many, being slow, and its time is scaled up.
    target: float | None = 1


PEERS = [
    Peer("a posix_spawn loop", spawn_loop, target=None),
    Peer(f"xargs -P{SLOTS} -n1", xargs),
    Peer("HyperQueue", hyperqueue),
    Peer("task-spooler", spooled, 10),
    Peer("GNU parallel", gnu_parallel, 10),
    Peer("pueue", pueue, 250),
    # Its node's daemon cannot start a job without being root.
    *([Peer("Slurm", slurm, 500)] if os.getuid() == 0 else []),
]
