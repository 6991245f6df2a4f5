"""What `wait` and `run` show while they wait and when they end, in CI and on a terminal."""

import os
import re
import signal
import subprocess

import pytest

from api_client import Client, Code, refusal
from harness import FOREVER, MIB, ULID, UNKNOWN_ID, alive, container, job, job_file, pod, until
from terminal import Terminal

FLAKY = "test -e seen || { touch seen; echo unlucky; exit 7; }"
# Erases the screen, sets the title, hides the cursor, and leaves a colour on.
HOSTILE = r"\033[2J\033]0;owned\007\033[?25l\033[31mred \377\000 漢字\n10%%\r100%%\n"


def lines_of(text, verdict):
    return [line for line in text.splitlines() if line.startswith(f"{verdict}  ")]


def test_the_summary_tells_failed_from_flaky_from_skipped(armada):
    good = armada.submit("echo fine", "--name", "good")
    flaky = armada.submit(FLAKY, "--name", "shaky", "--retries", "1")
    bad = armada.submit("seq 100; echo why >&2; exit 3", "--name", "bad", "--retries", "1")
    skipped = armada.submit("true", "--name", "deploy", "--after", bad)
    spare = armada.submit("true", "--name", "alarm", "--after-failure", good)

    text = armada("wait", "--job-set", "default", code=1).stdout

    assert re.sub(r"\(\S+s, ", "(TIME, ", text).splitlines() == [
        f"NOT NEEDED  alarm  {spare}  no job that it comes after failed",
        f"FLAKY  shaky  {flaky}  succeeded on attempt 2; attempt 1 failed: exited with code 7",
        f"SKIPPED  deploy  {skipped}  it comes after job {bad}, which failed",
        f"FAILED  bad  {bad}  {armada.job(bad)['reason']} (TIME, attempt 2)",
        *(f"  | {number}" for number in range(91, 101)),
        "  | why",
        "5 jobs: 2 succeeded (1 flaky), 1 failed, 1 skipped, 1 not needed",
    ]
    armada("wait", good, flaky, spare)
    armada("wait", skipped, code=1)


def test_the_end_of_a_log_is_found_whatever_its_size(armada_once):
    armada = armada_once
    sizes = [4, 8191, 8192, 8193, 16384, 16385, 3 * MIB + 1, 4096 * MIB + 5]
    script = "truncate -s {} /dev/stdout; printf '\\nend' >> /dev/stdout; exit 1"
    ids = armada.submit_jobs([job(script.format(size - 4)) for size in sizes])

    text = armada("wait", *ids, code=1).stdout

    assert text.splitlines().count("  | end") == len(sizes)
    assert max(map(len, text.splitlines())) < 500
    with Client.local(armada) as api:
        read = api("armadad.v1.Monitor.ReadAttempts", ids=ids, tailBytes=8192, attemptsWithOutput=1)
        assert [each.tails[0].offset + len(each.tails[0].data) for each in read] == sizes


def test_the_end_of_a_log_names_its_container(armada_once):
    spec = pod(container("echo late; exit 1", "b"), initContainers=[container("echo early", "a")])

    text = armada_once("wait", *armada_once.submit_jobs([spec]), code=1).stdout

    assert "\n  | a: early\n  | b: late\n" in text


def test_a_long_list_of_failures_is_cut(armada_once):
    armada_once("submit", "--array", "1-60", "--", "false")

    text = armada_once("wait", "--job-set", "default", code=1).stdout

    assert len(lines_of(text, "FAILED")) == 50
    assert text.endswith("10 more failed; `armadactl get jobs` lists them\n60 jobs: 60 failed\n")


def test_labels_have_the_index_and_the_item_and_logs_keep_their_bytes(armada):
    armada.write("items", b"a.csv\n\x1b[2J\xff\n")
    script = r"printf '\377\033[1m\r\n'; printf half >&2"

    result = armada("run", "--name", "load", "--each-line", "items", "--", "sh", "-c", script)

    first, second = armada.jobs()
    labels = [
        f"[load[{item['arrayIndex']}] {text} {item['id'][-6:]}] ".encode()
        for item, text in [(first, "a.csv"), (second, r"\x1b[2J\xff")]
    ]
    assert sorted(result.raw_stdout.split(b"\n")) == sorted(
        [*(label + b"\xff\x1b[1m\r" for label in labels), b"2 jobs succeeded", b""]
    )
    assert all(label + b"half\n" in result.raw_stderr for label in labels)


def test_a_line_too_long_to_hold_has_one_label(armada_once):
    job_id = armada_once.submit(f"head -c {MIB} /dev/zero | tr '\\0' x", "--name", "long")

    text = armada_once("wait", "--logs", job_id).stdout

    assert text == f"[long {job_id[-6:]}] {'x' * MIB}\n1 job succeeded\n"


def test_a_set_is_judged_by_its_last_reruns_and_an_id_by_itself(armada_once):
    armada = armada_once
    armada.start(cpus=2)
    gate = armada.gate()
    armada.submit(gate.wait)
    first = armada.submit("echo x >> tries; test $(wc -l < tries) = 3")
    waiter = armada.spawn("wait", "--job-set", "default")
    waiter.await_output(first)  # It has counted the failure, and must take that back.

    armada("wait", armada("rerun", first, "-o", "id").stdout.strip(), code=1)
    armada("wait", armada("rerun", first, "-o", "id").stdout.strip())
    armada("daemon", "restart")  # Its stream starts over.
    gate.open()

    assert waiter.finish().stdout == "2 jobs succeeded\n"
    assert armada("wait", "--job-set", "default").stdout == "2 jobs succeeded\n"
    assert armada("wait", first, code=1).stdout.endswith("1 job: 1 failed\n")


def test_a_time_out_shows_what_is_still_running(armada_once):
    armada = armada_once
    armada.start(cpus=1)
    armada("run", "--", "true")
    stuck = armada.submit(f"echo connecting; echo $$ >> pids; {FOREVER}", "--name", "stuck")
    armada("submit", "--array", "1-30", "--", "true")
    armada.await_pids()
    armada.await_state("RUNNING", stuck)

    result = armada("wait", "--job-set", "default", "--timeout", "0", code=124)

    assert re.match(
        rf"UNFINISHED  stuck  {stuck}  running \(.*\)\n  \| connecting\n", result.stdout
    )
    assert "21 more unfinished" in result.stdout
    assert result.stdout.endswith("32 jobs: 1 succeeded, 31 unfinished\n")
    assert "31 jobs had not ended" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
@pytest.mark.parametrize("by", ["set", "id"])
def test_cancel_on_signal(armada, by, number):
    armada.start(cpus=2)
    bystander = armada.submit(FOREVER, "--job-set", "other")
    done = armada.submit("echo listening")
    running = armada.submit(f"echo $$ >> pids; {FOREVER}", "--after", done)
    follower = armada.submit("true", "--after-any", running)
    jobs = ["--job-set", "default"] if by == "set" else [done, running, follower]
    waiter = armada.spawn("wait", *jobs, "--logs", "--cancel-on-signal")
    waiter.await_output("listening")
    [pid] = armada.await_pids()

    waiter.process.send_signal(number)

    assert waiter.finish(code=128 + number).stdout.endswith("3 jobs: 1 succeeded, 2 cancelled\n")
    assert armada.states(running, follower, bystander) == ["CANCELLED", "CANCELLED", "RUNNING"]
    assert not alive(pid)


def test_a_signal_cancels_though_nobody_reads_the_logs(armada_once):
    armada = armada_once
    noisy, forever = armada.submit_jobs([job("seq 200000"), job(FOREVER)])
    arguments = ["wait", noisy, forever, "--logs", "--cancel-on-signal"]
    waiter = armada.popen("armadactl", *arguments, stdout=subprocess.PIPE)
    os.read(waiter.stdout.fileno(), 1)

    waiter.terminate()

    until(lambda: waiter.poll() is not None, "the command ends")
    waiter.stdout.close()
    assert (waiter.returncode, armada.states(forever)) == (143, ["CANCELLED"])


def test_counts(armada_once):
    armada = armada_once
    armada.start(cpus=2)
    armada("run", "--", "true")
    ids = armada.submit_jobs([job(FOREVER)] * 5)
    armada.submit(FOREVER, "--job-set", "other")
    armada.await_state("RUNNING", *ids[:2])

    with Client.local(armada) as api:

        def count(**jobs):
            counts = api("armadad.v1.Batch.CountJobs", jobs=jobs)
            return counts.unfinished, counts.running

        assert count(jobSet="default") == (5, 2)
        assert count(jobSet="other") == (1, 0)
        assert count(ids=[armada.jobs()[0]["id"], ids[1], ids[1], ids[4]]) == (2, 1)
        for unknown in ({"ids": [UNKNOWN_ID]}, {"submitId": "none"}, {"jobSet": "none"}):
            assert refusal(count, **unknown)[0] == Code.NOT_FOUND
        for malformed in ({}, {"jobSet": "default", "ids": ids}):
            assert refusal(count, **malformed)[0] == Code.INVALID_ARGUMENT


def test_ci_gets_plain_lines_even_on_a_terminal(armada_once):
    armada = armada_once
    armada.start(cpus=2)
    gate = armada.gate()
    bad, _ = armada.submit_jobs([job("exit 3"), job(gate.wait)])
    piped = armada.spawn("wait", "--job-set", "default")
    terminal = Terminal(armada, CI="true", NO_COLOR="1")
    terminal.start("armadactl wait --job-set default")

    line = "waiting: 1/2 ended, 1 running, 1 failed; "
    piped.await_output(line)
    assert "█" not in terminal.await_screen(line)
    assert piped.so_far().stdout == ""
    gate.open()

    result = piped.finish(code=1)
    assert lines_of(result.stderr, "FAILED") == lines_of(result.stdout, "FAILED") != []
    assert bad in result.stderr
    assert not re.search("[\x1b\r]", result.stdout + result.stderr)
    terminal.finish(code=1)
    assert "\x1b" not in terminal.screen("-e")


def test_the_bar_fits_any_width_and_leaves_nothing_behind(armada_once):
    armada = armada_once
    armada.start(cpus=1)
    gate = armada.gate()
    armada.write("jobs.json", job_file([job("true"), job("exit 3"), job(gate.wait), job("true")]))
    terminal = Terminal(armada, columns=120)

    def bar(pattern):
        screen = terminal.await_screen(lambda s: re.fullmatch(pattern, s.split("\n")[-1]))
        assert len([line for line in screen.split("\n") if re.search("[█░]", line)]) == 1, screen

    terminal.start("armadactl submit jobs.json --wait -o id > ids")
    bar(r"█{19}░{20}  2/4  1 running  1 failed  \d+s.*")
    terminal.resize(24, 30)
    bar(r"█{4}░{4}  2/4  1 failed")
    terminal.resize(120, 30)
    bar(r"█+░+  2/4  1 running.*")
    gate.open()

    screen = terminal.finish(code=1)
    assert screen.endswith("4 jobs: 3 succeeded, 1 failed\n")
    assert not re.search("[█░]", screen)
    assert all(re.fullmatch(ULID, line) for line in armada.lines("ids"))


def test_the_bar_has_an_estimate_and_ctrl_c_leaves_the_jobs(armada_once):
    armada = armada_once
    armada.start(cpus=1)
    armada("submit", "--array", "1-1000", "--", "sleep", "0.2")
    terminal = Terminal(armada, LANG="C")

    terminal.start("armadactl wait --job-set default")
    terminal.await_screen(lambda s: re.search(r"^[#-]+  \d+/1000 .* about \d+m\d\ds left$", s))
    terminal.press("C-c")

    screen = terminal.await_prompt()
    assert "the jobs go on" in screen
    assert "/1000" not in screen
    assert armada.jobs("--state", "cancelled") == []


def test_job_text_cannot_steer_the_terminal(armada_once):
    armada = armada_once
    armada.start()
    armada.write("job.sh", f"printf '{HOSTILE}'; exit 1")
    armada.write("items", b"\x1b[2J\xe2\x80\xae\n")
    terminal = Terminal(armada, columns=130)
    title = terminal.fact("pane_title")

    terminal.start("echo before; armadactl run --each-line items -- sh job.sh")

    lines = terminal.finish(code=1).splitlines()
    assert lines[0] == "before"
    assert re.fullmatch(r"\[sh\[\d\] \\x1b\[2J\\u202e \w{6}\] red \\xff\\x00 漢字", lines[1])
    assert lines[2].endswith("] 100%")
    assert lines[-3:] == [r"  | red \xff\x00 漢字", "  | 100%", "1 job: 1 failed"]
    assert (terminal.fact("pane_title"), terminal.fact("cursor_flag")) == (title, "1")
    assert re.search(r"\x1b\[31mred .*漢字\n?(\x1b\[(39|0)m|\x1b\[36m\[)", terminal.screen("-e"))


def test_run_of_one_job_adds_nothing_on_a_terminal(armada_once):
    armada = armada_once
    armada.start()
    terminal = Terminal(armada)

    terminal.start("armadactl run -- sh -c 'printf a; sleep 1; echo b; exit 4'")

    assert terminal.finish(code=4) == "ab\n"
