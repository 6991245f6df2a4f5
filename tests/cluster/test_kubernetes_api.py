"""The executor as a client of the API server: credentials, lists, watches and back-off."""

import contextlib
import json
import select
import signal
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleet import Executor, pod_job
from harness import certify, encoded, freeze, until
from testbed import url_of

ACCOUNT = "system:serviceaccount:armada:armada-executor"
EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture
def api(bare_cluster):
    bare_cluster.add_node("n1")
    return bare_cluster


def write_kubeconfig(host, api, user, name="kubeconfig", **cluster):
    path = api.write_kubeconfig(host.work / name, **user)
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] |= cluster
    return host.write(name, json.dumps(config))


def join(fleet, api, executor, kubeconfig, name="east", **kubernetes):
    executor.cluster = api
    plane = fleet.plane or fleet.control_plane()
    executor.join(plane, name, "--kubeconfig", kubeconfig, config={"kubernetes": kubernetes})


def await_node(plane, name, condition=lambda node: True):
    def found():
        return [node for node in plane.nodes() if node["name"] == name and condition(node)]

    return until(found, f"node {name} is as it should be")[0]


def run_one(fleet, api, node="n1"):
    await_node(fleet.plane, node)
    [job_id] = fleet.plane.submit_jobs([pod_job(node=node)])
    api.end_pod(job_id)
    assert fleet.plane.ended(job_id)["state"] == "SUCCEEDED"


def await_log(executor, text):
    until(lambda: text in executor.log(), f"the executor logs {text!r}")


# Credentials


def client_certificate(host, api):
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "client.key"
    signer = "-CA", api.ca_path, "-CAkey", api.ca_path.with_suffix(".key")
    host.execute(
        "openssl", "req", "-x509", *key, *signer, f"-subj=/CN={ACCOUNT}", "-out=client.crt"
    )
    return [(host.work / name).read_text() for name in ("client.crt", "client.key")]


def plugin(host, **status):
    """It prints the file `credential`, and notes in `runs` what it was told."""
    set_credential(host, **status)
    script = '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>"$FOLDER/runs"\ncat "$FOLDER/$1"\n'
    host.write("plugin", script, 0o755)
    return {
        "exec": {
            "apiVersion": EXEC_VERSION,
            "command": "./plugin",
            "args": ["credential"],
            "env": [{"name": "FOLDER", "value": str(host.work)}],
            "provideClusterInfo": True,
        }
    }


def set_credential(host, **status):
    credential = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
    host.write("credential", json.dumps(credential))


def certificate_files(host, api):
    client_certificate(host, api)
    return {"client-certificate": "client.crt", "client-key": "client.key"}


def certificate_data(host, api):
    certificate, key = map(encoded, client_certificate(host, api))
    return {"client-certificate-data": certificate, "client-key-data": key}


def plugin_certificate(host, api):
    certificate, key = client_certificate(host, api)
    return plugin(host, clientCertificateData=certificate, clientKeyData=key)


@pytest.mark.parametrize("user", [certificate_files, certificate_data, plugin_certificate])
def test_a_client_certificate(fleet, api, user):
    executor = fleet.host(Executor)
    authority = {"certificate-authority-data": encoded(api.ca_path.read_text())}
    kubeconfig = write_kubeconfig(executor, api, user(executor, api), **authority)
    join(fleet, api, executor, kubeconfig)
    run_one(fleet, api)


def test_impersonation_and_a_list_of_kubeconfigs(fleet, api):
    executor = fleet.host(Executor)
    admin = (api.folder / "pki/admin.token").read_text()
    first = {"users": [{"name": "user", "user": {"token": admin, "as": "nobody"}}]}
    files = f"{executor.write('first', json.dumps(first))}:{api.executor_kubeconfig}"
    join(fleet, api, executor, files)
    assert 'User "nobody" cannot list' in executor.command.finish(code=None).stderr


def test_a_revoked_token_is_replaced_from_its_file_or_its_plugin(fleet, api):
    api.create("secrets", {"metadata": {"name": "bond"}}, "armada")
    bond = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "bond"}}
    url = url_of("serviceaccounts", "armada-executor/token", "armada")
    old = api.call("POST", url, {"spec": bond})["status"]["token"]
    api.add_node("n2")
    by_file, by_plugin = fleet.host(Executor), fleet.host(Executor)
    by_file.write("token", old)
    users = {
        "n1": (by_file, {"tokenFile": "token"}),
        "n2": (by_plugin, plugin(by_plugin, token=old)),
    }
    for node, (executor, user) in users.items():
        kubeconfig = write_kubeconfig(executor, api, user)
        join(fleet, api, executor, kubeconfig, node, nodeSelector=f"kubernetes.io/hostname={node}")
        run_one(fleet, api, node)
    [told] = by_plugin.lines("runs")
    assert json.loads(told)["spec"]["cluster"]["server"] == api.url

    api.delete("secrets", "bond", "armada")
    review = "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": old}}
    until(lambda: "error" in api.call("POST", *review)["status"], "the token is refused")
    by_file.write("token", api.executor_token)
    set_credential(by_plugin, token=api.executor_token)
    for node in users:
        run_one(fleet, api, node)
    assert len(by_plugin.lines("runs")) == 2


def test_a_plugin_runs_again_when_its_token_has_expired(fleet, api):
    executor = fleet.host(Executor)
    user = plugin(executor, token=api.executor_token, expirationTimestamp="2001-01-01T00:00:00Z")
    join(fleet, api, executor, write_kubeconfig(executor, api, user))
    until(lambda: run_one(fleet, api) or len(executor.lines("runs")) > 1, "it has run again")


def test_a_wrong_token_is_told_at_once(fleet, api):
    executor = fleet.host(Executor)
    join(fleet, api, executor, write_kubeconfig(executor, api, {"token": "wrong"}))
    result = executor.command.finish(code=None)
    assert result.code != 0
    assert "refuses these credentials" in result.stderr


def test_kube_api_url_replaces_the_server(fleet, api):
    executor = fleet.host(Executor)
    executor.env["KUBE_API_URL"] = api.url
    user = {"token": api.executor_token}
    join(fleet, api, executor, write_kubeconfig(executor, api, user, server="https://127.0.0.1:1"))
    run_one(fleet, api)


@pytest.mark.parametrize("fault", ["certificate-authority", "tls-server-name"])
def test_a_server_that_the_kubeconfig_does_not_vouch_for_is_not_used(fleet, api, fault):
    executor = fleet.host(Executor)
    wrong = "other.example" if fault == "tls-server-name" else str(certify(executor, "other")[0])
    user = {"token": api.executor_token}
    join(fleet, api, executor, write_kubeconfig(executor, api, user, **{fault: wrong}))
    await_log(executor, "is not trusted")
    assert fleet.plane.nodes() == []


@contextlib.contextmanager
def proxy(host, api):
    """Listens on the host's loopback, and tunnels to the API server whatever it is asked for."""

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            server.asked.add(self.rfile.readline().decode().strip())
            while self.rfile.readline().strip():
                pass
            with api.net.entered():
                far = socket.create_connection(("127.0.0.1", 6443))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            with far, contextlib.suppress(ConnectionError):
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with host.net.entered():
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
    server.daemon_threads = True
    server.asked = set()
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


def test_a_proxy_and_another_name_for_the_server(fleet, api):
    executor = fleet.host(Executor)
    with proxy(executor, api) as server:
        cluster = {
            "server": "https://api.example:6443",
            "tls-server-name": "localhost",
            "proxy-url": f"http://127.0.0.1:{server.server_address[1]}",
        }
        user = {"token": api.executor_token}
        join(fleet, api, executor, write_kubeconfig(executor, api, user, **cluster))
        run_one(fleet, api)
        until(lambda: not api.leftovers(), "the pod is gone")
    assert server.asked == {"CONNECT api.example:6443 HTTP/1.1"}


# Nodes


def foreign_pod(name, cpu, node="n1"):
    main = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
    return {"metadata": {"name": name}, "spec": {"nodeName": node, "containers": [main]}}


def add_foreign_pod(api, *facts, **options):
    api.create("pods", foreign_pod(*facts, **options), "kube-system")


def foreign_cpu(node):
    return node["resources"]["cpu"]["foreign"]


def test_nodes_come_with_their_pools_labels_taints_and_cordons(fleet, api):
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("gpu", "noise")]
    labels = {"armadaproject.io/pool": "fast", "zone": "b"}
    api.add_node("n2", labels=labels, taints=taints, resources={"nvidia.com/gpu": "4"})
    fleet.join_cluster(api, ignoredTaints=["noise"])
    plane = fleet.plane

    node = await_node(plane, "n2")
    assert (node["pool"], node["state"], node["labels"]["zone"]) == ("fast", "ready", "b")
    assert [taint["key"] for taint in node["taints"]] == ["gpu"]
    assert node["resources"]["nvidia.com/gpu"]["capacity"] == 4
    assert await_node(plane, "n1")["pool"] == "default"

    api.patch("nodes", "n1", {"spec": {"unschedulable": True}})
    silent = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
    api.patch("nodes", "n2/status", {"status": {"conditions": [silent]}})
    await_node(plane, "n1", lambda node: node["cordonReason"] == "cordoned in Kubernetes")
    await_node(plane, "n2", lambda node: node["cordonReason"] == "not ready: NodeStatusUnknown")
    api.patch("nodes", "n1", {"spec": {"unschedulable": False}})
    run_one(fleet, api)


def test_other_pods_take_room_until_they_end(fleet, api):
    add_foreign_pod(api, "large", "7")
    add_foreign_pod(api, "unplaced", "1", node="")
    fleet.join_cluster(api)
    plane = fleet.plane
    [job_id] = plane.submit_jobs([pod_job(resources={"cpu": "2", "memory": "32Mi"})])
    add_foreign_pod(api, "small", "500m")
    await_node(plane, "n1", lambda node: foreign_cpu(node) == 7.5)
    assert plane.states(job_id) == ["QUEUED"]

    api.patch("pods", "large/status", {"status": {"phase": "Succeeded"}}, "kube-system")
    api.await_pod(job_id)
    api.delete("pods", "small", "kube-system")
    await_node(plane, "n1", lambda node: foreign_cpu(node) == 0)


def test_a_list_of_more_than_one_page(fleet, api):
    url = url_of("pods", "", "kube-public")
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: api.call("POST", url, foreign_pod(f"p{n}", "1m")), range(510)))
        fleet.join_cluster(api)
        assert foreign_cpu(await_node(fleet.plane, "n1")) == 0.51
    finally:
        api.call("DELETE", url, {"gracePeriodSeconds": 0})


def test_what_happened_while_its_version_expired_is_found_by_a_new_list(fleet, api):
    api.add_node("gone")
    add_foreign_pod(api, "gone", "1")
    executor = fleet.join_cluster(api)
    await_node(fleet.plane, "gone")

    # A server that has just started knows of no change before then.
    freeze(executor.command.process.pid)
    api.start_api()
    api.delete("nodes", "gone")
    api.delete("pods", "gone", "kube-system")
    add_foreign_pod(api, "new", "2")
    api.start_api()
    executor.command.process.send_signal(signal.SIGCONT)

    await_node(fleet.plane, "n1", lambda node: foreign_cpu(node) == 2)
    until(lambda: [node["name"] for node in fleet.plane.nodes()] == ["n1"], "the node is gone")
    assert "listing nodes again: too old resource version" in executor.log()
    run_one(fleet, api)


# Back-off


@pytest.fixture
def throttled(api):
    """API Priority and Fairness gives the executor a few seats for its pods, and no queue."""
    group = "/apis/flowcontrol.apiserver.k8s.io/v1"
    limited = {"nominalConcurrencyShares": 1, "limitResponse": {"type": "Reject"}}
    level = {"type": "Limited", "limited": {**limited, "borrowingLimitPercent": 0}}
    rule = {
        "subjects": [{"kind": "User", "user": {"name": ACCOUNT}}],
        "resourceRules": [
            {"verbs": ["create"], "apiGroups": [""], "resources": ["pods"], "namespaces": ["*"]}
        ],
    }
    schema = {
        "priorityLevelConfiguration": {"name": "narrow"},
        "matchingPrecedence": 100,
        "rules": [rule],
    }
    objects = {f"{group}/prioritylevelconfigurations": level, f"{group}/flowschemas": schema}
    for url, spec in objects.items():
        api.call("POST", url, {"metadata": {"name": "narrow"}, "spec": spec})
    until(lambda: api.call("GET", f"{group}/flowschemas/narrow")["status"], "it is in force")
    yield api
    for url in objects:
        api.call("DELETE", f"{url}/narrow")


def test_a_server_that_says_429_gets_every_pod_in_the_end(throttled, fleet):
    executor = fleet.join_cluster(throttled)
    ids = fleet.plane.submit_jobs([pod_job()] * 100)
    until(lambda: len(throttled.list("pods")) == len(ids), "every job has a pod")
    assert "overloaded (429)" in executor.log()
    assert {item["attempts"] for item in fleet.plane.jobs()} == {1}
