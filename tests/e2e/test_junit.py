"""`--junit`, read back with junitparser and checked by libxml2."""

import os
import re
import signal
import stat

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped

from harness import FOREVER, MIB, UNKNOWN_ID, freeze, job, job_file, until

COUNT = "echo x >> tries-$0; try=$(wc -l < tries-$0)"
NASTY = b']]> <![CDATA[ </system-out> &amp; "q" \x00\x07\xff\xc0\xaf \xef\xbf\xbe\xef\xbf\xbf '
NASTY += "\ud800".encode(errors="surrogatepass") + " 漢字 🙂".encode()
TAMED = r""""]]> <![CDATA[ </system-out> &amp; "q" \x00\x07\xff\xc0\xaf \ufffe\uffff """[1:]
TAMED += r"\xed\xa0\x80 漢字 🙂"


def read(armada, name="report.xml"):
    """The cases by name, once the file has proved well formed and its totals true."""
    path = armada.work / name
    armada.execute("xmllint", "--noout", path)
    report = JUnitXml.fromfile(str(path))

    def totals():
        whole = report.tests, report.failures, report.errors
        return whole, [(s.tests, s.failures, s.errors, s.skipped) for s in report]

    stated = totals()
    report.update_statistics()
    assert stated == totals()
    cases = {case.name: case for suite in report for case in suite}
    assert len(cases) == report.tests, "a name is repeated"
    return cases


def result(case):
    return [(type(each), each.type) for each in case.result]


def earlier(case):
    """Surefire's elements for other attempts, which junitparser has no class for."""
    return [
        (element.tag, element.get("type"), element.get("message"), element.findtext("system-out"))
        for element in case._elem
        if re.match("flaky|rerun", element.tag)
    ]


def test_every_kind_of_end(armada):
    def submit(name, script, *options):
        command = ["--name", name, *options, "--", "sh", "-c", script, name]
        return armada("submit", "-o", "id", "--job-set", "ci", *command).stdout.strip()

    good = submit("good", "echo out; echo err >&2")
    submit("flaky", f"{COUNT}; echo try $try; test $try = 3", "--retries", "2")
    bad = submit("bad", f"{COUNT}; echo try $try; echo why >&2; exit 3", "--retries", "1")
    submit("killed", "kill -9 $$")
    submit("skipped", "true", "--after", bad)
    submit("spare", "true", "--after-failure", good)
    armada("cancel", "job", submit("cancelled", FOREVER))
    armada("submit", "--job-set", "ci", "--name", "missing", "--", "./no-such-program")

    armada("wait", "--job-set", "ci", "--junit", "report.xml", code=1)

    cases = read(armada)
    assert {name: result(case) for name, case in cases.items()} == {
        "good": [],
        "flaky": [],
        "bad": [(Failure, "Exited")],
        "killed": [(Failure, "Signal")],
        "skipped": [(Skipped, None)],
        "spare": [(Skipped, None)],
        "cancelled": [(Error, "Cancelled")],
        "missing": [(Error, "FailedToStart")],
    }
    assert (cases["good"].system_out, cases["good"].system_err) == ("out\n", "err\n")
    assert earlier(cases["flaky"]) == [
        ("flakyFailure", "Exited", f"attempt {n} failed: exited with code 1", f"try {n}\n")
        for n in (1, 2)
    ]
    assert cases["flaky"].system_out == "try 3\n"
    assert earlier(cases["bad"]) == [
        ("rerunFailure", "Exited", "attempt 1 failed: exited with code 3", "try 1\n")
    ]
    assert re.fullmatch(f"Job {bad} failed: .*code 3.*\n\ntry 2\nwhy", cases["bad"].result[0].text)
    assert bad in cases["skipped"].result[0].message
    assert [suite.name for suite in JUnitXml.fromfile(str(armada.work / "report.xml"))] == ["ci"]
    assert stat.S_IMODE((armada.work / "report.xml").stat().st_mode) == 0o644
    assert not list(armada.work.glob(".*"))


def test_job_text_cannot_corrupt_the_report(armada_once):
    armada = armada_once
    armada.write("output", NASTY + b"\r\n\t\x1b[31mred\x1b[0m\n" + bytes(range(256)))
    armada.write("items", NASTY.replace(b"\0", b"") + b"\n")
    name = '<a href="x">&\uffff'
    options = ["--name", name, "--job-set", '"<&>', "--each-line", "items", "--retries", "1"]
    script = "cat output; cat output >&2; exit 1"

    armada("run", *options, "--junit", "report.xml", "--", "sh", "-c", script, code=1)

    [(title, case)] = read(armada).items()
    item = TAMED.replace(r"\x00", "")
    assert title == rf'<a href="x">&\uffff[{armada.jobs()[0]["arrayIndex"]}] {item}'
    assert case.system_out.startswith(f"{TAMED}\r\n\tred\n")
    assert case.system_out == case.system_err == earlier(case)[0][3]
    assert TAMED in case.result[0].text


def test_names_are_unique_and_the_same_in_each_run(armada_once):
    armada = armada_once
    named = [job(annotations={"armadactl/name": name}) for name in ("a", "a", "a (2)", "a")]

    for job_set in ("ci-1", "ci-2"):
        armada.submit_jobs(named, job_set=job_set)
        armada("submit", "--job-set", job_set, "--array", "1-2", "--", "true")
        armada("wait", "--job-set", job_set, "--junit", "report.xml")

        assert [(case.classname, name) for name, case in read(armada).items()] == [
            ("default", name) for name in ("a", "a (2)", "a (2) (2)", "a (3)", "true[1]", "true[2]")
        ]


def test_a_rerun_replaces_its_job(armada_once):
    armada = armada_once
    first = armada.submit("test -e seen || { touch seen; exit 1; }", "--name", "once")
    armada("wait", first, code=1)
    armada("rerun", first)

    armada("wait", "--job-set", "default", "--junit", "report.xml")

    assert {name: result(case) for name, case in read(armada).items()} == {"once": []}


def test_run_reports_its_one_job_and_still_copies_its_bytes(armada):
    script = r"printf 'a\377'; exit 5"

    ran = armada("run", "--name", "one", "--junit", "report.xml", "--", "sh", "-c", script, code=5)

    assert (ran.raw_stdout, ran.raw_stderr) == (b"a\xff", b"")
    case = read(armada)["one"]
    assert (result(case), case.system_out) == ([(Failure, "Exited")], r"a\xff")


def test_much_output_is_cut_and_failures_keep_theirs(armada_once):
    armada = armada_once
    # Each byte takes five in XML, so the ends of these logs alone would pass 30 MB.
    armada.write("noise", b"&" * (MIB // 8) + b"\nlast\n")
    armada("submit", "--array", "1-70", "--", "sh", "-c", "cat noise; cat noise >&2")
    armada.submit("cat noise; exit 1", "--name", "bad")

    armada("wait", "--job-set", "default", "--junit", "report.xml", code=1)

    cases = read(armada)
    assert len(cases) == 71
    assert (armada.work / "report.xml").stat().st_size < 20 * MIB
    note, text, last = cases["bad"].system_out.splitlines()
    assert ("armadactl logs" in note, len(text) > 65000, last) == (True, True, "last")


@pytest.fixture
def under_way(armada_once):
    """One job has succeeded, one runs, and twenty wait."""
    armada = armada_once
    armada.start(cpus=1)
    armada.submit("echo listening", "--name", "done")
    stuck = armada.submit(f"echo so far; echo $$ >> pids; {FOREVER}", "--name", "stuck")
    armada("submit", "--array", "1-20", "--", "true")
    armada.await_pids()
    armada.await_state("RUNNING", stuck)
    return armada


def waiting(armada, *flags):
    waiter = armada.spawn("wait", "--job-set", "default", "--logs", "--junit", "report.xml", *flags)
    waiter.await_output("listening")
    return waiter


def assert_rest_are(armada, kind):
    cases = read(armada)
    assert result(cases.pop("done")) == []
    assert [result(case) for case in cases.values()] == [[(Error, kind)]] * 21
    assert cases["stuck"].system_out == "so far\n"


def test_after_a_time_out(under_way):
    under_way("wait", "--job-set", "default", "--junit", "report.xml", "--timeout", "0", code=124)

    assert_rest_are(under_way, "Unfinished")


def test_after_a_signal(under_way):
    waiter = waiting(under_way)

    waiter.process.terminate()

    waiter.finish(code=143)
    assert_rest_are(under_way, "Unfinished")
    assert under_way.jobs("--state", "cancelled") == []


def test_after_a_signal_that_cancels(under_way):
    waiter = waiting(under_way, "--cancel-on-signal")

    waiter.process.terminate()

    waiter.finish(code=143)
    assert_rest_are(under_way, "Cancelled")


def test_after_a_closed_output(under_way):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["wait", "--job-set", "default", "--logs", "--junit", "report.xml"]

    code = under_way.popen("armadactl", *arguments, stdout=writer).wait()

    os.close(writer)
    assert code == 141
    assert_rest_are(under_way, "Unfinished")


@pytest.mark.parametrize("how", ["stopped", "frozen"])
def test_a_report_that_lacks_jobs_is_not_green(under_way, how):
    pid = under_way.status()["pid"]
    waiter = waiting(under_way)

    if how == "stopped":
        under_way("daemon", "stop", "--keep-jobs")
        waiter.finish(code=3)
    else:
        freeze(pid)
        waiter.process.terminate()
        waiter.finish(code=143)
        os.kill(pid, signal.SIGCONT)

    results = {name: result(case) for name, case in read(under_way).items()}
    assert results == {"done": [], "wait": [(Error, "Incomplete")]}


def test_a_server_that_freezes_while_a_signal_is_handled(armada_once):
    armada = armada_once
    script = "trap 'touch told' TERM; echo $$ >> pids; while :; do sleep 3600 & wait; done"
    options = ["--grace-period", "1h", "--junit", "report.xml"]
    client = armada.spawn("submit", "--wait", *options, "--", "sh", "-c", script)
    [leader] = armada.await_pids()
    pid = armada.status()["pid"]
    client.process.terminate()
    until((armada.work / "told").exists, "the job is told to stop")

    freeze(pid)

    assert "the jobs may still run: the server" in client.finish(code=143).stderr
    os.kill(pid, signal.SIGCONT)
    assert result(read(armada)["wait"]) == [(Error, "Incomplete")]
    os.killpg(leader, signal.SIGKILL)  # Or the clean-up would wait for its grace period.


@pytest.mark.parametrize("command", [["run"], ["submit", "--wait"]], ids=["run", "submit"])
def test_a_report_is_there_before_the_grace_period_is_over(armada_once, command):
    armada = armada_once
    gate = armada.gate()
    script = f"trap '' TERM; echo $$ >> pids; {gate.wait}"
    options = ["--name", "slow", "--grace-period", "1h", "--junit", "report.xml"]
    client = armada.spawn(*command, *options, "--", "sh", "-c", script)
    armada.await_pids()

    client.process.terminate()

    until((armada.work / "report.xml").exists, "there is a first report")
    assert result(read(armada)["slow"]) == [(Error, "Unfinished")]
    job_id = armada.jobs()[0]["id"]
    until(lambda: "being cancelled" in armada("describe", "job", job_id).stdout, "it is cancelled")
    gate.open()
    client.finish(code=143)
    assert result(read(armada)["slow"]) == [(Error, "Cancelled")]


def test_the_file_is_replaced_whole_and_a_link_stays(armada):
    target = armada.write("kept.xml", "old")
    (armada.work / "report.xml").symlink_to("kept.xml")

    with target.open() as earlier_reader:
        armada("submit", "-", "--wait", "--junit", "report.xml", stdin=job_file([job()]))
        assert earlier_reader.read() == "old"

    assert (armada.work / "report.xml").is_symlink()
    assert len(read(armada, "kept.xml")) == 1


def test_a_pipe_or_our_own_output_is_written_to_and_not_replaced(armada_once):
    armada = armada_once
    job_id = armada.submit("true")
    os.mkfifo(armada.work / "pipe")

    armada.execute("sh", "-c", f"cat pipe > a.xml & armadactl wait {job_id} --junit pipe; wait")
    armada.execute("sh", "-c", f"armadactl wait {job_id} --junit /dev/stderr 2> b.xml")

    assert (armada.work / "pipe").is_fifo()
    assert len(read(armada, "a.xml")) == len(read(armada, "b.xml")) == 1


def test_a_bad_path_is_refused_before_anything_is_queued(armada):
    armada.write("file", "")
    for path, hint in [("no/r.xml", "create its folder"), (".", "is a folder"), ("file/r", "file")]:
        for command in (["run"], ["submit", "--wait"]):
            assert hint in armada(*command, "--junit", path, "--", "true", code=2).stderr
        assert hint in armada("wait", UNKNOWN_ID, "--junit", path, code=2).stderr
    assert "--wait" in armada("submit", "--junit", "r.xml", "--", "true", code=2).stderr
    old = armada.write("report.xml", "old")

    armada("wait", UNKNOWN_ID, "--junit", "report.xml", code=2)

    assert (armada.jobs(), old.read_text()) == ([], "old")


@pytest.mark.parametrize("command", [["run"], ["submit", "--wait"]], ids=["run", "submit"])
def test_a_report_that_cannot_be_written_fails_the_command(armada_once, command):
    (armada_once.work / "out").mkdir()

    ran = armada_once(*command, "--junit", "out/report.xml", "--", "rmdir", "out", code=1)

    assert "--junit out/report.xml" in ran.stderr
