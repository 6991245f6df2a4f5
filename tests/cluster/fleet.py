"""A control plane and its executors, each a host with a network namespace of its own."""

import contextlib
import json
import re
import shlex
import signal
import subprocess
import time

import yaml

from harness import INVOKER, PATIENCE_SECONDS, Sandbox, container, pod, until
from testbed import POD_NETWORK

ENDED = "SUCCEEDED", "FAILED", "CANCELLED", "PREEMPTED", "REJECTED"
SMALL = {"cpu": "10m", "memory": "32Mi"}
# Or a machine would use this one's own podman, and take jobs that are meant to be pods.
NO_ENGINE = {"container": {"engine": "none"}}


def pod_job(script="true", node=None, resources=SMALL, main=None, spec=None, **fields):
    """A job that a testbed can run. `main` and `spec` add to its container and its pod spec."""
    main = {
        "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": resources, "limits": resources},
        **(main or {}),
    }
    where = {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
    spec = {"terminationGracePeriodSeconds": 1, **where, **(spec or {})}
    return {**pod({**container(script), **main}, **spec), **fields}


class Host(Sandbox):
    """A sandbox on the network. Closing it ends what runs in its namespace, and nothing else."""

    def __init__(self, network, bin_dir):
        super().__init__(INVOKER, bin_dir)
        self.net = network.new_host(folders=[self.root])
        self.address = self.net.address
        self.prefix = self.net.prefix

    def reach_pods(self, cluster):
        """Of one cluster at a time: all give their pods the same addresses."""
        self.net.ip(f"route replace {POD_NETWORK} via {cluster.address}")

    def log(self):
        files = [*self.root.rglob("armadad.log"), *sorted(self.root.glob("err-*"))]
        return "".join(path.read_text(errors="replace") for path in files)

    def wind_down(self):
        # This lets a supervisor remove its cgroups, and sanitisers report leaks.
        self("--context", "local", "daemon", "stop", "--cancel-jobs", code=None)

    def close(self):
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wind_down()
            return self.log()
        finally:
            self.net.close()
            for command in self._background:
                command.process.wait()
            for gate in self._gates:
                gate.discard()


class ControlPlane(Host):
    """Calling it runs armadactl there, as the daemon's own user."""

    def init(self, *flags, **config):
        if config:
            self.configure(yaml.safe_dump(config))
        self("cluster", "init", "--advertise", self.address, *flags)

    def join_command(self, name, *flags):
        """The arguments of `armadad`."""
        printed = self("cluster", "join-command", name, *flags).stdout
        return shlex.split(re.search(r"armadad (join .*)", printed.replace("\\\n", ""))[1])

    def executors(self):
        return json.loads(self("get", "executors", "-o", "json").stdout)

    def nodes(self):
        return json.loads(self("get", "nodes", "-o", "json").stdout)

    def cancel_all(self):
        if live := [item["id"] for item in self.jobs() if item["state"] not in ENDED]:
            self("cancel", "job", *live, code=None)  # One may have just ended.


class Executor(Host):
    """`armadad join` in the foreground, and after that `armadad executor`."""

    name = None
    cluster = None
    command = None  # A Background.

    def join(self, plane, name, *flags, config=None, env=None):
        self.name = name
        self._plane = plane
        self._config = ["--config", self.write("given.yaml", json.dumps(config))] if config else []
        arguments = *plane.join_command(name), *flags, *self._config
        self.command = self.spawn(*arguments, program="armadad", env=env)

    def await_joined(self):
        def joined():
            assert self.running(), self.log()
            return any(item["name"] == self.name for item in self._plane.executors())

        until(joined, f"{self.name} has joined")

    def running(self):
        return self.command is not None and self.command.process.poll() is None

    def start(self):
        self.command = self.spawn("executor", *self._config, program="armadad")

    def stop(self, number=signal.SIGTERM):
        self.command.process.send_signal(number)
        self.command.process.wait(PATIENCE_SECONDS)

    def crash(self):
        self.stop(signal.SIGKILL)

    def cut(self):
        self.net.cut(self._plane.net)

    def restore(self):
        self.net.restore(self._plane.net)

    def wind_down(self):
        if self.running():
            self.stop()
        elif self.command is None:  # The test has started it, with --detach.
            self.execute("armadad", "executor", "stop", code=None)


class Fleet:
    """Makes hosts, and checks at the end that they leave nothing in any cluster."""

    def __init__(self, network, bin_dir):
        self._where = network, bin_dir
        self._hosts = []
        self.plane = None

    def host(self, kind=Host):
        self._hosts.append(kind(*self._where))
        return self._hosts[-1]

    def control_plane(self, *flags, **config):
        """`flags` are those of `cluster init`, and `config` the keys of config.yaml."""
        self.plane = self.host(ControlPlane)
        self.plane.init(*flags, **config)
        return self.plane

    def join_cluster(self, cluster, *flags, name=None, wait=True, **kubernetes):
        """`kubernetes` holds the keys of that section of the executor's configuration."""
        executor = self.host(Executor)
        executor.cluster = cluster
        flags = "--kubeconfig", cluster.executor_kubeconfig, *flags
        config = {"kubernetes": kubernetes} if kubernetes else None
        return self._join(executor, name or cluster.name, flags, config, wait)

    def join_machine(self, *flags, name="plain", wait=True, **config):
        flags = "--share-own-account", *(flags or ("--cpus", 2))
        return self._join(self.host(Executor), name, flags, NO_ENGINE | config, wait)

    def _join(self, executor, name, flags, config, wait):
        executor.join(self.plane or self.control_plane(), name, *flags, config=config)
        if wait:
            executor.await_joined()
        return executor

    def _let_executors_tidy(self):
        executors = [host for host in self._hosts if isinstance(host, Executor) and host.running()]
        if not executors or not self.plane.daemon_runs():
            return
        self.plane.cancel_all()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for cluster in {executor.cluster for executor in executors} - {None}:
            while cluster.leftovers() and time.monotonic() < deadline:
                cluster.finish_deletions()
                time.sleep(0.1)

    def close(self):
        """Each cluster's own fixture then fails the test if anything is left in it."""
        try:
            self._let_executors_tidy()
        finally:
            logs = [f"--- {host.address}\n{host.close()}" for host in reversed(self._hosts)]
            print(*logs, sep="\n")  # Shown if the test failed.
        assert not re.search("internal error|Sanitizer|runtime error|terminate called", str(logs))
