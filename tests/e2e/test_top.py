"""`armadactl top`, as one frame and live in a terminal."""

import hashlib
import json
import os
import re
import signal

import pytest

from api_client import Client, Code, refusal
from harness import FOREVER, freeze, job, until
from terminal import Terminal, width

WIDE = "漢字e\u0301🙂"


@pytest.fixture
def busy(armada_once):
    """Queue a runs three jobs and b one. Each has more, and c is cordoned."""
    armada = armada_once
    armada.start(cpus=4)
    armada("create", "queue", "b", "--priority-factor", "3")
    armada("create", "queue", "c", "--cordon")
    first = armada.submit(FOREVER, "--queue", "b", "--name", "oldest", "--job-set", WIDE)
    armada.await_state("RUNNING", first)
    armada("submit", "--queue", "a", "--array", "1-80", "--", "sleep", "3600")
    armada.write("items", "\x1b[2J\u202e" + WIDE * 12)
    armada("submit", "--queue", "b", "--each-line", "items", "--", "sleep", "3600")
    armada.submit("true", "--queue", "b", "--after", first)
    until(lambda: len(armada.jobs("--state", "running")) == 4, "the machine is full")
    return armada


def rows(text, title):
    """The table that has this column, as lists of cells."""
    [table] = [part for part in text.split("\n\n") if title in part.split("\n")[0]]
    return [re.split(" {2,}", line.strip()) for line in table.splitlines()[1:]]


def test_one_plain_frame_when_not_on_a_terminal(busy):
    text = busy("top").stdout

    assert text.split("\n")[0].endswith("4 running, 78 queued, 1 blocked")
    assert ["default", "1", "cpu", "4", "4", "#" * 20] in rows(text, "RESOURCE")
    queues = rows(text, "FACTOR")
    assert [row[:7] for row in queues] == [
        ["a", "1", "75%", "75%", "3", "77", "0"],
        ["b", "3", "25%", "25%", "1", "1", "1"],
        ["c", "1", "-", "-", "0", "0", "0"],
    ]
    assert ("cpu" in queues[0][7], queues[2][7]) == (True, "the queue is cordoned")
    jobs = rows(text, "STATE")
    assert [(row[1], row[3], row[-1][:8]) for row in jobs[:7]] == [
        ("b", "RUNNING", "oldest"),
        *(("a", "RUNNING", f"[{index}] slee") for index in (1, 2, 3)),
        ("a", "QUEUED", "[4] slee"),
        ("b", "QUEUED", r"[\x1b[2J"),
        ("a", "QUEUED", "[5] slee"),
    ]
    assert jobs[-1] == ["...and 1 more job; `armadactl get jobs` lists them"]
    assert not re.search("[\x1b\u202e]", text)


def test_wide_characters_keep_columns_in_line(busy):
    for command in (["top"], ["get", "jobs"]):
        text = busy(*command).stdout
        starts = {
            width(found)
            for found in re.findall(r"^(\w{26} .*?|ID .*?)(?:STATE|RUNNING|QUEUED)", text, re.M)
        }
        assert (WIDE in text, len(starts)) == (True, 1)


def test_one_queue_and_bad_flags(busy):
    text = busy("top", "--queue", "b").stdout

    assert [row[0] for row in rows(text, "FACTOR")] == ["b"]
    assert "[1] sleep" not in text
    assert "could not find queue" in busy("top", "--queue", "nowhere", code=2).stderr
    assert "100ms" in busy("top", "--interval", "0", code=2).stderr
    assert "--interval" in busy("top", "--interval", "often", code=2).stderr


def test_an_idle_daemon(armada):
    assert "0 running, 0 queued" in armada("top").stdout


def test_live_it_follows_jobs_keys_and_the_window(busy):
    terminal = Terminal(busy, columns=150, rows=30)
    terminal.start("echo before; armadactl top --interval 100ms")

    screen = terminal.await_screen("q quits  jobs 1-")
    assert all(title in screen for title in ("POOL", "FACTOR", "BECAUSE", "JOB SET", "NODE"))
    terminal.press("Down", "j", "F2", "x")
    assert "oldest" not in terminal.await_screen("jobs 3-")
    terminal.await_screen(lambda s: "-82 of 83" in s or terminal.press("NPage"))
    terminal.press("g")
    terminal.await_screen("oldest")

    for columns, lines in [(80, 24), (40, 12), (12, 4), (1, 1), (40, 12)]:
        terminal.resize(columns, lines)
        if columns < 40:
            continue
        legend = f"of 83{'  up, down, PgUp, PgDn scroll' if columns == 80 else ''}"
        # Until it is drawn anew, tmux shows a cut of the old frame.
        parts = [
            r"\A4 running|\Alocal .* 1 blocked$",
            r"^a .* 3 +77\b",
            "RUNNING .* oldest$",
            rf"\A(.*\n){{{lines - 1}}}q quits .*{legend}\Z",
        ]
        terminal.await_screen(lambda s, parts=parts: all(re.search(p, s, re.M) for p in parts))

    terminal.resize(100, 30)
    busy("cancel", "job-set", "a", "default")
    terminal.await_screen("2 running, 0 queued, 1 blocked")
    terminal.press("q")

    assert terminal.finish().endswith("before\n")


@pytest.mark.parametrize("how", ["escape", "ctrl-c", "term", "stopped"])
def test_every_way_out_restores_the_terminal(armada_once, how):
    armada = armada_once
    armada.start()
    terminal = Terminal(armada)
    # An interactive shell would itself restore the modes, and hide a fault.
    script = "trap : INT; stty -g > modes; sh -c 'echo $$ > pids; exec armadactl top'; code=$?"
    armada.write("top.sh", f"{script}; stty -g >> modes; exit $code")
    terminal.start("sh top.sh")
    terminal.await_screen("q quits")

    if how == "term":
        os.kill(armada.await_pids()[0], signal.SIGTERM)
    elif how == "stopped":
        armada("daemon", "stop")
        terminal.await_screen("no answer for")
    else:
        terminal.press({"escape": "Escape", "ctrl-c": "C-c"}[how])

    screen = terminal.finish({"escape": 0, "ctrl-c": 130, "term": 143, "stopped": 3}[how])
    assert ("the daemon was stopped" in screen) == (how == "stopped")
    facts = [terminal.fact(name) for name in ("alternate_on", "cursor_flag", "wrap_flag")]
    assert (facts, len(set(armada.await_lines("modes", 2)))) == (["0", "1", "1"], 1)


def test_it_can_be_suspended_and_quits_while_the_server_hangs(armada_once):
    armada = armada_once
    armada.start()
    pid = armada.status()["pid"]
    terminal = Terminal(armada)
    terminal.type("armadactl top --interval 100ms")
    terminal.await_screen("q quits")

    terminal.press("C-z")
    assert "Stopped" in terminal.await_prompt()
    assert terminal.fact("alternate_on") == "0"
    freeze(pid)
    terminal.start("fg")
    terminal.await_screen("q quits")
    terminal.press("q")

    terminal.finish()
    os.kill(pid, signal.SIGCONT)


def test_a_network_user_sees_only_what_they_may_watch(armada_once):
    armada = armada_once
    users = {
        name: {"tokenSha256": hashlib.sha256(name.encode()).hexdigest(), "groups": [name]}
        for name in ("ann", "nobody", "admin")
    }
    mapping = {"watch_all_events": ["admin"]}
    auth = {"tokenAuth": {"users": users}, "permissionGroupMapping": mapping}
    armada.configure(json.dumps({"auth": auth, "process": {"shareOwnAccount": True}}))
    armada.start("--grpc-listen", "127.0.0.1:0")
    armada("create", "queue", "own", "--owners", "ann")
    for queue in ("secret", "own", "secret", "own"):
        armada.submit_jobs([job(FOREVER)], queue=queue, job_set=f"{queue}-set")

    with Client.remote(armada) as client:

        def overview(user, **fields):
            return client.bearing(user)("armadad.v1.Monitor.GetOverview", mostJobs=10, **fields)

        seen = overview("ann")
        assert [(queue.name, queue.running, queue.queued) for queue in seen.queues] == [
            ("own", 1, 1)
        ]
        assert (len(seen.jobs), len(seen.pools)) == (2, 0)
        assert b"secret" not in seen.SerializeToString()
        assert [field.name for field, _ in overview("nobody").ListFields()] == ["time_us"]
        assert refusal(overview, "ann", queue="secret")[0] == Code.PERMISSION_DENIED
        everything = overview("admin")
        assert (len(everything.jobs), len(everything.pools)) == (4, 1)
