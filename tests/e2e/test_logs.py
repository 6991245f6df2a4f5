"""A job's output comes back unchanged, during the run and after it."""

import random
import subprocess

from harness import MIB, PATIENCE_SECONDS, container, job, job_file, memory_bytes, pod


def test_output_and_error_stay_apart(armada):
    ran = armada("run", "--", "sh", "-c", "echo out; echo err >&2; printf unfinished")
    [item] = armada.jobs()
    logged = armada("logs", item["id"])

    assert (ran.stdout, logged.stdout) == ("out\nunfinished",) * 2
    assert (ran.stderr, logged.stderr) == ("err\n",) * 2


def test_any_bytes_return_unchanged(armada):
    data = random.Random(1).randbytes(5 * MIB + 1)
    armada.write("data", data)

    ran = armada("run", "--", "cat", "data")
    [item] = armada.jobs()
    armada("daemon", "restart")

    assert ran.raw_stdout == data
    assert armada("logs", item["id"]).raw_stdout == data


def test_logs_work_before_during_and_after_the_run(armada):
    armada.start(cpus=1)
    turn, middle = armada.gate(), armada.gate()
    armada.submit(turn.wait)
    job_id = armada.submit(f"echo early; {middle.wait}; echo late")
    follower = armada.spawn("logs", "-f", job_id)

    assert armada.logs(job_id) == ""
    turn.open()
    follower.await_output("early")
    assert armada.logs(job_id) == "early\n"
    middle.open()

    assert follower.finish().stdout == "early\nlate\n"
    assert armada.logs(job_id) == "early\nlate\n"


def test_logs_by_container(armada):
    spec = pod(
        container("echo from-a", "a"),
        container("echo from-b", "b"),
        initContainers=[container("echo from-init", "init")],
    )
    job_id = armada.run_job(spec)["id"]

    assert armada.logs(job_id, "--container", "b") == "from-b\n"
    assert [word for word in armada.logs(job_id).split() if word.startswith("from-")] == [
        *("from-init", "from-a", "from-b")
    ]
    assert "nobody" in armada("logs", "--container", "nobody", job_id, code=2).stderr


def test_waiting_with_logs_prefixes_each_jobs_lines(armada):
    jobs = [job(f"echo {name}-1; printf {name}-2") for name in ("left", "right")]

    result = armada("submit", "-", "--wait", "--logs", stdin=job_file(jobs))

    lines = result.stdout.splitlines()
    prefixes = {
        text: [line.removesuffix(text) for line in lines if line.endswith(text)]
        for text in ("left-1", "left-2", "right-1", "right-2")
    }
    assert all(len(found) == 1 for found in prefixes.values()), result.stdout
    assert prefixes["left-1"] == prefixes["left-2"] != prefixes["right-1"] == prefixes["right-2"]


def test_a_reader_that_leaves_does_no_harm(armada):
    job_id = armada.submit("seq 1000000")
    armada("wait", job_id)
    daemon = armada.status()["pid"]

    result = armada.execute("sh", "-c", f"armadactl logs {job_id} | head -n 1")

    assert (result.stdout, result.stderr) == ("1\n", "")
    assert armada.status()["pid"] == daemon


def test_a_gigabyte_of_output_leaves_memory_flat(armada_once):
    armada = armada_once
    size = 1024 * MIB
    # AddressSanitizer would otherwise hold on to what has been freed.
    armada.env["ASAN_OPTIONS"] = armada.env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
    armada("run", "--", "head", "-c", MIB, "/dev/zero")
    status = armada.status()
    pids = status["pid"], status["supervisorPid"]
    before = [memory_bytes(pid, "VmHWM") for pid in pids]

    client = armada.popen(
        *("armadactl", "run", "--", "head", "-c", size, "/dev/zero"), stdout=subprocess.PIPE
    )
    # Nothing is read until the job is over, so a daemon that ignored back-pressure would swell.
    client.stdout.peek()
    armada("wait", "--job-set", "default")
    counted = subprocess.run(
        ["wc", "-c"], stdin=client.stdout, capture_output=True, timeout=PATIENCE_SECONDS, check=True
    )

    assert int(counted.stdout) + len(client.stdout.read()) == size
    assert client.wait(PATIENCE_SECONDS) == 0
    growth = [memory_bytes(pid, "VmHWM") - peak for pid, peak in zip(pids, before, strict=True)]
    assert max(growth) < 64 * MIB
