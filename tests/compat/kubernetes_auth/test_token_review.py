"""KubernetesAuth against a real API server. `scripts/test --clients` runs these.

The cluster has a network of its own, which the daemon and its callers join.
"""

import json
import shutil
import sys
from pathlib import Path

import jwt
import pytest

from api_client import Code
from harness import INVOKER, REPO, Sandbox, until
from logins import Door, Key, RestDoor, config, kubernetes_auth, make_certificate, reload

TESTBED = REPO / "tests/tools/k8s-testbed"
API_SERVER = "https://127.0.0.1:6443"
GRPC_CALL = """
import json, sys
from logins import GrpcDoor
code, message = GrpcDoor({"grpcAddress": sys.argv[1]}).ask(sys.stdin.read())
print(json.dumps([code.name, message]))
"""


class Cluster:
    def __init__(self, armada):
        self.armada = armada
        self.folder = armada.root / "cluster"
        self.mapping = armada.folder("mapping")
        self.accounts = 0
        armada.execute(TESTBED, "up", self.folder)
        armada.prefix = [str(TESTBED), "exec", str(self.folder)]
        self.ca_path = self.folder / "pki/ca.crt"
        [key] = json.loads(self.kubectl("get", "--raw", "/openid/v1/jwks"))["keys"]
        self.key_id = key["kid"]
        armada.write(self.mapping / self.key_id, API_SERVER)

    def kubectl(self, *arguments):
        return self.armada.execute("kubectl", *arguments).stdout.strip()

    def new_account(self, may_review=True):
        self.accounts += 1
        name = f"account-{self.accounts}"
        self.kubectl("create", "serviceaccount", name)
        if may_review:
            self.allow_reviews(name)
        return name

    def allow_reviews(self, name):
        role = "--clusterrole=system:auth-delegator"
        self.kubectl("create", "clusterrolebinding", name, role, f"--serviceaccount=default:{name}")
        question = "auth", "can-i", "create", "tokenreviews", f"--as={user_of(name)}"
        until(lambda: self.armada.execute("kubectl", *question, code=None).code == 0, "it may")

    def token(self, name, *options):
        return self.kubectl("create", "token", name, *options)

    def header(self, token):
        return kubernetes_auth(token, self.ca_path.read_text())

    def configure(self, admins=(), **fields):
        settings = {"kidMappingFileLocation": f"{self.mapping}/", **fields}
        reload(
            self.armada, kubernetesAuth=settings, permissionGroupMapping={"delete_queue": admins}
        )


def user_of(account):
    return f"system:serviceaccount:default:{account}"


class GrpcDoorInside(Door):
    def __init__(self, armada):
        self.armada = armada
        self.address = armada.status()["grpcAddress"]

    def ask(self, authorization):
        command = sys.executable, "-c", GRPC_CALL, self.address
        env = {"PYTHONPATH": REPO / "tests/e2e"}
        name, message = json.loads(
            self.armada.execute(*command, stdin=authorization, env=env).stdout
        )
        return Code[name], message


class RestDoorInside(Door):
    def __init__(self, armada):
        self.armada = armada
        self.url = f"http://{armada.status()['httpAddress']}/v1/queue/absent"

    def ask(self, authorization):
        command = "curl", "-sS", "-XDELETE", "-H@-", "-w%{stderr}%{http_code}", self.url
        result = self.armada.execute(*command, stdin=f"Authorization: {authorization}")
        return RestDoor.outcome(int(result.stderr), json.loads(result.stdout))


@pytest.fixture(scope="module")
def running_cluster(bin_dir):
    server = shutil.which("kube-apiserver")
    if server is None:
        pytest.fail("kube-apiserver is not on PATH; `scripts/test --clients` installs and finds it")
    armada = Sandbox(INVOKER, bin_dir)
    armada.env["PATH"] += f":{Path(server).parent}"
    try:
        cluster = Cluster(armada)
        armada.configure(config(kubernetesAuth={"kidMappingFileLocation": str(cluster.mapping)}))
        armada.start()
        pid = armada.status()["pid"]
        yield cluster
        assert armada.status()["pid"] == pid, "the daemon has crashed"
    finally:
        print(armada.close())  # That ends the cluster too.


@pytest.fixture
def cluster(running_cluster):
    running_cluster.configure()
    return running_cluster


@pytest.fixture(scope="module")
def account(running_cluster):
    return running_cluster.new_account()


@pytest.fixture(params=[GrpcDoorInside, RestDoorInside], ids=["grpc", "rest"])
def door(request, cluster):
    return request.param(cluster.armada)


def test_a_service_account_is_a_user_and_a_group(cluster, account, door):
    header = cluster.header(cluster.token(account))
    assert door.user(header) == user_of(account)

    cluster.configure(admins=[user_of(account)])
    assert door.may_delete(header)


def test_the_cluster_refuses_a_forged_token_and_one_for_another_audience(cluster, account, door):
    claims = jwt.decode(cluster.token(account), options={"verify_signature": False})

    for token in (
        Key(cluster.key_id, "ES256").sign(claims),
        cluster.token(account, "--audience=x"),
    ):
        assert "does not accept" in door.refusal(cluster.header(token))


def test_a_refusal_is_never_taken_for_an_outage(cluster):
    """Over HTTP/2 the API server hangs up on a stranger, and now and then its answer is lost."""
    door = RestDoorInside(cluster.armada)
    key = Key(cluster.key_id, "ES256")

    for number in range(100):
        assert "does not accept" in door.refusal(cluster.header(key.sign({"sub": str(number)})))


def test_an_account_that_may_not_review_is_told_the_fix(cluster, door):
    cluster.configure(invalidTokenExpiry=1)
    name = cluster.new_account(may_review=False)
    header = cluster.header(cluster.token(name))
    assert "system:auth-delegator" in door.refusal(header)

    cluster.allow_reviews(name)
    until(lambda: door.knows(header), "the token is reviewed again")


def test_a_deleted_account_passes_only_while_its_verdict_is_kept(cluster):
    door = RestDoorInside(cluster.armada)
    name = cluster.new_account()
    token = cluster.token(name)
    assert door.knows(cluster.header(token))

    cluster.kubectl("delete", "serviceaccount", name)
    own_view = "kubectl", "--token", token, "auth", "whoami"
    until(lambda: cluster.armada.execute(*own_view, code=None).code, "the cluster forgets it")
    assert door.knows(cluster.header(token))

    cluster.configure()
    assert "does not accept" in door.refusal(cluster.header(token))


def test_the_servers_own_authority_overrides_the_callers(cluster, account):
    door = RestDoorInside(cluster.armada)
    token = cluster.token(account)
    other = make_certificate(cluster.armada, "other")[0]
    for authority in ("", "junk", other.read_text()):
        assert "cannot be asked" in door.refusal(
            kubernetes_auth(token, authority), Code.UNAVAILABLE
        )
    assert door.knows(cluster.header(token))

    cluster.configure(caPath=str(other))
    assert "not trusted" in door.refusal(cluster.header(token), Code.UNAVAILABLE)

    cluster.configure(caPath=str(cluster.ca_path))
    assert door.knows(kubernetes_auth(token, other.read_text()))


def test_armadactl_logs_in_as_its_pods_account(cluster):
    armada = cluster.armada
    name = cluster.new_account()
    mounted = armada.folder("mounted")
    armada.write(mounted / "token", cluster.token(name))
    armada.write(mounted / "ca.crt", cluster.ca_path.read_text())
    settings = {
        "armadaUrl": armada.status()["grpcAddress"].replace("127.0.0.1", "localhost"),
        "kubernetesNativeAuth": {
            "enabled": True,
            "expiry": 600,
            "serviceAccountPath": str(mounted),
        },
    }
    command = (
        "--config",
        armada.write("pod.json", json.dumps(settings)),
        "delete",
        "queue",
        "absent",
    )
    host, port = API_SERVER.removeprefix("https://").split(":")
    pod = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    pod |= {"POD_NAMESPACE": "default", "SERVICE_ACCOUNT": name}
    assert (
        'cannot create resource "serviceaccounts/token"' in armada(*command, env=pod, code=1).stderr
    )

    cluster.kubectl("create", "role", name, "--verb=create", "--resource=serviceaccounts/token")
    cluster.kubectl(
        "create", "rolebinding", name, f"--role={name}", f"--serviceaccount=default:{name}"
    )

    refusal = f"user {user_of(name)} lacks the permission"
    until(
        lambda: refusal in armada(*command, env=pod, code=1).stderr, "the daemon knows the account"
    )
