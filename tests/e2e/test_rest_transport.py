"""The HTTP server beneath the REST API: framing, limits, browsers, streams and TLS."""

import contextlib
import gzip
import json
import resource
import socket
import ssl
import struct
from pathlib import Path

import pytest

from harness import MIB, certify, is_sanitised, job, memory_bytes, threads, until
from rest_client import LISTEN, Rest, kind, request, submission

SUBMIT = "/v1/job/submit"
BODY = json.dumps(submission()).encode()
PAGE = "https://lookout.example.com"


@pytest.fixture
def armada(armada_once):
    return armada_once


def start(armada, *options, scheme="http", **server):
    armada.configure(json.dumps({"server": server}))
    armada.start(*LISTEN, "--allow-anonymous")
    armada("create", "queue", "q")
    return Rest(armada, *options, scheme=scheme)


@pytest.fixture
def rest(armada):
    hosts = ["Armada.example.com", "10.0.0.1.example.com"]
    return start(armada, allowedHosts=hosts, corsAllowedOrigins=[f"{PAGE}:443"])


def chunked(*chunks, end=b"0\r\n\r\n"):
    head = request("POST", SUBMIT, Content_Length=None, Transfer_Encoding="chunked")
    return head + b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks) + end


def connections(rest):
    """The rows of /proc/net/tcp for the connections that the daemon holds open."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return [r for r in rows if r[1].endswith(f":{rest.port:04X}") and r[3] != "0A" and r[9] != "0"]


def await_event(response, name):
    while kind(json.loads(response.readline())) != name:
        pass


# The port


def test_the_port_is_reported_with_a_warning(armada):
    result = armada("daemon", "start", *LISTEN, "--allow-anonymous")

    assert f"anyone who can reach {armada.status()['httpAddress']} " in result.stderr


def test_a_port_in_use_is_refused(armada):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = armada("daemon", "start", "--http-listen", address, "--allow-anonymous", code=None)

    assert result.code != 0
    assert f"cannot listen at {address}: Address already in use" in result.stderr
    assert not armada.daemon_runs()


def test_a_restart_takes_the_same_port_by_name(armada):
    rest = start(armada)
    rest.send("GET", "/health")
    armada.stop()

    armada.start("--http-listen", f"localhost:{rest.port}", "--allow-anonymous")

    rest.send("GET", "/health")


# Framing


def test_unknown_paths_and_methods(rest):
    for path in ("/v1", "/v1/queue/", "/v1/queue/q/more", "//v1/queue/q"):
        assert rest.curl("GET", path).error[:2] == (404, 5)
    front = rest.curl("GET", "/")
    assert (front.status, front.headers["Location"]) == (302, "/lookout/")

    reply = rest.curl("POST", "/v1/queue/q", "{}", "-H", "X-HTTP-Method-Override: DELETE")

    assert (reply.error[:2], reply.headers["Allow"]) == ((405, 12), "GET, HEAD, PUT, DELETE")
    rest("GET", "/v1/queue/q")


@pytest.mark.parametrize("path", ["/v1/queue/q", "/v1/batched/queues", "/health", "/none"])
def test_head_is_get_without_the_body(rest, path):
    got, head = rest.curl("GET", path), rest.curl("HEAD", path)

    assert (head.status, head.headers["Content-Length"]) == (
        got.status,
        got.headers["Content-Length"],
    )
    with rest.connect(request("HEAD", path, Connection="close")) as wire:
        assert wire.rest().partition(b"\r\n\r\n")[2] == b""


def test_one_connection_serves_many_requests(rest):
    paths = ["/v1/queue/q", "/v1/batched/queues", "/v1/queue/none", "/none", "/health"]
    words = [word for path in paths for word in ("-o", "/dev/null", rest.url + path)]

    output = rest.armada.execute("curl", "-sS", "-w", "%{http_code} %{num_connects},", *words)

    assert output.stdout == "200 1,200 0,404 0,404 0,204 0,"


def test_pipelined_requests_are_answered_in_order(rest):
    last = request("GET", "/health", Connection="close")
    data = request("POST", SUBMIT, BODY) + b"\r\n" + chunked(BODY) + request("GET", "/none") + last

    with rest.connect(data) as wire:
        statuses = [part[:3] for part in wire.rest().split(b"HTTP/1.1 ")[1:]]

    assert statuses == [b"200", b"200", b"404", b"204"]


def test_a_request_may_arrive_a_byte_at_a_time(rest):
    def read_by_the_daemon():
        return all(row[4].endswith(":00000000") for row in connections(rest))

    with rest.connect() as wire:
        for byte in chunked(BODY[:9], BODY[9:], end=b"0;x=y\r\nTrailer-Field: 1\r\n\r\n"):
            wire.socket.sendall(bytes([byte]))
            until(read_by_the_daemon, "the byte is read")
        assert wire.reply().status == 200


def test_old_and_proxied_requests(rest):
    with rest.connect(b"GET /v1/batched/queues HTTP/1.0\r\n\r\n") as wire:
        assert wire.rest().endswith(b'\n{"result":{"Event":{"end":{}}}}\n')
    for host, status in (("localhost:1", 200), ("other.example.com", 403)):
        with rest.connect(request("GET", f"http://{host}/v1/queue/q")) as wire:
            assert wire.reply().status == status


def test_a_client_that_asks_is_told_to_continue(rest):
    head = request("POST", SUBMIT, Content_Length=len(BODY), Expect="100-continue")
    with rest.connect(head) as wire:
        assert wire.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        wire.socket.sendall(BODY)
        assert wire.reply().status == 200


def test_a_body_may_be_chunked_compressed_or_as_large_as_the_limit(rest):
    members = gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])

    assert rest.curl("POST", SUBMIT, BODY, "-H", "Transfer-Encoding: chunked").status == 200
    assert rest.curl("POST", SUBMIT, members, "-H", "Content-Encoding: gzip").status == 200
    assert rest.curl("POST", SUBMIT, BODY.ljust(16 * MIB)).status == 200
    assert len(rest.armada.jobs()) == 3


def bad_requests():
    def post(body=BODY, **headers):
        return request("POST", SUBMIT, body, **headers)

    large = BODY.ljust(16 * MIB + 1)
    return [
        (b"hello\r\n\r\n", 400, "not valid HTTP"),
        (b"\x16\x03\x01\x02\x00" + bytes(100), 400, "not valid HTTP"),
        (post().replace(b"HTTP/1.1", b"HTTP/9.9"), 400, "not valid HTTP"),
        (post(Host=None), 400, "one Host header"),
        (post(host="localhost"), 400, "one Host header"),
        (post(Host="a@localhost"), 400, "Host header is malformed"),
        (post(Authorization="a", authorization="b"), 400, "more than one Authorization"),
        (post(Content_Length=-1), 400, "Content-Length"),
        (post(content_length=1), 400, "Content-Length"),
        (post(Transfer_Encoding="chunked"), 400, "Transfer-Encoding"),
        (post(Content_Length=None, Transfer_Encoding="gzip"), 400, "Transfer-Encoding"),
        (post(Content_Length=len(BODY) + 1), 400, "ended before it was complete"),
        (chunked(BODY, end=b""), 400, "ended before it was complete"),
        (chunked(BODY, end=b"zz\r\n\r\n"), 400, "not valid HTTP"),
        (post(Content_Encoding="br"), 415, "use gzip"),
        (post(Content_Encoding="gzip"), 400, "not whole gzip"),
        (post(gzip.compress(BODY)[:-4], Content_Encoding="gzip"), 400, "not whole gzip"),
        (post(gzip.compress(large), Content_Encoding="gzip"), 413, "limit of 16Mi"),
        (post(large), 413, "limit of 16Mi"),
        (post(b"", Content_Length=1 << 62), 413, "limit of 16Mi"),
        (chunked(large[:MIB], large[MIB:]), 413, "limit of 16Mi"),
        (post(Cookie="a" * 33_000), 431, "limit of 32Ki"),
        (post(**{f"Field_{i}": "a" * 100 for i in range(1000)}), 431, "limit of 32Ki"),
        (request("GET", "/" + "a" * 100_000), 431, "limit of 32Ki"),
        (b"\r\n" * 100_000, 431, "limit of 32Ki"),
        (chunked(BODY, end=b"0\r\nField: " + b"a" * 100_000 + b"\r\n\r\n"), 431, "limit of 32Ki"),
    ]


def test_a_bad_request_is_refused_and_changes_nothing(rest):
    for data, status, cause in bad_requests():
        with rest.connect(data) as wire:
            wire.socket.shutdown(socket.SHUT_WR)
            got, _, message = wire.reply().error
            assert (got, cause in message) == (status, True), (data[:200], message)
    assert rest.armada.jobs() == []


def test_a_slow_request_is_cut_off_but_a_watch_is_not(armada):
    rest = start(armada, requestTimeout="1s")
    watcher, events = rest.watch()
    whole = request("POST", SUBMIT, BODY)

    with watcher, events, rest.connect() as silent:
        for wire in [
            rest.connect(part) for part in (whole[:20], whole[:-1], chunked(BODY, end=b""))
        ]:
            with wire:
                status, code, message = wire.reply().error
                assert (status, code, "server.requestTimeout" in message) == (408, 4, True)
                assert wire.rest() == b""
        assert silent.rest() == b""
        assert armada.jobs() == []
        rest.submit(job())
        await_event(events, "succeeded")


def test_bodies_in_progress_are_bounded_together(rest):
    unfinished = request("POST", SUBMIT, bytes(16 * MIB))[:-1]

    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(rest.connect(unfinished)) for _ in range(17)]
        for wire in wires:
            until(
                lambda: all(r[4] == "00000000:00000000" for r in connections(rest)), "all is read"
            )
            wire.socket.shutdown(socket.SHUT_WR)
        assert 503 in [wire.reply().status for wire in wires]

    rest.submit(job())


def test_connections_are_bounded_and_silent_ones_make_way(armada):
    armada.prefix = ["prlimit", "--nofile=256"]
    rest = start(armada)

    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(rest.connect()) for _ in range(300)]
        rest("GET", "/v1/queue/q")
        assert silent[0].rest() == b""
        assert len(connections(rest)) <= 128

        for _ in range(112):
            for part in rest.watch():
                stack.enter_context(part)
        status, code, message = rest.curl("GET", "/v1/queue/q").error
        assert (status, code, "112 HTTP requests open" in message) == (503, 14, True)
        rest.send("GET", "/health")
        armada("run", "--", "true")

    until(lambda: rest.curl("GET", "/v1/queue/q").status == 200, "the watchers are released")


# Browsers


def test_only_known_host_names_are_served(rest):
    known = ["localhost:1", "LOCALHOST.", "a.localhost", "10.1.2.3:80", "[::1]:8080"]
    for host in (*known, socket.gethostname(), "armada.example.com:443", "10.0.0.1.example.com"):
        assert rest.curl("GET", "/v1/queue/q", None, "-H", f"Host: {host}").status == 200

    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com", "xlocalhost"):
        status, _, message = rest.curl("POST", SUBMIT, BODY, "-H", f"Host: {host}").error
        assert (status, "server.allowedHosts" in message) == (403, True)
        assert rest.curl("GET", "/health", None, "-H", f"Host: {host}").status == 204
    assert rest.armada.jobs() == []


def test_a_page_of_another_origin_is_refused(rest):
    others = ["https://example.com", "null", "http://127.0.0.1:1", f"{PAGE}.example.org"]
    for origin in (*others, PAGE.replace("https", "http")):
        for verb in ("POST", "OPTIONS"):
            headers = ["-H", f"Origin: {origin}", "-H", "Access-Control-Request-Method: POST"]
            reply = rest.curl(verb, SUBMIT, BODY, *headers)
            assert (reply.status, "server.corsAllowedOrigins" in reply.error[2]) == (403, True)
            assert reply.headers["Access-Control-Allow-Origin"] is None
    assert rest.armada.jobs() == []


def test_own_and_listed_origins_are_served(rest):
    assert rest.curl("POST", SUBMIT, BODY, "-H", f"Origin: {rest.url}").status == 200
    proxied = ["-H", "Origin: https://armada.example.com", "-H", "Host: armada.example.com"]
    assert rest.curl("POST", SUBMIT, BODY, *proxied).status == 200

    origin = ["-H", f"Origin: {PAGE}"]
    preflight = rest.curl(
        "OPTIONS", SUBMIT, None, *origin, "-H", "Access-Control-Request-Method: PUT"
    )
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    assert "PUT" in preflight.headers["Access-Control-Allow-Methods"]
    replies = [preflight, *(rest.curl("POST", SUBMIT, body, *origin) for body in (BODY, "{"))]
    assert [reply.status for reply in replies] == [200, 200, 400]
    for reply in replies:
        assert reply.headers["Access-Control-Allow-Origin"] == PAGE
        assert reply.headers["Access-Control-Allow-Credentials"] == "true"


# Streams


def test_curl_follows_a_job_set_until_the_daemon_stops(rest):
    words = ["-sSN", "-d", '{"watch": true}', f"{rest.url}/v1/job-set/q/s"]
    watcher = rest.armada.spawn(*words, program="curl")

    rest.submit(job())
    watcher.await_output('"succeeded"')
    rest.armada("daemon", "stop")

    assert json.loads(watcher.finish().stdout.splitlines()[-1])["error"] == {
        "grpc_code": 14,
        "http_code": 503,
        "message": "the daemon is stopping",
        "http_status": "Service Unavailable",
    }


def test_a_thousand_watchers_cost_no_thread_each_and_are_released(rest):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    pid = rest.armada.status()["pid"]
    before = threads(pid)

    with contextlib.ExitStack() as stack:
        watchers = [[stack.enter_context(part) for part in rest.watch()] for _ in range(1000)]
        # The kernel probes each, which finds a peer that has vanished without a word.
        until(lambda: [row[5][:2] for row in connections(rest)] == ["02"] * 1000, "all are probed")
        rest.submit(job())
        for _, events in watchers:
            await_event(events, "succeeded")
        assert threads(pid) <= before + 32
        for wire, _ in watchers[::2]:  # These end with a reset.
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def sockets():
        return sum(path.is_socket() for path in Path(f"/proc/{pid}/fd").iterdir())

    until(lambda: sockets() < 20, "the daemon has closed the connections")


def test_a_watcher_that_does_not_read_holds_nobody_up(rest):
    armada = rest.armada
    rest("PUT", "/v1/executor_settings/local", {"cordoned": True, "cordonReason": "r"})
    large = job(annotations={"padding": "x" * 200_000})
    for _ in range(4):
        rest.submit(*[large] * 50)
    pid = armada.status()["pid"]
    before = memory_bytes(pid, "VmRSS")

    with contextlib.ExitStack() as stack:
        stalled = [[stack.enter_context(part) for part in rest.watch()] for _ in range(10)]
        assert len(rest.curl("POST", "/v1/job-set/q/s").lines) == 400
        if not is_sanitised():
            assert memory_bytes(pid, "VmRSS") - before < 100 * MIB  # They are owed 400 MB.
        assert (
            len({json.loads(stalled[0][1].readline())["result"]["id"] for _ in range(400)}) == 400
        )
        armada.stop()


# TLS


@pytest.fixture
def secure(armada):
    certificate, key = certify(armada, "first")
    tls = {"certPath": str(certificate), "keyPath": str(key)}
    return start(armada, "--cacert", certificate, scheme="https", tls=tls, requestTimeout="2s")


def shake_hands(rest):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    wire = rest.connect()
    wire.socket = context.wrap_socket(wire.socket, suppress_ragged_eofs=False)
    return wire


def test_tls_carries_requests_and_streams(secure):
    with shake_hands(secure) as wire:
        assert wire.socket.selected_alpn_protocol() == "http/1.1"
        wire.socket.sendall(request("POST", "/v1/job-set/q/s", b'{"watch": true}'))
        with wire.begin() as events:
            secure.submit(job())
            await_event(events, "succeeded")
    until(lambda: not connections(secure), "the watcher is released")

    assert secure.curl("POST", SUBMIT, BODY.ljust(2 * MIB)).status == 200
    assert secure.curl("POST", SUBMIT, BODY, "-H", f"Origin: {secure.url}").status == 200
    assert secure.curl("POST", SUBMIT, BODY, "-H", f"Origin: http://{secure.address}").status == 403


def test_a_tls_port_refuses_plain_and_slow_clients(secure):
    with secure.connect(request("POST", SUBMIT, BODY)) as plain:
        assert plain.reply().error == (400, 3, "this port takes TLS only; use https://")

    with secure.connect(b"\x16\x03") as stuck, shake_hands(secure) as slow:
        slow.socket.sendall(request("POST", SUBMIT, BODY)[:-1])
        assert slow.reply().status == 408
        assert (slow.rest(), stuck.rest()) == (b"", b"")
    assert secure.armada.jobs() == []


def test_a_renewed_certificate_is_used_once_its_key_has_come(secure):
    def served():
        with shake_hands(secure) as wire:
            return ssl.DER_cert_to_PEM_cert(wire.socket.getpeercert(binary_form=True))

    work = secure.armada.work
    certificate, key = certify(secure.armada, "second")
    old, new = (work / "first.crt").read_text(), certificate.read_text()

    certificate.replace(work / "first.crt")
    assert served() == old
    assert "keeps its old certificate" in secure.armada("daemon", "logs").stdout
    key.replace(work / "first.key")
    assert served() == new
