"""Installing from a git URL and from the Debian package, and running under systemd."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import BIN_DIR, BUILD_DIR, REPO, require, until
from machine import Machine


def output_of(*argv, **options):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_an_install_from_a_git_url_runs_a_job(armada_once):
    armada = armada_once
    # A repository of the files as they are now, committed or not, so that ccache has them all.
    origin, clone, prefix = (armada.root / name for name in ("origin", "clone", "my 100% prefix"))
    git = ["git", f"--git-dir={origin}", f"--work-tree={REPO}"]
    output_of("git", "init", "--quiet", "--bare", origin)
    output_of(*git, "add", "--all", cwd=REPO)
    output_of(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm.")

    output_of("git", "clone", "--quiet", "--depth", "1", f"file://{origin}", clone)
    advice = output_of(clone / "scripts/install", "--prefix", prefix.name, cwd=armada.root)
    package = output_of(clone / "scripts/install", "--deb").removesuffix("\n")
    assert output_of("dpkg-deb", "--field", package, "Package") == "armada\n"
    shutil.rmtree(clone)

    first_job = f"{advice.splitlines()[0]}; armadactl run -- echo installed"
    bare = {"PATH": "/usr/bin:/bin"}
    assert armada.execute("bash", "-c", first_job, env=bare).stdout == "installed\n"
    armada.env["PATH"] = f"{prefix}/bin:/usr/bin:/bin"
    assert os.readlink(f"/proc/{armada.status()['pid']}/exe") == str(prefix / "bin/armadad")
    # man finds pages beside the PATH.
    assert armada.execute("man", "-w", "armadactl", "run").stdout.startswith(str(prefix))
    # It checks that the units' programs exist.
    for name in ("armadad", "armadad-executor"):
        for unit in (f"share/systemd/user/{name}.service", f"lib/systemd/system/{name}@.service"):
            assert armada.execute("systemd-analyze", "verify", prefix / unit).stderr == ""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    require(shutil.which("dpkg-shlibdeps"), "dpkg-dev")
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "--config", BUILD_DIR / "CPackConfig.cmake", "-B", folder, umask=0o077)
    shutil.rmtree(folder / "_CPack_Packages")
    [path] = folder.glob("armada_*.deb")
    return path


def check_contents(package):
    listed = [line.split() for line in output_of("dpkg-deb", "-c", package).splitlines()]
    assert {(fields[0], fields[1]) for fields in listed} == {
        (mode, "root/root") for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--")
    }
    assert all(fields[5].startswith("./usr/") for fields in listed)


def check_dependencies(package):
    """Each library that a program names, whether it is linked or loaded later."""
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    names = {item.split()[0] for item in depends.split(",")}
    libraries = {
        library.decode()
        for program in ("armadactl", "armadad")
        for library in re.findall(
            rb"\0(lib[\w+-]+\.so\.[\d.]+)(?=\0)", (BIN_DIR / program).read_bytes()
        )
    }
    assert {"libcurl", "libgit2"} <= {library.partition(".")[0] for library in libraries}
    for library in libraries:
        owner = output_of("dpkg-query", "--search", f"*-linux-gnu*/{library}").partition(": ")[0]
        known_as = output_of("dpkg-query", "--show", "--showformat=${Package} ${Provides}", owner)
        assert names & set(known_as.replace(",", " ").split()), library


@pytest.fixture
def machine(package):
    booted = Machine(package.parent)
    try:
        booted.await_boot()
        # doctor would ask them, and rootless podman leaves a process that keeps a login open.
        booted("rm -f /usr/bin/podman /usr/bin/docker")
        booted("useradd --create-home ann; dpkg --no-triggers --install /given/*.deb")
        yield booted
        print(booted("journalctl --no-pager --lines 100").stdout)  # Shown if the test failed.
    finally:
        booted.close()


def check_extras(machine):
    """Each tool finds its file by itself."""
    bash = "source /usr/share/bash-completion/bash_completion; __load_completion armadactl"
    assert "_armadactl" in machine(f"bash -c '{bash}; complete -p armadactl'").stdout
    zsh = "autoload compinit; compinit -D; echo $_comps[armadactl]"
    assert machine(f"zsh -c '{zsh}'").stdout == "_armadactl\n"
    assert machine("fish -c 'complete -C \"armadactl unc\"'").stdout.startswith("uncordon\t")
    assert machine("man -w armadad").stdout == "/usr/share/man/man8/armadad.8.gz\n"
    assert json.loads(machine("cat /usr/share/armada/job.schema.json").stdout) == json.loads(
        (REPO / "schema/job.schema.json").read_text()
    )
    assert machine("systemd-analyze verify armadad@ann.service").stderr == ""


# Runs until the file `go` exists.
SUBMIT = """
    armadactl submit -o id -- sh -c 'echo started; until [ -e go ]; do sleep 0.05; done; exit 7'
    until armadactl get jobs | grep -qi running; do sleep 0.05; done"""


def finish(machine, job_id):
    machine.as_user("ann", f"touch go; armadactl wait {job_id}", code=1)
    return json.loads(machine.as_user("ann", f"armadactl describe job {job_id} -o json").stdout)


def doctor(machine, check, **options):
    findings = json.loads(machine.as_user("ann", "armadactl doctor -o json", **options).stdout)
    [finding] = [each for each in findings if each["check"] == check]
    return finding


def check_system_unit(machine):
    def main_pid():
        return int(machine("systemctl show --value -p MainPID armadad@ann").stdout)

    def serving_pid():
        return json.loads(machine.as_user("ann", "armadactl daemon status -o json").stdout)["pid"]

    assert machine.as_user("ann", "armadactl run -- pwd").stdout == "/home/ann\n"
    job_id = machine.as_user(
        "ann", f"export CI=true; armadactl daemon restart >&2; {SUBMIT}"
    ).stdout
    machine("systemctl enable --now armadad@ann")  # It takes over, with the job.
    assert serving_pid() == main_pid()
    finding = doctor(machine, "lifetime")
    assert "older than the daemon, and ends with its CI job" in finding["message"]
    assert finish(machine, job_id.strip())["exitCode"] == 7
    machine("rm /home/ann/go; " + re.findall("`sudo (.*?)`", finding["fix"])[0])

    job_id = machine.as_user("ann", SUBMIT).stdout.strip()
    assert doctor(machine, "lifetime")["message"] == "the daemon runs as armadad@ann.service"
    refusal = machine.as_user("ann", "armadactl daemon restart", code=1).stderr
    assert "sudo systemctl restart armadad@ann.service" in refusal

    pids = [main_pid()]
    for command in (
        "systemctl restart armadad@ann",
        "systemctl stop armadad@ann; systemctl start armadad@ann",
        "dpkg --no-triggers --install /given/*.deb",
        "systemctl kill --kill-whom=main --signal=KILL armadad@ann",
    ):
        machine(command)
        until(lambda: main_pid() not in (0, *pids), f"there is a new daemon after {command}")
        machine("systemctl start armadad@ann")
        pids.append(main_pid())
        assert serving_pid() == pids[-1]
        machine("systemctl reset-failed")  # So many starts would reach systemd's limit.

    ended = finish(machine, job_id)
    assert (ended["exitCode"], ended["attempts"]) == (7, 1)

    machine.as_user("ann", "echo 'node: {cpus: many}' >.local/state/armada/config.yaml")
    machine("systemctl reload armadad@ann", code=1)
    assert serving_pid() == pids[-1]
    machine.as_user("ann", "rm go .local/state/armada/config.yaml")
    machine("systemctl reload armadad@ann; systemctl disable --now armadad@ann")


def await_logout(machine):
    until(lambda: machine("loginctl list-sessions --no-legend").stdout == "", "the session is over")


def check_login(machine):
    """What doctor foretells of a logout comes to pass."""

    def supervisor_runs():
        return machine("pgrep -u ann armada-supervis", code=None).code == 0

    assert doctor(machine, "lifetime", login=True)["status"] == "ok"
    machine.as_user("ann", "armadactl daemon start", login=True)
    assert doctor(machine, "lifetime")["message"] == "the daemon outlives this login"
    machine.as_user("ann", "armadactl daemon stop")
    await_logout(machine)

    settings = r"printf '[Login]\nKillUserProcesses=yes\nUserStopDelaySec=0\n'"
    machine(f"{settings} >/etc/systemd/logind.conf; systemctl restart systemd-logind")
    finding = doctor(machine, "lifetime", login=True)
    assert finding["status"] == "warning"
    assert "killed at logout" in finding["message"]
    machine.as_user("ann", SUBMIT, login=True)
    until(lambda: not supervisor_runs(), "the logout has killed the supervisor")
    await_logout(machine)

    enable, linger = re.findall("`(.*?)`", finding["fix"])
    script = f"{enable}; armadactl doctor --strict"
    assert "does not linger" in machine.as_user("ann", script, login=True, code=1).stdout
    machine(linger)
    job_id = machine.as_user("ann", f"systemctl --user start armadad; {SUBMIT}", login=True).stdout
    machine.as_user("ann", "systemctl --user restart armadad", login=True)
    await_logout(machine)
    assert doctor(machine, "lifetime")["message"] == "the daemon runs as armadad.service"
    ended = finish(machine, job_id.strip())
    assert (ended["exitCode"], ended["attempts"]) == (7, 1)
    machine.as_user("ann", "systemctl --user disable --now armadad", login=True)


def check_executor_unit(machine):
    def executor():
        return json.loads(machine.as_user("ann", "armadad executor status -o json").stdout)

    machine("ip link set lo up; systemctl reset-failed; systemctl start armadad@ann")
    advice = machine.as_user("ann", "armadactl cluster init --listen 127.0.0.1:50051").stderr
    machine(re.findall("`sudo (.*?)`", advice)[0])
    machine.as_user("ann", "$(armadactl cluster join-command one) --detach")
    machine("systemctl enable --now armadad-executor@ann")  # It takes over.
    main_pid = machine("systemctl show --value -p MainPID armadad-executor@ann").stdout
    assert executor()["pid"] == int(main_pid)

    job_id = machine.as_user("ann", SUBMIT.replace("-e go", "-e /home/ann/on")).stdout.strip()
    machine("systemctl restart armadad-executor@ann; touch /home/ann/on")
    ended = finish(machine, job_id)
    assert (ended["exitCode"], ended["attempts"]) == (7, 1)


def check_removal(machine):
    machine("systemctl enable --now armadad@ann; dpkg --no-triggers --purge armada")

    for unit in ("armadad@ann", "armadad-executor@ann"):
        assert machine(f"systemctl is-active {unit}", code=None).stdout == "inactive\n"
    assert machine("find /usr/bin /usr/lib/systemd /etc/systemd -name 'armada*'").stdout == ""
    machine("test -f /home/ann/.local/state/armada/log.db")


# One test, since each of pytest's workers that got a part of it would make the package again.
def test_the_package_on_a_machine_with_systemd(package, machine):
    check_contents(package)
    check_dependencies(package)
    check_extras(machine)
    check_system_unit(machine)
    check_login(machine)
    check_executor_unit(machine)
    check_removal(machine)
