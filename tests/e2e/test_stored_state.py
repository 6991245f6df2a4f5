"""What released versions stored, which every later one must open whole.

No released version's folder in tests/stored_state is ever changed. make_stored_state.py adds one.
"""

import copy
import json
import socket
import ssl
from hashlib import sha256

import pytest

from cluster import Executor, free_port
from harness import outcome
from stored_state import (
    BACKUP,
    CAUGHT,
    EXECUTORS,
    HOST,
    REMOTE,
    STORED,
    TOKENS,
    TRUSTING,
    history,
)

LOST = "FAILED", "Lost", None


def at_home(armada, name):
    """The same sandbox, with another of its folders as the state folder."""
    other = copy.copy(armada)
    other.env = armada.env | {"ARMADA_HOME": str(armada.root / name)}
    return other


class Fleet:
    """One version's archive, unpacked in a sandbox. Nothing of it runs yet."""

    def __init__(self, armada, folder):
        self.armada = armada
        archive = (folder / "state.tar.xz").read_bytes()
        armada.execute("tar", "-xJ", "--no-same-owner", "-C", armada.root, stdin=archive)
        self.team = at_home(armada, f"site-{REMOTE}")
        armada.others.append(self.team)
        self.executors = {name: Executor(armada, name) for name in EXECUTORS}
        self.backup = armada.root / BACKUP
        self.tokens = json.loads((armada.root / TOKENS).read_text())

        said = json.loads((folder / "said.json").read_text(), object_hook=self._rename_node)
        self.history = said["history"]
        self.setting = {
            "folder": str(armada.root),
            "address": f"127.0.0.1:{free_port()}",
            "remoteAddress": f"127.0.0.1:{free_port()}",
            "fingerprint": self._certify(),
        }
        self._move_from(said["setting"])

    @staticmethod
    def _rename_node(fields):
        """The daemon's own node is shown by the name that the machine has now."""
        if (fields.get("executor"), fields.get("node")) == ("local", HOST):
            fields["node"] = socket.gethostname()
        return fields

    def _certify(self):
        """The archive has no private key, so this makes `tls` anew. Returns the fingerprint."""
        spare = at_home(self.armada, "spare")
        spare("cluster", "init", "--no-start", "--listen", "127.0.0.1:50051")
        tls = (spare.home / "tls").rename(self.armada.home / "tls")
        return sha256(ssl.PEM_cert_to_DER_cert((tls / "ca.crt").read_text())).hexdigest()

    def _move_from(self, setting):
        """Replaces only values. The files' keys and layout stay as that version wrote them."""
        for path in self.armada.root.rglob("*.yaml"):
            text = path.read_text()
            for key, old in setting.items():
                text = text.replace(old, f"<{key}>")  # In two steps, as a new port may be an old.
            for key, new in self.setting.items():
                text = text.replace(f"<{key}>", new)
            path.write_text(text)

    def caught(self, name):
        jobs = self.armada.jobs("--job-set", CAUGHT)
        [job_id] = [each["id"] for each in jobs if each["name"] == name]
        return job_id

    def end_of(self, name):
        """A caught job's outcome, number of attempts and output, once it has ended."""
        ended = self.armada.ended(self.caught(name))
        return outcome(ended), ended["attempts"], self.armada.logs(ended["id"])

    def restore(self, *flags):
        """Keeps only config.yaml and the folders, which a backup does not hold."""
        for path in self.armada.home.iterdir():
            if path.is_file() and path.name != "config.yaml":
                path.unlink()
        self.armada.execute("armadad", "restore", self.backup, *flags)


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir()))
def fleet(request, armada):
    return Fleet(armada, STORED / request.param)


def within(old, new):
    """`new`, less the keys that a later version has added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.mark.parametrize("source", ["as it was", "without views", "from the backup"])
def test_it_opens_whole_and_its_queued_jobs_run(armada, fleet, source):
    if source == "without views":
        for path in armada.home.glob("views.db*"):
            path.unlink()
    elif source == "from the backup":
        fleet.restore("--keep-unfinished")

    assert within(fleet.history, history(armada)) == fleet.history

    [kept] = [each["id"] for each in fleet.history["jobs"] if each["git"]]
    armada("get", "outputs", kept, "--to", "fetched")
    assert armada.lines("fetched/result") == ["one"]
    armada("wait", armada("rerun", kept, "-o", "id").stdout.strip())
    armada("uncordon", "queue", "held")
    armada("wait", "--queue", "held", "--job-set", "waiting")
    waited = armada.jobs("--job-set", "waiting")
    assert [armada.logs(each["id"]) for each in waited] == ["first\n", "second\n"]


def test_a_running_job_is_lost_and_one_that_ended_unheard_keeps_its_exit_code(fleet):
    assert fleet.end_of("running here") == (LOST, 1, "started\n")
    assert fleet.end_of("ended here") == (("FAILED", "Exited", 7), 1, "started\nended\n")


def test_the_saved_flags_hold_over_the_configuration(armada, fleet):
    # config.yaml offers one cpu and 1Gi, and no executor has more than three and 2Gi.
    armada("run", "--cpu", 4, "--memory", "64Gi", "--", "true")


def test_executors_come_back_as_they_joined_and_account_for_their_jobs(armada, fleet):
    armada.jobs()  # Starts the daemon, with its saved flags.
    for each in fleet.executors.values():
        each.start()

    assert fleet.end_of("running on a machine") == (LOST, 1, "started\n")
    assert fleet.end_of("ended on a machine") == (("FAILED", "Exited", 7), 1, "started\nended\n")
    assert fleet.end_of("leased") == (LOST, 1, "")
    armada("uncordon", "executor", TRUSTING)
    for name in EXECUTORS:
        needs = "--pool", name, "--node-selector", "disk=ssd", "--cpu", 3, "--memory", "2Gi"
        assert armada.ended(armada.submit("true", *needs))["executor"] == name


def test_a_join_token_admits_unless_it_was_deleted(armada, fleet):
    armada.jobs()
    new = Executor(armada, "new")
    join = "join", fleet.setting["address"], "--ca-sha256", fleet.setting["fingerprint"]
    join += "--name", new.name, "--detach", "--token"

    assert "join token" in new(*join, fleet.tokens["deleted"], code=1).stderr
    new(*join, fleet.tokens["unused"])
    assert new.status()["connected"]


def test_a_forwarded_job_is_followed_to_its_end_and_not_sent_again(armada, fleet):
    there = [each["id"] for each in fleet.team.jobs()]
    fleet.team("uncordon", "queue", "guests")

    assert fleet.end_of("forwarded") == (("SUCCEEDED", "Exited", 0), 1, "arrived\n")
    assert [each["id"] for each in fleet.team.jobs()] == there
    assert [each["remoteId"] for each in armada.jobs("--on", REMOTE)] == there
    armada("run", "--on", REMOTE, "--", "true")
    assert fleet.team.jobs()[-1]["queue"] == "guests"


def test_the_log_and_the_backup_are_sound_and_a_restore_runs_nothing_twice(armada, fleet):
    armada.execute("armadad", "verify")
    armada.execute("armadad", "verify", fleet.backup)

    fleet.restore()

    unfinished = armada.jobs("--job-set", CAUGHT) + armada.jobs("--job-set", "waiting")
    assert {(each["state"], each["reason"][:5]) for each in unfinished} == {("FAILED", "lost:")}
