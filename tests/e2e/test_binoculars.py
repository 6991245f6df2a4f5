"""Jobs' output through Armada's Binoculars API."""

import re
from datetime import UTC, datetime

import pytest

from api_client import Code, refusal
from harness import FOREVER, UNKNOWN_ID, container, job, pod, until


@pytest.fixture
def armada(armada_once):
    armada_once.start()
    return armada_once


def read(api, job_id, since="", **options):
    reply = api("binoculars.Binoculars.Logs", jobId=job_id, sinceTime=since, logOptions=options)
    return list(reply.log)


def texts(api, job_id, since="", **options):
    return [line.line for line in read(api, job_id, since, **options)]


def finished(armada, api, spec):
    return armada.ended(*api.submit(spec))["id"]


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


class Poller:
    """As Lookout does: asks from the last time that it has, and compares times as text."""

    def __init__(self, api, job_id):
        self._read = lambda since: read(api, job_id, since)
        self.lines = []

    def poll(self):
        since = self.lines[-1].timestamp if self.lines else ""
        new = [line for line in self._read(since) if line.timestamp > since]
        self.lines += new
        return len(new)

    def await_count(self, count):
        until(lambda: self.poll() >= 0 and len(self.lines) >= count, f"there are {count} lines")
        return [line.line for line in self.lines]


def test_lines_have_rising_times_and_options_choose_among_them(armada, api):
    before = now()
    job_id = finished(armada, api, job("echo one; echo; echo two words; printf last"))

    lines = read(api, job_id)

    times = [line.timestamp for line in lines]
    assert [line.line for line in lines] == ["one", "", "two words", "last"]
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z", time) for time in times)
    assert times == sorted(set(times))
    assert before < times[0] < now()
    assert read(api, job_id, times[2]) == lines[2:]
    assert read(api, job_id, "not a time") == read(api, job_id, "0001-01-01T00:00:00Z") == lines
    assert read(api, job_id, "2001-01-01T00:00:00+02:00") == lines
    assert read(api, job_id, "9999-01-01T00:00:00Z") == []
    assert read(api, job_id, sinceTime={"seconds": 2**40}) == []
    assert read(api, job_id, sinceSeconds=3600, follow=True) == lines
    assert [read(api, job_id, tailLines=n) for n in (0, 1, 99)] == [[], lines[3:], lines]
    assert read(api, job_id, times[3], tailLines=2) == lines[3:]
    assert read(api, job_id, limitBytes=70) == lines[:2]
    assert texts(api, job_id, times[2], limitBytes=35) == ["two"]


def test_a_poller_gets_each_line_once_across_streams_a_crash_and_a_retry(armada, api):
    gates = [armada.gate() for _ in range(3)]
    first_try = (
        f"touch {armada.work}/tried; echo e1 >&2; printf o; {gates[0].wait}; echo 1; "
        f"{gates[1].wait}; echo e2 >&2; {gates[2].wait}; printf o2; exit 1"
    )
    script = f"if [ -e {armada.work}/tried ]; then echo again; else {first_try}; fi"
    [job_id] = api.submit(job(script, annotations={"armadactl/retries": "1"}))
    armada.await_state("RUNNING", job_id)
    poller = Poller(api, job_id)

    assert poller.await_count(1) == ["e1"]
    gates[0].open()
    assert poller.await_count(2) == ["e1", "o1"]
    armada.crash()
    gates[1].open()
    armada.start()
    api.connect(armada)
    assert poller.await_count(3) == ["e1", "o1", "e2"]
    gates[2].open()
    armada("wait", job_id)

    assert poller.await_count(5) == ["e1", "o1", "e2", "o2", "again"]
    assert read(api, job_id) == poller.lines[4:]
    assert read(api, job_id, previous=True) == poller.lines[:4]
    assert texts(api, job_id, previous=True, stream="Stderr") == ["e1", "e2"]
    assert texts(api, job_id, previous=True, stream="Stdout", tailLines=1) == ["o2"]


def test_a_line_is_no_earlier_than_its_write(armada, api):
    gate = armada.gate()
    [job_id] = api.submit(job(f"echo early; {gate.wait}; echo late"))
    armada.await_state("RUNNING", job_id)
    Poller(api, job_id).await_count(1)

    since = now()
    gate.open()
    armada("wait", job_id)

    assert texts(api, job_id, since) == ["late"]


def test_long_output_comes_in_pages_of_two_million_bytes(armada, api):
    job_id = finished(armada, api, job("seq 150000; head -c 3000000 /dev/zero | tr '\\0' '\\377'"))
    poller = Poller(api, job_id)

    poller.poll()
    assert 1_999_900 < sum(len(f"{e.timestamp} {e.line}\n") for e in poller.lines) <= 2_000_000
    assert read(api, job_id, limitBytes=2**40) == poller.lines
    while poller.poll():
        pass

    lines = [line.line for line in poller.lines]
    assert lines[:150_000] == [str(number + 1) for number in range(150_000)]
    assert "".join(lines[150_000:]) == "\ufffd" * 3_000_000


def test_bytes_that_are_not_utf8_are_replaced(armada, api):
    job_id = finished(armada, api, job(r"printf 'caf\351 \342\202\254\0\r\n\355\240\200\342\202'"))

    assert texts(api, job_id) == ["caf\ufffd \u20ac\0\r", "\ufffd" * 5]


def test_each_container_has_its_own_lines(armada, api):
    first, second, init = (container(f"echo {name}", name) for name in ("first", "second", "init"))
    job_id = finished(armada, api, pod(first, second, initContainers=[init]))

    found = [texts(api, job_id, container=name) for name in ("", "first", "second", "init")]

    assert found == [["first"], ["first"], ["second"], ["init"]]
    assert armada.logs(job_id) == "init\nfirst\nsecond\n"


def test_bad_requests(armada, api):
    silent, _, queued = api.submit(*[job(FOREVER)] * 3)
    armada.await_state("RUNNING", silent)
    assert read(api, silent) == []

    for code, fields, words in [
        (Code.NOT_FOUND, {"jobId": UNKNOWN_ID}, "no job"),
        (Code.NOT_FOUND, {"jobId": "../../log.db"}, "no job"),
        (Code.NOT_FOUND, {"jobId": queued}, "not started"),
        (Code.NOT_FOUND, {"podNumber": 1}, "no pod 1"),
        (Code.NOT_FOUND, {"logOptions": {"container": "side"}}, "it has main"),
        (Code.NOT_FOUND, {"logOptions": {"previous": True}}, "one attempt"),
        (Code.INVALID_ARGUMENT, {"logOptions": {"tailLines": -1}}, "tailLines"),
        (Code.INVALID_ARGUMENT, {"logOptions": {"sinceSeconds": 0}}, "sinceSeconds"),
        (Code.INVALID_ARGUMENT, {"sinceTime": now(), "logOptions": {"sinceSeconds": 1}}, "either"),
        (Code.INVALID_ARGUMENT, {"logOptions": {"stream": "both"}}, "Stdout"),
    ]:
        found, text = refusal(api, "binoculars.Binoculars.Logs", **{"jobId": silent, **fields})
        assert (found, words in text) == (code, True), text
