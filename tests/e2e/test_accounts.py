"""Whose rights a job from the network gets. The accounts are ones that every Debian system has."""

import fcntl
import hashlib
import json
import os
import pwd
import re
import shlex
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest

from harness import (
    FOREVER,
    PATIENCE_SECONDS,
    Gate,
    alive,
    container,
    hold_memory,
    job_file,
    kill,
    outcome,
    pod,
    require,
    until,
)

PORT = ["--grpc-listen", "127.0.0.1:0"]
KEYS = ["process.accounts", "process.defaultAccount", "process.shareOwnAccount"]
USERS = ["submitter", "guest", "root"]
RLIMIT_LOCKS = 10


def token_of(user):
    return f"the-long-test-token-of-the-user-{user}"


LOGINS = {
    "tokenAuth": {
        "users": {
            user: {"tokenSha256": hashlib.sha256(token_of(user).encode()).hexdigest()}
            for user in USERS
        }
    },
    "permissionGroupMapping": {"submit_any_jobs": ["everyone"], "create_queue": ["everyone"]},
}


def field(number, *parts):
    """A protobuf field that holds text or a message."""
    body = b"".join(part if isinstance(part, bytes) else part.encode() for part in parts)
    length, size = bytearray(), len(body)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + body


def submit_as(armada, user, script):
    command = [field(3, word) for word in container(script)["command"]]
    item = field(2, field(2, field(1, "main"), field(2, "busybox"), *command))
    with grpc.insecure_channel(armada.status()["grpcAddress"]) as channel:
        reply = channel.unary_unary("/api.Submit/SubmitJobs")(
            field(1, "default") + field(2, "default") + field(3, item),
            metadata=[("authorization", f"Bearer {token_of(user)}")],
            timeout=PATIENCE_SECONDS,
        )
    return reply[-26:].decode()


def output_as(armada, user, script):
    job_id = submit_as(armada, user, script)
    assert armada.ended(job_id)["state"] == "SUCCEEDED", armada("logs", job_id)
    return armada.logs(job_id).strip()


def configure(armada, process, **sections):
    armada.configure(json.dumps({"process": process, **sections}))


def python(program):
    return f"/usr/bin/python3 -c {shlex.quote(program)}"


def on_the_port(armada):
    """The environment for a client of the port. Only the name localhost turns TLS off."""
    return {"ARMADAURL": armada.status()["grpcAddress"].replace("127.0.0.1", "localhost")}


class Server:
    """A root daemon whose anonymous callers are `nobody`. Calling it runs armadactl on its port."""

    def __init__(self, armada, public):
        self.local = armada
        self.public = public
        self.scratch = public / "scratch"
        self.scratch.mkdir()
        self._gates = []

    def configure(self, process, **sections):
        configure(self.local, {"accountScratchFolder": str(self.scratch), **process}, **sections)

    def start(self, cpus=4):
        self.configure({"accounts": {"anonymous": "nobody"}})
        self.local.start(*PORT, "--allow-anonymous", cpus=cpus)
        return self

    def __call__(self, *arguments, **options):
        env = on_the_port(self.local)
        return self.local(*arguments, env=env, **options)

    def run(self, script, **options):
        return self("run", "--", "sh", "-c", script, **options)

    def submit(self, script, *options):
        return self("submit", "-o", "id", *options, "--", "sh", "-c", script).stdout.strip()

    def submit_job(self, spec):
        return self("submit", "-", "-o", "id", stdin=job_file([spec])).stdout.strip()

    def await_words(self, job_id, count=1):
        until(lambda: len(self.local.logs(job_id).split()) >= count, f"{job_id} prints enough")
        return self.local.logs(job_id).split()

    def await_pids(self, job_id, count=1):
        return [int(word) for word in self.await_words(job_id, count)]

    def await_no_scratch(self):
        until(lambda: not any(self.scratch.iterdir()), "the scratch folders are gone")

    def gate(self):
        self._gates.append(Gate(self.public / f"gate-{len(self._gates)}"))
        return self._gates[-1]

    def close(self):
        self.local("daemon", "stop", "--cancel-jobs", code=None)
        for gate in self._gates:
            gate.discard()


@pytest.fixture
def idle(armada_once):
    require(os.getuid() == 0, "root, to switch accounts")
    with tempfile.TemporaryDirectory(prefix="armada-accounts-", dir="/tmp") as public:
        os.chmod(public, 0o755)
        server = Server(armada_once, Path(public).resolve())
        yield server
        server.close()


@pytest.fixture
def server(idle):
    return idle.start()


# Consent


def test_a_login_alone_runs_nothing(armada):
    configure(armada, {}, auth=LOGINS)
    warning = armada("daemon", "start", *PORT).stderr

    # Being named like the daemon's user is no help.
    for user in ("submitter", "root"):
        with pytest.raises(grpc.RpcError) as refusal:
            submit_as(armada, user, "true")
        assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED
        assert [key for key in KEYS if key not in refusal.value.details()] == []

    assert [key for key in KEYS if key not in warning] == []
    assert armada.jobs() == []
    assert armada("run", "--", "id", "-u").stdout == f"{armada.user.uid}\n"


def test_the_daemons_account_can_be_shared_outright(armada):
    configure(armada, {"shareOwnAccount": True}, auth=LOGINS)

    warning = armada("daemon", "start", *PORT).stderr

    name = pwd.getpwuid(armada.user.uid).pw_name
    assert re.search(f"shareOwnAccount.*can run commands as {name}", warning)
    assert output_as(armada, "submitter", "id -u") == str(armada.user.uid)


def test_anonymous_access_is_consent_for_anonymous_callers_only(armada_once):
    configure(armada_once, {}, auth=LOGINS)
    armada_once.start(*PORT, "--allow-anonymous")
    client = on_the_port(armada_once)

    job_id = armada_once("submit", "-o", "id", "--", "id", "-u", env=client).stdout.strip()

    assert armada_once.logs(job_id, "-f") == f"{os.getuid()}\n"
    with pytest.raises(grpc.RpcError, match="has no account"):
        submit_as(armada_once, "submitter", "true")


def test_a_queued_job_does_not_outlast_its_consent(armada):
    configure(armada, {"shareOwnAccount": True}, auth=LOGINS, node={"cordoned": True})
    armada.start(*PORT)
    remote = submit_as(armada, "submitter", f"echo ran > {armada.work}/ran")
    local = armada.submit("true")

    configure(armada, {}, auth=LOGINS, node={"cordoned": True})
    assert re.search("process.accounts.*daemon restart", armada("daemon", "reload").stderr)
    configure(armada, {}, auth=LOGINS)
    armada("daemon", "restart")

    item = armada.ended(remote)
    assert outcome(item)[:2] == ("FAILED", "FailedToStart")
    assert "has no account" in item["reason"]
    assert armada.lines("ran") == []
    assert armada.ended(local)["state"] == "SUCCEEDED"


def test_a_queued_job_gets_the_account_in_force_at_its_start(idle):
    idle.configure({}, node={"cordoned": True})
    idle.local.start(*PORT, "--allow-anonymous")
    job_id = idle.submit("id -un")

    idle.configure({"defaultAccount": "daemon"})
    idle.local("daemon", "restart")

    assert idle.local.logs(job_id, "-f") == "daemon\n"


def test_each_user_gets_their_account_and_the_socket_keeps_its_own(idle):
    accounts = {"submitter": "daemon", "root": "bin"}
    idle.configure({"accounts": accounts, "defaultAccount": "nobody"}, auth=LOGINS)
    assert "warning" not in idle.local("daemon", "start", *PORT).stderr

    names = [output_as(idle.local, user, "id -un") for user in USERS]

    assert names == ["daemon", "nobody", "bin"]
    assert idle.local("run", "--", "id", "-un").stdout == "root\n"


def test_a_user_who_is_not_listed_is_refused(idle):
    idle.configure({"accounts": {"submitter": "daemon"}}, auth=LOGINS)
    idle.local.start(*PORT)

    with pytest.raises(grpc.RpcError, match="user guest has no account"):
        submit_as(idle.local, "guest", "true")

    assert idle.local.jobs() == []


# The configuration


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("accounts:\n    guest: no-such-account", r":3: process.accounts.guest: .*no account"),
        ("accounts:\n    guest: root", r":3: process.accounts.guest: .*root's rights"),
        ("accounts:\n    guest:", r":3: process.accounts.guest: .*names no account"),
        ("accounts: [nobody]", r":2: process.accounts: .*map"),
        ("defaultAccount: root", r":2: process.defaultAccount: .*root's rights"),
        ("defaultAccount: ''", r":2: process.defaultAccount: "),
        ("defaultAccount: nobody\n  shareOwnAccount: true", r":3: .*shareOwnAccount: .*keep one"),
    ],
)
def test_a_bad_account_is_refused_with_its_line(armada_once, lines, problem):
    armada_once.configure(f"process:\n  {lines}\n")

    assert re.search(problem, armada_once.execute("armadad", "--check", code=2).stderr)


@pytest.mark.parametrize("armada", ["user"], indirect=True)
def test_switching_accounts_needs_root(armada):
    armada.configure("process:\n  defaultAccount: daemon\n")

    result = armada("daemon", "start", code=2)

    assert re.search(":2: process.defaultAccount: only root.*shareOwnAccount", result.stderr)
    assert not armada.daemon_runs()


@pytest.mark.parametrize(
    ("prefix", "problem"),
    [
        (["setpriv", "--bounding-set=-kill"], "needs the capabilities"),
        (["unshare", "--map-root-user"], "does not let a job switch"),
    ],
    ids=["without a capability", "in a user namespace"],
)
def test_a_root_with_too_few_rights_is_refused(idle, prefix, problem):
    require(idle.local.execute(*prefix, "true", code=None).code == 0, " ".join(prefix))
    idle.configure({"defaultAccount": "nobody"})

    assert problem in idle.local.execute(*prefix, "armadad", "--check", code=2).stderr


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda scratch: scratch.rmdir(), "there is no folder"),
        (lambda scratch: scratch.chmod(0o777), "replace what is in it"),
        (lambda scratch: scratch.parent.chmod(0o700), "closed to other accounts"),
        (lambda scratch: os.chown(scratch.parent, 65534, -1), "does not belong to root"),
    ],
    ids=["missing", "open", "closed", "foreign"],
)
def test_an_unsafe_place_for_scratch_is_refused(idle, spoil, problem):
    idle.configure({"defaultAccount": "nobody"})
    spoil(idle.scratch)

    result = idle.local.execute("armadad", "--check", code=2)

    assert re.search(f"process.accountScratchFolder: .*{problem}", result.stderr)


# What such a job gets


def test_a_job_has_the_accounts_identity_and_nothing_of_roots(idle):
    # Groups and capabilities of the daemon's that a mere setuid would pass on.
    idle.local.prefix = ["setpriv", "--groups=0,6", "--securebits=+no_setuid_fixup"]
    idle.local.prefix += ["--inh-caps=+chown", "--ambient-caps=+chown"]
    idle.start()

    lines = idle.run("cat /proc/self/status; env | sed 's/=/:/'").stdout.splitlines()

    facts = {line.partition(":")[0]: line.partition(":")[2].split() for line in lines}
    nobody = pwd.getpwnam("nobody")
    assert facts["Uid"] == [str(nobody.pw_uid)] * 4
    assert facts["Gid"] == [str(nobody.pw_gid)] * 4
    assert set(map(int, facts["Groups"])) == set(os.getgrouplist("nobody", nobody.pw_gid))
    assert {int(facts[f"Cap{kind}"][0], 16) for kind in ("Inh", "Prm", "Eff", "Amb")} == {0}
    assert facts["NoNewPrivs"] == ["1"]
    assert facts["USER"] == facts["LOGNAME"] == ["nobody"]
    assert idle.run("ls /proc/$$/fd").stdout.split() == ["0", "1", "2"]


def test_a_job_has_a_private_folder_that_is_removed(server):
    script = 'echo kept > "$TMPDIR/file"; touch here; echo "$HOME"; pwd -P; stat -c "%U %a" ~ .. .'
    job_id = server.submit_job(pod(container(script, workingDir="./a//b")))

    home, folder, *modes = server.local.logs(job_id, "-f").splitlines()

    assert Path(home).parents[1] == server.scratch
    assert folder == f"{home}/a/b"
    assert modes == ["nobody 700"] * 3
    server.await_no_scratch()


def test_scratch_is_under_var_tmp_unless_configured(idle):
    configure(idle.local, {"defaultAccount": "nobody"})
    idle.local.start(*PORT, "--allow-anonymous")

    enclosure = Path(idle.run("pwd").stdout.strip()).parent

    assert enclosure.parent == Path("/var/tmp").resolve()
    until(lambda: not enclosure.exists(), "the scratch folder is gone")


def test_a_job_can_open_its_output_by_name(server):
    result = server.run("echo 1; echo 2 >> /dev/stdout; echo 3 > /dev/stderr")

    assert (result.stdout, result.stderr) == ("1\n2\n", "3\n")
    assert {path.owner() for path in server.local.home.rglob("*")} == {"root"}


def test_a_job_reaches_neither_the_daemon_nor_another_account(idle):
    idle.local.root.chmod(0o755)  # So that only the state folder's own mode protects it.
    idle.configure({"accounts": {"submitter": "daemon", "guest": "nobody"}}, auth=LOGINS)
    idle.local.start(*PORT)
    other = submit_as(idle.local, "submitter", f"echo secret > file; echo $PWD $$; {FOREVER}")
    folder, pid = idle.await_words(other, 2)
    home = idle.local.home
    attempts = [
        f"socket.socket(socket.AF_UNIX).connect('{home}/armadad.sock')",
        f"socket.socket(socket.AF_UNIX).connect('{home}/supervisor.sock')",
        f"open('{home}/config.yaml')",
        f"open('{folder}/file')",
        f"open('/proc/{pid}/fd/1')",
        f"os.kill({pid}, 0)",
        f"os.kill({idle.local.status()['supervisorPid']}, 0)",
        "os.rename(os.getcwd(), os.getcwd() + '-moved')",
    ]

    script = "; ".join(f"{python(f'import os, socket; {a}')} 2>&1 | tail -1" for a in attempts)
    errors = output_as(idle.local, "guest", script).splitlines()

    assert [error.partition(":")[0] for error in errors] == ["PermissionError"] * len(attempts)
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_failure_to_start_tells_nothing_that_the_account_could_not_see(server):
    def reason(*command, code):
        server("run", "--", *command, code=code)
        return server.local.jobs()[-1]["reason"].replace(command[0], "PATH")

    hidden = str(server.local.home / "blobs")
    assert reason(hidden, code=126) == reason(f"{hidden}-absent", code=126)
    assert "it is a folder" in reason("/usr", code=126)
    assert "not found" in reason("no-such-program", code=127)
    too_long = server.submit_job(pod(container("true", workingDir="a/" + "b" * 300)))
    assert "File name too long" in server.local.ended(too_long)["reason"]
    server.await_no_scratch()


# What the supervisor withstands

LITTER = """
import os
os.symlink("{bait}", "folder-link")
os.symlink("{bait}/file", "file-link")
os.mkfifo("pipe")
for _ in range(3000):
    os.mkdir("deep")
    os.chdir("deep")
    os.chmod("..", 0o500)
open("bottom", "w")
os.chmod(os.environ["HOME"], 0)
"""


def test_scratch_is_removed_whatever_is_in_it_and_no_link_is_followed(server):
    bait = server.public / "bait"
    bait.mkdir(0o755)
    (bait / "file").write_text("kept")
    os.chown(bait, 65534, 65534)

    server.run(python(LITTER.format(bait=bait)))

    server.await_no_scratch()
    assert (bait / "file").read_text() == "kept"
    assert bait.stat().st_mode & 0o777 == 0o755


def test_scratch_is_removed_with_the_accounts_rights_only(server):
    gate = server.gate()
    job_id = server.submit(f"touch own; pwd; {gate.wait}")
    folder = Path(*server.await_words(job_id))
    (folder / "foreign").mkdir(0o755)
    (folder / "foreign/file").touch()
    supervisor = server.local.status()["supervisorPid"]

    gate.open()
    server.local.ended(job_id)

    children = ["pgrep", "--parent", str(supervisor)]
    until(
        lambda: not subprocess.run(children, check=False, stdout=subprocess.PIPE).stdout,
        "the removal ends",
    )
    assert sorted(path.name for path in folder.rglob("*")) == ["file", "foreign"]


RETAG = f"""
import ctypes, os, resource
libc = ctypes.CDLL(None, use_errno=True)
tag, most = resource.getrlimit({RLIMIT_LOCKS})
other = (ctypes.c_ulong * 2)(tag - 1, most)
setrlimit = {{"x86_64": 160, "aarch64": 164}}[os.uname().machine]
for call in (
    lambda: libc.prlimit(0, {RLIMIT_LOCKS}, other, None),
    lambda: libc.syscall(setrlimit, {RLIMIT_LOCKS}, other),
    lambda: libc.syscall(setrlimit, ctypes.c_long(1 << 32 | {RLIMIT_LOCKS}), other),
):
    print(call(), os.strerror(ctypes.get_errno()))
resource.setrlimit(resource.RLIMIT_NOFILE, (50, 60))
print(resource.getrlimit({RLIMIT_LOCKS})[0] == tag, resource.getrlimit(resource.RLIMIT_NOFILE))
"""


def test_a_job_can_set_any_limit_but_its_tag(server):
    lines = server.run(python(RETAG)).stdout.splitlines()

    assert lines == ["-1 Operation not permitted"] * 3 + ["True (50, 60)"]


def test_a_job_that_makes_the_supervisor_its_tracer_just_runs(server):
    program = (
        "import ctypes, signal; ctypes.CDLL(None).ptrace(0, 0, 0, 0); "
        "signal.signal(signal.SIGUSR1, lambda *_: print('handled')); "
        "signal.raise_signal(signal.SIGUSR1); exit(7)"
    )

    assert server.run(f"exec {python(program)}", code=7).stdout == "handled\n"


def test_a_job_that_is_stuck_before_its_exec_holds_up_no_other(server):
    program = server.public / "program"
    program.write_text("no program\n")
    program.chmod(0o755)
    previous = signal.signal(signal.SIGIO, lambda *_: None)
    with program.open() as leased:
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)  # Whoever opens it now must wait.
        stuck = server("submit", "-o", "id", "--", program).stdout.strip()
        server.local.await_state("RUNNING", stuck)

        assert server.run("echo free").stdout == "free\n"
    signal.signal(signal.SIGIO, previous)

    item = server.local.ended(stuck)
    assert outcome(item) == ("FAILED", "FailedToStart", 126)
    assert "it is not a program" in item["reason"]


def test_an_older_supervisor_is_given_no_job_of_another_account(idle):
    idle.configure({"defaultAccount": "nobody"})
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(idle.local.home / "supervisor.sock"))
        listener.listen()
        listener.settimeout(PATIENCE_SECONDS)
        starting = idle.local.spawn("daemon", "start", *PORT, "--allow-anonymous")
        older, _ = listener.accept()
    older.settimeout(PATIENCE_SECONDS)
    with older, older.makefile("rb") as orders:
        hello = field(1, field(1, "an epoch of ours"), b"\x10\x01")
        older.sendall(struct.pack("I", len(hello)) + hello)
        starting.finish()

        idle.submit("echo the-jobs-command")

        order = orders.read(*struct.unpack("I", orders.read(4)))
    assert b"supervisor is older than the daemon" in order
    assert b"the-jobs-command" not in order


# Stopping and recovery

STAY = f"echo $$; {FOREVER}"
# The orphan leaves its session, its environment and its output, and tries to leave its tag.
HIDE = f'ulimit -x 5; trap "" TERM; echo $$; {FOREVER} >&- 2>&-'
FAMILY = f"(setsid env -i /bin/bash -c '{HIDE}' &); touch file; {STAY}"


def test_nothing_survives_a_cancel(server):
    job_id = server.submit(FAMILY, "--grace-period", "1s")
    pids = server.await_pids(job_id, 2)

    server("cancel", "job", job_id)

    assert outcome(server.local.ended(job_id)) == ("CANCELLED", "Stopped", 128 + signal.SIGTERM)
    assert [pid for pid in pids if alive(pid)] == []
    server.await_no_scratch()


def test_a_deadline_stops_the_job(server):
    item = server.local.ended(server.submit(FOREVER, "--time-limit", "1s"))

    assert outcome(item) == ("FAILED", "DeadlineExceeded", 128 + signal.SIGTERM)


@pytest.mark.parametrize("limited", ["container", "pod"])  # The pod's limit is held by sampling.
def test_a_memory_limit_holds(server, limited):
    half = hold_memory(60, then="time.sleep(3600)")
    script, limit = f"{half} & {half} & wait", {"resources": {"limits": {"memory": "100Mi"}}}
    spec = pod(container(script), **limit) if limited == "pod" else pod(container(script, **limit))

    item = server.local.ended(server.submit_job(spec))

    assert outcome(item) == ("FAILED", "OutOfMemory", 128 + signal.SIGKILL)


def test_a_pods_containers_share_the_account_and_the_folder(server):
    first = container("id -un > file", name="first")
    job_id = server.submit_job(pod(container("cat file; id -un"), initContainers=[first]))

    assert server.local.logs(job_id, "-f").split() == ["nobody", "nobody"]


def test_many_short_jobs_all_get_the_account(idle):
    idle.start(cpus=1)

    assert idle("run", "--array", "1-60", "--", "id", "-un").stdout.count("nobody") == 60
    idle.await_no_scratch()


def test_a_job_outlives_a_killed_daemon(server):
    gate = server.gate()
    job_id = server.submit(f"touch file; echo before; {gate.wait}; id -un; exit 3")
    server.await_words(job_id)

    server.local.crash()
    gate.open()

    assert outcome(server.local.ended(job_id)) == ("FAILED", "Exited", 3)
    assert server.local.logs(job_id) == "before\nnobody\n"
    server.await_no_scratch()


def test_without_their_supervisor_survivors_are_killed(server):
    job_id = server.submit(FAMILY)
    pids = server.await_pids(job_id, 2)

    kill(server.local.status()["supervisorPid"])

    assert outcome(server.local.ended(job_id)) == ("FAILED", "Lost", None)
    assert [pid for pid in pids if alive(pid)] == []
    server.await_no_scratch()


def test_a_link_in_place_of_a_lost_jobs_scratch_is_left_alone(server):
    job_id = server.submit(f"pwd; {FOREVER}")
    enclosure = Path(*server.await_words(job_id)).parent
    status = server.local.status()
    kill(status["pid"])
    kill(status["supervisorPid"])
    bait = enclosure.rename(server.public / "bait")
    enclosure.symlink_to(bait)

    assert outcome(server.local.ended(job_id))[:2] == ("FAILED", "Lost")

    assert (bait / "job").is_dir()
