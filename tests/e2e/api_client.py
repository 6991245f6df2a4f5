"""A gRPC client of every service that the daemon has, which needs no generated code."""

import functools
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from harness import PATIENCE_SECONDS, REPO

Code = grpc.StatusCode
STARTED = ["submitted", "queued", "leased", "pending", "running"]


@functools.cache
def schema():
    """A factory for all of the project's messages. Its `pool` has their descriptors."""
    paths = [*(REPO / "core/api/proto").rglob("*.proto"), *(REPO / "daemon/rpc").glob("*.proto")]
    sources = [path.relative_to(REPO) for path in paths]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "descriptors"
        command = ["protoc", "-I.", "--include_imports", f"--descriptor_set_out={output}", *sources]
        subprocess.run(command, cwd=REPO, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return message_factory.MessageFactory(pool)


def message(name, fields):
    """A message from a dictionary in protobuf's JSON form."""
    prototype = schema().GetPrototype(schema().pool.FindMessageTypeByName(name))
    return json_format.ParseDict(fields, prototype())


class Client:
    """Calls methods by name, with dictionaries in protobuf's JSON form for messages.

    A name is "Submit.CancelJobs" in the package `api`, or else whole: "armadad.v1.Batch.ListJobs".
    `metadata` goes with every call, as in [("authorization", "Bearer ...")].
    """

    def __init__(self, channel=None, metadata=()):
        self.channel = channel
        self.metadata = tuple(metadata)

    @classmethod
    def local(cls, armada):
        """A client on the socket of a sandbox's daemon, which must be running."""
        client = cls()
        client.connect(armada)
        return client

    @classmethod
    def remote(cls, armada, token=None, **options):
        """A client on the sandbox's gRPC port, with a connection of its own."""
        address, own = armada.status()["grpcAddress"], [("grpc.use_local_subchannel_pool", 1)]
        return cls(grpc.insecure_channel(address, own, **options)).bearing(token)

    def bearing(self, token):
        """A client on the same channel, with other credentials or none."""
        return Client(self.channel, [("authorization", f"Bearer {token}")] if token else [])

    def connect(self, armada):
        """Replaces the channel with a new one to the sandbox's socket."""
        self.close()
        schema()  # Its user may not be able to read the sources.
        # The daemon checks who connects. Armada's Go clients always compress.
        with armada.user.impersonated():
            self.channel = grpc.insecure_channel(
                f"unix:{armada.home}/armadad.sock",
                options=[("grpc.use_local_subchannel_pool", 1)],
                compression=grpc.Compression.Gzip,
            )
            self("Submit.Health")

    def close(self):
        if self.channel:
            self.channel.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __call__(self, method_name, /, *stream, **fields):
        """A method that takes a stream is given a dictionary for each message, and not `fields`."""
        service, _, name = method_name.rpartition(".")
        service = service if "." in service else f"api.{service}"
        method = schema().pool.FindServiceByName(service).methods_by_name[name]
        form = descriptor_pb2.MethodDescriptorProto()
        method.CopyToProto(form)
        requests = [
            message(method.input_type.full_name, each).SerializeToString()
            for each in stream or [fields]
        ]
        sides = ["stream" if s else "unary" for s in (form.client_streaming, form.server_streaming)]
        stub = getattr(self.channel, "_".join(sides))(
            f"/{service}/{name}",
            response_deserializer=schema().GetPrototype(method.output_type).FromString,
        )
        request = iter(requests) if form.client_streaming else requests[0]
        return stub(request, timeout=PATIENCE_SECONDS, metadata=self.metadata)

    def submit(self, *jobs, queue="q", job_set="s"):
        reply = self("Submit.SubmitJobs", queue=queue, jobSetId=job_set, jobRequestItems=list(jobs))
        return [item.job_id for item in reply.job_response_items]

    def states(self, *ids):
        states = json_format.MessageToDict(self("Jobs.GetJobStatus", jobIds=list(ids)))["jobStates"]
        return [states[job_id] for job_id in ids]

    def events(self, **fields):
        return list(self("Event.GetJobSetEvents", **{"queue": "q", "id": "s", **fields}))

    def history(self, job_id, **fields):
        """A job's events, by kind and in order."""
        pairs = [(kind(event), body(event)) for event in self.events(**fields)]
        pairs = [pair for pair in pairs if pair[1].job_id == job_id]
        assert len(dict(pairs)) == len(pairs), "an event is repeated"
        return dict(pairs)


def kind(event):
    return event.message.WhichOneof("events")


def body(event):
    return getattr(event.message, kind(event))


def refusal(call, /, *arguments, **fields):
    """The code and the text of the error that the call must give."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    return caught.value.code(), caught.value.details()


def run_states(api, job_id):
    """Oldest first."""
    details = api("Jobs.GetJobDetails", jobIds=[job_id], expandJobRun=True).job_details[job_id]
    return [json_format.MessageToDict(run)["state"] for run in reversed(details.job_runs)]
