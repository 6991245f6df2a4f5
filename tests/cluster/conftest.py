"""Cluster mode on real Kubernetes. `scripts/test --cluster` installs what it needs, and runs it.

    def test_a_job_runs(fleet, cluster):
        plane = fleet.control_plane()
        fleet.join_cluster(cluster)
        assert plane.run_job(pod_job("true"))["state"] == "SUCCEEDED"

The clusters last for the session, and only those that its tests use are started. A test fails if it
leaves a pod, a service or an ingress in one.
"""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
pytest.register_assert_rewrite("harness", "fleet", "network", "testbed")

from fleet import Fleet  # noqa: E402
from harness import BIN_DIR  # noqa: E402
from network import Network  # noqa: E402
from testbed import Cluster, tools_path  # noqa: E402

# By fixture: the cluster's name, and the flags of `k8s-testbed up`.
CLUSTERS = {
    "cluster": ("east", "--kubelet"),
    "full_cluster": ("west", "--kubelet", "--controllers"),
    "bare_cluster": ("bare",),
}


@functools.cache
def obstacle():
    """Why this machine cannot run the suite, if it cannot."""
    if os.getuid() != 0:
        return "it needs root"
    for program in ("kube-apiserver", "kubelet", "containerd", "nft"):
        if not shutil.which(program, path=tools_path()):
            return f"{program} is missing; run scripts/install-deps cluster"
    if subprocess.call(["unshare", "--net", "--mount", "--pid", "--fork", "true"]) != 0:
        return "it needs the right to make namespaces"
    if not any(os.access(f"/sys/fs/cgroup/{to}cgroup.procs", os.W_OK) for to in ("", "memory/")):
        return "it needs cgroups that it can write"
    return None


def pytest_terminal_summary(terminalreporter):
    if obstacle():
        terminalreporter.write_sep("!", f"CLUSTER MODE WAS NOT TESTED: {obstacle()}", red=True)


@pytest.fixture(scope="session")
def network():
    if obstacle():
        give_up = pytest.fail if os.environ.get("ARMADA_CLUSTER_REQUIRED") else pytest.skip
        give_up(f"the cluster suite cannot run here: {obstacle()}")
    os.umask(0o022)
    made = Network()
    yield made
    made.close()


@pytest.fixture(scope="session")
def bin_dir(tmp_path_factory):
    """A copy that a build in mid-run does not disturb."""
    folder = tmp_path_factory.mktemp("bin")
    for program in ("armadactl", "armadad"):
        if not (BIN_DIR / program).exists():
            pytest.fail(f"{BIN_DIR / program} is missing; build it, or set ARMADA_BIN_DIR")
        shutil.copy(BIN_DIR / program, folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def clusters(request, network):
    """By fixture. They start side by side, and `await_ready` waits for one."""
    used = {name for item in request.session.items for name in item.fixturenames}
    started = {name: Cluster(network, *CLUSTERS[name]) for name in CLUSTERS if name in used}
    yield started
    for each in started.values():
        each.close()


def _lend(request, clusters):
    lent = clusters[request.fixturename].await_ready()
    yield lent
    left = lent.reset()
    assert not left, f"left in {lent.name}: {left}"


@pytest.fixture
def cluster(request, clusters):
    """The cluster "east": a kubelet on the node "east-1", but no scheduler and no controllers."""
    yield from _lend(request, clusters)


@pytest.fixture
def full_cluster(request, clusters):
    """The cluster "west": a kubelet on the node "west-1", kube-scheduler and controllers."""
    yield from _lend(request, clusters)


@pytest.fixture
def bare_cluster(request, clusters):
    """The cluster "bare": an API server alone, for `add_node`."""
    yield from _lend(request, clusters)


@pytest.fixture
def fleet(request, network, bin_dir):
    # So that it ends before they do, whatever the order of the test's parameters.
    for name in CLUSTERS.keys() & request.fixturenames:
        request.getfixturevalue(name)
    made = Fleet(network, bin_dir)
    yield made
    made.close()
