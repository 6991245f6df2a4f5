"""Counting GPUs and handing them out. No GPU is needed: jobs only say which they were given."""

import os
import re

import pytest

from harness import FOREVER, container, kill, pod, require, until

SHOW = 'echo "[${CUDA_VISIBLE_DEVICES-unset}]"'
NOTE = 'echo "$CUDA_VISIBLE_DEVICES" >> held'
UUID = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"


@pytest.fixture
def armada(armada_once):
    require(not os.path.exists("/proc/driver/nvidia"), "a machine with no GPU of its own")
    return armada_once


def offered(armada):
    return armada.status()["resources"].get("nvidia.com/gpu", {"capacity": 0})["capacity"]


def seen(armada, count, *options, **keywords):
    arguments = ["run", "--gpu", count, *options, "--", "sh", "-c", SHOW]
    return armada(*arguments, **keywords).stdout.strip()


def wanting(count, script, name, **fields):
    return container(script, name, resources={"limits": {"nvidia.com/gpu": count}}, **fields)


@pytest.mark.parametrize(
    ("visible", "node", "ids"),
    [
        (None, "{}", []),
        ("", "{}", []),
        ("2,0", "{}", ["2", "0"]),
        (f"1, {UUID},1,-1,3", "{}", ["1", UUID]),
        (None, "{gpus: 2}", ["0", "1"]),
        (None, "{resources: {nvidia.com/gpu: 2}}", ["0", "1"]),
        ("5,6,7", "{GPUs: 2}", ["5", "6"]),
        ("5", "{gpus: 2}", ["5"]),
        ("5", f"{{gpus: [3, {UUID}]}}", ["3", UUID]),
        ("5", "{gpus: 0}", []),
    ],
)
def test_the_configuration_and_the_daemons_variable_say_which_there_are(armada, visible, node, ids):
    armada.configure(f"node: {node}\n")

    armada("daemon", "start", env={"CUDA_VISIBLE_DEVICES": visible})

    assert offered(armada) == len(ids)
    if ids:
        assert seen(armada, len(ids)) == f"[{','.join(ids)}]"
    armada("submit", "--gpu", len(ids) + 1, "--", "true", code=2)


@pytest.mark.parametrize(
    ("files", "visible", "ids"),
    [("", None, "0,1,2"), ("nvidia2 nvidiactl nvidia-uvm", None, "0"), ("", "1,3,0", "1")],
)
def test_the_driver_says_how_many_there_are(armada, files, visible, ids):
    require(os.getuid() == 0, "root, to mount over /proc/driver")
    # As the driver lays them out.
    pretend = f"""
        mount -n -t tmpfs tmpfs /proc/driver
        for bus in 01 02 03; do mkdir -p /proc/driver/nvidia/gpus/0000:$bus:00.0; done
        mount -n -t tmpfs tmpfs /dev
        mknod -m 666 /dev/null c 1 3
        mknod -m 666 /dev/urandom c 1 9
        for file in {files}; do touch /dev/$file; done
        exec armadactl daemon start
    """

    armada.execute("unshare", "-m", "sh", "-ec", pretend, env={"CUDA_VISIBLE_DEVICES": visible})

    assert seen(armada, offered(armada)) == f"[{ids}]"


@pytest.mark.parametrize(
    ("node", "problem"),
    [
        ("{gpus: [0, 0]}", "listed twice"),
        ("{gpus: ['0,1']}", "names no GPU"),
        ("{gpus: [--all]}", "names no GPU"),
        ("{gpus: -1}", "node.gpus"),
        ("{gpus: 1, resources: {nvidia.com/gpu: 1}}", "keep one"),
        ("{resources: {nvidia.com/gpu: 1M}}", "at most 1024"),
    ],
)
def test_a_wrong_setting_is_refused(armada, node, problem):
    armada.configure(f"node: {node}\n")

    assert re.search(
        f"config.yaml:1: .*{problem}", armada.execute("armadad", "--check", code=2).stderr
    )


def test_a_job_sees_only_what_it_asked_for(armada):
    armada.configure("node: {gpus: [4]}\n")
    grab = {"env": {"CUDA_VISIBLE_DEVICES": "0,4"}}

    assert seen(armada, 0, **grab) == "[]"
    assert seen(armada, 0, "--env", "CUDA_VISIBLE_DEVICES=4") == "[]"
    environment = armada(
        "run", "--gpu", "1", "--env", "CUDA_VISIBLE_DEVICES=7", "--", "env", **grab
    )
    assert re.findall("^CUDA_.*", environment.stdout, re.M) == [
        "CUDA_DEVICE_ORDER=PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES=4",
    ]


def test_where_none_are_counted_the_variable_is_left_alone(armada):
    armada.start()

    assert seen(armada, 0) == "[unset]"
    assert seen(armada, 0, env={"CUDA_VISIBLE_DEVICES": "3"}) == "[3]"


def test_containers_that_run_together_get_different_ones(armada):
    armada.configure("node: {gpus: 3}\n")
    side = wanting(1, f"{SHOW} > side; {FOREVER}", "side", restartPolicy="Always")
    init = wanting(2, f"{SHOW} > init; until [ -s side ]; do sleep 0.01; done", "init")
    mains = [
        wanting(count, f"{SHOW} > {name}", name) for name, count in [("a", 1), ("b", 0), ("c", 1)]
    ]

    assert armada.run_job(pod(*mains, initContainers=[side, init]))["state"] == "SUCCEEDED"

    shown = [armada.lines(name)[0] for name in ("side", "init", "a", "b", "c")]
    assert shown == ["[0]", "[1,2]", "[1]", "[]", "[2]"]


def test_a_stream_of_short_jobs_never_shares_one(armada):
    armada.configure("node: {gpus: 3}\n")
    armada.start(cpus=8)
    # Short enough to be leased ahead. mkdir fails if another job has the GPU.
    script = f'mkdir "gpu$CUDA_VISIBLE_DEVICES" && {NOTE} && rmdir "gpu$CUDA_VISIBLE_DEVICES"'

    armada("submit", "--wait", "--array", "1-300", "--gpu", "1", "--", "sh", "-c", script)

    assert len(armada.lines("held")) == 300
    assert set(armada.lines("held")) == {"0", "1", "2"}


def test_what_is_held_is_remembered_across_a_crash_and_a_reload(armada):
    armada.configure("node: {gpus: 2}\n")
    armada.start(cpus=4)
    armada.submit(f"{NOTE}; {FOREVER}", "--gpu", "1")
    assert armada.await_lines("held") == ["0"]

    armada.crash()
    assert seen(armada, 1) == "[1]"

    armada.configure("node: {gpus: [0, 8, 9]}\n")
    armada("daemon", "reload")
    assert seen(armada, 2) == "[8,9]"


def test_one_is_free_again_once_a_dead_supervisors_job_is_killed(armada):
    armada.configure("node: {gpus: 1}\n")
    armada.submit(f"{NOTE}; exec flock gpu sleep 3600", "--gpu", "1")
    armada.await_lines("held")

    kill(armada.status()["supervisorPid"])

    armada("run", "--gpu", "1", "--", "flock", "--nonblock", "gpu", "true")


def test_a_daemon_that_its_own_job_restarts_keeps_its_gpus(armada):
    armada("daemon", "start", env={"CUDA_VISIBLE_DEVICES": "4,5"})
    gate = armada.gate()
    armada.await_state("RUNNING", armada.submit(f"{gate.wait}; armadactl get jobs; echo > back"))
    armada.crash()

    gate.open()
    armada.await_lines("back")

    assert seen(armada, 2) == "[4,5]"


def test_a_waiting_job_lends_its_gpu_to_the_job_it_waits_for(armada):
    armada.configure("node: {gpus: [6]}\n")
    inner = f"armadactl run --gpu 1 -- sh -c '{SHOW}'"

    assert armada("run", "--gpu", "1", "--", "sh", "-c", inner).stdout == "[6]\n"


def test_a_waiting_job_lends_its_gpu_to_no_other(armada):
    armada.configure("node: {gpus: 1}\n")
    armada.start(cpus=4)
    gate = armada.gate()
    lender = f"armadactl run -- {gate.wait}; armadactl run --gpu 1 -- true; echo lender >> order"
    armada.submit(lender, "--gpu", "1")
    until(lambda: [item["state"] for item in armada.jobs()] == ["RUNNING"] * 2, "the job waits")

    other = armada.submit("echo other >> order", "--gpu", "1")
    armada("run", "--", "true")  # By now the scheduler has passed over the other.
    assert "lacks nvidia.com/gpu" in armada("describe", "job", other).stdout
    gate.open()

    assert armada.ended(other)["state"] == "SUCCEEDED"
    assert armada.lines("order") == ["lender", "other"]
