"""The gRPC port: TLS, gzip, health checking, reflection, limits and watchers."""

import contextlib
import gzip
import json
import socket
import threading

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from api_client import Client, Code, kind, message, refusal
from harness import (
    MIB,
    PATIENCE_SECONDS,
    certify,
    job,
    log_position,
    memory_bytes,
    threads,
    until,
)

SUBMIT = "/api.Submit/SubmitJobs"
REFLECT = "grpc.reflection.v1.ServerReflection.ServerReflectionInfo"
SUBMISSION = {"queue": "q", "jobSetId": "s", "jobRequestItems": [job()]}


@pytest.fixture
def armada(armada_once):
    return armada_once


def start(armada, **server):
    armada.configure(json.dumps({"server": {"grpcListen": "127.0.0.1:0", **server}}))
    armada.start("--allow-anonymous")
    armada("create", "queue", "q")


@pytest.fixture
def api(armada):
    start(armada)
    with Client.remote(armada) as client:
        yield client


def send(api, data, **options):
    return api.channel.unary_unary(SUBMIT)(data, timeout=PATIENCE_SECONDS, **options)


def connect(armada):
    host, _, port = armada.status()["grpcAddress"].rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE_SECONDS)


def await_close(connection):
    with connection, contextlib.suppress(ConnectionResetError):
        while connection.recv(1 << 16):
            pass


# TLS


def trusts(armada, certificate):
    """Whether a client that trusts only this certificate is served."""
    credentials = grpc.ssl_channel_credentials(certificate.read_bytes())
    own = [("grpc.use_local_subchannel_pool", 1)]
    with Client(grpc.secure_channel(armada.status()["grpcAddress"], credentials, own)) as api:
        try:
            return len(api.submit(job())) == 1
        except grpc.RpcError as error:
            if error.code() != Code.UNAVAILABLE:
                raise
            return False


def test_tls_serves_only_tls_and_takes_a_renewed_certificate(armada):
    first, second = certify(armada, "first"), certify(armada, "second")
    paths = [armada.write(f"tls{path.suffix}", path.read_bytes()) for path in first]
    start(armada, tls={"certPath": str(paths[0]), "keyPath": str(paths[1])})

    assert (trusts(armada, first[0]), trusts(armada, second[0])) == (True, False)
    with Client.remote(armada) as plain:
        assert refusal(plain.submit, job())[0] == Code.UNAVAILABLE

    for path, renewed in zip(paths, second, strict=True):
        path.write_bytes(renewed.read_bytes())
    until(lambda: trusts(armada, second[0]), "the renewed certificate is served")
    assert not trusts(armada, first[0])


@pytest.mark.parametrize(
    ("certificate", "key", "cause"),
    [
        ("none.crt", "a.key", "none.crt: No such file"),
        ("a.key", "a.key", "a.key is not a usable certificate"),
        ("a.crt", "b.key", "b.key is not the key of"),
    ],
)
def test_unusable_tls_files_stop_the_start(armada, certificate, key, cause):
    certify(armada, "a"), certify(armada, "b")
    tls = {"certPath": str(armada.work / certificate), "keyPath": str(armada.work / key)}
    armada.configure(json.dumps({"server": {"grpcListen": "127.0.0.1:0", "tls": tls}}))

    result = armada("daemon", "start", "--allow-anonymous", code=2)

    assert cause in result.stderr
    assert not armada.daemon_runs()


# Bad requests


def test_a_request_may_be_compressed_and_as_large_as_the_limit(armada, api):
    data = message("api.JobSubmitRequest", SUBMISSION).SerializeToString()
    padding = 16 * MIB - len(data) - 6
    length = bytes(
        (padding >> shift) & 0x7F | (0x80 if shift < 21 else 0) for shift in (0, 7, 14, 21)
    )
    largest = data + b"\xfa\x7f" + length + b"x" * padding  # In a field that nobody knows.
    assert len(largest) == 16 * MIB

    for compression in (grpc.Compression.Gzip, grpc.Compression.NoCompression):
        send(api, largest, compression=compression)

    assert len(armada.jobs()) == 2


def test_a_bad_request_is_refused_and_changes_nothing(armada, api):
    good = message("api.JobSubmitRequest", SUBMISSION).SerializeToString()
    too_large = bytes(16 * MIB + 1)
    position = log_position(armada)
    cases = [
        (good[:-1], {}, Code.INVALID_ARGUMENT, "not a valid api.JobSubmitRequest"),
        (b"\x0a\x01\xff", {}, Code.INVALID_ARGUMENT, "UTF-8"),
        (gzip.compress(good)[:-4], {}, Code.INVALID_ARGUMENT, "not whole gzip data"),
        (too_large, {}, Code.RESOURCE_EXHAUSTED, str(16 * MIB)),
        (too_large, {"compression": grpc.Compression.Gzip}, Code.RESOURCE_EXHAUSTED, "16"),
        (good * 9, {"compression": grpc.Compression.Deflate}, Code.UNIMPLEMENTED, "deflate"),
        (good, {"metadata": [("x", "x" * (65 << 10))]}, Code.RESOURCE_EXHAUSTED, ""),
    ]

    for data, options, code, cause in cases:
        refused = refusal(send, api, data, **options)
        assert (refused[0], cause in refused[1]) == (code, True), refused

    assert log_position(armada) == position
    with Client.remote(armada) as fresh:  # Too much metadata costs a client its connection.
        send(fresh, good, metadata=[("x", "x" * (32 << 10))])


def test_a_small_request_that_expands_without_end_is_not_held_in_memory(armada, api):
    pid = armada.status()["pid"]
    before = memory_bytes(pid, "VmHWM")

    code, text = refusal(send, api, gzip.compress(bytes(8 * MIB)) * 500)

    assert (code, "split it" in text) == (Code.RESOURCE_EXHAUSTED, True)
    assert memory_bytes(pid, "VmHWM") - before < 1000 * MIB  # It would expand to 4,000.


def test_a_slow_request_is_cut_off_but_a_watch_is_not(armada):
    start(armada, requestTimeout="1s")
    part = message("armadad.v1.SubmitRequest", {"queue": "q", "jobSet": "s"})
    part.jobs.append(message("api.JobSubmitRequestItem", job()).SerializeToString())
    over = threading.Event()

    def stalling(*requests):
        yield from requests
        over.wait()

    with Client.remote(armada) as api:
        watch = api("Event.GetJobSetEvents", queue="q", id="s", watch=True)
        silent = connect(armada)
        calls = [
            api.channel.stream_stream(SUBMIT)(stalling()),
            api.channel.stream_stream("/armadad.v1.Batch/Submit")(
                stalling(part.SerializeToString())
            ),
        ]
        try:
            refusals = [refusal(list, call) for call in calls]
        finally:
            over.set()
        await_close(silent)

        for code, text in refusals:
            assert (code, "did not arrive within 1s" in text) == (Code.DEADLINE_EXCEEDED, True)
        assert armada.jobs() == []
        api.submit(job())
        assert kind(next(watch)) == "submitted"


def test_another_protocol_is_hung_up_on(armada, api):
    for data in (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", b"\xff" * 4096):
        connection = connect(armada)
        connection.sendall(data)
        await_close(connection)

    assert len(api.submit(job())) == 1


# Standard services


def test_health_checking(armada, api):
    check = "grpc.health.v1.Health.Check"
    serving, unknown = 1, 3
    watch = api("grpc.health.v1.Health.Watch")

    assert [api(check, service=name).status for name in ("", "api.Submit")] == [serving] * 2
    assert refusal(api, check, service="api.None")[0] == Code.NOT_FOUND
    assert next(api("grpc.health.v1.Health.Watch", service="api.None")).status == unknown
    assert next(watch).status == serving
    armada.stop()
    assert refusal(next, watch)[0] == Code.UNAVAILABLE


def test_reflection_answers_many_questions_on_one_call(api):
    questions = [
        {"listServices": ""},
        {"fileContainingSymbol": "api.Submit.SubmitJobs"},
        {"fileByFilename": "google/protobuf/empty.proto"},
        {"fileContainingSymbol": "api.None"},
        {"allExtensionNumbersOfType": "api.Queue"},
        {},
    ]

    services, files, empty, missing, extensions, blank = api(REFLECT, *questions)

    assert "api.Submit" in [item.name for item in services.list_services_response.service]
    assert len(empty.file_descriptor_response.file_descriptor_proto) == 1
    assert missing.error_response.error_code == Code.NOT_FOUND.value[0]
    assert missing.original_request.file_containing_symbol == "api.None"
    assert extensions.all_extension_numbers_response.base_type_name == "api.Queue"
    assert blank.error_response.error_code == Code.INVALID_ARGUMENT.value[0]
    # A file comes with all that it imports.
    parse = descriptor_pb2.FileDescriptorProto.FromString
    left = list(map(parse, files.file_descriptor_response.file_descriptor_proto))
    pool, added = descriptor_pool.DescriptorPool(), set()
    while ready := [f for f in left if f.name not in added and added >= set(f.dependency)]:
        pool.Add(ready[0])
        added.add(ready[0].name)
    method = pool.FindServiceByName("api.Submit").methods_by_name["SubmitJobs"]
    assert "job_request_items" in method.input_type.fields_by_name


# Watchers


def test_a_thousand_watchers_cost_no_thread_each(armada, api):
    armada.ended(*api.submit(job()))
    last = api.events()[-1].id
    fields = {"queue": "q", "id": "s", "watch": True}
    watchers = [api("Event.GetJobSetEvents", **fields, fromMessageId=last) for _ in range(1000)]

    api.submit(job())

    for watcher in watchers:
        assert [kind(next(watcher)) for _ in range(2)] == ["submitted", "queued"]
    assert threads(armada.status()["pid"]) < 100


def test_a_watcher_that_does_not_read_holds_nobody_up(armada, api):
    armada("cordon", "queues", "q")
    # Far more than any buffer on the way holds.
    large = job(annotations={"filler": "x" * 50_000})
    with Client.remote(armada) as other:
        stalled = other("Event.GetJobSetEvents", queue="q", id="s", watch=True)
        ids = [job_id for _ in range(10) for job_id in api.submit(*[large] * 200)]

        assert sum(1 for _ in api("Event.GetJobSetEvents", queue="q", id="s")) == 2 * len(ids)
        assert armada("run", "--", "echo", "hello").stdout == "hello\n"

        submitted = (e.message.submitted.job_id for e in stalled if kind(e) == "submitted")
        assert [next(submitted) for _ in ids] == ids
