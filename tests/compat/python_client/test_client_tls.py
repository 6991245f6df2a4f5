"""TLS with a name and password, as Armada's examples set them up."""

import base64
import sys

import grpc
import pytest

from driver import QUEUE, Code, item, refusal

CONFIG = """
server:
  grpcListen: 127.0.0.1:0
  tls: {certPath: %(work)s/cert.pem, keyPath: %(work)s/key.pem}
process: {shareOwnAccount: true}
auth:
  basicAuth:
    users:
      admin: {passwordHash: '%(hash)s', groups: [admins]}
      submitter: {passwordHash: '%(hash)s'}
      visitor: {passwordHash: '%(hash)s'}
  permissionGroupMapping:
    create_queue: [admins]
"""
PASSWORD = "only for this test"


@pytest.fixture
def secured(armada_once):
    armada = armada_once
    armada.execute(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "group:P-256"),
        *("-subj", "/CN=armadad", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", "key.pem", "-out", "cert.pem"),
    )
    password_hash = armada.execute("armadad", "hash-password", stdin=PASSWORD).stdout.strip()
    armada.configure(CONFIG % {"work": armada.work, "hash": password_hash})
    armada.start()
    return armada


def tls(armada):
    return grpc.ssl_channel_credentials((armada.work / "cert.pem").read_bytes())


def login(armada, user, password=PASSWORD):
    header = "basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
    basic = grpc.metadata_call_credentials(lambda _, done: done([("authorization", header)], None))
    return grpc.composite_channel_credentials(tls(armada), basic)


def test_a_queue_serves_its_owner_and_no_other_user(secured, connect):
    admin, submitter, visitor = (
        connect(login(secured, user)) for user in ("admin", "submitter", "visitor")
    )
    queue = admin.create_queue_request(QUEUE, 1, user_owners=["submitter"])
    assert refusal(submitter.create_queue, queue)[0] == Code.PERMISSION_DENIED
    admin.create_queue(queue)

    [job_id] = submitter.submit(item())

    assert submitter.history(job_id, "succeeded")[0].message.job.owner == "submitter"
    assert submitter.states(job_id) == ["SUCCEEDED"]
    assert refusal(visitor.submit, item())[0] == Code.PERMISSION_DENIED
    assert refusal(visitor.next, visitor.watch())[0] == Code.PERMISSION_DENIED
    assert [job["id"] for job in secured.jobs()] == [job_id]


def test_a_call_needs_tls_and_the_right_password(secured, connect):
    assert connect(login(secured, "visitor")).get_queues() == []

    assert (
        refusal(connect(login(secured, "visitor", "wrong")).get_queues)[0] == Code.UNAUTHENTICATED
    )
    assert refusal(connect(tls(secured)).get_queues)[0] == Code.UNAUTHENTICATED
    assert refusal(connect().get_queues)[0] == Code.UNAVAILABLE


def test_the_log_client_speaks_tls_but_cannot_log_in(secured):
    job_id = secured.submit("echo secret")
    secured("wait", job_id)
    script = (
        "import sys, armada_client.log_client as m; print(m.JobLogClient(*sys.argv[1:]).logs())"
    )

    # gRPC reads this variable once in a process.
    result = secured.execute(
        *(sys.executable, "-c", script, secured.status()["grpcAddress"], job_id),
        env={"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": secured.work / "cert.pem"},
        code=1,
    )

    assert "StatusCode.UNAUTHENTICATED" in result.stderr
