"""Jobs of a submit that differ only in a few words are checked once. None may be able to tell."""

import random
import re

import pytest

from api_client import Client, Code, body, kind, refusal
from harness import gang, job, job_file, pod

WORDS = ["a", "b", "two words", "$(V)", "$$", "it's", "w" * 200, "é", "a\nb"]
EXTRAS = [
    {},
    {"priority": 3, "namespace": "other"},
    {"annotations": {"armadactl/name": "named", "armadactl/retries": "1"}},
    {"annotations": {"armadactl/array": "1-2"}},
    {"labels": {"id": "{JobId}"}, "externalJobUri": "uri"},
]


def swept(argument="a", value="b", program="echo", **fields):
    main = {"command": [program], "args": [argument], "env": [{"name": "V", "value": value}]}
    return {**pod(main, {"command": ["true", value]}), **fields}


@pytest.fixture
def armada(armada_once):
    armada_once.start(cpus=2)
    return armada_once


@pytest.fixture
def api(armada):
    with Client.local(armada) as client:
        yield client


def test_jobs_are_stored_as_if_each_had_come_alone(armada, api):
    draw = random.Random(1).choice
    jobs = [swept(draw(WORDS), draw(WORDS), **draw(EXTRAS)) for _ in range(150)]
    armada("create", "queue", "q", "--cordon")

    api.submit(*jobs, job_set="together")
    for each in jobs:
        api.submit(each, job_set="alone")

    def stored(job_set):
        events = [body(e) for e in api.events(id=job_set) if kind(e) == "submitted"]
        names = {found["id"]: found["name"] for found in armada.jobs("--job-set", job_set)}
        return [
            (names[j.id], j.pod_spec, j.priority, j.namespace, dict(j.annotations), list(j.labels))
            for j in (event.job for event in events)
        ]

    assert len(stored("alone")) > len(jobs)  # Some are arrays.
    assert stored("together") == stored("alone")


def test_each_job_runs_with_its_own_words(armada):
    jobs = [swept(f"{n} $(V)", str(n * n)) for n in range(8, 12)]

    ids = armada("submit", "-", "--wait", "-o", "id", stdin=job_file(jobs)).stdout.split()

    outputs = [armada("logs", job_id).stdout for job_id in ids]
    assert outputs == ["8 64\n", "9 81\n", "10 100\n", "11 121\n"]


def test_each_job_keeps_its_own_client_id(api):
    first = api.submit(*(swept(clientId=name) for name in "abc"))

    again = api.submit(*(swept(clientId=name) for name in "dcb"))

    assert len(set(first)) == 3
    assert again[0] not in first
    assert again[1:] == [first[2], first[1]]


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (swept(argument="a\0", clientId="c"), r"args\[0\]"),
        (swept(value="\0", clientId="c"), "value"),
        (swept(clientId="c" * 101), "clientId"),
    ],
)
def test_a_bad_word_late_in_a_sweep_is_refused(armada, api, bad, field):
    code, text = refusal(api.submit, swept(clientId="a"), swept(clientId="b"), bad)

    assert code == Code.INVALID_ARGUMENT
    assert re.match(rf"jobs\[2\].*{field}", text)
    assert armada.jobs() == []


def test_a_fault_of_a_gang_after_a_sweep_names_its_own_job(api):
    plain, odd = (job(annotations=gang("g", 2)) for _ in range(2))
    odd["podSpec"]["priorityClassName"] = "armada-preemptible"

    _, text = refusal(api.submit, swept("a"), swept("b"), swept("c"), plain, odd)

    assert text.startswith("jobs[4].podSpec.priorityClassName")


def test_a_job_that_cannot_be_parsed_is_named(api):
    request = b"\x0a\x01q\x12\x01s" + b"\x1a\x03\x1a\x01\xff"  # Its namespace is not UTF-8.

    code, text = refusal(api.channel.unary_unary("/api.Submit/SubmitJobs"), request)

    assert code == Code.INVALID_ARGUMENT
    assert re.match(r"jobs\[0\].*not a valid api.JobSubmitRequestItem.*UTF-8", text)
