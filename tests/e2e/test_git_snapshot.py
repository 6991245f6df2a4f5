"""--git-snapshot: jobs see the working tree as it was at the submit."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import MIB, job, job_file, require, until
from repositories import Repository, await_no_checkout, source_of, stored

# All of a tree that a job could tell apart.
FINGERPRINT = (
    "find . -name .git -prune -o ! -type d -printf '%p %y %l' "
    r"\( -perm -100 -printf ' x' -o -true \) -printf '\n' | LC_ALL=C sort; "
    "find . -name .git -prune -o -type f -exec sha256sum {} + | LC_ALL=C sort"
)
FILES = "find . -name .git -prune -o ! -type d -printf '%P\\n' | LC_ALL=C sort"


@pytest.fixture
def app(armada):
    return Repository.create(armada)


@pytest.fixture
def app_once(armada_once):
    return Repository.create(armada_once)


def assert_same_tree(tree):
    result = tree.run(f"{FINGERPRINT}; git rev-parse HEAD")
    assert result.stdout.strip() == tree(f"{FINGERPRINT}; git rev-parse HEAD")
    return result


def test_a_job_sees_the_tree_as_it_was_at_the_submit(armada, app):
    app.commit("echo '*.log' > .gitignore; echo old > edited; touch deleted")
    app("echo new > edited; rm deleted; echo fresh > untracked; echo noise > ignored.log")
    armada.start(cpus=1)
    gate = armada.gate()
    armada.submit(gate.wait)

    job_id = app.submit(f"{FILES}; cat a.txt edited untracked; echo spoilt > a.txt")
    app.commit("echo later > edited; rm untracked; touch deleted")
    app("mv .git ../elsewhere")
    gate.open()

    assert armada.ended(job_id)["state"] == "SUCCEEDED"
    names = [".gitignore", "a.txt", "edited", "untracked"]
    assert armada.logs(job_id).split() == [*names, "one", "new", "fresh"]
    assert app("cat a.txt") == "one"
    await_no_checkout(armada)


def test_the_repository_is_left_as_it_was(armada, app):
    app("echo stashed > a.txt; git stash -q; echo staged > a.txt; git add a.txt; echo x > a.txt")
    app("echo new > untracked")
    temporary = armada.folder("tmp")

    def contents():
        return {path: path.is_dir() or path.read_bytes() for path in app.path.rglob("*")}

    before = contents()
    app.run("true", env={"TMPDIR": temporary})

    assert contents() == before
    assert list(temporary.iterdir()) == []


def test_git_in_the_job_says_what_it_said_at_the_submit(armada, app):
    app.commit("touch kept gone; echo '*.o' > .gitignore")
    app("git switch -qc topic; echo staged > a.txt; touch added forced.o; git add -f .")
    app("echo more >> a.txt; rm gone; touch untracked")
    # The first believes the index, and does not look at the files' content.
    ask = "git diff-files --name-only; git status -sb; git diff; git diff --cached; git log -1"

    assert app.run(f"{ask}; git fsck --no-dangling").stdout.strip() == app(ask)


@pytest.mark.parametrize(
    ("make", "here", "there"),
    [
        ("git sparse-checkout set --no-cone /.none", "", " D a.txt"),
        ("git update-index --skip-worktree a.txt; echo other > a.txt", "", " M a.txt"),
        ("git update-index --assume-unchanged a.txt; echo other > a.txt", "", " M a.txt"),
        ("git config core.autocrlf true; rm a.txt; git checkout -q a.txt", "", " M a.txt"),
        ("git config core.fileMode false; chmod +x a.txt", "", " M a.txt"),
        ("echo new > new; git add -N new", "A new", "AM new"),
    ],
)
def test_where_git_status_differs_as_the_manual_says(app_once, make, here, there):
    app_once(make)

    assert (app_once("git status -s"), app_once.run("git status -s").stdout) == (here, there + "\n")


def test_describe_shows_the_commit(armada, app):
    clean = app.submit("true")
    app("echo two > a.txt")
    dirty = app.submit("true")

    source = source_of(armada, clean)
    assert source == {
        **dict.fromkeys(["url", "ref", "folder"]),
        "commit": app.head,
        "dirty": False,
        "snapshot": source["snapshot"],
    }
    assert source_of(armada, dirty)["dirty"]
    assert f"{app.head}\n" in armada("describe", "job", clean).stdout
    assert f"{app.head}, with uncommitted changes\n" in armada("describe", "job", dirty).stdout
    assert source_of(armada, armada.submit("true")) is None


@pytest.mark.parametrize(
    ("change", "dirty"),
    [
        ("touch a.txt", False),
        ("mkdir empty; mkfifo pipe", False),
        ("touch new", True),
        ("rm a.txt", True),
        ("chmod +x a.txt", True),
        ("echo two > a.txt; git add a.txt; echo one > a.txt", True),
        # The same size and the same time as the index has.
        ("touch -r a.txt ../work/t; echo two > a.txt; touch -r ../work/t a.txt", True),
        ("git update-index --assume-unchanged a.txt; echo other > a.txt", True),
    ],
)
def test_changes(app_once, change, dirty):
    app_once(change)

    seen = app_once.run("cat a.txt || true").stdout.strip()

    assert (seen, source_of(app_once.armada)["dirty"]) == (app_once("cat a.txt || true"), dirty)


def test_odd_files_arrive_as_they_are(app):
    app.commit(
        r"""
        printf '*.crlf text eol=crlf\n*.id ident\n*.rot filter=rot\n' > .gitattributes
        git config filter.rot.clean 'tr a-z b-za'; git config filter.rot.smudge 'tr b-za a-z'
        printf 'a\r\nb\r\n' > dos.crlf; echo '$Id$' > x.id; echo secret > same-size.rot
        touch -d 2020-01-01 dos.crlf same-size.rot
        mkdir was-folder; touch was-folder/x was-file empty
        head -c 2000000 /dev/urandom > tracked.bin; cp tracked.bin edited.bin
        """
    )
    app(
        r"""
        rm -r was-folder was-file x.id; git checkout -q x.id
        touch was-folder; mkdir was-file; touch was-file/x
        touch -- "$(printf 'caf\351')" "$(printf 'two\nlines')" 'a b' -rf 'back\slash' '*'
        ln -s a.txt link; ln -s /etc outside; ln -s nowhere dangling
        printf '#!/bin/sh\n' > tool; chmod +x tool
        mkdir -p big/er; head -c 3000000 /dev/urandom > big/er/tool; chmod +x big/er/tool
        printf x | dd of=edited.bin conv=notrunc status=none; printf y >> edited.bin
        """
    )

    assert_same_tree(app)


@pytest.mark.parametrize(
    "file", ["sub/.gitattributes", ".git/info/attributes", "~/.config/git/attributes", "~/chosen"]
)
def test_a_filter_that_keeps_the_size_is_noticed_wherever_it_is_set(app_once, file):
    app_once.commit(
        f"""
        mkdir -p sub ~/.config/git; echo '*.rot filter=rot' > {file}
        test ! -e ~/chosen || git config core.attributesFile ~/chosen
        git config filter.rot.clean 'tr a-z b-za'; echo secret > sub/x.rot
        touch -d 2020-01-01 sub/x.rot
        """
    )

    assert app_once.run("cat sub/x.rot; git show :sub/x.rot").stdout == "secret\ntfdsfu\n"


def test_the_same_files_are_ignored_as_by_git(app_once):
    app_once(
        r"""
        printf '*.log\nbuild/\n/top\ndata/*\n!data/keep\n**/gen/*.c\ncache\n' > .gitignore
        mkdir -p sub/deep build data/x sub/gen own sub/cache other/cache
        printf '!wanted.log\r\n!cache/\r\nlocal\r\n' > sub/.gitignore
        printf '*\n!.gitignore\n!*.txt\n' > own/.gitignore
        echo excluded >> .git/info/exclude
        mkdir -p ~/.config/git; echo '*.swp' > ~/.config/git/ignore
        touch x.log wanted.log sub/wanted.log sub/deep/wanted.log sub/no.log build/out build/forced
        touch top sub/top data/keep data/drop data/x/keep sub/gen/a.c sub/gen/a.h excluded a.swp
        touch local sub/local own/a.txt own/a.bin sub/cache/in sub/cache/no.log other/cache/in
        git add -f build/forced
        """
    )

    expected = app_once("git ls-files -co --exclude-standard | LC_ALL=C sort")

    assert {"sub/wanted.log", "sub/cache/in", "build/forced"} < set(expected.split())
    assert app_once.run(FILES).stdout.strip() == expected


@pytest.mark.parametrize(
    ("make", "left"),
    [
        ("export GIT_CONFIG_GLOBAL=~/other", "usual"),
        ("export GIT_CONFIG_GLOBAL=~/other GIT_CONFIG=/dev/null", "usual"),
        (
            "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.excludesFile"
            " GIT_CONFIG_VALUE_0=~/rules",
            "usual",
        ),
        (
            "git config extensions.worktreeConfig true;"
            " git config --worktree core.excludesFile ~/rules",
            "usual",
        ),
        (
            "git remote add origin /srv/app;"
            " git config --global 'includeIf.hasconfig:remote.*.url:/srv/**.path' ~/other",
            "usual",
        ),
        (r"""cp ~/rules '.git/a "\b'; git config core.excludesFile '.git/a "\b'""", "usual"),
        ("cp ~/other ~/.gitconfig; export GIT_CONFIG_GLOBAL=/dev/null", "secret"),
        ("git config core.excludesFile ''", "secret usual"),
    ],
    ids=["global", "config", "count", "worktree", "hasconfig", "relative", "unset", "empty"],
)
def test_the_excludes_file_is_the_one_that_git_uses(app_once, make, left):
    seen = app_once(
        f"""
        mkdir -p ~/.config/git; echo usual > ~/.config/git/ignore; echo secret > ~/rules
        git config -f ~/other core.excludesFile '~/rules'; touch secret usual
        {make}
        git ls-files -co --exclude-standard | sort; armadactl run --git-snapshot -- ls
        """
    )

    assert seen.split() == ["a.txt", *left.split()] * 2


@pytest.mark.parametrize(
    "make",
    [
        "git clone -q --depth 1 URL ../tree",
        "git clone -q --shared . ../tree",
        "git worktree add -q ../tree -b side HEAD~",
        "git clone -q --bare . ../work/bare; git -C ../work/bare worktree add -q ../../tree",
        "git clone -q . ../tree; git -C ../tree checkout -q --detach HEAD~",
        "git clone -q --separate-git-dir ../work/apart . ../tree",
        "git clone -q --filter=blob:none --sparse URL ../tree",
        "git clone -q . ../tree; cd ../tree; git update-index --index-version 4",
        "git clone -q . ../tree; cd ../tree; git checkout -q HEAD~; echo 3 > a.txt;"
        " git commit -qam three; git merge main || git ls-files -u | grep -q .",
    ],
    ids=[
        "shallow",
        "shared",
        "worktree",
        "bare-worktree",
        "detached",
        "apart",
        "partial",
        "index-4",
        "conflict",
    ],
)
def test_kinds_of_clone(app_once, make):
    app_once.commit("echo two > a.txt; mkdir sub; echo deep > sub/b.txt")
    app_once("git config uploadpack.allowFilter true; " + make.replace("URL", app_once.url))
    tree = app_once.at("../tree")
    tree("echo new > untracked")

    assert assert_same_tree(tree).stderr == ""
    branch = "git branch --show-current"
    assert tree.run(branch).stdout.strip() == tree(branch)


@pytest.mark.parametrize(
    "make", ["git update-index --split-index", "git sparse-checkout set --sparse-index in"]
)
def test_an_index_that_libgit2_cannot_read(app_once, make):
    app_once.commit("mkdir in out; touch in/a out/b")
    app_once(f"{make}; echo two > a.txt")

    assert "cannot read the index" in assert_same_tree(app_once).stderr


def test_a_branch_with_no_commit(armada):
    tree = Repository(armada, armada.work)
    tree("git init -qb first")
    assert tree.run("ls; git branch --show-current").stdout == "first\n"

    tree("echo a > staged; git add staged; echo b > untracked")
    assert tree.run("git status -s; cat *").stdout == "A  staged\n?? untracked\na\nb\n"
    assert source_of(armada)["commit"] is None


def test_a_job_starts_in_the_same_subfolder(armada, app):
    app.commit("mkdir -p src/lib; echo lib > src/lib/b.txt; echo build > .gitignore")
    app("mkdir src/empty build")
    where = 'git rev-parse --show-prefix; cat ../../a.txt; test "$(printenv PWD)" = "$(pwd -P)"'

    assert app.at("src/lib").run(where).stdout == "src/lib/\none\n"
    assert source_of(armada)["folder"] == "src/lib"
    assert app.at("src/empty").run(where).stdout == "src/empty/\none\n"
    assert "git ignores this folder" in app.at("build").run("true").stderr


def test_submodules_come_with_their_changes(app_once):
    armada = app_once.armada
    inner = Repository.create(armada, "inner", "echo inner > i.txt")
    library = Repository.create(armada, "library", f"git submodule -q add {inner.url} inner")
    app_once.commit(
        f"git submodule -q add {library.url} deps/lib; git submodule -q update --init --recursive"
    )
    assert app_once.run("git status -s").stdout == ""
    assert not source_of(armada)["dirty"]
    ask = "git submodule status --recursive | cut -d'(' -f1; git submodule -q foreach 'echo $name'"
    update = "git submodule -q update --init --recursive"
    assert app_once.run(f"{ask}; {update}").stdout.strip() == app_once(ask)

    app_once("echo edited > deps/lib/inner/i.txt; touch deps/lib/new")
    assert_same_tree(app_once)
    assert source_of(armada)["dirty"]
    assert app_once.run("git -C deps/lib rev-parse HEAD").stdout.strip() == library.head

    app_once(f"git clone -q {inner.url} not-a-submodule")
    assert_same_tree(app_once)

    app_once("git submodule -q deinit -f deps/lib")
    result = app_once.run("ls -A deps/lib")
    assert result.stdout == ""
    assert "submodule deps/lib; `git submodule update --init" in result.stderr


def test_lfs_files_come_as_they_are_on_disk(app_once):
    require(shutil.which("git-lfs"), "git-lfs")
    app_once.commit(
        "git lfs install; git lfs track '*.bin'; echo small > small.bin;"
        " head -c 2000000 /dev/urandom > large.bin"
    )
    assert assert_same_tree(app_once).stderr == ""
    assert not source_of(app_once.armada)["dirty"]

    app_once(f"GIT_LFS_SKIP_SMUDGE=1 git clone -q {app_once.url} ../tree")
    warning = assert_same_tree(app_once.at("../tree")).stderr
    assert "LFS pointer for large.bin and 1 more; `git lfs pull`" in warning


def test_only_what_has_changed_is_stored_again(app_once):
    armada = app_once.armada
    app_once.commit("head -c 4000000 /dev/urandom | split -b 4000 -a 3")
    app_once("head -c 3000000 /dev/urandom > untracked.bin")
    app_once.run("true")
    first = stored(armada)
    assert sum(first.values()) > 7_000_000

    app_once.run("true")
    assert stored(armada) == first

    app_once("echo two > a.txt")
    app_once.run("true")
    assert sum(stored(armada).values()) - sum(first.values()) < MIB / 16

    app_once("git commit -qam two")
    assert_same_tree(app_once)
    assert sum(stored(armada).values()) - sum(first.values()) < MIB


def test_each_attempt_has_a_checkout_of_its_own(armada, app):
    flag = armada.work / "tried"
    script = f"cat a.txt; echo spoilt > a.txt; rm -rf .git; test -e {flag} || ! touch {flag}"

    assert app.run(script, "--retries", 1).stdout == "one\none\n"
    await_no_checkout(armada)


def test_a_queued_job_keeps_its_snapshot_through_a_crash(armada, app):
    armada.start(cpus=1)
    gate = armada.gate()
    armada.submit(gate.wait)
    job_id = app.submit("cat a.txt")

    armada.crash()
    shutil.rmtree(app.path)
    gate.open()

    armada.ended(job_id)
    assert armada.logs(job_id) == "one\n"


def test_a_job_can_submit_a_snapshot_of_its_checkout(app_once):
    script = "echo nested > a.txt; armadactl run --git-snapshot -- cat a.txt"

    assert app_once.run(script).stdout == "nested\n"


def test_a_submit_from_a_git_hook_does_not_reach_the_users_repository(app):
    hook = {"GIT_DIR": app.path / ".git", "GIT_INDEX_FILE": app.path / ".git/index"}
    head = app.head

    app.run("touch new; git add new; git commit -qm new", env=hook)

    assert (app.head, app("git status -s")) == (head, "")


@pytest.mark.parametrize(
    "commit", ["git add a.txt; git commit", "git commit -a", "git commit a.txt"]
)
@pytest.mark.parametrize("where", [".", "../linked"])
def test_a_job_from_a_pre_commit_hook_sees_what_is_being_committed(app_once, where, commit):
    app_once.commit("mkdir sub; touch sub/b.txt")
    seen = app_once.armada.work / "seen"
    hook = f"cd sub; armadactl run --git-snapshot -- git status -s --porcelain > {seen}"
    app_once(
        f"""
        git worktree add -q ../linked
        printf '#!/bin/sh\\n%s\\n' '{hook}' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
        cd {where}; echo two > a.txt; {commit} -qm two
        """
    )

    assert seen.read_text() == "M  a.txt\n"


@pytest.mark.parametrize(
    "make",
    [
        "export GIT_DIR=../apart",
        "export GIT_DIR=$PWD/../apart; git config core.worktree $PWD; cd sub",
        "export GIT_DIR=$PWD/../apart GIT_WORK_TREE=..; git config core.bare true; cd sub",
    ],
)
def test_a_repository_that_the_environment_names(app_once, make):
    head = app_once.commit("mkdir sub; touch sub/b.txt")
    app_once("mv .git ../apart; echo two > a.txt")

    ask = "git rev-parse HEAD; git status --porcelain"
    assert app_once(f"{make}; armadactl run --git-snapshot -- sh -c '{ask}'") == f"{head}\n M a.txt"


@pytest.mark.parametrize("variable", ["GIT_DIR", "GIT_WORK_TREE"])
def test_a_variable_that_names_nothing_is_refused(app_once, variable):
    assert f"{variable}: " in app_once.run("true", env={variable: "gone"}, code=2).stderr
    # These are about the working tree alone.
    app_once.ctl("run", "--git", app_once.url, "--", "true", env={variable: "gone"})


def test_a_state_folder_in_the_tree_is_left_out(app_once):
    app_once.armada.env["ARMADA_HOME"] = str(app_once.path / "state")
    app_once.armada.start()

    assert app_once.run(FILES, env={"TMPDIR": app_once.path}).stdout == "a.txt\n"


def test_a_job_file_can_ask_for_a_snapshot(armada, app):
    app.commit("mkdir sub; echo sub > sub/a.txt")
    snapshot = {"armadactl/gitSnapshot": "true"}
    jobs = [job("cat a.txt", annotations=snapshot) for _ in range(4)]
    jobs[1]["annotations"] = {**snapshot, "armadactl/gitFolder": "sub"}
    jobs[2]["podSpec"]["containers"][0]["workingDir"] = "sub"
    first = {"name": "first", "image": "x", "command": ["sh", "-c", "echo init | tee a.txt"]}
    jobs[3]["podSpec"]["initContainers"] = [first]

    ids = app.ctl("submit", "-", "--wait", "-o", "id", stdin=job_file(jobs)).stdout.split()

    assert [armada.logs(job_id) for job_id in ids] == ["one\n", "sub\n", "sub\n", "init\ninit\n"]
    assert armada.logs(ids[3], "--container", "first") == "init\n"
    assert len({source_of(armada, job_id)["snapshot"] for job_id in ids}) == 1


def test_a_dry_run_stores_nothing(armada, app):
    app.ctl("submit", "--dry-run", "--git-snapshot", "--", "true")

    assert (stored(armada), armada.jobs()) == ({}, [])


@pytest.mark.parametrize(
    ("make", "folder", "said"),
    [
        ("true", "../work", "is not in a git repository; submit from one"),
        ("true", ".git/objects", "is not in a working tree"),
        ("git init -q --bare ../work", "../work", "is not in a working tree"),
        ("git init -q --object-format=sha256 ../work", "../work", "SHA-256"),
        ("truncate -s 9G huge", ".", "huge passes that; add what jobs do not need to .gitignore"),
        ("mkdir -p $(seq -s / 300)", ".", "more than 200 folders deep"),
    ],
)
def test_refusals(app_once, make, folder, said):
    app_once(make)

    assert said in app_once.at(folder).run("true", code=2).stderr
    assert app_once.armada.jobs() == []


def test_a_file_that_cannot_be_read_is_named(armada, app):
    app("touch locked; chmod 0 locked")

    result = app.run("true", code=0 if armada.user.uid == 0 else 2)

    assert ("locked: Permission denied" in result.stderr) == (armada.user.uid != 0)


@pytest.mark.parametrize("trusted", ["$PWD", "*"])
def test_another_users_repository_needs_gits_consent(app_once, trusted):
    require(os.getuid() == 0, "root, to give a repository away")
    app_once("chown -R 65534 .")
    assert "safe.directory" in app_once.run("true", code=2).stderr

    app_once(f'git config --global --add safe.directory "{trusted}"')
    assert app_once.run("cat a.txt").stdout == "one\n"


@pytest.mark.parametrize(
    ("damage", "said"),
    [(Path.unlink, "no longer stored"), (lambda path: os.truncate(path, 40), "cannot read")],
)
def test_a_damaged_snapshot_fails_its_job_and_says_so(app_once, damage, said):
    armada = app_once.armada
    armada.start(cpus=1)
    gate = armada.gate()
    armada.submit(gate.wait)
    job_id = app_once.submit("true")

    for path in stored(armada):
        if path.suffix == ".pack":
            damage(path)
    gate.open()

    ended = armada.ended(job_id)
    assert ended["state"] == "FAILED"
    assert "cannot make the job's checkout" in ended["reason"]
    assert said in json.dumps(ended)
    await_no_checkout(armada)


def test_only_the_steps_load_libgit2(app_once):
    app_once.run("true")
    status = app_once.armada.status()

    for pid in (status["pid"], status["supervisorPid"]):
        assert "libgit2" not in Path(f"/proc/{pid}/maps").read_text()
    for program in ("armadactl", "armadad"):
        assert "libgit2" not in app_once(f"ldd {app_once.armada.bin_dir / program}")
    until(lambda: not any(app_once.armada.home.rglob("*.step")), "the steps' logs are gone")
