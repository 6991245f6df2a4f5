"""What a job's processes are given, how they are ended, and what is recorded of them."""

import os
import re
import signal
import socket

import pytest

from harness import (
    FOREVER,
    MIB,
    alive,
    container,
    hold_memory,
    is_sanitised,
    job,
    job_file,
    outcome,
    pod,
    require,
)

# Leaves a child of each kind that could escape a cancel. All write their ids to `pids`.
FAMILY = """
    stay='echo $$ >> pids; exec sleep 3600'
    sh -c "$stay" &
    setsid sh -c "$stay" &
    (setsid env -i /bin/sh -c "trap '' TERM; $stay" &)
"""
FAMILY_SIZE = 3


def test_arguments_arrive_byte_for_byte(armada):
    words = [
        b"two words",
        b"",
        b"'\"",
        b"$HOME",
        b"$(PATH)",
        b"$$",
        b"*",
        b"a\nb",
        b"--wait",
        b"--",
    ]
    words.append("é".encode())

    result = armada("run", "--", "printf", r"%s\0", *words)

    assert result.raw_stdout.split(b"\0") == [*words, b""]


def test_an_argument_need_not_be_utf8(armada):
    assert armada("run", "--", "printf", "%s", b"caf\xe9").raw_stdout == b"caf\xe9"


def test_no_shell_is_implied(armada):
    result = armada("run", "--", "echo one; echo two", code=127)

    assert result.stdout == ""
    assert "sh -c" in result.stderr


def test_a_job_has_its_submitters_folder_environment_and_umask(armada):
    armada("daemon", "start", env={"ONLY_DAEMON": "leaked"})
    elsewhere = armada.folder("else where")
    script = 'pwd; echo "$MINE/$ONLY_DAEMON/$SET"; umask; readlink /proc/self/fd/0'

    result = armada(
        *("run", "--env", "SET=a=b", "--", "sh", "-c", script),
        env={"MINE": "line\nbreak", "SET": "overridden"},
        cwd=elsewhere,
        umask=0o027,
    )

    assert result.stdout == f"{elsewhere}\nline\nbreak//a=b\n0027\n/dev/null\n"


def test_a_job_inherits_no_files_or_signal_settings(armada):
    armada.execute("sh", "-c", "trap '' HUP INT; armadactl daemon start 7</dev/null")

    files = armada("run", "--", "sh", "-c", "ls /proc/$$/fd").stdout
    masks = armada("run", "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout

    assert files.split() == ["0", "1", "2"]
    # The C library keeps signals 32 and 33 for itself.
    assert [int(line.split()[1], 16) & ~(3 << 31) for line in masks.splitlines()] == [0, 0]


def test_the_environment_is_never_shown(armada):
    job_id = armada("submit", "-o", "id", "--", "true", env={"TOKEN": "hunter2"}).stdout.strip()
    armada("wait", job_id)

    for command in (
        ["describe", "job", job_id],
        ["describe", "job", job_id, "-o", "json"],
        ["get", "jobs", "-o", "json"],
        ["watch", "default", "default", "--raw", "--exit-if-inactive"],
        ["daemon", "logs"],
    ):
        result = armada(*command)
        assert result.stdout
        assert "hunter2" not in result.stdout + result.stderr


def test_a_job_knows_who_it_is(armada):
    def field(name, path):
        return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}

    env = [
        field("POD", "metadata.name"),
        field("NODE", "spec.nodeName"),
        field("TAG", "metadata.labels['tag']"),
        {"name": "BOTH", "value": "$(POD)@$(NODE) $(UNSET)"},
    ]
    script = 'printf "%s\n" $ARMADA_JOB_ID $ARMADA_QUEUE $ARMADA_JOB_SET_ID $TAG "$BOTH"'
    spec = {**pod(container(script, env=env)), "labels": {"tag": "of-{JobId}"}}

    [job_id] = armada.submit_jobs([spec], queue="research", job_set="nightly")

    assert armada.logs(job_id, "-f").splitlines() == [
        *(job_id, "research", "nightly", f"of-{job_id}"),
        f"armada-{job_id}-0@{socket.gethostname()} $(UNSET)",
    ]


def test_working_dir(armada):
    inner = armada.folder("work/inner")

    relative = armada.run_job(pod(container("pwd", workingDir="inner")))
    absolute = armada.run_job(pod(container("pwd", workingDir="/usr")))
    missing = armada.run_job(pod(container("pwd", workingDir="missing")))

    assert armada.logs(relative["id"]) == f"{inner}\n"
    assert armada.logs(absolute["id"]) == "/usr\n"
    assert outcome(missing) == ("FAILED", "FailedToStart", 126)
    assert "workingDir" in missing["reason"]


def test_a_job_whose_submitters_folder_is_gone_is_not_told_of_working_dir(armada):
    armada("create", "queue", "held", "--cordon")
    gone = armada.folder("work/gone")
    job_id = armada("submit", "-o", "id", "--queue", "held", "--", "true", cwd=gone).stdout.strip()
    gone.rmdir()

    armada("uncordon", "queue", "held")

    item = armada.ended(job_id)
    assert outcome(item) == ("FAILED", "FailedToStart", 126)
    assert "submitted from" in item["reason"]
    assert "workingDir" not in item["reason"]


@pytest.mark.parametrize(
    ("command", "expected", "reason"),
    [
        (["sh", "-c", "exit 42"], ("FAILED", "Exited", 42), "42"),
        (["sh", "-c", "exit 137"], ("FAILED", "Exited", 137), "137"),
        (["sh", "-c", "kill -KILL $$"], ("FAILED", "Signal", 137), "KILL"),
        (["no-such-program"], ("FAILED", "FailedToStart", 127), "no-such-program.*not found"),
        (["./not-executable"], ("FAILED", "FailedToStart", 126), r"chmod \+x"),
    ],
    ids=["exit", "exit like a signal", "signal", "not found", "not executable"],
)
def test_ways_to_fail_are_told_apart(armada, command, expected, reason):
    armada.write("not-executable", "#!/bin/sh\n")

    armada("run", "--", *command, code=expected[2])

    [item] = armada.jobs()
    assert outcome(item) == expected
    assert item["signal"] == (signal.SIGKILL if item["cause"] == "Signal" else None)
    assert re.search(reason, item["reason"])
    assert item["reason"] in armada("describe", "job", item["id"]).stdout


@pytest.mark.parametrize("rise", [0, 1], ids=["one priority", "rising priorities"])
def test_a_program_that_cannot_be_run_never_counts_as_started(armada, rise):
    commands = [["true"], ["no-such-program"]] * 100
    jobs = [
        {**pod({"name": "main", "command": command}), "priority": place * rise}
        for place, command in enumerate(commands)
    ]

    armada("submit", "--wait", armada.write("jobs.json", job_file(jobs)), code=1)

    ends = [(item["cause"], item["started"] is not None) for item in armada.jobs()]
    assert sorted(ends) == [("Exited", True)] * 100 + [("FailedToStart", False)] * 100


def test_a_job_is_not_charged_with_the_supervisors_memory(armada_unprivileged):
    armada = armada_unprivileged
    armada.start(cpus=4)
    options = ["--array", "1-1000", "--memory", "4Mi", "--env", "PADDING=" + "x" * 100_000]

    armada("submit", "--wait", *options, "--", "true", code=None)

    assert {item["cause"] for item in armada.jobs()} == {"Exited"}


def test_a_container_without_a_command_says_so(armada):
    item = armada.run_job(pod({"name": "main", "image": "nginx"}))

    assert outcome(item) == ("FAILED", "FailedToStart", 126)
    assert "neither command nor args" in item["reason"]


def test_a_deadline_stops_the_job(armada):
    by_flag = armada.submit(FOREVER, "--time-limit", "1s")
    # Exiting with 0 when told to stop does not turn it into a success.
    graceful = container("trap 'exit 0' TERM; sleep 3600 & wait")
    [by_file] = armada.submit_jobs([pod(graceful, activeDeadlineSeconds=1)])

    assert outcome(armada.ended(by_flag)) == ("FAILED", "DeadlineExceeded", 128 + signal.SIGTERM)
    assert outcome(armada.ended(by_file))[:2] == ("FAILED", "DeadlineExceeded")


def test_a_cancel_lets_the_job_clean_up(armada):
    gate = armada.gate()
    on_term = f"echo told >> events; {gate.wait}; echo cleaned >> events; exit"
    job_id = armada.submit(
        f"trap '{on_term}' TERM; sleep 3600 & echo ready >> events; wait", "--grace-period", "5m"
    )
    armada.await_lines("events")

    armada("cancel", "job", job_id, "--reason", "wrong input")
    armada.await_lines("events", 2)
    assert armada.states(job_id) == ["RUNNING"]
    gate.open()

    item = armada.ended(job_id)
    assert item["state"] == "CANCELLED"
    assert "wrong input" in item["reason"]
    assert armada.lines("events") == ["ready", "told", "cleaned"]


def test_nothing_survives_a_cancel(armada):
    script = f"{FAMILY} trap '' TERM; echo $$ >> pids; {FOREVER}"
    job_id = armada.submit(script, "--grace-period", "1s")
    pids = armada.await_pids(count=FAMILY_SIZE + 1)

    armada("cancel", "job", job_id)

    assert outcome(armada.ended(job_id)) == ("CANCELLED", "Stopped", 128 + signal.SIGKILL)
    assert [pid for pid in pids if alive(pid)] == []


def test_nothing_outlives_its_job_and_no_neighbour_is_hit(armada):
    armada.start(cpus=2)
    gate = armada.gate()
    neighbour = armada.submit(f"(setsid sh -c 'echo $$ >> neighbour; {FOREVER}' &); {FOREVER}")
    job_id = armada.submit(FAMILY + gate.wait, "--grace-period", "1s")
    pids = armada.await_pids(count=FAMILY_SIZE)
    [neighbours_child] = armada.await_pids("neighbour")

    gate.open()

    assert outcome(armada.ended(job_id)) == ("SUCCEEDED", "Exited", 0)
    assert [pid for pid in pids if alive(pid)] == []
    assert alive(neighbours_child)
    assert armada.states(neighbour) == ["RUNNING"]


def test_init_containers_run_in_order_and_containers_together(armada):
    os.mkfifo(armada.work / "pipe")
    (armada.work / "pipe").chmod(0o666)
    spec = pod(
        container("echo across > pipe", "writer"),
        container("cat pipe >> order", "reader"),
        initContainers=[
            container("seq 300000 > /dev/null; echo slow >> order", "slow"),
            container("echo quick >> order", "quick"),
        ],
    )

    assert armada.run_job(spec)["state"] == "SUCCEEDED"
    assert armada.lines("order") == ["slow", "quick", "across"]


def test_a_failed_init_container_ends_the_job(armada):
    spec = pod(container("echo ran >> main"), initContainers=[container("exit 5", "prepare")])

    item = armada.run_job(spec)

    assert outcome(item) == ("FAILED", "Exited", 5)
    assert "prepare" in item["reason"]
    assert armada.lines("main") == []


def test_one_failed_container_fails_the_job(armada):
    item = armada.run_job(pod(container("true", "good"), container("exit 6", "bad")))

    assert outcome(item) == ("FAILED", "Exited", 6)
    assert "bad" in item["reason"]


def test_a_sidecar_runs_beside_the_job_and_is_stopped_after_it(armada):
    gate = armada.gate()
    sidecar = container(
        "trap 'echo stopped >> order; exit 1' TERM; sleep 3600 & echo up >> order; wait",
        "sidecar",
        restartPolicy="Always",
    )
    main = container(f"{gate.wait}; echo main >> order")
    [job_id] = armada.submit_jobs(
        [pod(main, initContainers=[sidecar], terminationGracePeriodSeconds=300)]
    )
    armada.await_lines("order")

    gate.open()

    assert outcome(armada.ended(job_id)) == ("SUCCEEDED", "Exited", 0)
    assert armada.lines("order") == ["up", "main", "stopped"]


def check_memory_limit(armada):
    # Each is within the limit, and the two together are not.
    half = hold_memory(60, then="time.sleep(3600)")
    over = armada.submit(f"{half} & {half} & wait", "--memory", "100Mi")
    under = armada.submit(hold_memory(30, then="time.sleep(0.2)"), "--memory", "100Mi")

    assert outcome(armada.ended(under)) == ("SUCCEEDED", "Exited", 0)
    item = armada.ended(over)
    assert outcome(item) == ("FAILED", "OutOfMemory", 128 + signal.SIGKILL)
    assert re.search(r"100 ?Mi", item["reason"])


def test_a_memory_limit_holds_by_cgroup(armada_once):
    armada_once.start()
    method = armada_once.status()["memoryEnforcement"]
    require(method.startswith("cgroup"), "a memory cgroup that this user can write to")

    check_memory_limit(armada_once)

    # Far too brief for a sample to catch.
    armada_once("run", "--memory", "32Mi", "--", "sh", "-c", hold_memory(48), code=137)
    assert armada_once.jobs()[-1]["cause"] == "OutOfMemory"


@pytest.mark.parametrize("armada", ["user"], indirect=True)
def test_a_memory_limit_holds_by_sampling(armada):
    armada.start()
    require(armada.status()["memoryEnforcement"] == "sampling", "a user without a memory cgroup")

    check_memory_limit(armada)


def test_a_request_is_not_a_limit(armada):
    resources = {"requests": {"memory": "16Mi"}}
    spec = pod(container(hold_memory(64, then="time.sleep(0.2)"), resources=resources))

    assert armada.run_job(spec)["state"] == "SUCCEEDED"


def test_peak_memory_and_cpu_time_are_recorded(armada):
    burn = "[0 for _ in iter(lambda: time.process_time() < 0.3, False) if 0]"

    busy = armada.ended(armada.submit(hold_memory(80, then=burn) + "; true"))
    idle = armada.ended(armada.submit("true"))

    assert 80 * MIB <= busy["peakMemoryBytes"] < 160 * MIB
    assert busy["cpuSeconds"] >= 0.29
    assert idle["cpuSeconds"] < busy["cpuSeconds"]
    assert busy["submitted"] <= busy["started"] <= busy["ended"]


def test_a_small_jobs_peak_memory_is_its_own(armada):
    if is_sanitised():
        pytest.skip("a peak is at least the supervisor's size, which a sanitiser multiplies")
    # The kernel starts a new process's peak at that of the process that spawned it.
    item = armada.ended(armada.submit("exec sleep 1"))

    assert 0 < item["peakMemoryBytes"] < 8 * MIB


def test_nested_runs_do_not_deadlock_one_slot(armada):
    armada.start(cpus=1)
    nest = ["armadactl", "run", "--"]

    result = armada("run", "--", *nest, *nest, "sh", "-c", "echo innermost; exit 4", code=4)

    assert result.stdout == "innermost\n"
    assert [item["exitCode"] for item in armada.jobs()] == [4, 4, 4]


def test_a_queue_of_nesting_jobs_does_not_all_start_on_lent_room(armada):
    armada.start(cpus=1)
    nesting = job("echo outer >> order; armadactl run -- sh -c 'echo inner >> order'")
    armada.submit_jobs([nesting] * 5)

    armada("wait", "--job-set", "default")

    assert armada.lines("order") == ["outer", "inner"] * 5


def test_a_daemon_restarted_by_a_job_does_not_take_the_jobs_limit(armada):
    armada.start()
    before = armada.status()["resources"]["memory"]["capacity"]
    gate = armada.gate()
    job_id = armada.submit(
        f"{gate.wait}; armadactl get jobs; echo done > restarted", "--memory=200Mi"
    )
    armada.await_state("RUNNING", job_id)
    armada.crash()

    gate.open()
    armada.await_lines("restarted")

    assert armada.ended(job_id)["state"] == "SUCCEEDED"
    assert armada.status()["resources"]["memory"]["capacity"] == before


def test_cancelling_a_job_cancels_its_nested_run(armada):
    armada.start(cpus=1)
    outer = armada.submit(f"exec armadactl run -- sh -c 'echo $$ >> pids; {FOREVER}'")
    [pid] = armada.await_pids()

    armada("cancel", "job", outer)

    armada("wait", "--job-set", "default", code=1)
    assert [item["state"] for item in armada.jobs()] == ["CANCELLED", "CANCELLED"]
    assert not alive(pid)


# As su and sudo leave a process: without its tag, and in a session of its own.
UNTAGGED = "prlimit --locks=unlimited setsid sh -c 'echo $$ >> pids; exec sleep 3600'"


def test_a_child_that_loses_its_tag_does_not_survive_a_cancel(armada):
    job_id = armada.submit(f"{UNTAGGED} >/dev/null 2>&1 & wait")
    [pid] = armada.await_pids()

    armada("cancel", "job", job_id)

    assert armada.ended(job_id)["state"] == "CANCELLED"
    assert not alive(pid)


def test_an_orphan_that_loses_its_tag_does_not_outlive_its_job(armada):
    armada("run", "--", "sh", "-c", f"({UNTAGGED} &); until [ -s pids ]; do :; done")

    [pid] = armada.await_pids()
    assert not alive(pid)


def test_a_job_gets_its_submitters_nice_value_and_limits(armada):
    armada.start()
    niced = ["nice", "-n", "7", "prlimit", "--nofile=99:", "armadactl", "run", "--"]

    result = armada.execute(*niced, "sh", "-c", "nice; ulimit -n")

    assert result.stdout.split() == [str(min(19, os.nice(0) + 7)), "99"]


def test_a_job_that_signals_its_parent_harms_no_other(armada):
    gate = armada.gate()
    bystander = armada.submit(gate.wait)
    armada.await_state("RUNNING", bystander)

    armada("run", "--", "sh", "-c", "kill -USR1 $PPID; kill -ALRM $PPID")
    gate.open()

    assert armada.ended(bystander)["state"] == "SUCCEEDED"
