"""One spec that stands for many jobs."""

import contextlib
import sqlite3

import pytest

from api_client import Client
from harness import FOREVER, gang, job, job_file, until


def submit(armada, *options, script="true", **how):
    return armada("submit", "-o", "id", *options, "--", "sh", "-c", script, **how).stdout.split()


@pytest.mark.parametrize(
    ("ranges", "indexes"),
    [
        ("1-4", [1, 2, 3, 4]),
        ("0-10:5", [0, 5, 10]),
        ("1-6:4", [1, 5]),
        ("9, 2,4-5", [9, 2, 4, 5]),
        ("1-5:2,2-4:2%1", [1, 3, 5, 2, 4]),
        ("4294967295", [4294967295]),
    ],
)
def test_each_element_is_a_job_that_sees_its_index(armada_once, ranges, indexes):
    armada = armada_once
    script = "echo $ARMADA_ARRAY_INDEX ${ARMADA_ARRAY_ITEM-none}"
    outer = {"ARMADA_ARRAY_INDEX": "77", "ARMADA_ARRAY_ITEM": "of the submitter's job"}

    ids = submit(armada, "--array", ranges, script=script, env=outer)
    armada("wait", *ids)

    assert [(each["id"], each["arrayIndex"]) for each in armada.jobs()] == list(
        zip(ids, indexes, strict=True)
    )
    assert [armada.logs(each) for each in ids] == [f"{index} none\n" for index in indexes]


def test_lines_reach_the_job_as_data(armada):
    items = [b"two words", b"$(touch pwned) `x` $HOME $$ *", b"-rf", b" caf\xe9 ", b"{}"]
    armada.write("items", b"\xef\xbb\xbf" + b"\r\n".join([items[0], b" \t", *items[1:]]))
    script = 'printf "%s|" "$ARMADA_ARRAY_INDEX" "$ARMADA_ARRAY_ITEM" "$@"'
    command = ["sh", "-c", script, "sh", "{}", "a{}", "{{}}"]

    ids = armada("submit", "-o", "id", "--each-line", "items", "--", *command).stdout.split()
    armada("wait", *ids)

    assert [armada("logs", each).raw_stdout for each in ids] == [
        b"%d|%s|%s|a{}|{}|" % (line, item, item)
        for line, item in zip([1, 3, 4, 5, 6], items, strict=True)
    ]
    assert armada.jobs()[0]["arrayItem"] == "two words"
    assert "[two words] sh" in armada("get", "jobs").stdout


@pytest.mark.parametrize("lines", ["ä\n\nb\n".encode(), "ä\nb".encode("utf-16"), "ä\rb\r".encode()])
def test_run_takes_lines_from_standard_input_and_prints_each_output(armada_once, lines):
    result = armada_once("run", "--each-line", "-", "--", "echo", "got", "{}", stdin=lines)

    assert "got ä\n" in result.stdout
    assert "got b\n" in result.stdout
    assert armada_once.jobs()[0]["name"] == "echo got {}"


def test_run_of_an_array_fails_if_an_element_does(armada_once):
    armada_once("run", "--array", "0-2", "--", "sh", "-c", "exit $ARMADA_ARRAY_INDEX", code=1)


def test_lines_larger_than_one_message_arrive_whole(armada_once):
    armada = armada_once
    items = [f"{number:05}" * 12000 for number in range(40)]

    ids = submit(
        armada, "--each-line", "-", script="echo $ARMADA_ARRAY_ITEM", stdin="\n".join(items)
    )
    armada("wait", *ids)

    assert [each["arrayItem"] for each in armada.jobs()] == items
    assert armada.logs(ids[17]) == items[17] + "\n"


def test_a_limit_holds_across_a_crash_and_leaves_room_for_others(armada):
    armada.start(cpus=8)
    ids = submit(armada, "--array", "1-5", "--max-running", "2", script=FOREVER)
    armada.await_state("RUNNING", *ids[:2])
    armada("run", "--", "true")

    armada.crash()
    assert "at most 2 jobs at once" in armada("describe", "job", ids[2]).stdout
    armada("cancel", "job", ids[0], ids[2])
    armada.await_state("RUNNING", ids[3])
    armada("daemon", "restart")
    armada("run", "--", "true")

    assert armada.states(*ids) == ["CANCELLED", "RUNNING", "CANCELLED", "RUNNING", "QUEUED"]


def test_a_limit_of_one_runs_short_jobs_in_order(armada_once):
    armada = armada_once
    armada.start(cpus=8)
    script = "mkdir busy && echo $ARMADA_ARRAY_INDEX >> order && rmdir busy"

    armada("run", "--array", "1-100%1", "--", "sh", "-c", script)

    assert armada.lines("order") == [str(index) for index in range(1, 101)]


def test_a_large_array_stores_its_spec_once(armada_once):
    armada = armada_once
    armada("create", "queue", "default", "--cordon")

    ids = submit(armada, "--array", "1-30000", script="true " + "x" * 50_000)

    assert len(set(ids)) == 30000
    assert "Array index:" in armada("describe", "job", ids[-1]).stdout
    with contextlib.closing(sqlite3.connect(armada.home / "log.db")) as log:
        bodies = b"".join(body for (body,) in log.execute("SELECT body FROM records"))
    assert bodies.count(b"x" * 50_000) == 1


def test_any_client_submits_an_array_and_a_resend_makes_no_second(armada_once):
    armada = armada_once
    armada.start()
    spec = job(
        "echo $ARMADA_ARRAY_ITEM", clientId="c", annotations={"armadactl/arrayItems": "a\nb\nc\n"}
    )

    with Client.local(armada) as api:
        first, after = api.submit(spec, job())
    again = armada("submit", "-", "-o", "id", stdin=job_file([spec], queue="q")).stdout.split()
    armada("wait", "--job-set", "s")

    assert [each["id"] for each in armada.jobs()] == [*again, after]
    assert again[0] == first
    assert [armada.logs(each) for each in again] == ["a\n", "b\n", "c\n"]


def test_an_array_can_be_a_gang(armada_once):
    armada = armada_once
    armada.start(cpus=3)
    blocker = armada.submit(FOREVER)
    spec = job(annotations={"armadactl/array": "0-2", **gang("ranks", 3)})
    ids = armada("submit", "-", "-o", "id", stdin=job_file([spec])).stdout.split()
    until(lambda: "gang of 3" in armada("describe", "job", ids[0]).stdout, "the gang waits")

    armada("cancel", "job", blocker)

    armada("wait", *ids)


def test_a_bad_array_is_refused_and_queues_nothing(armada_once):
    armada = armada_once
    armada.write("empty", "\n\r\n")
    armada.write("nul", b"a\nb\0c\n")
    armada.write("long", "x" * 70_000)
    for options, words in [
        (["--array", "5-1"], "--array: '5-1' runs backwards; write 1-5"),
        (["--array", "1-"], "'1-' is not a range"),
        (["--array", "-3"], "'-3' is not a range"),
        (["--array", "1,,2"], "'' is not a range"),
        (["--array", "1..4"], "such as 1-100"),
        (["--array", "3:2"], "is not a range"),
        (["--array", "1-4294967296"], "from 0 to 4294967295"),
        (["--array", "1-9:0"], "no valid step"),
        (["--array", "1-3,3"], "the index 3 is given twice"),
        (["--array", "0-4294967295"], "at most 2000000 elements"),
        (["--array", "1-9%0"], "--array: '0' is not a number of jobs"),
        (["--array", "1-9%2", "--max-running", "3"], "keep one"),
        (["--max-running", "3"], "--max-running: only an array"),
        (["--array", "1", "--each-line", "nul"], "either indexes or lines"),
        (["--each-line", "missing"], "missing"),
        (["--each-line", "empty"], "there are no lines"),
        (["--each-line", "nul"], "line 2 has a NUL"),
        (["--each-line", "long"], "line 1 is longer"),
        (["--array", "1-3", "--cpu", "9999"], "cpu"),
    ]:
        assert words in armada("submit", *options, "--", "true", code=2).stderr
    bad = job_file([job(annotations={"armadactl/array": "1-3"}), job(requests={"cpu": "9999"})])
    assert "jobs[1]" in armada("submit", "-", stdin=bad, code=2).stderr

    assert armada.jobs() == []
