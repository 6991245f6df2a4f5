"""--keep and `get outputs`."""

import json
import os

import pytest

from api_client import Client
from harness import FOREVER, UNKNOWN_ID, alive, job, job_file, until
from recorder import Recorder
from repositories import Repository, await_no_checkout


def keep(armada, script, *patterns, flags=()):
    job_id = armada.submit(script, *flags, *(f"--keep={pattern}" for pattern in patterns))
    armada.ended(job_id)
    return job_id


def listed(armada, *arguments):
    files = json.loads(armada("get", "outputs", "-o", "json", *arguments).stdout)
    return [file["path"] for file in files]


def tree(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_outputs_outlast_the_checkout(armada):
    app = Repository.create(armada, script="mkdir sub; touch sub/source")
    large = armada.write("large", os.urandom(3_000_000))
    script = f"""
        mkdir -p out/deep; cp {large} out/deep/large; echo tool > out/tool; chmod +x out/tool
        touch out/empty "out/$(printf 'caf\\351')" scrap; ln -s tool out/link; mkfifo out/pipe
        echo report > report.xml
    """
    job_id = app.at("sub").submit(script, "--keep", "out", "--keep", "*.xml")
    armada("wait", job_id)
    await_no_checkout(armada)
    armada("daemon", "restart")

    table = armada("get", "outputs", job_id, "--to", "new/folder").stdout

    got = armada.work / "new/folder"
    assert tree(got) == {
        "out/deep/large": large.read_bytes(),
        "out/tool": b"tool\n",
        "out/link": b"tool\n",
        "out/empty": b"",
        os.fsdecode(b"out/caf\xe9"): b"",
        "report.xml": b"report\n",
    }
    assert os.readlink(got / "out/link") == "tool"
    assert [(got / name).stat().st_mode & 0o777 for name in ("out/tool", "report.xml")] == [
        0o755,
        0o644,
    ]
    assert "new/folder/out/deep/large\n" in table
    assert len(listed(armada, job_id)) == 6
    assert "out, *.xml\n" in armada("describe", "job", job_id).stdout


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("a.xml", "a.xml"),
        ("./d/", "d/b.xml d/e/c.xml d/e/x.txt"),
        ("*.xml", ".hidden.xml a.xml"),
        ("*/*.xml", "d/b.xml"),
        ("**/?.xml", "a.xml d/b.xml d/e/c.xml"),
        ("d/**/*.txt", "d/e/x.txt"),
        ("[ab].xml", "a.xml"),
        ("odd[1]", "odd[1]"),
        (".", ".hidden.xml a.xml d/b.xml d/e/c.xml d/e/x.txt link odd[1]"),
        (".git/g.xml", ".git/g.xml"),
        ("link/b.xml", ""),
    ],
)
def test_patterns(armada_once, pattern, files):
    script = (
        "mkdir -p d/e .git; ln -s d link;"
        " touch a.xml .hidden.xml d/b.xml d/e/c.xml d/e/x.txt .git/g.xml 'odd[1]'"
    )

    assert listed(armada_once, keep(armada_once, script, pattern, pattern)) == files.split()


def test_a_pattern_that_matches_nothing_is_no_failure(armada):
    job_id = keep(armada, "touch there", "there", "missing/*")

    assert armada.job(job_id)["state"] == "SUCCEEDED"
    assert "left no file that matches missing/*" in armada("get", "outputs", job_id).stderr


def test_each_attempt_of_a_failed_job_keeps_its_own(armada):
    job_id = keep(armada, "echo try >> log; exit 3", "log", flags=["--retries", 1])

    assert armada.job(job_id)["exitCode"] == 3
    armada("get", "outputs", job_id, "--to", "last")
    armada("get", "outputs", job_id, "--to", "first", "--attempt", 1)
    assert (armada.lines("first/log"), armada.lines("last/log")) == (["try"], ["try", "try"])
    assert "has no attempt 3" in armada("get", "outputs", job_id, "--attempt", 3, code=2).stderr


def test_a_cancelled_job_keeps_what_it_wrote_on_its_way_out(armada):
    script = "trap 'echo last > out; exit' TERM; echo $$ > pids; sleep 3600 & wait"
    job_id = armada.submit(script, "--keep", "out")
    armada.await_pids()
    assert "has not ended" in armada("get", "outputs", job_id, code=1).stderr

    armada("cancel", "job", job_id)

    assert armada.ended(job_id)["state"] == "CANCELLED"
    assert listed(armada, job_id) == ["out"]


def test_a_job_stopped_at_its_time_limit_keeps_its_outputs(armada_once):
    armada_once.write("out", "x")
    job_id = keep(armada_once, FOREVER, "out", flags=["--time-limit", "1s"])

    assert listed(armada_once, job_id) == ["out"]


def test_outputs_are_kept_while_the_daemon_is_away(armada):
    gate = armada.gate()
    app = Repository.create(armada)
    job_id = app.submit(f"echo $$ > {armada.work}/pids; {gate.wait}; touch out", "--keep", "out")
    [pid] = armada.await_pids()

    armada.crash()
    gate.open()
    until(lambda: not alive(pid), "the job has ended")
    await_no_checkout(armada)

    assert armada.ended(job_id)["state"] == "SUCCEEDED"
    assert listed(armada, job_id) == ["out"]


def test_a_job_whose_outputs_cannot_be_kept_fails(armada):
    result = armada("run", "--keep", "huge", "--", "truncate", "-s", "65G", "huge", code=125)

    assert "cannot keep the job's outputs: they are more than" in result.stderr
    [failed] = armada.jobs()
    assert failed["state"] == "FAILED"
    assert "could not be kept" in armada("get", "outputs", failed["id"], code=2).stderr


def test_a_job_set(armada):
    app = Repository.create(armada)
    ids = [app.submit(f"echo {n} > {n}.xml", "--job-set", "ci", "--keep", "*.xml") for n in "ab"]
    armada.submit("true", "--job-set", "ci")
    armada("wait", "--job-set", "ci")
    fetch = ["get", "outputs", "--job-set", "ci", "--to"]

    assert armada(*fetch, "apart").stderr == ""
    # As a job that reports on the others would.
    report = armada("run", "--job-set", "ci", "--", "armadactl", *fetch, "all", "--merge")

    assert tree(armada.work / "apart") == {f"{ids[0]}/a.xml": b"a\n", f"{ids[1]}/b.xml": b"b\n"}
    assert tree(armada.work / "all") == {"a.xml": b"a\n", "b.xml": b"b\n"}
    assert report.stderr == ""


def test_nothing_is_replaced_unless_asked(armada):
    first = keep(armada, "echo 1 > a; echo 1 > b", "a", "b")
    second = keep(armada, "echo 2 > b", "b")
    (armada.work / "a").unlink()

    assert "./b exists" in armada("get", "outputs", first, "--to", ".", code=2).stderr
    merged = armada("get", "outputs", first, second, "--to", "m", "--merge", code=2)
    assert "both left b" in merged.stderr
    assert tree(armada.work) == {"b": b"2\n"}

    armada("get", "outputs", first, "--to", ".", "--force")
    assert tree(armada.work) == {"a": b"1\n", "b": b"1\n"}


def test_a_link_of_one_job_does_not_lead_anothers_files_astray(armada):
    elsewhere = armada.folder("elsewhere")
    first = keep(armada, f"ln -s {elsewhere} out", "out")
    second = keep(armada, "rm out; mkdir out; touch out/file", "out")

    armada("get", "outputs", first, second, "--to", "m", "--merge", "--force", code=2)

    assert list(elsewhere.iterdir()) == []


@pytest.mark.parametrize("make", ["ln -s a z", "touch z"])
def test_a_folder_and_a_file_of_one_name_are_refused_before_anything_is_written(armada_once, make):
    armada = armada_once
    plain = keep(armada, f"touch a; {make}", "a", "z")
    folder = keep(armada, "rm z; mkdir z; touch b z/p", "b", "z")
    armada("get", "outputs", plain, "--to", "plain")
    armada("get", "outputs", folder, "--to", "folder")
    before = tree(armada.work)

    for force in ([], ["--force"]):
        for arguments, said in [
            ([plain, folder, "--merge", "--to", "m"], "both left z, but only one as a folder"),
            ([folder, plain, "--merge", "--to", "m"], "both left z, but only one as a folder"),
            ([folder, "--to", "plain"], "plain/z is not a folder"),
            ([plain, "--to", "folder"], "folder/z is a folder"),
        ]:
            assert said in armada("get", "outputs", *arguments, *force, code=2).stderr
    assert tree(armada.work) == before


def test_a_job_that_is_named_twice_counts_once(armada_once):
    job_id = keep(armada_once, "echo 1 > a", "a")

    for folder, flags in [("plain", []), ("merged", ["--merge"])]:
        armada_once("get", "outputs", job_id, job_id.upper(), "--to", folder, *flags)
        assert tree(armada_once.work / folder) == {"a": b"1\n"}


@pytest.mark.parametrize("parent", [".", "../alias"])
def test_the_state_folder_is_never_kept(armada_once, parent):
    armada = armada_once
    (armada.work / "../alias").symlink_to(armada.work)
    armada.env["ARMADA_HOME"] = os.path.normpath(armada.work / parent / ".armada")
    armada.start()

    job_id = keep(armada, "test -f .armada/log.db && touch own", "**", ".armada/log.db")

    assert listed(armada, job_id) == ["own"]


def test_patterns_start_from_the_jobs_folder_whatever_its_working_dir(armada_once):
    app = Repository.create(armada_once)
    annotations = {
        "armadactl/gitSnapshot": "true",
        "armadactl/gitFolder": "sub",
        "armadactl/outputs": "w/x.txt\ny.txt",
    }
    spec = job("touch x.txt y.txt", annotations=annotations)
    spec["podSpec"]["containers"][0]["workingDir"] = "w"

    job_id = app.ctl("submit", "-", "--wait", "-o", "id", stdin=job_file([spec])).stdout.strip()

    assert listed(armada_once, job_id) == ["w/x.txt"]
    assert "no file that matches y.txt" in armada_once("get", "outputs", job_id).stderr


def test_any_client_can_declare_outputs(armada):
    armada.start()
    with Client.local(armada) as api:
        [job_id] = api.submit(job("touch a b c", annotations={"armadactl/outputs": "a\r\n\n c \n"}))
    armada("wait", job_id)

    assert listed(armada, job_id) == ["a", "c"]


def test_a_server_with_only_armadas_api(armada_once):
    app = Repository.create(armada_once)
    with Recorder() as server:
        submit = ["submit", "--armadaUrl", server.url]

        assert "cannot do this" in app.ctl(*submit, "--git-snapshot", "--", "true", code=1).stderr
        assert "armadactl/outputs" in app.ctl(*submit, "--keep", "x", "--", "true", code=1).stderr
        assert server.take_calls() == []


def test_refusals(armada_once):
    armada = armada_once
    for pattern in ("/etc/passwd", "../x", "a/../../x"):
        refused = armada("submit", "--keep", pattern, "--", "true", code=2).stderr
        assert f"--keep: '{pattern}' is outside the job's folder" in refused
    assert "--keep" in armada("submit", "--keep", "", "--", "true", code=2).stderr
    assert armada.jobs() == []

    plain = keep(armada, "true")
    for arguments, said in [
        ([plain], "declares no outputs"),
        (["--job-set", "default"], "has left outputs"),
        (["--job-set", "unknown"], "has no jobs"),
        ([UNKNOWN_ID], UNKNOWN_ID),
        ([], "give job ids or --job-set"),
        ([plain, "--force"], "need --to"),
        ([plain, "--attempt", "0"], "--attempt"),
    ]:
        assert said in armada("get", "outputs", *arguments, code=2).stderr
