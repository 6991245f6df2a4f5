"""The guide to a cluster, and the manifests of deploy/, from a clean state."""

import json
import shutil

import pytest
import yaml

from fleet import NO_ENGINE, ControlPlane, Executor
from harness import REPO, until
from image import image_archive
from marks import PLAIN, Marks
from reader import Reader
from testbed import MANIFESTS, tools_path

SERVER_NAME = "armada.example.com"


@pytest.fixture(scope="module")
def image(clusters, bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    clusters["full_cluster"].await_ready().testbed("import", image_archive(bin_dir, folder))
    shutil.rmtree(folder)


@pytest.fixture
def administrator(full_cluster, fleet, image):
    """A host with kubectl and the manifests, and a cluster that has none of them."""
    host = fleet.host()
    shutil.copytree(REPO / "deploy", host.work / "deploy")
    host.env["PATH"] += f":{tools_path()}"
    kubeconfig = host.root / "kubeconfig"
    host.env["KUBECONFIG"] = full_cluster.write_kubeconfig(
        kubeconfig, token=full_cluster.admin_token
    )
    host.execute("kubectl", "delete", "-f", MANIFESTS / "executor/rbac.yaml")
    host.execute("kubectl", "delete", "-f", MANIFESTS / "job-namespace.yaml")
    yield host
    for resource in ("deployments", "statefulsets", "pods", "services", "secrets"):
        for item in full_cluster.list(resource, "armada"):
            full_cluster.delete(resource, item["metadata"]["name"], "armada")
    full_cluster.grant_rights()


def own_pods(cluster):
    return cluster.list("pods", "armada")


def assert_never_restarted(cluster):
    [pod] = own_pods(cluster)
    assert [item["restartCount"] for item in pod["status"]["containerStatuses"]] == [0]


def test_the_guide_to_a_cluster(fleet, full_cluster, administrator):
    server = fleet.plane = fleet.host(ControlPlane)
    machine, laptop = fleet.host(Executor), fleet.host()
    for host in (server, machine, laptop):
        host.env["ARMADA_HOME"] = str(host.user_home / ".local/state/armada")
    machine.home.mkdir(parents=True)
    (machine.home / "executor.yaml").write_text(json.dumps(NO_ENGINE))
    server.reach_pods(full_cluster)
    hosts = {
        "On the server": server,
        "On the machine": machine,
        "On the laptop": laptop,
        "In the checkout": administrator,
    }
    reader = Reader("guide-cluster.md", hosts, {SERVER_NAME: server.address})

    assert reader.follow_through("from a process") == "hello from a process\n"
    printed = reader.follow_through("from a pod")
    assert printed.startswith("hello from a pod\n")
    assert full_cluster.node in printed

    shutil.copy(server.home / "tls/ca.crt", laptop.user_home / "armada-ca.crt")
    assert reader.follow_through("from the laptop") == "nobody\nhello from the laptop\n"
    assert [item["executor"] for item in server.jobs()] == ["box", "east"] * 2

    # These two run all through the maintenance.
    marks = Marks(server)
    places = PLAIN, full_cluster.node
    ids = server.submit_jobs([marks.job(where, where, marks.gate("done")) for where in places])
    marks.wait_for(*places)
    assert "new kernels" in reader.follow_through("uncordon executor")
    reader.follow_through("armadad executor --detach")
    assert_never_restarted(full_cluster)
    [old] = own_pods(full_cluster)
    for verb in ("restart", "status"):
        administrator.execute("kubectl", "rollout", verb, "-narmada", "deployment/armada-executor")
    assert old["metadata"]["uid"] not in json.dumps(own_pods(full_cluster))
    marks.open("done")
    server("wait", *ids)
    assert marks.counts() == dict.fromkeys(places, 1)

    server.submit_jobs([marks.job(full_cluster.node, "last", marks.gate("never"))])
    marks.wait_for("last")
    reader.follow_through("cancel executor")
    until(lambda: not any(item["runningJobs"] for item in server.executors()), "it has no runs")
    tokens = json.loads(server("get", "join-tokens", "-o", "json").stdout)
    [reader.words["TOKEN_ID"]] = [item["id"] for item in tokens if item["name"] == "east"]
    reader.follow_through("delete executor")
    assert reader.at_end()
    assert [item["name"] for item in server.executors()] == ["box"]
    until(lambda: not own_pods(full_cluster), "the executor's pod is gone")


def provide_volume(cluster, folder):
    """Of a kind that the kubelet gives to the pod's group, as it does a cloud's disk."""
    anywhere = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    spec = {
        "capacity": {"storage": "1Ti"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(folder)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [anywhere]}]}},
    }
    cluster.create("persistentvolumes", {"metadata": {"name": "state"}, "spec": spec})


def play_load_balancer(cluster):
    """Leads the Service's port on the cluster's address to the pod, once that is ready."""

    def endpoint():
        return cluster.endpoint("kubernetes.io/service-name%3Darmada-control-plane", "armada")

    port = cluster.get("services", "armada-control-plane", "armada")["spec"]["ports"][0]["port"]
    rules = f"""
        table ip balancer
        flush table ip balancer
        table ip balancer {{
          chain in {{
            type nat hook prerouting priority dstnat
            ip daddr {cluster.address} tcp dport {port} dnat to {until(endpoint, "it is ready")}
          }}
        }}"""
    cluster.net.run("nft", "-f", "-", stdin=rules)


def test_the_control_plane_in_kubernetes(fleet, full_cluster, administrator):
    provide_volume(full_cluster, administrator.folder("volume"))
    config = administrator.work / "deploy/kubernetes/control-plane/config.yaml"
    config.write_text(config.read_text().replace(SERVER_NAME, full_cluster.address))
    reader = Reader("deployment.md", {"In the checkout": administrator}, {})

    command = reader.follow_through("join-command")
    assert reader.at_end()
    assert "BEGIN CERTIFICATE" in (administrator.work / "armada-ca.crt").read_text()
    play_load_balancer(full_cluster)
    machine = fleet.host(Executor)
    no_engine = machine.write("given.yaml", json.dumps(NO_ENGINE))
    machine.execute(*command.split(), "--detach", "--config", no_engine)

    def server(*arguments):
        pod = "--namespace=armada", "armada-control-plane-0"
        return administrator.execute("kubectl", "exec", *pod, "--", "armadactl", *arguments).stdout

    marks = Marks(machine)
    script = f"{marks.leave('ran')}; {marks.gate('done')}; echo outlived"
    job_id = server("submit", "-o", "id", "--", "sh", "-c", script).strip()
    marks.wait_for("ran")
    assert_never_restarted(full_cluster)

    # A change of configuration replaces the pod. The log, the authority and the token last.
    classes = {"scheduling": {"priorityClasses": {"urgent": {"priority": 2000}}}}
    config.write_text(config.read_text() + yaml.safe_dump(classes))
    Reader("deployment.md", {"In the checkout": administrator}, {}).follow_through("rollout status")
    play_load_balancer(full_cluster)
    marks.open("done")
    server("wait", job_id)
    assert server("logs", job_id) == "outlived\n"
    assert server("run", "--priority-class", "urgent", "--", "echo", "new") == "new\n"
    assert marks.counts() == {"ran": 1}
    assert_never_restarted(full_cluster)
