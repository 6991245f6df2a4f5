"""Armada's own executors and `testsuite`, on hosts of the test network.

They listen on every address and read defaults that name other hosts, so they run nowhere else.
"""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fleet import Executor
from harness import until
from testbed import tools_path

PORT = 50051
PERMISSIONS = [
    *("submit_any_jobs", "cancel_any_jobs", "preempt_any_jobs", "reprioritize_any_jobs"),
    *("watch_all_events", "create_queue", "delete_queue"),
]

needs_them = pytest.mark.skipif(
    not {"ARMADA_UPSTREAM_BIN", "ARMADA_UPSTREAM_SOURCE"} <= os.environ.keys(),
    reason="ARMADA'S OWN PROGRAMS WERE NOT TRIED: set ARMADA_UPSTREAM_BIN, ARMADA_UPSTREAM_SOURCE",
)


def program(name):
    return Path(os.environ["ARMADA_UPSTREAM_BIN"]) / name


def source(path):
    return Path(os.environ["ARMADA_UPSTREAM_SOURCE"]) / path


def start_plane(fleet):
    """It has the queue that the cases use, and a user whose token is "tester"."""
    user = {"tokenSha256": hashlib.sha256(b"tester").hexdigest(), "groups": ["testers"]}
    rights = {permission: ["testers"] for permission in PERMISSIONS}
    auth = {"tokenAuth": {"users": {"tester": user}}, "permissionGroupMapping": rights}
    plane = fleet.control_plane(auth=auth)
    plane("create", "queue", "e2e-test-queue")
    return plane


def connection(plane, token):
    return {"armadaUrl": f"{plane.address}:{PORT}", "execAuth": {"cmd": "echo", "args": [token]}}


def trust(plane):
    return {"SSL_CERT_FILE": plane.home / "tls/ca.crt"}


class TheirExecutor(Executor):
    """`settings` go over Armada's default configuration."""

    def join(self, plane, name, which, settings, kubeconfig="/dev/null"):
        self.name, self._plane = name, plane
        token = json.loads(plane("cluster", "join-command", name, "-o", "json").stdout)["token"]
        own = {
            "application": {"clusterId": name},
            "executorApiConnection": connection(plane, token),
        }
        (self.work / "config").symlink_to(source("config"))
        self._argv = program(which), "--config", self.write("own.yaml", json.dumps(settings | own))
        self.env |= {"KUBECONFIG": kubeconfig, **trust(plane)}
        self.start()
        self.await_joined()
        return self

    def start(self):
        self.command = self.spawn(*self._argv[1:], program=self._argv[0])

    def log(self):
        results = [command.so_far() for command in self._background]
        return "".join(result.stdout[-4000:] + result.stderr[-4000:] for result in results)


def run_case(plane, name, executor, env=None):
    """Returns the program's reason for failing the case, if any, and the state of each job."""
    text = source(f"testsuite/testcases/{name}.yaml").read_text()
    # The node cases name the executor of Armada's test cluster.
    case = plane.write(
        "case.yaml", text.replace("executor: local-cluster", f"executor: {executor}")
    )
    config = plane.write("tester.yaml", json.dumps(connection(plane, "tester")))
    arguments = "test", "--config", config, "--tests", case, "--junit", "report.xml"

    command = plane.spawn(*arguments, program=program("testsuite"), env=trust(plane) | (env or {}))
    command.process.wait()  # Each case has a time limit of its own.

    result = command.so_far()
    print(result.stdout[-4000:], result.stderr[-4000:])
    [report] = ElementTree.parse(plane.work / "report.xml").iter("testcase")
    failure = report.find("failure")
    assert result.code == (0 if failure is None else 1)
    until(lambda: all(job["ended"] for job in plane.jobs()), "the case's jobs have ended")
    return None if failure is None else failure.get("message"), [j["state"] for j in plane.jobs()]


def give_images(cluster):
    """Under the names that the cases use: busybox, and this machine's bash and kubectl."""
    ctr = "ctr", "-a", cluster.folder / "containerd.sock", "-n", "k8s.io", "images"
    tags = [f"docker.io/library/alpine:{version}" for version in ("3.16", "3.20.0")]
    cluster.testbed("exec", *ctr, "tag", "--force", "docker.io/library/busybox:latest", *tags)

    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as files:
        for name in "bash", "cat", "sleep", "kubectl":
            path = shutil.which(name, path=tools_path())
            files.add(path, f"bin/{name}")
            needed = subprocess.run(["ldd", path], capture_output=True, text=True, check=False)
            for library in re.findall(r"/\S+", needed.stdout):
                if library[1:] not in files.getnames():
                    files.add(library)
    config = {
        "architecture": cluster.get("nodes", cluster.node)["status"]["nodeInfo"]["architecture"],
        "os": "linux",
        "config": {"Env": ["PATH=/bin"]},
        "rootfs": {
            "type": "layers",
            "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"],
        },
    }
    image = {"Config": "config", "Layers": ["layer"], "RepoTags": ["bitnamilegacy/kubectl:1.33.4"]}
    parts = {
        "layer": layer.getvalue(),
        "config": json.dumps(config).encode(),
        "manifest.json": json.dumps([image]).encode(),
    }
    with tarfile.open(cluster.root / "kubectl.tar", "w") as archive:
        for name, data in parts.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    cluster.testbed("import", cluster.root / "kubectl.tar")
