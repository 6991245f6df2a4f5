"""What is Pulsar's own in keeping a log. test_contract.py has what every store must do."""

import base64
import http.server
import signal
import subprocess
import threading

import pytest

from harness import MIB, freeze, until
from pulsar_shell import PulsarShell

NO_QUOTA = {"limitSize": -1, "limitTime": -1}
EVICTION = {"policy": "consumer_backlog_eviction"}


@pytest.fixture
def shell(pulsar):
    """Opens a log. With `refused`, a status code, it returns the message instead."""
    shells = []

    def open_log(log, *, refused=None, env=None, **settings):
        shells.append(PulsarShell(log | settings, env or pulsar.env))
        assert shells[-1].opened[0] == (refused or "OK"), shells[-1].opened
        return shells[-1].opened[1] if refused else shells[-1]

    yield open_log
    for each in shells:
        each.process.send_signal(signal.SIGCONT)
    assert [each.close() for each in shells] == [0] * len(shells)


@pytest.fixture
def log(pulsar):
    return pulsar.new_log()


def path(log):
    return log["topic"].replace("://", "/")


def stored_messages(pulsar, log):
    return pulsar.broker.admin("GET", f"{path(log)}/internalStats")["numberOfEntries"]


def archives(pulsar, log):
    """The purposes of the log's side topics, such as ["base", "snapshot"]."""
    topics = pulsar.broker.admin("GET", path(log).rpartition("/")[0])
    names = [topic.split("-") for topic in topics if topic.startswith(log["topic"] + "-")]
    return sorted(name[-2] for name in names if name[-1] != "heartbeats")


# What is checked at start


@pytest.mark.parametrize(
    ("policy", "value", "command"),
    [
        ("messageTTL", 3600, "set-message-ttl --messageTTL 0"),
        (
            "backlogQuota",
            NO_QUOTA | EVICTION | {"limitSize": MIB},
            "set-backlog-quota --type destination_storage",
        ),
        (
            "backlogQuota?backlogQuotaType=message_age",
            NO_QUOTA | EVICTION | {"limitTime": 60},
            "set-backlog-quota --type message_age",
        ),
        (
            "inactiveTopicPolicies",
            {
                "deleteWhileInactive": True,
                "inactiveTopicDeleteMode": "delete_when_subscriptions_caught_up",
                "maxInactiveDurationSeconds": 600,
            },
            "set-inactive-topic-policies --disable-delete-while-inactive",
        ),
        ("subscriptionExpirationTime", 30, "set-subscription-expiration-time --time 0"),
        (
            "persistence",
            {"bookkeeperEnsemble": 3, "bookkeeperWriteQuorum": 3, "bookkeeperAckQuorum": 1},
            "set-persistence --bookkeeper-ensemble 3 --bookkeeper-write-quorum 3",
        ),
    ],
    ids=["ttl", "size_quota", "age_quota", "inactivity", "expiry", "acks"],
)
def test_a_namespace_that_could_drop_the_log_is_refused(pulsar, shell, policy, value, command):
    namespace = pulsar.broker.new_namespace()
    log = pulsar.new_log(namespace)
    shell(log).close()
    pulsar.broker.admin("POST", f"namespaces/{namespace}/{policy}", value)

    def refusal():
        attempt = PulsarShell(log, pulsar.env)
        attempt.close()
        return attempt.opened[0] == "FAILED_PRECONDITION" and attempt.opened[1]

    message = until(refusal, "the broker applies the policy")
    assert f"run: pulsar-admin namespaces {command}" in message
    assert message.endswith(namespace)


def test_a_policy_of_the_topic_itself_is_refused(pulsar, shell, log):
    shell(log).close()
    pulsar.broker.admin("POST", f"{path(log)}/messageTTL?messageTTL=3600")
    until(lambda: pulsar.broker.admin("GET", f"{path(log)}/messageTTL"), "the policy is set")
    refusal = shell(log, refused="FAILED_PRECONDITION")
    assert refusal.endswith(f"pulsar-admin topicPolicies set-message-ttl --ttl 0 {log['topic']}")


def test_policies_that_drop_nothing_are_only_warned_of(pulsar, shell):
    namespace = pulsar.broker.new_namespace()
    forever = {"retentionTimeInMinutes": -1, "retentionSizeInMB": -1}
    hold = NO_QUOTA | {"limitSize": 100 * MIB, "policy": "producer_request_hold"}
    pulsar.broker.admin("POST", f"namespaces/{namespace}/retention", forever)
    pulsar.broker.admin("POST", f"namespaces/{namespace}/backlogQuota", hold)
    warnings = shell(pulsar.new_log(namespace)).errors().splitlines()
    assert len(warnings) == 3
    for warning, words in zip(warnings, ["backlog quota", "one copy", "for ever"], strict=True):
        assert words in warning


def test_the_brokers_expiry_of_subscriptions_must_be_known(pulsar, shell, tmp_path):
    namespace = pulsar.broker.new_namespace()
    pulsar.broker.admin("DELETE", f"namespaces/{namespace}/subscriptionExpirationTime")
    log = pulsar.new_log(namespace)
    assert "cannot tell whether" in shell(log, refused="FAILED_PRECONDITION")
    (tmp_path / "token").write_text(pulsar.broker.token("root"))
    shell(log, tokenPath=tmp_path / "token")


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_partitioned_topic_is_refused(pulsar, shell, log, partitions):
    pulsar.broker.admin("PUT", f"{path(log)}/partitions", partitions)
    assert "is partitioned" in shell(log, refused="FAILED_PRECONDITION")


@pytest.mark.parametrize(
    ("setting", "value", "code", "fix"),
    [
        ("topic", "non-persistent://public/default/a", "INVALID_ARGUMENT", "persistent://TENANT"),
        ("topic", "persistent://public/default/a?b", "INVALID_ARGUMENT", "persistent://TENANT"),
        ("topic", "persistent://public/none/a", "FAILED_PRECONDITION", "create public/none"),
        ("adminUrl", "", "INVALID_ARGUMENT", "set log.adminUrl"),
        ("url", "pulsar://127.0.0.1:port", "INVALID_ARGUMENT", "pulsar://HOST:6650"),
        ("tokenPath", "/nonexistent", "FAILED_PRECONDITION", "log.tokenPath"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_fix(shell, log, setting, value, code, fix):
    assert fix in shell(log, refused=code, **{setting: value})


def test_a_missing_client_is_named(shell, log):
    env = {"ARMADA_PULSAR_LIBRARY": "/nonexistent"}
    assert "cannot load Pulsar's C++ client" in shell(log, refused="FAILED_PRECONDITION", env=env)


def test_a_log_of_a_later_version_is_refused(pulsar, shell, log):
    shell(log).close()
    format_two = base64.b64encode(b"\x08\x02").decode()
    pulsar.broker.admin("PUT", f"{path(log)}/properties", {"armada.checkpoint.9": format_two})
    assert "upgrade it" in shell(log, refused="UNIMPLEMENTED")


def test_a_topic_with_other_messages_is_left_alone(pulsar, shell, log):
    other = log | {"topic": log["topic"] + "-heartbeats"}
    shell(log).lead()
    until(lambda: stored_messages(pulsar, other), "there is a heartbeat")
    assert "not an event log" in shell(other, refused="INVALID_ARGUMENT")
    assert "armada-keeper" not in pulsar.broker.admin("GET", f"{path(other)}/subscriptions")


# Tokens, TLS and the admin API


def test_a_token_and_tls(pulsar, shell, tmp_path):
    broker = pulsar.broker
    log = pulsar.new_log(broker.new_namespace("locked"))
    log |= {"url": broker.tls_url, "adminUrl": broker.tls_admin_url, "caPath": broker.ca_file}
    assert "log.tokenPath" in shell(log, refused="PERMISSION_DENIED")

    log["tokenPath"] = tmp_path / "token"
    log["tokenPath"].write_text(broker.token("armada") + "\n")
    leader = shell(log).lead()
    leader.do("append 1 5 a")
    assert shell(log).do("read 0 1") == "1*5a"
    assert broker.token("armada") not in leader.errors()
    assert "not trusted" in shell(log, refused="UNAVAILABLE", caPath="")


def test_a_broker_with_an_unknown_certificate_is_not_used(pulsar, shell, log, tmp_path):
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=other"]
    files = ["-keyout", tmp_path / "key", "-out", tmp_path / "ca"]
    subprocess.run([*request, *files], check=True, capture_output=True)
    log |= {"url": pulsar.broker.tls_url, "caPath": tmp_path / "ca", "failoverTimeout": "1s"}
    attempt = PulsarShell(log, pulsar.env)
    assert attempt.opened[0] == "UNAVAILABLE"
    assert attempt.close() == 0
    assert attempt.errors().count("check log.url and log.caPath") == 1


def test_a_call_is_sent_on_to_the_broker_that_owns_the_topic(pulsar, shell, tmp_path):
    class Redirect(http.server.BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(307)
            self.send_header("Location", pulsar.broker.admin_url + self.path)
            self.end_headers()

        do_GET = do_PUT = do_POST = do_DELETE = answer

    log = pulsar.new_log(pulsar.broker.new_namespace("locked"))
    (tmp_path / "token").write_text(pulsar.broker.token("armada"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Redirect) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        admin_url = f"http://127.0.0.1:{server.server_port}"
        leader = shell(log, adminUrl=admin_url, tokenPath=tmp_path / "token").lead()
        for command in ["append 1 5 a", "snapshot 1 5 s", "snapshot 1 5 t"]:
            leader.do(command)
        server.shutdown()
    assert archives(pulsar, log) == ["snapshot"]


# Batches, trimming and faults


def test_a_batch_over_the_message_limit_is_seen_whole_or_not_at_all(pulsar, shell, log):
    leader, follower = shell(log).lead(), shell(log)
    leader.send(f"append 10 {12 * MIB} a")
    ends = set()
    while not leader.has_answer():
        ends.add(follower.look()["end"])
    assert leader.answer() == ("OK", "10")
    assert ends <= {0, 10}
    assert follower.do("read 0 3") == f"3*{12 * MIB}a"
    assert follower.do("read 3 10") == f"7*{12 * MIB}a"


def test_a_batch_whose_writer_dies_half_way_counts_for_nothing(pulsar, shell, log):
    log["failoverTimeout"] = "1h"
    leader, follower = shell(log).lead(), shell(log)
    leader.do("append 1 5 a")
    before = stored_messages(pulsar, log)
    leader.send(f"append 400 {MIB} b")
    until(lambda: stored_messages(pulsar, log) > before, "part of the batch is stored")
    leader.kill()
    until(lambda: not follower.look()["led"], "the leader is known to be gone")
    assert follower.lead().do("append 1 5 c") == "2"
    assert follower.do("read 0 2") == "1*5a 1*5c"
    follower.do("snapshot 2 5 s")
    assert shell(log).do("read 0 2") == "1*5a 1*5c"


def test_paused_leaders_neither_append_nor_disturb_their_successor(pulsar, shell, log):
    log["failoverTimeout"] = "2s"
    first, second, third = shell(log).lead(), shell(log), shell(log)
    first.send("stream 1000000 5 a")
    until(lambda: second.look()["end"], "appends are under way")
    freeze(first.process.pid)
    old = second.lead().look()["end"]
    second.do("append 1 5 b")
    freeze(second.process.pid)
    term = third.lead().look()["term"]

    second.send("append 1 5 x")
    for paused in first, second:
        paused.process.send_signal(signal.SIGCONT)
        assert paused.answer()[0] == "ABORTED"
    assert third.do("stream 50 5 c") == str(old + 51)
    assert first.look() == {"end": old + 51, "base": 0, "term": term, "led": True}
    assert first.do(f"read 0 {old + 51}") == f"{old}*5a 1*5b 50*5c"


def test_of_the_replicas_that_find_a_leader_silent_one_can_append(shell, log):
    silent = shell(log, failoverTimeout="1s").lead()
    others = [shell(log) for _ in range(3)]
    freeze(silent.process.pid)
    for other in others:
        until(lambda other=other: not other.look()["led"], "the leader is found silent")
    for other in others:
        other.send("claim")
    assert sorted(other.answer()[0] for other in others) == ["ABORTED", "ABORTED", "OK"]
    appends = sorted(other.attempt("append 1 5 a")[0] for other in others)
    assert appends == ["ABORTED", "ABORTED", "OK"]


def test_appends_count_once_while_the_topic_moves(pulsar, shell, log):
    leader = shell(log).lead()
    leader.send("stream 500 5 a")
    moves = 0
    while moves < 5 and not leader.has_answer(0.3):
        pulsar.broker.admin("PUT", f"{path(log)}/unload")
        moves += 1
    assert leader.answer() == ("OK", "500")
    assert moves > 0
    assert shell(log).look()["end"] == 500


def test_pulsar_drops_what_was_trimmed_and_heartbeats_and_no_more(pulsar, shell, log):
    leader, away = shell(log).lead(), shell(log)
    leader.do("stream 10 5 a")
    first = pulsar.broker.admin("GET", f"{path(log)}/lastMessageId")
    # It is sent no more than it has asked for, and the unload then drops its place in the topic.
    freeze(away.process.pid)
    leader.do("stream 490 5 a")
    leader.do("stream 300 5 b")
    pulsar.broker.admin("PUT", f"{path(log)}/unload")
    for command in ["base 100 5 o", f"base 500 {7 * MIB} n", "snapshot 700 5 s", "shrink"]:
        leader.do(command)
    until(lambda: stored_messages(pulsar, log) < 510, "Pulsar deletes the trimmed messages")
    assert archives(pulsar, log) == ["base", "snapshot"]

    # As a deposed leader might, late, to a place that is gone. That lets go of nothing.
    keeper = f"{path(log)}/subscription/armada-keeper/resetcursor"
    pulsar.broker.admin("POST", keeper, {key: first[key] for key in ("ledgerId", "entryId")})
    subscriptions = pulsar.broker.admin("GET", f"{path(log)}/stats")["subscriptions"]
    assert subscriptions["armada-keeper"]["msgBacklog"] > 300

    away.process.send_signal(signal.SIGCONT)
    for replica in away, shell(log):
        assert replica.look()["end"] == 800
        assert replica.do("read-base") == f"1*{7 * MIB}n"
        assert replica.do("read 500 800") == "300*5b"
        assert replica.attempt("read 200 800")[0] == "DATA_LOSS"

    heartbeats = pulsar.broker.admin("GET", f"{path(log)}-heartbeats/stats")
    assert not any(each["durable"] for each in heartbeats["subscriptions"].values())


def test_a_log_whose_start_was_dropped_is_not_taken_for_a_new_one(pulsar, shell, log):
    leader = shell(log).lead()
    leader.do("stream 250 5 a")
    leader.close()
    pulsar.broker.admin("POST", f"{path(log)}/subscription/armada-keeper/skip_all")
    until(lambda: stored_messages(pulsar, log) < 250, "Pulsar deletes messages")
    assert "restore it from a backup" in shell(log, refused="DATA_LOSS")


def test_a_broker_that_hangs_holds_nobody_for_long(pulsar, shell, log):
    log["failoverTimeout"] = "1s"
    leader, follower, leaving = shell(log).lead(), shell(log), shell(log)
    freeze(pulsar.broker.process.pid)
    try:
        leader.send("append 1 5 a")
        for replica in follower, leaving:
            assert replica.attempt("look")[0] == "UNAVAILABLE"
        assert leaving.close() == 0
    finally:
        pulsar.broker.process.send_signal(signal.SIGCONT)
    assert leader.answer() == ("OK", "1")
    until(lambda: follower.attempt("read 0 1") == ("OK", "1*5a"), "the follower reads on")


def test_nothing_acknowledged_is_lost_when_the_broker_is_killed(pulsar, shell, log):
    leader, follower = shell(log).lead(), shell(log, failoverTimeout="1s")
    for command in ["stream 20 5 a", "base 10 5 o", "shrink"]:
        leader.do(command)
    pulsar.crash()
    leader.send("append 1 5 b")
    assert follower.attempt("look")[0] == "UNAVAILABLE"
    pulsar.start()

    assert leader.answer() == ("OK", "21")
    until(lambda: follower.attempt("look")[0] == "OK", "the follower reconnects")
    for replica in follower, shell(log):
        assert replica.do("id") == leader.do("id")
        assert replica.do("read-base") == "1*5o"
        assert replica.do("read 10 21") == "10*5a 1*5b"
    assert len(leader.errors().splitlines()) == 1  # That there is only one bookie.
