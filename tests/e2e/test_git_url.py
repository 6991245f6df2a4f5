"""--git URL@REF, the same from other clients, and whose snapshots a job can reach."""

import base64
import json
import os
import pwd
import shutil
import signal
from pathlib import Path

import pytest

import api_client
from api_client import Client, Code, refusal
from harness import encoded, job, job_file, require, until
from repositories import Repository, await_no_checkout, served, source_of, stored
from test_accounts import LOGINS, PORT, token_of

SHOW = "cat a.txt; git rev-parse HEAD; git status -s"


@pytest.fixture
def app(armada_once):
    return Repository.create(armada_once)


def run(armada, address, script=SHOW, **options):
    return armada("run", "--git", address, "--", "sh", "-ec", script, **options)


def test_the_commit_is_pinned_at_the_submit(armada):
    app = Repository.create(armada)
    pinned = app.head
    app("echo uncommitted > a.txt")
    armada.start(cpus=1)
    gate = armada.gate()
    armada.submit(gate.wait)

    job_id = armada.submit(SHOW, "--git", f"{app.url}@main")
    shutil.rmtree(app.path)
    gate.open()

    armada.ended(job_id)
    assert armada.logs(job_id).split() == ["one", pinned]
    source = source_of(armada, job_id)
    assert [source[key] for key in ("url", "ref", "commit")] == [app.url, "main", pinned]
    text = armada("describe", "job", job_id).stdout
    assert f"{app.url}@main\n" in text
    assert f"{pinned}\n" in text
    await_no_checkout(armada)


def test_every_way_to_name_a_commit(app):
    first = app.head
    app("git tag light; git tag -am note v1; git branch team/main; git tag beef")
    app("git update-ref refs/pull/7/head HEAD")
    second = app.commit("echo two > a.txt")
    refs = ["light", "v1", "team/main", "refs/pull/7/head", "beef", first, first[:8].upper()]
    expected = {
        **{f"{app.url}@{ref}": ["one", first] for ref in refs},
        **{address: ["two", second] for address in (app.url, f"{app.url}@main", "../app")},
        "../app@HEAD~": ["one", first],
    }

    assert {address: run(app.armada, address).stdout.split() for address in expected} == expected


def test_a_path_to_the_current_folder_may_lie_below_the_top(app):
    head = app.commit("mkdir -p src/lib; touch src/lib/b.txt")
    app("echo uncommitted > a.txt")
    where = "git rev-parse --show-prefix HEAD; cat $(git rev-parse --show-cdup)a.txt"

    for path, prefix in [(".", ["src/lib/"]), ("..", ["src/"]), ("../..", [])]:
        result = run(app.armada, f"{path}@HEAD", where, cwd=app.path / "src/lib")
        assert result.stdout.split() == [*prefix, head, "one"]
        assert source_of(app.armada)["url"] == str(app.path)
    assert "not appear to be a git" in run(app.armada, "src@HEAD", cwd=app.path, code=2).stderr


def test_the_job_file_in_the_manual_runs(app):
    manual = (Path(__file__).parents[2] / "docs/git.md").read_text()
    example = manual.split("```yaml\n")[1].split("```")[0]
    app.commit("mkdir -p services/api; echo 'echo built > dist' > services/api/build.sh")

    file = example.replace("https://example.com/app.git", app.url)
    job_id = app.armada("submit", "-", "--wait", "-o", "id", stdin=file).stdout.strip()

    app.armada("get", "outputs", job_id, "--to", "got")
    assert app.armada.lines("got/dist") == ["built"]


def test_a_shallow_clone_and_a_path_with_an_at_sign(app):
    head = app.commit("echo two > a.txt")
    app(f"git clone -q --depth 1 {app.url} ../work/job@2")

    assert run(app.armada, "job@2@HEAD").stdout.split() == ["two", head]
    assert "no branch, tag or commit 'HEAD~'" in run(app.armada, "job@2@HEAD~", code=2).stderr


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("URL@mian", "has no branch, tag or commit 'mian'; did you mean 'main'?"),
        ("../app@nothing-like-it", "has no branch, tag or commit"),
        ("URL@" + "1" * 40, "has no branch, tag or commit"),
        ("URL@abcdef1", "has no branch, tag or commit"),
        ("URL-gone@main", "does not appear to be a git repository"),
        ("../gone@main", "there is no repository at ../gone"),
        ("URL@", "is not of the form URL@REF"),
        ("URL@--all", "is not of the form URL@REF"),
    ],
)
def test_an_unknown_ref_is_refused_before_anything_is_queued(app, address, said):
    address = address.replace("URL", app.url)
    good = job(annotations={"armadactl/git": app.url})
    file = job_file([good, job(annotations={"armadactl/git": address})])

    for flags in ([], ["--dry-run"]):
        refused = app.armada("submit", *flags, "--git", address, "--", "true", code=2).stderr
        assert "--git: " in refused
        assert said in refused
    assert said in app.armada("submit", "-", stdin=file, code=2).stderr
    assert app.armada.jobs() == []


def test_a_snapshot_and_a_url_exclude_each_other(app):
    assert "not both" in app.run("true", "--git", app.url, code=2).stderr


def test_a_commit_is_fetched_once_and_credentials_stay_with_the_client(app):
    with served(app) as server:
        address = server.url.replace("//", "//user:hunter2@") + "@main"
        assert run(app.armada, address).stdout.split() == ["one", app.head]
        server.requests.clear()
        assert "hunter2" not in run(app.armada, address, "cat .git/config").stdout
        assert [path for path in server.requests if "objects" in path] == []
        assert "hunter2" not in run(app.armada, address.replace(".git", "no"), code=2).stderr

    assert source_of(app.armada)["url"] == server.url
    files = [path for path in app.armada.home.rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []


def test_an_interrupted_fetch_leaves_nothing(app):
    temporary = app.armada.folder("tmp")
    with served(app) as server:
        server.gate.clear()
        words = ["submit", "--git", f"{server.url}@{app.head}", "--", "true"]
        submit = app.armada.spawn(*words, env={"TMPDIR": temporary})
        until(lambda: server.requests, "the fetch has begun")
        assert any(temporary.iterdir())

        os.killpg(submit.process.pid, signal.SIGINT)

        submit.finish(-signal.SIGINT)
        until(lambda: not any(temporary.iterdir()), "the clone is gone")
    assert app.armada.jobs() == []


def test_submodules_and_lfs_are_fetched(app):
    require(shutil.which("git-lfs"), "git-lfs")
    armada = app.armada
    library = Repository.create(armada, "library", "echo pinned > l.txt")
    app.commit(
        "git submodule -q add ../library lib; git lfs install --local; git lfs track '*.bin';"
        " head -c 2000000 /dev/urandom > large.bin"
    )
    library.commit("echo later > l.txt")
    script = "cat lib/l.txt; sha256sum large.bin"

    tools = armada.folder("tools")
    for name in ("git", "sed", "basename", "uname"):
        (tools / name).symlink_to(shutil.which(name))
    assert "install git-lfs" in run(armada, app.url, code=2, **path_of(armada, tools)).stderr

    assert run(armada, app.url, script).stdout.strip() == app(script)
    assert app("cat lib/l.txt") == "pinned"


def path_of(armada, *folders):
    return {"env": {"PATH": ":".join(map(str, [armada.bin_dir, *folders]))}}


def test_only_fetching_needs_the_program_git(app):
    bare = path_of(app.armada)

    assert "needs the program git" in run(app.armada, app.url, code=1, **bare).stderr
    assert app.ctl("run", "--git-snapshot", "--", "/bin/cat", "a.txt", **bare).stdout == "one\n"


# Other clients


def from_url(address, script=SHOW, **annotations):
    return job(script, annotations={"armadactl/git": address, **annotations})


def test_any_client_can_name_a_commit_and_it_is_fetched_once(app):
    armada = app.armada
    armada.start()
    with served(app) as server, Client.local(armada) as api:
        ids = api.submit(*[from_url(f"{server.url}@{app.head}")] * 3)
        armada("wait", *ids)
        assert len([path for path in server.requests if app.head[2:] in path]) == 1

        [missing] = api.submit(from_url(f"{server.url}@{'1' * 40}"))
        assert "no branch, tag or commit" in armada.ended(missing)["reason"]
    assert [armada.logs(job_id).split() for job_id in ids] == [["one", app.head]] * 3
    assert source_of(armada, ids[0])["commit"] == app.head
    await_no_checkout(armada)


def test_a_slow_checkout_holds_up_nothing_and_outlives_the_daemon(app):
    armada = app.armada
    armada.start(cpus=4)
    with served(app) as server, Client.local(armada) as api:
        server.gate.clear()
        spec = from_url(f"{server.url}@{app.head}")
        late = from_url(f"{server.url}@{app.head}")
        late["podSpec"]["activeDeadlineSeconds"] = 1
        kept, cancelled, timed_out = api.submit(spec, spec, late)
        armada.await_state("RUNNING", kept, cancelled)
        until(lambda: server.requests, "the fetch has begun")

        armada("run", "--", "true")
        armada("cancel", "job", cancelled)
        assert armada.ended(cancelled)["state"] == "CANCELLED"
        assert "deadline exceeded" in armada.ended(timed_out)["reason"]
        armada.crash()
        server.gate.set()

        assert armada.ended(kept)["attempts"] == 1
    assert armada.logs(kept).split() == ["one", app.head]
    await_no_checkout(armada)


@pytest.mark.parametrize(
    ("annotations", "said"),
    [
        ({"git": "https://127.0.0.1/app@main"}, "only armadactl can pin 'main'"),
        ({"git": "/srv/app@" + "1" * 40}, "only over https, http and git"),
        ({"git": "file:///srv/app@" + "1" * 40}, "only over https, http and git"),
        ({"git": "git@127.0.0.1:app@" + "1" * 40}, "only over https, http and git"),
        ({"git": "https://127.0.0.1/app", "gitCommit": "abc"}, "write all 40 digits"),
        ({"gitSnapshot": "true"}, "only armadactl can take a snapshot"),
        ({"gitSnapshot": "0" * 32}, "has no snapshot"),
        ({"gitSnapshot": "../local/" + "0" * 23}, "is not a snapshot"),
        ({"gitSnapshot": "0" * 32, "gitFolder": "../.."}, "is not a folder of the checkout"),
        ({"gitFolder": "src"}, "the job has no checkout"),
    ],
)
def test_what_other_clients_are_refused(armada_once, annotations, said):
    armada_once.start()
    spec = job(annotations={f"armadactl/{key}": value for key, value in annotations.items()})

    with Client.local(armada_once) as api:
        code, text = refusal(api.submit, spec)

    assert code == Code.INVALID_ARGUMENT
    assert said in text


def put(api, name, data, **fields):
    request = {"queue": "q", "name": name, "data": base64.b64encode(data).decode(), "last": True}
    return api("armadad.v1.Files.PutPart", **{**request, **fields})


def describe_snapshot(**fields):
    return api_client.message("armadad.v1.Snapshot", fields).SerializeToString()


def test_uploads_can_be_repeated_and_are_checked(armada_once):
    armada_once.start()
    name = "a" * 32 + ".file"
    with Client.local(armada_once) as api:
        assert "lacks the start" in refusal(put, api, name, b"x", offset=5)[1]
        for _ in range(2):
            put(api, name, b"abc", last=False)
        assert not api("armadad.v1.Files.FindPart", name=name).found
        for _ in range(2):
            put(api, name, b"def", offset=3)

        assert "not a part's name" in refusal(put, api, f"../{name}", b"")[1]
        snapshot = "b" * 32 + ".snapshot"
        for packs, said in (["c" * 32 + ".pack"], "lacks the part"), (["../x"], "not a valid"):
            data = describe_snapshot(repositories=[{"packs": packs}])
            assert said in refusal(put, api, snapshot, data)[1]

    assert [path.read_bytes() for path in stored(armada_once)] == [b"abcdef"]


@pytest.mark.parametrize("path", ["../../../../work/file", "link/file", ".git/hooks/file"])
def test_a_snapshot_cannot_write_outside_its_files(app, path):
    armada = app.armada
    app(f"ln -s {armada.work} link")
    app.run("true")
    [original] = [part for part in stored(armada) if part.suffix == ".snapshot"]
    part = "a" * 32 + ".file"
    addition = describe_snapshot(largeFiles=[{"path": encoded(path), "part": part}])

    with Client.local(armada) as api:
        put(api, part, b"data")
        put(api, "b" * 32 + ".snapshot", original.read_bytes() + addition)
        [job_id] = api.submit(job(annotations={"armadactl/gitSnapshot": "b" * 32}))

    assert "cannot make the job's checkout" in armada.ended(job_id)["reason"]
    assert list(armada.work.iterdir()) == []


# Over the network


def login(armada, user):
    context = {"armadaUrl": armada.status()["grpcAddress"], "forceNoTls": True}
    context["execAuth"] = {"cmd": "echo", "args": [token_of(user)]}
    return ["--config", armada.write(f"{user}.yaml", json.dumps(context))]


def serve(armada, process):
    rights = {**LOGINS["permissionGroupMapping"], "watch_all_events": ["everyone"]}
    auth = {**LOGINS, "permissionGroupMapping": rights}
    armada.configure(json.dumps({"auth": auth, "process": process}))
    armada.start(*PORT)


def test_a_snapshot_is_its_owners_alone(app):
    armada = app.armada
    serve(armada, {"shareOwnAccount": True})
    assert app.run("cat a.txt", *login(armada, "submitter")).stdout == "one\n"
    theirs = source_of(armada)["snapshot"]
    app("touch local")
    app.run("true")
    local = source_of(armada)["snapshot"]

    def use(user, snapshot, code):
        file = job_file([job(annotations={"armadactl/gitSnapshot": snapshot})])
        return armada("submit", "-", "--wait", *login(armada, user), stdin=file, code=code).stderr

    use("submitter", theirs, 0)
    assert "user guest has no snapshot" in use("guest", theirs, 2)
    assert "user root has no snapshot" in use("root", local, 2)


def test_nothing_is_stored_for_a_user_whose_jobs_cannot_run(app):
    serve(app.armada, {})

    assert "process.accounts" in app.run("true", *login(app.armada, "guest"), code=1).stderr
    assert stored(app.armada) == {}


def test_an_account_gets_a_checkout_of_its_own_and_keeps_only_what_it_can_read(app):
    require(os.getuid() == 0, "root, to switch accounts")
    armada = app.armada
    serve(armada, {"defaultAccount": "nobody"})
    guest = login(armada, "guest")
    script = f"find . -printf '%U\\n' | sort -u; {SHOW}; echo $PWD"
    expected = [str(pwd.getpwnam("nobody").pw_uid), "one", app.head]

    *seen, folder = app.run(f"{script}; cp a.txt out", "--keep", "out", *guest).stdout.split()
    assert seen == expected
    armada("get", "outputs", armada.jobs()[-1]["id"], "--to", ".", *guest)
    assert armada.lines("out") == ["one"]
    until(lambda: not os.path.exists(folder.rsplit("/", 2)[0]), "the checkout is gone")

    with served(app) as server, Client.remote(armada, token_of("guest")) as api:
        [job_id] = api.submit(from_url(f"{server.url}@{app.head}", script))
        armada("wait", job_id)
    assert armada.logs(job_id).split()[:-1] == expected

    # Root could read it.
    failed = app.run("touch out; chmod 0 out", "--keep", "out", *guest, code=125).stderr
    assert "cannot keep the job's outputs: cannot open out: Permission denied" in failed
