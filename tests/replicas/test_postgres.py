"""What is PostgreSQL's own: choosing it, its faults, and its versions."""

import contextlib
import json
import shutil
import socket
import threading

import pytest

from api_client import Code, refusal
from harness import FOREVER, PATIENCE_SECONDS, job_file, until
from replicas import Site, job
from stores import PASSWORD, Postgres


def test_database_url_is_for_a_daemon_that_is_run_by_hand(armada, postgres):
    postgres.sql("CREATE DATABASE by_hand")
    env = {"DATABASE_URL": postgres.url.rpartition("/")[0] + "/by_hand"}
    daemon = armada.spawn(program="armadad", env=env)
    daemon.await_output("serves")
    assert armada("run", "--", "echo", "here").stdout == "here\n"
    assert "/by_hand, schema armada" in armada.status()["replica"]["log"]
    assert not (armada.home / "log.db").exists()
    armada("daemon", "stop")
    daemon.finish()
    assert "belongs to the log in PostgreSQL" in armada("get", "jobs", code=3).stderr

    armada.configure("log: {failoverTimeout: 5s}")
    assert len(armada.jobs(env=env)) == 1


def test_the_database_of_a_users_application_is_left_alone(armada, postgres):
    armada("run", "--", "true", env={"DATABASE_URL": postgres.url})
    assert armada.status()["replica"] is None
    assert postgres.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'armada'") == "0"


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("log: {url: 'mysql://u:hunter2@db/x'}", "log.url: this is no log's URL"),
        ("log: {schema: a}", "DATABASE_URL names no PostgreSQL"),
        ("log: {url: 'postgres://db', schema: 'a\"b'}", "log.schema: write 1 to 63"),
        ("log: {url: 'postgres://db', topic: t}", "log.topic: this is for a log on Pulsar"),
        ("log: {url: 'postgres://db', failoverTimeout: 1ms}", "give from 1s to 10m"),
        ("log: {urlFile: nowhere}", "log.urlFile"),
        ("replica: {address: ':1'}", "replica.address: nobody can connect"),
        (
            "{log: {url: 'postgres://db'}, node: {enabled: true}, auth: {anonymousAuth: true},"
            " server: {grpcListen: '127.0.0.1:1'}}",
            "a replica runs no jobs itself",
        ),
    ],
)
def test_a_wrong_setting_is_refused_with_its_fix(armada, config, complaint):
    armada.configure(config)
    text = armada.execute("armadad", "--check", code=2).stderr
    assert complaint in text
    assert "hunter2" not in text


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("s3cret", "hunter2", "password authentication failed"),
        ("/postgres", "/nosuch", 'database "nosuch" does not exist'),
        ("/postgres", "/postgres?hunter2=1", "libpq cannot read this URL"),
    ],
)
def test_a_refusal_by_the_server_ends_the_start(armada, postgres, old, new, complaint):
    before, _, after = postgres.url.rpartition(old)
    armada.configure("log: {urlFile: url}")
    (armada.home / "url").write_text(f"\ufeff{before}{new}{after}\r\n")
    done = armada.execute("armadad", code=None)
    assert (done.code in (1, 2), complaint in done.stderr) == (True, True), done
    assert "hunter2" not in done.stderr
    assert PASSWORD not in done.stderr


def test_a_role_needs_no_more_than_its_schema(armada, postgres):
    postgres.sql("CREATE ROLE humble LOGIN PASSWORD 'p'; CREATE SCHEMA own AUTHORIZATION humble")
    url = f"postgresql://humble:p@{postgres.ip}:{postgres.port}/postgres"
    armada.configure(json.dumps({"log": {"url": url, "schema": "own"}}))
    assert armada("run", "--", "echo", "hi").stdout == "hi\n"


def test_a_log_of_a_later_version_is_refused(armada, postgres):
    site = Site(armada, postgres, count=2).start()
    postgres.sql(f"UPDATE {site.config['log']['schema']}.format SET version = 99")
    for replica in site.replicas:
        assert replica.process.wait(60) == 1
        assert "has format version 99" in replica.log()
    text = site.replicas[0].armadad(code=1).stderr
    assert "has format version 99, and this armadad reads up to 1; upgrade armadad" in text


class Saboteur:
    """Carries connections to PostgreSQL, and breaks the one that carries `word`, once."""

    def __init__(self, store, word, delivers, freezes=None):
        self._target = store.ip, store.port
        self._word, self._delivers, self._freezes = word, delivers, freezes
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.struck = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            far, doomed = socket.create_connection(self._target), threading.Event()
            for ends in (near, far), (far, near):
                threading.Thread(target=self._carry, args=(*ends, doomed), daemon=True).start()

    def _carry(self, source, sink, doomed):
        try:
            while (data := source.recv(1 << 16)) and not doomed.is_set():
                if self._word in data and not self.struck.is_set():
                    self.struck.set()
                    if self._freezes:  # And the server waits for the rest, on an open connection.
                        self._freezes()
                        threading.Event().wait()
                    doomed.set()
                    if not self._delivers:
                        break
                sink.sendall(data)
            for end in source, sink:
                end.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass


@pytest.mark.parametrize("delivers", [True, False], ids=["answer-lost", "append-lost"])
def test_an_append_whose_result_is_unknown_is_settled(armada, postgres, delivers):
    saboteur = Saboteur(postgres, b"in-doubt", delivers)
    site = Site(armada, postgres, count=0, timeout="30s")
    site.config["log"]["url"] = postgres.url.replace(f":{postgres.port}/", f":{saboteur.port}/")
    only = site.add().start()
    term = only.status()["term"]
    ids = only.api().submit(job("echo in-doubt"))
    assert saboteur.struck.is_set()
    assert [item["id"] for item in only.jobs()] == ids
    assert only.status()["term"] == term


def test_replicas_go_on_from_a_store_that_has_lost_its_last_commits(armada):
    store = Postgres()
    try:
        site = Site(armada, store, count=2).start()
        kept = site.submit(job())
        store.crash()
        armada.execute("cp", "-a", store.data, armada.root / "standby")
        store.start()
        for replica in site.replicas:
            replica.await_ready()
        site.submit(job(), job())
        assert [len(replica.jobs()) for replica in site.replicas] == [3, 3]
        store.crash()
        until(lambda: not any(each.status()["ready"] for each in site.replicas), "none is ready")
        assert refusal(site.replicas[0].api().submit, job())[0] == Code.UNAVAILABLE
        shutil.rmtree(store.data)
        armada.execute("cp", "-a", armada.root / "standby", store.data)
        store.start()

        for replica in site.replicas:
            replica.await_log("its store has lost what was acknowledged")
        kept += site.submit(job())
        for replica in site.replicas:
            assert [item["id"] for item in replica.jobs()] == kept
    finally:
        store.close()


@pytest.mark.parametrize("absence", ["paused", "stopped"])
def test_a_follower_finds_out_a_loss_that_new_records_have_covered(armada, postgres, absence):
    site = Site(armada, postgres, count=2).start()
    a, b = site.replicas
    schema = site.config["log"]["schema"]
    kept = site.submit(job())
    end = a.status()["position"]
    site.submit(job())
    assert len(b.jobs()) == 2
    b.pause() if absence == "paused" else b.stop()
    postgres.sql(
        f"DELETE FROM {schema}.records WHERE position > {end};"
        f"UPDATE {schema}.head SET position = {end}"
    )
    a.await_log("its store has lost what was acknowledged")
    kept += site.submit(job(), job(), via=[a])
    b.resume() if absence == "paused" else b.start()
    assert [item["id"] for item in b.jobs()] == kept
    a.stop()
    site.leader()("cancel", "job", *kept)
    assert [item["state"] for item in b.jobs()] == ["CANCELLED"] * 3


def test_a_leader_that_freezes_in_a_large_append_holds_nobody_up(armada, postgres):
    site = Site(armada, postgres, count=2)
    a, b = site.replicas
    saboteur = Saboteur(postgres, b"freeze-here", delivers=False, freezes=a.pause)
    url = postgres.url.replace(f":{postgres.port}/", f":{saboteur.port}/")
    a.configure(log={**site.config["log"], "url": url})
    site.start()
    jobs = [job(f"echo {number} {'x' * 100_000}") for number in range(250)]
    file = armada.write("large.json", job_file([*jobs, job("echo freeze-here")]))
    submit = site.spawn("submit", file, "-o", "id", via=[b])
    assert saboteur.struck.wait(PATIENCE_SECONDS)
    site.leader([b])
    assert submit.finish().stdout.split() == [item["id"] for item in b.jobs()]
    assert len(b.jobs()) == 251


def test_no_replica_is_ready_while_commits_hang(armada):
    with contextlib.closing(Postgres()) as store:
        site = Site(armada, store, count=2, timeout="1s").start()
        store.sql("ALTER SYSTEM SET synchronous_standby_names = absent")
        store.sql("SELECT pg_reload_conf()")

        def refused():
            with contextlib.suppress(pytest.fail.Exception):
                return refusal(site.replicas[0].api().submit, job())[0] == Code.UNAVAILABLE

        until(refused, "a submit fails")
        for replica in site.replicas:
            until(lambda replica=replica: not replica.status()["ready"], "it is not ready")
        store.sql("ALTER SYSTEM RESET synchronous_standby_names")
        store.sql("SELECT pg_reload_conf()")
        assert len(site.submit(job())) == 1


def test_a_daemon_that_runs_jobs_shares_its_log_with_no_other(armada, postgres):
    armada.configure(json.dumps({"log": postgres.new_log()}))
    running = armada.submit(FOREVER, "--retries", 1)
    armada.await_state("RUNNING", running)
    second = ["armadad", "--home", armada.root / "second", "--config", armada.home / "config.yaml"]
    for _ in "serving", "stopped":
        assert "is running jobs itself" in armada.execute(*second, code=1).stderr
        armada("daemon", "stop", "--keep-jobs", code=None)
    assert (armada.job(running)["state"], armada.job(running)["attempts"]) == ("RUNNING", 1)
    armada("cancel", "job", running)
    armada.ended(running)
    assert "can share its log with no other" in armada.execute(*second, code=1).stderr


def test_a_slip_in_the_name_of_the_log_costs_nothing(armada, postgres):
    site = Site(armada, postgres, count=1).start()
    [first] = site.replicas
    site.join("one")
    [ended] = site.submit(job("echo kept"))
    site("wait", ended)
    first.stop()
    first.configure(log={**site.config["log"], "schema": "slip"})
    assert "there is no event log" in first.armadad("verify", code=1).stderr
    assert postgres.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'slip'") == "0"
    assert "holds another; check the `log` section" in first.armadad(code=1).stderr

    second = site.add()
    second.configure(log={**site.config["log"], "schema": "slip"})
    assert "belong to another event log" in second.start()("prune", "--all", code=1).stderr
    first.configure()
    assert first.start()("logs", ended).stdout == "kept\n"


def test_a_backup_passes_over_the_database_of_an_application(armada, postgres):
    armada("run", "--", "true")
    env = {"DATABASE_URL": postgres.url}
    assert "log.db to copy: 1 job" in armada.execute("armadad", "backup", "copy", env=env).stdout
    armada.stop()
    assert "DATABASE_URL names" in armada.execute("armadad", env=env, code=1).stderr
