"""The commands that Armada's armadactl has: their lines, their requests and their spellings."""

import json
import os
import re

import grpc
import pytest

from harness import FOREVER, UNKNOWN_ID
from recorder import Recorder, queue_stream

GET_QUEUES = "api.Submit/GetQueues"
QUEUES = [
    {"name": "a", "labels": {"team": "ml", "tier": "x=1"}},
    {"name": "b", "labels": {"team": "ml"}, "cordoned": True},
    {"name": "c", "labels": {"team": "web"}},
]
IDS = [UNKNOWN_ID[:-1] + digit for digit in "1234"]
ALL_VERBS = ["submit", "cancel", "preempt", "reprioritize", "watch"]
PREEMPTIBLE = ("--priority-class", "armada-preemptible")


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture
def server(armada):
    """A server with only Armada's API, to which the sandbox's commands go."""
    with Recorder({GET_QUEUES: queue_stream(*QUEUES)}) as recorder:
        armada.env["ARMADAURL"] = recorder.url
        yield recorder
    assert not armada.home.exists()


def changes(server):
    calls = [(name.partition("/")[2], request) for name, request in server.take_calls()]
    return [call for call in calls if not call[0].startswith("Get")]


# Lines and requests

CANCELLING = "Requesting cancellation of jobs matching"
PREEMPTING = "Requesting preemption of jobs matching"
EVERY_QUEUE = {"queues": ["a", "b", "c"]}
COMMANDS = {
    "preempt job a s J why": (
        "Requesting preemption of job matching queue: a, job set: s, and job Id: J\n"
        "Requested preemption for job J\n",
        [("PreemptJobs", {"queue": "a", "jobSetId": "s", "jobIds": ["J"], "reason": "why"})],
    ),
    "cancel executor e -a": (
        f"{CANCELLING} executor: e, queues: all, priority-classes: all, pools: all\n",
        [("CancelOnExecutor", {"name": "e", **EVERY_QUEUE})],
    ),
    "preempt executor e -p x,y -q a --pools p": (
        f"{PREEMPTING} executor: e, queues: a, priority-classes: x,y, pools: p\n",
        [
            (
                "PreemptOnExecutor",
                {"name": "e", "queues": ["a"], "priorityClasses": ["x", "y"], "pools": ["p"]},
            )
        ],
    ),
    "cancel node n -e e -a -p overridden": (
        f"{CANCELLING} node: n,  executor: e, queues: all, priority-classes: all\n",
        [("CancelOnNode", {"name": "n", "executor": "e", **EVERY_QUEUE})],
    ),
    "preempt node n -e e -a -q b": (
        f"{PREEMPTING} node: n, executor: e, queues: b, priority-classes: \n",
        [("PreemptOnNode", {"name": "n", "executor": "e", "queues": ["b"]})],
    ),
    "cancel queue a -a -s queued,running": (
        f"{CANCELLING} queue: a, priorityClasses: all, jobStates: queued,running, pools: all\n",
        [("CancelOnQueue", {"name": "a", "jobStates": ["QUEUED", "RUNNING"]})],
    ),
    "cancel queues --selector team=ml --only-cordoned -p x -s leased --dry-run": (
        f"{CANCELLING} queue: b, priorityClasses: x, jobStates: leased, pools: all\n",
        [],
    ),
    "preempt queues b --inverse -p x --pools p": (
        "".join(f"{PREEMPTING} queue: {name}, priorityClasses: x, pools: p\n" for name in "ac"),
        [("PreemptOnQueue", {"name": n, "priorityClasses": ["x"], "pools": ["p"]}) for n in "ac"],
    ),
    "cordon queues c a": (
        "Cordoning the following queues:\na cordoned\nc cordoned\n",
        [("CordonQueue", {"name": "a"}), ("CordonQueue", {"name": "c"})],
    ),
    "uncordon queue --match-labels team=web": (
        "Uncordoning the following queues:\nc uncordoned\n",
        [("UncordonQueue", {"name": "c"})],
    ),
    "cordon queues -l team=ml --dry-run": ("Cordoning the following queues: (DRY RUN)\na\nb\n", []),
    "cordon executor e repair": (
        "Cordoning the following executors:\ne cordoned\n",
        [("UpsertExecutorSettings", {"name": "e", "cordoned": True, "cordonReason": "repair"})],
    ),
    "cordon executor e --reason repair": (
        "Cordoning the following executors:\ne cordoned\n",
        [("UpsertExecutorSettings", {"name": "e", "cordoned": True, "cordonReason": "repair"})],
    ),
    "uncordon executor e": (
        "Uncordoning the following executors:\ne uncordoned\n",
        [("UpsertExecutorSettings", {"name": "e"})],
    ),
    "cordon node n": (
        "Cordoning the following nodes:\nn cordoned\n",
        [("Cordon", {"nodeName": "n"})],
    ),
    "delete executor e": (
        "Deleted executor e (or it did not exist)\n",
        [("DeleteExecutor", {"name": "e"})],
    ),
    "create queue q --owners admin --group-owners ops": (
        "Created queue q\n",
        [
            (
                "CreateQueue",
                {
                    "name": "q",
                    "priorityFactor": 1,
                    "permissions": [
                        {
                            "subjects": [
                                {"kind": "User", "name": "admin"},
                                {"kind": "Group", "name": "ops"},
                            ],
                            "verbs": ALL_VERBS,
                        }
                    ],
                },
            )
        ],
    ),
}


@pytest.mark.parametrize("line", COMMANDS)
def test_lines_and_requests(armada, server, line):
    assert (armada(*line.split()).stdout, changes(server)) == COMMANDS[line]


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ("", "abc"),
        ("c a never-made", "ac"),
        ("-l team=ml", "ab"),
        ("-l tier", "a"),
        ("-l tier=x=1,team=ml", "a"),
        ("-l team=ml -l team=web", ""),
        ("--only-cordoned", "b"),
        ("-l team=ml --only-cordoned --inverse", "ac"),
        ("--inverse", ""),
    ],
)
def test_queues_are_selected(armada, server, selection, names):
    output = armada("get", "queues", *selection.split()).stdout

    assert output.startswith("apiVersion: armadaproject.io/v1beta1\nkind: Queue\n")
    assert re.findall(r"name: (\w)", output) == list(names)
    assert output.endswith("[]\n") == (not names)

    listed = json.loads(armada("get", "queues", *selection.split(), "-o", "json").stdout)
    assert [queue["name"] for queue in listed] == list(names)


def test_one_unknown_name_among_known_ones_is_only_a_warning(armada, server):
    result = armada("cordon", "queues", "a", "typo")

    assert re.search("warning: .*'typo'", result.stderr)
    assert changes(server) == [("CordonQueue", {"name": "a"})]


def test_short_forms_need_only_armadas_api(armada, server):
    places = [("a", "RUNNING"), ("b", "RUNNING"), ("a", "QUEUED"), ("a", "FAILED")]
    details = {
        job_id: {"queue": queue, "jobset": "s", "state": state}
        for job_id, (queue, state) in zip(IDS, places, strict=True)
    }
    server.replies["api.Jobs/GetJobDetails"] = [{"jobDetails": details}]
    a, b = ({"queue": queue, "jobSetId": "s"} for queue in "ab")

    preempted = armada("preempt", "job", *IDS, "--reason", "why")
    assert preempted.stdout == "".join(f"Requested preemption for job {i}\n" for i in IDS[:2])
    assert re.search(f"{IDS[2]} is still queued.*{IDS[3]} has already", preempted.stderr, re.S)
    assert changes(server) == [
        ("PreemptJobs", {**a, "jobIds": [IDS[0]], "reason": "why"}),
        ("PreemptJobs", {**b, "jobIds": [IDS[1]], "reason": "why"}),
    ]

    armada("cancel", "job", *IDS)
    assert changes(server) == [
        ("CancelJobs", {**a, "jobId": IDS[0], "jobIds": [IDS[2]]}),
        ("CancelJobs", {**b, "jobId": IDS[1]}),
    ]

    armada("reprioritize", "job", IDS[1], "3")
    assert changes(server) == [("ReprioritizeJobs", {**b, "jobIds": [IDS[1]], "newPriority": 3})]

    for verb in ("preempt", "cancel"):
        assert UNKNOWN_ID in armada(verb, "job", IDS[0], UNKNOWN_ID, code=2).stderr
    assert "kubectl" in armada("uncordon", "node", "n", code=1).stderr
    assert changes(server) == []


def test_a_call_that_is_repeated_shows_nothing_twice_and_says_so(armada, server):
    def dropped_once(replies):
        tries = []

        def answer(context):
            tries.append(context)
            if len(tries) == 1:
                yield from replies[:-1]
                context.abort(grpc.StatusCode.UNAVAILABLE, "restarting")
            yield from replies

        return answer

    server.replies[GET_QUEUES] = dropped_once(queue_stream(*QUEUES))
    server.replies["api.QueueService/PreemptOnQueue"] = dropped_once([{}])

    result = armada("preempt", "queues", "-l", "team=ml", "-a")

    assert re.findall(r"queue: (\w)", result.stdout) == ["a", "b"]
    assert result.stderr.count("sent again") == 1
    assert [request["name"] for _, request in changes(server)] == ["a", "a", "b"]


def test_watch_numbers_only_the_events_of_a_pod(armada, server):
    fields = {"jobId": "J", "created": "2026-01-02T03:04:05Z"}
    kinds = ["leaseReturned", "running", "cancelled"]
    events = [{"id": kind, "message": {kind: fields}} for kind in kinds]
    server.replies["api.Event/GetJobSetEvents"] = events

    lines = armada("watch", "a", "s", "--exit-if-inactive").stdout.splitlines()[1:]

    assert {line[:15] for line in lines} == {"Jan  2 03:04:05"}
    assert [line.rpartition("job id: ")[2] for line in lines] == ["J", "J pod: 0", "J"]


# Spellings


@pytest.mark.parametrize(
    "line",
    [
        "cancel executor e --priority-classes=x,y --queues=a",
        "cancel executor e -px -py -qa",
        "cancel executor -p=x,y -q=a e",
        'cancel executor e -p "x",,y --queues a',
        "cancel -p x,y executor -q a e",
        "--queues a -p x,y cancel executor e",
        "cancel executor e -p x,y -q a --all-priority-classes=false",
        "cancel executor e -p x,y -q a -a -a=f",
        "cancel executor --pools= e -p x,y -q a",
        "cancel executor -p x,y -q a -- e",
    ],
)
def test_spellings_of_options(armada, server, line):
    armada(*line.split())

    wanted = {"name": "e", "queues": ["a"], "priorityClasses": ["x", "y"]}
    assert changes(server) == [("CancelOnExecutor", wanted)]


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("cancel node n -ae e -q queue", {"executor": "e", "queues": ["queue"]}),
        ("cancel -q executor node n -a -e x -e e", {"executor": "e", "queues": ["executor"]}),
        ("cordon executor e [a,b]", {"cordonReason": "[a,b]"}),
        ("cordon executor -- -e --why", {"name": "-e", "cordonReason": "--why"}),
        ("preempt job help cancel ++ [a,b]", {"queue": "help", "reason": "[a,b]"}),
        ("reprioritize job-set a s -5", {"newPriority": -5}),
        ("reprioritize job a s J -- -.5", {"newPriority": -0.5}),
        ("reprioritize job-set a s +1e2", {"newPriority": 100}),
        ('update queue q -l "k=a,b","q=""x"""', {"labels": {"k": "a,b", "q": '"x"'}}),
        ("get scheduling-report -vv --verbose", {"verbosity": 3}),
        ("get queue-report --verbose=4 a", {"verbosity": 4, "queueName": "a"}),
    ],
)
def test_words_reach_the_server_as_meant(armada, server, line, wanted):
    armada(*line.split())

    assert server.take_calls()[-1][1].items() >= wanted.items()


REFUSED = {
    "cancel executor e": "--all-priority-classes",
    "cancel executor e -p=": "--all-priority-classes",
    "cancel executor e -a -q ,": "--queues.*names nothing",
    'cancel executor e -a -q "a': "closing quote",
    "cancel executor e -a -q": "-q: the value is missing",
    "cancel executor e -a=maybe": "maybe",
    "cancel executor e other -a": "unexpected argument 'other'",
    "cancel executor '' -a": "NAME.*empty",
    "cancel node n -a": "--executor",
    "cancel node n -a -e e --pools p": "--pools",
    "cancel queues a -a": "--job-states",
    "cancel queues a -a -s failed": "queued,leased",
    "cancel queues a -a -s queued --dry-run=": "empty",
    "cancel job a s ''": "empty",
    "reprioritize job a s '' 1": "empty",
    "preempt job a s J two words": "REASON",
    "preempt job a s J why --reason why": "not both",
    "preempt queues -a": "name the queues",
    "preempt queues -a --inverse": "name the queues",
    "preempt queues -a a -l team": "not both",
    "preempt queues -a a typo --inverse": "typo",
    "preempt queues -a ''": "empty",
    "cordon queues typo": "typo",
    "cordon queues -l =ml": "KEY=VALUE",
    "cordon queues --match-label x": "did you mean --match-labels",
    "cordon executor e": "REASON.*--reason",
    "cordon executor e ''": "REASON",
    "cordon executor e two words": "'words'.*quotes",
    "cordon executor e why --reason why": "not both",
    "uncordon executor e --reason why": "unknown option",
    "create": "create -f",
    "create queue q --dry-run": "--dry-run",
    "create --dry-run queue q": "--dry-run",
    "create retry-policy": "--file",
    "get queue-report a --verbose=lots": "lots",
}


@pytest.mark.parametrize("line", REFUSED)
def test_a_slip_changes_nothing(armada, server, line):
    result = armada(*["" if word == "''" else word for word in line.split()], code=2)

    assert re.search(REFUSED[line], result.stderr)
    assert (result.stdout, changes(server)) == ("", [])


# Against the daemon


def node_name(armada):
    job_id = armada.submit("true")
    armada("wait", job_id)
    return re.search(r'"node":"(.*?)"', armada("describe", "job", job_id, "-o", "json").stdout)[1]


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("preempt job {id}", "PREEMPTED"),
        ("preempt job q default {id} why", "PREEMPTED"),
        ("preempt queue q -a", "PREEMPTED"),
        ("preempt executor local -q q -p armada-preemptible", "PREEMPTED"),
        ("preempt node {node} -e local -q q -a", "PREEMPTED"),
        ("cancel queues default --inverse -a -s running", "CANCELLED"),
        ("cancel executor local -q q -a", "CANCELLED"),
        ("cancel node {node} -e local -q q -a", "CANCELLED"),
    ],
)
def test_only_the_chosen_job_is_stopped(armada, line, state):
    armada.start(cpus=2)
    node = node_name(armada)
    chosen = armada.submit(FOREVER, "--queue", "q", *PREEMPTIBLE)
    spared = armada.submit(FOREVER, *PREEMPTIBLE)
    armada.await_state("RUNNING", chosen, spared)

    armada(*line.format(id=chosen, node=node).split())

    assert armada.ended(chosen)["state"] == state
    assert armada.states(spared) == ["RUNNING"]


@pytest.mark.parametrize("noun", ["executor", "node"])
def test_a_cordon_holds_jobs_until_it_is_lifted(armada, noun):
    name, *reason = ["local", "repair"] if noun == "executor" else [node_name(armada)]

    armada("cordon", noun, name, *reason)
    job_id = armada.submit("true")
    assert "cordoned" in armada("describe", "job", job_id).stdout
    lifted = armada("uncordon", noun, name)

    assert lifted.stdout == f"Uncordoning the following {noun}s:\n{name} uncordoned\n"
    armada("wait", job_id)


def test_submit_prints_only_armadas_lines(armada):
    text = "queue: q\njobSetId: s\njobs: [{clientId: c, podSpec: {containers: [%s]}}]"
    armada.write("jobs.yaml", text % "{name: m, image: i, command: ['true']}")

    checked = armada("submit", "jobs.yaml", "--dry-run")
    first, again = armada("submit", "jobs.yaml"), armada("submit", "jobs.yaml")

    [only] = armada.jobs()
    assert checked.stdout == ""
    assert "1 job would be queued" in checked.stderr
    assert first.stdout == again.stdout == f"Submitted job with id {only['id']} to job set s\n"
    assert "1 duplicate" in again.stderr


# Help


def test_docs_has_every_command_with_an_example(armada):
    manual = armada("docs").stdout

    _, *sections = re.split(r"^# armadactl ", manual, flags=re.M)
    examples = {section.partition("\n")[0]: "Examples:" in section for section in sections}
    assert examples.keys() >= {"run", "create", "cancel queues", "get retry-policies", "docs"}
    assert all(examples.values()), examples
    assert armada("docs", "--to-stdout").stdout == manual
    assert armada("help", "preempt", "queue").stdout.strip() in manual
    assert re.fullmatch(r"Version:    \S+\n", armada("version").stdout)
    assert not armada.home.exists()


def test_docs_uses_the_pager_on_a_terminal(armada):
    terminal, inside = os.openpty()

    pager = armada.popen("armadactl", "docs", stdout=inside, env={"PAGER": "cat > paged"})

    assert pager.wait() == 0
    os.close(terminal)
    os.close(inside)
    assert armada.lines("paged") == armada("docs").stdout.splitlines()
