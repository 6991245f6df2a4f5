"""What a control plane takes from executors and gives to them, seen by a client of the protocol."""

import base64

import pytest

from api_client import Code, refusal
from repositories import Repository
from scripted_executor import LINK, ScriptedExecutor, node


def encoded(data):
    return base64.b64encode(data).decode()


class Executor(ScriptedExecutor):
    def __call__(self, method, **fields):
        return self._client(f"{LINK}.Link.{method}", session=self._welcome.session, **fields)

    def id_of_run(self, job_id):
        return encoded(self.run_of(job_id).report.run)

    def put(self, run, data, **fields):
        return self("PutFiles", pieces=[{"run": run, "data": encoded(data), **fields}])

    def finish(self, job_id):
        self.run_of(job_id).start().end(exitCode=0, logs="LOGS_KEPT")
        self._armada.ended(job_id)


@pytest.fixture
def armada(armada_once):
    armada_once.configure("node: {enabled: false}")
    armada_once("daemon", "start")
    return armada_once


@pytest.fixture
def executors(armada):
    """One that gets all the jobs, and one that has no room."""
    both = Executor(armada, "own"), Executor(armada, "other", [node("other", cpus=0)])
    yield both
    for executor in both:
        executor.disconnect()


def test_a_log_only_grows_and_only_by_its_own_executor_while_its_run_lasts(armada, executors):
    own, other = executors
    job_id = armada.submit("true")
    run = own.id_of_run(job_id)

    own.put(run, b"one ")
    own.put(run, b"one ")
    own.put(run, b"XXtwo", offset=2)
    other.put(run, b" foreign", offset=7)
    own.put(encoded(b"no such run"), b"stray")
    assert refusal(own.put, run, b"gap", offset=8)[0] == Code.OUT_OF_RANGE
    assert refusal(own.put, run, b"gap", offset=2**64 - 1)[0] == Code.OUT_OF_RANGE
    assert refusal(own.put, run, b"x", container=1)[0] == Code.INVALID_ARGUMENT
    assert refusal(own.put, run, b"x", kind="OUTPUTS", last=True)[0] == Code.INVALID_ARGUMENT
    own.finish(job_id)
    own.put(run, b" late", offset=7)

    assert armada.logs(job_id) == "one two"
    assert len(list(armada.home.glob("blobs/*/*/*"))) == 2


def test_a_log_has_a_limit(armada, executors):
    own, _ = executors
    run = own.id_of_run(armada.submit("true"))
    own.put(run, b"a")
    [log] = armada.home.glob("blobs/logs/*/*.out")
    with log.open("r+b") as file:
        file.truncate(10 << 30)  # It takes no room.

    code, text = refusal(own.put, run, b"b", offset=10 << 30)

    assert (code, "10Gi" in text) == (Code.RESOURCE_EXHAUSTED, True)


def test_outputs_count_only_once_their_last_piece_has_come(armada, executors):
    own, _ = executors
    job_id = armada.submit("true", "--keep", "a")
    run = own.id_of_run(job_id)

    own.put(run, b"half", kind="OUTPUTS")
    own.finish(job_id)

    assert "has no outputs" in armada("get", "outputs", job_id, code=2).stderr


def test_a_run_reads_its_own_snapshot_and_no_other(armada, executors):
    own, other = executors
    shelf = armada.home / "blobs/snapshots/local"
    job_id = Repository.create(armada, "first").submit("true")
    run = own.id_of_run(job_id)
    parts = set(shelf.iterdir())
    Repository.create(armada, "second", "echo private > b.txt").submit("true")
    others = set(shelf.iterdir()) - parts
    assert parts
    assert others

    for part in parts:
        assert own("ReadPart", run=run, name=part.name).data == part.read_bytes()
        assert own("ReadPart", run=run, name=part.name, offset=part.stat().st_size).data == b""
        assert refusal(other, "ReadPart", run=run, name=part.name)[0] == Code.FAILED_PRECONDITION
    for name in ["", "../../../config.yaml", *(part.name for part in others)]:
        assert refusal(own, "ReadPart", run=run, name=name)[0] == Code.PERMISSION_DENIED
    own.finish(job_id)
    assert refusal(own, "ReadPart", run=run, name=part.name)[0] == Code.FAILED_PRECONDITION
