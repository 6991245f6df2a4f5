"""Making a control plane, joining it, and what a loss of the link does to jobs."""

import contextlib
import json
import re
import shlex
import shutil
import signal
import socket
import stat
from datetime import datetime, timedelta
from pathlib import Path

import grpc
import pytest
import yaml

from api_client import Client, Code, refusal
from cluster import Cluster, Executor, Proxy, free_port
from harness import FOREVER, REPO, alive, certify, log_position, require, until

# An executor then reports each second.
BRISK = "cluster: {silence: 3s}"
LEASE_SECONDS = 4
SHORT_LEASE = f"cluster: {{lease: {LEASE_SECONDS}s}}"
DOCUMENTED = re.findall(r"```yaml\n(.*?)```", (REPO / "docs/executors.md").read_text(), re.S)


@pytest.fixture
def cluster(armada_once):
    return Cluster(armada_once, BRISK)


def start_job(armada, then, *options):
    """Returns its id and process, once it runs. Each start adds a line to the file `pids`."""
    before = len(armada.lines("pids"))
    job_id = armada.submit(f"echo $$ >> {armada.work}/pids; {then}", *options)
    armada.await_state("RUNNING", job_id)
    return job_id, armada.await_pids(count=before + 1)[before]


def tokens(armada):
    return json.loads(armada("get", "join-tokens", "-o", "json").stdout)


def configuration(armada):
    return yaml.safe_load((armada.home / "config.yaml").read_text())


def new_user(armada):
    """A token, and the `auth` section that lets its holder do all that these tests do."""
    made = yaml.safe_load(armada.execute("armadad", "new-token").stdout)
    rights = ["submit_any_jobs", "create_queue", "watch_all_events"]
    return made["token"], {
        "tokenAuth": {"users": {"user": {"tokenSha256": made["tokenSha256"], "groups": ["all"]}}},
        "permissionGroupMapping": {right: ["all"] for right in rights},
    }


def as_user(cluster, token):
    context = {"armadaUrl": cluster.address, "caPath": str(cluster.ca_file)}
    path = cluster.armada.write("user.yaml", json.dumps({**context, "tokenAuth": {"token": token}}))
    return lambda *arguments, **options: cluster.armada("--config", path, *arguments, **options)


def client_of(cluster, token):
    trust = grpc.ssl_channel_credentials(cluster.ca_file.read_bytes())
    return contextlib.closing(Client(grpc.secure_channel(cluster.address, trust)).bearing(token))


# cluster init


def test_the_printed_command_adds_a_machine(armada):
    Cluster(armada)
    command = shlex.split(armada("cluster", "join-command", "one").stdout)

    joined = armada.execute(*command, "--detach")

    assert re.fullmatch(r"Joined 127\.0\.0\.1:\d+ as executor one\n", joined.stdout)
    assert armada("run", "--", "echo", "hello").stdout == "hello\n"
    [token] = tokens(armada)
    assert (token["name"], token["connected"]) == ("one", ["one"])
    stored = armada.home / "executor/joined.yaml"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    secret = command[command.index("--token") + 1].encode()
    files = [path for path in armada.home.rglob("*") if path.is_file()]
    assert [path for path in files if secret in path.read_bytes()] == [stored]


OWN_CONFIGURATIONS = {
    "block": "# Mine\nnode:\n  cpus: 3  # Of four\n# The rest\nscheduling: {maxRetries: 7}",
    "windows": "\ufeff# Mine\r\nnode:\r\n    cpus: 3\r\nscheduling:\r\n    maxRetries: 7\r\n",
    "json": '{"node": {"cpus": 3}, "scheduling": {"maxRetries": 7}, "server": {}}',
    "empty sections": "server:\nauth: ~  # Mine\nnode: {cpus: 3}\nscheduling: {maxRetries: 7}\n",
    "marked": "---\n  node: {cpus: 3}\n  scheduling: {maxRetries: 7}  # Mine\n...\n",
}


@pytest.mark.parametrize("text", OWN_CONFIGURATIONS.values(), ids=OWN_CONFIGURATIONS)
def test_init_keeps_the_users_keys_and_comments(armada_once, text):
    armada = armada_once
    armada.configure(text)

    armada("cluster", "init", "--no-start", "--advertise", "armada.example.com")

    assert configuration(armada) == {
        "node": {"cpus": 3, "enabled": False},
        "scheduling": {"maxRetries": 7},
        "server": {
            "grpcListen": ":50051",
            "tls": {"certPath": "tls/server.crt", "keyPath": "tls/server.key"},
        },
        "cluster": {"advertise": "armada.example.com"},
        "auth": {"joinTokenAuth": True},
    }
    written = (armada.home / "config.yaml").read_text()
    assert re.findall("#.*", written) == re.findall("#[^\r\n]*", text)
    assert not armada.daemon_runs()


def test_init_again_keeps_the_authority_and_so_the_executors(cluster):
    armada = cluster.armada
    one = cluster.join("one")
    files = [armada.home / "config.yaml", *sorted((armada.home / "tls").iterdir())]
    before = [path.read_bytes() for path in files]

    armada("cluster", "init")
    assert [path.read_bytes() for path in files] == before

    armada("cluster", "init", "--advertise", "armada.example.com:443")
    assert cluster.invite()["address"] == "armada.example.com:443"
    check = ["-CAfile", cluster.ca_file, "-verify_hostname", "armada.example.com", "-x509_strict"]
    armada.execute("openssl", "verify", *check, armada.home / "tls/server.crt")
    one.await_connected()
    armada("run", "--", "true")


def test_a_failed_init_changes_nothing(armada_once):
    armada = armada_once
    armada.configure("node: {cpus: 3}\n")
    armada("daemon", "start")

    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "in use" in armada("cluster", "init", "--listen", address, code=3).stderr

    assert (armada.home / "config.yaml").read_text() == "node: {cpus: 3}\n"
    assert armada.daemon_runs()
    assert "cluster init" in armada("cluster", "join-command", code=1).stderr


@pytest.mark.parametrize(
    ("text", "flags", "problem"),
    [
        ("", ["--listen", "127.0.0.1:0"], "a fixed port"),
        ("", ["--listen", "here:there"], "--listen: 'here:there' is not an address"),
        ("", ["--advertise", "0.0.0.0"], "nobody can connect"),
        ("", ["--advertise", "https://example.com"], "--advertise: 'https://example.com' is not"),
        ("auth: {anonymousAuth: true}", [], "for loopback only"),
        ("node:\u00a0{cpus: 3}", [], "config.yaml:1: "),
        ("x-mine: &mine {cpus: 3}\nnode: *mine", [], "by hand: .*node.enabled: false"),
    ],
)
def test_init_refuses(armada_once, text, flags, problem):
    armada_once.configure(text)
    refused = armada_once("cluster", "init", "--no-start", *flags, code=None)
    assert refused.code in (1, 2)
    assert re.search(problem, refused.stderr)
    assert (armada_once.home / "config.yaml").read_text() == text


def test_a_certificate_of_the_users_own_is_kept_and_pinned(armada_once):
    armada = armada_once
    certificate, key = certify(armada, "own")
    cluster = Cluster(armada, f"server: {{tls: {{certPath: {certificate}, keyPath: {key}}}}}")

    printed = armada.execute("openssl", "x509", "-in", certificate, "-fingerprint", "-sha256")
    fingerprint = printed.stdout.splitlines()[0].partition("=")[2]
    invitation = cluster.invite()
    assert invitation["caSha256"] == fingerprint.replace(":", "").lower()
    assert not cluster.ca_file.exists()
    cluster.join("pinned", invitation={**invitation, "caSha256": fingerprint})
    filed = cluster.join(
        "filed", "--ca-file", certificate, invitation={**invitation, "caSha256": None}
    )
    filed.stop()
    filed.start()


# Joining


def test_refusals_name_the_cause_and_store_nothing(cluster):
    armada = cluster.armada
    good = cluster.invite("one", "--pool", "blue")
    stranger, _ = certify(armada, "stranger")
    unpinned = {**good, "caSha256": None}
    cases = [
        ("the join token is wrong", {"invitation": {**good, "token": good["token"] + "0"}}),
        ("takes no credentials but a join token", {"invitation": {**good, "token": "hunter2"}}),
        ("does not match the pinned", {"invitation": {**good, "caSha256": "0" * 64}}),
        ("not a fingerprint", {"invitation": {**good, "caSha256": "abc"}}),
        ("for a private certificate give --ca-sha256", {"invitation": unpinned}),
        ("the TLS handshake failed", {"invitation": unpinned, "flags": ["--ca-file", stranger]}),
        ("if it has TLS", {"invitation": unpinned, "flags": ["--no-tls"]}),
        ("nothing listens there", {"address": f"127.0.0.1:{free_port()}"}),
        ("not a gRPC address", {"address": f"https://{cluster.address}"}),
        ("is for the executor one, not two", {"name": "two"}),
        ("is for the pool blue, not red", {"flags": ["--pool", "red"]}),
        ("is for the pool blue, not red", {"config": "node: {pool: red}"}),
        ("control plane's own executor", {"name": "local", "invitation": cluster.invite()}),
        ("--cpus: ", {"flags": ["--cpus", "many"]}),
        ("give only one of", {"flags": ["--no-tls"]}),
        (":1: nodes: unknown key; did you mean 'node'", {"config": "nodes: {}"}),
        ("they are to be pods", {"flags": ["--in-cluster", "--cpus", "1"]}),
        ("give one of --kubeconfig", {"config": "kubernetes:"}),
        ("no kubeconfig at /nothing", {"flags": ["--kubeconfig", "/nothing"]}),
        ("/home/none", {"config": "kubernetes: {kubeconfig: ~/none}"}),
        ("this is not a pod", {"flags": ["--in-cluster"]}),
    ]
    for problem, case in cases:
        name, flags = case.pop("name", "one"), case.pop("flags", [])
        executor = cluster.join(name, *flags, **{"invitation": good, **case}, code=None)
        assert executor.joined.code in (1, 2)
        assert problem in executor.joined.stderr
        assert good["token"] not in executor.joined.stderr
        assert not (executor.state / "joined.yaml").exists()
    assert "has joined no control plane" in executor("executor", code=2).stderr


def test_a_token_gives_the_name_and_the_pool(cluster):
    invitation = cluster.invite("one", "--pool", "blue")
    one = Executor(cluster.armada, "one")

    pin = "--ca-sha256", invitation["caSha256"]
    one("join", cluster.address, *pin, "--token", invitation["token"], "--detach")

    [node] = json.loads(cluster.armada("get", "nodes", "-o", "json").stdout)
    assert (node["executor"], node["pool"]) == ("one", "blue")


@pytest.mark.parametrize("source", ["--token", "--token-file", "environment"])
def test_in_the_foreground_the_token_is_shown_to_nobody(cluster, source):
    armada = cluster.armada
    invitation = cluster.invite("one")
    token = invitation["token"]
    given = {"--token": token, "--token-file": armada.write("token", token + "\n")}
    flags = [source, given[source]] if source in given else []
    env = {} if flags else {"ARMADA_JOIN_TOKEN": token}

    pin = "--ca-sha256", invitation["caSha256"]
    executor = armada.spawn("join", cluster.address, *pin, *flags, program="armadad", env=env)
    executor.await_output("connected to the control plane")

    for name in ("cmdline", "environ"):
        assert token.encode() not in Path(f"/proc/{executor.process.pid}/{name}").read_bytes()
    assert token not in armada("run", "--", "env").stdout
    executor.process.send_signal(signal.SIGTERM)
    assert token not in executor.finish().stderr


def test_joining_again_is_harmless(cluster):
    invitation = cluster.invite("one")
    one = cluster.join("one", invitation=invitation)
    pid = one.status()["pid"]

    assert "has joined already" in cluster.join("one", invitation=invitation).joined.stdout
    changed = cluster.join("one", "--cpus", 1, invitation=invitation, code=1)
    assert "armadad executor stop" in changed.joined.stderr
    assert "already runs" in one("executor", code=1).stderr
    assert one.status()["pid"] == pid

    # It must come up without its control plane, to keep to its lease.
    one.stop()
    cluster.armada("daemon", "stop")
    assert "joined before" in cluster.join("one", invitation=invitation).joined.stderr
    until(lambda: "nothing listens" in one("executor", "status").stdout, "it says why not")
    cluster.armada("daemon", "start")
    one.await_connected()


def test_a_name_is_refused_while_its_holder_is_heard_and_then_handed_on(cluster):
    invitation = cluster.invite("one")
    pin = "--ca-sha256", invitation["caSha256"]
    join = "join", cluster.address, *pin, "--token", invitation["token"], "--detach"
    second = Executor(cluster.armada, "second")
    with Proxy(cluster.port) as proxy:
        first = cluster.join("one", invitation=invitation, address=proxy.address)
        assert "an executor named one is already connected" in second(*join, code=1).stderr

        # As when a pod's node is lost, and another pod starts with an empty folder.
        proxy.cut()
        first.crash()
        second(*join)
    cluster.armada("run", "--", "true")


def test_the_name_of_a_machine_that_is_away_with_jobs_is_not_taken_over(cluster):
    armada = cluster.armada
    one = cluster.join("one")
    job_id = armada.submit(FOREVER, "--retries", 1)
    armada.await_state("RUNNING", job_id)
    one.stop()
    kept = one.home.rename(armada.root / "kept")

    refused = cluster.join("one", code=1).joined.stderr

    assert "executor one is away with 1 job" in refused
    shutil.rmtree(one.home)
    kept.rename(one.home)
    cluster.join("one")
    assert (armada.job(job_id)["state"], armada.job(job_id)["attempts"]) == ("RUNNING", 1)


def test_the_kubeconfigs_context_is_pinned(cluster):
    def write_kubeconfig(current):
        contexts = [{"name": current, "context": {"cluster": "c"}}]
        clusters = [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}]
        config = {"current-context": current, "contexts": contexts, "clusters": clusters}
        return cluster.armada.write("kubeconfig", json.dumps(config))

    invitation = cluster.invite("one")
    flags = "--ca-sha256", invitation["caSha256"], "--token", invitation["token"], "--no-start"
    one = Executor(cluster.armada, "one")
    one("join", cluster.address, *flags, "--kubeconfig", write_kubeconfig("test"))
    one("executor", "--check")

    write_kubeconfig("production")

    assert "'test'" in one("executor", "--check", code=2).stderr


def test_an_executor_can_log_in_as_a_user_from_its_file_alone(armada_once):
    armada = armada_once
    hashed = armada.execute("armadad", "hash-password", stdin="secret\n").stdout.strip()
    users = {name: {"passwordHash": hashed, "groups": [name]} for name in ("fleet", "other")}
    auth = {"basicAuth": {"users": users}, "permissionGroupMapping": {"execute_jobs": ["fleet"]}}
    cluster = Cluster(armada, json.dumps({"auth": auth}))
    one = Executor(armada, "one")

    def config(user):
        login = {"basicAuth": {"username": user, "password": "secret"}}
        plane = {"armadaUrl": cluster.address, "caPath": str(cluster.ca_file), **login}
        return "--config", armada.write(
            "one.yaml", json.dumps({"name": "one", "controlPlane": plane})
        )

    assert "execute_jobs" in one("join", cluster.address, *config("other"), code=1).stderr
    one("executor", "--check", *config("fleet"))
    for form in ([], ["-o", "text"], ["-o", "table"]):
        assert one("executor", "status", *form, code=3).stdout == "The executor is not running\n"
    one("executor", "--detach", *config("fleet"))
    armada("run", "--", "true")


@pytest.mark.parametrize("index", range(len(DOCUMENTED)))
def test_the_documented_files_load(armada_once, index):
    path = armada_once.write("executor.yaml", DOCUMENTED[index])
    checked = armada_once.execute("armadad", "executor", "--check", "--config", path)
    assert "warning" not in checked.stderr


def test_users_jobs_run_only_with_consent_or_under_an_account(armada_once):
    armada = armada_once
    token, auth = new_user(armada)
    cluster = Cluster(armada, json.dumps({"auth": auth}))
    user = as_user(cluster, token)

    one = cluster.join("one")
    assert "--account NAME or --share-own-account" in one.joined.stderr
    user("submit", "--", "touch", armada.work / "ran", code=None)
    armada("run", "--", "true")  # It comes later, and so would have run later.
    assert not (armada.work / "ran").exists()

    one.stop()
    assert "can run commands here as" in cluster.join("one", "--share-own-account").joined.stderr
    assert user("run", "--", "id", "-u").stdout == f"{armada.user.uid}\n"

    require(armada.user.uid == 0, "root")
    one.stop()
    cluster.join("one", "--account", "nobody")
    assert user("run", "--", "id", "-un").stdout == "nobody\n"


# Tokens


def test_a_token_is_good_for_nothing_else(armada_once):
    armada = armada_once
    everyone = {"permissionGroupMapping": {"watch_all_events": ["everyone"]}}
    cluster = Cluster(armada, json.dumps({"auth": everyone}))
    token = cluster.invite()["token"]

    with client_of(cluster, token) as client:
        assert client("armadad.v1.Joining.Check", executor="one").executor == "one"
        for method in (
            "Jobs.GetActiveQueues",
            "Jobs.GetJobStatus",
            "armadad.v1.Joining.IssueToken",
        ):
            assert refusal(client, method)[0] == Code.PERMISSION_DENIED

        settings = configuration(armada)
        settings["auth"].update(joinTokenAuth=False, **new_user(armada)[1])
        armada.configure(json.dumps(settings))
        armada("daemon", "reload")
        assert refusal(client, "armadad.v1.Joining.Check")[0] == Code.UNAUTHENTICATED


def test_deleting_a_token_cuts_its_executor_off_and_another_takes_it_back(cluster):
    armada = cluster.armada
    invitation = cluster.invite("one")
    one = cluster.join("one", invitation=invitation)
    gate = armada.gate()
    job_id, pid = start_job(armada, gate.wait)

    assert "cut off one" in armada("delete", "join-token", invitation["id"]).stderr
    until(lambda: "was deleted" in (one.status()["problem"] or ""), "the executor is refused")
    armada.crash()
    assert tokens(armada) == []
    armada("delete", "join-token", invitation["id"], code=2)

    one.stop()
    cluster.join("one")
    assert alive(pid)
    gate.open()
    assert armada.ended(job_id)["state"] == "SUCCEEDED"


def test_an_expired_token_cuts_its_executor_off(cluster):
    invitation = cluster.invite("--expires-in", "3s")
    # On a slow machine it is the join that is refused.
    one = cluster.join("one", invitation=invitation, code=None)
    if one.joined.code == 0:
        until(lambda: "has expired" in (one.status()["problem"] or ""), "the executor is refused")

    assert "has expired" in cluster.join("two", invitation=invitation, code=1).joined.stderr
    assert "expired" in cluster.armada("get", "join-tokens").stdout


# Losing the link


def test_no_restart_of_either_side_disturbs_a_job(cluster):
    armada = cluster.armada
    one = cluster.join("one")
    gate = armada.gate()
    job_id, pid = start_job(armada, f"{gate.wait}; echo done; exit 7")

    def await_return(count):
        until(lambda: one.log().count("connected to the control") >= count, "the executor is back")
        assert alive(pid)

    one.stop()
    one.start()
    one.crash()
    one.start()
    armada("daemon", "restart")
    await_return(4)
    armada.crash()
    armada("daemon", "start")
    await_return(5)

    # It ends while nobody but the supervisor is there to see it.
    one.crash()
    armada.crash()
    gate.open()
    until(lambda: not alive(pid), "the job has ended")
    one.start(wait=False)
    ended = armada.ended(job_id)
    assert (ended["exitCode"], ended["attempts"], armada.logs(job_id)) == (7, 1, "done\n")
    assert armada.await_pids() == [pid]


def test_a_cut_link_keeps_jobs_and_reports_when_back(cluster):
    armada = cluster.armada
    with Proxy(cluster.port) as proxy:
        one = cluster.join("one", "--cpus", 3, address=proxy.address)
        gate = armada.gate()
        ending, ending_pid = start_job(armada, f"{gate.wait}; echo done")
        lasting, lasting_pid = start_job(armada, FOREVER)
        cancelled, cancelled_pid = start_job(armada, FOREVER)

        proxy.cut()
        gate.open()
        armada("cancel", "job", cancelled)
        one.await_connected(False)
        assert "jobs are stopped in about" in one("executor", "status").stdout
        assert [alive(pid) for pid in (ending_pid, lasting_pid, cancelled_pid)] == [
            False,
            True,
            True,
        ]
        assert armada.states(ending, lasting) == ["RUNNING", "RUNNING"]

        proxy.mend()
        assert (armada.ended(ending)["state"], armada.logs(ending)) == ("SUCCEEDED", "done\n")
        until(lambda: not alive(cancelled_pid), "the cancelled job is stopped")
        assert alive(lasting_pid)
        assert len(armada.lines("pids")) == 3


def test_past_the_lease_jobs_are_stopped_and_fail_unless_they_may_be_retried(armada_once):
    armada = armada_once
    cluster = Cluster(armada, SHORT_LEASE)
    with Proxy(cluster.port) as proxy:
        cluster.join("one", "--cpus", 2, address=proxy.address)
        gate = armada.gate()
        failing, failing_pid = start_job(armada, gate.wait)
        retried, retried_pid = start_job(armada, gate.wait, "--retries", 1)

        proxy.cut()
        until(lambda: not alive(failing_pid) and not alive(retried_pid), "both are stopped")
        failed = armada.ended(failing)
        assert (failed["state"], failed["subcategory"]) == ("FAILED", "lease-expired")

        gate.open()
        proxy.mend()
        ended = armada.ended(retried)
        assert (ended["state"], ended["attempts"]) == ("SUCCEEDED", 2)
        assert len(armada.lines("pids")) == 3


def test_an_executor_that_restarts_remembers_its_lease(armada_once):
    armada = armada_once
    one = Cluster(armada, SHORT_LEASE).join("one")
    job_id, pid = start_job(armada, FOREVER)

    one.crash()
    armada("daemon", "stop", "--keep-jobs")
    one.start(wait=False)
    until(lambda: not alive(pid), "the job is stopped")

    # This control plane has seen no lease pass, so it has only the executor's word.
    armada.configure(json.dumps({**configuration(armada), "cluster": {"lease": "1h"}}))
    ended = armada.ended(job_id)
    assert (ended["state"], ended["subcategory"]) == ("FAILED", "lease-expired")


def test_a_lease_is_renewed_without_a_write_to_the_log(armada_once):
    armada = armada_once
    Cluster(armada, SHORT_LEASE).join("one")
    job_id, pid = start_job(armada, FOREVER)
    position = log_position(armada)

    def last_heard():
        [executor] = json.loads(armada("get", "executors", "-o", "json").stdout)
        return datetime.fromisoformat(executor["lastHeard"])

    expiry = last_heard() + timedelta(seconds=1.1 * LEASE_SECONDS)
    until(lambda: last_heard() > expiry, "that lease would have passed")

    assert (armada.states(job_id), alive(pid)) == (["RUNNING"], True)
    assert log_position(armada) == position
