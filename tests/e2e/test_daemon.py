"""Starting and stopping the daemon, where its state lives, and who may reach it."""

import os
import re
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from harness import FOREVER, INVOKER, MIB, NOBODY, alive, descendants, kill, outcome, require, until


def processes_named(name):
    def command(pid):
        try:
            return Path(f"/proc/{pid}/comm").read_text().strip()
        except (FileNotFoundError, ProcessLookupError):
            return None

    return [pid for pid in descendants() if command(pid) == name]


def listens_on_tcp(pid):
    rows = [
        line.split()
        for table in Path(f"/proc/{pid}/net").glob("tcp*")
        for line in table.read_text().splitlines()[1:]
    ]
    listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    files = Path(f"/proc/{pid}/fd").iterdir()
    # Not readlink, which fails on a connection that closes while we look.
    return any(os.path.basename(os.path.realpath(fd)) in listening for fd in files)


@pytest.mark.parametrize(
    ("xdg", "folder"), [(False, "home/.local/state/armada"), (True, "xdg/armada")]
)
def test_one_command_runs_a_job_in_an_empty_home(armada, xdg, folder):
    del armada.env["ARMADA_HOME"]
    if xdg:
        armada.env["XDG_STATE_HOME"] = armada.root / "xdg"

    result = armada("run", "--", "id", "-u")

    assert result.stdout == f"{armada.user.uid}\n"
    assert armada.status()["home"] == str(armada.root / folder)
    assert stat.S_IMODE((armada.root / folder).stat().st_mode) == 0o700


def test_racing_first_calls_start_one_daemon(armada):
    racers = [armada.spawn("run", "--", "echo", number) for number in range(12)]

    assert [racer.finish().stdout for racer in racers] == [f"{number}\n" for number in range(12)]
    assert len(armada.jobs()) == 12
    assert processes_named("armadad") == [armada.status()["pid"]]


def test_the_daemon_keeps_nothing_of_its_starter(armada):
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as extra:
        # This returns only once standard output and error are closed by all who hold them.
        armada("submit", "--", "sleep", "3600", pass_fds=[writer])
        os.close(writer)
        os.set_blocking(reader, False)
        assert extra.read() == b""  # None, if somebody could still write.

    status = armada.status()
    for pid in (status["pid"], status["supervisorPid"]):
        assert os.readlink(f"/proc/{pid}/fd/0") == "/dev/null"
        assert os.readlink(f"/proc/{pid}/cwd") != str(armada.work)


def test_closing_the_terminal_ends_neither_daemon_nor_job(armada):
    script = "armadactl submit -- sleep 3600 && echo submitted && exec sleep 3600"
    shell = armada.spawn("-c", script, program="sh")
    shell.await_output("submitted")
    before = armada.status()

    os.killpg(shell.process.pid, signal.SIGHUP)

    shell.finish(code=-signal.SIGHUP)
    armada.await_state("RUNNING", armada.jobs()[0]["id"])
    after = armada.status()
    assert (after["pid"], after["supervisorPid"]) == (before["pid"], before["supervisorPid"])


def test_a_state_path_too_long_for_a_socket_address(armada):
    armada.env["ARMADA_HOME"] = armada.root / ("long " * 40) / ("ü?%#" * 40)
    gate = armada.gate()
    job_id = armada.submit(f"{gate.wait}; echo done")
    armada.await_state("RUNNING", job_id)

    armada.crash()
    gate.open()

    assert armada.logs(job_id, "-f") == "done\n"


def test_an_unusable_state_folder_names_the_fix(armada):
    result = armada("run", "--", "true", env={"ARMADA_HOME": armada.write("file", "")}, code=None)

    assert result.code in (2, 3)
    assert "set ARMADA_HOME" in result.stderr


def test_status_and_stop_start_no_daemon(armada):
    armada("daemon", "status", "-o", "json", code=3)
    armada("daemon", "stop")

    assert descendants() == []


def test_status(armada):
    armada.start(cpus=1)
    running, _, _ = (armada.submit(FOREVER) for _ in range(3))
    armada.await_state("RUNNING", running)

    status = armada.status()

    assert (status["running"], status["runningJobs"], status["queuedJobs"]) == (True, 1, 2)
    assert status["socket"] == str(armada.home / "armadad.sock")
    assert {status["pid"], status["supervisorPid"]} < set(descendants())
    assert str(status["pid"]) in armada("daemon", "status").stdout
    assert str(status["pid"]) in armada("daemon", "logs").stdout


def test_a_long_log_is_printed_whole(armada_once):
    armada_once.configure("")
    log = armada_once.write(armada_once.home / "armadad.log", "")
    os.truncate(log, 257 * MIB + 1)

    counted = armada_once.execute("sh", "-c", "armadactl daemon logs | wc -c")
    log.unlink()  # The sandbox would print it as it closes.

    assert int(counted.stdout) == 257 * MIB + 1


def test_stop_with_jobs_running_asks_what_to_do(armada):
    job_id = armada.submit(FOREVER)
    armada.await_state("RUNNING", job_id)

    result = armada("daemon", "stop", code=1)

    assert "--cancel-jobs" in result.stderr
    assert "--keep-jobs" in result.stderr
    assert armada.status()["runningJobs"] == 1


def test_stop_cancelling_jobs_leaves_no_process(armada):
    job_id = armada.submit(f"echo $$ >> pids; {FOREVER}")
    [pid] = armada.await_pids()

    armada("daemon", "stop", "--cancel-jobs")

    assert not alive(pid)
    until(lambda: not descendants(), "the daemon and the supervisor are gone")
    assert armada.states(job_id) == ["CANCELLED"]


def test_stop_keeping_jobs_lets_them_finish(armada):
    armada.start(cpus=1)
    gate = armada.gate()
    kept = armada.submit(f"echo $$ >> pids; {gate.wait}; exit 5")
    queued = armada.submit("echo ran >> queued")
    armada.await_pids()

    armada("daemon", "stop", "--keep-jobs")
    gate.open()

    until(lambda: not descendants(), "the job and then the supervisor are gone")
    assert armada.lines("queued") == []
    assert outcome(armada.ended(kept)) == ("FAILED", "Exited", 5)
    armada("wait", queued)


def test_flags_survive_a_crash_and_a_restart(armada):
    def offers_37_cpus():
        return armada("submit", "--dry-run", "--cpu", "37", "--", "true", code=None).code == 0

    armada.start(cpus=37)

    armada.crash()
    assert offers_37_cpus()

    before = armada.status()["pid"]
    armada("daemon", "restart")
    assert armada.status()["pid"] != before
    assert offers_37_cpus()


def test_armadad_runs_in_the_foreground_and_alone(armada):
    daemon = armada.spawn("--cpus", "1", program="armadad")
    until(armada.daemon_runs, "the daemon answers")

    assert "already" in armada.execute("armadad", code=1).stderr
    armada("run", "--", "true")
    assert armada.status()["pid"] == daemon.process.pid

    daemon.process.terminate()
    daemon.finish()


def test_the_daemon_leaves_when_its_state_is_deleted(armada):
    armada("run", "--", "true")

    subprocess.run(["rm", "-rf", armada.home], check=True)

    until(lambda: not descendants(), "the daemon and the supervisor are gone")
    assert armada.jobs() == []


def test_a_bad_configuration_names_the_line(armada):
    armada.configure("node:\n  cpus: 2\n  memroy: 1Gi\n")

    result = armada("daemon", "start", code=2)

    assert re.search(r"config\.yaml:3:.*memroy.*memory", result.stderr)
    assert not armada.daemon_runs()


def test_no_port_opens_unless_asked(armada):
    armada.start()
    assert not listens_on_tcp(armada.status()["pid"])
    armada.stop()

    refusal = armada("daemon", "start", "--grpc-listen", "127.0.0.1:0", code=2)
    assert "--allow-anonymous" in refusal.stderr

    armada.start("--grpc-listen", "127.0.0.1:0", "--allow-anonymous")
    assert listens_on_tcp(armada.status()["pid"])
    assert "can run commands as" in armada("daemon", "logs").stdout


def test_an_anonymous_port_must_be_on_loopback(armada):
    # In a network of its own, so that no port is exposed even if the check fails.
    alone = ["unshare", "--map-root-user", "--net"]
    require(armada.execute(*alone, "true", code=None).code == 0, "user namespaces")

    flags = ["--grpc-listen", "0.0.0.0:0", "--allow-anonymous"]
    result = armada.execute(*alone, "armadad", *flags, code=2)

    assert "loopback" in result.stderr


@pytest.mark.parametrize("armada", ["user"], indirect=True)
def test_another_user_is_refused(armada):
    # Root is the one other user whom the folder's mode does not stop.
    require(INVOKER.uid == 0, "root, to act as two users")
    armada.start()

    def greeting(user):
        with socket.socket(socket.AF_UNIX) as peer:
            with user.impersonated():
                peer.connect(str(armada.home / "armadad.sock"))
            try:
                peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
                return peer.recv(1)
            except ConnectionError:
                return b""

    assert greeting(NOBODY) != b""
    assert greeting(INVOKER) == b""

    result = armada("run", "--", "true", user=INVOKER, code=None)
    assert result.code != 0
    assert "another user" in result.stderr
    assert armada.jobs() == []


def test_a_supervisor_told_to_exit_stops_its_jobs_and_is_replaced(armada):
    job_id = armada.submit(f"echo $$ >> pids; {FOREVER}")
    [pid] = armada.await_pids()

    kill(armada.status()["supervisorPid"], signal.SIGTERM)

    assert not alive(pid)
    assert outcome(armada.ended(job_id))[:2] == ("FAILED", "Stopped")
    armada("run", "--", "true")


def test_a_start_that_nobody_asked_for_rejects_no_queued_job(armada_once):
    armada = armada_once
    armada.start(cpus=4096)
    armada("create", "queue", "default", "--cordon")
    job_id = armada.submit("true", "--cpu", "4096")
    armada("daemon", "stop")

    assert armada.job(job_id)["state"] == "QUEUED"
    assert "requests 4096 cpu" in armada("describe", "job", job_id).stdout

    assert "ended 1 queued job" in armada("daemon", "restart", "--cpus", "1").stderr
    assert armada.job(job_id)["state"] == "REJECTED"


def test_flags_outlast_a_signal_and_a_failed_restart(armada_once):
    armada = armada_once
    armada.start(cpus=77)
    pid = armada.status()["pid"]
    kill(pid, signal.SIGTERM)
    until(lambda: not alive(pid), "the daemon to stop")

    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        armada("daemon", "restart", "--grpc-listen", address, "--allow-anonymous", code=3)

    assert armada.status()["resources"]["cpu"]["capacity"] == 77


def test_deleting_the_state_folder_stops_its_jobs(armada_once):
    armada = armada_once
    armada.submit(f"echo $$ >> pids; {FOREVER}")
    [pid] = armada.await_pids()
    assert alive(pid)

    (armada.home / "supervisor.lock").unlink()

    until(lambda: not alive(pid), "the job to be stopped")
