"""Our armadactl beside Armada's own, whose path is in $ARMADA_UPSTREAM_ARMADACTL.

ARMADA_UPSTREAM_ARMADACTL=PATH python3 -m pytest tests/compat/upstream/test_armadactl.py
"""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from harness import FOREVER, ULID, job, job_file
from recorder import Recorder, queue_stream

HEADER = "apiVersion: armadaproject.io/v1beta1\n"
FILES = {
    "queue.yaml": f"""{HEADER}kind: Queue
name: filed
priorityFactor: 2.5
labels: {{floor: "3", team: ml}}
permissions: [{{subjects: [{{kind: Group, name: ops}}], verbs: [submit, watch]}}]
resourceLimitsByPriorityClassName:
  armada-default:
    maximumResourceFraction: {{cpu: 0.5}}
    maximumResourceFractionByPool: {{default: {{maximumResourceFraction: {{cpu: 0.25}}}}}}
""",
    "policy.yaml": f"""{HEADER}kind: RetryPolicy
name: flaky
retryLimit: 3
defaultAction: fail
rules:
  - action: RETRY_ACTION_RETRY
    onCategory: oom
    mutate: {{resources: {{memory: {{static: 1Gi}}}}}}
  - {{action: 2, onCategory: a, onSubcategory: b, mutate: {{affinity: {{avoidSameNode: true}}}}}}
""",
    "jobs.json": job_file([job(requests={"cpu": "1"})] * 2, queue="a", job_set="new"),
}

# In order, and each safe to run twice.
LINES = """
get queues
get retry-policies
create retry-policy -f policy.yaml
update retry-policy --file=policy.yaml
create -f policy.yaml
create -f policy.yaml --dry-run
get retry-policy flaky
get retry-policies
create -f queue.yaml --dry-run
create --file queue.yaml
get queue filed
create queue a -l team=ml,tier=1 --owners admin,submitter --group-owners ops
get queue a
--priority-factor 2.5 create queue b --cordon --labels=team=ml --retry-policies flaky
get queue b
create queue --owners= c --cordon=false -l '"note=x,y"' -lteam=web
update queue c --priority-factor=1e1 -l=team=web --owners admin --owners submitter
get queues
get queues c a missing
get queues -l team=ml --inverse
get queues --match-labels tier
get queues --only-cordoned
cordon queues a c --dry-run
cordon queue c a missing
uncordon queues -l team --dry-run
uncordon queues --inverse b
cordon queues -l nobody=has
cordon executor local 'a [b,c]'
uncordon executor local
delete executor gone
submit jobs.json --dry-run
submit jobs.json
reprioritize job a s {id} 2.5
reprioritize job-set a s 7
reprioritize job-set -- a s -1
preempt job a s {id} 'two words'
preempt job a s {id} ''
preempt executor local -a
preempt executor local -p armada-preemptible -q a,b --pools default
preempt node {node} -ae local
preempt node {node} --executor local -p armada-preemptible --queues a
preempt queues a b -a
preempt queue --selector team=ml --only-cordoned -p armada-preemptible --pools default --dry-run
cancel job a s {id}
cancel job-set a s
cancel -q a executor local --all-priority-classes -p ignored
cancel executor local -p armada-default -p armada-resilient --pools default -q ''
cancel node {node} -e local -a
cancel node {node} -elocal -p=armada-default -q a,b
cancel queues -l team=ml -a -s queued,leased --job-states pending,running
cancel queue c --inverse -p armada-default --pools default -s queued --dry-run
delete retry-policy flaky
delete queue filed
delete queue filed
"""
REPORTS = """
get scheduling-report
get scheduling-report -vv
get queue-report ' a ' --verbose -v
get job-report {id}
"""
FAILING = """
get queue missing
get retry-policy missing
get queues a -l team
create queue q --priority-factor 0.5
create queue q --retry-policies missing
create queue q --dry-run
create -f jobs.json
create retry-policy -f queue.yaml
cordon queues
cordon executor local
cancel executor local
cancel node n -a
cancel queues a -a
cancel queues a -a -s failed
preempt queues -a
reprioritize job-set a s high
get scheduling-report --queue a --job-id j
"""


class Both:
    def __init__(self, armada, url):
        path = os.environ.get("ARMADA_UPSTREAM_ARMADACTL")
        if not path:
            pytest.fail("set ARMADA_UPSTREAM_ARMADACTL to the path of Armada's armadactl")
        self.armada = armada
        self._programs = Path(path).resolve(), "armadactl"
        self._url = url
        # Without a context, Armada's prints a notice before its results.
        config = f"currentContext: test\ncontexts: {{test: {{armadaUrl: '{url}'}}}}\n"
        armada.write(armada.user_home / ".armadactl.yaml", config)
        for name, text in FILES.items():
            armada.write(name, text)

    def each(self, line, code=0):
        """Runs Armada's and then ours, and yields what each printed."""
        for program in self._programs:
            words = "--armadaUrl", self._url, *shlex.split(line)
            yield self.armada.execute(program, *words, code=code)

    def outputs(self, line):
        return [result.stdout for result in self.each(line)]


@pytest.fixture
def both(armada_once):
    armada_once.start("--grpc-listen", "127.0.0.1:0", "--allow-anonymous")
    port = armada_once.status()["grpcAddress"].rpartition(":")[2]
    return Both(armada_once, f"localhost:{port}")


def lines(text):
    return text.strip().splitlines()


def help_tree(both, path=""):
    """Each command of Armada's, with its help and ours."""
    theirs, ours = both.outputs(f"{path} --help")
    yield path, theirs, ours
    listing = re.search(r"^Available Commands:\n(.*?)\n\n", theirs, re.S | re.M)
    for name in re.findall(r"^  (\S+)", listing[1], re.M) if listing else []:
        if name != "help":
            yield from help_tree(both, f"{path} {name}".strip())


def test_every_command_alias_and_flag_is_known(both):
    commands = 0
    for path, theirs, ours in help_tree(both):
        commands += 1
        # Help for an unknown command is that of its parent.
        assert re.search(rf"^Usage: {f'armadactl {path}'.strip()} \[OPTIONS\]", ours, re.M)
        if aliases := re.search(r"^Aliases:\n  (.*)", theirs, re.M):
            for alias in aliases[1].split(", "):
                assert both.armada(*path.split()[:-1], alias, "--help").stdout == ours
        flags = re.findall(r"^ {2,}(?:(-\w), )?(--[\w-]+)( (?!count)\w+)?  ", theirs, re.M)
        assert len(flags) >= 4
        for short, long, takes_value in flags:
            for flag in {short, long} - {"", "-h", "--help"}:
                # The first mistake is the one reported, and nothing is run.
                words = *path.split(), flag, *(["value"] if takes_value else []), "--end-of-test"
                assert "option '--end-of-test'" in both.armada(*words, code=2).stderr, words
    assert commands >= 50


def test_the_same_lines_and_the_same_queues(both):
    armada = both.armada
    armada("create", "queue", "a")
    job_id = armada.submit(FOREVER, "--queue", "a", "--job-set", "s")
    armada.await_state("RUNNING", job_id)
    node = json.loads(armada("describe", "job", job_id, "-o", "json").stdout)["runs"][0]["node"]

    for line in lines(LINES):
        theirs, ours = (
            (re.sub(f"with id {ULID}", "with id", result.stdout), armada("get", "queues").stdout)
            for result in both.each(line.format(id=job_id, node=node))
        )
        assert ours == theirs, line


def test_the_same_reports(both):
    both.armada("create", "queue", "a", "--cordon")
    job_id = both.armada.submit("true", "--queue", "a")

    for line in lines(REPORTS):
        theirs, ours = both.outputs(line.format(id=job_id))
        assert ours == theirs != "", line
    for line in ("get scheduling-report --queue a", f"get scheduling-report --job-id {job_id}"):
        theirs, ours = both.outputs(line)
        notice, _, report = theirs.partition("\n")
        assert "deprecated" in notice
        assert ours == report


def test_the_same_requests(armada_once):
    queues = [{"name": "a", "labels": {"team": "ml"}}, {"name": "b", "cordoned": True}]
    replies = {
        "api.Submit/GetQueues": queue_stream(*queues, {"name": "c"}),
        "api.Submit/ReprioritizeJobs": [{"reprioritizationResults": {"j": ""}}],
    }
    with Recorder(replies) as server:
        both = Both(armada_once, server.url)
        for line in lines(LINES) + lines(REPORTS):
            if line == "submit jobs.json":  # Each client makes up its own clientIds.
                continue
            theirs, ours = (server.take_calls() for _ in both.each(line.format(id="j", node="n")))
            assert ours == theirs, line


def test_the_same_refusals(both):
    both.armada("create", "queue", "a")
    before = both.outputs("get queues")

    for line in lines(FAILING):
        theirs, ours = both.each(line, code=None)
        assert (theirs.code, ours.code) == (1, 2), line
        assert ours.stdout == theirs.stdout, line
    assert both.outputs("get queues") == before


def without_empties(value):
    if isinstance(value, dict):
        pairs = [(key, without_empties(item)) for key, item in value.items()]
        return {key: item for key, item in pairs if item not in (None, {})}
    return [without_empties(item) for item in value] if isinstance(value, list) else value


def test_the_same_events(both):
    armada = both.armada
    armada("create", "queue", "a", "--cordon")
    where = "--queue", "a", "--job-set", "s"
    _, failing, cancelled = (armada.submit(script, *where) for script in ("true", "exit 3", "true"))
    preempted = armada.submit(FOREVER, *where, "--priority-class", "armada-preemptible")
    armada("reprioritize", "job", failing, "5")
    armada("cancel", "job", cancelled)
    armada("uncordon", "queue", "a")
    armada.await_state("RUNNING", preempted)
    armada("preempt", "job", preempted)
    armada("wait", *where, code=1)

    theirs, ours = both.outputs("watch a s --exit-if-inactive --force-new-events")
    # Armada's advises kubectl after each failure.
    assert ours == re.sub(r"^Found no logs for job; .*\n", "", theirs, flags=re.M)

    theirs, ours = (
        [
            (kind, without_empties(json.loads(text)))
            for kind, text in re.findall(r"(\*\S+) (.*)", out)
        ]
        for out in both.outputs("watch --raw a s --exit-if-inactive")
    )
    assert len(ours) > 20
    assert ours == theirs
