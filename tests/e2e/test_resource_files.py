"""Files of queues and retry policies: `create -f`, and the retry-policy commands."""

import json
import re

import pytest

from harness import MIB, REPO

QUEUE = "apiVersion: armadaproject.io/v1beta1\nkind: Queue\n"
POLICY = "apiVersion: armadaproject.io/v1beta1\nkind: RetryPolicy\n"
EXAMPLE = (REPO / "examples/queues.yaml").read_text()
SHOWN_POLICY = f"""{POLICY}defaultAction: Fail
name: more-memory
retryLimit: 2
rules:
- action: Retry
  mutate:
    resources:
      memory:
        factor: 1.5
  onCategory: oom
"""


@pytest.fixture
def armada(armada_once):
    return armada_once


def create(armada, text, *flags, **options):
    return armada("create", "-f", "-", *flags, stdin=text, **options)


def upper_keys(text):
    keys = "apiVersion|kind|name|priorityFactor|retry[A-Z]\\w+|defaultAction|rules|action|verbs"
    return re.sub(rf"\b({keys}):", lambda key: key[0].upper(), text)


FORMS = {
    "plain": EXAMPLE,
    "CRLF and BOM": "\ufeff" + EXAMPLE.replace("\n", "\r\n"),
    "UTF-16": EXAMPLE.encode("utf-16"),
    "upper-case keys": upper_keys(EXAMPLE),
    "lower-case words": re.sub(r"\b(Queue|Retry|Fail|Group)\b", lambda w: w[0].lower(), EXAMPLE),
    "queues first": "---\n".join(["", *reversed(EXAMPLE.split("---\n")), ""]),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_example_in_each_form(armada, form):
    result = armada("create", "--file", armada.write("queues.yaml", FORMS[form]))

    assert result.stdout == "Created retry policy more-memory\n"
    assert "warning" not in result.stderr
    assert armada("get", "retry-policy", "more-memory").stdout == SHOWN_POLICY
    shown = armada("get", "queue", "training").stdout
    assert shown.startswith(QUEUE + "labels:\n  team: ml\nname: training\n")
    assert shown.endswith(
        "- subjects:\n  - kind: Group\n    name: researchers\n  verbs:\n  - submit\n  - watch\n"
        "priorityFactor: 2\nresourceLimitsByPriorityClassName:\n  armada-default:\n"
        "    maximumResourceFraction:\n      cpu: 0.5\nretryPolicies:\n- more-memory\n"
    )
    assert "priorityFactor: 1\n" in armada("get", "queue", "nightly").stdout


def test_a_dry_run_needs_no_server(armada):
    result = create(armada, EXAMPLE, "--dry-run")

    assert result.stdout == ""
    assert re.findall("would create (.*)", result.stderr) == [
        *("retry policy more-memory", "queue training", "queue nightly")
    ]
    assert not armada.home.exists()


def test_what_a_queue_has_no_use_for_gets_a_warning(armada):
    queue = {"apiVersion": "armadaproject.io/v1beta1", "kind": "Queue", "name": "q"}
    queue |= {"priorityFactr": 2, "resourceLimits": {"cpu": 0.2}, "groupOwners": ["ops"]}
    queue |= {"permissions": [{"verbs": ["sumbit"]}]}

    result = create(armada, json.dumps(queue, indent=1))

    assert result.stdout == ""
    for warning in (":5: priorityFactr.*'priorityFactor'", ":6: resourceLimits", "'sumbit'"):
        assert re.search(f"warning: .*{warning}", result.stderr)
    shown = armada("get", "queue", "q").stdout
    assert "name: ops" in shown
    assert "resourceLimits" not in shown


GOOD = QUEUE + "name: good\n---\n"
RULES = POLICY + "name: p\ndefaultAction: Fail\nrules:\n"
BAD = {
    "no kind": ("name: q\n", ":5: kind: none is given; write Queue or RetryPolicy"),
    "other kind": ("kind: Pod\n", ":5: kind: 'Pod' cannot be created"),
    "other version": ("kind: Queue\napiVersion: v1\n", ":6: apiVersion: 'v1'.*v1beta1"),
    "job file": ("queue: q\njobs: []\n", ":5: .*armadactl submit"),
    "plain text": ("hello\n", ":5: kind"),
    "nested": (QUEUE + "metadata: {name: q}\n", ":7: metadata: .*flat"),
    "no name": (QUEUE, ":5: name: none is given"),
    "same name": (QUEUE + "name: good\n", ":7: name: 'good' is also on line 3"),
    "low factor": (QUEUE + "name: q\npriorityFactor: 0\n", ":8: priorityFactor: .*at least 1"),
    "empty label": (QUEUE + "name: q\nlabels: {team: }\n", ":8: labels.team: .*value"),
    "subject": (QUEUE + "name: q\npermissions: [subjects: [kind: Robot]]", ":8: .*User or Group"),
    "syntax": (QUEUE + "name: [q\n", r":\d: "),
    "lost limit": (POLICY + "name: p\nretryLimt: 3\n", ":8: retryLimt: .*'retryLimit'"),
    "no default": (POLICY + "name: p\n", "defaultAction: write Retry or Fail"),
    "bad action": (RULES + "- action: Again\n", ":10: .*'Again'.*Retry"),
    "no category": (RULES + "- action: Retry\n", r":10: rules\[0\].onCategory"),
}


@pytest.mark.parametrize("case", BAD)
def test_one_bad_document_creates_nothing(armada, case):
    text, message = BAD[case]

    result = create(armada, GOOD + text, code=2)

    assert re.search(f"<stdin>.*{message}", result.stderr)
    assert result.stdout == ""
    assert not armada.home.exists()


def test_files_that_cannot_be_read(armada):
    assert "empty" in create(armada, "# Nothing yet.\n", code=2).stderr
    assert "missing.yaml" in armada("create", "-f", "missing.yaml", code=2).stderr
    huge = armada.write("huge.yaml", "#" * (16 * MIB + 1))
    assert "split it" in armada("create", "-f", huge, code=2).stderr


def test_the_life_of_a_retry_policy(armada):
    def store(verb, text, code=0):
        return armada(verb, "retry-policy", "-f", "-", stdin=text, code=code)

    assert armada("get", "retry-policies").stdout == POLICY + "retryPolicies: []\n"
    assert "more-memory" in store("update", SHOWN_POLICY, code=2).stderr
    assert "create -f" in store("create", EXAMPLE, code=2).stderr
    assert store("create", SHOWN_POLICY).stdout == "Created retry policy more-memory\n"

    always = "defaultAction: Retry\nname: more-memory\nretryLimit: 1\n"
    assert store("update", POLICY + always).stdout == "Updated retry policy more-memory\n"
    listed = "retryPolicies:\n- defaultAction: Retry\n  name: more-memory\n  retryLimit: 1\n"
    assert armada("get", "retry-policies").stdout == POLICY + listed
    armada("create", "queue", "default", "--retry-policies", "more-memory")
    assert armada.ended(armada.submit("false"))["attempts"] == 2

    for _ in range(2):
        deleted = armada("delete", "retry-policy", "more-memory")
        assert deleted.stdout == "Deleted retry policy more-memory (or it did not exist)\n"
    assert "more-memory" in armada("get", "retry-policy", "more-memory", code=2).stderr


def test_submit_points_to_create(armada):
    for text in (QUEUE, POLICY):
        assert "armadactl create -f" in armada("submit", "-", stdin=text, code=2).stderr
