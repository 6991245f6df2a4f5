"""Jobs on plain machines that have joined a control plane, and their logs and files."""

import hashlib
import json
import os
import pwd
import signal

import pytest
from test_preemption import CLASSES, HIGH

from api_client import Client
from cluster import Cluster, Proxy
from harness import (
    FOREVER,
    MIB,
    alive,
    container,
    gang,
    hold_memory,
    kill,
    outcome,
    pod,
    require,
    until,
)
from podman import BUSYBOX, Podman
from repositories import Repository, served
from rest_client import Rest
from test_accounts import LOGINS, token_of

AS_PROCESSES = {"armadactl/runtime": "process"}
GUEST = f"auth: {json.dumps(LOGINS)}\n"


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture
def cluster(armada):
    return Cluster(armada)


@pytest.fixture
def one(cluster):
    return cluster.join("one", "--cpus", 4)


def run(armada, script, *options, **keywords):
    return armada("run", *options, "--", "sh", "-ec", script, **keywords)


def note(armada, text, name="steps"):
    """A command that appends to a file of the sandbox's, from whatever folder."""
    return f"echo {text} >> {armada.work / name}"


def on_host(*containers, annotations=None, **fields):
    return {**pod(*containers, **fields), "annotations": AS_PROCESSES | (annotations or {})}


def submit_as_guest(armada, cluster, *command):
    context = {"armadaUrl": cluster.address, "caPath": str(cluster.ca_file)}
    context["execAuth"] = {"cmd": "echo", "args": [token_of("guest")]}
    config = armada.write("guest.yaml", json.dumps(context))
    return armada("--config", config, "submit", "-o", "id", "--", *command).stdout.strip()


def kept(executor):
    return list(executor.state.glob("blobs/runs/*"))


def await_clean(executor):
    until(
        lambda: not kept(executor) and not any(executor.state.glob("scratch/*")),
        "the executor has removed what its runs left",
    )


def digest(data):
    return hashlib.sha256(data).hexdigest()


# Runs


def test_a_job_runs_in_a_scratch_folder_and_gets_nothing_of_its_submitters(armada):
    one = Cluster(armada).join("one")
    script = 'pwd; echo "$HOME ${SECRET-unset} $GIVEN"; echo $ARMADA_JOB_ID; echo wrong >&2'

    result = run(armada, script, "--env", "GIVEN=yes", env={"SECRET": "kept-at-home"})

    folder, variables, job_id = result.stdout.splitlines()
    assert os.path.dirname(folder) == str(one.state / "scratch")
    assert variables == f"{folder} unset yes"
    assert result.stderr.endswith("wrong\n")
    assert outcome(armada.job(job_id)) == ("SUCCEEDED", "Exited", 0)
    await_clean(one)
    files = [path for path in one.state.rglob("*") if path.is_file()]
    assert not any(b"kept-at-home" in path.read_bytes() for path in files)
    one.stop()
    assert armada("logs", job_id).stdout == result.stdout


def test_each_way_to_fail_keeps_its_cause(armada, one):
    exits = armada.submit("echo last words; exit 7")
    hungry = armada.submit(hold_memory(200, then="time.sleep(3600)"), "--memory", "64Mi")
    late = armada.submit(FOREVER, "--time-limit", "1s")
    missing = armada("submit", "-o", "id", "--", "no-such-program").stdout.strip()

    assert outcome(armada.ended(exits)) == ("FAILED", "Exited", 7)
    assert armada.logs(exits) == "last words\n"
    assert outcome(armada.ended(hungry)) == ("FAILED", "OutOfMemory", 137)
    assert outcome(armada.ended(late)) == ("FAILED", "DeadlineExceeded", 128 + signal.SIGTERM)
    assert outcome(armada.ended(missing)) == ("FAILED", "FailedToStart", 127)
    await_clean(one)


def test_a_cancelled_job_is_stopped_and_its_last_words_are_kept(armada, one):
    script = f"trap 'echo stopping; exit 1' TERM; sleep 3600 & {note(armada, '$!', 'pids')}; wait"
    job_id = armada.submit(script)
    [child] = armada.await_pids()

    armada("cancel", "job", job_id)

    assert armada.ended(job_id)["state"] == "CANCELLED"
    assert not alive(child)
    assert armada.logs(job_id) == "stopping\n"
    await_clean(one)


def test_an_urgent_job_starts_once_its_victim_has_gone(armada):
    Cluster(armada, CLASSES).join("one", "--cpus", 1)
    stop = f"{note(armada, 'gone')}; exit 143"
    victim = armada.submit(f"trap '{stop}' TERM; {note(armada, 'started')}; sleep 3600 & wait")
    armada.await_lines("steps")

    run(armada, note(armada, "urgent"), *HIGH)

    assert armada.lines("steps") == ["started", "gone", "urgent"]
    assert armada.ended(victim)["state"] == "PREEMPTED"


def test_a_gang_spans_two_machines(armada, cluster):
    machines = [cluster.join(name, "--cpus", 1) for name in ("one", "two")]
    gate = armada.gate()
    script = f"{note(armada, '$PWD')}; {gate.wait}"
    member = on_host(container(script), annotations=gang("pair", 2))

    ids = armada.submit_jobs([member, member])

    folders = armada.await_lines("steps", 2)
    assert sorted(map(os.path.dirname, folders)) == [str(m.state / "scratch") for m in machines]
    gate.open()
    armada("wait", *ids)


def test_the_elements_of_an_array_each_have_their_own_output(armada, one):
    items = armada.write("items", "".join(f"item-{i}\n" for i in range(40)))
    armada.submit('echo "$ARMADA_ARRAY_ITEM"', "--each-line", items, "--job-set", "s")

    lines = armada("wait", "--job-set", "s", "--logs").stdout.splitlines()

    said = [line.split()[-1] for line in lines if line.startswith("[")]
    assert sorted(said) == sorted(items.read_text().split())
    await_clean(one)


def test_gpus_are_handed_out(armada, cluster):
    require(not os.path.exists("/proc/driver/nvidia"), "a machine with no GPU of its own")
    cluster.join("one", config="node: {gpus: [3, 5]}")

    assert run(armada, "echo $CUDA_VISIBLE_DEVICES", "--gpu", 2).stdout == "3,5\n"


def test_a_job_that_names_a_folder_of_its_submitters_machine_is_given_back(armada):
    cluster = Cluster(armada, "node: {resources: {cpu: 1}}", run_jobs_here=True)
    cluster.join("one", "--cpus", 4)
    folder = armada.work / "absent"
    resources = {"requests": {"cpu": 2}}

    item = armada.run_job(on_host(container("true", workingDir=str(folder), resources=resources)))

    assert item["state"] == "FAILED"
    assert "would be a folder of the host" in armada("describe", "job", item["id"]).stdout
    assert not folder.exists()


def test_another_users_job_runs_only_where_that_user_has_an_account(armada):
    require(os.getuid() == 0, "root, to run a job under another account")
    cluster = Cluster(armada, GUEST)
    # The smallest that fits is tried first.
    cluster.join("closed", "--cpus", 1)
    cluster.join("choosy", "--cpus", 2, config="process: {accounts: {other: nobody}}")
    cluster.join("open", "--cpus", 3, "--account", "nobody")

    job_id = submit_as_guest(armada, cluster, "id", "-u")

    item = armada.ended(job_id)
    assert (item["state"], item["attempts"]) == ("SUCCEEDED", 2)
    assert armada.logs(job_id) == f"{pwd.getpwnam('nobody').pw_uid}\n"
    assert "user guest has no account" in armada("describe", "job", job_id).stdout


def test_the_control_planes_own_node_is_passed_over_for_what_it_cannot_run(armada):
    cluster = Cluster(armada, GUEST + "node: {resources: {cpu: 1}}\n", run_jobs_here=True)
    cluster.join("one", "--cpus", 4, "--share-own-account")

    item = armada.ended(submit_as_guest(armada, cluster, "true"))

    assert (item["state"], item["executor"], item["attempts"]) == ("SUCCEEDED", "one", 1)


def test_a_job_runs_in_a_container(armada):
    podman = Podman()
    try:
        podman.start()
        armada.prefix = podman.prefix()
        cluster = Cluster(armada)
        cluster.join("bare", "--cpus", 1, config="container: {engine: none}")
        one = cluster.join("one", "--cpus", 2)

        result = run(armada, "readlink /bin/sh; exit 3", "--image", BUSYBOX, code=3)

        assert result.stdout == "busybox\n"
        assert armada.jobs()[0]["attempts"] == 1
        await_clean(one)
        assert podman.containers() == []
    finally:
        for executor in armada.root.glob("executor-*/executor"):
            armada.execute("armadad", "--home", executor.parent, "executor", "stop", code=None)
        armada("daemon", "stop", "--cancel-jobs", code=None)
        podman.close()


# Failures


def test_jobs_outlive_their_executor_and_run_once(armada, one):
    first, second = armada.gate(), armada.gate()
    ends = armada.submit(f"{note(armada, '$$', 'pids')}; echo a; {first.wait}; echo b; exit 5")
    [pid] = armada.await_pids()
    stays = armada.submit(f"echo c; {note(armada, 'started')}; {second.wait}; echo d")
    reader = armada.spawn("logs", "-f", stays)
    reader.await_output("c\n")

    one.crash()
    first.open()
    until(lambda: not alive(pid), "the first job has ended")
    one.start()

    assert outcome(armada.ended(ends)) == ("FAILED", "Exited", 5)
    assert armada.logs(ends) == "a\nb\n"
    second.open()
    assert reader.finish().stdout == "c\nd\n"
    assert (len(armada.lines("pids")), len(armada.lines("steps"))) == (1, 1)
    assert [item["attempts"] for item in armada.jobs()] == [1, 1]
    await_clean(one)


def test_no_short_job_is_lost_or_repeated_wherever_the_executor_is_killed(armada, one):
    index = "$ARMADA_ARRAY_INDEX"
    armada.submit(f"{note(armada, index)}; echo {index}", "--array", "1-300", "--job-set", "s")

    for count in range(20, 300, 40):
        armada.await_lines("steps", count)
        one.crash()
        one.start()

    lines = armada("wait", "--job-set", "s", "--logs").stdout.splitlines()
    said = [line.split()[-1] for line in lines if line.startswith("[")]
    assert sorted(map(int, said)) == sorted(map(int, armada.lines("steps"))) == [*range(1, 301)]
    await_clean(one)


def test_a_run_whose_supervisor_died_is_lost_and_keeps_its_logs(armada, one):
    pids = [note(armada, pid, "pids") for pid in ("$PPID", "$$")]
    job_id = armada.submit(f"echo so far; {pids[0]}; {pids[1]}; {FOREVER}")
    supervisor, pid = armada.await_pids(count=2)

    kill(supervisor)

    assert outcome(armada.ended(job_id))[:2] == ("FAILED", "Lost")
    assert not alive(pid)
    assert armada.logs(job_id) == "so far\n"
    assert run(armada, "echo next").stdout == "next\n"


def test_a_follower_goes_on_after_the_control_plane_has_crashed(armada, one):
    gate = armada.gate()
    follower = armada.spawn("run", "--", "sh", "-c", f"echo before; {gate.wait}; echo after")
    follower.await_output("before")

    armada.crash()
    gate.open()

    assert follower.finish().stdout == "before\nafter\n"


def test_readers_are_told_of_an_executor_that_does_not_answer(armada, cluster):
    gate = armada.gate()
    with Proxy(cluster.port) as proxy:
        cluster.join("one", address=proxy.address)
        job_id = armada.submit(f"echo early; {note(armada, 'a')}; {gate.wait}; echo late")
        armada.await_lines("steps")
        assert armada.logs(job_id) == "early\n"

        proxy.cut()
        gate.open()
        follower = armada.spawn("logs", "-f", job_id)
        result = armada("logs", job_id)

        assert result.stdout == "early\n"
        assert "executor one does not answer" in result.stderr
        follower.await_output("executor one does not answer")
        proxy.mend()
        assert follower.finish().stdout == "early\nlate\n"


def test_the_logs_of_a_run_that_was_lost_with_its_machine_are_said_to_be_missing(armada):
    one = Cluster(armada, "cluster: {lease: 3s}").join("one")
    job_id = armada.submit(f"echo unsent; {FOREVER}")
    armada.await_state("RUNNING", job_id)

    one.crash()

    assert armada.ended(job_id)["cause"] == "Lost"
    result = armada("logs", job_id)
    assert result.stdout == ""
    assert "never came from executor one" in result.stderr
    one.start()
    await_clean(one)


# Logs


def test_logs_stay_on_the_machine_until_they_are_read_or_the_run_ends(armada, one):
    gate = armada.gate()
    job_id = armada.submit(f"echo out; echo err >&2; {note(armada, 'a')}; {gate.wait}; echo more")
    armada.await_lines("steps")
    armada.await_state("RUNNING", job_id)
    assert not any(armada.home.glob("blobs/logs/*/*"))

    result = armada("logs", job_id)

    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    gate.open()
    armada.ended(job_id)
    assert armada.logs(job_id) == "out\nmore\n"
    armada("prune", "--logs-only", "--all")
    assert "were pruned" in armada("logs", job_id, code=2).stderr


def test_a_silent_job_sends_no_file(armada, one):
    job_id = armada.ended(armada.submit("true"))["id"]

    result = armada("logs", job_id)

    assert (result.stdout, result.stderr) == ("", "")
    assert not any(armada.home.glob("blobs/logs/*/*"))


def test_a_follower_gets_each_line_as_it_is_written_and_every_attempt(armada, one):
    gates = [armada.gate(), armada.gate()]
    again = f"[ $(wc -l < {armada.work}/steps) = 2 ]"
    script = f"echo a; {gates[0].wait}; echo b; {gates[1].wait}; {note(armada, 'x')}; {again}"
    follower = armada.spawn("run", "--retries", 1, "--", "sh", "-c", script)

    follower.await_output("a\n")
    gates[0].open()
    follower.await_output("b\n")
    gates[1].open()

    assert follower.finish().stdout == "a\nb\na\nb\n"


def test_what_was_read_stays_when_a_job_opens_its_output_anew(armada, one):
    gates = [armada.gate(), armada.gate()]
    script = f"echo one; {gates[0].wait}; echo two > /dev/stdout; {gates[1].wait}; echo three"
    job_id = armada.submit(script)
    follower = armada.spawn("logs", "-f", job_id)
    follower.await_output("one")

    gates[0].open()
    follower.await_output("two")
    until(lambda: len(kept(one)) == 3 and b"two" in saved(one), "its progress is saved")
    one.crash()
    one.start()
    gates[1].open()

    assert follower.finish().stdout == armada.logs(job_id) == "one\ntwo\nthree\n"


def saved(executor):
    return b"".join(path.read_bytes() for path in executor.state.glob("blobs/runs/*.sent"))


def test_large_logs_arrive_whole_though_the_executor_is_killed_midway(armada, one):
    data = armada.write("data", os.urandom(48 * MIB))
    job_id = armada.submit(f"cat {data}; head -c {MIB} {data} >&2")
    until(lambda: any(armada.home.glob("blobs/logs/*/*")), "the first piece has come")

    one.crash()
    one.start()

    assert armada.ended(job_id)["state"] == "SUCCEEDED"
    result = armada("logs", job_id)
    assert digest(result.raw_stdout) == digest(data.read_bytes())
    assert result.raw_stderr == data.read_bytes()[:MIB]
    await_clean(one)


def test_what_the_control_plane_has_lost_is_sent_again(armada, one):
    gate = armada.gate()
    job_id = armada.submit(f"echo first; {note(armada, 'a')}; {gate.wait}; echo second")
    armada.await_lines("steps")
    assert armada.logs(job_id) == "first\n"
    until(lambda: saved(one), "its progress is saved")

    for path in armada.home.glob("blobs/logs/*/*"):
        path.write_bytes(b"")  # As a power cut may leave it.
    gate.open()

    armada.ended(job_id)
    assert armada.logs(job_id) == "first\nsecond\n"


def test_each_container_has_its_own_logs(armada, one):
    spec = on_host(
        container("true", "quiet"),
        container("echo from b", "b"),
        initContainers=[container("true", "setup")],
    )

    job_id = armada.run_job(spec)["id"]

    assert armada.logs(job_id, "--container", "b") == armada.logs(job_id) == "from b\n"
    assert armada.logs(job_id, "--container", "quiet") == ""


def test_armadas_api_reads_a_running_job_over_grpc_and_rest(armada):
    cluster = Cluster(armada, "server: {httpListen: '127.0.0.1:0'}\nauth: {anonymousAuth: true}\n")
    cluster.join("one")
    gate = armada.gate()
    job_id = armada.submit(f"echo one; {note(armada, 'a')}; {gate.wait}; echo two; {FOREVER}")
    armada.await_lines("steps")

    with Client.local(armada) as api:
        reply = until(lambda: api("binoculars.Binoculars.Logs", jobId=job_id).log, "it has a line")
    gate.open()

    assert [line.line for line in reply] == ["one"]
    rest = Rest(armada, "--cacert", cluster.ca_file, scheme="https")

    def lines():
        reply = rest("POST", "/v1/binoculars/log", {"jobId": job_id})
        return [line["line"] for line in reply["log"]]

    until(lambda: lines() == ["one", "two"], "REST gives both lines")


# Checkouts and outputs


def parts(executor):
    return {path: path.stat().st_ino for path in executor.state.glob("blobs/snapshots/*/*")}


def test_a_snapshot_is_copied_once_and_an_edit_copies_only_what_changed(armada, one):
    app = Repository.create(armada)
    app(f"head -c {3 * MIB} /dev/urandom > large; echo edited > a.txt")
    large = digest((app.path / "large").read_bytes())
    script = "cat a.txt; sha256sum < large; git rev-parse HEAD"

    app.submit(script, "--array", "1-4", "--job-set", "s")
    armada("wait", "--job-set", "s")

    for item in armada.jobs():
        assert armada.logs(item["id"]).split() == ["edited", large, "-", app.head]
    before = parts(one)
    assert {path.name for path in before} == {p.name for p in armada.home.glob("blobs/snap*/*/*")}
    app("echo again > a.txt")
    assert app.run(script).stdout.split()[:2] == ["again", large]
    assert before.items() < parts(one).items()
    await_clean(one)


def test_a_copy_that_lacks_a_part_is_made_whole(armada, one):
    app = Repository.create(armada)
    app.run("true")
    for path in one.state.glob("blobs/snapshots/*/*.pack"):
        path.unlink()

    assert app.run("cat a.txt").stdout == "one\n"


def test_a_commit_comes_from_the_control_plane_or_else_from_its_url(armada, one):
    app = Repository.create(armada)
    assert run(armada, "cat a.txt", "--git", f"{app.url}@main").stdout == "one\n"

    commit = app.commit("echo two > a.txt")
    with served(app) as server, Client.local(armada) as api:
        source = {"armadactl/git": f"{server.url}@{commit}"}
        [job_id] = api.submit(on_host(container("cat a.txt"), annotations=source))
        armada.ended(job_id)

    assert armada.logs(job_id) == "two\n"


def test_a_snapshot_that_is_gone_fails_the_job_and_says_so(armada, cluster):
    one = cluster.join("one")
    one.stop()
    job_id = Repository.create(armada).submit("true")
    for path in armada.home.glob("blobs/snapshots/*/*.pack"):
        path.unlink()

    one.start()

    assert armada.ended(job_id)["cause"] == "FailedToStart"
    assert "no longer stored" in armada("describe", "job", job_id).stdout


def test_a_job_is_cancelled_while_its_snapshot_is_on_the_way(armada, one):
    one.stop()
    job_id = Repository.create(armada).submit(note(armada, "ran"))
    for path in armada.home.glob("blobs/snapshots/*/*.pack"):
        os.truncate(path, 4096 * MIB)  # It takes no room, and long to copy.
    one.start()
    until(lambda: any(one.state.glob("blobs/snapshots/*/*.draft")), "the copy has begun")

    armada("cancel", "job", job_id)

    assert armada.ended(job_id)["state"] == "CANCELLED"
    until(lambda: not any(one.state.glob("blobs/snapshots/*/*.draft")), "the draft is gone")
    assert armada.lines("steps") == []


def test_outputs_come_back_whether_or_not_the_job_succeeded(armada, one):
    data = armada.write("data", os.urandom(3 * MIB))
    script = f"mkdir out; cp {data} out/large; echo small > out/small; touch left; exit 1"
    job_id = armada.submit(script, "--keep", "out")
    assert outcome(armada.ended(job_id)) == ("FAILED", "Exited", 1)
    await_clean(one)

    armada("get", "outputs", job_id, "--to", "saved")

    saved_to = armada.work / "saved"
    assert {str(p.relative_to(saved_to)) for p in saved_to.rglob("*")} == {
        "out",
        "out/large",
        "out/small",
    }
    assert digest((saved_to / "out/large").read_bytes()) == digest(data.read_bytes())
    assert armada("logs", job_id).stdout == ""


def test_a_control_plane_that_cannot_store_files_lets_the_job_end_and_says_so(armada, one):
    (armada.home / "blobs").mkdir(exist_ok=True)
    for kind in ("logs", "outputs"):
        (armada.home / "blobs" / kind).write_text("in the way")

    item = armada.ended(armada.submit("echo said; touch made", "--keep", "made"))

    assert outcome(item) == ("FAILED", "Exited", 125)
    assert "cannot keep the job's outputs" in armada("describe", "job", item["id"]).stdout
    (armada.home / "blobs/logs").unlink()
    assert "never came from executor one" in armada("logs", item["id"]).stderr
    await_clean(one)
