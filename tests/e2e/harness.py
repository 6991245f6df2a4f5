"""Drives the real armadactl and armadad, the way that a user would."""

import base64
import contextlib
import fcntl
import functools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("ARMADA_BUILD_DIR", REPO / "build")).resolve()
BIN_DIR = Path(os.environ.get("ARMADA_BIN_DIR", BUILD_DIR / "bin")).resolve()

# Only a hang should reach this, however slow or busy the machine.
PATIENCE_SECONDS = 60

ULID = r"[0-7][0-9a-hjkmnp-tv-z]{25}"
UNKNOWN_ID = "01arz3ndektsv4rrffq69g5fav"
MIB = 1 << 20

# A job that ends only when it is made to.
FOREVER = "exec sleep 3600"


@functools.cache
def is_sanitised():
    """Whether the programs carry a sanitiser, whose own memory dwarfs theirs."""
    program = (BIN_DIR / "armadad").read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program


def hold_memory(mebibytes, then="pass"):
    return f"/usr/bin/python3 -c \"import time; held = b'x' * {mebibytes * MIB}; {then}\""


def numbers(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def ask_common_sh(command):
    """What a shell command prints, given the variables and functions of scripts/common.sh."""
    script = f'source "$0" && {command}'
    return subprocess.check_output(["bash", "-c", script, REPO / "scripts/common.sh"], text=True)


def until(condition, what):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    delay = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting until {what}")
        time.sleep(delay)
        delay = min(delay * 1.5, 0.1)
    return value


def require(condition, what):
    """Skips, with the reason, where the machine lacks something. CI as root may lack nothing."""
    __tracebackhide__ = True  # So that the report names the test.
    if condition:
        return
    if os.environ.get("CI") and os.getuid() == 0:
        pytest.fail(f"this test needs {what}")
    pytest.skip(f"needs {what}")


# Processes


def _stat(pid):
    """The fields of /proc/PID/stat from the state on, or None once the process is reaped."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split() or None
    except (FileNotFoundError, ProcessLookupError):
        return None


def alive(pid):
    fields = _stat(pid)
    # A process shows as a zombie once its first thread has ended, though others still run.
    return fields is not None and (fields[0] not in b"ZX" or int(fields[17]) > 1)


# Servers that outlast a test, with their children.
SPARED = set()


def descendants():
    """All that this process has started. It is a subreaper, so daemons stay among them."""
    children = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if pid not in SPARED and (fields := _stat(pid)):
            children.setdefault(int(fields[1]), []).append(pid)
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found += children.get(pid, [])
    return [pid for pid in found if alive(pid)]


def kill(pid, number=signal.SIGKILL):
    os.kill(pid, number)
    until(lambda: not alive(pid), f"process {pid} is gone")


def freeze(pid):
    """Stops a process. Its threads run on for a while after the signal is sent."""
    os.kill(pid, signal.SIGSTOP)

    def stopped():
        states = [_stat(f"{pid}/task/{task}") for task in os.listdir(f"/proc/{pid}/task")]
        return all(fields is None or fields[0] in b"TZX" for fields in states)

    until(stopped, f"process {pid} has stopped")


def memory_bytes(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


def threads(pid):
    return len(os.listdir(f"/proc/{pid}/task"))


def _kill_descendants():
    pids = descendants()
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return not pids


# Job files


def container(script, name="main", **fields):
    """A container that runs `script` in sh, as written: Kubernetes would expand its $(...)."""
    command = ["sh", "-c", script.replace("$", "$$")]
    return {"name": name, "image": "busybox", "command": command, **fields}


def pod(*containers, **fields):
    return {"podSpec": {"containers": list(containers), **fields}}


def job(script="true", requests=None, **fields):
    resources = {"resources": {"requests": requests}} if requests else {}
    return {**pod(container(script, **resources)), **fields}


def gang(name, size):
    return {"armadaproject.io/gangId": name, "armadaproject.io/gangCardinality": str(size)}


def job_file(jobs, queue="default", job_set="default"):
    return json.dumps({"queue": queue, "jobSetId": job_set, "jobs": jobs}, indent=1)


# The sandbox


@dataclass(frozen=True)
class User:
    uid: int
    gid: int

    @property
    def prefix(self):
        """Popen's `user` would make it fork, at which gRPC restarts its threads, and may abort."""
        if self.uid == os.getuid():
            return []
        return ["/usr/bin/setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"]

    @contextlib.contextmanager
    def impersonated(self):
        """Makes this process pass for the user, as to the peer of a socket."""
        os.seteuid(self.uid)
        try:
            yield
        finally:
            os.seteuid(os.getuid())


INVOKER = User(os.getuid(), os.getgid())
NOBODY = User(65534, 65534)


@dataclass(frozen=True)
class Result:
    code: int
    raw_stdout: bytes
    raw_stderr: bytes

    @property
    def stdout(self):
        return self.raw_stdout.decode(errors="replace")

    @property
    def stderr(self):
        return self.raw_stderr.decode(errors="replace")

    def expect(self, code):
        """`code` is an exit code, or None for any."""
        assert code in (None, self.code), (
            f"exit {self.code}, not {code}\nstdout: {self.stdout[-2000:]}\n"
            f"stderr: {self.stderr[-2000:]}"
        )
        return self


class Background:
    """A command that is still running. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, process, stdout_path, stderr_path):
        self.process = process
        self._paths = stdout_path, stderr_path

    def so_far(self):
        return Result(self.process.poll(), *(path.read_bytes() for path in self._paths))

    def await_output(self, text):
        def printed():
            result = self.so_far()
            found = text in result.stdout + result.stderr
            assert found or result.code is None, f"ended without printing {text!r}: {result}"
            return found

        until(printed, f"the command prints {text!r}")

    def finish(self, code=0):
        self.process.wait(PATIENCE_SECONDS)
        return self.so_far().expect(code)


class Gate:
    """Holds back any script that runs `gate.wait`, until it is opened."""

    def __init__(self, path):
        self._fd = os.open(path, os.O_CREAT | os.O_RDONLY, 0o644)
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        self.wait = f"flock --shared {path} true"

    def open(self):
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def discard(self):
        os.close(self._fd)


class Sandbox:
    """One user's home, state folder and working folder. Calling it runs armadactl there."""

    def __init__(self, user, bin_dir):
        self.user = user
        self.bin_dir = bin_dir
        self.root = Path(tempfile.mkdtemp(prefix="armada-e2e-")).resolve()
        os.chown(self.root, user.uid, user.gid)
        self.work = self.folder("work")
        self.user_home = self.folder("home")
        self.env = {
            "PATH": f"{bin_dir}:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(self.user_home),
            "ARMADA_HOME": str(self.root / "state"),
            **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
        }
        self.prefix = []  # Put before every command, as to enter a namespace.
        self.others = []  # Sandboxes of more daemons, within this one's folder.
        self._background = []
        self._gates = []

    @property
    def home(self):
        return Path(self.env["ARMADA_HOME"])

    def folder(self, name):
        path = self.root / name
        path.mkdir()
        os.chown(path, self.user.uid, self.user.gid)
        return path

    def write(self, name, content, mode=0o644):
        path = self.work / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        os.chown(path, self.user.uid, self.user.gid)
        return path

    def lines(self, name):
        """What jobs have appended to a file in the working folder."""
        path = self.work / name
        return path.read_text().splitlines() if path.exists() else []

    def await_lines(self, name, count=1):
        until(lambda: len(self.lines(name)) >= count, f"{name} has {count} lines")
        return self.lines(name)

    def await_pids(self, name="pids", count=1):
        return [int(line) for line in self.await_lines(name, count)]

    def gate(self):
        self._gates.append(Gate(self.root / f"gate-{len(self._gates)}"))
        return self._gates[-1]

    # Commands

    def popen(self, *argv, env=None, user=None, **options):
        """A value of None in `env` unsets the variable."""
        merged = {**self.env, **(env or {})}
        prefix = [*(user or self.user).prefix, *self.prefix]
        return subprocess.Popen(
            [*prefix, *(word if isinstance(word, bytes) else str(word) for word in argv)],
            env={name: str(value) for name, value in merged.items() if value is not None},
            start_new_session=True,
            **{"cwd": self.work, "stdin": subprocess.DEVNULL, **options},
        )

    def execute(self, *argv, code=0, stdin=b"", **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = self.popen(*argv, **pipes, **options)
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        output = process.communicate(data, timeout=PATIENCE_SECONDS)
        return Result(process.returncode, *output).expect(code)

    def __call__(self, *arguments, **options):
        return self.execute("armadactl", *arguments, **options)

    def spawn(self, *arguments, program="armadactl", **options):
        paths = [self.root / f"{stream}-{len(self._background)}" for stream in ("out", "err")]
        with paths[0].open("wb") as stdout, paths[1].open("wb") as stderr:
            process = self.popen(program, *arguments, stdout=stdout, stderr=stderr, **options)
        self._background.append(Background(process, *paths))
        return self._background[-1]

    # The daemon

    def start(self, *flags, cpus=2):
        self("daemon", "start", "--cpus", cpus, *flags)

    def configure(self, text):
        if not self.home.exists():
            self.folder(self.home.name)
        self.write(self.home / "config.yaml", text)

    def status(self, **options):
        return json.loads(self("daemon", "status", "-o", "json", **options).stdout)

    def daemon_runs(self):
        code = self("daemon", "status", code=None).code
        assert code in (0, 3)
        return code == 0

    def crash(self):
        kill(self.status()["pid"])

    def stop(self):
        """Returns once the supervisor has gone too, so that the state folder is at rest."""
        status = self.status()
        self("daemon", "stop")
        pids = status["pid"], status["supervisorPid"]
        until(lambda: not any(map(alive, pids)), "the daemon and the supervisor are gone")

    # Jobs

    def submit(self, script, *options):
        return self("submit", "-o", "id", *options, "--", "sh", "-c", script).stdout.strip()

    def submit_jobs(self, jobs, **target):
        ids = self("submit", "-", "-o", "id", stdin=job_file(jobs, **target)).stdout.split()
        assert len(ids) == len(jobs)
        return ids

    def run_job(self, spec):
        """Submits one job of a job file, and returns it once it has ended."""
        [job_id] = self.submit_jobs([spec])
        return self.ended(job_id)

    def jobs(self, *filters, **options):
        return json.loads(self("get", "jobs", "-o", "json", *filters, **options).stdout)

    def job(self, job_id):
        [found] = [item for item in self.jobs() if item["id"] == job_id]
        return found

    def states(self, *ids):
        states = {item["id"]: item["state"] for item in self.jobs()}
        return [states[job_id] for job_id in ids]

    def await_state(self, state, *ids):
        until(lambda: set(self.states(*ids)) == {state}, f"{ids} are {state}")

    def ended(self, job_id):
        code = self("wait", job_id, code=None).code
        found = self.job(job_id)
        assert code == (0 if found["state"] == "SUCCEEDED" else 1), found
        return found

    def logs(self, job_id, *options):
        return self("logs", *options, job_id).stdout

    def close(self):
        """Ends all that the test started, and returns what the daemon logged."""
        try:
            # Stopping first lets the supervisor remove its cgroups, and sanitisers report leaks.
            for each in (self, *self.others):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    each("--context", "local", "daemon", "stop", "--cancel-jobs", code=None)
        finally:
            until(_kill_descendants, "the test's processes are gone")
        for command in self._background:
            command.process.wait()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0] != 0:
                pass
        for gate in self._gates:
            gate.discard()
        log = "".join(path.read_text(errors="replace") for path in self.root.rglob("armadad.log"))
        shutil.rmtree(self.root)
        return log


def certify(armada, name):
    """Returns the certificate, which is its own authority, and its key."""
    paths = [armada.work / f"{name}.{suffix}" for suffix in ("crt", "key")]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", paths[1]]
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    armada.execute("openssl", "req", "-x509", *key, *subject, "-out", paths[0])
    return paths


def log_position(armada):
    """That of the last record in the event log, so it moves if anything at all is changed."""
    with contextlib.closing(sqlite3.connect(armada.home / "log.db")) as log:
        return log.execute("SELECT max(position) FROM records").fetchone()[0]


def edit_database(armada, name, statement):
    """As the daemon's user, or it could not open the files that SQLite makes beside this one."""
    with (
        armada.user.impersonated(),
        contextlib.closing(sqlite3.connect(armada.home / name, isolation_level=None)) as database,
    ):
        database.execute(statement)
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def describe(armada, job_id):
    return json.loads(armada("describe", "job", job_id, "-o", "json").stdout)


def outcome(item):
    return item["state"], item["cause"], item["exitCode"]
