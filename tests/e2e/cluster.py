"""A control plane on loopback, and executors that join it.

    cluster = Cluster(armada, "cluster: {lease: 2s}")
    one = cluster.join("one", "--cpus", 2)
    armada("run", "--", "true")

The sandbox's own daemon is the control plane. Closing the sandbox ends the executors too.
"""

import contextlib
import itertools
import json
import os
import random
import selectors
import socket
import threading

from harness import alive, kill, until

# Below those that the system gives to connections, and apart from those of the next pytest worker.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 8
_PORTS = itertools.cycle(random.SystemRandom().sample(range(12_000 + _WORKER, 30_000, 8), 2000))


def free_port(host="127.0.0.1"):
    while True:
        with contextlib.suppress(OSError), socket.create_server((host, next(_PORTS))) as listener:
            return listener.getsockname()[1]


class Executor:
    """One state folder of `armadad join`. Calling it runs armadad there."""

    def __init__(self, armada, name):
        self.armada = armada
        self.name = name
        self.home = armada.root / f"executor-{name}"
        self.state = self.home / "executor"
        self.prefix = []  # Put before armadad, as to enter a namespace.

    def __call__(self, *arguments, **options):
        argv = [*self.prefix, "armadad", "--home", self.home, *arguments]
        return self.armada.execute(*argv, **options)

    def status(self):
        return json.loads(self("executor", "status", "-o", "json").stdout)

    def log(self):
        return (self.state / "armadad.log").read_text()

    def await_log(self, text):
        until(lambda: text in self.log(), f"executor {self.name} logs {text!r}")

    def await_connected(self, connected=True):
        what = f"executor {self.name} is {'connected' if connected else 'cut off'}"
        until(lambda: self.status()["connected"] == connected, what)

    def start(self, wait=True):
        self("executor", "--detach")
        if wait:
            self.await_connected()

    def stop(self):
        """Its jobs go on."""
        pid = self.status()["pid"]
        self("executor", "stop")
        until(lambda: not alive(pid), f"executor {self.name} is gone")

    def crash(self):
        kill(self.status()["pid"])


class Cluster:
    """`config` is the control plane's config.yaml, to which `cluster init` adds its keys."""

    def __init__(self, armada, config="", run_jobs_here=False, host="127.0.0.1"):
        self.armada = armada
        self.port = free_port()
        self.address = f"{host}:{self.port}"
        if config:
            armada.configure(config)
        here = ["--run-jobs-here"] if run_jobs_here else []
        self.init = armada("cluster", "init", "--listen", self.address, *here)
        self.ca_file = armada.home / "tls" / "ca.crt"

    def invite(self, *arguments):
        """A new join token: its `id`, `token`, `address`, `caSha256` and `command`."""
        return json.loads(self.armada("cluster", "join-command", *arguments, "-o", "json").stdout)

    def join(self, name, *flags, address=None, invitation=None, config=None, prefix=(), **options):
        """Returns once the executor has joined. `config` is the text of a file for --config."""
        invitation = invitation or self.invite(name)
        executor = Executor(self.armada, name)
        executor.prefix = list(prefix)
        if config is not None:
            flags = [*flags, "--config", self.armada.write(f"executor-{name}.yaml", config)]
        if invitation["caSha256"]:
            flags = ["--ca-sha256", invitation["caSha256"], *flags]
        target = [address or self.address, "--token", invitation["token"], "--name", name]
        executor.joined = executor("join", *target, "--detach", *flags, **options)
        return executor


class Proxy:
    """Carries TCP on loopback. While it is cut it carries nothing, and closes nothing."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._carrying = threading.Event()
        self._carrying.set()
        self._closing = False
        self._dropping = threading.Event()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def cut(self):
        self._carrying.clear()

    def mend(self):
        self._carrying.set()

    def drop(self):
        """Closes every connection once it is mended, and loses what was on its way."""
        self._dropping.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing = True
        self.mend()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        self._selector.close()

    def _carry(self):
        while not self._closing:
            for key, _ in self._selector.select(0.1):
                self._carrying.wait()
                if self._dropping.is_set():
                    self._dropping.clear()
                    self._close_connections()
                if key.fileobj is self._listener:
                    self._accept()
                elif key.fileobj.fileno() >= 0:
                    self._pass_on(key.fileobj, key.data)

    def _close_connections(self):
        for key in list(self._selector.get_map().values()):
            if key.fileobj is not self._listener:
                self._selector.unregister(key.fileobj)
                key.fileobj.close()

    def _accept(self):
        near, _ = self._listener.accept()
        try:
            far = socket.create_connection(self._target)
        except OSError:
            near.close()
            return
        self._selector.register(near, selectors.EVENT_READ, far)
        self._selector.register(far, selectors.EVENT_READ, near)

    def _pass_on(self, source, sink):
        with contextlib.suppress(OSError):
            if data := source.recv(1 << 16):
                sink.sendall(data)
                return
        for end in (source, sink):
            self._selector.unregister(end)
            end.close()
