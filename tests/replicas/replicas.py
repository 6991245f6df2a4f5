"""Replicas of one control plane, each a real armadad with a state folder of its own.

    site = Site(armada, store)
    site.start()
    site.join("one")
    site("run", "--", "true")     # armadactl, with the address of every replica.
    site.leader().crash()

With a `network`, each replica is a host of its own, and clients and executors share another.
"""

import hashlib
import json
import os
import signal

import grpc

import harness
from api_client import Client
from cluster import Executor, free_port
from harness import alive, freeze, job_file, kill, until

TOKENS = {"admin": "token-of-the-admin", "guest": "token-of-the-guest"}
RIGHTS = ["submit_any_jobs", "cancel_any_jobs", "watch_all_events", "create_queue", "execute_jobs"]
AUTH = {
    "joinTokenAuth": True,
    "tokenAuth": {
        "users": {
            name: {"tokenSha256": hashlib.sha256(token.encode()).hexdigest(), "groups": [name]}
            for name, token in TOKENS.items()
        }
    },
    "permissionGroupMapping": {right: ["admin"] for right in RIGHTS},
}


def job(*arguments, **fields):
    """As host processes. A control plane would have its image pulled."""
    return harness.job(*arguments, annotations={"armadactl/runtime": "process"}, **fields)


class Replica:
    """Calling it runs armadactl on its socket."""

    def __init__(self, site, name):
        self.site = site
        self.name = name
        self.host = site.network.new_host() if site.network else None
        self.ip = self.host.address if self.host else "127.0.0.1"
        self.address = f"{self.ip}:{free_port()}"
        self.http_address = f"{self.ip}:{free_port()}"
        self.home = site.armada.folder(f"replica-{name}")
        self.home.chmod(0o700)
        self.process = None
        self.configure()

    def configure(self, **sections):
        config = {**self.site.config, "replica": {"name": self.name}, **sections}
        ports = {"grpcListen": self.address, "httpListen": self.http_address}
        config["server"] = {**ports, **config.get("server", {})}
        (self.home / "config.yaml").write_text(json.dumps(config, indent=1))

    def __call__(self, *arguments, **options):
        env = {"ARMADA_HOME": self.home}
        return self.site.armada("--context", "local", *arguments, env=env, **options)

    def armadad(self, *arguments, **options):
        return self.site.armada.execute("armadad", "--home", self.home, *arguments, **options)

    def launch(self):
        argv = [*(self.host.prefix if self.host else []), "armadad", "--home", self.home]
        with (self.home / "armadad.log").open("a") as log:
            self.process = self.site.armada.popen(*argv, stdout=log, stderr=log)

    def log(self):
        return (self.home / "armadad.log").read_text()

    def await_log(self, text):
        until(lambda: text in self.log(), f"replica {self.name} logs {text!r}")

    def status(self):
        """Its part in the log, or nothing while it does not answer."""
        assert self.process.poll() is None, self.log()
        done = self("daemon", "status", "-o", "json", code=None)
        if done.code != 0:
            return {}
        return json.loads(done.stdout)["replica"] or {"role": "leader", "ready": True}  # On SQLite.

    def await_ready(self):
        until(lambda: self.status().get("ready"), f"replica {self.name} is ready")

    def start(self):
        self.launch()
        self.await_ready()
        return self

    def running(self):
        return self.process is not None and alive(self.process.pid)

    def crash(self):
        kill(self.process.pid)

    def stop(self):
        kill(self.process.pid, signal.SIGTERM)
        assert self.process.wait() == 0, self.log()

    def pause(self):
        freeze(self.process.pid)

    def resume(self):
        os.kill(self.process.pid, signal.SIGCONT)

    def jobs(self):
        return json.loads(self("get", "jobs", "-o", "json").stdout)

    def api(self, user="admin"):
        channel = grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])
        return Client(channel).bearing(TOKENS.get(user))


class Site:
    def __init__(self, armada, store, count=3, network=None, timeout="2s", **sections):
        self.armada = armada
        self.store = store
        self.network = network
        self.outside = network.new_host() if network else None
        self.config = {
            "log": {**store.new_log(), "failoverTimeout": timeout},
            "blobs": {"folder": str(armada.folder("blobs"))},
            "auth": AUTH,
            **sections,
        }
        self.replicas = []
        for _ in range(count):
            self.add()

    def add(self):
        self.replicas.append(Replica(self, "abcdefgh"[len(self.replicas)]))
        return self.replicas[-1]

    def start(self):
        """The first replica leads."""
        self.replicas[0].start()
        for replica in self.replicas[1:]:
            replica.launch()
        for replica in self.replicas[1:]:
            replica.await_ready()
        return self

    def addresses(self, replicas=None):
        return ",".join(replica.address for replica in replicas or self.replicas)

    def _armadactl(self, via):
        context = {"armadaUrl": self.addresses(via), "forceNoTls": True}
        name = hashlib.sha256(context["armadaUrl"].encode()).hexdigest()[:8]
        config = self.armada.work / f"armadactl-{name}.yaml"
        if not config.exists():
            config.write_text(json.dumps(context))
        prefix = self.outside.prefix if self.outside else []
        return [*prefix, "armadactl", "--config", config]

    def __call__(self, *arguments, via=None, **options):
        env = {"ARMADA_TOKEN": TOKENS["admin"]}
        return self.armada.execute(*self._armadactl(via), *arguments, env=env, **options)

    def spawn(self, *arguments, via=None):
        program, *argv = self._armadactl(via)
        env = {"ARMADA_TOKEN": TOKENS["admin"]}
        return self.armada.spawn(*argv, *arguments, program=program, env=env)

    def submit(self, *jobs, via=None, **target):
        done = self("submit", "-", "-o", "id", stdin=job_file(list(jobs), **target), via=via)
        return done.stdout.split()

    def leader(self, among=None):
        """Waits until one of them leads."""
        running = [replica for replica in among or self.replicas if replica.running()]

        def find():
            for replica in running:
                status = replica.status()
                if status.get("role") == "leader" and status["ready"]:
                    return replica
            return None

        return until(find, "a replica leads")

    def others(self, replica):
        return [other for other in self.replicas if other is not replica]

    def join(self, name, *flags, via=None):
        inviter = next(replica for replica in self.replicas if replica.running())
        invitation = json.loads(inviter("cluster", "join-command", name, "-o", "json").stdout)
        executor = Executor(self.armada, name)
        executor.prefix = self.outside.prefix if self.outside else []
        pin = invitation["caSha256"]
        trust = ["--ca-sha256", pin] if pin else ["--no-tls"]
        login = ["--token", invitation["token"], *trust, "--share-own-account"]
        config = self.armada.write("executor.yaml", "container: {engine: none}")
        executor("join", self.addresses(via), *login, "--config", config, "--detach", *flags)
        return executor
