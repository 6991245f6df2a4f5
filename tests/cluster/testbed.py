"""A real Kubernetes cluster, from tests/tools/k8s-testbed."""

import functools
import http.client
import json
import os
import ssl
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE_SECONDS, REPO, Result, ask_common_sh, until
from network import PATH, Namespace, keep, release

TESTBED = REPO / "tests/tools/k8s-testbed"
MANIFESTS = REPO / "deploy/kubernetes"
POD_NETWORK = "10.88.0.0/16"

# Where the executor may run jobs. It may not in any other namespace.
JOB_NAMESPACES = "default", "team"

# `down` follows the end of its input, which comes however pytest ends.
KEEPER = """
testbed=$1 root=$2
"$testbed" up "$root/k8s" "${@:3}" >"$root/up.log" 2>&1 </dev/null
echo $? >"$root/up.new" && mv "$root/up.new" "$root/up.status"
read -r _
"$testbed" down "$root/k8s" && rm -rf "$root"
"""

GROUPS = {
    "ingresses": "/apis/networking.k8s.io/v1",
    "endpointslices": "/apis/discovery.k8s.io/v1",
    "priorityclasses": "/apis/scheduling.k8s.io/v1",
    "deployments": "/apis/apps/v1",
    "statefulsets": "/apis/apps/v1",
}
UNNAMESPACED = "nodes", "namespaces", "persistentvolumes", "priorityclasses"


@functools.cache
def tools_path():
    """A PATH with what `scripts/install-deps cluster` installs."""
    ours = ask_common_sh('printf %s "$KUBERNETES_ENV/bin:$CONTAINERD_FOLDER/usr/bin"')
    return f"{ours}:{PATH}:{os.environ['PATH']}"


def url_of(resource, name="", namespace="default"):
    """`namespace` None is all of them. `name` may end in a subresource, as in "a/status"."""
    scope = f"/namespaces/{namespace}" if namespace and resource not in UNNAMESPACED else ""
    return f"{GROUPS.get(resource, '/api/v1')}{scope}/{resource}/{name}".removesuffix("/")


class Cluster:
    """Starts in the background. `flags` are those of `k8s-testbed up`; a node is NAME-1."""

    def __init__(self, network, name, *flags):
        self.name = name
        self.node = f"{name}-1" if "--kubelet" in flags else None
        self.root = Path(tempfile.mkdtemp(prefix="armada-k8s-")).resolve()
        self.folder = self.root / "k8s"
        self.address = network.new_address()
        self.url = f"https://{self.address}:6443"
        self.ca_path = self.folder / "pki/ca.crt"
        # With a token of the shipped ServiceAccount, and so with exactly the shipped roles.
        self.executor_kubeconfig = self.root / "executor.kubeconfig"
        self.net = None
        self._network = network
        self._env = {"PATH": tools_path(), "HOME": str(self.root)}
        self._made = []
        flags = *flags, "--node", f"{name}-1", "--address", self.address
        self._keeper = keep(
            "bash", "-c", KEEPER, "keeper", TESTBED, self.root, *flags, env=self._env
        )

    def await_ready(self):
        if self.net:
            return self
        status = self.root / "up.status"
        # k8s-testbed has time limits of its own.
        while not status.exists():
            try:
                self._keeper.wait(0.1)
            except subprocess.TimeoutExpired:
                continue
            break
        assert status.read_text() == "0\n", (self.root / "up.log").read_text()
        self.net = Namespace(int((self.folder / "state/init").read_text().split()[0]), self.address)
        self._network.plug_in(self.net)
        self._tls = ssl.create_default_context(cafile=self.ca_path)
        self.admin_token = (self.folder / "pki/admin.token").read_text()
        self.grant_rights()
        return self

    def grant_rights(self):
        files = MANIFESTS / "namespace.yaml", MANIFESTS / "executor/rbac.yaml"
        self.kubectl("apply", *(f"--filename={path}" for path in files))
        for namespace in JOB_NAMESPACES:
            self.call("POST", url_of("namespaces"), {"metadata": {"name": namespace}}, (201, 409))
            self.kubectl("apply", "-n", namespace, "-f", MANIFESTS / "job-namespace.yaml")
        self.executor_token = self.new_executor_token()
        self.write_kubeconfig(self.executor_kubeconfig, token=self.executor_token)

    def new_executor_token(self, seconds=86400):
        url = url_of("serviceaccounts", "armada-executor/token", "armada")
        return self.call("POST", url, {"spec": {"expirationSeconds": seconds}})["status"]["token"]

    def write_kubeconfig(self, path, **user):
        cluster = {"server": self.url, "certificate-authority": str(self.ca_path)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": "user", "user": user}],
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": "user"}}],
        }
        path.write_text(json.dumps(config))
        return path

    # The testbed

    def testbed(self, command, *arguments, code=0, stdin=""):
        done = subprocess.run(
            [TESTBED, command, self.folder, *map(str, arguments)],
            env=self._env,
            input=stdin.encode(),
            capture_output=True,
            check=False,
            timeout=3 * PATIENCE_SECONDS,
        )
        return Result(done.returncode, done.stdout, done.stderr).expect(code)

    def kubectl(self, *arguments, **options):
        """As the administrator. The methods below cost far less."""
        return self.testbed("exec", "kubectl", *arguments, **options)

    def stop_api(self):
        self.testbed("stop-api")

    def start_api(self, *flags):
        """Restarts the API server if it runs. `flags` hold until the next start."""
        self.testbed("start-api", *flags)

    # The API, as the administrator

    def call(self, method, url, body=None, expect=(200, 201, 202)):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", 6443, context=self._tls, timeout=PATIENCE_SECONDS
        )
        form = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {self.admin_token}",
            "Content-Type": f"application/{form}",
        }
        try:
            with self.net.entered():
                connection.connect()
            connection.request(method, url, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
        finally:
            connection.close()
        assert reply.status in expect, f"{method} {url}: {reply.status} {text}"
        if reply.status == 404:
            return None
        return json.loads(text) if reply.getheader("Content-Type") == "application/json" else text

    def get(self, resource, name, namespace="default"):
        """None if there is no such object."""
        return self.call("GET", url_of(resource, name, namespace), expect=(200, 404))

    def list(self, resource, namespace="default", labels=""):
        return self.call("GET", f"{url_of(resource, '', namespace)}?labelSelector={labels}")[
            "items"
        ]

    def create(self, resource, body, namespace="default"):
        """The object is the test's own: it is no leftover, and is deleted after the test."""
        made = self.call("POST", url_of(resource, "", namespace), body)
        self._made.append((resource, made["metadata"]["name"], namespace))
        return made

    def patch(self, resource, name, change, namespace="default"):
        return self.call("PATCH", url_of(resource, name, namespace), change)

    def delete(self, resource, name, namespace="default", grace=0):
        options = {} if grace is None else {"gracePeriodSeconds": grace}
        self.call("DELETE", url_of(resource, name, namespace), options, (200, 202, 404))

    def pod_of(self, job_id, namespace="default"):
        return self.get("pods", f"armada-{job_id}-0", namespace)

    def await_pod(self, job_id, namespace="default"):
        return until(lambda: self.pod_of(job_id, namespace), f"job {job_id} has a pod")

    def endpoint(self, labels, namespace="default"):
        """Where Kubernetes' own controller says that the service with these labels leads."""
        for part in self.list("endpointslices", namespace, labels):
            for target in part["endpoints"] or []:
                if target["conditions"]["ready"]:
                    return f"{target['addresses'][0]}:{part['ports'][0]['port']}"
        return None

    # Nodes without a kubelet, whose part the test plays

    def add_node(self, name, cpu="8", memory="32Gi", labels=None, taints=(), resources=None):
        room = {"cpu": cpu, "memory": memory, "ephemeral-storage": "100Gi", "pods": "1000"}
        room |= resources or {}
        ready = [{"type": "Ready", "status": "True"}]
        node = {
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/hostname": name, **(labels or {})},
            },
            "spec": {"taints": list(taints)},
            "status": {"capacity": room, "allocatable": room, "conditions": ready},
        }
        return self.create("nodes", node)

    def set_pod_status(self, job_id, namespace="default", **status):
        name = self.await_pod(job_id, namespace)["metadata"]["name"]
        return self.patch("pods", f"{name}/status", {"status": status}, namespace)

    def run_pod(self, job_id, namespace="default"):
        self._set_containers(job_id, namespace, "Running", {"running": {}})

    def end_pod(self, job_id, code=0, reason=None, namespace="default"):
        ended = {"exitCode": code, "reason": reason or ("Error" if code else "Completed")}
        phase = "Failed" if code else "Succeeded"
        self._set_containers(job_id, namespace, phase, {"terminated": ended})

    def _set_containers(self, job_id, namespace, phase, state):
        containers = [
            {"name": item["name"], "image": item["image"], "state": state}
            for item in self.await_pod(job_id, namespace)["spec"]["containers"]
        ]
        self.set_pod_status(job_id, namespace, phase=phase, containerStatuses=containers)

    def finish_deletions(self):
        """A pod on such a node is otherwise terminating for ever."""
        for pod in self.list("pods", None):
            meta = pod["metadata"]
            if "deletionTimestamp" in meta and pod["spec"].get("nodeName", "") != self.node:
                self.delete("pods", meta["name"], meta["namespace"])

    # After a test

    def leftovers(self):
        """The pods, services and ingresses of the jobs' namespaces that the test did not make."""
        found = [
            (resource, item["metadata"]["name"], item["metadata"]["namespace"])
            for resource in ("pods", "services", "ingresses")
            for item in self.list(resource, None)
        ]
        kept = [("services", "kubernetes", "default"), *self._made]
        return [item for item in found if item[2] in JOB_NAMESPACES and item not in kept]

    def reset(self):
        """Returns the leftovers, which it deletes with all that the test made."""
        if not (self.folder / "state/ready").exists() or not self._api_answers():
            self.start_api()
        left = self.leftovers()
        for item in left + self._made[::-1]:
            self.delete(*item)
        for resource, name, namespace in left:
            unheld = {"metadata": {"finalizers": None}}
            self.call("PATCH", url_of(resource, name, namespace), unheld, (200, 404))
        self._made.clear()
        return left

    def _api_answers(self):
        try:
            return self.call("GET", "/version")
        except ConnectionRefusedError:
            return False

    def close(self):
        release(self._keeper)
