"""Real servers for a shared log. Each kind has the same shape:

store = Postgres(host)   # Starts it, on loopback or in a network.Namespace.
store.new_log()          # The `log` section for a new, empty log, as a dictionary.
store.first_record(log)  # The position of the oldest that it still has, or of the next.
store.contract_env()     # For tests/unit/log/log_contract_test.
store.crash(); store.start(); store.close()
"""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster import free_port
from harness import BUILD_DIR, INVOKER, NOBODY, PATIENCE_SECONDS, SPARED, until

PASSWORD = "s3cret/pass"
SERVER = "lib/postgresql/*/bin/postgres"


def run_suite(program, flag, env):
    """Runs a gtest program of tests/unit, which must pass, and returns its output."""
    suite = subprocess.run(
        [BUILD_DIR / "tests/unit" / program, flag],
        env=env,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        check=False,
    )
    assert suite.returncode == 0, (suite.stdout + suite.stderr)[-8000:]
    return suite.stdout


def postgres_programs(folder):
    """Those of the machine, or else a copy in `folder`, where any user can read it, of ours."""
    unpacked = Path(os.environ.get("POSTGRES_FOLDER", "/nonexistent")) / "usr"
    if not any(Path("/usr").glob(SERVER)) and unpacked.exists():
        shutil.copytree(unpacked, folder / "usr", symlinks=True)
    for server in *(folder / "usr").glob(SERVER), *Path("/usr").glob(SERVER):
        return server.parent
    return pytest.fail("PostgreSQL is missing; run these tests by scripts/test --replicas")


class Postgres:
    def __init__(self, host=None):
        self.host = host
        self.ip = host.address if host else "127.0.0.1"
        self.port = free_port()
        self.url = (
            f"postgresql://armada:{PASSWORD.replace('/', '%2F')}@{self.ip}:{self.port}/postgres"
        )
        self._user = NOBODY if INVOKER.uid == 0 else INVOKER  # It refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="armada-postgres-"))
        self._names = (f"log_{number}" for number in itertools.count())
        self._programs = postgres_programs(self._folder)
        self._server = None
        self.data = self._folder / "data"
        os.chown(self._folder, self._user.uid, self._user.gid)
        (self._folder / "password").write_text(PASSWORD)
        login = ["--username=armada", "--pwfile=password", "--auth-host=scram-sha-256"]
        initdb = self._run("initdb", *login, "--auth-local=trust", "--no-sync", self.data)
        assert initdb.wait(PATIENCE_SECONDS) == 0, self.log()
        with (self.data / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        self.start()

    def _run(self, program, *arguments):
        argv = [self._programs / program, *arguments]
        if self._user != INVOKER:
            ids = [f"--reuid={self._user.uid}", f"--regid={self._user.gid}", "--clear-groups"]
            argv = ["setpriv", *ids, "--pdeathsig=QUIT", *argv]
        with (self._folder / "log").open("a") as log:
            return subprocess.Popen(
                [*(self.host.prefix if self.host else []), *map(str, argv)],
                cwd=self._folder,
                env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"},
                stdout=log,
                stderr=log,
            )

    def log(self):
        return (self._folder / "log").read_text()

    def _psql(self, statement):
        where = ["-h", self._folder, "-p", self.port, "-U", "armada", "postgres"]
        argv = [self._programs / "psql", "-XAtq", "-c", statement, *where]
        return subprocess.run([*map(str, argv)], capture_output=True, text=True, check=False)

    def sql(self, statement):
        done = self._psql(statement)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def start(self):
        where = ["-h", self.ip, "-p", self.port, "-k", self._folder]
        self._server = self._run("postgres", "-D", self.data, *where)
        SPARED.add(self._server.pid)

        def answers():
            assert self._server.poll() is None, self.log()
            return self._psql("SELECT 1").returncode == 0

        until(answers, "PostgreSQL answers")

    def crash(self):
        """With no checkpoint, so that the next start recovers from its write-ahead log."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait(PATIENCE_SECONDS)
        SPARED.discard(self._server.pid)

    def new_log(self):
        if self._server.poll() is not None:  # A test has failed while it was down.
            self.start()
        return {"url": self.url, "schema": next(self._names)}

    def first_record(self, log):
        first = (
            "SELECT coalesce((SELECT min(position) FROM {0}.records), position + 1) FROM {0}.head"
        )
        return int(self.sql(first.format(log["schema"])))

    def contract_env(self):
        return {"ARMADA_TEST_LOG_URL": self.url}

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)
