"""armadactl doctor. What it says under systemd and logind is tested in test_install.py."""

import hashlib
import json
import os
import re
import shutil
import signal
import socket

import pytest

from harness import FOREVER, freeze, require

TOKEN = "a-good-token"


def examine(armada, *flags, code=0, program=None, env=None):
    """The findings by check. It sees only the test's own tools, so it asks no real engine."""
    tools = armada.root / "tools"
    result = armada.execute(
        *(program or armada.bin_dir / "armadactl", "doctor", "-o", "json", *flags),
        code=code,
        env={"PATH": tools, **(env or {})},
    )
    assert result.stderr == ""
    findings = {}
    for finding in json.loads(result.stdout):
        assert list(finding) == ["check", "status", "message", "fix"]
        line = "{status}: {message}; fix: {fix}\n".format(**finding)
        findings[finding["check"]] = findings.get(finding["check"], "") + line
    return findings


def tool(armada, name, script):
    (armada.root / "tools").mkdir(exist_ok=True)
    return armada.write(armada.root / "tools" / name, f"#!/bin/sh\n{script}\n", 0o755)


def test_a_fresh_set_up_passes_and_nothing_is_started_or_made(armada):
    findings = examine(armada)

    assert list(findings) == [
        *("server", "state-folder", "daemon", "version", "configuration", "lifetime"),
        *("memory-limits", "containers", "git"),
    ]
    assert findings["daemon"].startswith("ok: not running")
    assert findings["version"].startswith("ok:")
    assert not armada.home.exists()


def test_it_foretells_how_memory_is_held_and_reports_the_daemon(armada):
    before = examine(armada)
    armada.await_state("RUNNING", armada.submit(FOREVER))
    status = armada.status()

    after = examine(armada)

    assert f"held by {status['memoryEnforcement']}" in before["memory-limits"]
    assert after["memory-limits"] == before["memory-limits"]
    assert f"ok: pid {status['pid']}, with 1 job running and 0 queued" in after["daemon"]


def test_the_text_gives_each_fix_and_strict_counts_warnings(armada):
    armada.configure("")
    armada.home.chmod(0o755)
    doctor = [armada.bin_dir / "armadactl", "doctor"]

    lines = armada.execute(*doctor, env={"PATH": "/nowhere"}).stdout.splitlines()

    assert lines[1].startswith(f"warning  state-folder   {armada.home} is open to other users")
    assert lines[2].split() == ["fix:", "chmod", "700", str(armada.home)]
    assert armada.home.stat().st_mode & 0o777 == 0o755
    examine(armada, "--strict", code=1)


def test_a_crashed_daemon_is_reported_and_left_so(armada):
    armada.start()
    armada.crash()

    assert "did not stop cleanly" in examine(armada)["daemon"]
    assert not armada.daemon_runs()


def test_a_frozen_daemon_is_an_error(armada_once):
    armada_once.start()
    pid = armada_once.status()["pid"]
    freeze(pid)
    try:
        assert f"error: pid {pid} does not answer" in examine(armada_once, code=1)["daemon"]
    finally:
        os.kill(pid, signal.SIGCONT)


def test_faults_in_the_configuration_that_the_daemon_uses(armada):
    other = armada.write("other.yaml", "node: {cpus: 1}\n")
    armada.start("--config", other)
    assert "--cpus overrides it" in examine(armada)["configuration"]

    armada.write("other.yaml", "node:\n  cpsu: 1\n")

    assert examine(armada, code=1)["configuration"].startswith(f"error: {other}:2: ")


def test_programs_that_do_not_match(armada_once):
    armada = armada_once
    folder = armada.folder("programs")
    client = shutil.copy(armada.bin_dir / "armadactl", folder)
    assert "error: there is no armadad" in examine(armada, program=client, code=1)["version"]

    version = armada.execute("armadad", "--version").raw_stdout.strip()
    older = b"0" * len(version)
    real = (armada.bin_dir / "armadad").read_bytes()
    armada.write(folder / "armadad", real.replace(version + b"\0", older + b"\0"), 0o755)
    assert f"armadad is {older.decode()}" in examine(armada, program=client)["version"]

    armada.execute(client, "daemon", "start")
    finding = examine(armada)["version"]
    assert f"the running daemon is {older.decode()}; fix: run `armadactl daemon restart`" in finding

    for _ in range(2):  # An upgrade, then a new build of the same version.
        armada.execute(client, "daemon", "restart")
        (folder / "armadad").unlink()
        armada.write(folder / "armadad", real, 0o755)
    assert "has been replaced" in examine(armada, program=client)["version"]


@pytest.mark.parametrize(
    ("path", "code", "said"),
    [
        ("file/state", 1, "file is not a folder"),
        ("shared", 1, "is shared or belongs to another user"),
        ("long" * 30, 0, "other clients can take only 107"),
    ],
)
def test_a_state_folder_that_will_not_do(armada, path, code, said):
    armada.write("file", "")
    armada.execute("mkdir", "-m", "1777", "shared")

    findings = examine(armada, code=code, env={"ARMADA_HOME": armada.work / path})

    assert said in findings["state-folder"]


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("size=1g", 0, "held in memory"),
        ("size=100m", 0, "has 100Mi free, which jobs' output can soon fill"),
        ("size=1m", 1, "has 1Mi free, and a full disk refuses submits"),
        ("nr_inodes=1", 1, "can hold no more files"),
        ("ro", 1, "cannot be written to"),
    ],
)
def test_a_disk_that_will_not_do(armada_once, options, code, said):
    armada = armada_once
    alone = [shutil.which("unshare"), "--map-root-user", "--mount"]
    require(armada.execute(*alone, "true", code=None).code == 0, "user namespaces")
    disk = armada.folder("disk")
    mount = f'{shutil.which("mount")} -t tmpfs -o {options} tmpfs {disk} && exec "$@"'
    armada.prefix = [*alone, "/bin/sh", "-c", mount, "sh"]

    assert said in examine(armada, code=code, env={"ARMADA_HOME": disk / "state"})["state-folder"]


def test_a_network_file_system_is_an_error(armada_once):
    armada = armada_once
    # Mounting a real one needs a server in the kernel, so statfs is made to give NFS's number.
    source = "#include <sys/vfs.h>\nint statfs(const char* p, struct statfs* s) {"
    source += " s->f_type = 0x6969; return 0; }"
    armada.execute("cc", "-shared", "-fPIC", "-o", "nfs.so", "-x", "c", "-", stdin=source)
    env = {"LD_PRELOAD": armada.work / "nfs.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}

    assert "network file system" in examine(armada, code=1, env=env)["state-folder"]
    assert "network file system" in armada("daemon", "start", code=1, env=env).stderr


def test_a_daemon_of_a_ci_job(armada):
    in_ci = {"CI": "true", "GITHUB_ACTIONS": "true"}
    assert "started from here" in examine(armada, env=in_ci)["lifetime"]
    assert "CI job" not in examine(armada, env={"CI": "false"})["lifetime"]

    armada("daemon", "start", env=in_ci)
    finding = examine(armada)["lifetime"]
    assert "warning: the daemon, with its running jobs, ends with its GitHub Actions job" in finding
    assert "armadactl wait" in finding


def test_a_daemon_in_a_container(armada_once):
    armada = armada_once
    alone = [shutil.which("unshare"), "--map-root-user", "--mount"]
    require(armada.execute(*alone, "true", code=None).code == 0, "user namespaces")
    like_podman = (
        f'{shutil.which("mount")} -t tmpfs tmpfs /run && : >/run/.containerenv && exec "$@"'
    )
    armada.prefix = [*alone, "/bin/sh", "-c", like_podman, "sh"]

    assert "ends when this container's main process does" in examine(armada)["lifetime"]


def test_the_tools_that_some_jobs_need(armada):
    findings = examine(armada)
    assert findings["containers"].startswith("note: there is no podman or docker")
    assert "there is no git" in findings["git"]

    tool(armada, "git", f'exec {shutil.which("git")} "$@"')
    tool(armada, "docker", r"printf 'noise\n\033[31mpermission denied\n' >&2; exit 1")
    findings = examine(armada)
    assert findings["git"].startswith("ok: git version")
    assert r"docker does not work: \x1b[31mpermission denied" in findings["containers"]

    podman = tool(armada, "podman", 'test "$1" = info && echo 4.3.1')
    assert examine(armada)["containers"].startswith(f"ok: {podman} 4.3.1 answers")


def test_a_libgit2_that_cannot_be_loaded(armada_once):
    [name] = set(
        re.findall(rb"libgit2\.so\.[\d.]+", (armada_once.bin_dir / "armadactl").read_bytes())
    )
    armada_once.write(name.decode(), "")

    finding = examine(armada_once, env={"LD_LIBRARY_PATH": armada_once.work})["git"]

    assert finding.startswith("warning: cannot load libgit2")


def test_the_engine_that_the_configuration_names(armada_once):
    tool(armada_once, "podman", "exit 1")
    docker = tool(armada_once, "docker", "echo 20.10")

    for engine, said in {
        "Docker": f"ok: {docker} 20.10 answers",
        "none": "ok: turned off",
        "other": "warning: other is not on the PATH",
        "/no/podman": "warning: /no/podman does not work: it cannot be run",
    }.items():
        armada_once.configure(f"container: {{engine: {engine}}}")
        assert examine(armada_once, code=None)["containers"].startswith(said)


def test_a_folder_on_the_path_is_not_taken_for_a_program(armada_once):
    tool(armada_once, "podman", "exit 1").with_name("other").mkdir()
    armada_once.configure("container: {engine: other}")

    finding = examine(armada_once, code=None)["containers"]

    assert finding.startswith("warning: other is not on the PATH")


def test_a_server_and_its_login(armada_once):
    armada = armada_once
    digest = hashlib.sha256(TOKEN.encode()).hexdigest()
    armada.configure(f"auth: {{tokenAuth: {{users: {{ann: {{tokenSha256: {digest}}}}}}}}}")
    armada.start("--grpc-listen", "127.0.0.1:0")
    address = armada.status()["grpcAddress"]
    elsewhere = {"ARMADA_HOME": armada.root / "unused", "ARMADAURL": address, "FORCENOTLS": "1"}

    findings = examine(armada, env={**elsewhere, "ARMADA_TOKEN": TOKEN})
    assert list(findings) == ["server", "login", "daemon", "git"]
    assert findings["server"].startswith(f"ok: {address} answers, without TLS")
    assert findings["login"].startswith("ok: the server accepts the login by ARMADA_TOKEN")

    refused = examine(armada, code=1, env={**elsewhere, "ARMADA_TOKEN": "not-the-token"})["login"]
    assert refused.startswith("error: the server refuses the login")
    assert "not-the-token" not in refused
    assert "none is configured" in examine(armada, code=1, env=elsewhere)["login"]


def test_a_server_that_is_away_and_a_bad_client_configuration(armada):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"localhost:{unused.getsockname()[1]}"

        assert address in examine(armada, "--armadaUrl", address, code=1)["server"]

    armada.write(armada.user_home / ".armadactl.yaml", "currentContext: gone\n")
    assert "no context 'gone'" in examine(armada, code=1)["server"]
    examine(armada, "--context", "local")
