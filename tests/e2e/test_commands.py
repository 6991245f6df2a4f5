"""The command-line contract: waiting, watching, steering, listing, and exit codes."""

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import termios

import pytest

from harness import FOREVER, ULID, UNKNOWN_ID, alive, job, job_file, until

WATCH_LINE = re.compile(
    r"\w{3} [ \d]\d \d\d:\d\d:\d\d \| Queued: [ \d]{3}, Leased: [ \d]{3}, Pending: [ \d]{3}, "
    r"Running: [ \d]{3}, Succeeded: [ \d]{3}, Failed: [ \d]{3}, Cancelled: [ \d]{3} \| "
    rf"Job(\w+)Event, job id: ({ULID})"
)
SUCCESS = ["Submitted", "Queued", "Leased", "Pending", "Running", "Succeeded"]


def watched(output):
    """The kinds of event that `watch` printed, by job."""
    events = {}
    for kind, job_id in WATCH_LINE.findall(output):
        events.setdefault(job_id, []).append(kind)
    return events


def test_wait_succeeds_only_if_every_job_did(armada):
    good, bad = armada.submit_jobs([job("true"), job("exit 3")], job_set="mixed")
    cancelled = armada.submit(FOREVER)
    armada("cancel", "job", cancelled)

    armada("wait", good)
    failure = armada("wait", good, bad, code=1)
    armada("wait", cancelled, code=1)
    armada("wait", "--job-set", "mixed", code=1)

    assert bad in failure.stdout + failure.stderr


def test_wait_goes_on_past_a_failure(armada):
    gate = armada.gate()
    bad, slow = armada.submit_jobs([job("echo early; exit 1"), job(f"{gate.wait}; echo late")])
    waiter = armada.spawn("wait", "--logs", bad, slow)
    waiter.await_output("early")

    gate.open()

    assert "late" in waiter.finish(code=1).stdout


def test_a_time_out_has_its_own_code_and_leaves_the_job(armada):
    job_id = armada.submit(FOREVER)
    armada.await_state("RUNNING", job_id)

    armada("wait", job_id, "--timeout", "100ms", code=124)

    assert armada.states(job_id) == ["RUNNING"]


def test_a_lost_server_has_its_own_code(armada_once):
    armada = armada_once
    first, second = armada.submit_jobs([job("echo connected"), job(FOREVER)])
    waiter = armada.spawn("wait", "--logs", first, second)
    waiter.await_output("connected")

    armada("daemon", "stop", "--keep-jobs")

    waiter.finish(code=3)
    assert not armada.daemon_runs()


def test_waiting_judges_only_ones_own_jobs(armada):
    armada.start(cpus=2)
    armada("run", "--", "false", code=1)
    armada.submit(FOREVER)

    armada("submit", "--wait", "--", "true")
    armada("submit", "--wait", "--", "sh", "-c", "exit 9", code=1)

    assert [item["state"] for item in armada.jobs()] == ["FAILED", "RUNNING", "SUCCEEDED", "FAILED"]


def test_unknown_names_exit_2(armada):
    known = armada.submit(FOREVER)

    for command, name in [
        (["wait", known, UNKNOWN_ID], UNKNOWN_ID),
        (["wait", "--job-set", "never-used"], "never-used"),
        (["logs", UNKNOWN_ID], UNKNOWN_ID),
        (["logs", "not-an-id"], "not-an-id"),
        (["describe", "job", UNKNOWN_ID], UNKNOWN_ID),
        (["cancel", "job", known, UNKNOWN_ID], UNKNOWN_ID),
        (["reprioritize", "job", UNKNOWN_ID, "1"], UNKNOWN_ID),
        (["watch", "default", "never-used", "--exit-if-inactive"], "never-used"),
        (["get", "queue", "never-used"], "never-used"),
    ]:
        assert name in armada(*command, code=2).stderr
    armada.await_state("RUNNING", known)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_signal_to_the_submitter_cancels_its_jobs(armada, command, number):
    armada.start(cpus=2)
    bystander = armada.submit(FOREVER)
    script = f"echo $$ >> pids; {FOREVER}"
    armada.write("jobs.json", job_file([job(script)] * 3))
    arguments = ["--", "sh", "-c", script] if command == "run" else ["jobs.json", "--wait"]
    client = armada.spawn(command, *arguments)
    [pid] = armada.await_pids()

    client.process.send_signal(number)

    assert client.finish(code=None).code != 0
    own = [item["id"] for item in armada.jobs() if item["id"] != bystander]
    armada("wait", *own, code=1)
    assert armada.states(*own) == ["CANCELLED"] * (1 if command == "run" else 3)
    assert armada.states(bystander) == ["RUNNING"]
    assert not alive(pid)


def test_a_signal_to_an_onlooker_only_detaches_it(armada):
    done, job_id = armada.submit_jobs([job("echo hello"), job(f"echo hello; {FOREVER}")])
    onlookers = [
        (armada.spawn("wait", "--logs", done, job_id), "hello"),
        (armada.spawn("logs", "-f", job_id), "hello"),
        (armada.spawn("watch", "default", "default"), "JobRunningEvent"),
    ]

    for onlooker, sign_of_life in onlookers:
        onlooker.await_output(sign_of_life)
        onlooker.process.send_signal(signal.SIGINT)
        assert onlooker.finish(code=None).code != 0

    assert armada.states(job_id) == ["RUNNING"]


def test_watch_prints_upstreams_lines(armada):
    good, bad = armada.submit_jobs([job("true"), job("exit 3")], queue="q", job_set="s")

    output = armada("watch", "q", "s", "--exit-if-inactive").stdout
    raw = armada("watch", "q", "s", "--exit-if-inactive", "--raw").stdout

    assert output.startswith("Watching job set s\n")
    assert watched(output) == {good: SUCCESS, bad: [*SUCCESS[:-1], "Failed"]}
    assert "Running:   0, Succeeded:   1, Failed:   1, Cancelled:   0" in output
    assert re.search("^Job failed: .*3", output, re.M)
    queued = re.findall(r"^\*api\.JobQueuedEvent (.*)$", raw, re.M)
    assert [json.loads(event)["jobId"] for event in queued] == [good, bad]


def test_exit_if_inactive_decides_only_once_it_has_caught_up(armada):
    earlier = armada.submit("true")
    armada("wait", earlier)
    gate = armada.gate()
    later = armada.submit(gate.wait)

    watcher = armada.spawn("watch", "default", "default", "--exit-if-inactive")
    watcher.await_output(f"JobRunningEvent, job id: {later}")
    gate.open()

    assert watched(watcher.finish().stdout) == {earlier: SUCCESS, later: SUCCESS}


@pytest.mark.parametrize("interruption", ["crash", "restart"])
def test_clients_resume_and_show_everything_once(armada, interruption):
    gate = armada.gate()
    runner = armada.spawn("run", "--", "sh", "-c", f"echo before; {gate.wait}; echo after; exit 7")
    runner.await_output("before")
    [item] = armada.jobs()
    follower = armada.spawn("logs", "-f", item["id"])
    watcher = armada.spawn("watch", "default", "default", "--exit-if-inactive")
    follower.await_output("before")
    watcher.await_output("JobRunningEvent")

    if interruption == "crash":
        armada.crash()
    else:
        armada("daemon", "restart")
    gate.open()

    assert runner.finish(code=7).stdout == "before\nafter\n"
    assert follower.finish().stdout == "before\nafter\n"
    assert watched(watcher.finish().stdout) == {item["id"]: [*SUCCESS[:-1], "Failed"]}


@pytest.fixture
def held(armada):
    """Four jobs that stay queued: three in the job set `s`, and one in `other`."""
    armada("create", "queue", "q", "--cordon")
    return [
        *armada.submit_jobs([job()] * 3, queue="q", job_set="s"),
        *armada.submit_jobs([job()], queue="q", job_set="other"),
    ]


@pytest.mark.parametrize(
    ("arguments", "chosen"),
    [
        ("job {1}", [1]),
        ("job {0} {1} {3}", [0, 1, 3]),
        ("job q s {2}", [2]),
        ("job-set q s", [0, 1, 2]),
    ],
)
def test_cancel_and_reprioritize_select_alike(armada, held, arguments, chosen):
    words = arguments.format(*held).split()

    armada("reprioritize", *words, "7")
    armada("cancel", *words)

    assert [(item["state"], item["priority"]) for item in armada.jobs()] == [
        ("CANCELLED", 7) if index in chosen else ("QUEUED", 0) for index in range(len(held))
    ]


def test_cancelling_an_ended_job_changes_nothing(armada):
    item = armada.ended(armada.submit("true"))

    armada("cancel", "job", item["id"])

    assert armada.jobs() == [item]


def test_get_jobs_filters(armada, held):
    done = armada.submit("true", "--name", "the last one", "--job-set", "s")
    armada("wait", done)

    def listed(*filters):
        return armada("get", "jobs", "-o", "id", *filters).stdout.splitlines()

    assert listed() == [*held, done]
    assert listed("--queue", "q") == held
    assert listed("--job-set", "s") == [*held[:3], done]
    assert listed("--queue", "q", "--job-set", "s") == held[:3]
    assert listed("--state", "SUCCEEDED") == listed("--state", "succeeded") == [done]
    assert armada.jobs("--state", "FAILED") == []
    table = armada("get", "jobs").stdout
    assert re.search(f"{done}.*the last one", table)


def test_colour_is_for_terminals_and_honours_no_color(armada):
    def on_terminal(**env):
        reader, writer = os.openpty()
        termios.tcsetwinsize(writer, (24, 120))
        client = armada.popen("armadactl", "get", "jobs", stdout=writer, env=env)
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):  # A terminal ends with an error, not with nothing.
            while True:
                shown += os.read(reader, 4096)
        os.close(reader)
        assert client.wait() == 0
        assert b"SUCCEEDED" in shown
        return shown

    armada("run", "--", "true")

    assert b"\x1b[" in on_terminal(TERM="xterm")
    assert b"\x1b" not in on_terminal(TERM="xterm", NO_COLOR="1")
    assert "\x1b" not in armada("get", "jobs", env={"TERM": "xterm"}).stdout


def test_get_jobs_as_json(armada, held):
    armada("run", "--", "true")

    waiting, *_, done = armada.jobs()

    fields = ("queue", "jobSet", "state", "exitCode", "attempts")
    assert [waiting[name] for name in fields] == ["q", "s", "QUEUED", None, 0]
    assert [done[name] for name in fields] == ["default", "default", "SUCCEEDED", 0, 1]
    assert waiting["started"] is waiting["ended"] is waiting["cause"] is None
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", done["ended"])


def test_queue_commands(armada):
    def shown():
        return armada("get", "queue", "team").stdout

    created = armada("create", "queue", "team", "--priority-factor", "2", "--labels", "floor=3")
    assert created.stdout == "Created queue team\n"
    assert re.search(r"kind: Queue\n.*name: team\n", shown(), re.S)
    assert "priorityFactor: 2\n" in shown()
    assert "floor" in shown()

    updated = armada("update", "queue", "team", "--priority-factor", "5")
    armada("cordon", "queue", "team")
    armada("daemon", "restart")
    assert updated.stdout == "Updated queue team\n"
    assert "priorityFactor: 5\n" in shown()
    assert "cordoned: true" in shown()

    armada.submit("true", "--queue", "on-first-use")
    assert re.findall(r"name: (on-first-use|team)\n", armada("get", "queues").stdout) == [
        *("on-first-use", "team")
    ]

    for _ in range(2):
        deleted = armada("delete", "queue", "team")
        assert deleted.stdout == "Deleted queue team (or it did not exist)\n"
    assert "team" not in armada("get", "queues").stdout


def test_queues_as_json(armada):
    armada("create", "queue", "plain")
    armada(
        *("create", "queue", "team", "--priority-factor", "2.5", "--cordon", "-l", "floor=3"),
        *("--group-owners", "ops", "--limit", "armada-default:cpu=0.5"),
    )

    listed = json.loads(armada("get", "queues", "team", "plain", "-o", "json").stdout)

    assert json.loads(armada("get", "queue", "team", "-o", "json").stdout) == listed[1]
    permissions = [queue.pop("permissions") for queue in listed]
    assert any({"kind": "Group", "name": "ops"} in each["subjects"] for each in permissions[1])
    assert listed == [
        {
            "name": "plain",
            "priorityFactor": 1,
            "cordoned": False,
            "labels": {},
            "retryPolicies": [],
            "resourceLimitsByPriorityClassName": {},
        },
        {
            "name": "team",
            "priorityFactor": 2.5,
            "cordoned": True,
            "labels": {"floor": "3"},
            "retryPolicies": [],
            "resourceLimitsByPriorityClassName": {
                "armada-default": {"maximumResourceFraction": {"cpu": 0.5}}
            },
        },
    ]


def test_text_and_table_both_name_the_form_for_people(armada):
    job_id = armada.submit("true")
    armada("wait", job_id)

    for form in ("text", "table"):
        assert "STATE" in armada("get", "jobs", "-o", form).stdout.splitlines()[0]
        described = armada("describe", "job", job_id, "-o", form).stdout
        assert job_id in described
        assert not described.startswith("{")
        assert armada("get", "queues", "-o", form).stdout == armada("get", "queues").stdout


BAD_USAGE = {
    "frobnicate": "frobnicate",
    "sumbit": "submit",
    "submit": "FILE|file",
    "run": "--|command",
    "wait": "--job-set",
    "run --cpu lots -- true": "--cpu",
    "run --memory 2GB -- true": "2Gi",
    "run --time-limit soon -- true": "--time-limit",
    "run --env NOVALUE= --env =x -- true": "--env",
    "run --priority-class royal -- true": "armada-default",
    "run --retries many -- true": "--retries.*0 to 1000",
    "logs --attempt 0 ID": "--attempt",
    "create queue q --limit cpu=0.5": "CLASS:RESOURCE=FRACTION",
    "create queue q --limit armada-default:cpu=50": "0 to 1",
    "create queue q --limit royal:cpu=0.5": "armada-default",
    "get scheduling-report --queue q --job-id ID": "not both",
    "get jobs --state SLEEPING": "queued",
    "get jobs -o xml": "json",
    "create queue q --priority-factor 0.5": "factor",
    "daemon start --cpus 0": "--cpus",
    "daemon stop --cancel-jobs --keep-jobs": "--keep-jobs",
}


@pytest.mark.parametrize("line", BAD_USAGE)
def test_bad_usage_exits_2_with_a_hint(armada_once, line):
    result = armada_once(*line.split(), code=2)

    assert re.search(BAD_USAGE[line], result.stderr)
    assert result.stdout == ""


def test_help_has_examples_and_touches_nothing(armada):
    commands = ["", "submit", "run", "watch", "wait", "logs", "cancel job", "reprioritize job"]
    commands += ["get jobs", "describe job", "create queue", "daemon start", "daemon stop"]

    for command in commands:
        text = armada(*command.split(), "--help").stdout
        assert re.search(f"Examples?:\n.*armadactl {command}", text, re.S), command

    version = armada.execute("armadad", "--version").stdout.strip()
    assert version in armada("version").stdout
    assert not armada.home.exists()


def test_ctrl_c_ends_a_shell_loop_of_runs(armada_once):
    armada = armada_once
    terminal, inside = os.openpty()
    loop = f"for i in 1 2; do armadactl run -- sh -c 'echo $$ >> pids; {FOREVER}'; done"
    shell = armada.popen(
        *("bash", "-c", loop),
        **dict.fromkeys(["stdin", "stdout", "stderr"], inside),
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    armada.await_pids()

    os.write(terminal, b"\x03")

    until(lambda: shell.poll() is not None, "the loop to end")
    os.close(terminal)
    os.close(inside)
    assert [item["state"] for item in armada.jobs()] == ["CANCELLED"]


def test_submit_wait_cancels_jobs_whose_ids_it_cannot_show(armada_once):
    armada = armada_once
    armada.execute("sh", "-c", "armadactl submit --wait -- sleep 3600 >/dev/full", code=1)

    armada("wait", "--job-set", "default", code=1)
    assert [item["state"] for item in armada.jobs()] == ["CANCELLED"]


def test_a_time_out_is_not_blamed_on_jobs_that_have_ended(armada_once):
    armada = armada_once
    armada.submit_jobs([job()] * 300)
    armada("wait", "--job-set", "default")

    result = armada("wait", "--job-set", "default", "--logs", "--timeout", "0")

    assert result.stdout == "300 jobs succeeded\n"


def test_a_listing_survives_a_pipe_that_does_not_block(armada_once):
    armada = armada_once
    armada("create", "queue", "default", "--cordon")
    armada.submit_jobs([job()] * 1000)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    process = armada.popen("armadactl", "get", "jobs", "-o", "json", stdout=writer)
    until(lambda: not select.select([], [writer], [], 0)[1], "the pipe to fill")
    os.close(writer)

    with os.fdopen(reader) as output:
        assert len(json.load(output)) == 1000
    assert process.wait() == 0
