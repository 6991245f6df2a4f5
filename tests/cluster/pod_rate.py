#!/usr/bin/python3
"""Measures how fast the Kubernetes executor creates pods, beside a bare client.

Both send the same pods, in protobuf, to one real API server, as the same account and with as many
requests in flight. Ours is timed from before the submit, so it pays for the control plane and for
its own watches too; the bare client has its requests ready beforehand. They take turns, and the
first turn only warms up. It needs what tests/cluster needs.
"""

import argparse
import contextlib
import io
import json
import selectors
import socket
import ssl
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from fleet import Fleet, pod_job
from harness import BIN_DIR, job_file
from network import Network
from testbed import Cluster, url_of

TARGET = 0.8
PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
PODS_ON_A_NODE = 500


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number, at


def split(message):
    """The numbers and the bytes of a message's fields, save those that are integers."""
    at = 0
    while at < len(message):
        tag, at = read_varint(message, at)
        size, at = read_varint(message, at)
        if tag & 7 == 2:
            yield tag >> 3, message[at : at + size]
            at += size


def join(fields):
    return b"".join(varint(number << 3 | 2) + varint(len(data)) + data for number, data in fields)


class Connection:
    """HTTP/1.1, and no more of it than the API server's replies need."""

    def __init__(self, cluster):
        with cluster.net.entered():
            plain = socket.create_connection(("127.0.0.1", 6443))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tls = ssl.create_default_context(cafile=cluster.ca_path)
        self.socket = tls.wrap_socket(plain, server_hostname="127.0.0.1")
        self._reader = self.socket.makefile("rb")

    def reply(self):
        status = self._reader.readline()
        size = None
        while (line := self._reader.readline()) != b"\r\n":
            if line.lower().startswith(b"content-length:"):
                size = int(line[15:])
        if size is None:
            body = b""
            while size := int(self._reader.readline(), 16):
                body += self._reader.read(size + 2)[:-2]
            self._reader.readline()
        else:
            body = self._reader.read(size)
        assert status.split()[1] in (b"200", b"201"), (status, body)
        return body

    def close(self):
        self._reader.close()
        self.socket.close()


class Bench:
    def __init__(self, fleet, cluster, options):
        self.cluster = cluster
        self.pods = options.pods
        self.in_flight = options.in_flight
        # In each round the bare client's pods all go to one node, which is then full.
        for number in range((options.rounds + 1) * (options.pods // PODS_ON_A_NODE + 2)):
            cluster.add_node(f"node-{number}", cpu="64", resources={"pods": str(PODS_ON_A_NODE)})
        self.plane = fleet.control_plane()
        self.executor = fleet.join_cluster(cluster, concurrentCreates=options.in_flight)
        self.executor.stop()
        self.copies = 0
        self.counter = None

    def request(self, method, url, body=b"", accept=PROTOBUF):
        head = (
            f"{method} {url} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {self.cluster.executor_token}\r\nAccept: {accept}\r\n"
            f"Content-Type: {PROTOBUF}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body

    def count(self):
        self.counter.socket.sendall(self.request("GET", "/api/v1/pods?limit=1", accept="*/*"))
        page = json.loads(self.counter.reply())
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    def ours(self):
        """The executor runs in its own turns only, so that its watches slow nobody else."""
        self.executor.start()
        # A job's round trip shows that it has connected, and has adopted the earlier pods.
        [self.model] = self.plane.submit_jobs([pod_job()])
        self.plane.await_state("PENDING", self.model)
        self.counter = Connection(self.cluster)
        want = self.count() + self.pods
        array = pod_job(annotations={"armadactl/array": f"1-{self.pods}"})

        began = time.perf_counter()
        self.plane("submit", "-", "-o", "id", stdin=job_file([array]))
        deadline = began + 60 + self.pods / 10
        while (left := want - self.count()) > 0:
            assert time.perf_counter() < deadline, self.executor.log()
            time.sleep(min(0.5, max(0.02, left / 4000)))
        seconds = time.perf_counter() - began

        self.executor.stop()
        assert self.count() == want
        self.counter.close()
        return self.pods / seconds

    def copies_of_the_model(self):
        with contextlib.closing(Connection(self.cluster)) as connection:
            connection.socket.sendall(self.request("GET", url_of("pods", f"armada-{self.model}-0")))
            envelope = dict(split(connection.reply().removeprefix(MAGIC)))
        pod = dict(split(envelope[2]))
        # Its namespace, labels, annotations and finalizers. The server has added the rest.
        kept = [field for field in split(pod[1]) if field[0] in (3, 11, 12, 14)]
        metadata = join(kept).replace(b"armadactl/owner", b"armadactl/other")
        for _ in range(self.pods):
            self.copies += 1
            name = join([(1, b"armada-%026d-0" % self.copies)])
            body = join([(1, envelope[1]), (2, join([(1, name + metadata), (2, pod[2])]))])
            yield self.request("POST", url_of("pods"), MAGIC + body)

    def bare(self):
        requests = list(self.copies_of_the_model())
        with contextlib.ExitStack() as stack:
            waiting = stack.enter_context(selectors.DefaultSelector())
            began = time.perf_counter()
            for _ in range(min(self.in_flight, len(requests))):
                connection = stack.enter_context(contextlib.closing(Connection(self.cluster)))
                connection.socket.sendall(requests.pop())
                waiting.register(connection.socket, selectors.EVENT_READ, connection)
            while waiting.get_map():
                for key, _ in waiting.select():
                    key.data.reply()
                    if requests:
                        key.fileobj.sendall(requests.pop())
                    else:
                        waiting.unregister(key.fileobj)
            return self.pods / (time.perf_counter() - began)


def close_quietly(fleet):
    with contextlib.redirect_stdout(io.StringIO()):
        fleet.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=2000, help="in each turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--in-flight", type=int, default=32)
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(Network()))
        cluster = stack.enter_context(contextlib.closing(Cluster(network, "bench"))).await_ready()
        fleet = Fleet(network, BIN_DIR)
        stack.callback(close_quietly, fleet)
        bench = Bench(fleet, cluster, options)
        rounds = []
        for number in range(options.rounds + 1):
            order = (bench.bare, bench.ours) if number % 2 else (bench.ours, bench.bare)
            rates = {turn.__name__: turn() for turn in order}
            print(f"round {number}: ours {rates['ours']:.0f}/s, bare {rates['bare']:.0f}/s")
            rounds.append(rates)

    ours, bare = (statistics.median(each[key] for each in rounds[1:]) for key in ("ours", "bare"))
    ratio = statistics.median(each["ours"] / each["bare"] for each in rounds[1:])
    verdict = "met" if ratio >= TARGET else "MISSED"
    print(
        f"pods a second: ours {ours:.0f}, bare {bare:.0f}; {ratio:.2f}x, target {TARGET}x {verdict}"
    )
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
