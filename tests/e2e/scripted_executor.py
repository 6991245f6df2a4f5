"""An executor that speaks armadad.link.v1 to the real daemon, and runs nothing.

The test says what becomes of each run, so it can bring about what a cluster seldom does:

    east = ScriptedExecutor(armada, "east", [node("east-1", lacks=KUBERNETES_LACKS)])
    job_id = armada.submit("true", "--image", "busybox")
    east.run_of(job_id).end("EVICTED", message="the node was short of memory")
"""

import contextlib
import random
import threading
import time

import grpc

from api_client import Client, message, schema
from harness import PATIENCE_SECONDS, until

PROCESSES, CONTAINERS, KUBERNETES, CHECKOUTS, OUTPUTS, OTHER_USERS = (1 << bit for bit in range(6))
KUBERNETES_LACKS = PROCESSES | OUTPUTS
GIB = 1 << 30
CROCKFORD = "0123456789abcdefghjkmnpqrstvwxyz"
LINK = "armadad.link.v1"


def node(name, cpus=4, lacks=KUBERNETES, labels=(), taints=(), foreign_cpus=0, **fields):
    """By default that of a plain machine. `taints` are triples of key, value and effect."""
    made = message("armadad.log.v1.Node", {"name": name, "lacks": lacks, **fields})
    made.capacity.add(resource=b"cpu", amount=cpus * 1000)
    made.capacity.add(resource=b"memory", amount=8 * GIB)
    if foreign_cpus:
        made.foreign.add(resource=b"cpu", amount=int(foreign_cpus * 1000))
    for key, value in {"kubernetes.io/hostname": name, **dict(labels)}.items():
        made.labels.add(key=key.encode(), value=value.encode())
    for key, value, effect in taints:
        made.taints.add(key=key.encode(), value=value.encode(), effect=effect.encode())
    return made


def _ulid(raw):
    number = int.from_bytes(raw, "big")
    return "".join(CROCKFORD[(number >> shift) & 31] for shift in range(125, -1, -5))


def _now_us():
    return time.time_ns() // 1000


class Run:
    """One order to start. `spec` is the job as the executor was given it."""

    def __init__(self, executor, order, spec):
        self._executor = executor
        self.assignment = order.assignment
        self.job_id = _ulid(order.assignment.job_id)
        self.node = order.assignment.node
        self.spec = message("api.JobSubmitRequestItem", {}).FromString(spec)
        self.runtime = self.spec.annotations.get("armadactl/runtime")
        self.report = message(f"{LINK}.RunReport", {})
        self.report.run = order.run
        self.told_to_stop = False

    def _tell(self, **fields):
        with self._executor.lock:
            self.report.MergeFrom(message(f"{LINK}.RunReport", fields))
            self._executor.send(runs=[self.report])
        return self

    def pend(self, waiting="", **detail):
        return self._tell(detail={"podUid": f"pod-of-{self.job_id}", "waiting": waiting, **detail})

    def start(self):
        return self._tell(startedUs=_now_us())

    def end(self, cause="EXITED", **fields):
        outcome = {"cause": f"CAUSE_{cause}", "endedUs": _now_us(), "logs": "LOGS_EMPTY"}
        return self._tell(outcome={**outcome, **fields})

    def exit(self, code=0):
        return self.start().end(exitCode=code, message=f"exited with code {code}" if code else "")


class ScriptedExecutor:
    """Connects at once, on the socket. `script`, if given, is called with each new Run."""

    def __init__(self, armada, name, nodes=None, script=None, version="1.2.3"):
        self._armada = armada
        self._hello = {"executor": name, "version": version, "instance": random.getrandbits(63)}
        self._nodes = [node(name)] if nodes is None else nodes
        self._script = script
        self._known = {}  # By id, until the order to forget.
        self._threads = []
        self.lock = threading.RLock()
        self.runs = []
        self.hellos = []
        self.connect()

    def connect(self):
        """Returns once the daemon has its nodes, and all that it knows of its runs."""
        self._client = Client.local(self._armada)
        hello = message(f"{LINK}.Hello", self._hello)
        hello.epoch = b"the only one"
        hello.sequence = len(self.hellos) + 1
        self.hellos.append(hello)
        hello.nodes.nodes.extend(self._nodes)
        hello.runs.extend(run.report for run in self._known.values())
        orders = schema().GetPrototype(schema().pool.FindMessageTypeByName(f"{LINK}.Orders"))
        connect = self._client.channel.unary_stream(
            f"/{LINK}.Link/Connect", None, orders.FromString
        )
        self._orders = connect(hello.SerializeToString())
        self._welcome = next(self._orders).welcome
        self.session_over = threading.Event()
        self._threads = [threading.Thread(target=job) for job in (self._obey, self._beat)]
        for thread in self._threads:
            thread.start()

    def disconnect(self):
        self._orders.cancel()
        for thread in self._threads:
            thread.join()
        self._client.close()

    def declare(self, nodes):
        self._nodes = nodes
        self.send(nodes=nodes)

    def send(self, runs=(), nodes=None):
        """News that cannot be sent goes with the next Hello."""
        reports = message(f"{LINK}.Reports", {"session": self._welcome.session})
        reports.runs.extend(runs)
        if nodes is not None:
            reports.nodes.SetInParent()
            reports.nodes.nodes.extend(nodes)
        self._call("Report", reports)

    def _call(self, name, request):
        if self.session_over.is_set():
            return
        try:
            method = self._client.channel.unary_unary(f"/{LINK}.Link/{name}")
            method(request.SerializeToString(), timeout=PATIENCE_SECONDS)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                raise

    def run_of(self, job_id, attempt=1):
        def find():
            wanted = job_id, attempt
            return [run for run in self.runs if (run.job_id, run.assignment.attempt) == wanted]

        return until(find, f"attempt {attempt} of {job_id} is ordered")[0]

    def _beat(self):
        while not self.session_over.wait(self._welcome.heartbeat_us / 1e6):
            self.send()

    def _obey(self):
        try:
            with contextlib.suppress(grpc.RpcError):
                for batch in self._orders:
                    for order in batch.orders:
                        self._take(order, batch.specs)
        finally:
            self.session_over.set()

    def _have_no_logs(self, run):
        request = message(f"{LINK}.PutFilesRequest", {"session": self._welcome.session})
        request.pieces.add(run=run, caught_up=True)
        self._call("PutFiles", request)

    def _take(self, order, specs):
        run = self._known.get(order.run)
        if order.kind == order.START and run is None:
            run = self._known[order.run] = Run(self, order, specs[order.assignment.spec])
            self.runs.append(run)
            if self._script:
                self._script(run)
        elif order.kind == order.STOP and run is not None:
            run.told_to_stop = True
            run.end("STOPPED", exitCode=143)
        elif order.kind == order.FOLLOW:
            self._have_no_logs(order.run)
        elif order.kind == order.FORGET:
            self._known.pop(order.run, None)
