"""The container runtime, on a real podman (see podman.py)."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness import (
    MIB,
    NOBODY,
    Sandbox,
    container,
    descendants,
    freeze,
    job_file,
    kill,
    outcome,
    pod,
    until,
)
from podman import BARE, BUSYBOX, DRESSED, ROOTLESS_USER, Podman
from repositories import Repository

# The first process of a container gets no signal that it does not handle.
UNTIL_STOPPED = "trap 'echo stopping; exit 0' TERM; echo ready; sleep 3600 & wait"
PORT = ["--grpc-listen", "127.0.0.1:0", "--allow-anonymous"]


@pytest.fixture(scope="module")
def podman():
    engine = Podman()
    try:
        engine.start()
        yield engine
    finally:
        engine.close()


def await_no_scratch(armada):
    until(lambda: not any((armada.home / "scratch").glob("*")), "the scratch folders are gone")


@pytest.fixture
def armada(podman, armada_once):
    """Every test also checks that it left nothing behind."""
    armada_once.prefix = podman.prefix()
    yield armada_once
    armada_once("daemon", "stop", "--cancel-jobs", code=None)
    left = podman.containers()
    if left:
        podman("rm", "--all", "--force", "--depend")
    assert left == []
    await_no_scratch(armada_once)
    # Where an account's scratch folder is, and by default podman's downloads.
    until(lambda: not armada_once.execute("ls", "/var/tmp").stdout, "/var/tmp is empty")


@pytest.fixture
def rootless(podman, bin_dir):
    sandbox = Sandbox(ROOTLESS_USER, bin_dir)
    sandbox.prefix = podman.prefix(NOBODY)
    sandbox.env["XDG_RUNTIME_DIR"] = str(sandbox.folder("run"))
    try:
        sandbox.execute("podman", "import", podman.root / "busybox.tar", BUSYBOX)
        yield sandbox
    finally:
        print(sandbox.close())


def box(script, name="main", **fields):
    return container(script, name, **{"image": BUSYBOX, **fields})


def boxed(*containers, **fields):
    return {**pod(*containers, **fields), "annotations": {"armadactl/runtime": "container"}}


def mounts(**paths):
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


def run(armada, script, *options, **keywords):
    return armada("run", "--image", BUSYBOX, *options, "--", "sh", "-c", script, **keywords)


def submit(armada, script, *options):
    job_id = armada.submit(script, "--image", BUSYBOX, *options)
    until(lambda: "ready" in armada.logs(job_id), "the container runs")
    return job_id


def output(armada, spec, *options):
    item = armada.run_job(spec)
    assert item["state"] == "SUCCEEDED", (item, armada("logs", item["id"]))
    return armada.logs(item["id"], *options)


def described(armada, item):
    return armada("describe", "job", item["id"]).stdout


def refusal(armada, spec, **keywords):
    result = armada("submit", "-", stdin=job_file([spec]), code=None, **keywords)
    assert result.code in (1, 2)
    return result.stderr


def as_docker(armada):
    """podman takes docker's options, so under that name it shows that they do what is meant."""
    (armada.work / "docker").symlink_to("/usr/bin/podman")
    armada.configure(f"container: {{engine: {armada.work}/docker}}\n")


def processes_called(name):
    return [pid for pid in descendants() if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n"]


# Running


def test_a_command_runs_in_its_image_with_its_streams_apart(armada):
    script = r"ls /; printf 'a\377' >&2; head -c 20000000 /dev/zero; exit 125"

    result = run(armada, script, code=125)

    listing, zeros = result.raw_stdout.split(b"\0", 1)
    assert b"usr" not in listing.split()
    assert zeros == bytes(20_000_000 - 1)
    assert result.raw_stderr.startswith(b"a\xff")
    assert outcome(armada.jobs()[0]) == ("FAILED", "Exited", 125)


def test_the_configuration_can_make_containers_the_default(armada):
    armada.configure("runtime: container\nnode: {cordoned: true}\n")
    where = "test -d /usr && echo host || echo image"
    on_host = {**pod(box(where)), "annotations": {"armadactl/runtime": "process"}}
    ids = [*armada.submit_jobs([pod(box(where)), on_host]), armada.submit(where)]

    # What was accepted for a container does not run on the host after all.
    armada.configure("runtime: process\n")
    armada("daemon", "restart")

    armada("wait", *ids)
    assert [armada.logs(job_id) for job_id in ids] == ["image\n", "host\n", "host\n"]


@pytest.mark.parametrize("dialect", ["podman", "docker"])
def test_command_and_args_replace_the_images_as_in_kubernetes(armada, dialect):
    if dialect == "docker":
        as_docker(armada)
    cases = {
        "entry default\n": {},
        "entry --rm -- x\n": {"args": ["--rm", "--", "x"]},
        "\n": {"command": ["echo"]},
        "--privileged b\n": {"command": ["echo", "--privileged"], "args": ["b"]},
    }
    specs = [boxed({"name": "main", "image": DRESSED, **fields}) for fields in cases.values()]

    ids = armada.submit_jobs(specs)

    armada("wait", *ids)
    assert [armada.logs(job_id) for job_id in ids] == list(cases)


def test_the_image_gives_the_user_folder_and_variables_that_the_pod_does_not(armada):
    show = "echo $(id -u) $(id -G) $PWD $FROM_IMAGE $(hostname) $(grep -c '10.1.2.3.db' /etc/hosts)"
    own = box(
        show,
        image=DRESSED,
        workingDir="/not/there",
        env=[{"name": "FROM_IMAGE", "value": "no"}],
        securityContext={"runAsUser": 7},
    )
    context = {"runAsUser": 5, "runAsGroup": 6, "fsGroup": 8}
    aliases = [{"ip": "10.1.2.3", "hostnames": ["db"]}]

    plain = output(armada, boxed(box(show, image=DRESSED)))
    stated = output(armada, boxed(own, securityContext=context, hostname="h", hostAliases=aliases))

    assert re.fullmatch(r"1234 0 /home yes armada-\w{26}-0 0\n", plain)
    assert stated == "7 6 8 /not/there no h 1\n"


def test_variables_arrive_whole_and_on_no_command_line(armada):
    spy = armada.write(
        "spy-podman", '#!/bin/sh\necho "$@" >> ${0%/*}/calls\nexec podman "$@"\n', 0o755
    )
    armada.configure(f"container: {{engine: {spy}}}\n")
    values = {
        "PLAIN": ' secret "quoted" #$x= ',
        "EMPTY": "",
        "LINES": "secret\nINJECTED=1\r\n",
        "LONG": "secret" * 12_000,
        # These are the job's, and must not steer the engine.
        "CONTAINER_HOST": "unix:///secret",
        "HOME": "/secret",
    }
    options = [f"--env={name}={value}" for name, value in values.items()]

    result = run(armada, "cat /proc/1/environ; true", *options, env={"MINE": "1", "LINES": "old"})

    found = dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)
    assert {name: found[name] for name in values} == values
    assert found["ARMADA_JOB_ID"] == armada.jobs()[0]["id"]
    assert not {"MINE", "INJECTED", "ARMADA_HOME"} & set(found)
    assert any(call.startswith("create") for call in armada.lines("calls"))
    assert "secret" not in "".join(armada.lines("calls"))


def test_the_daemons_proxy_reaches_a_container_only_if_configured_to(armada):
    armada.env["HTTPS_PROXY"] = proxy = "http://user:secret@127.0.0.1:1"
    show = 'echo "[$HTTPS_PROXY]"'
    assert run(armada, show).stdout == "[]\n"
    assert run(armada, show, "--env=HTTPS_PROXY=own").stdout == "[own]\n"
    armada("daemon", "stop")

    settings = {"extraArgs": ["--http-proxy=true"], "accountImages": ["*"]}
    port = serve(armada, process=AS_NOBODY, container=settings)

    assert run(armada, show).stdout == f"[{proxy}]\n"
    assert run(armada, show, **port).stdout == "[]\n"


def test_limits_are_the_containers_and_out_of_memory_is_told_from_its_exit_code(armada):
    limits = {"limits": {"memory": "32Mi", "cpu": "500m"}}
    files = "memory.max memory/memory.limit_in_bytes cpu.max cpu/cpu.cfs_quota_us"

    greedy, pretender = armada.submit_jobs(
        [
            boxed(box("tail /dev/zero", resources=limits)),
            boxed(box(f"cd /sys/fs/cgroup; cat {files}; exit 137", resources=limits)),
        ]
    )

    assert outcome(armada.ended(greedy)) == ("FAILED", "OutOfMemory", 137)
    assert "limit of 32Mi" in described(armada, armada.job(greedy))
    assert outcome(armada.ended(pretender)) == ("FAILED", "Exited", 137)
    assert armada.logs(pretender).split()[:2] == [str(32 * MIB), "50000"]


def test_what_it_used_is_the_containers_and_not_the_engines(armada):
    run(armada, "{ head -c 100000000 /dev/zero; sleep 1.5; } | tail > /dev/null")

    [item] = armada.jobs()
    assert 90 * MIB < item["peakMemoryBytes"] < 250 * MIB
    assert item["cpuSeconds"] > 0


def test_the_security_context_is_applied(armada):
    context = {
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": ["KILL"]},
    }
    script = "touch /tmp/x || echo read-only; grep -E 'CapEff|NoNewPrivs' /proc/1/status"

    shown = output(armada, boxed(box(script, securityContext=context)))

    assert shown.split() == ["read-only", "CapEff:", f"{1 << 5:016x}", "NoNewPrivs:", "1"]


def test_a_local_pod_can_share_the_hosts_namespaces(armada):
    show = "for kind in net pid ipc; do readlink /proc/self/ns/$kind; done"

    shown = output(armada, boxed(box(show), hostNetwork=True, hostPID=True, hostIPC=True))

    assert shown == armada.execute("sh", "-c", show).stdout
    assert not set(output(armada, boxed(box(show))).split()) & set(shown.split())


def test_extra_arguments_reach_the_engine(armada):
    armada.configure("container: {extraArgs: [--init]}\n")
    job_id = submit(armada, "echo ready; exec sleep 3600", "--grace-period", "1h")

    armada("cancel", "job", job_id)

    assert outcome(armada.ended(job_id)) == ("CANCELLED", "Stopped", 128 + signal.SIGTERM)


# Pods


def test_volumes_pass_files_between_containers_and_to_the_host(armada):
    given = armada.write("given, file", "from the host\n")
    volumes = [
        {"name": "../shared", "emptyDir": {}},
        {"name": "given", "hostPath": {"path": str(given), "type": "File"}},
        {"name": "out", "hostPath": {"path": f"{armada.work}/a/b", "type": "DirectoryOrCreate"}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}},
    ]
    first = box(
        "mkdir /s/part; cat /given > /s/part/file; ! echo more >> /given",
        "first",
        image=DRESSED,
        volumeMounts=[
            {"name": "../shared", "mountPath": "/s"},
            {"name": "given", "mountPath": "/given", "readOnly": True},
        ],
    )
    part = {"name": "../shared", "mountPath": "/p", "subPath": "part"}
    main = box(
        "cp /p/file /out; df -k /dev/shm | tail -1",
        volumeMounts=[part, *mounts(out="/out", shm="/dev/shm")],
    )

    shown = output(armada, boxed(main, initContainers=[first], volumes=volumes))

    assert shown.split()[:2] == ["tmpfs", "8192"]
    assert armada.lines("a/b/file") == armada.lines(given.name) == ["from the host"]


@pytest.mark.parametrize("dialect", ["podman", "docker"])
def test_containers_share_localhost_and_sidecars_outlast_the_others(armada, dialect):
    if dialect == "docker":
        as_docker(armada)
    volumes = [{"name": "w", "hostPath": {"path": str(armada.work)}}]
    shared = {"volumeMounts": mounts(w="/w")}
    serve = "trap 'echo side >> /w/order; exit' TERM; httpd -f -p 8080 -h /w & wait"
    fetch = "until wget -q -O- 127.0.0.1:8080/order; do sleep 0.05; done; echo main >> /w/order"
    spec = boxed(
        box("exit 3", "early"),
        box(fetch, **shared),
        initContainers=[
            box(serve, "side", restartPolicy="Always", **shared),
            box("echo init >> /w/order", "init", **shared),
        ],
        volumes=volumes,
    )

    item = armada.run_job(spec)

    assert outcome(item) == ("FAILED", "Exited", 3)
    assert armada.lines("order") == ["init", "main", "side"]
    assert armada.logs(item["id"], "--container", "main") == "init\n"
    names = re.findall(r"Container:? +(\w*):", described(armada, item))
    assert names == ["side", "init", "early", "main"]


def test_a_pod_whose_image_cannot_sleep_needs_a_pause_image(armada, podman):
    spec = boxed(*({"name": name, "image": BARE, "command": ["echo"]} for name in "ab"))
    assert "container.pauseImage" in described(armada, armada.run_job(spec))

    podman(
        "import", '--change=CMD ["sleep", "3600"]', podman.root / "busybox.tar", "localhost/pause"
    )
    armada.configure("container: {pauseImage: localhost/pause}\n")
    armada("daemon", "restart")

    assert armada.run_job(spec)["state"] == "SUCCEEDED"


def test_a_checkout_is_the_working_folder_and_outputs_are_kept_from_it(armada):
    app = Repository.create(armada, script="mkdir sub; echo old > sub/file")
    script = "pwd; cat file; echo new >> file; mkdir out; id -u > out/user"

    job_id = app.at("sub").submit(script, "--image", DRESSED, "--keep", "out")
    plain = armada.submit("ls; echo kept > out", "--image", DRESSED, "--keep", "out")

    armada("wait", job_id, plain)
    assert armada.logs(job_id) == "/armada/checkout/sub\nold\n"
    assert armada.logs(plain) == ""
    assert (app.path / "sub/file").read_text() == "old\n"
    armada("get", "outputs", job_id, "--to", armada.work / "first")
    armada("get", "outputs", plain, "--to", armada.work / "second")
    assert armada.lines("first/out/user") + armada.lines("second/out") == ["1234", "kept"]


def keeping(outputs, spec):
    return {**spec, "annotations": {**spec["annotations"], "armadactl/outputs": outputs}}


def test_any_user_can_write_to_a_working_folder_in_the_jobs_own_folders(armada):
    def touch(name, folder, **fields):
        return box("echo $PWD > x", name, image=DRESSED, workingDir=folder, **fields)

    others = [
        touch("full", "/armada//a/b/"),
        touch("upward", "a/../c"),
        touch("volume", "/v/d", volumeMounts=mounts(v="/v/")),
    ]
    volumes = [{"name": "v", "emptyDir": {}}]
    spec = boxed(touch("main", "build"), initContainers=others, volumes=volumes)

    item = armada.run_job(keeping("build/x", spec))

    assert item["state"] == "SUCCEEDED", armada("logs", item["id"])
    armada("get", "outputs", item["id"], "--to", armada.work / "kept")
    assert armada.lines("kept/build/x") == ["/armada/build"]


def test_a_working_folder_is_not_made_through_a_link(armada):
    outside = armada.folder("outside")
    link = box(f"ln -s {outside} build", "link")
    spec = boxed(box("true", workingDir="build/sub"), initContainers=[link])

    item = armada.run_job(keeping("x", spec))

    assert "container main: failed to start" in described(armada, item)
    assert list(outside.iterdir()) == []


def test_gpus_are_given_as_devices(armada):
    armada.configure("node: {gpus: 2}\n")
    show = 'echo /dev/nvidia* "[$CUDA_VISIBLE_DEVICES]" $NVIDIA_VISIBLE_DEVICES'
    armada.await_state("RUNNING", armada.submit("exec sleep 3600", "--gpu", "1"))

    assert run(armada, show, "--gpu", "1").stdout == "/dev/nvidia1 [0] void\n"
    assert run(armada, show, "--env=NVIDIA_VISIBLE_DEVICES=all").stdout == "/dev/nvidia* [] void\n"


# Failing to start


def test_a_failure_to_start_gives_its_cause(armada):
    empty = [{"name": "v", "emptyDir": {}}]
    absent = [{"name": "v", "hostPath": {"path": "/not/there"}}]
    link = box("ln -s /etc /v/link", "link", volumeMounts=mounts(v="/v"))
    through_link = box("true", volumeMounts=[{"name": "v", "mountPath": "/v", "subPath": "link"}])
    cases = [
        (127, "nope.*not found", boxed(box("", command=["nope"]))),
        (127, r"\[.*echo.*not found", boxed(box("", command=['["echo"]']))),
        (126, "permission denied", boxed(box("", command=["/home"]))),
        (126, "no command", boxed({"name": "main", "image": BUSYBOX})),
        (126, "other:1 is not on this", boxed(box("", image="other:1", imagePullPolicy="Never"))),
        (126, "runAsNonRoot", boxed(box("true"), securityContext={"runAsNonRoot": True})),
        (126, "/not/there: No such", boxed(box("", volumeMounts=mounts(v="/v")), volumes=absent)),
        (126, "out of its volume", boxed(through_link, initContainers=[link], volumes=empty)),
    ]

    ids = armada.submit_jobs([spec for *_, spec in cases])

    for job_id, (code, cause, _) in zip(ids, cases, strict=True):
        item = armada.ended(job_id)
        assert re.search(f"failed to start: .*{cause}", described(armada, item))
        assert outcome(item) == ("FAILED", "FailedToStart", code)


def test_images_are_pulled_as_the_policy_says(armada, podman):
    podman("push", BUSYBOX, f"oci:{armada.work}/layout")
    armada.write("registry.py", Path(__file__).with_name("registry.py").read_text())
    registry = armada.spawn("registry.py", "layout", program="/usr/bin/python3")
    registry.await_output("listening")

    def pulls_after(**fields):
        assert (
            output(armada, boxed(box("echo ran", image="127.0.0.1:5000/app", **fields))) == "ran\n"
        )
        return registry.so_far().stdout.count("/v2/app/manifests/")

    first = pulls_after()
    assert first > 0
    assert pulls_after() == first
    assert pulls_after(imagePullPolicy="Always") > first

    # Nothing after a sidecar starts until the sidecar has.
    side = box("true", "side", image="127.0.0.1:5000/missing", restartPolicy="Always")
    item = armada.run_job(boxed(box("echo ran"), initContainers=[side]))
    assert outcome(item) == ("FAILED", "FailedToStart", 126)
    assert re.search("cannot pull the image .*missing.*manifest unknown", described(armada, item))
    assert armada.logs(item["id"]) == ""

    stalled = armada.submit("true", "--image", "127.0.0.1:5000/stalled", "--grace-period", "1h")
    registry.await_output("/stalled/")
    assert list(armada.home.glob("scratch/*/*-downloads/*"))
    armada("cancel", "job", stalled)
    assert armada.ended(stalled)["state"] == "CANCELLED"


# Ending


def test_a_cancel_sends_the_stop_signal_and_waits_for_the_grace_period(armada):
    polite = submit(armada, UNTIL_STOPPED, "--grace-period", "1h")
    other = armada.submit(UNTIL_STOPPED.replace("TERM", "USR1"), "--image", DRESSED)
    until(lambda: armada.logs(other), "the container runs")
    at_once = armada.submit("exec sleep 3600", "--image", BUSYBOX, "--grace-period", "1s")

    armada("cancel", "job", polite, other)
    armada.await_state("RUNNING", at_once)
    armada("cancel", "job", at_once)

    for job_id in (polite, other, at_once):
        assert armada.ended(job_id)["state"] == "CANCELLED"
    assert armada.logs(polite) == armada.logs(other) == "ready\nstopping\n"


def test_a_container_that_ignores_its_deadline_is_killed(armada):
    run(armada, "exec sleep 3600", "--time-limit", "2s", "--grace-period", "1s", code=None)

    assert outcome(armada.jobs()[0])[:2] == ("FAILED", "DeadlineExceeded")


def test_a_container_outlives_the_daemon(armada, podman):
    script = "trap 'echo later; exit 7' USR2; echo ready; sleep 3600 & wait"
    job_id = submit(armada, script)

    armada("daemon", "restart")
    assert armada.states(job_id) == ["RUNNING"]
    armada.crash()
    podman("kill", "--signal=USR2", *podman.containers())
    until(lambda: not podman.containers(), "the container is removed")

    item = armada.ended(job_id)
    assert (*outcome(item), item["attempts"]) == ("FAILED", "Exited", 7, 1)
    assert armada.logs(job_id) == "ready\nlater\n"


def test_containers_go_when_the_supervisor_is_killed_with_no_daemon_there(armada, podman):
    [job_id] = armada.submit_jobs([boxed(box(UNTIL_STOPPED), box(UNTIL_STOPPED, "second"))])
    until(lambda: armada.logs(job_id).count("ready") == 2, "the containers run")
    supervisor = armada.status()["supervisorPid"]

    armada.crash()
    kill(supervisor)

    until(lambda: not podman.containers(), "the containers are removed")
    assert outcome(armada.ended(job_id))[:2] == ("FAILED", "Lost")


@pytest.mark.parametrize("supervisor_too", [False, True])
def test_a_container_goes_when_its_driver_is_killed(armada, podman, supervisor_too):
    job_id = submit(armada, UNTIL_STOPPED)
    supervisor = armada.status()["supervisorPid"]
    [driver] = processes_called("armada-driver")

    if supervisor_too:
        freeze(supervisor)
    kill(driver)
    if supervisor_too:
        kill(supervisor)

    assert outcome(armada.ended(job_id))[:2] == ("FAILED", "Lost")
    assert podman.containers() == []


@pytest.mark.parametrize("dialect", ["podman", "docker"])
def test_an_ordinary_user_is_left_no_file_of_a_containers_users(rootless, dialect):
    if dialect == "docker":
        as_docker(rootless)
    script = "mkdir -m 700 /v/own; touch /v/own/file; id -u"
    main = box(script, volumeMounts=mounts(v="/v"), securityContext={"runAsUser": 1000})

    assert output(rootless, boxed(main, volumes=[{"name": "v", "emptyDir": {}}])) == "1000\n"

    await_no_scratch(rootless)
    assert rootless.execute("podman", "ps", "--all", "--quiet").stdout == ""


def test_a_limit_that_the_engine_ignores_is_logged(rootless):
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        pytest.skip("podman ignores limits only under cgroups v1")

    run(rootless, "true", "--memory", "64Mi")

    assert "limits are not supported" in rootless("daemon", "logs").stdout


# Refusals


def test_with_no_engine_an_image_is_refused(armada_once):
    armada_once.env["PATH"] = str(armada_once.bin_dir)

    result = armada_once("submit", "--image", "alpine", "--", "true", code=2)

    assert re.search("--image: the container runtime needs podman.*install", result.stderr)
    assert armada_once.jobs() == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("runtime: docker", "process.*container"),
        ("container: {engine: bin/podman}", "full path"),
        ("container: {extraArgs: [--shm-size, 1g]}", "one word"),
        ("container: {pauseImage: -x}", "not an image's name"),
    ],
)
def test_a_wrong_setting_is_refused(armada_once, text, problem):
    armada_once.configure(text)

    result = armada_once.execute("armadad", "--check", code=2)

    assert re.search(f"config.yaml:1: .*{problem}", result.stderr)


def test_text_that_an_engine_would_misread_is_refused(armada):
    empty = [{"name": "v", "emptyDir": {}}]
    secret = [{"name": "v", "secret": {"secretName": "s"}}]
    upward = [{"name": "v", "mountPath": "/v", "subPath": "a/../.."}]
    images = [
        "",
        "--privileged",
        "a b",
        "/etc",
        "dir:x",
        "oci-archive:/x.tar",
        "docker://x",
        "a/../b",
    ]
    cases = [
        *((r"\.image: ", boxed(box("", image=image))) for image in images),
        ("Always, IfNotPresent or Never", boxed(box("", imagePullPolicy="always"))),
        ("colon", boxed(box("", volumeMounts=mounts(v="/v:U")), volumes=empty)),
        ("full path", boxed(box("", volumeMounts=mounts(v="v")), volumes=empty)),
        ("leaves its volume", boxed(box("", volumeMounts=upward), volumes=empty)),
        ("no volume 'v'", boxed(box("", volumeMounts=mounts(v="/v")))),
        ("needs Kubernetes", boxed(box("", volumeMounts=mounts(v="/v")), volumes=secret)),
        (r"env\[0\].name", boxed(box("", env=[{"name": "A\nB", "value": ""}]))),
        ("line break", boxed(box("", env=[{"name": "LD_PRELOAD", "value": "a\nb"}]))),
        ("capability", boxed(box("", securityContext={"capabilities": {"drop": ["A,B"]}}))),
    ]

    for problem, spec in cases:
        assert re.search(problem, refusal(armada, spec))

    assert armada.jobs() == []


def test_bytes_that_an_engine_would_alter_are_refused(armada):
    cases = {
        r"the argument 'b\\xff' is not UTF-8": ["--", "echo", b"b\xff"],
        "the value of KEY is not UTF-8": [b"--env=KEY=b\xff", "--", "true"],
    }

    for problem, words in cases.items():
        assert re.search(problem, armada("submit", "--image", BUSYBOX, *words, code=2).stderr)

    assert armada.jobs() == []


def test_an_array_item_that_an_engine_would_alter_fails_to_start(armada):
    words = ["--image", BUSYBOX, "--each-line", "-", "--", "echo", "{}"]

    submitted = armada("submit", "-o", "id", *words, stdin="bö\n".encode() + b"b\xff\n")

    good, bad = map(armada.ended, submitted.stdout.split())
    assert (good["state"], armada.logs(good["id"])) == ("SUCCEEDED", "bö\n")
    assert outcome(bad)[:2] == ("FAILED", "FailedToStart")
    assert "ARMADA_ARRAY_ITEM is not UTF-8" in described(armada, bad)


def test_one_notice_names_what_a_container_is_not_given(armada):
    probed = box("true", livenessProbe={"exec": {"command": ["true"]}})
    spec = boxed(probed, shareProcessNamespace=True, securityContext={"runAsUser": 1})

    result = armada("submit", "-", "--dry-run", stdin=job_file([spec]))

    assert "not honoured in containers: probes, shareProcessNamespace\n" in result.stderr


# Users of the network


def serve(armada, **configuration):
    """Returns the options that send a command to the daemon's port."""
    if configuration:
        armada.configure(json.dumps(configuration))
    armada.start(*PORT)
    return {"env": {"ARMADAURL": armada.status()["grpcAddress"].replace("127.0.0.1", "localhost")}}


AS_NOBODY = {"accounts": {"anonymous": "nobody"}}


@pytest.mark.parametrize("process", [{}, AS_NOBODY], ids=["own account", "other account"])
def test_a_job_from_the_network_gets_no_rights_over_the_host(armada, process):
    port = serve(armada, process=process, container={"accountImages": ["*"]})
    host = [{"name": "v", "hostPath": {"path": str(armada.work)}}]
    part = [{"name": "v", "mountPath": "/v", "subPath": "a"}]
    cases = {
        "hostPath": boxed(box("", volumeMounts=mounts(v="/v")), volumes=host),
        "subPath": boxed(box("", volumeMounts=part), volumes=[{"name": "v", "emptyDir": {}}]),
        "privileged": boxed(
            box(""), initContainers=[box("", "init", securityContext={"privileged": True})]
        ),
        "capabilities": boxed(box("", securityContext={"capabilities": {"add": ["SYS_ADMIN"]}})),
        "seccomp": boxed(box(""), securityContext={"seccompProfile": {"type": "Unconfined"}}),
        "hostPID": boxed(box(""), hostPID=True),
        "hostIPC": boxed(box(""), hostIPC=True),
    }
    if process:
        cases |= {
            "runAsUser": boxed(box("", securityContext={"runAsUser": 0})),
            "runAsGroup": boxed(box(""), securityContext={"runAsGroup": 0}),
            "fsGroup": boxed(box(""), securityContext={"fsGroup": 6}),
            "supplementalGroups": boxed(box(""), securityContext={"supplementalGroups": [0]}),
            "line break": boxed(box("", env=[{"name": "ANY", "value": "a\nb"}])),
        }

    for field, spec in cases.items():
        assert re.search(f"{field}.*; (remove|use|encode)", refusal(armada, spec, **port))

    assert armada.jobs() == []


def test_a_job_under_an_account_runs_as_it_and_only_in_allowed_images(armada):
    allowed = {"accountImages": ["localhost/busy*"]}
    port = serve(armada, process=AS_NOBODY, container=allowed)

    shown = run(armada, "grep -E '^([UG]id|Groups|CapBnd|NoNewPrivs)' /proc/1/status", **port)

    ids = ["65534"] * 4
    rest = ["Groups:", "65534", "CapBnd:", "0" * 16, "NoNewPrivs:", "1"]
    assert shown.stdout.split() == ["Uid:", *ids, "Gid:", *ids, *rest]
    assert "container.accountImages" in refusal(armada, boxed(box("", image=DRESSED)), **port)


def test_a_job_under_an_account_owns_its_checkout(armada):
    app = Repository.create(armada)
    port = serve(armada, process=AS_NOBODY, container={"accountImages": ["*"]})

    shown = app.run("stat -c %u a.txt; cp a.txt out", "--image", BUSYBOX, "--keep=out", **port)

    assert shown.stdout == "65534\n"
    armada("get", "outputs", armada.jobs()[0]["id"], "--to", armada.work / "kept")
    assert armada.lines("kept/out") == ["one"]


def test_a_job_under_an_account_can_write_to_its_working_folder(armada):
    port = serve(armada, process=AS_NOBODY, container={"accountImages": ["*"]})
    spec = keeping("a/b/x", boxed(box("touch x", workingDir="a/b")))

    armada("submit", "-", "--wait", stdin=job_file([spec]), **port)

    assert outcome(armada.jobs()[0]) == ("SUCCEEDED", "Exited", 0)


def test_a_queued_job_is_judged_again_when_it_starts(armada):
    port = serve(armada, node={"cordoned": True})
    job_id = armada("submit", "-o", "id", "--image", BUSYBOX, "--", "true", **port).stdout.strip()

    armada.configure(json.dumps({"process": AS_NOBODY}))
    armada("daemon", "restart")

    item = armada.ended(job_id)
    assert outcome(item)[:2] == ("FAILED", "FailedToStart")
    assert "container.accountImages" in described(armada, item)


def test_a_rootful_engine_does_not_make_an_ordinary_daemons_guests_root(rootless):
    as_docker(rootless)
    port = serve(rootless)

    assert run(rootless, "id -u", **port).stdout == "65534\n"
    assert run(rootless, "id -u").stdout == "0\n"
