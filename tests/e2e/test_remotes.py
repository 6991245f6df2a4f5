"""Defining remotes, and logging in to them."""

import hashlib
import json
import stat

import pytest

from cluster import free_port
from fake_provider import GuardedServer, Provider
from harness import FOREVER, certify, describe, until
from sites import federate, remote, remotes_of, site

TOKEN = "the-long-test-token-of-the-user-robot"
RIGHTS = "create_queue", "submit_any_jobs", "watch_all_events"


@pytest.fixture
def armada(armada_once):
    return armada_once


def secured(armada, rights=RIGHTS, **server):
    auth = {
        "tokenAuth": {
            "users": {"robot": {"tokenSha256": hashlib.sha256(TOKEN.encode()).hexdigest()}}
        },
        "permissionGroupMapping": {right: ["everyone"] for right in rights},
    }
    return site(armada, "team", auth=auth, server=server, process={"shareOwnAccount": True})


def test_a_remote_is_added_listed_and_removed(armada):
    team = site(armada, "team")
    assert "there are no remotes" in armada("remote", "list").stderr

    added = armada("remote", "add", "team", team.url, "--processes", "--default-queue", "guests")

    assert (added.stdout, added.stderr) == (f"Added remote team at {team.url}\n", "")
    assert armada("remote", "list").stdout.split()[8:] == ["team", team.url, "healthy", *"00000"]
    assert "exists already" in armada("remote", "add", "team", team.url, code=2).stderr
    armada("daemon", "restart")
    assert armada("run", "--on", "team", "--", "echo", "hi").stdout == "hi\n"
    assert team.jobs()[0]["queue"] == "guests"

    armada("remote", "remove", "team")
    assert remotes_of(armada) == {}
    assert "could not find remote 'team'" in armada("remote", "remove", "team", code=2).stderr


def test_a_context_is_copied_with_its_tls_and_login(armada):
    certificate, key = certify(armada, "server")
    team = secured(armada, tls={"certPath": str(certificate), "keyPath": str(key)})
    armada.write(armada.user_home / "token", TOKEN)
    context = {
        "armadaUrl": f"127.0.0.1:{team.port}",
        "caPath": "../work/server.crt",
        "tokenAuth": {"tokenPath": "token"},
    }
    config = armada.user_home / ".armadactl.yaml"
    armada.write(config, json.dumps({"currentContext": "work", "contexts": {"work": context}}))

    armada("remote", "add", "work", "--processes")
    armada("remote", "add", "team", "--context", "work")
    missing = armada("remote", "add", "other", code=2).stderr
    config.unlink()

    assert "there is no context 'other' to copy" in missing
    assert {each["health"] for each in remotes_of(armada).values()} == {"healthy"}
    armada("run", "--on", "work", "--", "true")
    assert describe(team, team.jobs()[0]["id"])["owner"] == "robot"
    assert stat.S_IMODE((armada.home / "remotes/work.yaml").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["local", "localhost:1"], "'local' is this machine"),
        (["../x", "localhost:1"], "is not a name for a remote"),
        (["x", "https://localhost:1"], "is not a gRPC address"),
        (["x", "localhost:1", "localhost:2"], "one address"),
        (["x", "localhost:1", "--ca-file", "nothing"], "--ca-file: there is no file nothing"),
        (["x", "localhost:1", "--token-file", "nothing"], "--token-file: there is no file nothing"),
        (["x", "localhost:1", "--default-queue", "a\nb"], "nothing was added"),
    ],
)
def test_a_bad_remote_is_not_added(armada, words, message):
    assert message in armada("remote", "add", *words, code=2).stderr
    assert remotes_of(armada) == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("remotes: {a: {}}", "remotes.a: it has no address"),
        ("remotes: {a: {armadaUrl: 'localhost:1', proceses: true}}", "processes"),
        ("routes: {q: taem}", "routes.q: "),
        ("routes: {'ml-*': team}", "a route has no patterns"),
        ("routes: {q: {to: team, namespace: Bad NS}}", "'Bad NS' is not a namespace"),
        ("routes: {q: []}", "the route leads nowhere"),
        ("routes: {q: [team, local]}", "local can only come first"),
        ("routes: {q: [team, team]}", "names this remote twice"),
        ("routes: {q: {to: team, after: 1s}}", "only an overflow waits"),
        ("remotes: {team: {armadaUrl: 'localhost:1'}}", "defines this remote too"),
    ],
)
def test_a_bad_configuration_is_refused(armada, text, message):
    armada("remote", "add", "team", f"localhost:{free_port()}")
    armada.configure(text)

    assert message in armada("daemon", "reload", code=2).stderr


def test_a_remote_in_use_is_not_removed_by_accident(armada):
    team = site(armada, "team")
    armada("remote", "add", "team", team.url, "--processes")
    federate(armada, {"fixed": remote(team)}, {"q": "team"})
    job_id = armada.submit(FOREVER, "--on", "team", "--retries", 3)
    armada.await_state("RUNNING", job_id)

    assert "config.yaml; take it out there" in armada("remote", "remove", "fixed", code=1).stderr
    assert "remote team has 1 job" in armada("remote", "remove", "team", code=1).stderr
    assert "routes.q" in armada("remote", "remove", "team", "--abandon-jobs", code=2).stderr
    assert armada.states(job_id) == ["RUNNING"]

    federate(armada, {})
    armada("remote", "remove", "team", "--abandon-jobs")
    item = armada.ended(job_id)
    assert (item["state"], item["attempts"]) == ("FAILED", 1)
    assert "abandoned it on remote team, where it may run on" in item["reason"]


def test_removing_a_remote_leaves_no_job_waiting_for_it(armada):
    armada("remote", "add", "gone", f"localhost:{free_port()}", "--processes")
    job_id = armada.submit("true", "--on", "gone")

    assert "remote gone has 1 job" in armada("remote", "remove", "gone", code=1).stderr
    armada("remote", "remove", "gone", "--abandon-jobs")

    assert armada.ended(job_id)["reason"] == "remote gone was removed before the job was sent"
    assert remotes_of(armada) == {}


def test_jobs_outlast_their_remotes_absence_from_the_configuration(armada):
    team = site(armada, "team")
    gate = armada.gate()
    federate(armada, {"team": remote(team)}, {"*": "team"})
    job_id = armada.submit(gate.wait)
    armada.await_state("RUNNING", job_id)

    federate(armada, {})
    gate.open()
    assert remotes_of(armada)["team"]["health"] == "unconfigured"
    assert "no longer configured" in describe(armada, job_id)["waitingReason"]

    federate(armada, {"team": remote(team)})
    armada("wait", job_id)


def test_a_token_that_is_refused_says_how_to_renew_it(armada):
    team = secured(armada)
    path = armada.write("token", "an-old-token")
    federate(armada, {"team": remote(team, tokenAuth={"tokenPath": str(path)})}, {"*": "team"})
    advice = f"put a new token in {path}"

    command = armada.spawn("run", "--", "echo", "ran")
    command.await_output(advice)
    [item] = armada.jobs()
    assert advice in describe(armada, item["id"])["waitingReason"]
    armada.spawn("wait", item["id"]).await_output(advice)
    assert remotes_of(armada)["team"]["health"] == "unauthenticated"

    armada.write("token", TOKEN)
    assert command.finish().stdout == "ran\n"


def test_an_expired_login_is_renewed_by_remote_login(armada):
    with Provider() as provider, GuardedServer() as server:
        server.accepts = lambda header: header.removeprefix("Bearer ") in provider.access_tokens
        login = {"providerUrl": provider.url, "clientId": "armada"}
        federate(armada, {"team": remote(server, openIdDeviceAuth=login)})

        for _ in range(2):
            assert "run `armadactl remote login team`" in armada("remote", "list").stderr
            assert armada("remote", "login", "team").stdout == "Logged in to remote team\n"
            assert remotes_of(armada)["team"]["health"] == "healthy"
            provider.refresh_tokens.clear()
            [cache] = (armada.home / "tokens").glob("*.json")
            expired = dict.fromkeys(["renewAtMicros", "expiresAtMicros"], 1)
            cache.write_text(json.dumps(json.loads(cache.read_text()) | expired))
            armada("daemon", "reload")


def test_a_missing_right_is_told(armada):
    team = secured(armada, rights=["watch_all_events", "create_queue"])
    login = {"token": TOKEN}
    federate(armada, {"team": remote(team, tokenAuth=login, patience="200ms")}, {"*": "team"})
    with_no_owner = {"apiVersion": "armadaproject.io/v1beta1", "kind": "Queue", "name": "theirs"}
    team(
        "create", "-f", team.write("queue.yaml", json.dumps(with_no_owner | {"priorityFactor": 1}))
    )
    refused = armada.ended(armada.submit("true", "--queue", "theirs"))
    assert refused["state"] == "FAILED"
    assert "refused by remote team: user robot " in refused["reason"]

    def grant(right):
        team.settings["auth"]["permissionGroupMapping"][right] = ["everyone"]
        federate(team, None)

    grant("submit_any_jobs")
    job_id = armada.submit(FOREVER, "--queue", "theirs")
    armada.await_state("RUNNING", job_id)
    armada("cancel", "job", job_id)
    problem = until(lambda: remotes_of(armada)["team"]["problem"], "the cancel is refused")
    assert problem.startswith("cannot cancel or reprioritize jobs: user robot ")

    grant("cancel_any_jobs")
    assert armada.ended(job_id)["state"] == "CANCELLED"
