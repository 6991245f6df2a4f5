"""Crashes, damaged files and a full disk."""

import bisect
import functools
import os
import random
import signal
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from harness import FOREVER, alive, edit_database, job, job_file, kill, outcome, until

# The seed decides where the kills fall. Set this variable to try others.
SEEDS = [int(seed) for seed in os.environ.get("ARMADA_TEST_SEEDS", "1 2").split()]
KILLS = int(os.environ.get("ARMADA_TEST_KILLS", "8"))
SLOTS = 2


def test_jobs_outlive_a_killed_daemon(armada):
    armada.start(cpus=3)
    during, after = armada.gate(), armada.gate()
    ends_unseen, killed_unseen, adopted, queued = armada.submit_jobs(
        [
            job(f"echo $$ >> pids; {during.wait}; echo unseen; exit 7"),
            job(f"echo $$ >> pids; {during.wait}; kill -USR1 $$"),
            job(f"echo $$ >> pids; echo before; {after.wait}; echo after; exit 9"),
            job("echo $$ >> pids"),
        ]
    )
    pids = armada.await_pids(count=3)

    armada.crash()
    during.open()
    until(lambda: sum(map(alive, pids)) == 1, "two jobs have ended")

    assert outcome(armada.ended(ends_unseen)) == ("FAILED", "Exited", 7)
    assert outcome(armada.ended(killed_unseen)) == ("FAILED", "Signal", 128 + signal.SIGUSR1)
    assert outcome(armada.ended(queued)) == ("SUCCEEDED", "Exited", 0)
    assert armada.states(adopted) == ["RUNNING"]
    after.open()
    assert outcome(armada.ended(adopted)) == ("FAILED", "Exited", 9)
    assert (armada.logs(ends_unseen), armada.logs(adopted)) == ("unseen\n", "before\nafter\n")
    assert len(armada.lines("pids")) == 4


def test_an_adopted_job_keeps_its_slot_and_can_be_cancelled(armada):
    armada.start(cpus=1)
    adopted = armada.submit(f"echo $$ >> pids; {FOREVER}")
    [pid] = armada.await_pids()

    armada.crash()
    follower = armada.submit(f"! kill -0 {pid}")
    assert armada.states(adopted, follower) == ["RUNNING", "QUEUED"]
    armada("cancel", "job", adopted)

    armada("wait", follower)
    assert armada.states(adopted) == ["CANCELLED"]


def test_a_deadline_holds_while_the_daemon_is_down(armada):
    job_id = armada.submit(f"echo $$ >> pids; {FOREVER}", "--time-limit", "1s")
    [pid] = armada.await_pids()

    armada.crash()

    until(lambda: not alive(pid), "the job is stopped")
    assert armada.job(job_id)["cause"] == "DeadlineExceeded"


def has_got_to(armada, count):
    return len(armada.lines("ran")) >= count or armada.status()["queuedJobs"] == 0


def run_stream_under_kills(armada, seed, victims):
    """Returns the code that each acknowledged job was to exit with, and the kills' times."""
    chance = random.Random(seed)
    armada.start(cpus=SLOTS)
    codes = {}
    kill_times = []
    for _ in range(KILLS):
        status = armada.status()
        batch = [chance.choice([0, 0, 0, 1, 42]) for _ in range(60)]
        ids = armada.submit_jobs([job(f"echo $ARMADA_JOB_ID >> ran; exit {c}") for c in batch])
        codes.update(zip(ids, batch, strict=True))
        kill_at = len(armada.lines("ran")) + chance.randrange(40)
        until(functools.partial(has_got_to, armada, kill_at), "the stream has gone on")
        kill_times.append(datetime.now(UTC))
        for victim in chance.choice(victims):
            kill(status[victim])
        armada.jobs("--state", "RUNNING")  # Starts the daemon again.
        until(lambda: alive(armada.status()["supervisorPid"]), "there is a supervisor")
    while armada("wait", "--job-set", "default", "--timeout=30s", code=None).code == 124:
        assert armada.status()["runningJobs"] > 0
    armada("wait", "--job-set", "default", code=1)
    return codes, kill_times


@pytest.mark.parametrize("seed", SEEDS)
def test_kills_in_a_stream_lose_no_job_and_repeat_none(armada, seed):
    codes, _ = run_stream_under_kills(armada, seed, [["pid"]])

    assert Counter(armada.lines("ran")) == Counter(codes.keys())
    assert {item["id"]: (item["exitCode"], item["attempts"]) for item in armada.jobs()} == {
        job_id: (code, 1) for job_id, code in codes.items()
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_kills_of_the_supervisor_too_repeat_no_job(armada, seed):
    victims = [["supervisorPid"], ["pid", "supervisorPid"]]
    codes, kill_times = run_stream_under_kills(armada, seed, victims)

    runs = Counter(armada.lines("ran"))
    jobs = armada.jobs()
    seen = [item for item in jobs if item["cause"] != "Lost"]
    assert [item["id"] for item in jobs] == list(codes)
    assert set(runs.values()) == {1}
    assert [i for i in seen if (i["exitCode"], runs[i["id"]]) != (codes[i["id"]], 1)] == []
    # Only a job that is running when its supervisor dies may be lost.
    ends = [datetime.fromisoformat(item["ended"]) for item in jobs if item["cause"] == "Lost"]
    lost_by_kill = Counter(bisect.bisect(kill_times, end) for end in ends)
    assert max(lost_by_kill.values(), default=0) <= SLOTS


@pytest.mark.parametrize("victim", ["client", "daemon"])
def test_a_submit_killed_at_any_point_and_resent_makes_each_job_once(armada, victim):
    chance = random.Random(SEEDS[0])
    armada("create", "queue", "default", "--cordon")
    size = 1000

    for number in range(6):
        name = f"set-{number}"
        jobs = [job(f"echo {index}", clientId=f"{name}-{index}") for index in range(size)]
        armada.write("jobs.json", job_file(jobs, job_set=name))
        daemon = armada.status()["pid"]
        client = armada.spawn("submit", "jobs.json", "-o", "id")
        # Looking at the daemon takes a while, so this spreads the kills over the submit's stages.
        for _ in range(chance.randrange(8)):
            armada.status()

        if victim == "client":
            client.process.kill()
        else:
            kill(daemon)
        first = client.finish(code=None)

        assert len(armada.jobs("--job-set", name)) in ((size,) if first.code == 0 else (0, size))
        ids = armada("submit", "jobs.json", "-o", "id").stdout.split()
        assert ids == [item["id"] for item in armada.jobs("--job-set", name)]
        assert len(ids) == size
        assert first.code != 0 or first.stdout.split() == ids


@pytest.mark.parametrize("victims", [["supervisorPid"], ["pid", "supervisorPid"]], ids="+".join)
def test_without_their_supervisor_survivors_are_killed_and_reported_lost(armada, victims):
    armada.start(cpus=1)
    stay = f"echo $$ >> pids; {FOREVER}"
    lost = armada.submit(f"(setsid env -i /bin/sh -c '{stay}' &); {stay}")
    queued = armada.submit("true")
    pids = armada.await_pids(count=2)
    status = armada.status()

    for victim in victims:
        kill(status[victim])

    assert outcome(armada.ended(lost)) == ("FAILED", "Lost", None)
    assert [pid for pid in pids if alive(pid)] == []
    armada("wait", queued)
    assert len(armada.lines("pids")) == 2


def test_after_a_power_cut_a_lease_is_lost_and_not_run_again(armada):
    armada.start(cpus=1)
    leased, queued = armada.submit_jobs([job(f"echo $$ >> pids; {FOREVER}"), job()])
    [pid] = armada.await_pids()
    status = armada.status()

    for victim in (status["pid"], status["supervisorPid"], pid):
        kill(victim)
    (armada.home / "supervisor.records").write_bytes(b"")  # It is never synced.

    assert outcome(armada.ended(leased)) == ("FAILED", "Lost", None)
    armada("wait", queued)
    assert armada.await_pids() == [pid]


@pytest.fixture
def history(armada):
    """Some jobs of each kind, with the daemon stopped."""
    armada("create", "queue", "held", "--cordon")
    armada("run", "--", "echo", "early")
    armada("run", "--", "false", code=1)
    armada.submit_jobs([job(clientId="once")], queue="held")
    armada("run", "--", "echo", "a-late-record")
    jobs = armada.jobs()
    armada.stop()
    return jobs


def settle(armada, name):
    """Moves all of a database into its main file, and returns that."""
    edit_database(armada, name, "SELECT 1 FROM sqlite_schema")
    return armada.home / name


def overwrite(path):
    path.write_bytes(b"\xa5" * path.stat().st_size)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("damage", [Path.unlink, overwrite, truncate])
def test_damaged_views_are_rebuilt(armada, history, damage):
    damage(settle(armada, "views.db"))

    assert armada.jobs() == history
    assert armada.logs(history[0]["id"]) == "early\n"
    assert armada.submit_jobs([job(clientId="once")], queue="held") == [history[2]["id"]]


def test_a_damaged_snapshot_is_replaced_by_a_replay(armada, history):
    edit_database(armada, "log.db", "UPDATE snapshot SET body = zeroblob(length(body))")

    assert armada.jobs() == history
    assert "replaying the whole log" in armada("daemon", "logs").stdout
    armada("uncordon", "queue", "held")
    armada("wait", history[2]["id"])


@pytest.mark.parametrize("reader", ["replay", "views"])
def test_a_damaged_log_is_reported_and_can_be_recovered(armada, history, reader):
    # A start reads only those records that the snapshot or the views lack.
    if reader == "replay":
        edit_database(armada, "log.db", "DELETE FROM snapshot")
    else:
        settle(armada, "views.db").unlink()
    log = settle(armada, "log.db")
    damaged = log.read_bytes().replace(b"a-late-record", b"a-late-rEcord")
    assert damaged != log.read_bytes()
    log.write_bytes(damaged)

    refusal = armada("get", "jobs", code=3)
    assert "log.db" in refusal.stderr
    assert "armadad recover" in refusal.stderr

    armada.execute("armadad", "recover")

    first, second, abandoned = armada.jobs()
    assert [first, second] == history[:2]
    assert (abandoned["state"], abandoned["id"]) == ("FAILED", history[2]["id"])
    assert [path for path in armada.home.glob("log.db.damaged-*") if path.read_bytes() == damaged]
    assert armada("run", "--", "echo", "new").stdout == "new\n"


def test_a_log_that_is_all_garbage_can_be_set_aside(armada, history):
    overwrite(settle(armada, "log.db"))

    assert "armadad recover" in armada("get", "jobs", code=3).stderr
    armada.execute("armadad", "recover")

    assert armada.jobs() == []
    assert armada("run", "--", "echo", "new").stdout == "new\n"


def flip_a_byte(path):
    with path.open("r+b") as file:
        file.seek(100)
        byte = file.read(1)[0]
        file.seek(100)
        file.write(bytes([byte ^ 0xFF]))


def empty(path):
    os.truncate(path, 0)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("log.db-wal", flip_a_byte),
        ("log.db-wal", Path.unlink),
        ("log.db", empty),
        ("log.db", Path.unlink),
    ],
)
def test_a_log_that_has_lost_commits_runs_no_job_again(armada, name, damage):
    armada("create", "queue", "default", "--cordon")
    job_id = armada.submit("echo once >> ran")
    armada.stop()  # So far, all is in log.db itself.
    armada("uncordon", "queue", "default")
    armada("wait", job_id)
    armada.crash()

    damage(armada.home / name)

    for _ in range(2):
        assert "armadad recover" in armada("get", "jobs", code=3).stderr
    for command in ("verify", "rebuild-views"):
        assert "views.db was made from" in armada.execute("armadad", command, code=1).stderr
    assert "Kept the first" in armada.execute("armadad", "recover").stdout
    kept = [(job_id, "FAILED")] if name == "log.db-wal" else []
    assert [(item["id"], item["state"]) for item in armada.jobs()] == kept
    assert list(armada.home.glob("views.db.damaged-*"))
    assert armada("run", "--queue", "other", "--", "cat", "ran").stdout == "once\n"


@pytest.mark.parametrize("name", ["armadad.sock", "armadad.lock", "log.db-wal"])
def test_a_daemon_that_loses_a_file_makes_way_for_another(armada, name):
    gate = armada.gate()
    job_id = armada.submit(f"echo $$ >> pids; {gate.wait}")
    armada.await_pids()
    daemon = armada.status()["pid"]

    (armada.home / name).unlink()

    until(lambda: not alive(daemon), "the daemon has stopped")
    gate.open()
    armada("wait", job_id)
    assert len(armada.lines("pids")) == 1
    assert f"{name} was deleted" in armada("daemon", "logs").stdout


def test_a_daemon_whose_log_is_deleted_acknowledges_nothing_more(armada):
    armada("run", "--", "true")
    daemon = armada.status()["pid"]

    (armada.home / "log.db").unlink()

    until(lambda: not alive(daemon), "the daemon has stopped")
    assert "log.db is missing" in armada("submit", "--", "true", code=3).stderr


@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "running"])
def test_a_read_only_state_folder_is_named_with_its_remedy(armada_unprivileged, stopped):
    armada = armada_unprivileged
    armada("run", "--", "true")
    if stopped:
        armada.stop()
    name = "log.db" if stopped else "armadad.sock"
    armada.execute("chmod", "a-w", armada.home / name)

    remedy = f"chmod -R u+w {armada.home}"
    assert remedy in armada("run", "--", "true", code=None).stderr
    assert remedy in armada("doctor", code=1).stdout

    armada.execute(*remedy.split())
    armada("run", "--", "true")


def test_recover_leaves_a_sound_log_alone(armada, history):
    assert "nothing was changed" in armada.execute("armadad", "recover").stdout
    assert armada.jobs() == history


def test_a_log_from_a_newer_version_is_refused_untouched(armada, history):
    edit_database(armada, "log.db", "PRAGMA user_version = 9999")
    before = (armada.home / "log.db").read_bytes()

    assert "upgrade armadad" in armada("get", "jobs", code=3).stderr
    assert "upgrade armadad" in armada.execute("armadad", "recover", code=1).stderr
    assert (armada.home / "log.db").read_bytes() == before


def test_a_full_disk_refuses_submits_and_recovers(armada, small_disk):
    armada.start(cpus=2)
    gate = armada.gate()
    running = armada.submit(f"echo $$ >> pids; {gate.wait}; exit 7")
    [pid] = armada.await_pids()
    armada.await_state("RUNNING", running)
    daemon = armada.status()["pid"]
    ballast = small_disk / "ballast"
    armada.execute("dd", "if=/dev/zero", f"of={ballast}", "bs=4096", code=1)

    # Too large for any room that is left inside the log's files.
    jobs = [job(f"echo {number} >> refused # {'x' * 10_000}") for number in range(100)]
    refusal = armada("submit", "-", stdin=job_file(jobs), code=1)
    assert "full" in refusal.stderr
    assert refusal.stdout == ""
    assert [item["id"] for item in armada.jobs()] == [running]
    gate.open()
    until(lambda: not alive(pid), "the job ends while the disk is full")

    armada.execute("rm", ballast)

    assert armada("run", "--", "echo", "again").stdout == "again\n"
    assert outcome(armada.ended(running)) == ("FAILED", "Exited", 7)
    assert armada.status()["pid"] == daemon
    armada.crash()
    assert len(armada.jobs()) == 2
    assert armada.lines("refused") == []
