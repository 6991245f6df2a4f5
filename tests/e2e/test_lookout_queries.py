"""What the web page asks of the daemon."""

import hashlib
import json
import random

import pytest

from api_client import Client, Code, refusal
from harness import FOREVER, job, until

SERVICE = "armadad.v1.Lookout"
STATES = {0: "QUEUED", 2: "RUNNING", 3: "SUCCEEDED", 4: "FAILED", 9: "CANCELLED"}


@pytest.fixture
def armada(armada_once):
    return armada_once


def field(name):
    name, _, key = name.partition(":")
    return {"name": name, "annotation": key}


def where(name, *any_of, **more):
    return {"field": field(name), "anyOf": list(any_of), **more}


def find(api, *filters, **fields):
    found = api(f"{SERVICE}.FindJobs", filters=list(filters), **{"take": 1000, **fields})
    return [each.summary.id for each in found.jobs], found.total


def groups(api, by, *filters, **fields):
    reply = api(f"{SERVICE}.GroupJobs", by=field(by), filters=list(filters), take=100, **fields)
    return [
        (group.value, {STATES[count.state]: count.jobs for count in group.states})
        for group in reply.groups
    ]


def test_filters_orders_and_groups_agree_with_a_plain_listing_as_jobs_change(armada):
    rng = random.Random(1)
    armada.start()
    armada("create", "queue", "held", "--cordon")
    teams = {}

    def change():
        for _ in range(3):
            chosen = [rng.choice(["", "Red", "blue"]) for _ in range(rng.randint(1, 5))]
            jobs = [
                job(
                    f"exit {rng.choice([0, 0, 3, 7])}",
                    priority=rng.randint(0, 3),
                    annotations={"team": team} if team else {},
                )
                for team in chosen
            ]
            where_to = {"queue": rng.choice(["held", "open"]), "job_set": rng.choice("ab")}
            teams.update(zip(armada.submit_jobs(jobs, **where_to), chosen, strict=True))
        until(
            lambda: all(j["exitCode"] is not None for j in armada.jobs("--queue", "open")), "idle"
        )
        waiting = [item["id"] for item in armada.jobs("--state", "QUEUED")]
        if waiting:
            armada("cancel", "job", rng.choice(waiting))

    armada("create", "queue", "open")
    with Client.local(armada) as api:
        for turn in range(5):
            change()
            if turn == 3:
                armada("prune", "--queue", "open", "--all")
            jobs = armada.jobs()

            def ids(keep, jobs=jobs):
                return [item["id"] for item in jobs if keep(item)]

            everything = ids(lambda _: True)
            assert find(api, descending=True, take=4) == (everything[::-1][:4], len(jobs))
            assert find(api, skip=2, take=3) == (everything[2:5], len(jobs))
            for filters, keep in [
                (
                    [where("STATE", "FAILED", "QUEUED")],
                    lambda j: j["state"] in ("FAILED", "QUEUED"),
                ),
                (
                    [where("QUEUE", "held"), where("JOB_SET", "a")],
                    lambda j: (j["queue"], j["jobSet"]) == ("held", "a"),
                ),
                ([where("NAME", "EXIT 3", match="CONTAINS")], lambda j: "exit 3" in j["name"]),
                (
                    [where("ANNOTATION:team", "r", match="STARTS_WITH")],
                    lambda j: teams[j["id"]] == "Red",
                ),
                ([where("ANNOTATION:team", "")], lambda j: teams[j["id"]] == ""),
                ([where("EXIT_CODE", atLeast=1, atMost=3)], lambda j: j["exitCode"] == 3),
                ([where("EXECUTOR", "local")], lambda j: j["attempts"] > 0),
                ([where("ID", everything[0], "nonsense")], lambda j, e=everything: j["id"] == e[0]),
            ]:
                assert find(api, *filters)[0] == ids(keep), filters

            by_priority = [item["id"] for item in sorted(jobs, key=lambda j: j["priority"])]
            page = find(api, orderBy=field("PRIORITY"), descending=True, skip=1, take=5)[0]
            assert page == by_priority[::-1][1:6]
            by_code = sorted(jobs, key=lambda j: (j["exitCode"] is None, j["exitCode"] or 0))
            assert find(api, orderBy=field("EXIT_CODE"))[0] == [item["id"] for item in by_code]

            wanted = {}
            for item in jobs:
                counts = wanted.setdefault(teams[item["id"]], {})
                counts[item["state"]] = counts.get(item["state"], 0) + 1
            assert groups(api, "ANNOTATION:team", order="VALUE") == sorted(wanted.items())
            assert len(groups(api, "JOB_SET")) == len({(j["queue"], j["jobSet"]) for j in jobs})
            sets = api(f"{SERVICE}.FindJobIds", filters=[where("STATE", "QUEUED")]).sets
            assert sorted(i for each in sets for i in each.ids) == ids(
                lambda j: j["state"] == "QUEUED"
            )


@pytest.mark.parametrize(
    ("method", "fields", "complaint"),
    [
        ("FindJobs", {"take": 1001}, "take 1 to 1000"),
        ("FindJobs", {"take": 1, "filters": [where("PRIORITY", "1")]}, "is a number"),
        ("FindJobs", {"take": 1, "filters": [where("QUEUE", atLeast=1)]}, "is a text"),
        ("FindJobs", {"take": 1, "filters": [where("ANNOTATION", "x")]}, "give a key"),
        ("FindJobs", {"take": 1, "filters": [where("QUEUE", "q")] * 33}, "at most 32 filters"),
        ("GroupJobs", {"take": 1, "by": field("DURATION")}, "cannot be grouped by DURATION"),
    ],
)
def test_a_query_that_makes_no_sense_is_refused(armada, method, fields, complaint):
    armada.start()
    with Client.local(armada) as api:
        code, text = refusal(api, f"{SERVICE}.{method}", **fields)
    assert (code, complaint in text) == (Code.INVALID_ARGUMENT, True), text


def test_a_user_finds_only_the_jobs_and_shares_of_their_queues(armada):
    account = {"tokenSha256": hashlib.sha256(b"token").hexdigest()}
    armada.configure(json.dumps({"auth": {"tokenAuth": {"users": {"guest": account}}}}))
    armada.start("--grpc-listen", "127.0.0.1:0")
    armada("create", "queue", "own", "--owners", "guest")
    own, other = (armada.submit(FOREVER, "--queue", queue) for queue in ("own", "other"))

    def shares(api):
        history = api(f"{SERVICE}.GetShareHistory")
        return {each.queue: (each.actual[-1], each.fair[-1]) for each in history.series}

    with Client.local(armada) as local, Client.remote(armada, "token") as guest:
        assert find(guest, descending=True) == ([own], 1)
        assert find(guest, where("ID", other)) == ([], 0)
        assert [value for value, _ in groups(guest, "QUEUE")] == ["own"]
        assert guest(f"{SERVICE}.FindJobIds").total == 1
        halves = {"own": (0.5, 0.5), "other": (0.5, 0.5)}
        until(lambda: shares(local) == halves, "each queue is seen to hold half")
        assert shares(guest) == {"own": (0.5, 0.5)}


def test_the_graph_has_a_node_for_an_array_and_keeps_it_through_a_rerun(armada):
    outside = armada.submit("true", "--job-set", "other")
    armada.submit("true", "--name", "alone")
    armada.submit("test -e fixed -o $ARMADA_ARRAY_INDEX = 1", "--name", "shard", "--array", "1-3")
    armada.submit("true", "--name", "merge", "--after", "shard", "--after", outside)
    armada.submit("true", "--name", "report", "--after-any", "merge")
    armada("wait", "--job-set", "default", code=1)
    armada.write("fixed", "")
    armada("rerun", "--job-set", "default", "--failed")
    armada("wait", "--job-set", "default")

    with Client.local(armada) as api:
        graph = api(f"{SERVICE}.GetGraph", queue="default", jobSet="default")
    nodes = [(n.name, n.array, n.has_outside_parents, n.states[0].jobs) for n in graph.nodes]
    assert nodes == [
        ("shard", True, False, 3),
        ("merge", False, True, 1),
        ("report", False, False, 1),
    ]
    assert [(edge.parent, edge.child, edge.rule) for edge in graph.edges] == [
        (0, 1, "RULE_ALL_SUCCESS"),
        (1, 2, "RULE_ANY_END"),
    ]


def test_a_job_is_shown_with_its_spec_and_without_its_submitters_environment(armada):
    arguments = "--cpu", "500m", "--memory", "64Mi", "--", "echo", "hi"
    job_id = armada("submit", "-o", "id", *arguments, env={"SECRET": "hunter2"}).stdout.strip()
    with Client.local(armada) as api:
        details = api(f"{SERVICE}.GetJob", id=job_id)
    requests = {each.resource: each.amount for each in details.job.requests}
    assert (requests["cpu"], requests["memory"]) == (500, 64 << 20)
    assert "- echo" in details.spec_yaml
    assert "hunter2" not in str(details)
