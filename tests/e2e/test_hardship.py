"""A machine, a job or a client that misbehaves. test_recovery.py has crashes and disks."""

import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from api_client import Client, Code, refusal
from harness import FOREVER, MIB, alive, freeze, job, kill, memory_bytes, outcome, require, until
from scripted_executor import ScriptedExecutor


def open_files(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def sockets(pid):
    def is_socket(path):
        with contextlib.suppress(FileNotFoundError):
            return os.readlink(path).startswith("socket:")

    return sum(1 for path in Path(f"/proc/{pid}/fd").iterdir() if is_socket(path))


def fake_time(**settings):
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    require(libraries, "libfaketime")
    return {"LD_PRELOAD": libraries[0], "ASAN_OPTIONS": "verify_asan_link_order=0", **settings}


@pytest.mark.parametrize("port", ["socket", "grpcAddress", "httpAddress"])
def test_a_daemon_out_of_files_loses_nothing_and_recovers(armada_once, port):
    armada, limit = armada_once, 96
    ports = "--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--allow-anonymous"
    armada.execute("prlimit", f"--nofile={limit}", "armadactl", "daemon", "start", *ports)
    status, gate = armada.status(), armada.gate()
    stream = [job(f"{gate.wait}; echo $ARMADA_JOB_ID >> ran") for _ in range(100)]
    ids = armada.submit_jobs(stream)

    def connect():
        host, _, number = status[port].partition(":")
        client = socket.socket(socket.AF_INET if number else socket.AF_UNIX)
        client.setblocking(False)
        client.connect_ex((host, int(number)) if number else host)
        return client

    before = open_files(status["pid"])
    with contextlib.ExitStack() as crowd:
        for _ in range(2 * limit):
            crowd.enter_context(connect())
        until(lambda: open_files(status["pid"]) > before + 8, "the daemon has taken some")
        gate.open()
        armada.await_lines("ran")

    armada("wait", "--job-set", "default")
    assert sorted(armada.lines("ran")) == ids
    assert armada.status()["pid"] == status["pid"]
    if port == "grpcAddress":
        with Client.remote(armada) as client:
            client("Submit.Health")
    if port == "httpAddress":
        armada.execute("curl", "--silent", "--fail", f"http://{status[port]}/health")


@pytest.mark.parametrize("jump", ["+3d", "-3d"])
def test_a_clock_that_jumps_stops_no_job_and_keeps_their_order(armada_once, jump):
    armada = armada_once
    clock = armada.write("clock", "+0")
    fake = fake_time(
        FAKETIME_TIMESTAMP_FILE=clock, FAKETIME_NO_CACHE=1, FAKETIME_DONT_FAKE_MONOTONIC=1
    )
    armada("daemon", "start", "--cpus", 2, env=fake)
    gate = armada.gate()
    before = armada.submit(gate.wait, "--time-limit", "1h")
    armada.await_state("RUNNING", before)

    armada.write("clock.new", jump).rename(clock)

    after = armada.ended(armada.submit(FOREVER, "--time-limit", "1s"))
    assert after["cause"] == "DeadlineExceeded"
    assert after["ended"][:10] != armada.job(before)["started"][:10]
    gate.open()
    assert outcome(armada.ended(before)) == ("SUCCEEDED", "Exited", 0)
    armada.crash()
    last = armada.submit("true")  # To a daemon with the true time.
    assert armada.ended(last)["state"] == "SUCCEEDED"
    assert [each["id"] for each in armada.jobs()] == sorted([before, after["id"], last])
    assert before < after["id"] < last


def test_a_daemon_that_hangs_with_the_lock_is_named(armada_once):
    armada = armada_once
    armada.start()
    pid = armada.status()["pid"]
    freeze(pid)
    (armada.home / "armadad.sock").unlink()

    try:  # The second waits a minute for the first.
        second = armada.execute("armadad", env=fake_time(FAKETIME="+0 x100"), code=None)
    finally:
        kill(pid)

    assert second.code != 0
    assert f"another armadad (pid {pid}) holds" in second.stderr


def test_saved_flags_that_stop_the_daemon_are_named(armada_once):
    armada = armada_once
    armada.start()
    armada.crash()
    flags = armada.write(armada.home / "armadad.flags", "--nonsense\0")

    failed = armada("get", "jobs", code=3)
    flags.unlink()

    assert f"its flags are from {flags}" in failed.stderr
    assert armada.jobs() == []


def test_a_flood_of_output_and_a_reader_that_stalls_cost_no_memory(armada_once):
    armada, size = armada_once, 256 * MIB
    flood = armada.submit(f"head -c {size} /dev/zero; echo >> flooded; {FOREVER}")
    pid = armada.status()["pid"]
    before = memory_bytes(pid, "VmHWM")
    stalled = armada.popen("armadactl", "logs", "-f", flood, stdout=subprocess.PIPE)
    assert stalled.stdout.read(1) == b"\0"
    armada.await_lines("flooded")

    assert armada("run", "--", "echo", "served").stdout == "served\n"
    armada("cancel", "job", flood)

    assert armada.ended(flood)["state"] == "CANCELLED"
    assert memory_bytes(pid, "VmHWM") - before < size / 4
    rest = sum(map(len, iter(lambda: stalled.stdout.read(MIB), b"")))
    assert (1 + rest, stalled.wait()) == (size, 0)


# Each leaves its session and ignores TERM. The cap counts all of the user's threads, and binds only
# these processes.
BOMB = """
import os, resource, signal, subprocess, time
assert os.getuid() != 0
threads = len(subprocess.check_output(["ps", "-LU", str(os.getuid())]).splitlines())
resource.setrlimit(resource.RLIMIT_NPROC, (threads + 60, threads + 60))
signal.signal(signal.SIGTERM, signal.SIG_IGN)
while True:
    try:
        if os.fork() == 0:
            os.setsid()
            with open("pids", "a") as pids:
                print(os.getpid(), file=pids)
    except BlockingIOError:
        open("capped", "w").close()
        time.sleep(0.01)
"""


def test_a_job_that_forks_without_end_is_cancelled_whole(armada_unprivileged):
    armada = armada_unprivileged
    armada.start()
    armada.write("bomb.py", BOMB)
    spec = job("exec /usr/bin/python3 bomb.py")
    spec["podSpec"]["terminationGracePeriodSeconds"] = 1
    [bomb] = armada.submit_jobs([spec])
    until((armada.work / "capped").exists, "it has reached its cap")
    assert armada("run", "--", "echo", "served").stdout == "served\n"

    armada("cancel", "job", bomb)

    assert armada.ended(bomb)["state"] == "CANCELLED"
    assert [pid for pid in armada.await_pids() if alive(pid)] == []


def test_clients_that_stall_or_vanish_hold_up_nobody_and_leave_nothing(armada_once):
    armada, gate = armada_once, armada_once.gate()
    held = armada.submit(f"echo begun; {gate.wait}")
    armada.await_state("RUNNING", held)
    pid = armada.status()["pid"]
    before = sockets(pid)
    calls = [("logs", "-f", held), ("watch", "default", "default"), ("wait", held)] * 4
    clients = [armada.spawn(*call).process for call in calls]
    until(lambda: sockets(pid) >= before + len(clients) - 1, "all have connected")

    for client in clients:
        freeze(client.pid)
    gate.open()
    armada("run", "--array", "1-300", "--", "true")
    for client in clients:
        client.kill()

    until(lambda: sockets(pid) <= before, "their connections are gone")


def test_the_programs_are_replaced_while_jobs_run(armada_once):
    armada = armada_once
    installed = armada.folder("bin")

    def install():
        for program in armada.bin_dir.iterdir():
            Path(shutil.copy(program, installed / "new")).rename(installed / program.name)

    install()
    armada.env["PATH"] = f"{installed}:/usr/bin:/bin"
    armada.start(cpus=1)
    gate, old = armada.gate(), armada.status()
    running, queued = armada.submit(f"echo a; {gate.wait}; echo b; exit 3"), armada.submit("true")
    armada.await_state("RUNNING", running)

    install()
    armada("daemon", "restart")
    assert armada.status()["supervisorPid"] == old["supervisorPid"]
    gate.open()

    assert outcome(armada.ended(running)) == ("FAILED", "Exited", 3)
    assert (armada.logs(running), armada.ended(queued)["state"]) == ("a\nb\n", "SUCCEEDED")
    # A daemon whose own file is gone must still be able to start a supervisor.
    install()
    kill(old["supervisorPid"])
    assert armada("run", "--", "echo", "served").stdout == "served\n"


def test_a_hello_that_was_held_up_on_its_way_ends_no_run(armada_once):
    armada = armada_once
    armada.configure("node: {enabled: false}")
    armada.start()
    east = ScriptedExecutor(armada, "east")
    east.disconnect()
    east.connect()
    job_id = armada.submit("true")
    run = east.run_of(job_id).start()
    armada.await_state("RUNNING", job_id)

    with Client.local(armada) as late:
        stream = late("armadad.link.v1.Link.Connect", MessageToDict(east.hellos[0]))
        assert refusal(next, stream)[0] == Code.ABORTED

    run.end(exitCode=0)
    assert armada.ended(job_id)["state"] == "SUCCEEDED"
    east.disconnect()
