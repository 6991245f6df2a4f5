"""Retention limits and `armadactl prune`."""

import contextlib
import json
import os
import random
import sqlite3
from base64 import b64encode
from pathlib import Path

import pytest

from api_client import Client, Code, body, kind, message, refusal
from harness import FOREVER, MIB, edit_database, job, kill, log_position, until

SEED = int(os.environ.get("ARMADA_TEST_SEEDS", "1").split()[0])
QUICKLY = {"checkInterval": "20ms", "keepAtLeast": "0"}


def prune(armada, *options, **keywords):
    return json.loads(armada("prune", "-o", "json", *options, **keywords).stdout)


def retain(armada, **section):
    armada.configure(json.dumps({"retention": section}))


def ids(armada, *filters):
    return armada("get", "jobs", "-o", "id", *filters).stdout.split()


def finished(armada, script="echo hello", *options):
    job_id = armada.submit(script, *options)
    armada("wait", *job_id.split(), code=None)
    return job_id


def writing(mebibytes):
    return f"head -c {mebibytes * MIB} /dev/zero"


def cancelled_array(armada, size, job_set):
    """Much history for little work."""
    armada("create", "queue", "held", "--cordon", code=None)
    armada.submit("true", "--queue", "held", "--job-set", job_set, "--array", f"1-{size}")
    armada("cancel", "job-set", "held", job_set)


def owners_of_blobs(armada):
    names = [name for _, _, files in os.walk(armada.home / "blobs") for name in files]
    return {name.split(".")[0] for name in names}


def files_holding(armada, text):
    found = []
    for folder, _, names in os.walk(armada.home):
        for path in (Path(folder, name) for name in names):
            with contextlib.suppress(FileNotFoundError):  # A prune may be under way.
                if path.is_file() and text in path.read_bytes():
                    found.append(path.name)
    return found


def database_bytes(armada):
    return sum(path.stat().st_size for path in armada.home.glob("*.db*"))


def without_views(armada):
    armada("daemon", "stop", "--keep-jobs")
    for path in armada.home.glob("views.db*"):
        path.unlink()
    armada.start()


def test_a_job_set_is_pruned_with_its_logs_and_nothing_else(armada):
    kept = finished(armada, "echo kept", "--job-set", "other")
    gone = [finished(armada, script, "--job-set", "ci") for script in (writing(2), "exit 3")]
    running = armada.submit(f"echo $$ >> pids; {FOREVER}", "--job-set", "ci")
    armada.await_pids()
    armada.await_state("RUNNING", running)
    position = log_position(armada)

    rehearsal = prune(armada, "--job-set", "ci", "--dry-run")
    assert "Would prune 2 jobs" in armada("prune", "--job-set", "ci", "--dry-run").stdout
    assert (log_position(armada), len(owners_of_blobs(armada))) == (position, 4)
    result = prune(armada, "--job-set", "ci")

    assert (result["jobs"], result["logBytes"]) == (2, rehearsal["logBytes"])
    assert result["freedBytes"] >= 2 * MIB
    assert ids(armada) == [kept, running]
    assert owners_of_blobs(armada) == {kept, running}
    assert armada.logs(kept) == "kept\n"
    for command in (["logs"], ["wait"], ["describe", "job"], ["rerun"], ["cancel", "job"]):
        assert "pruned" in armada(*command, gone[0], code=2).stderr
    assert armada("prune", "--job-set", "ci").stdout == "Nothing to prune\n"
    armada("cancel", "job", running)
    assert armada.ended(running)["state"] == "CANCELLED"


def test_prune_by_age_size_and_queue(armada_once):
    armada = armada_once
    first, second, third = (finished(armada, writing(1)) for _ in range(3))
    other = finished(armada, writing(1), "--queue", "other")

    assert "retention limits" in armada("prune").stderr
    assert prune(armada, "--older-than", "1h")["jobs"] == 0
    assert prune(armada, "--max-size", "2.5Mi", "--queue", "default")["jobs"] == 1
    assert ids(armada) == [second, third, other]
    assert prune(armada, "--max-size", "2.5Mi", "--logs-only")["logs"] == 1
    assert (ids(armada), owners_of_blobs(armada)) == ([second, third, other], {third, other})
    assert "Pruned 3 jobs, freeing 2" in armada("prune", "--older-than", "1ms").stdout
    assert (ids(armada), owners_of_blobs(armada)) == ([], set())
    assert finished(armada) > max(first, other)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--older-than", "30"], "write 30d"),
        (["--older-than", "soon"], "not a duration"),
        (["--max-size", "500m"], "500Mi"),
        (["--max-size", "-1Gi"], "negative"),
        (["--all", "--older-than", "1d"], "either"),
        (["--all", "--job-set", ""], "empty"),
        (["--queue", "default"], "--all"),
        (["--queue", "defualt", "--all"], "did you mean"),
        (["--job-set", "none"], "has no jobs"),
    ],
)
def test_a_slip_prunes_nothing(armada_once, options, complaint):
    job_id = finished(armada_once)

    assert complaint in armada_once("prune", *options, code=2).stderr
    assert ids(armada_once) == [job_id]


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"history": {"maxAge": 30}}, "write 30d"),
        ({"history": {"maxAge": 0}}, "write unlimited"),
        ({"history": {"maxAge": "never"}}, "write unlimited"),
        ({"logs": {"maxSize": "500m"}}, "500Mi"),
        ({"logs": {"maxAg": "1d"}}, "maxAge"),
        ({"checkInterval": "0"}, "10ms"),
    ],
)
def test_a_slip_in_the_configuration_is_refused(armada_once, section, complaint):
    retain(armada_once, **section)

    assert complaint in armada_once.execute("armadad", "--check", code=2).stderr


def test_logs_that_were_dropped_say_so(armada):
    dropped, silent = finished(armada, "echo once; exit 1", "--retries", "1"), finished(armada, ":")
    unstarted = armada("submit", "-o", "id", "--", "/no/such/program").stdout.strip()
    armada("wait", unstarted, code=1)
    assert armada.logs(silent) == ""

    assert "Pruned the logs of 3 jobs" in armada("prune", "--all", "--logs-only").stdout

    for options in ([], ["-f"], ["--attempt", "1"]):
        assert "were pruned" in armada("logs", *options, dropped, code=2).stderr
    assert armada.logs(unstarted) == ""
    assert "were pruned" in armada("wait", silent, "--logs").stderr
    with Client.local(armada) as api:
        code, text = refusal(api, "binoculars.Binoculars.Logs", jobId=dropped)
    assert (code, "were pruned" in text) == (Code.NOT_FOUND, True)
    assert owners_of_blobs(armada) == set()
    assert armada.job(dropped)["exitCode"] == 1


def test_logs_that_were_deleted_are_not_blamed_on_pruning_alone(armada):
    job_id = finished(armada)

    for path in list(armada.home.glob("blobs/logs/*/*")):
        path.unlink()

    assert "were pruned or deleted" in armada("logs", job_id, code=2).stderr


def test_a_run_that_ended_before_its_containers_has_not_lost_its_logs(armada_once):
    unreachable = {"armadactl/git": f"http://127.0.0.1:1/none.git@{'a' * 40}"}
    armada_once.start()
    with Client.local(armada_once) as api:
        [job_id] = api.submit(job(annotations=unreachable))

    assert armada_once.ended(job_id)["cause"] == "FailedToStart"
    assert "pruned" not in armada_once("logs", job_id).stderr


def test_the_databases_shrink_and_environments_are_gone(armada_once):
    armada = armada_once
    armada("run", "--job-set", "old", "--", "true", env={"TOKEN": "a-pruned-secret"})
    armada("run", "--job-set", "new", "--", "true", env={"TOKEN": "a-kept-secret"})
    cancelled_array(armada, 10_000, "large")
    assert files_holding(armada, b"a-pruned-secret")

    prune(armada, "--job-set", "old")
    assert (armada.home / "log.db").stat().st_size < (armada.home / "views.db").stat().st_size / 5
    assert files_holding(armada, b"a-pruned-secret") == []
    assert sorted(files_holding(armada, b"a-kept-secret")) == ["log.db", "views.db"]

    before = database_bytes(armada)
    estimate = prune(armada, "--job-set", "large", "--dry-run")["historyBytes"]
    freed = prune(armada, "--job-set", "large")["historyBytes"]
    assert database_bytes(armada) < MIB / 2 < freed
    assert before - database_bytes(armada) == freed
    assert 0.7 < estimate / freed < 1.3


def test_all_that_is_retained_outlasts_the_views(armada):
    gate = armada.gate()
    finished(armada, "true", "--job-set", "old")
    flaky = finished(armada, 'echo "$KEPT"; test -e fixed', "--env", "KEPT=x", "--retries", "1")
    skipped = finished(armada, "echo after", "--after", flaky)
    armada.write("items", b"a\n\xff\n")
    finished(armada, "true", "--each-line", "items")
    armada("wait", *armada("rerun", "-o", "id", flaky).stdout.split(), code=1)
    [once] = armada.submit_jobs([job(clientId="once")])
    armada("wait", once)
    running = armada.submit(f"echo $$ >> pids; {gate.wait}")
    held = armada(
        "submit", "-o", "id", "--after", running, "--", "printenv", "MINE", env={"MINE": "kept"}
    ).stdout.strip()
    armada.await_state("RUNNING", running)

    def everything():
        with Client.local(armada) as api:
            return armada.jobs("--job-set", "default"), api.events(queue="default", id="default")

    before = everything()
    assert prune(armada, "--job-set", "old")["jobs"] == 1
    with contextlib.closing(sqlite3.connect(f"file:{armada.home}/log.db?mode=ro", uri=True)) as log:
        assert log.execute("SELECT count(*) FROM records").fetchone() == (0,)
    without_views(armada)

    assert everything() == before
    assert armada.submit_jobs([job(clientId="once")]) == [once]
    gate.open()
    armada("wait", held)
    assert armada.logs(held) == "kept\n"
    armada.write("fixed", "")
    reruns = armada("rerun", "-o", "id", flaky).stdout.split()
    assert len(reruns) == 2
    armada("wait", *reruns)
    assert armada.job(skipped)["supersededBy"]


def test_a_submit_and_its_reruns_go_together(armada_once):
    armada = armada_once
    gate = armada.gate()
    first = finished(armada, f"test -e again || exit 1; {gate.wait}")
    armada.write("again", "")
    rerun = armada("rerun", "-o", "id", first).stdout.strip()
    quick, slow = armada.submit_jobs([job(), job(gate.wait)])
    armada("wait", quick)

    result = armada("prune", "--all")
    assert "kept 2 ended jobs" in result.stderr
    assert ids(armada) == [first, rerun, quick, slow]

    gate.open()
    armada("wait", rerun, slow)
    assert prune(armada, "--all")["jobs"] == 4


def test_snapshots_and_outputs_go_with_the_last_job_that_needs_them(armada):
    armada.execute("git", "init", "--quiet")
    armada.write("shared", random.Random(1).randbytes(MIB))
    armada.write("own", "first")
    options = ["cat own shared > result", "--git-snapshot", "--keep", "result", "--job-set"]
    finished(armada, *options, "first")
    shelf = armada.home / "blobs/snapshots/local"
    of_first = set(shelf.iterdir())
    armada.write("own", "second")
    second = finished(armada, *options, "second")
    finished(armada, *options, "third")
    of_second = set(shelf.iterdir()) - of_first
    uploading, abandoned = (armada.write(shelf / f"{n * 32}.file", "x") for n in "ab")
    os.utime(abandoned, (1, 1))

    rehearsal = prune(armada, "--job-set", "first", "--dry-run")
    result = prune(armada, "--job-set", "first")
    assert result["snapshotBytes"] == rehearsal["snapshotBytes"] > 0
    assert result["outputBytes"] == rehearsal["outputBytes"] >= MIB
    assert [path for path in of_first if path.suffix == ".snapshot" and path.exists()] == []
    assert (uploading.exists(), abandoned.exists()) == (True, False)
    assert prune(armada, "--job-set", "third")["snapshotBytes"] == 0
    assert of_second <= set(shelf.iterdir())
    rerun = armada("rerun", "-o", "id", second).stdout.strip()
    armada("wait", rerun)
    armada("get", "outputs", rerun, "--to", "saved")
    assert (armada.work / "saved/result").read_bytes().startswith(b"second")

    # Two outputs would fit, but not with their snapshot.
    assert prune(armada, "--max-size", "2.5Mi")["snapshotBytes"] >= MIB
    assert owners_of_blobs(armada) == {uploading.stem}


def test_a_pruned_job_is_not_submitted_twice(armada_once):
    armada = armada_once
    jobs = [job("echo ran >> runs", clientId="once")]
    [job_id] = armada.submit_jobs(jobs)
    armada("wait", job_id)
    with Client.local(armada) as api:
        item = message("api.JobSubmitRequestItem", job()).SerializeToString()
        request = {"queue": "q", "jobSet": "s", "jobs": [b64encode(item).decode()], "last": True}
        request["options"] = {"submitId": "mine"}
        [reply] = api("armadad.v1.Batch.Submit", request)
        armada("wait", reply.jobs[0].id)
        prune(armada, "--all")
        without_views(armada)
        api.connect(armada)

        for method, fields in (("Submit", request), ("WaitJobs", {"jobs": {"submitId": "mine"}})):
            code, text = refusal(list, api(f"armadad.v1.Batch.{method}", fields))
            assert (code, "pruned" in text) == (Code.NOT_FOUND, True)
    assert armada.submit_jobs(jobs) == [job_id]
    assert ids(armada) == []


def test_a_watcher_follows_a_job_set_through_its_pruning(armada_once):
    armada = armada_once
    old = finished(armada, "true", "--queue", "q", "--job-set", "s")
    with Client.local(armada) as api:
        history = api.events()
        stream = api("Event.GetJobSetEvents", queue="q", id="s", watch=True)
        assert [next(stream) for _ in history] == history

        prune(armada, "--all")
        finished(armada, "true", "--queue", "q", "--job-set", "stranger")
        new = finished(armada, "true", "--queue", "q", "--job-set", "s")

        later = [next(stream) for _ in history]
        stream.cancel()
        assert {body(event).job_id for event in later} == {new}
        assert [kind(event) for event in later] == [kind(event) for event in history]
        # The first id points into the middle of a row that is gone.
        assert api.events(fromMessageId=history[0].id) == later
        assert api.states(old) == ["UNKNOWN"]


def test_slow_readers_meet_pruned_jobs(armada_once):
    """Each stream is far longer than what the transport holds, so the daemon has to pause it."""
    armada = armada_once
    loud = finished(armada, writing(64))
    armada("create", "queue", "held", "--cordon")
    armada.write("items", ("x" * 4000 + "\n") * 8000)
    armada.submit("true", "--queue", "held", "--job-set", "s", "--each-line", "items")
    first = finished(armada, "true", "--job-set", "s2")
    jobs = {"queue": "held", "jobSet": "s"}

    with Client.local(armada) as api:
        armada("cancel", "job-set", "held", "s")
        by_id = api("armadad.v1.Batch.WaitJobs", jobs={"ids": [first, *ids(armada)]})
        streams = {
            "listing": api("armadad.v1.Batch.ListJobs", **jobs),
            "wait": api("armadad.v1.Batch.WaitJobs", jobs=jobs),
            "wait by id": by_id,
            "logs": api("armadad.v1.Batch.ReadLogs", id=loud),
        }
        for stream in streams.values():
            next(stream)

        prune(armada, "--all")

        assert sum(len(page.jobs) for page in streams.pop("listing")) < 7500
        for name, stream in streams.items():
            code, text = refusal(list, stream)
            assert (code, "pruned" in text) == (Code.NOT_FOUND, True), name


def test_a_wait_is_not_disturbed_by_the_pruning_of_what_it_has_heard(armada_once):
    armada = armada_once
    gate = armada.gate()
    failed = finished(armada, "false")
    slow = armada.submit(gate.wait)
    with Client.local(armada) as api:
        stream = api("armadad.v1.Batch.WaitJobs", jobs={"jobSet": "default"})
        assert [item.id for item in next(stream).jobs] == [failed]
        assert prune(armada, "--all")["jobs"] == 1
        gate.open()
        assert [item.id for page in stream for item in page.jobs] == [slow]


def test_limits_apply_in_the_background_and_are_reloaded(armada):
    retain(armada, logs={"maxSize": "2.5Mi"}, **QUICKLY)
    first, second, third = (finished(armada, writing(1)) for _ in range(3))
    until(lambda: owners_of_blobs(armada) == {second, third}, "the oldest log is dropped")
    assert ids(armada) == [first, second, third]

    retain(armada, history={"maxAge": "300ms"}, **QUICKLY)
    armada("daemon", "reload")
    until(lambda: not ids(armada), "the history expires")
    armada("submit", "--", "true", env={"TOKEN": "a-secret"})

    until(lambda: not files_holding(armada, b"a-secret"), "a later job expires, with no prompting")
    assert owners_of_blobs(armada) == set()
    assert "pruned" in armada("daemon", "logs").stdout


def test_what_has_just_ended_is_not_removed_for_size(armada_once):
    armada = armada_once
    retain(armada, logs={"maxSize": "1Mi"}, history={"maxSize": "1Ki", "maxAge": "Unlimited"})
    job_id = finished(armada, writing(2))

    assert prune(armada)["freedBytes"] < MIB
    assert len(armada.logs(job_id)) == 2 * MIB


def test_the_idle_daemon_does_not_look(armada_once):
    armada = armada_once
    retain(armada, checkInterval="10ms")
    finished(armada)
    pid = armada.status()["pid"]
    [thread] = [
        task
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "comm").read_text() == "retention\n"
    ]

    def switches():
        return (thread / "status").read_text().split("voluntary_ctxt_switches:")[1].split()[0]

    def sleeps_through_queries():
        before = switches()
        for _ in range(30):  # These take many of its intervals.
            ids(armada)
        return switches() == before

    until(sleeps_through_queries, "the retention thread sleeps")


def test_a_kill_at_any_point_of_a_prune_loses_nothing_else_and_leaves_nothing(armada_once):
    armada = armada_once
    chance = random.Random(SEED)
    kept = finished(armada, "echo kept", "--job-set", "kept")
    cancelled_array(armada, 2000, "kept-too")
    retained = armada.jobs()

    for number in range(8):
        name = f"set-{number}"
        armada("run", "--job-set", name, "--queue", "q", "--", "true", env={"TOKEN": "a-secret"})
        cancelled_array(armada, 1500, name)
        daemon, position = armada.status()["pid"], log_position(armada)
        client = armada.spawn("prune", "--job-set", name, "--queue", ("held", "q")[number % 2])
        until(lambda: log_position(armada) != position, "the prune has begun")  # noqa: B023
        for _ in range(chance.randrange(8)):  # Each takes a while, which spreads the kills.
            armada.status()
        client.process.kill()
        kill(daemon)

        if number % 2:  # The next daemon finishes it unasked.
            assert ids(armada, "--queue", "q") == []
            until(lambda: not files_holding(armada, b"a-secret"), "the prune is finished")
            assert owners_of_blobs(armada) == {kept}
        for queue in ("held", "q"):
            armada("prune", "--job-set", name, "--queue", queue, code=None)
        assert armada.jobs() == retained

    without_views(armada)
    assert armada.jobs() == retained
    assert armada.logs(kept) == "kept\n"


def test_a_restart_in_the_middle_of_a_prune_only_delays_it(armada_once):
    armada = armada_once
    kept = finished(armada, "true", "--job-set", "kept")
    cancelled_array(armada, 20_000, "old")
    position = log_position(armada)
    client = armada.spawn("prune", "--queue", "held", "--all")
    until(lambda: log_position(armada) != position, "the prune has begun")

    armada("daemon", "restart")

    client.finish()
    assert ids(armada) == [kept]
    assert database_bytes(armada) < MIB / 2


def test_jobs_run_on_while_the_log_is_rewritten(armada_once):
    armada = armada_once
    expected = armada.submit("echo $ARMADA_ARRAY_INDEX >> ran", "--array", "1-400").split()
    armada("create", "queue", "held", "--cordon")
    for number in range(5):
        cancelled_array(armada, 10, f"set-{number}")
        assert prune(armada, "--queue", "held", "--all")["jobs"] == 10
    armada("wait", "--job-set", "default")
    history = armada.jobs()

    without_views(armada)

    assert armada.jobs() == history
    assert [item["id"] for item in history] == expected
    assert sorted(map(int, armada.lines("ran"))) == list(range(1, 401))


def test_recover_mends_a_damaged_base(armada):
    finished(armada, "true", "--job-set", "old")
    finished(armada)
    prune(armada, "--job-set", "old")
    history = armada.jobs()
    armada.stop()
    assert "nothing was changed" in armada.execute("armadad", "recover").stdout
    edit_database(armada, "log.db", "UPDATE base1 SET body = zeroblob(length(body))")

    assert "Nothing was lost" in armada.execute("armadad", "recover").stdout

    armada.start()
    without_views(armada)
    assert armada.jobs() == history


@pytest.mark.parametrize("filler", ["a log", "history"])
def test_prune_makes_room_on_a_full_disk(armada, small_disk, filler):
    kept = finished(armada, "echo kept", "--job-set", "kept")
    if filler == "a log":
        finished(armada, writing(2), "--job-set", "old")
    else:
        cancelled_array(armada, 3000, "old")
    gate = armada.gate()
    running = armada.submit(gate.wait, "--job-set", "kept")
    armada.await_state("RUNNING", running)
    armada("prune")  # Leaves no spare room inside the files.
    armada.execute("dd", "if=/dev/zero", f"of={small_disk}/ballast", "bs=4096", code=1)
    gate.open()
    assert "full" in armada("submit", "--", "echo", "x" * 100_000, code=1).stderr

    result = armada("prune", "--job-set", "old", code=None)

    if filler == "history":
        # No file could go, and a commit needs a little room.
        assert "full" in result.expect(1).stderr
        armada.execute("truncate", "--size=-400K", small_disk / "ballast")
        result = armada("prune", "--job-set", "old", code=None)
    assert "Pruned" in result.expect(0).stdout
    armada("wait", running)
    assert ids(armada) == [kept, running]
    assert armada("run", "--", "echo", "again").stdout == "again\n"
