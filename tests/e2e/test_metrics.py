"""GET /metrics. Replicas' are in tests/replicas."""

import hashlib
import json
import os
import re
import time

import pytest
from scraping import Scrape, fetch, promtool

from cluster import Cluster
from harness import FOREVER, MIB, REPO, memory_bytes, until
from logins import config
from rest_client import LISTEN
from scripted_executor import ScriptedExecutor
from sites import remote, site

CHANGES = "armada_job_state_changes_total"
ANONYMOUS_SCRAPES = "metrics: {anonymous: true}\nauth: {joinTokenAuth: true}\n"
MANUAL = REPO / "docs" / "metrics.md"


@pytest.fixture
def armada(armada_once):
    return armada_once


def start(armada, cpus=2):
    armada.start(*LISTEN, "--allow-anonymous", cpus=cpus)


def scrape(armada, ca_file=None):
    return Scrape(armada.status()["httpAddress"], ca_file)


def test_gauges_show_what_waits_runs_and_is_held(armada):
    armada.configure("node: {memory: 1Gi}")
    start(armada, cpus=4)
    armada("create", "queue", "b", "--priority-factor", "3")
    first = armada.submit(FOREVER, "--queue", "a", "--cpu", "1500m", "--memory", "64Mi")
    second = armada.submit(FOREVER, "--queue", "b", "--cpu", "2", "--memory", "32Mi")
    armada.await_state("RUNNING", first, second)
    armada.submit("true", "--queue", "a", "--array", "1-5")
    armada.submit("true", "--queue", "b", "--array", "1-2")
    armada.submit("true", "--queue", "b", "--array", "1-3", "--after", first)

    page = scrape(armada)

    assert page.by("state", "armada_jobs", queue="a") == {"running": 1, "queued": 5}
    assert page.by("state", "armada_jobs", queue="b") == {"running": 1, "queued": 2, "blocked": 3}
    capacity = page.by("resource", "armada_pool_capacity", pool="default")
    assert (capacity["cpu"], capacity["memory"]) == (4, 1024 * MIB)
    assert page.by("resource", "armada_pool_allocated") == {"cpu": 3.5, "memory": 96 * MIB}
    assert page.by("queue", "armada_queue_allocated", resource="cpu") == {"a": 1.5, "b": 2}
    for name, a, b in (("actual", 0.375, 0.5), ("fair", 0.75, 0.25), ("demand", 1.625, 1)):
        shares = page.by("queue", f"armada_queue_{name}_share_ratio", pool="default")
        assert shares == pytest.approx({"a": a, "b": b})
    assert page.by("state", "armada_nodes", pool="default") == {"ready": 1}
    assert page("armada_leader") == page("armada_ready") == page("armada_state_readable") == 1
    assert first not in page.text

    armada("cordon", "executor", "local", "for a test")
    assert scrape(armada).by("state", "armada_nodes") == {"cordoned": 1}


def test_each_change_of_state_is_counted_once_and_never_by_a_replay(armada):
    start(armada)
    ids = [
        armada.submit("true"),
        armada.submit("exit 3", "--retries", 1),
        armada.submit("kill -KILL $$"),
    ]
    armada("wait", *ids, code=1)
    running = armada.submit(FOREVER)
    armada.await_state("RUNNING", running)

    page = scrape(armada)

    assert page.by("state", CHANGES, queue="default") == {
        "submitted": 4,
        "leased": 5,
        "running": 5,
        "requeued": 1,
        "succeeded": 1,
        "failed": 2,
    }
    assert page.by("cause", "armada_job_failures_total") == {"exited": 1, "signal": 1}
    assert page.by("cause", "armada_job_retries_total") == {"exited": 1}
    assert page("armada_job_start_latency_seconds_count") == 4
    assert page("armada_run_start_latency_seconds_count") == 5
    for name in ("commit", "scheduling_round"):
        histogram = f"armada_{name}_duration_seconds"
        assert page(f"{histogram}_bucket", le="+Inf") == page(f"{histogram}_count") >= 4
        assert page(f"{histogram}_sum") > 0
    assert page("armada_views_lag_records") == page("armada_commit_failures_total") == 0

    armada.crash()
    for path in armada.home.glob("views.db*"):
        path.unlink()
    start(armada)
    page = scrape(armada)
    assert page.by("state", CHANGES) == {}
    assert page.by("state", "armada_jobs") == {"running": 1}

    armada("cancel", "job", running)
    armada.ended(running)
    page = scrape(armada)
    assert page.by("state", CHANGES) == {"cancelled": 1}
    assert page("armada_jobs", queue="default") == 0


def test_start_latency_is_the_time_that_a_job_waited(armada):
    start(armada, cpus=1)
    armada("create", "queue", "q", "--cordon")
    job_id = armada.submit("true", "--queue", "q")
    assert scrape(armada)("armada_job_start_latency_seconds_count") == 0
    armada("uncordon", "queue", "q")
    armada.ended(job_id)

    page = scrape(armada)

    waited = page("armada_job_start_latency_seconds_sum")
    assert 0 < page("armada_run_start_latency_seconds_sum") < waited < 60
    for bound in (0.005, 0.025, 0.25, 2.5, 30):
        in_bucket = page("armada_job_start_latency_seconds_bucket", le=str(bound))
        assert in_bucket == (waited <= bound)


def test_names_are_escaped_and_those_past_the_bound_are_summed(armada):
    pool = 'a "pool" \\n é'
    resources = {f"example.com/r{i}": 1 for i in range(20)}
    armada.configure(json.dumps({"node": {"pool": pool, "resources": resources, "cordoned": True}}))
    start(armada)
    for i in range(203):
        armada("submit", "--queue", f"q{i}", "--", "true")
    armada("get", "queues")

    page = scrape(armada)

    queues = {**{f"q{i}": 1 for i in range(200)}, "(other)": 3}
    assert page.by("queue", "armada_jobs") == page.by("queue", CHANGES) == queues
    capacity = page.by("resource", "armada_pool_capacity", pool=pool)
    assert sum(name.startswith("example.com/") for name in capacity) == 12
    assert capacity["(other)"] == 8


def test_executors_and_their_nodes_are_counted_by_state(armada):
    cluster = Cluster(armada, "server: {httpListen: '127.0.0.1:0'}\n" + ANONYMOUS_SCRAPES)
    one = cluster.join("one", "--cpus", 3, "--pool", "east")
    page = scrape(armada, cluster.ca_file)
    assert page.by("state", "armada_executors") == {"connected": 1}
    assert page.by("state", "armada_nodes", pool="east") == {"ready": 1}
    assert page("armada_pool_capacity", pool="east", resource="cpu") == 3

    one.stop()

    until(lambda: scrape(armada, cluster.ca_file)("armada_executors", state="away"), "it is away")
    assert scrape(armada, cluster.ca_file).by("state", "armada_nodes") == {"away": 1}


def test_a_run_that_first_has_a_pod_is_timed_from_its_lease(armada):
    armada.configure("node: {enabled: false}")
    start(armada)
    east = ScriptedExecutor(armada, "east")  # It runs nothing.
    try:
        job_id = armada.submit("true")
        run = east.run_of(job_id)
        leased = time.monotonic()
        assert scrape(armada).by("state", "armada_jobs") == {"running": 1}
        waited = time.monotonic() - leased
        run.pend().start().end("OUT_OF_MEMORY")
        armada.ended(job_id)
    finally:
        east.disconnect()

    page = scrape(armada)

    assert waited < page("armada_run_start_latency_seconds_sum") < 60
    assert page.by("cause", "armada_job_failures_total") == {"out_of_memory": 1}


def test_a_forwarded_job_is_counted_and_holds_nothing_here(armada):
    team = site(armada, "team")
    armada.configure(json.dumps({"remotes": {"team": remote(team)}, "routes": {"*": "team"}}))
    start(armada)
    armada.await_state("RUNNING", armada.submit(FOREVER))

    page = scrape(armada)

    assert page.by("state", "armada_jobs") == {"forwarded": 1}
    assert page.by("state", CHANGES) == {"submitted": 1, "forwarded": 1, "leased": 1, "running": 1}
    assert page("armada_pool_allocated") == 0


def test_the_process_describes_itself(armada):
    start(armada)
    status = armada.status()

    page = scrape(armada)

    assert page.by("version", "armada_build_info") == {status["version"]: 1}
    resident = memory_bytes(status["pid"], "VmRSS")
    assert page("process_resident_memory_bytes") == pytest.approx(resident, rel=0.3)
    files = len(os.listdir(f"/proc/{status['pid']}/fd"))
    assert page("process_open_fds") == pytest.approx(files, abs=4)
    assert 0 < page("process_cpu_seconds_total") < 60
    started = (armada.home / "armadad.flags").stat().st_mtime
    assert page("process_start_time_seconds") == pytest.approx(started, abs=60)


def test_a_scrape_needs_the_right_to_watch_all_queues_unless_it_is_opened(armada):
    users = {
        name: {"tokenSha256": hashlib.sha256(name.encode()).hexdigest(), "groups": [name]}
        for name in ("prometheus", "guest")
    }
    rights = {"watch_all_events": ["prometheus"]}
    settings = json.loads(config(tokenAuth={"users": users}, permissionGroupMapping=rights))
    armada.configure(json.dumps(settings))
    armada.start()
    address = armada.status()["httpAddress"]
    login = {"Authorization": "Bearer prometheus"}

    assert fetch(address)[0] == 401
    assert fetch(address, Authorization="Bearer wrong")[0] == 401
    status, text = fetch(address, Authorization="Bearer guest")
    assert (status, "watch_all_events" in text) == (403, True)
    assert fetch(address, Host="balancer.example.com", **login)[0] == 200
    assert fetch(address, Origin="https://page.example.com", **login)[0] == 403

    armada.configure(json.dumps({**settings, "metrics": {"anonymous": True}}))
    armada("daemon", "reload")
    assert fetch(address)[0] == 200
    status, text = fetch(address, Host="page.example.com")
    assert (status, "allowedHosts" in text) == (403, True)
    assert fetch(address, Host="page.example.com", Authorization="Bearer wrong")[0] == 401


def test_a_header_that_proves_nobody_does_not_excuse_a_strange_host(armada):
    start(armada)
    address = armada.status()["httpAddress"]

    status, text = fetch(address, Host="page.example.com", Authorization="Negotiate abc")

    assert (status, "names no user" in text) == (401, True)


def test_the_manual_names_every_metric_and_its_examples_are_valid(armada):
    start(armada)
    armada("run", "--retries", 1, "--", "false", code=1)
    armada.await_state("RUNNING", armada.submit(FOREVER))
    manual = MANUAL.read_text()

    served = set(re.findall(r"^# TYPE (\w+)", scrape(armada).text, re.MULTILINE))

    named = set(re.findall(r"\b(?:armada|process)_\w+", manual))
    named = {name.removesuffix("_bucket") for name in named}
    assert served == {name for name in named if not name.startswith("armada_replica_")}
    scraping, alerts = re.findall(r"```yaml\n((?:scrape_configs|groups):.*?)```", manual, re.DOTALL)
    promtool("check", "config", "--syntax-only", armada.write("prometheus.yml", scraping))
    assert "SUCCESS" in promtool("check", "rules", armada.write("rules.yml", alerts))
