"""armadad backup, verify, restore, move-log and rebuild-views, across the back ends."""

import json

import pytest

from api_client import Client
from harness import FOREVER, edit_database
from replicas import Site, job


def history(armada):
    """Leaves a pruned job, one that has ended and one that waits, and returns the last two."""
    armada("run", "--job-set", "old", "--", "true")
    armada("prune", "--older-than", "0s")
    ended = armada.run_job(job("echo kept"))["id"]
    armada("create", "queue", "later", "--cordon")
    [waiting] = armada.submit_jobs([job("echo at last")], queue="later")
    return ended, waiting


def armadad(armada, *arguments, **options):
    return armada.execute("armadad", *arguments, **options)


def test_a_site_grows_from_sqlite_to_replicas_and_back(armada, store):
    ended, waiting = history(armada)
    jobs = armada.jobs()
    with Client.local(armada) as api:
        events = api.events(queue="default", id="default")
    site = Site(armada, store, count=2)
    config = site.replicas[0].home / "config.yaml"
    assert "already serves" in armadad(armada, "move-log", "--config", config, code=1).stderr
    armada.stop()
    assert "run `armadad move-log`" in armadad(armada, "--config", config, code=1).stderr

    report = armadad(armada, "move-log", "--config", config).stdout
    assert "3 jobs submitted, of which 1 had not ended" in report
    assert "was moved to" in armadad(armada, "move-log", "--config", config, code=1).stderr
    (armada.home / "shared-log").unlink()
    assert "this event log was moved to" in armada("get", "jobs", code=3).stderr

    site.start()
    assert site.replicas[1].jobs() == jobs
    assert site.replicas[1].api().events(queue="default", id="default") == events
    assert site("logs", ended).stdout == "kept\n"
    executor = site.join("one")
    site.replicas[1]("uncordon", "queue", "later")
    site("wait", waiting)
    executor.stop()

    assert "stop them all first" in armadad(armada, "move-log", "--from", config, code=1).stderr
    for replica in site.replicas:
        replica.stop()
    armadad(armada, "move-log", "--from", config)
    assert armada.states(ended, waiting) == ["SUCCEEDED"] * 2
    assert armada.logs(waiting) == "at last\n"
    assert "this event log was moved to" in site.replicas[0].armadad(code=1).stderr


def test_a_backup_of_replicas_at_work_is_restored_into_a_new_log(armada, store):
    site = Site(armada, store, count=1).start()
    site.join("one")
    [ended] = site.submit(job("echo kept"))
    site("wait", ended)
    site.replicas[0]("create", "queue", "held", "--cordon")
    [held] = site.submit(job(), queue="held")
    [only] = site.replicas
    backup = armada.work / "backup.db"
    only.armadad("backup", backup)
    assert "is sound" in only.armadad("verify").stdout
    assert "2 jobs submitted, of which 1" in only.armadad("verify", backup).stdout
    site.submit(job(), queue="held")
    only.stop()
    assert "already holds an event log" in only.armadad("restore", backup, code=1).stderr

    site.config["log"] |= store.new_log()
    only.configure()
    assert "now show as failed" in only.armadad("restore", backup).stdout
    only.start()
    states = {item["id"]: item["state"] for item in only.jobs()}
    assert states == {ended: "SUCCEEDED", held: "FAILED"}
    assert site("logs", ended).stdout == "kept\n"


def test_a_backup_of_sqlite_keeps_what_waits_on_request(armada):
    history(armada)
    jobs = armada.jobs()
    armadad(armada, "backup", "backup.db")
    assert "exists; name a new file" in armadad(armada, "backup", "backup.db", code=1).stderr
    assert sorted(path.name for path in armada.work.iterdir()) == ["backup.db"]
    armada.stop()
    assert "already holds" in armadad(armada, "restore", "backup.db", code=1).stderr

    armada.env["ARMADA_HOME"] = armada.root / "restored"
    armadad(armada, "restore", "backup.db", "--keep-unfinished")
    assert armada.jobs() == jobs


def test_a_log_is_not_moved_from_under_the_jobs_of_its_own_machine(armada, postgres):
    armada.await_state("RUNNING", armada.submit(FOREVER))
    armada("daemon", "stop", "--keep-jobs")
    config = Site(armada, postgres, count=1).replicas[0].home / "config.yaml"
    assert "running 1 job itself" in armadad(armada, "move-log", "--config", config, code=1).stderr
    assert [item["state"] for item in armada.jobs()] == ["RUNNING"]


@pytest.mark.parametrize("command", ["verify", "restore"])
@pytest.mark.parametrize("content", [b"", b"not a database" * 100], ids=["empty", "text"])
def test_a_file_that_is_no_backup_is_refused_and_left_as_it_is(armada, command, content):
    path = armada.write("thing", content)
    assert "thing is damaged, or is no backup" in armadad(armada, command, path, code=1).stderr
    assert path.read_bytes() == content
    assert not (armada.home / "log.db").exists()


@pytest.mark.parametrize("command", [["verify"], ["backup", "x"], ["rebuild-views"]])
def test_a_state_folder_with_no_log_is_not_taken_for_a_sound_one(armada, command):
    assert "there is no event log" in armadad(armada, *command, code=1).stderr


def test_verify_finds_a_changed_record_in_sqlite(armada):
    armada("run", "--", "true")
    armada.stop()
    edit_database(armada, "log.db", "UPDATE records SET body = x'00' WHERE position = 2")
    assert "damaged at record 2" in armadad(armada, "verify", code=1).stderr
    assert "damaged at record 2" in armadad(armada, "backup", "x", code=1).stderr
    assert list(armada.work.iterdir()) == []


@pytest.mark.parametrize("damage", ["UPDATE {} SET body = 'x'", "DELETE FROM {}"])
def test_verify_finds_a_changed_record_in_postgres(armada, postgres, damage):
    log = postgres.new_log()
    armada.configure(json.dumps({"log": log}))
    armada("run", "--", "true")
    armada("daemon", "stop")
    postgres.sql(damage.format(f"{log['schema']}.records") + " WHERE position = 2")
    assert "damaged at record 2" in armadad(armada, "verify", code=1).stderr


def test_views_are_rebuilt_from_the_log(armada):
    history(armada)
    jobs = armada.jobs()
    armada.stop()
    edit_database(armada, "views.db", "DELETE FROM jobs")
    assert "Rebuilt" in armadad(armada, "rebuild-views").stdout
    assert armada.jobs() == jobs
