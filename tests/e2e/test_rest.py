"""The REST API's routes, forms and description, with curl."""

import hashlib
import json
import re
import socket
from pathlib import Path
from urllib.parse import quote

import jsonschema
import pytest

from harness import FOREVER, ULID, UNKNOWN_ID, container, job, pod
from rest_client import DESCRIPTIONS, LISTEN, Rest, kind, request, submission

NODE = socket.gethostname()
SCHEMAS = Path("/usr/share/openapi-specification/schemas")
PUBLIC = {"GET /health", *(f"GET {path}" for path in DESCRIPTIONS)}
TOKEN = "token-of-the-submitter"


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture
def rest(armada):
    armada.start(*LISTEN, "--allow-anonymous")
    client = Rest(armada)
    client("POST", "/v1/queue", {"name": "q", "priorityFactor": 1})
    client.served.clear()
    return client


def running(rest, job_set="s"):
    [job_id] = rest.submit(job(FOREVER), job_set=job_set)
    rest.armada.await_state("RUNNING", job_id)
    return job_id


def is_timestamp(value):
    return set(value) <= {"seconds", "nanos"} and value["seconds"] > 1_700_000_000


# Each case, and the routes that it must call with success.
CASES = {}


def case(*routes):
    def register(function):
        CASES[function] = set(routes)
        return function

    return register


@case(*PUBLIC)
def server(rest):
    assert rest.send("GET", "/health").status == 204
    assert rest("GET", "/swagger.json")["swagger"] == "2.0"
    assert rest("GET", "/openapi.json")["openapi"] == "3.0.3"


@case("POST /v1/queue", *(f"{verb} /v1/queue/{{name}}" for verb in ("GET", "PUT", "DELETE")))
def queue(rest):
    assert rest("POST", "/v1/queue", {"name": "a", "priorityFactor": 2.5}) == {}
    assert rest("GET", "/v1/queue/a")["priorityFactor"] == 2.5
    grant = {"subjects": [{"kind": "Group", "name": "g"}], "verbs": ["watch"]}
    settings = {"priorityFactor": 3, "labels": {"k": "v"}, "permissions": [grant]}
    assert rest("PUT", "/v1/queue/a", {"name": "the path wins", **settings}) == {}
    assert rest("GET", "/v1/queue/a") == {"name": "a", **settings}
    assert rest("DELETE", "/v1/queue/a") == {}
    assert rest.curl("GET", "/v1/queue/a").error[:2] == (404, 5)


@case("POST /v1/batched/create_queues", "PUT /v1/batched/update_queues", "GET /v1/batched/queues")
def queues(rest):
    def named(*names):
        return {"queues": [{"name": name, "priorityFactor": 2} for name in names]}

    [failed] = rest("POST", "/v1/batched/create_queues", named("a", "q", "b\n"))["failedQueues"]
    assert failed["queue"]["name"] == "b\n"
    assert rest("PUT", "/v1/batched/update_queues", named("a", "q")) == {}

    reply = rest.send("GET", "/v1/batched/queues")
    *events, end = [line["result"]["Event"] for line in reply.lines]
    listed = {event["queue"]["name"]: event["queue"]["priorityFactor"] for event in events}
    assert (listed["a"], listed["q"], end) == (2, 2, {"end": {}})
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert len(rest.send("GET", "/v1/batched/queues?num=1").lines) == 2


@case("POST /v1/job/submit", "POST /v1/job-set/{queue}/{id}")
def events(rest):
    [job_id] = rest.submit(job())
    assert re.fullmatch(ULID, job_id)
    rest.armada("wait", job_id)

    lines = rest.send("POST", "/v1/job-set/q/s").lines
    kinds = ["submitted", "queued", "leased", "pending", "running", "succeeded"]
    assert list(map(kind, lines)) == kinds
    queued = dict(lines[1]["result"]["message"]["queued"])
    assert is_timestamp(queued.pop("created"))
    assert queued == {"jobId": job_id, "jobSetId": "s", "queue": "q"}
    later = {"fromMessageId": lines[3]["result"]["id"]}
    assert rest.send("POST", "/v1/job-set/q/s", later).lines == lines[4:]


@case(
    *(f"POST /v1/job/{name}" for name in ("status", "statusUsingExternalJobUri", "details")),
    *("POST /v1/job/errors", "POST /v1/run/details", "POST /v1/binoculars/log"),
)
def queries(rest):
    spec = job("echo said; exit 3", externalJobUri="ci://7")
    ids = {"jobIds": rest.submit(spec)}
    [job_id] = ids["jobIds"]
    rest.armada.ended(job_id)

    assert rest("POST", "/v1/job/status", ids) == {"jobStates": {job_id: 4}}
    external = {"queue": "q", "jobset": "s", "externalJobUri": "ci://7"}
    assert rest("POST", "/v1/job/statusUsingExternalJobUri", external)["jobStates"] == {job_id: 4}
    assert "3" in rest("POST", "/v1/job/errors", ids)["jobErrors"][job_id]
    expanded = {**ids, "expandJobSpec": True, "expandJobRun": True}
    details = rest("POST", "/v1/job/details", expanded)["jobDetails"][job_id]
    assert (details["jobset"], details["state"]) == ("s", 4)
    assert is_timestamp(details["submittedTs"])
    [run] = details["jobRuns"]
    runs = rest("POST", "/v1/run/details", {"runIds": [details["latestRunId"]]})
    assert (runs, run["state"]) == ({"jobRunDetails": {run["runId"]: run}}, 5)
    log = rest("POST", "/v1/binoculars/log", {"jobId": job_id, "logOptions": {"tailLines": 5}})
    assert [line["line"] for line in log["log"]] == ["said"]
    assert kind(rest.send("POST", "/v1/job-set/q/s").lines[-1]) == "failed"


@case(*(f"POST /v1/{name}" for name in ("job/reprioritize", "job/cancel", "queues/active")))
def one_job(rest):
    job_id = running(rest)
    target = {"queue": "q", "jobSetId": "s", "jobIds": [job_id]}

    assert [*rest("POST", "/v1/queues/active")["activeQueuesByPool"].values()] == [
        {"queues": ["q"]}
    ]
    changed = rest("POST", "/v1/job/reprioritize", {**target, "newPriority": 7})
    assert changed == {"reprioritizationResults": {job_id: ""}}
    assert rest.armada.job(job_id)["priority"] == 7
    assert rest("POST", "/v1/job/cancel", target) == {"cancelledIds": [job_id]}
    rest.armada.await_state("CANCELLED", job_id)


@case("POST /v1/jobset/cancel")
def job_set(rest):
    job_id = running(rest)
    target = {"queue": "q", "jobSetId": "s", "filter": {"states": [2]}}
    assert rest("POST", "/v1/jobset/cancel", target) == {}
    rest.armada.await_state("CANCELLED", job_id)


def preemptible(rest):
    [job_id] = rest.submit(pod(container(FOREVER), priorityClassName="armada-preemptible"))
    rest.armada.await_state("RUNNING", job_id)
    return job_id


@case("POST /v1/job/preempt")
def preempt(rest):
    job_id = preemptible(rest)
    rest("POST", "/v1/job/preempt", {"queue": "q", "jobSetId": "s", "jobIds": [job_id]})
    rest.armada.await_state("PREEMPTED", job_id)
    assert "preempted" in map(kind, rest.send("POST", "/v1/job-set/q/s").lines)


@case(*(f"POST /v1/{a}/{b}/{{name}}" for a in ("node", "executor") for b in ("preempt", "cancel")))
def bulk(rest):
    scope = {"queues": ["q"], "priorityClasses": ["armada-preemptible"]}
    for action, state in (("preempt", "PREEMPTED"), ("cancel", "CANCELLED")):
        for path, body in (
            (f"/v1/node/{action}/{NODE}", {**scope, "executor": "local"}),
            (f"/v1/executor/{action}/local", scope),
        ):
            job_id = preemptible(rest)
            assert rest("POST", path, body) == {}
            rest.armada.await_state(state, job_id)


@case(
    *(f"{verb} /v1/executor_settings/{{name}}" for verb in ("PUT", "DELETE")),
    *("DELETE /v1/executors/{name}", "POST /v1/binoculars/cordon"),
)
def cordons(rest):
    assert rest("PUT", "/v1/executor_settings/local", {"cordoned": True, "cordonReason": "r"}) == {}
    [job_id] = rest.submit(job())
    # As a map's value, a zero is written.
    assert rest("POST", "/v1/job/status", {"jobIds": [job_id]}) == {"jobStates": {job_id: 0}}
    assert (
        "state" not in rest("POST", "/v1/job/details", {"jobIds": [job_id]})["jobDetails"][job_id]
    )
    assert rest("DELETE", "/v1/executor_settings/local") == {}
    rest.armada("wait", job_id)

    assert rest("DELETE", "/v1/executors/gone") == {}
    assert rest("POST", "/v1/binoculars/cordon", {"nodeName": NODE}) == {}
    assert "cordoned" in rest.armada("describe", "job", *rest.submit(job())).stdout


@case(
    *(f"{verb} /v1/retry-policy/{{name}}" for verb in ("GET", "PUT", "DELETE")),
    *("POST /v1/retry-policy", "GET /v1/retry-policies"),
)
def retry_policies(rest):
    rule = {"action": "Retry", "onCategory": "user_error"}
    policy = {"name": "p", "retryLimit": 2, "defaultAction": "Fail", "rules": [rule]}

    assert rest("POST", "/v1/retry-policy", policy) == {}
    assert rest("GET", "/v1/retry-policy/p") == policy
    assert rest("PUT", "/v1/retry-policy/p", {**policy, "retryLimit": 3}) == {}
    assert rest("GET", "/v1/retry-policies") == {"retryPolicies": [{**policy, "retryLimit": 3}]}
    for spelling, action in (("retry", "Retry"), ("RETRY_ACTION_FAIL", "Fail"), (2, "Retry")):
        rest.curl("PUT", "/v1/retry-policy/p", {**policy, "defaultAction": spelling})
        assert rest("GET", "/v1/retry-policy/p")["defaultAction"] == action
    assert rest("DELETE", "/v1/retry-policy/p") == {}
    assert rest("GET", "/v1/retry-policies") == {}


@case(
    "GET /v1/scheduling-report",
    "GET /v1/queue/{queue_name}/scheduler-report",
    "GET /v1/job/{job_id}/scheduler-report",
)
def reports(rest):
    job_id = running(rest)

    assert job_id not in rest("GET", "/v1/scheduling-report?verbosity=0")["report"]
    assert "q" in rest("GET", "/v1/queue/q/scheduler-report?verbosity=1")["report"].split()
    assert job_id in rest("GET", f"/v1/job/{job_id}/scheduler-report")["report"]
    assert job_id in rest("GET", f"/v1/scheduling-report?mostRecentForJob.jobId={job_id}")["report"]
    snake = rest.curl("GET", f"/v1/scheduling-report?most_recent_for_job.job_id={job_id}")
    assert job_id in snake.json["report"]


@pytest.mark.parametrize("run", CASES, ids=lambda run: run.__name__)
def test_route(rest, run):
    run(rest)
    assert CASES[run] <= rest.served


def test_each_described_route_has_a_case(rest):
    for description in rest.descriptions:
        assert set(description.operations) == set().union(*CASES.values())


@pytest.mark.parametrize(
    ("path", "version"), list(zip(DESCRIPTIONS, ("v2.0", "v3.0"), strict=True))
)
def test_the_description_is_valid(rest, path, version):
    def unique(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    text = rest.curl("GET", path).text
    document = json.loads(text, object_pairs_hook=unique)

    schema = json.loads((SCHEMAS / version / "schema.json").read_text())
    jsonschema.Draft4Validator(schema).validate(document)
    resolver = jsonschema.RefResolver("", document)
    for reference in set(re.findall(r'"\$ref":"([^"]+)"', text)):
        resolver.resolve(reference)
    names = re.findall(r'"operationId":"(\w+)"', text)
    assert len(names) == len(set(names))
    for pattern, operations in document["paths"].items():
        for operation in operations.values():
            given = [
                item["name"] for item in operation.get("parameters", []) if item["in"] == "path"
            ]
            assert given == re.findall(r"{(\w+)}", pattern)


@pytest.mark.parametrize("wrong", [{"jobStates": {"a": "QUEUED"}}, {"job_states": {}}])
def test_the_description_does_not_fit_protobufs_own_json(rest, wrong):
    real = rest.curl("POST", "/v1/job/status", {"jobIds": [UNKNOWN_ID]})
    reply = type(real)(200, real.headers, json.dumps(wrong))
    for description in rest.descriptions:
        with pytest.raises(jsonschema.ValidationError):
            description.check_reply("POST /v1/job/status", reply)


def test_kubernetes_types_have_the_forms_of_a_manifest(rest):
    main = container(
        "true",
        resources={"requests": {"cpu": "250m"}, "limits": {"cpu": "250m"}},
        readinessProbe={"httpGet": {"port": "http"}},
        livenessProbe={"tcpSocket": {"port": 8080}},
    )
    volumes = [{"name": "v", "configMap": {"name": "c", "optional": False}}]
    [job_id] = rest.submit(pod(main, volumes=volumes, activeDeadlineSeconds=600))

    details = rest("POST", "/v1/job/details", {"jobIds": [job_id], "expandJobSpec": True})
    spec = details["jobDetails"][job_id]["jobSpec"]["podSpec"]
    assert (spec["volumes"], spec["activeDeadlineSeconds"]) == (volumes, 600)
    assert {key: spec["containers"][0][key] for key in main} == main


@pytest.mark.parametrize(
    "body",
    [
        '{"NAME": "a", "priorityfactor": 2}',
        '{"name": "a", "priority_factor": 2, "labels": null}',
        '{"name": "z", "name": "\\u0061", "priorityFactor": 0.2e1}',
        '\ufeff{\r\n"name": "a",\r\n"priorityFactor": 2\r\n}\r\n',
        '{"name": "a", "priorityFactor": 2}'.encode("utf-16"),
        '{"name": "a", "priorityFactor": 2, "permissions": [{"verbs": ["watch"]}],'
        ' "permissions": []}',
    ],
)
def test_other_spellings_read_alike(rest, body):
    assert rest.curl("POST", "/v1/queue", body).json == {}
    created = rest("GET", "/v1/queue/a")
    assert created["priorityFactor"] == 2
    assert ["watch"] not in [grant["verbs"] for grant in created.get("permissions", [])]


@pytest.mark.parametrize("header", ["", " application/json", " text/plain"])
def test_the_content_type_does_not_matter(rest, header):
    reply = rest.curl("POST", "/v1/job/submit", submission(), "-H", f"Content-Type:{header}")
    assert reply.status == 200


def test_what_is_ignored_gets_a_warning(rest):
    body = {"name": "a", "priorityFactor": 1, "lables": {}, 'é"\r\nX-Made-Up: 1': 0}

    reply = rest.curl("POST", "/v1/queue?cordoned=true", body)

    assert (reply.json, reply.headers["X-Made-Up"]) == ({}, None)
    assert reply.headers.get_all("Warning") == [
        "299 - \"body:1: lables: unknown key, ignored; did you mean 'labels'?\"",
        '299 - "body:1: ??\\"\\\\x0d\\\\nX-Made-Up: 1: unknown key, ignored; put a space after '
        'the colon"',
        '299 - "query: cordoned: unknown parameter, ignored; put it in the body"',
    ]
    many = rest.curl("POST", "/v1/queues/active", {f"key{i}": i for i in range(100)})
    assert len(many.headers.get_all("Warning")) == 5


BAD_BODIES = {
    "queue: q\njobSetId: s": "body:1: invalid JSON at column 1",
    "{queue: q}": "expected a key in double quotes",
    '{"queue": "q",}': "expected another item after the ','",
    '{"queue": "q"': "the JSON ends too soon",
    json.dumps(submission()) + " {}": "expected nothing more",
    '{"jobRequestItems": [{"priority": 010}]}': "expected a value",
    '{"jobRequestItems": [{"priority": .inf}]}': "expected a value",
    '{"jobRequestItems": [{}, {"priority": "x"}]}': (
        "jobRequestItems[1].priority: expected a number"
    ),
    '{"jobRequestItems": [null]}': "jobRequestItems[0]: this item is null",
    '{"jobRequestItems": [{"ingress": [{"ports": [null]}]}]}': "this item is null",
    '{"jobRequestItems": {}}': "expected a list, but found a map; put the items in [ ]",
    '{"jobRequestItems": [{"services": [{"type": 9}]}]}': "write NodePort or Headless",
    "[]": 'expected a map, but found a list; write {"key": value}',
    '{"a": ' + "[" * 1_000_000: "deeper than the limit of 100 levels",
    '{"a": [' + "0," * 2_000_000 + "0]}": "more than the limit of 1,000,000 values",
    b'{"queue": "\xff"}': "not UTF-8",
    json.dumps(submission(job(), {})): "pod",
}


def test_a_bad_body_is_refused_with_its_cause(rest):
    for body, cause in BAD_BODIES.items():
        status, code, message = rest.curl("POST", "/v1/job/submit", body).error
        assert (status, code) == (400, 3)
        assert cause in message
    assert rest.armada.jobs() == []


@pytest.mark.parametrize("body", [None, "", " \n", "null", "{}"])
def test_an_empty_body_is_an_empty_request(rest, body):
    assert rest.curl("POST", "/v1/queues/active", body).status == 200


def test_a_submit_may_have_more_values_than_one_tree_holds(rest):
    jobs = [
        pod(container("true", args=["a"] * 1000), nodeSelector={"kubernetes.io/hostname": NODE})
    ]
    rest("PUT", "/v1/executor_settings/local", {"cordoned": True, "cordonReason": "r"})

    reply = rest.curl("POST", "/v1/job/submit", submission(*jobs * 1100))

    assert len(reply.json["jobResponseItems"]) == 1100


@pytest.mark.parametrize("name", ["a/b", "a b+c", "50%", "run:1", "é?#&=", "[{x}]", "'\"\\"])
def test_a_job_set_may_have_any_name(rest, name):
    rest.submit(job(), job_set=name)
    path = f"/v1/job-set/q/{quote(name, safe='+:&=[]{}')}"

    first = rest.send("POST", path, {"errorIfMissing": True}).lines[0]

    assert first["result"]["message"]["submitted"]["jobSetId"] == name


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/v1/queue/50%", "write each % as %25"),
        ("/v1/queue/%ff", "name in the URL is not UTF-8"),
        ("/v1/batched/queues?num=-1", "num: '-1' is out of range"),
        ("/v1/scheduling-report?verbosity=a+lot", "expected a whole number, but found 'a lot'"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause(rest, path, cause):
    status, code, message = rest.curl("GET", path).error
    assert (status, code) == (400, 3)
    assert cause in message


def test_an_error_has_the_status_of_its_code(rest):
    assert rest.curl("POST", "/v1/queue", {"name": "q", "priorityFactor": 0.5}).error[:2] == (
        400,
        3,
    )
    assert rest.curl("GET", "/v1/retry-policy/none").error[:2] == (404, 5)

    reply = rest.curl("POST", "/v1/job-set/q/none", {"errorIfMissing": True})
    [error] = reply.json.values()
    assert "none" in error.pop("message")
    assert (reply.status, error) == (
        404,
        {"grpc_code": 5, "http_code": 404, "http_status": "Not Found"},
    )


@pytest.fixture
def guarded(armada):
    users = {"submitter": {"tokenSha256": hashlib.sha256(TOKEN.encode()).hexdigest()}}
    mapping = {"submit_any_jobs": ["everyone"]}
    auth = {"tokenAuth": {"users": users}, "permissionGroupMapping": mapping}
    armada.configure(json.dumps({"auth": auth, "process": {"shareOwnAccount": True}}))
    armada.start(*LISTEN)
    armada("create", "queue", "q")
    return Rest(armada)


@pytest.mark.parametrize("options", [(), ("--oauth2-bearer", "wrong"), ("--user", "submitter:x")])
def test_each_route_refuses_a_stranger(guarded, options):
    for route in guarded.descriptions[0].operations:
        verb, path = re.sub(r"{\w+}", "q", route).split()
        reply = guarded.curl(verb, path, submission() if verb[0] == "P" else None, *options)
        if route in PUBLIC:
            assert reply.status in (200, 204)
            continue
        challenges = [value.split()[0] for value in reply.headers.get_all("WWW-Authenticate")]
        assert (route, reply.status, challenges) == (route, 401, ["Basic", "Bearer"])
    assert guarded.armada.jobs() == []
    guarded.armada("get", "queue", "q")


def test_a_user_has_the_rights_that_are_given(guarded):
    rest = Rest(guarded.armada, "--oauth2-bearer", TOKEN)

    [job_id] = rest.submit(job())

    assert rest.armada.states(job_id) != []
    status, code, message = rest.curl("DELETE", "/v1/queue/q").error
    assert (status, code, "delete_queue" in message) == (403, 7, True)
    assert rest.curl("POST", "/v1/job-set/q/s").json["error"]["http_code"] == 403


@pytest.mark.parametrize("expect", [None, "100-continue"])
def test_a_stranger_is_refused_before_the_body_is_sent(guarded, expect):
    head = request("POST", "/v1/job/submit", Content_Length=10_000_000, Expect=expect)
    with guarded.connect(head) as wire:
        assert wire.rest().startswith(b"HTTP/1.1 401 ")
