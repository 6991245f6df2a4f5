"""Completion: Tab pressed in the real shells, and the answers that their scripts get."""

import fcntl
import hashlib
import os
import pty
import select
import shutil
import signal
import socket
import struct
import termios

import pytest

from harness import FOREVER, freeze, job, require, until

PROMPT = "ready> "
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
# Each shell's command, its start-up file, and what that holds.
BASH = f"PS1='{PROMPT}'; source <(armadactl completion bash)"
SHELLS = {
    "bash": ("bash --noprofile", ".bashrc", BASH),
    "bash-completion": ("bash --noprofile", ".bashrc", f"source {BASH_COMPLETION}; {BASH}"),
    "zsh": (
        "zsh --no-globalrcs",
        ".zshrc",
        f"PS1='{PROMPT}'; bindkey -e; autoload compinit; compinit -u -D\n"
        "source <(armadactl completion zsh)",
    ),
    "fish": (
        "fish",
        ".config/fish/config.fish",
        f"function fish_prompt; echo '{PROMPT}'; end; armadactl completion fish | source",
    ),
}


class Shell:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, armada, shell):
        command, start_up, text = SHELLS[shell]
        require(shutil.which(command.split()[0]), shell)
        require(os.path.exists(BASH_COMPLETION), "bash-completion")
        # Without this folder, fish sets about reading every manual page.
        (armada.user_home / ".local/share/fish/generated_completions").mkdir(parents=True)
        (armada.user_home / start_up).parent.mkdir(parents=True, exist_ok=True)
        (armada.user_home / start_up).write_text(text + "\n")
        self._record = armada.root / "recorded"
        script = f"printf '%s\\0' \"$@\" >{self._record}; echo recorded-$((6 * 7))"
        armada.write(armada.bin_dir / "record", f"#!/bin/sh\n{script}\n", 0o755)

        self._fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self._process = armada.popen(
            *command.split(),
            env={"TERM": "xterm", "LANG": "C.UTF-8"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        )
        os.close(theirs)
        self._screen = b""
        self.await_text(PROMPT)

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def await_text(self, text):
        def shown():
            while select.select([self._fd], [], [], 0)[0]:
                self._screen += os.read(self._fd, 65536)
            return text.encode() in self._screen

        until(shown, f"the shell shows {text!r}")
        self._screen = self._screen.partition(text.encode())[2]

    def complete(self, keys):
        """The words that armadactl would get, after `keys`."""
        self.type(f"armadactl {keys}\x01record \r")
        self.await_text("recorded-42")
        self.await_text(PROMPT)
        return self._record.read_text().split("\0")[1:-1]

    def close(self):
        print(self._screen.decode(errors="replace"))  # Shown if the test failed.
        self._process.kill()
        self._process.wait()
        os.close(self._fd)


@pytest.fixture(params=SHELLS)
def terminal(request, armada_once):
    shell = Shell(armada_once, request.param)
    yield shell
    shell.close()


def test_tab_completes_the_definitions(armada_once, terminal):
    armada_once.write("jobs file.yaml", "")
    (armada_once.work / "folder").mkdir()
    armada_once.write("folder/inner.xml", "")
    armada_once.write("file", "")
    armada_once.write(armada_once.bin_dir / "rare-program", "", 0o755)
    cases = {
        "unc\t": ["uncordon"],
        "help reprio\t": ["help", "reprioritize"],
        "--context local describe \t": ["--context", "local", "describe", "job"],
        "get queues --inv\t": ["get", "queues", "--inverse"],
        "get jobs -o j\t": ["get", "jobs", "-o", "json"],
        "get jobs --output=t\t": ["get", "jobs", "--output=table"],
        "get jobs --state queued,ru\t": ["get", "jobs", "--state", "queued,running"],
        "get j\x02\x02\x02\x02\x02--context loc \x02\t": ["--context", "local", "get", "j"],
        "submit jo\t": ["submit", "jobs file.yaml"],
        "simulate --svg fo\tin\t": ["simulate", "--svg", "folder/inner.xml"],
        "simulate --svg=jo\t": ["simulate", "--svg=jobs file.yaml"],
        "get outputs --to f\tx": ["get", "outputs", "--to", "folder/x"],
        "get outputs --to=f\tx": ["get", "outputs", "--to=folder/x"],
        "run --name jo\t": ["run", "--name", "jo"],
        "run --cpu 2 -- rare-pro\t": ["run", "--cpu", "2", "--", "rare-program"],
        "run -- rare-program jo\t": ["run", "--", "rare-program", "jobs file.yaml"],
        "run -- rare-program --que\t": ["run", "--", "rare-program", "--que"],
        "logs 0\t": ["logs", "0"],
    }

    assert {keys: terminal.complete(keys) for keys in cases} == cases
    assert not armada_once.home.exists()


AWKWARD_NAMES = [
    "a two  words",
    "b$(touch hacked)`touch hacked`;touch hacked",
    "c it's \"quoted\"'",
    'd back\\slash\\ "',
    "e*?[x]{1,2}~ #!! $HOME %s",
    "f:colon=equals@at",
    "g <in >hacked | & (x)",
    "h wörld 日本",
]


def test_names_stay_text(armada_once, terminal):
    armada = armada_once
    for name in [*AWKWARD_NAMES, "'quote first", "~root", "i one", "i$two"]:
        armada.submit("true", "--queue", "q one", "--job-set", name)
    cases = {
        **{f"wait --job-set {name[0]}\t": name for name in AWKWARD_NAMES},
        **{f"watch 'q one' '{name[0]}\t": name for name in AWKWARD_NAMES},
        **{f'watch q\\ one "{name[0]}\t': name for name in AWKWARD_NAMES},
        "wait --job-set a\\ t\t": AWKWARD_NAMES[0],
        "wait --job-set f:colon=e\t": AWKWARD_NAMES[5],
        "wait --job-set=a\t": "--job-set=" + AWKWARD_NAMES[0],
        "wait --job-set \\'\t": "'quote first",
        "wait --job-set \\~\t": "~root",
        "wait --job-set i\\$\t": "i$two",
        "get queue q\t": "q one",
        "wait --queue z \t": armada.submit("true", "--queue", "z", "--job-set", "z"),
    }

    assert {keys: terminal.complete(keys)[-1] for keys in cases} == cases
    assert not (armada.work / "hacked").exists()


@pytest.mark.parametrize("terminal", ["zsh", "fish"], indirect=True)
def test_a_list_describes_its_jobs(armada_once, terminal):
    armada_once.ended(armada_once.submit("true", "--name", "first: one"))
    armada_once.ended(armada_once.submit("false", "--name", "second"))

    terminal.type("armadactl logs \t\t")

    terminal.await_text("failed: second")
    terminal.await_text("succeeded: first: one")


def answer(armada, line, **options):
    result = armada("__complete", "zsh", "--", f"armadactl {line}", **options)
    assert result.stderr == ""
    return [row.partition("\t")[0] for row in result.stdout.splitlines()]


def offered(armada, line, **options):
    kind, *words = answer(armada, line, **options)
    assert kind == "words"
    return words


def test_values_are_inferred_from_the_definitions(armada):
    ended = armada.submit("true", "--queue", "alpha", "--job-set", "old")
    armada.ended(ended)
    live = armada.submit(FOREVER, "--queue", "beta", "--job-set", "new")
    policy = "apiVersion: armadaproject.io/v1beta1\nkind: RetryPolicy\nname: patient\n"
    armada("create", "-f", "-", stdin=policy + "defaultAction: Retry\nretryLimit: 1\n")
    cases = {
        "logs ": [live, ended],
        f"logs {ended} ": [],
        f"wait {live} ": [ended],
        "cancel job ": [live],
        "rerun ": [ended],
        "get scheduling-report --job-id ": [live, ended],
        f"submit --queue alpha --after {ended},": [f"{ended},{live}"],
        "submit --after-any=array:": [f"--after-any=array:{each}" for each in (live, ended)],
        "submit --run-if no": ["none-failed"],
        "cancel job beta ": ["new"],
        "cancel job beta new ": [live],
        "watch ": ["alpha", "beta"],
        "watch alpha ": ["old"],
        "wait --job-set ": ["new", "old"],
        "wait --queue=alpha --job-set ": ["old"],
        "get --queue beta jobs --job-set ": ["new"],
        "cordon queue alpha ": ["beta"],
        "cancel executor local -q alpha,": ["alpha,beta"],
        "create queue ": [],
        "delete retry-policy ": ["patient"],
        "update queue alpha --retry-policies ": ["patient"],
        "cancel queues -s ": ["queued", "leased", "pending", "running"],
        "cordon ": ["queues", "executor", "node"],
        "run ": ["--"],
        "daemon start --con": ["--config", "--context"],
        "completion bash --no": [],
        "__": [],
        "nonsense ": [],
        "logs 2>/dev/null ": [live, ended],
    }

    assert {line: offered(armada, line) for line in cases} == cases
    assert answer(armada, "get jobs > ") == ["files"]
    assert answer(armada, "run -- make -j ") == ["command 2"]


def test_every_offered_state_and_rule_is_accepted(armada_once):
    parent = armada_once.submit("true")
    states, rules = (offered(armada_once, line) for line in ("get jobs --state ", "run --run-if "))

    assert (len(states), len(rules)) == (9, 6)
    armada_once("get", "jobs", "--state", ",".join(states))
    for rule in rules:
        armada_once.submit("true", "--after", parent, "--run-if", rule)


def test_a_parent_is_offered_by_its_name_in_the_job_set(armada_once):
    armada_once.submit("true", "--job-set", "ci", "--name", "shard", "--array", "1-3")
    armada_once.submit("true", "--name", "shed")

    assert offered(armada_once, "submit --job-set ci --after sh") == ["shard"]
    assert offered(armada_once, "run --after-any sh") == ["shed"]


def test_the_newest_ids_are_shown_and_older_ones_are_reached_by_typing(armada_once):
    armada_once("create", "queue", "default", "--cordon")
    ids = armada_once.submit_jobs([job()] * 60)

    assert offered(armada_once, "logs ") == ids[:9:-1]
    assert offered(armada_once, f"logs {ids[0]}") == [ids[0]]


def test_a_name_that_could_steer_the_terminal_is_left_out(armada_once):
    for name in ("plain", "two\nlines", "tab\tbed", "\x1b[2Jclear"):
        armada_once.submit_jobs([job()], job_set=name)

    assert offered(armada_once, "wait --job-set ") == ["plain"]


def test_a_stopped_or_crashed_daemon_is_not_started(armada):
    armada.submit("true")
    armada.crash()

    assert offered(armada, "watch ") == []
    assert not armada.daemon_runs()


def test_a_frozen_daemon_is_given_up_on(armada_once):
    armada_once.submit("true")
    pid = armada_once.status()["pid"]
    freeze(pid)
    try:
        assert offered(armada_once, "watch ") == []
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_silent_server_is_given_up_on(armada_once):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"localhost:{silent.getsockname()[1]}"

        assert offered(armada_once, f"--armadaUrl {address} watch ") == []
        assert select.select([silent], [], [], 0)[0]


def test_a_server_is_asked_with_a_ready_login_and_no_other(armada_once):
    armada = armada_once
    digest = hashlib.sha256(b"the-token").hexdigest()
    armada.configure(f"auth: {{tokenAuth: {{users: {{ann: {{tokenSha256: {digest}}}}}}}}}")
    armada.start("--grpc-listen", "127.0.0.1:0")
    armada("create", "queue", "remote")
    server = f"armadaUrl: '{armada.status()['grpcAddress']}', forceNoTls: true"
    with socket.create_server(("127.0.0.1", 0)) as provider:
        open_id = f"providerUrl: 'http://127.0.0.1:{provider.getsockname()[1]}', clientId: c"
        armada.write(
            armada.user_home / "other.yaml",
            f"""contexts:
              plain: {{{server}}}
              program: {{{server}, execAuth: {{cmd: touch, args: [asked]}}}}
              browser: {{{server}, openIdAuth: {{{open_id}}}}}
              service: {{{server}, openIdClientCredentialsAuth: {{{open_id}, clientSecret: s}}}}""",
        )
        chosen = "--config ~/other.yaml -c"
        token = {"ARMADA_TOKEN": "the-token"}

        assert offered(armada, f"{chosen} ") == ["browser", "plain", "program", "service", "local"]
        assert offered(armada, f"{chosen} plain watch ", env=token) == ["remote"]
        for context in ("plain", "program", "browser", "service"):
            assert offered(armada, f"{chosen} {context} watch ") == []
        assert not select.select([provider], [], [], 0)[0]
    assert not (armada.work / "asked").exists()
