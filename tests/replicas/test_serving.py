"""What a follower serves and passes on, and what each replica says of itself."""

import json
import threading
import urllib.error
import urllib.request

import grpc
import pytest

from api_client import STARTED, Client, Code, kind, message, refusal
from harness import FOREVER, PATIENCE_SECONDS, certify, until
from replicas import TOKENS, Site, job

SERVING, NOT_SERVING = 1, 2


@pytest.fixture
def site(armada, postgres):
    return Site(armada, postgres).start()


def health(replica, service=""):
    return replica.api(None)("grpc.health.v1.Health.Check", service=service).status


def http(replica, path, body=None):
    headers = {"Authorization": f"Bearer {TOKENS['admin']}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://{replica.http_address}{path}", data, headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def test_one_replica_leads_and_each_says_so(site):
    a, b, _ = site.replicas
    statuses = [replica.status() for replica in site.replicas]
    assert [status["role"] for status in statuses] == ["leader", "follower", "follower"]
    assert {(status["leader"], status["leaderAddress"]) for status in statuses} == {
        ("a", a.address)
    }
    assert [health(replica) for replica in site.replicas] == [SERVING] * 3
    assert [health(a, "leader"), health(b, "leader")] == [SERVING, NOT_SERVING]
    text = b("daemon", "status").stdout
    assert f"b, following a at {a.address}" in text
    assert "s3cret" not in text + a.log() + b.log()


def test_a_job_runs_through_followers_alone(site):
    _, b, c = site.replicas
    site.join("one", via=[b])
    script = "echo out; echo err >&2; exit 3"
    done = site("run", "--", "sh", "-c", script, via=[c], code=3)
    assert done.stdout == "out\n"
    assert "err\n" in done.stderr
    [found] = b.jobs()
    assert [kind(event) for event in c.api().events(queue="default", id="default")] == [
        *STARTED,
        "failed",
    ]
    assert found["state"] == "FAILED"


def test_a_write_is_seen_at_once_on_every_replica(site):
    apis = [replica.api() for replica in site.replicas]
    for turn in range(60):
        [job_id] = apis[turn % 3].submit(job())
        assert apis[(turn // 3) % 3].states(job_id) == ["QUEUED"]


def test_a_write_is_passed_on_as_its_caller(site):
    a, b, _ = site.replicas
    [by_admin] = b.api().submit(job())
    code, text = refusal(b.api("guest").submit, job())
    assert (code, "user guest" in text) == (Code.PERMISSION_DENIED, True)
    assert refusal(b.api(None).submit, job())[0] == Code.UNAUTHENTICATED
    on_socket = b("submit", "-o", "id", "--", "true").stdout.strip()
    status, body = http(
        b, "/v1/job/submit", {"queue": "q", "jobSetId": "s", "jobRequestItems": [job()]}
    )
    assert status == 200
    by_rest = json.loads(body)["jobResponseItems"][0]["jobId"]

    submitted = [event.message.submitted for event in a.api().events()]
    submitted += [
        event.message.submitted for event in a.api().events(queue="default", id="default")
    ]
    owners = {event.job_id: event.job.owner for event in submitted if event.job_id}
    user = site.armada.execute("id", "-un").stdout.strip()
    assert owners == {by_admin: "admin", by_rest: "admin", on_socket: user}


def test_a_caller_cannot_pass_for_a_replica(site):
    # A wrong secret, and the user "root" of a follower's socket.
    header = ("armadad-relay-bin", b"\x0a\x03bad\x1a\x04root")
    api = Client(site.replicas[0].api().channel, [header])
    assert refusal(api.submit, job())[0] == Code.UNAVAILABLE
    assert refusal(api, "armadad.v1.Daemon.Stop")[0] == Code.UNAVAILABLE
    assert site.replicas[0].jobs() == []


def test_a_large_submit_is_passed_on_whole(site):
    ids = site.submit(*[job("x" * 2000)] * 6000, via=[site.replicas[1]])
    assert sorted(item["id"] for item in site.replicas[2].jobs()) == ids


def test_replicas_trust_each_other_over_tls_with_no_set_up(armada, postgres):
    certificate, key = map(str, certify(armada, "site"))
    tls = {"certPath": certificate, "keyPath": key}
    site = Site(armada, postgres, count=2, server={"tls": tls}).start()
    site.join("one", via=[site.replicas[1]])
    assert site.replicas[1]("run", "--", "echo", "hi").stdout == "hi\n"


def test_a_planned_stop_fails_no_write(armada, postgres):
    # Were the lead left to lapse, the test would give up long before.
    site = Site(armada, postgres, timeout="10m").start()
    a, b, c = site.replicas
    api, ids, failures, done = b.api(), [], [], threading.Event()

    def submit():
        while not done.is_set():
            try:
                ids.extend(api.submit(job()))
            except grpc.RpcError as error:
                failures.append(error)

    submitter = threading.Thread(target=submit)
    submitter.start()
    try:
        until(lambda: len(ids) > 20, "jobs are being submitted")
        a("daemon", "stop")
        before = len(ids)
        until(lambda: len(ids) > before + 20, "jobs are being submitted again")
    finally:
        done.set()
        submitter.join()
    assert failures == []
    assert sorted(item["id"] for item in c.jobs()) == ids


def test_a_replica_does_not_cancel_the_jobs_of_the_site_as_it_stops(site):
    site.submit(job())
    assert "is a replica" in site.replicas[0]("daemon", "stop", "--cancel-jobs", code=1).stderr
    assert [item["state"] for item in site.replicas[0].jobs()] == ["QUEUED"]


def test_while_the_store_is_down_jobs_go_on_and_no_replica_claims_to_be_ready(site):
    site.join("one")
    gate = site.armada.gate()
    ended = site.armada.work / "ended"
    [job_id] = site.submit(job(f"{gate.wait}; echo done; echo once >> {ended}"))
    until(lambda: site.replicas[0].jobs()[0]["state"] == "RUNNING", "the job runs")
    watch = site.replicas[1].api(None)("grpc.health.v1.Health.Watch")
    assert next(watch).status == SERVING

    site.store.crash()
    assert next(watch).status == NOT_SERVING
    for replica in site.replicas:
        code, text = refusal(replica.api().submit, job())
        assert (code, "PostgreSQL" in text) == (Code.UNAVAILABLE, True), text
        until(lambda replica=replica: http(replica, "/health")[0] == 503, "it is not ready")
        assert "out of reach" in replica.status()["problem"]
    late = site.add()
    late.launch()
    late.await_log("waiting for the event log")
    gate.open()
    site.armada.await_lines("ended")

    site.store.start()
    assert next(watch).status == SERVING
    late.await_ready()
    site("wait", job_id)
    assert site("logs", job_id).stdout == "done\n"
    assert site.armada.lines("ended") == ["once"]
    assert len(late.jobs()) == 1


def test_a_followed_log_goes_on_through_a_change_of_leader(site):
    site.join("one")
    gate = site.armada.gate()
    [job_id] = site.submit(job(f"echo before; {gate.wait}; echo after"))
    follower = site.spawn("logs", "-f", job_id, via=[site.replicas[1]])
    follower.await_output("before")
    site.replicas[0].crash()
    site.leader()
    gate.open()
    assert follower.finish().stdout == "before\nafter\n"


def test_a_paused_leader_can_do_nothing_when_it_wakes(site):
    a, b, _ = site.replicas
    executor = site.join("one", via=site.replicas)
    api = a.api()
    api.submit(job(FOREVER))
    a.pause()
    # This waits in its socket, and is the first thing that it sees.
    request = {"queue": "q", "jobSetId": "s", "jobRequestItems": [job(clientId="late")]}
    late = api.channel.unary_unary("/api.Submit/SubmitJobs").future(
        message("api.JobSubmitRequest", request).SerializeToString(),
        metadata=api.metadata,
        timeout=PATIENCE_SECONDS,
    )
    site.leader(site.others(a))
    [newer] = b.api().submit(job())
    a.resume()

    error = late.exception()
    assert error is None or error.code() == Code.UNAVAILABLE
    assert a.api().states(newer) != ["UNKNOWN"]
    until(lambda: a.status()["role"] == "follower" and a.status()["ready"], "it follows")
    site("wait", newer)
    assert len(a.jobs()) == len(b.jobs()) == (3 if error is None else 2)
    assert (b.jobs()[0]["state"], b.jobs()[0]["attempts"]) == ("RUNNING", 1)
    assert executor.status()["connected"]


def test_an_executor_refuses_a_leader_of_an_earlier_term(armada, postgres):
    site = Site(armada, postgres, count=1).start()
    [only] = site.replicas
    schema = site.config["log"]["schema"]
    only.stop()
    postgres.sql(f"UPDATE {schema}.leader SET term = 9000000000")
    only.start()
    executor = site.join("one")
    only.stop()
    postgres.sql(f"UPDATE {schema}.leader SET term = 1")
    only.start()

    marker = armada.work / "ran"
    site.submit(job(f"touch {marker}"))
    executor.await_log("and term 9000000001 has begun since")
    assert not executor.status()["connected"]
    assert not marker.exists()


def test_a_follower_takes_a_reload_and_leads_by_it(site):
    a, b, c = site.replicas
    c.stop()
    b.configure(scheduling={"priorityClasses": {"urgent": {"priority": 5000}}})
    b("daemon", "reload")
    urgent = job()
    urgent["podSpec"]["priorityClassName"] = "urgent"
    assert refusal(b.api().submit, urgent)[0] == Code.INVALID_ARGUMENT
    a.stop()
    assert len(b.api().submit(urgent)) == 1


def test_the_join_command_names_every_replica(armada, postgres):
    site = Site(armada, postgres, count=2)
    for replica in site.replicas:
        replica.configure(cluster={"replicas": site.addresses().split(",")})
    site.start()
    assert f"join {site.addresses()} " in site.replicas[1]("cluster", "join-command").stdout


def test_a_client_says_why_it_reaches_no_replica(armada, postgres):
    site = Site(armada, postgres, count=2)
    text = site("get", "jobs", code=3).stderr
    assert all(f"{replica.address}: nothing listens" in text for replica in site.replicas)
    assert "one comma" in armada("get", "jobs", "--armadaUrl", "a:1,,b:1", code=2).stderr


def test_a_replica_warns_of_an_authority_that_executors_would_refuse(armada, postgres):
    site = Site(armada, postgres, count=2)
    for replica in site.replicas:
        certificate, key = map(str, certify(armada, replica.name))
        replica.configure(server={"tls": {"certPath": certificate, "keyPath": key}})
    status = site.start().replicas[1]("daemon", "status")
    assert "from another authority than that of a" in status.stderr
