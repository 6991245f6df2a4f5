"""End-to-end tests, on the programs in $ARMADA_BIN_DIR (default: build/bin).

Each test has a home and a state folder of its own. When pytest runs as root, each test runs twice:
as root, and as an ordinary user.
"""

import ctypes
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import BIN_DIR, FOREVER, INVOKER, MIB, NOBODY, Sandbox, require  # noqa: E402

# We fork only to exec, for which gRPC need not stop and start its threads.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

# Under nohup or in the background these are ignored, which the programs under test would inherit.
# A handler is not inherited.
for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(ignored) == signal.SIG_IGN:
        signal.signal(ignored, lambda *_: None)

PR_SET_CHILD_SUBREAPER = 36
USERS = {"root": INVOKER, "user": NOBODY} if INVOKER.uid == 0 else {"user": INVOKER}


@pytest.fixture(scope="session")
def bin_dir():
    """A copy that any user can run, and that a build in mid-run does not disturb."""
    os.umask(0o022)
    # Daemons then stay our descendants, which is how a sandbox finds all that it must end.
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    with tempfile.TemporaryDirectory(prefix="armada-bin-") as folder:
        os.chmod(folder, 0o755)
        for program in ("armadactl", "armadad"):
            if not (BIN_DIR / program).exists():
                pytest.fail(f"{BIN_DIR / program} is missing; build it, or set ARMADA_BIN_DIR")
            os.chmod(shutil.copy(BIN_DIR / program, folder), 0o755)
        yield Path(folder)


def sandbox_of(user, bin_dir):
    sandbox = Sandbox(user, bin_dir)
    yield sandbox
    log = sandbox.close()
    print(log)  # Shown if the test failed.
    # A client restarts a daemon that has crashed, so a test could pass without noticing.
    assert not re.search("internal error|Sanitizer|runtime error|terminate called", log)


@pytest.fixture(params=USERS)
def armada(request, bin_dir):
    yield from sandbox_of(USERS[request.param], bin_dir)


@pytest.fixture
def armada_once(bin_dir):
    """For a test that is about one particular user: the one who runs pytest."""
    yield from sandbox_of(INVOKER, bin_dir)


@pytest.fixture
def armada_unprivileged(bin_dir):
    yield from sandbox_of(USERS["user"], bin_dir)


@pytest.fixture
def api(armada):
    """A client on the socket of a daemon that has been started."""
    from api_client import Client  # Here, since tests/compat may load this file without gRPC.

    with Client.local(armada) as client:
        yield client


@pytest.fixture
def small_disk(armada):
    """Puts the state folder on a small file system that only this test's commands can see."""
    disk = armada.folder("disk")
    private = ["--map-root-user", "--mount"]
    mount = f"mount -t tmpfs -o size={8 * MIB},mode=0700 none {disk}"
    probe = armada.execute("unshare", *private, "sh", "-c", mount, code=None)
    require(probe.code == 0, "user and mount namespaces")

    holder = armada.spawn(
        *private, "sh", "-c", f"{mount} && echo mounted && {FOREVER}", program="unshare"
    )
    holder.await_output("mounted")
    armada.prefix = ["nsenter", f"--target={holder.process.pid}", "--user", "--mount"]
    armada.prefix += ["--preserve-credentials", f"--wdns={armada.work}"]
    armada.env["ARMADA_HOME"] = disk / "state"
    return disk
