"""More daemons for a sandbox's own to forward jobs to, and what can come between them."""

import copy
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from api_client import message
from cluster import free_port


def site(armada, name, cpus=2, **config):
    """A sandbox for another daemon of the same user, on an open port. It ends with `armada`."""
    other = copy.copy(armada)
    other.env = {**armada.env, "ARMADA_HOME": str(armada.root / f"site-{name}")}
    other.port = free_port()
    other.url = f"localhost:{other.port}"
    other.settings = config
    config["server"] = {"grpcListen": f"127.0.0.1:{other.port}", **config.get("server", {})}
    other.configure(json.dumps(config))
    other.start(*([] if "auth" in config else ["--allow-anonymous"]), cpus=cpus)
    armada.others.append(other)
    return other


def remote(target, **keys):
    """The entry under `remotes` for a site, a relay or a proxy."""
    url = getattr(target, "url", None) or target.address
    return {"armadaUrl": url, "forceNoTls": True, "processes": True, **keys}


def federate(armada, remotes, routes=None, cpus=2):
    settings = getattr(armada, "settings", {})
    armada.configure(json.dumps({**settings, "remotes": remotes, "routes": routes}))
    if armada.daemon_runs():
        armada("daemon", "reload")
    else:
        armada.start(cpus=cpus)


def remotes_of(armada):
    return {
        each["name"]: each for each in json.loads(armada("remote", "list", "-o", "json").stdout)
    }


def assert_histories_agree(armada, **sites):
    """Every job that the sites have came from `armada`, and stands there as it does here."""
    facts = "state", "exitCode", "attempts", "priority", "jobSet"
    for name, other in sites.items():
        here = {j["remoteId"]: j for j in armada.jobs("--on", name) if j["remoteId"]}
        there = {j["id"]: j for j in other.jobs()}
        assert here.keys() == there.keys()
        for job_id, job in here.items():
            # Armada's `cancelled` event has no exit code.
            known = [f for f in facts if f != "exitCode" or job["state"] != "CANCELLED"]
            assert [job[f] for f in known] == [there[job_id][f] for f in known], job


class Relay(grpc.GenericRpcHandler):
    """Makes a site look like Armada's server on a bad day: it has none of our services, and it
    de-duplicates only if `deduplicates`. `next_submit` is "lose the reply" or "hold the request".
    """

    def __init__(self, target, deduplicates=False):
        self.next_submit = None
        self.held = None
        self.submits = 0
        self.answers = {}  # By a method's name, a function from its request to the reply, or None.
        self.deduplicates = deduplicates
        self.open = threading.Event()  # While it is not, every call fails.
        self.open.set()
        self.shut_after_fault = False
        self._copies = itertools.count()
        self._channel = grpc.insecure_channel(target.url)
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        self.url = f"localhost:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        self._channel.close()

    def deliver_held(self):
        list(self._channel.unary_stream("/api.Submit/SubmitJobs")(self.held))

    def service(self, details):
        if not details.method.startswith("/api.") and "Logs" not in self.answers:
            return None
        if details.method.startswith("/armadad."):
            return None
        return grpc.unary_stream_rpc_method_handler(
            lambda wire, context: self._relay(details.method, wire, context)
        )

    def _relay(self, method, wire, context):
        if not self.open.is_set():
            context.abort(grpc.StatusCode.UNAVAILABLE, "shut")
        answer = self.answers.get(method.rpartition("/")[2])
        if answer and (reply := answer(wire, context)) is not None:
            yield reply.SerializeToString()
            return
        if method.endswith("/SubmitJobs"):
            wire = self._submit(wire, context)
        replies = self._channel.unary_stream(method)(wire)
        context.add_callback(replies.cancel)
        try:
            for reply in replies:
                yield self._event(reply) if method.endswith("/GetJobSetEvents") else reply
        except grpc.RpcError as error:
            context.abort(error.code(), error.details())

    def _submit(self, wire, context):
        self.submits += 1
        request = message("api.JobSubmitRequest", {}).FromString(wire)
        for item in [] if self.deduplicates else request.job_request_items:
            item.client_id += f"~{next(self._copies)}"
        wire = request.SerializeToString()
        fault, self.next_submit = self.next_submit, None
        if fault is None:
            return wire
        if self.shut_after_fault:
            self.open.clear()
        self.held = wire
        if fault == "lose the reply":
            self.deliver_held()
        return context.abort(grpc.StatusCode.UNAVAILABLE, fault)

    @staticmethod
    def _event(wire):
        event = message("api.EventStreamMessage", {}).FromString(wire)
        if event.message.HasField("submitted"):
            job = event.message.submitted.job
            job.client_id = job.client_id.partition("~")[0]
        return event.SerializeToString()
