"""Real git repositories, made with the program git as a sandbox's user."""

import contextlib
import functools
import http.server
import json
import threading

from harness import until

CONFIG = """\
[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""


class Repository:
    """Calling it runs a shell script in the working tree, and returns what that printed."""

    def __init__(self, armada, path):
        self.armada = armada
        self.path = path

    @classmethod
    def create(cls, armada, name="app", script="echo one > a.txt"):
        """With one commit, of what the script writes."""
        armada.write(armada.user_home / ".gitconfig", CONFIG)
        repository = cls(armada, armada.folder(name))
        repository("git init -q")
        repository.commit(script)
        return repository

    def __call__(self, script):
        return self.armada.execute("sh", "-ec", script, cwd=self.path).stdout.strip()

    def at(self, path):
        return Repository(self.armada, (self.path / path).resolve())

    def commit(self, script):
        return self(f"{script}\ngit add -A; git commit -qm work; git rev-parse HEAD")

    @property
    def head(self):
        return self("git rev-parse HEAD")

    @property
    def url(self):
        return self.path.as_uri()

    def ctl(self, *arguments, **options):
        return self.armada(*arguments, cwd=self.path, **options)

    def run(self, script, *flags, **options):
        """Runs the script as a job in a snapshot."""
        return self.ctl("run", "--git-snapshot", *flags, "--", "sh", "-ec", script, **options)

    def submit(self, script, *flags):
        words = ["submit", "-o", "id", "--git-snapshot", *flags, "--", "sh", "-ec", script]
        return self.ctl(*words).stdout.strip()


def source_of(armada, job_id=None):
    """What `describe job` says of the job's checkout. Without an id, of the newest job's."""
    job_id = job_id or armada.jobs()[-1]["id"]
    return json.loads(armada("describe", "job", job_id, "-o", "json").stdout)["git"]


def stored(armada):
    """The size of each part of a snapshot that the daemon holds."""
    return {path: path.stat().st_size for path in armada.home.glob("blobs/snapshots/*/*")}


def await_no_checkout(armada):
    until(lambda: not any(armada.home.glob("scratch/*")), "the checkouts are gone")


@contextlib.contextmanager
def served(repository):
    """Serves it as plain files on loopback. `requests` lists the paths, and `gate` holds them."""
    repository("git update-server-info")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            server.gate.wait()
            with contextlib.suppress(ConnectionError):
                super().do_GET()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=repository.path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests = []
        server.gate = threading.Event()
        server.gate.set()
        server.url = f"http://127.0.0.1:{server.server_port}/.git"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.gate.set()
            server.shutdown()
